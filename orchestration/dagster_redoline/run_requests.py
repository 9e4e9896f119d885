"""Turns the work that is due into Dagster run requests, unless such a run is under way or has just failed."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.assets.load import chunk_range_tags
from dagster_redoline.assets.verifying import repair_config
from dagster_redoline.liveness import DIED, LOCK_TAG, UNDER_WAY
from dagster_redoline.naming import PURPOSE_TAG, Job, check_keys, load_key, table_key, today
from redoline.core.clock import seconds_since
from redoline.core.route import Route
from redoline.operations.scheduler import Kind, Work, due_work
from redoline.pipeline import Pipeline
from redoline.state.records import CHUNKS

# One capture run writes while the other waits for its lock, so a handover or a crash adds no lag.
_CAPTURE_RUNS = 2
# Dagster records an event for each table and chunk before a run can begin.
_TABLES_PER_RUN = 100
# A restart or a reload of the definitions may have fixed the cause, so failures before it delay nothing.
_LOADED_AT = time.time()
# A run retries transient errors itself, so a failed run needs a person. Polls have an interval of their own.
_BACKOFF_SECONDS = {"capture": 30, "catch up": 30, "load": 30, "poll": 0, "first poll": 0}
_USUAL_BACKOFF_SECONDS = 300
# The other kinds of work have a job of their own name.
_JOBS = {"catch up": Job.CAPTURE, "first poll": Job.POLL}


class RunRequests:
    """The runs that the sensor should launch now. Each is tagged with its kind of work."""

    def __init__(
        self, instance: dg.DagsterInstance, pipeline: Pipeline, routes: Sequence[Route], jobs: Collection[str]
    ) -> None:
        self._instance, self._pipeline, self._routes, self._jobs = instance, pipeline, routes, jobs
        self._name = pipeline.config.name

    def __iter__(self) -> Iterator[dg.RunRequest]:
        kinds = list(filter(self._can_launch, get_args(Kind)))
        for work in due_work(self._pipeline, self._routes, kinds, seconds_since_last=self._seconds_since_last):
            if not (work.is_retry and self._has_failed_within(work.kind, _USUAL_BACKOFF_SECONDS)):
                yield from self._requests(work)

    def _requests(self, work: Work) -> Iterator[dg.RunRequest]:
        name, kind, routes = self._name, work.kind, work.routes
        match kind:
            case "capture":
                yield self._request(kind, partition_key=today())
            case "catch up":
                # Without the empty list, Dagster would add every check of these tables, checksums too.
                keys = [table_key(name, it) for it in routes]
                yield self._request(kind, partition_key=today(), asset_selection=keys, asset_check_keys=[])
            case "load":
                keys = [load_key(name, it) for it in routes[:_TABLES_PER_RUN]]
                # The driver holds the GIL, so chunks are read in parallel by separate runs.
                cores = (os.cpu_count() or 1) if internals.is_on_one_machine(self._instance) else CHUNKS
                runs = min(self._pipeline.config.source.max_sessions - 1, cores, CHUNKS)
                for run in range(runs):
                    chunks = chunk_range_tags(CHUNKS * run // runs, CHUNKS * (run + 1) // runs - 1)
                    yield self._request(kind, chunks, asset_selection=keys)
            case "check":
                checks = check_keys(name, routes[:_TABLES_PER_RUN])
                yield self._request(kind, asset_selection=[], asset_check_keys=checks)
            case "repair":
                yield self._request(kind, run_config=repair_config(name, routes, {}))
            case "poll" | "first poll":
                yield self._request(kind, asset_selection=[table_key(name, it) for it in routes])
            case "rolling" | "archive":
                yield self._request(kind)

    def _request(self, kind: Kind, tags: dict[str, str] | None = None, **more: Any) -> dg.RunRequest:
        job = f"{self._name}_{_JOBS.get(kind, kind)}"
        return dg.RunRequest(job_name=job, tags=self._tags(kind) | (tags or {}), **more)

    def _tags(self, kind: Kind) -> dict[str, str]:
        return {PURPOSE_TAG: f"{self._name}/{kind}"}

    def _can_launch(self, kind: Kind) -> bool:
        if kind == "archive" and f"{self._name}_{Job.ARCHIVE}" not in self._jobs:  # the config is newer than the jobs
            return False
        most = _CAPTURE_RUNS if kind == "capture" else 1
        unfinished = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, *UNDER_WAY]
        if len(self._latest_runs(kind, unfinished, most)) == most:
            return False
        return not self._has_failed_within(kind, _BACKOFF_SECONDS.get(kind, _USUAL_BACKOFF_SECONDS))

    def _has_failed_within(self, kind: Kind, seconds: float) -> bool:
        # A run that died is replaced at once. If Dagster's launcher noticed first, the run still has its lock's tag.
        return any(
            it.dagster_run.tags.get(LOCK_TAG) not in (DIED, self._name)
            and seconds_since(it.update_timestamp.timestamp()) < min(seconds_since(_LOADED_AT), seconds)
            for it in self._latest_runs(kind, [dg.DagsterRunStatus.FAILURE])
        )

    def _seconds_since_last(self, kind: Kind) -> float:
        latest = self._latest_runs(kind)
        return seconds_since(latest[0].create_timestamp.timestamp() if latest else 0)

    def _latest_runs(
        self, kind: Kind, statuses: list[dg.DagsterRunStatus] | None = None, limit: int = 1
    ) -> Sequence[dg.RunRecord]:
        return self._instance.get_run_records(dg.RunsFilter(tags=self._tags(kind), statuses=statuses), limit=limit)
