"""A quick share of what `python -m tests.simulation` runs."""

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from tests.simulation.history import run_history
from tests.simulation.kills import run_kills


@pytest.mark.parametrize("seed", [1, 35, 3, 7, 209, 226])
def test_a_seeded_history_agrees_with_the_model(seed, clickhouse_server, tmp_path):
    assert run_history(seed, clickhouse_server, tmp_path).keys() >= ENGINES.keys()


def test_the_copy_converges_after_real_kills(clickhouse_server, tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    assert len(run_kills(3, 0, clickhouse_server, tmp_path)) == 3
