"""One table's job hangs, with real threads, while the other tables go on."""

import threading
from contextlib import closing, contextmanager

import pytest

from redoline.runtime import coordinator, dispatch, reader
from redoline.runtime.coordinator import Coordinator
from redoline.sources.logminer_source import LogMinerSource
from redoline.state.holds import AT_ONCE, set_holds
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.healing.support import SWITCH
from tests.support.processes import eventually

BEAT = "BEGIN sandbox.heartbeat; END;"


@pytest.fixture
def oracle_options():
    return {"anomaly_rate": 0}


class Scene:
    """The tables `slow` and `quick`, and one coordinator that waits for no job."""

    def __init__(self, replica):
        self.replica, self.is_stuck, self.may_go_on = replica, threading.Event(), threading.Event()
        self._ids = iter(range(1, 10**6))

    @contextmanager
    def running(self, slow_type="VARCHAR2(99)", **config):
        columns = "id NUMBER(9) PRIMARY KEY, note"
        self.replica.commit(
            f"CREATE TABLE slow ({columns} {slow_type})", f"CREATE TABLE quick ({columns} VARCHAR2(99))"
        )
        self.replica.configure(upload={"interval_seconds": 0, "threads": 1} | config.pop("upload", {}), **config)
        self.replica.sync()
        with closing(Coordinator(self.replica.pipeline, self.replica.sinks)) as self.coordinator:
            try:
                yield
                self.may_go_on.set()
                self.until(lambda: self.is_copied("slow") and not self.coordinator.has_work_under_way)
            finally:
                self.may_go_on.set()
        for table in ("slow", "quick"):
            ids = self.replica.app.execute(f"SELECT id FROM {table}")
            assert sorted(self.replica.rows(table)) == sorted((id, "note") for (id,) in ids)
            assert self.replica.status(table).state == "live"

    def hang(self):
        self.is_stuck.set()
        assert self.may_go_on.wait(120)

    def hang_inserts(self):
        def around(sql, run):
            if sql.startswith("INSERT") and "`slow`" in sql:
                self.hang()
            run()

        self.replica.clickhouse.around_query = around

    def insert(self, table, count=1, session=None):
        for _ in range(count):
            (session or self.replica.app).execute(f"INSERT INTO {table} VALUES ({next(self._ids)}, 'note')")
        self.replica.commit()

    def until(self, condition):
        def step():
            self.replica.commit(BEAT)
            self.coordinator.step(may_hold_back=True)
            return condition()

        eventually(step, seconds=60)

    def is_copied(self, table):
        return len(self.replica.rows(table)) == self.replica.app.execute(f"SELECT COUNT(*) FROM {table}")[0][0]

    def assert_quick_goes_on(self, slow_rows=1):
        """Its cursor is saved too, while the slow table's stays where it is."""
        self.until(self.is_stuck.is_set)
        stuck_at = self.replica.status("slow").scn
        for _ in range(2):
            changes = self.replica.status("quick").changes
            self.insert("slow", slow_rows)
            self.insert("quick")
            self.until(lambda changes=changes: self.replica.status("quick").changes > changes)
        assert self.is_copied("quick")
        assert self.replica.status("slow").scn == stuck_at < self.replica.status("quick").scn

    def worker(self, table):
        return self.coordinator.tasks.workers[
            self.replica.pipeline.state.cursors()[self.replica.route(table).id].load_id
        ]


