"""Answers what others ask of the writer, since only it may touch a live table or its cursor."""

from collections.abc import Callable, Mapping
from functools import partial

from redoline.core.errors import ReloadNeededError, TableError, UnknownDdlError
from redoline.core.position import Position
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline, Sink
from redoline.runtime import gaps, healing
from redoline.runtime.builds import Builds, Sequel
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.key_repair import repair_differences
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session
from redoline.state.holds import why_held
from redoline.state.records import Answer, Command
from redoline.table_errors import as_table_error


class Errands:
    """An errand that fails is refused, and is no reason to stop copying."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], setbacks: Setbacks, builds: Builds) -> None:
        self._pipeline, self._sinks, self._setbacks, self._builds = pipeline, sinks, setbacks, builds
        self.commands: dict[str, Command] = {}

    def command_for(self, task: TableTask) -> Command | None:
        request = self.commands.get(task.route.id)
        return None if request is None or task.successor or task.cursor.answers(request) else request

    def rejoin(self, session: Session, head: Head, task: TableTask) -> None:
        if not (request := self.command_for(task)) or request.kind != "rejoin":
            return
        cursor, refusal = task.cursor, None
        if cursor.loss and cursor.is_live:
            try:
                with as_table_error(task.route):
                    task.update(needs_reload=False)
                    task.verify_source(head)  # another database's SCNs would mean nothing
                    gaps.rejoin(session, head, task, self._engine_of(task), self._journal_of(task))
                self._setbacks.paused.discard(cursor.load_id)
                task.is_stopped = False
                self._doubt_layout(task)
            except TableError as error:
                task.cursor, refusal = cursor, str(error)
        elif cursor.is_live:
            gaps.distrust(task)
        _answer(request, refusal, task)

    def note_window(self, task: TableTask, reached: Position) -> None:
        if task.cursor.gap:
            gaps.watch_blind_transactions(task, reached, self._engine_of(task), self._journal_of(task))

    def run(self, task: TableTask, *, is_settled: bool) -> None:
        if not (request := self.command_for(task)):
            return
        cursor, source = task.cursor, task.route.source
        if request.kind == "close gap":
            gaps.close(task, request.scn)
            _answer(request, None, task)
        elif cursor.gone:
            _answer(request, f"{source} is gone.\nOracle ran: {cursor.gone}", task)
        elif cursor.paused and (cursor.wants_reload or cursor.load_id in self._setbacks.paused):
            _answer(request, f"{source} is paused.\n{cursor.paused}", task)
        elif task.plan in self._builds:
            return
        elif cursor.is_live and is_settled and not task.steps and not task.is_stopped:
            work = self._clone if request.kind == "clone" else self._mend
            self._builds.begin(task.plan, partial(_attempt, request, work, task), is_errand=True)
        elif task.is_held:
            _answer(request, why_held(task.route, task.hold_scn), task)

    def _doubt_layout(self, task: TableTask) -> None:
        """The lost redo may have had DDL. Forgetting the table's DDL time has the next writer look for it too."""
        if not task.steps:
            task.schema_history = task.schema_history.model_copy(update={"last_ddl": ""})
            self._pipeline.state.save_schema_history(task.route, task.schema_history)
            self._setbacks.to_survey.add(task.plan.load_id)

    def _clone(self, task: TableTask) -> Sequel:
        tables = Tables(self._engine_of(task).client, self._pipeline.owner)
        tables.clone(task.plan.target, task.plan.load_id)
        return lambda _: None

    def _mend(self, task: TableTask) -> Sequel:
        engine = self._engine_of(task)
        ahead_scn = repair_differences(self._pipeline, task, engine)
        fingerprint = task.cursor.fingerprint and task.readback(engine).fingerprint()
        return lambda it: it.update(
            ahead_scn=max(it.cursor.ahead_scn, ahead_scn),
            fingerprint=fingerprint,
            has_rows=False,
            blocks={},
            chain=None,
        )

    def _engine_of(self, task: TableTask) -> Engine:
        return self._sinks[task.plan.target.route.engine].engine_for(task.plan.target)

    def _journal_of(self, task: TableTask) -> Journal:
        return Journal(self._engine_of(task).client, self._pipeline.config.name)


def _attempt(request: Command, work: Callable[[TableTask], Sequel], task: TableTask) -> Sequel:
    try:
        with as_table_error(task.route):
            sequel = work(task)
    except (UnknownDdlError, ReloadNeededError):
        raise
    except TableError as error:
        return partial(_answer, request, str(error))

    def finish(it: TableTask) -> None:
        sequel(it)
        if request.heal:
            healing.note_key_repair(it, request.heal)
        _answer(request, None, it)

    return finish


def _answer(request: Command, refusal: str | None, task: TableTask) -> None:
    cursor = task.cursor
    task.update(answer=Answer(token=request.token, position=cursor.position, chain=cursor.chain, refusal=refusal))
