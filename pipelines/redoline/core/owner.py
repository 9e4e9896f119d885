"""Identifies a ClickHouse table's pipeline and its Oracle database. The table's comment records both."""

import socket
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from redoline.core.table import Frozen


class SourceDatabase(Frozen):
    """Identifies an Oracle database across switchovers and RESETLOGS. The DBID is None if the user may not read it."""

    dbid: int | None = None
    container: str | None = None

    def differs_from(self, other: "SourceDatabase | None") -> bool:
        return other is not None and any(ours and (getattr(other, key) or ours) != ours for key, ours in self)

    def __str__(self) -> str:
        return ", ".join(filter(None, [f"DBID {self.dbid}" if self.dbid else None, self.container]))


class Owner(Frozen):
    """The pipeline, in one Dagster home, that owns a ClickHouse table."""

    pipeline: str
    # The id is stored with the checkpoints, so it follows them when they are moved or restored.
    id: str
    # Distinguishes configs that have the same name in that home.
    config: str
    # The config's path. It is not recorded where several machines share a pipeline, as each may use another path.
    config_path: str | None = None
    # The writer's lock is a file on `host`, or a name in PostgreSQL if `host` is None.
    host: str | None = None
    lock: str

    def __str__(self) -> str:
        return f"{self.host}:{self.lock}" if self.host else "PostgreSQL"

    def shares_lock_with(self, other: "Owner") -> bool:
        if self.is_on_this_host and other.is_on_this_host:
            with suppress(OSError):  # one folder may be mounted under two paths
                return Path(self.lock).parent.samefile(Path(other.lock).parent)
        return (self.host, self.lock) == (other.host, other.lock)

    def is_another_config_beside(self, other: "Owner") -> bool:
        """Tell whether this is a second config file with the other's `name` and home, and not one that was moved."""
        if not (self.config_path and other.config_path) or self.config_path == other.config_path:
            return False
        if self.id != other.id or not self.shares_lock_with(other):
            return False
        try:
            return not Path(self.config_path).samefile(other.config_path)
        except OSError as error:
            return isinstance(error, PermissionError)

    @property
    def is_on_this_host(self) -> bool:
        return self.host == socket.gethostname()

    def is_deleted(self) -> bool:
        """Tell whether the owner's folder of locks is gone. The answer is valid only for an owner on this host."""
        try:
            Path(self.lock).parent.stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def is_writing_on_this_host(self) -> bool:
        try:
            if self.is_on_this_host and Path(self.lock).is_file():
                FileLock(self.lock, mode=0o600).acquire(blocking=False).lock.release()
        except OSError as error:
            return isinstance(error, Timeout)
        return False
