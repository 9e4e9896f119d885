"""Locks that the processes of one pipeline share. A dead process's locks are freed, even after kill -9."""

import os
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock, Timeout

from redoline.core.clock import seconds_since
from redoline.core.progress import ProgressMonitor
from redoline.core.retry import polling, waiting_log

WRITER_LOCK = "writer"
POLL_SECONDS = 0.05
# What a lock stands for, by the first word of its name.
_MEANINGS = {
    WRITER_LOCK: "the writer's lock",
    "session": "one of the Oracle sessions that `source.max_sessions` allows",
    "plan": "another load, poll or schema change of the same table",
    "chunk": "another load of the same table",
    "check": "another check of the same table",
}

# Takes the seconds for which the writer has made no progress.
Heartbeat = Callable[[float], None]


class Locks(ABC):
    """The named locks of one pipeline. A writer that makes no progress for `lease_seconds` loses those it holds."""

    def __init__(self, lease_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.heartbeat_seconds = min(2, lease_seconds / 5)

    @abstractmethod
    def attempt(self, name: str) -> AbstractContextManager[bool]:
        """Hold the lock if it is free, and tell whether it was."""

    @contextmanager
    def hold(self, *names: str) -> Iterator[None]:
        """Wait for any one of these locks."""
        meaning = _MEANINGS.get(names[0].partition("-")[0], f"the lock `{names[0]}`")
        for _ in polling(lambda: meaning + self.held_by(names), longest_pause=POLL_SECONDS):
            for name in names:
                with self.attempt(name) as held:
                    if held:
                        yield
                        return
            self.end_stalled_writer()  # which may be the holder of any lock

    def held_by(self, names: Sequence[str]) -> str:
        """Name the holders for a message, as " (process 12 on etl7)". The text is empty if none is known."""
        holders = dict.fromkeys(f"process {it.replace(' ', ' on ')}" for it in map(self._holder, names) if it)
        return f" ({', '.join(holders)})" if holders else ""

    @abstractmethod
    def _holder(self, name: str) -> str:
        """Return the holder's `process_label`, or an empty text."""

    @abstractmethod
    def writer_heartbeat(self) -> AbstractContextManager[Heartbeat]:
        """Give the function that the writer's watchdog calls every `heartbeat_seconds`."""

    def end_stalled_writer(self) -> None:  # noqa: B027
        """Free the locks of a writer that makes no progress, unless they expire by themselves."""

    @abstractmethod
    def address(self, name: str) -> tuple[str | None, str]:
        """Return the one host that can take the lock, if there is only one, and a name that no other lock has there."""

    def is_held(self, name: str) -> bool:
        with self.attempt(name) as was_free:
            return not was_free

    def forget(self, name: str) -> None:  # noqa: B027
        """Remove any trace of a lock that nobody will take again."""


class FileLocks(Locks):
    """Locks for one machine. Only its death frees a process's locks, so a stalled writer is fenced by killing it.

    The writer keeps a heartbeat file open, and sets the file's modification time to the time of its latest progress.
    """

    # Commands and launched runs set this. Any other process, such as a notebook, is the user's and is never killed.
    may_kill_this_process = False

    def __init__(self, directory: Path, lease_seconds: float = 60) -> None:
        super().__init__(lease_seconds)
        self._directory = directory
        self._heartbeat = directory.resolve() / f"{WRITER_LOCK}.heartbeat"
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def attempt(self, name: str) -> Iterator[bool]:
        lock = FileLock(self._path(name), thread_local=False, mode=0o600)
        with ExitStack() as held:
            with suppress(Timeout):
                held.enter_context(lock.acquire(blocking=False))
            if lock.is_locked:
                held.callback(self._path(name, "holder").unlink, missing_ok=True)
                with suppress(OSError):  # the lock works on a full disk too
                    self._path(name, "holder").touch(0o600)
                    self._path(name, "holder").write_text(process_label())
            yield lock.is_locked

    def _holder(self, name: str) -> str:
        with suppress(OSError):
            return self._path(name, "holder").read_text()
        return ""

    @contextmanager
    def writer_heartbeat(self) -> Iterator[Heartbeat]:
        def beat(idle_seconds: float) -> None:
            with suppress(OSError):
                os.utime(self._heartbeat, (time.time() - idle_seconds,) * 2)

        self._heartbeat.unlink(missing_ok=True)  # a killed writer leaves its file behind
        with ExitStack() as opened:
            if self.may_kill_this_process:
                with suppress(OSError):
                    opened.callback(os.close, os.open(self._heartbeat, os.O_CREAT | os.O_WRONLY, 0o600))
            yield beat

    def end_stalled_writer(self) -> None:
        with suppress(OSError, psutil.Error):  # there is no writer, or it belongs to another user
            if writer := self._stalled_writer():
                # After a suspend or a change of the clock, a healthy writer needs a moment to send a heartbeat.
                time.sleep(3 * self.heartbeat_seconds)
                if writer == self._stalled_writer():
                    writer.kill()
                    message = "The writer (process %d) made no progress for %g s, so it was ended. Another takes over."
                    waiting_log.warning(message, writer.pid, self.lease_seconds)

    def _stalled_writer(self) -> psutil.Process | None:
        if seconds_since(self._heartbeat.stat().st_mtime) < self.lease_seconds:
            return None
        pid, _, host = self._holder(WRITER_LOCK).partition(" ")
        if host != socket.gethostname():
            return None
        # The id may have been reused, or come from another container. But only the writer has this file open.
        process = psutil.Process(int(pid))
        return process if any(Path(it.path) == self._heartbeat for it in process.open_files()) else None

    def address(self, name: str) -> tuple[str | None, str]:
        return socket.gethostname(), str(self._path(name).absolute())

    def forget(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str, extension: str = "lock") -> Path:
        return self._directory / f"{name}.{extension}"


class Lease(NamedTuple):
    """One process's hold on its locks."""

    id: str
    # How often the process has taken a lock that lets it write tables. Each time, it must fence earlier holders.
    takeovers: int


class LeasedLocks(Locks):
    """Locks for several machines. A process that falls silent loses its locks, and may wake up without knowing it."""

    def address(self, name: str) -> tuple[str | None, str]:
        return None, f"{self.scope()}/{name}"

    @abstractmethod
    def scope(self) -> str:
        """Return a name that all who share these locks have, and nobody else."""

    @abstractmethod
    def lease(self) -> Lease | None:
        """Return this process's lease once it has taken a lock that guards tables. Raise if the lease is lost."""

    @abstractmethod
    def is_alive(self, lease_id: str) -> bool:
        """Ask the server whether a lease still holds. Raise if this process's own lease is lost."""


@contextmanager
def watchdog(locks: Locks) -> Iterator[None]:
    """Report from a thread how long the writer has made no progress. Enter this only while holding its lock."""
    is_over, monitor = threading.Event(), ProgressMonitor()

    def watch() -> None:
        idle_seconds = 0.0
        while not is_over.wait(locks.heartbeat_seconds):
            # Counting beats, and not reading a clock, leaves out the time for which the machine was asleep.
            idle_seconds = 0 if monitor.has_advanced() else idle_seconds + locks.heartbeat_seconds
            beat(idle_seconds)

    with locks.writer_heartbeat() as beat:
        (thread := threading.Thread(target=watch, name="redoline-watchdog", daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def guards_tables(name: str) -> bool:
    return name.partition("-")[0] in (WRITER_LOCK, "plan", "chunk")


def process_label() -> str:
    return f"{os.getpid()} {socket.gethostname()}"
