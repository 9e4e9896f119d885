"""The records that a rollback writes."""

from redoline_sandbox.oracle.redo.journal import Journal
from redoline_sandbox.oracle.redo.pieces import acts_as_lob
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.tables import BLOCK_BYTES, ROWS_PER_BLOCK, Version
from redoline_sandbox.oracle.values.types import Kind, Row

_INVERSES = {Operation.INSERT: Operation.DELETE, Operation.DELETE: Operation.INSERT, Operation.UPDATE: Operation.UPDATE}
_COLUMNS_PER_PIECE = 255
# PCTFREE keeps a tenth of each block for its rows to grow into.
_ROOM_TO_GROW = BLOCK_BYTES // 10
_LOCATOR_BYTES = 40
_SCALAR_BYTES = 7


def write_undo(journal: Journal, change: Record) -> None:
    """Log that a change was taken back. The row's earlier version must be in place again."""
    assert change.segment
    undo, transaction = _inverse(change), change.transaction
    restored = change.segment.versions.get((change.after or change.before or (0,))[-1])
    undo.in_row_pieces = _is_in_pieces(change, restored)
    # Oracle was seen to log an undo early only where it could not be mistaken for that of an older change.
    is_early = (
        Anomaly.EARLY_UNDO in transaction.anomalies
        and change.scn == transaction.last_scn
        and not undo.in_row_pieces
        and not (restored and restored.transaction is transaction)
    )
    if not is_early:
        journal.write(undo)
        return
    # Rows come in SCN order, so the two can change places only if they share one. The undo keeps its own RS_ID.
    undo.shown_before = change
    journal.write(undo, beside=change)
    thread = journal.threads[transaction.thread - 1]
    thread.address += 1
    undo.address = thread.address


def write_stray_undo(journal: Journal, change: Record) -> None:
    """Log the undo of an insert that was never logged, for a slot beside the changed row that no row ever holds."""
    row = change.after or change.before
    assert row
    assert change.layout
    if not change.layout.table.index_organized:
        absent = (*row[:-1], row[-1] + ROWS_PER_BLOCK)
        insert = Record(Operation.INSERT, change.transaction, change.layout, change.segment, None, absent)
        journal.write(_inverse(insert))


def _inverse(change: Record) -> Record:
    """The inverse change, with the real ROWID and no key. One undoes all the records of a row's LOBs."""
    assert change.layout
    table = change.layout.table
    # An index-organized row has no address, so only its key can say which row is meant.
    key = table.positions(table.primary_key.columns) if table.index_organized and table.primary_key else ()
    return Record(
        _INVERSES[change.operation],
        change.transaction,
        change.layout,
        change.segment,
        change.after,
        change.before,
        change.changed,
        key,
        is_undo=True,
    )


def _is_in_pieces(change: Record, older: Version | None) -> bool:
    """Whether the row is chained, or has migrated because it outgrew its block after its insert."""
    assert change.layout
    stored = [_stored_sizes(change.layout, row) for row in (change.before, change.after) if row]
    size = max(map(sum, stored))
    if size > BLOCK_BYTES or max(map(len, stored)) > _COLUMNS_PER_PIECE:
        return True
    if size <= _ROOM_TO_GROW or not change.before or change.layout.table.index_organized:
        return False
    inserted = change.before
    while older and older.row:
        inserted, older = older.row, older.previous
    return size - sum(_stored_sizes(change.layout, inserted)) > _ROOM_TO_GROW


def _stored_sizes(layout: Layout, row: Row) -> list[int]:
    """Roughly the bytes of each column. Trailing NULLs are not stored."""
    sizes = []
    for column, value in zip(layout.columns, row, strict=False):
        if column.virtual:
            continue
        if value is None:
            sizes.append(0)
        elif acts_as_lob(column.type) or column.type.kind in (Kind.XMLTYPE, Kind.JSON):
            sizes.append(_LOCATOR_BYTES)
        elif isinstance(value, str):
            sizes.append(len(value.encode(errors="replace")))
        else:
            sizes.append(len(value) if isinstance(value, bytes) else _SCALAR_BYTES)
    while sizes and not sizes[-1]:
        sizes.pop()
    return sizes
