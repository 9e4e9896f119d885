"""The tables of a pipeline during one step: read from the stored state, paired with their workers, and saved."""

import time
from collections.abc import Callable, Iterable, Mapping

from redoline.core.recent_commits import RecentCommits
from redoline.core.route import Route
from redoline.destinations.clickhouse.tables import stage_table
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.outgoing import cursors_to_save, outgoing_load
from redoline.runtime.table_task import TableTask
from redoline.runtime.worker import TableWorker
from redoline.sources.change_source import ReadResult
from redoline.sources.oracle.database import Head
from redoline.state.records import Cursors, Hold, LoadPlan, SchemaHistory, TableCursor


class TaskSet:
    """Has a task for each load that follows the redo. It is the only place where cursors are saved."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], new_worker: Callable[[], TableWorker]) -> None:
        self._pipeline, self._state, self._sinks, self._new_worker = pipeline, pipeline.state, sinks, new_worker
        self.routes: tuple[Route, ...] = ()
        # Both are by load id. A worker whose load is gone stays until its job has ended.
        self.tasks: dict[str, TableTask] = {}
        self.workers: dict[str, TableWorker] = {}
        self.recent_commits = RecentCommits()
        # The windows whose digests are in `recent_commits`, but not yet in the stored state.
        self.unsaved_windows: list[tuple[Head, ReadResult]] = []
        # When the step began, by the wall clock.
        self.began_at = 0.0
        self._cursors: dict[str, TableCursor] = {}
        self._holds: dict[str, Hold] = {}

    def read(self) -> None:
        state, self.began_at = self._state, time.time()
        manifest, last = state.manifest(), state.last_step()
        self._cursors, self.recent_commits = last.tables, last.recent_commits
        self.routes, self.tasks = manifest.routes if manifest else (), {}
        plans, earlier_holds, self._holds = state.plans(self.routes), self._holds, state.holds()
        histories, commands = state.schema_histories(plans.values()), state.commands(self.routes)
        for route in (it for it in self.routes if it.id in plans):
            plan = plans[route.id]
            task = self._add(route, plan, plan.cursor_from(self._cursors.get(route.id)), histories[plan.load_id])
            task.latest_command = commands.get(route.id)
            if outgoing := outgoing_load(state, task):
                old = self._add(route, *outgoing)
                old.successor, task.is_replacing = task, True
                old.memory.is_paused &= old.cursor.pause is not None
        for it in self.tasks.values():
            if manifest:
                it.on_ddl = manifest.on_ddl.get(it.route.id, "process")
                it.has_feed = it.route.id in manifest.feeds
                it.source_id = manifest.object_ids.get(it.route.id, it.plan.target.in_oracle.object_id)
                it.is_source_renamed = it.source_id in manifest.renamed
            if hold := self._holds.get(it.route.id):
                it.hold_scn = hold.scn
                it.memory.is_paused &= hold == earlier_holds.get(it.route.id)
            it.resume_if_due()
            self.worker(it).reconcile_queue(it)
        self.workers = {id: it for id, it in self.workers.items() if id in self.tasks or _must_stay(it)}

    def worker(self, task: TableTask) -> TableWorker:
        return self.workers[task.plan.load_id]

    def routes_with_jobs(self, *, long_only: bool = False) -> set[str]:
        """Return their ids. A reload and the load that it replaces share a table name, and run one job at a time."""
        jobs = (it.job for it in self.workers.values() if it.job)
        return {it.task.route.id for it in jobs if not long_only or it.lane != "write"}

    def idle(self) -> list[TableTask]:
        """Return the tasks whose cursors and tables the coordinator may change now."""
        blocked = self.routes_with_jobs(long_only=True)
        return [it for it in self.tasks.values() if not self.worker(it).is_busy and it.route.id not in blocked]

    def is_idle(self, task: TableTask) -> bool:
        is_paired = task.successor or task.is_replacing
        return not self.worker(task).is_busy and not (
            is_paired and task.route.id in self.routes_with_jobs(long_only=True)
        )

    def quiet(self, tasks: Iterable[TableTask]) -> list[TableTask]:
        """Return those of these tasks on whose table, and on whose reload, nothing at all is under way."""
        unquiet = self.routes_with_jobs() | {it.route.id for it in self.tasks.values() if not self.worker(it).is_quiet}
        return [it for it in tasks if it.route.id not in unquiet]

    def try_paused_again(self) -> None:
        for worker in self.workers.values():
            worker.memory.is_paused = False

    def save(self) -> None:
        tasks, workers = list(self.tasks.values()), self.workers.values()
        self._state.save_cursors(
            Cursors(
                # The cursors of tables that have left the config are kept, so that they can return without a reload.
                tables=self._cursors | cursors_to_save(tasks),
                stepped_at=self.began_at,
                routes=tuple(route.id for route in self.routes),
                has_jobs=any(it.job or it.is_catching_up for it in workers),
                writing=tuple(it.route.id for it in tasks if _is_writing(self.worker(it))),
                recent_commits=self.recent_commits,
            )
        )
        self.unsaved_windows = []

    def _add(self, route: Route, plan: LoadPlan, cursor: TableCursor, history: SchemaHistory) -> TableTask:
        if plan.load_id not in self.workers:
            self.workers[plan.load_id] = self._new_worker()
        self.tasks[plan.load_id] = task = TableTask(
            route=route,
            plan=plan,
            cursor=cursor.model_copy(update={"ahead_scn": max(plan.ahead_scn, cursor.ahead_scn)}),
            schema_history=history,
            table=stage_table(plan.target.route, plan.load_id),
            position=cursor.position,
            config=self._pipeline.config,
            sink=self._sinks[plan.target.route.engine],
            memory=self.workers[plan.load_id].memory,
        )
        return task


def _must_stay(worker: TableWorker) -> bool:
    if not worker.is_catching_up:
        worker.drop_back()
    return bool(worker.running or worker.is_catching_up)


def _is_writing(worker: TableWorker) -> bool:
    is_flushing = worker.job is not None and worker.job.lane == "write"
    return is_flushing or worker.is_catching_up or (worker.has_changes and not worker.parked)
