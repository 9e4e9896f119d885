"""Carries out the commands that other processes send, since only the writer may touch a live table or its cursor.

A command that fails is refused, and is no reason to stop copying.
"""

from collections.abc import Callable
from functools import partial

from redoline.core.errors import ReloadNeededError, TableError, UnknownDdlError
from redoline.core.number_types import NarrowTypeError, widened
from redoline.core.table_state import Problem
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.runtime import gaps, healing
from redoline.runtime.inspection import verify_source
from redoline.runtime.key_repair import repair_differences
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session
from redoline.state.holds import why_held
from redoline.state.records import Answer, Command
from redoline.state.store import State
from redoline.table_errors import as_table_error

Work = Callable[[TableTask], None]


def rejoin(session: Session, head: Head, task: TableTask, state: State) -> None:
    """Serve the command that moves a table past changes which it has lost."""
    if not (command := task.command) or command.kind != "rejoin":
        return
    before, refusal = task.cursor.model_copy(), None
    if before.loss and before.is_live:
        try:
            with as_table_error(task.route):
                verify_source(head, task)  # another database's SCNs would mean nothing
                gaps.rejoin(session, head, task)
            task.stop()
            task.memory.is_paused = task.is_stopped = False
            _doubt_layout(task, state)
        except TableError as error:
            task.cursor, refusal = before, error
    elif before.is_live:
        gaps.distrust(task)
    _answer(task, command, refusal)


def serve(task: TableTask, dirty_scn: int) -> Callable[[Pipeline, TableTask], None] | None:
    """Answer the table's command if that takes no time. Otherwise return its work, once the table is ready for it."""
    if not (command := task.command) or command.kind == "rejoin":
        return None
    cursor, source = task.cursor, task.route.source
    # No writer has gone past the SCN at which a table was quiesced.
    is_still = cursor.ahead_scn <= cursor.position.scn == task.hold_scn or task.is_settled(dirty_scn)
    if command.kind == "close gap":
        gaps.close(task, command.scn)
        _answer(task, command)
    elif cursor.gone:
        _answer(task, command, TableError(f"{source} is gone.", remedy=f"Oracle ran: {cursor.gone}"))
    elif cursor.pause and (cursor.pause.starts_reload or task.memory.is_paused):
        _answer(task, command, TableError(f"{source} is paused.\n{cursor.pause.cause}", remedy=cursor.pause.remedy))
    elif task.plan.copies_outgoing and not cursor.is_live:  # the writer has begun it, and nobody may be loading it
        remedy = "Let `redoline up` or `redoline sync` finish that, and run again."
        _answer(task, command, TableError(f"{source} is being rebuilt for its new settings.", remedy=remedy))
    elif cursor.is_live and is_still and not task.pending_ddl and not task.is_stopped:
        return partial(_run, command)
    elif task.is_held:
        _answer(task, command, why_held(task.route, task.hold_scn))
    return None


def _run(command: Command, pipeline: Pipeline, task: TableTask) -> None:
    try:
        with as_table_error(task.route):
            if command.kind == "clone":
                Tables(task.engine.client, pipeline.owner).clone(task.plan.target, task.plan.load_id)
            elif command.kind == "widen":
                if widened(task.plan.target, command.types) != task.plan.target:
                    raise NarrowTypeError(task.route.source, command.types)
            else:
                _repair(command, pipeline, task)
    except (UnknownDdlError, ReloadNeededError, NarrowTypeError):
        raise
    except TableError as error:
        _answer(task, command, error)
    else:
        _answer(task, command)


def _repair(command: Command, pipeline: Pipeline, task: TableTask) -> None:
    task.note_ahead(repair_differences(pipeline, task))
    cursor = task.cursor
    if cursor.fingerprint:
        task.take_fingerprint()
    cursor.has_rows, cursor.blocks, cursor.chain, cursor.feed = False, {}, None, None
    if command.heal:
        healing.note_key_repair(task, command.heal)


def _doubt_layout(task: TableTask, state: State) -> None:
    """The lost redo may have had DDL. Forgetting the table's DDL time makes the next writer look for it too."""
    if not task.pending_ddl:
        task.schema_history = task.schema_history.but(last_ddl="")
        state.save_schema_history(task.route, task.schema_history)
        task.memory.must_read_history = True


def _answer(task: TableTask, command: Command, refusal: TableError | None = None) -> None:
    cursor, problem = task.cursor, Problem.of(refusal) if refusal else None
    cursor.answer = Answer(token=command.token, position=cursor.position, chain=cursor.chain, refusal=problem)
