"""Nets committed changes: marks each as undone, or as the first, a middle or the last change to its row."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from enum import IntFlag
from functools import partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.background import gathered, in_background
from redoline.core.buffers import buffers_of
from redoline.core.changes import Ints, Mask, Operation
from redoline.core.rowids import ROWID_LENGTH
from redoline.core.spool import MAX_BUCKETS, NewSpool, Spool, scatter

ROWS_AT_ONCE = 150_000
# Hashes the end of a ROWID: the low digits of its block, and its row.
_WEIGHTS = np.random.default_rng(0).integers(1, 2**20, 7, np.uint32)
COLUMNS = ["serial", "table", "rowid", "commit_scn", "transaction", "scn", "undo", "operation"]
_Fates = npt.NDArray[np.uint8]


class Fate(IntFlag):
    """What netting decided about one row change."""

    SURVIVES = 1
    FIRST = 2
    LAST = 4
    # An undo row whose change was not found, or is not certain.
    UNMATCHED = 8


def fates(changes: Iterable[pa.RecordBatch], count: int, new_spool: NewSpool, most_changes: int) -> _Fates:
    """Return a `Fate` for each serial below `count`. Beyond a bucket, memory grows by this one byte a row."""
    result = np.zeros(count, np.uint8)

    def net(bucket: Iterable[pa.RecordBatch]) -> None:
        if batches := list(filter(len, bucket)):
            rows = pa.concat_batches(batches)
            result[rows["serial"].to_numpy()] = _net(rows)

    if (bucket_count := min(-(-most_changes // ROWS_AT_ONCE), MAX_BUCKETS)) <= 1:
        net(changes)
        return result
    with ExitStack() as stack:
        buckets = [stack.enter_context(closing(new_spool(bucket_count))) for _ in range(bucket_count)]
        with in_background() as submit:
            for batches in gathered(filter(len, changes), lambda it: it.nbytes):
                submit(partial(_distribute, batches, buckets))
        with in_background(2) as submit:
            for bucket in buckets:
                submit(partial(net, bucket.read()))
    return result


def _distribute(batches: list[pa.RecordBatch], buckets: list[Spool]) -> None:
    """Put all the changes to one row in one bucket."""
    rows = pa.concat_batches(batches)
    rowids = buffers_of(rows["rowid"])[1].reshape(-1, ROWID_LENGTH)
    numbers = ((rowids[:, -len(_WEIGHTS) :] @ _WEIGHTS >> 4) % len(buckets)).astype(np.uint16)
    scatter(rows, numbers, buckets)


def _net(rows: pa.RecordBatch) -> _Fates:
    # Tables in one cluster share ROWIDs, so the table is part of a row's identity.
    row = pc.dictionary_encode(rows["rowid"]).indices.to_numpy().astype(np.int64) << 32 | rows["table"].to_numpy()
    serial, commit_scn, transaction, scn, undo = (
        rows[name].to_numpy() for name in ("serial", "commit_scn", "transaction", "scn", "undo")
    )
    fate = np.where(undo, Fate.UNMATCHED, Fate.SURVIVES | Fate.FIRST | Fate.LAST).astype(np.uint8)
    # Most rows change once, and those need no sorting.
    repeated = np.flatnonzero(np.bincount(row >> 32)[row >> 32] > 1)

    if undo.any():
        order = repeated[np.lexsort((serial[repeated], transaction[repeated], row[repeated]))]
        starts, operation = _starts(row[order], transaction[order]), rows["operation"].to_numpy()[order]
        changes, undos = _paired(undo[order] != 0, starts)
        fate[order[changes]] = 0
        is_certain = _are_inverses(operation[changes], operation[undos])
        is_certain &= ~_may_precede_its_change(undo[order] != 0, operation, scn[order], starts)[undos]
        fate[order[undos[is_certain]]] = 0
        repeated = repeated[fate[repeated] & Fate.SURVIVES != 0]

    # Transactions that share a commit SCN share a version, so they are netted as one.
    order = repeated[np.lexsort((serial[repeated], scn[repeated], commit_scn[repeated], row[repeated]))]
    first = _starts(row[order], commit_scn[order])
    fate[order] = Fate.SURVIVES + first * Fate.FIRST + np.roll(first, -1) * Fate.LAST
    return fate


def _starts(*sorted_keys: Ints) -> Mask:
    return np.asarray(np.logical_or.reduce([np.diff(key, prepend=-1) != 0 for key in sorted_keys]))


def _are_inverses(changes: Ints, undos: Ints) -> Mask:
    is_insert, is_delete = changes == Operation.INSERT, changes == Operation.DELETE
    return np.asarray(undos == np.select([is_insert, is_delete], [Operation.DELETE, Operation.INSERT], changes))


def _may_precede_its_change(is_undo: Mask, operation: Ints, scn: Ints, starts_group: Mask) -> Mask:
    """Rows that share an SCN can come in the wrong order. Among updates, the operations alone would not reveal that."""
    is_update = operation == Operation.UPDATE
    follows_at_once = is_update & ~is_undo & ~starts_group & (np.diff(scn, prepend=0) <= 0)
    return np.asarray(is_undo & is_update & np.roll(follows_at_once, -1))


def _paired(is_undo: Mask, starts_group: Mask) -> tuple[Ints, Ints]:
    """Pair each undo row with the newest surviving change of its group, as a closing bracket with an opening one.

    Return the indexes of the changes, and of their undo rows.
    """
    depth = np.cumsum(np.where(is_undo, -1, 1))
    level = depth + is_undo
    group = np.cumsum(starts_group.astype(np.int64))
    # On one level of one group, a change is followed by the row that undoes it, if there is one.
    order = np.lexsort((level, group))
    undos = np.flatnonzero(is_undo[order] & ~_starts(group[order], level[order]))
    return order[undos - 1], order[undos]
