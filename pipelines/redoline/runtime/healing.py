"""The three ways in which a table heals itself when its redo cannot be trusted, the cheapest first.

- Lookup: the rows that changed are known, and are selected again from Oracle.
- Replay: a commit appeared late, and the table goes back to just before it.
- Repair: it is not known which rows changed, and the whole table is compared with Oracle.
"""

import numpy as np

from redoline.core.config.sections import Config
from redoline.core.errors import TableError, UnreadableRedoError
from redoline.core.route import Route
from redoline.core.table_state import GapChanged
from redoline.core.tally import Tally
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.pipeline import log
from redoline.runtime import gaps
from redoline.runtime.table_task import TableTask

# Each range that is looked up costs two more passes of LogMiner.
_MOST_JOINED_RANGES = 4
# This bounds the cursor's size. The later unreadable commits are found again once these have been passed.
_MOST_EXACT_RANGES = 100
# The fingerprint of a cursor that has been moved back, and so describes less than its target holds.
_MATCHES_NO_TARGET = "replayed"


def reselect(task: TableTask, error: UnreadableRedoError) -> None:
    """Have the rows of the unreadable commits looked up."""
    mined_scn = task.memory.read_scn
    scn, is_exact = task.cursor.position.scn, _needs_each_change(task.plan.target.route, task.config)
    pending = [pair for pair in task.cursor.reselected if pair[1] > scn]
    wanted = [pair for pair in error.commit_ranges if pair[1] > scn]
    if not wanted and is_exact and (end_scn := min([mined_scn, *task.reselect_bounds])) > scn + 1:
        # The commit is not known, so it is found by bisection. An empty range looks nothing up, but ends a window.
        middle_scn = (scn + end_scn) // 2
        task.cursor.reselected = tuple(sorted({*pending, (middle_scn, middle_scn), (end_scn, end_scn)}))
        return
    ranges = sorted({*pending, *(wanted or [(scn, scn + 1 if is_exact else mined_scn)])})
    task.cursor.reselected = tuple(ranges[:_MOST_EXACT_RANGES]) if is_exact else _covering(ranges)
    note_lookup(task, error.cause)


def _needs_each_change(route: Route, config: Config) -> bool:
    """Tell whether more is kept than Oracle's latest rows, so that no lookup may stand in for a readable commit."""
    keeps_old_rows = ENGINES[route.engine].keeps_every_change or route.deletes == "soft" or config.archive
    return bool(keeps_old_rows or config.capture.skip_users or config.capture.marker_table)


def _covering(ranges: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """Take sorted ranges, and join those that lie closest together until few are left."""
    afters, untils = np.array(ranges).T
    untils = np.maximum.accumulate(untils)
    gaps = afters[1:] - untils[:-1]
    widest = np.argsort(-gaps, kind="stable")[: _MOST_JOINED_RANGES - 1]
    breaks = np.sort(widest[gaps[widest] > 0])
    return tuple(zip(afters[np.r_[0, breaks + 1]].tolist(), untils[np.r_[breaks, -1]].tolist(), strict=True))


def note_lookup(task: TableTask, cause: str) -> None:
    _note(task, f"{cause} The changed rows are looked up in Oracle.", Tally(heals_by_lookup=1))


def note_key_repair(task: TableTask, cause: str) -> None:
    _note(task, f"{cause} Those rows are repaired.", Tally(heals_by_repair=1))


def replay(task: TableTask, commit_scn: int) -> None:
    """Move the cursor back to before a commit that appeared late. The later changes come again, as after a crash."""
    position, scn = task.cursor.position, commit_scn - 1
    if scn < position.scn:
        still_open = {xid: began for xid, began in position.open.items() if began <= scn}
        task.cursor.position = position.but(scn=scn, read_after=scn, open=still_open)
        task.cursor.chain, task.cursor.fingerprint = None, task.cursor.fingerprint and _MATCHES_NO_TARGET
    cause = f"{task.route.source}: the commit at SCN {commit_scn} appeared late in the redo."
    _note(task, f"{cause} The changes from there on are applied again.", Tally(heals_by_replay=1))


def owe_repair(task: TableTask, cause: str, scns: tuple[int, int]) -> None:
    """Let the table go on, and have a repair make up for changes between these SCNs. Raise if no repair can."""
    if not task.is_countable:
        error = TableError(
            f"{cause} No repair can make up for that, as the copy is not meant to have just Oracle's rows.",
            remedy="Run `redoline reload` for this table. If archived logs are missing, restoring them may do instead.",
        )
        # No later try would meet changes that lie behind the cursor.
        raise error.permanent() if scns[0] <= task.cursor.position.scn else error
    is_on_record = task.cursor.awaits_repair  # then one repair will do for all of it
    task.handle(GapChanged(task.cursor.gap_until(scns[1])))
    task.cursor.chain = None
    _note(task, f"{cause} The table is repaired.", Tally(heals_by_repair=1))
    if not is_on_record:
        gaps.record(task, scns, cause)


def _note(task: TableTask, text: str, count: Tally) -> None:
    log.warning("%s heals itself. %s", task.route, text)
    task.cursor.last_heal = text
    task.cursor.totals += count
