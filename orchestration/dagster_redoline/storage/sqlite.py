"""Writes records to an SQLite run storage so that its files keep nothing of their earlier values.

A record may hold a row's key, which may come to be hidden. Dagster's own call opens a connection that cannot be set up.
"""

import time

import sqlalchemy as sql

from dagster_redoline import internals
from redoline.core.errors import TransientError

_SET = "INSERT INTO kvs (key, value) VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
_CHECKPOINT_SECONDS = 30
_TRY_SECONDS = 0.1


def overwrite_what_is_deleted(connection: sql.Connection) -> None:
    """Only some builds of SQLite do so unasked."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete = ON")


def set_record(storage: internals.SqlStorage, key: str, text: str) -> None:
    with internals.connect(storage) as connection:
        overwrite_what_is_deleted(connection)
        connection.exec_driver_sql(_SET, (key, text))


def empty_write_ahead_log(storage: internals.SqlStorage) -> None:
    """It has earlier versions of the pages. Each try is short, since writers wait while it waits for readers."""
    deadline = time.monotonic() + _CHECKPOINT_SECONDS
    with internals.connect(storage) as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_TRY_SECONDS * 1000:.0f}")
        while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():  # 1 if it was blocked
            if time.monotonic() > deadline:
                raise TransientError(
                    "Dagster's run storage may still have keys of rows in its log, which another process is reading.",
                    remedy="Run again once that process has finished.",
                )
            time.sleep(_TRY_SECONDS)
