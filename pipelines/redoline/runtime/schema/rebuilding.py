"""Rebuilds a table from its own rows after an edit of its layout, its engine or a type.

The rebuild is a load with one piece, which is copied inside ClickHouse. As during any reload, the earlier load goes on
taking changes until the swap, and the new one replays all those since it began.
"""

import pyarrow as pa

from redoline.core.errors import ReloadNeededError, TableError
from redoline.core.limits import Limits
from redoline.core.numbers import canonical_number
from redoline.core.table import Column
from redoline.core.target import Target
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.client import literal, quote
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.parts import lacks_recorded_blocks
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.destinations.clickhouse.types import EXACT, column_type, needs_exact
from redoline.discovery.rearranging import narrowed_columns, rearranged
from redoline.pipeline import Pipeline, log
from redoline.runtime import healing
from redoline.runtime.table_task import TableTask
from redoline.state.records import LoadPlan

_INHERITED = ("database", "estimated_rows", "described_scn", "last_ddl", "key_indexes", "ddl_scn")


def admit_edit(task: TableTask) -> bool:
    """Tell whether a table whose entry has been edited may go on, as a rebuild will follow. Note if that is due."""
    plan, cursor = task.plan, task.cursor
    if plan.copies_outgoing and not cursor.is_live:  # the edit has overtaken a rebuild, which is given up
        task.is_due_for_rebuild = not cursor.wants_reload
        return task.is_due_for_rebuild
    # DDL is applied with the earlier settings, so an edit cannot help a table that has stopped there.
    is_stuck = cursor.pause is not None and task.due_ddl is not None
    if is_stuck or not (cursor.is_live or not plan.pieces) or not _edited_target(task):
        return False
    task.is_due_for_rebuild = cursor.is_live and not (task.successor or cursor.gap or task.pending_ddl)
    return True


def follow_edit(pipeline: Pipeline, task: TableTask) -> None:
    """The writer's job, for a table that `admit_edit` has found due."""
    if not task.cursor.is_live:
        _give_up(pipeline, task)
    elif target := _edited_target(task):
        _begin(pipeline, target, task)
    task.is_stopped = True


def _edited_target(task: TableTask) -> Target | None:
    try:
        return rearranged(task.plan.target, task.route) if task.plan.can_be_rearranged else None
    except TableError as error:
        remedy = f"{error.remedy} If the edit is for DDL that the table has not followed yet, run `redoline reload`."
        raise TableError(error.cause, remedy=remedy) from None


def _give_up(pipeline: Pipeline, task: TableTask) -> None:
    """Make the earlier load the table's only one again. Its cursor is found inside the rebuild's."""
    state, route, outgoing = pipeline.state, task.route, task.cursor.outgoing
    with pipeline.locks.hold(f"plan-{route.id}"):
        if state.plans([route])[route.id] != task.plan:
            return
        earlier = state.replaced([route]).get(route.id)
        history = outgoing and outgoing.schema_history
        if not earlier or (history and history.steps_after(earlier.ddl_scn)) or task.pending_ddl:
            raise ReloadNeededError(f"{route.source}: its settings have changed during its rebuild, as has the table.")
        if not Tables(task.engine.client, pipeline.owner).holds(task.engine.live, earlier.load_id):
            raise ReloadNeededError(f"{route.source}: its settings changed just as its rebuild was swapped in.")
        state.save_plan(earlier)


def _begin(pipeline: Pipeline, target: Target, task: TableTask) -> None:
    state, plan, route, old = pipeline.state, task.plan, target.route, task.engine
    new, tables = ENGINES[route.engine](old.client, target), Tables(old.client, pipeline.owner)
    same_names = {it.target_name: it.target_name for it in target.identity}
    if old.client.topology.is_sharded and not old.shard_key(old.target).hashes_like(new.shard_key(target), same_names):
        raise _needs_oracle(task, "its rows would belong on other shards")
    for column in narrowed_columns(plan.target, target):
        if not _fits(old, task.readback().query(), column):
            raise _needs_oracle(task, f"{column.name} has values that {column_type(column)} cannot hold")
    with pipeline.locks.hold(f"plan-{route.id}"):
        if state.plans([route])[route.id] == plan:
            tables.list_own_elements(plan.target, plan.load_id)
            load_id = create_load(tables, target := tables.settle(target), copies_live_rows=True)
            state.save_replaced(route, plan)
            state.save_plan(
                LoadPlan(
                    load_id=load_id,
                    target=target,
                    start=task.cursor.position,
                    start_time=task.cursor.fresh_as_of or plan.start_time,
                    cuts=(),
                    is_seeded=True,
                    copies_outgoing=True,
                    replaces_a_table=True,
                    ahead_scn=task.cursor.ahead_scn,
                    **{it: getattr(plan, it) for it in _INHERITED},
                )
            )
            log.warning("%s is being rebuilt from its own rows, since its settings have changed.", route)


def copy_outgoing_rows(pipeline: Pipeline, plan: LoadPlan, new: Engine) -> int:
    """Load a rebuild's one piece, and return how many rows its stage then has. Idempotent."""
    route = plan.target.route
    earlier = pipeline.state.replaced([route])[route.id]
    old, stage = ENGINES[earlier.target.route.engine](new.client, earlier.target), stage_table(route, plan.load_id)
    rows = Readback(old, earlier.load_id, old.live, plan.start.scn)
    new.seed(stage, Alteration(old, new, {}, {}).values, rows.query())
    return new.client.total(f"SELECT count() FROM {stage.sql}")


def inherits_a_fault(task: TableTask) -> bool:
    """Before a rebuild's swap, have it repaired if the table that it was copied from may have been wrong."""
    if not task.plan.copies_outgoing or task.cursor.awaits_repair:
        return False
    source = task.cursor.outgoing and task.cursor.outgoing.cursor
    is_sound = source and source.is_flowing and not (source.gap or source.count_due_scn)
    if source and is_sound and not lacks_recorded_blocks(task.engine.client, task.route.database, source.blocks):
        return False
    cause = f"{task.route.source}: the table that it was rebuilt from may have lacked rows."
    healing.owe_repair(task, cause, (task.plan.start.scn, task.scn))
    return True


def _fits(old: Engine, rows: str, column: Column) -> bool:
    """A value that comes later is also among the new load's changes, which deal with it as `on_unfit` says."""
    name, limits = quote(column.target_name), Limits.of(column, old.client.years, is_key=True)
    is_inexact = f"mapContains({EXACT}, {literal(column.target_name)})" if needs_exact(old.target.stored) else "0"
    has_more_places = f"length(extract(toString({name}), '[.](.*)')) > {limits.places}"
    figures = f"countIf({is_inexact} OR {has_more_places}), toString(min({name})), toString(max({name}))"
    found = old.client.rows(f"SELECT {figures} FROM ({rows})")
    extremes = canonical_number(pa.array([it for _, *both in found for it in both], pa.string()))
    return not any(count for count, *_ in found) and not limits.refuses(extremes.drop_null()).true_count


def _needs_oracle(task: TableTask, why: str) -> TableError:
    return TableError(
        f"{task.route.source}: its settings in the config have changed since it was loaded, and {why}.",
        remedy="Undo the edit, or run `redoline reload` for this table.",
    )
