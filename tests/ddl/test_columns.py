"""DDL on columns, between changes, with the pipeline stopped throughout."""

from datetime import datetime
from decimal import Decimal

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from redoline_sandbox.compare import oracle_rows
from tests.ddl.checks import alter, columns, no_reload, rarer, run, thorough
from tests.engines.copies import ITEMS, insert


def test_every_engine_follows_adds_drops_and_wider_types(copies):
    copies.start()
    with no_reload(copies.replica):
        run(
            copies,
            "UPDATE items SET note = 'before' WHERE id = 1",
            alter("ADD (a NUMBER(5) DEFAULT 7 NOT NULL, b VARCHAR2(9) DEFAULT 'it''s') MODIFY amount NUMBER(20,4)"),
            "UPDATE items SET b = NULL, amount = 123456789012.3456 WHERE id = 2",
            alter("SET UNUSED (due) MODIFY (a NULL, id NUMBER(18))"),
            "INSERT INTO items VALUES (12345678901, 'c', 1, 'x', NULL, 'y')",
            alter("DROP COLUMN b"),
            "DELETE FROM items WHERE id = 3",
            alter("ADD b DATE"),
            "UPDATE items SET b = DATE '2020-01-01', id = 40 WHERE id = 4",
        )
    copies.assert_exact()
    copies.assert_tidy()
    assert copies.query("SELECT count() FROM {db}.append WHERE _operation = 'update'") == [(3,)]


def test_every_engine_follows_renames_of_the_columns_that_lay_it_out(copies):
    copies.start(ENGINES, order_by=["grp"], partition_by="ifNull(grp, '')")
    with no_reload(copies.replica):
        run(
            copies,
            "UPDATE items SET grp = 'c' WHERE id = 1",
            alter("RENAME COLUMN grp TO region"),
            "UPDATE items SET region = 'd', amount = 50 WHERE id = 2",
            alter("RENAME COLUMN amount TO total"),
            "DELETE FROM items WHERE id = 3",
        )
    copies.assert_exact(set(copies.states()) - {"summing", "aggregating"})
    sums = oracle_rows(copies.replica.oracle.dsn, "SELECT region, SUM(total) FROM items GROUP BY region")
    for rollup in ("summing", "aggregating"):
        assert {row[:2] for row in copies.query(f"SELECT * FROM {{db}}.{rollup}_current")} == set(sums)
    assert columns(copies.replica, "merge_current") == ["id", "region", "total", "note", "due"]


def test_the_key_and_the_ttl_column_are_renamed_and_two_names_are_swapped(copies):
    copies.start(["replacing", "audited"], ttl=["due + INTERVAL 100 YEAR"])
    with no_reload(copies.replica):
        run(
            copies,
            alter("RENAME COLUMN id TO item_id"),
            "UPDATE items SET item_id = 10, due = DATE '2020-01-01' WHERE item_id = 1",
            alter("RENAME COLUMN due TO until"),
            alter("RENAME COLUMN note TO spare"),
            alter("RENAME COLUMN grp TO note"),
            "UPDATE items SET note = 'z' WHERE item_id = 2",
            alter("RENAME COLUMN spare TO grp"),
            "UPDATE items SET grp = 'longer than nine' WHERE item_id = 3",
        )
    copies.assert_exact()
    assert columns(copies.replica, "audited_current") == ["item_id", "note", "amount", "grp", "until"]
    assert copies.query("SELECT _before_note, note FROM {db}.audited WHERE note = 'z'") == [(None, "z")]


def test_old_rows_show_each_kind_of_default(orders):
    with no_reload(orders):
        run(
            orders,
            "ALTER TABLE orders ADD (a DATE DEFAULT DATE '1850-03-04', b CHAR(3) DEFAULT 'x' NOT NULL, "
            "c VARCHAR2(20) DEFAULT q'[é\\'']', d NUMBER DEFAULT -1.5e3, e BINARY_DOUBLE DEFAULT 0.1, "
            "f TIMESTAMP(3) DEFAULT TIMESTAMP '2020-01-02 03:04:05.678', g NUMBER(30) DEFAULT 0, h FLOAT DEFAULT 2, "
            "i INTERVAL DAY(3) TO SECOND(2), j RAW(4), k TIMESTAMP WITH TIME ZONE, l NVARCHAR2(5) DEFAULT 'n')",
            "ALTER TABLE orders MODIFY d DEFAULT 9",
            "INSERT INTO orders (id) VALUES (3)",
        )
    orders.assert_equal("orders")


