"""CoalescingMergeTree: an update writes only the columns that it changed, and NULL means "as before".

So a column that allows NULL has a companion that says whether it is NULL.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import ChangeBatch, Mask, Operation
from redoline.core.table import Column
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import TableRef, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.types import column_types, nullable
from redoline.destinations.clickhouse.versions import DELETED, VERSION, VERSION_COLUMNS, differs, net_changes


class Coalescing(Engine):
    """Keeps a wide table by writing only the columns that each update changed."""

    shrinks = False

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        return [*VERSION_COLUMNS, *(_is_null(it) for it in _sparse(target) if it.nullable)]

    @classmethod
    def whole_columns(cls, target: Target) -> Sequence[Column]:
        return list(map(target.stored.column, target.placed_by))

    def definition(self) -> Definition:
        return self._laid_out(self._columns(), "CoalescingMergeTree")

    def batch_definition(self) -> Definition:
        """The batch table keeps every version of a row, because each may set different columns."""
        stage = self.stage_definition()
        return replace(stage, columns=self._columns() | VERSION_COLUMNS, order_by=[*stage.order_by, VERSION])

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        storage_key = [it.target_name for it in self._placed_by]
        # Like CoalescingMergeTree itself, argMax skips NULL.
        latest = {name: f"argMax({quote(name)}, {VERSION})" for name in self._columns()}
        latest |= {name: quote(name) for name in storage_key}
        # A premade table's sorting key may be the same for two storage keys. The live row must then come last.
        order = f"ORDER BY {latest[DELETED]} DESC" if self.target.is_premade else ""
        self._insert_values(table, latest, f"{batch.sql} GROUP BY {quoted(storage_key)} {order}")

    def fill(self, build: Build) -> None:
        values = {name: quote(name) for name in (*self._stored_names, DELETED)}
        values |= {_is_null(it): f"isNull({quote(it.target_name)})" for it in _sparse(self.target) if it.nullable}
        self._insert_select(build.table, values, self._live_in(build.stage, ", ".join(values.values())))

    def current(self, table: TableRef) -> str:
        values = {name: quote(name) for name in self._stored_names}
        for it in _sparse(self.target):
            name = quote(it.target_name)
            value = f"if({quote(_is_null(it))} = 1, NULL, {name})" if it.nullable else f"assumeNotNull({name})"
            values[it.target_name] = f"{value} AS {name}"
        return self._live_in(table, ", ".join(values.values()))

    def _columns(self) -> dict[str, str]:
        columns = column_types(self.target.stored)
        columns |= {it.target_name: nullable(columns[it.target_name]) for it in _sparse(self.target)}
        flags = {_is_null(it): "Nullable(UInt8)" for it in _sparse(self.target) if it.nullable}
        return columns | flags | {DELETED: "Nullable(UInt8)"}

    def _encode_for_batch(self, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        commit_scns, names = changes.event("commit_scn").astype(np.int64), self.target.stored.column_names
        sparse = _sparse(self.target)
        leaves, stays = net_changes(self.target, changes)
        # Only a lone update that keeps its storage key is written sparsely. Other changes get every column.
        in_place = stays & ~leaves & changes.event("first_of_row") & (changes.event("operation") == Operation.UPDATE)
        in_place &= not changes.revision and not self.may_lack_rows

        for image, chosen, is_live in ((changes.before, leaves, False), (changes.after, stays & ~in_place, True)):
            indices = np.flatnonzero(chosen)
            rows = self._versioned(image(indices, names), commit_scns[indices], is_live=is_live)
            yield _only(rows, dict.fromkeys(sparse, np.full(len(rows), is_live)))

        indices = np.flatnonzero(in_place)
        before, after = changes.before(indices, [it.name for it in sparse]), changes.after(indices, names)
        rows = self._versioned(after, commit_scns[indices], is_live=True)
        yield _only(rows, {it: differs(before[it.name], after[it.name]) for it in sparse})


def _sparse(target: Target) -> list[Column]:
    return [it for it in target.stored.columns if it.name not in target.placed_by]


def _is_null(column: Column) -> str:
    return f"_null_{column.target_name}"


def _only(rows: pa.RecordBatch, written: dict[Column, Mask]) -> pa.RecordBatch:
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    for column, is_written in written.items():
        values = columns[column.target_name]
        columns[column.target_name] = pc.if_else(is_written, values, None)
        if column.nullable:
            columns[_is_null(column)] = pc.if_else(is_written, values.is_null().cast(pa.uint8()), None)
    return pa.record_batch(columns)
