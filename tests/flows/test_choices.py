"""Where the changes begin, whose are left out, and which logs are read."""

from datetime import UTC, datetime

import pytest

from redoline.core.errors import TableError
from redoline.operations.verification.count import due_for_count
from redoline.runtime.waiting import waiter

TABLE = "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)"
SWITCH = "ALTER SYSTEM SWITCH LOGFILE"


def next_scn(replica):
    return int(replica.app.execute("SELECT current_scn FROM v$database")[0][0]) + 1


@pytest.mark.parametrize(("load", "ids"), [(True, [1, 2, 3, 4]), (False, [2, 3, 4])])
def test_a_start_in_the_past_delivers_whole_the_transactions_that_were_open_then(replica, load, ids):
    replica.commit(TABLE, "INSERT INTO orders VALUES (1)")
    slow = replica.oracle.session()
    for id in (2, 3):
        slow.execute(f"INSERT INTO orders VALUES ({id})")
        replica.commit(SWITCH, SWITCH)
    replica.configure(start={"scn": next_scn(replica), "load": load})
    slow.execute("INSERT INTO orders VALUES (4)")
    slow.commit()
    replica.sync()

    assert replica.rows("orders") == [(id,) for id in ids]
    assert replica.status("orders").changes == 3


def test_a_start_at_a_time_takes_what_was_committed_since(replica):
    replica.commit(TABLE)
    replica.app.execute("BEGIN DBMS_SESSION.SLEEP(4); END;")
    replica.configure(start={"time": datetime.now(UTC).isoformat(), "load": False})
    replica.commit("INSERT INTO orders VALUES (1)")
    replica.sync()

    assert replica.rows("orders") == [(1,)]


@pytest.mark.parametrize("scope", ["DATABASE", "TABLE orders"])
def test_a_start_from_before_supplemental_logging_is_refused(replica, scope):
    replica.commit(TABLE, "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS")
    replica.commit("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA")
    replica.configure(start={"scn": next_scn(replica)})
    replica.commit(f"ALTER {scope} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS", SWITCH)

    with pytest.raises(TableError, match="supplemental logging was altered"):
        replica.sync()


def test_a_start_from_before_the_last_resetlogs_is_refused(replica):
    replica.commit(TABLE)
    replica.configure(start={"scn": next_scn(replica), "load": False})
    replica.commit("INSERT INTO orders VALUES (1)")
    replica.app.execute("BEGIN sandbox.resetlogs; END;")

    with pytest.raises(TableError, match="this incarnation's begins"):
        replica.sync()


def test_transactions_of_a_skipped_user_or_with_a_marker_are_left_out(replica):
    replica.commit(TABLE, TABLE.replace("orders", "marker"), "CREATE USER repl IDENTIFIED BY x")
    replica.commit("GRANT CREATE SESSION TO repl", "GRANT INSERT ON orders TO repl")
    replica.configure(capture={"skip_users": ["repl"], "marker_table": "app.marker"})
    replica.sync()

    other = replica.oracle.session("repl")
    other.execute("INSERT INTO app.orders VALUES (1)")
    other.commit()
    replica.commit("INSERT INTO orders VALUES (2)")
    slow = replica.oracle.session()
    slow.execute("INSERT INTO marker VALUES (1)")
    replica.sync()
    slow.execute("INSERT INTO orders VALUES (3)")
    slow.commit()
    replica.sync()

    assert replica.rows("orders") == [(2,)]
    assert [route.name for route in replica.pipeline.state.routes()] == ["orders"]


def test_archived_only_waits_for_the_log_to_be_archived(orders):
    orders.configure(capture={"archived_only": True})
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.app.execute("BEGIN sandbox.heartbeat; END;")
    with waiter(orders.pipeline, orders.sinks) as wait:
        wait.step()
        assert len(orders.rows("orders")) == 2
        orders.commit("ALTER SYSTEM ARCHIVE LOG CURRENT")
        wait.step()

    assert orders.rows("orders") == [(2, "paid")]


@pytest.mark.parametrize(("loaded", "state"), [("orders", "paused"), ("scratch", "live")])
def test_a_load_without_redo_is_counted_and_pauses_only_the_table_that_it_filled(replica, loaded, state):
    replica.configure(exclude=["APP.SCRATCH"])
    replica.commit(f"{TABLE} NOLOGGING", "CREATE TABLE scratch (id NUMBER) NOLOGGING", "ALTER DATABASE FORCE LOGGING")
    replica.sync()
    replica.counts("orders")
    replica.commit("ALTER DATABASE NO FORCE LOGGING")
    replica.app.execute(f"INSERT /*+ APPEND */ INTO {loaded} SELECT 7 FROM dual")
    replica.sync()
    assert not due_for_count(replica.pipeline, [replica.route("orders")])  # the load has yet to commit
    replica.commit()
    replica.sync()
    assert due_for_count(replica.pipeline, [replica.route("orders")])

    replica.counts("orders")
    replica.sync()

    assert replica.status("orders").state == state
    assert not due_for_count(replica.pipeline, [replica.route("orders")])
