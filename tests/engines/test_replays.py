"""Any write may be cut short, and its changes may then come again with other bounds."""

import threading
from collections import Counter
from contextlib import closing, suppress
from itertools import count
from types import SimpleNamespace

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.runtime import coordinator
from redoline.state.records import CHUNKS
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.engines.copies import ITEMS, VARIANTS, insert
from tests.support.faults import Faults, FaultyClient, Killed

PARTITIONED = {"partition_by": "ifNull(grp, '')"}


def change_six_rows(copies):
    """Eight changes in two logs. They move rows between groups, and take away groups' least values."""
    first = int(copies.replica.app.execute("SELECT MIN(id) FROM items")[0][0])
    copies.commit(
        f"DELETE FROM items WHERE id = {first}",
        f"UPDATE items SET grp = NVL2(grp, NULL, 'a'), note = NULL WHERE id IN ({first + 1}, {first + 2})",
        f"UPDATE items SET amount = amount + 10, note = 'v{first}' WHERE id = {first + 3}",
    )
    copies.commit("ALTER SYSTEM SWITCH LOGFILE")
    copies.commit(
        f"UPDATE items SET grp = 'b' WHERE id = {first + 1}",
        f"UPDATE items SET id = id + 1 WHERE id >= {first + 4}",
        insert(first + 4),
    )


def assert_each_change_is_kept_once(copies, changes):
    assert copies.query("SELECT count() FROM {db}.append WHERE _operation != 'load'") == [(changes,)]
    assert copies.query("SELECT sum(_sign) FROM {db}.collapsing GROUP BY id HAVING sum(_sign) NOT IN (0, 1)") == []


@pytest.mark.parametrize("oracle_options", [{"anomaly_rate": 0}])  # a step that begins a heal writes nothing
def test_a_kill_at_every_point_of_a_flush_is_made_good_by_a_replay_with_other_bounds(copies):
    copies.start([name for name in VARIANTS if name != "audited"], **PARTITIONED)
    replica, changes = copies.replica, 0
    # Each target has its own fuse and thread, so that all of them die at their n-th point in one run.
    faults = {name: Faults() for name in VARIANTS}
    clients = {name: FaultyClient(replica.client.config, it) for name, it in faults.items()}
    sink = SimpleNamespace(engine_for=lambda it: ENGINES[it.route.engine](clients[it.route.name], it))

    for point in count(1):
        replica.configure(upload={"threads": len(VARIANTS)}, capture={"window_size": "1GB"})
        for it in faults.values():
            it.arm(point, Killed())
        change_six_rows(copies)
        changes += 8
        with suppress(Killed), copies.writer(dict.fromkeys(ENGINES, sink)) as step:
            step()
        if not any(it.has_struck for it in faults.values()):
            break
        if point % 2:
            copies.commit("UPDATE items SET grp = NVL2(grp, NULL, 'b')")
            changes += 6
        else:
            replica.configure(capture={"window_size": 1})
        copies.sync()
        copies.assert_exact()
        assert_each_change_is_kept_once(copies, changes)

    assert point > 10
    copies.merge_parts()
    copies.assert_exact()
    copies.assert_tidy()


def test_a_lost_reply_to_every_write_of_a_flush_doubles_nothing(copies):
    copies.start(ENGINES, **PARTITIONED)
    copies.replica.configure(upload={"threads": len(VARIANTS)})
    marks = {it.name: (it.id, f"`{it.name}`") for it in copies.routes}

    def lose_replies(sql, run):
        run()
        if not sql.startswith(("SELECT", "CHECK GRANT")):
            name = next(name for name, its in marks.items() if any(it in sql for it in its))
            writes[name] += 1
            if writes[name] == nth:
                raise ConnectionError

    for nth in count(1):
        writes = Counter()
        change_six_rows(copies)
        copies.replica.clickhouse.around_query = lose_replies
        copies.sync()
        copies.replica.clickhouse.around_query = None
        copies.assert_exact()
        assert_each_change_is_kept_once(copies, 8 * nth)
        if max(writes.values()) < nth:
            break

    assert nth > 4
    copies.assert_tidy()


def test_cursors_that_are_restored_from_a_backup_replay_harmlessly(copies):
    copies.start([*ENGINES, "soft"], **PARTITIONED)
    backup = dict(copies.replica.storage)
    for _ in range(2):
        change_six_rows(copies)
        copies.sync()
    copies.merge_parts()

    copies.replica.storage.update(backup)
    copies.replica.configure(capture={"window_size": 1})
    copies.sync()

    copies.assert_exact()
    assert_each_change_is_kept_once(copies, 16)


