"""Runs LogMiner over a range of SCNs, for all tables at once."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import lenient_text
from redoline.core.changes import AUDIT_SCHEMA, Operation
from redoline.core.config.sections import CaptureConfig
from redoline.core.errors import ConfigError, LoggingGapError, RedoGapError
from redoline.core.mined import MINED_SCHEMA, SLOTS_PER_SEGMENT, MinedDdl
from redoline.core.names import TableName, user_name
from redoline.core.position import DatabaseIdentity
from redoline.core.table import Table
from redoline.sources.oracle.catalog import extents_of, missing_table, object_ids
from redoline.sources.oracle.deployment import ROOT
from redoline.sources.oracle.fixes import literal
from redoline.sources.oracle.logs import Log, logs_between
from redoline.sources.oracle.session import Session

_NEW_LIST, _ADD_TO_LIST = 1, 3
# NO_SQL_DELIMITER and NO_ROWID_IN_STMT. COMMITTED_DATA_ONLY would silently lose the rows that a transaction wrote
# before the range.
_OPTIONS = 64 + 2048
_ONLINE_CATALOG = 16
_HOLE_IN_THE_LOGS = 1291
_LONGEST_IN_LIST = 1000
# In bytes: the most that a row of the view holds, a guess for a column's name and value, and what a fetch aims at.
_SQL_PER_ROW, _SQL_PER_COLUMN, _SQL_PER_FETCH = 4000, 40, 2**23
_CONTROLS = f"{Operation.START}, {Operation.COMMIT}, {Operation.ROLLBACK}"
_SLOT = f"xidusn * {SLOTS_PER_SEGMENT} + xidslt"
_TRANSACTION = f"NVL(({_SLOT}) * {2**32} + xidsqn, -1)"
# The view's numbers have no precision, and the driver would make doubles of them.
_COLUMNS = (
    "CAST(scn AS NUMBER(18)), timestamp, CAST(operation_code AS NUMBER(9)), "
    f"CAST({_SLOT} AS NUMBER(18)), CAST(xidsqn AS NUMBER(18)), seg_owner, table_name, CAST(data_obj# AS NUMBER(18)), "
    "row_id, CAST(rollback AS NUMBER(9)), CAST({status} AS NUMBER(9)), CAST(csf AS NUMBER(9)), "
    f"CASE WHEN operation_code NOT IN ({_CONTROLS}) THEN sql_redo END"
)
_AUDIT_COLUMNS = {
    "user": "username",
    "session": "CAST(session# AS NUMBER(18))",
    "client": "client_id",
    "transaction_name": "tx_name",
    "thread": "CAST(thread# AS NUMBER(18))",
    "redo_address": "TRIM(rs_id)",
}
_LOGGING_TURNED_OFF = (
    f"(operation_code = {Operation.DDL} AND UPPER(sql_redo) LIKE '%ALTER%DATABASE%DROP%SUPPLEMENTAL%LOG%DATA%' "
    "AND table_name IS NULL AND csf = 0)"
)
# Oracle's own steps within a user's statement, which is logged too. INFO may be NULL.
_INTERNAL_DDL = f"(operation_code = {Operation.DDL} AND NVL(info, ' ') LIKE 'INTERNAL DDL%')"
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
# A statement with brackets, such as (ALL) COLUMNS, drops only a level above minimal logging.
_DROPS_MINIMAL_LOGGING = re.compile(r"(?i)\s*alter\s+(pluggable\s+)?database\b[^(]*\bdrop\s+supplemental\b[^(]*")
_ROW_CHANGES = f"{Operation.INSERT}, {Operation.DELETE}, {Operation.UPDATE}"
# A status of our own, for a row that does not say which container it is from.
_OF_NO_CONTAINER = -1
# Internal bookkeeping, SELECT FOR UPDATE and GoldenGate's markers.
_CHANGING_NOTHING = "0, 25, 27"


class LogMiner:
    """Queries V$LOGMNR_CONTENTS on one Oracle session, for a fixed list of tables."""

    def __init__(
        self,
        session: Session,
        identity: DatabaseIdentity,
        tables: Sequence[Table],
        config: CaptureConfig,
        audit: Collection[str] = (),
        partition_ids: Sequence[Collection[int]] = (),
        postponed: Collection[int] = (),
        resumed: Mapping[int, int] | None = None,
    ) -> None:
        """A pass over all slots omits the changes of `postponed`, and reads each of `resumed` from its start SCN."""
        self._postponed, self._resumed = postponed, resumed or {}
        self._audit = [field for field in AUDIT_SCHEMA if field.name in audit]
        self._config = config
        self._session, self._in_logminer = session, session.for_mining
        # The online catalog needs a database that is open for writing.
        self._has_dictionary = not session.deployment.is_standby
        self._identity = identity
        self._tables = tables
        self._names = pa.array([f'{table.name.owner}"{table.name.name}' for table in tables], pa.large_string())
        owners = {table.object_id: at for at, table in enumerate(tables)}
        owners |= {number: at for at, numbers in enumerate(partition_ids) for number in numbers}
        self._object_ids, self._owners = pa.array(owners, pa.int64()), pa.array(owners.values(), pa.int32())

    def __call__(self, after: int, end: int, slots: Collection[int] | None = None, /) -> Iterator[pa.RecordBatch]:
        query = self._query(after, slots)
        with self._mining(after if slots else min([after + 1, *self._resumed.values()]) - 1, end):
            for batch in self._in_logminer.batches(*query, self._rows_per_fetch()):
                yield self._normalized(batch, end)

    def commits(self, after: int, end: int) -> Iterator[pa.RecordBatch]:
        """Yield only the COMMIT rows, of all transactions."""
        commits = self._here(f"operation_code = {Operation.COMMIT}")
        query = f"SELECT {_COLUMNS.format(status='status')} FROM v$logmnr_contents WHERE {commits}"
        with self._mining(after, end):
            for batch in self._in_logminer.batches(query, {}):
                yield self._normalized(batch, end)

    def log_start_before(self, scn: int, /) -> int:
        return self._logs(scn - 2, scn - 1)[-1].first_scn

    def logging_changes(self, after: int, end: int) -> dict[TableName | None, int]:
        """Return the last SCN at which supplemental logging was altered, for each table and (None) the database."""
        alters_logging = f"operation_code = {Operation.DDL} AND UPPER(sql_redo) LIKE '%ALTER%SUPPLEMENTAL%LOG%'"
        rows = self._rows(after, end, "seg_owner, table_name, scn", self._here(alters_logging, or_in_root=True))
        return {TableName(owner, name) if name else None: int(scn) for owner, name, scn in rows}

    def ddl(self, after: int, end: int) -> list[MinedDdl]:
        """Return all but internal DDL, in order."""
        query = (
            "SELECT CAST(scn AS NUMBER(18)), timestamp, seg_owner, table_name, CAST(data_obj# AS NUMBER(18)), "
            f"CAST(csf AS NUMBER(9)), CAST(CASE WHEN {_INTERNAL_DDL} THEN 1 ELSE 0 END AS NUMBER(9)), sql_redo "
            f"FROM v$logmnr_contents WHERE {self._here(f'operation_code = {Operation.DDL}')}"
        )
        statements, text, is_internal = [], b"", False
        with self._mining(after, end):
            # The text may not be valid UTF-8, and the driver leaves it undecoded only when it fetches Arrow.
            for batch in self._in_logminer.batches(query, {}):
                columns = [*batch.columns[:-1], batch.columns[-1].cast(pa.large_binary())]
                for scn, time, owner, name, object_id, continues, says_internal, piece in zip(
                    *(it.to_pylist() for it in columns), strict=True
                ):
                    text += piece or b""
                    is_internal |= bool(says_internal)  # a continuation row need not repeat it
                    if continues:
                        continue
                    if not is_internal:
                        table = TableName(owner or "", name or "")
                        statements.append(MinedDdl(scn, time, table, object_id, text.decode(errors="replace")))
                    text, is_internal = b"", False
        return statements

    def shows_a_change(self, after: int, end: int, numbers: Collection[int]) -> bool:
        """Tell whether LogMiner can spell out a change to a row of any of these objects."""
        of_them = _is_in("data_obj#", numbers)
        is_readable = self._here(f"operation_code IN ({_ROW_CHANGES}) AND status = 0 AND {of_them}")
        return bool(self._rows(after, end, "scn", f"{is_readable} AND ROWNUM = 1"))

    def dropped_objects(self, after: int, end: int) -> set[int]:
        """Return the numbers of the objects that had rows changed, and that the catalog no longer has."""
        of_no_table = f"operation_code IN ({_ROW_CHANGES}) AND (seg_owner IS NULL OR seg_owner = 'UNKNOWN')"
        rows = self._rows(after, end, "DISTINCT data_obj#", self._here(of_no_table))
        # Without a dictionary, every object is unknown.
        return {int(number) for (number,) in rows} - (set() if self._has_dictionary else object_ids(self._session))

    def require_readable(self, log: Log) -> None:
        self._add(log, _NEW_LIST)

    def _rows_per_fetch(self) -> int:
        """A fetch is copied several times, in each session that mines, so long statements come in fewer rows."""
        sizes = (_SQL_PER_ROW if it.is_loosely_logged else len(it.columns) * _SQL_PER_COLUMN for it in self._tables)
        row_bytes = min(max(sizes, default=1), _SQL_PER_ROW)
        return min(self._session.config.fetch_size, _SQL_PER_FETCH // row_bytes)

    def _rows(self, after: int, end: int, columns: str, condition: str) -> list[tuple[Any, ...]]:
        with self._mining(after, end):
            return self._in_logminer.rows(f"SELECT {columns} FROM v$logmnr_contents WHERE {condition}")

    def _here(self, condition: str, *, or_in_root: bool = False) -> str:
        """Limit a condition to our container: by name where possible, as that survives plugging a PDB in again."""
        if not self._session.deployment.container_id:
            return condition
        if not self._has_dictionary:  # SRC_CON_NAME and SRC_CON_ID both need a dictionary
            return f"({condition} AND src_con_uid IN ({'0, 1, ' if or_in_root else ''}{self._session.container_uid}))"
        names = [literal(it) for it in (str(self._identity.pdb), *([ROOT] if or_in_root else []))]
        # A PDB is given only its own redo, whether or not the rows say so.
        name = f"NVL(src_con_name, {names[0]})" if self._session.deployment.mines_inside_pdb else "src_con_name"
        return f"({condition} AND {name} IN ({', '.join(names)}))"

    def _logs(self, after: int, end: int) -> list[Log]:
        return logs_between(self._session, self._identity.incarnation, after, end)

    @contextmanager
    def _mining(self, after: int, end: int) -> Iterator[None]:
        logs = self._logs(after, end)
        if not self._session.deployment.mines_inside_pdb:  # there LogMiner finds the logs itself and refuses a list
            for index, log in enumerate(logs):
                self._add(log, _ADD_TO_LIST if index else _NEW_LIST)
        self._in_logminer.execute(
            "BEGIN SYS.DBMS_LOGMNR.START_LOGMNR(STARTSCN => :low, ENDSCN => :high, OPTIONS => :how); END;",
            low=max(after + 1, logs[0].first_scn),
            high=end,
            how=_OPTIONS + _ONLINE_CATALOG * self._has_dictionary,
        )
        yield
        # Frees LogMiner's memory. After an error the caller ends the whole session instead.
        self._in_logminer.execute("BEGIN SYS.DBMS_LOGMNR.END_LOGMNR; END;")

    def _add(self, log: Log, how: int) -> None:
        self._in_logminer.execute(
            "BEGIN SYS.DBMS_LOGMNR.ADD_LOGFILE(LOGFILENAME => :path, OPTIONS => :how); END;", path=log.path, how=how
        )

    def _is_of_marker(self, marker: TableName, binds: dict[str, object]) -> str:
        if self._has_dictionary:
            binds |= {"marker_owner": marker.owner, "marker_name": marker.name}
            return "(seg_owner = :marker_owner AND table_name = :marker_name)"
        if not (extent := extents_of(self._session, marker.owner, marker.name).get(marker)):
            raise missing_table(self._session, marker)
        return _is_in("data_obj#", [extent.object_id, *extent.partition_ids])

    def _query(self, after: int, slots: Collection[int] | None) -> tuple[str, dict[str, object]]:
        binds: dict[str, object] = {}
        for index, table in enumerate(self._tables):
            binds |= {f"o{index}": table.name.owner, f"t{index}": table.name.name}
        by_name = _is_in("(seg_owner, table_name)", [f"(:o{at}, :t{at})" for at in range(len(self._tables))])
        # The catalog is today's, so a table or a partition that was dropped since shows only by its number.
        by_number = _is_in("data_obj#", self._object_ids.to_pylist())
        of_tables, skips = [by_name, by_number], []
        if marker := self._config.marker_table:
            of_tables.append(self._is_of_marker(marker.in_sql, binds))
            skips.append(of_tables[-1])
        if users := self._config.skip_users:
            binds |= {f"u{index}": user_name(user) for index, user in enumerate(users)}
            skips.append(_is_in("username", [f":u{index}" for index in range(len(users))]))
        status, alarms = "status", [f"operation_code = {Operation.MISSING_SCN}", f"status = {_HOLE_IN_THE_LOGS}"]
        if self._session.deployment.container_id and not self._has_dictionary:
            alarms.append(f"(src_con_uid IS NULL AND operation_code IN ({_ROW_CHANGES}) AND {by_number})")
            status = f"CASE WHEN {alarms[-1]} THEN {_OF_NO_CONTAINER} ELSE status END"
        columns = [_COLUMNS.format(status=status), *(_AUDIT_COLUMNS[field.name] for field in self._audit)]
        if skips:
            columns.append(f"CAST(CASE WHEN {' OR '.join(skips)} THEN 1 ELSE 0 END AS NUMBER(9))")
        changes = f"operation_code NOT IN ({_CHANGING_NOTHING}) AND NOT {_INTERNAL_DDL} AND ({' OR '.join(of_tables)})"
        if self._postponed and not slots:
            changes += f" AND NOT {_is_in(_TRANSACTION, sorted(self._postponed))}"
        wanted = f"(operation_code IN ({_CONTROLS}) OR ({changes}))"
        if slots:
            wanted += f" AND {_is_in(_SLOT, slots)}"
        elif resumed := {f"s{at}": xid >> 32 for at, xid in enumerate(sorted(self._resumed))}:
            binds |= {"after_scn": after, **resumed}
            wanted += f" AND (scn > :after_scn OR {_is_in(_SLOT, [f':{name}' for name in resumed])})"
        terms = [*alarms, self._here(_LOGGING_TURNED_OFF, or_in_root=True), f"({self._here(wanted)})"]
        return f"SELECT {', '.join(columns)} FROM v$logmnr_contents WHERE {' OR '.join(terms)}", binds

    def _normalized(self, batch: pa.RecordBatch, end: int) -> pa.RecordBatch:
        scn, time, operation, slot, sequence, owner, name, object_id, rowid, undo, status = batch.columns[:11]
        continues, sql, *rest = batch.columns[11:]
        audit, marks = rest[: len(self._audit)], rest[len(self._audit) :]
        skips = marks[0] if marks else pa.repeat(0, len(batch))
        missing = pc.or_kleene(pc.equal(operation, Operation.MISSING_SCN.value), pc.equal(status, _HOLE_IN_THE_LOGS))
        if missing.true_count:
            raise RedoGapError(scn.filter(missing)[0].as_py(), end)
        if pc.equal(status, _OF_NO_CONTAINER).true_count:
            raise ConfigError(
                "LogMiner on this standby does not say which pluggable database a change is from.",
                remedy="Put the primary in `source.dsn`, and the standby in `source.standby_dsn`.",
            )
        if (is_ddl := pc.equal(operation, Operation.DDL.value)).true_count:
            for at, text in zip(scn.filter(is_ddl).to_pylist(), lenient_text(sql.filter(is_ddl)), strict=True):
                if _DROPS_MINIMAL_LOGGING.fullmatch(_COMMENT.sub(" ", text)):
                    raise LoggingGapError(at)
        table = self._owners.take(pc.index_in(object_id, self._object_ids))
        if pc.and_(table.is_null(), name.is_valid()).true_count:  # a new partition has a number of its own
            names = pc.binary_join_element_wise(owner, name, pa.scalar('"', name.type))
            table = pc.coalesce(table, pc.index_in(names, self._names))
        slot, sequence, undo, status, continues = (
            numbers.fill_null(0) for numbers in (slot, sequence, undo, status, continues)
        )
        columns = [scn, time, operation, slot, sequence, table, rowid, undo, status, skips, continues, sql]
        schema = pa.schema([*MINED_SCHEMA, *self._audit])
        return pa.record_batch([*columns, *audit], names=schema.names).cast(schema)


def _is_in(expression: str, values: Collection[str | int]) -> str:
    items = list(map(str, values))
    lists = (items[start : start + _LONGEST_IN_LIST] for start in range(0, len(items), _LONGEST_IN_LIST))
    return "(" + (" OR ".join(f"{expression} IN ({', '.join(part)})" for part in lists) or "1 = 0") + ")"
