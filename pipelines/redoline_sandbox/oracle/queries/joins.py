"""FROM and WHERE together: the rows that a query block works on."""

import itertools
from collections.abc import Iterable, Iterator

from sqlglot import exp

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.grammar.trees import Node, only
from redoline_sandbox.oracle.queries.expressions import all_of, condition, conjuncts, value
from redoline_sandbox.oracle.queries.operators import comparable
from redoline_sandbox.oracle.queries.scope import Context, Evaluate, Scope
from redoline_sandbox.oracle.queries.sources import Rows, Source, compile_source
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.types import Row

_MAX_LEVELS = 10_000_000


def compile_from(select: Node, context: Context, parent: Scope | None) -> tuple[Scope, Rows, list[Source]]:
    if not select.args.get("from_"):
        raise OracleError(923, "FROM keyword not found where expected")
    joins = select.args.get("joins") or []
    sources = [compile_source(node.this, context, parent) for node in (select.args["from_"], *joins)]
    outer = any(join.side for join in joins)
    fields = [each._replace(nullable=each.nullable or outer) for source in sources for each in source.fields]
    connect = select.args.get("connect")
    scope = Scope(context, [*fields, Field("LEVEL", types.NUMBER, hidden=True)] if connect else fields, parent)
    where = conjuncts(select.args["where"].this if select.args.get("where") else None)
    test = all_of([condition(node, scope) for node in where])
    keeps_right = any(join.side in ("RIGHT", "FULL") for join in joins)
    rows = sources[0].open(scope, [] if keeps_right or connect else where)
    width = len(sources[0].fields)
    for join, source in zip(joins, sources[1:], strict=True):
        rows = _join(rows, width, source, join, scope, [] if outer else where)
        width += len(source.fields)
    if connect:
        rows = _levels(rows, connect, scope)
    return scope, filtered(rows, test if where else None, scope), sources


def filtered(rows: Rows, test: Evaluate | None, scope: Scope) -> Rows:
    def counted() -> Iterator[Row]:
        number = 1
        for row in rows():
            scope.rownum = number
            if test is None or test(row):
                yield row
                number += 1

    return lambda: counted() if scope.counts_rows else filter(test, rows()) if test else rows()


def _levels(rows: Rows, connect: Node, scope: Scope) -> Rows:
    """CONNECT BY as a row generator."""
    only(connect, "connect")
    test = condition(connect.args["connect"], scope)

    def generate() -> Iterator[Row]:
        roots = list(rows())
        if len(roots) > 1:
            raise not_simulated("CONNECT BY over more than one row")
        for root, level in ((root, level) for root in roots for level in itertools.count(1)):
            scope.rownum = level
            if level > 1 and not test((*root, level)):
                return
            if level > _MAX_LEVELS:
                raise OracleError(30009, "Not enough memory for CONNECT BY operation")
            yield (*root, level)

    return generate


def _join(left: Rows, width: int, source: Source, join: Node, scope: Scope, where: list[Node]) -> Rows:
    only(join, "this", "on", "side", "kind")
    right = source.open(scope, [])
    on = conjuncts(join.args.get("on"))
    test = all_of([condition(node, scope) for node in on])
    pairs = [pair for node in on + where if (pair := _equated(node, scope, width, width + len(source.fields)))]
    no_left, no_right = (None,) * width, (None,) * len(source.fields)

    def rows() -> Iterable[Row]:
        buckets: dict[Row, list[Row]] = {}
        for row in right():
            buckets.setdefault(tuple([key(no_left + row) for _, key in pairs]), []).append(row)
        matched: set[int] = set()
        for row in left():
            key = tuple([key(row) for key, _ in pairs])
            partners = [other for other in buckets.get(key, ()) if test(row + other)]
            matched.update(map(id, partners))
            yield from (row + other for other in partners or [no_right] * (join.side in ("LEFT", "FULL")))
        if join.side in ("RIGHT", "FULL"):
            yield from (no_left + row for bucket in buckets.values() for row in bucket if id(row) not in matched)

    return rows


def _equated(node: Node, scope: Scope, start: int, end: int) -> tuple[Evaluate, Evaluate] | None:
    """If the node equates the rows so far with the joined source, return the key of each."""
    if not isinstance(node, exp.EQ):
        return None
    for first, second in ((node.this, node.expression), (node.expression, node.this)):
        with scope.watching() as left_reads:
            left = value(first, scope)
        with scope.watching() as right_reads:
            right = value(second, scope)
        if all(0 <= at < start for at in left_reads) and all(start <= at < end for at in right_reads):
            left, right = comparable(scope, [left, right])
            return left.evaluate, right.evaluate
    return None
