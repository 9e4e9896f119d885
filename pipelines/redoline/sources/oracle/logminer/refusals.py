"""The errors for committed redo that cannot be applied. None is skipped: its table must recover, or apply DDL first."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import lenient_text
from redoline.core.changes import Ints, Operation
from redoline.core.errors import (
    MisfitRedoError,
    ReloadNeededError,
    TableError,
    UnknownDdlError,
    UnreadableRedoError,
)
from redoline.core.rowids import are_real
from redoline.core.table import Table
from redoline.sources.oracle.logminer.ddl import actions_of
from redoline.sources.oracle.logminer.decode import DecodedStatements, are_parsed

_ROW_CHANGES = (Operation.INSERT, Operation.DELETE, Operation.UPDATE)
# The statement is valid, or it gives its columns by number or is part of a large value.
_VALID, NOT_EXECUTABLE = 0, 2


def is_row_change(rows: pa.RecordBatch) -> pa.Array:
    """Tell which rows are plain inserts, updates and deletes of a known row."""
    is_change = np.isin(rows["operation"].to_numpy(), _ROW_CHANGES)
    return pc.and_(is_change & np.isin(rows["status"].to_numpy(), (_VALID, NOT_EXECUTABLE)), are_real(rows["rowid"]))


def unknown_ddl(table: Table, rows: pa.RecordBatch) -> TableError | None:
    return UnknownDdlError(table.name) if any(map(actions_of, lenient_text(rows["sql"]))) else None


def odd_rows(table: Table, rows: pa.RecordBatch) -> TableError:
    """Return the error for rows that are not plain inserts, updates or deletes."""
    operation, status = rows["operation"][0].as_py(), rows["status"][0].as_py()
    if operation not in _ROW_CHANGES:
        return _unreadable(table, rows, f"has operation code {operation}")
    return _unreadable(table, rows, "has no ROWID" if status in (_VALID, NOT_EXECUTABLE) else f"has status {status}")


def unknown_layout(table: Table, scn: int) -> TableError:
    return ReloadNeededError(
        f"{table.name}: LogMiner cannot name the columns of the change at SCN {scn}, and no saved layout is sure."
    )


def unmatched_undo(table: Table, rows: pa.RecordBatch) -> TableError:
    return _unreadable(table, rows, "is an undo whose change is not certain")


def decoded(table: Table, rows: pa.RecordBatch) -> DecodedStatements:
    """Raise unless every row's statement can be read."""
    try:
        statements = DecodedStatements(table, rows["shape"], rows["literals"])
    except MisfitRedoError as error:
        unparsed = rows.filter(~are_parsed(table, rows["shape"], rows["literals"]))
        if unparsed["shape"].dictionary_decode().unique().to_pylist() == [""]:  # no DDL can explain an empty statement
            raise _unreadable(table, unparsed, "has no text") from None
        error.commit_scns = _commit_scns(unparsed)
        raise
    if (is_unknown := statements.have_unknown_values()).any():
        raise _unreadable(table, rows.filter(is_unknown), "spells a value in a way that is not known")
    return statements


def combined(earlier: TableError | None, later: TableError) -> TableError:
    """Return the error to report for a table that has met both of these in one window."""
    if not isinstance(earlier, UnreadableRedoError):
        return later if earlier is None or isinstance(later, UnknownDdlError) else earlier
    if not isinstance(later, UnreadableRedoError):  # the later error is about DDL, which may explain the earlier one
        return later
    earlier.commit_scns |= later.commit_scns
    return earlier


def ranges_of(unreadable_scns: Collection[int], all_scns: Ints) -> tuple[tuple[int, int], ...]:
    """Join a table's unreadable commit SCNs into ranges that hold none of its readable ones."""
    unreadable = np.sort(np.fromiter(unreadable_scns, np.int64))
    readable_before = np.searchsorted(np.setdiff1d(all_scns, unreadable), unreadable)
    runs = np.split(unreadable, np.flatnonzero(np.diff(readable_before)) + 1)
    return tuple((int(run[0]) - 1, int(run[-1])) for run in runs if len(run))


def _unreadable(table: Table, rows: pa.RecordBatch, how: str) -> TableError:
    error = UnreadableRedoError(
        f"{table.name}: LogMiner's row at SCN {rows['scn'][0]} {how}.", remedy="Run `redoline reload` for this table."
    )
    error.commit_scns = _commit_scns(rows)
    return error


def _commit_scns(rows: pa.RecordBatch) -> frozenset[int]:
    return frozenset(rows["commit_scn"].unique().to_pylist())
