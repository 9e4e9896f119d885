"""The procedures of DBMS_LOB. Each takes a LOB variable's value first, and returns what the variable becomes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.queries import lob_edits
from redoline_sandbox.oracle.session import Session

CONSTANTS = {"LOB_READONLY": 0, "LOB_READWRITE": 1, "SESSION": 10, "CALL": 12}


def _first(amount: int | None, buffer: Any) -> Any:
    if not amount or buffer is None or not 0 < amount <= len(buffer):
        raise OracleError(21560, "argument 2 is null, invalid, or out of range")
    return buffer[:amount]


def _like(lob: Any, data: Any) -> Any:
    """Text that is given for a BLOB is hexadecimal."""
    return bytes.fromhex(data) if isinstance(lob, bytes) and isinstance(data, str) else data


def _write(session: Session, lob_loc: Any, amount: int, offset: int | None, buffer: Any) -> Any:
    return lob_edits.write(session, lob_loc, offset, _first(amount, _like(lob_loc, buffer)))


def _append(session: Session, dest_lob: Any, src_lob: Any) -> Any:
    if src_lob is None:
        raise OracleError(22275, "invalid LOB locator specified")
    return lob_edits.write(session, dest_lob, None, _like(dest_lob, src_lob))


EDITS: dict[str, Callable[..., Any]] = {
    "WRITE": _write,
    "WRITEAPPEND": lambda session, lob_loc, amount, buffer: _write(session, lob_loc, amount, None, buffer),
    "APPEND": _append,
    "TRIM": lambda session, lob_loc, newlen: lob_edits.trim(session, lob_loc, newlen),
    "ERASE": lambda session, lob_loc, amount, offset=1: lob_edits.erase(session, lob_loc, amount, offset),
    "OPEN": lambda session, lob_loc, open_mode: lob_loc,
    "CLOSE": lambda session, lob_loc: lob_loc,
    "FREETEMPORARY": lambda session, lob_loc: None,
}
