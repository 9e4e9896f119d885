"""Tells which edits of a table's entry need nothing from Oracle, since the table can be rebuilt from its own rows."""

from redoline.core.route import ColumnRule, Route
from redoline.core.table import NUMBERS, Column
from redoline.core.target import Target
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.types import column_type, holds
from redoline.discovery.targets import shaped_target, typed_like

_LAYOUT = ("order_by", "partition_by", "primary_key", "settings", "codecs", "computed", "indexes", "projections")
_OF_THE_ENGINE = ("engine", "deletes", "before_images", "audit", "group_by", "sum", "count", "min", "max")


def rearranged(target: Target, route: Route) -> Target | None:
    """Return the edited route's target, if this target's rows can fill it. Raise if the edit is invalid.

    A number may get a narrower type, so the caller must still see that the values of `narrowed_columns` fit.
    """
    was = target.route
    # A history is given up, or changes its types, only at the user's word.
    keeps_history = ENGINES[was.engine].keeps_history(was)
    editable = {it: getattr(route, it) for it in (*_LAYOUT, *(() if keeps_history else (*_OF_THE_ENGINE, "columns")))}
    if target.is_premade or route != was.but(**editable) or _apart_from_types(route) != _apart_from_types(was):
        return None
    new = shaped_target(route, target.in_oracle, tuple(it.name for it in target.identity))
    new = typed_like(new, target, {}).but(
        **{it: getattr(target, it) for it in ("is_key_enforced", "former_source", "source_database")}
    )
    had = {it.name: it for it in target.stored.columns}
    has_all_values = all(it.name in had and _can_become(had[it.name], it) for it in new.stored.columns)
    retyped = {it.name for it in new.stored.columns if it != had.get(it.name)}
    return new if has_all_values and retyped.isdisjoint([*target.sets_aside, *new.sets_aside]) else None


def narrowed_columns(old: Target, new: Target) -> list[Column]:
    """Return the new target's numbers whose types may not hold the old one's values, or their exact texts."""
    pairs = ((old.stored.column(it.name), it) for it in new.stored.columns if it.kind in NUMBERS)
    return [now for was, now in pairs if was.kind is not now.kind or not holds(column_type(now), column_type(was))]


def _apart_from_types(route: Route) -> set[ColumnRule]:
    return {rule for it in route.columns if (rule := it.but(type=None)) != ColumnRule(column=it.column)}


def _can_become(was: Column, now: Column) -> bool:
    if was == now:
        return True
    are_numbers = was.kind in NUMBERS and now.kind in NUMBERS
    keeps_values = was.kind is now.kind and holds(column_type(now), column_type(was))
    return not (was.clamps or now.clamps) and (are_numbers or keeps_values)
