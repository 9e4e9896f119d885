"""A table that Oracle has renamed goes on under its new name, from the rows of its copy."""

from collections import defaultdict

from redoline.core.route import Route
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables
from redoline.pipeline import Pipeline
from redoline.runtime.schema.apply import seeded_plan
from redoline.state.records import LoadPlan, TableCursor
from redoline.state.store import State


def predecessors(state: State) -> dict[str, tuple[LoadPlan, TableCursor]]:
    """Return, by route id, the sound copy that a renamed source had under its former name, with the same settings."""
    if not (manifest := state.manifest()) or not manifest.renamed:
        return {}
    plans, cursors, found = state.plans(manifest.routes), state.cursors(), {}
    copies = defaultdict[int | None, list[tuple[LoadPlan, TableCursor]]](list)
    for plan in plans.values():
        cursor = plan.cursor_from(cursors.get(plan.target.route.id))
        if cursor.is_live and not (cursor.paused or cursor.needs_reload or plan.target.is_premade):
            copies[plan.target.in_oracle.object_id].append((plan, cursor))
    for route in manifest.routes:
        if route.id in plans and plans[route.id].target.route.source == route.source:
            continue
        alike = [
            (plan, cursor)
            for plan, cursor in copies[manifest.object_ids.get(route.id)]
            if plan.target.route.source != route.source and route.is_like(plan.target.route)
        ]
        if alike:  # its own target, or else that of its latest name
            found[route.id] = max(alike, key=lambda it: (it[0].target.route.id == route.id, it[1].position.scn))
    return found


def adopted(pipeline: Pipeline, route: Route, plan: LoadPlan, cursor: TableCursor) -> LoadPlan:
    """The predecessor has stopped at the rename."""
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
