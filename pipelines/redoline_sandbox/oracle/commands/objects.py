"""CREATE, DROP and TRUNCATE."""

import base64
from dataclasses import replace

from redoline_sandbox.oracle.commands.definition import Definition
from redoline_sandbox.oracle.commands.elements import Elements, parse_sequence_options
from redoline_sandbox.oracle.commands.partitions import parse_partitioning
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, no_such_table
from redoline_sandbox.oracle.grammar.tokens import text_of
from redoline_sandbox.oracle.grammar.trees import parse
from redoline_sandbox.oracle.queries.select import compile_query, new_context
from redoline_sandbox.oracle.queries.writer import RowWriter
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.storage.tables import Column, SchemaObject, Sequence, Table, View
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.types import Row


def create_table(ddl: Definition, *, temporary: bool = False) -> None:
    cursor, database = ddl.cursor, ddl.database
    owner, name = ddl.new_name("CREATE TABLE")
    ddl.require_free(owner, name)
    segment = database.new_segment(None)
    table = Table(
        owner, name, segment.object_id, segments=[segment], temporary="SYS$TRANSACTION" if temporary else None
    )
    elements = Elements(ddl, table)
    if cursor.at("("):
        cursor.bracketed(elements.element)
    _table_properties(ddl, table)
    rows = columns_from_query(ddl, table, text_of(cursor.until())) if cursor.accept("AS") else []
    cursor.finish(922)
    if not table.columns:
        raise OracleError(906, "missing left parenthesis")
    elements.check_columns()
    elements.finish()
    if table.index_organized:
        if not table.primary_key or not table.primary_key.index:
            raise OracleError(25175, "no PRIMARY KEY constraint found")
        # The rows live in the primary key's index, and redo names that object.
        segment.object_id = segment.data_object_id = table.primary_key.index.object_id
    for each in table.segments:
        each.logging = table.logging
    database.objects[owner, name] = table
    ddl.record(table, redefines=True)
    fill(ddl, table, rows)


def _table_properties(ddl: Definition, table: Table) -> None:
    cursor = ddl.cursor
    while True:
        if cursor.accept("ORGANIZATION INDEX"):
            table.index_organized = True
        elif cursor.accept("PARTITION BY"):
            parse_partitioning(ddl, table)
        elif table.temporary and cursor.accept("ON COMMIT"):
            preserve = cursor.expect("PRESERVE ROWS", "DELETE ROWS") == "PRESERVE ROWS"
            table.temporary = "SYS$SESSION" if preserve else "SYS$TRANSACTION"
        elif not set_table_switch(ddl, table) and not ddl.skip_physical_attribute():
            return


def _set_xml_storage(ddl: Definition, table: Table) -> None:
    name = ddl.cursor.name()
    ddl.cursor.expect("STORE AS")
    ddl.cursor.accept("SECUREFILE", "BASICFILE")
    as_clob = ddl.cursor.expect("BINARY XML", "CLOB") == "CLOB"
    table.columns = tuple(replace(each, xml_as_clob=as_clob) if each.name == name else each for each in table.columns)


def set_table_switch(ddl: Definition, table: Table) -> bool:
    if ddl.cursor.accept("XMLTYPE COLUMN", "XMLTYPE"):
        _set_xml_storage(ddl, table)
        return True
    switch = ddl.cursor.accept("LOGGING", "NOLOGGING", "ENABLE ROW MOVEMENT", "DISABLE ROW MOVEMENT")
    if switch.endswith("LOGGING"):
        table.logging = switch == "LOGGING"
        for segment in table.segments:
            segment.logging = table.logging
    elif switch:
        table.row_movement = switch.startswith("ENABLE")
    return bool(switch)


def _column_names(fields: list[Field], declared: list[str]) -> list[str]:
    if declared and len(declared) != len(fields):
        raise OracleError(1730, "invalid number of column names specified")
    if not declared and any("(" in each.name and not each.name.strip().count(" ") for each in fields):
        raise OracleError(998, "must name this expression with a column alias")
    names = declared or [each.name for each in fields]
    if len(set(names)) < len(names):
        raise OracleError(957, "duplicate column name")
    return names


