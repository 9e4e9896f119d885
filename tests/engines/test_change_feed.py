"""A reader of `<target>_changes` misses nothing, whatever has changed the target."""

from collections import Counter
from decimal import Decimal

import pytest

from redoline.core.errors import ConfigError
from redoline.operations.erase import erase
from redoline.operations.transfers.poll import restore_views
from redoline_sandbox.compare import oracle_rows
from tests.support.feed_reader import FeedReader

ENGINES = ("replacing", "merge", "append", "collapsing", "coalescing")
ENTRY = {"source": "APP.T", "change_feed": True}


@pytest.fixture
def table(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER PRIMARY KEY, note VARCHAR2(20))",
        "INSERT INTO t SELECT level, 'note ' || level FROM dual CONNECT BY level <= 5",
    )
    replica.configure(tables=[ENTRY])
    return replica


def assert_follows(replica, *readers):
    for reader in readers:
        reader.read()
        assert reader.rows == oracle_rows(replica.oracle.dsn, "SELECT * FROM t")


def feed_tables(replica):
    names = replica.query("SELECT name FROM system.tables WHERE database = '{db}' AND name LIKE '%_feed_%'")
    return [name for (name,) in names]


def test_every_engine_gives_each_changed_key_once(table):
    table.configure(tables=[ENTRY | {"target": it, "engine": it, "order_by": ["note"]} for it in ENGINES])
    table.sync()
    readers = [FeedReader(table, it) for it in ENGINES]
    assert_follows(table, *readers)

    table.commit("UPDATE t SET note = NULL WHERE id = 1", "UPDATE t SET id = 6 WHERE id = 2")
    table.commit(
        "DELETE FROM t WHERE id = 3", "INSERT INTO t VALUES (7, 'new')", "UPDATE t SET note = 'x' WHERE id = 7"
    )
    table.catch_up()

    wanted = {((1, None), False), ((2, None), True), ((6, "note 2"), False), ((3, None), True), ((7, "x"), False)}
    for reader in readers:
        assert Counter(reader.read()) == Counter(wanted)
        assert reader.read() == []
    assert table.query("SELECT DISTINCT _commit_time > now() - 600 FROM {db}.merge_changes") == [(1,)]


def test_a_reload_and_a_repair_give_only_what_differs(table):
    table.sync()
    (reader := FeedReader(table, "t")).read()

    for id, heal in ((1, table.reload), (3, table.repair)):
        table.commit(f"DELETE FROM t WHERE id = {id}", f"UPDATE t SET note = 'x' WHERE id = {id + 1}")
        table.app.execute("BEGIN sandbox.purge_logs; END;")
        table.catch_up()
        heal("t")
        assert sorted(reader.read()) == [((id, None), True), ((id + 1, "x"), False)]


def test_it_follows_ddl_and_wider_keys(table):
    table.sync()
    assert_follows(table, reader := FeedReader(table, "t"))

    for statements in (
        ["DELETE FROM t WHERE id = 1", "ALTER TABLE t ADD n NUMBER DEFAULT 7"],
        ["DELETE FROM t WHERE id = 2", "ALTER TABLE t RENAME COLUMN id TO code"],
        ["DELETE FROM t WHERE code = 3", "INSERT INTO t VALUES (4.5, 'half', 0.5)"],
        ["TRUNCATE TABLE t", "INSERT INTO t VALUES (4, 'again', 1)"],
    ):
        table.commit(*statements)
        table.sync()
        assert_follows(table, reader)

    table.reload("t")  # which narrows the key, so that the deleted 4.5 must not become 4
    assert ((Decimal("4.5"), None, None), True) in FeedReader(table, "t").read()
    assert_follows(table, reader)
    assert len(feed_tables(table)) == 1


