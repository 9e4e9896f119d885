"""Files in place of a load."""

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.files.reading import FileError, ImportOptions
from redoline.operations.transfers.importing import import_files
from redoline.state.holds import AT_ONCE, set_holds
from tests.engines.copies import ITEMS, insert
from tests.routes.support import current_scn, faults_in, kills, thorough

HEADER = "ID;GRP;AMOUNT;NOTE;DUE"
TWO_ROWS = f"SQL> select * from items;\r\n\r\n{HEADER}\r\n1;a;1,00;new;\r\n2;a;2,00;new;\r\n\r\n2 rows selected.\r\n"


def load(replica, target, *texts, scn=None, **options):
    discover(replica.pipeline)
    paths = [replica.directory / f"{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return import_files(replica.pipeline, replica.sinks, replica.route(target), paths, ImportOptions(**options), scn)


@pytest.fixture
def exported(copies):
    """The SCN at which Oracle had just the two rows."""
    copies.commit(ITEMS, insert(1), insert(2))
    return current_scn(copies.replica)


@pytest.mark.parametrize("targets", [["append", "summing"], pytest.param(list(ENGINES), marks=thorough)], ids=len)
def test_capture_carries_on_from_the_exports_scn(copies, exported, targets):
    copies.configure(targets)
    copies.commit("UPDATE items SET amount = 5, grp = 'b' WHERE id = 1", insert(3))

    for target in [*targets, "append"]:
        assert load(copies.replica, target, TWO_ROWS, scn=exported) == 2
    copies.commit("DELETE FROM items WHERE id = 2")
    copies.replica.oracle.counters.rows_read.clear()
    copies.sync()

    assert copies.replica.oracle.counters.rows_read["APP.ITEMS"] == 0
    copies.assert_exact()


def test_without_an_scn_the_table_waits_for_a_repair(copies, exported):
    copies.configure(["replacing"])
    copies.commit(insert(3))
    load(copies.replica, "replacing", TWO_ROWS)
    copies.sync()
    assert len(copies.replica.rows("replacing")) == 2
    assert "imported without --scn" in copies.statuses()["replacing"].problem

    assert copies.replica.repair("replacing").found.differences == "1 missing"
    copies.assert_exact()


def test_a_repaired_import_is_not_doubted_again_when_ddl_rebuilds_its_table(copies, exported):
    copies.configure(["replacing"])
    load(copies.replica, "replacing", TWO_ROWS)
    copies.sync()
    copies.replica.repair("replacing")
    load_id = copies.replica.pipeline.state.cursors()[copies.routes[0].id].load_id

    copies.commit("ALTER TABLE items RENAME COLUMN id TO item_id")
    copies.sync()
    copies.sync()

    assert copies.replica.pipeline.state.cursors()[copies.routes[0].id].load_id != load_id
    copies.assert_exact()


def test_filters_and_masks_apply_and_a_snapshot_needs_no_scn(copies, exported):
    copies.configure(["merge"], mode="snapshot", filter="amount > 1.5", columns={"note": {"mask": "blank"}})
    assert load(copies.replica, "merge", TWO_ROWS, f"{HEADER}\n9;z;9,5;secret;\n") == 2
    copies.replica.poll()
    assert copies.query("SELECT id, note FROM {db}.merge_current ORDER BY id") == [(2, None), (9, None)]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        ("3;a;3;;\n1;a;1;;", r"1\.csv, line 3: the row has the same key as .*0\.csv, line 4"),
        ("3;a;3;;\n4;a;x;;", r"1\.csv, line 3"),
        ("3;a;3;;\n4;a;4;;\n300;a;1;;", r"1\.csv, line 4: .*column ID"),
    ],
)
def test_a_bad_row_is_named_by_line_and_the_table_flows_on(copies, exported, second, problem):
    copies.configure(["replacing"], columns={"id": {"type": "Int8"}})
    copies.sync()
    with pytest.raises(FileError, match=problem):
        load(copies.replica, "replacing", TWO_ROWS, f"{HEADER}\n{second}\n", scn=exported)

    copies.assert_tidy()
    copies.commit(insert(3))
    copies.sync()
    copies.assert_exact()


