"""Properties of the state machine, over any sequence of events."""

import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from redoline.core import table_state as ts
from redoline.core.table_state import active_part, transition

GAPS = st.builds(
    ts.Gap,
    floor_scn=st.integers(0, 9),
    open_before_floor=st.frozensets(st.integers(0, 2)),
    due_scn=st.none() | st.just(7),
)
REASONS = st.builds(
    ts.PauseReason,
    cause=st.sampled_from(["one\nline more", "another"]),
    remedy=st.just("Repair it."),
    loss=st.sampled_from([None, "redo", "rows"]),
    is_permanent=st.booleans(),
    is_stuck=st.booleans(),
    starts_reload=st.booleans(),
)
EVENTS = st.one_of(
    st.sampled_from([ts.SnapshotRead(), ts.Published(), ts.Progressed(), ts.DdlReached(), ts.Slowed("busy")]),
    st.sampled_from([ts.SnapshotRead(), ts.Published(), ts.Progressed(), ts.SourceDropped("DROP TABLE t")]),
    st.builds(ts.GapChanged, st.none() | GAPS),
    st.builds(ts.GapSkipped, GAPS),
    st.builds(ts.Failed, REASONS),
    st.builds(ts.NameReused, REASONS),
)
LIVE = [ts.SnapshotRead(), ts.Published()]
STORED = TypeAdapter(ts.TableState)


def is_live(state):
    return active_part(state).name not in ("loading", "catching up")


def documented_edges():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    edges = set(re.findall(r"(?m)^ +(\w+) --> (\w+):", page))
    active = [
        type(it).__name__ for it in (ts.Loading(), ts.CatchingUp(), ts.Streaming(), ts.ApplyingDdl(), ts.Repairing())
    ]
    inside = {"Active": active}
    return {(a, b) for start, end in edges for a in inside.get(start, [start]) for b in inside.get(end, [end])}


EDGES = documented_edges()


@settings(max_examples=300)
@given(st.sampled_from([[], LIVE]), st.lists(EVENTS, max_size=12))
def test_every_transition_keeps_the_rules(start, events):
    state = ts.Loading()
    for event in [*start, *events]:
        before, state = state, transition(state, event)
        active = active_part(state)

        assert before.name == state.name or (type(before).__name__, type(state).__name__) in EDGES
        assert STORED.validate_json(STORED.dump_json(state)) == state
        # Only the swap of a complete snapshot makes a table live, and nothing undoes that.
        is_swapped_in = isinstance(event, ts.Published) and active_part(before).name == "catching up"
        assert is_live(state) == (is_live(before) or (is_swapped_in and before.name != "dropped"))
        # A gap is never forgotten by the way, and a live table with a due repair never passes for streaming.
        if not isinstance(event, ts.GapChanged | ts.GapSkipped):
            assert active.gap == active_part(before).gap
        if active.name in ("streaming", "repairing"):
            assert (active.name == "repairing") == bool(active.gap and active.gap.due_scn is not None)
        if before.name == "paused" and before.reason.is_permanent:
            is_repaired = isinstance(event, ts.GapSkipped) and before.reason.loss
            assert is_repaired or state.name == "dropped" or state.reason == before.reason
        if before.name == "paused" == state.name:
            assert state.reason.is_stuck >= before.reason.is_stuck
        if before.name == "dropped":
            assert state == before or isinstance(event, ts.NameReused)
        if isinstance(event, ts.Failed) and before.name != "dropped":
            assert state.name == "paused"


@given(st.lists(EVENTS, max_size=8), EVENTS)
def test_an_event_that_is_repeated_after_a_crash_changes_nothing_more(earlier, event):
    state = ts.Loading()
    for it in [*LIVE, *earlier, event]:
        state = transition(state, it)

    assert transition(state, event) == state
