"""Changing a table's rows: defaults, constraints, locks, versions and redo."""

import bisect
import functools
from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.trees import parse_condition, parse_expression
from redoline_sandbox.oracle.queries import parallel
from redoline_sandbox.oracle.queries.constraints import ForeignKey, keys_of
from redoline_sandbox.oracle.queries.expressions import condition, value
from redoline_sandbox.oracle.queries.scope import Context, Evaluate, Expr, Scope, constant, strict
from redoline_sandbox.oracle.queries.sources import table_fields
from redoline_sandbox.oracle.redo.changes import ChangeLogger, is_mined
from redoline_sandbox.oracle.redo.records import Operation, Record, Transaction, Undo
from redoline_sandbox.oracle.storage.tables import Column, Index, Segment, Table, Version
from redoline_sandbox.oracle.storage.transactions import RowLockedError
from redoline_sandbox.oracle.values import datetimes, types
from redoline_sandbox.oracle.values.conversions import fitter
from redoline_sandbox.oracle.values.types import Row


def _label(table: Table, column: Column) -> str:
    return f'"{table.owner}"."{table.name}"."{column.name}"'


def assignable(table: Table, column: Column, expr: Expr, scope: Scope) -> Evaluate:
    converted, fit = scope.coerce(expr, column.type), fitter(column.type, _label(table, column), scope.settings.charset)
    return strict(column.type, fit, converted).evaluate if fit else converted.evaluate


def default_of(table: Table, column: Column, context: Context) -> Evaluate:
    """Compile a column's default. The result reads its row argument only for a virtual column."""
    scope = Scope(context, table_fields(table, table.name) if column.virtual else ())
    if sequence := column.identity:
        return assignable(table, column, Expr(types.NUMBER, lambda row: sequence.next_value()), scope)
    expr = value(parse_expression(column.default), scope) if column.default else constant(types.NULL, None)
    return assignable(table, column, expr, scope)


