"""A writer is frozen just as it sends a statement, past every check of its own, and wakes after its successor."""

import threading
from itertools import count, product

import pytest
from clickhouse_connect.driver.httpclient import HttpClient

from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.errors import LeaseLostError, RedolineError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.sql import LEASE_PREFIX
from redoline.runtime.waiting import catch_up
from redoline.state.locks import WRITER_LOCK
from redoline.state.records import Goal
from tests.ddl.checks import rarer
from tests.engines.copies import insert
from tests.support.processes import eventually
from tests.support.replica import sinks_on


@pytest.fixture
def worker(replica, postgres):
    """Give a function that opens the pipeline as another process would."""
    with open_instance(postgres.home(replica.directory / "home")) as instance:
        yield lambda: open_pipeline(instance, replica.path)


def work_as(replica, pipeline):
    replica.pipeline, replica.sinks = pipeline, sinks_on(pipeline.clickhouse())


class Freezer:
    """Holds back one process's requests from its nth write on, and lets `meanwhile` run."""

    def __init__(self, monkeypatch):
        self._mutex, self.lease, self.has_frozen = threading.Lock(), lambda: None, False
        for name in ("raw_query", "raw_insert"):
            monkeypatch.setattr(HttpClient, name, self._held_back(getattr(HttpClient, name)))

    def arm(self, pipeline, writes, meanwhile):
        self.lease, self._writes, self._meanwhile, self.has_frozen = pipeline.locks.lease, writes, meanwhile, False

    def _held_back(self, send):
        def request(driver, sql, *arguments, **options):
            is_write = not sql.startswith(("SELECT", "CHECK"))
            database = (options.get("settings") or {}).get("database", "")
            if is_write and not self.has_frozen and (lease := self.lease()) and database.endswith(lease.id):
                with self._mutex:
                    self._writes -= 1
                    if self._writes == 0:
                        self.has_frozen = True
                        self._meanwhile()
            return send(driver, sql, *arguments, **options)

        return request


# What the frozen writer is applying.
WORK = {
    "rows": ["UPDATE items SET grp = 'old', amount = 7", "DELETE FROM items WHERE id = 1", insert(99)],
    "ddl": ["TRUNCATE TABLE items"],
}
ALWAYS = {("rows", "replacing"), ("rows", "merge"), ("ddl", "collapsing")}


@pytest.mark.parametrize(("work", "engine"), [it if it in ALWAYS else rarer(*it) for it in product(WORK, ENGINES)])
def test_a_woken_writer_undoes_nothing(copies, postgres, worker, monkeypatch, work, engine):
    replica, freezer = copies.replica, Freezer(monkeypatch)
    copies.start([engine])
    work_as(replica, worker())
    for key, text in replica.storage.items():
        postgres.rows(f"INSERT INTO kvs (key, value) VALUES ('{key}', $json${text}$json$)")

    def take_over():
        postgres.end_session_of(WRITER_LOCK)
        # A truncation leaves no tombstone for a late row to lose against.
        copies.commit("TRUNCATE TABLE items", insert(1, "'new'"), insert(2, "'new'"))
        copies.sync()
        copies.assert_exact()

    for writes in count(1):
        copies.commit(*WORK[work])
        freezer.arm(frozen := worker(), writes, take_over)
        try:
            catch_up(frozen, sinks_on(frozen.clickhouse()), copies.routes)
        except LeaseLostError:
            assert freezer.has_frozen
        copies.assert_exact()
        if not freezer.has_frozen:
            break
    assert writes > 1


def test_a_lock_is_one_holders_until_its_session_ends(postgres, worker):
    first, second = worker(), worker()
    with first.locks.hold(WRITER_LOCK):
        for pipeline in (first, second):
            with pipeline.locks.attempt(WRITER_LOCK) as is_ours:
                assert (is_ours, pipeline.locks.is_held(WRITER_LOCK)) == (False, True)
        postgres.end_session_of(WRITER_LOCK)
        with second.locks.hold(WRITER_LOCK):
            second.state.save_goal(Goal(scn=2))
            with pytest.raises(LeaseLostError):
                first.state.save_goal(Goal(scn=1))
    assert second.state.goal().scn == 2
    assert not second.locks.is_held(WRITER_LOCK)


def test_a_process_without_locks_keeps_no_session(postgres, worker):
    worker().state.goal()
    sessions = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ '^redoline'"
    eventually(lambda: not postgres.rows(sessions))


@pytest.mark.parametrize("is_dropped", [False, True], ids=["first", "after one that died waiting"])
def test_a_successor_waits_for_what_clickhouse_has_already_let_in(replica, postgres, worker, is_dropped):
    first, second, table = worker(), worker(), f"{replica.database}.late"
    replica.client.create_database(replica.database)
    replica.client.execute(f"CREATE TABLE {table} (n UInt8) ORDER BY n")
    with first.locks.hold(WRITER_LOCK):
        slow = threading.Thread(target=first.clickhouse().execute, args=[f"INSERT INTO {table} SELECT sleep(1.5)"])
        slow.start()
        eventually(lambda: replica.client.rows(f"SELECT 1 FROM system.processes WHERE query LIKE 'INSERT%{table}%'"))
        if is_dropped:
            replica.client.drop_database(f"{LEASE_PREFIX}{first.locks.scope()}_{first.locks.lease().id}")
        postgres.end_session_of(WRITER_LOCK)
        with second.locks.hold(WRITER_LOCK):
            assert second.clickhouse().value(f"SELECT count() FROM {table}") == 1
        slow.join()


def test_runs_on_other_machines_are_refused_without_postgresql(replica):
    (home := replica.directory / "home").mkdir()
    launcher = "{module: tests.workers.launcher, class: WorkerLauncher, config: {workers: []}}"
    (home / "dagster.yaml").write_text(f"telemetry: {{enabled: false}}\nrun_launcher: {launcher}")
    with open_instance(home) as instance, pytest.raises(RedolineError, match="Give it PostgreSQL"):
        open_pipeline(instance, replica.path)
