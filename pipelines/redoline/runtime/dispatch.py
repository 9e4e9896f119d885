"""Hands one pass's batches to the table workers, with backpressure that keeps their queues within a bound.

A table whose queue is full begins to write at once, and the pass waits for such writes. If the table cannot write, or
its writes stall, it drops back instead: its queue is discarded, and the pass goes on without it.
"""

from collections import deque
from collections.abc import Collection, Sequence
from concurrent.futures import Future

from redoline.core.changes import RedoBatch
from redoline.core.config.sections import Config
from redoline.runtime.jobs import Jobs
from redoline.runtime.table_task import TableTask
from redoline.runtime.worker import TableWorker

# The longest time for which a pass that serves other tables too waits for one write.
STALL_SECONDS = 5.0


def most_queued_bytes(config: Config) -> int:
    return max(config.capture.spill_after, config.upload.size)


class Dispatch:
    """Serves one pass. Tables are known by their indexes in that pass."""

    def __init__(
        self, jobs: Jobs, tasks: Sequence[TableTask], workers: Sequence[TableWorker], may_write: Collection[int]
    ) -> None:
        self._jobs, self._tasks, self._workers, self._may_write = jobs, tasks, workers, may_write
        config = tasks[0].config
        self._policy, self._most_bytes = config.upload, most_queued_bytes(config)
        self._held_bytes = sum(it.queue.unsent_size for it in workers if it.queue)
        self._writes: deque[tuple[int, Future[None]]] = deque()
        self.dropped: set[int] = set()

    def __call__(self, index: int, batch: RedoBatch) -> None:
        if index in self.dropped:
            return
        queue = self._workers[index].put(self._tasks[index], batch)
        self._held_bytes += batch.size
        has_enough_events = queue.unsent_events >= self._policy.events and index in self._may_write
        if self._held_bytes > self._most_bytes:
            for other in range(len(self._workers)):
                self._empty(other)
        elif has_enough_events or queue.unsent_size >= self._policy.size:
            self._empty(index)

    def _empty(self, index: int) -> None:
        if not (queue := self._workers[index].queue) or not queue.unsent:
            return
        if index not in self._may_write:
            self._drop(index)
            return
        self._held_bytes -= queue.unsent_size
        self._writes.append((index, self._workers[index].send(self._tasks[index])))
        self._wait_for_room()

    def _wait_for_room(self) -> None:
        while len(self._writes) > self._policy.threads:
            index, write = self._writes.popleft()
            has_company = len(self._workers) - len(self.dropped) > 1
            if index not in self.dropped:
                self._jobs.wait([write], STALL_SECONDS if has_company else None)
                if not write.done():
                    self._drop(index)

    def _drop(self, index: int) -> None:
        worker = self._workers[index]
        self._held_bytes -= worker.queue.unsent_size if worker.queue else 0
        worker.drop_back()
        self.dropped.add(index)
