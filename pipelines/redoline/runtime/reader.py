"""Reads the redo into the table workers' queues: one pass for the tables at the head, and others for those behind.

The pass at the head runs in the coordinator's step. A catch-up pass runs beside it on a session of its own, so a table
that is far behind delays no other. The tables that must mine a long transaction again have a second such pass. A table
rejoins the head's pass once it has come close.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from redoline.core.errors import LoggingGapError, RedoGapError, TableError, TransientError
from redoline.core.names import TableName
from redoline.core.table_state import ApplyingDdl
from redoline.core.tally import Tally
from redoline.pipeline import Pipeline
from redoline.runtime import error_policy
from redoline.runtime.dispatch import Dispatch
from redoline.runtime.jobs import Jobs
from redoline.runtime.late_commits import LateCommits
from redoline.runtime.sessions import SessionPool
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.sources.change_source import ChangeSource, ReadRequest, ReadResult
from redoline.sources.logminer_source import LogMinerSource
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.logminer.idle import IdleDetector
from redoline.sources.oracle.session import Session
from redoline.table_errors import table_error

# A table is close to the head if it is no further back than the head was this long ago, or two steps ago.
REJOIN_SECONDS = 10


def new_source(pipeline: Pipeline, *, is_at_head: bool = True) -> ChangeSource:
    # A catch-up pass leaves sessions for itself, the coordinator and a lookup.
    most = max(0, pipeline.config.source.max_sessions - (1 if is_at_head else 3))
    return LogMinerSource(pipeline.config, lambda wanted: pipeline.spare_sessions("capture", min(wanted, most)))


@dataclass
class _Pass:
    head: Head
    began_at: float
    tasks: list[TableTask]
    request: ReadRequest
    dispatch: Dispatch


class Reader:
    """Decides which tables each pass serves, and tells each table how its window has ended."""

    def __init__(
        self, pipeline: Pipeline, tasks: TaskSet, jobs: Jobs, sessions: SessionPool, late_commits: LateCommits
    ) -> None:
        self._pipeline, self._tasks, self._jobs, self._sessions = pipeline, tasks, jobs, sessions
        self._late_commits, self._idle_detector = late_commits, IdleDetector()
        self._at_head = new_source(pipeline)
        # Whether the latest pass at the head has ended before it got there.
        self.is_behind = False
        # Where the tables at the head have been in recent steps, and when.
        self._fronts: deque[tuple[float, int]] = deque()
        # These two are by whether the pass is the one for long transactions.
        self._behind = {it: new_source(pipeline, is_at_head=False) for it in (False, True)}
        self._catch_ups: dict[bool, tuple[_Pass, Future[ReadResult]]] = {}
        # The ids of the loads that were too far on for the last catch-up pass. They have the next to themselves.
        self._left_out: set[str] = set()

    @property
    def running(self) -> list[Future[ReadResult]]:
        return [future for _, future in self._catch_ups.values()]

    def has_a_free_pass(self, task: TableTask) -> bool:
        return _is_deferred(task) not in self._catch_ups

    def read_at_head(self, session: Session, head: Head, *, is_ddl_known: bool, idle_from_scn: int | None) -> Head:
        """Return the head that the tables are to reach. Past `idle_from_scn`, nothing is read while nobody commits."""
        blocked = self._tasks.routes_with_jobs(long_only=True)
        # Far behind, windows are so large that they would only overflow the queue of a table that cannot write.
        readable = [
            it
            for it in self._readable(head)
            if not self.is_behind or not (self._tasks.worker(it).is_busy or it.route.id in blocked)
        ]
        self.is_behind = False
        front_scn = max((it.scn for it in readable), default=0)
        close_scn = min(front_scn, self._earlier_front(front_scn))
        tasks = [it for it in readable if it.scn >= max(close_scn, it.memory.deferred_until_scn)]
        if idle_from_scn is not None and self._is_idle(session, tasks, max(idle_from_scn, front_scn)):
            now = datetime.fromtimestamp(self._tasks.began_at, UTC)
            for it in tasks:
                self._tasks.worker(it).end_window(it, it.position, now, Tally())
            return replace(head, written_scn=front_scn)
        if planned := self._plan(head, tasks, head.written_scn, is_ddl_known=is_ddl_known, may_defer=True):
            end_scn = self._end(planned, partial(self._at_head.read, session, head, planned.request, planned.dispatch))
            self.is_behind = 0 < end_scn < head.written_scn
        return head

    def start_catch_up(self, head: Head, tasks: Sequence[TableTask], *, is_ddl_known: bool) -> None:
        """Take tasks that have been inspected in this step, and are idle."""
        goals = (max(it.scn, it.memory.deferred_until_scn) for it in self._readable(head))
        limit = min(max(goals, default=0), head.written_scn)
        for is_deferred in sorted(self._behind.keys() - self._catch_ups.keys()):
            behind = [it for it in tasks if it.takes_part and not it.must_stop and it.scn < limit]
            behind = [it for it in behind if _is_deferred(it) == is_deferred]
            behind = [it for it in behind if it.plan.load_id in self._left_out] or behind
            if planned := self._plan(head, behind, limit, is_ddl_known=is_ddl_known, may_defer=False):
                for it in planned.tasks:
                    self._tasks.worker(it).is_catching_up = True
                    self._left_out.discard(it.plan.load_id)
                read = partial(self._read_behind, self._behind[is_deferred], planned)
                self._catch_ups[is_deferred] = planned, self._jobs.submit("read", read)

    def collect(self) -> None:
        """Take in the results of the catch-up passes that have ended."""
        for key in [key for key, (_, future) in self._catch_ups.items() if future.done()]:
            self._collect(*self._catch_ups.pop(key))

    def _collect(self, planned: _Pass, future: Future[ReadResult]) -> None:
        for it in planned.tasks:
            self._tasks.workers[it.plan.load_id].is_catching_up = False
        tasks = [task for it in planned.tasks if (task := self._tasks.tasks.get(it.plan.load_id))]
        try:
            end_scn = self._end(planned, future.result)
        except TransientError as error:
            for it in tasks:
                error_policy.retry_later(it, error, "read")
        else:
            self._left_out |= {it.plan.load_id for it in tasks if 0 < end_scn < it.scn}
            for it in tasks:
                it.memory.note_success("read")

    def _readable(self, head: Head) -> list[TableTask]:
        return [
            it
            for it in self._tasks.tasks.values()
            if it.takes_part
            and not (isinstance(it.cursor.state, ApplyingDdl) and self._tasks.worker(it).job)
            and it.plan.database == head.identity
            and self._tasks.worker(it).takes_changes
        ]

    def _earlier_front(self, front_scn: int) -> int:
        fronts, now = self._fronts, time.monotonic()
        fronts.append((now, front_scn))
        while len(fronts) > 3 and fronts[1][0] <= now - REJOIN_SECONDS:
            fronts.popleft()
        return next((scn for _, scn in fronts if scn), 0)

    def _is_idle(self, session: Session, tasks: Sequence[TableTask], needed_scn: int) -> bool:
        """Tell whether a pass would find no commit, and nobody waits for these tables to get further."""
        if self._pipeline.config.capture.archived_only or not tasks:
            return False
        are_content = all(
            it.cursor.is_flowing and not (it.pending_ddl or it.may_be_ahead or it.command) and it.scn >= needed_scn
            for it in tasks
        )
        return self._idle_detector.lasts(session, tasks[0].scn if are_content else 0)

    def _plan(
        self, head: Head, tasks: Sequence[TableTask], limit: int, *, is_ddl_known: bool, may_defer: bool
    ) -> _Pass | None:
        tasks, limit = one_pass([it for it in tasks if not it.must_stop], limit)
        if not tasks:
            return None
        idle = {it.plan.load_id for it in self._tasks.idle()}
        may_write = {index for index, it in enumerate(tasks) if it.plan.load_id in idle and it.is_inspected}
        dispatch = Dispatch(self._jobs, tasks, list(map(self._tasks.worker, tasks)), may_write)
        request = ReadRequest([it.subscription for it in tasks], limit, is_ddl_known, may_defer)
        return _Pass(head, self._tasks.began_at, tasks, request, dispatch)

    def _read_behind(self, source: ChangeSource, planned: _Pass) -> ReadResult:
        with self._sessions.lend_to_job("capture", is_long=True) as session:
            return source.read(session, planned.head, planned.request, planned.dispatch)

    def _end(self, planned: _Pass, read: Callable[[], ReadResult]) -> int:
        """Return the SCN at which the window ends, or 0. The tasks may be those of a later step than the pass's own."""
        found = ((index, self._tasks.tasks.get(it.plan.load_id)) for index, it in enumerate(planned.tasks))
        tasks = {index: it for index, it in found if it}
        starts = [it.position for it in planned.request.subscriptions]
        try:
            result = read()
        except (RedoGapError, LoggingGapError) as gap:
            for index, task in tasks.items():  # those further on may be past the gap
                self._fail(task, table_error(task.route, gap) if starts[index].scn == starts[0].scn else None)
            return 0
        self._late_commits.note(planned.head, result)
        head, end_scn = planned.head, result.position.scn
        is_current = end_scn == head.written_scn and not (
            head.is_standby or self._pipeline.config.capture.archived_only
        )
        as_of = datetime.fromtimestamp(planned.began_at, UTC) if is_current else result.last_commit_time
        times = Tally(mine_seconds=result.mine_seconds, decode_seconds=result.decode_seconds)
        for index, task in tasks.items():
            worker, task.position = self._tasks.worker(task), starts[index]
            task.memory.read_scn = max(task.memory.read_scn, end_scn)
            if index in result.deferred:
                task.memory.deferred_until_scn = end_scn
            elif error := result.errors.get(index):
                self._fail(task, error if isinstance(error, TableError) else table_error(task.route, error))
            elif index in result.must_read_again:
                self._fail(task, None)
            elif index not in planned.dispatch.dropped and task.scn < end_scn:
                worker.end_window(task, result.position, as_of, times, is_unattributed=index in result.unattributed)
            worker.reconcile_queue(task)
        return end_scn

    def _fail(self, task: TableTask, error: TableError | None) -> None:
        """A busy table meets its error again once it is idle."""
        if not self._tasks.is_idle(task):
            self._tasks.worker(task).drop_back()
        elif error:
            error_policy.fail_window(task, error)
        else:
            task.read_again()


def _is_deferred(task: TableTask) -> bool:
    return task.scn < task.memory.deferred_until_scn


def one_pass(tasks: Sequence[TableTask], limit: int) -> tuple[list[TableTask], int]:
    """Choose the tables that one pass can serve, the furthest behind first, and how far it may go."""
    chosen = []
    leaders: dict[TableName | int, TableTask] = {}
    for task in sorted((it for it in tasks if it.scn < limit), key=lambda it: it.scn):
        # A pass reads each Oracle table's rows in one layout. It knows a table by name or by number.
        source = task.target_today.in_oracle
        rivals = [leaders.setdefault(source.name, task), leaders.setdefault(source.object_id, task)]
        if all(_way_of_reading(it) == _way_of_reading(task) for it in rivals if it is not task):
            chosen.append(task)
            limit = min([limit, *task.stops])
        elif task.scn > max(it.scn for it in rivals if it is not task):
            limit = min(limit, task.scn)  # it joins when its rival gets there
    return chosen, limit


def _way_of_reading(task: TableTask) -> object:
    return task.target_today.in_oracle.layout, task.schema_history.name, task.is_reselected
