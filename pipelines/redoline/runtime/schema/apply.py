"""Applies one DDL statement to a target that has all the changes before it, and none after.

It ends by saving the table's plan. Until then it can be cut short and repeated.
"""

from redoline.core.errors import ReloadNeededError, TableError
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.pipeline import Pipeline, log
from redoline.runtime import error_policy
from redoline.runtime.key_repair import repair_partition
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.schema import reshaping
from redoline.runtime.table_task import TableTask
from redoline.state.records import DdlStep, LoadPlan, TableCursor


def needs_a_job(task: TableTask, step: DdlStep) -> bool:
    """Take a step that the table has reached. Raise, or drop the table, if the step cannot be applied."""
    source, said = task.route.source, f"at SCN {step.scn} Oracle ran: {step.sql}"
    if task.on_ddl == "halt":
        remedy = "Set `on_ddl` to process or ignore, or run `redoline reload`."
        raise TableError(f"{source}: `on_ddl` is halt, and {said}", remedy=remedy)
    if step.effect in ("reload", "leave"):
        task.journal.record(task.route, "ddl", (step.scn, step.scn), step.sql, is_ok=True)
    if step.effect == "reload":
        raise ReloadNeededError(f"{source} must be read again, as {step.detail}: {said}")
    if step.effect == "leave":
        error_policy.drop(task, step.sql)
    return step.effect != "leave"


def apply_ddl(pipeline: Pipeline, task: TableTask, step: DdlStep) -> bool:
    """Return False if a reload has begun, which makes the step void."""
    plan, route, is_ignored = task.plan, task.plan.target.route, task.on_ddl == "ignore"
    with pipeline.locks.hold(f"plan-{route.id}"):
        if pipeline.state.plans([route])[route.id] != plan:
            return False
        # Once a change of columns has been ignored, the target keeps its columns until it is reloaded.
        keeps_columns = is_ignored or plan.keeps_columns
        target = (reshaping.ignored if keeps_columns else reshaping.followed)(plan.target, step)
        target = target.copied_from(plan.database.source_database)
        reshaping.require_same_meaning(plan.target, target, step)
        old, new = task.engine, task.sink.engine_for(target)
        tables = Tables(new.client, pipeline.owner)
        defaults = reshaping.default_values(target, step, new.client, pipeline.config)
        alteration = Alteration(old, new, step.renames, defaults)
        if not alteration.keeps_all_values:
            raise ReloadNeededError(
                f"{route.source}: a column's new type cannot hold its old values, after: {step.sql}"
            )

        ignores_a_change = is_ignored and step.after.columns != plan.target.in_oracle.columns
        plan = plan.but(target=target, ddl_scn=step.scn, keeps_columns=plan.keeps_columns or ignores_a_change)
        if step.effect != "alter" and is_ignored:
            plan = plan.but(has_extra_rows=True)
        elif step.effect == "truncate":
            old.truncate(stage_table(route, plan.load_id), step.scn, step.time)
        elif step.effect == "mend":
            plan = plan.but(ahead_scn=repair_partition(pipeline, task, step))

        if not alteration.is_empty:
            if tables.is_altered(target, step.scn) or alteration.is_possible():
                tables.alter(alteration, target, plan.load_id, step.scn)
            else:
                plan = seeded_plan(tables, plan, task.cursor, new, task.readback(), alteration)
                LostWrites(pipeline).look_after_copy(task)
                plan = plan.but(start_time=step.time, gap=task.cursor.gap)
        task.journal.record(route, "ddl", (step.scn, step.scn), step.sql, is_ok=not is_ignored)
        pipeline.state.save_plan(plan)
        log.info("%s: followed %s", route, step.sql)
        return True


def seeded_plan(
    tables: Tables, plan: LoadPlan, cursor: TableCursor, engine: Engine, rows: Readback, alteration: Alteration
) -> LoadPlan:
    """Begin a load that takes its rows from an earlier target, and nothing from Oracle."""
    target = tables.settle(engine.target.copied_from(plan.database.source_database), keeps_premade=True)
    load_id = create_load(tables, target, copies_live_rows=True)
    engine.seed(stage_table(target.route, load_id), alteration.values, rows.query())
    return plan.but(
        load_id=load_id,
        target=target,
        start=cursor.position,
        gap=cursor.gap,
        has_unknown_start=cursor.has_unknown_start,
        cuts=None,
        copied_scn=0,
        copies_outgoing=False,
        first_load_id=None,
        replaces_a_table=False,
        is_seeded=plan.has_all_rows,
        old_names={name: f"{name}_old" for name in alteration.added} | alteration.renames,
        ahead_scn=max(plan.ahead_scn, cursor.ahead_scn),
    )
