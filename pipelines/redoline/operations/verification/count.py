"""Compares row counts at one SCN, so that the result holds while writes go on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.table_names import clone_table
from redoline.enrichment.projection import Projection
from redoline.operations.rate_limit import await_heavy_hours, limit_rate
from redoline.operations.standby import reader
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.command_client import CommandClient, command_client, replay_count
from redoline.runtime.waiting import occasional_capture, waiter
from redoline.sources.oracle.rows import count_rows
from redoline.state.due_loads import not_loaded
from redoline.state.holds import held_tables, require_not_held
from redoline.state.records import Counts, LoadPlan, TableCursor
from redoline.table_errors import as_table_error

# The writer clones this many tables in one step. With more, Oracle's undo could expire before the last is counted.
_CLONES_AT_ONCE = 50


def due_for_count(pipeline: Pipeline, routes: Sequence[Route], *, retry_failed: bool = False) -> list[Route]:
    """Return the live tables that have not been counted since their load, or since a write without redo."""
    state = pipeline.state
    cursors, counts, plans = state.cursors(), state.counts(routes), state.plans(routes)
    held = held_tables(state, routes)

    def is_due(plan: LoadPlan, stored: TableCursor | None, last: Counts | None) -> bool:
        cursor = plan.cursor_from(stored)
        has_checks = plan.is_countable(pipeline.config) or ENGINES[plan.target.route.engine].checks
        if not cursor.is_flowing or cursor.awaits_repair or not has_checks:
            return False
        if last is None or last.load_id != plan.load_id or last.scn < (cursor.count_due_scn or 0):
            return True
        return retry_failed and last.any_problem is not None

    routes = [it for it in routes if it.id not in held]
    return [it for it in routes if it.id in plans and is_due(plans[it.id], cursors.get(it.id), counts.get(it.id))]


def compare_counts(
    pipeline: Pipeline, sinks: Mapping[str, Sink], routes: Sequence[Route]
) -> Iterator[tuple[Route, Counts | TableError]]:
    """Yield each table's counts, or the error that prevents counting it."""
    for start in range(0, len(routes), _CLONES_AT_ONCE):
        some = routes[start : start + _CLONES_AT_ONCE]
        unloaded = not_loaded(pipeline.state, some)
        yield from ((route, not_loaded_error(route)) for route in unloaded)
        loaded = [route for route in some if route not in unloaded]
        await_heavy_hours(pipeline, partial(occasional_capture, pipeline, sinks))
        with command_client(pipeline, sinks, loaded) as writer:
            replays = {route: replay_count(pipeline.state, route) for route in loaded}
            writer.ask(loaded, "clone")
            results = [(route, _count(writer, route, replays[route])) for route in loaded]
        if any(isinstance(it, Counts) and it.problem for _, it in results):
            with waiter(pipeline, sinks) as wait:
                wait.step()  # the writer may need this result to decide on the table
        yield from results


def not_loaded_error(route: Route) -> TableError:
    return TableError(f"{route.source} is not loaded yet.", remedy="Finish its load, or run `redoline sync`.")


def _count(writer: CommandClient, route: Route, replays: int) -> Counts | TableError:
    pipeline = writer.pipeline
    try:
        with as_table_error(route):
            for attempt in pipeline.retrying():
                with attempt:
                    if attempt.retry_state.attempt_number > 1:  # Oracle may be unable to look back to the clone's SCN
                        require_not_held(pipeline.state, route)
                        replays = replay_count(pipeline.state, route)
                        writer.ask([route], "clone")
                    counts = _count_clone(writer, *writer.answer(route), replays)
    except TableError as error:
        cursor = pipeline.state.cursors()[route.id]
        if not cursor.is_flowing or held_tables(pipeline.state, [route]):
            # Counts without a load id match no load, so the count is due again once the table resumes.
            pipeline.state.save_counts(route, Counts(load_id="", scn=cursor.position.scn))
            return error
        counts = Counts(load_id=cursor.load_id, scn=cursor.position.scn, problem=str(error), faults=None)
    pipeline.state.save_counts(route, counts)
    return counts


def _count_clone(writer: CommandClient, plan: LoadPlan, scn: int, replays: int) -> Counts:
    pipeline, route = writer.pipeline, plan.target.route
    clone, figures, problem = clone_table(route), {}, None
    with pipeline.clickhouse() as client:
        engine = ENGINES[route.engine](client, plan.target)
        try:
            faults = engine.faults(clone)
            if plan.is_countable(pipeline.config):
                cutoff = engine.cutoff()
                figures["clickhouse"] = engine.count(clone, cutoff)
                conditions = Projection(plan.target, client, None).copied_rows(cutoff)
                with reader(pipeline, "count", scn) as session:
                    began = time.monotonic()
                    figures["oracle"] = count_rows(session, route.source, scn, conditions)
                limit_rate(pipeline, figures["oracle"], time.monotonic() - began)
        finally:
            writer.tidy(route)
        if len(set(figures.values())) > 1:
            writer.require_no_replay_since(route, replays)
            problem = (
                f"{route.source}: at SCN {scn} Oracle has {figures['oracle']:,} rows and {route} has "
                f"{figures['clickhouse']:,}.\nRun `redoline repair`, or `redoline reload` for this table."
            )
        counts = Counts(load_id=plan.load_id, scn=scn, problem=problem, faults=faults, **figures)
        Journal(client, pipeline.config.name).record(
            route, "counts", (scn, scn), counts.any_problem or "", is_ok=not counts.any_problem, figures=figures
        )
    return counts
