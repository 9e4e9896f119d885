"""LogMiner as a `ChangeSource`: chooses each window's bounds and sessions, and mines it once for all subscriptions."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from redoline.core.changes import EVENT_SCHEMA, RedoBatch
from redoline.core.commits import Commits
from redoline.core.config.sections import Config
from redoline.core.errors import OracleError, TransientOracleError, UnknownDdlError
from redoline.core.mined import MinedDdl
from redoline.core.position import shared_start
from redoline.sources.change_source import ReadRequest, ReadResult, Subscription
from redoline.sources.oracle.database import Head, host_zone
from redoline.sources.oracle.logminer import commit_digests
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.table_locks import TableLocks
from redoline.sources.oracle.logminer.window import Subject, Window
from redoline.sources.oracle.logs import Log, even_cuts, logs_between, window_end
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session

_OUT_OF_MEMORY = ("ORA-04030", "ORA-04036")

# The subscriptions to one Oracle table, by their indexes, with the one that is furthest behind first.
_Group = dict[int, Subscription]


class LogMinerSource:
    """Reads the redo through LogMiner. One instance serves one thread."""

    def __init__(self, config: Config, spare_sessions: Callable[[int], AbstractContextManager[list[Session]]]) -> None:
        self._config, self._max_sessions = config.capture, config.source.max_sessions
        self._spare_sessions = spare_sessions
        # The most SCNs in a window. It is set once Oracle has run out of memory for one.
        self._most_scns: int | None = None
        # Set once parallel mining has failed in a PDB, which some platforms allow only one session to mine.
        self._mines_alone = False
        self._locks = TableLocks()

    def read(
        self, session: Session, head: Head, request: ReadRequest, deliver: Callable[[int, RedoBatch], None]
    ) -> ReadResult:
        """Far behind, each free session mines one part of the window."""
        start = request.subscriptions[0].position
        end = min(request.limit, start.scn + self._most_scns) if self._most_scns else request.limit
        logs = logs_between(session, head.identity.incarnation, start.read_after, end)
        most_parts = 1 if self._most_scns or self._mines_alone else self._max_sessions
        with self._spare_sessions(len(even_cuts(logs, start.scn, end, most_parts))) as spare:
            bounds = self.next_bounds(head, request, logs, end, 1 + len(spare))
            groups = _by_table([it for it in request.subscriptions if it.position.scn < bounds.end_scn])
            # A transaction that began in the newest log is mined again at no cost but that of its rows.
            old = {xid for xid, scn in head.open_transactions.items() if scn < logs[-1].first_scn}
            start = self._locks.look(session, bounds.start, old, [_first(it).table for it in groups])
            sessions = [session, *spare[: len(bounds.cuts)]]
            return self._mine(sessions, head, replace(bounds, start=start), groups, deliver, request.delivers_early)

    def next_bounds(self, head: Head, request: ReadRequest, logs: list[Log], end: int, parts: int) -> Bounds:
        after = request.subscriptions[0].position.scn
        end = window_end([log for log in logs if log.next_scn > after + 1], end, self._config.window_size * parts)
        closed_scn = min((log.first_scn - 1 for log in logs if log.is_current), default=end)
        return Bounds(
            start=shared_start([it.position for it in request.subscriptions if it.position.scn < end]),
            end_scn=end,
            log_start_scn=logs[0].first_scn,
            open_now=head.open_transactions,
            closed_scn=end if head.is_standby else min(closed_scn, end),
            floor_scn=max(it.floor_scn for it in request.subscriptions),
            cuts=even_cuts(logs, after, end, parts),
            same_logs_scn=max(it.first_scn for it in logs if it.first_scn <= max(after + 1, logs[0].first_scn)),
            may_defer=request.may_defer,
        )

    def commits(self, session: Session, head: Head, after_scn: int, end_scn: int) -> Commits:
        return commit_digests.listed_commits(self._miner(session, head).commits(after_scn, end_scn), after_scn)

    def commit_scns_by_table(
        self, session: Session, head: Head, commits: Commits, subscriptions: Sequence[Subscription]
    ) -> list[set[int]]:
        groups = _by_table(subscriptions)
        changed = commit_digests.changed_tables(self._miner(session, head, groups), commits, len(groups))
        by_index = {index: set(scns) for group, scns in zip(groups, changed, strict=True) for index in group}
        return [by_index[index] for index in range(len(subscriptions))]

    def ddl(self, session: Session, head: Head, after_scn: int) -> list[MinedDdl]:
        return self._miner(session, head).ddl(after_scn, head.written_scn) if after_scn < head.written_scn else []

    def dropped_objects(self, session: Session, head: Head, after_scn: int) -> set[int]:
        return self._miner(session, head).dropped_objects(after_scn, head.written_scn)

    def _miner(
        self, session: Session, head: Head, groups: Sequence[_Group] = (), bounds: Bounds | None = None
    ) -> LogMiner:
        return LogMiner(
            session,
            head.identity,
            [_first(group).table for group in groups],
            self._config,
            audit={field for group in groups for it in group.values() for field in it.audit_fields},
            partition_ids=[{number for it in group.values() for number in it.partition_ids} for group in groups],
            postponed=bounds.postponed if bounds else (),
            resumed=bounds.resumed if bounds else {},
        )

    def _mine(
        self,
        sessions: Sequence[Session],
        head: Head,
        bounds: Bounds,
        groups: Sequence[_Group],
        deliver: Callable[[int, RedoBatch], None],
        delivers_early: bool,
    ) -> ReadResult:
        # Only the first part of a window reaches back for the transactions that were left open.
        later = replace(bounds, same_logs_scn=Bounds.same_logs_scn)
        miner, *others = (self._miner(it, head, groups, later if at else bounds) for at, it in enumerate(sessions))
        to_group, began = partial(_deliver_to_group, groups, deliver), time.monotonic()
        with Window(list(map(_subject, groups)), host_zone(sessions[0]), self._config) as window:
            try:
                position = window.mine(miner, bounds, *others, early=to_group if delivers_early else None)
            except OracleError as error:
                if error.code in _OUT_OF_MEMORY:
                    self._most_scns = max(1, (bounds.end_scn - bounds.start.scn) // 2)
                elif others and sessions[0].deployment.mines_inside_pdb and type(error) is OracleError:
                    self._mines_alone = True
                    remedy = "Set `source.max_sessions: 2`."
                    raise TransientOracleError(error.code, error.cause, remedy=remedy) from None
                raise
            if self._most_scns:
                self._most_scns += self._most_scns // 4 + 1
            result = ReadResult(position, window.last_commit_time, mine_seconds=time.monotonic() - began)
            for table, redo in window.changes():
                to_group(table, redo)
        result.decode_seconds = time.monotonic() - began - result.mine_seconds
        result.closed_scn, result.late_commit_scns = bounds.closed_scn, window.late_commit_scns
        if (after_scn := max(bounds.start.scn, bounds.closed_scn)) < bounds.end_scn:
            digests = commit_digests.digests_of(window.commits, after_scn, bounds.end_scn, head.furthest_written_scn)
            result.open_ranges = digests
        for table, group in enumerate(groups):
            _note_shortfalls(result, window, table, group)
        return result


def _by_table(subscriptions: Sequence[Subscription]) -> list[_Group]:
    groups = defaultdict[int, _Group](dict)
    for index, it in enumerate(subscriptions):
        groups[it.table.object_id][index] = it
    return list(groups.values())


def _first(group: _Group) -> Subscription:
    return next(iter(group.values()))


def _subject(group: _Group) -> Subject:
    # All of a group have one layout, so it is enough that the one furthest behind is sure of it.
    first, ddl_known_scn = _first(group), min(it.ddl_known_scn for it in group.values())
    return Subject(first.table, first.position.scn, ddl_known_scn, first.described_scn, first.is_reselected)


def _deliver_to_group(
    groups: Sequence[_Group], deliver: Callable[[int, RedoBatch], None], table: int, redo: RedoBatch
) -> None:
    commit_scns = redo.events["commit_scn"].to_numpy()
    for index, it in groups[table].items():
        if len(new := np.flatnonzero(commit_scns > it.position.scn)):
            # The other audit fields depend on whom else a pass serves, and one queue holds the windows of many passes.
            events = redo.events.select([*EVENT_SCHEMA.names, *it.audit_fields])
            deliver(index, replace(redo, events=events).take(new))


def _note_shortfalls(result: ReadResult, window: Window, table: int, group: _Group) -> None:
    refusal = window.refused.get(table)
    for index, it in group.items():
        if table in window.deferred:
            result.deferred.add(index)
        elif window.gap and window.gap.last_scn >= it.floor_scn:
            result.errors[index] = window.gap
        elif refusal and (it.position.scn == _first(group).position.scn or isinstance(refusal, UnknownDdlError)):
            result.errors[index] = refusal
        elif refusal:  # the redo that was refused may lie before this subscription's position
            result.must_read_again.add(index)
        elif window.unattributed.get(table, 0) > it.position.scn:
            result.unattributed.add(index)
