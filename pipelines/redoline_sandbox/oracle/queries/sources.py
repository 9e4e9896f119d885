"""One item of a FROM clause: a table, a view, a dictionary view or a subquery."""

import base64
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from sqlglot import exp

from redoline_sandbox.oracle import dictionary
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, no_such_table
from redoline_sandbox.oracle.grammar.trees import Node, only, parse
from redoline_sandbox.oracle.queries.access import access_path, values_at
from redoline_sandbox.oracle.queries.expressions import all_of, condition, value
from redoline_sandbox.oracle.queries.functions.temporal import timestamp_to_scn
from redoline_sandbox.oracle.queries.scope import Context, Relation, Scope
from redoline_sandbox.oracle.redo import contents
from redoline_sandbox.oracle.results import Field
from redoline_sandbox.oracle.storage.tables import Table, Version, View
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.rowids import data_object_of, rowid_parts
from redoline_sandbox.oracle.values.stored import STORED_BYTES
from redoline_sandbox.oracle.values.types import Row

Rows = Callable[[], Iterable[Row]]
# Stands in for the block address that precedes the key. Padded, as the driver fails on fewer than 13 bytes in all.
_LOGICAL_ROWID_HEAD = b"\4".ljust(10, b"\0")


@dataclass
class Source:
    """A compiled item of a FROM clause."""

    fields: list[Field]
    open: Callable[[Scope, list[Node]], Rows]
    """Opens the source, given conditions that may narrow the read. If there are any, its fields lead the scope."""
    table: Table | None = None


def table_fields(table: Table, qualifier: str) -> list[Field]:
    fields = [
        Field(column.name, column.type, table.nullable(column), qualifier, column.invisible or column.unused)
        for column in table.columns
    ]
    rowid = Field("ROWID", types.ROWID, False, qualifier, hidden=True)
    if table.index_organized and table.primary_key:
        key = [
            (at - len(fields) - 1, STORED_BYTES[fields[at].type.kind])
            for at in table.positions(table.primary_key.columns)
        ]

        def logical_rowid(row: Row) -> str:
            stored = b"".join(encode(row[at]) for at, encode in key)
            return "*" + base64.b64encode(_LOGICAL_ROWID_HEAD + stored + b"\xfe").decode().rstrip("=")

        rowid = rowid._replace(type=types.UROWID, derive=logical_rowid)
    return [*fields, rowid]


def find_object(node: Node, context: Context, privilege: str) -> Table | View | None:
    """Find a table or view. One on which the user has no privilege at all is reported as missing."""
    found = context.session.visible_objects().get((node.db or context.schema, node.name))
    if not isinstance(found, Table | View) or not context.user.sees(found.owner, found.name):
        return None
    if not context.user.may(privilege, found.owner, found.name):
        raise insufficient_privileges()
    return found


def compile_source(node: Node, context: Context, parent: Scope | None) -> Source:
    if isinstance(node, exp.Subquery):
        only(node, "this", "alias")
        return _named(context.compile_query(node.this, context, parent), node.alias)
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
        raise OracleError(903, "invalid table name")
    only(node, "this", "db", "alias", "version", "sample", "partition")
    if not node.db and node.name in context.named_queries:
        return _named(context.named_queries[node.name], node.alias_or_name)
    found = find_object(node, context, "SELECT")
    if found is None:
        return _dictionary_source(node, context)
    if version := node.args.get("version"):
        if not context.user.may("FLASHBACK", found.owner, found.name):
            raise insufficient_privileges()
        context = replace(context, as_of=_flashback_scn(version, context))
    if isinstance(found, Table):
        return table_source(context.session.storage_of(found), node, context)
    return _named(compile_view(found, context), node.alias_or_name)


def _named(relation: Relation, qualifier: str) -> Source:
    return Source(
        [each._replace(qualifier=qualifier) for each in relation.fields], lambda scope, conditions: relation.rows
    )


def compile_view(view: View, context: Context) -> Relation:
    owner = context.session.database.users[view.owner]
    try:
        relation = context.compile_query(
            parse(view.text), replace(context, user=owner, schema=view.owner, named_queries={}), None
        )
    except (OracleError, RecursionError) as error:
        raise OracleError(4063, f'view "{view.owner}.{view.name}" has errors') from error
    fields = [each._replace(name=name) for each, name in zip(relation.fields, view.column_names, strict=False)]
    return Relation(fields, lambda: (row[: len(fields)] for row in relation.rows()))


def _flashback_scn(version: Node, context: Context) -> Callable[[], int]:
    scope, database = Scope(context), context.session.database
    point = value(version.expression, scope)
    scn = (scope.coerce(point, types.NUMBER) if version.name == "SCN" else timestamp_to_scn(scope, point)).evaluate

    def checked() -> int:
        wanted = scn(())
        if wanted is None or not 0 < wanted <= (context.session.applied_scn or database.journal.scn):
            raise OracleError(8181, "specified number is not a valid system change number")
        if wanted < database.oldest_undo_scn:
            raise OracleError(1555, 'snapshot too old: rollback segment number 1 with name "_SYSSMU1$" too small')
        if wanted == database.journal.scn:
            # A read at this SCN must be repeatable, so no later commit may take the same SCN.
            database.journal.advance()
        return int(wanted)

    return context.frame.once(checked)


