"""Pausing, quiescing, the limits that a DBA can set, and the figures of each flush."""

import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from redoline.core.errors import TableError
from redoline.core.hours import Hours
from redoline.operations import rate_limit
from redoline.operations.pausing import pause, quiesce
from redoline.operations.verification.count import due_for_count
from redoline.runtime.waiting import follow
from redoline.state.holds import set_holds
from tests.ddl.checks import thorough
from tests.engines.copies import insert
from tests.proving.support import listed


@thorough
def test_a_paused_table_waits_while_the_others_flow_and_loses_nothing(copies):
    copies.start(["replacing", "merge"])
    pipeline, paused = copies.replica.pipeline, [copies.replica.route("merge")]
    pause(pipeline, paused)
    copies.commit(insert(7))
    copies.sync()
    assert (copies.states(), len(copies.replica.rows("merge"))) == ({"replacing": "live", "merge": "paused"}, 6)
    assert "redoline resume" in copies.replica.verify("merge").stopped

    set_holds(pipeline.state, pipeline.locks, paused, None)
    copies.sync()
    copies.assert_exact()


def test_quiescing_beside_a_running_writer_leaves_all_tables_at_one_scn(orders):
    orders.commit(
        "CREATE TABLE twin (id NUMBER(9) PRIMARY KEY, status VARCHAR2(9))", "INSERT INTO twin SELECT * FROM orders"
    )
    orders.configure(capture={"poll_seconds": 0.01})
    orders.sync()
    routes, stop = orders.pipeline.state.routes(), threading.Event()

    def write():
        for id, _ in enumerate(follow(orders.pipeline, orders.sinks, 600), 3):
            orders.commit(*(f"INSERT INTO {it} VALUES ({id}, 'new')" for it in ("orders", "twin")))
            if stop.is_set():
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        scn = quiesce(orders.pipeline, orders.sinks, routes, lambda done, total: None)
    finally:
        stop.set()
        writer.join()

    as_of = orders.app.execute(f"SELECT * FROM orders AS OF SCN {scn}")
    assert set(orders.rows("orders")) == set(orders.rows("twin")) == set(as_of)
    assert {orders.status(it).scn for it in ("orders", "twin")} == {scn}
    assert (listed(verified := orders.verify("orders")), verified.last_scn) == ([], scn)


def test_a_count_that_a_hold_prevented_is_taken_after_it(orders):
    pipeline, routes = orders.pipeline, [orders.route("orders")]
    orders.counts("orders")
    quiesce(pipeline, orders.sinks, routes, lambda done, total: None)
    orders.commit("DELETE FROM orders")
    orders.commit("BEGIN sandbox.expire_undo; END;")

    assert "redoline resume" in str(orders.counts("orders"))
    assert "redoline resume" in orders.verify("orders").stopped
    assert due_for_count(pipeline, routes) == []
    set_holds(pipeline.state, pipeline.locks, routes, None)
    assert due_for_count(pipeline, routes) == routes


def test_a_paused_table_is_not_loaded_either(orders):
    pause(orders.pipeline, [orders.route("orders")])
    with pytest.raises(TableError, match="redoline resume"):
        orders.reload("orders")


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        ("22:00-06:00 UTC", ["2027-01-04 22:00", "2027-01-05 05:59"], ["2027-01-05 06:00", "2027-01-04 21:59"]),
        (
            "fri 22:00 - 6:00 europe/berlin",
            ["2027-01-09 04:59", "2027-07-09 20:00"],
            ["2027-01-08 04:00", "2027-01-08 20:59"],
        ),
        ("Saturday-Mon 00:00-24:00 UTC", ["2027-01-09 00:00", "2027-01-11 23:59"], ["2027-01-12 00:00"]),
    ],
)
def test_hours(hours, inside, outside):
    found = [it for it in inside + outside if datetime.fromisoformat(f"{it}Z") in Hours.parse(hours)]
    assert found == inside


@pytest.mark.parametrize(
    "hours", ["22:00-06:00", "10:00-10:00 UTC", "9-17 UTC", "xyz 09:00-17:00 UTC", "09:00-17:00 Mars"]
)
def test_hours_that_are_unclear_are_refused(hours):
    with pytest.raises(ValueError, match="like 22:00-06:00 UTC"):
        Hours.parse(hours)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when the product sleeps."""
    it = SimpleNamespace(seconds=0)
    it.time = it.monotonic = lambda: it.seconds
    it.now = lambda zone: datetime(2027, 1, 4, 21, 59, tzinfo=UTC) + timedelta(seconds=it.seconds)
    it.sleep = lambda seconds: setattr(it, "seconds", it.seconds + seconds)
    for name in ("time", "datetime"):
        monkeypatch.setattr(rate_limit, name, it)
    return it


def test_heavy_work_waits_for_its_hours_and_changes_do_not(orders, clock):
    orders.configure(source={"heavy_hours": "22:00-06:00 UTC"})
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()
    assert (clock.seconds, len(orders.rows("orders"))) == (0, 1)

    for work in (orders.reload, orders.counts, orders.verify):
        clock.seconds = 0
        work("orders")
        assert clock.seconds == 60


def test_loads_and_comparisons_keep_to_the_read_rate(replica, clock):
    replica.configure(source={"rows_per_second": 50, "fetch_size": 100})
    replica.commit(
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY)", "INSERT INTO t SELECT LEVEL FROM dual CONNECT BY LEVEL <= 800"
    )
    replica.sync()
    assert clock.seconds == 16
    assert (replica.verify("t").slices, clock.seconds) == (2, 32)


def test_a_flush_tells_what_it_held(orders):
    before = orders.status("orders").scn
    orders.commit(
        "INSERT INTO orders VALUES (3, 'new')",
        "UPDATE orders SET id = id, status = 'same key' WHERE id = 1",
        "UPDATE orders SET id = 4 WHERE id = 2",
        "DELETE FROM orders WHERE id = 1",
    )
    orders.commit("ALTER TABLE orders ADD note VARCHAR2(9)")
    orders.sync()

    cursor = orders.pipeline.state.cursors()[orders.route("orders").id]
    flush, totals = cursor.last_flush, cursor.totals
    assert (totals.inserts, totals.updates, totals.deletes, totals.key_changes, totals.ddls) == (1, 2, 1, 1, 1)
    assert before < flush.first_scn <= flush.last_scn <= cursor.position.scn
    assert flush.tally == totals.model_copy(update={"ddls": 0})
    assert min(totals.bytes, totals.mine_seconds, totals.decode_seconds, totals.write_seconds) > 0
