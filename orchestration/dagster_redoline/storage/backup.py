"""Copies a pipeline's records out of Dagster's run storage and back, into the same instance or another."""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sql
from pydantic import BaseModel, ValidationError

from dagster_redoline import internals
from dagster_redoline.liveness import has_live_runs
from dagster_redoline.storage.sqlite import overwrite_what_is_deleted
from redoline.core.errors import RedolineError
from redoline.pipeline import Pipeline
from redoline.state.locks import WRITER_LOCK
from redoline.state.migrations import FORMAT
from redoline.state.store import prefix_of

_KEY, _VALUE = internals.KEY_VALUES.c.key, internals.KEY_VALUES.c.value
# The manifest's stored key depends on the config's path, so a backup has it under this name.
_MANIFEST = "manifest"


class Stored(BaseModel):
    """One record as the run storage has it, with the number of its format."""

    format: int
    value: dict[str, Any]


class Backup(BaseModel):
    """The file that `redoline backup` writes."""

    redoline_backup: int
    pipeline: str
    made_at: datetime
    # The keys lack the pipeline's prefix.
    records: dict[str, Stored]


def back_up(instance: dg.DagsterInstance, pipeline: Pipeline, path: Path) -> None:
    """One query reads all the records, so the backup is consistent even while the pipeline runs."""
    prefix = prefix_of(pipeline.config.name)
    with internals.connect(_storage_of(instance)) as connection:
        rows = connection.execute(sql.select(_KEY, _VALUE).where(_begins_with(prefix))).all()
    texts = {key.removeprefix(prefix): text for key, text in rows}
    records = {key: Stored.model_validate_json(it) for key, it in texts.items() if not key.startswith(_MANIFEST)}
    if not (manifest := pipeline.state.manifest()):
        raise RedolineError("This config has no cursors here.", remedy="Check DAGSTER_HOME and the config's `name`.")
    records[_MANIFEST] = Stored(format=FORMAT, value=manifest.model_dump(mode="json"))
    backup = Backup(redoline_backup=1, pipeline=pipeline.config.name, made_at=datetime.now(UTC), records=records)
    try:
        with tempfile.NamedTemporaryFile("wb", dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            draft.write(backup.model_dump_json().encode())
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(path)
    except OSError as error:
        raise RedolineError(f"Cannot write {path}: {error.strerror}.", remedy="Name another file.") from None


def restore(instance: dg.DagsterInstance, pipeline: Pipeline, path: Path, *, may_replace: bool) -> Backup:
    backup, prefix = _read(path), prefix_of(pipeline.config.name)
    if backup.pipeline != pipeline.config.name:
        raise RedolineError(f"{path} is of the pipeline {backup.pipeline}.", remedy="Give the config that `name`.")
    rows = [
        {"key": prefix + (pipeline.state.manifest_key if key == _MANIFEST else key), "value": it.model_dump_json()}
        for key, it in backup.records.items()
    ]
    with pipeline.locks.attempt(WRITER_LOCK) as is_writer:
        if not is_writer or has_live_runs(instance, pipeline):
            raise RedolineError("The pipeline is running.", remedy="Stop `redoline up`, or its sensor and its runs.")
        if not may_replace and (pipeline.state.cursors() or pipeline.state.polls(pipeline.state.all_routes())):
            raise RedolineError("This Dagster instance has cursors already.", remedy="Add --replace to discard them.")
        with internals.connect(_storage_of(instance)) as connection:
            engine = connection.engine.execution_options(isolation_level="SERIALIZABLE")  # Dagster's commits each one
        with engine.begin() as transaction:
            overwrite_what_is_deleted(transaction)
            transaction.execute(internals.KEY_VALUES.delete().where(_begins_with(prefix)))
            transaction.execute(internals.KEY_VALUES.insert(), rows)
    return backup


def _read(path: Path) -> Backup:
    try:
        backup = Backup.model_validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise RedolineError(f"Cannot read {path}: {error.strerror}.", remedy="Check the file's name.") from None
    except (ValidationError, UnicodeError):
        remedy = "Name a file that `redoline backup` wrote, as it wrote it."
        raise RedolineError(f"{path} is not a whole backup.", remedy=remedy) from None
    if backup.redoline_backup > 1 or any(it.format > FORMAT for it in backup.records.values()):
        raise RedolineError(f"{path} was written by a later release.", remedy="Upgrade Redoline.")
    return backup


def _begins_with(prefix: str) -> sql.ColumnElement[bool]:
    return sql.func.substr(_KEY, 1, len(prefix)) == prefix  # SQLite's LIKE would ignore case


def _storage_of(instance: dg.DagsterInstance) -> internals.SqlStorage:
    if not (storage := internals.sql_storage(instance)):
        raise RedolineError("This Dagster instance's run storage cannot be listed.", remedy="Use its own backups.")
    return storage
