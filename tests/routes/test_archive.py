"""The archive, and rebuilding from it while Oracle is away."""

import json
import shutil
from pathlib import Path
from random import Random

import pytest

from redoline.core.errors import TableError
from redoline.destinations.archive.store import Folder
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.operations.transfers.archiving import lacking_a_base
from tests.engines.copies import entry, insert
from tests.routes.support import archive, faults_in, kills, rebuild_all, thorough
from tests.support.faults import Faults
from tests.values.model import TYPES
from tests.values.support import KEY_ONLY_LOGGING
from tests.values.test_random_schemas import Table

LOGGING = [pytest.param((), id="all columns"), pytest.param(KEY_ONLY_LOGGING, id="key only", marks=thorough)]


def files(replica, pattern):
    return sorted((replica.directory / "archive").glob(f"*/*/{pattern}"))


def start(copies, target="replacing", **options):
    copies.replica.configure(archive={"path": "archive"})
    copies.start([target], **options)
    change(
        copies,
        "UPDATE items SET note = 'old' WHERE id = 1",
        "BEGIN sandbox.heartbeat; END;",
        "BEGIN sandbox.heartbeat; END;",
    )
    assert lacking_a_base(copies.replica.pipeline, copies.routes) == list(copies.routes)
    archive(copies.replica)
    assert lacking_a_base(copies.replica.pipeline, copies.routes) == []


def change(copies, *statements):
    for statement in statements:
        copies.commit(statement)
        copies.sync()


CHANGES = (
    "UPDATE items SET id = id + 1",
    "UPDATE items SET grp = 'z' WHERE id < 4",
    "DELETE FROM items WHERE id = 5",
    insert(1),
)


@pytest.mark.parametrize("logging", LOGGING)
@pytest.mark.parametrize("others", [["summing"], pytest.param(list(ENGINES), marks=thorough)], ids=len)
def test_any_engine_is_built_from_one_targets_archive_and_then_follows_oracle(copies, logging, others):
    copies.commit(*logging)
    start(copies)
    change(copies, *CHANGES)

    copies.replica.storage.clear()  # as for a second ClickHouse
    copies.execute("DROP DATABASE {db} SYNC")
    copies.configure(dict.fromkeys(["append", "soft", *others]), order_by=["grp"])
    rebuild_all(copies.replica)
    copies.assert_rows(copies.routes)
    assert copies.query("SELECT count() FROM {db}.append WHERE _operation != 'load'") == [(10,)]

    copies.replica.oracle.counters.rows_read.clear()
    change(copies, "UPDATE items SET amount = 3, grp = 'y'")
    assert logging or not copies.replica.oracle.counters.rows_read
    copies.assert_exact()


def test_every_type_comes_back_exact(replica):
    table = Table(replica, Random(5), TYPES, ["n"])
    for _ in range(10):
        table.insert()
    replica.commit()
    replica.configure(archive={"path": "archive"})
    replica.sync()
    replica.sync()
    archive(replica)
    for _ in range(2):
        table.change(15)
        replica.sync()
    archive(replica)

    replica.configure(tables=[{"source": "APP.T", "engine": "merge"}])
    rebuild_all(replica)
    table.assert_copied("t")


def test_small_files_are_merged_and_old_ones_expire(copies):
    start(copies)
    change(copies, *CHANGES)
    assert [it["change_files"] for it in archive(copies.replica)] == [1]

    copies.replica.configure(archive={"keep_days": 1e-9})
    change(copies, "ALTER TABLE items ADD extra NUMBER(3) DEFAULT 5", "DELETE FROM items WHERE id = 1")
    archive(copies.replica)
    assert (len(files(copies.replica, "base-*.json")), files(copies.replica, "changes/*")) == (1, [])
    change(copies, "UPDATE items SET extra = 6 WHERE id = 2")
    rebuild_all(copies.replica)
    copies.assert_rows(copies.routes)


@thorough
def test_a_repair_or_a_time_without_the_archive_begins_a_new_chain(copies):
    start(copies)
    replica = copies.replica
    copies.commit("DELETE FROM items WHERE id = 1")
    copies.commit("BEGIN sandbox.purge_logs; END;")
    replica.repair("replacing")
    copies.sync()
    assert lacking_a_base(replica.pipeline, copies.routes)
    archive(replica)

    settings = replica.config.pop("archive")
    replica.configure()
    change(copies, "DELETE FROM items WHERE id = 2")
    replica.configure(archive=settings)
    copies.sync()
    archive(replica)
    rebuild_all(replica)
    copies.assert_rows(copies.routes)


