"""Tells from the stored state which tables still need a load."""

from collections import defaultdict
from collections.abc import Sequence

from redoline.core.route import Route
from redoline.state.records import LoadPlan, TableCursor
from redoline.state.store import State


def not_loaded(state: State, routes: Sequence[Route]) -> list[Route]:
    """Return the tables that need loading. A renamed one waits until its old copy has reached the rename."""
    plans, cursors, before = state.plans(routes), state.cursors(), predecessors(state)
    object_ids = manifest.object_ids if (manifest := state.manifest()) else {}

    def is_due(route: Route) -> bool:
        if route.id in before:
            return bool(before[route.id][1].gone)
        if not (plan := plans.get(route.id)):
            return True
        cursor = plan.cursor_from(cursors.get(route.id))
        its_own = plan.target.in_oracle.object_id
        # The name now belongs to another table or none; the writer finds out why.
        if (today := object_ids.get(route.id, its_own)) != its_own:
            return cursor.wants_reload and today is not None
        # The writer gives up a rebuild whose entry has been edited again. The caller's route may predate either edit.
        if plan.copies_outgoing and manifest and plan.target.route not in manifest.routes:
            return cursor.wants_reload
        return cursor.wants_reload or not (cursor.is_live or cursor.gone or state.loaded_scn(plan) is not None)

    return list(filter(is_due, routes))


def predecessors(state: State) -> dict[str, tuple[LoadPlan, TableCursor]]:
    """Return, by route id, the healthy copy with the same settings that a renamed source had under its old name."""
    if not (manifest := state.manifest()) or not manifest.renamed:
        return {}
    plans, cursors, found = state.plans(manifest.routes), state.cursors(), {}
    copies = defaultdict[int | None, list[tuple[LoadPlan, TableCursor]]](list)
    for plan in plans.values():
        cursor = plan.cursor_from(cursors.get(plan.target.route.id))
        if cursor.is_live and not (cursor.paused or cursor.cannot_go_on or plan.target.is_premade):
            copies[plan.target.in_oracle.object_id].append((plan, cursor))
    for route in manifest.routes:
        if route.id in plans and plans[route.id].target.route.source == route.source:
            continue
        alike = [
            (plan, cursor)
            for plan, cursor in copies[manifest.object_ids.get(route.id)]
            if plan.target.route.source != route.source and route.is_like(plan.target.route)
        ]
        if alike:  # prefer the copy in the route's own target, and then the one that is furthest ahead
            found[route.id] = max(alike, key=lambda it: (it[0].target.route.id == route.id, it[1].position.scn))
    return found
