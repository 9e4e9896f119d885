"""Gaps of the awkward kinds: none may close while the copy lacks a change."""

import pytest

from redoline.core.errors import TableError
from redoline.operations.pausing import quiesce
from redoline.operations.verification.repair import rejoin_all
from redoline.operations.verification.verify import Verifier
from redoline.state.holds import set_holds
from tests.ddl.checks import thorough
from tests.proving.support import PURGE, heal, lose, owed


@pytest.mark.parametrize("oracle_options", [{}, pytest.param({"threads": 2}, marks=thorough)])
def test_transactions_that_undo_lost_changes_and_logs_that_are_lost_twice(orders):
    sessions = [orders.oracle.session() for _ in range(3)]
    for id, it in enumerate(sessions, 10):
        for sql in (
            f"INSERT INTO orders VALUES ({id}, 'kept')",
            "SAVEPOINT s",
            f"INSERT INTO orders VALUES (-{id}, 'x')",
        ):
            it.execute(sql)
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.commit(PURGE)
    for it in sessions:
        it.execute("ROLLBACK TO SAVEPOINT s")

    for it, afterwards in zip(sessions, ([], [PURGE], []), strict=True):
        it.commit()
        orders.commit("UPDATE orders SET status = status || '+'")
        orders.commit(*afterwards)
        heal(orders)
        orders.assert_equal("orders")
    assert (orders.status("orders").state, orders.status("orders").problem) == ("live", None)


@thorough
def test_tables_that_share_a_pass_are_healed_one_after_the_other(copies):
    replica = copies.replica
    copies.start(["replacing", "merge"])
    slow = replica.oracle.session()
    slow.execute("UPDATE items SET note = 'slow' WHERE id = 1")
    lose(replica, "DELETE FROM items WHERE id = 2")
    replica.repair("replacing")
    slow.commit()
    copies.sync()
    assert copies.states() == {"replacing": "repairing", "merge": "paused"}

    heal(replica)
    copies.assert_exact()


@pytest.mark.parametrize(
    "ddl",
    [
        ["ALTER TABLE orders ADD note VARCHAR2(9) DEFAULT 'x'"],
        pytest.param(["TRUNCATE TABLE orders", "INSERT INTO orders VALUES (5, 'new')"], marks=thorough),
        pytest.param(["CREATE INDEX by_status ON orders (status)", "DELETE FROM orders WHERE id = 1"], marks=thorough),
        pytest.param(["ALTER TABLE orders RENAME COLUMN status TO phase"], marks=thorough),
    ],
)
def test_ddl_among_the_lost_changes(orders, ddl):
    lose(orders, *ddl)
    heal(orders)
    orders.sync()

    orders.assert_equal("orders")
    assert (orders.status("orders").state, orders.status("orders").problem) == ("live", None)


def test_a_table_that_ddl_rebuilds_from_its_own_rows_is_still_owed_its_repair(copies):
    replica = copies.replica
    copies.start(["replacing"], order_by=["amount"])
    load_id = replica.pipeline.state.cursors()[copies.routes[0].id].load_id
    lose(replica, "DELETE FROM items WHERE id = 2")
    copies.sync()
    rejoin_all(Verifier(replica.pipeline, replica.sinks), copies.routes)
    copies.commit("ALTER TABLE items MODIFY amount NUMBER(30,4)")
    copies.sync()

    assert replica.pipeline.state.cursors()[copies.routes[0].id].load_id != load_id
    assert owed(replica) == ["replacing"]
    heal(replica)
    copies.assert_exact()


def test_a_load_without_redo_that_commits_after_the_repair_is_not_missed(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY) NOLOGGING", "ALTER DATABASE FORCE LOGGING")
    replica.sync()
    replica.commit("ALTER DATABASE NO FORCE LOGGING", PURGE)
    slow = replica.oracle.session()
    slow.execute("INSERT /*+ APPEND */ INTO t SELECT 7 FROM dual")
    replica.repair("t")
    slow.commit()
    replica.sync()

    assert replica.pipeline.state.cursors()[replica.route("t").id].count_due_scn


@thorough
def test_all_tables_follow_the_redo_again_before_any_is_compared(copies):
    copies.start(["replacing", "append"])
    lose(copies.replica, "DELETE FROM items WHERE id = 2")
    copies.sync()

    rejoin_all(Verifier(copies.replica.pipeline, copies.replica.sinks), copies.routes)
    assert copies.states() == {"replacing": "repairing", "append": "repairing"}


@thorough
def test_a_quiesced_table_is_not_moved_past_a_gap(orders):
    route = orders.route("orders")
    scn = quiesce(orders.pipeline, orders.sinks, [route], lambda done, total: None)
    set_holds(orders.pipeline.state, orders.pipeline.locks, [route], None)
    lose(orders, "DELETE FROM orders WHERE id = 1")
    orders.sync()
    set_holds(orders.pipeline.state, orders.pipeline.locks, [route], scn)

    with pytest.raises(TableError, match="redoline resume"):
        orders.repair("orders")
    assert (orders.status("orders").scn, owed(orders)) == (scn, [])
