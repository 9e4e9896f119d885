from contextlib import closing
from types import SimpleNamespace

import pytest

from redoline.destinations.clickhouse.reading import splits
from tests.export.support import Store
from tests.support.replica import Replica


@pytest.fixture(autouse=True)
def small_tables_are_split(monkeypatch):
    monkeypatch.setattr(splits, "LEAST_ROWS_PER_QUERY", 1)


@pytest.fixture
def store(clickhouse_server, tmp_path, monkeypatch):
    """A ClickHouse database, with a config whose Oracle does not exist."""
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    no_oracle = SimpleNamespace(capture_dsn="not-a-dsn", session=lambda: None)
    with closing(Replica(no_oracle, clickhouse_server, tmp_path)) as replica:
        replica.client.execute(f"CREATE DATABASE {replica.database}")
        yield Store(replica)
