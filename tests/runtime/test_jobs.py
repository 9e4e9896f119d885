"""What the coordinator makes of jobs that end late or fail, and of steps that fail beside them."""

import gc
from contextlib import closing
from itertools import count

import pytest

from redoline.core import background
from redoline.core.errors import TransientError
from redoline.destinations.clickhouse.engines import merge
from redoline.runtime import waiting
from redoline.runtime.coordinator import Coordinator
from redoline.runtime.writing import Flushes
from redoline.state.holds import AT_ONCE, set_holds
from redoline.state.records import Command
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.engines.copies import insert
from tests.simulation.seeded_jobs import SeededJobs

BEAT = "BEGIN sandbox.heartbeat; END;"


@pytest.fixture
def oracle_options():
    return {"anomaly_rate": 0}


def commit(replica, statement):
    """The next step will see it, since Oracle has written later redo."""
    replica.commit(statement)
    replica.commit(BEAT)


class LateJobs(SeededJobs):
    """The jobs of the lanes in `late` end only in `finish`."""

    def __init__(self, *late):
        super().__init__(None, 1)
        self.late, self._lanes = late, {}

    def submit(self, lane, job):
        self._lanes[future := super().submit(lane, job)] = lane
        return future

    def wait(self, jobs, seconds=None):
        super().wait([it for it in jobs if seconds is None or self._lanes[it] not in self.late])

    def finish(self):
        super().wait(self._waiting)


def assert_all_is_watched_for_late_commits(copies, after_scn):
    last = copies.replica.pipeline.state.last_step()
    reached = after_scn
    for it in sorted(last.recent_commits.ranges, key=lambda it: it.after_scn):
        reached = max(reached, it.end_scn) if it.after_scn <= reached else reached
    assert reached >= max(it.position.scn for it in last.tables.values()) > after_scn


def test_a_catch_up_pass_that_ends_late_leaves_the_later_windows_watched(copies):
    copies.start(["replacing", "merge"])
    pipeline, behind = copies.replica.pipeline, [copies.replica.route("merge")]
    set_holds(pipeline.state, pipeline.locks, behind, AT_ONCE)
    copies.commit(insert(7))
    copies.sync()
    set_holds(pipeline.state, pipeline.locks, behind, None)

    def watched():
        return {(it.after_scn, it.end_scn) for it in pipeline.state.last_step().recent_commits.ranges}

    with closing(Coordinator(pipeline, copies.replica.sinks, jobs := LateJobs("read"))) as coordinator:
        for id in (8, 9, 10):
            commit(copies, insert(id))
            coordinator.step()
        assert coordinator.has_work_under_way
        before = watched()
        jobs.finish()
        coordinator.step()

    assert len(before) >= 3
    assert watched() > before


def test_a_window_stays_watched_if_its_step_fails_after_reading_it(copies, monkeypatch):
    def fail_once(*_, **__):
        monkeypatch.undo()
        copies.commit(BEAT)
        raise TransientError("no reply", remedy="")

    copies.start(["replacing"])
    first_scn = copies.statuses()["replacing"].scn
    copies.commit(insert(7))
    monkeypatch.setattr(Flushes, "start", fail_once)
    with copies.writer() as step:
        step()

    assert_all_is_watched_for_late_commits(copies, first_scn)
    copies.assert_exact()


def test_a_writer_that_winds_down_still_finishes_a_flush_that_waits_for_a_mutation(copies, monkeypatch):
    monkeypatch.setattr(merge, "PATIENCE_SECONDS", 0)
    copies.start(["mutating"])
    copies.execute("SYSTEM STOP MERGES {db}.mutating")
    commit(copies, "UPDATE items SET note = 'paid' WHERE id = 1")
    with closing(Coordinator(copies.replica.pipeline, copies.replica.sinks, jobs := LateJobs("write"))) as coordinator:
        coordinator.step()
        coordinator.wind_down()
        jobs.finish()
        copies.execute("SYSTEM START MERGES {db}.mutating")
        monkeypatch.setattr(merge, "PATIENCE_SECONDS", 60)
        for _ in range(3):
            coordinator.step()
            jobs.finish()

        assert not coordinator.has_work_under_way
    copies.assert_exact()