@pytest.mark.parametrize(
    "clause",
    [
        "ADD a DATE DEFAULT SYSDATE",
        "ADD a NUMBER(5,1) DEFAULT 1.25",
        rarer("ADD a DATE DEFAULT TIMESTAMP '2020-01-02 03:04:05.678'"),
        rarer("MODIFY status CHAR(9)"),
    ],
)
def test_values_that_cannot_be_told_from_the_text_are_read_again(orders, clause):
    run(orders, f"ALTER TABLE orders {clause}", "INSERT INTO orders (id) VALUES (3)")
    assert orders.status("orders").state == "live"
    orders.assert_equal("orders")


def test_padding_that_grows_within_the_same_bytes_is_read_again(replica):
    run(replica, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, c CHAR(2 CHAR))", "INSERT INTO t VALUES (1, 'a')")
    run(replica, "ALTER TABLE t MODIFY c CHAR(8 CHAR)")
    assert replica.rows("t") == [(1, "a       ")]


@thorough
def test_types_change_in_place_or_when_the_column_is_empty(copies):
    copies.start(["replacing", "append"])
    run(
        copies,
        "UPDATE items SET due = DATE '2020-01-01', amount = 0.25",
        alter("MODIFY (due TIMESTAMP(6), amount NUMBER)"),
        "UPDATE items SET due = TIMESTAMP '2020-01-01 00:00:00.123456', amount = 1e-7 WHERE id = 1",
        "UPDATE items SET note = NULL",
        alter("MODIFY note NUMBER(5)"),
        "UPDATE items SET note = 5 WHERE id = 2",
    )
    copies.assert_exact()


def test_null_is_allowed_and_forbidden(replica):
    run(replica, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a NUMBER(5) NOT NULL, b DATE)")
    with no_reload(replica):
        run(replica, "ALTER TABLE t MODIFY (a NULL, b NOT NULL)", "INSERT INTO t VALUES (1, NULL, DATE '2020-01-01')")
    assert replica.rows("t") == [(1, None, datetime(2020, 1, 1))]


def test_append_keeps_its_rows_and_columns(copies):
    copies.start(["append"])
    run(copies, alter("DROP COLUMN amount"), "TRUNCATE TABLE items", "INSERT INTO items (id) VALUES (1)")
    copies.assert_exact()
    assert copies.query("SELECT _operation, count(), sum(amount) FROM {db}.append GROUP BY 1 ORDER BY 1") == [
        ("insert", 1, None),
        ("load", 6, Decimal(21)),
        ("truncate", 6, None),
    ]

    run(copies, alter("ADD amount VARCHAR2(9) DEFAULT 'x'"))
    copies.assert_exact()
    (kept,) = (it for it in columns(copies.replica, "append") if it.startswith("amount_until_"))
    copies.reload()
    assert copies.query(f"SELECT sum({kept}) FROM {{db}}.append") == [(21,)]


def test_append_keeps_a_dropped_columns_history_apart_from_its_namesake_through_a_reload(copies):
    copies.start(["append"])
    run(copies, alter("DROP COLUMN note"), alter("ADD note VARCHAR2(20) DEFAULT USER"))
    copies.assert_exact()
    assert copies.query("SELECT count() FROM {db}.append WHERE note = 'new'") == [(0,)]


def test_a_rollup_sums_the_column_that_has_replaced_its_own(copies):
    copies.start(["summing"])
    run(copies, alter("RENAME COLUMN amount TO old"), alter("ADD amount NUMBER(9) DEFAULT 5"), alter("DROP COLUMN old"))
    copies.assert_exact()


@thorough
def test_dropping_a_column_that_the_config_sorts_by_pauses_with_the_remedy(copies):
    copies.start(["replacing"], order_by=["grp"])
    run(copies, alter("DROP COLUMN grp"))
    assert "`order_by`" in copies.statuses()["replacing"].problem

    copies.configure(["replacing"])
    copies.reload()
    copies.assert_exact()


