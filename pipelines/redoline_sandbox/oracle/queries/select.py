"""Query blocks and set operations."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from sqlglot import exp

from redoline_sandbox.oracle.errors import OracleError, invalid_identifier
from redoline_sandbox.oracle.grammar.trees import Node, generated_name, only
from redoline_sandbox.oracle.queries.expressions import condition, value
from redoline_sandbox.oracle.queries.grouping import Grouping, Windows, has_aggregate, sort, sort_key
from redoline_sandbox.oracle.queries.joins import compile_from
from redoline_sandbox.oracle.queries.operators import common_type
from redoline_sandbox.oracle.queries.scope import Context, Evaluate, Expr, Frame, Relation, Scope
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.types import Row

_ORDER_AND_LIMIT = ("with_", "order", "limit", "offset")


def compile_query(node: Node, context: Context, parent: Scope | None = None) -> Relation:
    if isinstance(node, exp.Subquery | exp.Paren):
        only(node, "this")
        return compile_query(node.this, context, parent)
    context = _with_named_queries(node, context)
    if isinstance(node, exp.SetOperation):
        return _limited(_set_operation(node, context, parent), node, context)
    if not isinstance(node, exp.Select):
        raise OracleError(928, "missing SELECT keyword")
    only(
        node,
        "expressions",
        "from_",
        "joins",
        "where",
        "connect",
        "group",
        "having",
        "distinct",
        "locks",
        *_ORDER_AND_LIMIT,
    )
    return _limited(_select(node, context, parent), node, context)


def _with_named_queries(node: Node, context: Context) -> Context:
    for named in node.args["with_"].expressions if node.args.get("with_") else ():
        relation = compile_query(named.this, context)
        if names := named.alias_column_names:
            relation.fields[:] = [each._replace(name=name) for each, name in zip(relation.fields, names, strict=False)]
        context = replace(context, named_queries={**context.named_queries, named.alias: relation})
    return context


def _order_items(node: Node) -> list[Node]:
    return list(node.args["order"].expressions) if node.args.get("order") else []


def _select(node: Node, context: Context, parent: Scope | None) -> Relation:
    scope, source, _ = compile_from(node, context, parent)
    group, having, order = node.args.get("group"), node.args.get("having"), _order_items(node)
    grouped = group or having or has_aggregate([*node.expressions, *order])
    grouping = Grouping(scope, list(group.expressions) if group else []) if grouped else None
    windows = Windows(scope)
    scope.intercept = lambda each: windows.claim(each) or (grouping.claim(each) if grouping else None)
    outputs = [output for item in node.expressions for output in select_item(item, scope, grouping)]
    if not outputs:
        raise OracleError(936, "missing expression")
    keep = condition(having.this, scope) if having else None
    fields = [Field(name, expr.type, expr.nullable) for name, expr in outputs]
    distinct = bool(node.args.get("distinct"))
    for _, expr in outputs if distinct else ():
        sort_key(scope, expr)
    # Sort keys are appended to each output row until the sort is done.
    keys = [
        outputs[at][1] if (at := _output_position(item.this, fields)) is not None else value(item.this, scope)
        for item in order
    ]
    parts = [expr.evaluate for _, expr in outputs] + [sort_key(scope, key) for key in keys]
    orderings = [(itemgetter(len(fields) + at), item) for at, item in enumerate(order)]

    def rows() -> Iterable[Row]:
        found = filter(keep, grouping.apply(source())) if grouping else source()
        projected: Iterable[Row] = (tuple([part(row) for part in parts]) for row in windows.apply(found))
        if distinct:
            projected = dict.fromkeys(projected)
        if not order:
            return projected
        ordered = list(projected)
        sort(ordered, orderings)
        return [row[: len(fields)] for row in ordered]

    return Relation(fields, rows)


def select_item(item: Node, scope: Scope, grouping: Grouping | None = None) -> list[tuple[str, Expr]]:
    if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and isinstance(item.this, exp.Star)):
        qualifier = item.table if isinstance(item, exp.Column) else ""
        positions = [
            at for at, each in enumerate(scope.fields) if not each.hidden and qualifier in ("", each.qualifier)
        ]
        if not positions:
            raise invalid_identifier(qualifier)
        for position in positions if grouping else ():
            assert grouping
            grouping.require_grouped(position)
        return [(scope.fields[position].name, scope.read(position)) for position in positions]
    if isinstance(item, exp.Alias):
        return [(item.alias, value(item.this, scope))]
    return [(item.name if isinstance(item, exp.Column) else generated_name(item), value(item, scope))]


def _output_position(node: Node, fields: list[Field]) -> int | None:
    if isinstance(node, exp.Literal) and node.is_int:
        if not 1 <= int(node.this) <= len(fields):
            raise _bad_order_item()
        return int(node.this) - 1
    names = [each.name for each in fields]
    return names.index(node.name) if isinstance(node, exp.Column) and not node.table and node.name in names else None


def _bad_order_item() -> OracleError:
    return OracleError(1785, "ORDER BY item must be the number of a SELECT-list expression")


def _set_operation(node: Node, context: Context, parent: Scope | None) -> Relation:
    only(node, "this", "expression", "distinct", *_ORDER_AND_LIMIT)
    left, right = (compile_query(side, context, parent) for side in (node.this, node.expression))
    if len(left.fields) != len(right.fields):
        raise OracleError(1789, "query block has incorrect number of result columns")
    try:
        fields = [
            Field(a.name, common_type([a.type, b.type], from_text=False))
            for a, b in zip(left.fields, right.fields, strict=True)
        ]
    except OracleError:
        raise OracleError(1790, "expression must have same datatype as corresponding expression") from None
    first, second = (_converted(side, fields, context) for side in (left, right))
    positions = [_output_position(item.this, fields) for item in _order_items(node)]
    orderings = [
        (itemgetter(at), item) for at, item in zip(positions, _order_items(node), strict=True) if at is not None
    ]
    if len(orderings) < len(positions):
        raise _bad_order_item()

    def rows() -> list[Row]:
        if isinstance(node, exp.Union):
            found = [*first(), *second()]
        else:
            others = set(second())
            found = [row for row in first() if (row in others) == isinstance(node, exp.Intersect)]
        found = list(dict.fromkeys(found)) if node.args.get("distinct") else found
        sort(found, orderings)
        return found

    return Relation(fields, rows)


def _converted(relation: Relation, fields: list[Field], context: Context) -> Callable[[], Iterable[Row]]:
    scope = Scope(context, relation.fields)
    parts = [scope.coerce(scope.read(at), each.type).evaluate for at, each in enumerate(fields)]
    return lambda: (tuple([part(row) for part in parts]) for row in relation.rows())


def _limited(relation: Relation, node: Node, context: Context) -> Relation:
    fetch, offset = node.args.get("limit"), node.args.get("offset")
    if not fetch and not offset:
        return relation
    if len({it.name for it in relation.fields}) < len(relation.fields):
        raise OracleError(918, "column ambiguously defined")
    scope = Scope(context)

    def amount(count: Node) -> Evaluate:
        return scope.coerce(value(count, scope), types.NUMBER).evaluate

    skip = amount(offset.expression if offset else exp.Literal.number(0))
    take = amount(fetch.args.get("count") or exp.Literal.number(1)) if fetch else None

    def rows() -> Iterable[Row]:
        start = max(int(skip(()) or 0), 0)
        return itertools.islice(relation.rows(), start, start + max(int(take(()) or 0), 0) if take else None)

    return Relation(relation.fields, rows)


def new_context(session: Session, bind_types: Sequence[types.DataType] = ()) -> Context:
    """Return the context in which to compile one statement for the session."""
    return Context(session, Frame(bind_types), session.user, session.schema, compile_query)
