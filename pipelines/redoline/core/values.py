"""Maps each kind of column to an Arrow type, and parses Oracle's text into it, for both loads and redo."""

from functools import partial

import pyarrow as pa

from redoline.core.numbers import canonical_number, to_decimal, written_out
from redoline.core.table import NUMBERS, TIMES, Column, Kind, Table
from redoline.core.times import canonical_time, to_months, to_seconds, to_timestamp
from redoline.core.unfit import converted

# A placeholder time that every ClickHouse release can store and no TTL expires.
_ANY_TIME = "2200-01-01 00:00:00"


def arrow_type(column: Column) -> pa.DataType:
    if column.travels_as_text:
        return pa.string()
    match column.kind:
        case Kind.INTEGER:
            return pa.int32() if column.precision <= 9 else pa.int64()
        case Kind.MONTHS:
            return pa.int64()
        case Kind.DECIMAL | Kind.SECONDS:
            return (pa.decimal128 if column.precision <= 38 else pa.decimal256)(column.precision, column.scale)
        case Kind.FLOAT32:
            return pa.float32()
        case Kind.FLOAT64:
            return pa.float64()
        case Kind.TIMESTAMP | Kind.INSTANT:
            return pa.timestamp("s" if column.scale == 0 else "us" if column.scale <= 6 else "ns", "UTC")
        case Kind.BINARY:
            return pa.binary()
        case Kind.TEXT | Kind.ROWID | Kind.NUMBER:  # no Arrow number spans NUMBER's range, so it stays text
            return pa.string()
        case Kind.UNSUPPORTED:
            return pa.null()


def typed(table: Table, column: Column, values: pa.Array) -> pa.Array:
    """Convert Oracle's text, or what the driver decoded, to the column's type. Never changes a value."""
    if column.kind is Kind.TEXT:
        return values
    return converted(table, column, values, partial(to_arrow_type, column))


def to_arrow_type(column: Column, values: pa.Array) -> pa.Array:
    """As `typed`, but raises ValueError, whose message may quote a value, and does not look for the unfit rows."""
    if column.travels_as_text:
        return canonical(column, values)
    wanted = arrow_type(column)
    if values.type == wanted:
        return values
    if pa.types.is_large_string(values.type):
        values = values.cast(pa.string())
    if pa.types.is_string(values.type):
        match column.kind:
            case Kind.INTEGER:
                return written_out(values).cast(wanted)
            case Kind.DECIMAL:
                return to_decimal(values, wanted)
            case Kind.TIMESTAMP | Kind.INSTANT:
                return to_timestamp(values, column.scale, wanted, zoned=column.kind is Kind.INSTANT)
            case Kind.MONTHS:
                return to_months(values)
            case Kind.SECONDS:
                return to_seconds(values, wanted)
            case Kind.UNSUPPORTED:
                return pa.nulls(len(values))
    return values.cast(wanted)


def canonical(column: Column, values: pa.Array) -> pa.Array:
    """Return numbers or times, typed or as Oracle spells them, as text that is the same for equal values."""
    if pa.types.is_timestamp(values.type):
        values = values.view(pa.timestamp(values.type.unit))
    return (canonical_time if column.kind in TIMES else canonical_number)(values.cast(pa.string()))


def as_text(column: Column) -> Column:
    return column.but(travels_as_text=True) if column.kind in (*NUMBERS, *TIMES) else column


def filler(column: Column, count: int) -> pa.Array:
    """Return placeholder values for a column whose real values are no longer available."""
    if column.nullable:
        return pa.nulls(count, arrow_type(column))
    text = _ANY_TIME if column.kind in TIMES else "" if column.kind in (Kind.TEXT, Kind.BINARY, Kind.ROWID) else "0"
    values = pa.repeat(text, count)
    return to_arrow_type(column, values) if column.kind in TIMES else values.cast(arrow_type(column))