def test_a_feed_that_has_been_changed_or_dropped_is_brought_back_in_step(table):
    table.sync()
    (reader := FeedReader(table, "t")).read()
    table.client.execute(f"DELETE FROM {table.database}.{feed_tables(table)[0]} WHERE id = 4")
    table.commit("UPDATE t SET note = 'x' WHERE id = 1")
    table.catch_up()
    assert_follows(table, FeedReader(table, "t"))

    table.client.execute(f"DROP VIEW {table.database}.t_changes")
    table.catch_up()
    assert_follows(table, reader)


def test_it_is_turned_on_and_off_without_a_reload(table):
    table.configure(tables=["APP.T"])
    table.sync()
    plans = table.pipeline.state.plans([table.route("t")])

    table.configure(tables=[ENTRY])
    table.sync()
    assert_follows(table, FeedReader(table, "t"))
    table.configure(tables=["APP.T"])
    table.sync()

    assert table.pipeline.state.plans([table.route("t")]) == plans
    assert not table.query("SELECT 1 FROM system.tables WHERE database = '{db}' AND match(name, 'feed|changes')")


@pytest.mark.parametrize("way", ["erase", "mask", "hash the key"])
def test_what_is_hidden_later_leaves_the_feed(table, way):
    table.commit("INSERT INTO t VALUES (424242, 'secret')")
    table.sync()
    table.client.execute(f"SYSTEM STOP MERGES {table.database}.{feed_tables(table)[0]}")
    table.commit("DELETE FROM t WHERE id = 424242")
    table.catch_up()
    table.client.execute(f"SYSTEM START MERGES {table.database}.{feed_tables(table)[0]}")

    if way == "erase":
        erase(table.pipeline, table.sinks, table.route("t"))
    else:
        columns = {"note": {"mask": "blank"}} if way == "mask" else {"id": {"mask": "hash"}}
        table.configure(tables=[ENTRY | {"columns": columns}], hash_secret="sixteen characters or more")
        table.reload("t")

    (name,) = feed_tables(table)
    stored = str(table.query(f"SELECT * EXCEPT (_sequence, _commit_time) FROM {{db}}.{name}"))
    assert "secret" not in stored
    assert ("424242" in stored) == (way != "hash the key")


def test_a_polled_table_has_one_too(table):
    table.configure(tables=[ENTRY | {"mode": "poll"}])
    table.poll()
    (reader := FeedReader(table, "t")).read()
    table.commit("DELETE FROM t WHERE id = 1")
    table.poll()

    assert reader.read() == [((1, None), True)]


def test_a_users_table_of_that_name_is_kept(table):
    table.client.execute(f"CREATE DATABASE {table.database}")
    table.client.execute(f"CREATE VIEW {table.database}.t_changes AS SELECT 'mine'")
    table.sync()

    assert "t_changes exists, and is not Redoline's" in table.status("t").problem
    assert table.query("SELECT * FROM {db}.t_changes") == [("mine",)]
    table.configure(tables=["APP.T"])
    table.sync()
    assert table.status("t").state == "live"


def test_a_rollup_cannot_have_one(table):
    with pytest.raises(ConfigError, match="keeps only their groups"):
        table.configure(tables=[ENTRY | {"engine": "summing", "group_by": ["note"], "sum": ["id"]}])


def test_a_former_key_is_not_carried_over(table):
    table.commit("ALTER TABLE t ADD (ssn VARCHAR2(9))", "UPDATE t SET ssn = 'secret' || id")
    for key in ("ssn", "note"):
        table.configure(tables=[ENTRY | {"key": [key]}])
        table.reload("t")

    assert table.query("SELECT note FROM {db}.t_changes WHERE _deleted") == []


def test_a_snapshots_feed_is_turned_on_and_off(table):
    for has_feed in (False, True, False):
        table.configure(tables=[ENTRY | {"mode": "snapshot", "change_feed": has_feed}])
        table.poll()
        restore_views(table.pipeline)
        assert len(feed_tables(table)) == has_feed
        if has_feed:
            assert_follows(table, FeedReader(table, "t"))
