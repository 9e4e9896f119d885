"""Writes recorded changes into a sandbox's redo, and leaves its tables as they are."""

import itertools
import struct

from redoline_sandbox.oracle import OracleServer
from redoline_sandbox.oracle.local import LocalSession
from redoline_sandbox.oracle.redo.records import Operation, Record, Transaction, Verbatim
from redoline_sandbox.oracle.storage.transactions import Xid
from redoline_sandbox.oracle.values.rowids import make_rowid, rowid_text
from tests.recorded.recording import Change
from tests.recorded.scenario import CannotRunError
from tests.recorded.statements import sql_redo
from tests.recorded.tables import Table


class Playback:
    def __init__(self, server: OracleServer) -> None:
        # No client of a real Oracle can write redo, so the sandbox offers no public way.
        self._lock, self._journal = server._database.lock, server._database.journal
        self._open: dict[str, Transaction] = {}
        self._rowids: dict[tuple, str] = {}
        self._blocks = itertools.count(1)

    def write(self, change: Change, table: Table) -> None:
        rowid = None if table.is_looked_up else self._rowid(change, table)
        text = Verbatim(sql_redo(change, table), table.owner, table.name, table.object_id, rowid=rowid)
        with self._lock:
            transaction = self._open.get(change.xid) or self._begin(change)
            self._journal.write(Record(Operation[change.operation], transaction, verbatim=text))

    def commit(self, xid: str) -> None:
        with self._lock:
            # Otherwise it could share an SCN with the commit before it.
            self._journal.advance()
            self._journal.end(self._open.pop(xid), Operation.COMMIT)

    def run_without_redo(self, session: LocalSession, statements: list[str]) -> None:
        with self._lock:
            for thread in self._journal.threads:
                self._journal.hold_writer(thread, held=True)
            for statement in statements:
                session.execute(statement)
            session.commit()
            for thread in self._journal.threads:
                thread.unwritten.clear()
                self._journal.hold_writer(thread, held=False)

    def _rowid(self, change: Change, table: Table) -> str:
        """Make up a ROWID when a row first shows, and follow the row by its key."""
        if not table.key:
            raise CannotRunError(f"{table.name} has no primary key, and the recording has no ROWIDs")
        old, new = ((table.name, *map(it.get, table.key)) for it in (change.before, change.before | change.after))
        rowid = self._rowids.pop(old, None) or rowid_text(make_rowid(table.object_id, next(self._blocks), 0))
        if change.operation != "DELETE":
            self._rowids[new] = rowid
        return rowid

    def _begin(self, change: Change) -> Transaction:
        xid = Xid(*struct.unpack("<HHI", bytes.fromhex(change.xid)))
        transaction = self._open[change.xid] = Transaction(xid, change.owner)
        self._journal.open_transactions[xid[:2]] = transaction
        self._journal.advance()
        self._journal.write(Record(Operation.START, transaction))
        transaction.start_scn, transaction.start_time = transaction.last_scn, self._journal.now()
        return transaction
