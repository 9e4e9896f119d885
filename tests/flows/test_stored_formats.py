"""What a release has stored must open in every later one. Never edit a sample; add one for a new format."""

import json
from pathlib import Path

import pytest

from redoline.core.errors import RedolineError
from redoline.state.status import table_statuses
from redoline.state.store import State
from tests.support.replica import MemoryStorage

SAMPLES = sorted(Path(__file__).with_name("stored").glob("format-*.json"))


def state_of(sample, **overrides):
    records = json.loads(sample.read_text())
    return State(MemoryStorage({key: json.dumps(it | overrides) for key, it in records.items()}), "redoline", "config")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_stored_state_opens_whole(sample):
    state = state_of(sample)
    (status,) = table_statuses(state)
    route = status.route

    assert (str(route), status.state, status.rows_loaded, status.changes) == ("stored.orders", "live", 1, 1)
    assert state.cursors()[route.id].position.open
    assert state.plans([route])[route.id].target.source.column_names == ("ID", "TOTAL")
    assert state.counts([route])[route.id].oracle == 1
    assert len(state.schema_histories(state.plans([route]).values()).popitem()[1].steps) == (
        0 if sample == SAMPLES[0] else 2
    )


def test_a_later_format_is_refused():
    with pytest.raises(RedolineError, match="Upgrade Redoline"):
        state_of(SAMPLES[0], format=1000).cursors()
