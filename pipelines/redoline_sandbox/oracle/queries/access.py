"""Reading a table: by ROWID or by unique key where the conditions allow, else in full.

An access path may return too many rows, since the conditions are applied afterwards anyway.
"""

import itertools
from collections.abc import Callable, Iterable

from sqlglot import exp

from redoline_sandbox.oracle.grammar.trees import Node
from redoline_sandbox.oracle.queries.expressions import members, value
from redoline_sandbox.oracle.queries.operators import comparable
from redoline_sandbox.oracle.queries.scope import Evaluate, Scope
from redoline_sandbox.oracle.redo.records import Transaction
from redoline_sandbox.oracle.storage.tables import Table
from redoline_sandbox.oracle.values.types import Row

Access = Callable[[Transaction | None, int], Iterable[Row]]
# Some columns, and the rows of values that they may take.
_Choice = tuple[tuple[int, ...], list[list[Evaluate]]]


def access_path(table: Table, scope: Scope, conditions: list[Node]) -> Access:
    """Choose how to read the table, given the conditions. The table's fields must come first in the scope."""
    choices = [choice for node in conditions if (choice := _choice(node, scope))]
    rowid = len(table.columns)
    if keys := _keys((rowid,), choices):
        return lambda reader, scn: table.fetch(sorted({key for (key,) in keys() if key is not None}), reader, scn)
    for index in table.indexes:
        if index.unique and not index.function_based and (found := _keys(table.positions(index.columns), choices)):
            key_map, wanted = table.key_map(table.positions(index.columns)), found
            return lambda reader, scn: table.fetch(key_map.holders(wanted()), reader, scn)
    lows, highs = _rowid_bounds(rowid, scope, conditions)

    def scan(reader: Transaction | None, scn: int) -> Iterable[Row]:
        low = max((bound(()) or 0 for bound in lows), default=0)
        return table.scan(reader, scn, low, min((bound(()) or 0 for bound in highs), default=None))

    return scan


def values_at(position: int, scope: Scope, conditions: list[Node]) -> Callable[[], list[Row]] | None:
    """Return the values that the conditions allow for a column, if they list them."""
    return _keys((position,), [choice for node in conditions if (choice := _choice(node, scope))])


def _against_column(column: Node, others: list[Node], scope: Scope) -> tuple[int, list[Evaluate]] | None:
    """Succeeds if the others need no row, and are compared with the column just as it is stored."""
    position = scope.find(column.table, column.name) if isinstance(column, exp.Column) else None
    if position is None or scope.fields[position].derive:
        return None
    with scope.watching() as read:
        operands = [value(other, scope) for other in others]
    stored = scope.read(position)
    compared, *converted = comparable(scope, [stored, *operands])
    return (position, [each.evaluate for each in converted]) if compared is stored and not read else None


def _choice(node: Node, scope: Scope) -> _Choice | None:
    if isinstance(node, exp.EQ):
        found = _against_column(node.this, [node.expression], scope) or _against_column(
            node.expression, [node.this], scope
        )
        return ((found[0],), [found[1]]) if found else None
    if isinstance(node, exp.In) and node.expressions and not node.args.get("negate"):
        columns = zip(members(node.this), *map(members, node.expressions), strict=True)
        each = [_against_column(column, list(others), scope) for column, *others in columns]
        if len(usable := [found for found in each if found]) == len(each):
            rows = zip(*(values for _, values in usable), strict=True)
            return tuple(position for position, _ in usable), [list(row) for row in rows]
    return None


def _keys(wanted: tuple[int, ...], choices: list[_Choice]) -> Callable[[], list[Row]] | None:
    used = {positions: rows for positions, rows in choices if set(positions) <= set(wanted)}
    covered = [position for positions in used for position in positions]
    if set(covered) != set(wanted):
        return None
    order = [covered.index(position) for position in wanted]
    combinations = [list(itertools.chain(*parts)) for parts in itertools.product(*used.values())]
    return lambda: [tuple([parts[at](()) for at in order]) for parts in combinations]


def _rowid_bounds(rowid: int, scope: Scope, conditions: list[Node]) -> tuple[list[Evaluate], list[Evaluate]]:
    def bounds(kinds: tuple[type[exp.Expression], ...], side: str) -> list[Evaluate]:
        candidates = [
            (node.this, node.args.get(side, node.args.get("expression")))
            for node in conditions
            if isinstance(node, kinds)
        ]
        found = [_against_column(column, [bound], scope) for column, bound in candidates]
        return [each[1][0] for each in found if each and each[0] == rowid]

    return bounds((exp.GT, exp.GTE, exp.Between), "low"), bounds((exp.LT, exp.LTE, exp.Between), "high")
