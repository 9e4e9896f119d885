"""More of the package `sandbox`: RAC's instances come and go, and a standby lags or takes over."""

from __future__ import annotations

from collections.abc import Callable

from redoline_sandbox.oracle.commands.faults import crash, heartbeat
from redoline_sandbox.oracle.database import SECOND_SITE
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.redo.logs import Thread
from redoline_sandbox.oracle.session import Session


def _thread(session: Session, number: int) -> Thread:
    threads = session.database.journal.threads
    if not 1 <= number <= len(threads):
        raise OracleError(1635, f"redo thread {number} does not exist")
    return threads[int(number) - 1]


def stop_instance(session: Session, thread: int, disable: int = 0) -> None:
    """Its connections drop and its transactions roll back. Unless it is disabled, its last log stays CURRENT."""
    database, stopped = session.database, _thread(session, thread)
    if database.journal.open_threads == [stopped]:
        raise OracleError(1615, f"thread {thread} is the last that is open")
    evicted = [each for each in database.sessions.values() if each.thread == thread]
    for each in evicted:
        each.rollback()
    database.member_statuses.note_crash(stopped.current)
    database.journal.close_thread(stopped, disable=bool(disable))
    for each in evicted:
        if each.disconnect and each is not session:
            each.kill()
        else:
            each.join_an_instance()


def start_instance(session: Session, thread: int) -> None:
    """Open a thread again, or add one if the number follows the last thread's."""
    journal = session.database.journal
    if thread == len(journal.threads) + 1:
        journal.add_thread()
    else:
        journal.open_thread(_thread(session, thread))


def use_instance(session: Session, thread: int) -> None:
    """Commit, and move the caller to this instance."""
    if not _thread(session, thread).is_open:
        raise OracleError(1034, "ORACLE not available")
    session.commit()
    session.thread = int(thread)


def hold_log_writer(session: Session, thread: int, held: int = 1) -> None:
    """Queries see the thread's commits, as after COMMIT NOWAIT, but its log lacks them until it switches."""
    session.database.journal.hold_writer(_thread(session, thread), held=bool(held))


def archive_locally(session: Session, local: int = 1) -> None:
    """Each instance can open only the archived logs of its own thread."""
    session.database.archives_are_local = bool(local)


def hold_apply(session: Session, held: int = 1) -> None:
    """The standby still receives redo, but its rows stay as they are now."""
    database = session.database
    database.apply_held_at = database.journal.advance() if held else None
    database.journal.advance()


def switchover(session: Session) -> None:
    """Connections drop, all redo is archived and applied, and the two sites swap roles."""
    database = session.database
    crash(session)
    for thread in database.journal.threads:
        database.journal.switch(thread)
    database.apply_held_at, database.standby_site = None, "" if database.standby_site else SECOND_SITE
    heartbeat(session)


ALL: tuple[Callable[..., None], ...] = (
    *(stop_instance, start_instance, use_instance, hold_log_writer, archive_locally, hold_apply, switchover),
)
