"""The rolling comparison finds and mends what differs, a few rows at a time."""

from datetime import UTC, datetime, timedelta

import pytest

from redoline.operations.verification.rolling import is_round_due
from redoline.runtime import late_commits
from redoline.state.holds import AT_ONCE, set_holds
from redoline_sandbox.clickhouse.faults import ClickHouseFault
from tests.engines.copies import ITEMS, VARIANTS, insert
from tests.healing.test_whole_transactions import RELEASE, commit_late
from tests.proving.support import alter, numbered, owed, roll


def is_due(replica, minutes_later=0):
    state = replica.pipeline.state
    if last := state.rolling().ended_at:
        state.save_rolling(state.rolling().model_copy(update={"ended_at": last - timedelta(minutes=minutes_later)}))
    return is_round_due(replica.pipeline, state.routes())


def heals(replica, target="t"):
    return {method: count for method, count in replica.status(target).totals.heals.items() if count}


@pytest.mark.parametrize("target", VARIANTS)
def test_recently_changed_keys_come_first_on_every_engine(copies, target):
    replica = copies.replica
    copies.commit(ITEMS, "INSERT INTO items SELECT LEVEL, 'a', 1, 'old', NULL FROM dual CONNECT BY LEVEL <= 300")
    replica.configure(verify={"rolling_rows": 50})
    copies.configure([target])
    copies.sync()
    copies.commit(insert(900), "DELETE FROM items WHERE id = 250")
    copies.sync()
    alter(replica, target, "UPDATE amount = 7 WHERE id = 900")

    assert roll(replica).differences == "1 changed"
    assert not roll(replica).differences

    copies.assert_exact()
    copies.assert_tidy()


@pytest.mark.parametrize(
    ("layout", "entry"),
    [
        ("id NUMBER(9) PRIMARY KEY", {}),
        ("id NUMBER(9)", {}),
        ("id NUMBER(9) NOT NULL", {"key": ["id"]}),
        ("id NUMBER(9) PRIMARY KEY", {"columns": {"id": {"mask": "hash"}}}),
    ],
    ids=["by key", "keyless", "unindexed key", "hashed key"],
)
def test_the_walk_goes_on_where_it_stopped_and_keeps_to_its_budget(replica, layout, entry):
    replica.configure(verify={"rolling_rows": 100}, hash_secret="a secret that is long enough to be used")
    numbered(replica, 250, f"{layout}, note VARCHAR2(20)", **entry)
    replica.commit("UPDATE t SET note = 'new' WHERE id = 1")
    replica.sync()
    alter(replica, "t", "DELETE WHERE note = 'n240'")

    rounds = []
    for _ in range(3):
        replica.configure()
        rounds.append(roll(replica))

    assert [it.differences for it in rounds] == ["", "", "1 missing"]
    assert max(it.rows for it in rounds) <= 100
    assert sum(it.rows for it in rounds) >= 250
    assert len(replica.rows("t")) == 250


def test_tables_take_turns_however_many_and_large_they_are(replica):
    for number, rows in enumerate([500, *[1] * 11]):
        replica.commit(
            f"CREATE TABLE t{number:02} (id NUMBER(9) PRIMARY KEY)",
            f"INSERT INTO t{number:02} SELECT LEVEL FROM dual CONNECT BY LEVEL <= {rows}",
        )
    replica.configure(verify={"rolling_rows": 100})
    replica.sync()

    visited = []
    for _ in range(3):
        replica.oracle.counters.rows_read.clear()
        assert roll(replica).rows <= 100
        visited.append({it for it, rows in replica.oracle.counters.rows_read.items() if rows and it.startswith("APP.")})

    assert [len(it) for it in visited] == [1, 10, 2]
    assert len(set.union(*visited)) == 12


