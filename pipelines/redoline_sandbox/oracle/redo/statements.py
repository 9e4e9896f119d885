"""SQL_REDO and SQL_UNDO, as today's dictionary lets LogMiner write them."""

import itertools
from dataclasses import dataclass, replace

from redoline_sandbox.oracle.redo.literals import placeholder, speller, undecoded_speller
from redoline_sandbox.oracle.redo.pieces import (
    STRING_OPERATIONS,
    XML_OPERATIONS,
    PieceWriter,
    acts_as_lob,
    is_out_of_row,
)
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record
from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.rowids import rowid_text
from redoline_sandbox.oracle.values.types import LARGE, LOBS, LONGS, Kind, Row

_LONGEST_NAME = 30
_UNSUPPORTED_KINDS = (Kind.JSON, Kind.BOOLEAN, Kind.VECTOR)


@dataclass(frozen=True)
class Style:
    """The session settings and mining options that decide how SQL_REDO is spelled."""

    nls: Nls
    charset: CharacterSet
    has_dictionary: bool
    delimiter: str
    with_rowid: bool
    whole_lob_blocks: bool
    """Each LOB write is a block of its own. Otherwise one block is spread over a LOB's rows."""


class StatementWriter:
    """Writes the statements of one layout of one segment."""

    def __init__(
        self, layout: Layout, object_id: int, style: Style, *, segment_dropped: bool, bare_numbers: bool
    ) -> None:
        table, self._style = layout.table, style
        self.known = style.has_dictionary and not table.purged and not segment_dropped
        self.decoded = self.known and layout.version == table.layout_version
        self.owner, self.name = (table.owner, table.name) if self.known else ("UNKNOWN", f"OBJ# {object_id}")
        self.has_unsupported_type = any(column.type.kind in _UNSUPPORTED_KINDS for column in layout.columns)
        self._unsupported = self.known and (
            self.has_unsupported_type
            or any(len(name) > _LONGEST_NAME for name in (table.name, *(column.name for column in layout.columns)))
        )
        self._xml_as_clob = {at for at, column in enumerate(layout.columns) if column.xml_as_clob}
        self._table = f'"{self.owner}"."{self.name}"'
        self._has_rowid = not table.index_organized
        self._kinds = [column.type.kind for column in layout.columns]
        self._types = [column.type for column in layout.columns]
        self._lobs = {at for at, of in enumerate(self._types) if acts_as_lob(of)}
        self._may_overflow = {at for at, of in enumerate(self._types) if of.kind in LARGE or of.extended}
        stored = [at for at, column in enumerate(layout.columns) if not column.virtual]
        self._inserted = [at for at in stored if self._kinds[at] is not Kind.XMLTYPE]
        numbers = itertools.accumulate((self._types[at].stored_columns for at in stored), initial=1)
        self._names = {
            at: f'"{layout.columns[at].name}"' if self.decoded else f'"COL {number}"'
            for at, number in zip(stored, numbers, strict=False)
        }
        self._spellers = [
            speller(column.type, style.nls, bare_numbers=bare_numbers)
            if self.decoded
            else undecoded_speller(column.type, style.charset)
            for column in layout.columns
        ]
        self._insert_head = f"insert into {self._table}({','.join(self._names[at] for at in self._inserted)}) values ("

    def is_unsupported(self, record: Record) -> bool:
        return record.in_row_pieces or (self._unsupported and record.operation is not Operation.INTERNAL)

    def needs_assembly(self, record: Record) -> bool:
        return record.operation in XML_OPERATIONS and record.changed[0] in self._xml_as_clob

    def redo(self, record: Record) -> str | None:
        if self.is_unsupported(record):
            return "Unsupported"
        if record.lacks_text:
            return None
        match record.operation:
            case Operation.INSERT:
                text = self._insert(record)
            case Operation.UPDATE:
                text = self._update(record)
            case Operation.DELETE:
                text = f"delete from {self._table}{self._where(record, '', force_rowid=record.is_undo)}"
            case Operation.SELECT_FOR_UPDATE:
                text = f"select * from {self._table}{self._where(record, '', force_rowid=True)} for update"
            case Operation.INTERNAL:
                return None
            case _:
                return self._piece(record)
        return text + self._style.delimiter

    def undo(self, record: Record) -> str | None:
        if self.is_unsupported(record):
            return "Unsupported"
        if record.is_undo or record.lacks_text:
            return None
        inverse = replace(record, before=record.after, after=self._without_lobs(record.before))
        if record.operation is Operation.INSERT:
            scalars = tuple(at for at in self._inserted if at not in self._may_overflow)
            return self.redo(replace(inverse, operation=Operation.DELETE, logged=scalars))
        if record.operation is Operation.DELETE:
            return self.redo(replace(inverse, operation=Operation.INSERT))
        return self.redo(inverse) if record.operation is Operation.UPDATE else None

    def updates_a_long(self, record: Record) -> bool:
        return record.operation is Operation.UPDATE and any(self._kinds[at] in LONGS for at in record.changed)

    def _without_lobs(self, row: Row | None) -> Row | None:
        if row is None:
            return None
        return (*(None if kind in LOBS else value for kind, value in zip(self._kinds, row, strict=False)), row[-1])

    def _value(self, record: Record, at: int) -> str:
        assert record.after
        value = record.after[at]
        if value is None:
            return "NULL"
        if at in self._may_overflow:
            of = self._types[at]
            if (record.hides_rowid and record.before and at in self._lobs) or is_out_of_row(
                of, value, self._style.charset
            ):
                return placeholder(of)
            if (
                of.extended
                and of.kind is Kind.VARCHAR2
                and record.transaction.garbles_extended_strings
                and self.decoded
            ):
                # LogMiner sometimes forgets to double the quotes in an extended string.
                return f"'{value}'"
        return self._spellers[at](value)

    def _insert(self, record: Record) -> str:
        values = [
            placeholder(self._types[at]) if at in self._lobs and at not in record.changed else self._value(record, at)
            for at in self._inserted
        ]
        return f"{self._insert_head}{','.join(values)})"

    def _update(self, record: Record) -> str:
        alias = "a." if record.transaction.rare_spelling and self.decoded and not record.is_undo else ""
        sets = ", ".join([f"{alias}{self._names[at]} = {self._value(record, at)}" for at in record.changed])
        return f"update {self._table}{' a' if alias else ''} set {sets}{self._where(record, alias)}"

    def _where(self, record: Record, alias: str, *, force_rowid: bool = False) -> str:
        row, names, spellers = record.before, self._names, self._spellers
        assert row
        is_null = "= NULL" if alias and record.transaction.rare_spelling else "IS NULL"
        terms = [
            f"{alias}{names[at]} {is_null}" if row[at] is None else f"{alias}{names[at]} = {spellers[at](row[at])}"
            for at in record.logged
        ]
        if self._has_rowid and not record.hides_rowid and (force_rowid or self._style.with_rowid):
            terms.append(f"{alias}ROWID = '{rowid_text(row[-1])}'")
        return f" where {' and '.join(terms)}" if terms else ""

    def _piece(self, record: Record) -> str | None:
        assert record.after
        (at,) = record.changed
        operation, value, as_clob = record.operation, record.after[at], at in self._xml_as_clob
        alias = "a." if as_clob or (operation in STRING_OPERATIONS and not record.transaction.rare_spelling) else ""
        where = self._where(record, alias)
        writer = PieceWriter(self._table, self._names[at], where, self._types[at], self._spellers[at], alias)
        if as_clob:
            return writer.xml_as_clob(operation, value, record.piece, self._style.delimiter)
        return writer.text(operation, value, record.piece, whole_blocks=self._style.whole_lob_blocks)
