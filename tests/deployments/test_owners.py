"""One pipeline never replaces another's tables, and a home that was lost or moved still recovers."""

import copy
import json
import shutil
import socket
from contextlib import closing

import pytest

from redoline.core.errors import ClickHouseError, TableError
from redoline.destinations.clickhouse.client import TableRef, literal
from redoline.discovery.manifest import discover
from redoline.files.reading import ImportOptions
from redoline.operations.health.examine import examine
from redoline.operations.loading import takeover
from redoline.operations.loading.planning import plan_load
from redoline.operations.transfers.importing import import_files
from redoline.state.locks import WRITER_LOCK
from redoline_sandbox.oracle import OracleServer
from tests.deployments.clusters import deploy, second_engine  # noqa: F401
from tests.export.support import Store
from tests.routes.support import archive, rebuild_all
from tests.support.processes import redoline
from tests.support.replica import MemoryStorage, Replica

ORDERS = "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status VARCHAR2(4000))"
ROWS = [(1, "new"), (2, "paid")]
MODES = pytest.mark.parametrize("entry", [{}, {"mode": "poll"}, {"mode": "poll", "cursor": "id"}], ids=str)


def take_over(replica):
    discover(replica.pipeline)
    takeover.take_over(replica.pipeline, replica.route("orders"))


def another_home(replica, records=()):
    other = copy.copy(replica)
    other.directory, other.storage, other.config = replica.directory / "b", MemoryStorage(records), {**replica.config}
    other.directory.mkdir()
    other.path = other.directory / "redoline.yaml"
    other.configure()
    return other


def copy_all(replica):
    replica.sync()
    replica.poll()


def start(replica, entry):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new')", "INSERT INTO orders VALUES (2, 'paid')")
    replica.configure(tables=[{"source": "APP.ORDERS"} | entry])
    copy_all(replica)


def mark_of(replica):
    orders = TableRef(replica.database, "orders")
    comment = replica.client.value(f"SELECT comment FROM system.tables WHERE {orders.is_it('name')}")
    return json.loads(comment)


def set_mark(replica, mark):
    replica.client.alter(TableRef(replica.database, "orders"), f"MODIFY COMMENT {literal(json.dumps(mark))}")


def without_owner(mark):
    return {it: mark[it] for it in ("redoline_format", "pipeline", "source", "load_id", "shards") if it in mark}


@MODES
@pytest.mark.parametrize("home", ["its own", "the same", "lost"])
def test_another_oracle_is_refused_until_it_takes_over(replica, tmp_path, entry, home):
    start(replica, entry)
    with (
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.02) as oracle,
        closing(Replica(oracle, replica.clickhouse, tmp_path)) as source,
    ):
        source.app.execute("BEGIN sandbox.change_dbid; END;")
        source.app = oracle.session()
        source.commit(ORDERS, "INSERT INTO orders VALUES (7, 'other')")
        second = another_home(replica) if home == "its own" else replica
        if home == "lost":
            replica.storage.clear()
        elif home == "the same":
            replica.path = replica.directory / "second.yaml"
        second.configure(source={"dsn": oracle.capture_dsn})

        def reload():
            return second.poll(afresh=True) if entry else second.reload("orders")

        with pytest.raises(TableError, match=r"(?s)another Oracle.*redoline take-over"):
            reload()
        assert replica.rows("orders") == ROWS

        take_over(second)
        reload()
        assert replica.rows("orders") == [(7, "other")]


def test_a_polled_table_waits_for_a_reload_when_its_config_leads_to_another_oracle(replica):
    start(replica, {"mode": "poll"})
    replica.commit("DELETE FROM orders")
    replica.app.execute("BEGIN sandbox.change_dbid; END;")
    with pytest.raises(TableError, match="now leads to"):
        replica.poll()
    assert replica.rows("orders") == ROWS

    replica.poll(afresh=True)
    assert replica.rows("orders") == []


@MODES
def test_a_second_home_is_refused_until_it_takes_over(replica, entry):
    start(replica, entry)
    second = another_home(replica)
    with pytest.raises(TableError, match=r"(?s)another Dagster home.*redoline take-over"):
        copy_all(second)
    replica.commit("DELETE FROM orders WHERE id = 1")
    copy_all(replica)
    replica.assert_equal("orders")

    take_over(second)
    replica.commit("DELETE FROM orders")
    if entry:
        with pytest.raises(TableError, match="another Dagster home"):
            replica.poll()
    else:
        replica.sync()
        assert "another Dagster home" in replica.status("orders").problem
    assert replica.rows("orders") == [(2, "paid")]
    copy_all(second)
    assert replica.rows("orders") == []


