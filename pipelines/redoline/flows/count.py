"""Compares row counts at one SCN, so that the result holds while writes go on."""

import uuid
from collections.abc import Sequence

from redoline.clickhouse.tables import Tables, clone_table
from redoline.flows.load import not_loaded
from redoline.flows.pipeline import Pipeline
from redoline.flows.state import CloneRequest, Counts, LoadPlan, State, TableCursor
from redoline.flows.trouble import blamed_on
from redoline.flows.waiting import Waiter
from redoline.model.errors import TableError
from redoline.model.table import Route
from redoline.oracle.rows import count_rows


def due_for_count(state: State, routes: Sequence[Route]) -> list[Route]:
    """Return the live tables that have not been counted since their load, or since a write without redo."""
    cursors, counts, plans = state.cursors(), state.counts(routes), state.plans(routes)

    def is_due(cursor: TableCursor, plan: LoadPlan, last: Counts | None) -> bool:
        is_counted = last and last.load_id == cursor.load_id and last.scn >= (cursor.count_due_scn or 0)
        return cursor.is_live and plan.pieces > 0 and not cursor.paused and not is_counted

    return [
        route
        for route in routes
        if (plan := plans.get(route.id)) and is_due(plan.cursor_from(cursors.get(route.id)), plan, counts.get(route.id))
    ]


def compare_counts(pipeline: Pipeline, wait: Waiter, route: Route) -> Counts:
    if not_loaded(pipeline.state, [route]):
        raise TableError(f"{route.source} is not loaded yet.", remedy="Finish its load, or run `redoline sync`.")
    if not pipeline.state.plans([route])[route.id].pieces:
        raise TableError(
            f"{route.source} was started without a load, so its counts cannot be compared.",
            remedy="Run `redoline reload` for this table to make it a whole copy.",
        )
    with pipeline.locks.hold(f"check-{route.id}"), blamed_on(route):
        # A retry takes a new clone, since Oracle may be unable to look back to the old one's SCN.
        counts = pipeline.retrying()(_count_clone, pipeline, wait, route)
        pipeline.state.save_counts(route, counts)
    if counts.oracle != counts.clickhouse:
        wait.step()  # the writer may be waiting for this verdict
    return counts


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
            in_clickhouse = tables.count(clone_table(route))
            return Counts(load_id=cursor.load_id, scn=cursor.clone.scn, oracle=in_oracle, clickhouse=in_clickhouse)
        finally:
            tables.drop(clone_table(route))
