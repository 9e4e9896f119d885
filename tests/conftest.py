from collections.abc import Iterator

import pytest
from hypothesis import settings

from redoline_sandbox.clickhouse import ClickHouseServer


@pytest.fixture(scope="session")
def clickhouse_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ClickHouseServer]:
    """One server for the whole run, since chdb allows one directory per process. Give each test its own database."""
    with ClickHouseServer(tmp_path_factory.mktemp("clickhouse"), password="test-password") as server:
        yield server


settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
