"""The rows of V$LOGMNR_CONTENTS. Text is costly, so it is added only to rows that the query keeps."""

from collections.abc import Iterator
from itertools import zip_longest

from redoline_sandbox.oracle.redo.assembly import assembled
from redoline_sandbox.oracle.redo.logs import Log
from redoline_sandbox.oracle.redo.miner import Miner, Option
from redoline_sandbox.oracle.redo.records import BEGINNING, Layout, Operation, Record, Transaction
from redoline_sandbox.oracle.redo.statements import StatementWriter, Style
from redoline_sandbox.oracle.settings import Settings
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.tables import Segment
from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.datetimes import SECOND, Zone, Zoned
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.rowids import data_object_of, make_rowid, rowid_text
from redoline_sandbox.oracle.values.types import MAX_STRING_BYTES, Row

COLUMNS = """SCN NUMBER, START_SCN NUMBER, COMMIT_SCN NUMBER, TIMESTAMP DATE, START_TIMESTAMP DATE,
    COMMIT_TIMESTAMP DATE, THREAD# NUMBER, XIDUSN NUMBER, XIDSLT NUMBER, XIDSQN NUMBER, XID RAW(8), PXID RAW(8),
    OPERATION VARCHAR2(32), OPERATION_CODE NUMBER, ROLLBACK NUMBER,
    TX_NAME VARCHAR2(256), USERNAME VARCHAR2(384), SESSION# NUMBER, SERIAL# NUMBER, CLIENT_ID VARCHAR2(64),
    SEQUENCE# NUMBER, RS_ID VARCHAR2(32), SSN NUMBER, RBASQN NUMBER, RBABLK NUMBER, RBABYTE NUMBER,
    SRC_CON_NAME VARCHAR2(384), SRC_CON_ID NUMBER, SRC_CON_UID NUMBER, SRC_CON_DBID NUMBER, SEG_OWNER VARCHAR2(386),
    SEG_NAME VARCHAR2(256), TABLE_NAME VARCHAR2(386), SEG_TYPE NUMBER, DATA_OBJ# NUMBER, DATA_OBJD# NUMBER,
    DATA_OBJV# NUMBER, ROW_ID VARCHAR2(18), STATUS NUMBER, INFO VARCHAR2(64),
    CSF NUMBER, SQL_REDO VARCHAR2(4000), SQL_UNDO VARCHAR2(4000)"""
TEXT_COLUMNS = ("CSF", "SQL_REDO", "SQL_UNDO")
CONTAINER_IDS = {"CDB$ROOT": 1, "ORCLPDB1": 3, "OTHERPDB": 4}
CONTAINER_UIDS = {"CDB$ROOT": 1, "ORCLPDB1": 2_718_281_828, "OTHERPDB": 1_414_213_562}

_PLACEHOLDER = "A" * 18
_UNKNOWN_SEQUENCE = 0xFFFFFFFF
_TABLE, _TABLE_PARTITION = 2, 19
_CONTROL_TEXT = {
    Operation.START: "set transaction read write",
    Operation.COMMIT: "commit",
    Operation.ROLLBACK: "rollback",
}
_NAMES = {
    operation: operation.name.replace("XML_DOC_", "XML DOC ").replace("STRING_", "32K_").replace("LONG_", "LONG ")
    for operation in Operation
}
_VALID = (Operation.INSERT, Operation.UPDATE, Operation.DELETE, Operation.SELECT_FOR_UPDATE, Operation.XML_DOC_END)
_NOT_EXECUTABLE = {
    **dict.fromkeys(
        (Operation.SEL_LOB_LOCATOR, Operation.LOB_WRITE, Operation.LOB_TRIM, Operation.LOB_ERASE),
        "LOB sql_redo not re-executable",
    ),
    **dict.fromkeys((Operation.XML_DOC_BEGIN, Operation.XML_DOC_WRITE), "XML sql_redo not re-executable"),
}


