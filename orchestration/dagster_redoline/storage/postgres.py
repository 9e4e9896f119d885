"""Locks and cursors in PostgreSQL, for a Dagster that runs on several machines.

Both go through one connection. PostgreSQL ends it when the process falls silent, which frees the locks and, in the same
moment, takes away the process's only way to move a cursor. The process cuts the connection itself when its writer
stalls, or when PostgreSQL does not answer.
"""

import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy as sql

from dagster_redoline import internals
from redoline.core.config.sections import Config
from redoline.core.errors import LeaseLostError, RedolineError
from redoline.core.route import digest
from redoline.state.locks import Heartbeat, Lease, LeasedLocks, guards_tables, process_label

# The first release that has idle_session_timeout.
OLDEST_RELEASE = 14

_BEGIN = (
    "SELECT pg_backend_pid(), set_config('idle_session_timeout', :timeout, false), "
    "set_config('application_name', :holder, false), pg_advisory_lock(:lease)"
)
# A pooler that moves a client between sessions would leave the locks behind, so each statement names its session.
_IN_OUR_SESSION = "pg_backend_pid() = :session"
_HOLDER = (
    "SELECT (SELECT coalesce(application_name, '') FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND objsubid = 1 AND granted "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    f"AND (classid::bigint << 32 | objid::bigint) = :lock) WHERE {_IN_OUR_SESSION}"
)
_GET = f"SELECT json_object_agg(key, value) FROM kvs WHERE key = ANY(:keys) HAVING {_IN_OUR_SESSION}"
_SET = (
    f"INSERT INTO kvs (key, value) SELECT :key, :text WHERE {_IN_OUR_SESSION} "
    "ON CONFLICT (key) DO UPDATE SET value = excluded.value RETURNING true"
)


def lock_number(pipeline: str, lock: str) -> int:
    return int(digest(["redoline", pipeline, lock]), 16) >> 1


class PostgresLease(LeasedLocks):
    """Keeps locks and cursors in one PostgreSQL session, which stays open for as long as any lock is held."""

    def __init__(self, storage: internals.SqlStorage, config: Config) -> None:
        super().__init__(config.lease_seconds)
        self._storage, self._name = storage, config.name
        self._database = config.target.database
        self._mutex = threading.RLock()
        self._opened = ExitStack()
        self._connection: sql.Connection | None = None
        self._lease = Lease("", 0)
        # PostgreSQL would give a session the same lock twice.
        self._held: set[str] = set()
        # A lost lease is never renewed, since work that began under the lost locks may go on in some thread.
        self._is_lost = False

    def scope(self) -> str:
        return digest([internals.storage_id(self._storage), self._name, self._database])[:12]

    def get(self, keys: Collection[str]) -> Mapping[str, str]:
        return self._value(_GET, keys=list(keys)) or {}

    def set(self, key: str, text: str) -> None:
        self._value(_SET, key=key, text=text)

    def purge(self) -> None:
        """That is left to the server's own vacuum."""

    @contextmanager
    def attempt(self, name: str) -> Iterator[bool]:
        with self._mutex:
            if is_ours := name not in self._held and self._call("pg_try_advisory_lock", name):
                self._held.add(name)
                self._lease = Lease(self._lease.id, self._lease.takeovers + guards_tables(name))
        try:
            yield is_ours
        finally:
            if is_ours:
                with self._mutex:
                    with suppress(LeaseLostError):
                        self._call("pg_advisory_unlock", name)
                    self._held.remove(name)

    def is_held(self, name: str) -> bool:
        return self._value(_HOLDER, lock=self._number(name)) is not None

    def _holder(self, name: str) -> str:
        return str(self._value(_HOLDER, lock=self._number(name)) or "").removeprefix("redoline ")

    def writer_heartbeat(self) -> AbstractContextManager[Heartbeat]:
        def beat(idle_seconds: float) -> None:
            if idle_seconds >= self.lease_seconds:
                self._is_lost = True
                _cut(self._socket)

        return nullcontext(beat)

    def lease(self) -> Lease | None:
        # The lease is read first, because a loss empties it, and an empty one would let a statement go unfenced.
        lease = self._lease
        if self._is_lost:
            raise LeaseLostError
        return lease if lease.takeovers else None

    def is_alive(self, lease_id: str) -> bool:
        return self.is_held(f"lease-{lease_id}")

    def _call(self, function: str, lock: str) -> bool:
        return bool(self._value(f"SELECT {function}(:lock) WHERE {_IN_OUR_SESSION}", lock=self._number(lock)))

    def _number(self, lock: str) -> int:
        return lock_number(self._name, lock)

    def _value(self, statement: str, **binds: object) -> Any:
        with self._mutex:
            if self._is_lost:
                raise LeaseLostError
            connection = self._connection or self._connect()
            try:
                return self._execute(connection, statement, binds | {"session": self._session})
            except (sql.exc.OperationalError, sql.exc.InterfaceError, sql.exc.InternalError, sql.exc.NoResultFound):
                self._is_lost = bool(self._held)
                self._disconnect()
                raise LeaseLostError from None

    def _execute(self, connection: sql.Connection, statement: str, binds: Mapping[str, object]) -> Any:
        # The driver has no timeout for a reply. After this long, the server would end a healthy session too.
        deadline = threading.Timer(self.lease_seconds, _cut, [self._socket])
        deadline.daemon = True
        deadline.start()
        try:
            return connection.execute(sql.text(statement), binds).scalar_one()
        finally:
            deadline.cancel()

    def _connect(self) -> sql.Connection:
        connection = self._opened.enter_context(internals.connect(self._storage))
        self._opened.callback(connection.invalidate)  # or a pool would keep the session, with its locks
        self._socket = self._opened.enter_context(socket.socket(fileno=socket.dup(connection.connection.fileno())))
        if (connection.dialect.server_version_info or ()) < (OLDEST_RELEASE,):
            self._disconnect()
            raise RedolineError(
                "Dagster's PostgreSQL is too old to free the locks of a frozen writer.",
                remedy=f"Upgrade it to release {OLDEST_RELEASE} or later.",
            )
        lease = Lease(uuid.uuid4().hex[:16], 0)
        binds = {
            "timeout": f"{int(self.lease_seconds * 1000)}ms",
            "holder": f"redoline {process_label()}",
            "lease": self._number(f"lease-{lease.id}"),
        }
        try:
            self._session = self._execute(connection, _BEGIN, binds)
        except BaseException:
            self._disconnect()
            raise
        self._connection, self._lease = connection, lease
        threading.Thread(target=self._keep_alive, args=[connection], name="redoline-lease", daemon=True).start()
        return connection

    def _keep_alive(self, connection: sql.Connection) -> None:
        while self._connection is connection:
            time.sleep(self.heartbeat_seconds)
            with self._mutex, suppress(LeaseLostError):
                if self._connection is connection and self._held:
                    self._value(f"SELECT true WHERE {_IN_OUR_SESSION}")
                elif self._connection is connection:
                    self._disconnect()

    def _disconnect(self) -> None:
        self._connection, self._lease = None, Lease("", 0)
        self._opened.close()


def _cut(connection: socket.socket) -> None:
    """End the session from any thread. A statement that is waiting for its reply fails at once."""
    with suppress(OSError):  # it is closed already
        connection.shutdown(socket.SHUT_RDWR)
