"""Transactions that are more than one session's work, and results that span fetches."""

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from tests.ddl.checks import run
from tests.engines.conftest import copies  # noqa: F401
from tests.engines.copies import insert

HINT = "/*+ ENABLE_PARALLEL_DML PARALLEL(3) */"


@pytest.mark.parametrize("oracle_options", [{"anomaly_rate": 0}])
def test_every_engine_follows_parallel_dml(copies):  # noqa: F811
    copies.start(ENGINES)
    run(copies, *map(insert, range(10, 18)))

    for statement in (
        f"UPDATE {HINT} items SET id = id + 1",
        f"UPDATE {HINT} items SET id = 29 - id, amount = id WHERE id > 10",
        f"INSERT {HINT} INTO items SELECT id + 100, grp, amount, note, due FROM items",
        f"DELETE {HINT} FROM items WHERE MOD(id, 4) > 0",
    ):
        run(copies, statement)
        copies.assert_exact()


@pytest.mark.parametrize("oracle_options", [{"release": "23ai", "anomaly_rate": 0}])
def test_a_row_that_servers_and_their_coordinator_change_ends_as_the_last_left_it(copies):  # noqa: F811
    copies.start(ENGINES)

    copies.commit(
        *(insert(7), "UPDATE items SET amount = 1", f"UPDATE {HINT} items SET amount = amount + 1"),
        *("DELETE FROM items WHERE id = 7", insert(7, "'z'"), f"UPDATE {HINT} items SET note = 'last'"),
    )
    run(copies)

    copies.assert_exact()


def test_a_parallel_statement_that_is_undone_leaves_nothing(orders):
    orders.commit("SAVEPOINT before", f"UPDATE {HINT} orders SET status = 'undone'", "ROLLBACK TO before")
    run(orders, "INSERT INTO orders VALUES (3, 'new')")

    orders.assert_equal("orders")


def test_a_distributed_transaction_is_followed_across_its_jump_in_scn(orders):
    other = orders.oracle.session()
    other.execute("UPDATE orders SET status = 'open' WHERE id = 1")
    run(orders, "CALL sandbox.force_anomalies('distributed')", "INSERT INTO orders VALUES (3, 'remote')")
    other.commit()
    run(orders, "DELETE FROM orders WHERE id = 2")

    orders.assert_equal("orders")


def test_values_that_repeat_across_fetches_are_kept(replica):
    replica.configure(source={"fetch_size": 2})
    rows = (
        "INSERT INTO t SELECT LEVEL + {}, 7, 1.23, DATE '2027-01-31', TIMESTAMP '2027-01-31 01:02:03.5', "
        "RPAD('x', 900, 'y'), 0.5, NULL FROM dual CONNECT BY LEVEL <= 7"
    )
    run(
        replica,
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, n NUMBER(18), price NUMBER(12,2), day DATE, moment TIMESTAMP, "
        "note VARCHAR2(900), share_of BINARY_DOUBLE, absent DATE)",
        rows.format(0),
    )
    run(replica, rows.format(10))

    replica.assert_equal("t")
