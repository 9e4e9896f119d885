"""The table of rows that were set aside, because one of their values does not fit its column."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from redoline.core.route import Route
from redoline.destinations.clickhouse.client import Client, TableRef, quote
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.late_inserts import insert_with_token, renew_token
from redoline.destinations.clickhouse.mutations import mutate
from redoline.destinations.clickhouse.preflight import require_rights

_COLUMNS = {
    "set_aside_at": "DateTime('UTC') DEFAULT now()",
    # 0 for a row of the load.
    "commit_scn": "UInt64",
    "key": "String",
    "column": "String",
    "value": "String",
    "row": "Map(String, Nullable(String))",
}


def exceptions_ref(route: Route) -> TableRef:
    return TableRef(route.database, f"{route.name}_exceptions")


def exceptions_table(route: Route) -> TableRef | None:
    return exceptions_ref(route) if route.exceptions_name else None


def has_its_columns(client: Client, table: TableRef) -> bool:
    return _COLUMNS.keys() <= client.columns_of(table).keys()


def create_or_update(client: Client, route: Route, table: TableRef, comment_sql: str) -> None:
    """Create the table if it is missing, and give it the config's TTL. A replayed change leaves one row in it."""
    ttl, order_by = exceptions_ttl(route), ["key", "column", "commit_scn"]
    definition = Definition(_COLUMNS, "ReplacingMergeTree", order_by, ttl_sql=ttl, is_durable=True)
    client.create_if_absent(table, definition, comment_sql)
    renew_token(client, table)  # an earlier load's insert may have values that are now hidden
    engine = client.value(f"SELECT engine_full FROM system.tables WHERE {table.is_it('name')}")
    if f"toIntervalDay({route.exceptions_days})" not in engine:
        require_rights(client, [f"ALTER TTL ON {quote(table.database)}.*"], "a change of `exceptions_days`")
        client.alter(table, f"MODIFY TTL {ttl}")


def exceptions_ttl(route: Route) -> str:
    return f"set_aside_at + INTERVAL {route.exceptions_days} DAY"


def set_aside(
    client: Client, table: TableRef, column: str, rows: pa.RecordBatch, keys: pa.Array, scns: pa.Array
) -> None:
    """Record rows whose `column` does not fit. `rows` holds text, under ClickHouse's column names."""
    count, width = len(rows), rows.num_columns
    across = np.arange(count * width).reshape(width, count).T.ravel()
    names = pa.array(rows.schema.names).take(across // count)
    whole = pa.MapArray.from_arrays(np.arange(count + 1) * width, names, pa.concat_arrays(rows.columns).take(across))
    columns = {"commit_scn": scns, "key": keys, "column": pa.repeat(column, count), "value": rows[column], "row": whole}
    insert_with_token(client, table, partial(client.insert, table, [pa.record_batch(columns)], None))


@contextmanager
def renewed(client: Client, table: TableRef) -> Iterator[None]:
    """Afterwards the table has only the rows that were set aside meanwhile. A failure removes none."""
    began = client.value("SELECT toUInt32(now())")
    time.sleep(1)  # its times are whole seconds
    yield
    mutate(client, table, f"DELETE WHERE toUInt32(set_aside_at) <= {began}")


def count_exceptions(client: Client, route: Route) -> int:
    """Until its first load begins, a route has no such table."""
    if not (table := exceptions_table(route)) or not client.columns_of(table):
        return 0
    # Every shard has all the exceptions, so one shard's count is enough.
    return int(client.rows(f"SELECT count() FROM {table.sql} FINAL WHERE {exceptions_ttl(route)} > now()")[0][0])
