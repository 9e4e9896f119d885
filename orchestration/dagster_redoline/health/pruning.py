"""Removes a pipeline's old runs and events. Each partition's last materialization and each check's last result stay.

Dagster can only delete whole runs, so this is the one place that writes to its event tables itself.
"""

import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log import SqlEventLogStorage, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    AssetEventTagsTable,
    SqlEventLogStorageTable,
)

from dagster_redoline.health.board import RUNLESS
from dagster_redoline.naming import JOBS, load_key, source_key, table_key
from redoline.operations.health.records import PRUNED, Pruned
from redoline.pipeline import Pipeline

# Marks a materialization that only says that a table is still fresh. The next one makes it worthless.
IDLE = "had_no_changes"
_EVERY_SECONDS = 3600
# What is left is taken up in the next round.
_SECONDS_AT_ONCE = 5
_RUNS_AT_ONCE = 200
_ASSETS_AT_ONCE = 50
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_MATERIALIZATION = dg.DagsterEventType.ASSET_MATERIALIZATION.value
_EVALUATION = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
_EVENT, _CHECK = SqlEventLogStorageTable.c, AssetCheckExecutionsTable.c


def prune_if_due(instance: dg.DagsterInstance, pipeline: Pipeline) -> None:
    now = time.time()
    if abs(now - pipeline.state.record(Pruned, PRUNED).at) >= _EVERY_SECONDS:
        before = datetime.fromtimestamp(now - pipeline.config.health.keep_days * 86_400, UTC)
        if prune(instance, pipeline, before, time.monotonic() + _SECONDS_AT_ONCE):
            pipeline.state.save_record(PRUNED, Pruned(at=now))


def prune(instance: dg.DagsterInstance, pipeline: Pipeline, before: datetime, deadline: float) -> bool:
    """Return whether all is done."""
    name, routes, storage = pipeline.config.name, pipeline.state.all_routes(), instance.event_log_storage
    if not isinstance(storage, SqlEventLogStorage):
        return True
    for job in JOBS:
        old = dg.RunsFilter(job_name=f"{name}_{job}", statuses=_ENDED, updated_before=before)
        while run_ids := instance.get_run_ids(old, limit=_RUNS_AT_ONCE):
            for run_id in run_ids:
                _delete_run(instance, storage, run_id)
                if time.monotonic() > deadline:
                    return False
    keys = [source_key(name), *(key_of(name, it) for it in routes for key_of in (table_key, load_key))]
    before = before.replace(tzinfo=None)
    for start in range(0, len(keys), _ASSETS_AT_ONCE):
        assets = [it.to_string() for it in keys[start : start + _ASSETS_AT_ONCE]]
        if _delete_runless(storage, assets, before) and time.monotonic() > deadline:
            return False
    _delete_runless_copies(storage, name)
    return True


def _last_materializations(assets: list[str] | sql.Select[Any]) -> sql.Select[Any]:
    last = (
        sql.select(sql.func.max(_EVENT.id).label("id"))
        .where(_EVENT.dagster_event_type == _MATERIALIZATION, _EVENT.asset_key.in_(assets))
        .group_by(_EVENT.asset_key, _EVENT.partition)
    )
    return sql.select(last.subquery().c.id)  # MySQL cannot read the table that it changes, except like this


def _delete_run(instance: dg.DagsterInstance, storage: SqlEventLogStorage, run_id: str) -> None:
    is_its = sql.and_(_EVENT.run_id == run_id, _EVENT.dagster_event_type == _MATERIALIZATION)
    with storage.index_transaction() as connection:
        connection.execute(  # these outlive it, as runless events
            SqlEventLogStorageTable.update()
            .where(is_its, _EVENT.id.in_(_last_materializations(sql.select(_EVENT.asset_key).where(is_its))))
            .values(run_id=RUNLESS, event=sql.func.replace(_EVENT.event, run_id, RUNLESS))
        )
    # The run's own row goes last, so that the next round finishes what a kill has cut short.
    storage.delete_events(run_id)
    shutil.rmtree(Path(instance.storage_directory()) / run_id, ignore_errors=True)
    if isinstance(storage, SqliteEventLogStorage):
        for suffix in ("", "-wal", "-shm"):
            Path(storage.path_for_shard(run_id) + suffix).unlink(missing_ok=True)
    instance.run_storage.delete_run(run_id)


def _delete_runless(storage: SqlEventLogStorage, assets: list[str], before: datetime) -> int:
    old_events = sql.and_(
        _EVENT.asset_key.in_(assets),
        _EVENT.run_id == RUNLESS,
        sql.or_(_EVENT.timestamp < before, _EVENT.event.contains(f'"label": "{IDLE}"', autoescape=True)),
        _EVENT.id.not_in(_last_materializations(assets)),
    )
    last_results = (
        sql.select(sql.func.max(_CHECK.id).label("id"))
        .where(_CHECK.asset_key.in_(assets), _CHECK.execution_status != "PLANNED")
        .group_by(_CHECK.asset_key, _CHECK.check_name)
    )
    old_results = sql.and_(
        _CHECK.asset_key.in_(assets),
        _CHECK.evaluation_event_timestamp < before,
        _CHECK.id.not_in(sql.select(last_results.subquery().c.id)),
    )
    their_events = sql.select(_CHECK.evaluation_event_storage_id).where(old_results, _CHECK.run_id == RUNLESS)
    deletes = [
        AssetEventTagsTable.delete().where(AssetEventTagsTable.c.event_id.in_(sql.select(_EVENT.id).where(old_events))),
        SqlEventLogStorageTable.delete().where(old_events),
        SqlEventLogStorageTable.delete().where(_EVENT.id.in_(their_events)),
        AssetCheckExecutionsTable.delete().where(old_results),
    ]
    with storage.index_transaction() as connection:
        return sum(connection.execute(it).rowcount for it in deletes)


def _delete_runless_copies(storage: SqlEventLogStorage, name: str) -> None:
    """SQLite has each runless event a second time, in the file of a run without a name, which the UI never reads."""
    if isinstance(storage, SqliteEventLogStorage):
        prefix = f"[{json.dumps(name)}, "
        is_ours = sql.or_(
            _EVENT.asset_key.startswith(prefix, autoescape=True),
            sql.and_(_EVENT.dagster_event_type == _EVALUATION, _EVENT.event.contains(prefix, autoescape=True)),
        )
        with storage.run_connection(RUNLESS) as connection:
            connection.execute(SqlEventLogStorageTable.delete().where(is_ours))
