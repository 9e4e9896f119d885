"""DDL on whole tables and their partitions."""

import json

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.operations.plan import table_plans
from redoline.operations.preflight import check_everything
from redoline.state.records import CHUNKS
from tests.ddl.checks import PARTITIONED, alter, columns, no_reload, rarer, run, thorough
from tests.engines.copies import ITEMS, insert
from tests.proving.support import lose

NEW_ORDERS = "CREATE TABLE {} (id NUMBER(9) PRIMARY KEY, status VARCHAR2(9), extra DATE)"


def test_every_engine_follows_a_truncate_a_move_and_a_rename(copies):
    copies.start(ENGINES)
    with no_reload(copies.replica):
        run(
            copies,
            *(insert(7), "truncate /* all */ table\napp.items", insert(1, "'c'"), insert(8)),
            *(alter("MOVE ONLINE"), "UPDATE items SET amount = 3", alter("RENAME TO goods")),
            "DELETE FROM goods WHERE id = 8",
        )
        assert {it.source.name for it in copies.routes} == {"GOODS"}
    copies.assert_exact()
    copies.assert_tidy()


def test_a_truncate_leaves_soft_deletes(copies):
    copies.start(["soft"])
    before = copies.query("SELECT id, note FROM {db}.soft_current ORDER BY id")
    run(copies, "TRUNCATE TABLE items")

    assert before
    assert copies.query("SELECT id, note FROM {db}.soft FINAL WHERE _deleted ORDER BY id") == before
    copies.assert_exact()


def test_every_engine_mends_the_rows_of_partitions(copies):
    copies.commit(PARTITIONED.format(""), ITEMS.replace("items", "fresh"))
    copies.configure(ENGINES)
    run(copies, *(insert(id, f"'{id % 3}'") for id in range(1, 40, 4)))
    with no_reload(copies.replica):
        run(
            copies,
            *(insert(2), alter("DROP PARTITION p0 UPDATE INDEXES"), insert(1, note="'back'")),
            *(insert(21, note="'swapped'").replace("items", "fresh"), insert(22).replace("items", "fresh")),
            alter("EXCHANGE PARTITION p2 WITH TABLE fresh"),
            "UPDATE items SET amount = 0 WHERE id = 22",
        )
    copies.assert_exact()


@pytest.mark.parametrize("interval", [rarer(""), "INTERVAL (10)"])
def test_only_the_rows_of_a_changed_partition_are_written(copies, interval):
    copies.commit(PARTITIONED.format(interval))
    copies.configure(["replacing", "append"])
    run(copies, *map(insert, (1, 11, 12, 21, 31)))
    with no_reload(copies.replica):
        run(copies, *[alter("ADD PARTITION p4 VALUES LESS THAN (50)")] * (not interval), insert(41))
        run(
            copies,
            insert(32),
            alter("SPLIT PARTITION p3 AT (35) INTO (PARTITION a, PARTITION b)"),
            *(insert(36), alter("TRUNCATE PARTITION p1"), alter("DROP PARTITION FOR (41)")),
        )
    copies.assert_exact()
    changed = copies.query("SELECT id, _operation FROM {db}.append WHERE _operation != 'load' ORDER BY 1, 2")
    assert changed == [(11, "delete"), (12, "delete"), (32, "insert"), (36, "insert"), (41, "delete"), (41, "insert")]
    assert copies.query("SELECT id FROM {db}.replacing FINAL WHERE _version = 1 ORDER BY id") == [(1,), (21,), (31,)]


def test_an_exchange_with_a_namesake_in_another_schema_reloads_nothing(copies):
    copies.commit(PARTITIONED.format(""), "CREATE USER stage IDENTIFIED BY x", ITEMS.replace("items", "stage.items"))
    copies.configure(["replacing"])
    run(copies, insert(1), insert(11), insert(2).replace("items", "stage.items"))
    with no_reload(copies.replica):
        run(copies, alter("EXCHANGE PARTITION p0 WITH TABLE stage.items"))
    copies.assert_exact()


@pytest.mark.parametrize(
    ("key", "then"),
    [
        ("PRIMARY KEY", alter("SPLIT PARTITION p0 AT (5) INTO (PARTITION p0, PARTITION q)")),
        rarer("PRIMARY KEY", alter("EXCHANGE PARTITION p0 WITH TABLE fresh")),
        rarer("", "UPDATE items SET amount = 0"),
    ],
)
def test_an_exchange_and_what_follows_it(copies, key, then):
    copies.commit(*(it.replace("PRIMARY KEY", key) for it in (PARTITIONED.format(""), ITEMS.replace("items", "fresh"))))
    copies.configure(["replacing"], filter="id <> 3")
    run(copies, insert(1), insert(11), *(insert(id, "'z'").replace("items", "fresh") for id in (1, 3, 7)))
    run(copies, alter("EXCHANGE PARTITION p0 WITH TABLE fresh"), then)
    copies.assert_exact(where="id <> 3")


