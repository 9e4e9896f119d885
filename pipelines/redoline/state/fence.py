"""Keeps a process that has lost its locks from writing to ClickHouse, even if it does not know that it has.

Each process runs its statements in an empty database of its own. Whoever takes over a lock drops the databases of the
leases that have ended, and from then on ClickHouse refuses whatever their holders send.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property

from redoline.core.errors import ClickHouseError, RedolineError
from redoline.core.findings import Finding
from redoline.core.retry import polling
from redoline.destinations.clickhouse.client import Client, literal, quote
from redoline.destinations.clickhouse.sql import LEASE_PREFIX
from redoline.state.locks import Lease, LeasedLocks

_RIGHTS = (f"CREATE DATABASE, DROP DATABASE ON {LEASE_PREFIX}*.*", "SELECT ON system.processes")
_NEEDS_RIGHTS = "With PostgreSQL as its run storage, Redoline needs further rights."
_ACCESS_DENIED = 497


class Fence:
    """Gives each ClickHouse statement its lease's database, after fencing off the leases that have ended."""

    def __init__(self, locks: LeasedLocks, unfenced: Client) -> None:
        self._locks = locks
        self._client = unfenced
        self._fenced_for: Lease | None = None
        self._mutex = threading.Lock()

    def __call__(self) -> str | None:
        """Return the database for this process's next statement."""
        with self._mutex:
            if (lease := self._locks.lease()) and lease != self._fenced_for:
                try:
                    self._fence_others(lease)
                except ClickHouseError as error:
                    if error.code != _ACCESS_DENIED:
                        raise
                    remedy = _grants(self._client, _RIGHTS)
                    raise RedolineError(f"{_NEEDS_RIGHTS} {error.cause}", remedy=remedy) from None
                self._fenced_for = lease
            return self._prefix + lease.id if lease else None

    @cached_property
    def _prefix(self) -> str:
        return f"{LEASE_PREFIX}{self._locks.scope()}_"

    def _fence_others(self, lease: Lease) -> None:
        if not self._fenced_for or self._fenced_for.id != lease.id:
            self._client.create_database(self._prefix + lease.id)
        # Statements that ClickHouse has already accepted must end before their tables are read. Those of a database
        # that is already dropped count too, because the process that dropped it may have died before they ended.
        for _ in polling(lambda: f"an earlier process's statements in {self._prefix}*. See `system.processes`"):
            if not self._client.running_in(self._prefix, but=self._drop_expired(lease)):
                return

    def _drop_expired(self, lease: Lease) -> set[str]:
        """Drop the databases of the leases that have ended, and return the others."""
        listed = f"SELECT name FROM system.databases WHERE startsWith(name, {literal(self._prefix)})"
        # Our own lease is checked too: a successor cannot have dropped a database that we created after it came.
        names = {name for (name,) in self._client.rows(listed)} | {self._prefix + lease.id}
        alive = {name for name in names if self._locks.is_alive(name.removeprefix(self._prefix))}
        for name in names - alive:
            self._client.drop_database(name)
        return alive


def findings(client: Client) -> Iterator[Finding]:
    if missing := [it for it in _RIGHTS if not client.is_granted(it)]:
        yield Finding(_NEEDS_RIGHTS, _grants(client, missing))


def _grants(client: Client, rights: Iterable[str]) -> str:
    return "\n".join(f"GRANT {it} TO {quote(client.config.user)};" for it in rights)
