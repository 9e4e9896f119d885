"""Waits until the tables reach a goal. The waiting process becomes the writer if no other process is."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from redoline.core.errors import ConfigChangedError, RedolineError
from redoline.core.progress import note_progress, sleep
from redoline.core.retry import polling
from redoline.core.route import Route
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime.coordinator import Coordinator
from redoline.state.due_loads import not_loaded
from redoline.state.locks import WRITER_LOCK, watchdog
from redoline.state.records import Goal, TableCursor

_POLL_SECONDS = 0.1
# Oracle writes redo of its own every few seconds, even when no user does.
IDLE_LIMIT_SECONDS = 600
# Well within the lag at which `lag` warns by default.
CAPTURE_EVERY_SECONDS = 20

Test = Callable[[Route, TableCursor], bool]


class Waiter:
    """Waits for the writer's progress, and does the writer's work itself whenever the writer's lock is free."""

    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], held: ExitStack) -> None:
        self._pipeline = pipeline
        self._sinks = sinks
        self._held = held
        self._writer: Coordinator | None = None

    def step(self) -> bool:
        """Take one step as the writer if its lock is free. Return whether there is more to do at once."""
        if self._writer is None:
            with ExitStack() as lock:
                if not lock.enter_context(self._pipeline.locks.attempt(WRITER_LOCK)):
                    self._pipeline.locks.end_stalled_writer()
                    return False
                self._held.enter_context(lock.pop_all())
            self._held.enter_context(watchdog(self._pipeline.locks))
            self._writer = self._held.enter_context(closing(Coordinator(self._pipeline, self._sinks)))
        note_progress()
        return self._writer.step()

    def drain(self) -> None:
        """If the writer's lock is free, take steps until the tables have caught up with the present."""
        while self.step() and self._writer:
            if self._writer.has_caught_up:  # or a table whose flushes are all slow would never let this end
                self._writer.wind_down()

    def until(
        self, routes: Sequence[Route], goal: Test, on_step: Callable[[], None] = lambda: None, confirmed_scn: int = 0
    ) -> None:
        """Return once each table has met the goal, and no commit up to `confirmed_scn` can still appear late.

        Every one of the tables must have a load.
        """
        state, locks = self._pipeline.state, self._pipeline.locks
        pauses = polling(lambda: f"the running writer{locks.held_by([WRITER_LOCK])}", longest_pause=_POLL_SECONDS)
        moved_at, scns, steps = time.time(), None, set()
        while True:
            is_behind = self.step()
            on_step()
            last, plans = state.last_step(), state.plans(routes)
            cursors = {route: plans[route.id].cursor_from(last.tables.get(route.id)) for route in routes}
            awaited = {route: it for route, it in cursors.items() if not goal(route, it)}
            if not awaited and last.recent_commits.are_confirmed_to(confirmed_scn):
                return
            # Clocks differ between machines, so steps are counted: the third that we see began after this wait did.
            steps.add(last.stepped_at)
            if len(steps) > 2 and (strays := [route for route in awaited if route.id not in last.routes]):
                raise RedolineError(
                    f"{strays[0].source} is not in the config of the running writer.",
                    remedy="Give each config in this Dagster home a `name` of its own.",
                )
            # One window may take any time, so the limit runs only while the writer completes steps without advancing.
            is_held_up = last.has_jobs or any(it.slowed for it in awaited.values())
            if scns != (scns := [it.position.scn for it in awaited.values()]) or is_held_up:
                moved_at = time.time()
            elif len(steps) > 1 and last.stepped_at > moved_at + IDLE_LIMIT_SECONDS:
                raise RedolineError(
                    f"No more redo has become readable for {IDLE_LIMIT_SECONDS} s, so the last commits are not copied.",
                    remedy="Run ALTER SYSTEM ARCHIVE LOG CURRENT, and run again.",
                )
            if self._writer is None:
                next(pauses)
            elif not is_behind:
                sleep(_POLL_SECONDS)

    def has_stopped(self, cursor: TableCursor) -> bool:
        # An earlier writer's pause counts only once we have tried the table ourselves.
        if cursor.paused and not cursor.wants_reload:
            return self._writer is None or self._writer.has_paused(cursor.load_id)
        return bool(cursor.gone) or cursor.wants_reload


