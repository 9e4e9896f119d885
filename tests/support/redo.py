"""Spells tables and SQL_REDO as Oracle does, without the sandbox."""

import re

import pyarrow as pa

from redoline.core.names import TableName
from redoline.core.table import Table
from redoline.sources.oracle.logminer.decode import DecodedStatements
from redoline.sources.oracle.logminer.text import cut
from redoline.sources.oracle.types import column_of

_SIZED = re.compile(r"(\w+) ?\((\d+|\*)(?:, ?(-?\d+))?(?: BYTE| CHAR)?\)")
_SYNONYMS = {"INTEGER": "NUMBER(*,0)", "INT": "NUMBER(*,0)", "SMALLINT": "NUMBER(*,0)", "SYS.XMLTYPE": "XMLTYPE"}


def declared(name, declaration, **options):
    """Make a nullable column from its type as CREATE TABLE has it, by way of what ALL_TAB_COLS would list."""
    declaration = re.sub(r"^TIMESTAMP(?!\()", "TIMESTAMP(6)", _SYNONYMS.get(declaration, declaration))
    listed = declaration, 22, None, None
    if (sized := _SIZED.fullmatch(declaration)) and sized[1] != "TIMESTAMP":
        size = None if sized[2] == "*" else int(sized[2])
        listed = ("NUMBER", 22, size, int(sized[3] or 0)) if sized[1] == "NUMBER" else (sized[1], size, None, None)
    return column_of(name, *listed, nullable=True, **options)


def table_of(types, key=(), **options):
    """Each type is a declaration, or a declaration and the fields to change in its column."""
    specs = {name: (spec, {}) if isinstance(spec, str) else spec for name, spec in types.items()}
    columns = [declared(name, text, **options).model_copy(update=fields) for name, (text, fields) in specs.items()]
    return Table(name=TableName("APP", "T"), object_id=1, columns=columns, key=key)


def decoded(table, statements):
    # A slice, as batches are cut from larger ones.
    sql = pa.array(["x'", *statements]).slice(1)
    return DecodedStatements(table, *cut(sql, quotes_in_names="'" in "".join(table.column_names)))


def statement(operation, written, where, alias=False):
    """Take the literals by column name."""
    table, prefix = ('"APP"."T" a', "a.") if alias else ('"APP"."T"', "")
    if operation == "insert":
        names = ",".join(f'"{name}"' for name in written)
        return f'insert into "APP"."T"({names}) values ({",".join(written.values())})'
    terms = " and ".join(f'{prefix}"{name}" {"IS" if it == "NULL" else "="} {it}' for name, it in where.items())
    changes = ", ".join(f'{prefix}"{name}" = {literal}' for name, literal in written.items())
    head = f"update {table} set {changes}" if operation == "update" else f"delete from {table}"
    return f"{head} where {terms}" if terms else head


def plain(text):
    return "'" + text.replace("'", "''") + "'"


def unistr(text):
    def escaped(found):
        return "\\\\" if found[0] == "\\" else "\\" + found[0].encode("utf-16-be").hex("\\", 2).upper()

    return "UNISTR(" + plain(re.sub(r"\\|[^ -~]", escaped, text)) + ")"


def decimal_text(number):
    text = format(number, "f")
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def number_text(number):
    return re.sub(r"^(-?)0\.", r"\1.", decimal_text(number))
