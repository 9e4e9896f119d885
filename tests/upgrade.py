"""Stops a pipeline on an earlier commit, with a transaction open, and resumes it on the working tree without a reload.

It needs the repository's history, so pytest does not run it.
"""

import argparse
import io
import os
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle import OracleServer
from tests.support.processes import COMMAND
from tests.support.replica import Replica

ROOT = Path(__file__).parents[1]
# One commit for each format of the cursors, as CONTRIBUTING.md lists them.
COMMITS = ("48af9a8", "86ef198", "6c15f4b", "ae5de7f")


def sync(code, directory):
    path = os.pathsep.join(str(code / it) for it in ("pipelines", "orchestration"))
    environment = {name: it for name, it in os.environ.items() if name != "DAGSTER_HOME"} | {"PYTHONPATH": path}
    subprocess.run([*COMMAND, "sync"], cwd=directory, env=environment, check=True, stdout=subprocess.DEVNULL)


def resume_from(commit, clickhouse, directory):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory / "code", filter="data")
    with (
        # The earlier commits predate the sandbox's anomalies.
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.05, anomaly_rate=0) as oracle,
        closing(Replica(oracle, clickhouse, directory)) as replica,
    ):
        replica.commit("CREATE TABLE t (id NUMBER PRIMARY KEY, note VARCHAR2(9))", "INSERT INTO t VALUES (1, 'loaded')")
        sync(directory / "code", directory)
        (left_open := oracle.session()).execute("INSERT INTO t VALUES (2, 'open')")
        replica.commit("INSERT INTO t VALUES (3, 'mined')", "ALTER SYSTEM SWITCH LOGFILE")
        sync(directory / "code", directory)
        identity = "SELECT toString(uuid) FROM system.tables WHERE database = '{db}' AND name = 't'"
        before = replica.query(identity)
        assert replica.rows("t") == [(1, "loaded"), (3, "mined")]

        left_open.execute("UPDATE t SET note = 'resumed' WHERE id = 1")
        left_open.execute("INSERT INTO t VALUES (3.5, 'fraction')")
        left_open.commit()
        sync(ROOT, directory)

        assert sorted(replica.rows("t")) == [(1, "resumed"), (2, "open"), (3, "mined"), (3.5, "fraction")]
        assert replica.query(identity) == before, "the table was reloaded"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upgrade", description=__doc__)
    parser.add_argument("commits", nargs="*", default=COMMITS)
    with tempfile.TemporaryDirectory() as name, ClickHouseServer(Path(name, "clickhouse"), "upgrade") as clickhouse:
        for commit in parser.parse_args().commits:
            (directory := Path(name, commit)).mkdir()
            resume_from(commit, clickhouse, directory)
            print(f"A pipeline that was stopped on {commit} has resumed without a reload.", flush=True)


if __name__ == "__main__":
    main()
