"""One session: its settings, its transaction and its locks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from redoline_sandbox.oracle.database import ROOT, Database
from redoline_sandbox.oracle.errors import OracleError, resource_busy
from redoline_sandbox.oracle.grammar.datatypes import parse_type
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.redo.miner import Miner
from redoline_sandbox.oracle.redo.records import Operation, Transaction
from redoline_sandbox.oracle.redo.undo import write_undo
from redoline_sandbox.oracle.results import Field, Outcome
from redoline_sandbox.oracle.storage import tables
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.storage.tables import SchemaObject, Table, View
from redoline_sandbox.oracle.storage.transactions import LATEST, RowLockedError, TransactionStatus
from redoline_sandbox.oracle.storage.users import User
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.types import DataType

_REMOTE_SCN_LEAD = 1_000_000


class Session(ABC):
    """A logged-in user's settings and transaction.

    Queries and commands act on a session, and some of them run SQL of their own. They do so through the abstract
    methods, which `SqlSession` implements in the layer above them.
    """

    def __init__(
        self,
        database: Database,
        user: User,
        container: str | None,
        disconnect: Callable[[], None] | None = None,
        site: str | None = None,
    ) -> None:
        """A session with a connection, and so with `disconnect`, waits for locks; one without fails at once.

        A session without a site is always on the primary.
        """
        self.site = site
        self.database: Database = database
        self.user: User = user
        self.container, self.disconnect = container, disconnect
        self.schema = user.name
        self.nls: Nls = Nls(time_zone=database.host_zone)
        self.max_string_bytes = database.settings.max_string_bytes
        """The longest allowed string, which is higher while a PL/SQL expression is evaluated."""
        self.miner = Miner(database.journal)
        self.transaction: Transaction | None = None
        self.transaction_name: str | None = None
        self.savepoints: dict[str, int] = {}
        self.snapshot_scn = LATEST
        self.read_only = False
        self.parallel_dml: str | None = None
        """ENABLE or FORCE."""
        self.tags: dict[str, str | None] = {}
        self.closed = False
        self.waiting_for: TransactionStatus | None = None
        self._suspended: list[Transaction | None] = []
        self._temporary: dict[Table, Table] = {}
        self._sequence_values: dict[tables.Sequence, int] = {}
        with database.lock:
            self.id, self.logon_time = next(database.session_numbers), database.sysdate()
            self.serial = self.id * 7919 % 65_535 + 1
            self.join_an_instance()
            database.sessions[self.id] = self

    @abstractmethod
    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Outcome:
        """Run a statement. Binds come as on the wire: one for each placeholder in SQL, one for each name in PL/SQL."""

    @abstractmethod
    def forget_plans(self) -> None:
        """Make the session compile its statements again, because something that they depend on has changed."""

    @abstractmethod
    def view_fields(self, view: View) -> list[Field]:
        """Compile the view's query, and return its columns."""

    def join_an_instance(self) -> None:
        threads = self.database.journal.open_threads
        self.thread = threads[self.id % len(threads)].number

    @property
    def on_standby(self) -> bool:
        return self.site == self.database.standby_site

    @property
    def applied_scn(self) -> int | None:
        """The SCN up to which redo has been applied, if the session is on a lagging standby."""
        return self.database.apply_held_at if self.on_standby else None

    @property
    def role(self) -> str:
        return "PHYSICAL STANDBY" if self.on_standby else "PRIMARY"

    @property
    def unique_name(self) -> str:
        return self.database.name + (self.site or "")

    def require_writable(self) -> None:
        if self.on_standby:
            raise OracleError(16000, "database or pluggable database open for read-only access")

    def _require_open(self) -> None:
        if self.closed:
            raise OracleError(1012, "not logged on")

    def wait_for(self, holder: TransactionStatus, *, patient: bool = True) -> None:
        holder.require_decided()
        if not (patient and self.disconnect):
            raise resource_busy()
        blocker: TransactionStatus | None = holder
        while blocker and blocker.open and not blocker.is_in_doubt:
            if blocker is self.transaction or blocker in self._suspended:
                raise OracleError(60, "deadlock detected while waiting for resource")
            blocker = self.database.sessions[blocker.session_id].waiting_for
        self.waiting_for = holder
        self.database.lock.wait_for(lambda: not holder.open or holder.is_in_doubt or self.closed)
        self.waiting_for = None
        self._require_open()

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not self.closed:
            self.database.lock.wait(left)

    def require_settled(self, table: Table) -> None:
        """Before 23ai, a transaction cannot use a table that its parallel execution servers have changed."""
        if self.transaction and table in self.transaction.parallel_tables and not self.database.settings.is_23ai:
            raise OracleError(12838, "cannot read/modify an object after modifying it in parallel")

    def writing_transaction(self, table: Table) -> Transaction:
        self.require_writable()
        if self.read_only:
            raise OracleError(1456, "may not perform insert/delete/update operation inside a READ ONLY transaction")
        self.require_settled(table)
        if self.transaction is None:
            self.transaction = self.new_transaction()
        self.transaction.tables.add(table)
        return self.transaction

    def new_transaction(self) -> Transaction:
        """Begin a transaction. The user and client identifier are logged now, so a later change does not show."""
        transaction = self.database.journal.begin(self.user.name, self.thread, self.container)
        transaction.session_id, transaction.session_serial = self.id, self.serial
        transaction.anomalies = self.database.anomalies.next()
        transaction.client_id, transaction.name = self.tags.get("client_identifier") or None, self.transaction_name
        return transaction

    @contextmanager
    def autonomous_transaction(self) -> Iterator[None]:
        """Suspend the open transaction. The one that takes its place must end before it resumes."""
        outer = self.savepoints, self.snapshot_scn, self.read_only, self.transaction_name
        self._suspended.append(self.transaction)
        self.transaction = None
        self.savepoints, self.snapshot_scn, self.read_only, self.transaction_name = {}, LATEST, False, None
        try:
            yield
            if self.transaction:
                raise OracleError(6519, "active autonomous transaction detected and rolled back")
        finally:
            self.rollback()
            self.transaction = self._suspended.pop()
            self.savepoints, self.snapshot_scn, self.read_only, self.transaction_name = outer
            if self.closed:
                self.rollback()

    def mark(self) -> int:
        return len(self.transaction.undo) if self.transaction else 0

    def undo_to(self, mark: int) -> None:
        while self.transaction and len(self.transaction.undo) > mark:
            segment, rowid, redo = self.transaction.undo.pop()
            undone = segment.versions[rowid]
            restored = segment.versions[rowid] = undone.previous if undone else None
            if restored is None or restored.row is None:
                segment.free.append(rowid)
            if redo:
                write_undo(self.database.journal, redo)

    def commit(self) -> None:
        with self.database.lock:
            self._require_open()
            self._run_deferred_checks()
            self._end(Operation.COMMIT)

    def _run_deferred_checks(self) -> None:
        try:
            for check in self.transaction.deferred_checks if self.transaction else ():
                check()
        except (OracleError, RowLockedError) as error:
            self.rollback()
            raise OracleError(2091, f"transaction rolled back\n{error}") from None

    def leave_in_doubt(self) -> None:
        """Prepare the transaction and detach it. It keeps its locks, and outlives both sessions and restarts."""
        self._run_deferred_checks()
        if transaction := self._detach():
            for each in (*transaction.children.values(), transaction):
                self.database.journal.flush(each)
                each.prepared_scn, each.deferred_checks = self.database.journal.advance(), []
            self.database.lock.notify_all()

    def force(self, local_id: str, end: Callable[[], None]) -> None:
        """End an in-doubt transaction, and leave the session's own as it is."""
        pending = self.database.journal.open_transactions.values()
        found = next((it for it in pending if it.is_in_doubt and not it.parent and it.local_id == local_id), None)
        if not found or found.container != self.container:
            raise OracleError(2058, f"no prepared transaction found with ID {local_id}")
        with self.autonomous_transaction():
            self.transaction = found
            end()

    def rollback(self) -> None:
        with self.database.lock:
            self.undo_to(0)
            self._end(Operation.ROLLBACK)

    def _detach(self) -> Transaction | None:
        transaction, self.transaction = self.transaction, None
        self.savepoints, self.snapshot_scn, self.read_only, self.transaction_name = {}, LATEST, False, None
        return transaction

    def _end(self, operation: Operation) -> None:
        if (transaction := self._detach()) is None:
            return
        self._log_end(transaction, operation)
        # A deleted row's slot is given to a later insert: a ROWID is no key.
        for segment, rowid in dict.fromkeys(entry[:2] for entry in transaction.undo):
            if (version := segment.versions[rowid]) and version.row is None:
                segment.free.append(rowid)
        transaction.undo, transaction.deferred_checks = [], []
        for table in transaction.tables:
            if table.temporary == "SYS$TRANSACTION":
                table.segments[0].empty(table.segments[0].data_object_id)
        self.database.lock.notify_all()

    def _log_end(self, transaction: Transaction, operation: Operation) -> None:
        journal = self.database.journal
        if operation is Operation.COMMIT and Anomaly.DISTRIBUTED in transaction.anomalies:
            # Preparing writes its redo. It then commits at the highest SCN of all the databases that took part.
            journal.flush(transaction)
            journal.scn += _REMOTE_SCN_LEAD
        if transaction.children:  # a new SCN, which all their commits can share
            journal.advance()
        for each in (*transaction.children.values(), transaction):
            journal.end(each, operation)

    def close(self) -> None:
        with self.database.lock:
            if not self.closed:
                self.rollback()
                self.closed = True
                del self.database.sessions[self.id]
                if self.disconnect:
                    self.database.counters.open_sessions[self.user.name] -= 1
                self.database.lock.notify_all()

    def kill(self) -> None:
        self.close()
        if self.disconnect:
            self.disconnect()

    def visible_objects(self) -> Mapping[tuple[str, str], SchemaObject]:
        return {} if self.container == ROOT else self.database.objects

    def storage_of(self, table: Table) -> Table:
        """Each session has its own rows in a temporary table."""
        if not table.temporary:
            return table
        own = self._temporary.get(table)
        if own is None or own.layout_version != table.layout_version:
            own = self._temporary[table] = replace(table, segments=[self.database.new_segment(None)], key_maps={})
        return own

    def parse_type(self, cursor: Cursor) -> DataType:
        def user_defined(cursor: Cursor) -> DataType | None:
            return self.user_type(*cursor.qualified_name(self.schema))

        return parse_type(cursor, self.nls.length_semantics, self.database.settings, user_defined)

    def user_type(self, owner: str, name: str) -> DataType | None:
        found = self.visible_objects().get((owner, name))
        return found.type if isinstance(found, tables.UserType) else None

    def sequence_value(self, sequence: tables.Sequence, *, advance: bool) -> int:
        if advance:
            self._sequence_values[sequence] = sequence.next_value()
        if sequence not in self._sequence_values:
            raise OracleError(8002, f"sequence {sequence.name}.CURRVAL is not yet defined in this session")
        return self._sequence_values[sequence]

    def environment(self) -> dict[str, str | None]:
        """The USERENV namespace of SYS_CONTEXT."""
        name = self.container if self.container and self.container != ROOT else self.database.name
        return {
            **{tag.upper(): self.tags.get(tag) for tag in ("module", "action", "client_info", "client_identifier")},
            **dict.fromkeys(("SESSION_USER", "CURRENT_USER"), self.user.name),
            **dict.fromkeys(("DB_NAME", "SERVICE_NAME"), name),
            **dict.fromkeys(("DB_UNIQUE_NAME", "INSTANCE_NAME"), self.unique_name),
            **dict.fromkeys(("SID", "SESSIONID"), str(self.id)),
            "CURRENT_SCHEMA": self.schema,
            "CON_NAME": self.container or self.database.name,
            "CON_ID": "0" if not self.container else "1" if self.container == ROOT else "3",
            "CDB_NAME": self.database.name if self.container else None,
            "INSTANCE": str(self.thread),
            "DATABASE_ROLE": self.role,
            "SERVER_HOST": "sandbox",
            "LANGUAGE": f"AMERICAN_AMERICA.{self.database.settings.charset.name}",
            "NLS_DATE_FORMAT": self.nls.date_format,
            "NLS_CALENDAR": self.nls.calendar,
        }
