import os
from collections.abc import Iterator
from contextlib import closing

import pytest
from hypothesis import settings

from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle import OracleServer
from tests.support.replica import Replica

pytest.register_assert_rewrite("tests.engines.copies", "tests.ddl.checks")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ClickHouseServer]:
    """One server for the whole run, since chdb allows one directory per process. Give each test its own database."""
    with ClickHouseServer(tmp_path_factory.mktemp("clickhouse"), password="test-password") as server:
        yield server


@pytest.fixture
def oracle_options():
    """Parametrize this to run a test against another kind of database."""
    return {}


@pytest.fixture
def replica(clickhouse_server, tmp_path, oracle_options, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    profile = os.environ.get("REDOLINE_ORACLE_PROFILE", "non-cdb")
    options = {"capture_password": "capture-secret", "heartbeat_seconds": 0.02, "profile": profile} | oracle_options
    with OracleServer(**options) as oracle, closing(Replica(oracle, clickhouse_server, tmp_path)) as replica:
        yield replica


@pytest.fixture
def orders(replica):
    """A replica with one small table, loaded and live."""
    replica.commit(
        "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status VARCHAR2(4000))",
        "INSERT INTO orders VALUES (1, 'new')",
        "INSERT INTO orders VALUES (2, 'paid')",
    )
    replica.sync()
    return replica
