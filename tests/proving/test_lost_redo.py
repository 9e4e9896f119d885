"""After changes are lost, a repair heals the table in place."""

from contextlib import suppress

import pytest

from redoline.core.errors import TableError
from tests.ddl.checks import thorough
from tests.engines.copies import insert
from tests.proving.support import SOME_ENGINES, journal, listed, lose, owed
from tests.support.faults import Faults, FaultyClient, FaultyStorage, Killed
from tests.support.replica import sinks_on
from tests.values.support import KEY_ONLY_LOGGING

HIDDEN = (insert(7), "UPDATE items SET grp = 'z', amount = 50 WHERE id = 1", "DELETE FROM items WHERE id = 2")


@pytest.mark.parametrize("logging", [(), pytest.param(KEY_ONLY_LOGGING, marks=thorough)])
@pytest.mark.parametrize("targets", SOME_ENGINES)
def test_every_engine_heals_in_place(copies, logging, targets):
    replica = copies.replica
    copies.commit(*logging)
    copies.start(targets, order_by=["grp"])
    identity = f"SELECT uuid FROM system.tables WHERE database = '{{db}}' AND name = '{targets[0]}'"
    tables = copies.query(identity)
    lose(replica, *HIDDEN)
    copies.commit(
        "UPDATE items SET note = 'after' WHERE id IN (1, 7)", "UPDATE items SET id = 0 WHERE id = 7", insert(2)
    )
    copies.sync()
    assert all("no longer has the redo" in it.problem and "repair" in it.problem for it in copies.statuses().values())
    assert owed(replica) == []

    for target in targets:
        assert replica.repair(target).stopped is None
    copies.commit("UPDATE items SET amount = amount + 1")
    copies.sync()

    copies.assert_exact()
    assert tables == copies.query(identity)


def test_a_history_records_the_gap_and_keeps_every_change_after_it(copies):
    copies.start(["append"])
    before = copies.statuses()["append"].scn
    lose(copies.replica, *HIDDEN)
    for note in ("one", "two"):
        copies.commit(f"UPDATE items SET note = '{note}' WHERE id = 3")

    copies.replica.repair("append")

    events = "SELECT _operation, id, note, _transaction = '0.0.0' FROM {db}.append WHERE _operation != 'load'"
    assert copies.query(f"{events} ORDER BY _commit_scn, id") == [
        ("gap", 0, None, 0),
        ("update", 3, "one", 0),
        ("update", 3, "two", 0),
        ("update", 1, "new", 1),
        ("delete", 2, "new", 1),
        ("insert", 7, "new", 1),
    ]
    assert copies.query("SELECT _scn FROM {db}.append WHERE _operation = 'gap'") == [(before + 1,)]
    assert [it[:2] for it in journal(copies.replica, "append")] == [("gap", False), ("repair", True)]
    copies.assert_exact()


@pytest.mark.parametrize(
    "commits", [*(pytest.param(it, marks=thorough) for it in ("before the repair", "during it")), "after it"]
)
def test_a_transaction_that_began_in_the_lost_logs_is_not_missed(orders, commits):
    slow = orders.oracle.session()
    slow.execute("INSERT INTO orders VALUES (3, 'early')")
    lose(orders, "DELETE FROM orders WHERE id = 1")
    slow.execute("UPDATE orders SET status = 'late' WHERE id = 2")

    if commits == "before the repair":
        slow.commit()
    orders.repair("orders", on_slice=lambda *_: commits == "during it" and slow.commit())
    slow.commit()
    orders.sync()
    if commits == "after it":
        assert (orders.status("orders").state, owed(orders)) == ("repairing", ["orders"])
    for table in owed(orders):
        orders.repair(table)

    assert orders.rows("orders") == [(2, "late"), (3, "early")]
    assert (orders.status("orders").state, orders.pipeline.state.cursors()[orders.route("orders").id].gap) == (
        "live",
        None,
    )


@thorough
def test_a_table_that_needs_only_an_old_transactions_logs_keeps_its_position(copies):
    copies.start(["append"])
    slow = copies.replica.oracle.session()
    slow.execute(insert(8))
    for _ in range(4):
        copies.commit("ALTER SYSTEM SWITCH LOGFILE")
    copies.sync()
    copies.commit("BEGIN sandbox.purge_archived_logs; END;", insert(9))
    slow.commit()
    copies.sync()
    assert copies.states() == {"append": "paused"}

    assert listed(copies.replica.repair("append")) == ["missing: id = 8"]
    copies.assert_exact()


@pytest.mark.parametrize(
    ("target", "stride"), [("merge", 11), *(pytest.param(it, 3, marks=thorough) for it in ("merge", "summing"))]
)
def test_a_kill_at_any_point_of_a_repair_loses_nothing(copies, target, stride):
    replica, faults = copies.replica, Faults()
    replica.storage = FaultyStorage(faults)
    copies.start([target])
    client = FaultyClient(replica.pipeline.config.target, faults)
    replica.sinks, replica.pipeline.clickhouse = sinks_on(client), lambda: client

    lose(replica, "UPDATE items SET amount = amount + 1, grp = 'z' WHERE id < 4")
    for fuse in range(1, 999, stride):
        faults.arm(fuse, Killed())
        with suppress(Killed):
            replica.repair(target)
        if not faults.has_struck:
            break
    faults.arm(0, None)
    copies.assert_exact()


def test_it_is_owed_without_asking_only_if_the_config_says_so(orders):
    lose(orders, "DELETE FROM orders WHERE id = 1")
    orders.sync()
    assert owed(orders) == []
    orders.configure(on_lost_redo="repair")
    assert owed(orders) == ["orders"]


@thorough
def test_changes_that_were_never_logged_and_an_emptied_copy_are_repaired_too(orders):
    orders.commit(
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS", "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA"
    )
    orders.commit("UPDATE orders SET status = 'unseen' WHERE id = 1")
    with pytest.raises(TableError, match="supplemental logging"):
        orders.repair("orders")
    orders.commit("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS")
    assert listed(orders.repair("orders")) == ["changed: id = 1, in status"]

    orders.client.execute(f"TRUNCATE TABLE {orders.database}.orders")
    assert orders.repair("orders").found.missing == 2
    orders.assert_equal("orders")
    assert orders.status("orders").problem is None


@thorough
def test_another_database_is_never_taken_for_a_gap(orders):
    lose(orders, "DELETE FROM orders WHERE id = 1")
    orders.sync()
    orders.commit("BEGIN sandbox.change_dbid; END;")

    assert "now leads to" in orders.repair("orders").stopped
    assert len(orders.rows("orders")) == 2
