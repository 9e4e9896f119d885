"""Copies one window of redo into the tables that are owed it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from redoline.flows.follower import Follower
from redoline.flows.pipeline import Sink
from redoline.flows.trouble import blamed_on
from redoline.model.background import WRITING_THREADS, gathered, in_background
from redoline.model.changes import ChangeBatch
from redoline.model.config import CaptureConfig
from redoline.model.errors import OracleError, TableError
from redoline.model.names import TableName
from redoline.model.position import DatabaseIdentity, Position, shared_start
from redoline.oracle.database import Head, host_zone
from redoline.oracle.logminer import LogMiner
from redoline.oracle.logs import logs_between, window_end
from redoline.oracle.session import Session
from redoline.redo.passes import Bounds
from redoline.redo.window import Window

_OUT_OF_MEMORY = ("ORA-04030", "ORA-04036")


@dataclass
class Outcome:
    position: Position
    last_commit_time: datetime | None
    # By route id. A table with an error has not reached `position`.
    changes: Counter[str] = field(default_factory=Counter)
    errors: dict[str, TableError] = field(default_factory=dict)


def one_pass(followers: Sequence[Follower], limit: int) -> tuple[list[Follower], int]:
    """Choose the tables that one pass can serve, the furthest behind first, and how far it may go."""
    chosen = []
    leaders: dict[TableName | int, Follower] = {}
    for follower in sorted((it for it in followers if it.scn < limit), key=lambda it: it.scn):
        # A pass reads each Oracle table's rows for one position and one layout. It knows a table by name or number.
        source = follower.plan.target.source
        rivals = [leaders.setdefault(source.name, follower), leaders.setdefault(source.object_id, follower)]
        if all((it.scn, it.plan.target.source) == (follower.scn, source) for it in rivals):
            chosen.append(follower)
        elif follower.scn > max(it.scn for it in rivals if it is not follower):
            limit = min(limit, follower.scn)  # it joins when its rival gets there
    return chosen, limit


class WindowCopier:
    def __init__(self, config: CaptureConfig, sinks: Mapping[str, Sink]) -> None:
        self._config = config
        self._sinks = sinks
        # Set once Oracle has run out of memory for a window.
        self._most_scns: int | None = None

    def next_bounds(self, session: Session, head: Head, followers: Sequence[Follower], limit: int) -> Bounds:
        start = followers[0].cursor.position
        end = min(limit, start.scn + self._most_scns) if self._most_scns else limit
        logs = logs_between(session, head.identity.incarnation, start.read_after, end)
        end = window_end([log for log in logs if log.next_scn > start.scn + 1], end, self._config.window_size)
        closed_scn = min((log.first_scn for log in logs if log.next_scn > end), default=logs[-1].first_scn) - 1
        start = shared_start([it.cursor.position for it in followers if it.scn < end])
        return Bounds(start, end, logs[0].first_scn, head.open_transactions, min(closed_scn, end))

    def copy(
        self,
        session: Session,
        database: DatabaseIdentity,
        bounds: Bounds,
        followers: Sequence[Follower],
        before_writing: Callable[[], None],
    ) -> Outcome:
        """Write the window to tables that `one_pass` chose."""
        by_source: dict[TableName, list[Follower]] = {}
        for follower in followers:
            by_source.setdefault(follower.route.source, []).append(follower)
        groups = list(by_source.values())
        tables = [group[0].plan.target.source for group in groups]
        delivered_scns = [group[0].scn for group in groups]

        with Window(tables, delivered_scns, host_zone(session), self._config) as window:
            try:
                position = window.mine(LogMiner(session, database, tables, self._config), bounds)
            except OracleError as error:
                if error.code in _OUT_OF_MEMORY:
                    self._most_scns = max(1, (bounds.end_scn - bounds.start.scn) // 2)
                raise
            if self._most_scns:
                self._most_scns += self._most_scns // 4 + 1
            outcome = Outcome(position, window.last_commit_time)
            with in_background(WRITING_THREADS) as submit:
                for number, batches in enumerate(gathered(window.changes(), lambda it: it[1].size)):
                    if number == 0:
                        before_writing()
                    by_table = defaultdict(list)
                    for table, changes in batches:
                        by_table[table].append(changes)
                        outcome.changes.update({follower.route.id: len(changes) for follower in groups[table]})
                    writes = [(follower, its) for table, its in by_table.items() for follower in groups[table]]
                    submit(partial(self._write, writes, outcome.errors))
            for table, refusal in window.refused.items():
                outcome.errors |= {follower.route.id: refusal for follower in groups[table]}
        return outcome

    def _write(self, writes: list[tuple[Follower, list[ChangeBatch]]], errors: dict[str, TableError]) -> None:
        for follower, batches in writes:
            route = follower.route
            if route.id not in errors and not follower.is_stopped:
                try:
                    with blamed_on(route):
                        self._sinks[route.engine].write_changes(follower.plan.target, follower.table, batches)
                except TableError as error:
                    errors[route.id] = error