@thorough
def test_both_sides_of_an_exchange_are_copied(replica):
    run(replica, PARTITIONED.format(""), ITEMS.replace("items", "fresh"), insert(1), insert(11))
    run(replica, insert(2).replace("items", "fresh"), alter("EXCHANGE PARTITION p0 WITH TABLE fresh"), insert(3))
    replica.assert_equal("items")
    replica.assert_equal("fresh")


@pytest.mark.parametrize(
    ("key", "statements"),
    [
        ("PRIMARY KEY", [alter("DROP PRIMARY KEY"), alter("ADD PRIMARY KEY (id, grp)")]),
        rarer("CONSTRAINT pk PRIMARY KEY", [alter("DISABLE CONSTRAINT pk")]),
        ("NOT NULL", ["DROP INDEX by_id"]),
    ],
)
def test_a_key_that_changes_folds_no_rows(copies, key, statements):
    copies.commit(ITEMS.replace("PRIMARY KEY", key), *["CREATE UNIQUE INDEX by_id ON items (id)"] * (key == "NOT NULL"))
    copies.configure(["append" if key == "PRIMARY KEY" else "replacing"])
    run(copies, insert(1))
    run(copies, *statements, insert(1, "'b'"))
    copies.assert_exact()


def test_a_dropped_tables_copy_is_kept_and_a_new_table_takes_its_place(orders):
    run(orders, "DELETE FROM orders WHERE id = 1", "DROP TABLE orders PURGE", NEW_ORDERS.format("other"))
    status = orders.status("orders")
    assert (status.state, status.problem, orders.rows("orders")) == ("gone", None, [(2, "paid")])
    assert [it.action for it in table_plans(orders.pipeline)] == ["keep", "follow"]

    run(orders, NEW_ORDERS.format("orders"), "INSERT INTO orders VALUES (5, 'x', NULL)")
    orders.assert_equal("orders")


def test_a_table_is_dropped_and_made_again_during_one_stop(copies):
    copies.start(["replacing", "append"])
    run(copies, insert(7), "DROP TABLE items", ITEMS, insert(8))
    copies.assert_exact()
    assert copies.query("SELECT count() FROM {db}.append") == [(8,)]


@pytest.mark.parametrize(
    ("entry", "target", "states"),
    [
        ("APP.%", "sales", {"orders": "gone", "sales": "live"}),
        ({"source": "APP.ORDERS", "target": "orders"}, "orders", {"orders": "live"}),
    ],
)
def test_a_renamed_table_goes_on_from_its_copy(copies, orders, entry, target, states):
    orders.configure(tables=[entry])
    with no_reload(orders):
        run(orders, "DELETE FROM orders WHERE id = 1", "RENAME orders TO sales", "INSERT INTO sales VALUES (3, 'x')")
        orders.assert_equal("sales", target)
        assert copies.states() == states
        run(orders, "RENAME sales TO deals", "DELETE FROM deals WHERE id = 2")
        orders.assert_equal("deals", target.replace("sales", "deals"))
    run(orders, "RENAME deals TO orders", "INSERT INTO orders VALUES (4, 'y')")
    orders.assert_equal("orders")
    assert orders.status("orders").state == "live"


@pytest.mark.parametrize("entry", ["APP.%", rarer("APP.ORDERS")])
def test_a_new_table_is_swapped_in_by_two_renames(orders, entry):
    orders.configure(tables=[entry])
    run(orders, NEW_ORDERS.format("orders_new"), "INSERT INTO orders_new VALUES (7, 'x', NULL)")
    run(
        orders,
        *("DELETE FROM orders WHERE id = 1", "RENAME orders TO orders_old", "RENAME orders_new TO orders"),
        *("INSERT INTO orders VALUES (8, 'y', NULL)", "INSERT INTO orders_old VALUES (9, 'z')"),
    )
    orders.assert_equal("orders")
    assert (orders.status("orders").state, orders.status("orders").problem) == ("live", None)
    if entry == "APP.%":
        orders.assert_equal("orders_old")


@pytest.mark.parametrize(
    ("ddl", "chunks"),
    [(alter("DROP COLUMN note"), 2), rarer("TRUNCATE TABLE items", 2), (alter("ADD a NUMBER(5) DEFAULT 7"), CHUNKS)],
)
def test_ddl_during_a_load(copies, ddl, chunks):
    replica = begin_load(copies, chunks)
    run(replica, ddl, "INSERT INTO items (id) VALUES (100)")
    copies.assert_exact()


@pytest.mark.parametrize("ddl", ["DROP TABLE items", "RENAME items TO goods"])
def test_a_table_that_leaves_during_its_load_is_no_lasting_problem(copies, ddl):
    replica = begin_load(copies, 2)
    run(replica, ddl)
    assert [it.problem for it in copies.statuses().values() if it.problem] == []
    if "goods" in ddl:
        replica.assert_equal("goods")


def test_a_table_that_is_dropped_while_it_waits_for_its_reload_is_gone(orders):
    orders.commit("ALTER TABLE orders MODIFY status CHAR(9)")
    orders.catch_up()
    assert orders.status("orders").state == "paused"
    run(orders, "DROP TABLE orders")
    assert (orders.status("orders").state, orders.status("orders").problem) == ("gone", None)


