"""Dagster's daemon, its run storage in PostgreSQL, and two workers with nothing else in common."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil

from dagster_redoline.naming import PURPOSE_TAG
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.state.locks import WRITER_LOCK
from tests.engines.copies import ITEMS, insert
from tests.support.processes import eventually, free_port, redoline, running
from tests.workers.launcher import WORKER_TAG


def test_chunks_spread_and_a_killed_or_frozen_writer_is_replaced(copies, postgres, monkeypatch):
    replica = copies.replica
    copies.commit(ITEMS, *map(insert, range(1, 1500)))
    copies.configure(ENGINES)
    replica.configure(
        lease_seconds=8, source={"max_sessions": 3}, load={"piece_size": "8KiB"}, health={"metrics_port": 0}
    )
    workers = [replica.directory / name for name in "ab"]
    launcher = {"module": "tests.workers.launcher", "class": "WorkerLauncher"}
    launcher["config"] = {"workers": list(map(str, workers))}
    for home in (replica.directory / "control", *workers):
        shutil.copy(replica.path, postgres.home(home, run_launcher=launcher))
    monkeypatch.setenv("DAGSTER_HOME", str(replica.directory / "control"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)

    def is_exact():
        with suppress(AssertionError):
            copies.assert_exact()
            return True

    def change(number):
        copies.commit(
            f"UPDATE items SET amount = {number}, grp = 'g{number}' WHERE id < 20",
            f"DELETE FROM items WHERE id = {number}",
            insert(2000 + number),
        )

    def writer():
        return psutil.Process(eventually(lambda: postgres.holder(WRITER_LOCK)))

    with (
        open_instance(replica.directory / "control") as instance,
        running("up", "--port", free_port(), cwd=replica.directory),
    ):
        replica.pipeline = open_pipeline(instance, replica.path)
        eventually(is_exact)
        loads = instance.get_runs(dg.RunsFilter(tags={PURPOSE_TAG: "redoline/load"}))
        assert {it.tags[WORKER_TAG] for it in loads} == {"a", "b"}
        plan = replica.pipeline.state.plans(copies.routes).popitem()[1]
        rows = [it.rows for it in replica.pipeline.state.progress(plan)]
        assert min(sum(rows[:4]), sum(rows[4:])) > 0

        change(1)
        killed_on = (killed := writer()).cwd()
        killed.kill()
        change(2)
        eventually(is_exact)
        assert writer().cwd() != killed_on

        frozen, once = writer(), [None]

        def freeze_in_mid_flush(sql, run):
            if sql.startswith("INSERT") and "_redoline_batch" in sql and once and once.pop() is None:
                frozen.suspend()
            run()

        replica.clickhouse.around_query = freeze_in_mid_flush
        change(3)
        eventually(lambda: frozen.status() == psutil.STATUS_STOPPED)
        change(4)
        eventually(is_exact)
        frozen.send_signal(signal.SIGCONT)
        eventually(lambda: not frozen.is_running() or frozen.status() == psutil.STATUS_ZOMBIE)
        copies.assert_exact()
        assert "lost its session on PostgreSQL" in (log := (replica.directory / "control/dagster.log").read_text())
        assert postgres.password not in log

        change(5)
        result = redoline("sync", cwd=replica.directory)
        assert result.returncode == 0, result.stderr
        copies.assert_exact()
