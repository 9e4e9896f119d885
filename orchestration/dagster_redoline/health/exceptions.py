"""The asset check `exceptions`: a warning for as long as a table has rows that were set aside."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import dagster as dg

from dagster_redoline.health.check_results import as_result, verdict
from dagster_redoline.naming import check_key, table_key
from dagster_redoline.resources import as_failure, pipeline_in, pipeline_key
from redoline.core.errors import ClickHouseError
from redoline.core.route import Route
from redoline.destinations.clickhouse.exceptions import count_exceptions, exceptions_table
from redoline.pipeline import Pipeline

EXCEPTIONS = "exceptions"


def exceptions_checks(name: str, routes: Sequence[Route]) -> list[dg.AssetChecksDefinition]:
    by_key = {table_key(name, route): route for route in routes if route.exceptions_name}
    if not by_key:
        return []

    @dg.multi_asset_check(
        name=f"{name}_{EXCEPTIONS}",
        specs=[dg.AssetCheckSpec(EXCEPTIONS, asset=key, description="No row is set aside.") for key in by_key],
        can_subset=True,
        required_resource_keys={pipeline_key(name)},
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with as_failure():
            for key in context.selected_asset_check_keys:
                yield as_result(_verdict(pipeline_in(context, name), by_key[key.asset_key]))

    return [checks]


def exceptions_result(pipeline: Pipeline, route: Route) -> dg.AssetCheckEvaluation | None:
    """To keep the check fresh between its runs. A count that fails is no reason to stop copying."""
    if route.exceptions_name:
        with suppress(ClickHouseError):
            return _verdict(pipeline, route)
    return None


def set_aside_notices(pipeline: Pipeline) -> list[str]:
    with suppress(ClickHouseError), pipeline.clickhouse() as client:
        return [_notice(it, rows) for it in pipeline.state.all_routes() if (rows := count_exceptions(client, it))]
    return []


def _verdict(pipeline: Pipeline, route: Route) -> dg.AssetCheckEvaluation:
    with pipeline.clickhouse() as client:
        rows = count_exceptions(client, route)
    problem = _notice(route, rows) if rows else None
    return verdict(check_key(pipeline.config.name, route, EXCEPTIONS), problem, {"rows": rows}, only_warns=True)


def _notice(route: Route, rows: int) -> str:
    return f"{route.source}: {rows:,} {'row is' if rows == 1 else 'rows are'} set aside in {exceptions_table(route)}."
