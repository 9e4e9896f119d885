"""Starts the Oracle clients that are recorded and then timed, each in a fresh process."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from redoline.clickhouse.client import Client
from redoline_sandbox.servers import CAPTURE_USER
from tests.benchmarks import orders
from tests.benchmarks.clickhouse_process import TargetSection, fresh_database
from tests.benchmarks.orders import Checksum
from tests.benchmarks.stopwatch import Run, run_module

CAPTURE_PASSWORD = f"s{secrets.token_hex(14)}"


def bare_fetch(dsn: str, *scns: int) -> tuple[int, float]:
    """Return the rows and seconds of fetching the table or, given two SCNs, the redo between them."""
    result = json.loads(run_module("tests.benchmarks.bare_driver", dsn, CAPTURE_USER, CAPTURE_PASSWORD, *scns).output)
    return result["rows"], result["seconds"]


@dataclass
class Installation:
    """A Dagster home and a ClickHouse database. The config has the default settings, except for retries."""

    directory: Path
    target: TargetSection
    client: Client

    def sync_command(self, dsn: str) -> Run:
        return run_module("dagster_redoline.cli", "sync", "-c", self._config_for(dsn))

    def sync_steps(self, dsn: str, *options: str) -> dict[str, float]:
        return json.loads(run_module("tests.benchmarks.timed_sync", self._config_for(dsn), *options).output)

    def verify(self, expected: Checksum) -> None:
        orders.verify(self.client, self.target["database"], expected)

    def _config_for(self, dsn: str) -> Path:
        config = {
            "source": {"dsn": dsn, "user": CAPTURE_USER, "password": CAPTURE_PASSWORD},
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
