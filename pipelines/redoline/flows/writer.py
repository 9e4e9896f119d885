"""The one writer of a pipeline: it mines windows, writes them, and only then moves the cursors."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial

from redoline.clickhouse.tables import Tables
from redoline.flows.capture import WindowCopier, one_pass
from redoline.flows.follower import Follower
from redoline.flows.pipeline import Pipeline, Sink
from redoline.flows.state import Clone, TableCursor
from redoline.flows.trouble import blamed_on
from redoline.model.errors import RedoGapError, TableError
from redoline.oracle.database import Head, read_head, unlogged_scn_of
from redoline.oracle.session import Session

WRITER_LOCK = "writer"
# LogMiner's memory on the server grows for as long as its session lives.
_SESSION_SECONDS = 600


class Writer:
    """Only the holder of `WRITER_LOCK` may have one."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._pipeline = pipeline
        self._windows = WindowCopier(pipeline.config.capture, sinks)
        self._connections = ExitStack()
        self._connected_at: float | None = None
        # The loads that this writer paused. The next writer tries them again, in case the remedy has been applied.
        self.paused: set[str] = set()
        # A writer that died, or a window that failed, may have written changes up to here without saving a cursor.
        self._dirty_scn: int | None = None

    def close(self) -> None:
        self._connections.close()
        self._connected_at = None

    def step(self) -> bool:
        """Move every table on by up to one window. Return whether any is still behind the written redo."""
        return self._pipeline.retrying()(self._try_step)

    def is_settled(self, cursor: TableCursor) -> bool:
        """Tell whether the table holds nothing from beyond its position."""
        return self._dirty_scn is not None and cursor.position.scn >= self._dirty_scn

    def _try_step(self) -> bool:
        try:
            self._connect()
            return self._step()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        if self._connected_at is None or time.monotonic() > self._connected_at + _SESSION_SECONDS:
            self.close()
            self._oracle: Session = self._connections.enter_context(self._pipeline.connect_oracle("capture"))
            client = self._connections.enter_context(self._pipeline.clickhouse())
            self._tables = Tables(client, self._pipeline.config.name)
            self._connected_at = time.monotonic()

    def _step(self) -> bool:
        state = self._pipeline.state
        routes, self._cursors = state.routes(), state.cursors()
        plans = state.plans(routes)
        self._followers = [
            Follower.resume(it, plans[it.id], self._cursors.get(it.id)) for it in routes if it.id in plans
        ]
        began = datetime.now(UTC)
        head = read_head(self._oracle, archived_only=self._pipeline.config.capture.archived_only)
        if self._dirty_scn is None:
            self._dirty_scn = head.written_scn

        found = self._tables.look_up([table for it in self._flowing() for table in it.possible_tables])
        for follower in self._flowing():
            with self._pausing(follower):
                follower.verify(head, found)

        # One pass serves the tables at the head. Those behind share another, until they reach the head and join it.
        front_scn = max((it.scn for it in self._flowing()), default=0)
        behind = [it for it in self._flowing() if it.scn < front_scn]
        self._advance([it for it in self._flowing() if it.scn == front_scn], head, head.written_scn, began)
        front_scn = max((it.scn for it in self._flowing()), default=0)
        self._advance(behind, head, min(front_scn, head.written_scn), began)

        requests = state.clone_requests(routes)
        counts = state.counts([it.route for it in self._flowing() if it.cursor.count_due_scn])
        for follower in self._flowing():
            with self._pausing(follower):
                self._publish_if_loaded(follower)
                follower.heed_count(counts.get(follower.route.id))
                in_tablespace = partial(unlogged_scn_of, self._oracle, follower.route.source)
                follower.note_unlogged_writes(head.unlogged_scn, in_tablespace)
                if request := requests.get(follower.route.id):
                    self._clone_if_settled(follower, request.token)
        self._save()
        return any(it.scn < head.written_scn for it in self._flowing())

    def _advance(self, followers: list[Follower], head: Head, limit: int, began: datetime) -> None:
        followers, limit = one_pass(followers, limit)
        if not followers:
            return
        start = followers[0].cursor.position
        try:
            bounds = self._windows.next_bounds(self._oracle, head, start, limit)
            self._dirty_scn = max(self._dirty_scn or 0, bounds.end_scn)
            followers = [it for it in followers if it.scn < bounds.end_scn]
            outcome = self._windows.copy(self._oracle, head.identity, bounds, followers)
        except RedoGapError as gap:
            for follower in followers:
                if follower.scn == start.scn:  # those further on may not need the lost log
                    self._pause(follower, TableError(f"{follower.route.source}: {gap.cause}", remedy=gap.remedy))
            return
        for follower in followers:
            if error := outcome.errors.get(follower.route.id):
                self._pause(follower, error)
                continue
            changes = follower.cursor.changes + outcome.changes[follower.route.id]
            is_current = bounds.end_scn == head.written_scn and not self._pipeline.config.capture.archived_only
            fresh_as_of = began if is_current else outcome.last_commit_time
            follower.update(position=outcome.position, changes=changes, paused=None)
            follower.update(fresh_as_of=fresh_as_of or follower.cursor.fresh_as_of)
        self._save()

    def _publish_if_loaded(self, follower: Follower) -> None:
        if not follower.cursor.is_live:
            # Until the changes have caught up with the last piece, the stage mixes rows from different moments.
            loaded_scn = self._pipeline.state.loaded_scn(follower.plan)
            if loaded_scn is not None and follower.scn >= loaded_scn:
                self._tables.publish(follower.plan.target, follower.plan.load_id)
                follower.update(is_live=True)

    def _clone_if_settled(self, follower: Follower, token: str) -> None:
        cursor = follower.cursor
        is_served = cursor.clone is not None and cursor.clone.token == token
        if cursor.is_live and not is_served and self.is_settled(cursor):
            self._tables.clone(follower.route)
            follower.update(clone=Clone(token=token, scn=follower.scn))

    def _flowing(self) -> list[Follower]:
        return [it for it in self._followers if it.plan.load_id not in self.paused]

    @contextmanager
    def _pausing(self, follower: Follower) -> Iterator[None]:
        try:
            with blamed_on(follower.route):
                yield
        except TableError as error:
            self._pause(follower, error)

    def _pause(self, follower: Follower, error: TableError) -> None:
        self.paused.add(follower.plan.load_id)
        follower.update(paused=str(error))

    def _save(self) -> None:
        # Cursors of tables that have left the config are kept, so that they can come back without a reload.
        cursors = self._cursors | {it.route.id: it.cursor for it in self._followers}
        if cursors != self._cursors:
            self._pipeline.state.save_cursors(cursors)
            self._cursors = cursors
