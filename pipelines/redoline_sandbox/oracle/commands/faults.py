"""The package `sandbox`: things that go wrong with a real database, on demand."""

from __future__ import annotations

from collections.abc import Callable

from redoline_sandbox.oracle.database import MiningThrottle, PlannedFailure
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.noise import ship_redo, write_noise
from redoline_sandbox.oracle.redo.members import STATUSES
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.values.datetimes import SECOND
from redoline_sandbox.oracle.values.numbers import Number


def purge_logs(session: Session, keep_listed: int = 0) -> None:
    """All redo so far is gone. With `keep_listed`, as after `rm`, V$ARCHIVED_LOG still offers the files."""
    session.database.journal.purge(keep_listed=bool(keep_listed))
    write_noise(session.database)


def purge_archived_logs(session: Session) -> None:
    """Only the archives go: what the online logs still hold can be mined."""
    session.database.journal.purge_archive(keep_listed=False)


def expire_undo(session: Session) -> None:
    session.database.oldest_undo_scn = session.database.journal.advance()
    write_noise(session.database)


def drop_connections(session: Session) -> None:
    for other in list(session.database.sessions.values()):
        if other.disconnect and other is not session:
            other.kill()


def heartbeat(session: Session) -> None:
    """Write redo on every thread, which takes LAST_REDO_CHANGE# past all commits so far."""
    write_noise(session.database)
    ship_redo(session.database)


def crash(session: Session) -> None:
    drop_connections(session)
    for survivor in session.database.sessions.values():
        survivor.rollback()


def restart(session: Session) -> None:
    """Connections drop, open transactions roll back, and the SCN jumps between two consecutive logs."""
    crash(session)
    journal = session.database.journal
    for thread in journal.threads:
        session.database.member_statuses.note_crash(thread.current)
        journal.switch(thread)
    journal.scn += 20_000
    for thread in journal.open_threads:
        thread.current.first_scn = journal.scn
    write_noise(session.database)


def resetlogs(session: Session) -> None:
    _reincarnate(session, session.database.journal.incarnation.dbid)


def resetlogs_pdb(session: Session) -> None:
    """As after FLASHBACK PLUGGABLE DATABASE, only V$PDB_INCARNATION shows it. The rows stay as they are."""
    crash(session)
    session.database.pdb_incarnation_scn = session.database.journal.advance()


def change_dbid(session: Session) -> None:
    """The same address now leads to another database, such as a clone."""
    _reincarnate(session, session.database.journal.incarnation.dbid + 1)


def _reincarnate(session: Session, dbid: int) -> None:
    crash(session)
    session.database.journal.reincarnate(dbid)
    write_noise(session.database)


def fail_next(session: Session, code: int, sql_fragment: str | None = None, after_rows: int | None = None) -> None:
    """Fail the next statement over the network that contains the fragment: at once, or in mid-fetch."""
    session.database.planned_failures.append(PlannedFailure(abs(code), (sql_fragment or "").upper(), after_rows))


def fill_log(session: Session, bytes_left: int) -> None:
    """Each current log switches once so much more redo is written, even in the middle of a change."""
    journal = session.database.journal
    for thread in journal.open_threads:
        thread.current.size = max(thread.current.size, journal.log_size_bytes - int(bytes_left))


def hold_archiver(session: Session, held: int = 1) -> None:
    session.database.journal.archiver_held = bool(held)
    session.database.journal.run_archiver()


def set_log_members(session: Session, first: str | None = None, second: str | None = None) -> None:
    """Give the two members of each current log these statuses: STALE, INVALID or none."""
    if not {first, second}.issubset(STATUSES):
        raise OracleError(20000, "a member's status is STALE, INVALID or NULL")
    for thread in session.database.journal.threads:
        session.database.member_statuses.set(thread.current, first, second)


def share_undo(session: Session) -> None:
    """Stands for ALTER DATABASE LOCAL UNDO OFF, which needs the database opened for an upgrade."""
    database = session.database
    if database.pdb_supplemental_logging and not database.supplemental_logging:
        raise OracleError(60526, "cannot switch to shared undo mode when perPDB supplemental logging is enabled")
    database.has_local_undo = False


def prepare(session: Session) -> None:
    """The caller's transaction is prepared and loses its coordinator, so it is in doubt until it is forced."""
    session.leave_in_doubt()


def fill_recovery_area(session: Session, percent: int, reclaimable_percent: int = 0) -> None:
    session.database.recovery_area_use = (percent, reclaimable_percent)


def drop_recovery_area(session: Session) -> None:
    """Logs are archived to plain directories only, whose free space no view shows."""
    session.database.recovery_area_use = None


def break_archive_destination(session: Session, broken: int = 1) -> None:
    """V$ARCHIVE_DEST shows an error for the first destination. Archiving goes on."""
    session.database.archive_error = "ORA-19504: failed to create file" if broken else None


def hide_start_scn(session: Session, hidden: int = 1) -> None:
    """V$TRANSACTION shows START_SCN 0 for transactions whose redo is still private."""
    session.database.hide_start_scn = bool(hidden)


def force_anomalies(session: Session, names: str | None = None) -> None:
    """Give each later transaction just these anomalies, separated by commas. With none, the seed chooses again."""
    try:
        session.database.anomalies.forced = [Anomaly(name.strip()) for name in names.split(",")] if names else None
    except ValueError as error:
        raise OracleError(20000, str(error)) from None


def hold_late_commits(session: Session, held: int = 1) -> None:
    """Late commits stay unreadable until they are released, or their log switches."""
    session.database.journal.hold_late_commits(held=bool(held))


def mine_identity_tables(session: Session, mined: int = 1) -> None:
    """Make 19c mine tables with identity columns, as users report that it does despite its manual."""
    session.database.mines_identity_tables = bool(mined)
    session.database.catalog_version += 1  # compiled statements have the old answer


def send_ddl_in_latin1(session: Session, sent: int = 1) -> None:
    """Log DDL as Latin-1, as when a client's NLS_LANG wrongly names the database's set and Oracle converts nothing."""
    session.database.ddl_is_in_latin1 = bool(sent)


def advance_clock(session: Session, seconds: Number) -> None:
    session.database.journal.clock_shift += int(seconds * SECOND)


def throttle_mining(session: Session, rows_per_second: Number | None = 0, bytes_per_second: Number | None = 0) -> None:
    rates = (float(rate) if rate and rate > 0 else None for rate in (rows_per_second, bytes_per_second))
    session.database.mining_throttle = MiningThrottle(*rates)


ALL: tuple[Callable[..., None], ...] = (
    *(purge_logs, purge_archived_logs, expire_undo, drop_connections, heartbeat, restart),
    *(resetlogs, resetlogs_pdb, change_dbid, fail_next, hold_archiver, hide_start_scn, advance_clock),
    *(fill_recovery_area, drop_recovery_area, break_archive_destination, throttle_mining, set_log_members),
    *(mine_identity_tables, send_ddl_in_latin1, force_anomalies, hold_late_commits, fill_log, share_undo, prepare),
)
