"""The simulated Oracle, live in this process, and a Redoline that copies all its tables from other processes."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import yaml

from redoline.destinations.clickhouse.client import Client
from redoline_sandbox.oracle import LocalSession, OracleServer
from redoline_sandbox.servers import CAPTURE_USER
from tests.benchmarks.clickhouse_process import TargetSection, fresh_database
from tests.benchmarks.clients import CAPTURE_PASSWORD
from tests.benchmarks.stopwatch import Run, run_module


@dataclass
class Live:
    oracle: OracleServer
    app: LocalSession
    client: Client
    config: Path

    @property
    def database(self) -> str:
        return self.client.config.database

    def command(self, *arguments: object) -> Run:
        return run_module("dagster_redoline.cli", *arguments, REDOLINE_CONFIG=str(self.config))

    def verify(self, tables: Iterable[str]) -> None:
        """Compare every value with Oracle's."""
        for table in tables:
            source = Counter(tuple(map(_plain, row)) for row in self.app.execute(f"SELECT * FROM {table}"))
            batches = self.client.batches(f"SELECT * FROM {self.database}.{table}_current")
            if source != Counter(row for batch in batches for row in _rows(batch)):
                raise SystemExit(f"The copy of {table} is wrong, so its figures mean nothing.")


@contextmanager
def live(clickhouse: TargetSection) -> Iterator[Live]:
    gc.collect()
    gc.set_threshold(1_000_000)  # or the simulated Oracle stalls while the collector walks its rows
    with (
        OracleServer(capture_password=CAPTURE_PASSWORD, anomaly_rate=0) as oracle,
        fresh_database(clickhouse) as (target, client),
        TemporaryDirectory() as directory,
    ):
        source = {"dsn": oracle.dsn, "user": CAPTURE_USER, "password": CAPTURE_PASSWORD}
        config = Path(directory) / "redoline.yaml"
        config.write_text(yaml.safe_dump({"source": source, "target": target, "tables": ["APP.%"]}))
        yield Live(oracle, oracle.session(), client, config)


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[object, ...]]:
    return zip(*(map(_plain, column.to_pylist()) for column in batch.columns), strict=True)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return value.encode() if isinstance(value, str) else value
