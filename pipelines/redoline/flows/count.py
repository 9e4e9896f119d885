"""Compares row counts at one SCN, so that the result holds while writes go on."""

import uuid
from collections.abc import Sequence

from redoline.clickhouse.tables import Tables, clone_table
from redoline.flows.load import not_loaded
from redoline.flows.pipeline import Pipeline
from redoline.flows.state import CloneRequest, Counts, LoadPlan, TableCursor
from redoline.flows.trouble import blamed_on
from redoline.flows.waiting import Waiter
from redoline.model.errors import TableError
from redoline.model.table import Route
from redoline.oracle.rows import count_rows


def due_for_count(pipeline: Pipeline, routes: Sequence[Route], *, retry_failed: bool = False) -> list[Route]:
    """Return the live tables that have not been counted since their load, or since a write without redo."""
    state = pipeline.state
    cursors, counts, plans = state.cursors(), state.counts(routes), state.plans(routes)

    def is_due(plan: LoadPlan, stored: TableCursor | None, last: Counts | None) -> bool:
        cursor = plan.cursor_from(stored)
        if not cursor.is_live or cursor.paused or not plan.is_countable(pipeline.config):
            return False
        if last is None or last.load_id != plan.load_id or last.scn < (cursor.count_due_scn or 0):
            return True
        return retry_failed and last.problem is not None

    return [it for it in routes if it.id in plans and is_due(plans[it.id], cursors.get(it.id), counts.get(it.id))]


def compare_counts(pipeline: Pipeline, wait: Waiter, route: Route) -> Counts | None:
    """Return None for a copy that is not meant to have all of Oracle's rows."""
    state = pipeline.state
    if not_loaded(state, [route]):
        raise TableError(f"{route.source} is not loaded yet.", remedy="Finish its load, or run `redoline sync`.")
    plan = state.plans([route])[route.id]
    if not plan.is_countable(pipeline.config):
        return None
    with pipeline.locks.hold(f"check-{route.id}"):
        try:
            with blamed_on(route):
                # A retry takes a new clone, since Oracle may be unable to look back to the old one's SCN.
                counts = pipeline.retrying()(_count_clone, pipeline, wait, route)
        except TableError as error:
            cursor = plan.cursor_from(state.cursors().get(route.id))
            if cursor.paused:
                raise
            counts = Counts(load_id=plan.load_id, scn=cursor.position.scn, problem=str(error))
        state.save_counts(route, counts)
    if counts.problem:
        wait.step()  # the writer may be waiting for this verdict
    return counts


def _count_clone(pipeline: Pipeline, wait: Waiter, route: Route) -> Counts:
    request = CloneRequest(token=uuid.uuid4().hex)
    pipeline.state.request_clone(route, request)
    wait.until([route], lambda _, cursor: cursor.answers(request))
    cursor = pipeline.state.cursors()[route.id]
    if cursor.clone is None or not cursor.answers(request):
        raise TableError(f"{route.source} is paused.", remedy=cursor.paused or "Run the check again.")
    if cursor.clone.refusal:
        raise TableError(cursor.clone.refusal, remedy="Run `redoline check`.")

    scn = cursor.clone.scn
    with pipeline.clickhouse() as client:
        tables = Tables(client, pipeline.config.name)
        try:
            with pipeline.oracle("count") as session:
                in_oracle = count_rows(session, route.source, scn)
            in_clickhouse = tables.count(clone_table(route))
        finally:
            tables.drop(clone_table(route))
    problem = None
    if in_oracle != in_clickhouse:
        problem = (
            f"{route.source}: at SCN {scn} Oracle has {in_oracle:,} rows and {route} has {in_clickhouse:,}.\n"
            "Run `redoline reload` for this table."
        )
    return Counts(load_id=cursor.load_id, scn=scn, oracle=in_oracle, clickhouse=in_clickhouse, problem=problem)
