"""Each combination of flags that a cursor had up to format 3 becomes the state that means the same."""

import json
from pathlib import Path

import pytest

from redoline.core import table_state as ts
from redoline.state.store import State
from tests.support.replica import MemoryStorage

SAMPLE = Path(__file__).parents[1] / "flows/stored/format-3.json"
OLD_GAP = {"floor_scn": 5, "blind": [77], "due_scn": 9}
GAP = ts.Gap(floor_scn=5, open_before_floor={77}, due_scn=9)
TEXT, PROBLEM = "First line.\nSecond line.\nRun again.", {"cause": "First line.\nSecond line.", "remedy": "Run again."}


def opened(cursor=(), plan=()):
    records = json.loads(SAMPLE.read_text())
    (stored,) = records["redoline/redoline/cursors"]["value"]["tables"].values()
    original = dict(stored)
    stored.update(cursor(original) if callable(cursor) else cursor)
    next(it for key, it in records.items() if "/plan/" in key)["value"].update(plan)
    state = State(MemoryStorage({key: json.dumps(it) for key, it in records.items()}), "redoline", "config")
    return *state.cursors().values(), *state.plans(state.routes()).values()


@pytest.mark.parametrize(
    ("flags", "state"),
    [
        ({"is_live": False, "gap": OLD_GAP}, ts.Loading(gap=GAP)),
        ({"slowed": "merges"}, ts.Streaming(slowed="merges")),
        ({"gap": OLD_GAP}, ts.Repairing(gap=GAP)),
        ({"gap": OLD_GAP | {"due_scn": None}}, ts.Streaming(gap=GAP.model_copy(update={"due_scn": None}))),
        ({"paused": TEXT, "is_live": False}, ts.Paused(reason=ts.PauseReason(**PROBLEM), before=ts.Loading())),
        (
            {"paused": TEXT, "needs_reload": True, "loss": "rows", "gap": OLD_GAP},
            ts.Paused(reason=ts.PauseReason(**PROBLEM, is_permanent=True, loss="rows"), before=ts.Repairing(gap=GAP)),
        ),
        (
            {"paused": TEXT, "is_stuck": True, "wants_reload": True},
            ts.Paused(reason=ts.PauseReason(**PROBLEM, is_stuck=True, starts_reload=True), before=ts.Streaming()),
        ),
        (
            {"gone": "DROP TABLE t", "needs_reload": True},
            ts.Dropped(statement="DROP TABLE t", lacks_changes=True, before=ts.Streaming()),
        ),
    ],
)
def test_flags_become_a_state(flags, state):
    cursor, _ = opened(flags)

    assert cursor.state == state
    assert cursor.paused == flags.get("paused")


def test_a_reload_keeps_its_outgoing_cursor_and_a_refusal_its_remedy():
    def reloading(old):
        outgoing = {"cursor": old | {"paused": TEXT}, "survey": {"load_id": "old", "scn": 4}}
        return {"is_live": False, "outgoing": outgoing, "answer": old["answer"] | {"refusal": TEXT}}

    cursor, _ = opened(reloading)

    assert (cursor.is_live, cursor.shown.is_live, cursor.shown.paused) == (False, True, TEXT)
    assert (cursor.outgoing.schema_history.scn, cursor.answer.refusal) == (4, ts.Problem(**PROBLEM))


def test_an_import_without_an_scn_and_an_inherited_gap_are_remembered():
    cursor, plan = opened({"is_adrift": True}, {"is_adrift": True, "gap": OLD_GAP})

    assert (cursor.has_unknown_start, plan.has_unknown_start, plan.cursor_from(None).gap) == (True, True, GAP)
