"""Makes sure that each cursor still describes its config, its Oracle database and its table in ClickHouse."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from redoline.core.errors import LoggingGapError, LossError, ReloadNeededError, TableError
from redoline.core.hashing import require_same_secret
from redoline.core.hidden_columns import newly_hidden
from redoline.destinations.clickhouse import delivery
from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.change_feed import drop_feed, feed_tables, feed_view
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.table_names import OwnTable, live_table
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.runtime import unlogged_rows
from redoline.runtime.error_policy import attempt, for_each
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.schema.rebuilding import admit_edit
from redoline.runtime.table_task import TableTask
from redoline.runtime.task_set import TaskSet
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session
from redoline.state.store import State
from redoline.table_errors import table_error

# On a cluster, recording the owner of a thousand tables in one step would hold up their changes for minutes.
_MOST_SECONDS_OF_CLAIMS = 2


class Inspector:
    """Asks ClickHouse about all idle tables at once. Each method stops the tables that it finds fault with."""

    def __init__(self, pipeline: Pipeline, tasks: TaskSet) -> None:
        self._pipeline, self._tasks, self.lost_writes = pipeline, tasks, LostWrites(pipeline)
        # By route id, whether the config asked for a change feed when that was last looked for.
        self._feeds_seen: dict[str, bool] = {}

    def inspect(self, head: Head, tasks: Sequence[TableTask]) -> None:
        """Make these tasks fit to take changes in this step."""
        for_each(tasks, partial(_verify_config_and_source, head))
        views = [it for task in tasks for it in self._tables.view_refs(task.plan.target.route)]
        found = self.verify_targets(tasks, views)
        deadline = time.monotonic() + _MOST_SECONDS_OF_CLAIMS
        for it in tasks:
            it.is_inspected = True
            if it.cursor.is_live:
                self._tables.restore_views(it.plan.target, it.plan.load_id, found, it.plan.ddl_scn)
            # A table's comment may lack its owner, or name a home that has moved. DDL writes the comment too.
            if it.cursor.is_live and it.takes_part and not it.pending_ddl and time.monotonic() < deadline:
                self._tables.claim(it.plan.target, it.plan.database.source_database, found[it.table])
        self.clear_leftovers([it for it in tasks if it.takes_part])
        self._look_for_feeds([it for it in tasks if self._feeds_seen.get(it.route.id) != it.has_feed])

    def verify_targets(self, tasks: Sequence[TableTask], also: Sequence[TableRef] = ()) -> dict[TableRef, Found]:
        """Return what ClickHouse has under the tasks' names, and under `also`."""
        found = self._tables.look_up([*(table for it in tasks for table in it.possible_tables), *also])

        def verify(it: TableTask) -> None:
            self._tables.require_ours(it.plan.target, it.plan.load_id, map(found.get, it.possible_tables))
            verify_target(it, found, self._pipeline.state)

        for_each(tasks, verify)
        self.lost_writes.look(tasks, found)
        return found

    def look_for_unlogged_rows(self, session: Session, head: Head, tasks: Sequence[TableTask]) -> None:
        counts = self._pipeline.state.counts([it.route for it in tasks if it.cursor.count_due_scn])
        for_each(tasks, lambda it: unlogged_rows.look(session, head, it, counts.get(it.route.id)))

    def clear_leftovers(self, tasks: Sequence[TableTask]) -> None:
        """Drop the tables that work which was cut short has left in ClickHouse."""
        tasks = [it for it in tasks if self._tasks.worker(it).is_quiet]
        by_load = {(it.route.id, it.plan.load_id): it for it in tasks}
        by_route = {it.route.id: it for it in tasks if not it.successor}
        for table in self._tables.own_tables({it.route.database for it in tasks}) if tasks else ():
            if task := by_load.get((table.route_id, table.load_id)) or by_route.get(table.route_id):
                attempt(task, partial(self._clear, task, table))

    def _look_for_feeds(self, tasks: Sequence[TableTask]) -> None:
        """Drop the change feeds that the config no longer asks for, and have missing ones made again."""
        client = self._pipeline.clickhouse()
        tables = feed_tables(client, [it.route for it in tasks])

        def look(it: TableTask) -> None:
            if not (it.has_feed and it.route.id in tables and client.exists(feed_view(it.route))):
                it.cursor.feed = None
            if not it.has_feed and it.route.id in tables and it.cursor.is_live:
                drop_feed(client, it.route)
            if it.cursor.is_live or it.route.id not in tables:
                self._feeds_seen[it.route.id] = it.has_feed

        for_each(tasks, look)

    def _clear(self, task: TableTask, table: OwnTable) -> None:
        state, route = self._pipeline.state, task.route
        if table.load_id != task.plan.load_id:
            with self._pipeline.locks.attempt(f"plan-{route.id}") as is_nobody_planning:
                if is_nobody_planning:
                    self._tables.drop_other_loads(route, *state.loads_in_use(state.plans([route])[route.id]))
        elif table.kind == "keys":
            task.engine.client.drop(table.ref)
        elif table.kind == "batch":
            delivery.clear(task.engine, table.load_id, table.ref)

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self._pipeline.clickhouse(), self._pipeline.owner)


