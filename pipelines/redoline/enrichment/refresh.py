"""Re-selects changed rows from Oracle by key, and replaces whatever the target holds for those keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import ChangeBatch, Ints, Mask, Operation, RedoBatch
from redoline.core.rowids import are_real
from redoline.core.table import ROWID, Column, Table
from redoline.core.values import as_text, filler
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.readback import Readback
from redoline.enrichment.grouping import as_one_text
from redoline.enrichment.lookup import Lookup
from redoline.enrichment.projection import Projection

_KEYS_AT_ONCE = 20_000
_LARGE_ROWS_AT_ONCE = 200


def key_names(projection: Projection) -> list[str]:
    return [f"key {at}" for at in range(len(projection.target.identity))]


def lacking_a_key(projection: Projection, redo: RedoBatch) -> Mask:
    """Tell which changes do not give their row's key, both before and after."""
    names = [it.name for it in projection.target.identity]
    if names == [ROWID.name]:
        return ~np.asarray(are_real(redo.events["rowid"]))
    operation, rows = redo.events["operation"].to_numpy(), np.arange(len(redo.events))
    has_before = (operation == Operation.INSERT) | redo.images.given_before(rows, names).all(axis=1)
    has_after = (operation == Operation.DELETE) | redo.images.given_after(rows, names).all(axis=1)
    return np.asarray(~(has_before & has_after))


def key_as_text(projection: Projection) -> list[Column]:
    return [as_text(projection.read[it.name]) for it in projection.target.identity]


def touched(projection: Projection, redo: RedoBatch) -> Iterator[pa.RecordBatch]:
    """Yield each change's event with its key before, and again with its key after."""
    operation = redo.events["operation"].to_numpy()
    for side, lacking in ((redo.images.before, Operation.INSERT), (redo.images.after, Operation.DELETE)):
        rows = np.flatnonzero(operation != lacking)
        keys = projection.decoded(redo, side, rows, key_as_text(projection))
        yield with_keys(projection, redo.events.take(rows), keys.columns)


