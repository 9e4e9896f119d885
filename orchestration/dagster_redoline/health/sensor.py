"""Evaluates the health checks, materializes the tables with their figures, calls the webhook and prunes old runs."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from dagster_redoline.health.reporting import HEALTH_LOCK, report_health
from dagster_redoline.naming import Job
from dagster_redoline.storage.instance import open_pipeline
from redoline.core.config.sections import Config
from redoline.core.route import digest
from redoline.operations.health.examine import expect_writer
from redoline.operations.health.records import standing_halt
from redoline.state.store import State

_SECONDS_BETWEEN_LOOKS = 10
# A writer that has only just been asked for is not missing yet.
_LOADED_AT = time.time()


def health_sensor(config: Config, config_path: Path) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{config.name}_{Job.HEALTH}_sensor",
        description=__doc__,
        minimum_interval_seconds=min(_SECONDS_BETWEEN_LOOKS, config.health.interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        pipeline = open_pipeline(context.instance, config_path)
        expect_writer(pipeline, since=_LOADED_AT)
        began, earlier = json.loads(context.cursor or "[0, null]")
        now, states, seconds = time.time(), _states(pipeline.state), float(pipeline.config.health.interval_seconds)
        # An evaluation would wake a ClickHouse that the schedule lets sleep, so it waits for other work to do so.
        if began >= _last_work(pipeline.state):
            seconds += pipeline.config.schedule.minutes_at(datetime.now(UTC)) * 60
        # Ticks come slightly early or late, hence the second of slack.
        if states == earlier and 0 <= now - began < seconds - 1:
            return dg.SensorResult(skip_reason="The next evaluation is not due yet.")
        if pipeline.locks.is_held(HEALTH_LOCK):  # ticks that waited would use up the code server's threads
            return dg.SensorResult(skip_reason="Another evaluation is under way.")
        report_health(context.instance, pipeline, materialize=True)
        return dg.SensorResult(skip_reason="Health was evaluated. That needs no run.", cursor=json.dumps([now, states]))

    return sensor


def _last_work(state: State) -> float:
    polls = state.polls([it.route for it in state.polled()]).values()
    return max([state.last_step().stepped_at, *(it.tried_at.timestamp() for it in polls)])


def _states(state: State) -> str:
    """Return a digest of the states whose change starts an evaluation at once."""
    tables = {
        id: (it.is_live, it.paused, it.gone, it.awaits_repair, it.shown.paused) for id, it in state.cursors().items()
    }
    return digest([tables, {id: it.scn for id, it in state.holds().items()}, standing_halt(state)])
