"""Runs a session's statements: commands at once, and queries and DML through cached plans."""

from collections.abc import Sequence
from typing import Any

from redoline_sandbox.oracle.commands.dispatch import run_command
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.statements import analyse
from redoline_sandbox.oracle.queries.plans import Plan, compile_statement
from redoline_sandbox.oracle.queries.scope import Frame
from redoline_sandbox.oracle.queries.select import new_context
from redoline_sandbox.oracle.queries.sources import compile_view
from redoline_sandbox.oracle.results import Field, Outcome
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.tables import View
from redoline_sandbox.oracle.storage.transactions import RowLockedError
from redoline_sandbox.oracle.values.charsets import UTF8
from redoline_sandbox.oracle.values.python import bind_values
from redoline_sandbox.oracle.values.types import TEXT, DataType

_CACHED_PLANS = 500


class SqlSession(Session):
    """A session that can run SQL."""

    _plans: dict[tuple[str, tuple[int, ...]], tuple[Plan, Frame]]
    _planned_at: int | None = None
    """The catalog version that the cached plans were compiled for. None until the first is compiled."""

    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Outcome:
        charset = self.database.settings.charset
        sql = charset.admit(sql)
        shape = analyse(sql)
        if len(binds) != len(shape.bind_names):
            raise OracleError(1008, "not all variables bound")
        with self.database.lock:
            self._require_open()
            if shape.is_command:
                return run_command(self, sql, dict(zip(shape.bind_names, binds, strict=True)))
            bind_types, values = bind_values(binds)
            if charset is not UTF8:
                # Only a bind that is declared national escapes conversion, whatever column it is meant for.
                pairs = zip(bind_types, values, strict=True)
                values = tuple(charset.admit(each) if of is TEXT and each else each for of, each in pairs)
            while True:
                plan, frame = self._plan(sql, bind_types)
                frame.binds = values
                frame.execution += 1
                mark = self.mark()
                try:
                    return plan()
                except RowLockedError as locked:
                    self.undo_to(mark)
                    self.wait_for(locked.holder, patient=locked.wait)
                except BaseException:
                    self.undo_to(mark)
                    raise

    def _plan(self, sql: str, bind_types: tuple[DataType, ...]) -> tuple[Plan, Frame]:
        if self._planned_at != self.database.catalog_version or len(self._plans) > _CACHED_PLANS:
            self.forget_plans()
        # The frame keeps the types alive, so their identities are safe to use, and far cheaper to hash.
        key = (sql, tuple(map(id, bind_types)))
        if key not in self._plans:
            context = new_context(self, bind_types)
            self._plans[key] = compile_statement(sql, context), context.frame
        return self._plans[key]

    def forget_plans(self) -> None:
        self._plans, self._planned_at = {}, self.database.catalog_version

    def view_fields(self, view: View) -> list[Field]:
        return compile_view(view, new_context(self)).fields
