"""The one writer of a pipeline: it mines windows, writes them, and only then moves the cursors."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from redoline.core.config.sections import Config
from redoline.core.errors import LoggingGapError, RedoGapError
from redoline.core.hashing import require_same_secret
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.client import Place
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.manifest import known_manifest
from redoline.enrichment.screen import screen_of
from redoline.pipeline import Pipeline, Sink
from redoline.runtime import outgoing
from redoline.runtime.builds import Builds, Sequel
from redoline.runtime.capture import Outcome, WindowMiner, one_pass
from redoline.runtime.claims import claim_tables
from redoline.runtime.errands import Errands
from redoline.runtime.follower import Follower
from redoline.runtime.late_commits import LateCommits
from redoline.runtime.leftovers import leftovers
from redoline.runtime.lost_writes import LostWrites
from redoline.runtime.roster import Roster
from redoline.runtime.schema.watch import DdlWatch
from redoline.runtime.setbacks import Setbacks
from redoline.runtime.uploads import Uploads
from redoline.sources.oracle.database import Head, read_head, unlogged_scn_of
from redoline.sources.oracle.logminer.idle import Lull
from redoline.sources.oracle.session import Session
from redoline.state.records import DdlStep, TableCursor
from redoline.table_errors import Setback, TryAgain, blamed

# LogMiner's memory on the server grows for as long as its session lives.
_SESSION_SECONDS = 600


class Writer:
    """Only the holder of `WRITER_LOCK` may have one."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._pipeline = pipeline
        self._sinks = sinks
        self._windows = WindowMiner(pipeline, sinks)
        self._lull = Lull()
        self._uploads = Uploads(pipeline, sinks)
        self._builds = Builds(pipeline.config.retry)
        self._connections = ExitStack()
        self._connected_at: float | None = None
        self.setbacks = Setbacks(pipeline.config, self._uploads)
        self._ddl = DdlWatch(pipeline, sinks, self.setbacks)
        self._errands = Errands(pipeline, sinks, self.setbacks, self._builds)
        self._roster = Roster(pipeline.state, self.setbacks, self._uploads, self._builds)
        self._late_commits = LateCommits(pipeline, sinks, self._roster, self.setbacks)
        self._lost_writes = LostWrites(pipeline, sinks, self._roster)
        self._is_behind = True
        # The config whose tables are known to be in the manifest.
        self._config: Config | None = None
        # A writer that died may have written changes up to here without saving a cursor.
        self._dirty_scn: int | None = None
        # And so may this one, by load.
        self._mined_scns: dict[str, int] = {}

    def close(self) -> None:
        self._disconnect()
        self._builds.close()

    def step(self, *, may_hold_back: bool = False) -> bool:
        """Move every table on by up to one window. Return whether there is more to do at once.

        With `may_hold_back`, changes wait for a later step if the upload policy says so.
        """
        self._may_hold_back = may_hold_back
        return self._pipeline.retrying()(self._try_step)

    @property
    def is_building(self) -> bool:
        return self._builds.are_running

    @property
    def has_work_under_way(self) -> bool:
        """Tell whether the next writer would have to begin something again."""
        return self.is_building or bool(self._uploads.parked)

    def is_settled(self, cursor: TableCursor) -> bool:
        """Tell whether the table, and any that it replaces, holds nothing from beyond its position."""
        written_scn = max(cursor.ahead_scn, *(self._mined_scns.get(it.load_id, 0) for it in (cursor, cursor.shown)))
        return self._dirty_scn is not None and cursor.position.scn >= max(self._dirty_scn, written_scn)

    def _try_step(self) -> bool:
        try:
            self._connect()
            return self._step()
        except BaseException:
            self._uploads.discard_all()
            self.setbacks.paused.clear()  # this step's pauses were not saved, so their causes must be met again
            self._disconnect()
            raise

    def _connect(self) -> None:
        if self._connected_at is None or time.monotonic() > self._connected_at + _SESSION_SECONDS:
            self._disconnect()
            self._oracle: Session = self._connections.enter_context(self._pipeline.connect_oracle("capture"))
            client = self._connections.enter_context(self._pipeline.clickhouse())
            self._tables = Tables(client, self._pipeline.owner)
            self._connected_at = time.monotonic()

    def _disconnect(self) -> None:
        self._connections.close()
        self._connected_at = None

    def _step(self) -> bool:
        self._began, self.setbacks.wants_another_step = time.time(), False
        self._heed_edits()
        self._roster.read()
        self._errands.requests = self._pipeline.state.requests(self._roster.routes)
        head = read_head(self._oracle, archived_only=self._pipeline.config.capture.archived_only)
        if self._dirty_scn is None:
            self._dirty_scn = head.written_scn
        for it in self._roster.followers:
            self._errands.rejoin(self._oracle, head, it)
        if any(it.scn > head.current_scn for it in self._roster.followers):  # one may have just rejoined at a later SCN
            head = replace(head, current_scn=self._oracle.current_scn())
        self._roster.for_each(self._roster.followers, partial(self._verify_source, head))
        views = [view for it in self._roster.followers for view in self._tables.view_places(it.plan.target.route)]
        found = self._verify_targets(self._roster.followers, views)
        for it in (it for it in self._roster.followers if it.cursor.is_live and not self._roster.is_busy(it)):
            self._tables.restore_views(it.plan.target, it.plan.load_id, found, it.plan.ddl_scn)
        claim_tables(self._tables, self._roster.flowing(), found)
        self._clear_leftovers(self._roster.flowing())
        self._ddl.look(self._oracle, head, self._roster.flowing(), is_behind=self._is_behind)

        # One pass serves the tables at the head. Those behind share another, until they reach the head and join it.
        front_scn = self._roster.front_scn()
        behind = [it for it in self._roster.flowing() if it.scn < front_scn]
        at_front = [it for it in self._roster.flowing() if it.scn == front_scn]
        if self._may_rest(at_front):
            for it in at_front:
                self._uploads.reach(it, it.position, datetime.fromtimestamp(self._began, UTC), None)
            head = replace(head, written_scn=front_scn)
        self._advance(at_front, head, head.written_scn)
        self._advance(behind, head, min(self._roster.front_scn(), head.written_scn))
        self._flush()
        self._late_commits.recheck(self._oracle, head)

        self._look_beyond_the_redo(head)
        self._roster.for_each(self._roster.flowing(), self._build_if_loaded)
        self._roster.for_each(self._roster.flowing(), self._apply_ddl_if_due)
        for it in self._roster.followers:
            self._errands.run(it, is_settled=self._is_still(it))
        self._builds.wait_a_little()
        self._roster.for_each(self._roster.followers, self._end_work)
        self._ddl.look_for_successors(self._oracle, [it for it in self._roster.followers if it.cursor.gone])
        self._roster.save(self._began)
        self._is_behind = any(it.scn < head.written_scn for it in self._roster.flowing())
        return self._is_behind or self.is_building or self.setbacks.wants_another_step

    def _heed_edits(self) -> None:
        if (config := self._pipeline.refresh_config()) is not self._config:
            known_manifest(self._pipeline, self._oracle)
            self._config = config
            self.setbacks.paused.clear()  # the edit may be the remedy

    def _verify_source(self, head: Head, follower: Follower) -> None:
        if not follower.cursor.needs_reload:  # whose cause must not be overwritten
            require_same_secret(follower.plan.target.route, self._pipeline.config.hash_secret)
        follower.verify_source(head)

    def _may_rest(self, followers: list[Follower]) -> bool:
        """Tell whether mining would find no commit, and nobody waits for these tables to get further."""
        if not self._may_hold_back or self._pipeline.config.capture.archived_only or not followers:
            return False
        needed_scn = max(self._dirty_scn or 0, self._pipeline.state.goal().scn)
        are_content = all(
            it.cursor.is_flowing and not it.steps and not it.may_be_ahead and it.scn >= needed_scn for it in followers
        )
        return self._lull.lasts(self._oracle, followers[0].scn if are_content else 0)

    def _advance(self, followers: list[Follower], head: Head, limit: int) -> None:
        self._prepare_lookups(followers)
        followers, limit = one_pass([it for it in followers if not it.is_stopped and not it.must_stop], limit)
        if not followers:
            return
        try:
            with self._windows.next_window(self._oracle, head, followers, limit) as (bounds, sessions):
                followers = [it for it in followers if it.scn < bounds.end_scn]
                for load_id in (it.plan.load_id for it in followers):
                    self._mined_scns[load_id] = max(self._mined_scns.get(load_id, 0), bounds.end_scn)
                # Mining takes time, and a write to a table that was emptied meanwhile would hide that.
                with self._uploads.adding(partial(self._verify_targets, self._roster.followers)) as add:
                    outcome = self._windows.mine(
                        sessions, head, bounds, followers, add, is_surveyed=self._ddl.has_asked_catalog
                    )
        except (RedoGapError, LoggingGapError) as gap:
            # Those further on may be past the gap, but may have been given a part of this window.
            first_scn = followers[0].scn
            for it in followers:
                setback = blamed(it.route, gap) if it.scn == first_scn else TryAgain()
                self.setbacks.hold_up(it, setback, is_stuck=True)
            return

        self._late_commits.note(head, outcome)
        lags = head.is_standby or self._pipeline.config.capture.archived_only
        is_current = bounds.end_scn == head.written_scn and not lags
        fresh_as_of = datetime.fromtimestamp(self._began, UTC) if is_current else outcome.last_commit_time
        for follower in followers:
            if error := outcome.errors.get(follower.plan.load_id):
                self._fail_window(follower, error, has_sent=self._uploads.has_sent(follower))
            elif not follower.is_stopped:
                self._roster.attempt(follower, partial(self._reach, follower, outcome, fresh_as_of))
        self._flush()
        self._clear_leftovers([it for it in followers if it.plan.load_id in self.setbacks.paused])

    def _fail_window(self, follower: Follower, error: Setback, *, has_sent: bool) -> None:
        self.setbacks.in_window(follower, error, self._mined_scns.get(follower.plan.load_id, follower.scn))
        if has_sent and follower.reselect_bounds:  # lookups against a target that is ahead do not fit the archive
            follower.update(chain=None)

    def _prepare_lookups(self, followers: list[Follower]) -> None:
        """Save the fingerprint of each target that is about to take its first lookups, so that a crash is noticed."""
        if firsts := [
            it for it in followers if it.is_reselected and not (it.cursor.fingerprint or it.cursor.lacks_columns)
        ]:
            self._roster.for_each(firsts, lambda it: it.update(fingerprint=self._fingerprint(it)))
            self._roster.save(self._began)

    def _reach(self, follower: Follower, outcome: Outcome, fresh_as_of: datetime | None) -> None:
        self._errands.note_window(follower, outcome.position)
        self._uploads.reach(follower, outcome.position, fresh_as_of, outcome.tallies.get(follower.plan.load_id))

    def _flush(self) -> None:
        if not (due := self._uploads.due(self._is_awaited)):
            return
        self._verify_targets([it.follower for it in due if it.events and not it.is_due])
        self._uploads.flush(due)
        for outbox in due:
            follower = outbox.follower
            if outbox.error and outbox.is_parked:
                follower.update(slowed=outbox.error.cause)
            elif outbox.error:
                self._fail_window(follower, outbox.error, has_sent=True)
            elif not follower.is_stopped:
                self.setbacks.note_progress(follower)
                if outbox.events:
                    follower.update(fingerprint=self._fingerprint(follower) if follower.is_completed else None)
                outbox.acknowledge()
        self._lost_writes.note_flushes([(it.follower, it.tally) for it in due if it.events])
        self._verify_targets([it.follower for it in due if it.events and not it.follower.cursor.has_rows])
        self._roster.save(self._began)

    def _is_awaited(self, follower: Follower) -> bool:
        # Completing a window reads the target, which must have the one before.
        return (
            not self._may_hold_back
            or not follower.cursor.is_live
            or follower.successor is not None
            or follower.is_completed
            or follower.must_stop
            or follower.has_lookups_to_write
            or self._errands.request_for(follower) is not None
        )

    def _clear_leftovers(self, followers: list[Follower]) -> None:
        for follower, clear in leftovers(self._pipeline, self._sinks, self._tables, followers) if followers else ():
            self._roster.attempt(follower, clear)

    def _verify_targets(self, followers: list[Follower], also: Sequence[Place] = ()) -> dict[Place, Found]:
        found = self._tables.look_up([*(table for it in followers for table in it.possible_tables), *also])

        def verify(it: Follower) -> None:
            self._tables.require_ours(it.plan.target, it.plan.load_id, map(found.get, it.possible_tables))
            it.verify_target(found, self._pipeline.state.is_erased)

        self._roster.for_each(followers, verify)
        self._lost_writes.look(followers, found)
        return found

    def _look_beyond_the_redo(self, head: Head) -> None:
        """Find changes that left no redo."""
        counts = self._pipeline.state.counts([it.route for it in self._roster.flowing() if it.cursor.count_due_scn])

        def look_for_unlogged_rows(it: Follower) -> None:
            it.note_unlogged_writes(head.unlogged_scn, partial(unlogged_scn_of, self._oracle, it.route.source))
            is_countable = it.plan.is_countable(self._pipeline.config) and not it.successor
            it.heed_count(counts.get(it.route.id), is_countable=is_countable)

        self._roster.for_each(self._roster.followers, look_for_unlogged_rows)

    def _build_if_loaded(self, follower: Follower) -> None:
        plan, cursor = follower.plan, follower.cursor
        must_settle = follower.is_completed or follower.is_replacing
        if cursor.is_live or (must_settle and not self.is_settled(cursor) and not follower.due_step):
            return
        # Until the changes have caught up with the last piece, the stage mixes rows from different moments.
        loaded_scn = self._pipeline.state.loaded_scn(plan)
        if (
            loaded_scn is not None
            and cursor.position.scn >= loaded_scn
            and not (
                follower.is_replacing and any(outgoing.holds_up_swap(it, follower) for it in self._roster.followers)
            )
            and self._ddl.is_surveyed(self._oracle, follower)
        ):
            tables = Tables(self._engine_of(follower).client, self._pipeline.owner)
            screen = screen_of(plan.target, self._pipeline.config.hash_secret)
            build = partial(
                tables.build, plan.target, plan.load_id, plan.start.scn, plan.start_time, screen, plan.old_names
            )
            self._builds.begin(plan, partial(_then, build, self._publish))

    def _apply_ddl_if_due(self, follower: Follower) -> None:
        if follower.successor:
            self._pass_ddl_if_due(follower)
        elif follower.cursor.is_live and (step := follower.due_step) and (work := self._ddl.work_for(follower, step)):
            self._save_before_ddl(follower, step)
            self._builds.begin(follower.plan, partial(_then, work, self._after_ddl))

    def _pass_ddl_if_due(self, follower: Follower) -> None:
        if not (step := follower.due_step):
            return
        if not outgoing.may_pass(follower, step):
            self.setbacks.stop(follower)
            return
        self._save_before_ddl(follower, step)
        outgoing.pass_ddl(follower, step, self._sinks[follower.plan.target.route.engine], self._tables)
        self.setbacks.wants_another_step = True
        self._after_ddl(follower)

    def _save_before_ddl(self, follower: Follower, step: DdlStep) -> None:
        """The rows that it removes must not pass for lost."""
        follower.update(has_rows=False, blocks=follower.cursor.blocks if step.effect == "alter" else {}, paused=None)
        self._roster.save(self._began)

    def _end_work(self, follower: Follower) -> None:
        if not follower.successor and (sequel := self._builds.collect(follower.plan)):
            self.setbacks.wants_another_step = True
            sequel(follower)
            if not follower.cursor.blocks:  # so that the writes of a repair are on record with its answer
                self._verify_targets([follower])

    def _after_ddl(self, follower: Follower) -> None:
        """The next step reads the plan that the work has saved."""
        cursor = follower.cursor
        fingerprint = cursor.fingerprint and self._fingerprint(follower)
        self.setbacks.stop(follower, slowed=None, fingerprint=fingerprint, totals=cursor.totals + Tally(ddls=1))

    def _publish(self, follower: Follower) -> None:
        self._tables.publish(follower.plan.target, follower.plan.load_id, was_live=bool(follower.cursor.outgoing))
        self._verify_targets([follower])
        follower.update(is_live=True, outgoing=None)
        if follower.is_completed:
            follower.update(fingerprint=self._fingerprint(follower))
        if follower.is_replacing:  # the outgoing load's own tables go once the swap is on record
            self._roster.save(self._began)
            self._clear_leftovers([follower])

    def _engine_of(self, follower: Follower) -> Engine:
        return self._sinks[follower.plan.target.route.engine].engine_for(follower.plan.target)

    def _fingerprint(self, follower: Follower) -> str:
        return follower.readback(self._engine_of(follower)).fingerprint()

    def _is_still(self, follower: Follower) -> bool:
        # No writer has gone past the SCN at which a table was quiesced.
        cursor = follower.cursor
        is_quiesced = cursor.ahead_scn <= cursor.position.scn == follower.hold_scn
        return is_quiesced or (self.is_settled(cursor) and follower.scn == cursor.position.scn)


def _then(work: Callable[[], None], sequel: Sequel) -> Sequel:
    work()
    return sequel
