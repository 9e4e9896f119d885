"""Resolves clashes between routes that want the same ClickHouse name. The table that had the name first keeps it."""

from collections.abc import Mapping

from redoline.core.config.sections import TableEntry
from redoline.core.errors import ConfigError, RedolineError
from redoline.core.names import TableName
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.exceptions import exceptions_table
from redoline.destinations.clickhouse.table_names import JOURNAL, STATUS, live_table
from redoline.destinations.clickhouse.views import views_of
from redoline.state.store import State

MAX_TABLES = 2000


def admitted(
    routes: Mapping[Route, TableEntry],
    object_ids: Mapping[TableName, int | None],
    state: State,
    refused: dict[str, RedolineError],
) -> dict[Route, TableEntry]:
    """Return the routes that can be copied, and add the sources of the others to `refused`."""
    known = {(it.id, it.source) for it in state.all_routes()}
    if len(routes) > MAX_TABLES and not known:
        raise _too_many()
    copies = {id: it.target for id, it in (state.polls(routes) | state.plans(routes)).items() if it.target}

    def seniority(route: Route) -> tuple[bool, bool, bool, int]:
        copy, object_id = copies.get(route.id), object_ids.get(route.source)
        is_copied = copy is not None and (copy.route.source == route.source or copy.in_oracle.object_id == object_id)
        # Oracle's object ids rise over time, so the older table wins a tie.
        return not is_copied, (route.id, route.source) not in known, routes[route].source.is_wild, object_id or 0

    taken: dict[TableRef, Route] = {}
    kept: dict[Route, TableEntry] = {}
    for route in sorted(routes, key=seniority):
        names = [live_table(route), *views_of(route), *filter(None, [exceptions_table(route)])]
        if error := _clash(route, names, taken) or (_too_many(route) if len(kept) == MAX_TABLES else None):
            refused[str(route.source)] = error
        else:
            taken |= dict.fromkeys(names, route)
            kept[route] = routes[route]
    return kept


def _clash(route: Route, names: list[TableRef], taken: Mapping[TableRef, Route]) -> ConfigError | None:
    for place in names:
        if place.name in (JOURNAL, STATUS, f"{STATUS}_current"):
            return ConfigError(
                f"{route.source} is not copied, as it would be written to {place}, which is Redoline's own.",
                remedy="Give it another `target`, or add it to `exclude`.",
            )
        if other := taken.get(place):
            return ConfigError(
                f"{route.source} is not copied, as it and {other.source} would both be written to {place}.",
                remedy="Give it an entry with its own `target`, or add it to `exclude`. For a pattern, a template such "
                'as "{schema}_{table}" tells schemas apart.',
            )
    return None


def _too_many(left_out: Route | None = None) -> ConfigError:
    outcome = f", so {left_out.source} is not copied" if left_out else ""
    return ConfigError(
        f"`tables` names more than {MAX_TABLES:,} tables{outcome}.", remedy="Split them over two configs."
    )
