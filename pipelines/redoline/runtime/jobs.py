"""The threads in which the coordinator's jobs run."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Literal, TypeVar

Result = TypeVar("Result")
# Each kind of job has its own threads, so that a live table's short command never queues behind another's build.
Lane = Literal["read", "write", "build", "command"]

# A write that has run for this long no longer counts against `upload.threads`, so that it delays no other table.
_SLOW_SECONDS = 1.0
MOST_SLOW_WRITES = 8


class Jobs:
    """Runs jobs in threads. Those of one lane begin in the order in which they were submitted."""

    def __init__(self, write_threads: int) -> None:
        self._lanes: dict[Lane, _Lane] = {
            "read": _Lane("read", 2),
            "write": _Lane("write", write_threads, MOST_SLOW_WRITES),
            "build": _Lane("build", 2),
            "command": _Lane("command", 2),
        }

    def submit(self, lane: Lane, job: Callable[[], Result]) -> Future[Result]:
        return self._lanes[lane].submit(job)

    def wait(self, jobs: Collection[Future[Any]], seconds: float | None = None) -> None:
        """Return once all of these have ended, or after so many seconds."""
        wait(jobs, seconds)

    def close(self) -> None:
        """Drop the jobs that have not begun, and wait for the others."""
        for lane in self._lanes.values():
            lane.cancel_waiting()
        for lane in self._lanes.values():
            lane.threads.shutdown()


class _Lane:
    def __init__(self, name: str, at_once: int, most_slow: int = 0) -> None:
        self.threads = ThreadPoolExecutor(at_once + most_slow, f"redoline-{name}")
        self._at_once, self._is_closed = at_once, False
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._began_at: dict[Future[Any], float] = {}
        self._changed = threading.Condition()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        future = Future[Result]()
        with self._changed:
            if self._is_closed:
                raise RuntimeError("The coordinator is closed.")
            self._waiting.append((job, future))
            self.threads.submit(self._run_next)
        return future

    def cancel_waiting(self) -> None:
        with self._changed:
            self._is_closed = True
            for _, future in self._waiting:
                future.cancel()
            self._changed.notify_all()

    def _run_next(self) -> None:
        with self._changed:
            while len(recent := self._recent_starts()) >= self._at_once and not self._is_closed:
                self._changed.wait(min(recent) + _SLOW_SECONDS - time.monotonic())
            job, future = self._waiting.popleft()
            if not future.set_running_or_notify_cancel():
                return
            self._began_at[future] = time.monotonic()
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        with self._changed:
            del self._began_at[future]
            self._changed.notify_all()

    def _recent_starts(self) -> list[float]:
        return [it for it in self._began_at.values() if it > time.monotonic() - _SLOW_SECONDS]
