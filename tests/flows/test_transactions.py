from datetime import UTC, datetime, timedelta

import pytest

from redoline.sources.oracle.logminer import netting


def test_inserts_updates_deletes_and_key_changes_arrive(orders):
    orders.commit("INSERT INTO orders VALUES (3, 'new')", "UPDATE orders SET status = NULL WHERE id = 1")
    orders.commit("UPDATE orders SET id = 4 WHERE id = 3", "DELETE FROM orders WHERE id = 2")
    orders.sync()

    assert orders.rows("orders") == [(1, None), (4, "new")]
    assert orders.status("orders").changes == 4


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE orders SET id = id + 1"],
        ["UPDATE orders SET id = 3 - id"],
        ["UPDATE orders SET id = id + 1", "UPDATE orders SET id = id - 1"],
        ["DELETE FROM orders", "INSERT INTO orders VALUES (1, 'again')"],
        ["INSERT INTO orders VALUES (3, 'a')", "DELETE FROM orders WHERE id = 3", "INSERT INTO orders VALUES (3, 'b')"],
        ["UPDATE orders SET status = 'kept'", "SAVEPOINT s", "DELETE FROM orders", "ROLLBACK TO s"],
        ["SAVEPOINT s", "UPDATE orders SET id = -id", "ROLLBACK TO s", "UPDATE orders SET status = 'b' WHERE id = 2"],
        ["DELETE FROM orders", "ROLLBACK"],
        ["UPDATE orders SET status = RPAD('''é', 2000, '''é')", "UPDATE orders SET id = id + 1"],
    ],
    ids=lambda statements: "; ".join(statements)[:70],
)
def test_a_transaction_arrives_as_its_net_change(orders, statements):
    orders.configure(source={"fetch_size": 2})
    orders.commit(*statements)
    orders.sync()

    orders.assert_equal("orders")


def test_a_failed_statement_leaves_nothing(orders):
    with pytest.raises(Exception, match="ORA-00001"):
        orders.app.execute("UPDATE orders SET id = 7")
    orders.commit("INSERT INTO orders VALUES (3, 'new')")
    orders.sync()

    assert orders.rows("orders") == [(1, "new"), (2, "paid"), (3, "new")]


@pytest.mark.parametrize("oracle_options", [{}, {"threads": 2}, {"profile": "pdb"}], ids=str)
def test_a_transaction_open_since_before_the_load_arrives_whole_and_holds_nobody_up(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    slow = replica.oracle.session()
    for id in (1, 2, 3):
        slow.execute(f"INSERT INTO orders VALUES (-{id})")
        replica.commit(f"INSERT INTO orders VALUES ({id})")
        replica.sync()
        assert replica.rows("orders") == [(it,) for it in range(1, id + 1)]
        replica.commit("ALTER SYSTEM SWITCH LOGFILE")
    slow.commit()
    replica.sync()

    assert len(replica.rows("orders")) == 6


def test_a_large_transaction_goes_through_spill_files(orders, monkeypatch):
    monkeypatch.setattr(netting, "ROWS_AT_ONCE", 500)
    orders.configure(source={"fetch_size": 300}, capture={"spill_after": 10_000})
    orders.app.executemany("INSERT INTO orders VALUES (:1, 'bulk')", [(id,) for id in range(3, 1500)])
    orders.commit("UPDATE orders SET id = id + 1", "SAVEPOINT s", "DELETE FROM orders WHERE id < 700", "ROLLBACK TO s")
    orders.sync()

    orders.assert_equal("orders")


def test_a_row_that_changes_its_sorting_or_partition_column_leaves_no_copy_behind(replica):
    table = {"source": "app.orders", "order_by": ["Customer"], "partition_by": "toYYYYMM(PLACED)"}
    replica.configure(tables=[table, {"source": "APP.ORDERS", "target": "plain"}])
    replica.commit(
        "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, customer NUMBER(9), placed DATE NOT NULL)",
        *(f"INSERT INTO orders VALUES ({id}, NULL, DATE '2026-01-01')" for id in (1, 2, 3)),
    )
    replica.sync()
    replica.commit("UPDATE orders SET customer = 7 WHERE id = 1", "UPDATE orders SET placed = placed + 40 WHERE id = 2")
    replica.sync()

    replica.assert_equal("orders")
    replica.assert_equal("orders", "plain")
    each_partition_alone = "SETTINGS do_not_merge_across_partitions_select_final = 1"
    assert replica.query(f"SELECT count() FROM {{db}}.orders FINAL {each_partition_alone}") == [(3,)]


@pytest.mark.parametrize("oracle_options", [{"host_zone": "Asia/Kolkata"}, {"host_zone": "America/New_York"}], ids=str)
def test_commit_times_are_utc_whatever_the_hosts_zone(orders):
    orders.configure(tables=[{"source": "APP.ORDERS", "target": "log", "engine": "append"}])
    orders.sync()
    before = datetime.now(UTC) - timedelta(seconds=1)
    orders.commit("DELETE FROM orders WHERE id = 1")
    after = datetime.now(UTC)
    orders.catch_up()

    ((committed,),) = orders.query("SELECT _commit_time FROM {db}.log WHERE _operation = 'delete'")
    assert before <= committed.replace(tzinfo=UTC) <= after


@pytest.mark.parametrize(("table", "state"), [("other", "live"), ("orders", "paused")])
def test_a_long_transaction_needs_its_old_logs_only_if_it_changed_a_copied_table(orders, table, state):
    orders.configure(exclude=["APP.OTHER"])
    orders.commit("CREATE TABLE other (id NUMBER(9), status VARCHAR2(9))")
    slow = orders.oracle.session()
    slow.execute(f"INSERT INTO {table} VALUES (3, 'slow')")
    for _ in range(6):
        orders.sync()
        orders.commit("ALTER SYSTEM SWITCH LOGFILE")
    orders.app.execute("BEGIN sandbox.purge_archived_logs; END;")
    slow.commit()
    orders.sync()

    assert orders.status("orders").state == state


def test_a_table_added_under_a_long_transaction_gets_its_earlier_rows(orders):
    orders.configure(exclude=["APP.OTHER"])
    orders.commit("CREATE TABLE other (id NUMBER(9) PRIMARY KEY)")
    slow = orders.oracle.session()
    slow.execute("INSERT INTO other VALUES (1)")
    orders.commit("ALTER SYSTEM SWITCH LOGFILE")
    orders.sync()
    orders.configure(exclude=[])
    orders.load()
    slow.commit()
    orders.sync()

    assert orders.rows("other") == [(1,)]
