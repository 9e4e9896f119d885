"""Each health check fails, and recovers."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from redoline.core.errors import ConfigError
from redoline.discovery.manifest import discover
from redoline.operations.health import examine as examining
from redoline.operations.health import timeout as patience
from redoline.operations.health.examine import examine
from redoline.operations.transfers.poll import poll
from redoline.state.holds import AT_ONCE, set_holds
from tests.ddl.checks import thorough
from tests.support.processes import eventually, free_port

HOUR = 3600


def readings(replica):
    health, _ = examine(replica.pipeline)
    return health.source | health.tables.get(replica.route("orders").id, {})


def level(replica, check):
    return readings(replica)[check].level


def fault(replica, call):
    replica.app.execute(f"BEGIN sandbox.{call}; END;")


def switch_after(replica, hours):
    fault(replica, f"advance_clock({hours * HOUR})")
    replica.app.execute("ALTER SYSTEM ARCHIVE LOG CURRENT")


def needed_logs(replica):
    return [(it.thread, it.sequence) for it in examine(replica.pipeline)[0].needed_redo.logs]


@pytest.mark.parametrize("oracle_options", [{}, {"threads": 2, "profile": "pdb", "host_zone": "-08:00"}])
def test_a_young_database_passes_every_check(orders, oracle_options):
    found = readings(orders)

    assert len(found) == 8
    assert {it.level for it in found.values()} == {"ok"}
    assert needed_logs(orders) == [(thread + 1, 1) for thread in range(oracle_options.get("threads", 1))]


def test_lag_fails_when_no_writer_has_run(orders):
    state = orders.pipeline.state

    def age_by(seconds):
        step = state.last_step()
        ((id, cursor),) = step.tables.items()
        then = cursor.fresh_as_of - timedelta(seconds=seconds)
        state.save_cursors(step.model_copy(update={"tables": {id: cursor.model_copy(update={"fresh_as_of": then})}}))

    age_by(61)
    assert level(orders, "lag") == "warn"
    age_by(600)
    lag = readings(orders)["lag"]
    assert (lag.level, "No writer is running" in lag.problem) == ("fail", True)
    orders.configure(schedule={"every_minutes": 30})
    assert level(orders, "lag") == "ok"
    orders.configure(schedule={"every_minutes": 0})
    orders.sync()
    assert level(orders, "lag") == "ok"


def test_retention_fails_under_a_day_and_warns_under_a_week(orders):
    fault(orders, "purge_logs")
    levels = [level(orders, "log_retention")]
    for hours in (23, 2, 142, 2):
        switch_after(orders, hours)
        levels.append(level(orders, "log_retention"))

    assert levels == ["fail", "fail", "warn", "warn", "ok"]


def test_the_margin_shrinks_while_a_table_stands_still(orders):
    switch_after(orders, 10)
    orders.sync()
    switch_after(orders, 10)
    assert level(orders, "log_margin") == "ok"
    switch_after(orders, 30)
    assert (level(orders, "log_margin"), needed_logs(orders)) == ("warn", [(1, 2)])
    switch_after(orders, 100)
    assert level(orders, "log_margin") == "fail"
    orders.sync()
    assert (level(orders, "log_margin"), needed_logs(orders)) == ("ok", [(1, 5)])

    fault(orders, "purge_logs")
    assert "needs redo that is gone" in readings(orders)["log_margin"].problem
    assert needed_logs(orders) == []
    orders.sync()
    orders.repair("orders")
    assert level(orders, "log_margin") == "ok"


def test_an_open_transaction_is_named_and_holds_its_log(orders):
    idler = orders.oracle.session()
    idler.execute("UPDATE orders SET status = 'held' WHERE id = 1")
    switch_after(orders, 2)
    assert level(orders, "open_transaction") == "warn"
    switch_after(orders, 50)
    orders.sync()

    found = readings(orders)
    assert (found["open_transaction"].level, found["log_margin"].level) == ("fail", "fail")
    assert "of APP's session '" in found["open_transaction"].problem
    assert found["log_margin"].problem.startswith("A transaction that was open")
    assert needed_logs(orders) == [(1, 1)]

    idler.commit()
    orders.sync()
    assert (level(orders, "open_transaction"), level(orders, "log_margin")) == ("ok", "ok")
    assert needed_logs(orders) == [(1, 3)]


def test_the_archive_fills_and_breaks(orders):
    levels = []
    for use in ("85", "99", "99, 50"):
        fault(orders, f"fill_recovery_area({use})")
        levels.append(level(orders, "archive_space"))
    assert levels == ["warn", "fail", "ok"]

    fault(orders, "break_archive_destination")
    broken = readings(orders)["archive_destinations"]
    assert (broken.level, "LOG_ARCHIVE_DEST_1 is ERROR: ORA-19504" in broken.problem) == ("fail", True)
    fault(orders, "break_archive_destination(0)")
    assert level(orders, "archive_destinations") == "ok"

    fault(orders, "drop_recovery_area")
    assert level(orders, "archive_space") == "unknown"
    orders.configure(health={"skip": "archive_space"})
    assert "archive_space" not in readings(orders)


def test_parts_and_mutations_pile_up_while_merges_are_stopped(orders):
    table = f"{orders.database}.orders"
    orders.configure(health={"parts_warn": 2, "parts_fail": 3, "mutation_fail_minutes": 0})
    orders.client.execute(f"SYSTEM STOP MERGES {table}")
    levels = []
    for id in (3, 4, 5):
        orders.commit(f"INSERT INTO orders VALUES ({id}, 'new')")
        orders.sync()
        levels.append(level(orders, "parts"))
    assert levels == ["ok", "warn", "fail"]
    orders.client.execute(f"ALTER TABLE {table} DELETE WHERE id = 9", {"mutations_sync": 0})
    assert eventually(lambda: level(orders, "mutations") == "fail")

    orders.client.execute(f"SYSTEM START MERGES {table}")
    assert eventually(lambda: level(orders, "mutations") == "ok")
    orders.client.execute(f"OPTIMIZE TABLE {table} FINAL")
    assert level(orders, "parts") == "ok"


def test_a_check_that_cannot_be_evaluated_says_so(orders, monkeypatch):
    fault(orders, "fail_next(942, 'v$recovery_file_dest')")
    found = readings(orders)
    assert [name for name, it in found.items() if it.level != "ok"] == ["archive_space"]
    assert "could not be evaluated" in found["archive_space"].problem

    monkeypatch.setattr(examining, "SECONDS_FOR_A_SESSION", 0)
    orders.configure(source={"max_sessions": 2})
    with orders.pipeline.oracle("load"):
        assert level(orders, "log_margin") == "ok"  # as it was a moment ago
        del orders.storage["redoline/redoline/health"]
        assert "hold every session" in readings(orders)["log_margin"].problem

    closed = f"127.0.0.1:{free_port()}"
    orders.configure(source={"dsn": f"{closed}/FREE"}, target={"url": f"http://{closed}"})
    assert [name for name, it in readings(orders).items() if it.level != "unknown"] == ["lag"]


def test_a_clickhouse_that_hangs_is_asked_once(orders, monkeypatch):
    monkeypatch.setattr(patience, "SECONDS_FOR_A_CALL", 0.2)
    asked, is_over = [], threading.Event()
    orders.clickhouse.around_query = lambda sql, run: (asked.append(sql), is_over.wait(), run())[2]
    try:
        found = readings(orders)
    finally:
        is_over.set()

    assert [name for name, it in found.items() if it.level != "ok"] == ["parts", "mutations"]
    assert ("did not answer" in found["mutations"].problem, len(asked) <= 1) == (True, True)


@thorough
def test_only_a_paused_table_lags_and_it_recovers_only_by_catching_up(orders):
    def is_fresh(table):
        return orders.status(table).fresh_as_of > committed_at

    orders.commit("CREATE TABLE twin (id NUMBER(9) PRIMARY KEY)")
    orders.sync()
    set_holds(orders.pipeline.state, orders.pipeline.locks, [orders.route("orders")], AT_ONCE)
    orders.commit("DELETE FROM orders", "INSERT INTO twin VALUES (1)")
    committed_at = datetime.now(UTC)
    orders.sync()
    orders.configure(health={"lag_warn_seconds": 0})
    assert (is_fresh("orders"), is_fresh("twin")) == (False, True)
    assert "It is paused" in readings(orders)["lag"].problem

    set_holds(orders.pipeline.state, orders.pipeline.locks, [orders.route("orders")], None)
    assert not is_fresh("orders")
    orders.sync()
    assert is_fresh("orders")


@thorough
def test_more_tables_take_no_more_queries(orders):
    def queries():
        asked, before = [], orders.oracle.counters.statements["CDC"]
        orders.clickhouse.around_query = lambda sql, run: (asked.append(sql), run())[1]
        examine(orders.pipeline)
        orders.clickhouse.around_query = None
        return orders.oracle.counters.statements["CDC"] - before, len(asked)

    queries()  # the first also asks what the server is
    with_one = queries()
    orders.commit(*(f"CREATE TABLE t{number} (id NUMBER PRIMARY KEY)" for number in range(3)))
    orders.sync()

    assert queries() == with_one


def test_the_status_table_follows_the_tables_and_admits_its_age(orders):
    def shown():
        return orders.query("SELECT source, state, last_state, lag_seconds >= 0 FROM {db}.redoline_status_current")

    orders.commit('CREATE TABLE "it\'s" (id NUMBER PRIMARY KEY)')
    orders.sync()
    set_holds(orders.pipeline.state, orders.pipeline.locks, [orders.route("orders")], AT_ONCE)
    examine(orders.pipeline)
    assert set(shown()) == {('APP."it\'s"', "live", "live", 1), ("APP.ORDERS", "paused", "paused", 1)}
    assert (orders.status("orders").scn,) in orders.query("SELECT scn FROM {db}.redoline_status_current")

    orders.configure(tables=["APP.ORDERS"])
    orders.load()
    examine(orders.pipeline)
    assert shown() == [("APP.ORDERS", "paused", "paused", 1)]

    expire = f"ALTER TABLE {orders.database}.redoline_status UPDATE valid_until = updated_at WHERE 1"
    orders.client.execute(expire, {"mutations_sync": 1})
    assert shown() == [("APP.ORDERS", "unknown", "paused", 1)]


@thorough
def test_a_polled_table_has_a_status_too(orders):
    orders.commit("CREATE VIEW paid AS SELECT * FROM orders WHERE status = 'paid'")
    orders.configure(tables=["APP.ORDERS", {"source": "APP.PAID", "mode": "poll", "key": ["ID"]}])
    (polled,) = discover(orders.pipeline).polled
    poll(orders.pipeline, orders.sinks[polled.route.engine], polled)
    examine(orders.pipeline)

    shown = orders.query("SELECT source, state, lag_seconds >= 0 FROM {db}.redoline_status_current")
    assert shown == [("APP.ORDERS", "live", 1), ("APP.PAID", "polled", 1)]


@pytest.mark.parametrize(
    ("health", "message"),
    [
        ({"lag_warn_second": 1}, "the nearest valid key is `lag_warn_seconds`"),
        ({"skip": ["nope"]}, "`health.skip`"),
        ({"parts_warn": "nan"}, "`health.parts_warn`"),
        ({"webhook": "hook-secret"}, "must be an address"),
        ({"webhook": "http://me:hook-secret@127.0.0.1/"}, "no login"),
    ],
)
def test_a_bad_setting_is_named(replica, health, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        replica.configure(health=health)

    assert "secret" not in str(refusal.value)
