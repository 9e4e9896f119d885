"""Views of columns, with the hidden ones that Oracle adds, and of user-defined types."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from redoline_sandbox.oracle.dictionary.registry import object_view, y_n, yes_no
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import Column, SchemaObject, Table, UserType, View
from redoline_sandbox.oracle.values.types import BLOB, CLOB, STRINGS, DataType, Kind, Row

_COLUMNS = """TABLE_NAME, COLUMN_NAME, DATA_TYPE, DATA_TYPE_OWNER, DATA_LENGTH NUMBER, DATA_PRECISION NUMBER,
    DATA_SCALE NUMBER, NULLABLE VARCHAR2(1), COLUMN_ID NUMBER, DEFAULT_LENGTH NUMBER, DATA_DEFAULT LONG,
    CHAR_LENGTH NUMBER, CHAR_USED VARCHAR2(1), AVG_COL_LEN NUMBER, DEFAULT_ON_NULL VARCHAR2(3),
    IDENTITY_COLUMN VARCHAR2(3)"""
_HIDDEN_COLUMNS = """HIDDEN_COLUMN VARCHAR2(3), VIRTUAL_COLUMN VARCHAR2(3), SEGMENT_COLUMN_ID NUMBER,
    INTERNAL_COLUMN_ID NUMBER, USER_GENERATED VARCHAR2(3)"""


class _Entry(NamedTuple):
    column: Column
    nullable: bool = True
    generated: bool = False
    is_part: bool = False
    """It stores part of the declared column before it, and shares its COLUMN_ID."""


def _parts(of: DataType) -> Iterator[DataType]:
    if of.kind is Kind.XMLTYPE:
        yield BLOB
    for _, attribute in of.definition.attributes if of.definition else ():
        yield attribute
        yield from _parts(attribute)


def _table_entries(table: Table) -> list[_Entry]:
    entries = []
    for column in table.columns:
        # XMLTYPE is itself a virtual column over a hidden LOB.
        shown = replace(column, virtual=True) if column.type.kind is Kind.XMLTYPE else column
        entries.append(_Entry(shown, table.nullable(column), generated=column.unused))
        for part in [CLOB] if column.xml_as_clob else _parts(column.type):
            entries.append(_Entry(Column(f"SYS_NC{len(entries) + 1:05d}$", part), generated=True, is_part=True))
    expressions = [each for index in table.indexes for each in index.expressions.values()]
    return entries + [_Entry(each, generated=True) for each in (*expressions, *table.extensions)]


def _entries(session: Session, subject: SchemaObject) -> list[_Entry]:
    if isinstance(subject, Table):
        return [] if subject.dropped else _table_entries(subject)
    try:
        fields = session.view_fields(subject) if isinstance(subject, View) else []
    except OracleError:
        return []
    comments = subject.column_comments if isinstance(subject, View) else {}
    return [_Entry(Column(it.name, it.type, comment=comments.get(it.name)), it.nullable) for it in fields]


def _type_owner(of: DataType) -> str | None:
    return of.definition.owner if of.definition else "SYS" if of.kind is Kind.XMLTYPE else None


def _columns(session: Session, subject: SchemaObject, *, with_hidden: bool) -> Iterable[Row]:
    visible = stored = 0
    for internal, (column, nullable, generated, is_part) in enumerate(_entries(session, subject), start=1):
        of, hidden, is_string = column.type, column.invisible or generated, column.type.kind in STRINGS
        visible += not hidden
        stored += not column.virtual
        row = (
            *(subject.name, column.name, of.dictionary_name, _type_owner(of), of.byte_length),
            *(of.precision, of.scale, y_n(nullable), None if hidden and not is_part else visible),
            *(len(column.default or "") or None, column.default, of.length if is_string else 0),
            *(("C" if of.in_chars else "B") if is_string else None, None),
            *(yes_no(column.default_on_null), yes_no(column.identity)),
        )
        if with_hidden:
            position = None if column.virtual else stored
            yield *row, yes_no(hidden), yes_no(column.virtual), position, internal, yes_no(not generated)
        elif not generated:
            yield row


object_view("TAB_COLS", f"{_COLUMNS}, {_HIDDEN_COLUMNS}")(functools.partial(_columns, with_hidden=True))
object_view("TAB_COLUMNS", _COLUMNS)(functools.partial(_columns, with_hidden=False))


@object_view("TAB_COMMENTS", "TABLE_NAME, TABLE_TYPE VARCHAR2(11), COMMENTS VARCHAR2(4000)")
def _table_comments(session: Session, subject: SchemaObject) -> Iterable[Row]:
    is_listed = isinstance(subject, Table | View)
    return [(subject.name, type(subject).__name__.upper(), subject.comment)] if is_listed else []


@object_view("COL_COMMENTS", "TABLE_NAME, COLUMN_NAME, COMMENTS VARCHAR2(4000)")
def _column_comments(session: Session, subject: SchemaObject) -> Iterable[Row]:
    return ((subject.name, it.column.name, it.column.comment) for it in _entries(session, subject) if not it.generated)


@object_view("TYPES", "TYPE_NAME, TYPECODE, ATTRIBUTES NUMBER")
def _types(session: Session, subject: SchemaObject) -> Iterable[Row]:
    if isinstance(subject, UserType) and (definition := subject.type.definition):
        yield subject.name, "COLLECTION" if definition.element else "OBJECT", len(definition.attributes)


@object_view("TYPE_ATTRS", "TYPE_NAME, ATTR_NAME, ATTR_TYPE_OWNER, ATTR_TYPE_NAME, ATTR_NO NUMBER")
def _attributes(session: Session, subject: SchemaObject) -> Iterable[Row]:
    if isinstance(subject, UserType) and (definition := subject.type.definition):
        for number, (name, of) in enumerate(definition.attributes, start=1):
            yield subject.name, name, _type_owner(of), of.dictionary_name, number


@object_view("COLL_TYPES", "TYPE_NAME, COLL_TYPE, UPPER_BOUND NUMBER, ELEM_TYPE_OWNER, ELEM_TYPE_NAME")
def _collections(session: Session, subject: SchemaObject) -> Iterable[Row]:
    if isinstance(subject, UserType) and (definition := subject.type.definition) and (of := definition.element):
        yield subject.name, "VARYING ARRAY", definition.limit, _type_owner(of), of.dictionary_name
