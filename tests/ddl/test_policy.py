"""`on_ddl`, and what the config hides."""

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.engines import ENGINES
from tests.ddl.checks import alter, columns, no_reload, rarer, run, thorough
from tests.engines.copies import ITEMS, insert

SECRET = "s3cret"
PEOPLE = "CREATE TABLE people (id NUMBER(9) PRIMARY KEY, ssn VARCHAR2(9), pay VARCHAR2(9), pin VARCHAR2(9), ok CHAR(1))"
HIDING = {"columns": {"ssn": {"mask": "hash"}, "pay": {"mask": "blank"}}, "exclude_columns": ["pin"]}


def test_ignore_keeps_the_columns_and_rows_land_in_the_right_ones(copies):
    copies.replica.configure(on_ddl="ignore")
    copies.start(ENGINES)
    with no_reload(copies.replica):
        run(
            copies,
            alter("DROP COLUMN note ADD (a NUMBER(5) DEFAULT 7)"),
            alter("RENAME COLUMN amount TO note"),
            "UPDATE items SET note = 50 WHERE id = 1",
            "TRUNCATE TABLE items",
            "INSERT INTO items VALUES (7, 'z', 70, NULL, 1)",
        )
    assert set(copies.states().values()) == {"live"}
    for name in set(copies.states()) - {"summing", "aggregating"}:
        assert copies.query(f"SELECT * FROM {{db}}.{name}_current WHERE id IN (1, 2, 7) ORDER BY id") == [
            (1, "b", 50, "new" if name == "coalescing" else None, None),  # which writes only what has changed
            (2, None, 2, "new", None),
            (7, "z", 70, None, None),
        ], name
    for name in ("summing", "aggregating"):
        sums = {row[:2] for row in copies.query(f"SELECT * FROM {{db}}.{name}_current")}
        assert sums == {("a", 9), ("b", 54), (None, 7), ("z", 70)}


def test_ignore_refuses_a_value_that_the_old_type_cannot_hold(copies):
    copies.start(["replacing"], on_ddl="ignore")
    run(copies, alter("MODIFY amount NUMBER(20,4)"), insert(7, amount=1.5))
    copies.assert_exact()
    run(copies, insert(8, amount=0.1234))
    assert "AMOUNT" in copies.statuses()["replacing"].problem


def test_ignore_needs_no_reload_for_a_default_that_it_leaves_out(copies):
    copies.start(["replacing"], on_ddl="ignore")
    run(copies, alter("ADD a DATE DEFAULT SYSDATE"), "INSERT INTO items (id) VALUES (7)")
    assert (copies.states(), len(copies.replica.rows("replacing"))) == ({"replacing": "live"}, 7)
    assert columns(copies.replica, "replacing_current") == ["id", "grp", "amount", "note", "due"]


@pytest.mark.parametrize("way_on", ["process", rarer("ignore"), rarer("reload")])
def test_halt_writes_all_that_came_before_and_nothing_after(orders, way_on):
    entries = [{"source": "APP.ORDERS"}, {"source": "APP.ORDERS", "target": "flowing", "on_ddl": "process"}]
    orders.configure(on_ddl="halt", tables=entries)
    run(orders, "COMMENT ON TABLE orders IS 'harmless'")
    run(orders, "DELETE FROM orders WHERE id = 1", "TRUNCATE TABLE orders", "INSERT INTO orders VALUES (3, 'x')")
    orders.sync()
    assert "TRUNCATE TABLE orders" in orders.status("orders").problem
    assert (orders.rows("orders"), orders.rows("flowing")) == ([(2, "paid")], [(3, "x")])

    if way_on == "reload":
        orders.reload("orders")
    else:
        orders.configure(on_ddl=way_on)
        orders.sync()
    assert (orders.status("orders").state, orders.status("orders").problem) == ("live", None)
    assert orders.rows("orders") == [(2, "paid")] * (way_on == "ignore") + [(3, "x")]


@pytest.mark.parametrize("ddl", ["ALTER TABLE orders ADD a DATE DEFAULT SYSDATE", rarer("DROP TABLE orders")])
def test_halt_also_holds_back_a_reload(orders, ddl):
    orders.configure(on_ddl="halt")
    with no_reload(orders):
        run(orders, "DELETE FROM orders WHERE id = 1", ddl)
    assert "halt" in orders.status("orders").problem
    assert orders.rows("orders") == [(2, "paid")]


def test_a_table_without_a_load_is_never_reloaded_unasked(replica):
    replica.configure(start={"load": False})
    run(replica, ITEMS, insert(1))
    with no_reload(replica):
        run(replica, insert(2), alter("ADD a DATE DEFAULT SYSDATE"))
    assert "redoline reload" in replica.status("items").problem
    assert len(replica.rows("items")) == 1


def person(id, table="people", ok="y"):
    return f"INSERT INTO {table} VALUES ({id}, '{SECRET}', '{SECRET}', '{SECRET}', '{ok}')"


@pytest.fixture
def people(replica):
    entry = {"source": "APP.PEOPLE", "filter": "ok = 'y'", **HIDING}
    replica.configure(hash_secret="0123456789abcdef", tables=["APP.%", entry])
    run(replica, PEOPLE, person(1), person(2, ok="n"))
    return replica


def assert_hidden(replica, target, ids):
    for (table,) in replica.query("SELECT name FROM system.tables WHERE database = '{db}'"):
        assert SECRET not in str(replica.client.rows(f"SELECT * FROM {replica.database}.{table}")), table
    assert (replica.status(target).state, replica.status(target).problem) == ("live", None)
    assert [row[0] for row in replica.rows(target)] == ids


RENAMES = [f"ALTER TABLE people RENAME COLUMN {it} TO {it}2" for it in ("ssn", "pay", "pin", "ok")]


