"""The writer's part in repairing a table that has lost changes: it goes on from the redo that is left."""

from datetime import UTC, datetime

from redoline.core.position import Position
from redoline.core.table_state import Gap, GapChanged, GapSkipped
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head, starting_position
from redoline.sources.oracle.logs import first_complete_scn
from redoline.sources.oracle.session import Session


def rejoin(session: Session, head: Head, task: TableTask) -> None:
    """Move the position as little as will do, so that a history lacks no more than it must."""
    cursor, now = task.cursor, starting_position(session)[1]
    position, floor_scn = cursor.position, task.floor_scn
    assert cursor.pause, "only a paused table has a loss"
    if cursor.loss != "rows":
        needed_after = min([position.read_after, *(scn - 1 for scn in (position.open | now.open).values() if scn)])
        floor_scn = first_complete_scn(session, head.identity.incarnation, needed_after, head.written_scn)
        # No list of logs shows where supplemental logging was off, or which log is unreadable.
        if cursor.loss == "logging" or floor_scn <= max(needed_after + 1, task.floor_scn):
            position, floor_scn = now, now.scn + 1
        elif floor_scn > position.read_after + 1:
            position = Position(scn=max(position.scn, floor_scn - 1), open={}, read_after=floor_scn - 1)
    # Any other transaction that began below the floor has ended by `now`, and so before the repair begins.
    still_open = {xid: scn for xid, scn in now.open.items() if scn < floor_scn}
    first_scn = cursor.position.scn + 1
    record(task, (first_scn, max(position.scn, first_scn)), cursor.pause.cause.partition("\n")[0])
    cursor.position = position.but(open=position.open | still_open, is_blind=position.is_blind or now.is_blind)
    # No repair sees a write without redo whose transaction is still open.
    cursor.unlogged_scn = max(cursor.unlogged_scn, min([head.unlogged_scn, *(scn - 1 for scn in now.open.values())]))
    cursor.blocks, cursor.has_rows, cursor.chain = {}, False, None
    cursor.count_due_scn, cursor.was_emptied = None, False
    gap = Gap(
        floor_scn=floor_scn,
        open_before_floor=frozenset(still_open),
        due_scn=now.scn,
        complete_as_of=cursor.complete_as_of,
    )
    task.handle(GapSkipped(gap))


def distrust(task: TableTask) -> None:
    """Until a repair has ended, no row is filled in from the copy: a new key would carry damage to a finished slice."""
    if not task.cursor.awaits_repair:
        task.handle(GapChanged(task.cursor.gap_until(task.scn)))


def watch_open_transactions(task: TableTask, reached: Position) -> None:
    """Make another repair due if a transaction that began in the lost redo has ended by this position."""
    if not (gap := task.cursor.gap):
        return
    scn, still_open = task.cursor.position.scn, gap.open_before_floor.intersection(reached.open)
    # A standby cannot list those transactions beforehand.
    is_unlisted = reached.is_blind and reached.left_out_scn > max(scn, gap.due_scn or 0)
    if still_open != gap.open_before_floor or is_unlisted:
        record(task, (scn + 1, reached.scn), "A transaction ended that had begun in the lost redo.")
        task.handle(GapChanged(task.cursor.gap_until(reached.scn).but(open_before_floor=still_open)))


def close(task: TableTask, repaired_from_scn: int) -> None:
    if (gap := task.cursor.gap) and repaired_from_scn >= (gap.due_scn or 0):
        task.handle(GapChanged(gap.but(due_scn=None) if gap.open_before_floor else None))


def record(task: TableTask, scns: tuple[int, int], why: str) -> None:
    """Tell the journal, and the readers of a history, that the changes between these SCNs are missing."""
    task.journal.record(task.route, "gap", scns, why, is_ok=False)
    if task.cursor.is_live:
        task.engine.note_gap(*scns, datetime.now(UTC))
