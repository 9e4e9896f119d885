"""Makes a table's redo into whole changes for its target, in the cheapest way that is right.

1. Where the redo gives whole rows, they pass straight through.
2. Where it lacks only what an update left alone, that is filled in from the target.
3. Otherwise, and whenever the target may be ahead of its cursor, the rows are looked up in Oracle.
4. A change that does not give its key is found by its ROWID. Failing that, the table owes a repair.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import chain

import numpy as np

from redoline.core.changes import ChangeBatch, RedoBatch
from redoline.core.errors import UnreadableRedoError
from redoline.enrichment import fill, refresh
from redoline.enrichment.by_rowid import touches_by_rowid
from redoline.enrichment.grouping import SpillBuffer
from redoline.enrichment.lookup import Lookup
from redoline.enrichment.projection import Projection
from redoline.runtime import healing
from redoline.runtime.table_task import TableTask
from redoline.sources.flashback_lookup import FlashbackLookup
from redoline.sources.oracle.session import Session
from redoline.sources.row_lookup import RowLookup

Borrow = Callable[[], AbstractContextManager[Session]]


class Enrichment:
    """The enrichment of one flush. It borrows an Oracle session only if it must look rows up."""

    def __init__(self, task: TableTask, borrow_session: Borrow) -> None:
        self._task, self._engine, self._borrow_session = task, task.engine, borrow_session
        self._projection = Projection(task.target_today, self._engine.client, task.config.hash_secret)
        self._needs_enrichment = task.needs_enrichment
        is_looked_up = task.plan.target.is_looked_up or task.is_reselected
        self._may_fill = task.cursor.is_live and not is_looked_up and self._projection.is_reversible
        self._closing, self._counting = ExitStack(), threading.Lock()
        self._touches, self._lacking_keys, self._flat, self._whole = (
            self._closing.enter_context(closing(SpillBuffer(task.config.capture))) for _ in range(4)
        )
        self.key_changes = 0

    def close(self) -> None:
        self._closing.close()

    def add(self, redo: RedoBatch) -> ChangeBatch | None:
        """Return the batch's changes, or else keep them for `finish`. Only calls that return changes may overlap."""
        if not self._needs_enrichment:
            self._count_key_changes(redo)
            return self._projection.changes(redo)
        if (lacks_key := refresh.lacking_a_key(self._projection, redo)).any():
            self._lacking_keys.append(redo.events.filter(lacks_key))
            self._may_fill, redo = False, redo.take(np.flatnonzero(~lacks_key))
        try:
            self._count_key_changes(redo)
            for touches in refresh.touched(self._projection, redo):
                self._touches.append(touches)
        except UnreadableRedoError:  # a key's literal is malformed
            self._lacking_keys.append(redo.events)
            self._may_fill = False
        if self._may_fill:
            self._flat.append(fill.flattened(self._projection, redo))
        return None

    def finish(self, end_scn: int, *, is_unattributed: bool) -> Generator[ChangeBatch, None, None]:
        """Yield the changes that were kept. `is_unattributed` tells that there may be one that no batch showed."""
        task, source = self._task, self._task.route.source
        if self._lacking_keys.size:
            is_unattributed |= not self._find_keys()
            if not task.is_reselected and not is_unattributed:
                healing.note_lookup(task, f"{source}: a change by SCN {end_scn} does not give its key.")
        if self._touches.size:
            yield from self._enriched(end_scn)
        if is_unattributed:
            cause = f"{source}: the redo up to SCN {end_scn} does not tell which rows have changed."
            healing.owe_repair(task, cause, (task.scn + 1, end_scn))

    @contextmanager
    def _row_lookup(self) -> Iterator[tuple[Session, RowLookup]]:
        with self._borrow_session() as session:
            self._task.require_known_ddl(session)
            yield session, FlashbackLookup(session)

    def _count_key_changes(self, redo: RedoBatch) -> None:
        count = self._projection.key_changes(redo)
        with self._counting:
            self.key_changes += count

    def _find_keys(self) -> bool:
        """Return whether the ROWIDs have led to all the keys."""
        are_all_found = True
        with self._row_lookup() as (_, source):
            for events in self._lacking_keys.grouped_by(["commit_scn"]):
                # DDL that is still to be applied may have given the rows other ROWIDs.
                found = None if self._task.pending_ddl else touches_by_rowid(source, self._projection, events)
                are_all_found &= found is not None
                for touches in found or ():
                    self._touches.append(touches)
        return are_all_found

    def _enriched(self, end_scn: int) -> Iterator[ChangeBatch]:
        task = self._task
        task.refuse_late_inserts()
        # A history is read as of its cursor, whatever it holds from beyond that.
        if not self._engine.keeps_every_change and task.readback().fingerprint() != task.cursor.fingerprint:
            with self._borrow_session() as session:
                task.note_ahead(session.current_scn())
        if self._may_fill and not task.cursor.awaits_repair and not task.may_be_ahead and self._fill_from_target():
            for whole in self._whole.read():
                yield from fill.as_changes(self._projection, whole)
        else:
            yield from self._looked_up(end_scn)

    def _fill_from_target(self) -> bool:
        """All of it is read before any is written, since one row's new key may be another's old one."""
        for flat in self._flat.grouped_by(["rowid"]):
            if (whole := fill.filled(self._projection, flat, self._task.readback())) is None:
                return False
            self._whole.append(whole)
        return True

    def _looked_up(self, end_scn: int) -> Iterator[ChangeBatch]:
        task, is_history = self._task, self._engine.keeps_every_change
        # A history that began without a load must record the delete of a row that it never had.
        has_all_rows = task.cursor.is_live and (task.plan.has_all_rows or not is_history)
        is_loading = is_history and not task.cursor.is_live
        with self._row_lookup() as (session, source):
            oracle = Lookup(source, self._projection)
            keys = refresh.Refresh(
                self._projection, self._engine, oracle, task.readback(), end_scn, has_all_rows, is_loading
            )
            touches = self._touches.grouped_by(refresh.key_names(self._projection))
            for batches in task.with_known_ddl(session, chain.from_iterable(map(keys.changes, touches))):
                yield from batches
        if oracle.read_scn:
            task.note_ahead(oracle.read_scn)
            if is_history:
                why = "Oracle's undo was gone, so a row that changed more than once has only its latest values."
                task.journal.record(task.route, "gap", (task.scn + 1, end_scn), why, is_ok=False)