@pytest.mark.parametrize("first", [[], ["ALTER TABLE people MODIFY ok CHAR(2)"]], ids=["followed", "in a reload"])
def test_masks_and_filters_follow_renamed_columns(people, first):
    run(people, *first, *RENAMES, person(3), person(4, ok="n"))
    assert_hidden(people, "people", [1, 3])
    people.reload("people")
    assert_hidden(people, "people", [1, 3])
    assert columns(people, "people_current") == ["id", "ssn2", "pay2", "ok2"]
    assert people.counts("people").any_problem is None


def test_masks_and_filters_follow_a_renamed_table(people):
    run(people, *RENAMES[:2], "RENAME people TO staff", person(3, "staff"), person(4, "staff", "n"))
    assert_hidden(people, "staff", [1, 3])
    people.reload("staff")
    assert_hidden(people, "staff", [1, 3])


@pytest.mark.parametrize("how", ["swap", "reload"])
def test_masks_follow_when_the_renamed_table_must_be_loaded(people, how):
    if how == "reload":
        people.commit("ALTER TABLE people MODIFY ok CHAR(2)")
    people.commit(RENAMES[0], "RENAME people TO staff", "ALTER TABLE staff RENAME COLUMN ssn2 TO ssn3")
    people.commit("ALTER TABLE staff ADD ssn VARCHAR2(9)", *[PEOPLE, person(5)] * (how == "swap"))
    people.sync()
    assert_hidden(people, "staff", [1])


def test_a_column_that_takes_a_hidden_name_is_hidden_too(people):
    run(
        people,
        *(RENAMES[0], "ALTER TABLE people DROP (pay, pin)"),
        f"ALTER TABLE people ADD (ssn VARCHAR2(9) DEFAULT '{SECRET}', pay VARCHAR2(9) DEFAULT '{SECRET}', pin CHAR(6))",
        f"UPDATE people SET pin = '{SECRET}'",
    )
    assert_hidden(people, "people", [1])
    people.reload("people")
    assert_hidden(people, "people", [1])


@thorough
def test_a_masked_column_that_is_replaced_by_a_copy_stays_masked(people):
    run(people, "ALTER TABLE people ADD spare VARCHAR2(9)", "ALTER TABLE people DROP COLUMN ssn")
    run(people, "ALTER TABLE people RENAME COLUMN spare TO ssn", f"UPDATE people SET ssn = '{SECRET}'")
    assert_hidden(people, "people", [1])
    people.reload("people")
    assert_hidden(people, "people", [1])


def test_a_mask_reaches_the_old_values_of_a_column_that_is_renamed_into_it(people):
    run(people, f"ALTER TABLE people ADD spare VARCHAR2(9) DEFAULT '{SECRET}'", "ALTER TABLE people DROP COLUMN ssn")
    run(people, "ALTER TABLE people RENAME COLUMN spare TO ssn")
    assert_hidden(people, "people", [1])


def test_a_hidden_columns_name_is_swapped_with_a_shown_ones(people):
    run(people, "ALTER TABLE people ADD city VARCHAR2(9) DEFAULT 'Oslo'")
    run(
        people,
        *(f"ALTER TABLE people RENAME COLUMN {a} TO {b}" for a, b in (("pin", "x"), ("city", "pin"), ("x", "city"))),
        f"UPDATE people SET city = '{SECRET}', ssn = 'a'",
    )
    assert_hidden(people, "people", [1])
    people.reload("people")
    assert_hidden(people, "people", [1])


def test_a_rename_whose_redo_is_lost_exposes_nothing(people):
    people.commit(RENAMES[0], "ALTER TABLE people ADD ssn VARCHAR2(9)", "BEGIN sandbox.purge_logs; END;")
    with pytest.raises(TableError, match="may have been renamed to SSN2"):
        people.reload("people")
    assert SECRET not in str(people.rows("people"))


def test_masks_follow_the_old_table_of_every_swap(people):
    for round in (1, 2):
        run(people, PEOPLE.replace("people", "fresh"))
        run(people, f"RENAME people TO old{round}", "RENAME fresh TO people", person(round + 10))
    assert_hidden(people, "old2", [11])
    assert_hidden(people, "people", [12])


def test_a_table_that_is_renamed_into_a_pattern_that_masks_is_masked(replica):
    replica.configure(hash_secret="0123456789abcdef", tables=["APP.%", {"source": "APP.PEO%", **HIDING}])
    run(replica, PEOPLE.replace("people", "fresh"))
    run(replica, "RENAME fresh TO people", person(1))
    assert_hidden(replica, "people", [1])


def test_an_excluded_table_stays_so_unless_it_takes_a_copied_ones_name(orders):
    orders.configure(exclude=["APP.TMP%"])
    run(orders, *(ITEMS.replace("items", it) for it in ("tmp1", "tmp2")), insert(1).replace("items", "tmp1"))
    run(orders, "DROP TABLE orders", "RENAME tmp1 TO orders", "RENAME tmp2 TO other")
    assert [it.name for it in orders.pipeline.state.routes()] == ["orders"]
    orders.assert_equal("orders")


def test_a_filter_keeps_to_its_column_when_another_takes_the_name(people):
    run(people, RENAMES[3], "ALTER TABLE people ADD ok CHAR(1) DEFAULT 'y'", "UPDATE people SET ssn = 'x'")
    assert_hidden(people, "people", [1])
    people.reload("people")
    assert_hidden(people, "people", [1])

    run(people, "ALTER TABLE people DROP COLUMN ok2")
    assert_hidden(people, "people", [1, 2])
    run(people, "ALTER TABLE people DROP COLUMN ok")
    assert "filter" in people.status("people").problem