def with_keys(projection: Projection, events: pa.RecordBatch, keys: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.record_batch([*events.columns, *keys], names=[*events.schema.names, *key_names(projection)])


@dataclass
class Refresh:
    """Turns the keys that one window changed into changes for one target, by looking their rows up."""

    projection: Projection
    engine: Engine
    oracle: Lookup
    target: Readback
    # The window's end.
    scn: int
    # False if the target may lack a row that Oracle had, such as one that its load has not reached.
    has_all_rows: bool
    # Set while a history table is loading. Its loaded rows may be newer than a change, so they are no before image.
    is_loading_history: bool = False

    def changes(self, touches: pa.RecordBatch) -> Iterator[ChangeBatch]:
        """Yield the changes for a batch from `touched`, which must have all the window's changes to its keys."""
        names = key_names(self.projection)
        events = touches.drop_columns(names)
        keys = touches.select(names).rename_columns([it.name for it in self.projection.target.identity])
        self.oracle.require_whole(keys)
        numbers = pc.dictionary_encode(as_one_text(keys)).indices.to_numpy()
        commits = events["commit_scn"].to_numpy()
        order = np.lexsort((events["serial"].to_numpy(), commits, numbers))
        is_latest = np.diff(numbers[order], append=-1) != 0
        firsts = order[np.diff(numbers[order], prepend=-1) != 0]
        is_wanted = is_latest | (self.engine.keeps_every_change & (np.diff(commits[order], append=-1) != 0))
        # A key's row is unchanged from its last commit to the window's end, so one query at that SCN serves all keys.
        order, scns = order[is_wanted], np.where(is_latest, self.scn, commits[order])[is_wanted]
        for start in range(0, numbers.max() + 1, _KEYS_AT_ONCE):
            part = slice(*np.searchsorted(numbers[order], [start, start + _KEYS_AT_ONCE]))
            some = order[part]
            its = _Part(self, keys.take(some), events.take(some), numbers[some] - start)
            yield from its.read_rows_before(events.take(firsts[start : start + _KEYS_AT_ONCE]))
            yield from its.changes(scns[part])


class _Part:
    """A group of keys, numbered from 0. A "point" is one key at one commit for which its row must be looked up."""

    def __init__(self, refresh: Refresh, keys: pa.RecordBatch, events: pa.RecordBatch, numbers: Ints) -> None:
        self._refresh, self._projection = refresh, refresh.projection
        self._keys, self._events, self._numbers = keys, events, numbers
        self._table: Table = refresh.projection.target.stored
        self._small = [it.name for it in self._table.columns if not _is_large(it)]
        self._latest_points = np.flatnonzero(np.diff(numbers, append=-1))
        self._stored_keys = self._projection.shaped(self._projection.fetched(keys), keys.schema.names)
        # The rows before the changes, without large values, and each key's index among them, or -1 if it has none.
        self._known: list[pa.RecordBatch] = []
        self._row_of_key = np.full(len(self._latest_points), -1)
        self._fitting = self._projection.fits(self._stored_keys)

    def read_rows_before(self, firsts: pa.RecordBatch) -> Iterator[ChangeBatch]:
        """Read each key's row before its event in `firsts`. Yield changes that remove duplicates from the target."""
        points = self._latest_points[self._fitting[self._latest_points]]
        if not self._refresh.is_loading_history:
            yield from self._read_the_target(points)
        elif not self._read_oracle(points, int(firsts["commit_scn"].to_numpy().min()) - 1):
            is_new = firsts["operation"].to_numpy() == Operation.INSERT
            yield from self._read_the_target(points[~is_new[self._numbers[points]]])

    def changes(self, scns: Ints) -> Iterator[ChangeBatch]:
        for scn in np.unique(scns).tolist():
            points = np.flatnonzero(scns == scn)
            is_last, is_found = scn == self._refresh.scn, np.zeros(len(points), np.bool_)
            for places, rows in self._refresh.oracle.rows(self._keys.take(points), scn, or_now=is_last):
                admitted = self._projection.admit(rows, self._events["commit_scn"].to_numpy()[points[places]])
                is_found[places[admitted]] = True
                yield self._written(points[places[admitted]], rows.filter(admitted), is_last=is_last)
            if is_last or self._refresh.oracle.looks_back_to(scn):
                yield from self._deleted(points[~is_found & self._fitting[points]])

    def _read_oracle(self, points: Ints, scn: int) -> bool:
        """Read the rows from Oracle as of `scn`. Return False if its undo does not reach back that far."""
        oracle = self._refresh.oracle
        for places, rows in oracle.rows(self._keys.take(points), scn, or_now=False) if len(points) else ():
            fits = self._projection.fits(rows)
            self._remember(self._numbers[points[places[fits]]], rows.select(self._small).filter(fits))
        if not oracle.looks_back_to(scn):
            self._known.clear()
            self._row_of_key[:] = -1
        return oracle.looks_back_to(scn)

    def _read_the_target(self, points: Ints) -> Iterator[ChangeBatch]:
        for places, rows in self._refresh.target.rows(self._stored_keys.take(points), self._small):
            numbers = self._numbers[points[places]]
            is_extra = self._row_of_key[numbers] >= 0
            is_extra[np.setdiff1d(np.arange(len(rows)), np.unique(numbers, return_index=True)[1])] = True
            if is_extra.any():
                yield self._batch(points[places[is_extra]], Operation.UPDATE, rows.filter(is_extra), None)
            self._remember(numbers[~is_extra], rows.filter(~is_extra))

    def _written(self, points: Ints, rows: pa.RecordBatch, *, is_last: bool) -> ChangeBatch:
        existed = self._row_of_key[self._numbers[points]] >= 0
        operations = np.where(existed, Operation.UPDATE, Operation.INSERT)
        batch = self._batch(points, operations, self._rows_before(points), rows)
        if not is_last:
            self._remember(self._numbers[points], rows.select(self._small))
        return batch

    def _deleted(self, points: Ints) -> Iterator[ChangeBatch]:
        refresh, existed = self._refresh, self._row_of_key[self._numbers[points]] >= 0
        if not refresh.has_all_rows and len(unseen := points[~existed]):
            operation = Operation.DELETE if refresh.engine.keeps_every_change else Operation.UPDATE
            yield self._batch(unseen, operation, self._stored_keys.take(unseen), None)
        points = points[existed]
        is_soft = refresh.engine.keeps_history(self._projection.target.route) and not refresh.engine.keeps_every_change
        if is_soft and len(self._small) < len(self._table.columns):
            for some in np.split(points, range(_LARGE_ROWS_AT_ONCE, len(points), _LARGE_ROWS_AT_ONCE)):
                for places, rows in refresh.target.rows(self._stored_keys.take(some), self._table.column_names):
                    yield self._batch(some[places], Operation.DELETE, rows, None)
        elif len(points):
            yield self._batch(points, Operation.DELETE, self._rows_before(points), None)
        self._row_of_key[self._numbers[points]] = -1

    def _remember(self, numbers: Ints, rows: pa.RecordBatch) -> None:
        self._row_of_key[numbers] = sum(map(len, self._known)) + np.arange(len(rows))
        self._known.append(rows)

    def _rows_before(self, points: Ints) -> pa.RecordBatch:
        if not self._known:
            return self._stored_keys.take(points)
        self._known = [pa.concat_batches(self._known)]
        rows = self._row_of_key[self._numbers[points]]
        return self._known[0].take(pa.array(rows, mask=rows < 0))

    def _batch(
        self, points: Ints, operation: Operation | Ints, before: pa.RecordBatch, after: pa.RecordBatch | None
    ) -> ChangeBatch:
        """Build a change batch. An update without `after` only removes a stale or duplicate row from the target."""
        count = len(points)
        operations = np.broadcast_to(operation, count).astype(np.int16)
        is_last = (operations != Operation.UPDATE) | (after is not None)
        own = {"operation": operations, "first_of_row": np.ones(count, np.bool_), "last_of_row": is_last}
        events = self._events.take(points)
        events = pa.record_batch({name: own.get(name, events[name]) for name in events.schema.names})
        absent = {it.name: filler(it, count) for it in self._table.columns if it.name not in before.schema.names}
        before = pa.record_batch({it: absent[it] if it in absent else before[it] for it in self._table.column_names})
        batch = ChangeBatch.of_rows(self._table, events, before, before if after is None else after)
        return replace(batch, revision=self._refresh.oracle.revision, read_scn=self._refresh.oracle.read_scn_of_latest)


def _is_large(column: Column) -> bool:
    return column.is_lob or column.opaque_type in ("JSON", "VECTOR", "VARRAY", "OBJECT")
