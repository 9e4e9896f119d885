"""Makes one window's redo into whole changes for one target, in the cheapest way that is right.

1. Where the redo gives whole rows, they pass straight through.
2. Where it lacks only what an update left alone, that is filled in from the target.
3. Otherwise, and whenever the target may be ahead of its cursor, the rows are looked up in Oracle.
4. A change that does not give its key is found by its ROWID. Failing that, the table owes a repair.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np

from redoline.core.changes import ChangeBatch, RedoBatch
from redoline.core.config.sections import Config
from redoline.core.errors import BacklogError, TableError, UnreadableRedoError
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.readback import Readback
from redoline.enrichment import fill, refresh
from redoline.enrichment.by_rowid import touches_by_rowid
from redoline.enrichment.grouping import SpillBuffer
from redoline.enrichment.lookup import Lookup
from redoline.enrichment.projection import Projection
from redoline.runtime import healing
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.session import Session
from redoline.table_errors import Setback, as_table_error


class Feed:
    def __init__(
        self, task: TableTask, engine: Engine, config: Config, deliver: Callable[[TableTask, ChangeBatch], None]
    ) -> None:
        self._task, self._engine, self._deliver = task, engine, deliver
        self._projection = Projection(task.target_today, engine.client, config.hash_secret)
        has_all_rows = task.cursor.is_live and not task.cursor.awaits_repair
        is_looked_up = task.plan.target.is_looked_up or task.is_reselected
        self._may_fill = has_all_rows and not is_looked_up and self._projection.is_reversible
        self._config = config
        self._journal = Journal(engine.client, config.name)
        self._closing = ExitStack()
        self._touches, self._lacking_keys, self._flat, self._whole = (
            self._closing.enter_context(closing(SpillBuffer(config.capture))) for _ in range(4)
        )
        self._is_unattributed = False
        self.error: Setback | None = None
        self.has_sent, self.key_changes = False, 0

    def close(self) -> None:
        self._closing.close()

    def add(self, redo: RedoBatch) -> None:
        self._attempt(lambda: self._add(redo))

    def note_unattributed(self) -> None:
        """The window may have a change that no batch shows."""
        self._is_unattributed = True

    def finish(self, session: Session, end_scn: int) -> None:
        if self._lacking_keys.size:
            self._attempt(lambda: self._find_keys(session, end_scn))
        if self._touches.size:
            self._attempt(lambda: self._complete(session, end_scn))
        if self._is_unattributed:
            self._attempt(lambda: self._owe_repair(end_scn))

    def _add(self, redo: RedoBatch) -> None:
        # Another target of the table may be further behind.
        redo = redo.take(np.flatnonzero(redo.events["commit_scn"].to_numpy() > self._task.scn))
        if not self._task.needs_enrichment:
            self.key_changes += self._projection.key_changes(redo)
            self._send(self._projection.changes(redo))
            return
        if (lacks_key := refresh.lacking_a_key(self._projection, redo)).any():
            self._lacking_keys.append(redo.events.filter(lacks_key))
            self._may_fill, redo = False, redo.take(np.flatnonzero(~lacks_key))
        try:
            self.key_changes += self._projection.key_changes(redo)
            for touches in refresh.touched(self._projection, redo):
                self._touches.append(touches)
        except UnreadableRedoError:  # a key's literal is malformed
            self._lacking_keys.append(redo.events)
            self._may_fill = False
        if self._may_fill:
            self._flat.append(fill.flattened(self._projection, redo))

    def _find_keys(self, session: Session, end_scn: int) -> None:
        task = self._task
        task.require_known_ddl(session)
        for events in self._lacking_keys.grouped_by(["commit_scn"]):
            # DDL that is still to be applied may have given the rows other ROWIDs.
            found = None if task.steps else touches_by_rowid(session, self._projection, events)
            self._is_unattributed |= found is None
            for touches in found or ():
                self._touches.append(touches)
        if not task.is_reselected and not self._is_unattributed:
            healing.note_lookup(task, f"{task.route.source}: a change by SCN {end_scn} does not give its key.")

    def _owe_repair(self, end_scn: int) -> None:
        task = self._task
        scns = task.scn + 1, end_scn
        cause = f"{task.route.source}: the redo up to SCN {end_scn} does not tell which rows have changed."
        healing.owe_repair(task, self._engine, self._config, cause, scns)

    def _complete(self, session: Session, end_scn: int) -> None:
        task = self._task
        target = task.readback(self._engine)
        # A table of history is read as of its cursor, whatever it holds from beyond that.
        if not self._engine.keeps_every_change and target.fingerprint() != task.cursor.fingerprint:
            task.note_ahead(session.current_scn())
        if self._may_fill and not task.may_be_ahead and self._fill_from(target):
            for whole in self._whole.read():
                for changes in fill.as_changes(self._projection, whole):
                    self._send(changes)
            return
        task.require_known_ddl(session)
        oracle = Lookup(session, self._projection)
        # A history that began without a load must record the delete of a row that it never had.
        has_all_rows = task.cursor.is_live and (task.plan.has_all_rows or not self._engine.keeps_every_change)
        is_loading = self._engine.keeps_every_change and not task.cursor.is_live
        refreshing = refresh.Refresh(self._projection, self._engine, oracle, target, end_scn, has_all_rows, is_loading)
        for touches in self._touches.grouped_by(refresh.key_names(self._projection)):
            for changes in refreshing.changes(touches):
                self._send(changes)
        if oracle.read_scn:
            task.note_ahead(oracle.read_scn)
            if self._engine.keeps_every_change:
                why = "Oracle's undo was gone, so a row that changed more than once has only its latest values."
                self._journal.record(task.route, "gap", (task.scn + 1, end_scn), why, is_ok=False)

    def _fill_from(self, target: Readback) -> bool:
        """All of it is read before any is written, since one row's new key may be another's old one."""
        for flat in self._flat.grouped_by(["rowid"]):
            if (whole := fill.filled(self._projection, flat, target)) is None:
                return False
            self._whole.append(whole)
        return True

    def _send(self, changes: ChangeBatch) -> None:
        if len(changes):
            self.has_sent = True
            self._deliver(self._task, changes)

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            with as_table_error(self._task.route):
                if not self.error and not self._task.is_stopped:
                    work()
        except (TableError, BacklogError) as error:
            self.error = error
