"""Resolves a route's layout options against the columns that Oracle has."""

from collections import Counter
from collections.abc import Iterable

from redoline.core.column_names import find_column, find_columns
from redoline.core.errors import TableError
from redoline.core.route import Route
from redoline.core.table import Table
from redoline.core.target import Target
from redoline.destinations.clickhouse import expressions
from redoline.destinations.clickhouse.clauses import Clauses
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.types import EXACT


def target_for(route: Route, source: Table) -> Target:
    engine = ENGINES[route.engine]
    usable = engine.layout_columns(route, source)
    primary_key = [it.name for it in find_columns(route, usable, "primary_key")]
    leading = [it.name for it in find_columns(route, usable, "order_by")] or primary_key
    partition_sql, partitioning = expressions.expression(route, usable, route.partition_by or "", "partition_by")
    partition_columns = [it.name for it in partitioning]
    ttl = expressions.ttl_rules(route, usable)
    expiring = [rule.column for rule in ttl if not rule.action]

    order_by = (*leading, *engine.sorting_columns(route, source, partition_columns, expiring))
    order_by = tuple(dict.fromkeys(order_by))
    if list(order_by[: len(primary_key)]) != primary_key:
        raise TableError(f"{source.name}: `order_by` must begin with `primary_key`.", remedy="Correct one of them.")
    placing = dict.fromkeys([*order_by, *source.key, *partition_columns, *expiring])
    placed_by = tuple(name for name in placing if name in source.column_names)
    if large := [name for name in placed_by if source.column(name).is_lob]:
        raise TableError(
            f"{source.name}: {large[0]} is a LOB, so rows could not be found by it.",
            remedy="Leave it out of `order_by`, `partition_by`, `ttl` and `group_by`.",
        )
    all_columns = list(dict.fromkeys([*source.columns, *usable]))
    target = Target(
        route=route,
        source=source,
        kept=engine.kept_columns(route, source),
        order_by=order_by,
        partition_sql=partition_sql or None,
        placed_by=placed_by,
        primary_key=tuple(primary_key),
        ttl=ttl,
        codecs={
            find_column(route, all_columns, typed, "codecs").target_name: expressions.codecs(route, text)
            for typed, text in route.codecs
            if typed.casefold() not in map(str.casefold, source.dropped)
        },
    )
    names = [*(column.target_name for column in target.stored.columns), EXACT, *engine.own_columns(target)]
    _require_distinct(source, names)
    _require_distinct(source, made := list(engine.made_columns(target)))
    if taken := [name for name, _ in route.computed if name in (*names, *made)]:
        raise TableError(
            f"{source.name} has a column {taken[0]} already, so `computed` cannot add one.",
            remedy="Give the computed column another name.",
        )
    clauses = Clauses(target, [*engine.own_columns(target), *made])
    indexes = clauses.indexes(engine.whole_columns(target))
    return target.but(computed=clauses.computed(), indexes=indexes, projections=clauses.projections())


def _require_distinct(source: Table, names: Iterable[str]) -> None:
    if clashes := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(
            f"{source.name} would have two columns named {clashes[0]} in ClickHouse.",
            remedy="Give one of them another `name` under `columns`.",
        )
