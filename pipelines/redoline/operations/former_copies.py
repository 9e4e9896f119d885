"""Cleans up after the copy that a renamed table leaves under its old name, which gets no more deletes or masks.

Only the user may drop that copy, since only the user knows whether it is still read.
"""

from redoline.core.errors import TableError
from redoline.core.hiding import Hiding
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.archive.chain import chains_in
from redoline.destinations.archive.upkeep import remove_chain
from redoline.destinations.clickhouse.change_feed import drop_feed
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.state.store import State
from redoline.table_errors import as_table_error


def erase_former_copies(pipeline: Pipeline, route: Route) -> None:
    for former in _former_copies(pipeline.state, route):
        _remove(pipeline, route, former.route, "those rows", "Erase again")


def remove_revealing_copies(pipeline: Pipeline) -> list[str]:
    """Remove leftovers of former copies that hold values which are now hidden. Return why any must stay."""
    state, problems = pipeline.state, []
    routes = state.all_routes()
    for route in {it.source: it for it in routes if renamed_object(state, it)}.values():
        loaded = state.targets([it for it in routes if it.source == route.source])
        targets = [it for it in loaded if it.in_oracle.object_id == renamed_object(state, route)]
        for former in _former_copies(state, route):
            # One table may have both a masked target and a clear one.
            if targets and all(Hiding.of(it).among(former).exceeds(Hiding.of(former)) for it in targets):
                try:
                    _remove(pipeline, route, former.route, "what the config hides", "Run `redoline sync`")
                except TableError as error:
                    problems.append(str(error))
    return problems


def renamed_object(state: State, route: Route) -> int | None:
    """Return the object id of the route's source, if Oracle has renamed that table."""
    manifest = state.manifest()
    return it if manifest and (it := manifest.object_ids.get(route.id)) in manifest.renamed else None


def _former_copies(state: State, route: Route) -> list[Target]:
    if not (manifest := state.manifest()) or not (object_id := renamed_object(state, route)):
        return []
    others = [it for it in (*state.all_routes(), *manifest.former_routes) if it.source != route.source]
    return [it for it in state.targets(others) if it.in_oracle.object_id == object_id]


def _remove(pipeline: Pipeline, route: Route, former: Route, what: str, again: str) -> None:
    client = pipeline.clickhouse()
    tables = Tables(client, pipeline.owner)
    with as_table_error(route):
        found = tables.look_up([live := live_table(former)]).get(live)
        # Match by source and owner, not by load id: a rename during a reload leaves the table of an earlier load.
        if found and (metadata := found.metadata):
            if metadata.source != str(former.source) or not metadata.is_of(pipeline.owner):
                return  # the name, and the tables beside it, now belong to another source or pipeline
            raise TableError(
                f"{route.source}: {former}, its copy under a former name, may still have {what}.",
                remedy=f"{again} after: DROP TABLE {live.sql}{client.topology.on_cluster};",
            )
        tables.drop_other_loads(former)
        drop_feed(client, former)
        if exceptions := tables.exceptions_of(former):
            client.drop(exceptions)
        if pipeline.archive:
            for chain in chains_in(folder := pipeline.archive.of_table(former.database, former.name)):
                remove_chain(folder, chain)
