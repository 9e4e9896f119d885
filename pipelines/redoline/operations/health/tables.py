"""The checks of each table that ask ClickHouse."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TypeVar

from redoline.core.config.health import HealthConfig
from redoline.core.errors import ClickHouseError
from redoline.destinations.clickhouse.client import Client, TableRef, quote
from redoline.destinations.clickhouse.health import Backlog, backlogs, most_parts
from redoline.destinations.clickhouse.table_names import live_table
from redoline.operations.health.records import Reading
from redoline.operations.health.timeout import RoundTimeout
from redoline.state.status import TableStatus

_ACCESS_DENIED = 497
Figure = TypeVar("Figure")


def read_tables(
    client: Client, timeout: RoundTimeout, limits: HealthConfig, statuses: Sequence[TableStatus]
) -> dict[str, dict[str, Reading]]:
    """Return the results by route id and check, for the CDC tables that have been loaded."""
    loaded = [it for it in statuses if it.follows_redo and it.is_readable]
    places = {it.route.id: live_table(it.route) for it in loaded}
    asked = limits.table_checks if loaded else []
    found = {}
    if "parts" in asked:
        found["parts"] = _judged(client, "parts", partial(timeout, most_parts), _parts, limits, places)
    if "mutations" in asked:
        found["mutations"] = _judged(client, "mutations", partial(timeout, backlogs), _mutations, limits, places)
    return {id: {check: readings[id] for check, readings in found.items()} for id in places}


def _judged(
    client: Client,
    system_table: str,
    ask: Callable[[Client, Collection[str]], Mapping[TableRef, Figure]],
    judge: Callable[[TableRef, Figure | None, HealthConfig], Reading],
    limits: HealthConfig,
    places: Mapping[str, TableRef],
) -> dict[str, Reading]:
    try:
        figures = ask(client, {it.database for it in places.values()})
    except ClickHouseError as error:
        grant = f"{error.cause}\nGRANT SELECT ON system.{system_table} TO {quote(client.config.user)};"
        return dict.fromkeys(places, Reading.unknown(grant if error.code == _ACCESS_DENIED else error))
    return {id: judge(place, figures.get(place), limits) for id, place in places.items()}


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
