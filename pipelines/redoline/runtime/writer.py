"""The one writer of a pipeline: it mines windows, writes them, and only then moves the cursors."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from redoline.core.config.sections import Config
from redoline.core.errors import LoggingGapError, RedoGapError
from redoline.core.hashing import require_same_secret
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.manifest import known_manifest
from redoline.enrichment.redactor import redactor_of
from redoline.pipeline import Pipeline, Sink
from redoline.runtime import outgoing
from redoline.runtime.builds import Builds, Sequel
from redoline.runtime.capture import Outcome, WindowMiner, one_pass
from redoline.runtime.claims import claim_tables
from redoline.runtime.commands import Errands
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.late_commits import LateCommits
from redoline.runtime.leftovers import leftovers
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.schema.watch import DdlWatch
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.runtime.uploads import Uploads
from redoline.sources.oracle.database import Head, read_head, unlogged_scn_of
from redoline.sources.oracle.logminer.idle import IdleDetector
from redoline.sources.oracle.session import Session
from redoline.state.records import DdlStep, TableCursor
from redoline.table_errors import Setback, TryAgain, table_error

# LogMiner's memory on the server grows for as long as its session lives.
_SESSION_SECONDS = 600


class Writer:
    """Only the holder of `WRITER_LOCK` may have one."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._pipeline = pipeline
        self._sinks = sinks
        self._windows = WindowMiner(pipeline, sinks)
        self._lull = IdleDetector()
        self._uploads = Uploads(pipeline, sinks)
        self._builds = Builds(pipeline.config.retry)
        self._connections = ExitStack()
        self._connected_at: float | None = None
        self.setbacks = Setbacks(pipeline.config, self._uploads)
        self._ddl = DdlWatch(pipeline, sinks, self.setbacks)
        self._errands = Errands(pipeline, sinks, self.setbacks, self._builds)
        self._roster = TaskSet(pipeline.state, self.setbacks, self._uploads, self._builds)
        self._late_commits = LateCommits(pipeline, sinks, self._roster, self.setbacks)
        self._lost_writes = LostWrites(pipeline, sinks, self._roster)
        self._is_behind = True
        # The config whose tables are known to be in the manifest.
        self._config: Config | None = None
        # A writer that died may have written changes up to here without saving a cursor.
        self._dirty_scn: int | None = None
        # And so may this one, by load.
        self._mined_scns: dict[str, int] = {}

    def close(self) -> None:
        self._disconnect()
        self._builds.close()

    def step(self, *, may_hold_back: bool = False) -> bool:
        """Move every table on by up to one window. Return whether there is more to do at once.

        With `may_hold_back`, changes wait for a later step if the upload policy says so.
        """
        self._may_hold_back = may_hold_back
        return self._pipeline.retrying()(self._try_step)

    @property
    def is_building(self) -> bool:
        return self._builds.are_running

    @property
    def has_work_under_way(self) -> bool:
        """Tell whether the next writer would have to begin something again."""
        return self.is_building or bool(self._uploads.parked)

    def is_settled(self, cursor: TableCursor) -> bool:
        """Tell whether the table, and any that it replaces, holds nothing from beyond its position."""
        written_scn = max(cursor.ahead_scn, *(self._mined_scns.get(it.load_id, 0) for it in (cursor, cursor.shown)))
        return self._dirty_scn is not None and cursor.position.scn >= max(self._dirty_scn, written_scn)

    def _try_step(self) -> bool:
        try:
            self._connect()
            return self._step()
        except BaseException:
            self._uploads.discard_all()
            self.setbacks.paused.clear()  # this step's pauses were not saved, so their causes must be met again
            self._disconnect()
            raise

    def _connect(self) -> None:
        if self._connected_at is None or time.monotonic() > self._connected_at + _SESSION_SECONDS:
            self._disconnect()
            self._oracle: Session = self._connections.enter_context(self._pipeline.connect_oracle("capture"))
            client = self._connections.enter_context(self._pipeline.clickhouse())
            self._tables = Tables(client, self._pipeline.owner)
            self._connected_at = time.monotonic()

    def _disconnect(self) -> None:
        self._connections.close()
        self._connected_at = None

    def _step(self) -> bool:
        self._began, self.setbacks.wants_another_step = time.time(), False
        self._heed_edits()
        self._roster.read()
        self._errands.commands = self._pipeline.state.commands(self._roster.routes)
        head = read_head(self._oracle, archived_only=self._pipeline.config.capture.archived_only)
        if self._dirty_scn is None:
            self._dirty_scn = head.written_scn
        for it in self._roster.tasks:
            self._errands.rejoin(self._oracle, head, it)
        if any(it.scn > head.current_scn for it in self._roster.tasks):  # one may have just rejoined at a later SCN
            head = replace(head, current_scn=self._oracle.current_scn())
        self._roster.for_each(self._roster.tasks, partial(self._verify_source, head))
        views = [view for it in self._roster.tasks for view in self._tables.view_refs(it.plan.target.route)]
        found = self._verify_targets(self._roster.tasks, views)
        for it in (it for it in self._roster.tasks if it.cursor.is_live and not self._roster.is_busy(it)):
            self._tables.restore_views(it.plan.target, it.plan.load_id, found, it.plan.ddl_scn)
        claim_tables(self._tables, self._roster.flowing(), found)
        self._clear_leftovers(self._roster.flowing())
        self._ddl.look(self._oracle, head, self._roster.flowing(), is_behind=self._is_behind)

        # One pass serves the tables at the head. Those behind share another, until they reach the head and join it.
        front_scn = self._roster.front_scn()
        behind = [it for it in self._roster.flowing() if it.scn < front_scn]
        at_front = [it for it in self._roster.flowing() if it.scn == front_scn]
        if self._may_rest(at_front):
            for it in at_front:
                self._uploads.reach(it, it.position, datetime.fromtimestamp(self._began, UTC), None)
            head = replace(head, written_scn=front_scn)
        self._advance(at_front, head, head.written_scn)
        self._advance(behind, head, min(self._roster.front_scn(), head.written_scn))
        self._flush()
        self._late_commits.recheck(self._oracle, head)

        self._look_beyond_the_redo(head)
        self._roster.for_each(self._roster.flowing(), self._build_if_loaded)
        self._roster.for_each(self._roster.flowing(), self._apply_ddl_if_due)
        for it in self._roster.tasks:
            self._errands.run(it, is_settled=self._is_still(it))
        self._builds.wait_a_little()
        self._roster.for_each(self._roster.tasks, self._end_work)
        self._ddl.look_for_successors(self._oracle, [it for it in self._roster.tasks if it.cursor.gone])
        self._roster.save(self._began)
        self._is_behind = any(it.scn < head.written_scn for it in self._roster.flowing())
        return self._is_behind or self.is_building or self.setbacks.wants_another_step

    def _heed_edits(self) -> None:
        if (config := self._pipeline.refresh_config()) is not self._config:
            known_manifest(self._pipeline, self._oracle)
            self._config = config
            self.setbacks.paused.clear()  # the edit may be the remedy

    def _verify_source(self, head: Head, task: TableTask) -> None:
        if not task.cursor.needs_reload:  # whose cause must not be overwritten
            require_same_secret(task.plan.target.route, self._pipeline.config.hash_secret)
        task.verify_source(head)

    def _may_rest(self, tasks: list[TableTask]) -> bool:
        """Tell whether mining would find no commit, and nobody waits for these tables to get further."""
        if not self._may_hold_back or self._pipeline.config.capture.archived_only or not tasks:
            return False
        needed_scn = max(self._dirty_scn or 0, self._pipeline.state.goal().scn)
        are_content = all(
            it.cursor.is_flowing and not it.steps and not it.may_be_ahead and it.scn >= needed_scn for it in tasks
        )
        return self._lull.lasts(self._oracle, tasks[0].scn if are_content else 0)

    def _advance(self, tasks: list[TableTask], head: Head, limit: int) -> None:
        self._prepare_lookups(tasks)
        tasks, limit = one_pass([it for it in tasks if not it.is_stopped and not it.must_stop], limit)
        if not tasks:
            return
        try:
            with self._windows.next_window(self._oracle, head, tasks, limit) as (bounds, sessions):
                tasks = [it for it in tasks if it.scn < bounds.end_scn]
                for load_id in (it.plan.load_id for it in tasks):
                    self._mined_scns[load_id] = max(self._mined_scns.get(load_id, 0), bounds.end_scn)
                # Mining takes time, and a write to a table that was emptied meanwhile would hide that.
                with self._uploads.adding(partial(self._verify_targets, self._roster.tasks)) as add:
                    outcome = self._windows.mine(
                        sessions, head, bounds, tasks, add, is_ddl_known=self._ddl.has_asked_catalog
                    )
        except (RedoGapError, LoggingGapError) as gap:
            # Those further on may be past the gap, but may have been given a part of this window.
            first_scn = tasks[0].scn
            for it in tasks:
                setback = table_error(it.route, gap) if it.scn == first_scn else TryAgain()
                self.setbacks.hold_up(it, setback, is_stuck=True)
            return

        self._late_commits.note(head, outcome)
        lags = head.is_standby or self._pipeline.config.capture.archived_only
        is_current = bounds.end_scn == head.written_scn and not lags
        fresh_as_of = datetime.fromtimestamp(self._began, UTC) if is_current else outcome.last_commit_time
        for task in tasks:
            if error := outcome.errors.get(task.plan.load_id):
                self._fail_window(task, error, has_sent=self._uploads.has_sent(task))
            elif not task.is_stopped:
                self._roster.attempt(task, partial(self._reach, task, outcome, fresh_as_of))
        self._flush()
        self._clear_leftovers([it for it in tasks if it.plan.load_id in self.setbacks.paused])

    def _fail_window(self, task: TableTask, error: Setback, *, has_sent: bool) -> None:
        self.setbacks.in_window(task, error, self._mined_scns.get(task.plan.load_id, task.scn))
        if has_sent and task.reselect_bounds:  # lookups against a target that is ahead do not fit the archive
            task.update(chain=None)

    def _prepare_lookups(self, tasks: list[TableTask]) -> None:
        """Save the fingerprint of each target that is about to take its first lookups, so that a crash is noticed."""
        if firsts := [
            it for it in tasks if it.is_reselected and not (it.cursor.fingerprint or it.cursor.lacks_columns)
        ]:
            self._roster.for_each(firsts, lambda it: it.update(fingerprint=self._fingerprint(it)))
            self._roster.save(self._began)

    def _reach(self, task: TableTask, outcome: Outcome, fresh_as_of: datetime | None) -> None:
        self._errands.note_window(task, outcome.position)
        self._uploads.reach(task, outcome.position, fresh_as_of, outcome.tallies.get(task.plan.load_id))

    def _flush(self) -> None:
        if not (due := self._uploads.due(self._is_awaited)):
            return
        self._verify_targets([it.task for it in due if it.events and not it.is_due])
        self._uploads.flush(due)
        for outbox in due:
            task = outbox.task
            if outbox.error and outbox.is_parked:
                task.update(slowed=outbox.error.cause)
            elif outbox.error:
                self._fail_window(task, outbox.error, has_sent=True)
            elif not task.is_stopped:
                self.setbacks.note_progress(task)
                if outbox.events:
                    task.update(fingerprint=self._fingerprint(task) if task.needs_enrichment else None)
                outbox.acknowledge()
        self._lost_writes.note_flushes([(it.task, it.tally) for it in due if it.events])
        self._verify_targets([it.task for it in due if it.events and not it.task.cursor.has_rows])
        self._roster.save(self._began)

    def _is_awaited(self, task: TableTask) -> bool:
        # Completing a window reads the target, which must have the one before.
        return (
            not self._may_hold_back
            or not task.cursor.is_live
            or task.successor is not None
            or task.needs_enrichment
            or task.must_stop
            or task.has_lookups_to_write
            or self._errands.command_for(task) is not None
        )

    def _clear_leftovers(self, tasks: list[TableTask]) -> None:
        for task, clear in leftovers(self._pipeline, self._sinks, self._tables, tasks) if tasks else ():
            self._roster.attempt(task, clear)

    def _verify_targets(self, tasks: list[TableTask], also: Sequence[TableRef] = ()) -> dict[TableRef, Found]:
        found = self._tables.look_up([*(table for it in tasks for table in it.possible_tables), *also])

        def verify(it: TableTask) -> None:
            self._tables.require_ours(it.plan.target, it.plan.load_id, map(found.get, it.possible_tables))
            it.verify_target(found, self._pipeline.state.is_erased)

        self._roster.for_each(tasks, verify)
        self._lost_writes.look(tasks, found)
        return found

    def _look_beyond_the_redo(self, head: Head) -> None:
        """Find changes that left no redo."""
        counts = self._pipeline.state.counts([it.route for it in self._roster.flowing() if it.cursor.count_due_scn])

        def look_for_unlogged_rows(it: TableTask) -> None:
            it.note_unlogged_writes(head.unlogged_scn, partial(unlogged_scn_of, self._oracle, it.route.source))
            is_countable = it.plan.is_countable(self._pipeline.config) and not it.successor
            it.heed_count(counts.get(it.route.id), is_countable=is_countable)

        self._roster.for_each(self._roster.tasks, look_for_unlogged_rows)

    def _build_if_loaded(self, task: TableTask) -> None:
        plan, cursor = task.plan, task.cursor
        must_settle = task.needs_enrichment or task.is_replacing
        if cursor.is_live or (must_settle and not self.is_settled(cursor) and not task.due_step):
            return
        # Until the changes have caught up with the last piece, the stage mixes rows from different moments.
        loaded_scn = self._pipeline.state.loaded_scn(plan)
        if (
            loaded_scn is not None
            and cursor.position.scn >= loaded_scn
            and not (task.is_replacing and any(outgoing.holds_up_swap(it, task) for it in self._roster.tasks))
            and self._ddl.is_ddl_known(self._oracle, task)
        ):
            tables = Tables(self._engine_of(task).client, self._pipeline.owner)
            redactor = redactor_of(plan.target, self._pipeline.config.hash_secret)
            build = partial(
                tables.build, plan.target, plan.load_id, plan.start.scn, plan.start_time, redactor, plan.old_names
            )
            self._builds.begin(plan, partial(_then, build, self._publish))

    def _apply_ddl_if_due(self, task: TableTask) -> None:
        if task.successor:
            self._pass_ddl_if_due(task)
        elif task.cursor.is_live and (step := task.due_step) and (work := self._ddl.work_for(task, step)):
            self._save_before_ddl(task, step)
            self._builds.begin(task.plan, partial(_then, work, self._after_ddl))

    def _pass_ddl_if_due(self, task: TableTask) -> None:
        if not (step := task.due_step):
            return
        if not outgoing.may_pass(task, step):
            self.setbacks.stop(task)
            return
        self._save_before_ddl(task, step)
        outgoing.pass_ddl(task, step, self._sinks[task.plan.target.route.engine], self._tables)
        self.setbacks.wants_another_step = True
        self._after_ddl(task)

    def _save_before_ddl(self, task: TableTask, step: DdlStep) -> None:
        """The rows that it removes must not pass for lost."""
        task.update(has_rows=False, blocks=task.cursor.blocks if step.effect == "alter" else {}, paused=None)
        self._roster.save(self._began)

    def _end_work(self, task: TableTask) -> None:
        if not task.successor and (sequel := self._builds.collect(task.plan)):
            self.setbacks.wants_another_step = True
            sequel(task)
            if not task.cursor.blocks:  # so that the writes of a repair are on record with its answer
                self._verify_targets([task])

    def _after_ddl(self, task: TableTask) -> None:
        """The next step reads the plan that the work has saved."""
        cursor = task.cursor
        fingerprint = cursor.fingerprint and self._fingerprint(task)
        self.setbacks.stop(task, slowed=None, fingerprint=fingerprint, totals=cursor.totals + Tally(ddls=1))

    def _publish(self, task: TableTask) -> None:
        self._tables.publish(task.plan.target, task.plan.load_id, was_live=bool(task.cursor.outgoing))
        self._verify_targets([task])
        task.update(is_live=True, outgoing=None)
        if task.needs_enrichment:
            task.update(fingerprint=self._fingerprint(task))
        if task.is_replacing:  # the outgoing load's own tables go once the swap is on record
            self._roster.save(self._began)
            self._clear_leftovers([task])

    def _engine_of(self, task: TableTask) -> Engine:
        return self._sinks[task.plan.target.route.engine].engine_for(task.plan.target)

    def _fingerprint(self, task: TableTask) -> str:
        return task.readback(self._engine_of(task)).fingerprint()

    def _is_still(self, task: TableTask) -> bool:
        # No writer has gone past the SCN at which a table was quiesced.
        cursor = task.cursor
        is_quiesced = cursor.ahead_scn <= cursor.position.scn == task.hold_scn
        return is_quiesced or (self.is_settled(cursor) and task.scn == cursor.position.scn)


def _then(work: Callable[[], None], sequel: Sequel) -> Sequel:
    work()
    return sequel
