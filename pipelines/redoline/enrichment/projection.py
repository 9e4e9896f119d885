"""Turns Oracle's rows into a target's: selects, converts and masks columns, and filters or sets aside rows.

Loads, redo and lookups all pass through here, so a value is the same whichever way it came.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from redoline.core.buffers import to_hex
from redoline.core.changes import ChangeBatch, Ints, Mask, Operation, RedoBatch
from redoline.core.hashing import Hasher, require_same_secret
from redoline.core.limits import Limits
from redoline.core.table import ROWID, Column, Kind
from redoline.core.target import Cutoff, Target
from redoline.core.unfit import UnfitValuesError
from redoline.core.values import arrow_type, as_text, typed
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.exceptions import exceptions_table, set_aside
from redoline.destinations.clickhouse.versions import differs
from redoline.sources.oracle.expressions import within
from redoline.sources.oracle.filters import filter_of
from redoline.sources.oracle.rows import later_than
from redoline.sources.oracle.selection import Selection

# Reads the before or the after image of some changes: `Images.before` or `Images.after`.
Side = Callable[..., pa.RecordBatch]


class Projection:
    """Applies one target's column settings and filter to rows from Oracle."""

    def __init__(self, target: Target, client: Client, secret: SecretStr | None) -> None:
        self.target, self._client, self._secret = target, client, secret
        self._table = target.in_oracle
        self.filter = filter_of(target.route, self._table)
        self._stored = {it.name: it for it in target.stored.columns}
        # Oracle's columns, as they must be read.
        self.read = {name: self._as_read(it) for name, it in self._stored.items() if it.mask != "blank"}

    @property
    def selection(self) -> Selection:
        conditions = (self.filter.sql,) if self.filter else ()
        return Selection(self._table.name, tuple(self.read.values()), conditions, query=self._table.query)

    @property
    def is_reversible(self) -> bool:
        """Tell whether Oracle's rows can be recovered from the target: nothing is filtered, hashed or retyped."""
        return self.reverses(list(self.read)) and not self.filter and not self._limits

    def reverses(self, names: Sequence[str]) -> bool:
        pairs = ((self.read[name], self._stored[name]) for name in names)
        return all(
            arrow_type(read) == arrow_type(it) and (read.kind is Kind.TEXT) == (it.kind is Kind.TEXT) and not it.mask
            for read, it in pairs
        )

    def copied_rows(self, unexpired: Cutoff | None) -> list[str]:
        """Oracle's conditions for the rows that the target should have."""
        recent = [later_than(self._table.column(unexpired.column.name), unexpired.time)] if unexpired else []
        return [*self.selection.conditions, *self.fitting_rows, *recent]

    @property
    def fitting_rows(self) -> list[str]:
        return [within(self._table.column(name), limits) for name, limits in self._limits.items()]

    def fetched(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Convert the driver's rows to their columns' Arrow types."""
        try:
            columns = {name: typed(self._table, self.read[name], rows[name]) for name in rows.schema.names}
            return pa.record_batch(columns)
        except UnfitValuesError as error:
            raise self._explained(error, rows.select) from None

    def decoded(
        self, redo: RedoBatch, side: Side, rows: Ints, columns: Sequence[Column], **options: bool
    ) -> pa.RecordBatch:
        def image(wanted: Sequence[Column], **options: bool) -> pa.RecordBatch:
            names = [it.name for it in wanted if it.name != ROWID.name]
            found = side(rows, names, as_text={it.name for it in wanted if it.travels_as_text}, **options)
            rowids = redo.events["rowid"].take(rows) if len(names) < len(wanted) else None
            return pa.record_batch({it.name: rowids if it.name == ROWID.name else found[it.name] for it in wanted})

        try:
            return image(columns, **options)
        except UnfitValuesError as error:
            key = partial(image, absent_as_null=True)
            raise self._explained(error, lambda names: key([as_text(self._table.column(it)) for it in names])) from None

    def shaped(self, rows: pa.RecordBatch, names: Sequence[str], length: int | None = None) -> pa.RecordBatch:
        count = len(rows) if length is None else length
        return pa.record_batch({name: self._shape(self._stored[name], rows, count) for name in names})

    def loaded(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = self.shaped(self.fetched(rows), list(self._stored))
        return rows.filter(self.admit(rows, np.zeros(len(rows), np.int64))) if self._limits else rows

    def changes(self, redo: RedoBatch) -> ChangeBatch:
        """Convert redo to the target's changes. An update into the filter is an insert, and one out of it a delete."""
        if self.filter or self._limits:
            operation = redo.events["operation"].to_numpy()
            was_in = self._passes(redo, redo.images.before, operation != Operation.INSERT, is_new=False)
            is_in = self._passes(redo, redo.images.after, operation != Operation.DELETE, is_new=True)
            seen = np.select([was_in & is_in, was_in], [Operation.UPDATE, Operation.DELETE], Operation.INSERT)
            redo = replace(redo, events=redo.events.set_column(0, "operation", pa.array(seen, pa.int16())))
            redo = redo.take(np.flatnonzero(was_in | is_in))
        before, after = (partial(self._image, redo, side) for side in (redo.images.before, redo.images.after))
        return ChangeBatch(self.target.stored, redo.events, before, after, redo.size)

    def key_changes(self, redo: RedoBatch) -> int:
        """Count the updates that really change the key. Many applications set the key to the value that it had."""
        key = [as_text(self.read[it.name]) for it in self.target.identity if it.name != ROWID.name]
        rows = np.flatnonzero(redo.events["operation"].to_numpy() == Operation.UPDATE)
        if not key or not len(rows := rows[redo.images.is_set(rows, [it.name for it in key]).any(axis=1)]):
            return 0
        sides = (redo.images.before, redo.images.after)
        before, after = (self.decoded(redo, side, rows, key, absent_as_null=True).columns for side in sides)
        return int(np.logical_or.reduce(list(map(differs, before, after))).sum())

    def fits(self, rows: pa.RecordBatch) -> Mask:
        """Return a mask of the rows whose values all fit, judged by the columns that `rows` has."""
        unfit = (np.asarray(it.refuses(rows[name])) for name, it in self._limits.items() if name in rows.schema.names)
        return np.asarray(~np.logical_or.reduce([np.zeros(len(rows), np.bool_), *unfit]))

    def admit(self, rows: pa.RecordBatch, commit_scns: Ints) -> Mask:
        """Write the rows that do not fit to the exceptions table, and return a mask of the others."""
        table = exceptions_table(self.target.route)
        for name, limits in self._limits.items():
            if table and (unfit := np.asarray(limits.refuses(rows[name]))).any():
                text = {it.target_name: _text(rows[it.name].filter(unfit)) for it in self._stored.values()}
                keys = pc.binary_join_element_wise(*(text[it.target_name] for it in self.target.identity), ", ")
                column = self._stored[name].target_name
                set_aside(
                    self._client, table, column, pa.record_batch(text), keys.fill_null(""), pa.array(commit_scns[unfit])
                )
        return self.fits(rows)

    def shown_key(self, key_of: Callable[[list[str]], pa.RecordBatch]) -> pa.RecordBatch:
        """Return what an error may show of the key."""
        return key_of([it.name for it in self.target.identity if not it.mask])

    def _passes(self, redo: RedoBatch, side: Side, has_image: Mask, *, is_new: bool) -> Mask:
        passes = has_image.copy()
        if self.filter:
            rows = self.decoded(redo, side, np.flatnonzero(passes), list(map(as_text, self.filter.columns)))
            passes[passes] = np.asarray(self.filter.test(rows).fill_null(False))
        if self._limits:
            places = np.flatnonzero(passes)
            passes[places] = self.fits(self._image(redo, side, places, list(self._limits)))
            unfit = places[~passes[places]]
            # Only a row's committed version is missing from the copy.
            if not ENGINES[self.target.route.engine].keeps_every_change:
                unfit = unfit[np.asarray(redo.events["last_of_row"])[unfit]]
            if is_new and len(unfit):
                commit_scns = redo.events["commit_scn"].to_numpy()[unfit]
                self.admit(self._image(redo, side, unfit, list(self._stored)), commit_scns)
        return passes

    def _image(self, redo: RedoBatch, side: Side, rows: Ints, names: Sequence[str]) -> pa.RecordBatch:
        columns = [self.read[it] for it in names if it in self.read]
        return self.shaped(self.decoded(redo, side, rows, columns), names, len(rows))

    def _as_read(self, stored: Column) -> Column:
        column = self._table.column(stored.name)
        return as_text(column) if stored.travels_as_text or stored.kind is Kind.TEXT else column

    def _shape(self, column: Column, rows: pa.RecordBatch, count: int) -> pa.Array:
        if column.mask == "blank":
            return pa.nulls(count, arrow_type(column))
        values = rows[column.name]
        if column.mask == "hash":
            return self._hasher(values if pa.types.is_binary(values.type) else _text(values))
        return _text(values) if column.kind is Kind.TEXT else values

    def _explained(self, error: UnfitValuesError, key_of: Callable[[list[str]], pa.RecordBatch]) -> Exception:
        stored = self._stored.get(error.column.name)
        try:
            return error.explained(self.shown_key(key_of), is_hidden=stored is None or bool(stored.mask))
        except (UnfitValuesError, KeyError):  # the key is unreadable too
            return error

    @cached_property
    def _hasher(self) -> Hasher:
        require_same_secret(self.target.route, self._secret)
        assert self._secret, "a route with a hashed column is made only with a secret"
        return Hasher(self._secret)

    @cached_property
    def _limits(self) -> dict[str, Limits]:
        names = [name for name in self.target.sets_aside if name in self.read]
        return {it: Limits.of(self._stored[it], self._client.years, is_key=it in self._table.key) for it in names}


def _text(values: pa.Array) -> pa.Array:
    return to_hex(values) if pa.types.is_binary(values.type) else values.cast(pa.string())
