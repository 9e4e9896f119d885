"""Maps columns to ClickHouse's types, and checks values first, because ClickHouse clamps and wraps silently."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of, is_valid, null_unless, substrings
from redoline.core.limits import DATE, INTEGER_RANGES, NUMBER_DIGITS, NUMBER_PLACES, Limits
from redoline.core.number_types import (
    NARROWEST,
    WIDEST,
    NarrowTypeError,
    digits_needed_by,
    digits_of,
    type_for_values,
    type_that_holds,
)
from redoline.core.numbers import canonical_number, longest, to_decimal, written_out
from redoline.core.table import Column, Kind, Table
from redoline.core.unfit import NOT_FINITE, UnfitError, UnfitValuesError, converted
from redoline.core.values import to_arrow_type
from redoline.destinations.clickhouse.old_columns import BEFORE
from redoline.destinations.clickhouse.sql import literal, quote

EXACT = "_exact"
_NUMBER = pa.decimal256(NUMBER_DIGITS, NUMBER_PLACES)
# Arrow gives a sum one digit more than its terms.
_ADDEND = pa.decimal256(75, NUMBER_PLACES)
_STEPS = pa.array([Decimal(step).scaleb(-NUMBER_PLACES) for step in (0, 1, -1)], _ADDEND)


def column_type(column: Column) -> str:
    name = {
        Kind.INTEGER: "Int32" if column.precision <= 9 else "Int64",
        Kind.NUMBER: WIDEST,
        Kind.FLOAT32: "Float32",
        Kind.FLOAT64: "Float64",
        Kind.MONTHS: "Int64",
        **dict.fromkeys((Kind.DECIMAL, Kind.SECONDS), f"Decimal({column.precision}, {column.scale})"),
        **dict.fromkeys((Kind.TIMESTAMP, Kind.INSTANT), f"DateTime64({column.scale}, 'UTC')"),
        **dict.fromkeys((Kind.TEXT, Kind.BINARY, Kind.ROWID), "String"),
    }[column.kind]
    name = column.clickhouse_type or name
    return nullable(name) if column.nullable else name


def column_types(table: Table) -> dict[str, str]:
    """Return the columns that `storable` fills."""
    types = {column.target_name: column_type(column) for column in table.columns}
    return types | ({EXACT: "Map(String, String)"} if needs_exact(table) else {})


def value_sql(column: Column) -> str:
    """Return SQL for the column's value, with a time of day if it is a date."""
    name = quote(column.target_name)
    return f"toDateTime64({name}, 0, 'UTC')" if column.clickhouse_type == DATE else name


def bare(type_name: str) -> str:
    """Strip Nullable and LowCardinality from a type."""
    while wrapped := re.fullmatch(r"(?:Nullable|LowCardinality)\((.*)\)", type_name):
        type_name = wrapped[1]
    return type_name


def nullable(type_name: str) -> str:
    inner = f"Nullable({bare(type_name)})"
    return f"LowCardinality({inner})" if type_name.startswith("LowCardinality") else inner


def holds(wide: str, narrow: str) -> bool:
    """Tell whether a column of one type keeps every value of another exactly."""
    if "Nullable(" in narrow and "Nullable(" not in wide:
        return False
    if times := re.fullmatch(r"DateTime64\(([0-6]), 'UTC'\)" * 2, bare(wide) + bare(narrow)):
        return times[1] >= times[2]
    room, needed = digits_of(bare(wide)), digits_needed_by(bare(narrow))
    return bare(wide) == bare(narrow) or bool(room and needed and room[0] >= needed[0] and room[1] >= needed[1])


def needs_exact(table: Table) -> bool:
    return any(column.kind is Kind.NUMBER or column.clamps for column in table.columns)


def storable(table: Table, rows: pa.RecordBatch, years: range) -> pa.RecordBatch:
    """Return the rows under ClickHouse's names and types, with `_exact` if the table has it.

    Raise `NarrowTypeError` if they would all fit once some NUMBER columns are widened.
    """
    columns, exact, needed = {}, {}, dict[str, str]()
    for column, values in zip(table.columns, rows.columns, strict=True):
        store = partial(_storable_values, column, column.name in table.key, years)
        try:
            columns[column.target_name], whole_text = converted(table, column, values, store)
        except UnfitValuesError as error:
            raise error.explained(rows.select([it for it in table.key if it in rows.schema.names])) from None
        except _TooNarrowError as error:
            name = column.target_name.removeprefix(BEFORE) if column.name.startswith(BEFORE) else column.target_name
            needed[name] = type_that_holds(needed.get(name, NARROWEST), error.args[0])
            continue
        if whole_text is not None:
            exact[column.target_name] = whole_text
    if needed:
        raise NarrowTypeError(table.name, needed)
    if needs_exact(table):
        columns[EXACT] = _map_of(exact, len(rows))
    return pa.record_batch(columns)


