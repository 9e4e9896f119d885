"""The rolling comparison: each round compares a fixed number of rows with Oracle, and repairs those that differ.

Up to half of a round's rows are recently changed keys. The rest continue a scan through the tables, one by one.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from redoline.core.errors import TableError, TransientError
from redoline.core.key_range import KeyRange
from redoline.core.route import Route
from redoline.core.table import ROWID
from redoline.core.target import Target
from redoline.core.verdict import Found
from redoline.destinations.clickhouse.differences import list_recent_keys
from redoline.destinations.clickhouse.journal import Journal
from redoline.enrichment.projection import Projection
from redoline.operations.rate_limit import is_within_heavy_hours, rows_in_one_query
from redoline.operations.verification.comparison import Comparison, ordered_key
from redoline.operations.verification.slicer import Method, Slicer
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime.command_client import CommandClient, command_client, replay_count
from redoline.sources.oracle.expressions import is_read_as_lob
from redoline.sources.oracle.slices import cut_after
from redoline.state.holds import held_tables
from redoline.state.records import LoadPlan, Rolling, RollingProgress
from redoline.table_errors import as_table_error

# A slice costs a clone and a step of the writer however small it is, so it is charged a share of the round.
_SLICES_PER_ROUND = 10
_COST_OF_A_ROW_WITH_LOBS = 100
# Without an index, a few rows can cost Oracle a long scan, so the pause after a round grows with the round's duration.
_REST_PER_SECOND_OF_WORK = 10


def is_round_due(pipeline: Pipeline, routes: Sequence[Route]) -> bool:
    """Tell whether a round is due. The first call only starts the timer, so that the initial load is not slowed."""
    config, now = pipeline.config, datetime.now(UTC)
    if not config.verify.rolling_rows:
        return False
    if not (last := pipeline.state.rolling()).ended_at:
        pipeline.state.save_rolling(Rolling(ended_at=now))
        return False
    minutes = max(config.verify.rolling_minutes, config.schedule.minutes_at(now))
    # If the clock has been set back, the elapsed time is negative and the round is due.
    is_resting = 0 <= (now - last.ended_at).total_seconds() < max(minutes * 60, last.seconds * _REST_PER_SECOND_OF_WORK)
    return not is_resting and is_within_heavy_hours(pipeline) and bool(_comparable(pipeline, routes))


def compare_a_round(pipeline: Pipeline, sinks: Mapping[str, Sink], routes: Sequence[Route]) -> Found:
    """Run one round and return its results. A table that cannot be compared now is skipped until a later round."""
    with pipeline.locks.attempt("rolling") as is_alone:
        return _Round(pipeline, sinks).run(_comparable(pipeline, routes)) if is_alone else Found()


def _comparable(pipeline: Pipeline, routes: Sequence[Route]) -> list[LoadPlan]:
    cursors, held = pipeline.state.cursors(), held_tables(pipeline.state, routes)

    def is_ready(plan: LoadPlan) -> bool:
        cursor = plan.cursor_from(cursors.get(plan.target.route.id))
        return cursor.is_flowing and not (cursor.slowed or cursor.awaits_repair) and plan.is_countable(pipeline.config)

    return [it for id, it in pipeline.state.plans(routes).items() if id not in held and is_ready(it)]


class _Round:
    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._pipeline, self._sinks, self._began = pipeline, sinks, time.monotonic()
        self._budget = self._rows_left = pipeline.config.verify.rolling_rows
        self._least_cost = math.ceil(self._budget / _SLICES_PER_ROUND)
        self._tables = dict(pipeline.state.rolling().tables)
        self._found = Found()

    def run(self, plans: list[LoadPlan]) -> Found:
        cursors = self._pipeline.state.cursors()
        changes = {it.load_id: it.cursor_from(cursors.get(it.target.route.id)).changes for it in plans}
        changed = [it for it in plans if changes[it.load_id] > self._progress(it).changes]
        for plan in sorted(changed, key=lambda it: self._progress(it).recent_turn):
            if self._rows_left - self._least_cost >= self._budget / 2:
                self._visit(plan, partial(self._compare_recent_keys, changes[plan.load_id]))
        for plan in sorted(plans, key=lambda it: self._progress(it).walk_turn):
            self._visit(plan, self._scan_next_slice)
        return self._found

    def _visit(self, plan: LoadPlan, work: Callable[[Slicer, CommandClient], int]) -> None:
        """Run `work` on one table if the round has budget left. `work` returns how many Oracle rows it read."""
        pipeline, route = self._pipeline, plan.target.route
        has_time = time.monotonic() < self._began + pipeline.config.verify.slice_seconds
        if self._rows_left <= 0 or not has_time or not is_within_heavy_hours(pipeline):
            return
        if pipeline.locks.is_held(f"check-{route.id}"):  # a count or a comparison is running, and may take hours
            return
        rows = 0
        try:
            with as_table_error(route), command_client(pipeline, self._sinks, [route]) as writer:
                try:
                    rows = work(Slicer(pipeline, self._sinks, plan), writer)
                finally:
                    writer.tidy(route)
        except (TableError, TransientError) as error:
            log.warning("The rolling comparison skips %s until a later round. %s", route, error.cause)
        self._rows_left -= max(rows * _cost_of_a_row(plan.target), self._least_cost)
        self._save()

    def _compare_recent_keys(self, changes: int, slicer: Slicer, writer: CommandClient) -> int:
        plan, engine = slicer.plan, slicer.engine()
        # An update of the key changes two keys.
        most = min(2 * (changes - self._progress(plan).changes), self._rows_for(self._least_cost, plan))
        turn = 1 + max((it.recent_turn for it in self._tables.values()), default=0)
        self._save_progress(plan, changes=changes, recent_turn=turn)
        key = [it.name for it in engine.target.identity]
        if not engine.target.is_key_enforced or not Projection(engine.target, engine.client, None).reverses(key):
            return 0  # Oracle has no index on the key, or the copy's keys are hashed or retyped
        keys = list_recent_keys(engine, plan.load_id, most)
        return self._compare(slicer, writer, KeyRange(), lambda it: it.listed_keys(keys, plan.load_id))

    def _scan_next_slice(self, slicer: Slicer, writer: CommandClient) -> int:
        plan, target = slicer.plan, slicer.engine().target
        # The scan's position is stored, so a filtered table is scanned by ROWID: an excluded row's key must not be
        # kept.
        by_key = target.is_key_enforced and len(ordered_key(target)) == len(target.identity) and not target.route.filter
        low, rows = self._progress(plan).next_key, self._rows_for(self._rows_left, plan)
        self._save_progress(plan, walk_turn=1 + max((it.walk_turn for it in self._tables.values()), default=0))
        if by_key:
            high = slicer.cut(low, rows)
        else:
            with self._pipeline.oracle("verify") as session:
                high = cut_after(session, target.in_oracle.name, [ROWID], low, rows) or ()
        keys = KeyRange(low=low, high=high)
        # Advance first, so that a slice that always fails does not block the rest of the table.
        self._save_progress(plan, next_key=high)
        try:
            if by_key or keys == KeyRange():
                compared = self._compare(slicer, writer, keys, Comparison.checksums)
            else:
                compared = self._compare(slicer, writer, KeyRange(), lambda it: it.rowids(keys))
        except TransientError:
            self._save_progress(plan, next_key=low)
            raise
        return max(compared, rows if high else 0)  # a filter leaves out rows that Oracle has had to read

    def _compare(self, slicer: Slicer, writer: CommandClient, keys: KeyRange, method: Method) -> int:
        pipeline, route = self._pipeline, slicer.route
        replays = replay_count(pipeline.state, route)
        scn, found = slicer.compare(writer, keys, method)
        if found.differences:
            writer.require_no_replay_since(route, replays)
            cause = f"{route.source}: the rolling comparison found {found.differences} at SCN {scn}."
            record = Journal(pipeline.clickhouse(), pipeline.config.name).record
            record(route, "rolling", (scn, scn), cause, is_ok=False, figures=found.figures)
            try:
                slicer.repair(writer, keys, method, heal=cause)
            except TableError:
                # A paused table already shows as failing, and must not skip lost redo unless the user asks.
                if slicer.plan.cursor_from(pipeline.state.cursors().get(route.id)).is_flowing:
                    writer.have(route, "rejoin")  # the table then awaits a repair, and is not green until one succeeds
                raise
        self._found += found
        return found.rows

    def _rows_for(self, cost: int, plan: LoadPlan) -> int:
        return rows_in_one_query(self._pipeline, max(1, cost // _cost_of_a_row(plan.target)))

    def _progress(self, plan: LoadPlan) -> RollingProgress:
        stored = self._tables.get(plan.target.route.id)
        return stored if stored and stored.load_id == plan.load_id else RollingProgress(load_id=plan.load_id)

    def _save_progress(self, plan: LoadPlan, **fields: object) -> None:
        """Save the table's progress at once, so that a table that crashes the run does not go first again."""
        self._tables[plan.target.route.id] = self._progress(plan).model_copy(update=fields)
        self._save()

    def _save(self) -> None:
        seconds = time.monotonic() - self._began
        rolling = Rolling(ended_at=datetime.now(UTC), seconds=seconds, tables=dict(self._tables))
        self._pipeline.state.save_rolling(rolling)


def _cost_of_a_row(target: Target) -> int:
    columns = (it for it in target.in_oracle.columns if it.name in target.stored.column_names)
    has_lobs = any(is_read_as_lob(it) or it.oracle_type.startswith("LONG") for it in columns)
    return _COST_OF_A_ROW_WITH_LOBS if has_lobs else 1
