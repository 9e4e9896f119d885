"""Applies one DDL statement to a target that has all the changes before it, and none after.

It ends by saving the table's plan. Until then it can be cut short and repeated.
"""

from redoline.core.errors import ReloadNeededError
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime.key_repair import repair_partition
from redoline.runtime.schema import reshaping
from redoline.runtime.table_task import TableTask
from redoline.state.records import DdlStep, LoadPlan, TableCursor


def apply_ddl(pipeline: Pipeline, sink: Sink, task: TableTask, step: DdlStep, *, is_ignored: bool) -> None:
    plan, route = task.plan, task.plan.target.route
    with pipeline.locks.hold(f"plan-{route.id}"):
        if pipeline.state.plans([route])[route.id] != plan:  # a reload has begun
            return
        # A target whose columns were kept as they were goes on so, until it is reloaded.
        keeps_columns = is_ignored or plan.keeps_columns
        target = (reshaping.ignored if keeps_columns else reshaping.followed)(plan.target, step)
        target = target.copied_from(plan.database.source_database)
        reshaping.require_same_meaning(plan.target, target, step)
        old, new = sink.engine_for(plan.target), sink.engine_for(target)
        tables = Tables(new.client, pipeline.owner)
        defaults = reshaping.default_values(target, step, new.client, pipeline.config)
        alteration = Alteration(old, new, step.renames, defaults)
        if not alteration.keeps_all_values:
            raise ReloadNeededError(
                f"{route.source}: a column's new type cannot hold its old values, after: {step.sql}"
            )

        changes: dict[str, object] = {"target": target, "ddl_scn": step.scn}
        changes["keeps_columns"] = keeps_columns and (
            plan.keeps_columns or step.after.columns != plan.target.in_oracle.columns
        )
        if step.effect != "alter" and is_ignored:
            changes["has_extra_rows"] = True
        elif step.effect == "truncate":
            old.truncate(stage_table(route, plan.load_id), step.scn, step.time)
        elif step.effect == "mend":
            changes["ahead_scn"] = repair_partition(pipeline, task, old, step)
        plan = plan.model_copy(update=changes)

        if not alteration.is_empty:
            if tables.is_altered(target, step.scn) or alteration.is_possible():
                tables.alter(alteration, target, plan.load_id, step.scn)
            else:
                plan = seeded_plan(tables, plan, task.cursor, new, task.readback(old), alteration)
                plan = plan.model_copy(update={"start_time": step.time})
        Journal(new.client, pipeline.config.name).record(
            route, "ddl", (step.scn, step.scn), step.sql, is_ok=not is_ignored
        )
        pipeline.state.save_plan(plan)
        log.info("%s: followed %s", route, step.sql)


def seeded_plan(
    tables: Tables, plan: LoadPlan, cursor: TableCursor, engine: Engine, rows: Readback, alteration: Alteration
) -> LoadPlan:
    """Begin a load that takes its rows from an earlier target, and nothing from Oracle."""
    target = tables.settle(engine.target.copied_from(plan.database.source_database), keeps_premade=True)
    load_id = create_load(tables, target, copies_live_rows=True)
    engine.seed(stage_table(target.route, load_id), alteration.values, rows.query())
    return plan.model_copy(
        update={
            "load_id": load_id,
            "target": target,
            "start": cursor.position,
            "gap": cursor.gap,
            "is_adrift": cursor.is_adrift,
            "cuts": None,
            "replaces_a_table": False,
            "is_seeded": plan.has_all_rows,
            "old_names": {name: f"{name}_old" for name in alteration.added} | alteration.renames,
            "ahead_scn": max(plan.ahead_scn, cursor.ahead_scn),
        }
    )
