"""Holds: the pauses that an operator requests. They are only stored, so setting one needs no writer or database."""

import uuid
from collections.abc import Sequence

from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.state.locks import Locks
from redoline.state.records import Hold
from redoline.state.store import State

AT_ONCE = 0


def set_holds(state: State, locks: Locks, routes: Sequence[Route], scn: int | None) -> None:
    """Stop the tables at this SCN, or AT_ONCE. None resumes them, and retries any that an error has paused."""
    hold = Hold(scn=scn, token=uuid.uuid4().hex[:8])
    with locks.hold("holds"):
        state.save_holds(state.holds() | {route.id: hold for route in routes})


def held_tables(state: State, routes: Sequence[Route]) -> dict[str, str]:
    """Return, by route id, a message for each table that has stopped as its hold requests."""
    holds = {id: it for id, it in state.holds().items() if it.scn is not None}
    cursors = state.cursors() if holds else {}
    return {
        it.id: str(why_held(it, hold.scn))
        for it in routes
        if (hold := holds.get(it.id)) and (hold.scn == AT_ONCE or (it.id in cursors and hold.stops(cursors[it.id])))
    }


def require_not_held(state: State, route: Route) -> None:
    if held_tables(state, [route]):
        raise why_held(route, state.holds()[route.id].scn)


def why_held(route: Route, scn: int | None) -> TableError:
    how = f"quiesced at SCN {scn}" if scn else "paused by `redoline pause`"
    return TableError(f"{route.source} is {how}.", remedy="Run `redoline resume`.")
