"""Finds Dagster's home, and reads the cursors in it without importing Dagster, which takes most of a second."""

import errno
import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from redoline.core.errors import RedolineError

_OTHER_STORAGE = ("storage", "run_storage", "instance_class")
# The demo keeps out of the user's own home, and says so in its config, so that every command finds its cursors.
DEMO_HOME = "demo-dagster-home"
DEMO_LINE = f"# Its cursors are in {DEMO_HOME}, whatever DAGSTER_HOME says.\n"
_DEFAULT_HOME = ".redoline"
# The names of the folders that Redoline makes for itself. Any other home may hold a user's own runs and events.
OWN_HOMES = (_DEFAULT_HOME, DEMO_HOME)


def home_for(config_path: Path) -> Path:
    if (demo_home := config_path.parent / DEMO_HOME).is_dir():
        with suppress(OSError):
            if DEMO_LINE in config_path.read_text(errors="replace"):
                return demo_home.resolve()
    return Path(os.environ.get("DAGSTER_HOME") or config_path.parent / _DEFAULT_HOME).expanduser().resolve()


def has_default_storage(home: Path) -> bool:
    try:
        settings = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
    except FileNotFoundError:
        return True
    except (OSError, yaml.YAMLError):
        return False  # Dagster will say what is wrong
    return isinstance(settings, dict) and not any(it in settings for it in _OTHER_STORAGE)


@contextmanager
def naming_a_full_disk(home: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not _is_lack_of_room(cause):  # Dagster and SQLAlchemy wrap it
            cause = cause.__cause__ or cause.__context__
        if not cause or isinstance(error, RedolineError):
            raise
        why = cause.strerror if isinstance(cause, OSError) else cause
        raise RedolineError(
            f"Cannot write to {getattr(cause, 'filename', None) or home}: {why}.",
            remedy="Free space on its disk, and run again: no change is lost. A lower `health.keep_days` keeps less.",
        ) from None


def _is_lack_of_room(error: BaseException) -> bool:
    """SQLite reports an exceeded quota, and no room for its journal's index, as an I/O error."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class SqliteCursors:
    """Reads the cursors from Dagster's default run storage, which is empty until some command has created it."""

    def __init__(self, home: Path) -> None:
        self._path = home / "history" / "runs.db"
        self._connection: sqlite3.Connection | None = None

    def get(self, keys: Collection[str]) -> Mapping[str, str]:
        try:
            if not self._connection and self._path.exists():
                # The metrics server reads from threads of its own.
                uri = f"{self._path.as_uri()}?mode=ro"
                self._connection = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
            if not (connection := self._connection):
                return {}
            query = "SELECT key, value FROM kvs WHERE key = ?"
            return dict(row for key in keys for row in connection.execute(query, [key]).fetchall())
        except (sqlite3.Error, OSError) as error:
            if "no such table" in str(error):  # it is being created
                return {}
            remedy = "Check DAGSTER_HOME, this user's rights to it, and the free space on its disk."
            raise RedolineError(f"Cannot read the cursors in {self._path}: {error}.", remedy=remedy) from None

    def set(self, key: str, text: str) -> None:
        raise NotImplementedError

    def purge(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        if self._connection:
            self._connection.close()
