"""`status` and `metrics`, which read the stored state alone."""

import json
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from dagster_redoline.home import has_default_storage
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.operations.health.examine import examine
from tests.commands.test_sync import run
from tests.health.support import scrape
from tests.support.processes import eventually, free_port, running

ODD = '"a\\b [red]{x}"'


def test_status_is_light_and_live_and_prometheus_gets_the_same_figures(replica):
    output, port = replica.directory / "output.log", free_port()
    replica.commit(f"CREATE TABLE {ODD} (id NUMBER(9) PRIMARY KEY)")
    with (
        running("status", "--watch", "--json", cwd=replica.directory) as watch,
        running("metrics", "--port", port, cwd=replica.directory),
    ):
        eventually(lambda: '"tables": []' in output.read_text() and "Prometheus" in output.read_text())
        with open_instance(replica.directory / ".redoline") as instance:
            replica.pipeline = open_pipeline(instance, replica.path)
            replica.sync()
            replica.commit(f"INSERT INTO {ODD} VALUES (1)")
            replica.sync()
            examine(replica.pipeline)
        eventually(lambda: '"inserts": 1' in output.read_text())
        samples = [it for family in text_string_to_metric_families(scrape(port)) for it in family.samples]
        assert "Choose another" in run(replica, "metrics", "--port", port, status=1).stderr
        watch.terminate()
        assert watch.wait() == 0

    (inserts,) = (it for it in samples if it.labels.get("operation") == "insert")
    assert (inserts.name, inserts.labels["source"], inserts.value) == ("redoline_changes_total", f"APP.{ODD}", 1)
    redo = json.loads(run(replica, "status", "--json").stdout)["oldest_needed_redo"]
    assert [it.value for it in samples if it.name == "redoline_oldest_needed_scn"] == [redo["scn"]]

    command = [sys.executable, "-X", "importtime", "-m", "dagster_redoline.cli", "status"]
    status = subprocess.run(command, cwd=replica.directory, capture_output=True, text=True, check=True)
    assert f"APP.{ODD}" in status.stdout
    assert "Oldest log still needed: thread 1, sequence 1" in status.stdout
    imported = {line.split("|")[-1].strip() for line in status.stderr.splitlines()}
    assert imported & {"typer", "dagster", "pyarrow", "numpy", "oracledb", "clickhouse_connect"} == {"typer"}


def test_status_goes_through_dagster_for_any_other_storage(replica):
    home = replica.directory / ".redoline"
    home.mkdir()
    (home / "dagster.yaml").write_text(
        f"telemetry: {{enabled: false}}\nstorage: {{sqlite: {{base_dir: {home / 'x'}}}}}"
    )
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    with open_instance(home) as instance:
        replica.pipeline = open_pipeline(instance, replica.path)
        replica.sync()

    assert not has_default_storage(home)
    assert "live" in run(replica, "status").stdout
