"""Versioned rows. The highest version for a storage key wins, so writes are idempotent and may come in any order.

A row's storage key is its values for `Target.placed_by`: the source's key, and the columns that sort, partition or
expire it. When an update changes the storage key, it leaves a tombstone at the old one.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import ChangeBatch, Ints, Mask, Operation
from redoline.core.table import FLOATS, Column
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import quote

VERSION, DELETED = "_version", "_deleted"
VERSION_COLUMNS = {VERSION: "UInt128", DELETED: "UInt8"}


def net_changes(target: Target, changes: ChangeBatch) -> tuple[Mask, Mask]:
    """Return which changes leave a tombstone at their old storage key, and which write a row at their new one."""
    operation = changes.event("operation")
    stays = changes.event("last_of_row").astype(np.bool_) & (operation != Operation.DELETE)
    leaves = changes.event("first_of_row").astype(np.bool_) & (operation != Operation.INSERT)
    updated = np.flatnonzero(leaves & stays)
    leaves[updated] = _moves(changes, updated, target)
    return leaves, stays


def versioned(rows: pa.RecordBatch, scns: Ints, revision: int, rank: int, flags: Mapping[str, bool]) -> pa.RecordBatch:
    """Add the flags and the version `scn << 64 | revision << 2 | rank`. In one commit a write outranks a removal."""
    halves = np.empty((len(rows), 2), "<u8")
    halves[:, 0], halves[:, 1] = revision << 2 | rank, scns
    rows = rows.append_column(VERSION, pa.Array.from_buffers(pa.binary(16), len(rows), [None, pa.py_buffer(halves)]))
    for name, value in flags.items():
        rows = rows.append_column(name, pa.array(np.full(len(rows), value, np.uint8)))
    return rows


def first_version_at(scn: int) -> str:
    """Return SQL for the lowest version of a change that committed at this SCN."""
    return f"bitShiftLeft(toUInt128({scn}), 64)"


def differs(old: pa.Array, new: pa.Array) -> Mask:
    if pa.types.is_floating(old.type):  # compare bits, since NaN equals nothing and -0 equals 0
        old, new = (it.view(pa.int64() if it.type.bit_width == 64 else pa.int32()) for it in (old, new))
    same = pc.coalesce(pc.equal(old, new), pc.and_(old.is_null(), new.is_null()))
    return np.asarray(~same.to_numpy(zero_copy_only=False))


def among(columns: Sequence[Column], rows_sql: str) -> str:
    """Return a condition: these columns equal those of one of the rows. ClickHouse prunes parts and granules by it."""
    terms, pruning = [], []
    for column in columns:
        name = quote(column.target_name)
        is_float = column.kind in FLOATS
        # IN finds no NULL, and the setting that changes this does not reach a mutation.
        terms += [f"isNull({name})", f"ifNull(toString({name}), '')"] if column.nullable or is_float else [name]
        if column.nullable and not is_float:
            pruning.append(f"({name} IS NULL OR {name} IN (SELECT {name} FROM {rows_sql}))")
    return " AND ".join([f"({', '.join(terms)}) IN (SELECT {', '.join(terms)} FROM {rows_sql})", *pruning])


def _moves(changes: ChangeBatch, updates: Ints, target: Target) -> Mask:
    before, after = changes.before(updates, target.placed_by), changes.after(updates, target.placed_by)
    return np.asarray(np.logical_or.reduce(list(map(differs, before.columns, after.columns))))
