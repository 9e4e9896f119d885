"""One config with its state and its locks: what every flow starts from."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import tenacity

from redoline.clickhouse.client import Client, Place
from redoline.flows.locks import Locks
from redoline.flows.start import PastStart
from redoline.flows.state import State, Storage
from redoline.model.changes import ChangeBatch
from redoline.model.config_file import read_config
from redoline.model.errors import TransientError
from redoline.model.table import Target, digest
from redoline.oracle.session import Session

log = logging.getLogger("redoline")


class Sink(Protocol):
    """Writes to the tables of one ClickHouse engine. Writes may overlap, and be repeated whole or in part."""

    def write_rows(self, target: Target, table: Place, batches: Sequence[pa.RecordBatch]) -> None: ...

    def write_changes(self, target: Target, table: Place, batches: Sequence[ChangeBatch]) -> None: ...


class Pipeline:
    def __init__(self, config_path: Path, storage: Storage, lock_directory: Path) -> None:
        self.config_path = config_path.resolve()
        self.config = read_config(config_path)
        self.state = State(storage, self.config.name, digest(str(self.config_path)))
        self.locks = Locks(lock_directory / self.config.name)
        # When this process last made sure that the changes keep flowing.
        self.captured_at = time.monotonic()
        self.past_start: PastStart | None = None

    @contextmanager
    def oracle(self, purpose: str) -> Iterator[Session]:
        """Wait for a turn under `max_sessions`. One session is kept back for the writer, so no load can starve it."""
        turns = (f"session-{number}" for number in range(1, self.config.source.max_sessions))
        with self.locks.hold(*turns), self.connect_oracle(purpose) as session:
            yield session

    def connect_oracle(self, purpose: str) -> Session:
        # The password is read afresh, since a retry may follow its rotation.
        password = read_config(self.config_path).source.password
        return Session(self.config.source.model_copy(update={"password": password}), purpose)

    def clickhouse(self) -> Client:
        return Client(self.config.target.model_copy(update={"password": read_config(self.config_path).target.password}))

    def retrying(self) -> tenacity.Retrying:
        retry = self.config.retry
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=tenacity.wait_exponential(retry.first_wait_seconds, retry.longest_wait_seconds)
            + tenacity.wait_random(0, retry.first_wait_seconds),
            stop=tenacity.stop_after_attempt(retry.attempts) | tenacity.stop_after_delay(retry.total_seconds),
            before_sleep=_report_retry,
            reraise=True,
        )


def _report_retry(attempt: tenacity.RetryCallState) -> None:
    error = attempt.outcome.exception() if attempt.outcome else None
    log.warning("%s Trying again in %.0f s.", getattr(error, "cause", error), attempt.upcoming_sleep)
