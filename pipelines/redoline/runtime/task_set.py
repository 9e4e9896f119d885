"""The tables of one step of the writer: read from the state, acted on one by one, and saved."""

from collections.abc import Callable
from functools import partial

from redoline.core.errors import BacklogError, TableError
from redoline.core.recent_commits import RecentCommits
from redoline.core.route import Route
from redoline.runtime.builds import Builds
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.outgoing import cursors_to_save, outgoing_tasks
from redoline.runtime.table_task import TableTask
from redoline.runtime.uploads import Uploads
from redoline.state.records import Cursors, Hold, TableCursor
from redoline.state.store import State
from redoline.table_errors import as_table_error


class TaskSet:
    def __init__(self, state: State, setbacks: Setbacks, uploads: Uploads, builds: Builds) -> None:
        self._state, self._setbacks, self._uploads, self._builds = state, setbacks, uploads, builds
        self.routes: tuple[Route, ...] = ()
        self.tasks: list[TableTask] = []
        self._cursors: dict[str, TableCursor] = {}
        self._holds: dict[str, Hold] = {}
        self.recent_commits = RecentCommits()

    def read(self) -> None:
        state = self._state
        manifest, last = state.manifest(), state.last_step()
        self._cursors, self.recent_commits = last.tables, last.recent_commits
        self.routes = manifest.routes if manifest else ()
        plans = state.plans(self.routes)
        earlier_holds, self._holds = self._holds, state.holds()
        schema_histories = state.schema_histories(plans.values())
        self.tasks = [
            TableTask.resume(route, plan, self._cursors.get(route.id), schema_histories[plan.load_id])
            for route in self.routes
            if (plan := plans.get(route.id))
        ]
        self.tasks += list(outgoing_tasks(state, self.tasks, self._setbacks))
        for it in self.tasks:
            if manifest:
                it.on_ddl = manifest.on_ddl.get(it.route.id, "process")
                it.source_id = manifest.object_ids.get(it.route.id, it.plan.target.in_oracle.object_id)
                it.is_source_renamed = it.source_id in manifest.renamed
            if hold := self._holds.get(it.route.id):
                it.hold_scn = hold.scn
                if hold != earlier_holds.get(it.route.id):
                    self._setbacks.paused.discard(it.plan.load_id)
            awaits_reload = it.cursor.wants_reload and it.source_id is not None
            it.is_stopped = bool(it.cursor.gone) or awaits_reload or self._setbacks.holds(it.plan.load_id)
        self._uploads.begin_step(self.tasks)

    def flowing(self) -> list[TableTask]:
        parked = self._uploads.parked
        awake = (it for it in self.tasks if not it.is_stopped and not it.is_held)
        return [it for it in awake if it.plan not in self._builds and it.plan.load_id not in parked]

    def is_busy(self, task: TableTask) -> bool:
        """Tell whether work on the table is running beside the writer."""
        return task.plan in self._builds

    def front_scn(self) -> int:
        return max((it.scn for it in self.flowing()), default=0)

    def for_each(self, tasks: list[TableTask], action: Callable[[TableTask], None]) -> None:
        """Act on each table that is not stopped, and stop any for which that fails."""
        for task in tasks:
            if not task.is_stopped:
                self.attempt(task, partial(action, task))

    def attempt(self, task: TableTask, action: Callable[[], None]) -> None:
        try:
            with as_table_error(task.route):
                action()
        except (TableError, BacklogError) as error:
            if not task.is_stopped:
                self._setbacks.hold_up(task, error)

    def save(self, stepped_at: float) -> None:
        # Cursors of tables that have left the config are kept, so that they can come back without a reload.
        tables = self._cursors | cursors_to_save(self.tasks)
        routes = tuple(route.id for route in self.routes)
        self._state.save_cursors(
            Cursors(
                tables=tables,
                stepped_at=stepped_at,
                routes=routes,
                is_building=self._builds.are_running,
                recent_commits=self.recent_commits,
            )
        )
