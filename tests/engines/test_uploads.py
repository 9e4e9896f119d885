"""When changes are sent, and what happens when ClickHouse cannot keep up."""

import threading
from types import SimpleNamespace

import pytest

from redoline.core import rate_limiter, retry
from redoline.destinations.clickhouse.engines import ENGINES, merge
from redoline.destinations.clickhouse.table_names import clone_table
from redoline.destinations.clickhouse.tables import stage_table
from redoline.discovery.manifest import discover
from redoline.operations.loading.planning import plan_load
from redoline.runtime import writing
from redoline.state.records import Command
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.engines.copies import ITEMS, entry, insert
from tests.support.processes import eventually
from tests.support.replica import sinks_on


class Clock:
    def __init__(self):
        self.now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("limit", [{"events": 3}, {"size": "8KB"}, {}], ids=["events", "size", "interval"])
def test_changes_wait_for_whichever_limit_comes_first(copies, monkeypatch, limit):
    monkeypatch.setattr(writing, "time", clock := Clock())
    copies.start(["replacing", "collapsing"])
    copies.replica.configure(upload={"interval_seconds": 60} | limit)

    def rows_after(*statements):
        copies.commit(*statements)
        step(may_hold_back=True)
        (rows,) = {copies.query(f"SELECT count() FROM {{db}}.{it.name}_current")[0][0] for it in copies.routes}
        return rows

    with copies.writer() as step:
        assert rows_after(insert(7)) == 7
        flushed = copies.statuses()["collapsing"].scn
        assert (rows_after(insert(8)), rows_after(insert(9))) == (7, 7)
        assert copies.statuses()["collapsing"].scn == flushed
        if not limit:
            clock.sleep(60)
        rows_after(*map(insert, range(10, 200 if "size" in limit else 11)))

    copies.assert_exact()


def test_changes_that_were_held_back_survive_the_window_and_the_writer(copies):
    copies.start(["replacing", "append"])
    copies.replica.configure(upload={"interval_seconds": 3600}, capture={"spill_after": "2KB"})
    for is_flushed in (True, False):
        with copies.writer() as step:
            for _ in range(3):
                copies.commit("UPDATE items SET id = id + 1")
                step(may_hold_back=True)
            if is_flushed:
                step()
                copies.assert_exact()
    copies.sync()

    copies.assert_exact()
    assert copies.query("SELECT count() FROM {db}.append WHERE _operation = 'update'") == [(36,)]


def test_inserts_a_second_are_capped_over_all_tables(copies, monkeypatch):
    monkeypatch.setattr(rate_limiter, "time", clock := Clock())
    copies.start(["replacing", "merge", "summing"])
    copies.replica.configure(upload={"inserts_per_second": 2})
    copies.commit(insert(7))
    with copies.replica.pipeline.clickhouse() as client, copies.writer(sinks_on(client)) as step:
        step()

    copies.assert_exact()
    assert clock.now == 2  # six inserts: two at once, two after a second and two after another


def test_tables_are_written_side_by_side(copies):
    copies.start(["replacing", "soft"])
    both = threading.Barrier(2)

    def wait_for_the_other(sql, run):
        if sql.startswith("INSERT"):
            both.wait(30)
        run()

    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = wait_for_the_other
    copies.sync()

    assert not both.broken
    copies.assert_exact()


def test_too_many_parts_slow_only_their_tables_and_only_for_a_while(copies):
    copies.start(ENGINES, settings={"parts_to_throw_insert": 1})
    copies.replica.configure(tables=[*copies.replica.config["tables"], entry("soft")])
    copies.sync()
    copies.commit(insert(7), "UPDATE items SET grp = 'c' WHERE id = 1")

    with copies.writer() as step:
        for _ in range(copies.replica.pipeline.config.retry.attempts + 1):
            step()
        assert copies.states() == dict.fromkeys(ENGINES, "slowed") | {"soft": "live"}
        assert "TOO_MANY_PARTS" in copies.statuses()["summing"].slowed
        copies.assert_exact(["soft"])
        for name in ENGINES:
            copies.execute(f"ALTER TABLE {{db}}.{name} RESET SETTING parts_to_throw_insert")
        while step() or "slowed" in copies.states().values():
            pass

    copies.assert_exact()
    copies.assert_tidy()


