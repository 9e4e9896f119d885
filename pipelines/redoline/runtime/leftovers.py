"""Clears away the tables that work which was cut short has left in ClickHouse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from redoline.destinations.clickhouse import delivery
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.follower import Follower


def leftovers(
    pipeline: Pipeline, sinks: Mapping[str, Sink], tables: Tables, followers: Sequence[Follower]
) -> Iterator[tuple[Follower, Callable[[], None]]]:
    """Yield what must be done for each table before it takes more changes. No delivery may be under way."""
    by_load = {(it.route.id, it.plan.load_id): it for it in followers}
    by_route = {it.route.id: it for it in followers if not it.successor}
    for table in tables.own_tables({it.route.database for it in followers}):
        if follower := by_load.get((table.route_id, table.load_id)) or by_route.get(table.route_id):
            target, load_id = follower.plan.target, follower.plan.load_id
            if table.load_id != load_id:
                yield follower, partial(_drop_if_abandoned, pipeline, tables, follower)
            elif table.kind == "keys":
                yield follower, partial(sinks[target.route.engine].engine_for(target).client.drop, table.place)
            elif table.kind == "batch":
                engine = sinks[target.route.engine].engine_for(target)
                yield follower, partial(delivery.clear, engine, load_id, table.place)


def _drop_if_abandoned(pipeline: Pipeline, tables: Tables, follower: Follower) -> None:
    route = follower.route
    with pipeline.locks.attempt(f"plan-{route.id}") as is_nobody_planning:
        if is_nobody_planning:
            tables.drop_other_loads(route, *pipeline.state.loads_in_use(pipeline.state.plans([route])[route.id]))
