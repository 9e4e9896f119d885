"""Evaluates a pipeline's health and reports it. The sensor does so every minute, and each command at its end."""

import time
from collections.abc import Sequence
from contextlib import suppress

import dagster as dg

from dagster_redoline.health.check_results import CheckResults, level_of, problem_of, verdict_on
from dagster_redoline.health.checks import every_check, readings_by_key, replicating
from dagster_redoline.health.exceptions import exceptions_result
from dagster_redoline.health.figures import LINEAGE, SCHEMA, reporting
from dagster_redoline.health.pruning import prune_if_due
from dagster_redoline.internals import RUNLESS, kept_open
from dagster_redoline.naming import CHECKSUMS, DATA_VERSION_TAG, SUMS, check_key, source_key, table_key, today
from redoline.core.clock import seconds_since
from redoline.core.errors import ClickHouseError
from redoline.core.route import Route
from redoline.operations.health.examine import examine
from redoline.operations.health.lag import limits_of
from redoline.operations.health.records import SOURCE, Alert, Health, Reading, standing_halt
from redoline.operations.health.timeout import RoundTimeout
from redoline.operations.health.webhook import announce
from redoline.pipeline import Pipeline
from redoline.state.status import TableStatus

HEALTH_LOCK = "round"
# How often a result is reported again although its level is the same.
_OFTEN, _SELDOM = 15 * 60, 12 * 3600
# Dagster allows a sensor's tick a minute. Tables that are left over come first next time.
_SECONDS_TO_MATERIALIZE = 20


def report_health(
    instance: dg.DagsterInstance,
    pipeline: Pipeline,
    *,
    materialize: bool = False,
    ask_oracle: bool = True,
) -> None:
    with pipeline.locks.hold(HEALTH_LOCK):
        health, everything = examine(pipeline, ask_oracle=ask_oracle, timeout=(timeout := RoundTimeout()))
        statuses = [it for it in everything if it.follows_redo]
        if not ask_oracle:  # keep the last results that came from Oracle
            health = health.model_copy(update={"source": {}})
        routes = [it.route for it in statuses]
        with kept_open(instance, RUNLESS):
            if materialize:
                _materialize(instance, pipeline, statuses, timeout)
            checks = CheckResults(instance, every_check(pipeline.config, routes))
            _offer_results(checks, pipeline.config.name, health, statuses)
        _clear_outdated_failures(checks, pipeline, routes)
        checks.keep_shown()
        announce(pipeline, _alerts(checks, pipeline, health, everything))
        prune_if_due(instance, pipeline)


def _materialize(
    instance: dg.DagsterInstance, pipeline: Pipeline, statuses: Sequence[TableStatus], timeout: RoundTimeout
) -> None:
    """A materialization says that a table is fresh, so one that is far behind is only observed."""
    name, limits = pipeline.config.name, limits_of(pipeline.config)
    lags = {it.route: it.lag_seconds for it in statuses if it.lag_seconds is not None and it.state != "paused"}
    fresh = {it.route for it in statuses if not it.stoppage and lags.get(it.route, 1e9) <= limits.lag_fail_seconds}
    with reporting(pipeline, list(lags)) as figures:

        def is_due(route: Route) -> bool:
            last, cursor = figures.last(route), figures.cursors[route.id]
            has_waited = (
                route in fresh and cursor.position.scn > last.scn and seconds_since(last.at) >= limits.idle_seconds
            )
            return cursor.is_flowing and (cursor.totals != last.totals or has_waited)

        due = sorted(filter(is_due, lags), key=lambda it: figures.last(it).at)
        checks = CheckResults(instance, every_check(pipeline.config, due))
        checks.keep_shown(before_materializing=[table_key(name, it) for it in due])
        deadline = time.monotonic() + _SECONDS_TO_MATERIALIZE
        for route in (it for it in due if time.monotonic() < deadline):
            event = dg.AssetMaterialization if route in fresh else dg.AssetObservation
            is_idle = figures.cursors[route.id].totals == figures.last(route).totals
            metadata = figures.metadata(route)
            if is_idle:  # the columns are unchanged too, and would be most of the event's size
                del metadata[SCHEMA], metadata[LINEAGE]
                metadata["had_no_changes"] = True
            tags = {DATA_VERSION_TAG: figures.version(route)}
            instance.report_runless_asset_event(
                event(table_key(name, route), partition=today(), metadata=metadata, tags=tags)
            )
            figures.note_reported(route, as_fresh=route in fresh)
            with suppress(ClickHouseError):
                if result := timeout(exceptions_result, pipeline, route):
                    checks.offer(result, _SELDOM, compare_text=True)


def _offer_results(checks: CheckResults, name: str, health: Health, statuses: Sequence[TableStatus]) -> None:
    for key, reading in readings_by_key(name, [it.route for it in statuses], health).items():
        is_of_interest = key.asset_key == source_key(name) or reading.level != "ok"
        checks.offer(verdict_on(key, reading), _OFTEN if is_of_interest else _SELDOM)
    for status in statuses:
        if status.scn is not None or status.problem:
            checks.offer(replicating(name, status), _SELDOM, compare_text=True)


def _clear_outdated_failures(checks: CheckResults, pipeline: Pipeline, routes: Sequence[Route]) -> None:
    """A difference in a table that has since been loaded again says nothing of the new one."""
    for depth in (SUMS, CHECKSUMS):
        unknown = Reading.unknown(
            f"The table has been reloaded since it differed.\nRun `redoline verify --depth {depth}`."
        )
        keys = {it: check_key(pipeline.config.name, it, depth) for it in routes}
        failed = [route for route, key in keys.items() if (it := checks.results.get(key)) and level_of(it) == "fail"]
        plans, passes = pipeline.state.plans(failed), pipeline.state.verifications(failed, depth)
        for route in failed:
            if (last := passes.get(route.id)) and last.differs and last.load_id != plans[route.id].load_id:
                checks.post(verdict_on(keys[route], unknown))


def _alerts(checks: CheckResults, pipeline: Pipeline, health: Health, statuses: Sequence[TableStatus]) -> list[Alert]:
    name = pipeline.config.name
    subjects = {source_key(name): SOURCE} | {table_key(name, it.route): str(it.route) for it in statuses}
    alerts = [
        Alert(subject=subjects[key.asset_key], check=key.name, level=level_of(it), problem=problem_of(it))
        for key, it in checks.results.items()
        if not it.passed
    ]
    for status in (it for it in statuses if not it.follows_redo):  # these have no such checks in Dagster
        polled = {"poll": Reading(level="fail", problem=status.problem)} | health.tables.get(status.route.id, {})
        alerts += [
            Alert(subject=str(status.route), check=check, level=it.level, problem=it.problem)
            for check, it in polled.items()
            if it.problem
        ]
    alerts += [
        Alert(subject=source, check="discovery", level="fail", problem=problem)
        for source, problem in pipeline.state.refusals().items()
    ]
    if halt := standing_halt(pipeline.state):
        alerts.insert(0, Alert(subject="the pipeline", check="writer", level="fail", problem=halt))
    return alerts
