"""What ClickHouse shows of its parts and mutations, each in one query for all tables."""

from collections.abc import Collection
from typing import Any, NamedTuple

from redoline.destinations.clickhouse.client import Client, TableRef, literal


class Backlog(NamedTuple):
    """A table's unfinished mutations."""

    mutations: int = 0
    oldest_seconds: int = 0
    failure: str = ""


def most_parts(client: Client, databases: Collection[str]) -> dict[TableRef, int]:
    """Return the number of parts in each table's fullest partition."""
    shards = client.system_rows(
        "SELECT database, table, max(parts) FROM (SELECT database, table, count() AS parts FROM system.parts "
        f"WHERE active AND {_among(databases)} GROUP BY database, table, partition_id) GROUP BY database, table"
    )
    return {TableRef(database, table): parts for database, table, parts in _worst_last(shards, by=2)}


def backlogs(client: Client, databases: Collection[str]) -> dict[TableRef, Backlog]:
    shards = client.system_rows(
        "SELECT database, table, count(), dateDiff('second', min(create_time), now()), "
        "toValidUTF8(left(max(latest_fail_reason), 300)) "
        f"FROM system.mutations WHERE NOT is_done AND {_among(databases)} GROUP BY database, table"
    )
    return {TableRef(database, table): Backlog(*figures) for database, table, *figures in _worst_last(shards, by=3)}


def _worst_last(shards: list[list[list[Any]]], by: int) -> list[list[Any]]:
    return sorted((row for rows in shards for row in rows), key=lambda row: row[by])


def _among(databases: Collection[str]) -> str:
    return f"database IN ({', '.join(map(literal, sorted(databases)))})"
