"""Where a poll could be silently wrong."""

import pyarrow.parquet as pq
import pytest

from redoline.core.config.export import ExportEntry
from redoline.core.errors import TableError
from redoline.operations.transfers.export import export
from tests.engines.copies import insert
from tests.routes.support import day, thorough

PEOPLE = "CREATE TABLE people (id NUMBER(9) PRIMARY KEY, name VARCHAR2(9), ssn VARCHAR2(9), town VARCHAR2(9))"
BLANKED = {"source": "APP.PEOPLE", "columns": {"ssn": {"mask": "blank"}}}


def renamed(*pairs):
    return [f"ALTER TABLE people RENAME COLUMN {it}" for it in pairs]


def test_without_a_comparison_rows_at_the_watermark_or_without_a_cursor_arrive(items):
    items.configure(["replacing"], mode="poll", cursor="due", compare=False)
    items.replica.poll()
    items.commit(insert(7, due=day(6)), insert(8, due="NULL"))
    items.replica.poll()
    items.assert_rows([items.replica.route("replacing")])


def test_a_change_without_a_checksum_arrives_within_the_watermarks_own_second(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, doc CLOB, changed DATE)")
    replica.commit(f"INSERT INTO t VALUES (1, 'old', {day(1)})", "INSERT INTO t VALUES (2, 'old', NULL)")
    entry = {"source": "APP.T", "mode": "poll", "cursor": "changed", "columns": {"doc": {"mask": "hash"}}}
    replica.commit("CREATE VIEW v AS SELECT id, TO_CHAR(doc) doc, changed FROM t")
    replica.configure(tables=[entry | {"source": "APP.V", "key": "id"}], hash_secret="sixteen characters")
    replica.poll()
    replica.commit("UPDATE t SET doc = 'new'")
    assert replica.poll()["v"].totals.updates == 2


def test_a_masked_column_is_no_cursor_since_its_highest_value_would_be_stored(items):
    items.configure(["replacing"], mode="poll", cursor="due", columns={"due": {"mask": "blank"}})
    with pytest.raises(TableError, match="DUE is masked"):
        items.replica.poll()


@pytest.mark.parametrize(
    "statements",
    [
        [*renamed("ssn TO old"), "ALTER TABLE people ADD ssn VARCHAR2(9)"],
        renamed("ssn TO x", "town TO ssn", "x TO town"),
        renamed("ssn TO x", "name TO ssn", "x TO name"),
    ],
    ids=["replaced", "swapped with a later", "swapped with an earlier"],
)
def test_a_rename_unmasks_nothing(replica, statements):
    replica.commit(PEOPLE, "INSERT INTO people VALUES (1, 'Al', 'secret', 'Ulm')")
    replica.configure(tables=[BLANKED | {"mode": "poll"}])
    replica.poll()
    replica.commit(*statements)

    for afresh in (False, True):
        with pytest.raises(TableError, match="SSN is hidden by the config, and may have been renamed"):
            replica.poll(afresh=afresh)
    assert replica.rows("people") == [(1, "Al", None, "Ulm")]


def test_a_mask_that_followed_a_rename_in_the_redo_holds_once_the_table_is_polled(replica):
    replica.commit(PEOPLE, "INSERT INTO people VALUES (1, 'Al', 'secret', 'Ulm')")
    replica.configure(tables=[BLANKED])
    replica.sync()
    replica.commit(*renamed("ssn TO old"), "ALTER TABLE people ADD ssn VARCHAR2(9)")
    replica.sync()
    replica.configure(tables=[BLANKED | {"mode": "poll"}])
    for _ in range(2):
        replica.poll()
        assert replica.rows("people") == [(1, "Al", None, "Ulm", None)]


def test_a_snapshot_does_not_pass_for_masked_until_it_is_taken_again(items):
    items.configure(["replacing"], mode="snapshot")
    items.replica.poll()
    items.configure(["replacing"], mode="snapshot", columns={"note": {"mask": "blank"}})
    with pytest.raises(TableError, match="settings in the config have changed"):
        items.replica.poll()
    items.replica.poll(afresh=True)
    assert items.query("SELECT DISTINCT note FROM {db}.replacing_current") == [(None,)]


def test_a_query_may_give_nulls_where_its_table_has_none(items):
    query = "SELECT a.id, b.id other FROM app.items a LEFT JOIN app.items b ON b.id = a.id + 5 WHERE a.id < 3"
    items.replica.configure(tables=[{"source": "APP.Q", "mode": "poll", "query": query}])
    items.replica.poll()
    assert items.replica.rows("q") == [(1, 6), (2, None)]


@pytest.mark.parametrize("targets", [["append"], pytest.param(["soft", "summing", "merge"], marks=thorough)], ids=str)
def test_a_table_goes_from_the_redo_to_polling_and_back(copies, targets):
    copies.start(targets)
    copies.configure(targets, mode="poll", cursor="ora_rowscn")
    for id in (1, 2):
        copies.commit(f"DELETE FROM items WHERE id = {id}", "UPDATE items SET amount = amount + 1")
        copies.replica.poll()
        copies.assert_rows(list(map(copies.replica.route, targets)))

    copies.configure(targets)
    copies.sync()
    assert all("redoline reload" in it.problem for it in copies.statuses().values())
    copies.reload()
    copies.commit("DELETE FROM items WHERE id = 3", "UPDATE items SET amount = amount + 1")
    copies.sync()
    copies.assert_exact()


def test_an_export_of_a_schema_has_its_polled_tables_too(orders):
    orders.commit("CREATE TABLE blobs (id NUMBER(9) PRIMARY KEY, data RAW(9))", "INSERT INTO blobs VALUES (1, '41')")
    orders.configure(tables=["APP.%", {"source": "APP.BLOBS", "mode": "poll"}])
    orders.poll()
    files = export(orders.pipeline, ExportEntry(name="all", table="APP.%", to=orders.directory / "out"))
    assert [it.path.stem for it in files] == ["orders", "blobs"]
    assert pq.read_table(files[1].path).to_pylist() == [{"id": 1, "data": b"A"}]
