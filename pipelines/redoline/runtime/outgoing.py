"""Keeps the table that readers see following the redo while its reload is under way.

The earlier load gets a follower of its own, beside the reload's. It never alters its table, and runs no errand. All
that it remembers is saved inside the reload's cursor, and so ends with the swap.
"""

from collections.abc import Iterator, Sequence

from redoline.core.errors import ReloadNeededError
from redoline.core.hidden_columns import is_unaffected
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.pipeline import Sink
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.schema import reshaping
from redoline.runtime.table_task import TableTask
from redoline.state.records import DdlStep, Outgoing, TableCursor
from redoline.state.store import State


def outgoing_tasks(state: State, tasks: Sequence[TableTask], setbacks: Setbacks) -> Iterator[TableTask]:
    reloads = [(it, it.cursor.outgoing) for it in tasks if it.cursor.outgoing]
    replaced = state.replaced([it.route for it, _ in reloads]) if reloads else {}
    for reload, stored in reloads:
        cursor, plan = stored.cursor, replaced.get(reload.route.id)
        if not plan or plan.load_id != cursor.load_id:
            if reload.plan.pieces and not cursor.paused:  # without pieces, the swap comes at once
                why = ReloadNeededError(f"{reload.route.source}: it was loaded with other settings or columns.")
                reload.update(outgoing=Outgoing(cursor=cursor.model_copy(update={"paused": str(why)})))
            continue
        schema_history = stored.schema_history or state.schema_histories([plan])[plan.load_id]
        plan = stored.plan or plan
        if plan.target.route != reload.route and is_unaffected(plan.target, reload.route):
            plan = plan.model_copy(update={"target": plan.target.model_copy(update={"route": reload.route})})
        task = TableTask.resume(reload.route, plan, cursor, schema_history)
        task.successor, reload.is_replacing = reload, True
        if not stored.plan and cursor.wants_reload and not cursor.is_stuck:
            # It stands before the DDL that the reload is for, and may be able to pass it.
            task.update(paused=None, wants_reload=False)
            setbacks.paused.discard(plan.load_id)
        yield task


def cursors_to_save(tasks: Sequence[TableTask]) -> dict[str, TableCursor]:
    """Return them by route id."""
    for it in tasks:
        if it.successor and not it.successor.cursor.is_live:
            it.successor.update(outgoing=Outgoing(cursor=it.cursor, plan=it.plan, schema_history=it.schema_history))
    return {it.route.id: it.cursor for it in tasks if not it.successor}


def holds_up_swap(task: TableTask, reload: TableTask) -> bool:
    """A history has what came before its reload only from the old table, which a late commit may have moved back."""
    route, cursor = task.plan.target.route, task.cursor
    if task.successor is not reload or not ENGINES[route.engine].keeps_history(route):
        return False
    return cursor.is_flowing and not cursor.slowed and cursor.position.scn < reload.plan.start.scn


def may_pass(task: TableTask, step: DdlStep) -> bool:
    """A reload that must stop at the statement is swapped in there, and a history would get what follows twice."""
    reload = task.successor
    if reload is None:
        return False
    return step.scn <= reload.plan.start.scn or step.scn < reload.scn or reload.cursor.wants_reload


def pass_ddl(task: TableTask, step: DdlStep, sink: Sink, tables: Tables) -> None:
    """Go on in the old columns, or raise if the table would then be wrong. Safe to repeat."""
    plan = task.plan
    cannot = ReloadNeededError(f"{task.route.source}: at SCN {step.scn} Oracle ran: {step.sql}")
    old, is_ignored = sink.engine_for(plan.target), task.on_ddl == "ignore"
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
    if is_half_applied or not Alteration(old, sink.engine_for(target), {}, {}).is_empty:
        raise cannot
    if step.effect == "truncate" and not is_ignored:
        old.truncate(stage_table(target.route, plan.load_id), step.scn, step.time)
    task.plan = plan.model_copy(update={"target": target, "ddl_scn": step.scn})
