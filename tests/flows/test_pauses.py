"""What Redoline cannot apply pauses that table alone, keeps its position, and says what to do."""

import pytest

from redoline.core.errors import TableError


@pytest.fixture
def two(orders):
    orders.commit("CREATE TABLE other (id NUMBER(9) PRIMARY KEY)")
    orders.sync()
    return orders


def assert_only_orders_pauses(replica, *words):
    scn = replica.status("orders").scn
    replica.commit("INSERT INTO other VALUES (1)")
    replica.catch_up()
    status = replica.status("orders")
    assert status.state == "paused"
    for word in ("APP.ORDERS", *words):
        assert word in status.problem
    assert status.scn >= scn
    assert replica.rows("other") == [(1,)]


def test_rows_swapped_by_another_tables_ddl_pause_the_table_until_its_reload(two):
    two.configure(exclude=["APP.HISTORY"])
    two.commit(
        "CREATE TABLE history (id NUMBER(9) PRIMARY KEY, status VARCHAR2(4000)) "
        "PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (MAXVALUE))",
        "ALTER TABLE history EXCHANGE PARTITION p WITH TABLE orders",
    )
    assert_only_orders_pauses(two, "swaps")

    two.sync()
    assert (two.status("orders").state, two.rows("orders")) == ("live", [])


def test_a_table_that_loses_its_grant_pauses_and_resumes_when_it_is_back(two):
    two.commit(
        "REVOKE SELECT ANY TABLE FROM cdc", "REVOKE FLASHBACK ANY TABLE FROM cdc", "GRANT SELECT ON other TO cdc"
    )
    two.load()
    assert_only_orders_pauses(two, "GRANT SELECT")

    two.commit("GRANT SELECT ON orders TO cdc", "DELETE FROM orders WHERE id = 1")
    two.sync()
    assert two.rows("orders") == [(2, "paid")]


def test_logging_that_was_off_for_a_while_pauses_until_a_reload(orders):
    orders.commit(
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA",
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
    )
    orders.sync()
    assert "turned off" in orders.status("orders").problem

    orders.reload("orders")
    assert orders.status("orders").state == "live"


def test_a_target_that_is_emptied_while_a_window_is_mined_is_noticed(two):
    def empty_it(user, sql):
        if "v$logmnr_contents" in sql:
            two.client.execute(f"TRUNCATE TABLE {two.database}.orders")

    two.commit("INSERT INTO orders VALUES (3, 'new')", "ALTER SYSTEM SWITCH LOGFILE")
    two.oracle.before_statement = empty_it
    assert_only_orders_pauses(two, "emptied")


def test_a_target_that_is_swapped_for_a_copy_of_itself_is_noticed(two):
    two.client.execute(f"CREATE TABLE {two.database}.backup CLONE AS {two.database}.orders")
    two.client.execute(f"EXCHANGE TABLES {two.database}.backup AND {two.database}.orders")
    assert_only_orders_pauses(two, "replaced")


@pytest.mark.parametrize("oracle_options", [{"profile": "pdb"}], ids=str)
def test_a_new_incarnation_of_the_pdb_is_noticed(orders):
    orders.app.execute("BEGIN sandbox.resetlogs_pdb; END;")
    orders.sync()

    assert "now leads to" in orders.status("orders").problem


def test_lost_cursors_never_empty_a_table_that_has_no_load(orders):
    orders.configure(start={"load": False})
    orders.storage.clear()

    with pytest.raises(TableError, match="empty table"):
        orders.sync()
    assert "empty table" in orders.status("orders").problem
    assert len(orders.rows("orders")) == 2


def test_ddl_that_changes_no_row_does_not_pause(orders):
    orders.commit("CREATE INDEX by_status ON orders (status)", "GRANT SELECT ON orders TO cdc", "DELETE FROM orders")
    orders.sync()

    assert orders.rows("orders") == []


@pytest.mark.parametrize(
    ("statement", "cause"), [("TRUNCATE TABLE {db}.orders", "emptied"), ("DROP TABLE {db}.orders", "gone")]
)
def test_a_target_that_was_emptied_or_dropped_is_noticed(two, statement, cause):
    two.client.execute(statement.format(db=two.database))
    assert_only_orders_pauses(two, cause)

    two.reload("orders")
    two.assert_equal("orders")


def test_a_changed_filter_waits_for_the_user_to_reload_or_undo(two):
    two.configure(tables=["APP.%", {"source": "APP.ORDERS", "filter": "id > 0"}])
    two.load()
    two.commit("DELETE FROM orders WHERE id = 1")
    assert_only_orders_pauses(two, "config")

    two.configure(tables=["APP.%"])
    two.sync()
    assert two.rows("orders") == [(2, "paid")]


@pytest.mark.parametrize(
    ("fault", "cause"), [("purge_logs", "SCN"), ("resetlogs", "incarnation"), ("change_dbid", "DBID")]
)
def test_lost_redo_or_another_database_stops_without_moving_the_cursor(orders, fault, cause):
    scn = orders.status("orders").scn
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.app.execute(f"BEGIN sandbox.{fault}; END;")
    orders.sync()

    assert cause in orders.status("orders").problem
    assert orders.status("orders").scn == scn
    orders.app = orders.oracle.session()
    orders.reload("orders")
    orders.assert_equal("orders")


def test_lost_cursors_lead_to_a_fresh_load(orders):
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.storage.clear()
    orders.sync()

    assert orders.rows("orders") == [(2, "paid")]


def test_cursors_restored_from_a_backup_replay_to_the_same_rows(orders):
    backup = dict(orders.storage)
    orders.commit("UPDATE orders SET id = id + 1")
    orders.commit("DELETE FROM orders WHERE id = 3")
    orders.sync()
    orders.storage.update(backup)
    orders.sync()

    assert orders.rows("orders") == [(2, "new")]


def test_a_table_that_leaves_the_config_and_returns_misses_nothing(two):
    two.configure(exclude=["APP.ORDERS"])
    two.commit("DELETE FROM orders WHERE id = 1", "INSERT INTO other VALUES (1)")
    two.sync()
    assert len(two.rows("orders")) == 2

    two.configure(exclude=[])
    two.sync()
    assert two.rows("orders") == [(2, "paid")]
    assert two.status("orders").scn == two.status("other").scn


@pytest.mark.parametrize("name", ["orders", "orders_current"])
def test_somebody_elses_table_is_never_touched(replica, name):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    replica.client.execute(f"CREATE DATABASE {replica.database}")
    replica.client.execute(f"CREATE TABLE {replica.database}.{name} ENGINE = Log AS SELECT 'mine'")

    with pytest.raises(TableError, match="is not Redoline's"):
        replica.sync()
    assert replica.query(f"SELECT * FROM {{db}}.{name}") == [("mine",)]
