"""Finds runs whose process has died. Dagster's default launcher would leave them STARTED for ever."""

import logging
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.naming import PURPOSE_TAG
from redoline.core.clock import seconds_since
from redoline.core.retry import waiting_log
from redoline.pipeline import Pipeline
from redoline.state.locks import FileLocks

# This tag names the pipeline whose lock the run holds. It becomes "" when the run lets go, or DIED.
LOCK_TAG = "redoline/lock"
DIED = "(died)"
UNDER_WAY = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
# How long a run may take to reach its lock, or to end after letting go.
_GRACE_SECONDS = 300


class _EventLogHandler(logging.Handler):
    def __init__(self, log: logging.Logger) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.info(record.getMessage())


@contextmanager
def announced_alive(
    instance: dg.DagsterInstance, pipeline: Pipeline, run: dg.DagsterRun, log: logging.Logger
) -> Iterator[None]:
    """Hold a lock for as long as the run lives, and copy its messages about waiting into its event log."""
    run_id, handler = run.run_id, _EventLogHandler(log)
    # Dagster's default launcher gives each run a child process of its own, so killing that harms nothing else.
    if internals.location_of(run) and multiprocessing.parent_process():
        FileLocks.may_kill_this_process = True
    with pipeline.locks.hold(_lock_of(run_id)):
        internals.tag_run(instance, run_id, {LOCK_TAG: pipeline.config.name})
        waiting_log.addHandler(handler)
        try:
            yield
        finally:
            waiting_log.removeHandler(handler)
            internals.tag_run(instance, run_id, {LOCK_TAG: ""})
    pipeline.locks.forget(_lock_of(run_id))


def fail_dead_runs(instance: dg.DagsterInstance, pipeline: Pipeline) -> None:
    name = pipeline.config.name
    pipeline.locks.end_stalled_writer()  # on a schedule, no second run waits for the writer's lock
    for record in instance.get_run_records(dg.RunsFilter(statuses=UNDER_WAY)):
        run = record.dagster_run
        is_overdue = seconds_since(record.update_timestamp.timestamp()) > _GRACE_SECONDS
        is_launched_by_us = run.tags.get(PURPOSE_TAG, "").startswith(f"{name}/")
        if run.tags.get(LOCK_TAG) != name and not (is_overdue and is_launched_by_us):
            continue
        with pipeline.locks.attempt(_lock_of(run.run_id)) as is_free:
            # It may have ended, or ended a step, since the list was read. While we have its lock, no other step begins.
            now = instance.get_run_by_id(run.run_id) if is_free else None
            if now and not now.is_finished and now.tags == run.tags:
                internals.tag_run(instance, run.run_id, {LOCK_TAG: DIED})
                why = "The run's process is gone. Another takes over from the saved cursors."
                internals.fail_run(instance, now, why)
                pipeline.locks.forget(_lock_of(run.run_id))


def has_live_runs(instance: dg.DagsterInstance, pipeline: Pipeline) -> bool:
    runs = instance.get_run_records(dg.RunsFilter(statuses=UNDER_WAY))
    return any(pipeline.locks.is_held(_lock_of(it.dagster_run.run_id)) for it in runs)


def _lock_of(run_id: str) -> str:
    return f"run-{run_id}"
