"""Lists the redo logs for a range of SCNs, and proves that none is missing."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from redoline.core.errors import RedoGapError
from redoline.sources.oracle.session import Session

_OPEN_ENDED = 2**63 - 1
# A crash marks every member of its log STALE, which means only that Oracle doubts it, so a STALE member is used if
# there is no other. A log with no readable member is still listed, or a missing last log would go unnoticed.
_ONLINE_LOGS = (
    "SELECT l.first_change#, CASE WHEN l.status <> 'CURRENT' THEN l.next_change# END, l.thread#, l.sequence#, "
    "NVL(MIN(CASE WHEN f.status IS NULL THEN f.member END), MIN(CASE WHEN f.status = 'STALE' THEN f.member END)), "
    "l.bytes FROM v$log l JOIN v$logfile f ON f.group# = l.group# WHERE l.status IN ('CURRENT', 'ACTIVE', 'INACTIVE') "
    "GROUP BY l.first_change#, l.next_change#, l.thread#, l.sequence#, l.bytes, l.status"
)
# Standby logs are never mined. They are listed to show that redo which is not yet archived is not lost.
_STANDBY_LOGS = (
    "SELECT first_change#, CASE WHEN next_change# > first_change# THEN next_change# END, thread#, sequence#, "
    "'standby log ' || group#, bytes FROM v$standby_log WHERE status = 'ACTIVE' AND first_change# >= :incarnation"
)


@dataclass(frozen=True, order=True)
class Log:
    """A redo log file, which holds the SCNs from `first_scn` up to, but not including, `next_scn`."""

    first_scn: int
    next_scn: int
    thread: int
    sequence: int
    path: str
    size: int

    @property
    def is_current(self) -> bool:
        return self.next_scn == _OPEN_ENDED


class _ThreadState(NamedTuple):
    is_open: bool
    # A closed thread has no redo above this SCN.
    last_scn: int
    # The thread has no redo between these two SCNs.
    disabled_scn: int
    enabled_scn: int


def logs_between(session: Session, incarnation: int, after: int, end: int) -> list[Log]:
    """Return one copy of each log that holds SCNs in (after, end]. LogMiner would not complain of one left out."""
    try:
        return _covering(session, incarnation, after + 1, end)
    except RedoGapError:
        # A log switch between the two queries can hide a log, once.
        return _covering(session, incarnation, after + 1, end)


def thread_count(session: Session) -> int:
    is_standby = session.deployment.is_standby
    in_use = "v$standby_log WHERE status = 'ACTIVE'" if is_standby else "v$thread WHERE enabled <> 'DISABLED'"
    return int(session.value(f"SELECT COUNT(DISTINCT thread#) FROM {in_use}"))


def newest_archived(session: Session, incarnation: int) -> list[Log]:
    """Return, for each thread, the copy that would be mined of its last archived log."""
    rows = session.rows(
        "SELECT first_change#, next_change#, thread#, sequence#, name, blocks * block_size FROM v$archived_log "
        "WHERE standby_dest = 'NO' AND resetlogs_change# = :incarnation AND status = 'A' AND deleted = 'NO' "
        "AND name IS NOT NULL ORDER BY sequence#, dest_id DESC",
        incarnation=incarnation,
    )
    return list({log.thread: log for log in (Log(*row) for row in rows)}.values())


def window_end(logs: list[Log], end: int, size: int) -> int:
    """Lower `end` to a log boundary, so that the window reads about `size` bytes of redo and at least one log."""
    total = 0
    for log in sorted(logs, key=lambda log: log.next_scn):
        total += log.size
        if total >= size:
            return min(end, log.next_scn - 1)
    return end


def _covering(session: Session, incarnation: int, first: int, last: int) -> list[Log]:
    is_standby = session.deployment.is_standby
    states = {} if is_standby else _thread_states(session)
    # Online first: a log that is archived and reused between the queries is then still found. The archived copy wins.
    online = session.rows(_STANDBY_LOGS, incarnation=incarnation) if is_standby else session.rows(_ONLINE_LOGS)
    # Deleted logs are listed too: they tell a log that is lost from a time when its thread wrote nothing.
    archived = session.rows(
        "SELECT first_change#, next_change#, thread#, sequence#, "
        "CASE WHEN status = 'A' AND deleted = 'NO' THEN name END, blocks * block_size FROM v$archived_log "
        "WHERE standby_dest = 'NO' AND resetlogs_change# = :incarnation AND next_change# > :scn ORDER BY dest_id DESC",
        incarnation=incarnation,
        scn=first,
    )
    threads: dict[int, dict[int, Log]] = defaultdict(dict)
    for first_scn, next_scn, thread, sequence, path, size in online:
        next_scn = min(int(next_scn or _OPEN_ENDED), _OPEN_ENDED)
        threads[thread][sequence] = Log(int(first_scn), next_scn, thread, sequence, path or "", size)
    for first_scn, next_scn, thread, sequence, path, size in archived:
        if path or sequence not in threads[thread]:
            threads[thread][sequence] = Log(int(first_scn), int(next_scn), thread, sequence, path or "", size)

    if is_standby and not threads:  # none of this redo has arrived yet
        return []
    logs = []
    for thread in threads.keys() | {thread for thread, state in states.items() if state.is_open}:
        history, state = [log for _, log in sorted(threads[thread].items())], states.get(thread)
        # The last log of an instance that is down stays current, and would drag every window back to its start.
        if state and not state.is_open and state.last_scn < first:
            continue
        if not history:
            raise RedoGapError(first, last, thread)
        was_disabled = state and 0 < state.disabled_scn <= first and history[0].first_scn <= state.enabled_scn
        if history[0].first_scn > first and not (
            was_disabled or _nothing_precedes(session, incarnation, history[0], first)
        ):
            raise RedoGapError(first, min(last, history[0].first_scn - 1), thread)
        logs += _of_thread(history, first, last)
    if not logs:
        raise RedoGapError(first, last)
    return sorted(logs)


def _thread_states(session: Session) -> dict[int, _ThreadState]:
    rows = session.rows(
        "SELECT thread#, status, GREATEST(NVL(last_redo_change#, 0), checkpoint_change#), "
        "NVL(disable_change#, 0), NVL(enable_change#, 0) FROM v$thread"
    )
    return {
        thread: _ThreadState(status == "OPEN", int(last or _OPEN_ENDED), int(disabled), int(enabled))
        for thread, status, last, disabled, enabled in rows
    }


def _nothing_precedes(session: Session, incarnation: int, log: Log, scn: int) -> bool:
    """Tell whether the log's thread wrote nothing from `scn` until the log began."""
    sql = (
        "SELECT COUNT(*) FROM v$archived_log WHERE resetlogs_change# = :incarnation AND thread# = :thread "
        "AND sequence# = :previous AND next_change# <= :scn"
    )
    binds = {"incarnation": incarnation, "thread": log.thread, "previous": log.sequence - 1, "scn": scn}
    return log.sequence == 1 or session.value(sql, **binds) > 0