@pytest.fixture
def scene(replica, monkeypatch):
    monkeypatch.setattr(coordinator, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(coordinator, "CATCH_UP_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(dispatch, "STALL_SECONDS", 2)
    monkeypatch.setattr(reader, "REJOIN_SECONDS", 0)
    return Scene(replica)


@pytest.fixture
def catch_up_passes(monkeypatch):
    passes, read = [], LogMinerSource.read

    def counted(source, session, head, request, deliver):
        passes.extend([request] if not request.may_defer else [])
        return read(source, session, head, request, deliver)

    monkeypatch.setattr(LogMinerSource, "read", counted)
    return passes


def test_a_hanging_insert_delays_no_other_table_and_its_changes_wait_in_its_queue(scene, catch_up_passes):
    with scene.running():
        scene.hang_inserts()
        scene.insert("slow")
        catch_up_passes.clear()
        scene.assert_quick_goes_on()
        assert scene.worker("slow").queue.unsent_events == 2
    assert not catch_up_passes


def test_a_hanging_lookup_delays_no_other_table(scene):
    with scene.running("CLOB"):
        scene.replica.oracle.before_statement = lambda _, sql: "AS OF SCN" in sql and '"SLOW"' in sql and scene.hang()
        scene.insert("slow")
        scene.assert_quick_goes_on()


def test_a_table_whose_queue_overflows_drops_back_and_rejoins(scene, catch_up_passes):
    with scene.running(upload={"size": "4KB"}):
        scene.hang_inserts()
        scene.insert("slow")
        catch_up_passes.clear()
        scene.assert_quick_goes_on(slow_rows=100)
        assert scene.worker("slow").queue is None
        for _ in range(4):  # so that it is no longer close to the head
            scene.until(lambda: True)
    assert catch_up_passes


def test_a_large_window_goes_on_without_a_table_whose_early_writes_stall(scene):
    with scene.running(upload={"events": 2}, source={"fetch_size": 2}):
        scene.hang_inserts()
        scene.insert("slow", 40)
        scene.assert_quick_goes_on(slow_rows=10)


def test_a_long_transaction_is_mined_again_beside_the_other_tables(scene, monkeypatch):
    read = LogMinerSource.read

    def hang_while_catching_up(source, session, head, request, deliver):
        if not request.may_defer:
            scene.hang()
        return read(source, session, head, request, deliver)

    with scene.running():
        scene.insert("slow", session=(long := scene.replica.oracle.session()))
        for _ in range(3):
            scene.replica.commit(SWITCH)
            scene.insert("quick")
            scene.until(lambda: scene.is_copied("quick") and not scene.coordinator.has_work_under_way)
        monkeypatch.setattr(LogMinerSource, "read", hang_while_catching_up)
        long.commit()
        scene.assert_quick_goes_on()


def test_one_tables_timeout_costs_no_other_its_queue(scene):
    def time_out(sql, run):
        if sql.startswith("INSERT") and "`slow`" in sql and not scene.may_go_on.is_set():
            scene.is_stuck.set()
            raise ClickHouseFault(159, "Timeout exceeded")
        run()

    with scene.running(retry={"attempts": 1000}):
        scene.replica.clickhouse.around_query = time_out
        scene.insert("slow")
        scene.assert_quick_goes_on()
        assert "Timeout exceeded" in scene.replica.status("slow").slowed


def test_a_paused_table_counts_as_writing_until_its_insert_has_ended(scene):
    with scene.running():
        pipeline, route = scene.replica.pipeline, scene.replica.route("slow")
        scene.hang_inserts()
        scene.insert("slow")
        scene.until(scene.is_stuck.is_set)
        set_holds(pipeline.state, pipeline.locks, [route], AT_ONCE)
        scene.until(lambda: True)
        assert pipeline.state.last_step().writing == (route.id,)
        scene.may_go_on.set()
        scene.until(lambda: not pipeline.state.last_step().writing)
        set_holds(pipeline.state, pipeline.locks, [route], None)


def test_a_queue_takes_windows_from_passes_that_served_different_tables(scene):
    """Only `append` needs the name of the user, and a pass mines that only while it serves such a table."""
    with scene.running("CLOB", tables=["APP.SLOW", {"source": "APP.QUICK", "engine": "append"}]):
        pipeline, route = scene.replica.pipeline, scene.replica.route("quick")
        scene.hang_inserts()
        scene.insert("slow")
        scene.until(scene.is_stuck.is_set)
        for hold in (AT_ONCE, None):
            set_holds(pipeline.state, pipeline.locks, [route], hold)
            queued = queue.unsent_events if (queue := scene.worker("slow").queue) else 0
            scene.insert("slow")
            scene.until(lambda queued=queued: (it := scene.worker("slow").queue) and it.unsent_events > queued)
