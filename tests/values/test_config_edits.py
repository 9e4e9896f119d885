"""No running process writes under settings that have since changed."""

import copy
from contextlib import closing

import pytest

from redoline.core.errors import RedolineError, TableError
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.operations.transfers.poll import poll
from redoline.runtime.coordinator import Coordinator
from redoline.runtime.waiting import follow, waiter
from redoline.state.records import CHUNKS
from tests.support.processes import eventually

OLD, NEW = "the first long secret", "the second long secret"
HASHED = {"source": "APP.ORDERS", "columns": {"id": {"mask": "hash"}}}
BLANK = {"source": "APP.ORDERS", "columns": {"status": {"mask": "blank"}}}


def statuses(replica):
    return [status for (status,) in replica.query("SELECT status FROM {db}.orders_current")]


def run_until(writer, is_done):
    eventually(lambda: writer.step() is not None and is_done())


def begin_reload(replica):
    discover(replica.pipeline)
    plan_load(replica.pipeline, replica.route("orders"), afresh=True)
    replica.load()


def test_a_running_writer_takes_up_a_new_secret(orders):
    orders.configure(hash_secret=OLD, tables=[HASHED])
    orders.reload("orders")
    with closing(Coordinator(orders.pipeline, orders.sinks)) as writer:
        writer.step()
        orders.configure(hash_secret=NEW)
        begin_reload(orders)
        orders.commit("UPDATE orders SET status = 'sent'")
        run_until(writer, lambda: "sent" in statuses(orders))

    assert statuses(orders) == ["sent", "sent"]


def test_a_process_whose_environment_has_the_old_secret_writes_nothing(orders, monkeypatch):
    monkeypatch.setenv("SECRET", OLD)
    orders.configure(hash_secret="${SECRET}", tables=[HASHED])
    orders.reload("orders")
    stale = copy.copy(orders)
    with closing(Coordinator(stale.pipeline, orders.sinks)) as writer:
        writer.step()
        monkeypatch.setenv("SECRET", NEW)
        orders.configure()
        begin_reload(orders)
        orders.commit("UPDATE orders SET status = 'sent'")
        run_until(writer, lambda: orders.status("orders").problem or "sent" in statuses(orders))
        assert "restart" in (orders.status("orders").problem or "")

    orders.sync()
    assert statuses(orders) == ["sent", "sent"]
    assert "hash_secret" in stale.verify("orders").stopped


def test_a_running_writer_heeds_a_new_mask_and_its_undoing(orders):
    with closing(Coordinator(orders.pipeline, orders.sinks)) as writer:
        writer.step()
        orders.configure(tables=[BLANK])
        orders.commit("UPDATE orders SET status = 'secret'")
        run_until(writer, lambda: orders.status("orders").problem or "secret" in statuses(orders))
        assert statuses(orders) == ["new", "paid"]

        orders.configure(tables=["APP.%"])
        run_until(writer, lambda: "secret" in statuses(orders))


@pytest.mark.parametrize(
    "edit",
    [
        {"capture": {"skip_users": ["app"]}},
        {"capture": {"marker_table": "APP.MARKER"}},
        {"archive": {"path": "archive"}},
        {"source": {"dsn": "127.0.0.1:1/other"}},
        {"target": {"url": "http://127.0.0.1:1"}},
    ],
    ids=str,
)
def test_a_writer_makes_way_when_the_config_changes_what_it_was_started_with(orders, edit):
    started_with = orders.pipeline
    next(steps := follow(started_with, orders.sinks, 3))
    orders.configure(**edit)
    orders.commit("DELETE FROM orders")

    assert list(steps) == []
    with pytest.raises(RedolineError, match="was edited"), waiter(started_with, orders.sinks) as wait:
        wait.step()
    assert len(orders.rows("orders")) == 2


@pytest.mark.parametrize(("tables", "goes_on"), [([BLANK], False), (["APP.ORDERS", "APP.X%"], True)])
def test_a_load_stops_only_if_its_own_settings_change(orders, tables, goes_on):
    pipeline, route = orders.pipeline, orders.route("orders")
    load = ChunkLoad(pipeline, plan_load(pipeline, route, afresh=True), range(CHUNKS))
    orders.configure(tables=tables)

    if goes_on:
        assert load.write_to(orders.sinks["replacing"]) == 2
        return
    for work in (lambda: load.write_to(orders.sinks["replacing"]), lambda: plan_load(pipeline, route, afresh=True)):
        with pytest.raises(TableError, match="since this run began"):
            work()


def test_a_poll_that_was_launched_before_a_mask_does_not_lift_it(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status CHAR)", "INSERT INTO orders VALUES (1, 'x')")
    replica.configure(tables=[{"source": "APP.ORDERS", "mode": "poll"}])
    (launched,) = discover(replica.pipeline).polled
    replica.configure(tables=[BLANK | {"mode": "poll"}])
    replica.poll()

    with pytest.raises(TableError, match="since this run began"):
        poll(replica.pipeline, replica.sinks["replacing"], launched)
    assert statuses(replica) == [None]


def test_a_polled_table_takes_another_secret_only_by_a_reload(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
    replica.configure(hash_secret=NEW, tables=[HASHED | {"mode": "poll"}])
    replica.poll()
    rows = replica.rows("orders")
    replica.configure(hash_secret=OLD)

    with pytest.raises(TableError, match="hash_secret"):
        replica.poll()
    assert replica.rows("orders") == rows


def test_a_discovery_that_began_before_an_edit_does_not_undo_it(orders):
    sensor = orders.pipeline
    orders.configure(tables=[BLANK])
    edited = discover(orders.pipeline).routes

    assert discover(sensor).routes == edited