def test_a_missing_file_or_another_mask_is_refused(copies):
    start(copies)
    change(copies, *CHANGES[:2])
    for file in files(copies.replica, "changes/*"):
        file.rename(aside := file.with_suffix(".aside"))
        with pytest.raises(TableError, match="lacks the changes of SCN"):
            rebuild_all(copies.replica)
        aside.rename(file)
    copies.assert_exact()

    copies.configure(["replacing"], columns={"note": {"mask": "blank"}})
    with pytest.raises(TableError, match="another key, filter, mask"):
        rebuild_all(copies.replica)


def test_an_archive_that_cannot_be_written_keeps_the_cursor(copies):
    start(copies)
    (blocker := files(copies.replica, "changes")[0]).rmdir()
    blocker.touch()
    change(copies, insert(7))
    assert "archive" in copies.statuses()["replacing"].problem

    blocker.unlink()
    copies.sync()
    rebuild_all(copies.replica)
    copies.assert_rows(copies.routes)


@pytest.mark.parametrize("logging", LOGGING)
def test_kills_of_the_writer_lose_and_double_nothing_in_the_archive(copies, logging):
    replica = copies.replica
    copies.commit(*logging)
    start(copies, "merge")
    faults = faults_in(replica)

    for fuse in range(5, 23, 2):
        copies.commit(f"UPDATE items SET id = id + 1, grp = 'g{fuse}'")
        kills(faults, fuse, replica.catch_up)
    for _ in range(3):
        copies.sync()
    archive(replica)

    copies.configure(["append", "collapsing"], order_by=["grp"])
    rebuild_all(replica)
    copies.assert_rows([replica.route(it) for it in ("append", "collapsing")])
    assert logging or copies.query("SELECT count() FROM {db}.append WHERE _operation = 'update'") == [(54,)]


@pytest.mark.parametrize("keep_days", [7, pytest.param(1e-9, marks=thorough)])
def test_kills_while_files_are_merged_or_expired_lose_nothing(copies, monkeypatch, keep_days):
    start(copies)
    replica = copies.replica
    replica.configure(archive={"keep_days": keep_days})
    change(copies, *CHANGES[:3])
    faults = Faults()

    def killable(method):
        return lambda *arguments: (faults.point(), method(*arguments), faults.point())

    for name in ("put", "remove"):
        monkeypatch.setattr(Folder, name, killable(getattr(Folder, name)))
    for fuse in range(1, 99):
        has_struck = kills(faults, fuse, lambda: archive(replica))
        rebuild_all(replica)
        copies.assert_rows(copies.routes)
        if not has_struck:
            break
    assert fuse > 2


@pytest.mark.parametrize(("target", "stride"), [("replacing", 9), pytest.param("append", 3, marks=thorough)])
def test_a_killed_rebuild_leaves_a_table_that_flows_on(copies, target, stride):
    start(copies, target)
    faults = faults_in(copies.replica)
    for fuse in range(3, 999, stride):
        copies.commit(f"UPDATE items SET amount = {fuse} WHERE id = 1")
        has_struck = kills(faults, fuse, lambda: rebuild_all(copies.replica))
        copies.sync()
        copies.assert_exact()
        archive(copies.replica)
        if not has_struck:
            break
    copies.assert_tidy()


@pytest.mark.parametrize(
    "ddl",
    [
        "TRUNCATE TABLE items",
        pytest.param("ALTER TABLE items RENAME COLUMN note TO remark", marks=thorough),
        pytest.param("ALTER TABLE items DROP COLUMN note", marks=thorough),
    ],
)
@pytest.mark.parametrize("target", ["replacing", pytest.param("soft", marks=thorough)])
def test_a_rebuild_says_when_ddl_has_ended_the_archive_early_and_then_follows_it(copies, ddl, target):
    start(copies, target)
    change(copies, CHANGES[0], ddl, "INSERT INTO items (id) VALUES (30)")
    reached = copies.statuses()[target].scn

    (early,) = rebuild_all(copies.replica)
    assert early.end.position.scn < early.earlier_scn == reached
    copies.sync()
    copies.assert_exact()

    archive(copies.replica)
    change(copies, "UPDATE items SET amount = 9")
    assert rebuild_all(copies.replica)[0].earlier_scn is None
    copies.assert_rows(copies.routes)


