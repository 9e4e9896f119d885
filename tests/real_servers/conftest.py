"""Runs against the servers of the config that REDOLINE_TEST_CONFIG names. See docs/real-servers.md."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from redoline.core.config.file import read_config
from tests.real_servers.copy import Copy
from tests.real_servers.miner import Miner
from tests.real_servers.schema import Schema


@pytest.fixture(scope="session")
def config():
    if not (path := os.environ.get("REDOLINE_TEST_CONFIG")):
        pytest.skip("REDOLINE_TEST_CONFIG names no config")
    return read_config(Path(path))


@pytest.fixture
def observe(record_property):
    """Keep what a probe saw, for pytest's -rP and --junitxml."""

    def observe(what, value):
        record_property(what, value)
        print(f"Observed: {what}: {value}")

    return observe


@pytest.fixture
def schema(config):
    with closing(Schema(config.source)) as schema:
        yield schema


@pytest.fixture
def miner(config, schema):
    with closing(Miner(config.source, schema)) as miner:
        if miner.value("SELECT database_role FROM v$database") != "PRIMARY":
            pytest.skip("needs a config that leads to the primary, which has the online catalog")
        yield miner


@pytest.fixture
def copy(config, schema, tmp_path, monkeypatch):
    monkeypatch.setenv("DAGSTER_HOME", str(home := tmp_path / "dagster"))
    home.mkdir()
    with closing(Copy(config, schema, tmp_path, monkeypatch.setenv)) as copy:
        yield copy
