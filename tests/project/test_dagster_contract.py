"""What `dagster_redoline.internals` assumes of Dagster. If an upgrade fails a test here, adapt that module."""

import ast
import inspect
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg
import pytest
from dagster._annotations import is_public
from dagster._core.events import StepMaterializationData
from dagster._core.execution.plan.objects import StepFailureData
from dagster._core.storage.event_log.base import AssetEntry, EventLogStorage

from dagster_redoline import internals
from dagster_redoline.home import SqliteCursors
from dagster_redoline.storage.instance import open_instance

# Each member that is not public, with the parameters that are passed to it first.
PRIVATE = {
    dg.DagsterInstance: (
        "root_directory is_ephemeral run_storage event_log_storage storage_directory() get_ref() "
        "all_instigator_state() update_instigator_state(state) get_records_for_run(run_id) "
        "add_run_tags(run_id,new_tags) report_run_failed(dagster_run,message)"
    ),
    internals.SqlStorage: "connect() get_run_storage_id() get_cursor_values(keys) set_cursor_values(pairs)",
    EventLogStorage: (
        "get_latest_asset_check_execution_by_key(check_keys) get_asset_check_execution_history(check_key,limit)"
    ),
    internals.CheckRecord: "run_id create_timestamp evaluation",
    internals.CheckTarget: "storage_id run_id timestamp",
    internals.SensorInstigatorData: "last_tick_timestamp last_tick_start_timestamp",
    internals.DefinitionsLoadContext: "get()",
    AssetEntry: "asset_key last_materialization_record",
    StepFailureData: "error user_failure_data",
    StepMaterializationData: "materialization",
    dg.Definitions: "resolve_job_def(name) resolve_asset_graph()",
    dg.JobDefinition: "nodes asset_layer get_subset()",
    dg.ExecuteInProcessResult: (
        "success get_step_failure_events() get_asset_check_evaluations() get_asset_materialization_events()"
    ),
    dg.DagsterEvent: "step_failure_data step_materialization_data",
    dg.DagsterRun: "remote_job_origin",
    dg.EventLogEntry: "asset_materialization",
    dg.AssetExecutionContext: "op_execution_context",
    dg.AssetCheckExecutionContext: "op_execution_context",
    dg.SensorEvaluationContext: "log code_location_origin",
    dg.FreshnessPolicy: "time_window(fail_window,warn_window)",
}
# The product's own classes, or the public members of another of Dagster's, have these names too.
AMBIGUOUS = {"get", "run", "log", "op", "name", "description", "metadata", "tags", "run_id", "dagster_run"}


@pytest.mark.parametrize("owner", PRIVATE, ids=lambda it: it.__name__)
def test_dagster_still_has_the_private_members(owner):
    for member in PRIVATE[owner].split():
        name, is_method, parameters = member.removesuffix(")").partition("(")
        assert hasattr(owner, name), f"Dagster {dg.__version__} has no {owner.__name__}.{name}"
        if is_method:
            found = [it for it in inspect.signature(getattr(owner, name)).parameters if it != "self"]
            assert ",".join(found).startswith(parameters), f"{owner.__name__}.{name} now takes {found}"


def test_no_other_module_uses_what_dagster_keeps_private():
    """The scan goes by names alone, and takes the fields of Dagster's public records as public."""
    private = {
        name
        for owner in vars(dg).values()
        if owner in [it for it in PRIVATE if hasattr(dg, it.__name__)] + [dg.AssetKey, dg.AssetCheckEvaluation]
        for name, member in inspect.getmembers_static(owner)
        if (inspect.isfunction(member) or isinstance(member, property | staticmethod)) and not is_public(member)
    }
    private -= AMBIGUOUS | {name for name in private if name.startswith("_")}
    assert {"add_run_tags", "get_subset", "root_directory"} <= private
    found = []
    for path in set(Path(internals.__file__).parent.rglob("*.py")) - {Path(internals.__file__)}:
        text = path.read_text()
        attributes = {it.attr for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Attribute)}
        found += [f"{path.name}: {it}" for it in attributes & private]
        found += [f"{path.name}: {it}" for it in ("dagster._", "from dagster import _", "dg._") if it in text]
    assert found == []


def test_a_home_keeps_cursors_runs_and_events_where_and_as_we_expect(tmp_path):
    key = dg.AssetKey("orders")
    check = dg.AssetCheckKey(key, "lag")

    @dg.op
    def fail():
        raise dg.Failure("Out of luck.")

    with open_instance(tmp_path) as instance, closing(SqliteCursors(tmp_path)) as cursors:
        internals.set_cursor(instance, "key", "text")
        assert internals.get_cursors(instance, {"key"}) == cursors.get(["key"]) == {"key": "text"}

        result = dg.GraphDefinition("it", node_defs=[fail]).execute_in_process(instance=instance, raise_on_error=False)
        assert internals.failures_of(result) == ["Out of luck."]
        assert list(tmp_path.rglob(f"{result.run_id}*"))
        instance.delete_run(result.run_id)
        internals.delete_run_files(instance, result.run_id)
        assert not list(tmp_path.rglob(f"{result.run_id}*"))

        instance.report_runless_asset_event(dg.AssetMaterialization(key, tags={"dagster/data_version": "1"}))
        instance.report_runless_asset_event(dg.AssetCheckEvaluation(key, "lag", False))
        assert internals.oldest_runless_timestamp(instance) < math.inf
        instance.delete_run(internals.RUNLESS)
        assert internals.oldest_runless_timestamp(instance) == math.inf
        with closing(sqlite3.connect(tmp_path / "history" / "runs" / "index.db")) as index:
            assert index.execute("SELECT count(*) FROM event_logs").fetchone() == (0,)
        # The latest materialization and check result outlive their events.
        last = instance.get_latest_materialization_event(key)
        assert internals.materialization_tags(last) == {"dagster/data_version": "1"}
        assert internals.latest_materializations(instance, [key])[key].run_id == internals.RUNLESS
        assert internals.latest_check_records(instance, [check])[check].evaluation.passed is False
        assert internals.last_completed_check(instance, check).evaluation.passed is False
