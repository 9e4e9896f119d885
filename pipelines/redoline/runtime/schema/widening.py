"""Widens a load's NUMBER columns for values that do not fit them. Oracle's table is not read again.

Both functions end by saving the table's plan. Until then nothing writes the wider values, so they can be repeated.
"""

from redoline.core.errors import ReloadNeededError
from redoline.core.number_types import NumberTypes, types_of, widened
from redoline.core.target import Target
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.parts import lacks_recorded_blocks
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.destinations.clickhouse.widening import copy_loaded_rows, require_our_definition, widen_in_place
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.schema.apply import seeded_plan
from redoline.runtime.table_task import TableTask
from redoline.state.records import LoadPlan


def widen_table(pipeline: Pipeline, dirty_scn: int, task: TableTask) -> None:
    """The writer's job for a table whose changes need wider types. Others may have written up to `dirty_scn`."""
    route, needed = task.plan.target.route, task.memory.needed_types
    require_our_definition(task.plan.target, needed)
    # No write passes DDL that has not been applied.
    written_scn = min([max(dirty_scn, task.memory.written_scn), *(it.scn - 1 for it in task.pending_ddl[:1])])
    with pipeline.locks.hold(f"plan-{route.id}"):
        if pipeline.state.plans([route])[route.id] == task.plan:
            if task.cursor.is_live:
                _widen_live_table(pipeline, task, needed, written_scn)
            else:
                widen_stage(pipeline, task.sink, task.plan, needed, written_scn)
    task.memory.needed_types, task.is_stopped = {}, True


def widen_stage(pipeline: Pipeline, sink: Sink, plan: LoadPlan, needed: NumberTypes, written_scn: int = 0) -> None:
    """Widen a load that has not been swapped in. The caller must hold the table's plan lock.

    Other processes may go on writing by the earlier plan. If the stage must be copied, they write to one that is given
    up, and what they have not put on record by now is read again.
    """
    state, route = pipeline.state, plan.target.route
    require_our_definition(plan.target, needed)
    old, new = sink.engine_for(plan.target), sink.engine_for(widened(plan.target, needed))
    stage = stage_table(route, plan.load_id)
    if widen_in_place(old, new, stage):
        state.save_plan(plan.but(target=new.target))
    else:
        progress, cursor = state.progress(plan), plan.cursor_from(state.cursors().get(route.id))
        load_id = create_load(Tables(new.client, pipeline.owner), new.target, copies_live_rows=True)
        copy_loaded_rows(new, stage, stage_table(route, load_id), plan.start.scn)
        has_lost_rows = lacks_recorded_blocks(new.client, route.database, cursor.blocks)
        state.save_plan(
            plan.but(
                load_id=load_id,
                first_load_id=plan.first_load_id or plan.load_id,
                target=new.target,
                # A merge may have replaced a loaded row by a change, which the copy then lacks until it is replayed.
                copied_scn=max(plan.copied_scn, written_scn, cursor.position.scn),
                gap=cursor.gap_until(cursor.position.scn) if has_lost_rows else cursor.gap,
            )
        )
        for chunk, done in enumerate(progress):
            if done.pieces:
                state.save_progress(route, chunk, done.but(load_id=load_id))
    _log(plan.target, new.target)


def _widen_live_table(pipeline: Pipeline, task: TableTask, needed: NumberTypes, written_scn: int) -> None:
    plan, cursor = task.plan, task.cursor
    old, new = task.engine, task.sink.engine_for(widened(plan.target, needed))
    cursor.feed = None
    is_unwritten = cursor.fingerprint is not None and cursor.fingerprint == task.readback().fingerprint()
    if widen_in_place(old, new, task.table):
        if is_unwritten:
            task.take_fingerprint()
        pipeline.state.save_plan(plan.but(target=new.target))
    elif step := task.due_ddl:  # a new load's schema history would begin after it
        raise ReloadNeededError(f"{task.route.source}: a column needs a wider type for the rows of: {step.sql}")
    else:
        tables = Tables(new.client, pipeline.owner)
        plan = seeded_plan(tables, plan, cursor, new, task.readback(), Alteration(old, new, {}, {}))
        LostWrites(pipeline).look_after_copy(task)
        # The new load would forget a repair of keys that is under way, or a count that is due.
        may_be_wrong = cursor.count_due_scn or (task.command and task.command.kind in ("mend", "widen"))
        gap = cursor.gap_until(cursor.position.scn) if may_be_wrong and task.is_countable else cursor.gap
        start_time = cursor.fresh_as_of or plan.start_time
        pipeline.state.save_plan(plan.but(start_time=start_time, gap=gap, copied_scn=written_scn))
    _log(old.target, new.target)


def _log(old: Target, new: Target) -> None:
    for name, kind in sorted(types_of(new).items() - types_of(old).items()):
        log.info("%s: column %s is now %s, since a value needs that.", new.route, name, kind)
