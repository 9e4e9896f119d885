"""Turns a table or a query into a SELECT that further conditions can be added to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.client import TableRef, literal, quote
from redoline.destinations.clickhouse.reading.catalog import CURRENT, TableInfo, look_up
from redoline.destinations.clickhouse.reading.host import Host
from redoline.destinations.clickhouse.reading.partitions import in_partitions
from redoline.destinations.clickhouse.reading.sql_text import normalized
from redoline.destinations.clickhouse.sql import NAME, masked, unquoted
from redoline.destinations.clickhouse.types import EXACT

_OF_ONE_TABLE = re.compile(
    rf"(?P<select>SELECT .+ FROM (?P<from>(?:(?P<database>{NAME})\.)?(?P<table>{NAME}))(?: AS (?P<alias>{NAME}))?"
    r"(?P<final> FINAL)?)(?: WHERE (?P<where>.+))?"
)
# Clauses that may follow WHERE, and functions whose value depends on the other rows.
_SPANS_ROWS = re.compile(
    r"\b(SELECT .*\bSELECT|DISTINCT|JOIN|GROUP BY|HAVING|ORDER BY|LIMIT|OFFSET|OVER|QUALIFY|WINDOW|SETTINGS)\b"
    r"|\b(rowNumberIn|running|neighbor|blockNumber|blockSize)\w*\("
)
# These engines forward to other tables, whose engines are not known here.
_FRONTS = ("Distributed", "Merge", "Buffer", "MaterializedView", "Alias")


@dataclass(frozen=True)
class Source:
    """A SELECT to read, with what is known about how it can be split."""

    # The statement up to its WHERE.
    select: str
    conditions: tuple[str, ...] = ()
    # A condition on the result's columns.
    result_filter: str | None = None
    # The table that holds the rows, if there is just one, and the name that qualifies its columns.
    table: TableInfo | None = None
    qualifier: str = ""
    # Whether each part of that table can be read by itself.
    has_plain_parts: bool = False
    settings: Mapping[str, object] = field(default_factory=dict)

    def sql(self, *conditions: str) -> str:
        where = " AND ".join(f"({it})" for it in (*self.conditions, *conditions))
        rows = f"{self.select} WHERE {where}" if where else self.select
        return f"SELECT * FROM ({rows}) WHERE ({self.result_filter})" if self.result_filter else rows


def table_source(host: Host, table: TableInfo, filter_sql: str | None, partitions: Sequence[str]) -> Source:
    table, view = _behind_view(host, table)
    ref, is_final = view or table.ref, table.folds_rows and not view
    source = Source(
        f"SELECT * FROM {ref.sql}{' FINAL' * is_final}",
        table=table,
        qualifier=ref.sql,
        has_plain_parts=not view and not is_final,
        settings=host.required({"final": 1}) if table.engine in _FRONTS else {},
    )
    conditions = [_condition(host, filter_sql)] if filter_sql else []
    if partitions:
        conditions.append(in_partitions(host, table, partitions, is_copy=view is not None))
    source = replace(source, conditions=tuple(conditions))
    if not view or not host.client.is_granted(f"SELECT ON {table.ref.sql}"):
        return source
    # ClickHouse may keep conditions out of a view that reads with its definer's rights, but not out of its query.
    ((query,),) = host.rows(f"SELECT as_select FROM system.tables WHERE {view.is_it('name')}")
    return _with_exact_texts(host, source, table, view, query) or _of_query(source, query, view)


def _of_query(source: Source, query: str, view: TableRef) -> Source:
    return replace(source, select=f"SELECT * FROM ({query}) AS {quote(view.name)}", qualifier=quote(view.name))


def _with_exact_texts(host: Host, source: Source, table: TableInfo, view: TableRef, query: str) -> Source | None:
    """Return the view's rows with `_exact`, which the view leaves out, if one of them was rounded or clamped."""
    if not host.rows(f"SELECT 1 FROM system.columns WHERE {table.ref.is_it('table')} AND name = {literal(EXACT)}"):
        return None
    # The view chooses its columns from a subquery that has them all.
    if not (found := re.search(r"(?<!\*) FROM \(", masked(query))):
        return None
    wider = _of_query(source, f"{query[: found.start()]}, {EXACT}{query[found.start() :]}", view)
    is_any = f"SELECT 1 FROM ({wider.sql(f'notEmpty({EXACT})')}) LIMIT 1"
    return wider if host.rows(is_any, source.settings) else None


def query_source(host: Host, query: str, filter_sql: str | None) -> Source:
    sql = normalized(host, query)
    text = masked(sql)
    if not re.match(r"\(*(SELECT|WITH) ", text) or re.search(r" INTO OUTFILE '| FORMAT \w+( SETTINGS .*)?$", text):
        raise ConfigError(
            "The query is not a plain SELECT.", remedy="Give one SELECT, without FORMAT and INTO OUTFILE."
        )
    if clause := re.search(r" SETTINGS (\w+) =", text):  # in a subquery, what the user may not set is ignored
        host.required({clause[1]: None})
    whole = Source(sql, result_filter=_condition(host, filter_sql) if filter_sql else None)
    found = _OF_ONE_TABLE.fullmatch(text)
    if not found or _SPANS_ROWS.search(f"{text} {masked(whole.result_filter or '')}"):
        return whole
    part = {name: sql[slice(*found.span(name))] for name, value in found.groupdict().items() if value}
    database = unquoted(part["database"]) if "database" in part else host.rows("SELECT currentDatabase()")[0][0]
    if not (named := look_up(host, TableRef(database, unquoted(part["table"])))):
        return whole
    table, view = _behind_view(host, named) if named.engine == "View" else (named, None)
    return replace(
        whole,
        select=part["select"],
        conditions=(part["where"],) if "where" in part else (),
        table=table,
        qualifier=part.get("alias", part["from"]),
        has_plain_parts=not view and "final" not in part,
    )


def _behind_view(host: Host, named: TableInfo) -> tuple[TableInfo, TableRef | None]:
    """Return the table that holds the rows and, if it is one of Redoline's copies, the view of its current state."""
    database, name = named.ref
    if not named.metadata or named.cluster:
        return named, None
    if named.engine == "View":
        table = look_up(host, TableRef(database, name.removesuffix(CURRENT))) if name.endswith(CURRENT) else None
        return (table, named.ref) if table else (named, None)
    if look_up(host, named.current_view):
        return named, named.current_view
    if name.endswith("_exceptions"):
        return named, None
    raise ConfigError(
        f"{named.ref} is one of Redoline's tables, but has no view {name}{CURRENT} to tell its live rows.",
        remedy="Run `redoline sync`, or `redoline reload` for it if the view was dropped.",
    )


def _condition(host: Host, filter_sql: str) -> str:
    return normalized(host, f"SELECT {filter_sql}").removeprefix("SELECT ")
