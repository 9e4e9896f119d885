"""Repairs a copy in place, while it stays readable and takes changes."""

from collections.abc import Sequence
from contextlib import suppress

from redoline.core.errors import BacklogError, TableError
from redoline.core.route import Route
from redoline.operations.verification.verify import Verifier
from redoline.pipeline import Pipeline
from redoline.runtime.command_client import command_client
from redoline.runtime.waiting import catch_up
from redoline.state.holds import held_tables, require_not_held
from redoline.state.records import CommandKind, TableCursor, Verification
from redoline.state.status import standing_differences
from redoline.table_errors import as_table_error

# More logs can be lost during a repair, and a transaction that began in lost logs needs another pass when it ends.
_ROUNDS = 3


def due_for_repair(pipeline: Pipeline, routes: Sequence[Route]) -> list[Route]:
    """Return the tables with an unfinished repair, and those that `on_lost_redo` allows to be repaired unasked."""
    cursors, config = pipeline.state.cursors(), pipeline.config

    def is_due(it: TableCursor) -> bool:
        may_start = it.is_live and bool(it.loss) and config.on_lost_redo == "repair"
        return may_start or (it.is_flowing and it.awaits_repair)

    due = [it for it in routes if it.id in cursors and is_due(cursors[it.id])]
    plans, held = pipeline.state.plans(due), held_tables(pipeline.state, due)
    return [
        it
        for it in due
        if it.id not in held
        and plans[it.id].load_id == cursors[it.id].load_id
        and plans[it.id].is_countable(config)
        and len(pipeline.state.repair_starts(it).in_the_last_hour()) < config.verify.repairs_per_hour
    ]


def rejoin_all(verifier: Verifier, routes: Sequence[Route]) -> None:
    """Resume CDC for all tables that lost redo, so that none loses more logs while another is being compared."""
    for route in routes:
        if (cursor := verifier.pipeline.state.cursors().get(route.id)) and cursor.loss:
            with suppress(TableError):  # the table's own repair will report the error
                verifier.require_comparable(route)
                _prepared(verifier, route)


def repair(verifier: Verifier, route: Route, *, afresh: bool = False) -> Verification:
    """Repair the table, and return the last pass with the totals of all passes. Raise if it cannot be repaired now."""
    pipeline, earlier = verifier.pipeline, None
    verifier.require_comparable(route)
    for _ in range(_ROUNDS):
        was_repairing = _prepared(verifier, route).awaits_repair
        _refuse_late_inserts(verifier, route)
        done = verifier.verify(route, "repair", afresh=afresh)
        if done.stopped and _is_rebuilt_since(verifier, route, done):
            continue
        if not done.stopped and _cursor(verifier, route).awaits_repair:
            _ask(verifier, route, "close gap", done.first_scn)
        if earlier:
            done = done.model_copy(update={"found": earlier.model_copy(update={"rows": 0}) + done.found})
            with pipeline.locks.hold(f"verify-{route.id}"):
                pipeline.state.save_verification(route, done)
        cursor, earlier = _cursor(verifier, route), done.found
        may_have_moved = cursor.lacks_columns and not was_repairing and done.slices > 1
        # A concurrent verification may have found differences in slices that this pass had already finished.
        needs_more = cursor.awaits_repair or may_have_moved or standing_differences(pipeline.state, [route])
        if not cursor.loss and (done.stopped or not needs_more):
            return done
    raise TableError(
        _cursor(verifier, route).paused
        or f"{route.source}: each of {_ROUNDS} passes of its repair has called for another.",
        remedy="Let the transactions that began in the lost redo end, and run `redoline repair` again.",
    )


def _is_rebuilt_since(verifier: Verifier, route: Route, done: Verification) -> bool:
    """A table that is rebuilt from its own rows, as for a wider key, still has their faults."""
    plan = verifier.pipeline.state.plans([route])[route.id]
    return plan.load_id != done.load_id and plan.is_seeded


def _prepared(verifier: Verifier, route: Route) -> TableCursor:
    catch_up(verifier.pipeline, verifier.sinks, [route])
    cursor = _cursor(verifier, route)
    if cursor.loss or (cursor.gap and cursor.position.scn < (cursor.gap.due_scn or 0)):
        require_not_held(verifier.pipeline.state, route)
    if cursor.loss or (cursor.lacks_columns and not cursor.awaits_repair):
        _ask(verifier, route, "rejoin")
    return _cursor(verifier, route)


def _refuse_late_inserts(verifier: Verifier, route: Route) -> None:
    """The table may have lost a tombstone. A comparison cannot see that, but an old row could then land again."""
    plan = verifier.pipeline.state.plans([route])[route.id]
    engine = verifier.sinks[route.engine].engine_for(plan.target)
    # A replica that is down keeps the token from being renewed, but must not keep the table from being repaired.
    with as_table_error(route), suppress(BacklogError):
        if _cursor(verifier, route).is_live:
            engine.refuse_late_inserts(engine.live)


def _ask(verifier: Verifier, route: Route, kind: CommandKind, scn: int = 0) -> None:
    with command_client(verifier.pipeline, verifier.sinks, [route]) as writer:
        writer.have(route, kind, scn)


def _cursor(verifier: Verifier, route: Route) -> TableCursor:
    return verifier.pipeline.state.cursors()[route.id]
