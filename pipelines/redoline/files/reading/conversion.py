"""Converts a file's values to their columns' types."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of
from redoline.core.table import FLOATS, NUMBERS, TIMES, Column, Kind, Table
from redoline.core.unfit import UnfitError
from redoline.core.values import arrow_type, to_arrow_type
from redoline.files.reading import numbers, strings, times
from redoline.files.reading.conventions import Conventions
from redoline.files.reading.errors import CORRECT_IT, FileError, RefusedValueError
from redoline.files.reading.records import empty_as_null
from redoline.files.reading.rows import Rows

_NUMERIC = (*NUMBERS, *FLOATS)


@dataclass(frozen=True)
class Conversion:
    """Types each batch of one file, and reports the first row that does not fit."""

    table: Table
    conventions: Conventions
    hidden: Collection[str]
    character_lengths: Mapping[str, int]
    # Whether the file has only text, so that it cannot tell NULL from a word.
    is_text: bool

    def typed(self, rows: Rows) -> Rows:
        typed, failed = {}, []
        for column in self.conventions.columns:
            try:
                typed[column.name] = self._converted(column, rows.batch[column.name])
            except (UnfitError, pa.ArrowInvalid):
                failed.append(self._first_refusal(column, rows))
        if failed:
            raise min(failed, key=lambda it: it[0])[1]
        return replace(rows, batch=pa.record_batch(typed))

    def _converted(self, column: Column, values: pa.Array) -> pa.Array:
        is_string = pa.types.is_string(values.type)
        if (is_string or pa.types.is_binary(values.type)) and not (self.is_text or column.is_lob):
            values = empty_as_null(values)
        if is_string and column.kind is not Kind.TEXT and _is_padded(values):
            values = empty_as_null(pc.ascii_trim(values, " "))
        if values.null_count and (not column.nullable or column.name in self.table.key):
            raise RefusedValueError("the column cannot be NULL")
        if values.null_count == len(values):
            return pa.nulls(len(values), arrow_type(column))
        return self._from_text(column, values) if is_string else self._from_typed(column, values)

    def _from_text(self, column: Column, text: pa.Array) -> pa.Array:
        if column.kind in _NUMERIC:
            return numbers.from_text(column, text, self.conventions)
        if column.kind in TIMES:
            return times.from_text(column, text, self.conventions)
        if self.is_text and column.kind in (Kind.TEXT, Kind.BINARY):
            strings.refuse_doubtful(column, text, self.conventions)
        if column.kind is Kind.TEXT:
            return strings.fitted_text(column, text, self.character_lengths.get(column.name))
        if column.kind is Kind.BINARY:
            return strings.fitted_bytes(column, strings.from_hex(text))
        return to_arrow_type(column, text)

    def _from_typed(self, column: Column, values: pa.Array) -> pa.Array:
        kind, options = values.type, self.conventions.options
        is_exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        if column.kind in _NUMERIC and (is_exact or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
            return numbers.from_numbers(column, values, as_written=options.as_written)
        if column.kind in TIMES and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
            return times.from_times(column, values, options)
        if column.kind in (Kind.MONTHS, Kind.SECONDS) and is_exact:
            return values.cast(pa.string()).cast(arrow_type(column)) if kind != arrow_type(column) else values
        if column.kind is Kind.SECONDS and pa.types.is_duration(kind):
            nanos = values.cast(pa.duration("ns")).cast(pa.int64())
            return nanos.cast(pa.decimal128(column.precision, 0)).view(arrow_type(column))
        if pa.types.is_binary(kind):
            if column.kind is Kind.BINARY:
                return strings.fitted_bytes(column, values)
            return self._from_text(column, values.cast(pa.string()))
        raise RefusedValueError(f"the file has it as {kind}", remedy="Write the column with Oracle's type, or as text.")

    def _first_refusal(self, column: Column, rows: Rows) -> tuple[int, FileError]:
        values = rows.batch[column.name]
        row = bisect_left(range(len(values)), True, key=lambda it: bool(self._refusal(column, values[: it + 1])))
        error = self._refusal(column, values[: row + 1])
        assert error, "a conversion refuses the same values every time"
        shown = "a masked value" if column.name in self.hidden else _shown(values[row : row + 1])
        cause = f"{rows.location(row)}: column {column.name} ({column.oracle_type}) has {shown}, but {error}."
        return row, FileError(cause, remedy=error.remedy if isinstance(error, RefusedValueError) else CORRECT_IT)

    def _refusal(self, column: Column, values: pa.Array) -> UnfitError | None:
        try:
            self._converted(column, values)
        except UnfitError as error:
            return error
        except pa.ArrowInvalid:
            return UnfitError("it is malformed or out of range")
        return None


def _is_padded(text: pa.Array) -> bool:
    offsets, data = buffers_of(text)
    if data.min(initial=255) > ord(" "):
        return False
    return any((data.take(ends, mode="clip") == ord(" ")).any() for ends in (offsets, offsets - 1))


def _shown(value: pa.Array) -> str:
    """Arrow prints any type, and cuts what is long."""
    return "no value" if value.null_count else str(value.to_string(indent=0, skip_new_lines=True))[1:-1]
