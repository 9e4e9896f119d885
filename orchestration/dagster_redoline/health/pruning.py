"""Limits the growth of Dagster's storage by deleting whole runs. No stored event is ever changed."""

import time
from datetime import UTC, datetime

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.home import OWN_HOMES
from dagster_redoline.naming import CHECKSUMS, SUMS, Job, load_key, table_key
from redoline.operations.health.records import PRUNED, Pruned
from redoline.pipeline import Pipeline

_EVERY_SECONDS = 3600
# What is left after this time is deleted at the next health evaluation.
_SECONDS_AT_ONCE = 5
_RUNS_AT_ONCE = 200
_PRUNED_JOBS = [it for it in (*Job, SUMS, CHECKSUMS) if it not in (Job.IMPORT, Job.REBUILD)]
_UNSUCCESSFUL = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def prune_if_due(instance: dg.DagsterInstance, pipeline: Pipeline) -> None:
    now = time.time()
    if abs(now - pipeline.state.record(Pruned, PRUNED).at) >= _EVERY_SECONDS:
        before = datetime.fromtimestamp(now - pipeline.config.health.keep_days * 86_400, UTC)
        if prune(instance, pipeline, before, time.monotonic() + _SECONDS_AT_ONCE):
            pipeline.state.save_record(PRUNED, Pruned(at=now))


def prune(instance: dg.DagsterInstance, pipeline: Pipeline, before: datetime, deadline: float) -> bool:
    """Return whether all is done. In a user's own instance, nothing is deleted unless the config asks for it."""
    name, health = pipeline.config.name, pipeline.config.health
    is_own_home = health.dedicated_home or internals.home_of(instance).name in OWN_HOMES
    if not is_own_home and "keep_days" not in health.model_fields_set:
        return True
    # Dagster keeps all the instance's runless events as one run, so they can only be deleted together.
    if is_own_home and internals.oldest_runless_timestamp(instance) < before.timestamp():
        instance.delete_run(internals.RUNLESS)
    keys = [key_of(name, it) for it in pipeline.state.all_routes() for key_of in (table_key, load_key)]
    kept = {it.run_id for it in internals.latest_materializations(instance, keys).values()}
    limit = len(kept) + _RUNS_AT_ONCE
    for job in _PRUNED_JOBS:
        # A successful load is the UI's only record of which chunks are loaded.
        statuses = _UNSUCCESSFUL if job == Job.LOAD else [dg.DagsterRunStatus.SUCCESS, *_UNSUCCESSFUL]
        old = dg.RunsFilter(job_name=f"{name}_{job}", statuses=statuses, updated_before=before)
        while run_ids := {it.dagster_run.run_id for it in instance.get_run_records(old, limit)} - kept:
            for run_id in run_ids:
                instance.delete_run(run_id)
                internals.delete_run_files(instance, run_id)
                if time.monotonic() > deadline:
                    return False
    return True
