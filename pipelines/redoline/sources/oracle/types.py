"""Maps Oracle's column types to Redoline's kinds of column."""

import re
from typing import NamedTuple

from redoline.core.table import Column, Kind

_TIMESTAMP = re.compile(r"TIMESTAMP\((\d)\)( WITH (?:LOCAL )?TIME ZONE)?")
_MONTHS = re.compile(r"INTERVAL YEAR(?:\(\d\))? TO MONTH")
_SECONDS = re.compile(r"INTERVAL DAY(?:\(\d\))? TO SECOND(?:\(\d\))?")
_LOBS = dict.fromkeys(["CLOB", "NCLOB", "LONG", "XMLTYPE"], Kind.TEXT) | {"BLOB": Kind.BINARY, "LONG RAW": Kind.BINARY}
_SIMPLE = {
    "BINARY_FLOAT": Kind.FLOAT32,
    "BINARY_DOUBLE": Kind.FLOAT64,
    "DATE": Kind.TIMESTAMP,
    "FLOAT": Kind.NUMBER,
    "RAW": Kind.BINARY,
    "ROWID": Kind.ROWID,
    **dict.fromkeys(["CHAR", "NCHAR", "VARCHAR2", "NVARCHAR2"], Kind.TEXT),
    **_LOBS,
}
# Longer strings are stored, and logged, as LOBs.
_LONGEST_INLINE = {Kind.TEXT: 4000, Kind.BINARY: 2000}
_MAX_DECIMAL_DIGITS = 76
# The seconds in 999,999,999 days take 14 digits, and nanoseconds 9 more.
_SECONDS_DIGITS = 23, 9


class Storage(NamedTuple):
    """The database's NLS_CHARACTERSET, NLS_NCHAR_CHARACTERSET and DBTIMEZONE."""

    character_set: str = "AL32UTF8"
    national_character_set: str = "AL16UTF16"
    time_zone: str = "+00:00"


def column_of(
    name: str,
    data_type: str,
    length: int,
    precision: int | None,
    scale: int | None,
    *,
    nullable: bool,
    storage: Storage = Storage(),  # noqa: B008
) -> Column:
    """Describe a row of ALL_TAB_COLS."""
    digits = places = 0
    if data_type == "NUMBER":
        kind, digits, places = _number(precision, scale)
    elif timestamp := _TIMESTAMP.fullmatch(data_type):
        kind, places = Kind.INSTANT if timestamp[2] else Kind.TIMESTAMP, int(timestamp[1])
    elif _MONTHS.fullmatch(data_type):
        kind = Kind.MONTHS
    elif _SECONDS.fullmatch(data_type):
        kind, (digits, places) = Kind.SECONDS, _SECONDS_DIGITS
    else:
        kind = _SIMPLE.get(data_type, Kind.UNSUPPORTED)
    return Column(
        name=name,
        oracle_type=data_type,
        kind=kind,
        nullable=nullable,
        precision=digits,
        scale=places,
        max_bytes=length,
        is_lob=data_type in _LOBS or length > _LONGEST_INLINE.get(kind, length),
        character_set=_character_set(data_type, storage) if kind is Kind.TEXT else None,
        stored_zone=storage.time_zone if "LOCAL" in data_type else "+00:00",
    )


def opaque(column: Column, family: str) -> Column:
    """Describe a column whose values are not in the redo, if a query can give them."""
    if family == "BOOLEAN":
        return column.but(kind=Kind.INTEGER, precision=1, clickhouse_type="Bool", opaque_type=family)
    is_text = family in ("JSON", "VECTOR", "UROWID", "VARRAY", "OBJECT")
    return column.but(kind=Kind.TEXT, opaque_type=family) if is_text else column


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


def _character_set(data_type: str, storage: Storage) -> str:
    # A character set's name gives its bits per character. In a multibyte database, CLOBs are stored as UTF-16.
    is_single_byte = re.match(r"(?!UTF)[A-Z]+[78][A-Z]", storage.character_set)
    if data_type == "NCLOB" or (data_type == "CLOB" and not is_single_byte):
        return "AL16UTF16"
    return storage.national_character_set if data_type.startswith("N") else storage.character_set
