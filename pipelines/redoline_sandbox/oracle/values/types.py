"""Data types.

Values are plain Python objects that compare as Oracle's do: NUMBER is `int` or `Decimal`, datetimes and day-to-second
intervals are integer nanoseconds, year-to-month intervals are months, and a ROWID is one integer. XML and JSON are
text, a vector is an `array`, and objects, VARRAYs and BFILEs are tuples. Only the static type says which is which.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

Row = tuple[Any, ...]


class Kind(StrEnum):
    """A data type without its length, precision or scale."""

    NULL = "NULL"
    NUMBER = "NUMBER"
    FLOAT = "FLOAT"
    BINARY_FLOAT = "BINARY_FLOAT"
    BINARY_DOUBLE = "BINARY_DOUBLE"
    VARCHAR2 = "VARCHAR2"
    CHAR = "CHAR"
    NVARCHAR2 = "NVARCHAR2"
    NCHAR = "NCHAR"
    LONG = "LONG"
    CLOB = "CLOB"
    NCLOB = "NCLOB"
    RAW = "RAW"
    LONG_RAW = "LONG RAW"
    BLOB = "BLOB"
    DATE = "DATE"
    TIMESTAMP = "TIMESTAMP"
    TIMESTAMP_TZ = "TIMESTAMP WITH TIME ZONE"
    TIMESTAMP_LTZ = "TIMESTAMP WITH LOCAL TIME ZONE"
    INTERVAL_YM = "INTERVAL YEAR TO MONTH"
    INTERVAL_DS = "INTERVAL DAY TO SECOND"
    ROWID = "ROWID"
    UROWID = "UROWID"
    XMLTYPE = "XMLTYPE"
    JSON = "JSON"
    BFILE = "BFILE"
    BOOLEAN = "BOOLEAN"
    VECTOR = "VECTOR"
    OBJECT = "OBJECT"
    VARRAY = "VARRAY"


DECIMALS = frozenset({Kind.NUMBER, Kind.FLOAT, Kind.BOOLEAN})
FLOATS = frozenset({Kind.BINARY_FLOAT, Kind.BINARY_DOUBLE})
NUMBERS = DECIMALS | FLOATS
STRINGS = frozenset({Kind.VARCHAR2, Kind.CHAR, Kind.NVARCHAR2, Kind.NCHAR})
PADDED = frozenset({Kind.CHAR, Kind.NCHAR})
NATIONAL = frozenset({Kind.NVARCHAR2, Kind.NCHAR, Kind.NCLOB})
LOBS = frozenset({Kind.CLOB, Kind.NCLOB, Kind.BLOB})
LONGS = frozenset({Kind.LONG, Kind.LONG_RAW})
USER_DEFINED = frozenset({Kind.OBJECT, Kind.VARRAY})
# Only their own functions turn these into text.
STRUCTURED = USER_DEFINED | {Kind.XMLTYPE, Kind.JSON, Kind.VECTOR, Kind.BFILE}
# Oracle can neither compare nor index these, and supplemental logging leaves them out.
LARGE = LOBS | LONGS | STRUCTURED
TEXTS = STRINGS | {Kind.LONG, Kind.CLOB, Kind.NCLOB, Kind.UROWID}
BINARIES = frozenset({Kind.RAW, Kind.LONG_RAW, Kind.BLOB})
DATETIMES = frozenset({Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMP_TZ, Kind.TIMESTAMP_LTZ})
INTERVALS = frozenset({Kind.INTERVAL_YM, Kind.INTERVAL_DS})

MAX_STRING_BYTES = 4000
MAX_RAW_BYTES = 2000
MAX_EXTENDED_BYTES = 32767
_FIXED_BYTES = {
    Kind.NUMBER: 22,
    Kind.FLOAT: 22,
    Kind.BINARY_FLOAT: 4,
    Kind.BINARY_DOUBLE: 8,
    Kind.DATE: 7,
    Kind.TIMESTAMP: 11,
    Kind.TIMESTAMP_LTZ: 11,
    Kind.TIMESTAMP_TZ: 13,
    Kind.INTERVAL_YM: 5,
    Kind.INTERVAL_DS: 11,
    Kind.ROWID: 10,
    Kind.LONG: 0,
    Kind.LONG_RAW: 0,
    Kind.BOOLEAN: 1,
    Kind.XMLTYPE: 2000,
    Kind.JSON: 8200,
    Kind.VECTOR: 8200,
    Kind.BFILE: 530,
    Kind.OBJECT: 1,
}


@dataclass(frozen=True, slots=True)
class DataType:
    """The full type of a column or an expression."""

    kind: Kind
    length: int = 0
    precision: int | None = None
    scale: int | None = None
    in_chars: bool = False
    declared_bytes: int = 0
    """The limit in bytes that the database's settings gave a declared string."""
    vector_format: str | None = None
    """FLOAT32 and so on. None, like a `length` of 0, leaves it to each value."""
    definition: TypeDefinition | None = None

    @property
    def extended(self) -> bool:
        """A string so wide that it is stored, and logged, as a LOB."""
        return self.declared_bytes > (MAX_RAW_BYTES if self.kind is Kind.RAW else MAX_STRING_BYTES)

    @property
    def stored_columns(self) -> int:
        """An object takes one column for itself, and one for each attribute."""
        attributes = self.definition.attributes if self.definition else ()
        return 1 + sum(of.stored_columns for _, of in attributes)

    @property
    def byte_length(self) -> int:
        if self.declared_bytes:
            return self.declared_bytes
        if self.kind is Kind.VECTOR:
            return _FIXED_BYTES[self.kind]
        if self.kind in STRINGS and self.in_chars:
            limit = 2000 if self.kind in PADDED else MAX_STRING_BYTES
            return min(limit, self.length * (2 if self.kind in NATIONAL else 4))
        return self.length or _FIXED_BYTES.get(self.kind, MAX_STRING_BYTES)

    @property
    def dictionary_name(self) -> str:
        """The text of ALL_TAB_COLS.DATA_TYPE."""
        if self.definition:
            return self.definition.name
        if self.kind is Kind.INTERVAL_YM:
            return f"INTERVAL YEAR({self.precision}) TO MONTH"
        if self.kind is Kind.INTERVAL_DS:
            return f"INTERVAL DAY({self.precision}) TO SECOND({self.scale})"
        return self.kind.replace("TIMESTAMP", f"TIMESTAMP({self.scale})")


