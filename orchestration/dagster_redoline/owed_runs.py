"""Decides which runs to launch, from the stored state and the runs that there are."""

import os
import random
import time
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dagster_redoline.assets.load import chunk_range_tags
from dagster_redoline.liveness import DIED, LOCK_TAG, UNDER_WAY
from dagster_redoline.naming import (
    ARCHIVE_JOB,
    CAPTURE_JOB,
    CHECK_JOB,
    LOAD_JOB,
    POLL_JOB,
    PURPOSE_TAG,
    REPAIR_JOB,
    ROLLING_JOB,
    check_keys,
    load_key,
    table_key,
    today,
)
from dagster_redoline.storage.instance import is_on_one_machine
from redoline.core.clock import seconds_since
from redoline.core.route import Route
from redoline.operations.transfers.archiving import lacking_a_base
from redoline.operations.transfers.poll import due_for_poll
from redoline.operations.verification.count import due_for_count
from redoline.operations.verification.repair import due_for_repair
from redoline.operations.verification.rolling import is_round_due
from redoline.pipeline import Pipeline
from redoline.state.due_loads import not_loaded
from redoline.state.records import CHUNKS
from redoline.state.status import table_statuses

# One writes while the other waits for its lock, so a handover or a crash adds no lag.
_CAPTURE_RUNS = 2
# Dagster records an event for each table and chunk before a run can begin.
_TABLES_PER_RUN = 100
# A capture run that ends once it has caught up.
_CATCH_UP = "catch up"
# A table's first poll may take hours, and must not hold up the others'.
_FIRST_POLL = "first poll"
_ARCHIVE_SECONDS, _ARCHIVE_SECONDS_FOR_A_BASE = 600, 30
# A restart or a reload of the definitions may bring the remedy, so earlier failures delay nothing.
_LOADED_AT = time.time()
# Passing errors have been retried within the run, so what failed it needs a person. Each poll has its own clock.
_SECONDS_AFTER_FAILURE = {CAPTURE_JOB: 30, _CATCH_UP: 30, POLL_JOB: 0, _FIRST_POLL: 0}
_USUAL_SECONDS_AFTER_FAILURE = 300


