"""Decides which columns are masked or excluded: by the table's entry, by a pattern, or as derived from hidden ones."""

from contextlib import suppress
from typing import Literal

from redoline.core.column_names import namesakes
from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.core.table import Column, Table
from redoline.core.target import Target

Way = Literal["hash", "blank", "exclude"]
_WEAKEST_FIRST: tuple[Way, ...] = ("hash", "blank", "exclude")


def own_masks(route: Route, table: Table) -> dict[str, Way]:
    """Return the masks that the table's own entry gives, by Oracle's column name."""
    masks = ((rule.column, rule.mask) for rule in route.columns if rule.mask)
    return {it.name: mask for typed, mask in masks for it in namesakes(route, table, typed, "columns")}


def hidden_columns(route: Route, table: Table) -> dict[str, Way]:
    """Return how each hidden column is hidden, by its Oracle name."""
    masks = own_masks(route, table)
    unmasked = [it for typed in route.unmasked for it in namesakes(route, table, typed, "columns")[:1]]
    undecided = [it for it in table.columns if it.name not in masks and it not in unmasked]
    excluded = [it.name for typed in route.exclude_columns for it in namesakes(route, table, typed, "exclude_columns")]

    hidden: dict[str, Way] = {it.name: how for it in undecided if (how := _by_patterns(route, it))}
    hidden.update(masks)
    hidden.update(dict.fromkeys(excluded, "exclude"))
    while revealing := [it.name for it in undecided if it.name not in hidden and _reveals(it, table, hidden)]:
        hidden.update(dict.fromkeys(revealing, "blank"))

    # `include_columns` is applied last, so that a virtual column listed without its inputs is not blanked.
    if route.include_columns:
        listed = [it for typed in route.include_columns for it in namesakes(route, table, typed, "include_columns")[:1]]
        hidden.update({it.name: "exclude" for it in table.columns if it not in listed})
    for names in filter(None, (it.include_columns for it in route.inherited)):
        listed = _those_that_exist(route, table, names)
        hidden.update({it.name: "exclude" for it in undecided if it not in listed})
    return hidden


def newly_hidden(target: Target, route: Route) -> list[str]:
    """Return the columns that the target has in clear, and that the route's patterns now hide."""
    before, now = _before_and_now(target, route) or ({}, {})
    return [it for it in target.in_oracle.column_names if it in now and it not in before]


def is_unaffected(target: Target, route: Route) -> bool:
    """Tell whether the route differs from the target's only in patterns that affect none of the table's columns."""
    if not (both := _before_and_now(target, route)):
        return False
    before, now = both
    return before == now and ("hash" not in now.values() or route.hash_fingerprint == target.route.hash_fingerprint)


def _before_and_now(target: Target, route: Route) -> tuple[dict[str, Way], dict[str, Way]] | None:
    """Return what the target's route and this one hide, if both are valid and they differ only in patterns."""
    by_patterns = {it: getattr(route, it) for it in ("inherited", "unmasked", "hash_fingerprint")}
    with suppress(TableError):
        if route == target.route.model_copy(update=by_patterns):
            return hidden_columns(target.route, target.in_oracle), hidden_columns(route, target.in_oracle)
    return None


def _by_patterns(route: Route, column: Column) -> Way | None:
    """Return the strongest hiding that a pattern gives the column. Names match in any letter case."""
    names = {it.casefold() for it in (column.name, column.known_as) if it}
    ways: list[Way] = [mask for it in route.inherited for name, mask in it.masks if name.casefold() in names]
    if any(name.casefold() in names for it in route.inherited for name in it.exclude_columns):
        ways.append("exclude")
    return max(ways, key=_WEAKEST_FIRST.index, default=None)


def _reveals(column: Column, table: Table, hidden: dict[str, Way]) -> bool:
    inputs = column.computed_from or ()
    return any(it.name in hidden and (it.name in inputs or it.known_as in inputs) for it in table.columns if inputs)


def _those_that_exist(route: Route, table: Table, names: tuple[str, ...]) -> list[Column]:
    found = []
    for typed in names:
        with suppress(TableError):
            found += namesakes(route, table, typed, "include_columns")[:1]
    return found
