"""Oracle's implicit conversions, and the limits of a declared type. None of these functions takes NULL."""

import functools
import math
from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.values import datetimes, documents, numbers, vectors
from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.datetimes import DAY, SECOND, Zoned
from redoline_sandbox.oracle.values.masks import Nls, format_moment, parse_moment
from redoline_sandbox.oracle.values.rowids import parse_rowid, rowid_text
from redoline_sandbox.oracle.values.types import (
    BINARIES,
    DATETIMES,
    DECIMALS,
    FLOATS,
    LOBS,
    NATIONAL,
    NUMBERS,
    PADDED,
    STRINGS,
    STRUCTURED,
    TEXTS,
    DataType,
    Kind,
)

Conversion = Callable[[Any], Any]
_STRUCTURE_PARSERS: dict[Kind, Conversion] = {
    Kind.XMLTYPE: documents.checked_xml,
    Kind.JSON: documents.compact_json,
    Kind.VECTOR: vectors.parse_vector,
}
_TRUTHS = dict.fromkeys(("TRUE", "T", "YES", "Y", "ON", "1"), 1) | dict.fromkeys(
    ("FALSE", "F", "NO", "N", "OFF", "0"), 0
)


def inconsistent(expected: DataType, got: DataType) -> OracleError:
    return OracleError(932, f"inconsistent datatypes: expected {_name(expected)} got {_name(got)}")


def _name(of: DataType) -> str:
    return f"{of.definition.owner}.{of.definition.name}" if of.definition else of.kind


def conversion(source: DataType, target: DataType, nls: Nls) -> Conversion | None:
    """Return None where the value needs no change."""
    old, new = source.kind, target.kind
    if Kind.NULL not in (old, new) and (old in STRUCTURED or new in STRUCTURED):
        return _structured(source, target)
    if new is Kind.BOOLEAN and old in DECIMALS:
        return lambda number: int(number != 0)
    if old in (new, Kind.NULL) or any(old in family and new in family for family in (DECIMALS, TEXTS, BINARIES)):
        return None
    if new is Kind.NULL:
        return None
    if new in TEXTS:
        return printer(source, nls)
    if old in TEXTS:
        return _parser(target, nls)
    if old in NUMBERS and new in NUMBERS:
        if new in DECIMALS:
            return numbers.from_float
        return float if new is Kind.BINARY_DOUBLE else lambda value: numbers.single(float(value))
    if old in DATETIMES and new in DATETIMES:
        return lambda value: _as_datetime(in_session_zone(value, old, nls), new, nls)
    raise inconsistent(target, source)


def _structured(source: DataType, target: DataType) -> Conversion | None:
    if source.kind is target.kind and source.definition == target.definition:
        return None
    if source.kind not in TEXTS or target.kind not in _STRUCTURE_PARSERS:
        raise inconsistent(target, source)
    return _STRUCTURE_PARSERS[target.kind]


def in_session_zone(moment: int, kind: Kind, nls: Nls) -> int:
    return Zoned.at(moment, nls.time_zone) if kind is Kind.TIMESTAMP_LTZ else moment


def _as_datetime(moment: int, kind: Kind, nls: Nls) -> int:
    if kind in (Kind.DATE, Kind.TIMESTAMP):
        wall = moment.wall if isinstance(moment, Zoned) else moment
        return wall - wall % SECOND if kind is Kind.DATE else wall
    zoned = moment if isinstance(moment, Zoned) else Zoned.from_wall(moment, nls.time_zone)
    return zoned if kind is Kind.TIMESTAMP_TZ else int(zoned)


def default_mask(kind: Kind, nls: Nls) -> str:
    if kind is Kind.DATE:
        return nls.date_format
    return nls.timestamp_tz_format if kind is Kind.TIMESTAMP_TZ else nls.timestamp_format


def read_datetime(text: str, mask: str, kind: Kind, nls: Nls) -> int:
    wall, zone, abbreviation = parse_moment(text, mask, nls)
    return _as_datetime(wall if zone is None else Zoned.from_wall(wall, zone, abbreviation), kind, nls)


def printer(source: DataType, nls: Nls) -> Callable[[Any], str]:
    """TO_CHAR without a format."""
    kind, precision, scale = source.kind, source.precision or 0, source.scale or 0
    if kind is Kind.BOOLEAN:
        return lambda value: "TRUE" if value else "FALSE"
    if kind in DECIMALS:
        return lambda value: numbers.number_text(value, nls.numeric_characters[0])
    if kind in FLOATS:
        double = kind is Kind.BINARY_DOUBLE
        return lambda value: numbers.float_text(value, double=double, point=nls.numeric_characters[0])
    if kind in DATETIMES:
        return lambda value: format_moment(
            in_session_zone(value, kind, nls), default_mask(kind, nls), nls, source.scale
        )
    if kind is Kind.INTERVAL_YM:
        return lambda value: datetimes.ym_text(value, precision)
    if kind is Kind.INTERVAL_DS:
        return lambda value: datetimes.ds_text(value, precision, scale)
    if kind in BINARIES:
        return lambda value: value.hex().upper()
    return rowid_text if kind is Kind.ROWID else str


