"""A simulation that misses a planted bug proves little. `python -m tests.simulation --mutations` finds these seeds."""

import pytest

from tests.simulation.history import run_history
from tests.simulation.planted_bugs import PLANTED_BUGS, first_catch

# ClickHouse's merges make a history a little different each time, so each bug has several seeds that have caught it.
SEEDS = {}


@pytest.mark.parametrize("bug", PLANTED_BUGS, ids=lambda it: it.__name__)
def test_a_history_that_passes_as_it_is_catches_the_bug(bug, clickhouse_server, tmp_path):
    caught = first_catch(bug, SEEDS[bug.__name__], clickhouse_server, tmp_path)

    assert caught, "no history has noticed it"
    run_history(caught[0], clickhouse_server, tmp_path, [PLANTED_BUGS[bug]])
