"""The health checks as Dagster knows them, and the asset that stands for Oracle."""

from collections.abc import Iterator, Sequence

import dagster as dg

from dagster_redoline.health.check_results import as_result, verdict, verdict_on
from dagster_redoline.health.exceptions import EXCEPTIONS
from dagster_redoline.naming import CHECKSUMS, REPLICATING, SUMS, Job, check_key, check_keys, source_key, table_key
from dagster_redoline.resources import as_failure, pipeline_in, pipeline_key
from redoline.core.config.sections import Config
from redoline.core.route import Route
from redoline.operations.health.examine import examine
from redoline.operations.health.records import Health, Reading
from redoline.state.status import TableStatus

_DESCRIPTIONS = {
    "log_retention": "Oracle's logs reach back far enough to outlast an outage.",
    "log_margin": "The oldest log that a table or an open transaction needs is far from being deleted.",
    "archive_destinations": "Oracle's local archive destinations work.",
    "archive_space": "Oracle's recovery area has room.",
    "open_transaction": "No transaction has been open for long.",
    "lag": "What Oracle commits is soon acknowledged by ClickHouse.",
    "parts": "ClickHouse's merges keep up with the inserts.",
    "mutations": "ClickHouse's mutations end soon.",
}


def source_asset(name: str) -> dg.AssetSpec:
    description = "The Oracle database. It has the checks that concern all tables."
    return dg.AssetSpec(source_key(name), description=description, group_name=name, kinds={"oracle"})


def health_keys(config: Config, routes: Sequence[Route]) -> list[dg.AssetCheckKey]:
    name, health = config.name, config.health
    return [
        *(dg.AssetCheckKey(source_key(name), check) for check in health.source_checks),
        *(check_key(name, route, check) for route in routes for check in health.table_checks),
    ]


def every_check(config: Config, routes: Sequence[Route]) -> list[dg.AssetCheckKey]:
    others = [
        check_key(config.name, route, check)
        for route in routes
        for check in (SUMS, CHECKSUMS, *([EXCEPTIONS] if route.exceptions_name else []))
    ]
    return [*health_keys(config, routes), *check_keys(config.name, routes), *others]


def readings_by_key(name: str, routes: Sequence[Route], health: Health) -> dict[dg.AssetCheckKey, Reading]:
    by_asset = {source_key(name): health.source} | {table_key(name, it): health.tables.get(it.id, {}) for it in routes}
    return {dg.AssetCheckKey(key, check): it for key, checks in by_asset.items() for check, it in checks.items()}


def health_checks(config: Config, routes: Sequence[Route]) -> list[dg.AssetChecksDefinition]:
    if not (keys := health_keys(config, routes)):
        return []

    @dg.multi_asset_check(
        name=f"{config.name}_{Job.HEALTH}_checks",
        specs=[dg.AssetCheckSpec(it.name, asset=it.asset_key, description=_DESCRIPTIONS[it.name]) for it in keys],
        can_subset=True,
        required_resource_keys={pipeline_key(config.name)},
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with as_failure():
            health, _ = examine(pipeline_in(context, config.name))
        readings = readings_by_key(config.name, routes, health)
        unloaded = Reading.unknown("The table is not loaded yet.\nFinish its load, or run `redoline sync`.")
        for key in context.selected_asset_check_keys:
            yield as_result(verdict_on(key, readings.get(key, unloaded)))

    return [checks]


def replicating(name: str, status: TableStatus) -> dg.AssetCheckEvaluation:
    problem = status.stoppage or (f"{status.route.source} is not loaded yet." if status.scn is None else None)
    return verdict(check_key(name, status.route, REPLICATING), problem, gone_metadata(status.gone))


def gone_metadata(ddl: str | None) -> dict[str, dg.TextMetadataValue]:
    return {"gone": dg.MetadataValue.text(f"The copy is kept as it is. Oracle ran: {ddl}")} if ddl else {}
