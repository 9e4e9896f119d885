"""The SQL that reads each kind of column exactly, and that compares it with a value."""

from redoline.core.limits import JULIAN_LEAP_YEARS, Limits
from redoline.core.names import quote
from redoline.core.table import NUMBERS, ROWID, TIMES, Column, Kind
from redoline.core.values import as_text
from redoline.sources.oracle.fixes import literal
from redoline.sources.oracle.session import TIMESTAMP_MASK

_OPAQUE = {
    "BOOLEAN": "CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END",
    "UROWID": "CAST({0} AS VARCHAR2(4000))",
    "JSON": "JSON_SERIALIZE({0} RETURNING CLOB)",
    "VECTOR": "FROM_VECTOR({0} RETURNING CLOB)",
    "VARRAY": "CASE WHEN {0} IS NOT NULL THEN JSON_ARRAY({0} NULL ON NULL RETURNING CLOB) END",
    "OBJECT": "CASE WHEN {0} IS NOT NULL THEN JSON_OBJECT({0} RETURNING CLOB) END",
}
_FROM_TEXT = {
    **dict.fromkeys(NUMBERS, "TO_NUMBER({})"),
    Kind.FLOAT32: "TO_BINARY_FLOAT({})",
    Kind.FLOAT64: "TO_BINARY_DOUBLE({})",
    Kind.MONTHS: "NUMTOYMINTERVAL(TO_NUMBER({}), 'MONTH')",
    Kind.SECONDS: "NUMTODSINTERVAL(TO_NUMBER({}), 'SECOND')",
    Kind.ROWID: "CHARTOROWID({})",
}
ORACLE_DIGITS = 38
_DATE_MASK = "SYYYY-MM-DD HH24:MI:SS"


def comparable(column: Column) -> str:
    """The column's value, in UTC if it has a zone."""
    name = "ROWID" if column.name == ROWID.name else quote(column.name_today or column.name)
    if column.opaque_type:
        return _OPAQUE[column.opaque_type].format(name)
    if column.oracle_type == "XMLTYPE":
        return f"XMLSERIALIZE(CONTENT {name} AS CLOB NO INDENT)"
    return f"SYS_EXTRACT_UTC({name})" if column.kind is Kind.INSTANT else name


def exact(column: Column) -> str:
    """Return SQL that reads the column exactly. The driver would round wide numbers, cut nanoseconds and drop zones."""
    value = comparable(column)
    if column.kind in (Kind.DECIMAL, Kind.NUMBER) or (column.kind is Kind.INTEGER and column.name_today):
        return f"TO_CHAR({value}, 'TM9')"
    if column.kind is Kind.INTEGER and (column.scale < 0 or column.opaque_type):
        return f"CAST({value} AS NUMBER(18))"
    if column.kind in (Kind.MONTHS, Kind.SECONDS):
        return f"TO_CHAR({value})"
    if column.kind is Kind.ROWID:
        return f"ROWIDTOCHAR({value})"
    if column.kind in TIMES and (column.scale > 6 or column.travels_as_text):
        return f"TO_CHAR({value}, '{_DATE_MASK if column.oracle_type == 'DATE' else TIMESTAMP_MASK}')"
    return value


def exact_text(column: Column) -> str:
    """Like `exact`, but every number and time is read as text."""
    return exact(as_text(column).but(kind=Kind.NUMBER) if column.kind in NUMBERS else as_text(column))


def is_read_as_lob(column: Column) -> bool:
    conversion = _OPAQUE.get(column.opaque_type or "", "")
    return column.oracle_type in ("CLOB", "NCLOB", "BLOB", "XMLTYPE") or "CLOB" in conversion


def from_text(column: Column, text_sql: str, *, has_fraction: bool = False) -> str:
    """Convert a bind or a literal that holds canonical text to the column's own type, so that an index can be used."""
    if column.kind in TIMES:
        is_date = column.oracle_type == "DATE" and not has_fraction
        return f"TO_DATE({text_sql}, '{_DATE_MASK}')" if is_date else f"TO_TIMESTAMP({text_sql}, '{TIMESTAMP_MASK}')"
    return _FROM_TEXT.get(column.kind, "{}").format(text_sql)


def constant(column: Column, text: str) -> str:
    """Return the value as a SQL literal. Oracle pads a CHAR when comparing it with a literal, but not with a bind."""
    # A plain literal passes through the database's character set, which replaces the characters that it lacks.
    if column.kind is Kind.TEXT and not text.isascii() and column.character_set != "AL32UTF8":
        national = "N" + column.oracle_type.removeprefix("N")
        return f"CAST(UNISTR('{unistr(text)}') AS {national}({len(unistr(text)) // 5}))"
    return from_text(column, literal(text), has_fraction="." in text)


def unistr(text: str) -> str:
    return "\\" + text.encode("utf-16-be").hex("\\", 2)


def within(column: Column, limits: Limits) -> str:
    """Return the SQL condition for values that fit, which is the opposite of `Limits.refuses`."""
    value = comparable(column)
    terms = [f"{value} BETWEEN {constant(column, limits.lowest)} AND {constant(column, limits.highest)}"]
    if limits.is_time:
        leap_days = ", ".join(f"'{year}-02-29'" for year in JULIAN_LEAP_YEARS)
        terms.append(f"TO_CHAR({value}, 'YYYY-MM-DD') NOT IN ({leap_days})")
        terms += [f"TO_CHAR({value}, 'HH24:MI:SS') = '00:00:00'"] * limits.is_date
    elif len(limits.highest) > ORACLE_DIGITS:  # Oracle would round so many nines up
        terms = [f"ABS({value}) < 1E{len(limits.highest.partition('.')[0].lstrip('0'))}"]
    if not limits.is_time and limits.places is not None:
        terms.append(f"{value} = TRUNC({value}, {limits.places})")
    elif limits.is_time and column.scale > (limits.places or 0):
        terms.append(f"TO_NUMBER(SUBSTR(TO_CHAR({value}, 'FF9'), {(limits.places or 0) + 1})) = 0")
    return f"({value} IS NULL OR ({' AND '.join(terms)}))"
