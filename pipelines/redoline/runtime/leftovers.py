"""Clears away the tables that work which was cut short has left in ClickHouse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from redoline.destinations.clickhouse import delivery
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.table_task import TableTask


def leftovers(
    pipeline: Pipeline, sinks: Mapping[str, Sink], tables: Tables, tasks: Sequence[TableTask]
) -> Iterator[tuple[TableTask, Callable[[], None]]]:
    """Yield what must be done for each table before it takes more changes. No delivery may be under way."""
    by_load = {(it.route.id, it.plan.load_id): it for it in tasks}
    by_route = {it.route.id: it for it in tasks if not it.successor}
    for table in tables.own_tables({it.route.database for it in tasks}):
        if task := by_load.get((table.route_id, table.load_id)) or by_route.get(table.route_id):
            target, load_id = task.plan.target, task.plan.load_id
            if table.load_id != load_id:
                yield task, partial(_drop_if_abandoned, pipeline, tables, task)
            elif table.kind == "keys":
                yield task, partial(sinks[target.route.engine].engine_for(target).client.drop, table.ref)
            elif table.kind == "batch":
                engine = sinks[target.route.engine].engine_for(target)
                yield task, partial(delivery.clear, engine, load_id, table.ref)


def _drop_if_abandoned(pipeline: Pipeline, tables: Tables, task: TableTask) -> None:
    route = task.route
    with pipeline.locks.attempt(f"plan-{route.id}") as is_nobody_planning:
        if is_nobody_planning:
            tables.drop_other_loads(route, *pipeline.state.loads_in_use(pipeline.state.plans([route])[route.id]))
