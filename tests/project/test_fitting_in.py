"""Pipelines in a code location of the user's, beside the user's own assets."""

import subprocess
import sys
from types import SimpleNamespace

import dagster as dg
import pytest
import yaml
from dagster._core.definitions.definitions_load_context import DefinitionsLoadContext, DefinitionsLoadType
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin
from dagster._core.test_utils import create_run_for_test
from dagster.components.core.package_entry import discover_entry_point_package_objects
from dagster.components.testing import create_defs_folder_sandbox

from dagster_redoline import RedolineComponent, on_change, redoline_definitions
from dagster_redoline.assets.load import chunk_range_tags
from dagster_redoline.health.reporting import report_health
from dagster_redoline.jobs import Jobs
from dagster_redoline.liveness import LOCK_TAG
from dagster_redoline.naming import SENSOR_TAG, today
from dagster_redoline.resources import Progress
from dagster_redoline.sensor import _require_unique_name
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.config.file import read_config
from tests.support.processes import free_port

pytestmark = pytest.mark.filterwarnings("ignore::dagster.BetaWarning")


@pytest.fixture
def instance(replica, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home := replica.directory / "home"))
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)", "INSERT INTO orders VALUES (1)")
    with open_instance(home) as instance:
        yield instance


def config_of(replica, name, file=None, **sections):
    tables = [{"source": "APP.ORDERS", "target": name}]
    path = replica.directory / f"{file or name}.yaml"
    path.write_text(yaml.safe_dump(replica.config | {"name": name, "tables": tables} | sections))
    return path


def keys_of(definitions):
    return {it.to_user_string() for it in definitions.resolve_all_asset_keys()}


class Recorder(dg.IOManager):
    def __init__(self):
        self.outputs = []

    def handle_output(self, context, obj):
        self.outputs.append(obj)

    def load_input(self, context):
        raise AssertionError("nothing is loaded")


def test_two_pipelines_run_beside_the_users_assets_resources_and_executor(replica, instance):
    @dg.asset(deps=[dg.AssetKey(["north", replica.database, "north"])])
    def report():
        return "mine"

    recorder, executor = Recorder(), dg.multiprocess_executor.configured({"max_concurrent": 1}, name="mine")
    resources = {"io_manager": recorder} | dict.fromkeys(["redoline", "progress", "merge"], "mine")
    own = dg.Definitions([report], jobs=[dg.define_asset_job("own", [report])], resources=resources, executor=executor)
    pipelines = [redoline_definitions(config_of(replica, name)) for name in ("north", "south")]
    merged = dg.Definitions.merge(own, *pipelines)
    dg.Definitions.validate_loadable(merged)

    jobs = {it.name: it for it in merged.resolve_all_job_defs()}
    assert {name for name, it in jobs.items() if it.executor_def is not dg.in_process_executor} == {
        "own",
        "__ASSET_JOB",
    }
    for name in ("north", "south"):
        jobs[f"{name}_load"].execute_in_process(instance=instance, tags=chunk_range_tags(0, 7))
        jobs[f"{name}_capture"].execute_in_process(instance=instance, partition_key=today())
        assert replica.rows(name) == [(1,)]
    jobs["south_check"].execute_in_process(instance=instance)
    for tables in (["south"], []):
        config = {"ops": {"south_erase_rows": {"config": {"tables": tables}}}}
        assert jobs["south_erase"].execute_in_process(config, instance, raise_on_error=False).success == bool(tables)
    run = jobs["own"].execute_in_process(instance=instance)
    assert recorder.outputs == ["mine"]
    assert LOCK_TAG not in instance.get_run_by_id(run.run_id).tags


def test_two_pipelines_of_one_name_are_refused(replica, instance):
    with DefinitionsLoadContext.scoped(DefinitionsLoadContext(DefinitionsLoadType.INITIALIZATION)):
        redoline_definitions(config_of(replica, "sales", "first"))
        with pytest.raises(dg.Failure, match=r"first\.yaml and .*second\.yaml are both named sales"):
            redoline_definitions(config_of(replica, "sales", "second"))


def test_a_namesake_in_another_code_location_is_refused(instance):
    here, there = map(RegisteredCodeLocationOrigin, ("here", "there"))
    create_run_for_test(
        instance,
        status=dg.DagsterRunStatus.STARTED,
        tags={SENSOR_TAG: "sales_sensor", LOCK_TAG: "sales"},
        remote_job_origin=RemoteJobOrigin(RemoteRepositoryOrigin(there, "repository"), "sales_capture"),
    )

    def tick(origin):
        context = SimpleNamespace(instance=instance, sensor_name="sales_sensor", code_location_origin=origin)
        _require_unique_name(context, "sales")

    tick(there)
    with pytest.raises(dg.Failure, match="there runs a pipeline that is named sales too"):
        tick(here)


