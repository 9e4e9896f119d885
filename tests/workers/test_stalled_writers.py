"""A writer that makes no progress is replaced, a busy one is not, and whoever waits says what for."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import closing

import dagster as dg
import psutil
import pytest

from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core import retry
from redoline.core.errors import LeaseLostError
from redoline.runtime.waiting import follow, waiter
from redoline.sources.oracle.session import FIRST_SECONDS
from redoline.state.locks import WRITER_LOCK, FileLocks
from redoline.state.records import Goal
from tests.support.processes import eventually, redoline, running

LEASE_SECONDS = 1
# Holds the writer's lock, and spends its time as the last argument says.
WRITER = f"""
import sys, threading
from pathlib import Path
from redoline.core.progress import sleep
from redoline.state.locks import FileLocks, watchdog

FileLocks.may_kill_this_process = sys.argv[1] == "ours"
with (locks := FileLocks(Path("locks"), {LEASE_SECONDS})).hold("writer"), watchdog(locks):
    Path("ready").touch()
    exec(sys.argv[2])
"""
DEADLOCK, LONG_CALL = "threading.Event().wait()", "sleep(600)"


@pytest.fixture
def locks(tmp_path):
    return FileLocks(tmp_path / "locks", LEASE_SECONDS)


def writer_process(directory, owner, work):
    return running(owner, work, cwd=directory, command=[sys.executable, "-c", WRITER])


def try_to_replace(locks):
    for _ in retry.polling(timeout=3 * LEASE_SECONDS):
        locks.end_stalled_writer()


def test_a_deadlocked_writer_is_killed_by_the_process_that_waits(tmp_path, locks, caplog, monkeypatch):
    monkeypatch.setattr(retry, "ANNOUNCE_AFTER_SECONDS", 0)
    with writer_process(tmp_path, "ours", DEADLOCK) as writer:
        eventually((tmp_path / "ready").exists)
        with locks.hold(WRITER_LOCK):
            assert writer.wait(60) == -signal.SIGKILL
    assert caplog.messages[0] == f"Waiting for the writer's lock (process {writer.pid} on {socket.gethostname()})."
    assert "made no progress" in caplog.messages[1]


@pytest.mark.parametrize(("owner", "work"), [("ours", LONG_CALL), ("the user's", DEADLOCK)])
def test_a_busy_writer_and_a_users_own_process_are_left_alone(tmp_path, locks, owner, work):
    with writer_process(tmp_path, owner, work) as writer:
        eventually((tmp_path / "ready").exists)
        try_to_replace(locks)
        assert writer.poll() is None


def test_a_writer_survives_a_sleep_of_the_machine(tmp_path, locks):
    with writer_process(tmp_path, "ours", LONG_CALL) as writer:
        eventually((tmp_path / "ready").exists)
        os.utime(tmp_path / "locks/writer.heartbeat", (time.time() - 3600,) * 2)
        FileLocks(tmp_path / "locks", 60).end_stalled_writer()
        assert writer.poll() is None


def test_a_process_that_only_has_the_writers_id_is_left_alone(tmp_path, locks):
    with (
        writer_process(tmp_path, "ours", DEADLOCK),
        running(cwd=tmp_path, command=[sys.executable, "-c", "import time; time.sleep(600)"]) as stranger,
    ):
        eventually((tmp_path / "ready").exists)
        (tmp_path / "locks/writer.holder").write_text(f"{stranger.pid} {socket.gethostname()}")
        try_to_replace(locks)
        assert stranger.poll() is None


def test_sync_replaces_a_frozen_sync(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
    replica.configure(lease_seconds=20)
    assert redoline("sync", cwd=replica.directory).returncode == 0
    replica.commit("INSERT INTO orders VALUES (2)")

    with running("sync", cwd=replica.directory) as frozen:

        def freeze_while_mining(user, sql):
            if "v$logmnr_contents" in sql.lower() and any(replica.directory.rglob("writer.holder")):
                replica.oracle.before_statement = lambda user, sql: None
                frozen.send_signal(signal.SIGSTOP)

        replica.oracle.before_statement = freeze_while_mining
        eventually(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
        result = redoline("sync", cwd=replica.directory)
        assert result.returncode == 0, result.stderr
        assert frozen.wait(60) == -signal.SIGKILL

    replica.assert_equal("orders")
    assert result.stderr.count(notice := f"Waiting for the running writer (process {frozen.pid} on") == 1
    with open_instance(replica.directory / ".redoline") as instance:
        runs = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS]))
        assert any(notice in it.user_message for run in runs for it in instance.all_logs(run.run_id))


def test_a_silent_oracle_session_is_replaced(orders, monkeypatch):
    monkeypatch.setitem(FIRST_SECONDS, "capture", 0.5)
    is_over, silenced = threading.Event(), []

    def fall_silent_once(user, sql):
        if "v$logmnr_contents" in sql.lower() and not silenced:
            silenced.append(sql)
            is_over.wait()

    orders.commit("INSERT INTO orders VALUES (3, 'new')")
    orders.oracle.before_statement = fall_silent_once
    try:
        orders.sync()
    finally:
        is_over.set()
    assert silenced
    orders.assert_equal("orders")


def test_mining_that_always_outlasts_the_first_deadline_succeeds(orders, monkeypatch, caplog):
    monkeypatch.setitem(FIRST_SECONDS, "capture", 0.5)
    orders.commit("INSERT INTO orders VALUES (3, 'new')")
    orders.oracle.before_statement = lambda user, sql: time.sleep(1.2 * ("v$logmnr_contents" in sql.lower()))
    orders.sync()
    assert "Trying again" in caplog.text
    orders.assert_equal("orders")


@pytest.fixture
def worker(orders, postgres):
    """Give a function that opens the pipeline on PostgreSQL, as another process would."""
    orders.configure(lease_seconds=2)
    with open_instance(postgres.home(orders.directory / "home")) as instance:
        for key, text in orders.storage.items():
            postgres.rows(f"INSERT INTO kvs (key, value) VALUES ('{key}', $json${text}$json$)")
        yield lambda: open_pipeline(instance, orders.path)


def test_a_hung_writer_gives_up_its_lease(orders, postgres, worker):
    with closing(follow(hung := worker(), orders.sinks, 600)) as steps:
        next(steps)
        eventually(lambda: not postgres.holder(WRITER_LOCK))
        with pytest.raises(LeaseLostError):
            hung.state.save_goal(Goal(scn=1))
        with pytest.raises(LeaseLostError):
            hung.clickhouse().value("SELECT 1")


def test_a_writer_in_a_slow_insert_keeps_its_lease(orders, postgres, worker):
    def slowly(sql, run):
        if sql.startswith("INSERT") and not holders:
            time.sleep(4)
            holders.append(postgres.holder(WRITER_LOCK))
        run()

    holders, orders.clickhouse.around_query = [], slowly
    orders.commit("INSERT INTO orders VALUES (3, 'new')")
    with waiter(worker(), orders.sinks) as wait:
        eventually(lambda: wait.step() is not None and holders)
    assert holders == [os.getpid()]


def test_a_silent_postgresql_fails_the_call(postgres, worker):
    with (pipeline := worker()).locks.hold(WRITER_LOCK):
        backend = psutil.Process(postgres.holder(WRITER_LOCK, "pid"))
        backend.suspend()
        try:
            with pytest.raises(LeaseLostError):
                pipeline.state.save_goal(Goal(scn=1))
        finally:
            backend.resume()
