"""Starts the tables' flushes when the upload policy says so, and takes in the results of all table jobs."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future

from redoline.core.errors import TableError, TransientError
from redoline.core.table_state import Slowed
from redoline.destinations.clickhouse.mutations import MutationPending
from redoline.runtime import error_policy
from redoline.runtime.dispatch import most_queued_bytes
from redoline.runtime.error_policy import for_each
from redoline.runtime.inspection import Inspector
from redoline.runtime.jobs import MOST_SLOW_WRITES
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.runtime.worker import Job

# Steps begin about `poll_seconds` apart, and one that is a hair early must not put a flush off to the next.
_EARLY = 0.95


class Flushes:
    """Starts one step's flushes. A table gets at most one, which leaves the rest of the step for its other work."""

    def __init__(self, tasks: TaskSet, inspector: Inspector, *, may_hold_back: bool) -> None:
        self._tasks, self._inspector = tasks, inspector
        self._began_at, self._may_hold_back = time.monotonic(), may_hold_back
        # The ids of the loads that have had their flush.
        self._flushed: set[str] = set()

    def start(self, *, skips_slow: bool) -> list[Future[None]]:
        """Start those that are due, and return their jobs."""
        tasks, due, taken = self._tasks, [], self._tasks.routes_with_jobs()
        has_room = self._has_room()
        # Of a reload and the load that it replaces, the one that has waited longer goes first.
        for it in sorted(tasks.tasks.values(), key=lambda it: tasks.worker(it).flushed_at):
            (worker := tasks.worker(it)).reconcile_queue(it)
            if it.plan.load_id in self._flushed or it.route.id in taken:
                continue
            may_start = has_room and it.is_inspected and not worker.is_busy and not (skips_slow and it.memory.is_slow)
            if worker.parked or (worker.queue and may_start and self._is_due(it)):
                due.append(it)
                if worker.parked or worker.has_changes:
                    taken.add(it.route.id)
        self._prepare([it for it in due if tasks.worker(it).has_changes and tasks.is_idle(it)])
        for_each(due, self._start)
        return [job.future for it in due if (job := tasks.worker(it).job)]

    def _has_room(self) -> bool:
        """Tell whether more changes may leave the queues. If not, the queues fill, and their tables drop back."""
        jobs = [it.job for it in self._tasks.workers.values() if it.job and it.job.queue]
        if not jobs or len(jobs) < jobs[0].task.config.upload.threads + MOST_SLOW_WRITES:
            return True
        return sum(it.size for it in jobs) <= most_queued_bytes(jobs[0].task.config)

    def _is_due(self, task: TableTask) -> bool:
        worker, interval = self._tasks.worker(task), task.config.upload.interval_seconds
        return (
            not self._may_hold_back
            or not worker.queue
            or not worker.queue.has_changes
            or worker.queue.flush is not None
            or worker.flushed_at <= self._began_at - interval * _EARLY
            or task.is_awaited
        )

    def _prepare(self, tasks: Sequence[TableTask]) -> None:
        # Reading takes time, and a write to a table that was emptied meanwhile would hide that.
        self._inspector.verify_targets([it for it in tasks if self._tasks.worker(it).is_quiet])
        # A crash during a table's first lookups is noticed only if its fingerprint has been saved before them.
        firsts = [it for it in tasks if it.is_reselected and not (it.cursor.fingerprint or it.cursor.lacks_columns)]
        if firsts:
            for_each(firsts, TableTask.take_fingerprint)
            self._tasks.save()

    def _start(self, task: TableTask) -> None:
        worker = self._tasks.worker(task)
        if worker.parked or worker.has_changes:
            worker.flushed_at = self._began_at
            self._flushed.add(task.plan.load_id)
            worker.start_flush(task)
        else:
            worker.advance_without_changes(task)


def collect(tasks: TaskSet, inspector: Inspector, only: Collection[Future[None]] | None = None) -> None:
    """Adopt the cursors of the jobs that have ended. `only` names the jobs of this step."""
    ended: list[tuple[TableTask, Job]] = []
    for load_id, worker in tasks.workers.items():
        is_wanted = worker.job and (only is None or worker.job.future in only)
        if is_wanted and (job := worker.collect()) and (task := tasks.tasks.get(load_id)):
            task.memory.is_slow = only is None
            _adopt(tasks, task, job)
            worker.reconcile_queue(task)
            ended.append((task, job))
    written = [
        (task, job.queue.flush.written)
        for task, job in ended
        if job.queue and job.queue.flush and job.queue.flush.written.changes and tasks.is_idle(task)
    ]
    inspector.lost_writes.note_flushes(written)
    # What a job has left in ClickHouse is put on record together with its cursor.
    changed = [task for task, job in ended if tasks.is_idle(task) and (not job.queue or not task.cursor.has_rows)]
    inspector.verify_targets(changed)
    if ended:
        tasks.save()
    # The tables of a load that has been replaced go only once the swap is on record.
    inspector.clear_leftovers([it for it, _ in ended if it.memory.is_paused or (it.is_replacing and it.cursor.is_live)])


def _adopt(tasks: TaskSet, task: TableTask, job: Job) -> None:
    error = job.future.exception()
    task.memory.may_get_late_inserts |= error is not None
    if job.queue and isinstance(error, MutationPending):
        job.task.handle(Slowed(error.cause))
        tasks.worker(task).parked = job.queue
    elif job.queue and job.queue.flush:
        job.queue.flush.close()
    task.cursor, task.table = job.task.cursor.model_copy(), job.task.table
    if error is None:
        task.memory.note_success(job.lane)
        task.wants_another_step |= not job.queue
        if job.task.is_stopped:  # it has saved a new plan, which the next step reads
            task.stop()
        if task.is_replacing and task.cursor.is_live:
            next(it for it in tasks.tasks.values() if it.successor is task).stop()
    elif tasks.worker(task).parked:
        return
    elif isinstance(error, TransientError):
        error_policy.retry_later(task, error, job.lane)
    elif isinstance(error, TableError):
        (error_policy.fail_window if job.queue else error_policy.fail)(task, error)
    else:
        raise error