def _storable_values(column: Column, is_key: bool, years: range, values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    if values.null_count and not column.nullable:
        raise UnfitError("it is NULL, and the column is a key or was NOT NULL when the table was loaded")
    if column.clamps and column.kind is Kind.FLOAT64:
        floats = values.cast(pa.float64())
        return floats, pc.if_else(pc.equal(canonical_number(floats.cast(pa.string())), values), None, values)
    if column.clamps:
        clamped = Limits.of(column, years, is_key=is_key).clamped(values)
        stored, rounded = _storable_values(column.but(clamps=False), is_key, years, clamped)
        unclamped_text = pa.scalar(None, pa.string()) if rounded is None else rounded
        return stored, pc.if_else(pc.equal(clamped, values), unclamped_text, values)
    if column.travels_as_text and column.clickhouse_type not in INTEGER_RANGES:
        values = to_arrow_type(column.but(travels_as_text=False), values)
    if column.kind is Kind.NUMBER:
        return _numbers(values, column.clickhouse_type or WIDEST, is_key)
    if column.clickhouse_type in INTEGER_RANGES:
        return values.cast(column.clickhouse_type.lower()), None
    if pa.types.is_timestamp(values.type):
        _require_within(values, years)
    if column.clickhouse_type == DATE:
        if pc.not_equal((days := values.cast(pa.date32())).cast(values.type), values).true_count:
            raise UnfitError("it has a time of day")
        return days, None
    return values, None


class _TooNarrowError(Exception):
    """Its argument is the type that the values need."""


def _numbers(text: pa.Array, type_name: str, is_key: bool) -> tuple[pa.Array, pa.Array | None]:
    if type_name != WIDEST:
        with suppress(pa.ArrowInvalid, UnfitError):
            return _exactly(text, type_name), None
    values, whole_text = _round(text)
    if is_key and whole_text is not None:
        raise UnfitError(f"a key has more than {NUMBER_PLACES} decimal places")
    if type_name == WIDEST:
        return values, whole_text
    if type_that_holds(type_name, needed := type_for_values(text)) != type_name:
        raise _TooNarrowError(needed)
    return _exactly(canonical_number(text), type_name), None  # it was only spelled oddly, as in 1.0


def _exactly(text: pa.Array, type_name: str) -> pa.Array:
    if type_name == NARROWEST:
        return written_out(text).cast(pa.int64())
    whole, places = digits_of(type_name) or (0, 0)
    return to_decimal(text, (pa.decimal128 if whole + places <= 38 else pa.decimal256)(whole + places, places))


def _round(text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Return the numbers, and the whole text of those that had to be rounded, if any."""
    text = written_out(text)
    if longest(text) <= NUMBER_PLACES + 1:
        return to_decimal(text, _NUMBER), None
    offsets, data = buffers_of(text)
    starts, stops = offsets[:-1], offsets[1:]
    points = pc.find_substring(text, ".").fill_null(-1).to_numpy()
    cuts = np.where(points < 0, stops, np.minimum(starts + points + 1 + NUMBER_PLACES, stops))
    numbers = to_decimal(null_unless(is_valid(text), substrings(data, starts, cuts)), _NUMBER)
    dropped_offsets, dropped = buffers_of(pc.ascii_rtrim(substrings(data, cuts, stops), "0"))
    if not len(dropped):
        return numbers, None
    if dropped.min() < ord("0"):
        raise UnfitError(NOT_FINITE)
    dropped_counts = np.diff(dropped_offsets)
    rounds, negative = dropped_counts > 0, data.take(starts, mode="clip") == ord("-")
    # Halves go away from zero, as in Oracle.
    away = rounds & (data.take(cuts, mode="clip") >= ord("5"))
    numbers = pc.add(numbers.view(_ADDEND), _STEPS.take(away * (1 + negative)))
    # Oracle writes no zero before the point.
    heads = pa.array(["", "-", "0", "-0"]).take(negative + 2 * (points == negative))
    digits = substrings(data, np.where(rounds, starts + negative, cuts), cuts + dropped_counts)
    return numbers, pc.binary_join_element_wise(heads, null_unless(rounds, digits), "")


def _map_of(texts: dict[str, pa.Array], length: int) -> pa.Array:
    """Make a map for each row, from the names of the columns to their texts that are not null."""
    present = np.array([text.is_valid() for text in texts.values()], np.bool_).reshape(len(texts), length)
    row, column = np.nonzero(present.T)
    values = pa.concat_arrays([pa.array([], pa.string()), *texts.values()]).take(column * length + row)
    offsets = np.r_[0, np.cumsum(present.sum(axis=0))].astype(np.int32)
    return pa.MapArray.from_arrays(offsets, pa.array(list(texts), pa.string()).take(column), values)


def _require_within(times: pa.Array, years: range) -> None:
    ticks_per_second = {"s": 1, "us": 10**6, "ns": 10**9}[times.type.unit]
    first = datetime(years[0], 1, 1, tzinfo=UTC).timestamp()
    last = datetime(years[-1], 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()
    for ticks in pc.min_max(times.view(pa.int64())).as_py().values():
        if ticks is not None and not first <= ticks // ticks_per_second <= last:
            raise UnfitError(f"this ClickHouse release keeps only the years {years[0]} to {years[-1]}")


def renamed_exact(renames: Mapping[str, str]) -> str:
    """Return SQL for `_exact` with only these columns, under their new names."""
    was, now = (f"[{', '.join(map(literal, it))}]" for it in (renames, renames.values()))
    return f"mapApply((k, v) -> (transform(k, {was}, {now}, k), v), mapFilter((k, v) -> has({was}, k), {EXACT}))"
