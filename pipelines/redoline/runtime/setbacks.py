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
    UnreadableRedoError,
    UnsurveyedDdlError,
)
from redoline.pipeline import log
from redoline.runtime import healing
from redoline.runtime.follower import Follower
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

    def note_progress(self, follower: Follower) -> None:
        self._rests.pop(follower.plan.load_id, None)

    def in_window(self, follower: Follower, error: Setback, mined_scn: int) -> None:
        """The table's changes up to this SCN could not be read or written."""
        self._uploads.discard(follower)  # so that it is judged by where its window began
        load_id, known = follower.plan.load_id, (follower.cursor.position.scn, len(follower.steps))
        may_be_ddl = isinstance(error, MisfitRedoError) and self._doubted_at.get(load_id) != known
        if isinstance(error, IncompleteRedoError) and not follower.is_completed:
            follower.update(lacks_columns=True)
            error = TryAgain()
        elif isinstance(error, UnreadableRedoError) and not may_be_ddl and not follower.is_reselected:
            healing.reselect(follower, self._config, error, mined_scn)
            error = TryAgain()
        elif isinstance(error, LossError):
            pass
        elif isinstance(error, TableError) and self._doubted_at.get(load_id) != known:
            self._doubted_at[load_id] = known
            error = UnsurveyedDdlError(follower.route.source)
        elif (
            isinstance(error, TableError)
            and follower.steps
            and (follower.is_completed or isinstance(error, UnreadableRedoError))
        ):
            error = error if isinstance(error, UnsurveyedDdlError) else ReloadNeededError(error.cause)
        self.hold_up(follower, error, is_stuck=True)

    def hold_up(self, follower: Follower, error: Setback, *, is_stuck: bool = False) -> None:
        load_id = follower.plan.load_id
        if isinstance(error, TryAgain | UnsurveyedDdlError):
            self.to_survey |= {load_id} if isinstance(error, UnsurveyedDdlError) else set()
            self.wants_another_step = True
            self.stop(follower)
        elif isinstance(error, BacklogError):
            seconds = self._retry.first_wait_seconds
            if load_id in self._rests:
                seconds = min(self._rests[load_id][1] * 2, self._retry.longest_wait_seconds)
            self._rests[load_id] = time.monotonic() + seconds, seconds
            log.warning("%s waits %.0f s. %s", follower.route, seconds, error.cause)
            self.stop(follower, slowed=error.cause)
        elif isinstance(error, ReloadNeededError) and follower.survey.name != follower.route.source:
            left = next((it.sql for it in follower.steps if it.effect == "leave"), "a DROP or a RENAME")
            self.leave(follower, f"{left} (its copy lacks the last changes before that)")
            follower.update(needs_reload=True)
        else:
            self.pause(follower, error, is_stuck=is_stuck)

    def pause(self, follower: Follower, error: TableError, *, is_stuck: bool) -> None:
        self.paused.add(follower.plan.load_id)
        wants_reload = isinstance(error, ReloadNeededError) and follower.may_reload
        if wants_reload:
            log.warning("%s %s is being reloaded.", error.cause, follower.route)
        follower.update(loss=error.loss if isinstance(error, LossError) else None)
        self.stop(follower, paused=str(error), is_stuck=is_stuck or follower.cursor.is_stuck, wants_reload=wants_reload)

    def leave(self, follower: Follower, sql: str) -> None:
        log.warning("%s is kept as it is. Oracle ran: %s", follower.route, sql)
        self.stop(follower, gone=sql, paused=None, wants_reload=False)

    def stop(self, follower: Follower, **why: object) -> None:
        self._uploads.discard(follower)
        follower.is_stopped = True
        follower.update(**why)
