"""The grammar of data types."""

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.values.types import MAX_STRING_BYTES, NATIONAL, DataType, Kind

_STRINGS = {
    "VARCHAR2": (Kind.VARCHAR2, MAX_STRING_BYTES),
    "VARCHAR": (Kind.VARCHAR2, MAX_STRING_BYTES),
    "NVARCHAR2": (Kind.NVARCHAR2, 2000),
    "CHAR": (Kind.CHAR, 2000),
    "CHARACTER": (Kind.CHAR, 2000),
    "NCHAR": (Kind.NCHAR, 1000),
    "RAW": (Kind.RAW, 2000),
}
_PLAIN = {
    name: DataType(Kind(name))
    for name in (
        *("BINARY_FLOAT", "BINARY_DOUBLE", "DATE", "CLOB", "NCLOB", "BLOB", "LONG RAW", "LONG"),
        *("ROWID", "XMLTYPE", "JSON", "BFILE", "BOOLEAN"),
    )
} | {
    **dict.fromkeys(("INTEGER", "INT", "SMALLINT"), DataType(Kind.NUMBER, scale=0)),
    "DOUBLE PRECISION": DataType(Kind.FLOAT, precision=126),
    "REAL": DataType(Kind.FLOAT, precision=63),
}


def parse_type(cursor: Cursor, length_semantics: str = "BYTE") -> DataType:
    if name := cursor.accept(*_PLAIN):
        return _PLAIN[name]
    if name := cursor.accept(*_STRINGS):
        return _string(cursor, name, length_semantics)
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
    raise OracleError(902, "invalid datatype")


def _size(cursor: Cursor, default: int, limit: int = 9) -> int:
    size = cursor.bracketed(cursor.integer)[0] if cursor.at("(") else default
    if not 0 <= size <= limit:
        raise OracleError(30088 if limit == 9 else 1724, "precision is out of range")
    return size


def _string(cursor: Cursor, name: str, length_semantics: str) -> DataType:
    kind, limit = _STRINGS[name]
    length = 1
    if kind not in (Kind.CHAR, Kind.NCHAR) or cursor.at("("):
        cursor.expect("(")
        length = cursor.integer()
        length_semantics = cursor.accept("BYTE", "CHAR") or length_semantics
        cursor.expect(")")
    if length > limit:
        raise OracleError(910, "specified length too long for its datatype")
    if length < 1:
        raise OracleError(1723, "zero-length columns are not allowed")
    return DataType(kind, length, in_chars=kind in NATIONAL or (length_semantics == "CHAR" and kind is not Kind.RAW))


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
