"""The one writer of a pipeline: it mines windows, writes them, and only then moves the cursors."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial

from redoline.clickhouse.tables import Tables
from redoline.flows.capture import WindowCopier, one_pass
from redoline.flows.follower import Follower
from redoline.flows.pipeline import Pipeline, Sink
from redoline.flows.state import Clone, CloneRequest, Cursors, TableCursor
from redoline.flows.trouble import blamed, blamed_on
from redoline.model.errors import LoggingGapError, RedoGapError, TableError
from redoline.oracle.catalog import segments_of
from redoline.oracle.database import Head, read_head, unlogged_scn_of
from redoline.oracle.session import Session

WRITER_LOCK = "writer"
# LogMiner's memory on the server grows for as long as its session lives.
_SESSION_SECONDS = 600
_SEGMENT_CHECK_SECONDS = 60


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
        self._segments_due_at = time.monotonic()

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
        self._began = time.time()
        self._routes, self._cursors = state.routes(), state.cursors()
        plans = state.plans(self._routes)
        self._followers = [
            Follower.resume(route, plan, self._cursors.get(route.id), is_stopped=plan.load_id in self.paused)
            for route in self._routes
            if (plan := plans.get(route.id))
        ]
        head = read_head(self._oracle, archived_only=self._pipeline.config.capture.archived_only)
        if self._dirty_scn is None:
            self._dirty_scn = head.written_scn
        self._for_each(self._followers, lambda it: it.verify_source(head))
        self._verify_targets(self._followers)

        # One pass serves the tables at the head. Those behind share another, until they reach the head and join it.
        front_scn = self._front_scn()
        behind = [it for it in self._flowing() if it.scn < front_scn]
        self._advance([it for it in self._flowing() if it.scn == front_scn], head, head.written_scn)
        self._advance(behind, head, min(self._front_scn(), head.written_scn))

        self._look_beyond_the_redo(head)
        self._for_each(self._followers, self._publish_if_loaded)
        requests = state.clone_requests(self._routes)
        self._for_each(self._followers, lambda it: self._clone_if_settled(it, requests.get(it.route.id)))
        self._save()
        return any(it.scn < head.written_scn for it in self._flowing())

    def _advance(self, followers: list[Follower], head: Head, limit: int) -> None:
        followers, limit = one_pass(followers, limit)
        if not followers:
            return
        try:
            bounds = self._windows.next_bounds(self._oracle, head, followers, limit)
            self._dirty_scn = max(self._dirty_scn or 0, bounds.end_scn)
            followers = [it for it in followers if it.scn < bounds.end_scn]
            # Mining takes time, and once we write to a table that was emptied meanwhile, that can no longer be seen.
            verify = partial(self._verify_targets, followers)
            outcome = self._windows.copy(self._oracle, head.identity, bounds, followers, verify)
        except (RedoGapError, LoggingGapError) as gap:
            for follower in followers:
                if follower.scn == followers[0].scn:  # those further on may be past the gap
                    self._pause(follower, blamed(follower.route, gap))
            return

        is_current = bounds.end_scn == head.written_scn and not self._pipeline.config.capture.archived_only
        fresh_as_of = datetime.fromtimestamp(self._began, UTC) if is_current else outcome.last_commit_time
        for follower in followers:
            if error := outcome.errors.get(follower.route.id):
                self._pause(follower, error)
            elif not follower.is_stopped:
                follower.update(
                    position=outcome.position,
                    changes=follower.cursor.changes + outcome.changes[follower.route.id],
                    fresh_as_of=fresh_as_of or follower.cursor.fresh_as_of,
                    paused=None,
                )
        self._verify_targets([it for it in followers if outcome.changes[it.route.id] and not it.cursor.has_rows])
        self._save()

    def _verify_targets(self, followers: list[Follower]) -> None:
        found = self._tables.look_up([table for it in followers for table in it.possible_tables])
        self._for_each(followers, lambda it: it.verify_target(found))

    def _look_beyond_the_redo(self, head: Head) -> None:
        """Find changes that left no redo under their table's name."""
        if time.monotonic() >= self._segments_due_at:
            owners = {it.route.source.owner for it in self._flowing()}
            segments = ChainMap(*(segments_of(self._oracle, owner) for owner in owners))
            self._for_each(self._followers, lambda it: it.verify_segments(segments))
            self._segments_due_at = time.monotonic() + _SEGMENT_CHECK_SECONDS

        counts = self._pipeline.state.counts([it.route for it in self._flowing() if it.cursor.count_due_scn])

        def look_for_unlogged_rows(it: Follower) -> None:
            it.note_unlogged_writes(head.unlogged_scn, partial(unlogged_scn_of, self._oracle, it.route.source))
            it.heed_count(counts.get(it.route.id), is_countable=it.plan.is_countable(self._pipeline.config))

        self._for_each(self._followers, look_for_unlogged_rows)

    def _publish_if_loaded(self, follower: Follower) -> None:
        if not follower.cursor.is_live:
            # Until the changes have caught up with the last piece, the stage mixes rows from different moments.
            loaded_scn = self._pipeline.state.loaded_scn(follower.plan)
            if loaded_scn is not None and follower.scn >= loaded_scn:
                source = follower.route.source
                follower.verify_segments(segments_of(self._oracle, source.owner, source.name))
                self._tables.publish(follower.plan.target, follower.plan.load_id)
                follower.update(is_live=True)

    def _clone_if_settled(self, follower: Follower, request: CloneRequest | None) -> None:
        cursor = follower.cursor
        if request and not cursor.answers(request) and cursor.is_live and self.is_settled(cursor):
            refusal = None
            try:
                with blamed_on(follower.route):
                    self._tables.clone(follower.route)
            except TableError as error:  # it fails the check, and is no reason to stop copying
                refusal = error.cause
            follower.update(clone=Clone(token=request.token, scn=follower.scn, refusal=refusal))

    def _flowing(self) -> list[Follower]:
        return [it for it in self._followers if not it.is_stopped]

    def _front_scn(self) -> int:
        return max((it.scn for it in self._flowing()), default=0)

    def _for_each(self, followers: list[Follower], action: Callable[[Follower], None]) -> None:
        """Act on each table that is not paused, and pause any for which that fails."""
        for follower in followers:
            try:
                with blamed_on(follower.route):
                    if not follower.is_stopped:
                        action(follower)
            except TableError as error:
                self._pause(follower, error)

    def _pause(self, follower: Follower, error: TableError) -> None:
        self.paused.add(follower.plan.load_id)
        follower.is_stopped = True
        follower.update(paused=str(error))

    def _save(self) -> None:
        # Cursors of tables that have left the config are kept, so that they can come back without a reload.
        tables = self._cursors | {it.route.id: it.cursor for it in self._followers}
        routes = tuple(route.id for route in self._routes)
        self._pipeline.state.save_cursors(Cursors(tables=tables, stepped_at=self._began, routes=routes))
