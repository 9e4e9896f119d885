"""Redo records, and the transactions that write them.

Records keep values, not text, because SQL_REDO depends on the dictionary and on the session that mines it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.tables import Column, Segment, Table
from redoline_sandbox.oracle.storage.transactions import TransactionStatus, Xid
from redoline_sandbox.oracle.values.types import Row


class Operation(IntEnum):
    """The OPERATION_CODE values of V$LOGMNR_CONTENTS."""

    INTERNAL = 0
    INSERT = 1
    DELETE = 2
    UPDATE = 3
    DDL = 5
    START = 6
    COMMIT = 7
    SEL_LOB_LOCATOR = 9
    LOB_WRITE = 10
    LOB_TRIM = 11
    LONG_DATA = 24
    SELECT_FOR_UPDATE = 25
    LOB_ERASE = 29
    MISSING_SCN = 34
    ROLLBACK = 36
    XML_DOC_BEGIN = 68
    XML_DOC_WRITE = 70
    XML_DOC_END = 71
    STRING_BEGIN = 91
    STRING_WRITE = 92
    STRING_END = 93
    UNSUPPORTED = 255


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """A table as it stood when a change was made."""

    table: Table
    columns: tuple[Column, ...]
    version: int


@dataclass(frozen=True, slots=True)
class Verbatim:
    """Redo whose text is fixed: DDL, and changes to tables that exist only as noise."""

    sql: str
    owner: str | None = None
    name: str | None = None
    object_id: int = 0
    info: str | None = None
    rowid: str | None = None
    """Without one, the row shows the placeholder."""


@dataclass(frozen=True, slots=True, eq=False)
class Run:
    """Ties together the records of one LOB change."""

    length: int


@dataclass(slots=True, eq=False)
class Record:
    """One entry in the redo, from which LogMiner makes its rows."""

    operation: Operation
    transaction: Transaction
    layout: Layout | None = None
    segment: Segment | None = None
    before: Row | None = None
    after: Row | None = None
    changed: tuple[int, ...] = ()
    """The columns that an update sets, the one that a LOB record writes, or the extended strings in an insert."""
    logged: tuple[int, ...] = ()
    """The columns that identify the row."""
    hides_rowid: bool = False
    is_undo: bool = False
    piece: slice | None = None
    """The part of the value that a LOB record writes or erases."""
    verbatim: Verbatim | None = None
    scn: int = 0
    time: int = 0
    address: int = 0
    """Its place in the thread's redo, from which RS_ID is made."""
    ssn: int = 0
    sequence: int = 1
    """Its place in its transaction. The rows of an array operation share an address, but each has its own of these."""
    run: Run | None = None
    addressed_as: Record | None = None
    """The record whose RS_ID it shows in place of its own."""
    shown_before: Record | None = None
    """The change that this undo record is shown before, although it was written later."""
    in_row_pieces: bool = False
    """It undoes a change to a chained or migrated row, which LogMiner cannot read."""
    lacks_text: bool = False


class Undo(NamedTuple):
    """One row change that a rollback must take back."""

    segment: Segment
    rowid: int
    redo: Record | None
    """The change that an undo row would invert; None if nothing was logged."""


@dataclass(eq=False, slots=True)
class Transaction(TransactionStatus):
    """A transaction with its redo, and with what it needs in order to undo its work."""

    user: str = "SYS"
    thread: int = 1
    container: str | None = None
    session_serial: int = 0
    client_id: str | None = None
    name: str | None = None
    start_scn: int = 0
    start_time: int = 0
    last_scn: int = 0
    records_written: int = 0
    private_redo: list[Record] | None = None
    """Redo that no log holds yet. None once the transaction writes straight to the log."""
    vague_undo: bool = False
    """Its undo rows hide the XID's sequence even if the start was mined."""
    rare_spelling: bool = False
    """Its SQL_REDO takes the less common of the known forms."""
    anomalies: frozenset[Anomaly] = frozenset()
    parent: Transaction | None = None
    """The coordinator's transaction, if this is that of a parallel execution server."""
    children: dict[int, Transaction] = field(default_factory=dict)
    """Those of its parallel execution servers, by server."""
    parallel_tables: set[Table] = field(default_factory=set)
    """The tables that they have changed."""
    undo: list[Undo] = field(default_factory=list)
    tables: set[Table] = field(default_factory=set)
    deferred_checks: list[Callable[[], None]] = field(default_factory=list)

    @property
    def garbles_extended_strings(self) -> bool:
        return self.rare_spelling or Anomaly.UNDOUBLED_QUOTES in self.anomalies


# The author of rows that DDL rewrote: committed before anything else.
BEGINNING = Transaction(Xid(0, 0, 0), commit_scn=0, open=False)
