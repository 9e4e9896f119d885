"""Sends commands to the writer, and waits for its answers."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from redoline.core.errors import TableError, TransientError
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import clone_table, comparison_tables, stage_clone_table
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.waiting import catch_up, waiter
from redoline.state.records import Command, CommandKind, LoadPlan
from redoline.state.store import State


def cloned_rows(engine: Engine) -> TableRef:
    """Return the clone that has the source's rows."""
    return (stage_clone_table if engine.keeps_stage else clone_table)(engine.target.route)


def replay_count(state: State, route: Route) -> int:
    cursor = state.cursors().get(route.id)
    return cursor.totals.heals_by_replay if cursor else 0


@dataclass(frozen=True)
class CommandClient:
    """Sends commands for some loaded tables, whose check locks it holds."""

    pipeline: Pipeline
    sinks: Mapping[str, Sink]

    def ask(self, routes: Sequence[Route], kind: CommandKind, **details: Any) -> None:
        """`details` are further fields of the `Command`."""
        state = self.pipeline.state
        for plan in state.plans(routes).values():
            request = Command(token=uuid.uuid4().hex, load_id=plan.load_id, kind=kind, **details)
            state.save_command(plan.target.route, request)
        self.wait(routes)

    def wait(self, routes: Sequence[Route]) -> None:
        if routes:
            commands = self.pipeline.state.commands(routes)
            with waiter(self.pipeline, self.sinks) as wait:
                wait.until(routes, lambda route, cursor: cursor.answers(commands[route.id]))

    def answer(self, route: Route) -> tuple[LoadPlan, int]:
        """Return the table's plan and its SCN at the time of the answer. Raise if the writer refused."""
        state = self.pipeline.state
        answer, plan = state.cursors()[route.id].answer, state.plans([route])[route.id]
        request = state.commands([route])[route.id]
        if plan.load_id != request.load_id or answer is None or answer.token != request.token:
            raise TableError(f"{route.source} is being reloaded.", remedy="Run again once it is live.")
        if answer.refusal:
            raise answer.refusal.error
        if request.kind == "clone" and plan.ddl_scn > answer.position.scn:
            raise TransientError(f"{route.source}: DDL has changed it meanwhile.", remedy="Run again.")
        return plan, answer.position.scn

    def have(self, route: Route, kind: CommandKind, scn: int = 0, heal: str = "") -> tuple[LoadPlan, int]:
        self.ask([route], kind, scn=scn, heal=heal)
        return self.answer(route)

    def require_no_replay_since(self, route: Route, replays: int) -> None:
        """A clone that differs from Oracle may only lack a commit that appeared late. If so, compare again."""
        catch_up(self.pipeline, self.sinks, [route])
        if replay_count(self.pipeline.state, route) != replays:
            raise TransientError(f"{route.source}: a commit appeared late in the redo.", remedy="Run again.")

    def tidy(self, route: Route) -> None:
        if not self.with_unfinished_repairs([route]):
            with self.pipeline.clickhouse() as client:
                for table in comparison_tables(route):
                    client.drop(table)

    def with_unfinished_repairs(self, routes: Sequence[Route]) -> list[Route]:
        """A repair of keys that was cut short may have removed rows, so the writer must be able to repeat it."""
        state = self.pipeline.state
        mends = {id: it for id, it in state.commands(routes).items() if it.kind == "mend"}
        cursors = state.cursors() if mends else {}
        return [it for it in routes if it.id in mends and it.id in cursors and not cursors[it.id].answers(mends[it.id])]


@contextmanager
def command_client(pipeline: Pipeline, sinks: Mapping[str, Sink], routes: Sequence[Route]) -> Iterator[CommandClient]:
    with ExitStack() as locks:
        for route in sorted(routes, key=lambda it: it.id):
            locks.enter_context(pipeline.locks.hold(f"check-{route.id}"))
        it = CommandClient(pipeline, sinks)
        it.wait(it.with_unfinished_repairs(routes))  # left by a client that has died
        yield it