def test_a_backup_from_the_middle_of_a_load_cannot_unbalance_a_rollup(copies):
    copies.commit(ITEMS, insert(1))
    copies.configure([name for name, it in ENGINES.items() if it.keeps_stage])
    for route in discover(copies.replica.pipeline).routes:
        plan_load(copies.replica.pipeline, route)
    backup = dict(copies.replica.storage)
    copies.sync()
    copies.commit(insert(2))

    copies.replica.storage.clear()
    copies.replica.storage.update(backup)
    copies.sync()

    copies.assert_exact()


def test_changes_during_a_load_and_a_backfill_after_it_double_nothing(copies):
    copies.commit(ITEMS, *map(insert, range(1, 7)))
    copies.configure(**PARTITIONED)
    pipeline = copies.replica.pipeline
    plans = [plan_load(pipeline, route) for route in discover(pipeline).routes]

    def load():
        for plan in plans:
            ChunkLoad(pipeline, plan, range(CHUNKS)).write_to(copies.replica.sinks[plan.target.route.engine])

    change_six_rows(copies)
    copies.replica.catch_up()
    load()
    change_six_rows(copies)
    copies.sync()
    copies.assert_exact()
    load()
    copies.sync()

    copies.assert_exact()
    assert_each_change_is_kept_once(copies, 16)
    copies.assert_tidy()


def test_a_dead_writers_statement_must_end_before_its_table_is_written_again(copies):
    copies.start(["summing", "collapsing"])
    may_end, has_begun = threading.Event(), threading.Event()
    server = copies.replica.clickhouse

    def stall(sql, run):
        if sql.startswith("INSERT") and "`summing` (" in sql and not has_begun.is_set():
            has_begun.set()
            may_end.wait(60)
        run()

    class Dying(type(copies.replica.client)):
        def insert_select(self, table, *arguments, **options):
            orphans.append(threading.Thread(target=super().insert_select, args=(table, *arguments), kwargs=options))
            orphans[-1].start()
            has_begun.wait(60)
            raise Killed

    orphans, sinks = [], dict(copies.replica.sinks)
    server.around_query = stall
    copies.commit(insert(7))
    with closing(Dying(copies.replica.client.config)) as client:
        sinks["summing"] = SimpleNamespace(engine_for=lambda target: ENGINES["summing"](client, target))
        with suppress(Killed), copies.writer(sinks) as step:
            step()
    try:
        with copies.writer() as step:
            step()
        assert copies.states() == {"summing": "slowed", "collapsing": "live"}
        assert "is already running" in copies.statuses()["summing"].slowed
    finally:
        may_end.set()
        orphans[0].join()
    copies.sync()

    copies.assert_exact()
    copies.assert_tidy()


def test_a_turn_that_clickhouse_frees_just_after_its_reply_slows_nothing(copies):
    copies.start(["summing"])

    def refuse_once(sql, run):
        if sql.startswith("INSERT") and " SELECT " in sql:
            copies.replica.clickhouse.around_query = None
            raise ClickHouseFault(216, "already running")
        run()

    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = refuse_once
    with copies.writer() as step:
        step()

    assert copies.replica.clickhouse.around_query is None
    copies.assert_exact()


def test_other_tables_flow_while_one_is_being_built(copies, monkeypatch):
    copies.start(["merge", "collapsing"])
    monkeypatch.setattr(coordinator, "WAIT_SECONDS", 0.1)
    plan_load(copies.replica.pipeline, copies.replica.route("merge"), afresh=True)
    copies.replica.load()
    may_end = threading.Event()

    def stall(sql, run):
        if sql.startswith("INSERT") and "_redoline_next" in sql:
            may_end.wait(60)
        run()

    copies.replica.clickhouse.around_query = stall
    with copies.writer() as step:
        try:
            step()
            copies.commit(insert(7), "DELETE FROM items WHERE id = 1")
            assert step()
            copies.assert_exact(["collapsing"])
            assert copies.states()["merge"] == "catching up"
            assert copies.query("SELECT count(), min(id) FROM {db}.merge_current") == [(6, 1)]
        finally:
            may_end.set()
        while step() or copies.states()["merge"] != "live":
            pass

    copies.assert_exact()
    copies.assert_tidy()
