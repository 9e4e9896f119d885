"""One session's LogMiner state: the added logs, the range and the options."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag
from itertools import groupby, pairwise

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.redo.journal import Journal
from redoline_sandbox.oracle.redo.logs import MEMBERS, OPEN_ENDED, Log, member_name
from redoline_sandbox.oracle.redo.records import BEGINNING, Operation, Record, Transaction, Verbatim

NEW, REMOVEFILE, ADDFILE = 1, 2, 3
Mined = tuple[Record, Log]


class Option(IntFlag):
    """The OPTIONS flags of DBMS_LOGMNR.START_LOGMNR."""

    COMMITTED_DATA_ONLY = 2
    SKIP_CORRUPTION = 4
    DDL_DICT_TRACKING = 8
    DICT_FROM_ONLINE_CATALOG = 16
    DICT_FROM_REDO_LOGS = 32
    NO_SQL_DELIMITER = 64
    PRINT_PRETTY_SQL = 512
    CONTINUOUS_MINE = 1024
    NO_ROWID_IN_STMT = 2048


@dataclass(frozen=True)
class AddedLog:
    """A log file that has been added to a LogMiner session."""

    name: str
    log: Log
    online: bool


def _missing_log() -> OracleError:
    return OracleError(1291, "missing log file")


class Miner:
    """One session's LogMiner: it checks the added logs and reads their records."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.added: list[AddedLog] = []
        self.started = False
        self.low = self.high = 0
        self.options = Option(0)
        self._container: str | None = None
        self.bytes_scanned = 0

    def add_logfile(self, name: str, action: int) -> None:
        if action == REMOVEFILE:
            if not any(added.name == name for added in self.added):
                raise OracleError(1290, f"cannot remove unlisted logfile {name}")
            self.added = [added for added in self.added if added.name != name]
            return
        if action == NEW:
            self.added, self.started = [], False
        new = self._open(name)
        for added in self.added:
            if added.log is new.log:
                raise OracleError(1289, f"cannot add duplicate logfile {name}")
        if self.added and self.added[0].log.incarnation != new.log.incarnation:
            if self.added[0].log.incarnation.dbid != new.log.incarnation.dbid:
                raise OracleError(1286, f"file {name} is from a different database")
            raise OracleError(1287, f"file {name} is from a different database incarnation")
        self.added.append(new)

    def _open(self, name: str) -> AddedLog:
        for thread in self._journal.threads:
            for log in thread.online:
                if any(name == member_name(log.group, member) for member in MEMBERS):
                    return AddedLog(name, log, online=True)
        archived = self._journal.archive.get(name)
        if not archived or archived.missing:
            raise OracleError(1284, f"file {name} cannot be opened\nORA-00308: cannot open archived log '{name}'")
        return AddedLog(name, archived, online=False)

    def start(self, low: int, high: int, options: Option, container: str | None = None) -> None:
        """In a PDB, named by `container`, LogMiner finds the logs itself and shows only that PDB's redo."""
        self.started = False
        if Option.CONTINUOUS_MINE in options:
            raise OracleError(44609, "CONTINOUS_MINE is desupported for use with DBMS_LOGMNR.START_LOGMNR.")
        if options & (Option.DICT_FROM_REDO_LOGS | Option.DDL_DICT_TRACKING):
            raise OracleError(1371, "Complete LogMiner dictionary not found")
        if Option.PRINT_PRETTY_SQL in options:
            raise not_simulated("PRINT_PRETTY_SQL")
        if high and low > high:
            raise OracleError(1281, "SCN range specified is invalid")
        high = high or OPEN_ENDED
        if container:
            self.added = self._find_logs(low, high)
        if not self.added:
            raise OracleError(1292, "no log file has been specified for the current LogMiner session")
        logs = [added.log for added in self.added]
        if Option.DICT_FROM_ONLINE_CATALOG in options and logs[0].incarnation.dbid != self._journal.incarnation.dbid:
            raise OracleError(1295, "DB_ID mismatch between dictionary USE_ONLINE_CATALOG and logfiles")
        first = min(log.first_scn for log in logs)
        if low and not first <= low < max(log.next_scn for log in logs):
            raise _missing_log()
        self.low, self.high, self.options, self._container = low or first, high, options, container
        self.started = True

    def _find_logs(self, low: int, high: int) -> list[AddedLog]:
        if not low or low > self._journal.scn:
            raise OracleError(1281, "SCN range specified is invalid")
        found = []
        for log in self._journal.logs:
            if log.incarnation == self._journal.incarnation and log.next_scn > low and log.first_scn <= high:
                if log.archived and not log.missing:
                    found.append(AddedLog(log.archive_name(1), log, online=False))
                elif log in self._journal.threads[log.thread - 1].online:
                    found.append(AddedLog(member_name(log.group, MEMBERS[0]), log, online=True))
                else:
                    raise _missing_log()
        if not found:
            raise _missing_log()
        return found

    def end(self) -> None:
        if not self.added:
            raise OracleError(1307, "no LogMiner session is currently active")
        self.added, self.started = [], False

    def records(self) -> list[Mined]:
        """Read the logs as they are now: each query does so afresh."""
        if not self.started:
            raise OracleError(
                1306, "dbms_logmnr.start_logmnr() must be invoked before selecting from v$logmnr_contents"
            )
        logs = sorted((self._reopen(added) for added in self.added), key=lambda log: (log.thread, log.sequence))
        # A log that the range touches is read whole, however narrow the range or the filter.
        self.bytes_scanned += sum(log.size for log in logs if log.first_scn <= self.high and log.next_scn > self.low)
        mined = [(record, log) for log in logs for record in log.between(self.low, self.high)]
        if self._container:
            mined = [entry for entry in mined if entry[0].transaction.container == self._container]
        mined.extend(self._gaps(logs))
        mined.sort(key=lambda entry: entry[0].scn)
        return list(_committed_only(mined)) if Option.COMMITTED_DATA_ONLY in self.options else mined

    def _reopen(self, added: AddedLog) -> Log:
        log = added.log
        if added.online and log not in (online := self._journal.threads[log.thread - 1].online):
            found = next((other.sequence for other in online if other.group == log.group), 0)
            raise OracleError(
                310,
                f"archived log contains sequence {found}; sequence {log.sequence} required\n"
                f"ORA-00334: archived log: '{added.name}'",
            )
        if not added.online and log.missing:
            raise OracleError(308, f"cannot open archived log '{added.name}'")
        return log

    def _gaps(self, logs: list[Log]) -> Iterator[Mined]:
        """Report gaps between two logs of a thread. A missing thread, or missing logs at either end, go unreported."""
        for earlier, later in pairwise(logs):
            skips = earlier.thread == later.thread and later.sequence > earlier.sequence + 1
            if skips and earlier.next_scn <= self.high and later.first_scn > self.low:
                text = Verbatim("", info=f"Missing log file(s) for thread number {later.thread}")
                scn = max(earlier.next_scn, self.low)
                yield Record(Operation.MISSING_SCN, BEGINNING, verbatim=text, scn=scn, time=later.first_time), later


def _committed_only(mined: list[Mined]) -> Iterator[Mined]:
    """Group by commit and drop undone work. Rows from before the range are silently lost.

    Rows that share an SCN come reversed, and only SEQUENCE# tells their order.
    """
    pending: dict[Transaction, list[Mined]] = {}
    for entry in mined:
        record = entry[0]
        if record.operation is Operation.MISSING_SCN:
            yield entry
        elif record.operation is Operation.COMMIT:
            kept = pending.pop(record.transaction, [])
            for _, same_scn in groupby(kept, key=lambda each: (each[0].scn, each[0].operation is Operation.START)):
                yield from reversed(list(same_scn))
            yield entry
        elif record.is_undo:
            _cancel(pending.get(record.transaction, []), record)
        else:
            pending.setdefault(record.transaction, []).append(entry)


def _cancel(kept: list[Mined], undo: Record) -> None:
    # A change and the undo of it hold the very same row objects, swapped.
    def is_undone(record: Record) -> bool:
        return record.after is undo.before if undo.before else record.before is undo.after and not record.after

    while kept and is_undone(kept[-1][0]):
        kept.pop()
