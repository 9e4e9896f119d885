"""Polled tables, views and queries, read by a user who may only SELECT."""

from decimal import Decimal

import pytest

from redoline.core.errors import ConfigError, TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.operations.preflight import check_everything
from redoline.operations.transfers.poll import due_for_poll
from tests.engines.copies import insert
from tests.routes.support import day, faults_in, kills, thorough


def assert_polled(copies):
    found = copies.replica.poll()
    copies.assert_rows([it.route for it in copies.replica.pipeline.state.polled()])
    assert all(it.rows == it.rows_in_oracle for it in found.values())
    return found


@pytest.mark.parametrize(
    ("cursor", "others"),
    [
        ({}, []),
        ({"cursor": "due"}, []),
        pytest.param({}, ["aggregating"], marks=thorough),
        pytest.param({"cursor": "due"}, ENGINES, marks=thorough),
        pytest.param({"cursor": "ora_rowscn"}, [], marks=thorough),
    ],
)
def test_every_engine_follows_and_a_late_commit_is_not_missed(items, cursor, others):
    items.configure(dict.fromkeys(["merge", "append", "soft", *others]), mode="poll", order_by=["grp"], **cursor)
    assert check_everything(items.replica.pipeline)[1] == []
    first = assert_polled(items)

    late = items.replica.oracle.session()
    late.execute(f"UPDATE items SET amount = 77, grp = 'late', due = {day(7)} WHERE id = 1")
    late.execute(insert(20, due=day(2)))
    items.commit(f"UPDATE items SET id = 9, due = {day(9)} WHERE id = 2", "DELETE FROM items WHERE id = 3")
    assert_polled(items)
    late.commit()
    last = assert_polled(items)

    assert (first["merge"].load_id == last["merge"].load_id) == bool(cursor)
    changes = "SELECT _operation, id FROM {db}.append WHERE _operation != 'load' ORDER BY id"
    assert items.query(changes) == [("update", 1), ("delete", 2), ("delete", 3), ("insert", 9), ("insert", 20)]
    assert items.query("SELECT id FROM {db}.soft FINAL WHERE _deleted ORDER BY id") == [(2,), (3,)]


def test_a_cursor_reads_only_what_has_changed(replica):
    rows = "SELECT LEVEL, LEVEL FROM dual CONNECT BY LEVEL <= 3000"
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, version NUMBER(9))", f"INSERT INTO t {rows}")
    replica.configure(tables=[{"source": "APP.T", "mode": "poll", "cursor": "version"}])
    replica.poll()
    replica.commit("UPDATE t SET version = 4000 WHERE id <= 10", "DELETE FROM t WHERE id = 2000")
    replica.oracle.counters.rows_queried.clear()

    totals = replica.poll()["t"].totals
    assert (totals.updates, totals.deletes) == (10, 1)
    assert replica.oracle.counters.rows_queried["CDC"] < 250
    replica.assert_equal("t")


def test_views_and_queries_keep_their_types_and_their_duplicates(items):
    items.commit("CREATE VIEW groups_of AS SELECT grp, TO_CLOB(note) doc FROM items")
    query = (
        "-- by group\nSELECT NVL(grp, '?') grp, SUM(amount) / 8 share_of, MAX(due) due FROM app.items GROUP BY grp;\n"
    )
    items.replica.configure(
        tables=[
            {"source": "app.groups_%", "mode": "poll"},
            {"source": "APP.SHARES", "mode": "poll", "query": query, "key": "grp", "cursor": "due"},
        ]
    )
    items.replica.poll()
    items.commit("UPDATE items SET amount = 2 WHERE id = 1", "DELETE FROM items WHERE grp IS NULL")
    items.replica.poll()

    assert items.replica.rows("groups_of") == [("a", "new")] * 2 + [("b", "new")] * 2
    assert [it[:2] for it in items.replica.rows("shares")] == [("a", Decimal("1.125")), ("b", Decimal("0.75"))]


@pytest.mark.parametrize("cursor", [{}, {"cursor": "id"}], ids=str)
def test_a_key_that_is_not_unique_stops_the_table_and_keeps_its_rows(items, cursor):
    items.commit("CREATE VIEW v AS SELECT id, amount FROM items")
    items.replica.configure(tables=[{"source": "APP.V", "mode": "poll", "key": "amount", **cursor}])
    items.replica.poll()
    items.commit(insert(7, amount=1))

    for _ in range(2):
        with pytest.raises(TableError, match="does not identify its rows"):
            items.replica.poll()
    assert len(items.replica.rows("v")) == 6


def test_a_new_column_or_a_damaged_copy_is_made_up_for(items):
    items.configure(["replacing"], mode="poll", cursor="due")
    items.replica.poll()
    items.execute("ALTER TABLE {db}.replacing UPDATE note = 'wrong' WHERE id = 1")
    assert_polled(items)
    items.commit("ALTER TABLE items ADD extra NUMBER(3) DEFAULT 5")
    assert_polled(items)
    items.execute("DROP TABLE {db}.replacing")
    assert_polled(items)


def test_a_snapshot_is_taken_once_and_polls_when_they_are_due(items):
    entries = [{"source": "APP.ITEMS", "target": it, "mode": it} for it in ("snapshot", "poll")]
    items.replica.configure(tables=entries)
    items.replica.poll()
    items.commit("DELETE FROM items")

    assert due_for_poll(items.replica.pipeline, by_the_clock=True) == []
    assert [it.route.name for it in due_for_poll(items.replica.pipeline, by_the_clock=False)] == ["poll"]
    items.replica.poll()
    assert [len(items.replica.rows(it)) for it in ("snapshot", "poll")] == [6, 0]


@pytest.mark.parametrize("cursor", [{}, {"cursor": "due"}], ids=str)
@pytest.mark.parametrize(("target", "stride"), [("merge", 23), pytest.param("summing", 7, marks=thorough)])
def test_a_kill_at_any_point_is_made_up_for_by_the_next_poll(items, cursor, target, stride):
    items.configure([target], mode="poll", **cursor)
    items.replica.poll()
    faults = faults_in(items.replica)

    for fuse in range(13, 999, stride):
        items.commit(f"UPDATE items SET amount = {fuse}, grp = 'g{fuse % 2}', due = due + 9 WHERE id < 3")
        has_struck = kills(faults, fuse, items.replica.poll)
        assert_polled(items)
        if not has_struck:
            break
    own = items.query("SELECT name FROM system.tables WHERE database = '{db}' AND startsWith(name, '_redoline')")
    assert [name.split("_")[2] for (name,) in own] == ["rows"] * (target == "summing")


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"cursor": "id"}, "needs `mode: poll`"),
        ({"query": "SELECT 1 x FROM dual"}, "needs `mode: poll`"),
        ({"mode": "poll", "query": "DELETE FROM items"}, "one SELECT"),
        ({"mode": "poll", "compare": False}, "needs a `cursor`"),
    ],
)
def test_options_that_do_not_go_together_are_refused(replica, entry, problem):
    with pytest.raises(ConfigError, match=problem):
        replica.configure(tables=[{"source": "APP.T", **entry}])
