"""Finds rows that came or went without any redo: a NOLOGGING load in Oracle, or a target that was emptied.

Either only makes a count due. The table is paused if that count then differs.
"""

from redoline.core.errors import LossError
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head, unlogged_scn_of
from redoline.sources.oracle.session import Session
from redoline.state.records import Counts


def look(session: Session, head: Head, task: TableTask, counts: Counts | None) -> None:
    """Oracle records a write without redo only by datafile, so any table of that tablespace may have taken it."""
    cursor, position = task.cursor, task.cursor.position
    has_ended = position.scn >= head.unlogged_scn and all(began > head.unlogged_scn for began in position.open.values())
    if head.unlogged_scn > cursor.unlogged_scn and has_ended:
        if unlogged_scn_of(session, task.route.source) > cursor.unlogged_scn:
            cursor.count_due_scn, cursor.was_emptied = position.scn, False
        cursor.unlogged_scn = head.unlogged_scn
    if cursor.count_due_scn:
        _judge_count(task, counts, cursor.count_due_scn)


def _judge_count(task: TableTask, counts: Counts | None, due_scn: int) -> None:
    cursor = task.cursor
    if not task.is_countable or task.successor:
        evidence = None if cursor.was_emptied else "no count can show whether it went to this table"
    elif counts is None or counts.oracle is None or counts.load_id != cursor.load_id or counts.scn < due_scn:
        return
    elif counts.oracle == counts.clickhouse:
        evidence = None
    else:
        evidence = f"Oracle then had {counts.oracle:,} rows to the copy's {counts.clickhouse:,}"
    if not evidence:
        cursor.count_due_scn, cursor.was_emptied = None, False
    elif cursor.was_emptied:
        raise lacks_rows(task, f"{task.table} was emptied in ClickHouse, and {evidence}", "To fill it again,")
    else:
        cause = f"its tablespace took a NOLOGGING load, which leaves no redo, and {evidence}"
        raise lacks_rows(task, cause, "Run ALTER DATABASE FORCE LOGGING so that it cannot recur, then")


def lacks_rows(task: TableTask, cause: str, first: str) -> LossError:
    remedy = f"{first} run `redoline reload` for this table, or `redoline repair`."
    return LossError("rows", f"{task.route.source}: {cause}.", remedy=remedy).permanent()