def table_source(table: Table, node: Node, context: Context) -> Source:
    session, as_of = context.session, context.as_of
    filters = [keep for keep in (_sample(node, context), _partition(table, node)) if keep]
    query = node.parent_select
    has_row_scn = query and any(it.name == "ORA_ROWSCN" for it in query.find_all(exp.Column))
    row_scn = [Field("ORA_ROWSCN", types.NUMBER, True, node.alias_or_name, hidden=True)] if has_row_scn else []

    def counted(row: Row) -> Row:
        session.database.counters.rows_read[f"{table.owner}.{table.name}"] += 1
        return row

    def open_table(scope: Scope, conditions: list[Node]) -> Rows:
        access = access_path(table, scope, conditions)

        def rows() -> Iterable[Row]:
            reader, scn = (None, as_of()) if as_of else (session.transaction, session.snapshot_scn)
            scn = min(scn, session.applied_scn or scn)
            session.require_settled(table)
            if scn < table.defined_scn:
                raise OracleError(1466, "unable to read data - table definition has changed")
            found = access(reader, scn)
            for make_filter in filters:
                found = filter(make_filter(), found)
            if row_scn:
                found = _with_block_scns(table, found, min(scn, session.database.journal.scn))
            return map(counted, found) if session.disconnect else found

        return rows

    return Source([*table_fields(table, node.alias_or_name), *row_scn], open_table, table)


def _with_block_scns(table: Table, rows: Iterable[Row], scn: int) -> Iterable[Row]:
    """ORA_ROWSCN is the latest commit to any row of the block, as without ROWDEPENDENCIES."""
    latest: dict[Row, int] = defaultdict(int)
    for segment in table.segments:
        for rowid, newest in segment.versions.items():
            version: Version | None = newest
            while version and version.transaction.commit_scn > scn:
                version = version.previous
            block = rowid_parts(rowid)[:3]
            latest[block] = max(latest[block], version.transaction.commit_scn if version else 0)
    return ((*row, latest[rowid_parts(row[-1])[:3]]) for row in rows)


_FilterMaker = Callable[[], Callable[[Row], bool]]


def _sample(node: Node, context: Context) -> _FilterMaker | None:
    if not (sample := node.args.get("sample")):
        return None
    size = sample.args.get("percent") or sample.args.get("size")
    if not isinstance(size, exp.Literal):
        raise OracleError(933, "SQL command not properly ended: SAMPLE takes a literal")
    share, seed = float(size.this) / 100, sample.args.get("seed")
    if not 1e-8 <= share < 1:
        raise OracleError(30562, "SAMPLE percentage must be in the range [0.000001,100)")
    parts = 3 if sample.args.get("method") else 4

    def make_filter() -> Callable[[Row], bool]:
        chance = random.Random(seed.this) if seed else context.session.database.chance
        chosen: dict[Row, bool] = {}
        return lambda row: chosen.setdefault(rowid_parts(row[-1])[:parts], chance.random() < share)

    return make_filter


def _partition(table: Table, node: Node) -> _FilterMaker | None:
    if not (partition := node.args.get("partition")):
        return None
    segment = next((each for each in table.segments if each.name == partition.expressions[0].name), None)
    if segment is None:
        raise OracleError(2149, "Specified partition does not exist")
    return lambda: lambda row: data_object_of(row[-1]) == segment.data_object_id


def _dictionary_source(node: Node, context: Context) -> Source:
    session = context.session
    view = dictionary.find(node.name, context.user) if node.db in ("", "SYS") else None
    if view is None:
        raise no_such_table()
    fields = [Field(name, of, qualifier=node.alias_or_name) for name, of in view.columns]
    if view.name == "V$LOGMNR_CONTENTS":
        return Source(fields, lambda scope, conditions: _mine(scope, conditions, len(fields)))

    def open_view(scope: Scope, conditions: list[Node]) -> Rows:
        at, of_table = next((at for at, it in enumerate(fields) if it.name == "TABLE_NAME"), None), view.rows_of_table
        if at is not None and of_table and (names := values_at(at, scope, conditions)):
            return lambda: (row for (name,) in dict.fromkeys(names()) if name for row in of_table(session, name))
        return lambda: view.rows(session)

    return Source(fields, open_view)


def _mine(scope: Scope, conditions: list[Node], width: int) -> Rows:
    session, first_text = scope.context.session, width - len(contents.TEXT_COLUMNS)
    early = []
    for node in conditions:
        with scope.watching() as read:
            test = condition(node, scope)
        if all(0 <= position < first_text for position in read):
            early.append(test)
    keep = all_of(early)

    def rows() -> Iterable[Row]:
        if not session.user.has("LOGMINING", "SELECT ANY TRANSACTION"):
            raise insufficient_privileges()
        reading = contents.Contents(session.miner, session.nls, session.database.host_zone, session.database.settings)
        wants_undo = width - 1 in scope.reads or len(scope.fields) > width
        for header in filter(keep, reading.headers()):
            yield from reading.with_text(header, wants_undo=wants_undo)

    return rows
