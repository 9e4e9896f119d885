"""Until a reload is swapped in, readers see the old table, and it goes on taking changes."""

import math
import time
from datetime import UTC, datetime

import pytest

from redoline.discovery.manifest import discover
from redoline.operations.loading import load
from redoline.operations.loading.planning import plan_load
from redoline.runtime import late_commits
from redoline.state.due_loads import not_loaded
from tests.ddl.checks import alter
from tests.engines.copies import ITEMS, VARIANTS, insert
from tests.healing.test_whole_transactions import RELEASE, commit_late
from tests.values.support import KEY_ONLY_LOGGING

OLD_COLUMNS = "SELECT id, note FROM {db}.replacing_current"
HISTORY = "SELECT id, _operation FROM {db}.append WHERE _operation IN ('insert', 'update', 'delete') AND id > 6"


def begin_reloads(copies, *, afresh=True):
    """Plan them and read no row, as outside the heavy hours."""
    pipeline = copies.replica.pipeline
    routes = discover(pipeline).routes
    for route in routes if afresh else not_loaded(pipeline.state, routes):
        plan_load(pipeline, route, afresh=afresh)


def assert_fresh(copies):
    asked_at = datetime.now(UTC)
    copies.replica.catch_up()
    found = {name: (it.state, it.problem, it.fresh_as_of > asked_at) for name, it in copies.statuses().items()}
    assert found == dict.fromkeys(found, ("loading", None, True))


def test_every_engine_follows_the_redo_until_the_swap(copies):
    copies.start()
    for id in (7, 8):  # the second reload replaces one that never ended
        begin_reloads(copies)
        copies.commit(insert(id), f"DELETE FROM items WHERE id = {id - 6}", "UPDATE items SET amount = amount + 1")
        assert_fresh(copies)
        copies.assert_rows(copies.routes)

    copies.sync()
    copies.assert_exact()
    copies.assert_tidy()
    assert sorted(copies.query(HISTORY)) == [(7, "insert"), (7, "update"), (7, "update"), (8, "insert"), (8, "update")]
    assert sorted(copies.query("SELECT id FROM {db}.soft FINAL WHERE _deleted")) == [(1,), (2,)]


def test_a_column_that_needs_a_reload_is_left_out_meanwhile(copies):
    copies.start([it for it in VARIANTS if it not in ("summing", "aggregating")])  # a rollup needs no new column
    with copies.writer() as step:
        for id, column in ((7, "made"), (8, "seen")):
            copies.commit(alter(f"ADD {column} DATE DEFAULT SYSDATE"))
            copies.commit(
                f"INSERT INTO items (id, note) VALUES ({id}, 'late')", f"DELETE FROM items WHERE id = {id - 6}"
            )
            for _ in range(6):
                step()
                begin_reloads(copies, afresh=False)
    assert_fresh(copies)
    assert sorted(copies.query(OLD_COLUMNS)) == [*((id, "new") for id in range(3, 7)), (7, "late"), (8, "late")]
    assert sorted(copies.query("SELECT id FROM {db}.collapsing_current")) == [(id,) for id in range(3, 9)]

    copies.sync()
    assert set(copies.states().values()) == {"live"}
    copies.replica.assert_equal("items", "replacing")
    assert sorted(copies.query(HISTORY)) == [(7, "insert"), (8, "insert")]


def test_a_truncate_reaches_the_old_table(copies):
    copies.start(["replacing"])
    begin_reloads(copies)
    copies.commit("TRUNCATE TABLE items", insert(7))
    with copies.writer() as step:
        for _ in range(6):
            step()

    assert copies.query(OLD_COLUMNS) == [(7, "new")]


@pytest.mark.parametrize("change", ["mask", "secret", "rename"])
def test_the_old_table_is_frozen_where_following_would_be_wrong(copies, change):
    copies.replica.configure(hash_secret="the first of two secrets")
    copies.start(["replacing"], columns={"grp": {"mask": "hash"}})
    if change == "mask":
        copies.configure(["replacing"], columns={"grp": {"mask": "hash"}, "note": {"mask": "hash"}})
    elif change == "secret":
        copies.replica.configure(hash_secret="the second of two secrets")
    else:
        copies.commit(alter("RENAME COLUMN note TO remark"))
    begin_reloads(copies)
    copies.commit(insert(7))
    with copies.writer() as step:
        for _ in range(4):
            step()

    assert len(copies.query(OLD_COLUMNS)) == 6
    assert "takes no changes until its reload has ended" in copies.statuses()["replacing"].problem
    copies.sync()
    assert copies.query("SELECT count() FROM {db}.replacing_current") == [(7,)]
    assert copies.statuses()["replacing"].problem is None


