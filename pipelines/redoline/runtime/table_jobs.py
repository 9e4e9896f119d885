"""Starts the long jobs that a table's position calls for: building and swapping in its load, DDL, and so on."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from redoline.core.number_types import NarrowTypeError
from redoline.core.table_state import DdlReached, Progressed, Published, SnapshotRead
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.tables import Tables
from redoline.enrichment.redactor import redactor_of
from redoline.pipeline import Pipeline
from redoline.runtime import commands, outgoing
from redoline.runtime.error_policy import attempt
from redoline.runtime.inspection import verify_target
from redoline.runtime.jobs import Lane
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.schema.apply import apply_ddl, needs_a_job
from redoline.runtime.schema.rebuilding import follow_edit, inherits_a_fault
from redoline.runtime.schema.watch import DdlWatch
from redoline.runtime.schema.widening import widen_table
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.sources.oracle.session import Session
from redoline.state.records import DdlStep
from redoline.table_errors import as_table_error


class TableJobs:
    """Starts at most one job for each table, and only while nothing else is under way on that table."""

    def __init__(self, pipeline: Pipeline, tasks: TaskSet, ddl: DdlWatch) -> None:
        self._pipeline, self._tasks, self._ddl = pipeline, tasks, ddl

    def start(self, session: Session, tasks: Sequence[TableTask], dirty_scn: int) -> list[Future[None]]:
        """Return the jobs that have been started. An earlier writer may have written changes up to `dirty_scn`."""
        started: dict[str, Future[None]] = {}
        for task in self._tasks.quiet(tasks):
            worker = self._tasks.worker(task)
            if task.takes_part and task.route.id not in started:
                attempt(task, partial(self._advance, session, task, dirty_scn))
            if not worker.job and task.route.id not in started and (work := commands.serve(task, dirty_scn)):
                self._start(task, "command", partial(work, self._pipeline))
            if worker.job:
                started[task.route.id] = worker.job.future
        return list(started.values())

    def _advance(self, session: Session, task: TableTask, dirty_scn: int) -> None:
        # A widening goes first, unless it has failed: the edit may then be its remedy.
        if task.is_due_for_rebuild and (task.cursor.pause or not task.memory.needed_types):
            self._start(task, "build", partial(follow_edit, self._pipeline))
        elif task.memory.needed_types and task.successor:
            needed, task.memory.needed_types = task.memory.needed_types, {}
            raise NarrowTypeError(task.route.source, needed)
        elif task.memory.needed_types:
            self._start(task, "build", partial(widen_table, self._pipeline, dirty_scn))
        elif not task.cursor.is_live:
            if self._has_caught_up(task, dirty_scn) and self._ddl.is_ddl_known(session, task):
                self._start(task, "build", self._build_and_publish)
        elif not (step := task.due_ddl):
            # While changes are replayed, a table may lack rows that it is about to get back.
            if task.has_feed and not task.cursor.feed and task.is_settled(dirty_scn):
                self._start(task, "build", _reconcile_feed)
        elif task.successor:
            if outgoing.may_pass(task.successor, step):
                self._pass_ddl(task, step)
            task.stop()
        elif needs_a_job(task, step):
            self._save_before_ddl(task, step)
            self._start(task, "build", partial(self._apply_ddl, step))

    def _start(self, task: TableTask, lane: Lane, work: commands.Work) -> None:
        def job(own: TableTask) -> None:
            with as_table_error(own.route):
                work(own)

        self._tasks.worker(task).start(task, lane, job)

    def _has_caught_up(self, task: TableTask, dirty_scn: int) -> bool:
        """Until the changes have passed the snapshot's last read, the stage mixes rows from different moments."""
        if (loaded_scn := self._pipeline.state.loaded_scn(task.plan)) is None:
            return False
        task.handle(SnapshotRead())
        replaced = [it for it in self._tasks.tasks.values() if it.successor is task] if task.is_replacing else []
        written_scn = max([dirty_scn, *(it.memory.written_scn for it in replaced)])
        if (task.needs_enrichment or replaced) and not task.is_settled(written_scn) and not task.due_ddl:
            return False
        return task.cursor.position.scn >= loaded_scn and not any(outgoing.holds_up_swap(it, task) for it in replaced)

    def _build_and_publish(self, task: TableTask) -> None:
        plan, state, tables = task.plan, self._pipeline.state, Tables(task.engine.client, self._pipeline.owner)
        if state.plans([task.route])[task.route.id] != plan:  # the load's last pieces may have widened its columns
            return
        redactor = redactor_of(plan.target, task.config.hash_secret)
        tables.build(plan.target, plan.load_id, plan.start.scn, plan.start_time, redactor, plan.old_names)
        if state.plans([task.route])[task.route.id].load_id != plan.load_id:  # a later reload has begun
            return
        if LostWrites(self._pipeline).look_after_copy(task) or inherits_a_fault(task):
            return  # the repair must be on record before the swap
        tables.publish(plan.target, plan.load_id, was_live=task.cursor.outgoing is not None)
        verify_target(task, tables.look_up(task.possible_tables), state)
        if task.needs_enrichment:
            task.take_fingerprint()
        task.handle(Published())
        task.cursor.outgoing = None

    def _apply_ddl(self, step: DdlStep, task: TableTask) -> None:
        if apply_ddl(self._pipeline, task, step):
            _note_ddl_applied(task)
        task.is_stopped = True

    def _pass_ddl(self, task: TableTask, step: DdlStep) -> None:
        self._save_before_ddl(task, step)
        outgoing.pass_ddl(task, step, Tables(task.engine.client, self._pipeline.owner))
        _note_ddl_applied(task)
        task.wants_another_step = True

    def _save_before_ddl(self, task: TableTask, step: DdlStep) -> None:
        """The rows that the statement removes must not be taken for lost writes after a crash."""
        task.handle(DdlReached())
        task.cursor.has_rows, task.cursor.feed = False, None
        if step.effect != "alter":
            task.cursor.blocks = {}
        self._tasks.save()


def _reconcile_feed(task: TableTask) -> None:
    task.refuse_late_inserts()
    task.change_feed.reconcile(task.cursor.fresh_as_of or task.plan.start_time)
    task.cursor.feed = task.change_feed.fingerprint()


def _note_ddl_applied(task: TableTask) -> None:
    if task.cursor.fingerprint:
        task.take_fingerprint()
    task.cursor.totals += Tally(ddls=1)
    task.handle(Progressed())
