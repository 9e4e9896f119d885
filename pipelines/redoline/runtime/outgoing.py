"""Keeps the table that readers see following the redo while its reload is under way.

The outgoing load gets a task of its own, beside the reload's. It never alters its table, and serves no command. Its
cursor is saved inside the reload's cursor, and so ends with the swap.
"""

from collections.abc import Sequence

from redoline.core.errors import ReloadNeededError
from redoline.core.hidden_columns import is_unaffected
from redoline.core.table_state import Failed, PauseReason, Progressed, transition
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.runtime.schema import reshaping
from redoline.runtime.table_task import TableTask
from redoline.state.records import DdlStep, LoadPlan, Outgoing, SchemaHistory, TableCursor
from redoline.state.store import State


def outgoing_load(state: State, reload: TableTask) -> tuple[LoadPlan, TableCursor, SchemaHistory] | None:
    """Return the load that this one replaces, if that can go on taking changes."""
    if not (stored := reload.cursor.outgoing):
        return None
    cursor, plan = stored.cursor.model_copy(), state.replaced([reload.route]).get(reload.route.id)
    if not plan or plan.load_id != cursor.load_id:
        if reload.plan.pieces and not cursor.pause:  # without pieces, the swap comes at once
            why = ReloadNeededError(f"{reload.route.source}: it was loaded with other settings or columns.")
            cursor.state = transition(cursor.state, Failed(PauseReason(cause=why.cause, remedy=why.remedy)))
            reload.cursor.outgoing = Outgoing(cursor=cursor)
        return None
    history = stored.schema_history or state.schema_histories([plan])[plan.load_id]
    plan = stored.plan or plan
    if plan.target.route != reload.route and is_unaffected(plan.target, reload.route):
        plan = plan.but(target=plan.target.but(route=reload.route))
    if not stored.plan and cursor.wants_reload and not cursor.cannot_go_on:
        # It stands before the DDL that the reload is for, and may be able to pass it.
        cursor.state = transition(cursor.state, Progressed())
    return plan, cursor, history


def cursors_to_save(tasks: Sequence[TableTask]) -> dict[str, TableCursor]:
    """Return copies, by route id."""
    for it in tasks:
        if it.successor and not it.successor.cursor.is_live:
            saved = Outgoing(cursor=it.cursor.model_copy(), plan=it.plan, schema_history=it.schema_history)
            it.successor.cursor.outgoing = saved
    return {it.route.id: it.cursor.model_copy() for it in tasks if not it.successor}


def holds_up_swap(task: TableTask, reload: TableTask) -> bool:
    """A reloaded history inherits its earlier changes from the outgoing table, which must first have them all."""
    route, cursor = task.plan.target.route, task.cursor
    is_on_its_way = cursor.is_flowing and not cursor.slowed and cursor.position.scn < reload.plan.start.scn
    return is_on_its_way and ENGINES[route.engine].keeps_history(route)


def may_pass(reload: TableTask, step: DdlStep) -> bool:
    """Tell whether the outgoing load may pass the DDL. If the reload is swapped in there, it must not get ahead."""
    return step.scn <= reload.plan.start.scn or step.scn < reload.cursor.position.scn or reload.cursor.wants_reload


def pass_ddl(task: TableTask, step: DdlStep, tables: Tables) -> None:
    """Take the outgoing table past the DDL with its old columns, or raise if it would be wrong. Safe to repeat."""
    plan = task.plan
    cannot = ReloadNeededError(f"{task.route.source}: at SCN {step.scn} Oracle ran: {step.sql}")
    old, is_ignored = task.engine, task.on_ddl == "ignore"
    # A history's truncate writes every row again, which would hold up the other tables.
    may_truncate = is_ignored or not old.keeps_history(task.route)
    is_possible = step.effect == "alter" or (step.effect == "truncate" and may_truncate)
    # The config may hide a column by its new name.
    if not is_possible or step.renames or task.on_ddl == "halt":
        raise cannot
    target = reshaping.ignored(plan.target, step)
    reshaping.require_same_meaning(plan.target, target, step)
    comments = [it.metadata for it in tables.look_up([old.live]).values() if it.metadata]
    is_half_applied = any(max(it.ddl_scn, it.begun_scn or 0) >= step.scn for it in comments)
    if is_half_applied or not Alteration(old, task.sink.engine_for(target), {}, {}).is_empty:
        raise cannot
    if step.effect == "truncate" and not is_ignored:
        old.truncate(stage_table(target.route, plan.load_id), step.scn, step.time)
    task.plan = plan.but(target=target, ddl_scn=step.scn)
