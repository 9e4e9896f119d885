"""Dagster's daemon, with nobody watching."""

import json
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import dagster as dg
import psutil

from dagster_redoline.liveness import DIED, LOCK_TAG
from dagster_redoline.storage.instance import open_instance
from redoline.state.locks import WRITER_LOCK, FileLocks
from tests.health.support import scrape
from tests.support.processes import eventually, free_port, kill_group, redoline, running

WORKSPACE = Path(__file__).parents[2] / "workspace.yaml"


def arrives(replica, id):
    replica.commit(f"INSERT INTO orders VALUES ({id})")
    eventually(lambda: replica.query("EXISTS {db}.orders_current") == [(1,)] and (id,) in replica.rows("orders"))


def test_killing_all_of_dagster_heals_on_restart_and_commands_run_beside_it(replica, monkeypatch):
    home = replica.directory / "home"
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")

    with running("up", "--port", free_port(), cwd=replica.directory) as up:
        arrives(replica, 1)
        arrives(replica, 2)
        kill_group(up)
    replica.commit("DELETE FROM orders WHERE id = 1")

    dagster_dev = [sys.executable, "-m", "dagster", "dev", "-w", str(WORKSPACE), "-h", "127.0.0.1"]
    with running("-p", free_port(), cwd=replica.directory, command=dagster_dev), open_instance(home) as instance:
        arrives(replica, 3)
        assert instance.get_runs(dg.RunsFilter(tags={LOCK_TAG: DIED}, statuses=[dg.DagsterRunStatus.FAILURE]))

        replica.commit("CREATE TABLE added (id NUMBER(9) PRIMARY KEY)", "INSERT INTO added VALUES (7)")
        result = redoline("sync", cwd=replica.directory)
        assert result.returncode == 0, result.stderr
        assert (replica.rows("orders"), replica.rows("added")) == ([(2,), (3,)], [(7,)])


def kill_processes(up, command_part):
    victims = []
    for process in psutil.Process(up.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # a load's run may end by itself meanwhile
            if command_part in str(process.cmdline()):
                process.kill()
                victims.append(process)
    assert victims


def test_up_outlives_its_runs_and_its_daemon_and_stops_them_when_it_ends(replica, webhook):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    replica.configure(health={"metrics_port": (port := free_port()), "webhook": webhook.url, "interval_seconds": 5})
    replica.app.execute("BEGIN sandbox.fill_recovery_area(99); END;")

    with running("up", "--port", free_port(), cwd=replica.directory) as up:
        arrives(replica, 1)
        eventually(lambda: ("archive_space", "fail") in webhook.events())
        assert 'redoline_check_level{check="archive_space",pipeline="redoline"} 2.0' in scrape(port)
        replica.app.execute("BEGIN sandbox.fill_recovery_area(5); END;")
        kill_processes(up, "spawn_main")  # Dagster's runs
        arrives(replica, 2)
        kill_processes(up, "dagster._daemon")
        kill_processes(up, "spawn_main")
        arrives(replica, 3)
        eventually(lambda: ("archive_space", "ok") in webhook.events())
        up.terminate()

        assert up.wait() == 0
        assert not FileLocks(replica.directory / ".redoline" / "redoline-locks" / "redoline").is_held(WRITER_LOCK)


def assets_shown(port):
    """Return the description and the columns of each asset that the UI has, by the last part of its key."""
    schema = "... on TableSchemaMetadataEntry { schema { columns { name } } }"
    query = {"query": f"{{ assetNodes {{ assetKey {{ path }} description metadataEntries {{ {schema} }} }} }}"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/graphql", json.dumps(query), {"Content-Type": "application/json"})
        nodes = json.load(connection.getresponse())["data"]["assetNodes"]
    return {
        it["assetKey"]["path"][-1]: (
            it["description"],
            [column["name"] for entry in filter(None, it["metadataEntries"]) for column in entry["schema"]["columns"]],
        )
        for it in nodes
    }


def test_new_tables_and_columns_show_up_without_a_restart(replica):
    replica.configure(discover_seconds=1)
    port = free_port()

    with running("up", "--port", port, cwd=replica.directory):
        eventually(lambda: "The Dagster UI is at" in (replica.directory / "output.log").read_text())
        replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
        arrives(replica, 1)

        replica.commit("ALTER TABLE orders ADD note CHAR(1)", "CREATE TABLE added (id NUMBER(9) PRIMARY KEY)")
        eventually(lambda: replica.query("EXISTS {db}.added_current") == [(1,)])
        eventually(lambda: assets_shown(port).get("orders", ("", []))[1] == ["id", "note"])
        replica.commit("DROP TABLE added")
        eventually(lambda: assets_shown(port).get("added", ("", []))[0].startswith("Gone"))

        with open_instance(replica.directory / ".redoline") as instance:
            assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))


def test_up_replaces_a_frozen_run(replica):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY)")
    replica.configure(lease_seconds=10, health={"metrics_port": 0})
    holder = replica.directory / ".redoline/redoline-locks/redoline/writer.holder"

    with running("up", "--port", free_port(), cwd=replica.directory):
        arrives(replica, 1)
        (frozen := psutil.Process(int(eventually(lambda: holder.exists() and holder.read_text()).split()[0]))).suspend()
        arrives(replica, 2)
        assert not frozen.is_running() or frozen.status() == psutil.STATUS_ZOMBIE
