"""Removes the rows that Oracle has deleted from all that Redoline keeps of a table, or says why it cannot."""

from collections.abc import Mapping

from redoline.core.errors import TableError
from redoline.core.key_range import KeyRange
from redoline.core.route import Route
from redoline.destinations.clickhouse.change_feed import ChangeFeed
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.exceptions import renewed
from redoline.destinations.clickhouse.late_inserts import renew_token
from redoline.destinations.clickhouse.tables import Tables
from redoline.operations.former_copies import erase_former_copies
from redoline.operations.transfers.archiving import keep_only_present_rows
from redoline.operations.transfers.poll import is_refreshed_whole, poll
from redoline.operations.verification.comparison import Comparison
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.command_client import command_client
from redoline.runtime.waiting import catch_up
from redoline.state.holds import require_not_held
from redoline.table_errors import as_table_error

_RELOAD = "Run `redoline reload` for this table, and then erase again."


def erase(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route) -> int:
    """Erase the table's deleted rows. Return the SCN, or the poll's number, up to which they are gone."""
    require_not_held(pipeline.state, route)
    with as_table_error(route):
        scn = (_erase_followed if route.mode == "cdc" else _erase_polled)(pipeline, sinks, route)
        # Drop clones last, since a comparison that began earlier has one that still holds the deleted rows.
        with command_client(pipeline, sinks, [route]) as writer:
            writer.tidy(route)
        keep_only_present_rows(pipeline, sinks, route)
    with pipeline.locks.hold("rolling"):
        pipeline.state.forget_keys(route)
    erase_former_copies(pipeline, route)
    return scn


def _erase_followed(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route) -> int:
    state = pipeline.state
    catch_up(pipeline, sinks, [route])
    require_not_held(state, route)
    # The lock keeps a reload from swapping in a table, whose loaded rows would look like old versions to erase.
    with pipeline.locks.hold(f"plan-{route.id}"):
        plan = state.plans([route]).get(route.id)
        cursor = plan and plan.cursor_from(state.cursors().get(route.id))
        if not plan or not cursor or not cursor.is_flowing or cursor.awaits_repair or plan.target.route != route:
            raise TableError(f"{route.source} is not live.", remedy="Run `redoline sync`, and then erase again.")
        if plan.has_extra_rows:
            raise TableError(f"{route} has rows that DDL removed, as that DDL was ignored.", remedy=_RELOAD)
        state.save_erasure(plan)
        engine = sinks[route.engine].engine_for(plan.target)
        # The writer replays only changes above its cursor, so nothing at or below it can come back.
        pipeline.retrying()(engine.erase, cursor.position.scn)
        pipeline.retrying()(_erase_beside, pipeline, engine, plan.load_id)
        return cursor.position.scn


def _erase_polled(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route) -> int:
    if route.mode == "snapshot":
        raise TableError(
            f"{route} is a snapshot, so it does not learn what Oracle deletes.",
            remedy="Run `redoline reload` to take it again, or give it `mode: poll` and then erase again.",
        )
    polled = next(it for it in pipeline.state.polled() if it.route == route)
    poll(pipeline, sinks[route.engine], polled.model_copy(update={"compares": True}))
    with pipeline.locks.hold(f"plan-{route.id}"):
        last = pipeline.state.polls([route])[route.id]
        assert last.target, "a poll that has ended has one"
        engine = sinks[route.engine].engine_for(last.target)
        if not is_refreshed_whole(route):
            pipeline.retrying()(engine.erase, last.number)
        pipeline.retrying()(_erase_beside, pipeline, engine, str(last.load_id))
        return last.number


def _erase_beside(pipeline: Pipeline, engine: Engine, load_id: str) -> None:
    """Erase from the other tables: leftovers of loads, the change feed, and the exceptions, which are read anew."""
    tables, route = Tables(engine.client, pipeline.owner), engine.target.route
    tables.drop_other_loads(route, load_id)
    ChangeFeed(engine, load_id).erase()
    if not (table := tables.exceptions_of(route)):
        return
    renew_token(engine.client, table)
    if engine.client.rows(f"SELECT 1 FROM {table.sql} LIMIT 1"):
        with renewed(engine.client, table), pipeline.oracle("verify") as session:
            Comparison(pipeline, session, engine, engine.live, KeyRange(), None).set_aside_unfit_rows()
