"""The grammar of data types."""

from collections.abc import Callable

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.settings import Settings
from redoline_sandbox.oracle.values.types import (
    MAX_EXTENDED_BYTES,
    MAX_RAW_BYTES,
    MAX_STRING_BYTES,
    NATIONAL,
    PADDED,
    DataType,
    Kind,
)
from redoline_sandbox.oracle.values.vectors import TYPE_CODES

_DEFAULT_SETTINGS = Settings()
_MAX_DIMENSIONS = 65535
# The string types, each with its limit in bytes when MAX_STRING_SIZE is STANDARD.
_STRINGS = {
    "VARCHAR2": (Kind.VARCHAR2, MAX_STRING_BYTES),
    "VARCHAR": (Kind.VARCHAR2, MAX_STRING_BYTES),
    "NVARCHAR2": (Kind.NVARCHAR2, MAX_STRING_BYTES),
    "CHAR": (Kind.CHAR, 2000),
    "CHARACTER": (Kind.CHAR, 2000),
    "NCHAR": (Kind.NCHAR, 2000),
    "RAW": (Kind.RAW, MAX_RAW_BYTES),
}
_PLAIN = {
    name: DataType(Kind(name))
    for name in (
        *("BINARY_FLOAT", "BINARY_DOUBLE", "DATE", "CLOB", "NCLOB", "BLOB", "LONG RAW", "LONG"),
        *("ROWID", "XMLTYPE", "BFILE"),
    )
} | {
    **dict.fromkeys(("INTEGER", "INT", "SMALLINT"), DataType(Kind.NUMBER, scale=0)),
    "SYS . XMLTYPE": DataType(Kind.XMLTYPE),
    "DOUBLE PRECISION": DataType(Kind.FLOAT, precision=126),
    "REAL": DataType(Kind.FLOAT, precision=63),
}


def parse_type(
    cursor: Cursor,
    length_semantics: str = "BYTE",
    settings: Settings = _DEFAULT_SETTINGS,
    user_defined: Callable[[Cursor], DataType | None] = lambda cursor: None,
) -> DataType:
    if settings.is_23ai and (name := cursor.accept("JSON", "BOOLEAN", "BOOL", "VECTOR")):
        if name == "VECTOR":
            return vector_type(Cursor(cursor.group() if cursor.at("(") else ()))
        return DataType(Kind.JSON if name == "JSON" else Kind.BOOLEAN)
    if name := cursor.accept(*_PLAIN):
        return _PLAIN[name]
    if name := cursor.accept(*_STRINGS):
        return _string(cursor, name, length_semantics, settings)
    if name := cursor.accept("NUMBER", "DECIMAL", "NUMERIC", "DEC"):
        return _number(cursor, None if name == "NUMBER" else 0)
    if cursor.accept("FLOAT"):
        return DataType(Kind.FLOAT, precision=_size(cursor, 126, 126))
    if cursor.accept("UROWID"):
        return DataType(Kind.UROWID, _size(cursor, MAX_STRING_BYTES, MAX_STRING_BYTES))
    if cursor.accept("TIMESTAMP"):
        scale = _size(cursor, 6)
        zone = cursor.accept("WITH TIME ZONE", "WITH LOCAL TIME ZONE")
        return DataType(Kind(f"TIMESTAMP {zone}".strip()), scale=scale)
    if cursor.accept("INTERVAL YEAR"):
        precision = _size(cursor, 2)
        cursor.expect("TO MONTH")
        return DataType(Kind.INTERVAL_YM, precision=precision, scale=0)
    if cursor.accept("INTERVAL DAY"):
        precision = _size(cursor, 2)
        cursor.expect("TO SECOND")
        return DataType(Kind.INTERVAL_DS, precision=precision, scale=_size(cursor, 6))
    if cursor.peek().kind in ("word", "quoted") and (found := user_defined(cursor)):
        return found
    raise OracleError(902, "invalid datatype")


def vector_type(cursor: Cursor) -> DataType:
    """Build a VECTOR type from its arguments: dimensions, format and storage."""
    dimensions = 0 if cursor.done or cursor.accept("*") else cursor.integer()
    element = cursor.expect("*", *TYPE_CODES) if cursor.accept(",") else "*"
    if cursor.accept(",") and cursor.expect("DENSE", "SPARSE") == "SPARSE":
        raise not_simulated("sparse vectors")
    cursor.finish(907)
    if not 0 <= dimensions <= _MAX_DIMENSIONS:
        raise OracleError(51801, "VECTOR column type specification has an unsupported dimension count")
    return DataType(Kind.VECTOR, dimensions, vector_format=None if element == "*" else element)


def _size(cursor: Cursor, default: int, limit: int = 9) -> int:
    size = cursor.bracketed(cursor.integer)[0] if cursor.at("(") else default
    if not 0 <= size <= limit:
        raise OracleError(30088 if limit == 9 else 1724, "precision is out of range")
    return size


def _string(cursor: Cursor, name: str, length_semantics: str, settings: Settings) -> DataType:
    kind, limit = _STRINGS[name]
    limit = MAX_EXTENDED_BYTES if settings.extended_strings and kind not in PADDED else limit
    length = 1
    if kind not in (Kind.CHAR, Kind.NCHAR) or cursor.at("("):
        cursor.expect("(")
        length = cursor.integer()
        length_semantics = cursor.accept("BYTE", "CHAR") or length_semantics
        cursor.expect(")")
    if length > (limit // 2 if kind in NATIONAL else limit):
        raise OracleError(910, "specified length too long for its datatype")
    if length < 1:
        raise OracleError(1723, "zero-length columns are not allowed")
    in_chars = kind in NATIONAL or (length_semantics == "CHAR" and kind is not Kind.RAW)
    widest = 2 if kind in NATIONAL else settings.charset.widest if in_chars else 1
    return DataType(kind, length, in_chars=in_chars, declared_bytes=min(limit, length * widest))


def _number(cursor: Cursor, scale: int | None) -> DataType:
    if not cursor.accept("("):
        return DataType(Kind.NUMBER, scale=scale)
    precision = None if cursor.accept("*") else cursor.integer()
    scale = cursor.integer() if cursor.accept(",") else 0 if precision else None
    cursor.expect(")")
    if precision is not None and not 1 <= precision <= 38:
        raise OracleError(1727, "numeric precision specifier is out of range (1 to 38)")
    if scale is not None and not -84 <= scale <= 127:
        raise OracleError(1728, "numeric scale specifier is out of range (-84 to 127)")
    return DataType(Kind.NUMBER, precision=precision, scale=scale)
