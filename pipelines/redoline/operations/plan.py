"""Says what the next run would create, read and rebuild. Changes nothing."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import yaml

from redoline.core.errors import TableError
from redoline.core.number_types import WIDEST, number_columns
from redoline.core.route import ColumnRule, Inherited, Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.former_names import previous_layout_of
from redoline.discovery.manifest import skipped_routes
from redoline.discovery.matching import named_routes
from redoline.discovery.rearranging import narrowed_columns, rearranged
from redoline.discovery.targets import target_of
from redoline.operations.loading.type_choice import with_chosen_types
from redoline.operations.preflight import require_no_blockers
from redoline.operations.transfers.poll import needs_reload, next_target, takes_changes
from redoline.pipeline import Pipeline
from redoline.sources.oracle import catalog
from redoline.sources.oracle.preflight import Preflight
from redoline.sources.oracle.session import Session
from redoline.state.records import LoadPlan, TableCursor
from redoline.table_errors import as_table_error


@dataclass(frozen=True)
class TablePlan:
    """What the next run would do for one table."""

    route: Route
    action: Literal["create", "finish load", "follow", "rebuild", "poll", "keep", "skip", "refuse"]
    details: tuple[str, ...]


def table_plans(pipeline: Pipeline, on_refusal: Callable[[str], None] = lambda _: None) -> Iterator[TablePlan]:
    """Yield the plan for each route. `on_refusal` is called with the reason for each table that gets no route."""
    with pipeline.oracle("plan") as session, pipeline.clickhouse() as client:
        found = named_routes(pipeline.config, session, pipeline.state)
        for error in found.refused.values():
            on_refusal(str(error))
        named = found.entries | found.polled
        skipped, plans, cursors = skipped_routes(pipeline, named), pipeline.state.plans(named), pipeline.state.cursors()
        for route in named:
            try:
                with as_table_error(route):
                    if route in skipped:
                        yield TablePlan(route, "skip", ("It does not exist, and `if_absent` is skip.",))
                    elif route.mode != "cdc":
                        yield _of_polled(pipeline, session, client, route)
                    elif plan := plans.get(route.id):
                        cursor = plan.cursor_from(cursors.get(route.id))
                        yield _of_planned(pipeline, session, client, route, plan, cursor)
                    else:
                        details = _load(pipeline, session, client, route, pipeline.config.start.load)
                        yield TablePlan(route, "create", details)
            except TableError as error:
                yield TablePlan(route, "refuse", (str(error),))


def _of_polled(pipeline: Pipeline, session: Session, client: Client, route: Route) -> TablePlan:
    tables, last = Tables(client, pipeline.owner), pipeline.state.polls([route]).get(route.id)
    target = next_target(pipeline, session, route, last, afresh=False)
    if not last or not last.target:
        return TablePlan(
            route, "create", (f"Read all of {route.source}.", *_choices(target), tables.create_sql(target))
        )
    if needs_reload(route, last):
        advice = f"It is not read again until `redoline reload {route}`."
        return TablePlan(route, "rebuild", (*_edits(last.target.route, route), advice))
    if route.mode == "snapshot":
        return TablePlan(route, "keep", ("It has been copied. `redoline reload` copies it again.",))
    if not takes_changes(route, last, target):
        return TablePlan(route, "rebuild", (f"Read all of {route.source}, and swap it in.",))
    return TablePlan(route, "poll", ("Read the rows that have changed.",))


def _of_planned(
    pipeline: Pipeline, session: Session, client: Client, route: Route, plan: LoadPlan, cursor: TableCursor
) -> TablePlan:
    if cursor.gone and not catalog.positions_of(session, route.source):
        return TablePlan(route, "keep", (f"It takes no more changes. Oracle ran: {cursor.gone}",))
    if cursor.gone or cursor.wants_reload:
        why = cursor.paused or f"{route.source} is a new table."
        return TablePlan(route, "rebuild", (why, *_load(pipeline, session, client, route, reads=True)))
    was = plan.target.route
    reasons = _edits(was, route)
    is_whole = plan.can_be_rearranged and not cursor.cannot_go_on
    if reasons and is_whole and (target := rearranged(plan.target, route)):
        advice = "It is rebuilt from its own rows, while it goes on taking changes."
        if narrowed := ", ".join(it.name for it in narrowed_columns(plan.target, target)):
            advice += f" If a value of {narrowed} does not fit, it pauses until `redoline reload {route}` instead."
        return TablePlan(route, "rebuild", (*reasons, advice, Tables(client, pipeline.owner).create_sql(target)))
    if cursor.paused and cursor.cannot_go_on:
        reasons.append(cursor.paused)
    if reasons:
        if ENGINES[was.engine].keeps_history(was):
            is_kept = route.engine == was.engine and ENGINES[route.engine].keeps_history(route)
            reasons.append("Its history is carried over." if is_kept else "The history that it holds would be lost.")
        advice = f"It is paused until `redoline reload {route}`, which builds this beside it and swaps it in."
        load = _load(pipeline, session, client, route, reads=True, may_narrow=True)
        return TablePlan(route, "rebuild", (*reasons, advice, *load))
    following = f"Apply the changes after SCN {cursor.position.scn}."
    if left := plan.pieces - sum(chunk.pieces for chunk in pipeline.state.progress(plan)):
        return TablePlan(route, "finish load", (f"Read the last {left} of {plan.pieces} pieces.", following))
    return TablePlan(route, "follow", (following, *_choices(plan.target)))


def _load(
    pipeline: Pipeline, session: Session, client: Client, route: Route, reads: bool, *, may_narrow: bool = False
) -> tuple[str, ...]:
    description = catalog.describe(session, route.source)
    findings = Preflight(session, pipeline.state.identity_proof()).table(description)
    require_no_blockers([it for it in findings if it.blocks], TableError)
    target = target_of(route, description, previous_layout_of(pipeline, session, route, description))
    target = with_chosen_types(target, client, session, may_narrow=may_narrow)
    target = Tables(client, pipeline.owner).settle(target.copied_from(catalog.source_database_of(session)))
    size = "Oracle has no statistics for it" if description.rows is None else f"about {description.rows:,} rows"
    reading = f"Read all of {route.source}: {size}." if reads else "Take changes only."
    if target.is_premade:
        return reading, f"Keep the definition of the existing {route}."
    return reading, *_choices(target), Tables(client, pipeline.owner).create_sql(target)


def _choices(target: Target) -> list[str]:
    """Say which types the NUMBER columns have been given, as the setting that would pin them."""
    if not (columns := number_columns(target)) or target.is_premade:
        return []
    rules = {it.name: {"type": it.clickhouse_type or WIDEST} for it in columns}
    for it in (it for it in columns if it.clickhouse_type == WIDEST and it.name not in target.source.key):
        rules[it.name]["on_unfit"] = "clamp"  # a pinned type does not round
    pinned = yaml.safe_dump(rules, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf)
    if any(it.clickhouse_type is None for it in columns):
        return [f"Its NUMBER columns have the types {pinned.strip()}. `redoline reload` chooses them from the data."]
    return [
        "The types of its NUMBER columns are chosen from the data, and widened if a value needs it. "
        f"To pin them, add to its `columns`: {pinned.strip()}"
    ]


def _edits(was: Route, route: Route) -> list[str]:
    return [
        f"`{key}` changes from {_shown(getattr(was, key))} to {_shown(now)}."
        for key, now in route
        if getattr(was, key) != now
    ]


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_item, value))}]"
    return "its default" if value is None else str(value)


def _item(it: object) -> str:
    if isinstance(it, ColumnRule):
        rule = ", ".join(f"{key}: {value}" for key, value in it if value and key != "column")
        return f"{it.column}: {{{rule}}}"
    if isinstance(it, Inherited):
        return "{" + ", ".join(f"{key}: {_shown(value)}" for key, value in it if value) + "}"
    return ": ".join(it) if isinstance(it, tuple) else str(it)
