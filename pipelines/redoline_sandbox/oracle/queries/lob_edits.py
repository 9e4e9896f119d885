"""Piecewise changes to a LOB, from DBMS_LOB or through a driver's locator. Each returns the new value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.writer import RowWriter
from redoline_sandbox.oracle.redo.records import Operation
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.locators import Locator, located
from redoline_sandbox.oracle.storage.transactions import LATEST
from redoline_sandbox.oracle.values.types import Kind


def write(session: Session, lob: Any, offset: int | None, data: Any) -> Any:
    """Write to a LOB at the offset, or append if there is none."""

    def change(old: Any) -> tuple[Any, slice]:
        start = len(old) if offset is None else _index(offset)
        part = slice(min(start, len(old)), start + len(data))
        return old[:start].ljust(start, _filler(old)) + data + old[part.stop :], part

    return _edit(session, lob, Operation.LOB_WRITE, change)


def trim(session: Session, lob: Any, length: int) -> Any:
    def change(old: Any) -> tuple[Any, slice]:
        if length > len(old):
            raise OracleError(22926, "specified trim length is greater than current LOB value's length")
        return old[: _index(length + 1)], slice(length, len(old))

    return _edit(session, lob, Operation.LOB_TRIM, change)


def erase(session: Session, lob: Any, amount: int, offset: int) -> Any:
    def change(old: Any) -> tuple[Any, slice]:
        part = slice(_index(offset), offset + _index(amount))
        return old[: part.start] + _filler(old) * len(old[part]) + old[part.stop :], part

    return _edit(session, lob, Operation.LOB_ERASE, change)


def _index(position: int) -> int:
    if position < 1:
        raise OracleError(21560, "argument is null, invalid, or out of range")
    return position - 1


def _filler(value: Any) -> Any:
    return " " if isinstance(value, str) else b"\0"


def _edit(session: Session, lob: Any, operation: Operation, change: Callable[[Any], tuple[Any, slice]]) -> Any:
    if lob is None:
        raise OracleError(22275, "invalid LOB locator specified")
    if not isinstance(lob, Locator):
        return change(lob)[0]
    if not (cell := lob.cell):
        raise OracleError(22920, "row containing the LOB value is not locked")
    if cell.transaction is not session.transaction:
        raise OracleError(22990, "LOB locators cannot span transactions")
    rows = cell.table.fetch([cell.rowid], session.transaction, LATEST)
    if not rows or rows[0][cell.position] is None:
        raise OracleError(22922, "nonexistent LOB value")
    content, part = change(rows[0][cell.position])
    if cell.table.columns[cell.position].type.kind is Kind.CLOB:
        content = session.database.settings.charset.admit(content)
    RowWriter(cell.table, new_context(session)).edit_lob(rows[0], cell.position, content, operation, part)
    return located(content, cell)