@dataclass(frozen=True, slots=True)
class TypeDefinition:
    """What CREATE TYPE said: an object's attributes, or a VARRAY's element and size."""

    owner: str
    name: str
    attributes: tuple[tuple[str, DataType], ...] = ()
    element: DataType | None = None
    limit: int = 0


def varchar(length: int) -> DataType:
    return DataType(Kind.VARCHAR2, length)


NULL = DataType(Kind.NULL)
NUMBER = DataType(Kind.NUMBER)
BINARY_FLOAT = DataType(Kind.BINARY_FLOAT)
BINARY_DOUBLE = DataType(Kind.BINARY_DOUBLE)
TEXT = varchar(MAX_STRING_BYTES)
NTEXT = DataType(Kind.NVARCHAR2, 2000, in_chars=True)
CLOB = DataType(Kind.CLOB)
NCLOB = DataType(Kind.NCLOB)
BLOB = DataType(Kind.BLOB)
RAW = DataType(Kind.RAW, 2000)
DATE = DataType(Kind.DATE)
TIMESTAMP = DataType(Kind.TIMESTAMP, scale=9)
TIMESTAMP_TZ = DataType(Kind.TIMESTAMP_TZ, scale=9)
INTERVAL_YM = DataType(Kind.INTERVAL_YM, precision=9, scale=0)
INTERVAL_DS = DataType(Kind.INTERVAL_DS, precision=9, scale=9)
ROWID = DataType(Kind.ROWID)
UROWID = DataType(Kind.UROWID, MAX_STRING_BYTES)
BOOLEAN = DataType(Kind.BOOLEAN)
XMLTYPE = DataType(Kind.XMLTYPE)
JSON = DataType(Kind.JSON)
VECTOR = DataType(Kind.VECTOR)
BFILE = DataType(Kind.BFILE)