def columns_from_query(ddl: Definition, table: Table, text: str) -> list[Row]:
    query = compile_query(parse(text), new_context(ddl.session))
    names = _column_names(query.fields, [column.name for column in table.columns])
    if any(each.type.kind is types.Kind.NULL for each in query.fields):
        raise OracleError(1723, "zero-length columns are not allowed")
    if any(each.type.kind in types.LONGS for each in query.fields):
        raise OracleError(997, "illegal use of LONG datatype")
    declared = table.columns or [Column(name, types.NULL) for name in names]
    table.columns = tuple(
        replace(column, type=each.type, not_null=column.not_null or not each.nullable)
        for column, each in zip(declared, query.fields, strict=True)
    )
    return list(query.rows())


def fill(ddl: Definition, table: Table, rows: list[Row]) -> None:
    session = ddl.session
    if not rows:
        return
    writer = RowWriter(session.storage_of(table), new_context(session), direct_path=True)
    try:
        for row in rows:
            writer.insert(list(row))
        writer.end_statement()
    except OracleError:
        session.rollback()
        del ddl.database.objects[table.owner, table.name]
        table.dropped = table.purged = True
        raise
    session.commit()
    table.defined_scn = ddl.database.journal.scn


def drop_table(ddl: Definition, *, materialized: bool = False) -> None:
    cursor, database = ddl.cursor, ddl.database
    table = ddl.table("DROP")
    if table.materialization and not materialized:
        raise OracleError(12083, f'must use DROP MATERIALIZED VIEW to drop "{table.owner}"."{table.name}"')
    if materialized and not table.materialization:
        raise OracleError(12003, f'materialized view "{table.owner}"."{table.name}" does not exist')
    cascade, purge = cursor.accept("CASCADE CONSTRAINTS"), cursor.accept("PURGE") or table.temporary or materialized
    cursor.finish()
    references = [(child, each) for child, each in database.references_to(table) if child is not table]
    if references and not cascade:
        raise OracleError(2449, "unique/primary keys in table referenced by foreign keys")
    for child, constraint in references:
        child.constraints.remove(constraint)
    del database.objects[table.owner, table.name]
    for user in database.users.values():
        user.object_grants = {grant for grant in user.object_grants if grant[1:] != (table.owner, table.name)}
    if purge:
        ddl.record(table)
    else:
        hidden = f"BIN${base64.b64encode(database.chance.randbytes(16)).decode()}$0"
        ddl.record(table, sql=f'ALTER TABLE "{table.owner}"."{table.name}" RENAME TO "{hidden}" ', internal=True)
        ddl.record(table, sql=f'{ddl.sql} AS "{hidden}" ')
        table.name = hidden
        database.objects[table.owner, hidden] = table
    table.dropped, table.purged = True, bool(purge)


def purge_recycle_bin(ddl: Definition) -> None:
    for key, table in list(ddl.database.objects.items()):
        if isinstance(table, Table) and table.dropped and table.owner == ddl.session.user.name:
            ddl.record(table, sql=f'drop table "{table.owner}"."{table.name}" purge', internal=True)
            table.purged = True
            del ddl.database.objects[key]


def truncate_table(ddl: Definition) -> None:
    table = ddl.table("DROP")
    ddl.skip_physical_attribute()
    ddl.cursor.finish(3291)
    if any(
        each.enabled and child is not table and any(child.scan(None, ddl.database.journal.scn))
        for child, each in ddl.database.references_to(table)
    ):
        raise OracleError(2266, "unique/primary keys in table referenced by enabled foreign keys")
    storage = ddl.session.storage_of(table)
    for segment in storage.segments:
        segment.empty(ddl.database.new_object_id())
    storage.key_maps = {}
    ddl.record(table, redefines=not table.temporary)


