"""`pause` and `quiesce`, which set holds and return only once the writer has obeyed them."""

from collections.abc import Callable, Mapping, Sequence

from redoline.core.errors import TableError
from redoline.core.retry import polling
from redoline.core.route import Route
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.waiting import catch_up, current_scn
from redoline.state.holds import AT_ONCE, set_holds
from redoline.state.locks import POLL_SECONDS, WRITER_LOCK


def pause(pipeline: Pipeline, routes: Sequence[Route]) -> None:
    set_holds(pipeline.state, pipeline.locks, routes, AT_ONCE)
    # The writer may be in a step that began before the hold was set. That step is over once two more are saved.
    steps = {pipeline.state.last_step().stepped_at}
    for _ in polling(lambda: f"the writer{pipeline.locks.held_by([WRITER_LOCK])} to pause", longest_pause=POLL_SECONDS):
        steps.add((last := pipeline.state.last_step()).stepped_at)
        has_stopped = len(steps) > 2 and {it.id for it in routes}.isdisjoint(last.writing)
        if has_stopped or not pipeline.locks.is_held(WRITER_LOCK):
            return
        pipeline.locks.end_stalled_writer()


def quiesce(
    pipeline: Pipeline, sinks: Mapping[str, Sink], routes: Sequence[Route], on_progress: Callable[[int, int], None]
) -> int:
    """Bring all these tables to one SCN, the present one, and stop them there. Return it."""
    if unready := _not_at(pipeline, routes, None):
        raise TableError(f"{unready[0].source} is not live.", remedy="Run `redoline sync`, and then quiesce.")
    pause(pipeline, routes)  # otherwise the writer could pass the SCN before it sees the hold
    set_holds(pipeline.state, pipeline.locks, routes, scn := current_scn(pipeline))
    catch_up(pipeline, sinks, routes, on_progress)
    if short := _not_at(pipeline, routes, scn):
        cursor = pipeline.state.cursors()[short[0].id]
        raise TableError(
            f"{short[0].source} is not exactly as of SCN {scn}. {cursor.paused or ''}".rstrip(),
            remedy="Run `redoline resume` and `redoline sync`, and then quiesce again.",
        )
    return scn


def _not_at(pipeline: Pipeline, routes: Sequence[Route], scn: int | None) -> list[Route]:
    """Return the tables that are not live, or not exactly as of the SCN if one is given."""
    plans, cursors = pipeline.state.plans(routes), pipeline.state.cursors()

    def is_there(route: Route) -> bool:
        cursor = plans[route.id].cursor_from(cursors.get(route.id))
        is_exact = cursor.ahead_scn <= cursor.position.scn == scn and not cursor.awaits_repair and not cursor.paused
        return bool(cursor.gone) or (cursor.is_live and (scn is None or is_exact))

    return [it for it in routes if it.id not in plans or not is_there(it)]
