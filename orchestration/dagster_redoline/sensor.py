"""Looks for new tables, and launches the runs that are due for the known ones."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.liveness import LOCK_TAG, UNDER_WAY, fail_dead_runs
from dagster_redoline.naming import SENSOR_TAG
from dagster_redoline.run_requests import RunRequests
from dagster_redoline.storage.instance import open_pipeline
from redoline.core.clock import seconds_since
from redoline.core.errors import RedolineError
from redoline.core.route import Route
from redoline.discovery.manifest import discover
from redoline.operations.former_copies import remove_revealing_copies
from redoline.operations.transfers.poll import restore_views


def replication_sensor(
    name: str, config_path: Path, routes: Sequence[Route], jobs: Sequence[Any]
) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{name}_sensor",
        description=__doc__,
        jobs=jobs or None,
        minimum_interval_seconds=5,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        pipeline, log = open_pipeline(context.instance, config_path), internals.sensor_log(context)
        fail_dead_runs(context.instance, pipeline)
        _require_unique_name(context, name)
        cursor = context.cursor
        if seconds_since(float(cursor or 0)) >= pipeline.config.discover_seconds and pipeline.has_free_session():
            cursor = str(time.time())
            try:
                for problem in discover(pipeline).refused.values():
                    log.warning("%s", problem)
            except RedolineError as error:  # the known tables go on replicating
                log.warning("New tables could not be looked for. %s", error)
            with suppress(RedolineError):  # the next poll reports an unreachable ClickHouse
                restore_views(pipeline)
                for problem in remove_revealing_copies(pipeline):
                    log.error("%s", problem)
        # A table that has left the config since these definitions were built gets no run.
        current = set(pipeline.state.all_routes())
        known = [it for it in routes if it in current]
        requests = list(RunRequests(context.instance, pipeline, known, {it.name for it in jobs}))
        reason = "No further run is needed now."
        if new := len(current) - len(known):  # `up` reloads them by itself, but a sensor cannot
            reason = f"Reload the definitions to copy the tables that are new or changed: {new}."
        return dg.SensorResult(requests, skip_reason=None if requests else reason, cursor=cursor)

    return sensor


def _require_unique_name(context: dg.SensorEvaluationContext, name: str) -> None:
    """A pipeline of this name in another code location would take this one's runs for its own."""
    here = internals.location_of(context)
    alive = dg.RunsFilter(statuses=UNDER_WAY, tags={SENSOR_TAG: f"{name}_sensor", LOCK_TAG: name})
    for record in context.instance.get_run_records(alive):
        if here and (there := internals.location_of(record.dagster_run)) and there != here:
            raise dg.Failure(
                f"The code location {there} runs a pipeline that is named {name} too.\n"
                "Give one of them a `name` of its own. If this one has only moved, it goes on when those runs end."
            )