def _verify_config_and_source(head: Head, task: TableTask) -> None:
    if (pause := task.cursor.pause) and pause.is_permanent:
        raise pause.error
    require_same_secret(task.plan.target.route, task.config.hash_secret)
    verify_source(head, task)


def verify_source(head: Head, task: TableTask) -> None:
    """Raise unless the cursor still describes this config and this database."""
    route, target = task.route, task.plan.target
    if task.cursor.has_unknown_start and task.cursor.is_live:
        task.cursor.has_unknown_start = False
        raise LossError(
            "rows",
            f"{route.source} was imported without --scn, so its copy may lack any change since the export.",
            remedy="To follow Oracle, run `redoline repair`, which makes the copy equal, or import with --scn.",
        ).permanent()
    has_its_source = task.source_id == target.in_oracle.object_id
    if target.route != route and not (has_its_source and route.is_like(target.route)) and not admit_edit(task):
        has_new_name = target.route.source != route.source and target.route.engine == route.engine
        if task.is_source_renamed and (has_new_name or not has_its_source):
            raise ReloadNeededError(f"{route.source} has been renamed, and takes other settings along.")
        if shown := ", ".join(newly_hidden(target, route)):
            cause = f"a pattern in the config hides {shown}, which its copy shows"
            raise _needs_reload(task, cause, "To go on showing a column, give it `mask: none`. Otherwise")
        raise _needs_reload(task, "its settings in the config have changed since it was loaded", "Undo the edit, or")
    if head.identity != task.plan.database:
        change = f"it was loaded from {task.plan.database}, and `source.dsn` now leads to {head.identity}"
        raise _needs_reload(task, change, "Point the config back, or")
    if head.current_scn < task.scn and not head.is_standby:  # a standby may only lag
        earlier = f"it is at SCN {task.scn}, and Oracle only at {head.current_scn}, so this is an older database"
        raise _needs_reload(task, earlier, "Point the config back, or")
    if not head.has_supplemental_logging:
        raise table_error(route, LoggingGapError(head.current_scn)).permanent()


def verify_target(task: TableTask, found: Mapping[TableRef, Found], state: State) -> None:
    """Find the ClickHouse table that the cursor describes, or raise: a cursor alone proves nothing."""
    cursor, plan, due_ddl = task.cursor, task.plan, task.due_ddl
    # A crash can fall between the swap and the saving of the cursor, so the table's comment decides where the load is.
    for table in task.possible_tables:
        if not (it := found.get(table)) or not it.metadata or it.metadata.load_id != plan.load_id:
            continue
        if it.mismatch:
            raise it.mismatch
        if it.metadata.ddl_scn > max(plan.ddl_scn, due_ddl.scn if due_ddl else 0):
            raise _needs_reload(task, f"{table} has followed DDL that its cursor has not", "To start afresh,")
        is_just_built = table == live_table(task.route) and not cursor.is_live
        if not is_just_built and cursor.uuid not in (None, it.uuid):
            continue
        if it.metadata.ddl_scn < cursor.altered_scn:
            raise ReloadNeededError(f"{task.route.source}: ClickHouse has lost the latest ALTER of {table}.")
        if not is_just_built and cursor.has_rows and not it.has_rows:
            if not (plan.target.expiry or (cursor.is_live and task.engine.shrinks) or state.is_erased(plan)):
                raise unlogged_rows.lacks_rows(task, f"{table} was emptied in ClickHouse", "To fill it again,")
            task.doubt_row_count()
        task.table = table
        cursor.has_rows, cursor.uuid, cursor.altered_scn = it.has_rows and not due_ddl, it.uuid, it.metadata.ddl_scn
        return
    missing = f"the table that was loaded as {task.route} is gone from ClickHouse, or was replaced"
    raise _needs_reload(task, missing, "Check `target.url`, or")


def _needs_reload(task: TableTask, cause: str, or_else: str) -> TableError:
    return TableError(f"{task.route.source}: {cause}.", remedy=f"{or_else} run `redoline reload` for this table.")
