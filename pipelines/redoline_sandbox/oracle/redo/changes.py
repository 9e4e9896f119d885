"""Which records a row change leaves in the redo."""

from collections.abc import Collection
from dataclasses import replace

from redoline_sandbox.oracle.redo.journal import Journal
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record
from redoline_sandbox.oracle.storage.tables import Segment, Table
from redoline_sandbox.oracle.storage.transactions import Transaction
from redoline_sandbox.oracle.values.types import LARGE, LOBS, Kind, Row

_INLINE_LOB_BYTES = 3964
_LOB_PIECE = 1000
_ARRAY_ROWS = 255
_VALUE_BYTES = 12


class ChangeLogger:
    """Logs one table's changes at the supplemental logging level in force when it was made."""

    def __init__(self, journal: Journal, table: Table, database_logging: Collection[str]) -> None:
        self._journal = journal
        self._layout = Layout(table, table.columns, table.layout_version)
        stored = [(at, column.type.kind) for at, column in enumerate(table.columns) if not column.virtual]
        self._scalars = tuple(at for at, kind in stored if kind not in LARGE)
        self._lobs = tuple(at for at, kind in stored if kind in LOBS)
        self._xml = tuple(at for at, kind in stored if kind is Kind.XMLTYPE)
        self._texts = tuple(at for at, kind in stored if kind in (Kind.VARCHAR2, Kind.NVARCHAR2, Kind.RAW))
        self._levels = {*database_logging, *(group.kind for group in table.log_groups)}
        self._always = self._always_logged(table)
        self._array: list[Record] = []

    def _always_logged(self, table: Table) -> set[int]:
        if "ALL" in self._levels:
            return set(self._scalars)
        logged = {at for group in table.log_groups if group.always for at in table.positions(group.columns)}
        if "PRIMARY KEY" in self._levels or table.index_organized:
            logged.update(self._row_key(table))
        return logged

    def _row_key(self, table: Table) -> tuple[int, ...]:
        if (key := table.primary_key) and key.enabled:
            return table.positions(key.columns)
        for index in table.indexes:
            if index.unique and not index.function_based:
                positions = table.positions(index.columns)
                if all(table.columns[at].not_null for at in positions):
                    return positions
        return self._scalars

    def end_statement(self) -> None:
        self._array = []

    def insert(self, transaction: Transaction, segment: Segment, row: Row) -> Record:
        record = Record(Operation.INSERT, transaction, self._layout, segment, None, row)
        if not self._lobs and not self._xml:
            self._write_in_array(record, row)
            return record
        record.hides_rowid = True
        self._journal.write(record, size=self._size(row))
        small = tuple(at for at in self._lobs if not self._is_large(row, at))
        follow_up = replace(record, operation=Operation.UPDATE, before=row, logged=self._identifying(()))
        self._write_large_values(follow_up, [at for at in self._lobs + self._xml if at not in small])
        if small:
            self._journal.write(replace(follow_up, changed=small, hides_rowid=False))
        return record

    def update(
        self, transaction: Transaction, segment: Segment, old: Row, new: Row, changed: tuple[int, ...]
    ) -> Record:
        record = Record(Operation.UPDATE, transaction, self._layout, segment, old, new, changed)
        record.logged = self._identifying(changed)
        large = [
            at for at in changed if (at in self._lobs and self._is_large(new, at)) or (at in self._xml and new[at])
        ]
        if not large:
            self._journal.write(record, size=self._size(new))
            return record
        # The UPDATE row only resets a large value's locator, and is left out if it has nothing else to say.
        if len(large) < len(changed) or any(old[at] is None for at in large):
            emptied = tuple(value[:0] if at in large else value for at, value in enumerate(new))
            self._journal.write(replace(record, after=emptied, hides_rowid=True), size=self._size(new))
        self._write_large_values(replace(record, before=new, hides_rowid=True), large, trim=True)
        return record

    def delete(self, transaction: Transaction, segment: Segment, row: Row) -> Record:
        key_only = transaction.rare_spelling and "PRIMARY KEY" in self._levels
        logged = self._identifying(()) if key_only else self._scalars
        record = Record(Operation.DELETE, transaction, self._layout, segment, row, None, (), logged)
        self._write_in_array(record, row)
        return record

    def lock(self, transaction: Transaction, segment: Segment, row: Row) -> None:
        self._journal.write(Record(Operation.SELECT_FOR_UPDATE, transaction, self._layout, segment, row, row))

    def _identifying(self, changed: tuple[int, ...]) -> tuple[int, ...]:
        if "ALL" in self._levels:
            return self._scalars
        return tuple(at for at in self._scalars if at in self._always or at in changed)

    def _size(self, row: Row) -> int:
        return _VALUE_BYTES * len(row) + sum([len(row[at] or "") for at in self._texts])

    def _write_in_array(self, record: Record, row: Row) -> None:
        """The rows of one statement share an RS_ID. Inserts count up in SSN; deletes do not."""
        array = self._array
        if array and (len(array) == _ARRAY_ROWS or array[0].operation is not record.operation):
            array.clear()
        if array and array[-1].address != self._journal.threads[record.transaction.thread - 1].address:
            array.clear()
        record.ssn = len(array) if record.operation is Operation.INSERT else 0
        self._journal.write(record, size=self._size(row), beside=array[-1] if array else None)
        array.append(record)

    def _is_large(self, row: Row, at: int) -> bool:
        return len(row[at] or "") * (2 if isinstance(row[at], str) else 1) > _INLINE_LOB_BYTES

    def _write_large_values(self, template: Record, positions: list[int], *, trim: bool = False) -> None:
        assert template.after
        for at in positions:
            if not (value := template.after[at]):
                continue
            xml = at in self._xml
            opening = replace(
                template, operation=Operation.XML_DOC_BEGIN if xml else Operation.SEL_LOB_LOCATOR, changed=(at,)
            )
            self._journal.write(opening)
            for start in range(0, len(value), _LOB_PIECE):
                operation = Operation.XML_DOC_WRITE if xml else Operation.LOB_WRITE
                self._journal.write(
                    replace(opening, operation=operation, piece=slice(start, start + _LOB_PIECE)), size=_LOB_PIECE
                )
            if xml or trim:
                self._journal.write(replace(opening, operation=Operation.XML_DOC_END if xml else Operation.LOB_TRIM))


_INVERSES = {Operation.INSERT: Operation.DELETE, Operation.DELETE: Operation.INSERT, Operation.UPDATE: Operation.UPDATE}


def undo_record(change: Record) -> Record:
    """The inverse change, with the real ROWID and no key. One undoes all the records of a row's LOBs."""
    assert change.layout
    table = change.layout.table
    # An index-organized row has no address, so only its key can say which row is meant.
    key = table.positions(table.primary_key.columns) if table.index_organized and table.primary_key else ()
    operation = _INVERSES[change.operation]
    return Record(
        operation,
        change.transaction,
        change.layout,
        change.segment,
        change.after,
        change.before,
        change.changed,
        key,
        is_undo=True,
    )
