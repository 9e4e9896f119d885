"""The coordinator: the loop that moves a pipeline's tables on, and the only code that saves their cursors.

Each step does this:

1. It reads the tables' cursors, and adopts the results of the jobs that have ended since the last step.
2. It inspects each idle table: its config, its target in ClickHouse, and its DDL.
3. It reads one window of redo into the queues of the tables at the head.
4. It starts the flushes that are due and the catch-up pass, and waits briefly for them.
5. It looks for late commits, starts the builds, DDL and commands that are due, and waits briefly for those.
6. It saves the cursors, as it also does after jobs have ended, before DDL, and before a table's first lookups.

A job that outlasts that wait goes on beside the later steps. Its table is busy meanwhile: the coordinator leaves that
table's cursor alone, and only adds to its queue.
"""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from redoline.core.config.sections import Config
from redoline.discovery.manifest import known_manifest
from redoline.pipeline import Pipeline, Sink
from redoline.runtime import commands
from redoline.runtime.flush import Flush
from redoline.runtime.inspection import Inspector
from redoline.runtime.jobs import Jobs
from redoline.runtime.late_commits import LateCommits
from redoline.runtime.reader import Reader, new_source
from redoline.runtime.schema.watch import DdlWatch
from redoline.runtime.sessions import SessionPool
from redoline.runtime.table_jobs import TableJobs
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.runtime.worker import TableWorker
from redoline.runtime.writing import Flushes, collect
from redoline.sources.oracle.database import Head, read_head
from redoline.sources.oracle.session import Session

# How long a step waits for the jobs that it has started. Most end sooner, and are then saved in the same step.
WAIT_SECONDS = 0.4
# How long it waits for flushes while it catches up, when a moment more matters less than another pass over the logs.
CATCH_UP_WAIT_SECONDS = 5.0


