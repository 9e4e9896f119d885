"""Starts the Oracle clients that are recorded and then timed, each in a fresh process."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from redoline.destinations.clickhouse.client import Client
from redoline_sandbox.servers import CAPTURE_USER
from tests.benchmarks import orders, peers
from tests.benchmarks.clickhouse_process import TargetSection, fresh_database
from tests.benchmarks.orders import Checksum
from tests.benchmarks.stopwatch import Run, run_module

CAPTURE_PASSWORD = f"s{secrets.token_hex(14)}"


def bare_fetch(dsn: str, *scns: int) -> tuple[int, float]:
    """Return the rows and seconds of fetching the table or, given two SCNs, the redo between them."""
    result = json.loads(run_module("tests.benchmarks.bare_driver", dsn, CAPTURE_USER, CAPTURE_PASSWORD, *scns).output)
    return result["rows"], result["seconds"]


def dlt_load(dsn: str, expected: Checksum) -> float:
    """Return the seconds that dlt took, once its files are checked."""
    with TemporaryDirectory() as directory:
        variables = {"PYTHONPATH": str(peers.dlt_packages()), "DLT_DATA_DIR": directory}
        run = run_module("tests.benchmarks.dlt_load", dsn, CAPTURE_USER, CAPTURE_PASSWORD, directory, **variables)
        written = pq.read_table(list(Path(directory).rglob("*.parquet")))
    orders.require_equal(expected, _checksum_of_table(written))
    return json.loads(run.output)["seconds"]


def _checksum_of_table(rows: pa.Table) -> Checksum:
    types = [pa.timestamp("s") if pa.types.is_timestamp(it) else it for it in rows.schema.types]
    batches = rows.cast(pa.schema(zip(rows.column_names, types, strict=True))).to_batches()
    return Checksum(*map(sum, zip(*map(orders.checksum_of_batch, batches), strict=True)))


class Step(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of the whole command.
    peak_bytes: int


@dataclass
class Installation:
    """A Dagster home and a ClickHouse database. The config has the defaults, except for retries and deadlines."""

    directory: Path
    target: TargetSection
    client: Client

    def sync_command(self, dsn: str) -> Run:
        return run_module("dagster_redoline.cli", "sync", "-c", self._config_for(dsn))

    def sync_steps(self, dsn: str, *options: str) -> dict[str, Step]:
        run = run_module("tests.benchmarks.timed_sync", self._config_for(dsn), *options)
        return {name: Step(*seconds, run.peak_bytes) for name, seconds in json.loads(run.output).items()}

    def verify(self, expected: Checksum) -> None:
        orders.verify(self.client, self.target["database"], expected)

    def _config_for(self, dsn: str) -> Path:
        # While it is recorded, the sandbox may mine for longer than the default deadline, and nothing is tried again.
        driver = {"call_timeout": 1800}
        config = {
            "source": {"dsn": dsn, "user": CAPTURE_USER, "password": CAPTURE_PASSWORD, "driver": driver},
            "target": self.target,
            "tables": ["APP.ORDERS"],
            "retry": {"attempts": 1},  # a stale tape hangs up, and that should end the run at once
        }
        path = self.directory / "redoline.yaml"
        path.write_text(yaml.safe_dump(config))
        return path


@contextmanager
def fresh_installation(clickhouse: TargetSection) -> Iterator[Installation]:
    with fresh_database(clickhouse) as (target, client), TemporaryDirectory() as directory:
        yield Installation(Path(directory), target, client)
