"""Removes the rows that Oracle has deleted from all that Redoline keeps of a table, or says why it cannot."""

from collections.abc import Mapping

from redoline.core.errors import TableError
from redoline.core.key_range import KeyRange
from redoline.core.route import Route
from redoline.destinations.archive.chain import chains_in
from redoline.destinations.archive.upkeep import remove_chain
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.exceptions import renewed
from redoline.destinations.clickhouse.late_inserts import renew_token
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import Tables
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
    """Return the SCN, or the poll's number, up to which they are gone."""
    require_not_held(pipeline.state, route)
    with as_table_error(route):
        scn = (_erase_followed if route.mode == "cdc" else _erase_polled)(pipeline, sinks, route)
        # Last, since a comparison that began earlier has a clone with those rows.
        with command_client(pipeline, sinks, [route]) as writer:
            writer.tidy(route)
        keep_only_present_rows(pipeline, sinks, route)
    with pipeline.locks.hold("rolling"):
        pipeline.state.forget_keys(route)
    with as_table_error(route):
        _erase_under_former_names(pipeline, route)
    return scn


def _erase_under_former_names(pipeline: Pipeline, route: Route) -> None:
    """A rename leaves a copy that learns of no deletes. Only the user can tell whether it is still read."""
    state, client = pipeline.state, pipeline.clickhouse()
    if not (manifest := state.manifest()) or (object_id := manifest.object_ids.get(route.id)) not in manifest.renamed:
        return
    gone = state.gone(manifest.routes)
    for plan in state.plans([it for it in manifest.routes if it.id in gone]).values():
        former = plan.target.route
        if plan.target.in_oracle.object_id != object_id:
            continue
        tables = Tables(client, pipeline.owner)
        if tables.holds(live := live_table(former), plan.load_id):
            raise TableError(
                f"{route.source}: {former}, its copy under a former name, may still have those rows.",
                remedy=f"Erase again after: DROP TABLE {live.sql}{client.topology.on_cluster};",
            )
        tables.drop_other_loads(former)
        if exceptions := tables.exceptions_of(former):
            client.drop(exceptions)
        if pipeline.archive:
            for chain in chains_in(folder := pipeline.archive.of_table(former.database, former.name)):
                remove_chain(folder, chain)


def _erase_followed(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route) -> int:
    state = pipeline.state
    catch_up(pipeline, sinks, [route])
    require_not_held(state, route)
    # No reload may swap in a table meanwhile: its loaded rows would pass for old versions of the deleted ones.
    with pipeline.locks.hold(f"plan-{route.id}"):
        plan = state.plans([route]).get(route.id)
        cursor = plan and plan.cursor_from(state.cursors().get(route.id))
        if not plan or not cursor or not cursor.is_flowing or cursor.awaits_repair or plan.target.route != route:
            raise TableError(f"{route.source} is not live.", remedy="Run `redoline sync`, and then erase again.")
        if plan.has_extra_rows:
            raise TableError(f"{route} has rows that DDL removed, as that DDL was ignored.", remedy=_RELOAD)
        state.save_erasure(plan)
        engine = sinks[route.engine].engine_for(plan.target)
        # The writer only ever writes again what lies above its cursor.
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
    """Only Oracle can tell which of the rows that were set aside it still has."""
    tables, route = Tables(engine.client, pipeline.owner), engine.target.route
    tables.drop_other_loads(route, load_id)
    if not (table := tables.exceptions_of(route)):
        return
    renew_token(engine.client, table)
    if engine.client.rows(f"SELECT 1 FROM {table.sql} LIMIT 1"):
        with renewed(engine.client, table), pipeline.oracle("verify") as session:
            Comparison(pipeline, session, engine, engine.live, KeyRange(), None).set_aside_unfit_rows()
