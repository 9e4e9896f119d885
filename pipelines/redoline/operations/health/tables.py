"""The checks of each table that ask ClickHouse."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from redoline.core.config.health import HealthConfig
from redoline.core.errors import ClickHouseError
from redoline.destinations.clickhouse.client import Client, TableRef, quote
from redoline.destinations.clickhouse.health import Backlog, backlogs, most_parts
from redoline.destinations.clickhouse.table_names import live_table
from redoline.operations.health.records import Reading
from redoline.operations.health.timeout import RoundTimeout
from redoline.state.status import TableStatus

_ACCESS_DENIED = 497


def read_tables(
    client: Client, timeout: RoundTimeout, limits: HealthConfig, statuses: Sequence[TableStatus]
) -> dict[str, dict[str, Reading]]:
    """Return the results by route id and check, for the CDC tables that have been loaded."""
    loaded = [it for it in statuses if it.follows_redo and it.is_readable]
    places = {it.route.id: live_table(it.route) for it in loaded}
    databases = {it.database for it in places.values()}
    found: dict[str, dict[str, Reading]] = {id: {} for id in places}
    for check, (ask, judge) in _CHECKS.items():
        if not places or check not in limits.table_checks:
            continue
        try:
            figures = timeout(ask, client, databases)
        except ClickHouseError as error:
            grant = f"{error.cause}\nGRANT SELECT ON system.{check} TO {quote(client.config.user)};"
            for readings in found.values():
                readings[check] = Reading.unknown(grant if error.code == _ACCESS_DENIED else error)
        else:
            for id, place in places.items():
                found[id][check] = judge(place, figures.get(place), limits)
    return found


def _parts(table: TableRef, parts: int | None, limits: HealthConfig) -> Reading:
    parts = parts or 0
    problem = (
        f"{table} has {parts:,} parts in one partition, and ClickHouse slows inserts when merges fall behind.\n"
        "See `system.merges`, or raise `upload.interval_seconds`."
    )
    return Reading.of(parts, limits.parts_warn, limits.parts_fail, problem, parts=parts)


def _mutations(table: TableRef, backlog: Backlog | None, limits: HealthConfig) -> Reading:
    count, seconds, failure = backlog or Backlog()
    minutes = seconds / 60
    state = f"one has failed: {failure}" if failure else f"the oldest began {minutes:,.0f} minutes ago"
    problem = (
        f"{table} has unfinished mutations ({count}), and {state}.\n"
        "See `system.mutations`. KILL MUTATION ends one that cannot succeed."
    )
    warn = -1 if failure else limits.mutation_warn_minutes
    return Reading.of(minutes, warn, limits.mutation_fail_minutes, problem, mutations=count, oldest_minutes=minutes)


# Each check is named after the system table that it reads. One function asks ClickHouse, and one judges a table.
_CHECKS: dict[str, tuple[Callable[..., Mapping[TableRef, Any]], Callable[..., Reading]]] = {
    "parts": (most_parts, _parts),
    "mutations": (backlogs, _mutations),
}
