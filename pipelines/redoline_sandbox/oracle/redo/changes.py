"""Which records a row change leaves in the redo."""

from collections.abc import Collection

from redoline_sandbox.oracle.redo.journal import Journal
from redoline_sandbox.oracle.redo.lob_changes import LobChanges
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record, Run, Transaction
from redoline_sandbox.oracle.redo.undo import write_stray_undo
from redoline_sandbox.oracle.settings import Settings
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.tables import Segment, Table
from redoline_sandbox.oracle.values.types import LARGE, Kind, Row

_ARRAY_ROWS = 255
_VALUE_BYTES = 12


def is_mined(table: Table, *, even_with_identity: bool) -> bool:
    """The manual says that LogMiner ignores some tables altogether. Those with a BFILE are seen to be mined."""
    return not table.temporary and not any(
        column.period or (column.identity and not even_with_identity) for column in table.columns
    )


class ChangeLogger:
    """Logs one table's changes at the supplemental logging level in force when it was made."""

    def __init__(self, journal: Journal, table: Table, database_logging: Collection[str], settings: Settings) -> None:
        self._journal = journal
        self._layout = Layout(table, table.columns, table.layout_version)
        self._types = {at: column.type for at, column in enumerate(table.columns) if not column.virtual}
        stored = self._types.items()
        self._scalars = tuple(at for at, of in stored if of.kind not in LARGE and not of.extended)
        self._lobs = LobChanges(self._layout, settings.charset)
        self._texts = tuple(at for at, of in stored if of.kind in (Kind.VARCHAR2, Kind.NVARCHAR2, Kind.RAW))
        self._levels = {*database_logging, *(group.kind for group in table.log_groups)}
        self._always = self._always_logged(table)
        self._conditional = self._conditional_groups(table)
        self._array: list[Record] = []

    def _always_logged(self, table: Table) -> set[int]:
        if "ALL" in self._levels:
            return set(self._scalars)
        logged = {at for group in table.log_groups if group.always for at in table.positions(group.columns)}
        if "PRIMARY KEY" in self._levels or table.index_organized:
            logged.update(self._row_key(table))
        return logged

    def _row_key(self, table: Table) -> tuple[int, ...]:
        """The primary key; else the smallest unique index without NULLs; else every column of bounded size."""
        if (key := table.primary_key) and key.enabled:
            return table.positions(key.columns)
        keys = [key for key in _unique_keys(table) if all(table.columns[at].not_null for at in key)]
        return min(keys, key=len, default=self._scalars)

    def _conditional_groups(self, table: Table) -> list[set[int]]:
        """Columns that are logged together if any of them changes."""
        groups = [table.positions(group.columns) for group in table.log_groups if not group.always]
        if "UNIQUE" in self._levels:
            groups += _unique_keys(table)
        if "FOREIGN KEY" in self._levels:
            groups += [table.positions(each.columns) for each in table.constraints if each.kind == "R"]
        return [set(group) for group in groups]

    def end_statement(self) -> None:
        self._array = []

    def insert(self, transaction: Transaction, segment: Segment, row: Row) -> Record:
        record = Record(Operation.INSERT, transaction, self._layout, segment, None, row)
        if self._lobs.columns:
            return self._write_run(record, self._lobs.insert(record, self._identifying(())))
        self._write_in_array(record, row)
        return record

    def update(
        self, transaction: Transaction, segment: Segment, old: Row, new: Row, assigned: tuple[int, ...]
    ) -> Record:
        """`assigned` has the columns in the statement's order."""
        changed = tuple(sorted(assigned))
        if new[changed[0]] is None and self._sets_only_trailing_nulls(old, new, changed):
            changed = self._scalars
        record = Record(Operation.UPDATE, transaction, self._layout, segment, old, new, changed)
        record.logged = self._identifying(changed)
        if self._lobs.columns:
            return self._write_run(record, self._lobs.update(record, assigned))
        self._journal.write(record, size=self._size(new))
        if transaction.anomalies:
            self._add_anomalies(record)
        return record

    def _sets_only_trailing_nulls(self, old: Row, new: Row, changed: tuple[int, ...]) -> bool:
        """Such columns are not stored, so Oracle has none to update and writes the whole row again."""
        return all(at in self._scalars for at in changed) and all(
            old[at] is None and new[at] is None for at in self._types if at >= changed[0]
        )

    def edit(
        self, transaction: Transaction, segment: Segment, old: Row, new: Row, at: int, edit: Operation, part: slice
    ) -> Record:
        record = Record(Operation.UPDATE, transaction, self._layout, segment, old, new, (at,), self._identifying(()))
        return self._write_run(record, self._lobs.edit(record, edit, part))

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
        logged = self._always.union(changed, *(group for group in self._conditional if not group.isdisjoint(changed)))
        return tuple(at for at in self._scalars if at in logged)

    def _size(self, row: Row) -> int:
        return _VALUE_BYTES * len(row) + sum([len(row[at] or "") for at in self._texts])

    def _write_in_array(self, record: Record, row: Row) -> None:
        """The rows of one statement share an RS_ID and an SSN."""
        array = self._array
        if array and (len(array) == _ARRAY_ROWS or array[0].operation is not record.operation):
            array.clear()
        if array and array[-1].address != self._journal.threads[record.transaction.thread - 1].address:
            array.clear()
        self._journal.write(record, size=self._size(row), beside=array[-1] if array else None)
        array.append(record)
        if record.transaction.anomalies:
            self._add_anomalies(record)

    def _write_run(self, change: Record, records: list[Record]) -> Record:
        """Write the records that stand for `change`, and return the one that a rollback would invert."""
        assert change.after
        # A LONG's pieces follow a row that is whole without them.
        is_run = len(records) > 1 and records[-1].operation is not Operation.LONG_DATA
        run = Run(len(records)) if is_run else None
        for record in records:
            record.run = run
            is_row = record.operation in (Operation.INSERT, Operation.UPDATE)
            written = record.piece.stop - record.piece.start if record.piece else 0
            self._journal.write(record, size=self._size(change.after) if is_row else written)
        if change.transaction.anomalies:
            self._add_anomalies(records[0])
        return records[0] if len(records) == 1 else change

    def _add_anomalies(self, record: Record) -> None:
        """Apply the anomalies that affect only a transaction's first change."""
        transaction = record.transaction
        if any(entry.redo for entry in reversed(transaction.undo)):
            return
        record.lacks_text = Anomaly.EMPTY_SQL in transaction.anomalies
        if Anomaly.STRAY_UNDO in transaction.anomalies:
            write_stray_undo(self._journal, record)


def _unique_keys(table: Table) -> list[tuple[int, ...]]:
    return [table.positions(index.columns) for index in table.indexes if index.unique and not index.function_based]
