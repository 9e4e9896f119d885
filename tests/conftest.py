import gc
import os
from collections.abc import Iterator
from contextlib import closing

import pytest
from hypothesis import settings

from redoline.runtime import coordinator
from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle import OracleServer
from tests.support.replica import Replica

pytest.register_assert_rewrite("tests.engines.copies", "tests.ddl.checks")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FOLDERS = (
    *("commands", "connections", "ddl", "deployments", "engines", "export", "health", "proving", "routes", "runtime"),
    *("simulation", "values", "workers"),
)


@pytest.hookimpl(tryfirst=True)  # so that `-m slow` sees the marks
def pytest_collection_modifyitems(config, items):
    """A bare `pytest` leaves the slow tests out. One that names a path, a mark or a keyword gets all that it names."""
    slow = [it for it in items if it.path.parent.name in SLOW_FOLDERS]
    for item in slow:
        item.add_marker(pytest.mark.slow)
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not (
        config.option.markexpr or config.option.keyword
    ):
        items[:] = [it for it in items if it.path.parent.name not in SLOW_FOLDERS]
        config.hook.pytest_deselected(items=slow)


def pytest_collection_finish():
    gc.freeze()  # so that the garbage collector does not go over the imported modules again and again


@pytest.fixture(autouse=True)
def patient_steps(monkeypatch):
    """A step waits for its jobs however busy the machine is. A test of slow jobs sets these back."""
    monkeypatch.setattr(coordinator, "WAIT_SECONDS", 60)
    monkeypatch.setattr(coordinator, "CATCH_UP_WAIT_SECONDS", 60)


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
