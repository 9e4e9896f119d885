"""The copies themselves: one asset for each table, partitioned by day, all fed by one LogMiner pass."""

from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.health.check_results import CheckResults
from dagster_redoline.health.checks import every_check
from dagster_redoline.health.exceptions import exceptions_result
from dagster_redoline.health.figures import SCHEMA, freshness_policy, reporting, schema_of
from dagster_redoline.io_managers import all_resources, destinations_in, io_manager_key
from dagster_redoline.naming import PURPOSE_TAG, Job, load_key, table_key, today
from dagster_redoline.problems import failure
from dagster_redoline.resources import as_failure, pipeline_in, progress_in
from redoline.core.config.sections import Config
from redoline.core.route import Route
from redoline.operations.health.examine import noting_halt
from redoline.operations.health.lag import limits_of
from redoline.pipeline import Pipeline
from redoline.runtime.waiting import catch_up, follow
from redoline.state.holds import held_tables
from redoline.state.records import Manifest

# With a run for each window the lag would be over seven seconds, so one run writes many windows. The run still ends
# after this time, so that its paused tables are tried again.
FOLLOW_SECONDS = 600


def capture_asset(config: Config, manifest: Manifest) -> dg.AssetsDefinition:
    # The first day lies in the future if the clock was ahead then.
    name, first_day = config.name, min(manifest.first_day.isoformat(), today())

    @dg.multi_asset(
        name=f"{name}_changes",
        specs=[_spec(config, route, manifest) for route in manifest.routes],
        can_subset=True,
        partitions_def=dg.DailyPartitionsDefinition(start_date=first_day, end_offset=1),
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys=all_resources(name),
    )
    def changes(context: dg.AssetExecutionContext) -> Iterator[object]:
        pipeline, selected = pipeline_in(context, name), context.selected_asset_keys
        routes = [route for route in manifest.routes if table_key(name, route) in selected]
        with as_failure(), noting_halt(pipeline):
            if internals.op_context(context).run.tags.get(PURPOSE_TAG) == f"{name}/{Job.CAPTURE}":
                # The health sensor materializes the tables meanwhile, so that reporting adds no lag.
                for _ in follow(pipeline, destinations_in(context, name), FOLLOW_SECONDS):
                    if pipeline.config.schedule.minutes_at(datetime.now(UTC)):
                        break
                return
            catch_up(pipeline, destinations_in(context, name), routes, progress_in(context, name).caught_up)
        with as_failure():
            yield from _report(context.instance, pipeline, routes)

    return changes


def _report(
    instance: dg.DagsterInstance, pipeline: Pipeline, routes: list[Route]
) -> Iterator[dg.MaterializeResult[None]]:
    held, problems = held_tables(pipeline.state, routes), []
    with reporting(pipeline, routes) as figures:
        for route in routes:
            cursor = figures.cursors.get(route.id)
            if route.id in held:
                problems.append(held[route.id])
            elif cursor and cursor.is_flowing:
                yield dg.MaterializeResult(
                    asset_key=table_key(pipeline.config.name, route),
                    metadata=figures.metadata(route),
                    data_version=dg.DataVersion(figures.version(route)),
                )
                figures.note_reported(route)
            elif not (cursor and cursor.gone):
                problems.append((cursor and cursor.paused) or f"{route.source} is not loaded yet.")
    checks = CheckResults(instance, every_check(pipeline.config, routes))
    for result in filter(None, (exceptions_result(pipeline, route) for route in routes)):
        checks.post(result)
    checks.keep_shown()
    if problems:
        raise failure(*problems)


def _spec(config: Config, route: Route, manifest: Manifest) -> dg.AssetSpec:
    name, is_gone = config.name, route.id in manifest.gone
    metadata = {"source": str(route.source), "dagster/table_name": str(route)}
    return dg.AssetSpec(
        table_key(name, route),
        deps=[dg.AssetDep(load_key(name, route), partition_mapping=dg.AllPartitionMapping())],
        description="Gone: its source was dropped or renamed. The copy is kept as it was then."
        if is_gone
        else "The copy in ClickHouse. Materializing any day applies all that Oracle has committed so far.",
        metadata=metadata | {SCHEMA: schema_of(manifest.columns[route.id])},
        group_name=name,
        kinds={"clickhouse"},
        skippable=True,
        freshness_policy=None if is_gone else freshness_policy(limits_of(config)),
    ).with_io_manager_key(io_manager_key(route.engine))
