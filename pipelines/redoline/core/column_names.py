"""Finds the columns that a config names."""

from collections.abc import Sequence

from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.core.table import Column, Table


def find_column(route: Route, columns: Sequence[Column], typed: str, setting: str) -> Column:
    """Find a column by Oracle's name or ClickHouse's, in any letter case that is not ambiguous."""
    # After a rename in Oracle, a name in the config still refers to the column that it first matched.
    exact = [it for it in columns if it.known_as and it.known_as.casefold() == typed.casefold()][:1]
    exact = exact or [column for column in columns if typed in (column.name, column.target_name)]
    found = exact or [it for it in columns if typed.casefold() in (it.name.casefold(), it.target_name.casefold())]
    if len(found) != 1:
        raise TableError(
            f"{route.source} has {'more than one' if found else 'no'} column {typed} that `{setting}` can name.",
            remedy=f"Use one of: {', '.join(column.target_name for column in columns)}.",
        )
    return found[0]


def find_columns(route: Route, columns: Sequence[Column], setting: str) -> list[Column]:
    """Find the columns that one of the route's settings lists."""
    return list(dict.fromkeys(find_column(route, columns, typed, setting) for typed in getattr(route, setting)))


def namesakes(route: Route, table: Table, typed: str, setting: str) -> list[Column]:
    """Find a column, and any other that has taken its name since a rename. Naming a dropped column is no error."""
    if typed.casefold() in map(str.casefold, table.dropped):
        return [it for it in table.columns if typed.casefold() in (it.name.casefold(), (it.known_as or "").casefold())]
    found = find_column(route, table.columns, typed, setting)
    successors = (it for it in table.columns if it != found and it.name.casefold() == typed.casefold())
    return [found, *successors] if found.known_as else [found]
