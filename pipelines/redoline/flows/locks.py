"""Locks that the processes of one pipeline share. The system frees a dead process's locks, even after kill -9."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

POLL_SECONDS = 0.05


class Locks:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def attempt(self, name: str) -> Iterator[bool]:
        """Hold the lock if it is free, and tell whether it was."""
        lock = FileLock(self._path(name), thread_local=False)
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

    @contextmanager
    def hold(self, *names: str) -> Iterator[None]:
        """Wait for any one of these locks."""
        for name in _round_and_round(names):
            with self.attempt(name) as held:
                if held:
                    yield
                    return

    def is_held(self, name: str) -> bool:
        with self.attempt(name) as was_free:
            return not was_free

    def forget(self, name: str) -> None:
        """Remove the file of a lock that nobody will take again."""
        self._path(name).unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._directory / f"{name}.lock"


def _round_and_round(names: Sequence[str]) -> Iterator[str]:
    while True:
        yield from names
        time.sleep(POLL_SECONDS)
