"""CREATE, ALTER and DROP INDEX."""

from collections import Counter
from collections.abc import Sequence

from redoline_sandbox.oracle.commands.definition import Definition, committed_rows
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.tokens import Token, text_of
from redoline_sandbox.oracle.grammar.trees import parse_expression
from redoline_sandbox.oracle.queries.constraints import index_parts
from redoline_sandbox.oracle.queries.expressions import value
from redoline_sandbox.oracle.queries.scope import Scope
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.sources import table_fields
from redoline_sandbox.oracle.storage.tables import Column, Index, Table
from redoline_sandbox.oracle.values import types


def create_index(ddl: Definition, *, unique: bool = False) -> None:
    cursor = ddl.cursor
    owner, name = ddl.new_name("CREATE TABLE")
    cursor.expect("ON")
    table = ddl.table("ALTER")
    index = Index(owner, name, ddl.database.new_object_id(), unique=unique)
    for item in cursor.bracketed(lambda: cursor.until(",")):
        _add_part(ddl, table, index, [token for token in item if token.key != "ASC"])
    _set_attributes(ddl, index)
    cursor.finish(2158)
    if _find(ddl, owner, name):
        raise OracleError(955, "name is already used by an existing object")
    if any(other.columns == index.columns for other in table.indexes):
        raise OracleError(1408, "such column list already indexed")
    if index.usable:
        _build(ddl, table, index)
    table.indexes.append(index)
    ddl.record(index)
    table.last_ddl_time = index.last_ddl_time


def _scope(ddl: Definition, table: Table) -> Scope:
    return Scope(new_context(ddl.session), table_fields(table, table.name))


def _add_part(ddl: Definition, table: Table, index: Index, tokens: Sequence[Token]) -> None:
    """An expression becomes a hidden virtual column, and so does a descending column."""
    descending = tokens[-1].key == "DESC"
    text = text_of(tokens[:-1] if descending else tokens)
    of = value(parse_expression(text), _scope(ddl, table)).type
    if of.kind in types.LARGE:
        raise OracleError(2327, f"cannot create index on expression with datatype {of.kind}")
    if len(tokens) == 1:
        index.columns.append(tokens[0].value)
        return
    taken = {name for each in (*table.indexes, index) for name in each.expressions}
    first = len(table.columns) + 1
    name = next(each for n in range(first, first + len(taken) + 1) if (each := f"SYS_NC{n:05d}$") not in taken)
    index.columns.append(name)
    index.expressions[name] = Column(name, types.RAW if descending else of, default=text, virtual=True)
    if descending:
        index.descending.append(name)


def _set_attributes(ddl: Definition, index: Index) -> None:
    while True:
        if word := ddl.cursor.accept("VISIBLE", "INVISIBLE"):
            index.visible = word == "VISIBLE"
        elif ddl.cursor.accept("UNUSABLE"):
            index.usable = False
        elif not ddl.skip_physical_attribute() and not ddl.cursor.accept("LOGGING", "NOLOGGING"):
            return


def _build(ddl: Definition, table: Table, index: Index) -> None:
    if index.unique:
        parts = index_parts(index, _scope(ddl, table))
        counts = Counter(tuple(part(row) for part in parts) for row in committed_rows(table))
        if any(count > 1 and any(part is not None for part in key) for key, count in counts.items()):
            raise OracleError(1452, "cannot CREATE UNIQUE INDEX; duplicate keys found")
    index.usable = True


def _find(ddl: Definition, owner: str, name: str) -> tuple[Table, Index] | None:
    found = ((table, index) for table in ddl.database.tables() for index in table.indexes)
    return next((pair for pair in found if (pair[1].owner, pair[1].name) == (owner, name)), None)


def _existing(ddl: Definition) -> tuple[Table, Index]:
    found = _find(ddl, *ddl.cursor.qualified_name(ddl.session.schema))
    if not found or not ddl.session.user.may("ALTER", found[0].owner, found[0].name):
        raise OracleError(1418, "specified index does not exist")
    return found


def alter_index(ddl: Definition) -> None:
    table, index = _existing(ddl)
    if ddl.cursor.accept("REBUILD", "COALESCE") == "REBUILD":
        _build(ddl, table, index)
    _set_attributes(ddl, index)
    ddl.cursor.finish(2243)
    ddl.record(index)


def drop_index(ddl: Definition) -> None:
    table, index = _existing(ddl)
    if any(constraint.index is index for constraint in table.constraints):
        raise OracleError(2429, "cannot drop index used for enforcement of unique/primary key")
    table.indexes.remove(index)
    table.key_maps.pop(index, None)
    ddl.record(index)
