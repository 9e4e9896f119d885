"""Reads the block numbers of tables' parts. See `core.written_blocks`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from redoline.core.changes import Ints, Mask
from redoline.core.written_blocks import ShardBlocks, WrittenBlocks
from redoline.destinations.clickhouse.catalog import NAMES_PER_QUERY
from redoline.destinations.clickhouse.client import Client, TableRef, literal

_IS_NO_PATCH = "NOT startsWith(partition_id, 'patch')"
_PARTS = (
    "SELECT database, table, "
    f"groupArrayIf(min_block_number, {_IS_NO_PATCH}), groupArrayIf(max_block_number, {_IS_NO_PATCH}), "
    f"groupArrayIf(toInt64(cityHash64(partition_id)), {_IS_NO_PATCH}), "
    "max(greatest(max_block_number, toInt64(data_version))) FROM system.parts "
    "WHERE {} AND active AND rows > 0 GROUP BY database, table "
    # One more row has the server's start and its time.
    "UNION ALL SELECT '', '', [toInt64(now()) - uptime()], [toInt64(now())], [], 0"
)


@dataclass(frozen=True)
class Parts:
    """The block number ranges of one table's active parts on one shard."""

    firsts: Ints
    lasts: Ints
    # Hashes of their partitions' ids.
    partitions: Ints
    # The highest block number. Unlike the ranges, it includes mutations and patches.
    last: int
    # By the server's clock, in seconds.
    server_started_at: int
    seen_at: int

    @property
    def newest(self) -> int:
        return int(self.lasts.max(initial=-1))

    @property
    def newest_partition(self) -> int:
        return int(self.partitions[self.lasts.argmax()]) if len(self.lasts) else 0

    def count_up_to(self, last: int) -> int:
        return int((np.minimum(self.lasts, last) - self.firsts + 1).clip(min=0).sum())

    def lacks_any_of(self, earlier: ShardBlocks) -> bool:
        lacks_the_newest = earlier.newest >= 0 and not self._holding_newest_of(earlier).any()
        return lacks_the_newest or self.last < earlier.last or self.count_up_to(earlier.last) < earlier.count

    def has_merged_past(self, earlier: ShardBlocks) -> bool:
        """Tell whether the newest recorded block was merged with a later one, which would hide its loss."""
        return bool((self.lasts[self._holding_newest_of(earlier)] > earlier.last).any())

    def _holding_newest_of(self, earlier: ShardBlocks) -> Mask:
        spans_it = (self.firsts <= earlier.newest) & (earlier.newest <= self.lasts)
        return np.asarray(spans_it & (self.partitions == earlier.newest_partition))


def parts_of(client: Client, tables: Collection[TableRef]) -> dict[TableRef, list[Parts]]:
    """Return each table's parts by shard, as some replica has them. That replica may be behind."""
    found: dict[TableRef, list[Parts]] = {}
    rest = iter(tables)
    while some := list(islice(rest, NAMES_PER_QUERY)):
        databases, names = (", ".join(map(literal, set(it))) for it in zip(*some, strict=True))
        found |= _by_table(client.system_rows(_PARTS.format(f"database IN ({databases}) AND table IN ({names})")), some)
    return found


def latest_parts_of(client: Client, table: TableRef) -> list[Parts]:
    """Return the table's parts by shard, from replicas that have been synced."""
    return _by_table(client.system_rows(_PARTS.format(table.is_it("table")), table), [table])[table]


def lacks_recorded_blocks(client: Client, database: str, recorded: Mapping[str, WrittenBlocks]) -> bool:
    """Tell whether any of these tables, given by name, may have lost rows. Deletes and expiry can look the same."""
    return any(
        now.lacks_any_of(was)
        for name, blocks in recorded.items()
        for was, now in zip(blocks.shards, latest_parts_of(client, TableRef(database, name)), strict=True)
    )


def _by_table(shards: list[list[list[Any]]], tables: Sequence[TableRef]) -> dict[TableRef, list[Parts]]:
    found: dict[TableRef, list[Parts]] = {it: [] for it in tables}
    for rows in shards:
        listed = {TableRef(database, name): rest for database, name, *rest in rows}
        (started_at,), (now,), *_ = listed[TableRef("", "")]
        for table in tables:
            *columns, last = listed.get(table, ([], [], [], -1))
            firsts, lasts, partitions = np.array(columns, np.int64)
            found[table].append(Parts(firsts, lasts, partitions, int(last), int(started_at), int(now)))
    return found
