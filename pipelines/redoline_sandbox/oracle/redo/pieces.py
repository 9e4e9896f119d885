"""Values that do not fit in their row, and the SQL_REDO of the records that carry them piece by piece."""

from typing import Any, NamedTuple

from redoline_sandbox.oracle.redo.literals import Speller, quoted
from redoline_sandbox.oracle.redo.records import Operation
from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.stored import stored_bytes
from redoline_sandbox.oracle.values.types import BINARIES, LOBS, LONGS, NATIONAL, DataType, Kind

XML_OPERATIONS = (Operation.XML_DOC_BEGIN, Operation.XML_DOC_WRITE, Operation.XML_DOC_END)
STRING_OPERATIONS = (Operation.STRING_BEGIN, Operation.STRING_WRITE, Operation.STRING_END)
_IN_ROW_BYTES = 3964
_BUFFERS = " buf_c VARCHAR2(6156); \n", " buf_b RAW(6156); \n", " buf_nc NVARCHAR2(6156); \n"
_LOB_DECLARATIONS = "DECLARE \n loc_c CLOB; \n{} loc_b BLOB; \n{} loc_nc NCLOB; \n{}BEGIN\n".format(*_BUFFERS)


def acts_as_lob(of: DataType) -> bool:
    return of.kind in LOBS or of.extended


def is_out_of_row(of: DataType, value: Any, charset: CharacterSet) -> bool:
    if not value or of.kind is Kind.XMLTYPE:
        return bool(value)
    if not acts_as_lob(of) and of.kind not in LONGS:
        return False
    return len(value) > _IN_ROW_BYTES or len(stored_bytes(of.kind, charset)(value)) > _IN_ROW_BYTES


class PieceWriter(NamedTuple):
    """Writes the SQL_REDO of the pieces of one large value."""

    table: str
    column: str
    where: str
    type: DataType
    spell: Speller
    alias: str = ""
    """`a.`, if the update inside the text uses that alias. `where` then does too."""

    @property
    def _suffix(self) -> str:
        return "b" if self.type.kind in BINARIES else "nc" if self.type.kind in NATIONAL else "c"

    def text(self, operation: Operation, value: Any, piece: slice | None, *, whole_blocks: bool) -> str | None:
        if operation is Operation.LONG_DATA:
            return self.spell(value[piece])
        if operation in XML_OPERATIONS:
            return self._binary_xml(operation, value, piece)
        if operation in STRING_OPERATIONS:
            return self._extended_string(operation, value, piece)
        query = f"select {self.column} into loc_{self._suffix} from {self.table}{self.where} for update;"
        opening = f"{_LOB_DECLARATIONS} {query}"
        if operation is Operation.SEL_LOB_LOCATOR:
            return None if whole_blocks else opening
        step = self._lob_step(operation, value, piece)
        return f"{opening}{step}\nEND;" if whole_blocks else step

    def xml_as_clob(self, operation: Operation, value: str, piece: slice | None, delimiter: str) -> str | None:
        """The statement comes first, and then the bare text of the value that it binds."""
        if piece:
            return value[piece]
        return self._update("XMLType(:1) ") + delimiter if operation is Operation.XML_DOC_BEGIN else None

    def _update(self, value: str) -> str:
        return f"update {self.table}{' a' if self.alias else ''} set {self.alias}{self.column} = {value}{self.where}"

    def _lob_step(self, operation: Operation, value: Any, piece: slice | None) -> str:
        locator, buffer = f"loc_{self._suffix}", f"buf_{self._suffix}"
        if not piece:
            return f"\n dbms_lob.trim({locator}, {len(value)});"
        data, offset = value[piece], piece.start + 1
        if operation is Operation.LOB_ERASE:
            return f"\n e_len := {len(data)}; \n dbms_lob.erase({locator}, e_len, {offset});"
        return f"\n {buffer} := {self.spell(data)}; \n dbms_lob.write({locator}, {len(data)}, {offset}, {buffer});"

    def _binary_xml(self, operation: Operation, value: str, piece: slice | None) -> str:
        if piece:
            data = value[piece].encode()
            return f"XML_REDO := HEXTORAW('{data.hex()}'):{len(data)}"
        if operation is Operation.XML_DOC_END:
            return "XML DOC END"
        return f"XML DOC BEGIN:  select {self.column} from {self.table}{self.where}"

    def _extended_string(self, operation: Operation, value: Any, piece: slice | None) -> str:
        buffer = f"buf_{self._suffix}"
        if piece:
            return f"\n {buffer} := {self.spell(value[piece])};\n dbms_lob.append(TempLob, {buffer});"
        if operation is Operation.STRING_END:
            return "\n execute immediate Stmt using TempLob;\nEND;"
        statement = quoted(self._update(":" + self.column.strip('"')) + ";")
        buffer_type = {"b": "RAW", "c": "VARCHAR2", "nc": "NVARCHAR2"}[self._suffix]
        return (
            f"DECLARE\n TempLob {self._suffix.upper()}LOB;\n {buffer:7} {buffer_type}(32767);\n Stmt    CLOB;\nBEGIN\n"
            f" DBMS_LOB.CreateTemporary(TempLob, FALSE);\n Stmt := {statement};"
        )