def test_a_load_that_waits_does_not_keep_another_table_frozen(orders, monkeypatch):
    def wait(pipeline, meanwhile):
        monkeypatch.undo()
        orders.commit("ALTER TABLE orders ADD made DATE DEFAULT SYSDATE", "DELETE FROM orders WHERE id = 1")
        for _ in range(2):
            orders.catch_up()
            meanwhile()
        seen.extend(orders.rows("orders"))

    seen = []
    orders.commit(ITEMS)
    monkeypatch.setattr(load, "await_heavy_hours", wait)
    orders.load()

    assert seen == [(2, "paid")]


def test_the_two_tables_of_a_history_do_not_refuse_each_others_statements(copies):
    def take_long(sql, run):
        if "NOT IN (SELECT _commit_scn, _position" in sql:
            time.sleep(0.4)
        run()

    copies.start(["append"])
    begin_reloads(copies)
    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = take_long
    with copies.writer() as step:
        step()

    (cursor,) = copies.replica.pipeline.state.cursors().values()
    assert [(it.slowed, it.changes) for it in (cursor, cursor.shown)] == [(None, 1)] * 2


def test_a_history_is_not_swapped_while_its_old_table_replays_a_late_commit(copies, monkeypatch):
    monkeypatch.setattr(late_commits, "DUE_SECONDS", math.inf)
    copies.start(["append"])
    commit_late(copies.replica, insert(7))
    copies.commit(insert(8))
    copies.sync()
    begin_reloads(copies)
    copies.replica.load()
    copies.replica.app.execute(RELEASE)
    monkeypatch.setattr(late_commits, "DUE_SECONDS", 0)
    with copies.writer() as step:
        for _ in range(4):
            step()

    assert copies.states() == {"append": "live"}
    assert sorted(copies.query(HISTORY)) == [(7, "insert"), (8, "insert")]


def test_a_pattern_that_hides_none_of_its_columns_does_not_freeze_the_old_table(orders):
    plan_load(orders.pipeline, orders.route("orders"), afresh=True)
    orders.configure(tables=["APP.ORDERS", {"source": "APP.%", "exclude_columns": ["salary"]}])
    orders.commit("CREATE TABLE staff (id NUMBER(9) PRIMARY KEY, salary NUMBER(9))", "DELETE FROM orders WHERE id = 1")
    discover(orders.pipeline)
    orders.catch_up()

    assert (orders.status("orders").problem, orders.rows("orders")) == (None, [(2, "paid")])


@pytest.mark.parametrize("is_read_first", [True, False], ids=["rows read first", "changes written first"])
def test_a_history_tells_inserts_from_updates_whenever_its_rows_are_read(copies, is_read_first):
    copies.commit(*KEY_ONLY_LOGGING)
    copies.start(["audited"])
    begin_reloads(copies)
    copies.commit(insert(7), "UPDATE items SET note = 'later' WHERE id = 1", "UPDATE items SET id = 8 WHERE id = 2")
    (copies.replica.load if is_read_first else copies.replica.catch_up)()
    copies.sync()

    copies.assert_exact()
    changes = copies.query("SELECT id, _operation, _before_note FROM {db}.audited WHERE _operation != 'load'")
    assert sorted(changes) == [(1, "update", "new"), (2, "delete", "new"), (7, "insert", None), (8, "insert", None)]


def test_an_insert_during_a_reload_stays_one_when_the_undo_is_gone(copies):
    copies.commit(*KEY_ONLY_LOGGING)
    copies.start(["append"])
    begin_reloads(copies)
    copies.commit(insert(7), "UPDATE items SET note = 'later' WHERE id = 1")
    copies.replica.load()
    copies.replica.app.execute("BEGIN sandbox.expire_undo; END;")
    copies.sync()

    assert copies.query(HISTORY) == [(7, "insert")]
