"""Writes one table's changes, from its cursor to the end of a window, to all of its destinations."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from redoline.core.background import gathered
from redoline.core.changes import ChangeBatch, RedoBatch
from redoline.core.errors import BacklogError
from redoline.core.position import Position
from redoline.core.table_state import Progressed
from redoline.core.tally import FlushReport, Tally
from redoline.destinations.archive.recording import Recording
from redoline.destinations.archive.store import Folder
from redoline.destinations.clickhouse.catalog import Catalog
from redoline.destinations.clickhouse.delivery import Delivery
from redoline.destinations.clickhouse.feed_delivery import FeedDelivery
from redoline.destinations.destination import Destination
from redoline.runtime import gaps
from redoline.runtime.enrichment import Borrow, Enrichment
from redoline.runtime.table_task import TableTask
from redoline.table_errors import as_table_error


@dataclass
class ReadProgress:
    """Where a run of whole windows ends, and what its batches do not show."""

    position: Position
    # With these changes, the table holds all that Oracle had committed by this time.
    as_of: datetime | None = None
    # The time spent on reading the windows that had changes for the table.
    times: Tally = field(default_factory=Tally)
    # Whether the windows may hold a change that no batch shows.
    is_unattributed: bool = False


class Flush:
    """`write` may be called from several threads at once. `commit` ends the flush, and moves the task's cursor."""

    def __init__(self, task: TableTask, archive: Folder | None, borrow_session: Borrow) -> None:
        """The task must be this flush's own copy."""
        self.task, self._archive, self._borrow_session = task, archive, borrow_session
        # Set once the flush has failed or been given up, so that the writes which are still queued do nothing.
        self.is_void = False
        # Set if it begins while its window is still being read, long after the coordinator has looked at its target.
        self.begins_early = False
        self.written = Tally()
        self._first_commit_time = math.inf
        self._enrichment: Enrichment | None = None
        self._destinations: list[Destination] = []
        self._change_feed: FeedDelivery | None = None
        self._recording = self._recording_of(task)
        self._is_enriched, self._lock = False, threading.Lock()

    def write(self, batches: Sequence[RedoBatch]) -> None:
        try:
            with as_table_error(self.task.route):
                if batches and not self.is_void:
                    self._write([changes for redo in batches if (changes := self._opened_enrichment().add(redo))])
        except BaseException:
            self.is_void = True
            raise

    def commit(self, progress: ReadProgress) -> None:
        """After `MutationPending` this may be called again."""
        task = self.task
        with as_table_error(task.route):
            if not self._is_enriched:
                self._is_enriched = True
                gaps.watch_open_transactions(task, progress.position)
                if self._enrichment or progress.is_unattributed:
                    enrichment = self._opened_enrichment()
                    rest = enrichment.finish(progress.position.scn, is_unattributed=progress.is_unattributed)
                    with closing(rest):  # which gives its Oracle session back, even if a write fails
                        for batches in gathered(filter(len, rest), lambda it: it.size):
                            self._write(batches)
            if self.written.changes:
                began = time.monotonic()
                for destination in self._fit_destinations():
                    destination.commit(progress.position, progress.as_of)
                self.written += Tally(write_seconds=time.monotonic() - began)
                task.cursor.fingerprint = task.readback().fingerprint() if task.needs_enrichment else None
                # The cursor may have lost its record while this flush was under way.
                task.cursor.feed = task.change_feed.fingerprint() if self._change_feed and task.cursor.feed else None
        self._move_cursor(progress)

    def close(self) -> None:
        if self._enrichment:
            self._enrichment.close()

    def _opened_enrichment(self) -> Enrichment:
        """Most tables have no changes in most windows, so nothing is prepared before the first batch."""
        with self._lock:
            if not self._enrichment:
                task, engine = self.task, self.task.engine
                found = Catalog(engine.client).look_up([task.table]) if self.begins_early else None
                if found is not None and task.cursor.has_rows and not any(it.has_rows for it in found.values()):
                    # A write would hide this from the next inspection.
                    raise BacklogError(None, f"{task.table} has become empty.", remedy="Run again.")
                engine.may_lack_rows = not task.is_countable or task.cursor.awaits_repair
                self._destinations = [Delivery(engine, task.plan.load_id, task.table), *filter(None, [self._recording])]
                if task.has_feed and task.cursor.feed and task.cursor.feed == task.change_feed.fingerprint():
                    self._change_feed = FeedDelivery(task.change_feed)
                    self._destinations.append(self._change_feed)
                self._enrichment = Enrichment(task, self._borrow_session)
            return self._enrichment

    def _write(self, batches: Sequence[ChangeBatch]) -> None:
        began = time.monotonic()
        for destination in self._fit_destinations() if batches else ():
            destination.write(batches)
        with self._lock:
            self.written = sum(
                (it.tally for it in batches), self.written + Tally(write_seconds=time.monotonic() - began)
            )
            commit_times = (it.event("commit_time").view(np.int64).min() for it in batches)
            self._first_commit_time = min([self._first_commit_time, *commit_times])

    def _fit_destinations(self) -> list[Destination]:
        return [it for it in self._destinations if it is not self._recording or _fits_the_archive(self.task)]

    def _recording_of(self, task: TableTask) -> Recording | None:
        if not self._archive or not _fits_the_archive(task):
            return None
        folder = self._archive.of_table(task.route.database, task.route.name)
        spill_directory = task.config.capture.spill_directory
        return Recording(folder, task.cursor.chain, task.plan.ddl_scn, task.cursor.position.scn, spill_directory)

    def _move_cursor(self, progress: ReadProgress) -> None:
        task, cursor, now = self.task, self.task.cursor, datetime.now(UTC)
        if self._enrichment and self.written.changes:
            tally = self.written + progress.times + Tally(key_changes=self._enrichment.key_changes)
            cursor.changes, cursor.totals = cursor.changes + tally.changes, cursor.totals + tally
            cursor.last_flush = FlushReport(
                first_scn=cursor.position.scn + 1,
                last_scn=progress.position.scn,
                acknowledged_at=now,
                lag_seconds=round(max(0, now.timestamp() - self._first_commit_time), 1),
                tally=tally,
            )
        cursor.chain = self._recording.chain if self._recording and _fits_the_archive(task) else None
        cursor.position, cursor.fresh_as_of = progress.position, progress.as_of or cursor.fresh_as_of
        task.handle(Progressed())


def _fits_the_archive(task: TableTask) -> bool:
    """Changes are made for the table as it is. They fit the archive only while both hold just what Oracle had."""
    is_current = task.cursor.is_live and not task.successor
    return is_current and not task.cursor.awaits_repair and not task.may_be_ahead
