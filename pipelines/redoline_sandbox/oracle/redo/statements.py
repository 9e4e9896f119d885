"""SQL_REDO and SQL_UNDO, as today's dictionary lets LogMiner write them."""

from dataclasses import dataclass, replace

from redoline_sandbox.oracle.redo.literals import empty_lob, speller, undecoded_speller
from redoline_sandbox.oracle.redo.records import Layout, Operation, Record
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.rowids import rowid_text
from redoline_sandbox.oracle.values.types import LARGE, LOBS, Kind, Row

_LONGEST_NAME = 30
_UNSUPPORTED_KINDS = (Kind.JSON, Kind.BOOLEAN, Kind.BFILE)
_LOB_VARIABLES = {Kind.CLOB: "c", Kind.BLOB: "b", Kind.NCLOB: "nc"}
_LOB_DECLARATIONS = (
    "DECLARE \n loc_c CLOB; \n buf_c VARCHAR2(6156); \n loc_b BLOB; \n buf_b RAW(6156); \n"
    " loc_nc NCLOB; \n buf_nc NVARCHAR2(6156); \nBEGIN\n"
)


@dataclass(frozen=True)
class Style:
    nls: Nls
    has_dictionary: bool
    delimiter: str
    with_rowid: bool


class StatementWriter:
    """Writes the statements of one layout of one segment."""

    def __init__(self, layout: Layout, object_id: int, style: Style, *, segment_dropped: bool) -> None:
        table, self._style = layout.table, style
        self.known = style.has_dictionary and not table.purged and not segment_dropped
        self.decoded = self.known and layout.version == table.layout_version
        self.owner, self.name = (table.owner, table.name) if self.known else ("UNKNOWN", f"OBJ# {object_id}")
        self.unsupported = self.known and (
            any(len(name) > _LONGEST_NAME for name in (table.name, *(column.name for column in layout.columns)))
            or any(column.type.kind in _UNSUPPORTED_KINDS for column in layout.columns)
        )
        self._table = f'"{self.owner}"."{self.name}"'
        self._has_rowid = not table.index_organized
        self._kinds = [column.type.kind for column in layout.columns]
        stored = [at for at, column in enumerate(layout.columns) if not column.virtual]
        self._inserted = [at for at in stored if self._kinds[at] is not Kind.XMLTYPE]
        self._names = {
            at: f'"{layout.columns[at].name}"' if self.decoded else f'"COL {number}"'
            for number, at in enumerate(stored, start=1)
        }
        self._spellers = [
            speller(column.type, style.nls) if self.decoded else undecoded_speller(column.type)
            for column in layout.columns
        ]
        self._insert_head = f"insert into {self._table}({','.join(self._names[at] for at in self._inserted)}) values ("

    def redo(self, record: Record) -> str | None:
        if self.unsupported:
            return "Unsupported"
        match record.operation:
            case Operation.INSERT:
                text = self._insert(record)
            case Operation.UPDATE:
                text = self._update(record)
            case Operation.DELETE:
                text = f"delete from {self._table}{self._where(record, '', force_rowid=record.is_undo)}"
            case Operation.SELECT_FOR_UPDATE:
                text = f"select * from {self._table}{self._where(record, '', force_rowid=True)} for update"
            case Operation.XML_DOC_BEGIN | Operation.XML_DOC_WRITE | Operation.XML_DOC_END:
                return self._xml(record)
            case _:
                return self._lob(record)
        return text + self._style.delimiter

    def undo(self, record: Record) -> str | None:
        if self.unsupported:
            return "Unsupported"
        if record.is_undo:
            return None
        inverse = replace(record, before=record.after, after=self._without_lobs(record.before))
        if record.operation is Operation.INSERT:
            scalars = tuple(at for at in self._inserted if self._kinds[at] not in LARGE)
            return self.redo(replace(inverse, operation=Operation.DELETE, logged=scalars))
        if record.operation is Operation.DELETE:
            return self.redo(replace(inverse, operation=Operation.INSERT))
        return self.redo(inverse) if record.operation is Operation.UPDATE else None

    def _without_lobs(self, row: Row | None) -> Row | None:
        if row is None:
            return None
        return (*(None if kind in LOBS else value for kind, value in zip(self._kinds, row, strict=False)), row[-1])

    def _value(self, row: Row, at: int) -> str:
        return "NULL" if row[at] is None else self._spellers[at](row[at])

    def _insert(self, record: Record) -> str:
        row, kinds = record.after, self._kinds
        assert row
        values = [empty_lob(kinds[at]) if kinds[at] in LOBS else self._value(row, at) for at in self._inserted]
        return f"{self._insert_head}{','.join(values)})"

    def _update(self, record: Record) -> str:
        assert record.after
        alias = "a." if record.transaction.rare_spelling and self.decoded and not record.is_undo else ""
        sets = ", ".join([f"{alias}{self._names[at]} = {self._value(record.after, at)}" for at in record.changed])
        return f"update {self._table}{' a' if alias else ''} set {sets}{self._where(record, alias)}"

    def _where(self, record: Record, alias: str, *, force_rowid: bool = False) -> str:
        row, names, spellers = record.before, self._names, self._spellers
        assert row
        is_null = "= NULL" if alias else "IS NULL"
        terms = [
            f"{alias}{names[at]} {is_null}" if row[at] is None else f"{alias}{names[at]} = {spellers[at](row[at])}"
            for at in record.logged
        ]
        if self._has_rowid and not record.hides_rowid and (force_rowid or self._style.with_rowid):
            terms.append(f"{alias}ROWID = '{rowid_text(row[-1])}'")
        return f" where {' and '.join(terms)}" if terms else ""

    def _lob(self, record: Record) -> str | None:
        """With a delimiter, one block is spread over a LOB's rows. Without, each write is a whole block."""
        assert record.after
        (at,) = record.changed
        value, variable = record.after[at], _LOB_VARIABLES[self._kinds[at]]
        opening = (
            f"{_LOB_DECLARATIONS} select {self._names[at]} into loc_{variable} from {self._table}"
            f"{self._where(record, '')} for update;"
        )
        if record.operation is Operation.SEL_LOB_LOCATOR:
            return opening if self._style.delimiter else None
        step = f"\n dbms_lob.trim(loc_{variable}, {len(value)});"
        if record.piece:
            piece = value[record.piece]
            step = (
                f"\n buf_{variable} := {self._spellers[at](piece)}; \n"
                f" dbms_lob.write(loc_{variable}, {len(piece)}, {record.piece.start + 1}, buf_{variable});"
            )
        return step if self._style.delimiter else f"{opening}{step}\nEND;"

    def _xml(self, record: Record) -> str:
        assert record.after
        (at,) = record.changed
        if record.piece:
            piece = record.after[at][record.piece].encode()
            return f"XML_REDO := HEXTORAW('{piece.hex()}'):{len(piece)}"
        if record.operation is Operation.XML_DOC_END:
            return "XML DOC END"
        return f"XML DOC BEGIN:  select {self._names[at]} from {self._table}{self._where(record, '')}"
