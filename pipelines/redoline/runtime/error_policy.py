"""Decides what becomes of a table that could not be moved on: try again, look for DDL, heal, wait, reload or pause."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from redoline.core.errors import (
    BacklogError,
    ClickHouseError,
    IncompleteRedoError,
    LossError,
    MisfitRedoError,
    ReloadNeededError,
    TableError,
    TransientError,
    UnknownDdlError,
    UnreadableRedoError,
)
from redoline.core.number_types import NarrowTypeError
from redoline.core.retry import backoff_seconds
from redoline.core.table_state import Failed, PauseReason, Slowed, SourceDropped
from redoline.pipeline import log
from redoline.runtime import healing
from redoline.runtime.jobs import Lane
from redoline.runtime.table_task import TableTask
from redoline.table_errors import as_table_error, table_error

_OUT_OF_MEMORY = 241


def for_each(tasks: Iterable[TableTask], action: Callable[[TableTask], None]) -> None:
    """Act on each table that is not stopped, and stop any for which that fails."""
    for task in tasks:
        if not task.is_stopped:
            attempt(task, partial(action, task))


def attempt(task: TableTask, action: Callable[[], object]) -> None:
    try:
        with as_table_error(task.route):
            action()
    except BacklogError as error:
        retry_later(task, error, "write")
    except TableError as error:
        fail(task, error)


def fail_window(task: TableTask, error: TableError) -> None:
    """The changes after the table's cursor could not be read or written. Try the cheaper explanations first."""
    task.stop()
    memory, known = task.memory, (task.scn, len(task.pending_ddl))
    is_ddl_ruled_out = memory.history_read_for == known
    may_be_ddl = isinstance(error, MisfitRedoError) and not is_ddl_ruled_out
    if isinstance(error, NarrowTypeError):
        fail(task, error)
    elif isinstance(error, IncompleteRedoError) and not task.needs_enrichment:
        task.cursor.lacks_columns = True
        task.read_again()
    elif isinstance(error, UnreadableRedoError) and not may_be_ddl and not task.is_reselected:
        healing.reselect(task, error)
        task.read_again()
    elif isinstance(error, LossError):
        fail(task, error, is_stuck=True)
    elif not is_ddl_ruled_out:
        memory.history_read_for = known
        fail(task, UnknownDdlError(task.route.source))
    elif task.pending_ddl and (task.needs_enrichment or isinstance(error, UnreadableRedoError)):
        fail(task, error if isinstance(error, UnknownDdlError) else ReloadNeededError(error.cause), is_stuck=True)
    else:
        fail(task, error, is_stuck=True)
    if memory.written_scn > task.scn and task.reselect_bounds:
        task.cursor.chain = None  # lookups against a target that is ahead of its cursor do not fit the archive


def fail(task: TableTask, error: TableError, *, is_stuck: bool = False) -> None:
    """`is_stuck` tells that the table cannot get past the redo at its position."""
    if isinstance(error, UnknownDdlError):
        task.memory.must_read_history = True
        task.read_again()
    elif isinstance(error, NarrowTypeError) and task.successor:  # an outgoing load never alters its table
        fail(task, ReloadNeededError(error.cause))
    elif isinstance(error, NarrowTypeError):
        task.memory.needed_types = error.needed
        task.read_again()
    elif isinstance(error, ReloadNeededError) and task.schema_history.name != task.route.source:
        left = next((it.sql for it in task.pending_ddl if it.effect == "leave"), "a DROP or a RENAME")
        drop(task, f"{left} (its copy lacks the last changes before that)", lacks_changes=True)
    else:
        task.handle(Failed(pause_reason(task, error, is_stuck=is_stuck)))
        task.memory.is_paused = True
        task.stop()


def pause_reason(task: TableTask, error: TableError, *, is_stuck: bool) -> PauseReason:
    starts_reload = isinstance(error, ReloadNeededError) and task.may_reload
    if starts_reload:
        log.warning("%s %s is being reloaded.", error.cause, task.route)
    return PauseReason(
        cause=error.cause,
        remedy=error.remedy,
        loss=error.loss if isinstance(error, LossError) else None,
        is_permanent=error.is_permanent,
        is_stuck=is_stuck,
        starts_reload=starts_reload,
    )


def retry_later(task: TableTask, error: TransientError, lane: Lane) -> None:
    """Back off, and pause the table once its attempts are used up. Reads and flushes are still tried again then."""
    memory, retry = task.memory, task.config.retry
    # Merges that are behind only need time, and a flush that ran out of memory may find more free later.
    only_needs_time = isinstance(error, BacklogError) or (
        lane == "write" and isinstance(error, ClickHouseError) and error.code == _OUT_OF_MEMORY
    )
    memory.waits[lane] += 1
    memory.failures[lane] += not only_needs_time
    is_exhausted = not only_needs_time and memory.failures[lane] >= retry.attempts
    if not is_exhausted or lane in ("read", "write"):
        seconds = backoff_seconds(retry, memory.waits[lane])
        memory.resume_at = time.monotonic() + seconds
        log.warning("%s waits %.0f s. %s", task.route, seconds, error.cause)
    if is_exhausted:
        fail(task, table_error(task.route, error))
    else:
        task.handle(Slowed(error.cause))
        task.stop()


def drop(task: TableTask, statement: str, *, lacks_changes: bool = False) -> None:
    log.warning("%s is kept as it is. Oracle ran: %s", task.route, statement)
    task.handle(SourceDropped(statement, lacks_changes))
    task.stop()
