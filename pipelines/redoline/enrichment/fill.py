"""Fills in the unchanged columns that an update's redo lacks, from the rows in the target.

The changes to one ROWID form a chain. The target supplies the row as it was before the first change, and each change
passes its values to the next. This is correct only if the target holds exactly what Oracle had at the window's start.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import ChangeBatch, Ints, Operation, RedoBatch
from redoline.core.table import ROWID
from redoline.destinations.clickhouse.readback import Readback
from redoline.enrichment.projection import Projection

# A flattened change has its event's columns, and the nth table column's values before and after as `b<n>` and `a<n>`.
# `b<n>?` and `a<n>?` say whether the redo gave those values.
_BEFORE, _AFTER = "b", "a"


def flattened(projection: Projection, redo: RedoBatch) -> pa.RecordBatch:
    columns, everything = list(projection.read.values()), np.arange(len(redo.events))
    logged = [it.name for it in columns if it.name != ROWID.name]
    flat = dict(zip(redo.events.schema.names, redo.events.columns, strict=True))
    images = redo.images
    sides = (_BEFORE, images.before, images.given_before), (_AFTER, images.after, images.given_after)
    for side, read, given in sides:
        values = projection.decoded(redo, read, everything, columns, absent_as_null=True)
        is_given = dict(zip(logged, given(everything, logged).T, strict=True))
        for number, it in enumerate(columns):
            flat[f"{side}{number}"] = values[it.name]
            flat[f"{side}{number}?"] = is_given.get(it.name, np.ones(len(everything), np.bool_))
    return pa.record_batch(flat)


def filled(projection: Projection, flat: pa.RecordBatch, target: Readback) -> pa.RecordBatch | None:
    """Complete a batch that has all the window's changes to its rows. Return None if the target lacks a needed row."""
    rows = pc.dictionary_encode(flat["rowid"]).indices.to_numpy()
    order = np.lexsort((*(flat[name].to_numpy() for name in ("serial", "change_scn", "commit_scn")), rows))
    flat, rows, names = flat.take(order), rows[order], list(projection.read)
    operation = flat["operation"].to_numpy()
    given = {side: np.array([flat[f"{side}{n}?"] for n in range(len(names))], np.bool_) for side in (_BEFORE, _AFTER)}
    is_insert = operation == Operation.INSERT
    if not given[_AFTER][:, is_insert].all():
        return None
    # A delete also ends a chain, since its ROWID can be reused, perhaps by a transaction that is skipped.
    begins = (np.diff(rows, prepend=-1) != 0) | (np.roll(operation, 1) == Operation.DELETE)
    heads = np.flatnonzero(begins & ~is_insert & ~given[_BEFORE].all(axis=0))
    bases = _bases(projection, flat, heads, target)
    if bases is None:
        return None

    # A value has three possible sources for each change, in order: the target's row (at the head of a chain), the
    # before image and the after image. The latest source that has the value wins.
    count = len(flat)
    changes = np.arange(count)
    in_target, in_before = np.searchsorted(heads, changes), len(heads) + changes
    source = np.stack([in_target, in_before, in_before + count], axis=1).ravel()
    is_head = np.isin(changes, heads)
    columns = {name: flat[name] for name in flat.schema.names if not name.endswith("?")}
    for number, name in enumerate(names):
        before, after = f"{_BEFORE}{number}", f"{_AFTER}{number}"
        is_known = np.stack([is_head, given[_BEFORE][number] | is_insert, given[_AFTER][number]], axis=1).ravel()
        latest = source[np.maximum.accumulate(np.arange(3 * count) * is_known)].reshape(count, 3)
        values = pa.concat_arrays([*([bases[name]] if len(heads) else []), flat[before], flat[after]])
        columns[before], columns[after] = values.take(latest[:, 1]), values.take(latest[:, 2])
    return pa.record_batch(columns)


def as_changes(projection: Projection, whole: pa.RecordBatch, rows_at_once: int = 20_000) -> Iterator[ChangeBatch]:
    """Convert the result of `filled` into change batches."""
    names = list(projection.read)
    values = {side: [f"{side}{number}" for number in range(len(names))] for side in (_BEFORE, _AFTER)}
    for start in range(0, len(whole), rows_at_once):
        some = whole.slice(start, rows_at_once)
        before, after = (
            projection.shaped(some.select(values[side]).rename_columns(names), projection.target.stored.column_names)
            for side in (_BEFORE, _AFTER)
        )
        events = some.drop_columns([*values[_BEFORE], *values[_AFTER]])
        yield ChangeBatch.of_rows(projection.target.stored, events, before, after)


def _bases(projection: Projection, flat: pa.RecordBatch, heads: Ints, target: Readback) -> pa.RecordBatch | None:
    names = list(projection.read)
    keys = pa.record_batch({it.name: flat[f"{_BEFORE}{names.index(it.name)}"] for it in projection.target.identity})
    found = list(target.rows(keys.take(heads), names))
    numbers = np.concatenate([np.empty(0, np.int64), *(it for it, _ in found)])
    if not np.array_equal(np.sort(numbers), np.arange(len(heads))):
        return None
    return pa.concat_batches([it for _, it in found]).take(np.argsort(numbers)) if found else keys
