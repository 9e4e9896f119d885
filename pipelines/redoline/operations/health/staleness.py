"""Warnings for readers, such as exports, of copies that may be stale."""

from collections.abc import Collection
from typing import NamedTuple

from redoline.core.config.sections import Config
from redoline.core.route import Route
from redoline.operations.health.lag import current_health
from redoline.state.holds import why_held
from redoline.state.status import table_statuses
from redoline.state.store import State


class Staleness(NamedTuple):
    """Why a copy may be stale, and whether that should fail the read."""

    problem: str
    # False for a lag that only warns, and for a table that was quiesced in order to be read.
    is_failing: bool


def staleness_of(config: Config, state: State, routes: Collection[Route]) -> dict[Route, Staleness]:
    statuses = [it for it in table_statuses(state) if it.route in routes] if routes else []
    checks, holds, found = current_health(config, state, statuses).tables, state.holds(), {}
    for status in statuses:
        route, lag = status.route, checks.get(status.route.id, {}).get("lag")
        if status.problem:
            hold = holds.get(route.id)
            is_quiesced = hold is not None and status.problem == str(why_held(route, hold.scn)) and bool(hold.scn)
            age = f" Its rows are as of {it:%Y-%m-%d %H:%M:%S} UTC." if (it := status.fresh_as_of) else ""
            found[route] = Staleness(f"{route} is {status.state}.{age} {status.problem}", not is_quiesced)
        elif status.gone:
            found[route] = Staleness(f"{route} is kept as it was when Oracle ran: {status.gone}", False)
        elif lag and lag.problem:
            found[route] = Staleness(lag.problem, lag.level == "fail")
    return found