def _of_thread(history: list[Log], first: int, last: int) -> list[Log]:
    # An SCN jump between consecutive sequences is only a restart.
    for earlier, later in pairwise(history):
        if later.sequence != earlier.sequence + 1 and earlier.next_scn <= last and later.first_scn > first:
            raise RedoGapError(max(first, earlier.next_scn), min(last, later.first_scn - 1), later.thread)
    needed = [log for log in history if log.next_scn > first and log.first_scn <= last]
    if lost := [log for log in needed if not log.path]:
        raise RedoGapError(max(first, lost[0].first_scn), min(last, lost[-1].next_scn - 1), lost[0].thread)
    return needed


def first_complete_scn(session: Session, incarnation: int, after: int, end: int) -> int:
    """Return the lowest SCN above `after` from which no log is missing."""
    while after < end:
        try:
            logs_between(session, incarnation, after, end)
            break
        except RedoGapError as gap:
            after = max(after + 1, gap.last_scn)
    return after + 1


def even_cuts(logs: list[Log], after: int, end: int, parts: int) -> tuple[int, ...]:
    """Return the log boundaries that split (after, end] into at most `parts` ranges of similar size."""
    closed = sorted((it for it in logs if after + 1 < it.next_scn <= end + 1), key=lambda it: it.next_scn)
    if len(closed) < 2:  # this is usual once caught up, and one log switch does not justify more sessions
        return ()
    totals = list(accumulate(it.size for it in closed))
    places = (bisect_left(totals, totals[-1] * part / parts - closed[0].size / 2) for part in range(1, parts))
    return tuple(sorted({scn for at in places if (scn := closed[at].next_scn - 1) < end}))
