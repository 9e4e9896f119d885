"""A table that Oracle has renamed goes on under its new name, from the rows of its copy."""

from redoline.core.route import Route
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.runtime.schema.apply import seeded_plan
from redoline.state.records import LoadPlan, TableCursor


def adopted(pipeline: Pipeline, route: Route, plan: LoadPlan, cursor: TableCursor) -> LoadPlan:
    """Begin a load from the rows of the copy under the former name, which has stopped at the rename."""
    old = plan.target
    tables = {
        it: table.model_copy(update={"name": route.source})
        for it in ("source", "unshaped")
        if (table := getattr(old, it))
    }
    target = old.model_copy(update=tables | {"route": route, "former_source": str(old.route.source)})
    with pipeline.clickhouse() as client:
        before, after = (ENGINES[route.engine](client, it) for it in (old, target))
        rows = Readback(before, plan.load_id, before.live, cursor.position.scn)
        plan = plan.model_copy(update={"start_time": cursor.fresh_as_of or plan.start_time, "last_ddl": ""})
        return seeded_plan(Tables(client, pipeline.owner), plan, cursor, after, rows, Alteration(before, after, {}, {}))