class Contents:
    """One query's reading of the mined range."""

    def __init__(self, miner: Miner, nls: Nls, host_zone: Zone, settings: Settings) -> None:
        self._miner, self._host_zone = miner, host_zone
        self._committed_only = Option.COMMITTED_DATA_ONLY in miner.options
        delimited = Option.NO_SQL_DELIMITER not in miner.options
        self._style = Style(
            nls,
            settings.charset,
            has_dictionary=Option.DICT_FROM_ONLINE_CATALOG in miner.options,
            delimiter=";" if delimited else "",
            whole_lob_blocks={"split": False, "blocks": True}.get(settings.lob_dialect, not delimited),
            with_rowid=Option.NO_ROWID_IN_STMT not in miner.options,
        )
        self._names = _NAMES | ({Operation.SEL_LOB_LOCATOR: "INTERNAL"} if self._style.whole_lob_blocks else {})
        self._writers: dict[tuple[Segment, int, bool], StatementWriter] = {}
        self._dates: dict[int, int] = {}

    def headers(self) -> Iterator[Row]:
        """Rows that end with their record in place of the text columns."""
        mined = assembled(self._miner.records())
        begun = {record.transaction for record, _ in mined if record.operation is Operation.START}
        commits = {record.transaction: record for record, _ in mined if record.operation is Operation.COMMIT}
        for record, log in mined:
            start_seen = record.transaction in begun
            yield self._header(
                record, log, start_seen, commits.get(record.transaction) if self._committed_only else None
            )

    def _header(self, record: Record, log: Log, start_seen: bool, commit: Record | None) -> Row:
        transaction, operation = record.transaction, record.operation
        xid = transaction.xid
        undoes = record.is_undo or operation is Operation.ROLLBACK
        is_vague_commit = operation is Operation.COMMIT and Anomaly.UNKNOWN_COMMIT_SEQUENCE in transaction.anomalies
        if is_vague_commit or (undoes and (transaction.vague_undo or not start_seen)):
            xid = xid._replace(sequence=_UNKNOWN_SEQUENCE)
        if record.layout and self._writer(record).is_unsupported(record):
            operation = Operation.UNSUPPORTED
        if operation is Operation.DDL:
            commit = None
        place = (record.addressed_as or record).address
        address = (log.sequence, place // 4 + 2, place % 4 * 112 + 16)
        if operation is Operation.ROLLBACK and transaction.vague_undo:
            address = (0, 0, 0)
        start_known, container, raw_xid = commit and start_seen, transaction.container, xid.raw()
        return (
            *(record.scn, transaction.start_scn if start_known else None, commit and commit.scn),
            *(self._date(record.time), self._date(transaction.start_time) if start_known else None),
            *(commit and self._date(commit.time), log.thread, *xid, raw_xid),
            transaction.parent.xid.raw() if transaction.parent else raw_xid,
            *(self._names[operation], int(operation), int(record.is_undo)),
            *_author(transaction if start_seen else BEGINNING),
            record.sequence if commit else 1,
            *(" 0x{:06x}.{:08x}.{:04x} ".format(*address), record.ssn, *address),
            *((container, CONTAINER_IDS.get(container or "", 0)) if self._style.has_dictionary else (None, None)),
            *(CONTAINER_UIDS.get(container or "", 0), 0),
            *self._subject(record),
            record,
        )

    def _date(self, time: int) -> int:
        second = time - time % SECOND
        if second not in self._dates:
            self._dates[second] = Zoned.at(second, self._host_zone).wall
        return self._dates[second]

    def _subject(self, record: Record) -> Row:
        """The columns from SEG_OWNER to INFO."""
        if text := record.verbatim:
            status = 1291 if record.operation is Operation.MISSING_SCN else 0
            kind = _TABLE if text.name else 0
            # Only DDL's redo holds the names themselves.
            is_named = self._style.has_dictionary or record.operation is Operation.DDL or not text.name
            owner, name = (text.owner, text.name) if is_named else ("UNKNOWN", f"OBJ# {text.object_id}")
            return owner, name, name, kind, text.object_id, 0, 0, text.rowid or _PLACEHOLDER, status, text.info
        if not record.layout or not record.segment:
            return None, None, None, 0, 0, 0, 0, _PLACEHOLDER, 0, None
        writer, table, segment = self._writer(record), record.layout.table, record.segment
        rowid = (record.after or record.before or (0,))[-1]
        data_object = data_object_of(rowid)
        if table.index_organized:
            rowid = make_rowid(data_object, 0, 0, file=0)
        hides_rowid = record.hides_rowid or (
            writer.has_unsupported_type
            and Anomaly.PLACEHOLDER_ROWID in record.transaction.anomalies
            and not record.is_undo
        )
        is_nameless = record.operation is Operation.INTERNAL and not record.transaction.rare_spelling
        owner, name = (None, None) if segment.dropped or is_nameless else (writer.owner, writer.name)
        return (
            *(owner, f"{name},{segment.name}" if name and segment.name and writer.known else name, name),
            *(_TABLE_PARTITION if segment.name else _TABLE, segment.object_id, data_object, record.layout.version),
            _PLACEHOLDER if hides_rowid else rowid_text(rowid),
            *self._verdict(record, writer),
        )

    def _verdict(self, record: Record, writer: StatementWriter) -> tuple[int, str | None]:
        """STATUS and INFO."""
        if record.operation is Operation.INTERNAL:
            return 0, None
        if not writer.decoded:
            return 2, "Dictionary Version Mismatch" if writer.known else "Dictionary Mismatch"
        if writer.is_unsupported(record) or writer.updates_a_long(record):
            return 2, None
        if writer.needs_assembly(record):
            return 5, "XML sql_redo needs assembly"
        if record.operation in _VALID or self._names[record.operation] == "INTERNAL":
            return 0, None
        return 2, _NOT_EXECUTABLE.get(record.operation)

    def _writer(self, record: Record) -> StatementWriter:
        layout: Layout | None = record.layout
        segment = record.segment
        assert layout
        assert segment
        anomalies = record.transaction.anomalies
        bare_numbers = Anomaly.BARE_NUMBERS in anomalies if anomalies else False
        key = (segment, layout.version, bare_numbers)
        if key not in self._writers:
            self._writers[key] = StatementWriter(
                layout, segment.object_id, self._style, segment_dropped=segment.dropped, bare_numbers=bare_numbers
            )
        return self._writers[key]

    def with_text(self, header: Row, *, wants_undo: bool) -> list[Row]:
        record: Record = header[-1]
        redo = undo = None
        if record.verbatim:
            redo = record.verbatim.sql and record.verbatim.sql + self._style.delimiter
        elif record.layout:
            writer = self._writer(record)
            redo = writer.redo(record)
            # A long SQL_UNDO adds rows even for a query that does not select it.
            if wants_undo or len(redo or "") > MAX_STRING_BYTES // 4:
                undo = writer.undo(record)
        elif record.operation in _CONTROL_TEXT:
            redo = _CONTROL_TEXT[record.operation] + self._style.delimiter
        pieces = list(zip_longest(_cut(redo, self._style.charset), _cut(undo, self._style.charset)))
        return [(*header[:-1], int(number < len(pieces)), *texts) for number, texts in enumerate(pieces, start=1)]


def _author(transaction: Transaction) -> Row:
    """The columns from TX_NAME to CLIENT_ID. Only a transaction's start holds them."""
    user = "UNKNOWN" if transaction is BEGINNING else transaction.user
    return transaction.name, user, transaction.session_id, transaction.session_serial, transaction.client_id


def _cut(text: str | None, charset: CharacterSet) -> list[str | None]:
    """Cut every 4000 bytes, inside tokens but between characters."""
    if not text or len(text) <= MAX_STRING_BYTES // 4:
        return [text or None]
    pieces: list[str | None] = []
    while text:
        piece = charset.cut(text, MAX_STRING_BYTES)
        pieces.append(piece)
        text = text[len(piece) :]
    return pieces
