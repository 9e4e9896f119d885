"""The machine that runs Redoline has a clock that was ahead, or a disk that is full."""

import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, SensorInstigatorData
from dagster._core.test_utils import freeze_time
from dagster._daemon.sensor import get_elapsed

from dagster_redoline.cli import ui
from dagster_redoline.health.reporting import report_health
from dagster_redoline.jobs import Jobs
from dagster_redoline.resources import Progress
from dagster_redoline.run_requests import RunRequests
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.discovery.manifest import discover
from redoline.operations import rate_limit
from redoline.operations.health.examine import examine, noting_halt
from redoline.operations.health.records import standing_halt
from redoline.operations.transfers.poll import due_for_poll
from redoline.state.holds import AT_ONCE, set_holds
from tests.support.processes import COMMAND, free_port, redoline

AHEAD = timedelta(days=3)
ORDERS = ("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (1)")


@contextmanager
def clock_ahead():
    """For the product and Dagster alone. The servers' clocks are right."""

    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + AHEAD

    later = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + AHEAD.total_seconds()})
    with pytest.MonkeyPatch.context() as patch, freeze_time(Later.now(UTC)):
        for name, module in list(sys.modules.items()):
            for attribute, real, wrong in (("time", time, later), ("datetime", datetime, Later)):
                if name.startswith(("redoline.", "dagster_redoline.")) and getattr(module, attribute, None) is real:
                    patch.setattr(module, attribute, wrong)
        yield


def halt(pipeline):
    with pytest.raises(ZeroDivisionError), noting_halt(pipeline):
        raise ZeroDivisionError


def test_sync_works_after_a_first_run_with_the_clock_ahead(replica):
    replica.commit(*ORDERS)
    with open_instance(replica.directory / ".redoline") as instance:
        replica.pipeline = pipeline = open_pipeline(instance, replica.path)
        with clock_ahead():
            assert Jobs(instance, pipeline, Progress()).sync() == []
            report_health(instance, pipeline)
        replica.commit("INSERT INTO orders VALUES (2)")

        assert Jobs(instance, pipeline, Progress()).sync() == []
    replica.assert_equal("orders")


def test_times_in_the_future_hide_no_trouble_and_keep_none_alive(orders):
    pipeline, route = orders.pipeline, orders.route("orders")
    with clock_ahead():
        orders.sync()
        examine(pipeline)
    set_holds(pipeline.state, pipeline.locks, [route], AT_ONCE)
    halt(pipeline)

    assert examine(pipeline)[0].tables[route.id]["lag"].level == "unknown"
    assert orders.query("SELECT state FROM {db}.redoline_status_current") == [("paused",)]
    assert standing_halt(pipeline.state)

    set_holds(pipeline.state, pipeline.locks, [route], None)
    with clock_ahead():
        halt(pipeline)
    orders.sync()
    assert (standing_halt(pipeline.state), examine(pipeline)[0].tables[route.id]["lag"].level) == (None, "ok")


def test_times_in_the_future_put_no_work_off(replica, monkeypatch):
    def owed():
        return [it.job_name for it in RunRequests(instance, pipeline, pipeline.state.routes(), ())]

    replica.commit(*ORDERS)
    replica.configure(
        tables=["APP.ORDERS", {"source": "APP.ORDERS", "target": "polled", "mode": "poll"}],
        source={"rows_per_second": 1000},
        schedule={"every_minutes": 5},
    )
    pipeline, sleeps = replica.pipeline, []
    with dg.DagsterInstance.ephemeral() as instance:
        with clock_ahead():
            replica.sync()
            replica.poll()
            for it in list(RunRequests(instance, pipeline, discover(pipeline).routes, ())):
                instance.add_run(dg.DagsterRun(it.job_name, tags=it.tags, status=dg.DagsterRunStatus.FAILURE))
        records = instance.get_run_records
        later = dict.fromkeys(("create_timestamp", "update_timestamp"), datetime.now(UTC) + AHEAD)
        monkeypatch.setattr(
            instance, "get_run_records", lambda *a, **k: [it._replace(**later) for it in records(*a, **k)]
        )
        assert "redoline_capture" in owed()
    assert len(due_for_poll(pipeline, by_the_clock=True)) == 1
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(time=time.time, sleep=sleeps.append))
    rate_limit.limit_rate(pipeline, 1000, 0)
    assert sleeps[0] <= 1


def test_up_wakes_a_sensor_whose_last_tick_is_in_the_future(replica, monkeypatch):
    replica.commit(*ORDERS)
    replica.configure(health={"metrics_port": 0})
    origin = RemoteInstigatorOrigin(
        RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "it"), "redoline_sensor"
    )
    data = SensorInstigatorData(last_tick_timestamp=time.time() + AHEAD.total_seconds(), cursor="kept")
    monkeypatch.setattr(ui.DagsterUi, "start", lambda _: None)
    with open_instance(replica.directory / ".redoline") as instance:
        instance.add_instigator_state(InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.RUNNING, data))
        with ui.dagster_ui(replica.path, free_port()):
            (state,) = instance.all_instigator_state()

    assert (get_elapsed(state), state.instigator_data.cursor) == (None, "kept")


def test_a_full_home_is_named_and_costs_no_change(replica):
    replica.commit(*ORDERS)
    for room in (1000, 40_000, 300_000):  # bytes that a file may have

        def limit_files(room=room):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        replica.commit(f"INSERT INTO orders VALUES ({room})")
        full = subprocess.run(
            [*COMMAND, "sync"], cwd=replica.directory, capture_output=True, text=True, preexec_fn=limit_files
        )
        assert (full.returncode, "Traceback" in full.stderr, "Free space" in full.stderr) == (1, False, True), (
            full.stderr
        )

        done = redoline("sync", cwd=replica.directory)
        assert done.returncode == 0, done.stderr
        replica.assert_equal("orders")
