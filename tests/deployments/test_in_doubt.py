"""Distributed transactions that are prepared, and then wait for a coordinator that has gone."""

import pytest

from redoline.core.errors import RedolineError
from tests.ddl.checks import no_reload, run

CHANGES = (
    "INSERT INTO orders VALUES (3, 'in doubt')",
    "UPDATE orders SET status = 'in doubt' WHERE id = 1",
    "DELETE FROM orders WHERE id = 2",
)


def leave_in_doubt(replica, *statements):
    """Return the transaction's id."""
    with replica.oracle.session() as branch:
        for statement in statements:
            branch.execute(statement)
        branch.callproc("sandbox.prepare")
    return replica.app.execute("SELECT local_tran_id FROM dba_2pc_pending")[0][0]


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize("meanwhile", ["CALL sandbox.heartbeat()", "CALL sandbox.restart()"])
def test_one_that_ends_several_logs_later_arrives_whole_or_not_at_all(orders, ending, meanwhile):
    with no_reload(orders):
        pending = leave_in_doubt(orders, *CHANGES)
        for key in range(10, 15):
            run(orders, f"INSERT INTO orders VALUES ({key}, 'other')", "ALTER SYSTEM SWITCH LOGFILE", meanwhile)
        assert orders.rows("orders") == [(1, "new"), *((key, "other") for key in range(10, 15)), (2, "paid")]

        run(orders, f"{ending} FORCE '{pending}'")

    orders.assert_equal("orders")
    assert ((3, "in doubt") in orders.rows("orders")) == (ending == "COMMIT")


def test_a_load_that_meets_its_rows_says_how_to_end_it(replica):
    replica.commit(
        "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status VARCHAR2(9))",
        "INSERT INTO orders SELECT LEVEL, 'new' FROM dual CONNECT BY LEVEL <= 2",
    )
    pending = leave_in_doubt(replica, *CHANGES)

    with pytest.raises(RedolineError, match=f"(?s){pending}.*COMMIT FORCE"):
        replica.load()

    run(replica, "ALTER SYSTEM SWITCH LOGFILE", f"COMMIT FORCE '{pending}'")
    replica.assert_equal("orders")


def test_a_table_whose_rows_must_be_looked_up_pauses_alone_until_it_ends(orders):
    run(orders, "CREATE TABLE notes (id NUMBER(9) PRIMARY KEY, body CLOB)")
    orders.commit("INSERT INTO notes VALUES (1, RPAD('x', 4000))", "INSERT INTO orders VALUES (3, 'new')")
    pending = leave_in_doubt(orders, "UPDATE notes SET body = 'in doubt'")

    with no_reload(orders):
        orders.sync()
        assert pending in orders.status("notes").problem
        assert "COMMIT FORCE" in orders.status("notes").problem
        orders.assert_equal("orders")

        run(orders, f"COMMIT FORCE '{pending}'")

    assert orders.rows("notes") == [(1, "in doubt")]
    assert not orders.status("notes").problem
