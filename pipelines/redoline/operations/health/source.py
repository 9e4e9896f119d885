"""The checks of Oracle as a whole."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property

from redoline.core.config.health import HealthConfig, SourceCheck
from redoline.core.errors import OracleError, RedoGapError
from redoline.operations.health.records import NeededLog, NeededRedo, Reading
from redoline.sources.oracle import health
from redoline.sources.oracle.database import Head, read_head
from redoline.sources.oracle.logs import Log, logs_between
from redoline.sources.oracle.session import Session
from redoline.state.store import State

_HOUR = 3600


def oldest_needed(state: State) -> tuple[int, str] | None:
    """Return the lowest SCN that any table may have to read, and what needs it."""
    cursors, needs = state.cursors(), []
    for route_id, plan in state.plans(state.routes()).items():
        cursor, source = plan.cursor_from(cursors.get(route_id)), plan.target.route.source
        if not cursor.gone:
            floor = cursor.gap.floor_scn if cursor.gap else 0
            needs.append((max(floor, cursor.position.read_after + 1), f"The position of {source}"))
            if starts := [scn for scn in cursor.position.open.values() if scn]:
                needs.append((max(floor, min(starts)), f"A transaction that was open at the position of {source}"))
    return min(needs, default=None)


class SourceChecks:
    """Evaluates the checks of Oracle's logs, archive and transactions, sharing their queries."""

    def __init__(self, session: Session, limits: HealthConfig, needed: tuple[int, str] | None) -> None:
        self._session, self._limits, self._needed = session, limits, needed

    def read(self, check: SourceCheck) -> Reading:
        evaluate: Callable[[], Reading] = getattr(self, f"_{check}")
        try:
            return evaluate()
        except OracleError as error:
            return Reading.unknown(error)

    def needed_redo(self) -> NeededRedo | None:
        if not self._needed:
            return None
        firsts = {} if isinstance(self._first_needed, RedoGapError) else self._first_needed
        logs = tuple(NeededLog(thread=thread, sequence=it.sequence) for thread, it in sorted(firsts.items()))
        return NeededRedo(scn=self._needed[0], logs=logs, seen_at=datetime.now(UTC))

    def _log_retention(self) -> Reading:
        # A thread that still has its first log has lost nothing, however young it is.
        pruned = [logs[0].began_ago for logs in self._kept.values() if logs[0].sequence > 1]
        hours = min(pruned or [logs[0].began_ago for logs in self._kept.values()], default=0) / _HOUR
        if not pruned:
            return Reading(figures={"hours": round(hours, 2)})
        warn, fail = self._limits.retention_warn_hours, self._limits.retention_fail_hours
        problem = (
            f"Oracle's logs reach back only {hours:,.1f} hours, so a longer outage would need a repair.\n"
            f"Have RMAN keep archived logs for {warn:g} hours, or lower `health.retention_warn_hours` and "
            "`health.retention_fail_hours`."
        )
        return Reading.of(-hours, -warn, -fail, problem, hours=hours)

    def _log_margin(self) -> Reading:
        if not self._needed:
            return Reading()
        scn, needed_by = self._needed
        if isinstance(firsts := self._first_needed, RedoGapError):
            return Reading(level="fail", problem=f"{needed_by} needs redo that is gone. {firsts}")
        margins = [(0.0, 0.0, 0)]
        for thread, logs in self._kept.items():
            if first := firsts.get(thread):
                behind = next((it.ended_ago for it in logs if it.sequence >= first.sequence), 0)
                least_kept = self._limits.retention_fail_hours * _HOUR if logs[0].sequence == 1 else 0
                kept = max(logs[0].began_ago, least_kept, 1)
                margins.append((100 * behind / kept, (kept - behind) / _HOUR, first.sequence - logs[0].sequence))
        percent, hours, spare = max(margins)
        problem = (
            f"{needed_by} needs the redo from SCN {scn}, which is about {hours:,.1f} hours from being deleted.\n"
            "Let the table catch up or end the transaction, and keep the logs that `redoline status` names."
        )
        limits = self._limits.margin_warn_percent, self._limits.margin_fail_percent
        return Reading.of(percent, *limits, problem, percent_used=percent, hours_left=hours, older_logs=spare)

    def _archive_destinations(self) -> Reading:
        broken = [f"{it.name} is {it.status}: {it.error or it.place}" for it in self._destinations if it.is_broken]
        valid = sum(it.status == "VALID" for it in self._destinations)
        figures: dict[str, float] = {"valid": valid, "broken": len(broken)}
        if valid and not broken:
            return Reading(figures=figures)
        cause = "; ".join(broken) or "Oracle has no valid local archive destination"
        remedy = "Free space or repair the destination: Oracle stops when it cannot archive. See V$ARCHIVE_DEST."
        return Reading(level="fail", problem=f"{cause}.\n{remedy}", figures=figures)

    def _archive_space(self) -> Reading:
        used, limit = health.recovery_area(self._session)
        if not limit or not any(it.is_recovery_area for it in self._destinations):
            return Reading.unknown(
                "Oracle archives outside a recovery area, and does not know how full that disk is.\n"
                "Watch it by other means, and add archive_space to `health.skip`."
            )
        percent = 100 * used / limit
        problem = (
            f"Oracle's recovery area is {percent:.0f}% full, and Oracle stops when it cannot archive.\n"
            "Raise DB_RECOVERY_FILE_DEST_SIZE, or delete logs older than the one that `redoline status` names."
        )
        limits = self._limits.archive_warn_percent, self._limits.archive_fail_percent
        return Reading.of(percent, *limits, problem, percent_used=percent, bytes_left=limit - used)

    def _open_transaction(self) -> Reading:
        if not (oldest := health.oldest_transaction(self._session)):
            return Reading(figures={"minutes": 0.0})
        minutes = oldest.age / 60
        problem = (
            f"Transaction {oldest.xid} of {oldest.session or 'no session'} has been open for {minutes:,.0f} minutes, "
            "and Oracle must keep all logs since it began.\nHave it committed or rolled back."
        )
        limits = self._limits.transaction_warn_minutes, self._limits.transaction_fail_minutes
        return Reading.of(minutes, *limits, problem, minutes=minutes)

    @cached_property
    def _head(self) -> Head:
        return read_head(self._session)

    @cached_property
    def _kept(self) -> dict[int, list[health.KeptLog]]:
        return health.kept_logs(self._session, self._head.identity.incarnation)

    @cached_property
    def _destinations(self) -> list[health.Destination]:
        return health.local_destinations(self._session)

    @cached_property
    def _first_needed(self) -> dict[int, Log] | RedoGapError:
        """The oldest needed log of each thread, or the error that says that it is gone."""
        assert self._needed
        scn, head = self._needed[0], self._head
        try:
            logs = logs_between(self._session, head.identity.incarnation, scn - 1, max(scn, head.current_scn))
        except RedoGapError as gap:
            return gap
        return {it.thread: it for it in reversed(logs)}
