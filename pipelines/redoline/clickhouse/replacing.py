"""ReplacingMergeTree: every write is an insert, and the highest version of a key wins. Any write may be repeated."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.clickhouse.client import Client, Place, quote
from redoline.clickhouse.types import EXACT, column_type, needs_exact, storable, years_kept
from redoline.model.changes import ChangeBatch, Ints, Mask, Operation
from redoline.model.table import Target

VERSION, DELETED = "_version", "_deleted"
OWN_COLUMNS = (VERSION, DELETED, EXACT)


def table_definition(target: Target) -> str:
    source = target.source
    columns = [f"{quote(column.target_name)} {column_type(column)}" for column in source.columns]
    if needs_exact(source):
        columns.append(f"{EXACT} Map(String, String)")
    columns += [f"{VERSION} UInt128", f"{DELETED} UInt8"]
    order_by = ", ".join(quote(source.column(name).target_name) for name in target.order_by)
    partition_by = f" PARTITION BY ({target.partition_sql})" if target.partition_sql else ""
    return (
        f"({', '.join(columns)}) ENGINE = ReplacingMergeTree({VERSION}, {DELETED}){partition_by} "
        f"ORDER BY ({order_by}) SETTINGS allow_nullable_key = 1"
    )


def live_rows(table: Place, columns: str) -> str:
    return f"SELECT {columns} FROM {table.sql} FINAL"


class Replacing:
    def __init__(self, client: Client) -> None:
        self._client = client

    def write_rows(self, target: Target, table: Place, batches: Sequence[pa.RecordBatch]) -> None:
        """Write loaded rows. At SCN 0 they lose to every change, whichever arrives first."""
        self._insert(table, [self._versioned(target, rows, 0, is_live=True) for rows in batches])

    def write_changes(self, target: Target, table: Place, batches: Sequence[ChangeBatch]) -> None:
        self._insert(table, [rows for changes in batches for rows in self._net_rows(target, changes)])

    def _net_rows(self, target: Target, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        operation, is_last = changes.event("operation"), changes.event("last_of_row").astype(np.bool_)
        stays = is_last & (operation != Operation.DELETE)
        # A row that was there before leaves a tombstone, unless it is simply overwritten where it is.
        leaves = changes.event("first_of_row").astype(np.bool_) & (operation != Operation.INSERT)
        updated = np.flatnonzero(leaves & stays)
        leaves[updated] = _moves(changes, updated, target)

        commit_scns = changes.event("commit_scn").astype(np.int64)
        for image, chosen, is_live in ((changes.before, leaves, False), (changes.after, stays, True)):
            if len(places := np.flatnonzero(chosen)):
                rows = image(places, target.source.column_names)
                yield self._versioned(target, rows, commit_scns[places], is_live=is_live)

    def _versioned(self, target: Target, rows: pa.RecordBatch, scns: Ints | int, *, is_live: bool) -> pa.RecordBatch:
        # The version is `scn << 64 | is_live`: of a key's removal and its write in one commit, the write wins.
        halves = np.empty((len(rows), 2), "<u8")
        halves[:, 0], halves[:, 1] = is_live, scns
        versions = pa.Array.from_buffers(pa.binary(16), len(rows), [None, pa.py_buffer(halves)])
        deleted = pa.array(np.full(len(rows), not is_live, np.uint8))
        return (
            storable(target.source, rows, self._years).append_column(VERSION, versions).append_column(DELETED, deleted)
        )

    def _insert(self, table: Place, batches: list[pa.RecordBatch]) -> None:
        if batches := list(filter(len, batches)):
            self._client.insert(table, batches)

    @cached_property
    def _years(self) -> range:
        return years_kept(self._client)


def _moves(changes: ChangeBatch, updates: Ints, target: Target) -> Mask:
    moves = np.zeros(len(updates), np.bool_)
    before, after = changes.before(updates, target.placed_by), changes.after(updates, target.placed_by)
    for old, new in zip(before.columns, after.columns, strict=True):
        same = pc.coalesce(pc.equal(old, new), pc.and_(old.is_null(), new.is_null()))
        moves |= ~same.to_numpy(zero_copy_only=False)
    return moves
