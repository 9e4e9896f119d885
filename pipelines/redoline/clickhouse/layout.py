"""Settles a route's `key`, `order_by` and `partition_by` against the columns that Oracle has."""

import re
from collections import Counter
from collections.abc import Sequence

from redoline.clickhouse.client import quote
from redoline.clickhouse.replacing import OWN_COLUMNS
from redoline.model.errors import TableError
from redoline.model.table import Column, Route, Table, Target

_TOKEN = re.compile(
    r"""(?P<function>[A-Za-z]\w*\s*(?=\())
      | (?P<name>[^\W\d][\w$#]*) | `(?P<ticked>[^`]+)` | "(?P<quoted>[^"]+)"
      | \d+ | '[^'\\]*' | [\s(),+%] | -(?!-) | /(?![*/]) | \*""",
    re.VERBOSE,
)


def find_column(route: Route, columns: Sequence[Column], typed: str, setting: str) -> Column:
    """Find a column by Oracle's name or ClickHouse's, in any letter case that is not ambiguous."""
    exact = [column for column in columns if typed in (column.name, column.target_name)]
    found = exact or [column for column in columns if column.name.casefold() == typed.casefold()]
    if len(found) != 1:
        raise TableError(
            f"{route.source} has {'more than one' if found else 'no'} column {typed}, which `{setting}` names.",
            remedy=f"Use one of: {', '.join(column.target_name for column in columns)}.",
        )
    return found[0]


def target_for(route: Route, source: Table) -> Target:
    names = Counter([*(column.target_name for column in source.columns), *OWN_COLUMNS])
    if clashes := [name for name, count in names.items() if count > 1]:
        raise TableError(
            f"{source.name} would have two columns named {clashes[0]} in ClickHouse.",
            remedy=f"Rename the column in Oracle, or add {source.name} to `exclude`.",
        )
    # Rows that share a sorting key collapse into one, so it must hold the whole source key.
    leading = [find_column(route, source.columns, typed, "order_by").name for typed in route.order_by]
    order_by = tuple(dict.fromkeys([*leading, *source.key]))
    partition_sql, partition_columns = _partitioning(route, source) if route.partition_by else (None, [])
    placed_by = tuple(dict.fromkeys([*order_by, *partition_columns]))
    if unsure := [name for name in placed_by if source.column(name).has_unstored_default]:
        raise TableError(
            f"{source.name}: redo may show NULL for the default of {unsure[0]}, so rows could not be found by it.",
            remedy="Leave it out of `order_by` and `partition_by`.",
        )
    return Target(route=route, source=source, order_by=order_by, partition_sql=partition_sql, placed_by=placed_by)


def _partitioning(route: Route, source: Table) -> tuple[str, list[str]]:
    """Return the expression with its columns quoted, and those columns. It can be one expression and no more."""
    text = route.partition_by or ""
    sql, columns, depth, at = "", [], 0, 0
    while at < len(text) and depth >= 0 and (token := _TOKEN.match(text, at)):
        at = token.end()
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if typed := token["name"] or token["ticked"] or token["quoted"]:
            column = find_column(route, source.columns, typed, "partition_by")
            columns.append(column.name)
            sql += quote(column.target_name)
        else:
            sql += token[0]
    if at < len(text) or depth:
        raise TableError(
            f"{route.source}: `partition_by` is not one expression of columns, functions and arithmetic: {text}",
            remedy="Write it like toYYYYMM(order_date).",
        )
    return sql, columns
