"""Compares row counts at one SCN, so that the result holds while writes go on."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from redoline.clickhouse.tables import Tables, clone_table
from redoline.flows.load import not_loaded
from redoline.flows.pipeline import Pipeline
from redoline.flows.state import CloneRequest, State
from redoline.flows.trouble import blamed_on
from redoline.flows.waiting import Waiter
from redoline.model.errors import TableError
from redoline.model.table import Route
from redoline.oracle.rows import count_rows


@dataclass(frozen=True)
class Counts:
    scn: int
    oracle: int
    clickhouse: int


def never_counted(state: State, routes: Sequence[Route]) -> list[Route]:
    """Return the live tables that have not been counted since their load."""
    cursors = state.cursors()
    return [route for route in routes if (it := cursors.get(route.id)) and it.is_live and not (it.clone or it.paused)]


def compare_counts(pipeline: Pipeline, wait: Waiter, route: Route) -> Counts:
    if not_loaded(pipeline.state, [route]):
        raise TableError(f"{route.source} is not loaded yet.", remedy="Finish its load, or run `redoline sync`.")
    with pipeline.locks.hold(f"check-{route.id}"), blamed_on(route):
        # A retry takes a new clone, since Oracle may be unable to look back to the old one's SCN.
        return pipeline.retrying()(_count_clone, pipeline, wait, route)


def _count_clone(pipeline: Pipeline, wait: Waiter, route: Route) -> Counts:
    token = uuid.uuid4().hex
    pipeline.state.request_clone(route, CloneRequest(token=token))
    wait.until([route], lambda _, cursor: cursor.clone is not None and cursor.clone.token == token)
    cursor = pipeline.state.cursors()[route.id]
    if cursor.clone is None or cursor.clone.token != token:
        raise TableError(f"{route.source} is paused.", remedy=cursor.paused or "Run the check again.")

    with pipeline.clickhouse() as client:
        tables = Tables(client, pipeline.config.name)
        try:
            with pipeline.oracle("count") as session:
                in_oracle = count_rows(session, route.source, cursor.clone.scn)
            return Counts(cursor.clone.scn, in_oracle, tables.count(clone_table(route)))
        finally:
            tables.drop(clone_table(route))
