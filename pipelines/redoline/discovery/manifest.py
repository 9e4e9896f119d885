"""Asks Oracle which tables the config names, and remembers them."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from datetime import UTC, date, datetime

from redoline.core.config.sections import TableEntry
from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.matching import named_routes
from redoline.discovery.targets import target_of
from redoline.discovery.unseen import unseen_tables
from redoline.pipeline import Pipeline, log
from redoline.sources.oracle.queries import describe_source
from redoline.sources.oracle.session import Session
from redoline.state.records import Manifest, Polled
from redoline.state.store import State
from redoline.table_errors import as_table_error


def discover(pipeline: Pipeline, open_session: Session | None = None) -> Manifest:
    """Ask Oracle which tables the config names, and save the list. A caller that holds a session must pass it."""
    config, state = pipeline.refresh_config(), pipeline.state
    earlier = state.manifest()
    oracle = nullcontext(open_session) if open_session else pipeline.oracle("discover")
    with oracle as session, pipeline.clickhouse() as client:
        named = named_routes(config, session, state)
        for finding in unseen_tables(config, session, only_if_sure=True):
            log.warning("%s `redoline check` prints the grants.", finding.problem)
        entries = named.entries | named.polled
        skipped = skipped_routes(pipeline, entries)
        routes, polled = ([it for it in some if it not in skipped] for some in (named.entries, named.polled))
        known = {id: it.target for id, it in (state.plans(routes) | state.polls(polled)).items()}
        # Reuse the known columns of unloaded tables. Describing a thousand would time out the sensor before any load
        # began.
        shown = {it: earlier.columns.get(it.id) for it in earlier.routes if it.id not in known} if earlier else {}
        columns = {it.id: shown.get(it) or _columns(session, client, it, known.get(it.id)) for it in routes + polled}
    if pipeline.refresh_config() is not config:  # another process may have saved the edited config's tables already
        return discover(pipeline, open_session)
    manifest = Manifest(
        config_digest=pipeline.routes_digest,
        first_day=min(earlier.first_day if earlier else date.max, datetime.now(UTC).date()),
        routes=tuple(routes),
        polled=tuple(Polled(route=it, minutes=entries[it].poll_minutes, compares=entries[it].compare) for it in polled),
        priorities={route.id: it.priority for route, it in entries.items() if it.priority},
        columns=columns,
        on_ddl={route.id: named.entries[route].on_ddl or config.on_ddl for route in routes},
        feeds=frozenset(it.id for it in routes + polled if entries[it].change_feed),
        first_names=named.first_names,
        renamed=named.renamed,
        former_routes=_former_routes(state, routes + polled, named.renamed),
        object_ids={it.id: named.existing.get(it.source) for it in routes + polled},
        gone=state.gone(routes),
        container=named.container,
        refused={name: str(it) for name, it in named.refused.items()},
    )
    state.save_manifest(manifest)
    return manifest


def remember(pipeline: Pipeline, columns: Mapping[Route, dict[str, str]]) -> None:
    """Add these tables to the saved manifest, without asking Oracle."""
    empty = Manifest(config_digest=pipeline.routes_digest, first_day=datetime.now(UTC).date(), routes=(), columns={})
    manifest = pipeline.state.manifest() or empty
    changes = {
        # If the config has been edited, the other tables are still to be discovered anew.
        "config_digest": manifest.config_digest if manifest.config_digest == pipeline.routes_digest else "",
        "routes": tuple({it.id: it for it in (*manifest.routes, *columns)}.values()),
        "columns": manifest.columns | {route.id: it for route, it in columns.items()},
    }
    pipeline.state.save_manifest(manifest.model_copy(update=changes))


def known_manifest(pipeline: Pipeline, open_session: Session | None = None) -> Manifest:
    """Return the remembered tables, and ask Oracle only if the config now names others."""
    pipeline.refresh_config()
    manifest = pipeline.state.manifest()
    is_current = manifest and (manifest.routes or manifest.polled) and manifest.config_digest == pipeline.routes_digest
    return manifest if manifest and is_current else discover(pipeline, open_session)


def require_current(pipeline: Pipeline, route: Route, open_session: Session | None = None) -> None:
    """Raise if the route is out of date. A run gets it from Dagster's definitions, which may predate the config."""
    manifest = known_manifest(pipeline, open_session)
    require_among(route, [*manifest.routes, *(it.route for it in manifest.polled)])


def require_among(route: Route, current: Iterable[Route]) -> None:
    if not any(it.id == route.id and it.is_like(route) for it in current):
        raise TableError(
            f"{route.source}: its settings in the config have changed since this run began.",
            remedy="Run again. In a Dagster deployment of your own, reload the definitions first.",
        )


def find_routes(pipeline: Pipeline, session: Session) -> list[Route]:
    """Return the CDC routes whose source exists and that are not skipped."""
    named = named_routes(pipeline.config, session, pipeline.state)
    skipped = skipped_routes(pipeline, named.entries)
    return [route for route in named.entries if route not in skipped and route.source in named.existing]


def skipped_routes(pipeline: Pipeline, named: Mapping[Route, TableEntry]) -> set[Route]:
    """Return the `if_absent: skip` routes that have no target. One that was loaded before pauses instead."""
    optional = [route for route, entry in named.items() if entry.if_absent == "skip"]
    if not optional:
        return set()
    with pipeline.clickhouse() as client:
        found = Tables(client, pipeline.owner).look_up(list(map(live_table, optional)))
    plans = pipeline.state.plans(optional) | pipeline.state.polls(optional)
    return {route for route in optional if live_table(route) not in found and route.id not in plans}


def _former_routes(state: State, routes: list[Route], renamed: frozenset[int]) -> tuple[Route, ...]:
    if not renamed or not (earlier := state.manifest()):
        return ()
    ids = {it.id for it in routes}
    left = [it for it in (*earlier.former_routes, *state.all_routes()) if it.id not in ids]
    return tuple(it.route for it in state.targets(left) if it.in_oracle.object_id in renamed)


def _columns(session: Session, client: Client, route: Route, target: Target | None) -> dict[str, str]:
    try:
        with as_table_error(route):
            if not target or target.route != route:
                target = target_of(route, describe_source(session, route))
            return ENGINES[route.engine](client, target).current_columns()
    except TableError:
        return {}
