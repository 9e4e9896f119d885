"""Runs Dagster's UI and daemon as a child process."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from dagster_redoline.cli.opening import pipeline_of
from dagster_redoline.instance import home_for
from redoline.flows.discovery import discover
from redoline.flows.preflight import require_both_ends
from redoline.model.errors import RedolineError

_HOST = "127.0.0.1"
_SECONDS_TO_STOP = 10


@dataclass
class DagsterUi:
    url: str
    process: subprocess.Popen[bytes]

    def wait(self) -> None:
        """Return once the user stops the command."""
        with suppress(KeyboardInterrupt):
            self.process.wait()
            raise _stopped(self.process)


@contextmanager
def dagster_ui(config: Path, port: int) -> Iterator[DagsterUi]:
    if _is_listening(port):
        raise RedolineError(f"Port {port} is in use.", remedy="Choose another with --port.")
    with pipeline_of(config) as pipeline:
        require_both_ends(pipeline, discover(pipeline).routes)

    home = home_for(config)
    command = [sys.executable, "-m", "dagster", "dev", "-m", "dagster_redoline.code_location"]
    command += ["-h", _HOST, "-p", str(port), "--log-level", "warning", "--code-server-log-level", "warning"]
    environment = os.environ | {"DAGSTER_HOME": str(home), "REDOLINE_CONFIG": str(config.resolve())}
    # The runs print every event, so their output goes to a file.
    with (home / "dagster.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, cwd=home, stdout=log, stderr=log)
    try:
        while not _is_listening(port):
            if process.poll() is not None:
                raise _stopped(process)
            time.sleep(0.2)
        yield DagsterUi(f"http://{_HOST}:{port}", process)
    finally:
        _stop_with_its_runs(process)


def _stop_with_its_runs(dagster: subprocess.Popen[bytes]) -> None:
    """Interrupt every process, as Ctrl+C does. Told alone, `dagster dev` leaves its runs writing."""
    family = []
    if dagster.poll() is None:
        root = psutil.Process(dagster.pid)
        family = [root, *root.children(recursive=True)]
    for stop in (signal.SIGINT, signal.SIGKILL):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(stop)
        _, family = psutil.wait_procs(family, timeout=_SECONDS_TO_STOP)


def _stopped(process: subprocess.Popen[bytes]) -> RedolineError:
    return RedolineError(
        f"Dagster stopped with status {process.returncode}.", remedy="dagster.log in the Dagster home says why."
    )


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
