"""The Dagster instance, whose run storage keeps the cursors."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

import dagster as dg
from filelock import FileLock

from dagster_redoline import internals
from dagster_redoline.home import naming_a_full_disk
from dagster_redoline.storage.postgres import PostgresLease
from dagster_redoline.storage.sqlite import empty_write_ahead_log, set_record
from redoline.core.errors import RedolineError
from redoline.pipeline import Home, Pipeline, on_one_machine

_SET_A_HOME = "Set DAGSTER_HOME to a folder that lasts, or use `redoline up`."


class RunStorageCursors:
    """Keeps the cursors in Dagster's run storage, for an instance whose runs are all on one machine."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        if internals.is_temporary(instance):
            raise RedolineError("This Dagster instance is temporary, and would forget the cursors.", remedy=_SET_A_HOME)
        if not internals.is_on_one_machine(instance):
            raise RedolineError(
                "This Dagster instance may start runs on other machines, and its run storage cannot keep two of them "
                "from writing at once.",
                remedy="Give it PostgreSQL as its `storage` in dagster.yaml.",
            )
        self._instance, self._home = instance, internals.home_of(instance)
        self._sqlite = _storage_if("sqlite", instance)
        self._is_proven = False

    def get(self, keys: Collection[str]) -> Mapping[str, str]:
        return internals.get_cursors(self._instance, set(keys))

    def set(self, key: str, text: str) -> None:
        with naming_a_full_disk(self._home):
            if self._sqlite:
                set_record(self._sqlite, key, text)
            else:
                internals.set_cursor(self._instance, key, text)
        if not self._is_proven:
            # Dagster+ accepts the call and stores nothing.
            stored = self.get([key])
            if not isinstance(stored, Mapping) or key not in stored:
                raise RedolineError("This Dagster instance does not keep cursors.", remedy=_SET_A_HOME)
            self._is_proven = True

    def purge(self) -> None:
        if self._sqlite:
            with naming_a_full_disk(self._home):
                empty_write_ahead_log(self._sqlite)


def open_pipeline(instance: dg.DagsterInstance, config_path: Path) -> Pipeline:
    if storage := _storage_if("postgresql", instance):
        return Pipeline(config_path, lambda config: Home(lease := PostgresLease(storage, config), lease))
    locks = internals.home_of(instance) / "redoline-locks"
    return Pipeline(config_path, on_one_machine(RunStorageCursors(instance), locks))


def _storage_if(dialect: str, instance: dg.DagsterInstance) -> internals.SqlStorage | None:
    if not (storage := internals.sql_storage(instance)):
        return None
    with internals.connect(storage) as connection:
        return storage if connection.dialect.name == dialect else None


def open_instance(home: Path) -> dg.DagsterInstance:
    """Open the instance for a command, and create it if need be."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        # Two processes cannot both create Dagster's tables.
        with naming_a_full_disk(home), FileLock(home / "redoline-setup.lock"):
            if not (home / "dagster.yaml").exists():
                shutil.copyfile(Path(__file__).parents[1] / "dagster.yaml", home / "dagster.yaml")
            # Given a folder, this opens it like any other home, and nothing is temporary.
            # Dagster must not capture the logs, since a command's output belongs on its terminal.
            instance = dg.DagsterInstance.local_temp(str(home), overrides=internals.NO_LOG_CAPTURE)
            internals.get_cursors(instance, set())
            return instance
    except OSError as error:
        raise RedolineError(f"Cannot keep cursors in {home}: {error.strerror}.", remedy=_SET_A_HOME) from None