def test_a_renamed_table_is_rebuilt_under_its_new_name(copies):
    start(copies)
    change(copies, "ALTER TABLE items RENAME TO goods", "DELETE FROM goods WHERE id = 1")
    copies.sync()
    archive(copies.replica)
    change(copies, "DELETE FROM goods WHERE id = 2")
    copies.execute("DROP DATABASE {db} SYNC")
    rebuild_all(copies.replica)
    copies.replica.assert_equal("goods", "replacing")


@thorough
@pytest.mark.parametrize("target", ["merge", "soft", "append"])
def test_lobs_that_were_looked_up_come_back(replica, target):
    replica.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY, n NUMBER(3), doc CLOB)")
    replica.commit(*(f"INSERT INTO items VALUES ({id}, 0, RPAD('x', 3000, 'y'))" for id in range(4)))
    replica.configure(archive={"path": "archive"})
    replica.sync()
    archive(replica)
    for statement in ("UPDATE items SET n = 1", "UPDATE items SET doc = 'z', id = 9 WHERE id = 1"):
        replica.commit(statement, "DELETE FROM items WHERE id = 2")
        replica.sync()

    replica.configure(tables=[entry(target, order_by=["n"])])
    assert rebuild_all(replica)[0].earlier_scn is None
    assert replica.rows(target) == [(0, 1, "x" + "y" * 2999), (3, 1, "x" + "y" * 2999), (9, 1, "z")]


def test_rows_that_a_ttl_has_kept_out_of_the_archive_are_not_passed_over(copies):
    start(copies, ttl="due + INTERVAL 1 DAY")
    copies.configure(["replacing"])
    with pytest.raises(TableError, match="`ttl`"):
        rebuild_all(copies.replica)


def test_the_archive_is_private_and_removes_only_its_own_files(copies):
    start(copies)
    change(copies, CHANGES[0])
    root = copies.replica.directory / "archive"
    assert {oct(it.stat().st_mode & 0o777) for it in [root, *root.rglob("*")]} == {"0o600", "0o700"}

    (chain,) = root.glob("*/*")
    others = [chain.parent / "notes" / "mine.txt", chain / "base-copy" / "mine.txt"]
    for it in others:
        it.parent.mkdir()
        it.touch()
    copies.replica.configure(archive={"keep_days": 1e-9})
    archive(copies.replica)
    assert all(it.exists() for it in others)


def test_an_archive_in_format_1_still_opens(copies):
    shutil.copytree(Path(__file__).parent / "stored" / "format-1", copies.replica.directory / "archive")
    copies.replica.configure(archive={"path": "archive"})
    copies.configure(["merge"])
    rebuild_all(copies.replica)
    assert copies.query("SELECT id, grp, toString(amount), note FROM {db}.merge_current ORDER BY id") == [
        (1, "a", "1", "new"),
        (2, "z", "1", "old"),
        (3, "z", "2", "new"),
        (4, "a", "3", "new"),
        (6, None, "5", "new"),
        (7, "a", "6", "new"),
    ]


@pytest.mark.parametrize("is_earlier_release", [False, True], ids=["in the base", "not in an older base"])
def test_a_rebuilt_table_notices_that_its_keys_index_was_made_anew(replica, is_earlier_release):
    index = "CREATE UNIQUE INDEX t_a ON t (a)"
    replica.commit("CREATE TABLE t (a NUMBER(9) NOT NULL, b NUMBER(9))", index, "INSERT INTO t VALUES (1, 1)")
    replica.configure(archive={"path": "archive"})
    replica.sync()
    archive(replica)
    if is_earlier_release:
        (base,) = files(replica, "base-*.json")
        base.write_text(json.dumps({k: v for k, v in json.loads(base.read_text()).items() if k != "key_indexes"}))
    rebuild_all(replica)
    if is_earlier_release:
        replica.sync()

    replica.commit("DROP INDEX t_a", "INSERT INTO t VALUES (1, 2)")
    replica.commit("DELETE FROM t WHERE b = 2", index)
    replica.sync()

    assert replica.rows("t") == [(1, 1)]
