"""Reports for how long the writer has made no progress, so that a hung writer loses its lock."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redoline.core.progress import ProgressMonitor
from redoline.state.locks import Locks


@contextmanager
def watchdog(locks: Locks) -> Iterator[None]:
    """Send heartbeats from a background thread. Enter this only while holding the writer's lock."""
    is_over, monitor = threading.Event(), ProgressMonitor()

    def watch() -> None:
        idle_seconds = 0.0
        while not is_over.wait(locks.heartbeat_seconds):
            # Counting beats, and not reading a clock, leaves out the time for which the machine was asleep.
            idle_seconds = 0 if monitor.has_advanced() else idle_seconds + locks.heartbeat_seconds
            beat(idle_seconds)

    with locks.writer_heartbeat() as beat:
        (thread := threading.Thread(target=watch, name="redoline-watchdog", daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()
