"""Decides what each committed row change is worth: undone, or the first, a middle or the last change to its row."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from enum import IntFlag

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from redoline.model.background import gathered
from redoline.model.changes import Ints, Mask
from redoline.redo.spool import Spool
from redoline.redo.text import buffers_of

ROWS_AT_ONCE = 250_000
MAX_BUCKETS = 512  # each is an open file
ROWID_LENGTH = 18
COLUMNS = ["serial", "table", "rowid", "commit_scn", "transaction", "scn", "undo"]
# Makes one of this many spools that share the memory.
NewSpool = Callable[[int], Spool]


class Fate(IntFlag):
    SURVIVES = 1
    FIRST = 2
    LAST = 4
    # An undo row for which no change was found.
    UNMATCHED = 8


def fates(changes: Iterable[pa.RecordBatch], count: int, new_spool: NewSpool) -> npt.NDArray[np.uint8]:
    """Return a `Fate` for each serial below `count`. Beyond a bucket, memory grows by this one byte a row."""
    result = np.zeros(count, np.uint8)
    for bucket in _buckets(changes, min(-(-count // ROWS_AT_ONCE), MAX_BUCKETS), new_spool):
        if batches := [batch for batch in bucket if len(batch)]:
            rows = pa.concat_batches(batches)
            result[rows["serial"].to_numpy()] = _net(rows)
    return result


def _buckets(changes: Iterable[pa.RecordBatch], count: int, new_spool: NewSpool) -> Iterator[Iterable[pa.RecordBatch]]:
    """Split the changes so that all those to one row share a bucket."""
    if count <= 1:
        yield changes
        return
    weights = np.random.default_rng(0).integers(1, 2**20, ROWID_LENGTH, np.uint32)
    with ExitStack() as stack:
        spools = [stack.enter_context(closing(new_spool(count))) for _ in range(count)]
        for batch in map(pa.concat_batches, gathered(filter(len, changes), lambda it: it.nbytes)):
            rowids = buffers_of(batch["rowid"])[1].reshape(-1, ROWID_LENGTH)
            buckets = (rowids @ weights >> 4) % count
            order = np.argsort(buckets.astype(np.uint16), kind="stable")
            bounds = np.searchsorted(buckets[order], np.arange(count + 1))
            for spool, start, stop in zip(spools, bounds, bounds[1:], strict=False):
                spool.append(batch.take(order[start:stop]))
        yield from (spool.read() for spool in spools)


def _net(rows: pa.RecordBatch) -> npt.NDArray[np.uint8]:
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
        paired = _paired(undo[order] != 0, _starts(row[order], transaction[order]))
        fate[order[paired]] = 0
        repeated = repeated[fate[repeated] & Fate.SURVIVES != 0]

    # Transactions that share a commit SCN share a version, so they are netted as one.
    order = repeated[np.lexsort((serial[repeated], scn[repeated], commit_scn[repeated], row[repeated]))]
    first = _starts(row[order], commit_scn[order])
    fate[order] = Fate.SURVIVES + first * Fate.FIRST + np.roll(first, -1) * Fate.LAST
    return fate


def _starts(*sorted_keys: Ints) -> Mask:
    return np.asarray(np.logical_or.reduce([np.diff(key, prepend=-1) != 0 for key in sorted_keys]))


def _paired(is_undo: Mask, starts_group: Mask) -> Mask:
    """Pair each undo row with the newest surviving change of its group, as a closing bracket with an opening one."""
    depth = np.cumsum(np.where(is_undo, -1, 1))
    level = depth + is_undo
    group = np.cumsum(starts_group.astype(np.int64))
    # On one level of one group, a change is followed by the row that undoes it, if there is one.
    order = np.lexsort((level, group))
    undoes_previous = is_undo[order] & ~_starts(group[order], level[order])
    paired = np.empty(len(order), np.bool_)
    paired[order] = undoes_previous | np.roll(undoes_previous, -1)
    return paired