class Coordinator:
    """Runs a pipeline's CDC. Only the holder of `WRITER_LOCK` may have one."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], jobs: Jobs | None = None) -> None:
        self._pipeline, self._closing = pipeline, ExitStack()
        self._sessions = self._closing.enter_context(closing(SessionPool(pipeline)))
        self._closing.enter_context(pipeline.clickhouse())
        self._jobs = self._closing.enter_context(closing(jobs or Jobs(pipeline.config.upload.threads)))
        open_flush = partial(
            Flush, archive=pipeline.archive, borrow_session=partial(self._sessions.lend_to_job, "lookup")
        )
        self.tasks = tasks = TaskSet(pipeline, sinks, partial(TableWorker, self._jobs, open_flush))
        source = new_source(pipeline)
        self._inspector, self._ddl = Inspector(pipeline, tasks), DdlWatch(pipeline, source)
        self._late_commits = LateCommits(pipeline, tasks, source)
        self._reader = Reader(pipeline, tasks, self._jobs, self._sessions, self._late_commits)
        self._table_jobs = TableJobs(pipeline, tasks, self._ddl)
        # The config whose tables are known to be in the manifest.
        self._config: Config | None = None
        # An earlier writer may have written changes up to this SCN without saving its cursors.
        self.dirty_scn = 0
        # The SCN that the last step was to reach.
        self._goal_scn = 2**63
        # The ids of the routes that were too busy for a build, DDL or a command at the end of the last step.
        self._unserved: set[str] = set()
        self._is_winding_down = False

    def step(self, *, may_hold_back: bool = False) -> bool:
        """Move every table on by up to one window. Return whether there is more to do at once.

        With `may_hold_back`, changes wait for a later step if the upload policy says so.
        """
        return self._pipeline.retrying()(self._try_step, may_hold_back)

    def wind_down(self) -> None:
        """Stop starting slow work, so that `has_work_under_way` soon ends and another writer can take over."""
        self._is_winding_down = True

    def close(self) -> None:
        self._closing.close()

    @property
    def has_work_under_way(self) -> bool:
        """Tell whether the next writer would have to begin something again."""
        return any(it.is_busy for it in self.tasks.workers.values())

    @property
    def has_caught_up(self) -> bool:
        """Tell whether every table that can has got to where Oracle was at this coordinator's first step."""
        return all(it.cursor.position.scn >= self.dirty_scn for it in self.tasks.tasks.values() if it.takes_part)

    def has_paused(self, load_id: str) -> bool:
        """Tell whether this coordinator, and not only an earlier one, has paused the load."""
        return load_id in self.tasks.workers and self.tasks.workers[load_id].memory.is_paused

    def _try_step(self, may_hold_back: bool) -> bool:
        try:
            return self._step(may_hold_back)
        except BaseException:
            self.tasks.try_paused_again()  # this step's pauses were not saved, so their causes must be met again
            self._pipeline.clickhouse().reconnect()
            raise

    def _step(self, may_hold_back: bool) -> bool:
        flushes = Flushes(self.tasks, self._inspector, may_hold_back=may_hold_back)
        with self._sessions.borrow() as session:
            self._take_up_edits(session)
            self.tasks.read()
            self._late_commits.restore()
            self._collect(None)
            head = self._inspect(session)
            # A table whose flushes all outlast their steps is never idle at a step's end.
            unserved = [it for it in self._inspected() if it.route.id in self._unserved]
            unserved = [it for it in unserved if not self.tasks.worker(it).is_owed_a_flush]
            started = self._start_table_jobs(session, head, unserved)
            idle_from_scn = max(self.dirty_scn, self._pipeline.state.goal().scn) if may_hold_back else None
            head = self._reader.read_at_head(
                session, head, is_ddl_known=self._ddl.has_asked_catalog, idle_from_scn=idle_from_scn
            )
        is_in_a_hurry = (may_hold_back and not self._reader.is_behind) or self._is_winding_down
        self._write(flushes, head, WAIT_SECONDS if is_in_a_hurry else CATCH_UP_WAIT_SECONDS)
        with self._sessions.borrow() as session:
            self._late_commits.recheck(session, head)
            served = {it.plan.load_id for it in self.tasks.quiet(self._inspected())}
            self._unserved = {it.route.id for id, it in self.tasks.tasks.items() if id not in served}
            started += self._start_table_jobs(session, head, self._inspected())
            self._ddl.look_for_successors(session, [it for it in self.tasks.idle() if it.cursor.gone])
        self._jobs.wait(started, WAIT_SECONDS)
        self._collect(started)
        self.tasks.save()
        self._goal_scn = head.written_scn
        return self._has_more_to_do(may_hold_back=may_hold_back)

    def _take_up_edits(self, session: Session) -> None:
        if (config := self._pipeline.refresh_config()) is not self._config:
            known_manifest(self._pipeline, session)
            self._config = config
            self.tasks.try_paused_again()  # the edit may be the remedy

    def _collect(self, only: Sequence[Future[None]] | None) -> None:
        self._reader.collect()
        collect(self.tasks, self._inspector, only)

    def _inspect(self, session: Session) -> Head:
        head, idle = read_head(session, archived_only=self._pipeline.config.capture.archived_only), self.tasks.idle()
        self.dirty_scn = self.dirty_scn or head.written_scn
        for it in idle:
            commands.rejoin(session, head, it, self._pipeline.state)
        if any(it.scn > head.current_scn for it in idle):  # one may have just rejoined at a later SCN
            head = replace(head, current_scn=session.current_scn())
        self._inspector.inspect(head, idle)
        flowing = [it for it in idle if it.takes_part]
        self._ddl.look(session, head, flowing, is_behind=any(it.scn < self._goal_scn for it in flowing))
        for it in idle:
            self.tasks.worker(it).reconcile_queue(it)
        return head

    def _write(self, flushes: Flushes, head: Head, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        # While a long job keeps this writer alive anyway, the other tables must go on as usual.
        is_ending = self._is_winding_down and not self.tasks.routes_with_jobs(long_only=True)
        writes, earlier_passes = flushes.start(skips_slow=is_ending), self._reader.running
        if not is_ending:
            self._reader.start_catch_up(head, self._inspected(), is_ddl_known=self._ddl.has_asked_catalog)
        passes = [it for it in self._reader.running if it not in earlier_passes]
        while writes or passes:
            self._jobs.wait([*writes, *passes], max(0, deadline - time.monotonic()))
            self._collect(writes)
            writes, passes = flushes.start(skips_slow=is_ending), []

    def _start_table_jobs(self, session: Session, head: Head, tasks: Sequence[TableTask]) -> list[Future[None]]:
        self._late_commits.heal(tasks)
        self._inspector.look_for_unlogged_rows(session, head, tasks)
        return self._table_jobs.start(session, tasks, self.dirty_scn)

    def _has_more_to_do(self, *, may_hold_back: bool) -> bool:
        if any(it.wants_another_step for it in self.tasks.tasks.values()):
            return True
        idle = [] if self._is_winding_down else filter(self._reader.has_a_free_pass, self.tasks.idle())
        if self._reader.is_behind or any(it.takes_part and not it.must_stop and it.scn < self._goal_scn for it in idle):
            return True
        running = [*self._reader.running, *(job for it in self.tasks.workers.values() for job in it.running)]
        if running and not may_hold_back:  # its caller waits for them, and must not query Oracle in a tight loop
            self._jobs.wait(running, WAIT_SECONDS)
        has_changes = not self._is_winding_down and any(self.tasks.worker(it).has_changes for it in self.tasks.idle())
        return not may_hold_back and (bool(running) or has_changes)

    def _inspected(self) -> list[TableTask]:
        return [it for it in self.tasks.idle() if it.is_inspected]
