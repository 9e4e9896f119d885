"""Sorts Oracle's column types into the kinds that Redoline carries."""

import re

from redoline.model.table import Column, Kind

_TIMESTAMP = re.compile(r"TIMESTAMP\((\d)\)( WITH (?:LOCAL )?TIME ZONE)?")
_SIMPLE = {
    "BINARY_FLOAT": Kind.FLOAT32,
    "BINARY_DOUBLE": Kind.FLOAT64,
    "DATE": Kind.TIMESTAMP,
    "FLOAT": Kind.NUMBER,
    "RAW": Kind.BINARY,
    **dict.fromkeys(["CHAR", "NCHAR", "VARCHAR2", "NVARCHAR2"], Kind.TEXT),
}
# Longer strings are stored, and logged, as LOBs.
_LONGEST_INLINE = {Kind.TEXT: 4000, Kind.BINARY: 2000}
_MAX_DECIMAL_DIGITS = 76


def column_of(
    name: str, data_type: str, length: int, precision: int | None, scale: int | None, *, nullable: bool
) -> Column | None:
    """Describe a row of ALL_TAB_COLS, or return None if its type cannot be carried."""
    digits = places = 0
    if data_type == "NUMBER":
        kind, digits, places = _number(precision, scale)
    elif timestamp := _TIMESTAMP.fullmatch(data_type):
        kind, places = Kind.INSTANT if timestamp[2] else Kind.TIMESTAMP, int(timestamp[1])
    elif data_type in _SIMPLE and length <= _LONGEST_INLINE.get(_SIMPLE[data_type], length):
        kind = _SIMPLE[data_type]
    else:
        return None
    return Column(
        name=name, oracle_type=data_type, kind=kind, nullable=nullable, precision=digits, scale=places, max_bytes=length
    )


def _number(precision: int | None, scale: int | None) -> tuple[Kind, int, int]:
    if scale is None:
        return Kind.NUMBER, 0, 0
    places = max(scale, 0)
    digits = max((precision or 38) - scale, 0) + places
    if digits > _MAX_DECIMAL_DIGITS:
        return Kind.NUMBER, 0, 0
    if places == 0:
        return (Kind.INTEGER, digits, scale) if digits <= 18 else (Kind.DECIMAL, max(digits, 38), 0)
    return Kind.DECIMAL, digits, places
