"""The config's `computed`, `indexes` and `projections`."""

import re
from decimal import Decimal

import pytest

from redoline.core.errors import TableError
from redoline.operations.erase import erase
from redoline.operations.plan import table_plans
from tests.ddl.checks import alter, no_reload, rarer, run, thorough
from tests.engines.copies import ITEMS, VARIANTS, insert

ROW_TABLES = ["replacing", "merge", "append", "collapsing"]
KEYS = {
    "indexes": {"by_amount": "AMOUNT type minmax", "by_note": "lower(note) TYPE bloom_filter(0.01) GRANULARITY 2"},
    "projections": {"sorted": "SELECT * ORDER BY id", "totals": "select grp, sum(amount) as total group by grp"},
}


def definition(copies, name):
    ((sql,),) = copies.query(
        f"SELECT create_table_query FROM system.tables WHERE database = '{{db}}' AND name = '{name}'"
    )
    return sql


def assert_projections_are_right(copies, names, amount="amount"):
    for name in names:
        for query in ("SELECT grp, sum({}) FROM {} GROUP BY grp ORDER BY grp", "SELECT {}, * FROM {} ORDER BY ALL"):
            query = query.format(amount, f"{{db}}.{name}")
            assert copies.query(query) == copies.query(f"{query} SETTINGS optimize_use_projections = 0")


def test_indexes_and_projections_change_no_answer_and_no_check(copies):
    copies.start(ROW_TABLES, settings={"index_granularity": "1"}, **KEYS)
    for name in ("replacing", "collapsing"):
        copies.execute(f"SYSTEM STOP MERGES {{db}}.{name}")
    run(copies, "UPDATE items SET amount = 50, note = 'X' WHERE id < 3", "DELETE FROM items WHERE id = 4")

    copies.assert_exact()
    for name in ROW_TABLES:
        rows = f"SELECT id FROM {{db}}.{name}{' FINAL' if name in ('replacing', 'collapsing') else '_current'}"
        assert copies.query(f"{rows} WHERE amount < 5") == [(3,)]
        assert copies.query(f"{rows} WHERE lower(note) = 'x' ORDER BY id") == [(1,), (2,)]
    assert "by_amount" in str(copies.query("EXPLAIN indexes = 1 SELECT id FROM {db}.replacing FINAL WHERE amount < 5"))
    assert_projections_are_right(copies, ROW_TABLES)

    for name in ("replacing", "collapsing"):
        copies.execute(f"SYSTEM START MERGES {{db}}.{name}")
    copies.execute("ALTER TABLE {db}.merge UPDATE amount = 9 WHERE id = 3 SETTINGS mutations_sync = 2")
    copies.replica.repair("merge")
    for name in ("replacing", "merge"):
        erase(copies.replica.pipeline, copies.replica.sinks, copies.replica.route(name))
    assert_projections_are_right(copies, ROW_TABLES)
    copies.merge_parts()
    copies.sync()

    copies.assert_exact()
    copies.assert_counts_agree(5)
    totals = "SELECT grp, sum(amount) FROM {db}.merge GROUP BY grp ORDER BY grp SETTINGS force_optimize_projection = 1"
    assert copies.query(totals) == [("a", 9), ("b", 50), (None, 55)]


@pytest.mark.parametrize("name", ["merge", *map(rarer, ["replacing", "append", "collapsing"])])
def test_they_follow_ddl_and_come_and_go_with_their_column(copies, name):
    copies.start([name], **KEYS)
    with no_reload(copies.replica):
        run(copies, alter("ADD extra NUMBER(3) DEFAULT 7"))
        assert_projections_are_right(copies, [name])
        run(
            copies,
            alter("RENAME COLUMN amount TO price"),
            alter("MODIFY price NUMBER(20,2)"),
            alter("DROP COLUMN note"),
            "UPDATE items SET price = 123456789012345 WHERE id = 1",
        )
        assert_projections_are_right(copies, [name], "price")
        assert "by_note" not in definition(copies, name)
        run(copies, alter("ADD note VARCHAR2(5)"))
        assert "by_note" in definition(copies, name)
        run(copies, alter("RENAME COLUMN id TO k"))

    copies.assert_exact()
    sql = definition(copies, name)
    assert re.search(r"INDEX by_amount \(?price\)? TYPE minmax", sql)
    assert "PROJECTION totals (SELECT grp, sum(price) AS total GROUP BY grp)" in sql
    assert "PROJECTION sorted (SELECT * ORDER BY k)" in sql


@thorough
def test_an_index_that_does_not_fit_a_wider_type_is_named_and_the_table_goes_on_without_it(copies):
    copies.commit(ITEMS.replace("NUMBER(9,2)", "NUMBER(9)"), insert(1))
    copies.configure(["replacing"], indexes={"bloom": "amount TYPE bloom_filter", "range": "amount TYPE minmax"})
    copies.sync()

    run(copies, alter("MODIFY amount NUMBER(30)"))
    assert "the index bloom does not fit the new columns" in copies.statuses()["replacing"].problem
    copies.sync()

    copies.assert_exact()
    assert re.findall(r"INDEX `?(\w+)", definition(copies, "replacing")) == ["range"]


