"""A table worker: one load's queue of changes, and the one job that it may be running."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from redoline.core.changes import RedoBatch
from redoline.core.position import Position
from redoline.core.tally import Tally
from redoline.runtime.flush import Flush, ReadProgress
from redoline.runtime.jobs import Jobs, Lane
from redoline.runtime.table_task import TableTask, TaskMemory


@dataclass
class ChangeQueue:
    """The changes that have been read for a table since `start`. They are written as one flush."""

    start: Position
    # Where its last whole window ends.
    progress: ReadProgress
    unsent: list[RedoBatch] = field(default_factory=list)
    unsent_events: int = 0
    unsent_size: int = 0
    has_changes: bool = False
    # Whether it has batches of a window that is still being read, or has failed.
    has_partial_window: bool = False
    # A queue that fills up begins its flush early, with these writes.
    flush: Flush | None = None
    writes: list[Future[None]] = field(default_factory=list)

    def take_unsent(self) -> list[RedoBatch]:
        batches, self.unsent, self.unsent_events, self.unsent_size = self.unsent, [], 0, 0
        return batches


@dataclass
class Job:
    """Work on a copy of a table's task. Once it has ended, the coordinator adopts that copy's cursor."""

    lane: Lane
    task: TableTask
    future: Future[None]
    # For a flush: its queue, and how many bytes of changes it holds.
    queue: ChangeQueue | None = None
    size: int = 0


class TableWorker:
    """Outlasts the coordinator's steps. One thread uses it at a time: the coordinator's, or the catch-up pass's."""

    def __init__(self, jobs: Jobs, open_flush: Callable[[TableTask], Flush]) -> None:
        self._jobs, self._open_flush = jobs, open_flush
        self.memory = TaskMemory()
        self.queue: ChangeQueue | None = None
        self.job: Job | None = None
        # A flush whose commit waits for a ClickHouse mutation, and is tried again in each step.
        self.parked: ChangeQueue | None = None
        self.is_catching_up = False
        self.flushed_at = -math.inf
        # Whether its latest job was a build, DDL or a command, and no flush has followed.
        self.is_owed_a_flush = False
        # Set once its queue has overflowed, until its job has ended.
        self._is_backed_up = False
        self._abandoned_writes: list[Future[None]] = []

    @property
    def is_busy(self) -> bool:
        """While this holds, the coordinator must change neither the table nor its cursor."""
        return bool(self.job or self.parked or self.is_catching_up or self._is_draining)

    @property
    def is_quiet(self) -> bool:
        """Tell whether, beyond not being busy, it has no flush half written."""
        return not self.is_busy and not (self.queue and self.queue.flush)

    @property
    def has_changes(self) -> bool:
        return bool(self.queue and self.queue.has_changes)

    @property
    def takes_changes(self) -> bool:
        return not (self._is_backed_up or self.is_catching_up or self._is_draining)

    @property
    def running(self) -> list[Future[Any]]:
        return [*self._abandoned_writes, *([self.job.future] if self.job else [])]

    def reconcile_queue(self, task: TableTask) -> None:
        """Give the task the position that has been read, after discarding a queue that does not continue its cursor."""
        if self.is_catching_up:
            return
        flushing = self.parked or (self.job and self.job.queue)
        start = flushing.progress.position if flushing else task.cursor.position
        if (queue := self.queue) and (self.memory.must_read_again or queue.has_partial_window or queue.start != start):
            self._discard_queue()
        self.memory.must_read_again = False
        task.position = self.queue.progress.position if self.queue else start

    def put(self, task: TableTask, batch: RedoBatch) -> ChangeQueue:
        queue = self._queue_from(task)
        queue.unsent.append(batch)
        queue.unsent_events += len(batch.events)
        queue.unsent_size += batch.size
        queue.has_changes = queue.has_partial_window = True
        return queue

    def end_window(
        self,
        task: TableTask,
        position: Position,
        as_of: datetime | None,
        times: Tally,
        *,
        is_unattributed: bool = False,
    ) -> None:
        """Note that all of the table's changes up to this position are in the queue."""
        queue, progress = self._queue_from(task), self._queue_from(task).progress
        progress.position, progress.as_of = position, as_of or progress.as_of
        progress.is_unattributed |= is_unattributed
        if queue.has_partial_window:
            progress.times += times
        queue.has_changes |= is_unattributed
        queue.has_partial_window, task.position = False, position

    def drop_back(self) -> None:
        """Give up the queue. Once the worker is idle again, the table is read anew from its cursor."""
        self._discard_queue()
        self._is_backed_up = bool(self.job or self.parked)

    def send(self, task: TableTask) -> Future[None]:
        """Begin to write what the queue holds, before its window is whole."""
        queue = self._queue_from(task)
        if not queue.flush:
            queue.flush = self._open_flush(task.fork())
            queue.flush.begins_early = True
        self.memory.note_written(max(int(it.events["commit_scn"].to_numpy().max()) for it in queue.unsent))
        earlier = list(queue.writes) if task.needs_enrichment else []  # enrichment takes its batches in order
        queue.writes.append(self._jobs.submit("write", partial(self._write, queue.flush, queue.take_unsent(), earlier)))
        return queue.writes[-1]

    def start_flush(self, task: TableTask) -> None:
        """Write the rest of the queue and commit it, or else try the parked commit again."""
        queue = self.parked or self._queue_from(task)
        if not self.parked:
            queue.flush = queue.flush or self._open_flush(task.fork())
            queue.flush.task.cursor = task.cursor.model_copy()  # it may have changed since the flush began
            self.queue = None
        assert queue.flush
        self.memory.note_written(queue.progress.position.scn)
        size, self.parked, self.is_owed_a_flush = queue.unsent_size, None, False
        future = self._jobs.submit("write", partial(self._commit, queue.flush, queue, queue.take_unsent()))
        self.job = Job("write", queue.flush.task, future, queue, size)

    def advance_without_changes(self, task: TableTask) -> None:
        """Move the cursor past a queue that has no changes, which needs no job."""
        progress, self.queue = self._queue_from(task).progress, None
        self.is_owed_a_flush = False
        self._open_flush(task).commit(progress)

    def start(self, task: TableTask, lane: Lane, work: Callable[[TableTask], None]) -> None:
        self.is_owed_a_flush = True
        self.job = Job(lane, own := task.fork(), self._jobs.submit(lane, partial(work, own)))

    def collect(self) -> Job | None:
        """Return its job, if that has ended."""
        if not (job := self.job) or not job.future.done():
            return None
        self.job, self._is_backed_up = None, False
        return job

    def _write(self, flush: Flush, batches: list[RedoBatch], earlier: list[Future[None]]) -> None:
        self._jobs.wait(earlier)
        flush.write(batches)

    def _commit(self, flush: Flush, queue: ChangeQueue, batches: list[RedoBatch]) -> None:
        try:
            self._write(flush, batches, queue.writes if flush.task.needs_enrichment else [])
        finally:
            self._jobs.wait(queue.writes)
        for write in queue.writes:
            write.result()
        flush.commit(queue.progress)

    def _queue_from(self, task: TableTask) -> ChangeQueue:
        self.queue = self.queue or ChangeQueue(task.position, ReadProgress(task.position))
        return self.queue

    def _discard_queue(self) -> None:
        if self.queue and self.queue.flush:
            self.queue.flush.is_void = self.memory.may_get_late_inserts = True
            self._abandoned_writes += self.queue.writes
        self.queue = None

    @property
    def _is_draining(self) -> bool:
        self._abandoned_writes = [it for it in self._abandoned_writes if not it.done()]
        return bool(self._abandoned_writes)
