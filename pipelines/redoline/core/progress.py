"""Tracks whether this process is making progress, so that a hung writer can be told from a busy one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# A process that uses more of a core than this is computing. Progress bars and keep-alive threads use far less.
_BUSY_CPU_SHARE = 0.2

_blocking_calls: set[object] = set()
_last_progress_at = 0.0


def note_progress() -> None:
    global _last_progress_at
    _last_progress_at = time.monotonic()


@contextmanager
def blocking_call() -> Iterator[None]:
    """Mark a network call or a sleep. It counts as progress while it lasts, so it must have a deadline of its own."""
    _blocking_calls.add(call := object())
    try:
        yield
    finally:
        note_progress()
        _blocking_calls.discard(call)


def sleep(seconds: float) -> None:
    """Sleep without appearing to hang."""
    with blocking_call():
        time.sleep(seconds)


class ProgressMonitor:
    """Tells whether any thread of this process has made progress since the monitor was last asked."""

    def __init__(self) -> None:
        self._asked_at, self._cpu_seconds = time.monotonic(), time.process_time()

    def has_advanced(self) -> bool:
        since, cpu_before = self._asked_at, self._cpu_seconds
        self._asked_at, self._cpu_seconds = time.monotonic(), time.process_time()
        is_computing = self._cpu_seconds - cpu_before > _BUSY_CPU_SHARE * (self._asked_at - since)
        return bool(_blocking_calls) or _last_progress_at >= since or is_computing
