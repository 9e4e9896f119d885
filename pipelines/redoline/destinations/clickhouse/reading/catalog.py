"""Looks up any table, and its parts, for a read."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from redoline.destinations.clickhouse.catalog import TableMetadata, later_format_error, metadata_in
from redoline.destinations.clickhouse.client import TableRef, literal
from redoline.destinations.clickhouse.reading.host import Host

CURRENT = "_current"


@dataclass(frozen=True)
class TableInfo:
    """A table or a view, as `system.tables` shows it."""

    ref: TableRef
    engine: str
    engine_full: str
    primary_key: str
    partition_key: str
    row_bytes: float
    comment: str

    @cached_property
    def metadata(self) -> TableMetadata | None:
        return metadata_in(self.comment)

    @property
    def has_parts(self) -> bool:
        return self.engine.endswith("MergeTree")

    @property
    def folds_rows(self) -> bool:
        return self.has_parts and not re.fullmatch(r"(Replicated|Shared)?MergeTree", self.engine)

    @property
    def current_view(self) -> TableRef:
        return TableRef(self.ref.database, self.ref.name + CURRENT)

    @property
    def cluster(self) -> str | None:
        found = re.match(r"Distributed\('?([^',]+)", self.engine_full)
        return found[1] if found else None


class Part(NamedTuple):
    """One active data part of a table."""

    # The host that listed it. Behind a load balancer, each request may reach another one.
    server: str
    name: str
    checksum: str
    rows: int
    partition: str
    partition_id: str


def look_up(host: Host, ref: TableRef) -> TableInfo | None:
    table = next(iter(_tables(host, ref.is_it("name"))), None)
    if table and (error := later_format_error(ref, table.comment)):
        raise error
    return table


def copies(host: Host) -> list[TableInfo]:
    """Return the tables that any Redoline keeps on this server."""
    marked = {it.ref: it for it in _tables(host, "comment LIKE '%redoline_format%'") if it.metadata}
    return [it for it in marked.values() if it.has_parts and it.current_view in marked]


def parts_of(host: Host, table: TableRef) -> frozenset[Part]:
    rows = host.rows(
        "SELECT hostName(), name, hash_of_all_files, toFloat64(rows), toValidUTF8(partition), partition_id "
        f"FROM system.parts WHERE active AND {table.is_it('table')}"
    )
    return frozenset(Part(*row) for row in rows)


def shard_count(host: Host, cluster: str) -> int:
    name = f"getMacro({literal(cluster[1:-1])})" if cluster.startswith("{") else literal(cluster)
    return int(host.rows(f"SELECT max(shard_num) FROM system.clusters WHERE cluster = {name}")[0][0])


def _tables(host: Host, condition: str) -> list[TableInfo]:
    rows = host.rows(
        "SELECT database, name, engine, engine_full, primary_key, partition_key, "
        "ifNull(total_bytes_uncompressed / (total_rows + 1), 0), toValidUTF8(comment) "
        f"FROM system.tables WHERE {condition} ORDER BY database, name"
    )
    return [TableInfo(TableRef(database, name), *rest) for database, name, *rest in rows]
