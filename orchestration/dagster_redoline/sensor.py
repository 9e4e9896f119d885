"""The sensor looks for new tables, and launches the runs that the known ones are owed."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from dagster_redoline.liveness import LOCK_TAG, UNDER_WAY, fail_dead_runs
from dagster_redoline.naming import SENSOR_TAG
from dagster_redoline.owed_runs import OwedRuns
from dagster_redoline.storage.instance import open_pipeline
from redoline.core.clock import seconds_since
from redoline.core.errors import RedolineError
from redoline.core.route import Route
from redoline.discovery.manifest import discover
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
        pipeline = open_pipeline(context.instance, config_path)
        fail_dead_runs(context.instance, pipeline)
        _refuse_a_namesake(context, name)
        cursor = context.cursor
        if seconds_since(float(cursor or 0)) >= pipeline.config.discover_seconds and pipeline.has_free_session():
            cursor = str(time.time())
            try:
                for problem in discover(pipeline).refused.values():
                    context.log.warning("%s", problem)
            except RedolineError as error:  # the known tables flow on
                context.log.warning("New tables could not be looked for. %s", error)
            with suppress(RedolineError):  # the polls tell of a ClickHouse that is out of reach
                restore_views(pipeline)
        # A table that has left the config since these definitions were built is let be.
        current = set(pipeline.state.all_routes())
        known = [it for it in routes if it in current]
        requests = list(OwedRuns(context.instance, pipeline, known, {it.name for it in jobs}))
        reason = "No further run is needed now."
        if new := len(current) - len(known):  # `up` sees to it, but no sensor can
            reason = f"Reload the definitions to copy the tables that are new or changed: {new}."
        return dg.SensorResult(requests, skip_reason=None if requests else reason, cursor=cursor)

    return sensor


def _refuse_a_namesake(context: dg.SensorEvaluationContext, name: str) -> None:
    """A pipeline of this name in another code location would take this one's runs for its own."""
    here = context.code_location_origin and context.code_location_origin.location_name
    alive = dg.RunsFilter(statuses=UNDER_WAY, tags={SENSOR_TAG: context.sensor_name, LOCK_TAG: name})
    for run in context.instance.get_runs(alive):
        if here and run.remote_job_origin and (there := run.remote_job_origin.location_name) != here:
            raise dg.Failure(
                f"The code location {there} runs a pipeline that is named {name} too.\n"
                "Give one of them a `name` of its own. If this one has only moved, it goes on when those runs end."
            )
