"""The Dagster instance, whose run storage keeps the cursors."""

import math
import shutil
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.scheduler.instigation import SensorInstigatorData
from dagster._core.storage.runs import SqlRunStorage
from filelock import FileLock

from dagster_redoline.storage.home import has_default_storage, naming_a_full_disk
from dagster_redoline.storage.postgres import PostgresLease
from dagster_redoline.storage.sqlite import empty_write_ahead_log, set_record
from redoline.core.clock import seconds_since
from redoline.core.errors import RedolineError
from redoline.pipeline import Home, Pipeline, on_one_machine

_SET_A_HOME = "Set DAGSTER_HOME to a folder that lasts, or use `redoline up`."
# A command's output belongs on its terminal.
_NO_LOG_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


class RunStorageCursors:
    """For one machine. It uses Dagster's cursor calls, which are not marked public."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        if instance.is_ephemeral or Path(instance.root_directory).name.startswith(".tmp_dagster_home"):
            raise RedolineError("This Dagster instance is temporary, and would forget the cursors.", remedy=_SET_A_HOME)
        if not is_on_one_machine(instance):
            raise RedolineError(
                "This Dagster instance may start runs on other machines, and its run storage cannot keep two of them "
                "from writing at once.",
                remedy="Give it PostgreSQL as its `storage` in dagster.yaml.",
            )
        self._storage, self._home = instance.run_storage, Path(instance.root_directory)
        storage = self._storage
        self._sqlite = storage if isinstance(storage, SqlRunStorage) and _dialect_of(storage) == "sqlite" else None
        self._is_proven = False

    def get(self, keys: Collection[str]) -> Mapping[str, str]:
        return self._storage.get_cursor_values(set(keys))

    def set(self, key: str, text: str) -> None:
        with naming_a_full_disk(self._home):
            if self._sqlite:
                set_record(self._sqlite, key, text)
            else:
                self._storage.set_cursor_values({key: text})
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
    storage = instance.run_storage
    if isinstance(storage, SqlRunStorage) and _dialect_of(storage) == "postgresql":
        return Pipeline(config_path, lambda config: Home(lease := PostgresLease(storage, config), lease))
    locks = Path(instance.root_directory) / "redoline-locks"
    return Pipeline(config_path, on_one_machine(RunStorageCursors(instance), locks))


def is_on_one_machine(instance: dg.DagsterInstance) -> bool:
    """Go by the launcher's name, since making one for Kubernetes would look for its cluster."""
    launcher = None if instance.is_ephemeral else instance.get_ref().run_launcher_data
    return launcher is None or launcher.class_name in ("DefaultRunLauncher", "SyncInMemoryRunLauncher")


def _dialect_of(storage: SqlRunStorage) -> str:
    with storage.connect() as connection:
        return connection.dialect.name


def open_instance(home: Path) -> dg.DagsterInstance:
    """Open the instance for a command, and create it if need be."""
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        with (
            naming_a_full_disk(home),
            FileLock(home / "redoline-setup.lock"),
        ):  # two processes cannot both create Dagster's tables
            if not (home / "dagster.yaml").exists():
                shutil.copyfile(Path(__file__).parents[1] / "dagster.yaml", home / "dagster.yaml")
            # Given a folder, this opens it like any other home, and nothing is temporary.
            instance = dg.DagsterInstance.local_temp(str(home), overrides=_NO_LOG_CAPTURE)
            instance.run_storage.get_cursor_values(set())
            return instance
    except OSError as error:
        raise RedolineError(f"Cannot keep cursors in {home}: {error.strerror}.", remedy=_SET_A_HOME) from None


def wake_sensors(instance: dg.DagsterInstance) -> None:
    """Dagster lets a sensor rest until after its last tick, which a clock that was ahead has dated in the future."""
    for state in instance.all_instigator_state():
        if isinstance(data := state.instigator_data, SensorInstigatorData):
            ticks = data.last_tick_timestamp or 0, data.last_tick_start_timestamp or 0
            if math.isinf(seconds_since(max(ticks))):
                data = data._replace(last_tick_timestamp=None, last_tick_start_timestamp=None)
                instance.update_instigator_state(state.with_data(data))


@contextmanager
def kept_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster opens an SQLite file for each write, and the last connection to close rewrites it from its journal.

    An idle connection to each of a run's files spares it that. Commits are synced as before.
    """
    home = Path(instance.root_directory)
    with ExitStack() as held:
        if has_default_storage(home):
            instance.get_records_for_run(run_id, limit=1)  # which creates the run's file
            files = (home / "history" / it for it in ("runs.db", "runs/index.db", f"runs/{run_id}.db"))
            for file in filter(Path.exists, files):
                connection = held.enter_context(closing(sqlite3.connect(file, timeout=30, check_same_thread=False)))
                connection.execute("PRAGMA schema_version").fetchall()
        yield
