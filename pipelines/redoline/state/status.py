"""Where each table stands, from the stored state alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, get_args

from redoline.core.clock import seconds_since
from redoline.core.route import Route
from redoline.core.tally import FlushReport, Tally
from redoline.state.holds import held_tables
from redoline.state.records import Depth, LoadPlan, TableCursor
from redoline.state.store import State

Phase = Literal[
    "not loaded", "loading", "catching up", "live", "polled", "copied", "repairing", "slowed", "paused", "gone"
]


@dataclass(frozen=True)
class TableStatus:
    """What `status`, the metrics and the checks show of one table."""

    route: Route
    state: Phase = "not loaded"
    # Whether readers can query it. During a reload they see the earlier table, whose SCN and lag these are.
    is_readable: bool = False
    scn: int | None = None
    # Everything that Oracle committed longer ago than this is in the table.
    lag_seconds: float | None = None
    rows_loaded: int = 0
    pieces_loaded: int = 0
    pieces: int = 0
    changes: int = 0
    problem: str | None = None
    slowed: str | None = None
    # The statement that took its source away.
    gone: str | None = None
    fresh_as_of: datetime | None = None
    last_batch: FlushReport | None = None
    # The totals since the load.
    totals: Tally = field(default_factory=Tally)
    # Why it last had to heal itself, and how it did.
    last_heal: str | None = None

    @property
    def follows_redo(self) -> bool:
        return self.route.mode == "cdc"

    @property
    def stoppage(self) -> str | None:
        """The problem, unless the table is replicating in spite of it."""
        return None if self.state in ("live", "slowed") else self.problem


def table_statuses(state: State, routes: Sequence[Route] | None = None) -> list[TableStatus]:
    """Return the status of every table, or only of these routes, which must follow the redo."""
    if routes is None:
        return table_statuses(state, state.routes()) + _polled_statuses(state)
    plans, cursors = state.plans(routes), state.cursors()
    failures, counts = state.load_failures(routes), state.counts(routes)
    held, differing = held_tables(state, routes), _differing(state, plans)
    statuses = []
    for route in routes:
        status, problem = TableStatus(route), failures.get(route.id)
        if plan := plans.get(route.id):
            status = _status(state, route, plan, cursors.get(route.id))
            if status.gone:
                problem = None
            elif status.state in ("live", "slowed"):  # a reload that was refused leaves it as it was
                problem = last.any_problem if (last := counts.get(route.id)) and last.load_id == plan.load_id else None
                problem = problem or differing.get(route.id)
            if route.id in held and not status.gone:
                status = replace(status, state="paused", problem=status.problem or held[route.id])
        statuses.append(replace(status, problem=status.problem or problem))
    return statuses


def _polled_statuses(state: State) -> list[TableStatus]:
    routes = [it.route for it in state.polled()]
    polls, held, statuses = state.polls(routes), held_tables(state, routes), []
    for route in routes:
        status = TableStatus(route)
        if poll := polls.get(route.id):
            status = TableStatus(
                route,
                state="not loaded" if not poll.load_id else "polled" if route.mode == "poll" else "copied",
                is_readable=poll.load_id is not None,
                lag_seconds=_lag_since(poll.fresh_as_of),
                rows_loaded=poll.rows,
                changes=poll.totals.changes,
                problem=poll.problem or poll.miscount(route),
                fresh_as_of=_past(poll.fresh_as_of),
                totals=poll.totals,
            )
        statuses.append(replace(status, state="paused", problem=held[route.id]) if route.id in held else status)
    return statuses


def _past(moment: datetime | None) -> datetime | None:
    """A clock that was ahead tells nothing of how fresh a table is."""
    return moment if moment and math.isfinite(seconds_since(moment.timestamp())) else None


def _lag_since(moment: datetime | None) -> float | None:
    return round(seconds_since(past.timestamp()), 1) if (past := _past(moment)) else None


def standing_differences(state: State, routes: Sequence[Route]) -> dict[str, str]:
    return _differing(state, state.plans(routes))


def _differing(state: State, plans: dict[str, LoadPlan]) -> dict[str, str]:
    """A difference stands until a later comparison of values has reached the table's end without finding one."""
    routes = [it.target.route for it in plans.values()]
    passes = [state.verifications(routes, depth) for depth in get_args(Depth)]
    found = {}
    for route in routes:
        its = [it for depth in passes if (it := depth.get(route.id)) and it.load_id == plans[route.id].load_id]
        # A quiesced table has all its passes at one SCN.
        equal = [(it.first_scn, it.began_at) for it in its if it.depth != "sums" and not it.problem(route)]
        for it in its:
            if it.differs and all((it.last_scn, it.began_at) > since for since in equal):
                found[route.id] = str(it.problem(route))
    return found


def _status(state: State, route: Route, plan: LoadPlan, stored: TableCursor | None) -> TableStatus:
    cursor, chunks = plan.cursor_from(stored), state.progress(plan)
    pieces_loaded, pieces = sum(chunk.pieces for chunk in chunks), plan.pieces
    shown = cursor.shown
    fresh_as_of = shown.complete_as_of if shown.is_live else None
    if cursor.is_live and plan.pieces:  # no window may have told the time yet
        fresh_as_of = fresh_as_of or plan.start_time
    return TableStatus(
        route=route,
        state=_phase(cursor, is_loaded=pieces_loaded == pieces),
        is_readable=shown.is_live or plan.replaces_a_table,
        scn=shown.position.scn,
        lag_seconds=None if cursor.gone else _lag_since(fresh_as_of),
        rows_loaded=sum(chunk.rows for chunk in chunks),
        pieces_loaded=pieces_loaded,
        pieces=pieces,
        changes=cursor.changes,
        problem=cursor.paused or _unrepaired(route, cursor) or _frozen(route, plan, cursor),
        slowed=cursor.slowed,
        gone=cursor.gone,
        fresh_as_of=_past(fresh_as_of),
        last_batch=cursor.last_flush,
        totals=cursor.totals,
        last_heal=cursor.last_heal,
    )


def _unrepaired(route: Route, cursor: TableCursor) -> str | None:
    if not cursor.awaits_repair:
        return None
    return f"{route.source} may lack changes until its repair has ended.\nIf none is running, run `redoline repair`."


def _frozen(route: Route, plan: LoadPlan, cursor: TableCursor) -> str | None:
    """Tell why the table that a reload is to replace is not kept up meanwhile."""
    shown = cursor.shown
    if cursor.is_live or not (shown.is_live or plan.replaces_a_table):
        return None
    if not shown.is_live:
        trouble = "takes no changes until its reload has ended. No cursor tells how old its rows are."
    elif shown.paused or shown.gone:
        why = shown.pause.cause if shown.pause else f"Oracle ran: {shown.gone}"
        trouble = f"takes no changes until its reload has ended. {why}"
    elif shown.awaits_repair:
        trouble = "may lack changes until its reload has ended."
    else:
        return None
    return f"{route} {trouble}\nLet `redoline up` or `redoline sync` finish it. Loads keep to any `source.heavy_hours`."


def _phase(cursor: TableCursor, *, is_loaded: bool) -> Phase:
    if cursor.gone:
        return "gone"
    if cursor.paused:
        return "paused"
    if cursor.is_live:
        return "repairing" if cursor.awaits_repair else "slowed" if cursor.slowed else "live"
    return "catching up" if is_loaded else "loading"