@pytest.mark.parametrize("names", [["coalescing"], rarer(list(VARIANTS))])
def test_computed_columns_are_in_the_view_and_follow_a_rename(copies, names):
    label = "CASE WHEN grp IS NULL THEN 'it''s -- none' ELSE upper(grp) END"
    copies.start(names, computed={"twice": "Amount * 2", "label": label})
    run(copies, "DELETE FROM items WHERE id > 2", "UPDATE items SET amount = 4.5 WHERE id = 1")
    run(copies, alter("RENAME COLUMN amount TO price"))

    for name in names:
        rows = copies.query(f"SELECT label, twice FROM {{db}}.{name}_current ORDER BY label")
        assert rows == [("B", 9), ("it's -- none", 4)], name
    copies.assert_counts_agree(2)

    run(copies, alter("DROP COLUMN price"))
    assert "has no column Amount that `computed` can name" in copies.statuses()["coalescing"].problem


def test_expressions_may_have_types_intervals_lambdas_and_a_rollups_measures(copies):
    copies.commit(ITEMS, insert(1, amount=2.5, due="DATE '2020-01-01'"))
    computed = {
        "a": "CAST(amount AS Nullable(Float64)) + id::Int64",
        "b": "toDayOfMonth(due + INTERVAL 2 DAY)",
        "c": "arraySum(arrayMap((x, y) -> x * y, [1, 2], [id, 3]))",
    }
    rollup = {"engine": "aggregating", "group_by": ["grp"], "min": ["amount"], "count": ["*"]}
    copies.replica.configure(
        tables=[
            {"source": "APP.ITEMS", "computed": computed, "indexes": {"by_b": "b TYPE minmax"}},
            {"source": "APP.ITEMS", "target": "stats", "computed": {"d": "min_amount + count"}} | rollup,
        ]
    )
    planned = "\n".join(detail for it in table_plans(copies.replica.pipeline) for detail in it.details)
    run(copies)
    run(copies, alter("RENAME COLUMN amount TO price"))

    assert copies.query("SELECT a, b, c FROM {db}.items_current") == [(3.5, 3, 7)]
    assert copies.query("SELECT d FROM {db}.stats_current") == [(Decimal("3.5"),)]
    assert "INDEX `by_b` ((toDayOfMonth(`due` + INTERVAL 2 DAY))) TYPE minmax GRANULARITY 1" in planned
    assert "`d` = (`min_amount` + `count`)" in planned


def test_what_could_leave_its_clause_or_give_wrong_answers_is_refused(copies):
    copies.commit(ITEMS, insert(1))
    malformed = "is not one clause"
    for engine, keys, message in [
        ("replacing", {"computed": {"x": "id) AS y, (id"}}, malformed),
        ("replacing", {"computed": {"x": "id, id"}}, malformed),
        ("replacing", {"computed": {"x": "abs(id AS note)"}}, malformed),
        ("replacing", {"computed": {"x": "id -- rest"}}, malformed),
        ("replacing", {"computed": {"x": "id; DROP TABLE t"}}, malformed),
        ("replacing", {"computed": {"x": r"'\' || note"}}, malformed),
        ("replacing", {"computed": {"x": "(SELECT(1))"}}, malformed),
        ("replacing", {"computed": {"x": "arrayJoin([1, 2])"}}, malformed),
        ("replacing", {"computed": {"x": "sum(id)"}}, "cannot work out `computed`"),
        ("replacing", {"computed": {"x": "_version"}}, "cannot work out `computed`"),
        ("replacing", {"computed": {"note": "id"}}, "has a column note already"),
        ("replacing", {"computed": {"x": "note"}, "exclude_columns": ["note"]}, "has no column note"),
        ("replacing", {"indexes": {"x": "id TYPE minmax, y Int8"}}, malformed),
        ("replacing", {"indexes": {"x": "id TYPE nope"}}, "nope"),
        ("replacing", {"projections": {"x": "SELECT * ORDER BY id), y Int8 DEFAULT (1"}}, malformed),
        ("replacing", {"projections": {"x": "SELECT id FROM other"}}, malformed),
        ("coalescing", {"indexes": {"x": "note TYPE minmax"}}, "could skip rows that match"),
        ("summing", {"indexes": {"x": "amount TYPE minmax"}}, "could skip rows that match"),
    ]:
        copies.configure([engine], **keys)
        with pytest.raises(TableError, match=re.escape(message)):
            copies.sync()


@thorough
def test_engines_that_combine_rows_take_projections_and_indexes_of_their_keys(copies):
    keys = {"indexes": {"x": "grp TYPE set(9)"}, "projections": {"totals": "SELECT grp, sum(amount) GROUP BY grp"}}
    names = ["coalescing", "summing", "aggregating"]
    copies.start(names, order_by=["grp"], **keys)
    run(copies, "UPDATE items SET amount = 50 WHERE id < 3", "DELETE FROM items WHERE id = 4")
    copies.merge_parts()

    copies.assert_exact()
    assert_projections_are_right(copies, names)