class RowWriter:
    """Inserts, updates and deletes one table's rows for a statement, and logs their redo."""

    def __init__(self, table: Table, context: Context, *, direct_path: bool = False) -> None:
        self.table, self._context, self._session = table, context, context.session
        database, scope = self._session.database, Scope(context, table_fields(table, table.name))
        self._logger = ChangeLogger(database.journal, table, database.logging_levels, database.settings)
        self._mined = is_mined(table, even_with_identity=database.mines_identity_tables)
        self._is_direct_path = direct_path
        self.degree = 1
        """How many parallel execution servers share the rows."""
        self._last_author: Transaction | None = None
        columns = list(enumerate(table.columns))
        self._computed = [(at, default_of(table, column, context)) for at, column in columns if column.virtual]
        self._on_null = [(at, default_of(table, column, context)) for at, column in columns if column.default_on_null]
        key = table.primary_key.columns if table.primary_key and table.primary_key.enabled else ()
        self._required = [at for at, column in columns if column.not_null or column.name in key]
        self._checks = [
            (each.name, condition(parse_condition(each.condition), scope))
            for each in table.constraints
            if each.condition and each.enabled
        ]
        self._keys = keys_of(table, scope)
        self._unusable = [index for index in table.indexes if index.unique and not index.usable]
        self._children = [ForeignKey(child, each) for child, each in database.references_to(table) if each.enabled]
        self._pending: list[tuple[Callable[[Row, Transaction | None], None], Row, bool]] = []
        self._deleted: list[Row] = []
        self.written: list[Row] = []

    def begin_statement(self) -> None:
        if self.degree > 1:
            parallel.require_unchanged(self._session, self.table)
        self._pending, self._deleted, self.written = [], [], []
        self._logger.end_statement()

    def end_statement(self) -> None:
        transaction = self._session.transaction
        for child in self._children if self._deleted else ():
            if child.constraint.on_delete != "NO ACTION":
                self._cascade(child, [row for old in self._deleted for row in child.orphans(old, transaction)])
        for check, row, deferred in self._pending:
            if deferred and transaction:
                transaction.deferred_checks.append(functools.partial(check, row, transaction))
            else:
                check(row, transaction)
        if self.degree > 1 and transaction and self.written:
            transaction.parallel_tables.add(self.table)

    def _author(self, transaction: Transaction, row: Row) -> Transaction:
        """Return the transaction in whose name a change to the row is logged."""
        if self.degree < 2:
            return transaction
        author = parallel.server_transaction(self._session, transaction, row[-1] % self.degree)
        if author is not self._last_author:  # one server does a whole array operation
            self._logger.end_statement()
            self._last_author = author
        return author

    def _cascade(self, key: ForeignKey, orphans: list[Row]) -> None:
        if not orphans:
            return
        writer = RowWriter(key.child, self._context)
        for row in orphans:
            if key.constraint.on_delete == "CASCADE":
                writer.delete(row)
            else:
                writer.update(row, dict.fromkeys(key.keys.positions))
        writer.end_statement()

    def insert(self, values: list[Any]) -> None:
        self._require_usable(self._unusable)
        for at, default in self._on_null:
            if values[at] is None:
                values[at] = default(())
        self._complete(values, 1400, "cannot insert NULL into ({})")
        segment = self._segment_for(values)
        transaction = self._session.writing_transaction(self.table)
        row = (*values, segment.allocate())
        if self._is_direct_path and not self._session.database.logs_direct_loads(segment):
            self._session.database.note_unlogged_write()
            self._push(transaction, segment, row[-1], row, None)
        else:
            redo = self._logger.insert(self._author(transaction, row), segment, row) if self._mined else None
            self._push(transaction, segment, row[-1], row, redo)
        for keys in self.table.key_maps.values():
            keys.add(row)
        self._pending += [(key.check, row, key.deferred) for key in self._keys]
        self.written.append(row)

    def update(self, old: Row, changes: dict[int, Any]) -> None:
        if self._unusable:
            names = {self.table.columns[at].name for at in changes}
            self._require_usable([each for each in self._unusable if each.function_based or names & set(each.columns)])
        values = [changes.get(at, each) for at, each in enumerate(old[:-1])]
        self._complete(values, 1407, "cannot update ({}) to NULL")
        segment, transaction = self._lock(old)
        new = (*values, old[-1])
        if self._segment_for(values) is not segment:
            if not self.table.row_movement:
                raise OracleError(14402, "updating partition key column would cause a partition change")
            self._remove(transaction, segment, old)
            self.insert(values)
        else:
            redo = (
                self._logger.update(self._author(transaction, old), segment, old, new, tuple(changes))
                if self._mined
                else None
            )
            self._push(transaction, segment, old[-1], new, redo)
            for keys in self.table.key_maps.values():
                if keys.key(new) != keys.key(old):
                    keys.add(new)
            self._pending += [
                (key.check, new, key.deferred) for key in self._keys if key.keys.key(new) != key.keys.key(old)
            ]
            self.written.append(new)
        self._pending += [(child.check_no_orphans, old, child.deferred) for child in self._children]

    def delete(self, old: Row) -> None:
        self._require_usable(self._unusable)
        segment, transaction = self._lock(old)
        self._remove(transaction, segment, old)
        self._pending += [(child.check_no_orphans, old, child.deferred) for child in self._children]
        self._deleted.append(old)
        self.written.append(old)

    def edit_lob(self, old: Row, at: int, content: Any, edit: Operation, part: slice) -> None:
        segment, transaction = self._lock(old)
        new = (*old[:at], content, *old[at + 1 :])
        redo = self._logger.edit(transaction, segment, old, new, at, edit, part) if self._mined else None
        self._push(transaction, segment, old[-1], new, redo)

    def relocate(self, row: Row) -> None:
        """Give a row the next free ROWID. Redo shows a delete and an insert."""
        segment, transaction = self._lock(row)
        self._remove(transaction, segment, row)
        self.insert(list(row[:-1]))

    def _require_usable(self, unusable: list[Index]) -> None:
        if unusable:
            name = f"{unusable[0].owner}.{unusable[0].name}"
            raise OracleError(1502, f"index '{name}' or partition of such index is in unusable state")

    def lock(self, row: Row) -> None:
        segment, transaction = self._lock(row)
        if self._mined:
            self._logger.lock(transaction, segment, row)
        self._push(transaction, segment, row[-1], row, None)

    def _lock(self, row: Row) -> tuple[Segment, Transaction]:
        segment, newest = self.table.segment_of(row[-1]), self.table.newest(row[-1])
        assert segment
        assert newest
        if newest.transaction.open and newest.transaction is not self._session.transaction:
            raise RowLockedError(newest.transaction)
        if newest.transaction.commit_scn > self._session.snapshot_scn and not newest.transaction.open:
            raise OracleError(8177, "can't serialize access for this transaction")
        return segment, self._session.writing_transaction(self.table)

    def _remove(self, transaction: Transaction, segment: Segment, old: Row) -> None:
        redo = self._logger.delete(self._author(transaction, old), segment, old) if self._mined else None
        self._push(transaction, segment, old[-1], None, redo)

    def _push(
        self, transaction: Transaction, segment: Segment, rowid: int, row: Row | None, redo: Record | None
    ) -> None:
        segment.versions[rowid] = Version(row, transaction, segment.versions.get(rowid))
        transaction.undo.append(Undo(segment, rowid, redo))

    def _complete(self, values: list[Any], null_code: int, null_message: str) -> None:
        for at, compute in self._computed:
            values[at] = compute(tuple(values))
        for at in self._required:
            if values[at] is None:
                raise OracleError(null_code, null_message.format(_label(self.table, self.table.columns[at])))
        for name, test in self._checks:
            if test(tuple(values)) is False:
                raise OracleError(2290, f"check constraint ({self.table.owner}.{name}) violated")

    def _segment_for(self, values: list[Any]) -> Segment:
        table = self.table
        if not table.partitioning:
            return table.segments[0]
        key = values[table.position(table.partitioning.column)]
        if segment := table.partition_for(key):
            return segment
        if not table.partitioning.interval or key is None:
            raise OracleError(14400, "inserted partition key does not map to any partition")
        return self._new_interval_partition(key, table.partitioning.interval)

    def _new_interval_partition(self, key: Any, interval: str) -> Segment:
        segments, step = self.table.segments, value(parse_expression(interval), Scope(self._context))
        size, in_months = step.evaluate(()), step.type.kind is types.Kind.INTERVAL_YM
        floor = bound = max(each.bound for each in segments if each.floor is None)
        while bound <= key:
            floor, bound = bound, datetimes.add_months(bound, size, clamp=True) if in_months else bound + size
        segment = self._session.database.new_segment("", bound)
        segment.floor, segment.logging = floor, self.table.logging
        bisect.insort(segments, segment, key=lambda each: each.bound)
        return segment
