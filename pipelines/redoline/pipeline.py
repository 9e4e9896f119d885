"""Opens a pipeline: its config, its stored state, its locks and its connections."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

import tenacity

from redoline.core.config.edits import needing_a_restart, routes_digest
from redoline.core.config.file import MAX_BYTES, read_config
from redoline.core.config.sections import Config
from redoline.core.errors import ConfigChangedError, TransientError
from redoline.core.owner import Owner
from redoline.core.quoted_rows import without_rows
from redoline.core.rate_limiter import RateLimiter
from redoline.core.retry import retrying
from redoline.core.target import Target
from redoline.destinations.archive.store import Folder
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import check_entry
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.sources.oracle.logminer.start import PastStart
from redoline.sources.oracle.session import Session
from redoline.state.fence import Fence
from redoline.state.locks import WRITER_LOCK, FileLocks, LeasedLocks, Locks
from redoline.state.records import HomeId
from redoline.state.store import Storage, state_of


def _leave_out_rows(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_rows(record.getMessage()), None
    return True


log = logging.getLogger("redoline")
log.addFilter(_leave_out_rows)


class Sink(Protocol):
    """Writes to the tables of one ClickHouse engine."""

    def engine_for(self, target: Target) -> Engine: ...


class Home(NamedTuple):
    """Where a pipeline's records and locks are kept."""

    storage: Storage
    locks: Locks


def on_one_machine(storage: Storage, lock_directory: Path) -> Callable[[Config], Home]:
    return lambda config: Home(storage, FileLocks(lock_directory / config.name, config.lease_seconds))


class Pipeline:
    """One config with its state, locks and connections. Every command and every run starts from one."""

    def __init__(self, config_path: Path, home_of: Callable[[Config], Home]) -> None:
        self.config_path = config_path.resolve()
        self._config_text = self._read_config_text()
        self.config = read_config(config_path, check_entry)
        self.routes_digest = routes_digest(self.config)
        storage, self.locks = home_of(self.config)
        self.state = state_of(storage, self.config.name, config_path, is_shared=isinstance(self.locks, LeasedLocks))
        # When this process last applied changes, or found that another writer was applying them.
        self.captured_at = time.monotonic()
        self.past_start: PastStart | None = None
        # All the work of a process shares one ClickHouse client, because connecting takes several queries.
        rate_limiter = RateLimiter(self.config.upload.inserts_per_second)
        connect = partial(Client, self.config.target, lambda: self.refresh_config().target.password, rate_limiter.wait)
        self._client = connect(Fence(self.locks, connect())) if isinstance(self.locks, LeasedLocks) else connect()
        self._session_locks = [f"session-{number}" for number in range(1, self.config.source.max_sessions)]

    @contextmanager
    def oracle(self, purpose: str) -> Iterator[Session]:
        """Open a session once `max_sessions` allows. One is reserved for the writer, so no load can starve it."""
        with self.locks.hold(*self._session_locks), self.connect_oracle(purpose) as session:
            yield session

    @contextmanager
    def spare_sessions(self, purpose: str, most: int) -> Iterator[list[Session]]:
        """Open at most `most` further sessions, as far as `max_sessions` allows without waiting."""
        with ExitStack() as stack:
            free = (it for it in self._session_locks if stack.enter_context(self.locks.attempt(it)))
            sessions = []
            with suppress(TransientError):  # Oracle's own limit may be lower than ours
                for _ in islice(free, most):
                    sessions.append(stack.enter_context(self.connect_oracle(purpose)))
            yield sessions

    @cached_property
    def owner(self) -> Owner:
        if not self.state.record(HomeId, "home").id:
            with self.locks.hold("home"):
                if not self.state.record(HomeId, "home").id:
                    self.state.save_record("home", HomeId(id=uuid.uuid4().hex[:16]))
        (host, lock), home = self.locks.address(WRITER_LOCK), self.state.record(HomeId, "home")
        return Owner(
            pipeline=self.config.name,
            id=home.id,
            config=self.state.manifest_key,
            config_path=str(self.config_path) if host else None,
            host=host,
            lock=lock,
        )

    @cached_property
    def archive(self) -> Folder | None:
        return Folder.at(self.config.archive.path, self.config_path.parent) if self.config.archive else None

    def has_free_session(self) -> bool:
        return not all(map(self.locks.is_held, self._session_locks))

    def connect_oracle(self, purpose: str) -> Session:
        return Session(self.refresh_config().source, purpose)

    def clickhouse(self) -> Client:
        return self._client

    def refresh_config(self) -> Config:
        """Take up any edit of the file, such as a rotated password. Raise if this process cannot."""
        if (text := self._read_config_text()) not in (None, self._config_text):
            config = read_config(self.config_path, check_entry)
            if keys := needing_a_restart(self.config, config):
                raise ConfigChangedError(
                    f"The config's `{keys[0]}` was edited since this run began.", remedy="Run again."
                )
            self.config, self.routes_digest, self._config_text = config, routes_digest(config), text
        return self.config

    def _read_config_text(self) -> bytes | None:
        with suppress(OSError), self.config_path.open("rb") as file:  # some editors remove it for a moment
            return file.read(MAX_BYTES + 1)
        return None

    def retrying(self) -> tenacity.Retrying:
        return retrying(self.config.retry)