def create_view(ddl: Definition, *, replacing: bool = False) -> None:
    cursor = ddl.cursor
    owner, name = ddl.new_name("CREATE VIEW")
    if not (replacing and isinstance(ddl.database.objects.get((owner, name)), View)):
        ddl.require_free(owner, name)
    declared = cursor.bracketed(cursor.name) if cursor.at("(") else []
    cursor.expect("AS")
    text = text_of(cursor.until("WITH READ ONLY", "WITH CHECK OPTION"))
    names = _column_names(compile_query(parse(text), new_context(ddl.session)).fields, declared)
    view = View(owner, name, ddl.database.new_object_id(), text=text, column_names=names)
    ddl.database.objects[owner, name] = view
    ddl.record(view)


def create_sequence(ddl: Definition) -> None:
    sequence = Sequence(*ddl.new_name("CREATE SEQUENCE"), ddl.database.new_object_id())
    ddl.require_free(sequence.owner, sequence.name)
    parse_sequence_options(ddl.cursor, sequence)
    ddl.cursor.finish()
    ddl.database.objects[sequence.owner, sequence.name] = sequence
    ddl.record(sequence)


def _own_object(ddl: Definition, kind: type[SchemaObject]) -> SchemaObject:
    found = ddl.session.visible_objects().get(ddl.cursor.qualified_name(ddl.session.schema))
    if not isinstance(found, kind):
        raise OracleError(2289, "sequence does not exist") if kind is Sequence else no_such_table()
    if not ddl.session.user.may("DROP", found.owner, found.name):
        raise insufficient_privileges()
    return found


def alter_sequence(ddl: Definition) -> None:
    sequence = _own_object(ddl, Sequence)
    assert isinstance(sequence, Sequence)
    parse_sequence_options(ddl.cursor, sequence)
    ddl.cursor.finish()
    ddl.record(sequence)


def drop_object(ddl: Definition, *, kind: type[SchemaObject]) -> None:
    found = _own_object(ddl, kind)
    ddl.cursor.finish()
    del ddl.database.objects[found.owner, found.name]
    ddl.record(found)


def rename(ddl: Definition) -> None:
    found = _own_object(ddl, SchemaObject)
    ddl.cursor.expect("TO")
    rename_object(ddl, found)


def rename_object(ddl: Definition, subject: SchemaObject) -> None:
    name = ddl.cursor.name(903)
    ddl.cursor.finish()
    ddl.require_free(subject.owner, name)
    ddl.record(subject)
    old = (subject.owner, subject.name)
    ddl.database.objects[subject.owner, name] = ddl.database.objects.pop(old)
    subject.name = name
    for user in ddl.database.users.values():
        user.object_grants = {(*grant[:2], name) if grant[1:] == old else grant for grant in user.object_grants}


def comment(ddl: Definition) -> None:
    """A comment is DDL, and so reaches the redo. The empty string drops it."""
    cursor = ddl.cursor
    on_column = cursor.expect("TABLE", "COLUMN") == "COLUMN"
    names = [token.value for token in cursor.until("IS") if token.key != "."]
    path = [ddl.session.schema, *(names[:-1] if on_column else names)]
    subject = ddl.session.visible_objects().get((path[-2], path[-1]))
    if subject is None:
        raise no_such_table()
    if not ddl.session.user.may("ALTER", subject.owner, subject.name):
        raise insufficient_privileges()
    cursor.expect("IS")
    if (token := cursor.take()).kind != "string":
        raise OracleError(1780, "string literal required")
    text = token.value or None
    if not on_column:
        subject.comment = text
    elif isinstance(subject, View):
        subject.column_comments[names[-1]] = text
    elif isinstance(subject, Table):
        at, columns = subject.position(names[-1]), subject.columns
        subject.columns = (*columns[:at], replace(columns[at], comment=text), *columns[at + 1 :])
    ddl.record(subject)
