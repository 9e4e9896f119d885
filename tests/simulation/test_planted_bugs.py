"""A simulation that misses a planted bug proves little. `python -m tests.simulation --mutations` plants them all."""

import pytest

from tests.simulation.planted_bugs import first_catch
from tests.simulation.redo_mutations import REDO_MUTATIONS


@pytest.mark.parametrize("bug", REDO_MUTATIONS, ids=lambda it: it.__name__)
def test_a_history_that_passes_as_it_is_catches_a_silent_loss(bug, clickhouse_server, tmp_path):
    assert first_catch(bug, range(100), clickhouse_server, tmp_path), "no history has noticed it"
