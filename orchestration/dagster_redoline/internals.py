"""Every use of Dagster that Dagster does not mark as public, and so may change in any release.

`tests/project/test_dagster_contract.py` checks each of them, and that no other module has any.
"""

import math
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from datetime import timedelta
from logging import Logger
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sql
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext
from dagster._core.instance.utils import RUNLESS_RUN_ID
from dagster._core.scheduler.instigation import SensorInstigatorData
from dagster._core.storage.asset_check_execution_record import (
    COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES,
    AssetCheckExecutionRecord,
)
from dagster._core.storage.runs import SqlRunStorage
from dagster._core.storage.runs.schema import KeyValueStoreTable

from dagster_redoline.home import has_default_storage
from redoline.core.clock import seconds_since

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext | dg.OpExecutionContext
CheckRecord = AssetCheckExecutionRecord
# Names the materialization that a check result is about.
CheckTarget = AssetCheckEvaluationTargetMaterializationData
SqlStorage = SqlRunStorage
KEY_VALUES = KeyValueStoreTable
# The run id under which Dagster stores the events that belong to no run.
RUNLESS = RUNLESS_RUN_ID
NO_LOG_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def home_of(instance: dg.DagsterInstance) -> Path:
    return Path(instance.root_directory)


def is_temporary(instance: dg.DagsterInstance) -> bool:
    return instance.is_ephemeral or home_of(instance).name.startswith(".tmp_dagster_home")


def sql_storage(instance: dg.DagsterInstance) -> SqlStorage | None:
    return it if isinstance(it := instance.run_storage, SqlRunStorage) else None


def connect(storage: SqlStorage) -> AbstractContextManager[sql.Connection]:
    return storage.connect()


def storage_id(storage: SqlStorage) -> str:
    return storage.get_run_storage_id()


def get_cursors(instance: dg.DagsterInstance, keys: set[str]) -> Mapping[str, str]:
    return instance.run_storage.get_cursor_values(keys)


def set_cursor(instance: dg.DagsterInstance, key: str, text: str) -> None:
    """Set one key a call, because SQLite's storage drops a new key that comes with an existing one."""
    instance.run_storage.set_cursor_values({key: text})


def is_on_one_machine(instance: dg.DagsterInstance) -> bool:
    """This reads only the launcher's name, because creating Kubernetes' launcher would look for its cluster."""
    launcher = None if instance.is_ephemeral else instance.get_ref().run_launcher_data
    return launcher is None or launcher.class_name in ("DefaultRunLauncher", "SyncInMemoryRunLauncher")


def wake_sensors(instance: dg.DagsterInstance) -> None:
    """Forget last ticks that a wrong clock has dated in the future, or Dagster would wait for that time."""
    for state in instance.all_instigator_state():
        if isinstance(data := state.instigator_data, SensorInstigatorData):
            ticks = data.last_tick_timestamp or 0, data.last_tick_start_timestamp or 0
            if math.isinf(seconds_since(max(ticks))):
                data = data._replace(last_tick_timestamp=None, last_tick_start_timestamp=None)
                instance.update_instigator_state(state.with_data(data))


@contextmanager
def kept_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster opens an SQLite file for each write, and the last connection to close rewrites it from its journal.

    An idle connection to each of a run's files spares it that. Commits are synced as before.
    """
    home = home_of(instance)
    with ExitStack() as held:
        if has_default_storage(home):
            instance.get_records_for_run(run_id, limit=1)  # which creates the run's file
            files = (home / "history" / it for it in ("runs.db", "runs/index.db", f"runs/{run_id}.db"))
            for file in filter(Path.exists, files):
                connection = held.enter_context(closing(sqlite3.connect(file, timeout=30, check_same_thread=False)))
                connection.execute("PRAGMA schema_version").fetchall()
        yield


def delete_run_files(instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster's `delete_run` leaves the run's logs and its emptied SQLite file behind."""
    shutil.rmtree(Path(instance.storage_directory()) / run_id, ignore_errors=True)
    for suffix in ("", "-wal", "-shm"):
        (home_of(instance) / "history" / "runs" / f"{run_id}.db{suffix}").unlink(missing_ok=True)


