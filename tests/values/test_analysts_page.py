"""The examples in docs/analysts.md, and what the page says of materialized views."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import clickhouse_connect
import pytest
import yaml

PAGE = (Path(__file__).parents[2] / "docs/analysts.md").read_text()
*QUERIES, REFRESHABLE_VIEW = "".join(re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)).split(";")[:-1]


@pytest.fixture
def analyst(replica):
    replica.commit(
        "CREATE TABLE customers (id NUMBER PRIMARY KEY, name VARCHAR2(9), region CHAR(4), note CHAR(3), valid_to DATE)",
        "CREATE TABLE orders (id NUMBER PRIMARY KEY, customer_id NUMBER NOT NULL, price NUMBER, qty NUMBER)",
        "INSERT INTO customers VALUES (1, 'Ada', 'EU', '', DATE '4712-12-31')",
        "INSERT INTO customers VALUES (2, 'Bo', 'APAC', 'new', NULL)",
        "INSERT INTO orders VALUES (1, 1, 8.2, 3)",
        "INSERT INTO orders VALUES (2, 1, 9.99, 1)",
        "INSERT INTO orders VALUES (3, 1, 20000000, 1)",
    )
    replica.configure(**yaml.safe_load(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0]))
    replica.sync()
    server = replica.clickhouse
    with clickhouse_connect.get_client(
        dsn=server.url, username=server.user, password=server.password, database=replica.database
    ) as client:
        yield client


def test_the_examples_show_each_trap_and_the_way_around_it(analyst):
    joined, quotients, listed, products, shares, dates, texts = (analyst.query(it).result_rows for it in QUERIES)

    assert dict(joined) == {"Ada": 3, "Bo": 0}
    assert dict(analyst.query(QUERIES[0].replace("join_use_nulls = 1", "join_use_nulls = 0")).result_rows)["Bo"] == 1
    assert quotients == [(Decimal("2.733333"), Decimal("2.733333333333"), Decimal("0.82"))]
    assert listed == [(1, 2)]
    assert [it == 8 * 10**21 for it in products[0]] == [False, True]
    assert [it == 1 for it in shares[0][1:]] == [False, True]
    assert dates == [(date(2021, 7, 11), date(4712, 12, 31))]
    assert texts == [(0, 1, 0, 1)]


def test_a_refreshable_view_is_right_after_changes_and_a_reload(replica, analyst):
    def refreshed():
        analyst.command("SYSTEM REFRESH VIEW revenue")
        analyst.command("SYSTEM WAIT VIEW revenue")
        return replica.query("SELECT * FROM {db}.revenue")

    analyst.command(REFRESHABLE_VIEW)
    replica.commit("DELETE FROM orders WHERE id = 3", "UPDATE orders SET qty = 1 WHERE id = 1")
    replica.sync()
    assert refreshed() == [(1, Decimal("18.19"))]

    replica.commit("INSERT INTO orders VALUES (4, 2, 5, 2)")
    replica.reload("orders")

    assert refreshed() == [(1, Decimal("18.19")), (2, 10)]


@pytest.mark.parametrize("table", ["orders", "customers"])
def test_an_incremental_view_gets_each_write_to_the_target_but_no_loaded_row(replica, analyst, table):
    for view, source in {"on_target": table, "on_current": f"{table}_current"}.items():
        analyst.command(f"CREATE MATERIALIZED VIEW {view} ENGINE = MergeTree ORDER BY id AS SELECT id FROM {source}")
    for old, new in [(1, 7), (7, 8)]:
        replica.commit(f"UPDATE {table} SET id = {new} WHERE id = {old}")
        replica.sync()
    replica.reload(table)
    replica.commit(f"UPDATE {table} SET id = 9 WHERE id = 8")
    replica.sync()

    seen = {id for (id,) in replica.query("SELECT id FROM {db}.on_target")}
    assert seen >= {7, 8, 9}
    assert 2 not in seen
    assert replica.query("SELECT id FROM {db}.on_current") == []
