"""Deletes rows, and waits for the deletes that are under way."""

from collections.abc import Sequence

from redoline.core.errors import BacklogError, TableError
from redoline.core.retry import polling
from redoline.core.table import Column
from redoline.destinations.clickhouse.client import Client, TableRef, literal, quote, quoted
from redoline.destinations.clickhouse.versions import among

RIGHT_TO_WATCH = "SELECT ON system.mutations"
DO_NOT_WAIT = {"mutations_sync": 0, "lightweight_deletes_sync": 0, "allow_nondeterministic_mutations": 1}
# ClickHouse tries again after these, and may well succeed.
_PASSING_FAILURES = ("MEMORY_LIMIT_EXCEEDED", "ABORTED")
# The limit on the keys in one mutation's text, which Keeper stores in a node of at most 1 MB.
MOST_BYTES_OF_KEYS = 150_000
_REMEDY = "See `system.mutations`. KILL MUTATION ends one that cannot succeed."


class MutationPending(BacklogError):
    """A delivery's own mutation has not ended yet. The same delivery can be finished later."""


def mutate(client: Client, table: TableRef, command: str) -> None:
    client.execute(f"ALTER TABLE {table.sql} {command}", DO_NOT_WAIT | {"mutations_sync": 2})


def delete(client: Client, table: TableRef, columns: Sequence[Column], keys: TableRef, condition: str = "1") -> None:
    """Remove the rows that meet the condition, and have the columns of a row of `keys`."""
    for is_among in key_conditions(client, columns, keys):
        mutate(client, table, f"DELETE WHERE {condition} AND {is_among}")


def key_conditions(client: Client, columns: Sequence[Column], keys: TableRef) -> list[str]:
    """Return conditions for mutations that, between them, find the rows with these keys.

    Each replica runs a mutation when it gets to it, and by then its copy of `keys` may be behind, or gone.
    So for replicas the keys are spelled out.
    """
    if not client.topology.is_replicated:
        return [among(columns, keys.sql)]
    types, names = client.columns_of(keys), [it.target_name for it in columns]
    structure = literal(", ".join(f"{quote(name)} {types[name]}" for name in names))
    most = MOST_BYTES_OF_KEYS // (1 + sum(it.nullable for it in columns))
    packed = f"SELECT DISTINCT formatRow('RowBinary', {quoted(names)}) AS __key FROM {keys.sql}"
    running = f"SELECT __key, sum(length(__key)) OVER (ROWS UNBOUNDED PRECEDING) AS __end FROM ({packed})"
    pieces = client.rows(
        f"SELECT base64Encode(arrayStringConcat(groupArray(__key))) FROM ({running}) GROUP BY intDiv(__end, {most})"
    )
    return [among(columns, f"format('RowBinary', {structure}, base64Decode('{it}'))") for (it,) in pieces]


def require_no_backlog(client: Client, table: TableRef) -> None:
    if backlog := _backlog(client, table):
        raise BacklogError(None, backlog, remedy=_REMEDY)


def await_mutation(client: Client, table: TableRef, seconds: float) -> bool:
    """Wait for the table's mutations, and return whether any was running. It may have been killed unfinished."""
    was_running = False
    for _ in polling(timeout=seconds):
        if not (backlog := _backlog(client, table)):
            return was_running
        was_running = True
    raise MutationPending(None, str(backlog), remedy=_REMEDY)


def _backlog(client: Client, table: TableRef) -> str | None:
    sql = f"SELECT mutation_id, latest_fail_reason FROM system.mutations WHERE {table.is_it('table')} AND NOT is_done"
    pending = [row for rows in client.system_rows(sql, table) for row in rows]
    for name, failure in pending:
        if failure and not any(it in failure for it in _PASSING_FAILURES):
            raise TableError(f"ClickHouse cannot finish {name} on {table}: {failure[:300]}", remedy=_REMEDY)
    return f"ClickHouse is still running {pending[0][0]} on {table}." if pending else None