def oldest_runless_timestamp(instance: dg.DagsterInstance) -> float:
    records = instance.get_records_for_run(RUNLESS, limit=1).records
    return records[0].timestamp if records else math.inf


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def latest_check_records(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> Mapping[dg.AssetCheckKey, CheckRecord]:
    """A check that a run has only planned has a record too, without a result."""
    return instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)


def last_completed_check(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> CheckRecord | None:
    completed = COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
    return next(iter(instance.event_log_storage.get_asset_check_execution_history(key, 1, status=completed)), None)


def latest_materializations(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, CheckTarget]:
    return {
        asset.asset_entry.asset_key: CheckTarget(storage_id=it.storage_id, run_id=it.run_id, timestamp=it.timestamp)
        for asset in instance.get_asset_records(keys)
        if (it := asset.asset_entry.last_materialization_record)
    }


def materialization_tags(event: dg.EventLogEntry) -> Mapping[str, str]:
    return (event.asset_materialization and event.asset_materialization.tags) or {}


def current_definitions_load() -> object:
    """Return an object that is the same throughout one load of a code location."""
    return DefinitionsLoadContext.get()


def time_window_policy(fail: timedelta, warn: timedelta | None) -> dg.FreshnessPolicy:
    return dg.FreshnessPolicy.time_window(fail, warn)


def resolve_job(definitions: dg.Definitions, name: str) -> dg.JobDefinition:
    return definitions.resolve_job_def(name)


def check_keys_of(definitions: dg.Definitions) -> Set[dg.AssetCheckKey]:
    return definitions.resolve_asset_graph().asset_check_keys


def subset(job: dg.JobDefinition, assets: list[dg.AssetKey], checks: list[dg.AssetCheckKey]) -> dg.JobDefinition:
    return job.get_subset(asset_selection=set(assets), asset_check_selection=set(checks))


def config_of_only_op(job: dg.JobDefinition, config: dict[str, Any]) -> dict[str, Any]:
    return {"ops": {job.nodes[0].name: {"config": config}}}


def op_context(context: Context) -> dg.OpExecutionContext:
    """An op's context has the run and the config as public attributes, which an asset's has not."""
    return context.op_execution_context


def materializes_assets(context: Context) -> bool:
    return bool(op_context(context).job_def.asset_layer.selected_asset_keys)


def sensor_log(context: dg.SensorEvaluationContext) -> Logger:
    return context.log


def location_of(it: dg.SensorEvaluationContext | dg.DagsterRun) -> str | None:
    """Return the name of the code location that has this sensor, or that has launched this run."""
    origin = it.remote_job_origin if isinstance(it, dg.DagsterRun) else it.code_location_origin
    return origin.location_name if origin else None


def materialized_metadata(result: dg.ExecuteInProcessResult) -> dict[str, Any]:
    events = [it.step_materialization_data.materialization for it in result.get_asset_materialization_events()]
    return {name: it.value for event in events for name, it in event.metadata.items()}


def failures_of(result: dg.ExecuteInProcessResult) -> list[str]:
    """Return why the run's steps and checks have failed."""
    problems = [_describe(event) for event in result.get_step_failure_events()]
    problems += [str(it.metadata["problem"].value) for it in result.get_asset_check_evaluations() if not it.passed]
    if not result.success and not problems:
        problems.append(f"Dagster run {result.run_id} failed; its log in the UI says why.")
    return problems


def _describe(failure: dg.DagsterEvent) -> str:
    data = failure.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return data.user_failure_data.description
    if data.error and data.error.cls_name == "DagsterExecutionInterruptedError":
        raise KeyboardInterrupt
    return data.error.to_string() if data.error else str(failure.message)
