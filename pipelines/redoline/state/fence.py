"""Keeps a process that has lost its locks from writing to ClickHouse, even if it does not know that it has.

Each process runs its statements in an empty database of its own. Whoever takes over a lock drops the databases of the
leases that have ended, and from then on ClickHouse refuses whatever their holders send.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from redoline.core.errors import ClickHouseError, RedolineError
from redoline.core.findings import Finding
from redoline.destinations.clickhouse.client import Client, literal, quote
from redoline.destinations.clickhouse.sql import LEASE_PREFIX
from redoline.state.locks import POLL_SECONDS, Lease, LeasedLocks

log = logging.getLogger("redoline")

_RIGHTS = (f"CREATE DATABASE, DROP DATABASE ON {LEASE_PREFIX}*.*", "SELECT ON system.processes")
_NEEDS_RIGHTS = "With PostgreSQL as its run storage, Redoline needs further rights."
_ACCESS_DENIED = 497
_QUIET_SECONDS = 10


class Fence:
    def __init__(self, locks: LeasedLocks, unfenced: Client) -> None:
        self._locks = locks
        self._client = unfenced
        self._raised_for: Lease | None = None
        self._raising = threading.Lock()

    def __call__(self) -> str | None:
        """Return the database for this process's next statement."""
        with self._raising:
            if (lease := self._locks.lease()) and lease != self._raised_for:
                with self._naming_the_grants():
                    self._raise(lease)
                self._raised_for = lease
            return self._prefix + lease.id if lease else None

    @cached_property
    def _prefix(self) -> str:
        return f"{LEASE_PREFIX}{self._locks.scope()}_"

    def _raise(self, lease: Lease) -> None:
        if not self._raised_for or self._raised_for.id != lease.id:
            self._client.create_database(self._prefix + lease.id)
        # What ClickHouse has already let in must end before its tables are read. That goes for a database that is
        # gone already too: whoever dropped it may have failed, or may still be waiting.
        began, has_told = time.monotonic(), False
        while self._client.running_in(self._prefix, but=self._drop_the_dead(lease)):
            if not has_told and (has_told := time.monotonic() > began + _QUIET_SECONDS):
                log.warning("Waiting for an earlier process's statements in %s*. See `system.processes`.", self._prefix)
            time.sleep(10 * POLL_SECONDS)

    def _drop_the_dead(self, lease: Lease) -> set[str]:
        """Return the databases of the leases that go on."""
        listed = f"SELECT name FROM system.databases WHERE startsWith(name, {literal(self._prefix)})"
        # Our own is asked about too: a successor that came before it was created has not dropped it.
        names = {name for (name,) in self._client.rows(listed)} | {self._prefix + lease.id}
        alive = {name for name in names if self._locks.is_alive(name.removeprefix(self._prefix))}
        for name in names - alive:
            self._client.drop_database(name)
        return alive

    @contextmanager
    def _naming_the_grants(self) -> Iterator[None]:
        try:
            yield
        except ClickHouseError as error:
            if error.code != _ACCESS_DENIED:
                raise
            raise RedolineError(f"{_NEEDS_RIGHTS} {error.cause}", remedy=_grants(self._client, _RIGHTS)) from None


def findings(client: Client) -> Iterator[Finding]:
    if missing := [it for it in _RIGHTS if not client.is_granted(it)]:
        yield Finding(_NEEDS_RIGHTS, _grants(client, missing))


def _grants(client: Client, rights: Iterable[str]) -> str:
    return "\n".join(f"GRANT {it} TO {quote(client.config.user)};" for it in rights)
