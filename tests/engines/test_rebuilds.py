"""An edit of the layout, the engine or a type rebuilds a table from its own rows, while it goes on taking changes."""

import pytest

from redoline.destinations.clickhouse.client import TableRef
from redoline.operations.plan import table_plans

ROLLUP = {"engine": "aggregating", "group_by": ["id", "grp"], "max": ["amount"]}


@pytest.fixture
def table(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER PRIMARY KEY, grp NUMBER(4), amount NUMBER)",
        "INSERT INTO t SELECT level, MOD(level, 3), level / 4 FROM dual CONNECT BY level <= 20",
    )
    return replica


def edit(replica, **entry):
    replica.configure(tables=[{"source": "APP.T", **entry}])


def reads_of_the_table(replica):
    seen = []
    replica.oracle.before_statement = lambda user, sql: seen.extend([sql] * ('FROM "APP"."T"' in sql))
    return seen


def definition(replica):
    is_it = TableRef(replica.database, "t").is_it("name")
    return replica.client.value(f"SELECT create_table_query FROM system.tables WHERE {is_it}")


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ({}, {"order_by": ["grp"], "partition_by": "id % 2"}, "id % 2) ORDER BY (grp, id)"),
        ({}, {"engine": "merge", "indexes": {"by_grp": "grp TYPE minmax"}}, "INDEX by_grp"),
        ({"engine": "merge"}, {"engine": "append"}, "_operation"),
        ({"engine": "collapsing"}, ROLLUP, "AggregatingMergeTree"),
        (ROLLUP, ROLLUP | {"order_by": ["grp"]}, "ORDER BY (grp, id)"),
        ({"engine": "append"}, {"engine": "append", "order_by": ["grp"]}, "ORDER BY (grp, id"),
        ({}, {"columns": {"id": {"type": "UInt8"}, "amount": {"type": "Decimal(4, 2)"}}}, "`id` UInt8"),
        ({"columns": {"amount": {"type": "Decimal(4, 2)"}}}, {}, "Decimal(38, 6)"),
    ],
)
def test_the_table_is_rebuilt_without_reading_oracle(table, before, after, shown):
    edit(table, **before)
    table.sync()
    edit(table, **after)
    (plan,) = table_plans(table.pipeline)
    assert "from its own rows" in plan.details[-2]
    reads = reads_of_the_table(table)

    table.catch_up()  # which begins the rebuild
    table.commit("UPDATE t SET grp = 7, amount = 9 WHERE id < 5", "DELETE FROM t WHERE id = 9")
    table.catch_up()
    assert shown not in definition(table)
    table.assert_equal("t")
    table.load()
    table.commit("UPDATE t SET id = 30 WHERE id = 1")
    table.catch_up()

    assert shown in definition(table)
    assert table.status("t").state == "live"
    assert not [sql for sql in reads if "TO_CHAR" in sql]
    table.assert_equal("t")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"columns": {"amount": {"type": "Decimal(9, 1)", "on_unfit": "pause"}}}),
        ({}, {"columns": {"amount": {"type": "Decimal(9, 1)"}}}),
        ({}, {"columns": {"amount": {"type": "Decimal(2, 2)"}}}),
        ({}, {"columns": {"amount": {"type": "String"}}}),
        ({}, {"order_by": ["grp"], "exclude_columns": ["amount"]}),
        ({"engine": "append"}, {}),
        ({"engine": "summing", "group_by": ["grp"], "sum": ["id"]}, {}),
    ],
)
def test_an_edit_that_needs_oracle_or_would_lose_a_history_pauses_the_table(table, before, after):
    edit(table, **before)
    table.sync()
    was = definition(table)
    edit(table, **after)
    table.sync()

    assert "its settings in the config have changed" in table.status("t").problem
    assert definition(table) == was


def test_rows_that_the_old_table_loses_before_they_are_copied_are_repaired(table):
    table.sync()
    edit(table, order_by=["grp"])
    table.catch_up()
    table.client.execute(f"TRUNCATE TABLE {table.database}.t")
    table.sync()
    assert table.status("t").state == "repairing"

    table.repair("t")
    table.assert_equal("t")


def test_a_layout_that_a_wider_key_rules_out_can_be_corrected(table):
    edit(table, partition_by="id % 2")
    table.sync()
    table.commit("INSERT INTO t VALUES (0.5, 1, 1)")
    table.sync()
    assert "Correct its layout in the config" in table.status("t").problem

    edit(table, partition_by="toInt64(id) % 2")
    table.sync()

    table.assert_equal("t")


def test_a_rebuild_keeps_what_the_user_added_and_drops_what_the_config_no_longer_has(table):
    edit(table, indexes={"configured": "grp TYPE minmax"})
    table.sync()
    table.client.execute(f"ALTER TABLE {table.database}.t ADD INDEX mine amount TYPE minmax")
    edit(table, order_by=["grp"])
    table.sync()

    assert "INDEX mine" in definition(table)
    assert "INDEX configured" not in definition(table)


@pytest.mark.parametrize("second", [{}, {"order_by": ["amount"]}])
def test_a_second_edit_gives_an_unfinished_rebuild_up(table, second):
    table.sync()
    edit(table, order_by=["grp"])
    table.catch_up()
    table.commit("DELETE FROM t WHERE id = 1")
    table.catch_up()
    reads = reads_of_the_table(table)

    edit(table, **second)
    table.commit("DELETE FROM t WHERE id = 2")
    table.sync()

    assert table.status("t").state == "live"
    assert ("ORDER BY (amount, id)" if second else "ORDER BY id") in definition(table).replace("(id)", "id")
    assert not [sql for sql in reads if "TO_CHAR" in sql]
    table.assert_equal("t")


def test_an_edit_and_a_wider_value_may_come_together(table):
    table.sync()
    table.commit("UPDATE t SET amount = 0.000000001")
    edit(table, order_by=["grp"])
    table.sync()

    assert "ORDER BY (grp, id)" in definition(table)
    table.assert_equal("t")


def test_a_wider_type_ends_a_pause_for_a_value_that_did_not_fit(table):
    edit(table, columns={"id": {"type": "UInt8"}})
    table.sync()
    table.commit("INSERT INTO t VALUES (300, 1, 1)")
    table.sync()
    assert table.status("t").state == "paused"

    edit(table, columns={"id": {"type": "Int32"}})
    table.sync()

    table.assert_equal("t")


@pytest.mark.parametrize(("ddl", "before", "after"), [("DROP COLUMN grp", ["grp"], []), ("ADD z NUMBER", [], ["z"])])
def test_an_edit_for_ddl_that_is_not_applied_yet_names_a_remedy_that_works(table, ddl, before, after):
    edit(table, order_by=before)
    table.sync()
    table.commit(f"ALTER TABLE t {ddl}")
    if before:
        table.sync()
    edit(table, order_by=after)
    table.sync()
    assert "`redoline reload`" in table.status("t").problem

    table.reload("t")
    table.assert_equal("t")


def test_a_comparison_does_not_wait_for_a_rebuild_that_nobody_loads(table):
    table.sync()
    edit(table, order_by=["grp"])

    assert "is being rebuilt" in table.verify("t").stopped
