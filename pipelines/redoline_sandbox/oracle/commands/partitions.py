"""Partitioning by one column, and the maintenance that changes rows without DML."""

from collections.abc import Iterable
from typing import Any

from redoline_sandbox.oracle.commands.definition import Definition
from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.grammar.tokens import text_of
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.writer import RowWriter
from redoline_sandbox.oracle.redo.records import BEGINNING
from redoline_sandbox.oracle.storage.tables import Partitioning, Segment, Table, Version
from redoline_sandbox.oracle.values.conversions import conversion
from redoline_sandbox.oracle.values.types import Row


def parse_partitioning(ddl: Definition, table: Table) -> None:
    cursor = ddl.cursor
    method = cursor.expect("RANGE", "LIST", "HASH")
    column, *others = cursor.bracketed(cursor.name)
    table.position(column)
    table.partitioning = Partitioning(method, column, text_of(cursor.group()) if cursor.accept("INTERVAL") else None)
    if others or cursor.at("SUBPARTITION"):
        raise not_simulated("subpartitions, or partitioning by several columns")
    if method == "HASH" and cursor.accept("PARTITIONS"):
        table.segments = [ddl.database.new_segment("") for _ in range(cursor.integer())]
    else:
        table.segments = cursor.bracketed(lambda: _partition(ddl, table))


def _partition(ddl: Definition, table: Table) -> Segment:
    cursor = ddl.cursor
    cursor.expect("PARTITION")
    segment = ddl.database.new_segment("" if cursor.at("VALUES") else cursor.name())
    if cursor.accept("VALUES LESS THAN", "VALUES"):
        segment.bound = _bound(ddl, table)
    while ddl.skip_physical_attribute():
        pass
    return segment


def _bound(ddl: Definition, table: Table) -> Any:
    assert table.partitioning
    text = text_of(ddl.cursor.group())
    if text.upper() in ("MAXVALUE", "DEFAULT"):
        return None
    outcome, key = ddl.evaluate(text), table.columns[table.position(table.partitioning.column)]
    converters = [conversion(each.type, key.type, ddl.session.nls) for each in outcome.fields]
    values = [convert(each) if convert else each for convert, each in zip(converters, outcome.rows[0], strict=True)]
    return values if table.partitioning.method == "LIST" else values[0]


def existing_partition(ddl: Definition, table: Table) -> Segment:
    if ddl.cursor.accept("FOR"):
        segment = table.partition_for(_bound(ddl, table))
    else:
        name = ddl.cursor.name()
        segment = next((each for each in table.segments if each.name == name), None)
    if segment is None:
        raise OracleError(2149, "Specified partition does not exist")
    return segment


def rows_of(segment: Segment) -> list[Row]:
    return [version.row for version in segment.versions.values() if version and version.row]


def _place(segment: Segment, rows: Iterable[Row]) -> None:
    for row in rows:
        rowid = segment.allocate()
        segment.versions[rowid] = Version((*row[:-1], rowid), BEGINNING, None)


def move(ddl: Definition, segment: Segment) -> None:
    """Every row gets a new ROWID."""
    rows = rows_of(segment)
    segment.empty(ddl.database.new_object_id())
    _place(segment, rows)


def shrink(ddl: Definition, table: Table, segments: list[Segment]) -> None:
    """The last rows go to the first free slots, by logged deletes and inserts. The data object stays."""
    writer = RowWriter(table, new_context(ddl.session))
    for segment in () if table.index_organized else segments:
        segment.free.sort(reverse=True)
        for row in sorted(rows_of(segment), key=lambda row: row[-1], reverse=True):
            if segment.free and segment.free[-1] < row[-1]:
                writer.relocate(row)
    ddl.session.commit()


def maintain_partition(ddl: Definition, table: Table, action: str) -> None:
    cursor = ddl.cursor
    if not table.partitioning:
        raise OracleError(14501, "object is not partitioned")
    if action == "ADD":
        _add(ddl, table)
    elif action == "MERGE":
        cursor.expect("PARTITIONS")
        merged = cursor.list_of(lambda: existing_partition(ddl, table))
        cursor.expect("INTO")
        target, bounds = _partition(ddl, table), [each.bound for each in merged]
        if None not in bounds:
            target.bound = (
                [each for bound in bounds for each in bound] if table.partitioning.method == "LIST" else max(bounds)
            )
        _replace(table, merged, [target])
    else:
        cursor.expect("PARTITION")
        _change(ddl, table, action, existing_partition(ddl, table))
    table.key_maps = {}


def _add(ddl: Definition, table: Table) -> None:
    assert table.partitioning
    segment, last = _partition(ddl, table), table.segments[-1].bound
    if table.partitioning.interval:
        raise OracleError(14760, "ADD PARTITION is not permitted on Interval partitioned objects")
    if table.partitioning.method == "HASH":
        raise not_simulated("adding a hash partition")
    if last is None or (table.partitioning.method == "RANGE" and segment.bound is not None and segment.bound <= last):
        raise OracleError(14074, "partition bound must collate higher than that of the last partition")
    table.segments.append(segment)


def _change(ddl: Definition, table: Table, action: str, segment: Segment) -> None:
    cursor = ddl.cursor
    if action == "TRUNCATE":
        segment.empty(ddl.database.new_object_id())
    elif action == "MOVE":
        move(ddl, segment)
    elif action == "DROP":
        if len(table.segments) == 1:
            raise OracleError(14083, "cannot drop the only partition of a partitioned table")
        if segment.floor is None and all(each.floor is not None for each in table.segments if each is not segment):
            raise OracleError(14758, "Last partition in the range section cannot be dropped")
        table.segments.remove(segment)
        segment.dropped = True
    elif action == "SPLIT":
        cursor.expect("AT", "VALUES")
        bound = _bound(ddl, table)
        cursor.expect("INTO")
        lower, upper = cursor.bracketed(lambda: _partition(ddl, table))
        lower.bound, upper.bound = bound, segment.bound
        _replace(table, [segment], [lower, upper])
    else:
        cursor.expect("WITH TABLE")
        _exchange(ddl, table, segment, ddl.table("ALTER"))


def _replace(table: Table, old: list[Segment], new: list[Segment]) -> None:
    assert table.partitioning
    at, key = min(map(table.segments.index, old)), table.position(table.partitioning.column)
    table.segments = [*table.segments[:at], *new, *(each for each in table.segments[at:] if each not in old)]
    for segment in old:
        segment.dropped = True
        for row in rows_of(segment):
            _place(table.partition_for(row[key]) or new[-1], [row])


def _exchange(ddl: Definition, table: Table, partition: Segment, other: Table) -> None:
    assert table.partitioning
    (segment, *_), key = other.segments, table.position(table.partitioning.column)
    ddl.cursor.accept("INCLUDING INDEXES", "EXCLUDING INDEXES")
    validate = ddl.cursor.accept("WITH VALIDATION", "WITHOUT VALIDATION") != "WITHOUT VALIDATION"
    if other.partitioning or [each.type for each in table.columns] != [each.type for each in other.columns]:
        raise OracleError(14097, "column type or size mismatch in ALTER TABLE EXCHANGE PARTITION")
    if validate and any(table.partition_for(row[key]) is not partition for row in rows_of(segment)):
        raise OracleError(14099, "all rows in table do not qualify for specified partition")
    for name in ("data_object_id", "versions", "rowids", "free"):
        vars(partition)[name], vars(segment)[name] = vars(segment)[name], vars(partition)[name]
    other.key_maps, other.defined_scn = {}, ddl.database.journal.advance()
