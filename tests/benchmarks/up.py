"""A real `redoline up`: its runs, and what its processes use."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import dagster as dg
import psutil

from dagster_redoline.naming import Job
from dagster_redoline.storage.instance import open_instance
from tests.support.processes import free_port, running

_T = TypeVar("_T")
_PATIENCE_SECONDS = 1800
_SECONDS_BETWEEN_SAMPLES = 0.5


class Up:
    def __init__(self, process: subprocess.Popen, instance: dg.DagsterInstance, log: Path) -> None:
        self._process, self._instance, self._log = process, instance, log
        self._cpu_seconds: dict[psutil.Process, float] = {}
        self.peak_bytes = 0

    @property
    def cpu_seconds(self) -> float:
        """Of all its processes so far, Dagster's UI and daemon among them."""
        return sum(list(self._cpu_seconds.values()))

    def wait_for(self, condition: Callable[[], _T], what: str) -> _T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (value := condition()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"`redoline up` never came to have {what}.\n{self._log.read_text()}")
            time.sleep(0.5)
        return value

    def settled_writer(self) -> str:
        """Wait until one run writes, another stands by and no other job runs. Return the first one's id."""
        return self.wait_for(self._settled_writer, "a writer and a run that stands by")

    def hand_over(self) -> None:
        """End the writer's run, as the UI's Terminate button does."""
        writer = self.settled_writer()
        if not self._instance.run_launcher.terminate(writer):
            raise SystemExit("Dagster did not terminate the writer's run.")
        self.wait_for(lambda: self._instance.get_run_by_id(writer).is_finished, "ended the writer's run")

    def _settled_writer(self) -> str | None:
        statuses = [dg.DagsterRunStatus[it] for it in ("QUEUED", "STARTING", "STARTED", "CANCELING")]
        runs = self._instance.get_runs(dg.RunsFilter(statuses=statuses))
        began = {it.run_id: self._began_its_step(it) for it in runs if it.job_name.endswith(Job.CAPTURE)}
        # The first to reach the lock has it.
        return min(began, key=began.get) if len(runs) == len(began) == 2 and all(began.values()) else None

    def _began_its_step(self, run: dg.DagsterRun) -> float | None:
        records = self._instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.STEP_START).records
        return records[0].timestamp if records else None

    def sample_until(self, stopped: threading.Event) -> None:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            while not stopped.wait(_SECONDS_BETWEEN_SAMPLES):
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        self.peak_bytes = max(self.peak_bytes, process.memory_info().rss)
                        self._cpu_seconds[process] = sum(process.cpu_times()[:2])


@contextmanager
def redoline_up(config: Path) -> Iterator[Up]:
    os.environ.pop("DAGSTER_HOME", None)  # the user's own instance is left alone
    directory, stopped = config.parent, threading.Event()
    with (
        open_instance(directory / ".redoline") as instance,
        running("up", "-c", config, "--port", free_port(), cwd=directory) as process,
    ):
        up = Up(process, instance, directory / "output.log")
        threading.Thread(target=up.sample_until, args=(stopped,), daemon=True).start()
        try:
            yield up
        finally:
            stopped.set()
