"""Unique and foreign keys. They are checked when a statement ends, so its rows may collide on the way."""

from collections.abc import Iterator

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.trees import parse_expression
from redoline_sandbox.oracle.queries.expressions import value
from redoline_sandbox.oracle.queries.scope import Evaluate, Scope
from redoline_sandbox.oracle.redo.records import Transaction
from redoline_sandbox.oracle.storage.tables import Constraint, Index, KeyMap, Table, Version
from redoline_sandbox.oracle.storage.transactions import RowLockedError
from redoline_sandbox.oracle.values.types import Row


def holders(table: Table, keys: KeyMap, key: Row, transaction: Transaction | None) -> Iterator[Row]:
    """Return the rows that have this key. Wait for any other transaction that is adding or removing it."""
    for rowid in keys.holders([key]):
        if not (version := table.newest(rowid)):
            continue
        has_key = version.row is not None and keys.key(version.row) == key
        if (
            version.transaction.open
            and version.transaction is not transaction
            and has_key != _had_key(version, keys, key)
        ):
            raise RowLockedError(version.transaction)
        if has_key and version.row:
            yield version.row


def _had_key(newest: Version, keys: KeyMap, key: Row) -> bool:
    version: Version | None = newest
    while version and version.transaction.open:
        version = version.previous
    return bool(version and version.row and keys.key(version.row) == key)


class UniqueKey:
    """Checks that no two rows of a table share a key."""

    def __init__(self, table: Table, name: str, keys: KeyMap, *, deferred: bool = False) -> None:
        self._table, self._name, self.keys, self.deferred = table, name, keys, deferred

    def check(self, row: Row, transaction: Transaction | None) -> None:
        key = self.keys.key(row)
        if len(self.keys.rowids[key]) == 1 or all(part is None for part in key):
            return
        if len(list(holders(self._table, self.keys, key, transaction))) > 1:
            raise OracleError(1, f"unique constraint ({self._table.owner}.{self._name}) violated")


class ForeignKey:
    """Checks that each child row has its parent row."""

    def __init__(self, child: Table, constraint: Constraint) -> None:
        assert constraint.parent
        self.child, self.constraint, self.deferred = child, constraint, constraint.deferred
        self._parent, parent_key = constraint.parent
        self.keys = child.key_map(child.positions(constraint.columns))
        self.parent_keys = self._parent.key_map(self._parent.positions(parent_key.columns))

    def check(self, row: Row, transaction: Transaction | None) -> None:
        key = self.keys.key(row)
        if None in key or any(holders(self._parent, self.parent_keys, key, transaction)):
            return
        if any(holders(self.child, self.keys, key, transaction)):
            raise self._violation(2291, "parent key not found")

    def orphans(self, old_parent: Row, transaction: Transaction | None) -> list[Row]:
        key = self.parent_keys.key(old_parent)
        if None in key or any(holders(self._parent, self.parent_keys, key, transaction)):
            return []
        return list(holders(self.child, self.keys, key, transaction))

    def check_no_orphans(self, old_parent: Row, transaction: Transaction | None) -> None:
        if self.orphans(old_parent, transaction):
            raise self._violation(2292, "child record found")

    def _violation(self, code: int, what: str) -> OracleError:
        return OracleError(code, f"integrity constraint ({self.child.owner}.{self.constraint.name}) violated - {what}")


def index_parts(index: Index, scope: Scope) -> list[Evaluate]:
    """How to compute each part of the index's key. The scope holds the table's fields."""
    texts = [index.expressions[name].default if name in index.expressions else f'"{name}"' for name in index.columns]
    return [value(parse_expression(text or ""), scope).evaluate for text in texts]


def keys_of(table: Table, scope: Scope) -> list[UniqueKey | ForeignKey]:
    enabled = [constraint for constraint in table.constraints if constraint.enabled]
    constrained = [constraint.index for constraint in enabled]

    def keys(index: Index) -> KeyMap:
        if index.function_based:
            return table.computed_key_map(index, index_parts(index, scope))
        return table.key_map(table.positions(index.columns))

    return [
        *(
            UniqueKey(table, each.name, table.key_map(table.positions(each.columns)), deferred=each.deferred)
            for each in enabled
            if each.kind in "PU"
        ),
        *(UniqueKey(table, each.name, keys(each)) for each in table.indexes if each.unique and each not in constrained),
        *(ForeignKey(table, each) for each in enabled if each.kind == "R"),
    ]
