"""Splits a read into queries that run side by side: by part, by key range or by shard."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, pairwise

from redoline.core.errors import ClickHouseError
from redoline.destinations.clickhouse.client import literal, quote
from redoline.destinations.clickhouse.reading.catalog import Part, TableInfo, parts_of, shard_count
from redoline.destinations.clickhouse.reading.host import Host
from redoline.destinations.clickhouse.reading.sources import Source
from redoline.destinations.clickhouse.reading.sql_text import key_expressions
from redoline.destinations.clickhouse.sql import unquoted
from redoline.destinations.clickhouse.types import bare

LEAST_ROWS_PER_QUERY = 100_000
# The parts' names must fit into a query.
_MOST_PARTS = 3000
# The steps of a plan that treat each row by itself.
_ROW_BY_ROW = {"Expression", "Filter", "ReadFromMergeTree"}
_OF_SHARDS = {"Union", "ReadFromRemote", "BlocksMarshalling"}
# These types have a total order. Floats do not, because of NaN.
_ORDERED = re.compile(r"U?Int\d+|Decimal.*|String|FixedString.*|UUID|Date|Date32|DateTime.*")


@dataclass(frozen=True)
class Split:
    """The parallel queries of one read, and a description of how it was split."""

    how: str
    queries: Sequence[tuple[Host, str]]
    # Tells whether the queries saw one snapshot. It is called once all have begun, when each has pinned its parts.
    is_sound: Callable[[], bool] = lambda: True


def split(hosts: Sequence[Host], source: Source, most: int) -> Split | None:
    table, first = source.table, hosts[0]
    if most == 1 or not table:
        return None
    if table.cluster:
        return _by_shard(hosts, source, table.cluster, most)
    if not table.has_parts:
        return None
    parts = parts_of(first, table.ref)
    count = min(most, int(sum(it.rows for it in parts)) // LEAST_ROWS_PER_QUERY)
    if count < 2 or not _steps(first, source) <= _ROW_BY_ROW:
        return None
    by_part = source.has_plain_parts and 1 < len(parts) <= _MOST_PARTS
    conditions = _part_groups(source, parts, count) if by_part else _key_ranges(first, source, table, count)
    if len(conditions) < 2:
        return None
    replicas = {first: parts} | _alike(hosts[1 : len(conditions)], table, parts)

    def is_sound() -> bool:
        # New parts do not affect a read of named parts, but they can move a row from one key range to another.
        now = {host: parts_of(host, table.ref) for host in replicas}
        return all(seen <= now[host] if by_part else seen == now[host] for host, seen in replicas.items())

    queries = [
        (host, source.sql(condition, f"NOT throwIf(hostName() != {literal(min(seen).server)})"))
        for (host, seen), condition in zip(cycle(replicas.items()), conditions)
    ]
    return Split(f"by {'part' if by_part else 'key range'}, in {len(queries)} queries", queries, is_sound)


def _by_shard(hosts: Sequence[Host], source: Source, cluster: str, most: int) -> Split | None:
    count = min(most, shard_count(hosts[0], cluster))
    if count < 2 or not _steps(hosts[0], source) <= _ROW_BY_ROW | _OF_SHARDS:
        return None
    queries = [(host, source.sql(f"_shard_num % {count} = {it}")) for host, it in zip(cycle(hosts), range(count))]
    return Split(f"by shard, in {count} queries", queries)


def _steps(host: Host, source: Source) -> set[str]:
    plan = host.rows(f"EXPLAIN json = 1, description = 0 {source.sql()}", source.settings)
    return set(re.findall(r'"Node Type": "(\w+)"', "".join(line for (line,) in plan)))


def _alike(hosts: Sequence[Host], table: TableInfo, parts: frozenset[Part]) -> dict[Host, frozenset[Part]]:
    """Return the hosts that have the very same parts."""
    found = {}
    for host in hosts:
        with suppress(ClickHouseError):
            theirs = parts_of(host, table.ref)
            if {(it.name, it.checksum) for it in theirs} == {(it.name, it.checksum) for it in parts}:
                found[host] = theirs
    return found


def _part_groups(source: Source, parts: frozenset[Part], count: int) -> list[str]:
    groups: list[list[Part]] = [[] for _ in range(count)]
    for part in sorted(parts, key=lambda it: -it.rows):
        min(groups, key=lambda group: sum(it.rows for it in group)).append(part)
    return [f"{source.qualifier}._part IN ({', '.join(literal(it.name) for it in group)})" for group in groups if group]


def _key_ranges(host: Host, source: Source, table: TableInfo, count: int) -> list[str]:
    """Split on the key's first column, which all versions of a row share, at values from the primary index."""
    name = unquoted(next(iter(key_expressions(table.primary_key)), "tuple()"))
    kind = bare(host.client.columns_of(table.ref).get(name, ""))
    if not _ORDERED.fullmatch(kind):
        return []
    text = "toString(cut)"
    if kind.startswith("DateTime"):  # in another zone, one text can stand for two instants
        text, kind = "toString(cut, 'UTC')", re.sub(r"DateTime(64\(\d)?.*", _in_utc, kind)
    index = f"mergeTreeIndex({literal(table.ref.database)}, {literal(table.ref.name)})"
    marks = f"SELECT arraySort(groupArray({quote(name)})) AS marks FROM {index}"
    cuts = f"arrayDistinct(arrayMap(it -> marks[intDiv(it * length(marks), {count}) + 1], range(1, {count})))"
    rows = host.rows(f"SELECT hex({text}) FROM ({marks}) ARRAY JOIN {cuts} AS cut ORDER BY cut")
    values = [f"CAST(unhex('{cut}'), {literal(kind)})" for (cut,) in rows]
    key = f"{source.qualifier}.{quote(name)}"
    between = [f"{key} >= {low} AND {key} < {high}" for low, high in pairwise(values)]
    return [f"{key} < {values[0]}", *between, f"{key} >= {values[-1]} OR {key} IS NULL"] if values else []


def _in_utc(found: re.Match[str]) -> str:
    return f"DateTime{found[1]}, 'UTC')" if found[1] else "DateTime('UTC')"
