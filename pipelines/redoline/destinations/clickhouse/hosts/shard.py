"""The servers that hold one share of the rows. A lone server holds them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from redoline.core.errors import ClickHouseError, ConfigError
from redoline.destinations.clickhouse.hosts.channel import Channel, Reply, Session
from redoline.destinations.clickhouse.hosts.server import NO_SUCH_SESSION, Server, Settings
from redoline.destinations.clickhouse.sql import TableRef

_NO_SUCH_MACRO = (62, 139)
# A balancer that keeps each connection to one host never comes round, so a statement gets other sessions to try.
_SESSIONS_PER_STATEMENT = 6


@dataclass(frozen=True)
class Preconditions:
    """What must hold on the server that runs a statement."""

    # It has every row that was written to these, and has done every delete.
    reads: Sequence[TableRef] = ()
    # It knows the parts and mutations of these.
    watches: Sequence[TableRef] = ()
    # No host is running a statement with this id.
    query_id: str | None = None
    # The reply is read later, and keeps its session busy until then.
    is_streamed: bool = False


class Shard:
    """A server that is alone."""

    def __init__(self, server: Server) -> None:
        self._channel = Channel(server)

    @property
    def server(self) -> Server:
        """One that answers."""
        return self._channel.server

    def run(self, work: Callable[[Channel], Reply], needs: Preconditions) -> Reply:
        return work(self._channel)

    def insert_settings(self) -> Settings:
        return {}

    def invalidate(self) -> None:
        """Take no server to be up to date until it has shown so again."""


class SessionShard(Shard, ABC):
    """Sends each statement in a session whose server has been found fit."""

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._idle: list[Session] = []

    def run(self, work: Callable[[Channel], Reply], needs: Preconditions) -> Reply:
        tries = 0
        while True:
            idle = self._idle  # a doubt replaces the list, and so also ends the sessions that are in use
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
    """A cluster's host that is used by itself. Its tables are its own, so no statement may get to another."""

    _name: str | None = None

    def require_alone(self) -> None:
        """Find a balancer before anything is written, if it can be found that soon."""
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
