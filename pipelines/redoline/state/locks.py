"""Locks that the processes of one pipeline share. A dead process's locks are freed, even after kill -9."""

import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

WRITER_LOCK = "writer"
POLL_SECONDS = 0.05


class Locks(ABC):
    @abstractmethod
    def attempt(self, name: str) -> AbstractContextManager[bool]:
        """Hold the lock if it is free, and tell whether it was."""

    @contextmanager
    def hold(self, *names: str) -> Iterator[None]:
        """Wait for any one of these locks."""
        for name in _round_and_round(names):
            with self.attempt(name) as held:
                if held:
                    yield
                    return

    @abstractmethod
    def address(self, name: str) -> tuple[str | None, str]:
        """Return the one host that can take the lock, if there is only one, and a name that no other lock has there."""

    def is_held(self, name: str) -> bool:
        with self.attempt(name) as was_free:
            return not was_free

    def forget(self, name: str) -> None:  # noqa: B027
        """Remove any trace of a lock that nobody will take again."""


class FileLocks(Locks):
    """For one machine. A frozen process keeps its locks, so nobody can take its place."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def attempt(self, name: str) -> Iterator[bool]:
        lock = FileLock(self._path(name), thread_local=False, mode=0o600)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            held = False
        else:
            held = True
        try:
            yield held
        finally:
            lock.release()

    def address(self, name: str) -> tuple[str | None, str]:
        return socket.gethostname(), str(self._path(name).absolute())

    def forget(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._directory / f"{name}.lock"


class Lease(NamedTuple):
    """One process's hold on its locks."""

    id: str
    # How often it has taken a lock under which tables are written.
    takeovers: int


class LeasedLocks(Locks):
    """For several machines. A process that falls silent loses its locks, and may wake up without knowing it."""

    def address(self, name: str) -> tuple[str | None, str]:
        return None, f"{self.scope()}/{name}"

    @abstractmethod
    def scope(self) -> str:
        """Return a name that all who share these locks have, and nobody else."""

    @abstractmethod
    def lease(self) -> Lease | None:
        """Return this process's, unless it has had no lock to write tables under. Raise if it is known to be lost."""

    @abstractmethod
    def is_alive(self, lease_id: str) -> bool:
        """Ask afresh. Raise if this process's own lease is lost."""


def guards_tables(name: str) -> bool:
    return name.partition("-")[0] in (WRITER_LOCK, "plan", "chunk")


def _round_and_round(names: Sequence[str]) -> Iterator[str]:
    while True:
        yield from names
        time.sleep(POLL_SECONDS)