def test_a_second_home_can_neither_import_nor_rebuild(orders, tmp_path):
    orders.configure(archive={"path": str(tmp_path / "archive")})
    archive(orders)
    second, path, mark = another_home(orders), tmp_path / "orders.csv", mark_of(orders)
    path.write_text("id,status\n9,filed\n")
    discover(second.pipeline)

    with pytest.raises(TableError, match="another Dagster home"):
        import_files(second.pipeline, second.sinks, second.route("orders"), [path], ImportOptions(), None)
    with pytest.raises(TableError, match="another Dagster home"):
        rebuild_all(second)
    assert mark_of(orders) == mark


def test_of_two_first_loads_neither_drops_the_others_stage(replica):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new')")
    second = another_home(replica)
    replica.load()
    second.load()
    replica.catch_up()
    second.catch_up()

    assert replica.status("orders").state == "live"
    assert second.status("orders").state == "paused"
    replica.assert_equal("orders")


def test_the_status_table_shows_each_target_as_its_owner_sees_it(orders):
    examine(orders.pipeline)
    orders.commit("CREATE TABLE items (id NUMBER(9) PRIMARY KEY)")
    second = another_home(orders)
    discover(second.pipeline)
    plan_load(second.pipeline, second.route("items"))
    with pytest.raises(TableError):
        second.sync()
    second.catch_up()
    examine(second.pipeline)

    shown = orders.query("SELECT source, state FROM {db}.redoline_status_current")
    assert shown == [("APP.ITEMS", "live"), ("APP.ORDERS", "live")]


def test_a_home_that_is_gone_from_this_machine_is_replaced_at_once(orders):
    examine(orders.pipeline)
    shutil.rmtree(orders.directory / "locks")
    orders.commit("DELETE FROM orders WHERE id = 1")
    another_home(orders).sync()

    orders.assert_equal("orders")


def test_a_home_on_another_machine_is_lost_once_its_status_has_run_out(orders, monkeypatch):
    examine(orders.pipeline)
    monkeypatch.setattr(socket, "gethostname", lambda: "another-machine")
    second = another_home(orders)
    orders.commit("DELETE FROM orders WHERE id = 1")
    with pytest.raises(TableError, match="another Dagster home"):
        second.sync()

    table = f"{orders.database}.redoline_status"
    orders.client.execute(f"ALTER TABLE {table} UPDATE valid_until = now64() - 1 WHERE 1", {"mutations_sync": 2})
    examine(second.pipeline)
    second.sync()
    orders.assert_equal("orders")


def test_restored_cursors_go_on_elsewhere_unless_their_first_home_is_running(orders):
    second, load_id = another_home(orders, orders.storage), mark_of(orders)["load_id"]
    orders.commit("DELETE FROM orders WHERE id = 1")
    with orders.pipeline.locks.hold(WRITER_LOCK):
        second.sync()
    assert "another Dagster home" in second.status("orders").problem

    second.sync()
    orders.assert_equal("orders")
    assert mark_of(orders)["load_id"] == load_id
    assert str(second.directory) in mark_of(orders)["owner"]["lock"]


@pytest.mark.parametrize("entry", [{}, {"mode": "poll", "cursor": "id"}], ids=str)
def test_a_table_of_an_earlier_release_gains_its_owner(replica, entry):
    start(replica, entry)
    mark = mark_of(replica)
    set_mark(replica, without_owner(mark))
    replica.commit("DELETE FROM orders WHERE id = 1")
    copy_all(replica)

    replica.assert_equal("orders")
    assert all(mark_of(replica)[it] == mark[it] for it in ("owner", "source_database", "load_id"))
    with pytest.raises(TableError, match="another Dagster home"):
        copy_all(another_home(replica))


