"""The table from which a dashboard learns how fresh each target is."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import cast

import pyarrow as pa

from redoline.core.owner import Owner
from redoline.core.route import Route
from redoline.destinations.clickhouse.catalog import SHARED_COMMENT, later_format_error, metadata_in
from redoline.destinations.clickhouse.client import Client, TableRef, literal
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.sql import AS_DEFINER
from redoline.destinations.clickhouse.table_names import STATUS

_COLUMNS = {
    "pipeline": "LowCardinality(String)",
    "source": "String",
    "target": "String",
    "state": "LowCardinality(String)",
    "scn": "Nullable(UInt64)",
    "fresh_as_of": "Nullable(DateTime64(3, 'UTC'))",
    "problem": "String",
    "updated_at": "DateTime64(6, 'UTC')",
    "valid_until": "DateTime64(3, 'UTC')",
}
_EPOCH = datetime.fromtimestamp(0, UTC)
_TIME = pa.timestamp("us", "UTC")
_TYPES = {"scn": pa.uint64(), "fresh_as_of": _TIME, "updated_at": _TIME, "valid_until": _TIME}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in _COLUMNS})
_DEFINITION = Definition(_COLUMNS, "ReplacingMergeTree(updated_at)", ["pipeline", "target"])


def is_reported_on(client: Client, pipeline: str, route: Route) -> bool:
    """Tell whether the target's owner has written its status so recently that it must be taken to be running."""
    table = TableRef(route.database, STATUS)
    its_own = f"pipeline = {literal(pipeline)} AND target = {literal(str(route))}"
    return client.exists(table) and bool(
        client.total(f"SELECT count() FROM {table.sql} FINAL WHERE {its_own} AND valid_until > now64()")
    )


def write_status(client: Client, owner: Owner, database: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Write all of one pipeline's rows for this database, with one `updated_at`. The view hides its older rows."""
    table, view = TableRef(database, STATUS), TableRef(database, f"{STATUS}_current")
    comments = client.rows(
        f"SELECT name, toValidUTF8(comment) FROM system.tables WHERE database = {literal(database)} "
        f"AND endsWith(engine, 'MergeTree') AND position(comment, 'redoline_format') "
        f"AND NOT position(comment, {literal(owner.id)})"
    )
    if error := later_format_error(table, dict(comments).get(STATUS, "")):
        raise error
    by_target = {f"{database}.{name}": metadata_in(comment) for name, comment in comments}
    if theirs := {
        name for name, it in by_target.items() if it and it.pipeline == owner.pipeline and not it.is_of(owner)
    }:
        if not (rows := [it for it in rows if it["target"] not in theirs]):
            return
        rows += [it | {"updated_at": rows[0]["updated_at"]} for it in _last_rows(client, table, owner, theirs)]
    client.create_if_absent(table, _DEFINITION, SHARED_COMMENT)
    is_of_this_release = f"{view.is_it('name')} AND create_table_query LIKE '%SQL SECURITY%'"
    if not client.rows(f"SELECT 1 FROM system.tables WHERE {is_of_this_release}"):
        # Lag and state are worked out when they are read, so they stay true when nothing writes here any more.
        client.define(
            f"CREATE OR REPLACE VIEW {view.sql}",
            f"{AS_DEFINER} AS SELECT pipeline, source, target, "
            "if(now64() > valid_until, 'unknown', last_state) AS state, last_state, scn, fresh_as_of, "
            "dateDiff('millisecond', fresh_as_of, now64()) / 1000 AS lag_seconds, problem, updated_at "
            f"FROM (SELECT * EXCEPT state, state AS last_state FROM {table.sql} FINAL) "
            f"WHERE (pipeline, updated_at) IN (SELECT pipeline, max(updated_at) FROM {table.sql} GROUP BY pipeline)",
        )
    # The latest rows win, and a clock that was ahead may have dated some in the future.
    ours = f"pipeline = {literal(owner.pipeline)}"
    latest = f"SELECT toUnixTimestamp64Micro(max(updated_at)) FROM {table.sql} WHERE {ours}"
    earliest = _EPOCH + timedelta(microseconds=max(int(it) for (it,) in client.rows(latest)) + 1)
    rows = [{**it, "updated_at": max(earliest, cast(datetime, it["updated_at"]))} for it in rows]
    client.insert(table, [pa.RecordBatch.from_pylist(rows, _SCHEMA)])


def _last_rows(client: Client, table: TableRef, owner: Owner, targets: set[str]) -> list[dict[str, object]]:
    """Return another home's rows for this pipeline name. The view hides them unless they are rewritten with ours."""
    if not client.exists(table):
        return []
    found = client.batches(f"SELECT * FROM {table.sql} FINAL WHERE pipeline = {literal(owner.pipeline)}")
    return [row for it in found for row in it.cast(_SCHEMA).to_pylist() if row["target"] in targets]
