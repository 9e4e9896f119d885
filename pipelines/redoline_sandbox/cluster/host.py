"""What one replica knows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from redoline_sandbox.clickhouse import QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING, ClickHouseFault, Query

SESSION_NOT_FOUND = 372
SESSION_IS_LOCKED = 373

# A table's database and name.
Table = tuple[str, str]


@dataclass(eq=False)
class Running:
    """A query in progress on a host, and when it began."""

    query: Query
    began: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Host:
    """One simulated replica, with the state that tests change in order to inject faults."""

    name: str
    shard: int
    # Its `{shard}` macro.
    macro: str
    url: str = ""
    # Whether clients and the other hosts can reach it, and whether it can reach Keeper.
    answers: bool = True
    is_in_keeper: bool = True
    # Whether the host leaves distributed DDL waiting in its queue.
    is_slow: bool = False
    lacks_ddl: bool = False
    # The tables that others have written to since it last synced them.
    behind: set[Table] = field(default_factory=set)
    # The tables in which this host has rows that were inserted without a quorum.
    alone_with: set[Table] = field(default_factory=set)
    running: list[Running] = field(default_factory=list)
    _sessions: set[str] = field(default_factory=set)

    def stop(self) -> None:
        self.answers = self.is_in_keeper = False
        self._sessions.clear()

    def start(self) -> None:
        self.answers = self.is_in_keeper = True

    @contextmanager
    def admitting(self, query: Query) -> Iterator[None]:
        """Sessions and query ids are each server's own."""
        if not self.answers:
            raise ConnectionError
        session, query_id = query.options.get("session_id"), query.options.get("query_id")
        if session and query.options.get("session_check") == "1" and session not in self._sessions:
            raise ClickHouseFault(SESSION_NOT_FOUND, f"Session {session} not found. (SESSION_NOT_FOUND)")
        others = [it.query.options for it in self.running]
        if session and any(it.get("session_id") == session for it in others):
            raise ClickHouseFault(SESSION_IS_LOCKED, f"Session {session} is locked by a concurrent client.")
        if query_id and any(it.get("query_id") == query_id for it in others):
            raise ClickHouseFault(
                QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING, f"Query with id = {query_id} is already running."
            )
        self._sessions.add(session or "")
        self.running.append(running := Running(query))
        try:
            yield
        finally:
            self.running.remove(running)
