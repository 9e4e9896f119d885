"""The writer's part in healing a table that has lost changes: it goes on from the redo that there is."""

from datetime import UTC, datetime

from redoline.core.position import Position
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head, starting_position
from redoline.sources.oracle.logs import first_complete_scn
from redoline.sources.oracle.session import Session
from redoline.state.records import Gap


def rejoin(session: Session, head: Head, task: TableTask, engine: Engine, journal: Journal) -> None:
    """Move the position as little as will do, so that a history lacks no more than it must."""
    cursor, now = task.cursor, starting_position(session)[1]
    position, floor_scn = cursor.position, task.floor_scn
    if cursor.loss != "rows":
        needed_after = min([position.read_after, *(scn - 1 for scn in (position.open | now.open).values() if scn)])
        floor_scn = first_complete_scn(session, head.identity.incarnation, needed_after, head.written_scn)
        if cursor.loss == "logging" or floor_scn <= max(needed_after + 1, task.floor_scn):  # no list shows where
            position, floor_scn = now, now.scn + 1
        elif floor_scn > position.read_after + 1:
            scn = max(position.scn, floor_scn - 1)
            position = Position(scn=scn, open={}, read_after=floor_scn - 1)
    # Whatever else began below the floor has ended by `now`, and so before the repair begins.
    blind = {xid: scn for xid, scn in now.open.items() if scn < floor_scn}
    why = str(cursor.paused).partition("\n")[0]
    _record(task, engine, journal, (cursor.position.scn + 1, max(position.scn, cursor.position.scn + 1)), why)
    task.position = position.model_copy(
        update={"open": position.open | blind, "is_blind": position.is_blind or now.is_blind}
    )
    # No repair sees a write without redo whose transaction is still open.
    unlogged_scn = min([head.unlogged_scn, *(scn - 1 for scn in now.open.values())])
    task.update(
        position=task.position,
        gap=Gap(floor_scn=floor_scn, blind=frozenset(blind), due_scn=now.scn, complete_as_of=cursor.complete_as_of),
        unlogged_scn=max(cursor.unlogged_scn, unlogged_scn),
        blocks={},
        **dict.fromkeys(("paused", "loss", "count_due_scn", "chain")),
        **dict.fromkeys(("needs_reload", "is_stuck", "has_rows", "was_emptied"), False),
    )


def distrust(task: TableTask) -> None:
    """Until a repair has ended, no row is filled in from the copy: a new key would carry damage to a finished slice."""
    if not task.cursor.awaits_repair:
        task.update(gap=task.cursor.gap_until(task.scn))


def watch_blind_transactions(task: TableTask, reached: Position, engine: Engine, journal: Journal) -> None:
    gap = task.cursor.gap
    if not gap:
        return
    # A standby cannot list them beforehand.
    is_unlisted = reached.is_blind and reached.left_out_scn > max(task.scn, gap.due_scn or 0)
    if (still_open := gap.blind.intersection(reached.open)) != gap.blind or is_unlisted:
        why = "A transaction ended that had begun in the lost redo."
        _record(task, engine, journal, (task.scn + 1, reached.scn), why)
        task.update(gap=task.cursor.gap_until(reached.scn).model_copy(update={"blind": still_open}))


def close(task: TableTask, repaired_from_scn: int) -> None:
    gap = task.cursor.gap
    if gap and repaired_from_scn >= (gap.due_scn or 0):
        task.update(gap=gap.model_copy(update={"due_scn": None}) if gap.blind else None)


def _record(task: TableTask, engine: Engine, journal: Journal, scns: tuple[int, int], why: str) -> None:
    journal.record(task.route, "gap", scns, why, is_ok=False)
    engine.note_gap(*scns, datetime.now(UTC))