def test_a_rename_does_not_skip_the_reload_that_was_due_before_it(orders):
    run(orders, "ALTER TABLE orders ADD a VARCHAR2(9) DEFAULT USER", "RENAME orders TO sales")
    orders.assert_equal("sales")


def begin_load(copies, chunks):
    replica = copies.replica
    replica.commit(ITEMS, *map(insert, range(40)))
    replica.configure(load={"piece_size": 400})
    (route,) = discover(replica.pipeline).routes
    plan = plan_load(replica.pipeline, route)
    assert ChunkLoad(replica.pipeline, plan, range(chunks)).write_to(replica.sinks[route.engine]) > 0
    assert (replica.pipeline.state.loaded_scn(plan) is None) == (chunks < CHUNKS)
    return replica


def test_a_table_of_your_own_is_altered_and_keeps_its_layout(copies):
    copies.commit(ITEMS, insert(1))
    copies.execute("CREATE DATABASE {db}")
    copies.configure(["replacing"], order_by=["grp"])
    (outlook,) = table_plans(copies.replica.pipeline)
    copies.execute(outlook.details[-1].replace("`amount` Nullable(Decimal(9, 2))", "`amount` Nullable(Decimal(30, 4))"))
    copies.configure(["replacing"])
    copies.sync()

    with no_reload(copies.replica):
        run(copies, alter("ADD a NUMBER(5) DEFAULT 7 MODIFY amount NUMBER(12,2)"), alter("RENAME COLUMN note TO n"))
    copies.assert_exact()
    assert copies.query("SELECT toTypeName(amount) FROM {db}.replacing") == [("Nullable(Decimal(30, 4))",)]
    copies.reload()
    with pytest.raises(TableError, match="cannot be copied to the existing table"):
        run(copies, alter("ADD b VARCHAR2(9) DEFAULT USER"))
    copies.execute("ALTER TABLE {db}.replacing ADD COLUMN b Nullable(String)")
    copies.sync()
    copies.assert_exact()
    assert copies.query("SELECT sorting_key FROM system.tables WHERE database = '{db}' AND name = 'replacing'") == [
        ("grp, id",)
    ]

    run(copies, alter("RENAME COLUMN grp TO region"))
    assert "your own table" in copies.statuses()["replacing"].problem


LATER_FIELDS = {
    *("stored_position", "stored_count", "unused_positions", "has_default_guard", "key_constraints", "dropped"),
    *("described_scn", "last_ddl", "ddl_scn", "first_names", "object_ids", "gone", "on_ddl", "known_as", "name_today"),
}


@pytest.mark.parametrize(
    "ddl",
    [
        *("TRUNCATE TABLE orders", "ALTER TABLE orders ADD a NUMBER(5) DEFAULT 7"),
        *(rarer("ALTER TABLE orders RENAME COLUMN status TO state"), rarer("ALTER TABLE orders DROP COLUMN status")),
    ],
)
def test_a_pipeline_from_before_layouts_were_saved_meets_ddl(orders, ddl):
    for key, text in list(orders.storage.items()):
        record = json.loads(text, object_hook=lambda it: {k: v for k, v in it.items() if k not in LATER_FIELDS})
        orders.storage[key] = json.dumps(record)
        if "/survey/" in key:
            del orders.storage[key]
    run(orders, "DELETE FROM orders WHERE id = 1", ddl, "INSERT INTO orders (id) VALUES (3)")
    assert orders.status("orders").state == "live"
    orders.assert_equal("orders")
    assert len(columns(orders, "orders_current")) == 2 + ("ADD" in ddl) - ("DROP" in ddl)


def test_check_warns_of_the_rights_that_following_ddl_takes(orders, monkeypatch):
    # The embedded ClickHouse has no users.
    monkeypatch.setattr(Client, "is_granted", lambda _, it: not it.startswith(("TRUNCATE", "ALTER RENAME COLUMN")))
    (finding,) = check_everything(orders.pipeline)[1]
    scope = f"`{orders.database}`.*"
    assert (finding.blocks, finding.fix) == (
        False,
        f"GRANT ALTER RENAME COLUMN ON {scope}, TRUNCATE ON {scope} TO `default`;",
    )


def test_a_table_that_was_made_anew_within_lost_logs_is_reloaded(orders):
    lose(
        orders,
        "DROP TABLE orders PURGE",
        "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9))",
        "INSERT INTO orders VALUES (7, 'again')",
    )
    orders.sync()
    assert "redoline repair" in orders.status("orders").problem

    assert "GRANT" not in orders.repair("orders").stopped
    orders.sync()

    assert (orders.status("orders").problem, orders.rows("orders")) == (None, [(7, "again")])


def test_a_table_that_was_renamed_within_lost_logs_is_loaded_under_its_new_name(orders):
    lose(orders, "DELETE FROM orders WHERE id = 1", "ALTER TABLE orders RENAME TO sales")
    orders.sync()

    assert "GRANT" not in orders.repair("orders").stopped
    orders.sync()

    assert (orders.status("orders").state, orders.rows("sales")) == ("gone", [(2, "paid")])