def test_definitions_load_while_oracle_is_down(replica, instance):
    down = replica.config["source"] | {"dsn": f"127.0.0.1:{free_port()}/FREE"}

    unknown = redoline_definitions(config_of(replica, "sales", source=down))
    assert "Check `source.dsn`" in unknown.resolve_all_asset_specs()[0].description
    assert (keys_of(unknown), [it.name for it in unknown.sensors]) == ({"sales_is_not_set_up"}, ["sales_sensor"])

    known = keys_of(redoline_definitions(config_of(replica, "sales")))
    assert f"sales/{replica.database}/sales" in known
    assert keys_of(redoline_definitions(config_of(replica, "sales", source=down))) == known


def test_without_a_home_the_config_is_checked_and_nothing_is_contacted(replica):
    definitions = redoline_definitions(config_of(replica, "sales"))

    assert "DAGSTER_HOME is not set" in definitions.resolve_all_asset_specs()[0].description
    assert not replica.oracle.counters.logins["CDC"]
    with pytest.raises(dg.Failure, match="unknown key `tabels`"):
        redoline_definitions(config_of(replica, "sales", tabels=[]))


def test_the_component_is_registered_scaffolds_a_config_and_loads_it(replica, instance, monkeypatch):
    found = {key.to_typename(): it for key, it in discover_entry_point_package_objects().items()}
    assert found["dagster_redoline.RedolineComponent"] is RedolineComponent
    monkeypatch.setenv("ORACLE_PASSWORD", "a")
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "b")

    with create_defs_folder_sandbox() as project:
        folder = project.scaffold_component(RedolineComponent, defs_path="north")
        assert read_config(folder / "redoline.yaml").name == "north"
        (folder / "redoline.yaml").write_text(config_of(replica, "north").read_text())
        with project.load_component_and_build_defs(defs_path=folder) as (_, definitions):
            assert f"north/{replica.database}/north" in keys_of(definitions)


def test_the_package_imports_dagster_only_when_asked_for_definitions():
    code = "import sys, dagster_redoline.cli; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_downstream_asset_runs_for_changes_and_not_for_reports_of_an_idle_table(replica, instance, monkeypatch):
    polled = {"source": "APP.ORDERS", "target": "polled", "mode": "poll", "cursor": "ID"}
    replica.configure(tables=["APP.ORDERS", polled])
    replica.pipeline = open_pipeline(instance, replica.path)
    jobs = Jobs(instance, replica.pipeline, Progress())
    keys = {table: dg.AssetKey(["redoline", replica.database, table]) for table in ("orders", "polled")}
    assets = {table: dg.asset(name=table, deps=[key])(lambda: None) for table, key in keys.items()}
    sensors, cursors = {table: on_change(it) for table, it in assets.items()}, {}
    definitions = dg.Definitions(assets.values(), sensors=sensors.values())

    def requested():
        ticks = {
            table: it.evaluate_tick(dg.build_sensor_context(instance, cursors.get(table), definitions=definitions))
            for table, it in sensors.items()
        }
        cursors.update({table: it.cursor for table, it in ticks.items()})
        return [table for table, it in ticks.items() if it.run_requests]

    def report():
        before = instance.get_latest_materialization_event(keys["orders"]).timestamp
        replica.sync()
        report_health(instance, replica.pipeline, materialize=True)
        assert instance.get_latest_materialization_event(keys["orders"]).timestamp > before

    assert requested() == []
    assert jobs.sync() == []
    assert requested() == ["orders", "polled"]

    assert jobs.sync() == []
    assert requested() == []
    replica.commit("INSERT INTO orders VALUES (2)")
    report()
    assert requested() == ["orders"]
    assert jobs.sync() == []
    assert requested() == ["polled"]

    monkeypatch.setattr("dagster_redoline.health.reporting.today", lambda: "2099-01-01")
    at_once = replica.pipeline.config.health.model_copy(update={"idle_seconds": 0})
    replica.pipeline.config = replica.pipeline.config.model_copy(update={"health": at_once})
    report()
    assert requested() == []

    replica.client.execute(f"TRUNCATE TABLE {replica.database}.orders")
    jobs.repair([replica.route("orders")], {})
    report()
    assert requested() == ["orders"]