def test_a_table_flows_on_if_its_owner_cannot_be_recorded(orders, monkeypatch, caplog):
    def refuse(*_, **__):
        raise ClickHouseError(497, "Not enough privileges.", remedy="")

    set_mark(orders, without_owner(mark_of(orders)))
    monkeypatch.setattr(orders.pipeline.clickhouse(), "alter", refuse)
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()

    orders.assert_equal("orders")
    assert caplog.text.count("does not record its owner") == 1


def test_owners_are_recorded_and_changed_on_every_shard(replica, deploy):  # noqa: F811
    deploy("shards")
    start(replica, {})
    set_mark(replica, without_owner(mark_of(replica)))
    replica.sync()
    examine(replica.pipeline)
    second = another_home(replica)
    with pytest.raises(TableError, match="another Dagster home"):
        second.sync()
    take_over(second)
    second.sync()

    assert second.status("orders").state == "live"


def test_the_command_takes_over_what_sync_refuses(orders):
    second = another_home(orders)
    orders.commit("DELETE FROM orders WHERE id = 1")
    refused, taken, synced = (redoline(it, cwd=second.directory) for it in ("sync", "take-over", "sync"))

    assert (refused.returncode, taken.returncode, synced.returncode) == (1, 0, 0), taken.stderr + synced.stderr
    assert "redoline take-over" in refused.stderr
    assert "Tables taken over: 1." in taken.stdout
    orders.assert_equal("orders")


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_comment_of_a_later_format_is_refused(orders, is_readable):
    set_mark(orders, later := (mark_of(orders) if is_readable else {}) | {"redoline_format": 2})
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()

    assert "Upgrade Redoline" in orders.status("orders").problem
    for work in (
        lambda: orders.reload("orders"),
        lambda: take_over(orders),
        lambda: Store(orders).export(table="orders"),
    ):
        with pytest.raises(TableError, match="Upgrade Redoline"):
            work()
    assert (orders.rows("orders"), mark_of(orders)) == (ROWS, later)


def test_a_journal_and_a_status_table_of_a_later_format_are_left_alone(orders, caplog):
    def work():
        orders.verify("orders")
        examine(orders.pipeline, ask_oracle=False)

    work()
    for table in (tables := [f"{orders.database}.redoline_{it}" for it in ("journal", "status")]):
        orders.client.execute(f"TRUNCATE TABLE {table}")
        orders.client.execute(f"""ALTER TABLE {table} MODIFY COMMENT '{{"redoline_format": 2}}'""")

    work()

    for table in tables:
        assert orders.query(f"SELECT count() FROM {table}") == [(0,)]
        assert f"{table} is in format 2" in caplog.text


def another_config(replica, **entry):
    other = copy.copy(replica)
    other.path, other.config = replica.directory / "second.yaml", {**replica.config}
    other.configure(tables=[{"source": "APP.ORDERS"} | entry])
    return other


@pytest.mark.parametrize("way", ["poll", "snapshot", "import", "reload"])
def test_a_second_config_of_the_same_name_is_refused_until_it_takes_over(orders, way):
    another_config(orders).sync()  # following the table does not make it one's own
    second = another_config(orders, **{"engine": "merge"} if way in ("import", "reload") else {"mode": way})
    load_id, path = mark_of(orders)["load_id"], orders.directory / "orders.csv"
    path.write_text("id,status\n9,filed\n")
    discover(second.pipeline)

    def replace():
        if way == "import":
            return import_files(second.pipeline, second.sinks, second.route("orders"), [path], ImportOptions(), None)
        return second.reload("orders") if way == "reload" else second.poll()

    with pytest.raises(TableError, match=r"(?s)another config.*redoline\.yaml.*redoline take-over"):
        replace()
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()
    orders.assert_equal("orders")
    assert (mark_of(orders)["load_id"], orders.status("orders").state) == (load_id, "live")

    take_over(second)
    orders.sync()
    replace()
    assert mark_of(orders)["load_id"] != load_id
    with pytest.raises(TableError, match="another config"):
        orders.reload("orders")


@pytest.mark.parametrize("leaves_a_link", [False, True])
def test_a_config_that_is_moved_and_edited_keeps_its_tables(orders, leaves_a_link):
    was, orders.path = orders.path, orders.path.rename(orders.directory / "moved.yaml")
    if leaves_a_link:
        was.symlink_to(orders.path)
    orders.configure(tables=[{"source": "APP.ORDERS", "mode": "poll"}])
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.poll()

    orders.assert_equal("orders")
