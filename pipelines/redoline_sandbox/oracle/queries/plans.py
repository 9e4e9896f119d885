"""Whole statements: SELECT, INSERT, UPDATE, DELETE and MERGE."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from redoline_sandbox.oracle import dictionary
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, no_such_table, not_simulated
from redoline_sandbox.oracle.grammar.tokens import Cursor, text_of, tokenize
from redoline_sandbox.oracle.grammar.trees import Node, only, parse
from redoline_sandbox.oracle.queries.expressions import (
    all_of,
    condition,
    conjuncts,
    members,
    single_row,
    subquery,
    value,
)
from redoline_sandbox.oracle.queries.joins import compile_from, filtered
from redoline_sandbox.oracle.queries.parallel import degree_of
from redoline_sandbox.oracle.queries.scope import Context, Evaluate, Expr, Relation, Scope
from redoline_sandbox.oracle.queries.select import compile_query, select_item
from redoline_sandbox.oracle.queries.sources import Rows, compile_source, find_object, table_fields, table_source
from redoline_sandbox.oracle.queries.writer import RowWriter, assignable, default_of
from redoline_sandbox.oracle.results import Field, Outcome
from redoline_sandbox.oracle.storage.locators import Cell, located
from redoline_sandbox.oracle.storage.tables import Table
from redoline_sandbox.oracle.storage.transactions import RowLockedError
from redoline_sandbox.oracle.values.types import LOBS, Row

Plan = Callable[[], Outcome]
_DIRECT_PATH = re.compile(r"/\*\+[^*]*\bAPPEND", re.IGNORECASE)


def compile_statement(sql: str, context: Context) -> Plan:
    cursor = Cursor(tokenize(sql))
    if cursor.at("INSERT ALL"):
        return _insert_all(cursor, context)
    is_delete = cursor.accept("DELETE FROM", "DELETE")
    node = parse("DELETE FROM " * bool(is_delete) + text_of(cursor.until("RETURNING")))
    if isinstance(node, exp.Query):
        return _query(node, context)
    degree = 1 if isinstance(node.expression, exp.Values) else degree_of(sql, context.session)
    if isinstance(node, exp.Insert):
        is_direct = bool(_DIRECT_PATH.search(sql)) or (degree > 1 and "NOAPPEND" not in sql.upper())
        writer, change = _insert(node, context, direct_path=is_direct)
    elif type(node) in _CHANGES:
        writer, change = _CHANGES[type(node)](node, context)
    else:
        raise OracleError(900, "invalid SQL statement")
    writer.degree = degree
    returning, items = [], []
    if cursor.accept("RETURNING"):
        scope = Scope(context, table_fields(writer.table, writer.table.name))
        items = parse(f"SELECT {text_of(cursor.until('INTO'))} FROM dual").expressions
        returning = [output for item in items for output in select_item(item, scope)]
    else:
        cursor.finish()
    fields = [Field(name, expr.type) for name, expr in returning]
    locate = _locator(writer.table, items, context)

    def run() -> Outcome:
        writer.begin_statement()
        change()
        writer.end_statement()
        written = writer.written
        rows = [locate([expr.evaluate(row) for _, expr in returning], row[-1]) for row in written] if returning else []
        return Outcome(fields, rows, len(written), written[-1][-1] if written else None)

    return run


def _locator(table: Table, items: Sequence[Node], context: Context) -> Callable[[Sequence[Any], int], Row]:
    """Turn the LOB columns that a select list names into locators for the row, which must be locked."""
    lobs = {column.name: at for at, column in enumerate(table.columns) if column.type.kind in LOBS}
    positions: list[int | None] = []
    for item in (each.unalias() for each in items):
        if item.is_star:
            positions += [lobs.get(table.columns[at].name) for at in table.visible_positions]
        else:
            positions.append(lobs.get(item.name) if isinstance(item, exp.Column) else None)

    def locate(values: Sequence[Any], rowid: int) -> Row:
        return tuple(
            each if at is None else located(each, Cell(table, rowid, at, context.session.transaction))
            for each, at in zip(values, positions, strict=True)
        )

    return locate


def _query(node: Node, context: Context) -> Plan:
    relation = compile_query(node, context)
    if not node.args.get("locks"):
        return lambda: Outcome(relation.fields, list(relation.rows()))
    _, candidates, (source, *others) = compile_from(node, context, None)
    if others or not source.table or node.args["locks"][0].args.get("wait") is False:
        raise not_simulated("FOR UPDATE on anything but one table, or with SKIP LOCKED")
    if not any(context.user.may(each, source.table.owner, source.table.name) for each in ("UPDATE", "LOCK")):
        raise insufficient_privileges()
    writer, locate = RowWriter(source.table, context), _locator(source.table, node.expressions, context)
    with_rowids = compile_query(node.select(exp.column("ROWID")), context)

    def run() -> Outcome:
        try:
            for row in list(candidates()):
                writer.lock(row)
        except RowLockedError as locked:
            raise RowLockedError(locked.holder, wait=not node.args["locks"][0].args.get("wait")) from None
        return Outcome(relation.fields, [locate(row[:-1], row[-1]) for row in with_rowids.rows()])

    return run


def _target(node: Node, context: Context, privilege: str) -> Table:
    found = find_object(node, context, privilege) if isinstance(node, exp.Table) else None
    if found is None:
        raise insufficient_privileges() if dictionary.find(node.name, context.user) else no_such_table()
    if not isinstance(found, Table):
        raise not_simulated("DML on a view")
    if found.materialization:
        raise OracleError(1732, "data manipulation operation not legal on this view")
    return context.session.storage_of(found)


def _is_default(node: Node) -> bool:
    return (
        isinstance(node, exp.Var | exp.Column)
        and node.name.upper() == "DEFAULT"
        and not getattr(node.this, "quoted", False)
    )


def _check_count(given: int, wanted: int) -> None:
    if given != wanted:
        raise OracleError(913, "too many values") if given > wanted else OracleError(947, "not enough values")


def _row_builder(
    table: Table, names: Sequence[Node], given: Sequence[Expr | None], scope: Scope
) -> Callable[[Row], list[Any]]:
    """None stands for the keyword DEFAULT."""
    positions = list(table.positions(name.name for name in names)) or table.visible_positions
    if len(set(positions)) < len(positions):
        raise OracleError(957, "duplicate column name")
    _check_count(len(given), len(positions))
    supplied = dict(zip(positions, given, strict=True))
    parts: list[Evaluate] = []
    for at, column in enumerate(table.columns):
        expr = supplied.get(at)
        if expr and column.virtual:
            raise OracleError(54013, "INSERT operation disallowed on virtual columns")
        if expr and column.always_generated:
            raise OracleError(32795, "cannot insert into a generated always identity column")
        if expr:
            parts.append(assignable(table, column, expr, scope))
        else:
            parts.append((lambda row: None) if column.virtual else default_of(table, column, scope.context))
    return lambda row: [part(row) for part in parts]


def _given(nodes: Sequence[Node], scope: Scope) -> list[Expr | None]:
    return [None if _is_default(node) else value(node, scope) for node in nodes]


_Change = tuple[RowWriter, Callable[[], None]]


def _insert(node: Node, context: Context, *, direct_path: bool = False) -> _Change:
    only(node, "this", "expression")
    target, names = (node.this.this, node.this.expressions) if isinstance(node.this, exp.Schema) else (node.this, [])
    table = _target(target, context, "INSERT")
    if alias := target.args.get("alias"):
        names = names or alias.columns
    if isinstance(node.expression, exp.Values):
        if len(node.expression.expressions) > 1:
            raise OracleError(933, "SQL command not properly ended")
        source, scope = Relation([], lambda: [()]), Scope(context)
        given = _given(members(node.expression.expressions[0]), scope)
    elif node.expression:
        source = compile_query(node.expression, context)
        scope = Scope(context, source.fields)
        given = [scope.read(at) for at in range(len(source.fields))]
    else:
        raise OracleError(926, "missing VALUES keyword")
    writer, build = RowWriter(table, context, direct_path=direct_path), _row_builder(table, names, given, scope)

    def change() -> None:
        for row in list(source.rows()):
            writer.insert(build(row))

    return writer, change


def _insert_all(cursor: Cursor, context: Context) -> Plan:
    """Only the idiom that inserts several rows of values at once."""
    cursor.expect("INSERT ALL")
    steps, binds = [], 0
    while cursor.at("INTO"):
        tokens = cursor.until("INTO", "SELECT")
        node = parse(f"INSERT {text_of(tokens)}").copy()
        for call in node.find_all(exp.Anonymous):
            if call.name == "$BIND":
                call.set("expressions", [exp.Literal.number(int(call.expressions[0].this) + binds)])
        binds += sum(token.kind == "bind" for token in tokens)
        steps.append(_insert(node, context))
    if not cursor.accept("SELECT") or not cursor.until("FROM") or not cursor.accept("FROM DUAL") or not cursor.done:
        raise not_simulated("INSERT ALL from anything but DUAL")

    def run() -> Outcome:
        for writer, change in steps:
            writer.begin_statement()
            change()
        for writer, _ in steps:
            writer.end_statement()
        return Outcome(rowcount=len(steps))

    return run


def _matching(
    table: Table, target: Node, where: Node | None, context: Context, parent: Scope | None = None
) -> tuple[Scope, Rows]:
    source = table_source(table, target, context)
    scope, conditions = Scope(context, source.fields, parent), conjuncts(where)
    test = all_of([condition(each, scope) for each in conditions])
    return scope, filtered(source.open(scope, conditions), test, scope)


def _where(node: Node) -> Node | None:
    return node.args["where"].this if node.args.get("where") else None


def _assignments(table: Table, nodes: Sequence[Node], scope: Scope) -> Callable[[Row], dict[int, Any]]:
    parts: dict[int, Evaluate] = {}
    for node in nodes:
        if not isinstance(node, exp.EQ):
            raise OracleError(927, "missing equal sign")
        names = members(node.this.unnest())
        given = _columns_of(node.expression, scope) if len(names) > 1 else _given([node.expression], scope)
        _check_count(len(given), len(names))
        for name, expr in zip(names, given, strict=True):
            at = table.position(name.name)
            column = table.columns[at]
            if at in parts:
                raise OracleError(957, "duplicate column name")
            if column.virtual:
                raise OracleError(54017, "UPDATE operation disallowed on virtual columns")
            if column.always_generated:
                raise OracleError(32796, "cannot update a generated always identity column")
            parts[at] = assignable(table, column, expr, scope) if expr else default_of(table, column, scope.context)
    return lambda row: {at: part(row) for at, part in parts.items()}


def _columns_of(query: Node, scope: Scope) -> list[Expr | None]:
    fields: list[Field] = []

    def digest(relation: Relation) -> Callable[[], Row]:
        fields.extend(relation.fields)
        return lambda: single_row(relation)

    whole = subquery(query, scope, digest)

    def column(at: int) -> Expr:
        return Expr(fields[at].type, lambda row: whole(row)[at])

    return [column(at) for at in range(len(fields))]


def _update(node: Node, context: Context) -> _Change:
    only(node, "this", "expressions", "where")
    table = _target(node.this, context, "UPDATE")
    scope, rows = _matching(table, node.this, _where(node), context)
    writer, assign = RowWriter(table, context), _assignments(table, node.expressions, scope)

    def change() -> None:
        for row, changes in [(row, assign(row)) for row in rows()]:
            writer.update(row, changes)

    return writer, change


def _delete(node: Node, context: Context) -> _Change:
    only(node, "this", "where")
    table = _target(node.this, context, "DELETE")
    writer, (_, rows) = RowWriter(table, context), _matching(table, node.this, _where(node), context)

    def change() -> None:
        for row in list(rows()):
            writer.delete(row)

    return writer, change


def _merge(node: Node, context: Context) -> _Change:
    only(node, "this", "using", "on", "whens")
    table = _target(node.this, context, "INSERT")
    source = compile_source(node.args["using"], context, None)
    outer = Scope(context, source.fields)
    source_rows = source.open(outer, [])
    scope, matches = _matching(table, node.this, node.args["on"], context, outer)
    joined_on, writer = set(scope.reads), RowWriter(table, context)
    clauses = {bool(when.args.get("matched")): when.args["then"] for when in node.args["whens"].expressions}
    update, insert = clauses.get(True), clauses.get(False)
    if update and not isinstance(update, exp.Update):
        raise OracleError(905, "missing keyword")
    assign = _assignments(table, update.expressions, scope) if update else None
    if update and joined_on & set(table.positions(each.this.name for each in update.expressions)):
        raise OracleError(38104, "Columns referenced in the ON Clause cannot be updated")
    names = members(insert.this.unnest()) if insert and insert.this else []
    build = _row_builder(table, names, _given(members(insert.expression), outer), outer) if insert else None
    may_update = all_of([condition(each, scope) for each in conjuncts(update and _where(update))])
    may_insert = all_of([condition(each, outer) for each in conjuncts(insert and _where(insert))])

    def change() -> None:
        updates, inserts = [], []
        for outer.current in list(source_rows()):
            found = list(matches())
            if assign:
                updates += [(row, assign(row)) for row in found if may_update(row)]
            if build and not found and may_insert(outer.current):
                inserts.append(build(outer.current))
        if len({row[-1] for row, _ in updates}) < len(updates):
            raise OracleError(30926, "unable to get a stable set of rows in the source tables")
        for row, changes in updates:
            writer.update(row, changes)
        for values in inserts:
            writer.insert(values)

    return writer, change


_CHANGES: dict[type, Callable[[Node, Context], _Change]] = {exp.Update: _update, exp.Delete: _delete, exp.Merge: _merge}
