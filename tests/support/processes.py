"""Runs the `redoline` command as a user would."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

COMMAND = [sys.executable, "-m", "dagster_redoline.cli"]


def redoline(*arguments, cwd):
    return subprocess.run([*COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=300)


@contextmanager
def running(*arguments, cwd, command=COMMAND):
    """Start a command in a process group of its own, and end the whole group afterwards."""
    with (cwd / "output.log").open("a") as output:
        process = subprocess.Popen(
            [*command, *map(str, arguments)], cwd=cwd, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        kill_group(process)


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=180):
    """Return the condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)
    return value
