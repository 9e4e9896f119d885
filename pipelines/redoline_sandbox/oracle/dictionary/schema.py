"""Views of tables and their parts. Tables in the recycle bin show only where Oracle shows them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from redoline_sandbox.oracle.dictionary.registry import ObjectProducer, object_view, y_n, yes_no
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import BLOCK_BYTES, Constraint, SchemaObject, Sequence, Table, View
from redoline_sandbox.oracle.values.types import Row

_EXTENT_BLOCKS = 8
_LOG_GROUP_TYPES = {"ALL": "ALL COLUMN LOGGING", "UNIQUE": "UNIQUE KEY LOGGING", "USER": "USER LOG GROUP"}


def _of_tables(producer: Callable[[Table], Iterable[Row]]) -> ObjectProducer:
    return lambda session, each: producer(each) if isinstance(each, Table) and not each.dropped else ()


@object_view(
    "TABLES",
    """TABLE_NAME, TABLESPACE_NAME VARCHAR2(30), CLUSTER_NAME, IOT_NAME, STATUS VARCHAR2(8), LOGGING VARCHAR2(3),
    NUM_ROWS NUMBER, BLOCKS NUMBER, AVG_ROW_LEN NUMBER, LAST_ANALYZED DATE, PARTITIONED VARCHAR2(3),
    IOT_TYPE VARCHAR2(12), TEMPORARY VARCHAR2(1), SECONDARY VARCHAR2(1), NESTED VARCHAR2(3), ROW_MOVEMENT VARCHAR2(8),
    DURATION VARCHAR2(15), COMPRESSION VARCHAR2(8), DROPPED VARCHAR2(3), HAS_IDENTITY VARCHAR2(3),
    EXTERNAL VARCHAR2(3), TABLE_LOCK VARCHAR2(8)""",
)
@_of_tables
def _tables(table: Table) -> Iterable[Row]:
    # A table without a segment of its own has no storage attributes.
    own_segment = not (table.partitioning or table.index_organized)
    yield (
        *(table.name, "USERS" if own_segment and not table.temporary else None, None, None, "VALID"),
        yes_no(table.logging and not table.temporary) if own_segment else None,
        *(vars(table.statistics).values() if table.statistics else (None,) * 4),
        *(yes_no(table.partitioning), "IOT" if table.index_organized else None, y_n(table.temporary), "N", "NO"),
        *("ENABLED" if table.row_movement else "DISABLED", table.temporary, "DISABLED" if own_segment else None),
        *("NO", yes_no(any(column.identity for column in table.columns)), "NO", "ENABLED"),
    )


@object_view(
    "TAB_PARTITIONS",
    """TABLE_NAME, PARTITION_NAME, PARTITION_POSITION NUMBER, COMPOSITE VARCHAR2(3), SUBPARTITION_COUNT NUMBER,
    TABLESPACE_NAME VARCHAR2(30), LOGGING VARCHAR2(7), NUM_ROWS NUMBER, BLOCKS NUMBER""",
    owner="TABLE_OWNER",
)
@_of_tables
def _partitions(table: Table) -> Iterable[Row]:
    for position, segment in enumerate(table.segments if table.partitioning else (), start=1):
        yield table.name, segment.name, position, "NO", 0, "USERS", yes_no(segment.logging), None, None


object_view(
    "TAB_SUBPARTITIONS",
    "TABLE_NAME, PARTITION_NAME, SUBPARTITION_NAME, TABLESPACE_NAME, LOGGING VARCHAR2(3)",
    owner="TABLE_OWNER",
)(lambda session, each: ())
object_view("EXTERNAL_TABLES", "TABLE_NAME")(lambda session, each: ())


@object_view(
    "MVIEWS",
    """MVIEW_NAME, CONTAINER_NAME, QUERY LONG, UPDATABLE VARCHAR2(1), REFRESH_MODE VARCHAR2(9),
    REFRESH_METHOD VARCHAR2(8), BUILD_MODE VARCHAR2(9), LAST_REFRESH_TYPE VARCHAR2(8), LAST_REFRESH_DATE DATE""",
)
@_of_tables
def _materialized_views(table: Table) -> Iterable[Row]:
    if made := table.materialization:
        yield (
            *(table.name, table.name, made.query, "N", "DEMAND", made.refresh_method, made.build_mode),
            *("COMPLETE" if made.last_refresh else "NA", made.last_refresh),
        )


@object_view(
    "OBJECTS",
    """OBJECT_NAME, SUBOBJECT_NAME, OBJECT_ID NUMBER, DATA_OBJECT_ID NUMBER, OBJECT_TYPE VARCHAR2(23), CREATED DATE,
    LAST_DDL_TIME DATE, STATUS VARCHAR2(7), TEMPORARY VARCHAR2(1), GENERATED VARCHAR2(1), SECONDARY VARCHAR2(1),
    ORACLE_MAINTAINED VARCHAR2(1)""",
)
def _objects(session: Session, subject: SchemaObject) -> Iterable[Row]:
    tail = (subject.created, subject.last_ddl_time, "VALID", y_n(getattr(subject, "temporary", None)), "N", "N", "N")
    if not isinstance(subject, Table):
        yield subject.name, None, subject.object_id, None, type(subject).__name__.upper().removeprefix("USER"), *tail
    elif not subject.dropped:
        first = subject.segments[0]
        own_segment = not (subject.partitioning or subject.index_organized or subject.temporary)
        yield subject.name, None, subject.object_id, first.data_object_id if own_segment else None, "TABLE", *tail
        if subject.materialization:
            yield subject.name, None, subject.materialization.object_id, None, "MATERIALIZED VIEW", *tail
        for segment in subject.segments if subject.partitioning else ():
            yield subject.name, segment.name, segment.object_id, segment.data_object_id, "TABLE PARTITION", *tail
        for index in subject.indexes:
            data_object = first.data_object_id if index.object_id == first.object_id else index.object_id
            yield index.name, None, index.object_id, data_object, "INDEX", *tail


def _all_constraints(table: Table) -> list[Constraint]:
    """Oracle lists NOT NULL as a check constraint."""
    return table.constraints + [
        Constraint(f"SYS_C{table.object_id}{at:03d}", "C", [column.name], f'"{column.name}" IS NOT NULL')
        for at, column in enumerate(table.columns)
        if column.not_null
    ]


@object_view(
    "CONSTRAINTS",
    """CONSTRAINT_NAME, CONSTRAINT_TYPE VARCHAR2(1), TABLE_NAME, SEARCH_CONDITION LONG,
    SEARCH_CONDITION_VC VARCHAR2(4000), R_OWNER, R_CONSTRAINT_NAME, DELETE_RULE VARCHAR2(9), STATUS VARCHAR2(8),
    DEFERRABLE VARCHAR2(14), DEFERRED VARCHAR2(9), VALIDATED VARCHAR2(13), GENERATED VARCHAR2(14), INDEX_OWNER,
    INDEX_NAME""",
)
@_of_tables
def _constraints(table: Table) -> Iterable[Row]:
    for each in _all_constraints(table):
        yield (
            *(each.name, each.kind, table.name, each.condition, each.condition),
            *((each.parent[0].owner, each.parent[1].name, each.on_delete) if each.parent else (None, None, None)),
            "ENABLED" if each.enabled else "DISABLED",
            "DEFERRABLE" if each.deferrable else "NOT DEFERRABLE",
            "DEFERRED" if each.deferred else "IMMEDIATE",
            "VALIDATED" if each.validated else "NOT VALIDATED",
            "GENERATED NAME" if each.name.startswith("SYS_C") else "USER NAME",
            *((each.index.owner, each.index.name) if each.index else (None, None)),
        )


@object_view("CONS_COLUMNS", "CONSTRAINT_NAME, TABLE_NAME, COLUMN_NAME VARCHAR2(4000), POSITION NUMBER")
@_of_tables
def _constraint_columns(table: Table) -> Iterable[Row]:
    for each in _all_constraints(table):
        for position, column in enumerate(each.columns, start=1):
            yield each.name, table.name, column, None if each.kind == "C" else position


@object_view(
    "INDEXES",
    """INDEX_NAME, INDEX_TYPE VARCHAR2(27), TABLE_OWNER, TABLE_NAME, TABLE_TYPE VARCHAR2(11), UNIQUENESS VARCHAR2(9),
    STATUS VARCHAR2(8), PARTITIONED VARCHAR2(3), VISIBILITY VARCHAR2(9), DROPPED VARCHAR2(3), LOGGING VARCHAR2(3),
    FUNCIDX_STATUS VARCHAR2(8)""",
)
@_of_tables
def _indexes(table: Table) -> Iterable[Row]:
    for index in table.indexes:
        holds_rows = index.object_id == table.segments[0].object_id
        kind = "IOT - TOP" if holds_rows else "FUNCTION-BASED NORMAL" if index.function_based else "NORMAL"
        uniqueness, logging = "UNIQUE" if index.unique else "NONUNIQUE", yes_no(table.logging or not holds_rows)
        yield (
            *(index.name, kind, table.owner, table.name, "TABLE", uniqueness, "VALID" if index.usable else "UNUSABLE"),
            *("NO", "VISIBLE" if index.visible else "INVISIBLE", "NO", logging),
            "ENABLED" if index.function_based else None,
        )


@object_view(
    "IND_COLUMNS",
    "INDEX_NAME, TABLE_OWNER, TABLE_NAME, COLUMN_NAME VARCHAR2(4000), COLUMN_POSITION NUMBER, DESCEND VARCHAR2(4)",
    owner="INDEX_OWNER",
)
@_of_tables
def _index_columns(table: Table) -> Iterable[Row]:
    for index in table.indexes:
        for position, column in enumerate(index.columns, start=1):
            yield index.name, table.owner, table.name, column, position, "DESC" if column in index.descending else "ASC"


@object_view(
    "IND_EXPRESSIONS",
    "INDEX_NAME, TABLE_OWNER, TABLE_NAME, COLUMN_EXPRESSION LONG, COLUMN_POSITION NUMBER",
    owner="INDEX_OWNER",
)
@_of_tables
def _index_expressions(table: Table) -> Iterable[Row]:
    for index in table.indexes:
        for name, column in index.expressions.items():
            yield index.name, table.owner, table.name, column.default, index.columns.index(name) + 1


@object_view(
    "LOG_GROUPS", "LOG_GROUP_NAME, TABLE_NAME, LOG_GROUP_TYPE VARCHAR2(28), ALWAYS VARCHAR2(11), GENERATED VARCHAR2(14)"
)
@_of_tables
def _log_groups(table: Table) -> Iterable[Row]:
    for group in table.log_groups:
        kind, always = (
            _LOG_GROUP_TYPES.get(group.kind, f"{group.kind} LOGGING"),
            "ALWAYS" if group.always else "CONDITIONAL",
        )
        yield group.name, table.name, kind, always, "USER NAME" if group.kind == "USER" else "GENERATED NAME"


@object_view(
    "LOG_GROUP_COLUMNS",
    "LOG_GROUP_NAME, TABLE_NAME, COLUMN_NAME VARCHAR2(4000), POSITION NUMBER, LOGGING_PROPERTY VARCHAR2(6)",
)
@_of_tables
def _log_group_columns(table: Table) -> Iterable[Row]:
    for group in table.log_groups:
        for position, column in enumerate(group.columns, start=1):
            yield group.name, table.name, column, position, "LOG"


@object_view("VIEWS", "VIEW_NAME, TEXT_LENGTH NUMBER, TEXT LONG, TEXT_VC VARCHAR2(4000)")
def _views(session: Session, subject: SchemaObject) -> Iterable[Row]:
    return [(subject.name, len(subject.text), subject.text, subject.text[:4000])] if isinstance(subject, View) else []


@object_view("SEQUENCES", "SEQUENCE_NAME, INCREMENT_BY NUMBER, LAST_NUMBER NUMBER", owner="SEQUENCE_OWNER")
def _sequences(session: Session, subject: SchemaObject) -> Iterable[Row]:
    return [(subject.name, subject.step, subject.upcoming)] if isinstance(subject, Sequence) else []


@object_view(
    "SEGMENTS",
    """SEGMENT_NAME, PARTITION_NAME, SEGMENT_TYPE VARCHAR2(18), TABLESPACE_NAME VARCHAR2(30),
    BYTES NUMBER, BLOCKS NUMBER""",
    public=False,
)
def _segments(session: Session, table: SchemaObject) -> Iterable[Row]:
    if not isinstance(table, Table) or table.temporary:
        return
    name, kind = table.name, "TABLE PARTITION" if table.partitioning else "TABLE"
    if table.index_organized and table.primary_key and table.primary_key.index:
        name, kind = table.primary_key.index.name, "INDEX"
    # Segments are created with their first row.
    for segment in (each for each in table.segments if each.rowids):
        blocks = -(-segment.blocks // _EXTENT_BLOCKS) * _EXTENT_BLOCKS
        yield name, segment.name, kind, "USERS", blocks * BLOCK_BYTES, blocks
