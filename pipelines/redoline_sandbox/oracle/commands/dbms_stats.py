"""DBMS_STATS: a table's statistics, and the hidden virtual columns of extended statistics."""

from __future__ import annotations

import base64
import hashlib
from typing import Any

from redoline_sandbox.oracle.commands.definition import Definition, committed_rows
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.tokens import Cursor, text_of, tokenize
from redoline_sandbox.oracle.grammar.trees import parse_expression
from redoline_sandbox.oracle.queries.expressions import value
from redoline_sandbox.oracle.queries.functions.registry import builds
from redoline_sandbox.oracle.queries.scope import Expr, Scope
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.sources import table_fields
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Column, Statistics, Table
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.stored import STORED_BYTES

_NAME_LENGTH = 30


def gather(session: Session, table: Table) -> None:
    rows = committed_rows(table)
    encoders, sample = [STORED_BYTES[column.type.kind] for column in table.columns], rows[:200]
    size = sum(
        len(encode(each)) + 1 for row in sample for encode, each in zip(encoders, row, strict=False) if each is not None
    )
    blocks = sum(segment.blocks for segment in table.segments)
    table.statistics = Statistics(len(rows), blocks, size // max(len(sample), 1), session.database.sysdate())


def _table(session: Session, ownname: str | None, tabname: str) -> Table:
    owner, name = (
        each.strip('"') if each.startswith('"') else each.upper() for each in (ownname or session.schema, tabname)
    )
    table = session.visible_objects().get((owner, name))
    if not isinstance(table, Table) or not session.user.may("ALTER", owner, name):
        raise OracleError(
            20000, f'Unable to analyze TABLE "{owner}"."{name}", insufficient privileges or does not exist'
        )
    session.commit()
    return table


def gather_table_stats(session: Session, ownname: str | None, tabname: str, **tuning: Any) -> None:
    gather(session, _table(session, ownname, tabname))


def gather_schema_stats(session: Session, ownname: str | None, **tuning: Any) -> None:
    for table in session.database.tables():
        if table.owner == (ownname or session.schema).upper():
            gather_table_stats(session, f'"{table.owner}"', f'"{table.name}"')


@builds("DBMS_STATS.CREATE_EXTENDED_STATS")
def _create_extended_stats(scope: Scope, ownname: Expr, tabname: Expr, extension: Expr) -> Expr:
    session = scope.context.session

    def create(row: types.Row) -> str:
        table = _table(session, ownname.evaluate(row), tabname.evaluate(row))
        return add_extension(session, table, extension.evaluate(row), by="USER")

    return Expr(types.TEXT, create)


def drop_extended_stats(session: Session, ownname: str | None, tabname: str, extension: str) -> None:
    table = _table(session, ownname, tabname)
    expression, _ = _expression(session, table, extension)
    if not (found := [each for each in table.extensions if each.default == expression]):
        raise OracleError(20000, f'extension "{extension}" does not exist')
    drop_extension(session, table, found[0])


def add_extension(session: Session, table: Table, extension: str, *, by: str) -> str:
    """The name begins SYS_STU if a user asked for it, and SYS_STS if the system did."""
    expression, of = _expression(session, table, extension)
    if any(each.default == expression for each in table.extensions):
        raise OracleError(20007, f"extension {extension} already exists in the table")
    digest = base64.b32encode(hashlib.sha256(expression.encode()).digest()).decode()
    name = f"SYS_ST{by[0]}{digest.translate(str.maketrans('234', '$#_'))}"[:_NAME_LENGTH]
    session.require_writable()
    table.extensions = (*table.extensions, Column(name, of, default=expression, virtual=True))
    # As after any change of columns, the current dictionary no longer matches the earlier redo.
    table.layout_version += 1
    sql = f'alter table "{table.owner}"."{table.name}" add ({name} as ({expression}) virtual BY {by} for statistics)'
    Definition(session, Cursor([]), sql).record(table, redefines=True)
    return name


def drop_extension(session: Session, table: Table, extension: Column) -> None:
    session.execute(f'alter table "{table.owner}"."{table.name}" drop column "{extension.name}"')


def _expression(session: Session, table: Table, extension: str) -> tuple[str, types.DataType]:
    """An extension is a group of columns or one expression, in brackets."""
    cursor = Cursor(tokenize(extension))
    if not cursor.at("("):
        raise OracleError(20001, "Invalid Extension: it must be in parentheses")
    parts = cursor.bracketed(lambda: cursor.until(","))
    if len(parts) > 1:
        group = ",".join(f'"{table.columns[table.position(part[0].value)].name}"' for part in parts)
        return f"SYS_OP_COMBINED_HASH({group})", types.NUMBER
    text = " ".join(token.value if token.kind == "word" else text_of([token]) for token in parts[0])
    return text, value(parse_expression(text), Scope(new_context(session), table_fields(table, table.name))).type


PROCEDURES = (gather_table_stats, gather_schema_stats, drop_extended_stats)