def _parser(target: DataType, nls: Nls) -> Conversion:
    kind = target.kind
    if kind is Kind.BOOLEAN:
        return _parse_boolean
    if kind in DECIMALS:
        return lambda text: numbers.parse_number(text, nls.numeric_characters[0])
    if kind in FLOATS:
        narrow: Conversion = numbers.single if kind is Kind.BINARY_FLOAT else float
        return lambda text: narrow(numbers.parse_float(text, nls.numeric_characters[0]))
    if kind in DATETIMES:
        return lambda text: read_datetime(text, default_mask(kind, nls), kind, nls)
    if kind is Kind.INTERVAL_YM:
        return lambda text: datetimes.parse_interval(text, "YEAR", "MONTH")
    if kind is Kind.INTERVAL_DS:
        return lambda text: datetimes.parse_interval(text, "DAY", "SECOND")
    return parse_rowid if kind is Kind.ROWID else _parse_hex


def _parse_boolean(text: str) -> int:
    if (word := text.strip().upper()) not in _TRUTHS:
        raise OracleError(61800, f"invalid boolean literal: {text}")
    return _TRUTHS[word]


def _parse_hex(text: str) -> bytes:
    try:
        return bytes.fromhex("0" * (len(text) % 2) + text)
    except ValueError:
        raise OracleError(1465, "invalid hex number") from None


def fitter(target: DataType, column: str, charset: CharacterSet) -> Conversion | None:
    """Round, pad or refuse a value that is already of the target's kind."""
    kind, precision, scale = target.kind, target.precision, target.scale
    if kind is Kind.NUMBER and scale is not None:
        return _number_fitter(precision, scale)
    if kind is Kind.FLOAT:
        digits = math.ceil((precision or 126) * 0.30103)
        return lambda value: numbers.to_digits(value, digits)
    if kind in STRINGS or kind is Kind.RAW:
        return _length_fitter(target, column, charset)
    if kind in LOBS or kind is Kind.LONG:
        # Slicing turns a locator into a plain string or bytes.
        return lambda value: charset.admit(value[:]) if kind in (Kind.CLOB, Kind.LONG) else value[:]
    if kind is Kind.VECTOR:
        return functools.partial(vectors.fit_vector, target)
    if kind in FLOATS:
        # Oracle stores neither a negative zero nor more than one NaN.
        return lambda value: math.nan if value != value else value + 0.0
    if kind is Kind.TIMESTAMP_TZ:
        return lambda value: Zoned.at(datetimes.round_fraction(value, scale or 0), value.zone)
    if kind in (Kind.TIMESTAMP, Kind.TIMESTAMP_LTZ):
        return lambda value: datetimes.in_range(datetimes.round_fraction(value, scale or 0))
    if kind in (Kind.INTERVAL_YM, Kind.INTERVAL_DS):
        return _interval_fitter(target)
    return None


def _number_fitter(precision: int | None, scale: int) -> Conversion:
    """Only a precision that was declared is enforced, so INTEGER takes any whole NUMBER."""
    limit = numbers.EXACT.power(10, precision - scale if precision else 126)

    def fit(value: numbers.Number) -> numbers.Number:
        value = numbers.to_scale(value, scale)
        if not -limit < value < limit:
            raise OracleError(1438, "value larger than specified precision allowed for this column")
        return value

    return fit


def _length_fitter(target: DataType, column: str, charset: CharacterSet) -> Conversion:
    limit, padded, national = target.length, target.kind in PADDED, target.kind in NATIONAL

    def fit(value: Any) -> Any:
        size = len(value)
        if isinstance(value, str) and not value.isascii():
            value = value if national else charset.admit(value)
            encoded = len(value.encode("utf-16-be")) // 2 if national else len(charset.encode(value))
            size = encoded if national or not target.in_chars or encoded > target.byte_length else size
        if size > limit:
            raise OracleError(12899, f"value too large for column {column} (actual: {size}, maximum: {limit})")
        return value + " " * (limit - size) if padded else value or None

    return fit


def _interval_fitter(target: DataType) -> Conversion:
    in_months = target.kind is Kind.INTERVAL_YM
    limit = 10 ** (target.precision or 0) * (12 if in_months else DAY)

    def fit(value: int) -> int:
        if abs(value) >= limit:
            raise OracleError(1873, "the leading precision of the interval is too small")
        return value if in_months else datetimes.round_fraction(value, target.scale or 0)

    return fit