def test_a_load_that_catches_up_meanwhile_is_not_kept_for_ever_by_a_slow_table(copies, monkeypatch):
    def slow_and_busy(coordinator, **options):
        id = next(ids)
        assert id < 20, "it never ends"
        jobs.finish()
        commit(copies, insert(id))
        return step(coordinator, **options)

    copies.start(["replacing"])
    jobs, step, ids = LateJobs("write"), Coordinator.step, count(7)
    monkeypatch.setattr(waiting, "Coordinator", lambda *it: Coordinator(*it, jobs))
    monkeypatch.setattr(waiting, "CAPTURE_EVERY_SECONDS", 0)
    monkeypatch.setattr(Coordinator, "step", slow_and_busy)
    waiting.occasional_capture(copies.replica.pipeline, copies.replica.sinks)

    assert copies.statuses()["replacing"].changes


def test_a_command_that_keeps_failing_is_refused_although_the_flushes_succeed(copies):
    def refuse_clones(sql, run):
        if "ATTACH PARTITION" in sql:
            raise ClickHouseFault(202, "Too many simultaneous queries")
        run()

    copies.start(["replacing"])
    copies.replica.configure(retry={"first_wait_seconds": 0, "longest_wait_seconds": 0})
    state, (route,) = copies.replica.pipeline.state, copies.routes
    state.save_command(route, Command(token="mine", load_id=state.cursors()[route.id].load_id, kind="clone"))
    copies.replica.clickhouse.around_query = refuse_clones
    with copies.writer() as step:
        for id in range(7, 13):
            copies.commit(insert(id))
            step()

    assert "Too many simultaneous queries" in state.cursors()[route.id].answer.refusal.cause


def test_commands_that_follow_each_other_leave_room_for_the_flushes(copies):
    copies.start(["replacing"])
    state, (route,) = copies.replica.pipeline.state, copies.routes
    jobs, load_id, answers = LateJobs("write", "command"), state.cursors()[route.id].load_id, 0
    with closing(Coordinator(copies.replica.pipeline, copies.replica.sinks, jobs)) as coordinator:
        for id in range(7, 15):
            state.save_command(route, Command(token=str(id), load_id=load_id, kind="clone"))
            commit(copies, insert(id))
            coordinator.step()
            jobs.finish()
            answers += state.cursors()[route.id].answer is not None

    assert answers
    assert copies.statuses()["replacing"].changes >= 4


def test_a_flush_that_fails_amid_its_lookups_gives_its_session_back(replica, monkeypatch):
    def refuse_inserts(sql, run):
        if sql.startswith("INSERT") and "`t`" in sql:
            raise ClickHouseFault(252, "Too many parts")
        run()

    monkeypatch.setattr(background, "BYTES_PER_WRITE", 1)
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, body CLOB)")
    replica.sync()
    commit(replica, "INSERT INTO t VALUES (1, 'text')")
    replica.clickhouse.around_query = refuse_inserts
    gc.disable()
    try:
        with closing(Coordinator(replica.pipeline, replica.sinks)) as coordinator:
            coordinator.step()
            assert replica.status("t").state == "slowed"
            assert not coordinator._sessions._is_reserved_lent
    finally:
        gc.enable()


def test_a_target_that_is_emptied_while_a_large_window_is_read_is_noticed(copies, monkeypatch):
    def empty_the_target(_, sql):
        if "v$logmnr_contents" in sql.lower():
            copies.replica.oracle.before_statement = lambda *_: None
            copies.execute("TRUNCATE TABLE {db}.replacing")

    copies.start(["replacing"])
    copies.replica.configure(upload={"events": 1})
    commit(copies, insert(7))
    copies.replica.oracle.before_statement = empty_the_target
    copies.sync()

    assert "was emptied in ClickHouse" in copies.statuses()["replacing"].problem