def test_a_load_waits_for_merges_for_longer_than_it_retries_an_error(copies, monkeypatch):
    copies.commit(ITEMS, *map(insert, range(40)))
    copies.configure(["replacing"], settings={"parts_to_throw_insert": 2})
    copies.replica.configure(load={"piece_size": 500})
    (route,) = discover(copies.replica.pipeline).routes
    stage = stage_table(route, plan_load(copies.replica.pipeline, route).load_id).sql
    copies.execute(f"SYSTEM STOP MERGES {stage}")
    waits = []

    def warning(_, cause, seconds):
        waits.append(cause)
        if len(waits) > copies.replica.pipeline.config.retry.attempts:
            copies.execute(f"SYSTEM START MERGES {stage}")
            copies.execute(f"OPTIMIZE TABLE {stage} FINAL")

    monkeypatch.setattr(retry, "log", SimpleNamespace(warning=warning))
    copies.sync()

    assert len(waits) > 4
    assert all("TOO_MANY_PARTS" in it for it in waits)
    copies.assert_exact()


def test_a_table_that_takes_too_much_memory_stops_no_other(copies, monkeypatch):
    copies.start(["collapsing", "merge", "replacing"])
    plan_load(copies.replica.pipeline, copies.replica.route("merge"), afresh=True)
    copies.replica.load()

    def refuse(sql, run):
        if sql.startswith("INSERT") and " SELECT " in sql:
            raise ClickHouseFault(241, "Memory limit exceeded")
        run()

    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = refuse
    with copies.writer() as step:
        eventually(lambda: step() is not None and copies.states()["merge"] == "paused", seconds=40)

    assert copies.states() == {"collapsing": "slowed", "merge": "paused", "replacing": "live"}
    copies.assert_exact(["replacing"])


@pytest.mark.parametrize("is_ours", [False, True], ids=["a user's mutation", "our own"])
def test_a_mutation_that_does_not_end_slows_only_its_table(copies, monkeypatch, is_ours):
    monkeypatch.setattr(merge, "PATIENCE_SECONDS", 0.1)
    copies.start(["mutating", "replacing"])
    copies.execute("SYSTEM STOP MERGES {db}.mutating")
    if not is_ours:
        copies.execute("ALTER TABLE {db}.mutating DELETE WHERE id = 99 SETTINGS mutations_sync = 0")

    with copies.writer() as step:
        for id in (1, 2):
            copies.commit(f"UPDATE items SET note = 'paid' WHERE id = {id}")
            step()
            assert copies.states() == {"mutating": "slowed", "replacing": "live"}
            copies.assert_exact(["replacing"])
        if is_ours:
            copies.execute("KILL MUTATION WHERE database = '{db}'")
        copies.execute("SYSTEM START MERGES {db}.mutating")
        while step() or "slowed" in copies.states().values():
            pass

    copies.assert_exact()
    copies.assert_tidy()


def test_a_table_whose_every_mutation_outlasts_a_step_still_moves_on_and_is_counted(copies, monkeypatch):
    monkeypatch.setattr(merge, "PATIENCE_SECONDS", 0)
    copies.start(["mutating", "replacing"])
    state, route = copies.replica.pipeline.state, copies.replica.route("mutating")
    state.save_command(route, request := Command(token="mine", load_id=state.cursors()[route.id].load_id, kind="clone"))

    with copies.writer() as step:
        copies.execute("SYSTEM STOP MERGES {db}.mutating")
        copies.commit("UPDATE items SET note = 'first'")
        step()
        assert not state.cursors()[route.id].answers(request)
        copies.execute("SYSTEM START MERGES {db}.mutating")
        eventually(lambda: not copies.query("SELECT 1 FROM system.mutations WHERE database = '{db}' AND NOT is_done"))
        copies.commit("UPDATE items SET note = 'second'")
        step()
        step()

    assert state.cursors()[route.id].answers(request)
    assert copies.query(f"SELECT note, count() FROM {clone_table(route).sql} GROUP BY note") == [("first", 6)]
