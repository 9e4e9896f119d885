"""How each kind of column travels in Arrow, and how Oracle's text for it is read. Loads and redo share this."""

import pyarrow as pa
import pyarrow.compute as pc

from redoline.model.errors import TableError
from redoline.model.table import Column, Kind, Table

_NUMBER = r"^(?P<sign>-?)(?P<whole>\d*)\.?(?P<fraction>\d*)(?:[Ee]\+?(?P<exponent>-?\d{1,3}))?$"
_SECONDS_LENGTH = len("2000-01-01 00:00:00")


def arrow_type(column: Column) -> pa.DataType:
    match column.kind:
        case Kind.INTEGER:
            return pa.int32() if column.precision <= 9 else pa.int64()
        case Kind.DECIMAL:
            return (pa.decimal128 if column.precision <= 38 else pa.decimal256)(column.precision, column.scale)
        case Kind.FLOAT32:
            return pa.float32()
        case Kind.FLOAT64:
            return pa.float64()
        case Kind.TIMESTAMP | Kind.INSTANT:
            return pa.timestamp("s" if column.scale == 0 else "us" if column.scale <= 6 else "ns", "UTC")
        case Kind.BINARY:
            return pa.binary()
        case Kind.TEXT | Kind.NUMBER:  # no Arrow number spans NUMBER's range, so it stays text
            return pa.string()


def typed(table: Table, column: Column, values: pa.Array) -> pa.Array:
    """Convert Oracle's text, or what the driver decoded, to the column's type. Never changes a value."""
    wanted = arrow_type(column)
    if column.kind is Kind.TEXT or values.type == wanted:
        return values
    try:
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            if column.kind is Kind.DECIMAL:
                return to_decimal(values.cast(pa.string()), wanted)
            if pa.types.is_timestamp(wanted):
                return _to_timestamp(values, column, wanted)
        return values.cast(wanted)
    except pa.ArrowInvalid as error:
        raise unfit_value(table, column, str(error)) from None


def unfit_value(table: Table, column: Column, detail: str) -> TableError:
    return TableError(
        f"{table.name}: column {column.name} ({column.oracle_type}) holds a value that its ClickHouse column cannot "
        f"keep exactly: {detail}.",
        remedy=f"Correct the value in Oracle and run `redoline reload`, or add {table.name} to `exclude`.",
    )


def to_decimal(text: pa.Array, wanted: pa.DataType) -> pa.Array:
    # Arrow reports lost digits, except that it silently wraps text too long for its integer.
    if not pc.any(is_long_number(text, 38)).as_py():
        return text.cast(wanted)
    sign, whole, fraction = split_number(text)
    if pc.max(pc.binary_length(whole)).as_py() > wanted.precision - wanted.scale:
        raise pa.ArrowInvalid(f"more than {wanted.precision - wanted.scale} digits before the point")
    if pc.max(pc.binary_length(fraction)).as_py() > wanted.scale:
        raise pa.ArrowInvalid(f"more than {wanted.scale} decimal places")
    return join_number(sign, whole, fraction).cast(wanted)


def is_long_number(text: pa.Array, length: int) -> pa.Array:
    """Tell which numbers may have more than `length` digits once written out."""
    return pc.or_(pc.greater(pc.binary_length(text), length), pc.match_substring(text, "E")).fill_null(False)


def split_number(text: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the sign and the digits on each side of the point, with no exponent and no padding zeros."""
    parts = pc.extract_regex(text, _NUMBER)
    if parts.null_count > text.null_count:
        raise pa.ArrowInvalid("it is not a finite number")
    sign, whole, fraction, exponent = parts.flatten()
    shift = pc.if_else(pc.equal(exponent, ""), "0", exponent).cast(pa.int32())
    point = pc.add(pc.binary_length(whole), shift)
    # Arrow slices every row at the same place, so the points are first lined up with leading zeros.
    width = max(pc.max(point).as_py() or 0, 0)
    zeros = pc.binary_repeat("0", pc.subtract(width, point).fill_null(0))
    digits = pc.ascii_rpad(pc.binary_join_element_wise(zeros, whole, fraction, ""), width, "0")
    return (
        sign,
        pc.ascii_ltrim(pc.utf8_slice_codeunits(digits, 0, width), "0"),
        pc.ascii_rtrim(pc.utf8_slice_codeunits(digits, width), "0"),
    )


def join_number(sign: pa.Array, whole: pa.Array, fraction: pa.Array) -> pa.Array:
    whole = pc.ascii_lpad(whole, 1, "0")
    return pc.ascii_rtrim(pc.binary_join_element_wise(sign, whole, ".", fraction, ""), ".")


def _to_timestamp(text: pa.Array, column: Column, wanted: pa.DataType) -> pa.Array:
    text = pc.ascii_ltrim(text, " ")  # SYYYY leaves room for a minus sign
    length = _SECONDS_LENGTH + (column.scale + 1 if column.scale else 0)
    clock = pc.binary_slice(text.cast(pa.binary()), 0, length).view(pa.string())
    if column.kind is Kind.TIMESTAMP:
        return clock.cast(pa.timestamp(wanted.unit)).cast(wanted)
    # Text without an offset is in the session's zone, which is UTC.
    offset = pc.replace_substring_regex(text, r"^\S+ \S+ ?", "")
    offset = pc.if_else(pc.equal(offset, ""), "Z", offset)
    return pc.binary_join_element_wise(clock, offset, "").cast(wanted)