def test_files_without_rows_empty_the_table_only_when_that_is_meant(copies, exported):
    copies.configure(["merge"], mode="snapshot")
    assert load(copies.replica, "merge", HEADER, TWO_ROWS) == 2

    with pytest.raises(FileError, match=r"(?s)0\.csv has no rows.*--allow-empty"):
        load(copies.replica, "merge", HEADER, f"{HEADER}\r\n;;;;\r\n")
    assert len(copies.replica.rows("merge")) == 2

    load(copies.replica, "merge", HEADER, allow_empty=True)
    assert copies.replica.rows("merge") == []


def test_transactions_that_were_open_at_the_export_arrive_whole(copies):
    copies.commit(ITEMS, insert(1), insert(2))
    ended, still_open = copies.replica.oracle.session(), copies.replica.oracle.session()
    ended.execute("UPDATE items SET note = 'ended' WHERE id = 1")
    still_open.execute(insert(3))
    copies.commit("ALTER SYSTEM SWITCH LOGFILE")
    scn = current_scn(copies.replica)
    ended.execute(insert(4))
    ended.commit()
    copies.commit("GRANT SELECT ON items TO cdc")

    copies.configure(["replacing"])
    load(copies.replica, "replacing", TWO_ROWS, scn=scn)
    still_open.commit()
    copies.sync()
    copies.assert_exact()


@pytest.mark.parametrize(
    "ddl",
    [
        "TRUNCATE TABLE items",
        pytest.param("ALTER TABLE items DROP COLUMN due", marks=thorough),
    ],
)
def test_ddl_since_the_export_refuses_the_import(copies, exported, ddl):
    copies.commit(ddl)
    copies.commit("INSERT INTO items (id) VALUES (3)")
    copies.configure(["replacing"])
    with pytest.raises(TableError, match=r"(?s)DDL changed its columns or its rows.*Export it again"):
        load(copies.replica, "replacing", TWO_ROWS, scn=exported)
    copies.sync()
    copies.assert_exact()


def test_a_paused_table_takes_no_import(copies, exported):
    copies.configure(["replacing"])
    copies.sync()
    set_holds(copies.replica.pipeline.state, copies.replica.pipeline.locks, copies.routes, AT_ONCE)
    with pytest.raises(TableError, match="redoline resume"):
        load(copies.replica, "replacing", TWO_ROWS, scn=exported)


def test_a_view_needs_no_key_and_its_char_is_padded_to_its_own_length(replica):
    replica.commit("CREATE TABLE t (a CHAR(4), b NCHAR(3), c CHAR(2 CHAR))", "CREATE VIEW v AS SELECT * FROM t")
    replica.configure(tables=[{"source": "APP.V", "mode": "snapshot"}])
    load(replica, "v", *["A,B,C\nab,é,é\n"] * 2)
    assert replica.rows("v") == [("ab  ", "é  ", "é ")] * 2


@pytest.mark.parametrize("mode", ["cdc", "snapshot"])
@pytest.mark.parametrize("stride", [9, pytest.param(2, marks=thorough)])
def test_a_kill_at_any_point_leaves_the_old_rows_or_all_the_new(copies, exported, mode, stride):
    replica, follows = copies.replica, mode == "cdc"
    copies.configure(["merge"], mode=mode)
    load(replica, "merge", TWO_ROWS, scn=exported if follows else None)
    copies.commit(*map(insert, (3, 4, 5)))
    faults, scn = faults_in(replica), current_scn(replica) if follows else None
    five_rows = HEADER + "".join(f"\n{id};a;{id};new;" for id in range(1, 6))

    seen = set()
    for fuse in range(1, 999, stride):
        has_struck = kills(faults, fuse, lambda: load(replica, "merge", five_rows, scn=scn))
        seen.add(len(replica.rows("merge")))
        if not has_struck:
            break
    # The old table follows the redo meanwhile, and a kill can leave a part of that flush.
    assert seen - ({4} if follows else set()) == {2, 5}
    copies.assert_rows([replica.route("merge")])