def test_a_round_is_due_only_after_a_rest_and_within_the_heavy_hours(orders):
    assert [is_due(orders, minutes) for minutes in (0, 9, 2)] == [False, False, True]

    later = datetime.now(UTC) + timedelta(hours=3)
    orders.configure(source={"heavy_hours": [f"{later:%H}:00-{later:%H}:30 UTC"]})
    assert not is_due(orders)
    assert roll(orders).rows == 0
    orders.configure(source={"heavy_hours": []}, verify={"rolling_rows": 0})
    assert not is_due(orders)
    orders.configure(verify={"rolling_rows": 10})
    set_holds(orders.pipeline.state, orders.pipeline.locks, [orders.route("orders")], AT_ONCE)
    assert not is_due(orders)
    set_holds(orders.pipeline.state, orders.pipeline.locks, [orders.route("orders")], None)
    assert roll(orders).rows == 2
    assert not is_due(orders)
    assert is_due(orders, -3 * 24 * 60), "the clock has been set back"


def test_a_commit_that_appears_late_is_no_difference(orders, monkeypatch):
    monkeypatch.setattr(late_commits, "DUE_SECONDS", float("inf"))
    commit_late(orders, "INSERT INTO orders VALUES (3, 'late')")
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()
    other = orders.oracle.session()
    orders.oracle.before_statement = lambda _, sql: other.execute(RELEASE) if "STANDARD_HASH" in sql else None

    assert not roll(orders).differences

    assert heals(orders, "orders") == {"replay": 1}
    orders.assert_equal("orders")


def test_a_difference_that_no_mend_removes_is_not_left_green(orders):
    def damage(_, sql):
        if "STANDARD_HASH" in sql:
            clone = f"{orders.database}._redoline_check_{orders.route('orders').id}"
            orders.client.execute(f"TRUNCATE TABLE {clone}")

    orders.oracle.before_statement = damage
    roll(orders)

    assert (orders.status("orders").state, owed(orders)) == ("repairing", ["orders"])


def test_a_difference_whose_mend_is_refused_is_not_left_green(orders):
    def refuse(sql, run):
        if sql.startswith("INSERT") and "`orders`" in sql.partition("(")[0]:
            raise ClickHouseFault(497, "Not enough privileges.")
        run()

    alter(orders, "orders", "DELETE WHERE id = 1")
    orders.clickhouse.around_query = refuse
    roll(orders)

    assert (orders.status("orders").state, owed(orders)) == ("repairing", ["orders"])


def test_a_table_that_cannot_be_compared_holds_up_no_other(orders):
    orders.commit("CREATE TABLE a (id NUMBER(9) PRIMARY KEY)")
    orders.sync()
    alter(orders, "orders", "DELETE WHERE id = 1")
    orders.commit("""BEGIN sandbox.fail_next(1555, '"A" AS OF'); END;""")

    assert roll(orders).differences == "1 missing"
    assert orders.status("a").problem is None


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("NUMBER", "LEVEL / 4"),
        ("CHAR(9)", "'k' || LEVEL"),
        ("NVARCHAR2(9)", "'東' || LEVEL"),
        ("RAW(4)", "HEXTORAW(TO_CHAR(LEVEL + 10))"),
        ("TIMESTAMP(3)", "TIMESTAMP '2026-01-01 00:00:00.5' + NUMTODSINTERVAL(LEVEL, 'DAY')"),
    ],
)
def test_keys_of_any_type_filters_masks_and_lobs_raise_no_alarm(replica, kind, value):
    layout = f"id {kind} PRIMARY KEY, n NUMBER(9), secret VARCHAR2(9), doc CLOB"
    numbered(
        replica, 20, layout, f"{value}, LEVEL, 's', 'text'", filter="n < 15", columns={"secret": {"mask": "blank"}}
    )
    replica.commit("UPDATE t SET n = n + 10 WHERE n < 8", "DELETE FROM t WHERE n = 9")
    replica.sync()

    found = roll(replica)

    assert (found.differences, heals(replica)) == ("", {})
    assert found.rows > len(replica.rows("t")), "the recent keys were compared as well as the whole table"


def test_a_key_that_begins_with_a_column_of_rowids_is_walked(replica):
    numbered(replica, 30)
    replica.commit(
        "CREATE TABLE log (place ROWID, id NUMBER(9), PRIMARY KEY (place, id))",
        "INSERT INTO log SELECT ROWID, id FROM t",
    )
    replica.configure(tables=["APP.LOG"], verify={"rolling_rows": 12})
    replica.sync()
    alter(replica, "log", "DELETE WHERE id = 28")

    assert [roll(replica).differences for _ in range(3)] == ["", "", "1 missing"]