@contextmanager
def waiter(pipeline: Pipeline, sinks: Mapping[str, Sink]) -> Iterator[Waiter]:
    with ExitStack() as held:
        yield Waiter(pipeline, sinks, held)


def follow(
    pipeline: Pipeline, sinks: Mapping[str, Sink], seconds: float
) -> Iterator[tuple[dict[str, TableCursor], dict[str, TableCursor]]]:
    """Wait for the writer's lock and keep it this long. Yield the cursors from before and after each step."""
    with pipeline.locks.hold(WRITER_LOCK), watchdog(pipeline.locks), closing(Coordinator(pipeline, sinks)) as writer:
        cursors, deadline = pipeline.state.cursors(), time.monotonic() + seconds
        is_last = False
        while not is_last or writer.has_work_under_way:
            if is_last:
                writer.wind_down()
            is_last = (began := time.monotonic()) >= deadline
            try:
                is_behind = writer.step(may_hold_back=not is_last)
            except ConfigChangedError as error:
                log.info("%s The next run takes over.", error.cause)
                return
            note_progress()
            before, cursors = cursors, pipeline.state.cursors()
            yield before, cursors
            if not is_behind and (not is_last or writer.has_work_under_way):
                sleep(max(0, began + pipeline.config.capture.poll_seconds - time.monotonic()))


def occasional_capture(pipeline: Pipeline, sinks: Mapping[str, Sink]) -> None:
    """Catch up if nobody has for a while, so that a load with no writer beside it can outlast the archived logs."""
    if time.monotonic() > pipeline.captured_at + CAPTURE_EVERY_SECONDS:
        with waiter(pipeline, sinks) as wait:
            wait.drain()
        pipeline.captured_at = time.monotonic()


def catch_up(
    pipeline: Pipeline,
    sinks: Mapping[str, Sink],
    routes: Sequence[Route],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Apply all that Oracle has committed by now to the tables that have a load, and publish the loaded ones."""
    state = pipeline.state
    plans = state.plans(routes)
    routes = [route for route in routes if route.id in plans]
    if not routes:
        return
    unloaded, feeds = set(not_loaded(state, routes)), frozenset[str]()
    # The ids of the routes whose load the last step has replaced. The next step may begin a rebuild of theirs.
    replaced: set[str] = set()

    def slowest_scn() -> int:
        cursors = state.cursors()
        return min(plan.cursor_from(cursors.get(route_id)).position.scn for route_id, plan in plans.items())

    def is_done(route: Route, cursor: TableCursor) -> bool:
        if wait.has_stopped(cursor) or (route.id in holds and holds[route.id].stops(cursor)):
            return True
        is_behind = any(it.position.scn < goal_scn for it in (cursor, cursor.shown) if it is cursor or it.is_flowing)
        lacks_its_feed = route.id in feeds and cursor.is_live and not cursor.feed
        if cursor.paused or is_behind or lacks_its_feed or route.id in replaced:
            return False
        return cursor.is_live or route in unloaded

    def on_step() -> None:
        nonlocal feeds, plans, replaced
        feeds = manifest.feeds if (manifest := state.manifest()) else feeds
        holds.update(state.holds())
        earlier, plans = plans, state.plans(routes)
        replaced = {id for id, it in plans.items() if it.load_id != earlier[id].load_id}
        if rebuilds := [it for it in routes if plans[it.id].copies_outgoing]:  # the writer begins these itself
            unloaded.update(not_loaded(state, rebuilds))
        on_progress(max(min(slowest_scn(), goal_scn) - first_scn, 0), goal_scn - first_scn)

    goal_scn, first_scn, holds = current_scn(pipeline), slowest_scn(), state.holds()
    state.save_goal(Goal(scn=goal_scn))
    with waiter(pipeline, sinks) as wait:
        wait.until(routes, is_done, on_step, goal_scn)


def current_scn(pipeline: Pipeline) -> int:
    def ask() -> int:
        with pipeline.oracle("capture") as session:
            return session.current_scn()

    return pipeline.retrying()(ask)
