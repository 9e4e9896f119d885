"""GROUP BY, aggregates, window functions and sorting."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlglot import exp

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.grammar.trees import Node, call_name, only
from redoline_sandbox.oracle.queries.expressions import AGGREGATES, value
from redoline_sandbox.oracle.queries.operators import add, comparable, divide, numeric
from redoline_sandbox.oracle.queries.scope import Evaluate, Expr, Scope
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.types import DataType, Row

Reducer = Callable[[list[Row]], Any]

# They must fit a block of 8 KB, and a NUMBER takes up to 22 bytes.
_MOST_AGGREGATES = 8192 // 22


def sort_key(scope: Scope, operand: Expr) -> Evaluate:
    return comparable(scope, [operand])[0].evaluate


def sort(items: list[Any], orderings: Sequence[tuple[Callable[[Any], Any], Node]]) -> None:
    """Sort by each key as its ORDER BY item says."""
    for key, ordered in reversed(orderings):
        descending = bool(ordered.args.get("desc"))
        keyed = [(key(item), item) for item in items]
        nulls = [item for found, item in keyed if found is None]
        rest = sorted((pair for pair in keyed if pair[0] is not None), key=lambda pair: pair[0], reverse=descending)
        values = [item for _, item in rest]
        items[:] = nulls + values if ordered.args.get("nulls_first") else values + nulls


def has_aggregate(nodes: Iterable[Node]) -> bool:
    return any(
        call_name(each) in AGGREGATES and not isinstance(each.parent, exp.Window)
        for node in nodes
        for each in node.walk(prune=lambda inner: isinstance(inner, exp.Query))
    )


def _aggregate(node: Node, scope: Scope) -> tuple[DataType, Reducer]:
    if len(node.expressions) != 1:
        raise OracleError(909, "invalid number of arguments")
    name, (argument,) = node.name, node.expressions
    if isinstance(argument, exp.Star):
        return types.NUMBER, len
    distinct = isinstance(argument, exp.Distinct)
    operand = value(argument.expressions[0] if distinct else argument, scope)
    sort_key(scope, operand)
    result = types.NUMBER if name == "COUNT" or operand.type.kind in types.DECIMALS else operand.type
    if name in ("SUM", "AVG"):
        result, (operand,) = numeric(scope, operand)
    exact = result.kind in types.DECIMALS

    def reduce(rows: list[Row]) -> Any:
        found = [each for each in map(operand.evaluate, rows) if each is not None]
        found = list(set(found)) if distinct else found
        if name == "COUNT" or not found:
            return len(found) if name == "COUNT" else None
        if name in ("MIN", "MAX"):
            return (min if name == "MIN" else max)(found, key=lambda it: (it != it, it))  # NaN is the greatest
        total = functools.reduce(add, found) if exact else sum(found)
        return total if name == "SUM" else divide(total, len(found)) if exact else total / len(found)

    return result, reduce


class Grouping:
    """Turns each group into its first row, followed by the list of its aggregates."""

    def __init__(self, scope: Scope, keys: list[Node]) -> None:
        self._scope, self._nodes = scope, keys
        self._keys = [sort_key(scope, value(key, scope)) for key in keys]
        self._columns = {scope.find(key.table, key.name) for key in keys if isinstance(key, exp.Column)}
        self._reducers: list[Reducer] = []

    def claim(self, node: Node) -> Expr | None:
        scope = self._scope
        if isinstance(node, exp.Column) and (position := scope.find(node.table, node.name)) is not None:
            self.require_grouped(position)
        if call_name(node) not in AGGREGATES and node not in self._nodes:
            return None
        intercept, scope.intercept = scope.intercept, None
        try:
            if node in self._nodes:
                return value(node, scope)
            result, reducer = _aggregate(node, scope)
        finally:
            scope.intercept = intercept
        index = len(self._reducers)
        if index >= _MOST_AGGREGATES:
            raise OracleError(1467, "sort key too long")
        self._reducers.append(reducer)
        return Expr(result, lambda row: row[-1][index])

    def require_grouped(self, position: int) -> None:
        if position not in self._columns:
            if self._nodes:
                raise OracleError(979, "not a GROUP BY expression")
            raise OracleError(937, "not a single-group group function")

    def apply(self, rows: Iterable[Row]) -> list[Row]:
        groups: dict[Row, list[Row]] = {} if self._keys else {(): list(rows)}
        for row in rows if self._keys else ():
            groups.setdefault(tuple([key(row) for key in self._keys]), []).append(row)
        return [
            (*(group[0] if group else ()), [reduce(group) for reduce in self._reducers]) for group in groups.values()
        ]


class Windows:
    """ROW_NUMBER, NTILE, and aggregates over a whole partition."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._passes: list[Callable[[list[Row]], None]] = []

    def claim(self, node: Node) -> Expr | None:
        if not isinstance(node, exp.Window):
            return None
        only(node, "this", "partition_by", "order", "over")
        scope, order = self._scope, node.args.get("order")
        keys = [sort_key(scope, value(key, scope)) for key in node.args.get("partition_by") or ()]
        orderings = [(sort_key(scope, value(each.this, scope)), each) for each in (order.expressions if order else ())]
        result, compute = self._function(node.this, ordered=bool(order))
        results: dict[int, Any] = {}

        def run(rows: list[Row]) -> None:
            partitions: dict[Row, list[Row]] = {}
            for row in rows:
                partitions.setdefault(tuple([key(row) for key in keys]), []).append(row)
            results.clear()
            for partition in partitions.values():
                sort(partition, orderings)
                results.update(zip(map(id, partition), compute(partition), strict=True))

        self._passes.append(run)
        return Expr(result, lambda row: results[id(row)])

    def _function(self, node: Node, *, ordered: bool) -> tuple[DataType, Callable[[list[Row]], Iterable[Any]]]:
        name = call_name(node)
        if name == "ROW_NUMBER" and ordered:
            return types.NUMBER, lambda rows: range(1, len(rows) + 1)
        if name == "NTILE" and ordered:
            count = value(node.expressions[0], self._scope).evaluate
            return types.NUMBER, lambda rows: _tiles(len(rows), count(rows[0]))
        if name in AGGREGATES and not ordered:
            result, reduce = _aggregate(node, self._scope)
            return result, lambda rows: [reduce(rows)] * len(rows)
        raise not_simulated(f"this use of the window function {name}")

    def apply(self, rows: Iterable[Row]) -> Iterable[Row]:
        if not self._passes:
            return rows
        # Results are keyed by the row's identity, so equal rows must be separate objects.
        copies = [(*row,) for row in rows]
        for run in self._passes:
            run(copies)
        return copies


def _tiles(rows: int, tiles: int) -> list[int]:
    size, extra = divmod(rows, tiles)
    return [tile + 1 for tile in range(min(tiles, rows)) for _ in range(size + (tile < extra))]
