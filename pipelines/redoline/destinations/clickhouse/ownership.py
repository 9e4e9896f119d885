"""Keeps a pipeline off the tables of another config, another Dagster home or another Oracle database."""

from collections.abc import Mapping

from redoline.core.errors import TableError
from redoline.core.owner import Owner
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.catalog import Found, TableMetadata
from redoline.destinations.clickhouse.client import Client, TableRef
from redoline.destinations.clickhouse.status_table import is_reported_on


def require_ours_or_lost(client: Client, owner: Owner, target: Target, metadata: TableMetadata) -> None:
    """Raise unless this owner may write to the target's table that has this mark."""
    route, other, source = target.route, metadata.owner, target.source_database
    if other is None:
        return
    # Whoever points their own config at another database is told to reload.
    if (
        source
        and source.differs_from(metadata.source_database)
        and (other.id, other.config) != (owner.id, owner.config)
    ):
        problem = f"copies another Oracle database ({metadata.source_database}), and this config reads {source}"
        first = "Check `source.dsn`"
    elif _is_a_rival(client, owner, other, target):
        problem, first = f"belongs to another Dagster home, whose lock is in {other}", "Check DAGSTER_HOME"
    else:
        return
    raise _refusal(route, problem, first)


def require_ours_to_replace(client: Client, owner: Owner, target: Target, metadata: TableMetadata) -> None:
    """Configs of one name share their cursors, so either may follow a table. Only its owner may replace it."""
    require_ours_or_lost(client, owner, target, metadata)
    if (other := metadata.owner) and other.is_another_config_beside(owner):
        problem = f"belongs to another config with the same `name`, {other.config_path}"
        raise _refusal(target.route, problem, "Use that config")


def loads_of_others(owner: Owner, live: TableRef, found: Mapping[TableRef, Found]) -> set[str]:
    """Return the ids of one route's loads whose tables must be left. Whoever has the live table may drop the rest."""
    comments = {ref: it.metadata for ref, it in found.items() if it.metadata}
    if (metadata := comments.get(live)) and metadata.owner and metadata.is_of(owner):
        return set()
    return {it.load_id for it in comments.values() if not it.is_of(owner)}


def _refusal(route: Route, problem: str, first: str) -> TableError:
    return TableError(
        f"{route.source} cannot be copied to {route}: that table {problem}.",
        remedy=f"{first}, or give the table another `target`. To replace it, run `redoline take-over` for this table.",
    )


def _is_a_rival(client: Client, owner: Owner, other: Owner, target: Target) -> bool:
    if other.shares_lock_with(owner):
        return False
    if other.id == owner.id:  # these cursors were moved or restored from there
        return other.is_writing_on_this_host()
    if other.is_on_this_host:
        return not other.is_deleted()
    return is_reported_on(client, owner.pipeline, target.route)
