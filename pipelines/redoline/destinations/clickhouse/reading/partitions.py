"""The condition that chooses the live rows of some partitions."""

from collections.abc import Sequence

from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.client import literal, quote
from redoline.destinations.clickhouse.reading.catalog import TableInfo, parts_of
from redoline.destinations.clickhouse.reading.host import Host
from redoline.destinations.clickhouse.reading.sql_text import key_expressions


def in_partitions(host: Host, table: TableInfo, wanted: Sequence[str], *, is_copy: bool) -> str:
    # Only the shards know a distributed table's partitions, so there the ids are taken as given.
    ids = ", ".join(map(literal, wanted if table.cluster else _ids(host, table, wanted)))
    if is_copy:
        return _by_value(table, ids)
    if table.folds_rows or table.cluster:
        # A bare `_partition_id` test would run before FINAL, and revive the old version of a row that changed
        # partition.
        column = quote(host.rows(f"DESCRIBE {table.ref.sql}")[0][0])
        return f"if(byteSize({column}) >= 0, _partition_id, '') IN ({ids})"
    return f"_partition_id IN ({ids})"


def _ids(host: Host, table: TableInfo, wanted: Sequence[str]) -> list[str]:
    if not table.partition_key:
        raise ConfigError(f"{table.ref} has no partitions.", remedy="Choose its rows with a filter.")
    parts = [it for it in parts_of(host, table.ref) if not it.name.startswith("patch-")]
    ids = {it.partition_id: it.partition_id for it in parts} | {it.partition: it.partition_id for it in parts}
    if unknown := [it for it in wanted if it not in ids]:
        last = ", ".join(sorted({it.partition for it in parts})[-12:]) or "none"
        raise ConfigError(
            f"{table.ref} has no partition {unknown[0]}.",
            remedy=f"Name partitions as `system.parts` does. The last are: {last}.",
        )
    return [ids[it] for it in wanted]


def _by_value(table: TableInfo, ids: str) -> str:
    """A view has no `_partition_id`, and partitionID() gives other ids than a table does where its key is Nullable."""
    key, chosen = key_expressions(table.partition_key), f"FROM {table.ref.sql} WHERE _partition_id IN ({ids})"
    # As text, NULL equals NULL. The other terms only let ClickHouse skip parts.
    exact = f"toString(tuple({', '.join(key)})) IN (SELECT DISTINCT toString(_partition_value) {chosen})"
    skipping = (
        f"(({it}) IS NULL OR ({it}) IN (SELECT DISTINCT tupleElement(_partition_value, {at}) {chosen}))"
        for at, it in enumerate(key, 1)
    )
    return " AND ".join([exact, *skipping])
