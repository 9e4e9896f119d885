"""The asset checks: `row_count` compares both ends, `replicating` is red during a pause, and engines add their own."""

from collections.abc import Iterator, Sequence

import dagster as dg

from dagster_redoline.health.check_results import as_result, verdict
from dagster_redoline.health.checks import gone_metadata, replicating
from dagster_redoline.io_managers import all_resources, destinations_in
from dagster_redoline.naming import REPLICATING, ROW_COUNT, check_key, table_checks_of, table_key
from dagster_redoline.resources import as_failure, pipeline_in
from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.operations.verification.count import compare_counts
from redoline.state.records import Counts
from redoline.state.status import table_statuses


def table_checks(name: str, routes: Sequence[Route]) -> dg.AssetChecksDefinition:
    @dg.multi_asset_check(
        name=f"{name}_checks",
        specs=[
            dg.AssetCheckSpec(check, asset=table_key(name, route), description=description)
            for route in routes
            for check, description in (
                table_checks_of(route) | {REPLICATING: "It is not paused, and awaits no repair."}
            ).items()
        ],
        can_subset=True,
        required_resource_keys=all_resources(name),
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        pipeline = pipeline_in(context, name)
        selected = context.selected_asset_check_keys
        asked = {
            route: [it for it in table_checks_of(route) if check_key(name, route, it) in selected] for route in routes
        }

        def passed_as_gone(route: Route, sql: str) -> list[dg.AssetCheckResult]:
            return [as_result(verdict(check_key(name, route, it), None, gone_metadata(sql))) for it in asked[route]]

        gone = pipeline.state.gone(routes)
        for route in (it for it in routes if it.id in gone):
            yield from passed_as_gone(route, gone[route.id])
            asked[route] = []
        plans = pipeline.state.plans([route for route in routes if asked[route]])
        for route in routes:
            if ROW_COUNT in asked[route] and route.id in plans and not plans[route.id].is_countable(pipeline.config):
                asked[route].remove(ROW_COUNT)
                why = f"{route.source} is copied without a load or without some transactions, so its counts may differ."
                yield as_result(verdict(check_key(name, route, ROW_COUNT), why, only_warns=True))
        with as_failure():
            counted = [it for it in routes if asked[it]]
            for route, counts in compare_counts(pipeline, destinations_in(context, name), counted):
                # The count itself may have been the first to read the DDL that dropped the table.
                if isinstance(counts, TableError) and (sql := pipeline.state.gone([route]).get(route.id)):
                    yield from passed_as_gone(route, sql)
                else:
                    yield from (as_result(_verdict(check_key(name, route, it), counts)) for it in asked[route])

        watched = [it for it in routes if check_key(name, it, REPLICATING) in selected]
        for status in table_statuses(pipeline.state, watched):
            yield as_result(replicating(name, status))

    return checks


def _verdict(key: dg.AssetCheckKey, counts: Counts | TableError) -> dg.AssetCheckEvaluation:
    if isinstance(counts, TableError):
        return verdict(key, str(counts))
    if key.name != ROW_COUNT:
        problem = counts.problem if counts.faults is None else counts.faults.get(key.name)
        return verdict(key, problem, {"scn": str(counts.scn)})
    figures = {"oracle_rows": counts.oracle, "clickhouse_rows": counts.clickhouse, "scn": str(counts.scn)}
    return verdict(key, counts.problem, figures)
