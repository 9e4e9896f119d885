"""Failures on either side, and the count check beside a busy writer."""

import threading
from contextlib import nullcontext

import pytest

from redoline.core.errors import ClickHouseError, RedolineError
from redoline.destinations.clickhouse.client import Client
from redoline.operations.preflight import check_everything
from redoline.operations.verification.count import due_for_count
from redoline.runtime import waiting
from redoline.runtime.waiting import follow
from redoline_sandbox.clickhouse import ClickHouseFault


def fail_once(replica, starting_with, error, *, after_running):
    def around(sql, run):
        if sql.startswith(starting_with):
            replica.clickhouse.around_query = None
            if after_running:
                run()
            raise error
        run()

    replica.clickhouse.around_query = around


@pytest.mark.parametrize("after_running", [False, True])
@pytest.mark.parametrize("error", [ConnectionError(), ClickHouseFault(209, "timed out")], ids=repr)
@pytest.mark.parametrize("statement", ["CREATE TABLE", "INSERT", "EXCHANGE", "CREATE OR REPLACE VIEW", "DROP"])
def test_a_reload_survives_a_lost_request_or_reply(orders, statement, error, after_running):
    orders.commit("DELETE FROM orders WHERE id = 1")
    fail_once(orders, statement, error, after_running=after_running)
    orders.reload("orders")

    assert orders.clickhouse.around_query is None
    assert orders.rows("orders") == [(2, "paid")]


@pytest.mark.parametrize("code", [310, 1291, 3113, 4036])
def test_mining_survives_an_error_in_mid_fetch(orders, code):
    orders.configure(source={"fetch_size": 2})
    orders.commit("UPDATE orders SET id = id + 1", "INSERT INTO orders VALUES (1, 'again')")
    orders.app.execute(f"BEGIN sandbox.fail_next({code}, 'v$logmnr_contents', 2); END;")
    orders.sync()

    orders.assert_equal("orders")


@pytest.mark.parametrize(("code", "stops_the_run"), [(202, False), (516, True)], ids=["overload", "login"])
def test_the_cursor_does_not_pass_a_change_that_clickhouse_refuses(orders, code, stops_the_run):
    def refuse_inserts(sql, run):
        if sql.startswith("INSERT"):
            raise ClickHouseFault(code, "no")
        run()

    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.clickhouse.around_query = refuse_inserts
    with pytest.raises(ClickHouseError) if stops_the_run else nullcontext():
        orders.sync()
    assert orders.status("orders").state == ("live" if stops_the_run else "paused")
    orders.clickhouse.around_query = None
    orders.sync()

    assert orders.rows("orders") == [(2, "paid")]


def test_a_restart_of_oracle_is_no_gap(orders):
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.app.execute("BEGIN sandbox.restart; END;")
    orders.app = orders.oracle.session()
    orders.commit("INSERT INTO orders VALUES (3, 'new')")
    orders.sync()

    orders.assert_equal("orders")


def test_counts_agree_while_both_ends_are_being_written(orders):
    orders.configure(capture={"poll_seconds": 0.01})
    stop = threading.Event()

    def write():
        for id, _ in enumerate(follow(orders.pipeline, orders.sinks, seconds=60), start=3):
            orders.commit(f"INSERT INTO orders VALUES ({id}, 'new')")
            if stop.is_set():
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        seen = set()
        while len(seen) < 4:
            counts = orders.counts("orders")
            assert counts.oracle == counts.clickhouse
            seen.add(counts.oracle)
    finally:
        stop.set()
        writer.join()


def test_counts_differ_once_a_target_row_is_removed(orders):
    orders.client.execute(f"DELETE FROM {orders.database}.orders WHERE id = 1")
    counts = orders.counts("orders")

    assert (counts.oracle, counts.clickhouse) == (2, 1)
    assert "Oracle has 2 rows" in orders.status("orders").problem
    assert due_for_count(orders.pipeline, [orders.route("orders")], retry_failed=True)


def test_a_count_whose_undo_has_expired_takes_a_new_clone(orders):
    orders.app.execute("BEGIN sandbox.fail_next(1555, 'AS OF SCN'); END;")
    counts = orders.counts("orders")

    assert (counts.oracle, counts.clickhouse) == (2, 2)
    assert orders.query("SHOW TABLES FROM {db}") == [("orders",), ("orders_current",), ("redoline_journal",)]


def test_a_refused_clone_fails_the_count_and_pauses_nothing(orders):
    fail_once(orders, "CREATE OR REPLACE TABLE", ClickHouseFault(497, "not enough privileges"), after_running=False)

    assert "not enough privileges" in orders.counts("orders").problem
    assert orders.status("orders").state == "live"
    assert not due_for_count(orders.pipeline, [orders.route("orders")])


@pytest.mark.parametrize("oracle_options", [{"heartbeat_seconds": None}], ids=str)
def test_a_database_that_writes_no_redo_ends_the_wait_with_a_remedy(replica, monkeypatch):
    monkeypatch.setattr(waiting, "IDLE_LIMIT_SECONDS", 0)
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")

    with pytest.raises(RedolineError, match="ARCHIVE LOG CURRENT"):
        replica.sync()


def test_two_configs_under_one_name_keep_their_own_tables(orders):
    orders.commit("CREATE TABLE other (id NUMBER(9) PRIMARY KEY)")
    first = orders.pipeline
    orders.path = orders.directory / "second.yaml"
    orders.configure(tables=["APP.OTHER"])
    orders.sync()

    assert [route.name for route in first.state.routes()] == ["orders"]


def test_a_retry_uses_the_password_that_is_in_the_config_by_then(orders):
    def rotate(user, sql):
        if "START_LOGMNR" in sql:
            orders.oracle.before_statement = None
            orders.commit("ALTER USER cdc IDENTIFIED BY rotated")
            orders.path.write_text(orders.path.read_text().replace("capture-secret", "rotated"))
            orders.app.execute("BEGIN sandbox.drop_connections; END;")

    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.oracle.before_statement = rotate
    orders.catch_up()

    assert orders.rows("orders") == [(2, "paid")]


def test_a_log_that_is_not_archived_yet_is_read_online(orders):
    orders.app.execute("BEGIN sandbox.hold_archiver; END;")
    orders.commit("DELETE FROM orders WHERE id = 1", "ALTER SYSTEM SWITCH LOGFILE")
    orders.sync()

    assert orders.rows("orders") == [(2, "paid")]


def test_a_log_that_is_listed_but_gone_stops_with_the_cursor_kept(orders):
    scn = orders.status("orders").scn
    orders.app.execute("BEGIN sandbox.purge_logs(keep_listed => 1); END;")

    with pytest.raises(RedolineError, match="CROSSCHECK"):
        orders.sync()
    assert orders.status("orders").scn == scn


def test_a_missing_clickhouse_right_comes_with_its_grant(orders, monkeypatch):
    # The embedded engine has no users, so the answer to CHECK GRANT is stood in for.
    monkeypatch.setattr(Client, "is_granted", lambda client, right: not right.startswith("INSERT"))

    (finding,) = check_everything(orders.pipeline)[1]
    assert finding.fix == f"GRANT INSERT ON `{orders.database}`.* TO `default`;"
