"""Decides what becomes of a table that could not be moved on: try again, look for DDL, heal, wait, reload or pause."""

import time

from redoline.core.config.sections import Config
from redoline.core.errors import (
    BacklogError,
    IncompleteRedoError,
    LossError,
    MisfitRedoError,
    ReloadNeededError,
    TableError,
    UnknownDdlError,
    UnreadableRedoError,
)
from redoline.pipeline import log
from redoline.runtime import healing
from redoline.runtime.table_task import TableTask
from redoline.runtime.uploads import Uploads
from redoline.table_errors import Setback, TryAgain


class Setbacks:
    """All is by load id, and lasts as long as the writer."""

    def __init__(self, config: Config, uploads: Uploads) -> None:
        self._config, self._retry, self._uploads = config, config.retry, uploads
        # The next writer tries these again, in case the remedy has been applied.
        self.paused: set[str] = set()
        self.to_survey: set[str] = set()
        self.wants_another_step = False
        # Those that wait for ClickHouse's merges: until when, and for how long.
        self._rests: dict[str, tuple[float, float]] = {}
        # Where each was surveyed in the hope that DDL explains its error, and how much DDL was known then.
        self._doubted_at: dict[str, tuple[int, int]] = {}

    def holds(self, load_id: str) -> bool:
        return load_id in self.paused or (load_id in self._rests and time.monotonic() < self._rests[load_id][0])

    def note_progress(self, task: TableTask) -> None:
        self._rests.pop(task.plan.load_id, None)

    def in_window(self, task: TableTask, error: Setback, mined_scn: int) -> None:
        """The table's changes up to this SCN could not be read or written."""
        self._uploads.discard(task)  # so that it is judged by where its window began
        load_id, known = task.plan.load_id, (task.cursor.position.scn, len(task.steps))
        may_be_ddl = isinstance(error, MisfitRedoError) and self._doubted_at.get(load_id) != known
        if isinstance(error, IncompleteRedoError) and not task.needs_enrichment:
            task.update(lacks_columns=True)
            error = TryAgain()
        elif isinstance(error, UnreadableRedoError) and not may_be_ddl and not task.is_reselected:
            healing.reselect(task, self._config, error, mined_scn)
            error = TryAgain()
        elif isinstance(error, LossError):
            pass
        elif isinstance(error, TableError) and self._doubted_at.get(load_id) != known:
            self._doubted_at[load_id] = known
            error = UnknownDdlError(task.route.source)
        elif (
            isinstance(error, TableError)
            and task.steps
            and (task.needs_enrichment or isinstance(error, UnreadableRedoError))
        ):
            error = error if isinstance(error, UnknownDdlError) else ReloadNeededError(error.cause)
        self.hold_up(task, error, is_stuck=True)

    def hold_up(self, task: TableTask, error: Setback, *, is_stuck: bool = False) -> None:
        load_id = task.plan.load_id
        if isinstance(error, TryAgain | UnknownDdlError):
            self.to_survey |= {load_id} if isinstance(error, UnknownDdlError) else set()
            self.wants_another_step = True
            self.stop(task)
        elif isinstance(error, BacklogError):
            seconds = self._retry.first_wait_seconds
            if load_id in self._rests:
                seconds = min(self._rests[load_id][1] * 2, self._retry.longest_wait_seconds)
            self._rests[load_id] = time.monotonic() + seconds, seconds
            log.warning("%s waits %.0f s. %s", task.route, seconds, error.cause)
            self.stop(task, slowed=error.cause)
        elif isinstance(error, ReloadNeededError) and task.schema_history.name != task.route.source:
            left = next((it.sql for it in task.steps if it.effect == "leave"), "a DROP or a RENAME")
            self.leave(task, f"{left} (its copy lacks the last changes before that)")
            task.update(needs_reload=True)
        else:
            self.pause(task, error, is_stuck=is_stuck)

    def pause(self, task: TableTask, error: TableError, *, is_stuck: bool) -> None:
        self.paused.add(task.plan.load_id)
        wants_reload = isinstance(error, ReloadNeededError) and task.may_reload
        if wants_reload:
            log.warning("%s %s is being reloaded.", error.cause, task.route)
        task.update(loss=error.loss if isinstance(error, LossError) else None)
        self.stop(task, paused=str(error), is_stuck=is_stuck or task.cursor.is_stuck, wants_reload=wants_reload)

    def leave(self, task: TableTask, sql: str) -> None:
        log.warning("%s is kept as it is. Oracle ran: %s", task.route, sql)
        self.stop(task, gone=sql, paused=None, wants_reload=False)

    def stop(self, task: TableTask, **why: object) -> None:
        self._uploads.discard(task)
        task.is_stopped = True
        task.update(**why)