class OwedRuns:
    def __init__(
        self, instance: dg.DagsterInstance, pipeline: Pipeline, routes: Sequence[Route], jobs: Collection[str]
    ) -> None:
        self._instance, self._pipeline, self._jobs, self._name = instance, pipeline, jobs, pipeline.config.name
        self._followed = [it for it in routes if it.mode == "cdc"]
        self._polled = {it for it in routes if it.mode != "cdc"}

    def __iter__(self) -> Iterator[dg.RunRequest]:
        if self._followed:
            yield from self._captures()
            yield from self._loads()
            yield from self._upkeep()
        yield from self._polls()

    def _loads(self) -> Iterator[dg.RunRequest]:
        state = self._pipeline.state
        if not self._is_idle(LOAD_JOB) or not (unloaded := not_loaded(state, self._followed)):
            return
        failed, priorities = state.load_failures(unloaded), it.priorities if (it := state.manifest()) else {}
        # One table's failure must not hold up those that are still to be tried.
        untried = [it for it in unloaded if it.id not in failed]
        if self._has_just_failed(LOAD_JOB, _SECONDS_AFTER_FAILURE[CAPTURE_JOB] if untried else None):
            return
        due = sorted(unloaded, key=lambda it: (it.id in failed, -priorities.get(it.id, 0)))
        if not untried:
            random.shuffle(due)
        keys = [load_key(self._name, route) for route in due[:_TABLES_PER_RUN]]
        # The driver holds the GIL, so chunks are read in parallel by separate runs.
        cores = (os.cpu_count() or 1) if is_on_one_machine(self._instance) else CHUNKS
        runs = min(self._pipeline.config.source.max_sessions - 1, cores, CHUNKS)
        for run in range(runs):
            chunks = chunk_range_tags(CHUNKS * run // runs, CHUNKS * (run + 1) // runs - 1)
            yield self._request(LOAD_JOB, asset_selection=keys, tags=chunks)

    def _captures(self) -> Iterator[dg.RunRequest]:
        if not (minutes := self._pipeline.config.schedule.minutes_at(datetime.now(UTC))):
            if self._has_room(CAPTURE_JOB, _CAPTURE_RUNS):
                yield self._request(CAPTURE_JOB, partition_key=today())
        elif self._has_room(_CATCH_UP):
            states = {it.route: it.state for it in table_statuses(self._pipeline.state, self._followed)}
            keys = [table_key(self._name, it) for it, state in states.items() if state not in ("not loaded", "loading")]
            if keys and ("catching up" in states.values() or self._seconds_since(_CATCH_UP) >= minutes * 60):
                # Left to itself, Dagster adds every check of these tables, checksums too.
                yield self._request(
                    CAPTURE_JOB, _CATCH_UP, partition_key=today(), asset_selection=keys, asset_check_keys=[]
                )

    def _upkeep(self) -> Iterator[dg.RunRequest]:
        pipeline, routes = self._pipeline, self._followed
        if self._has_room(CHECK_JOB) and (unchecked := due_for_count(pipeline, routes)):
            keys = check_keys(self._name, unchecked[:_TABLES_PER_RUN])
            yield self._request(CHECK_JOB, asset_selection=[], asset_check_keys=keys)
        if self._has_room(REPAIR_JOB) and (owed := due_for_repair(pipeline, routes)):
            config = {"ops": {f"{self._name}_{REPAIR_JOB}_rows": {"config": {"tables": list(map(str, owed))}}}}
            yield self._request(REPAIR_JOB, run_config=config)
        if is_round_due(pipeline, routes) and self._has_room(ROLLING_JOB):
            yield self._request(ROLLING_JOB)
        if pipeline.config.archive and f"{self._name}_{ARCHIVE_JOB}" in self._jobs and self._has_room(ARCHIVE_JOB):
            seconds = _ARCHIVE_SECONDS_FOR_A_BASE if lacking_a_base(pipeline, routes) else _ARCHIVE_SECONDS
            if self._seconds_since(ARCHIVE_JOB) >= seconds:
                yield self._request(ARCHIVE_JOB)

    def _polls(self) -> Iterator[dg.RunRequest]:
        due = [it.route for it in due_for_poll(self._pipeline, by_the_clock=True) if it.route in self._polled]
        loaded = {id for id, it in self._pipeline.state.polls(due).items() if it.load_id}
        for purpose, is_loaded in ((POLL_JOB, True), (_FIRST_POLL, False)):
            keys = [table_key(self._name, it) for it in due if (it.id in loaded) == is_loaded]
            if keys and self._has_room(purpose):
                yield self._request(POLL_JOB, purpose, asset_selection=keys)

    def _request(self, job: str, purpose: str = "", tags: dict[str, str] | None = None, **more: Any) -> dg.RunRequest:
        return dg.RunRequest(job_name=f"{self._name}_{job}", tags=self._tags(purpose or job) | (tags or {}), **more)

    def _tags(self, purpose: str) -> dict[str, str]:
        return {PURPOSE_TAG: f"{self._name}/{purpose}"}

    def _has_room(self, purpose: str, most: int = 1) -> bool:
        return self._is_idle(purpose, most) and not self._has_just_failed(purpose, _SECONDS_AFTER_FAILURE.get(purpose))

    def _is_idle(self, purpose: str, most: int = 1) -> bool:
        statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, *UNDER_WAY]
        return self._instance.get_runs_count(dg.RunsFilter(tags=self._tags(purpose), statuses=statuses)) < most

    def _has_just_failed(self, purpose: str, seconds: float | None) -> bool:
        failed = dg.RunsFilter(tags=self._tags(purpose), statuses=[dg.DagsterRunStatus.FAILURE])
        within = min(seconds_since(_LOADED_AT), _USUAL_SECONDS_AFTER_FAILURE if seconds is None else seconds)
        # Dagster's launcher may be the first to see that a run has died. It has then never let go of its lock.
        return any(
            it.dagster_run.tags.get(LOCK_TAG) not in (DIED, self._name)
            and seconds_since(it.update_timestamp.timestamp()) < within
            for it in self._instance.get_run_records(failed, limit=1)
        )

    def _seconds_since(self, purpose: str) -> float:
        latest = self._instance.get_run_records(dg.RunsFilter(tags=self._tags(purpose)), limit=1)
        return seconds_since(latest[0].create_timestamp.timestamp() if latest else 0)
