"""Materialized views that are refreshed completely, on demand."""

from __future__ import annotations

from typing import Any

from sqlglot import exp

from redoline_sandbox.oracle.commands.definition import Definition, committed_rows
from redoline_sandbox.oracle.commands.elements import apply_constraint_state
from redoline_sandbox.oracle.commands.objects import columns_from_query, fill, set_table_switch
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, not_simulated
from redoline_sandbox.oracle.grammar.tokens import Cursor, text_of, tokenize
from redoline_sandbox.oracle.grammar.trees import parse
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.sources import compile_view, find_object
from redoline_sandbox.oracle.queries.writer import RowWriter
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Column, Constraint, Materialization, Table, View
from redoline_sandbox.oracle.values import types

_WITHOUT_EFFECT = ("REFRESH", "ON DEMAND", "WITH PRIMARY KEY", "ENABLE QUERY REWRITE", "DISABLE QUERY REWRITE")


def create(ddl: Definition) -> None:
    cursor, database = ddl.cursor, ddl.database
    if cursor.at("LOG ON"):
        raise not_simulated("materialized view logs")
    owner, name = ddl.new_name("CREATE TABLE")
    ddl.require_free(owner, name)
    segment = database.new_segment(None)
    table = Table(owner, name, segment.object_id, segments=[segment])
    if cursor.at("("):
        table.columns = tuple(Column(each, types.NULL) for each in cursor.bracketed(cursor.name))
    view = table.materialization = Materialization(database.new_object_id(), "", "FORCE", "IMMEDIATE")
    while not cursor.accept("AS"):
        _option(ddl, table, view)
    view.query = text_of(cursor.until())
    rows = columns_from_query(ddl, table, view.query)
    if key := _inherited_key(ddl, table, view.query):
        table.constraints.append(Constraint(f"SYS_C00{database.new_object_id()}", "P", key))
        apply_constraint_state(ddl, table, table.constraints[0])
    database.objects[owner, name] = table
    ddl.record(table, redefines=True)
    if view.build_mode == "IMMEDIATE":
        fill(ddl, table, rows)
        view.last_refresh = database.sysdate()


def _option(ddl: Definition, table: Table, view: Materialization) -> None:
    cursor = ddl.cursor
    if cursor.accept("BUILD"):
        view.build_mode = cursor.expect("IMMEDIATE", "DEFERRED")
    elif method := cursor.accept("COMPLETE", "FORCE"):
        view.refresh_method = method
    elif cursor.at("FAST"):
        raise OracleError(23413, "table does not have a materialized view log")
    elif option := cursor.at("ON COMMIT", "ON PREBUILT", "START WITH", "NEXT", "WITH ROWID", "PARTITION BY"):
        raise not_simulated(f"{option} in a materialized view")
    elif not (cursor.accept(*_WITHOUT_EFFECT) or set_table_switch(ddl, table) or ddl.skip_physical_attribute()):
        raise OracleError(905, "missing keyword")


def _inherited_key(ddl: Definition, table: Table, query: str) -> list[str]:
    """A plain selection from one table gets its primary key, if it keeps all of the key's columns."""
    node = parse(query)
    if not isinstance(node, exp.Select) or any(map(node.args.get, ("joins", "group", "distinct"))):
        return []
    source = node.args["from_"].this
    master = find_object(source, new_context(ddl.session), "SELECT") if isinstance(source, exp.Table) else None
    if not isinstance(master, Table) or not master.primary_key:
        return []
    selected: list[str | None] = []
    for item in (each.unalias() for each in node.expressions):
        if item.is_star:
            selected += [master.columns[at].name for at in master.visible_positions]
        else:
            selected.append(item.name if isinstance(item, exp.Column) else None)
    key = master.primary_key.columns
    return [table.columns[selected.index(name)].name for name in key] if set(key) <= set(selected) else []


def refresh(session: Session, list: str, method: str | None = None, atomic_refresh: int = 1, **tuning: Any) -> None:
    """An atomic refresh deletes and inserts every row in one transaction. Any other truncates and loads."""
    cursor = Cursor(tokenize(list))
    tables = cursor.list_of(lambda: _view(session, *cursor.qualified_name(session.schema)))
    if "F" in (method or "").upper():
        raise OracleError(12004, f'REFRESH FAST cannot be used for materialized view "{tables[0].name}"')
    for table in tables:
        assert table.materialization
        names = [column.name for column in table.columns]
        query = View(table.owner, table.name, 0, text=table.materialization.query, column_names=names)
        rows = [*compile_view(query, new_context(session)).rows()]
        if not atomic_refresh:
            session.execute(f'TRUNCATE TABLE "{table.owner}"."{table.name}"')
        writer = RowWriter(table, new_context(session), direct_path=not atomic_refresh)
        for row in committed_rows(table):
            writer.delete(row)
        for row in rows:
            writer.insert([*row])
        writer.end_statement()
        table.materialization.last_refresh = session.database.sysdate()
    session.commit()


def _view(session: Session, owner: str, name: str) -> Table:
    table = session.visible_objects().get((owner, name))
    if not isinstance(table, Table) or not table.materialization:
        raise OracleError(23401, f'materialized view "{owner}"."{name}" does not exist')
    if not session.user.may("ALTER", owner, name):
        raise insufficient_privileges()
    return table
