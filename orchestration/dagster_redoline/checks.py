"""The asset checks: `row_count` compares both ends, and `replicating` turns red while a table is paused."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from dagster_redoline.io_managers import IO_MANAGERS, sinks_of
from dagster_redoline.naming import REPLICATING, ROW_COUNT, table_key
from dagster_redoline.resources import PIPELINE, as_failure
from redoline.flows.count import compare_counts
from redoline.flows.pipeline import Pipeline
from redoline.flows.state import TableCursor
from redoline.flows.waiting import Waiter, waiter
from redoline.model.errors import TableError
from redoline.model.table import Route

_DESCRIPTIONS = {
    ROW_COUNT: "count() with FINAL equals Oracle's COUNT(*) as of the table's position.",
    REPLICATING: "The table is not paused.",
}


def table_checks(name: str, routes: Sequence[Route]) -> dg.AssetChecksDefinition:
    @dg.multi_asset_check(
        name=f"{name}_checks",
        specs=[
            dg.AssetCheckSpec(check, asset=table_key(name, route), description=description)
            for route in routes
            for check, description in _DESCRIPTIONS.items()
        ],
        can_subset=True,
        required_resource_keys={PIPELINE, *IO_MANAGERS},
    )
    def checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        pipeline: Pipeline = getattr(context.resources, PIPELINE)
        selected = context.selected_asset_check_keys
        for route in routes:
            key = table_key(name, route)
            if dg.AssetCheckKey(key, ROW_COUNT) in selected:
                with as_failure(), waiter(pipeline, sinks_of(context)) as wait:
                    result = _row_count(pipeline, wait, route, key)
                yield result
            if dg.AssetCheckKey(key, REPLICATING) in selected:
                cursor = pipeline.state.cursors().get(route.id)
                problem = cursor.paused if cursor else f"{route.source} is not loaded yet."
                yield dg.AssetCheckResult(
                    asset_key=key, check_name=REPLICATING, passed=not problem, metadata=_as_text(problem)
                )

    return checks


def report_pauses(
    instance: dg.DagsterInstance,
    name: str,
    routes: Sequence[Route],
    before: Mapping[str, TableCursor],
    after: Mapping[str, TableCursor],
) -> None:
    """Turn `replicating` red or green at once, for each table that has paused or resumed."""
    for route in routes:
        was, now = (cursor.paused if cursor else None for cursor in (before.get(route.id), after.get(route.id)))
        if was != now:
            _report(instance, table_key(name, route), REPLICATING, not now, _as_text(now))


def restate_checks(instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
    """Follow a materialization, after which the UI would show both checks as not evaluated, and so hide a failure."""
    _report(instance, key, REPLICATING, True, {})
    latest = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, ROW_COUNT))
    if latest and isinstance(count := latest.evaluation, dg.AssetCheckEvaluation):  # else one is under way
        _report(instance, key, ROW_COUNT, count.passed, {**count.metadata, "restates_an_earlier_count": True})


def _report(instance: dg.DagsterInstance, key: dg.AssetKey, check: str, passed: bool, metadata: dict[str, Any]) -> None:
    instance.report_runless_asset_event(
        dg.AssetCheckEvaluation(asset_key=key, check_name=check, passed=passed, metadata=metadata)
    )


def _row_count(pipeline: Pipeline, wait: Waiter, route: Route, key: dg.AssetKey) -> dg.AssetCheckResult:
    try:
        counts = compare_counts(pipeline, wait, route)
    except TableError as error:
        return dg.AssetCheckResult(asset_key=key, check_name=ROW_COUNT, passed=False, metadata=_as_text(str(error)))
    if counts is None:
        why = _as_text(f"{route.source} is copied without a load or without some transactions, so counts may differ.")
        return dg.AssetCheckResult(
            asset_key=key, check_name=ROW_COUNT, passed=False, severity=dg.AssetCheckSeverity.WARN, metadata=why
        )
    figures: dict[str, int | str | None] = {"oracle_rows": counts.oracle, "clickhouse_rows": counts.clickhouse}
    metadata = {**figures, "scn": str(counts.scn), **_as_text(counts.problem)}
    return dg.AssetCheckResult(asset_key=key, check_name=ROW_COUNT, passed=not counts.problem, metadata=metadata)


def _as_text(problem: str | None) -> dict[str, dg.TextMetadataValue]:
    # Not as the description, which the UI would render as Markdown.
    return {"problem": dg.MetadataValue.text(problem)} if problem else {}
