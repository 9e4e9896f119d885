"""Runs statements on one shard. A single server counts as one shard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from redoline.core.errors import ClickHouseError, ConfigError
from redoline.destinations.clickhouse.hosts.channel import Channel, Reply, Session
from redoline.destinations.clickhouse.hosts.server import NO_SUCH_SESSION, Server, Settings
from redoline.destinations.clickhouse.sql import TableRef

_NO_SUCH_MACRO = (62, 139)
# A load balancer that pins connections may never reach a session's host again, so a statement tries several sessions.
_SESSIONS_PER_STATEMENT = 6


@dataclass(frozen=True)
class Preconditions:
    """What must hold on the server that runs a statement."""

    # The server has every row that was written to these tables, and has finished their deletes.
    reads: Sequence[TableRef] = ()
    # The server knows the parts and mutations of these tables.
    watches: Sequence[TableRef] = ()
    # No host is running a statement with this id.
    query_id: str | None = None
    # The reply is read later, and keeps its session busy until then.
    is_streamed: bool = False


class Shard:
    """A shard that is a single server, which is always up to date."""

    def __init__(self, server: Server) -> None:
        self._channel = Channel(server)

    @property
    def server(self) -> Server:
        """A server of the shard that answers."""
        return self._channel.server

    def run(self, work: Callable[[Channel], Reply], needs: Preconditions) -> Reply:
        return work(self._channel)

    def insert_settings(self) -> Settings:
        return {}

    def invalidate(self) -> None:
        """Make each server prove again that it is up to date before its next statement."""


class SessionShard(Shard, ABC):
    """Sends each statement in an HTTP session whose server has been checked."""

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._idle: list[Session] = []

    def run(self, work: Callable[[Channel], Reply], needs: Preconditions) -> Reply:
        tries = 0
        while True:
            idle = self._idle  # `invalidate` replaces the list, which also retires the sessions in use
            session = None
            try:
                self._prepare(session := self._session_from(idle), needs)
                reply = work(session)
            except ClickHouseError as error:
                if error.code != NO_SUCH_SESSION or (tries := tries + 1) == _SESSIONS_PER_STATEMENT:
                    self._note_failure(session.server if session else None, error)
                    raise
            else:
                if not needs.is_streamed:
                    idle.append(session)
                return reply

    def invalidate(self) -> None:
        self._idle = []

    def _session_from(self, idle: list[Session]) -> Session:
        with suppress(IndexError):  # other threads take from it too
            while True:
                if (session := idle.pop()).is_fresh:
                    return session
        return self._open()

    @abstractmethod
    def _open(self) -> Session: ...

    def _prepare(self, session: Session, needs: Preconditions) -> None:
        """Raise unless the server is ready for the statement."""

    def _note_failure(self, server: Server | None, error: ClickHouseError) -> None:
        self.invalidate()


class PinnedHost(SessionShard):
    """One host of a cluster, used without replication. No statement may reach another host."""

    _name: str | None = None

    def require_alone(self) -> None:
        """Open several sessions, so that a load balancer is likely to be detected before anything is written."""
        for _ in range(_SESSIONS_PER_STATEMENT):
            self._open()

    def _open(self) -> Session:
        session = Session(self.server)
        ((name,),) = session.rows("SELECT hostName()")
        if self._name not in (None, name):
            raise ConfigError(
                f"{self.server.url} leads to several ClickHouse servers, among them {self._name} and {name}.",
                remedy="Name their cluster in `target.cluster`, or give the address of one server in `target.url`.",
            )
        self._name = name
        return session

    def _note_failure(self, server: Server | None, error: ClickHouseError) -> None:
        super()._note_failure(server, error)
        if error.code is None:  # it may come back under another name
            self._name = None


def lone_server(server: Server) -> Shard:
    try:
        Channel(server).query("SELECT getMacro('replica')")  # unlike the system tables, this needs no grant
    except ClickHouseError as error:
        if error.code in _NO_SUCH_MACRO:
            return Shard(server)
        raise
    shard = PinnedHost(server)
    shard.require_alone()
    return shard
