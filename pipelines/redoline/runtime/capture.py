"""Mines one window of redo for the tables that are owed it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from redoline.core.changes import ChangeBatch, RedoBatch
from redoline.core.errors import OracleError, TransientOracleError, UnknownDdlError
from redoline.core.names import TableName
from redoline.core.position import Position, shared_start
from redoline.core.recent_commits import MinedRange
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.feed import Feed
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head, host_zone
from redoline.sources.oracle.logminer.commit_digests import digests_of
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.table_locks import TableLocks
from redoline.sources.oracle.logminer.window import Subject, Window
from redoline.sources.oracle.logs import Log, even_cuts, logs_between, window_end
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session
from redoline.table_errors import Setback, TryAgain, table_error

_OUT_OF_MEMORY = ("ORA-04030", "ORA-04036")


@dataclass
class Outcome:
    position: Position
    last_commit_time: datetime | None
    # By load id. A table with an error has not reached `position`.
    errors: dict[str, Setback]
    # Likewise, for the tables that had changes: the figures that those do not show.
    tallies: dict[str, Tally]
    # The logs were closed up to this SCN, and the rest of the window was in logs still being written.
    closed_scn: int
    open_ranges: list[MinedRange]
    # Where its pass came across commits that an earlier window should have shown.
    late_commit_scns: list[int]


def one_pass(tasks: Sequence[TableTask], limit: int) -> tuple[list[TableTask], int]:
    """Choose the tables that one pass can serve, the furthest behind first, and how far it may go."""
    chosen = []
    leaders: dict[TableName | int, TableTask] = {}
    for task in sorted((it for it in tasks if it.scn < limit), key=lambda it: it.scn):
        # A pass reads each Oracle table's rows in one layout. It knows a table by name or number.
        source = task.target_today.in_oracle
        rivals = [leaders.setdefault(source.name, task), leaders.setdefault(source.object_id, task)]
        if all(_way_of_reading(it) == _way_of_reading(task) for it in rivals if it is not task):
            chosen.append(task)
            limit = min([limit, *task.stops, *task.reselect_bounds])
        elif task.scn > max(it.scn for it in rivals if it is not task):
            limit = min(limit, task.scn)  # it joins when its rival gets there
    return chosen, limit


def _way_of_reading(task: TableTask) -> object:
    return task.target_today.in_oracle.layout, task.schema_history.name, task.is_reselected


class WindowMiner:
    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
        self._pipeline, self._config, self._sinks = pipeline, pipeline.config.capture, sinks
        # Set once Oracle has run out of memory for a window.
        self._most_scns: int | None = None
        # Set once mining side by side has failed in a PDB, which some platforms allow only one session to mine.
        self._mines_alone = False
        self._locks = TableLocks()

    @contextmanager
    def next_window(
        self, session: Session, head: Head, tasks: Sequence[TableTask], limit: int
    ) -> Iterator[tuple[Bounds, list[Session]]]:
        """Give its bounds, and a session for each of its parts. Far behind, each session mines a window's worth."""
        start = tasks[0].position
        end = min(limit, start.scn + self._most_scns) if self._most_scns else limit
        logs = logs_between(session, head.identity.incarnation, start.read_after, end)
        most = 1 if self._most_scns or self._mines_alone else self._pipeline.config.source.max_sessions
        wanted = len(even_cuts(logs, start.scn, end, most))
        with self._pipeline.spare_sessions("capture", wanted) as spare:
            bounds = self.next_bounds(head, tasks, logs, end, 1 + len(spare))
            # One that began in the newest log is mined again at no cost but that of its rows.
            old = {xid for xid, scn in head.open_transactions.items() if scn < logs[-1].first_scn}
            tables = [it.target_today.in_oracle for it in tasks]
            start = self._locks.look(session, bounds.start, old, tables)
            yield replace(bounds, start=start), [session, *spare[: len(bounds.cuts)]]

    def next_bounds(self, head: Head, tasks: Sequence[TableTask], logs: list[Log], end: int, parts: int) -> Bounds:
        after = tasks[0].scn
        end = window_end([log for log in logs if log.next_scn > after + 1], end, self._config.window_size * parts)
        closed_scn = min((log.first_scn - 1 for log in logs if log.is_current), default=end)
        return Bounds(
            start=shared_start([it.position for it in tasks if it.scn < end]),
            end_scn=end,
            log_start_scn=logs[0].first_scn,
            open_now=head.open_transactions,
            closed_scn=end if head.is_standby else min(closed_scn, end),
            floor_scn=max(it.floor_scn for it in tasks),
            cuts=even_cuts(logs, after, end, parts),
            same_logs_scn=max(it.first_scn for it in logs if it.first_scn <= max(after + 1, logs[0].first_scn)),
        )

    def mine(
        self,
        sessions: Sequence[Session],
        head: Head,
        bounds: Bounds,
        tasks: Sequence[TableTask],
        deliver: Callable[[TableTask, ChangeBatch], None],
        *,
        is_ddl_known: bool,
    ) -> Outcome:
        """Deliver the window to tables that `one_pass` chose.

        If the catalog has shown that it holds no unknown DDL, delivery need not wait until all of it has been seen.
        """
        by_source: dict[int, list[TableTask]] = {}
        for task in tasks:
            by_source.setdefault(task.plan.target.in_oracle.object_id, []).append(task)
        groups = list(by_source.values())
        subjects = [
            Subject(
                group[0].target_today.in_oracle,
                delivered_scn=group[0].scn,
                ddl_known_scn=min(max(it.scn, it.schema_history.scn) for it in group),
                # All have one layout, so it is enough that the one furthest behind is sure of it.
                described_scn=group[0].plan.described_scn * (group[0].schema_history.scn < group[0].plan.described_scn),
                is_reselected=group[0].is_reselected,
            )
            for group in groups
        ]
        tables = [it.table for it in subjects]
        partition_ids = [{number for it in group for number in it.schema_history.partition_ids} for group in groups]
        routes = [task.plan.target.route for task in tasks]
        audit = {field for route in routes for field in ENGINES[route.engine].audit_fields(route)}

        new_miner = partial(
            LogMiner,
            identity=head.identity,
            tables=tables,
            config=self._config,
            audit=audit,
            partition_ids=partition_ids,
            postponed=bounds.postponed,
        )
        miner, others = new_miner(sessions[0], resumed=bounds.resumed), map(new_miner, sessions[1:])
        began, session = time.monotonic(), sessions[0]
        with Window(subjects, host_zone(session), self._config) as window, ExitStack() as stack:
            # Most tables have no changes in most windows.
            feeds: dict[str, Feed] = {}

            def feed_of(task: TableTask) -> Feed:
                if task.plan.load_id not in feeds:
                    feeds[task.plan.load_id] = stack.enter_context(closing(self._feed(task, deliver)))
                return feeds[task.plan.load_id]

            def feed_all(table: int, redo: RedoBatch) -> None:
                for task in groups[table]:
                    feed_of(task).add(redo)

            try:
                position = window.mine(miner, bounds, *others, early=feed_all if is_ddl_known else None)
            except OracleError as error:
                if error.code in _OUT_OF_MEMORY:
                    self._most_scns = max(1, (bounds.end_scn - bounds.start.scn) // 2)
                elif sessions[1:] and session.deployment.mines_inside_pdb and type(error) is OracleError:
                    self._mines_alone = True
                    raise TransientOracleError(
                        error.code, error.cause, remedy="Set `source.max_sessions: 2`."
                    ) from None
                raise
            mined = time.monotonic()
            if self._most_scns:
                self._most_scns += self._most_scns // 4 + 1
            for table, redo in window.changes():
                feed_all(table, redo)
            errors = {}
            for table, group in enumerate(groups):
                for task in group:
                    setback = _setback(window, table, task, group[0])
                    if window.unattributed.get(table, 0) > task.scn:
                        feed_of(task).note_unattributed()
                    if not setback and (feed := feeds.get(task.plan.load_id)):
                        feed.finish(session, bounds.end_scn)
                        setback = feed.error
                    if setback:
                        errors[task.plan.load_id] = setback
            times = Tally(mine_seconds=mined - began, decode_seconds=time.monotonic() - mined)
            return Outcome(
                position,
                window.last_commit_time,
                errors,
                {id: times + Tally(key_changes=it.key_changes) for id, it in feeds.items() if it.has_sent},
                bounds.closed_scn,
                _open_ranges(window, bounds, head),
                window.late_commit_scns,
            )

    def _feed(self, task: TableTask, deliver: Callable[[TableTask, ChangeBatch], None]) -> Feed:
        target = task.plan.target
        return Feed(task, self._sinks[target.route.engine].engine_for(target), self._pipeline.config, deliver)


def _open_ranges(window: Window, bounds: Bounds, head: Head) -> list[MinedRange]:
    if (after_scn := max(bounds.start.scn, bounds.closed_scn)) >= bounds.end_scn:
        return []
    return digests_of(window.commits, after_scn, bounds.end_scn, head.furthest_written_scn)


def _setback(window: Window, table: int, task: TableTask, leader: TableTask) -> Setback | None:
    if window.gap and window.gap.last_scn >= task.floor_scn:
        return table_error(task.route, window.gap)
    refusal = window.refused.get(table)
    # The redo that was refused may lie before a later target's position.
    is_its_own = task.scn == leader.scn or isinstance(refusal, UnknownDdlError)
    return TryAgain() if refusal and not is_its_own else refusal
