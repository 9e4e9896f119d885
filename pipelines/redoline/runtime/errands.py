"""Answers what others ask of the writer, since only it may touch a live table or its cursor."""

from collections.abc import Callable, Mapping
from functools import partial

from redoline.core.errors import ReloadNeededError, TableError, UnsurveyedDdlError
from redoline.core.position import Position
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline, Sink
from redoline.runtime import gaps, healing
from redoline.runtime.builds import Builds, Sequel
from redoline.runtime.follower import Follower
from redoline.runtime.mend import mend_differences
from redoline.runtime.setbacks import Setbacks
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session
from redoline.state.holds import why_held
from redoline.state.records import Answer, Request
from redoline.table_errors import blamed_on


class Errands:
    """An errand that fails is refused, and is no reason to stop copying."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], setbacks: Setbacks, builds: Builds) -> None:
        self._pipeline, self._sinks, self._setbacks, self._builds = pipeline, sinks, setbacks, builds
        self.requests: dict[str, Request] = {}

    def request_for(self, follower: Follower) -> Request | None:
        request = self.requests.get(follower.route.id)
        return None if request is None or follower.successor or follower.cursor.answers(request) else request

    def rejoin(self, session: Session, head: Head, follower: Follower) -> None:
        if not (request := self.request_for(follower)) or request.kind != "rejoin":
            return
        cursor, refusal = follower.cursor, None
        if cursor.loss and cursor.is_live:
            try:
                with blamed_on(follower.route):
                    follower.update(needs_reload=False)
                    follower.verify_source(head)  # another database's SCNs would mean nothing
                    gaps.rejoin(session, head, follower, self._engine_of(follower), self._journal_of(follower))
                self._setbacks.paused.discard(cursor.load_id)
                follower.is_stopped = False
                self._doubt_layout(follower)
            except TableError as error:
                follower.cursor, refusal = cursor, str(error)
        elif cursor.is_live:
            gaps.distrust(follower)
        _answer(request, refusal, follower)

    def note_window(self, follower: Follower, reached: Position) -> None:
        if follower.cursor.gap:
            gaps.watch_blind_transactions(follower, reached, self._engine_of(follower), self._journal_of(follower))

    def run(self, follower: Follower, *, is_settled: bool) -> None:
        if not (request := self.request_for(follower)):
            return
        cursor, source = follower.cursor, follower.route.source
        if request.kind == "close gap":
            gaps.close(follower, request.scn)
            _answer(request, None, follower)
        elif cursor.gone:
            _answer(request, f"{source} is gone.\nOracle ran: {cursor.gone}", follower)
        elif cursor.paused and (cursor.wants_reload or cursor.load_id in self._setbacks.paused):
            _answer(request, f"{source} is paused.\n{cursor.paused}", follower)
        elif follower.plan in self._builds:
            return
        elif cursor.is_live and is_settled and not follower.steps and not follower.is_stopped:
            work = self._clone if request.kind == "clone" else self._mend
            self._builds.begin(follower.plan, partial(_attempt, request, work, follower), is_errand=True)
        elif follower.is_held:
            _answer(request, why_held(follower.route, follower.hold_scn), follower)

    def _doubt_layout(self, follower: Follower) -> None:
        """The lost redo may have had DDL. Forgetting the table's DDL time has the next writer look for it too."""
        if not follower.steps:
            follower.survey = follower.survey.model_copy(update={"last_ddl": ""})
            self._pipeline.state.save_survey(follower.route, follower.survey)
            self._setbacks.to_survey.add(follower.plan.load_id)

    def _clone(self, follower: Follower) -> Sequel:
        tables = Tables(self._engine_of(follower).client, self._pipeline.owner)
        tables.clone(follower.plan.target, follower.plan.load_id)
        return lambda _: None

    def _mend(self, follower: Follower) -> Sequel:
        engine = self._engine_of(follower)
        ahead_scn = mend_differences(self._pipeline, follower, engine)
        fingerprint = follower.cursor.fingerprint and follower.readback(engine).fingerprint()
        return lambda it: it.update(
            ahead_scn=max(it.cursor.ahead_scn, ahead_scn),
            fingerprint=fingerprint,
            has_rows=False,
            blocks={},
            chain=None,
        )

    def _engine_of(self, follower: Follower) -> Engine:
        return self._sinks[follower.plan.target.route.engine].engine_for(follower.plan.target)

    def _journal_of(self, follower: Follower) -> Journal:
        return Journal(self._engine_of(follower).client, self._pipeline.config.name)


def _attempt(request: Request, work: Callable[[Follower], Sequel], follower: Follower) -> Sequel:
    try:
        with blamed_on(follower.route):
            sequel = work(follower)
    except (UnsurveyedDdlError, ReloadNeededError):
        raise
    except TableError as error:
        return partial(_answer, request, str(error))

    def finish(it: Follower) -> None:
        sequel(it)
        if request.heal:
            healing.note_mend(it, request.heal)
        _answer(request, None, it)

    return finish


def _answer(request: Request, refusal: str | None, follower: Follower) -> None:
    cursor = follower.cursor
    follower.update(answer=Answer(token=request.token, position=cursor.position, chain=cursor.chain, refusal=refusal))