@pytest.mark.parametrize("kind", ["lob", "key-only", "keyless"])
def test_tables_whose_redo_says_less(copies, kind):
    replica = copies.replica
    extra = ", body CLOB" * (kind == "lob")
    if kind == "key-only":
        replica.commit(
            "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS",
            "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        )
    key = "PRIMARY KEY" * (kind != "keyless")
    replica.commit(f"CREATE TABLE items (id NUMBER(9) {key}, a NUMBER(5), b VARCHAR2(9), c NUMBER(5){extra})")
    copies.configure({"lob": ["replacing", "append"], "key-only": ["collapsing"], "keyless": ["merge"]}[kind])
    run(copies, *(f"INSERT INTO items (id, a, b, c) VALUES ({id}, {id}, 'x', 0)" for id in (1, 2, 3)))
    with no_reload(replica):
        run(
            copies,
            "UPDATE items SET b = 'y' WHERE id = 1",
            alter("DROP COLUMN a"),
            "UPDATE items SET c = 5 WHERE id = 2",
            alter("RENAME COLUMN c TO a"),
            alter("ADD c NUMBER(5) DEFAULT 8"),
            "UPDATE items SET c = 9 WHERE id = 1",
            "DELETE FROM items WHERE id = 3",
        )
        copies.assert_exact()
        run(copies, "UPDATE items SET b = 'z'", "TRUNCATE TABLE items", "INSERT INTO items (id) VALUES (2)")
    copies.assert_exact()
    run(copies, alter("MOVE ONLINE"), "UPDATE items SET b = 'moved'")
    copies.assert_exact()


@thorough
def test_a_first_lob_column_is_added_and_dropped(copies):
    copies.start(["replacing", "append"])
    run(copies, insert(7), alter("ADD body CLOB"), "UPDATE items SET body = 'text' WHERE id = 1")
    for name in copies.states():
        assert copies.query(f"SELECT id, body FROM {{db}}.{name}_current WHERE id IN (1, 7) ORDER BY id") == [
            (1, "text"),
            (7, None),
        ]
    run(copies, "UPDATE items SET body = 'x', note = 'y'", alter("DROP COLUMN body"), insert(8))
    copies.assert_exact()


def test_a_rebuild_keeps_exact_values_soft_deletes_and_history(copies):
    copies.commit(ITEMS.replace("NUMBER(9,2)", "NUMBER"), insert(1, amount="1e-25"), insert(2))
    copies.configure(["soft", "append"])
    copies.sync()
    with no_reload(copies.replica):
        run(copies, "DELETE FROM items WHERE id = 2", alter("RENAME COLUMN amount TO total"))
    assert copies.query("SELECT id, mapKeys(_exact), total FROM {db}.soft FINAL ORDER BY id") == [
        (1, ["total"], 0),
        (2, [], 2),
    ]
    assert copies.query("SELECT total FROM {db}.append WHERE _operation = 'delete'") == [(2,)]


@thorough
def test_a_column_that_hides_the_table_from_logminer_loses_no_row_silently(orders):
    run(orders, f"ALTER TABLE orders ADD {'x' * 31} DATE", "INSERT INTO orders (id) VALUES (3)")

    orders.assert_equal("orders")
    assert "looked up in Oracle" in orders.status("orders").last_heal


def test_a_newer_target_does_not_make_an_older_one_doubt_its_layout(orders):
    orders.commit("UPDATE orders SET status = 'early'")
    orders.app.execute("BEGIN sandbox.run_maintenance; END;")  # earlier redo now gives its columns by number
    loaded = orders.pipeline.state.cursors()[orders.route("orders").id].load_id
    for targets in (["second"], ["second", "third"]):
        orders.configure(tables=["APP.ORDERS", *({"source": "APP.ORDERS", "target": it} for it in targets)])
        orders.load()
    orders.sync()

    orders.assert_equal("orders")
    assert orders.pipeline.state.cursors()[orders.route(f"{orders.database}.orders").id].load_id == loaded
