import stat
import subprocess
import sys
from contextlib import contextmanager

import clickhouse_connect
import oracledb
import pytest
import yaml

from redoline_sandbox.servers import Sandbox, SandboxError

# In a process of its own, because chdb allows one directory per process.
SERVE_UNTIL_STDIN_CLOSES = """
import sys
from redoline_sandbox.servers import Sandbox

with Sandbox(sys.argv[1]) as sandbox:
    print(sandbox.write_config(database="copy"), flush=True)
    sys.stdin.read()
"""


@contextmanager
def running_sandbox(directory):
    """Yield the sandbox's process and the config that it wrote."""
    command = [sys.executable, "-c", SERVE_UNTIL_STDIN_CLOSES, directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        path = directory / "redoline.yaml"
        assert process.stdout.readline().strip() == str(path)
        yield process, yaml.safe_load(path.read_text())


def connect_to_target(config):
    target = config["target"]
    return clickhouse_connect.get_client(dsn=target["url"], username=target["user"], password=target["password"])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sandbox") / "not there yet"
    with running_sandbox(directory) as (_, config):
        yield directory, config


def test_the_config_logs_in_to_both_servers(running):
    _, config = running

    with oracledb.connect(**config["source"]) as oracle, connect_to_target(config) as clickhouse:
        assert oracle.cursor().execute("SELECT 1 FROM dual").fetchall() == [(1,)]
        assert clickhouse.command("SELECT 1") == 1
    assert (config["source"]["user"], config["target"]["database"], config["tables"]) == ("cdc", "copy", ["APP.%"])


def test_only_its_owner_can_read_the_config(running):
    directory, _ = running

    assert stat.S_IMODE((directory / "redoline.yaml").stat().st_mode) == 0o600


def test_a_directory_in_use_is_refused_and_left_alone(running):
    directory, config = running

    with pytest.raises(SandboxError, match="already running"):
        Sandbox(directory)

    assert yaml.safe_load((directory / "redoline.yaml").read_text()) == config


def test_a_file_is_refused_as_the_directory(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(SandboxError, match="choose another directory"):
        Sandbox(tmp_path / "file")


def test_after_a_kill_the_next_sandbox_starts_empty(tmp_path):
    with running_sandbox(tmp_path) as (process, first), connect_to_target(first) as clickhouse:
        clickhouse.command("CREATE DATABASE leftover")
        process.kill()

    with running_sandbox(tmp_path) as (process, second), connect_to_target(second) as clickhouse:
        assert clickhouse.command("EXISTS DATABASE leftover") == 0

    assert second["source"]["password"] != first["source"]["password"]
    assert second["target"]["password"] != first["target"]["password"]
    assert process.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == [".redoline-sandbox"]


def test_files_that_it_did_not_write_survive(tmp_path):
    (tmp_path / "clickhouse").mkdir()
    (tmp_path / "redoline.yaml").write_text("name: production")
    (tmp_path / "redoline.yaml.1.bak").write_text("name: older")

    with running_sandbox(tmp_path):
        pass

    assert (tmp_path / "clickhouse").is_dir()
    assert (tmp_path / "redoline.yaml.1.bak").read_text() == "name: older"
    assert (tmp_path / "redoline.yaml.2.bak").read_text() == "name: production"
