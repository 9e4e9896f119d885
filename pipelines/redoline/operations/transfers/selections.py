"""Finds what a name stands for in ClickHouse, without asking Oracle."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from redoline.core.config.export import ReadOptions, Selection
from redoline.core.config.sections import Config
from redoline.core.config.target import TargetConfig
from redoline.core.errors import ConfigError
from redoline.core.names import NamePattern
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.reading.catalog import TableInfo, copies, look_up
from redoline.destinations.clickhouse.reading.host import Host, answering_hosts
from redoline.destinations.clickhouse.reading.reading import Reading
from redoline.destinations.clickhouse.reading.sources import query_source, table_source
from redoline.destinations.clickhouse.sql import NAME, unquoted
from redoline.destinations.clickhouse.table_names import live_table
from redoline.discovery.matching import routes_meant

_ROLLUPS = ("summing", "aggregating")


@dataclass(frozen=True)
class Found:
    """A selection with the one table that it reads, unless it is a query."""

    selection: Selection
    table: TableInfo | None = None

    @property
    def name(self) -> str:
        return self.selection.name or (self.table.ref.name if self.table else "query")


@dataclass(frozen=True)
class Finder:
    """Resolves an export's table names in ClickHouse, and opens the tables for reading."""

    target: TargetConfig
    options: ReadOptions
    config: Config | None = None
    # The config's routes. Where they are not known, the marks on ClickHouse's tables stand in for them.
    routes: Sequence[Route] = ()
    container: str | None = None

    def find(self, selections: Sequence[Selection]) -> list[Found]:
        host = answering_hosts(self.target, self.options)[0]
        return [
            Found(it, table) for it in selections for table in (self._tables(host, it.table) if it.table else [None])
        ]

    def open(self, found: Found) -> Reading:
        hosts, selection = answering_hosts(self.target, self.options), found.selection
        if found.table:
            source = table_source(hosts[0], found.table, selection.filter, selection.partitions)
        else:
            source = query_source(hosts[0], selection.query or "", selection.filter)
        return Reading(hosts, source, self.options, selection.binary or ())

    def _tables(self, host: Host, typed: str) -> Sequence[TableInfo]:
        routes = self.routes or self._marked_routes(host)
        if all(typed != str(it.source) for it in routes):
            for place in self._places(typed):
                if table := look_up(host, place):
                    return [table]
        tables = []
        for route in routes_read(routes, typed, self.container):
            if not (table := look_up(host, live_table(route))) or not table.metadata:
                raise ConfigError(f"{route.source} is not loaded yet.", remedy="Run `redoline sync` first.")
            tables.append(table)
        if not tables:
            raise ConfigError(
                f"ClickHouse has no table {typed}, and no copy of an Oracle table of that name.",
                remedy="`redoline status` lists the copies. Name any other table like database.table.",
            )
        return tables

    def _places(self, typed: str) -> list[TableRef]:
        if found := re.fullmatch(rf"(?:({NAME})\.)?({NAME})", typed):
            places = [TableRef(unquoted(found[1]) if found[1] else self.target.database, unquoted(found[2]))]
        else:
            places = [TableRef(*typed.split(".", 1))] if "." in typed else []
        return [*places, TableRef(self.target.database, typed)]

    def _marked_routes(self, host: Host) -> list[Route]:
        # Another config may use the same server and name, with other databases.
        targets = [it.target or "" for it in self.config.tables] if self.config else []
        templates = [self.target.database, *(it.split(".")[0] for it in targets if "." in it)]
        databases = "|".join(".+".join(map(re.escape, re.split(r"\{\w+\}", it))) for it in templates)
        return [
            Route(
                source=NamePattern.parse(it.metadata.source).in_sql,
                database=it.ref.database,
                name=it.ref.name,
                engine=next((name for name in _ROLLUPS if name in it.engine.lower()), "replacing"),
            )
            for it in copies(host)
            if it.metadata
            and (not self.config or it.metadata.pipeline == self.config.name)
            and re.fullmatch(databases, it.ref.database)
        ]


def routes_like(routes: Sequence[Route], typed: str, container: str | None) -> list[Route]:
    with suppress(ConfigError):
        return routes_meant(routes, typed, container)
    return []


def routes_read(routes: Sequence[Route], typed: str, container: str | None) -> list[Route]:
    """Return one route for each Oracle table that the name stands for: its copy, rather than a rollup of it."""
    named, chosen = routes_meant(routes, typed, container), []
    for source in dict.fromkeys(it.source for it in named):
        own = [it for it in named if it.source == source]
        first, *others = [it for it in own if it.engine not in _ROLLUPS] or own
        if others:
            raise ConfigError(f"{source} has several targets.", remedy=f"Name one: {', '.join(map(str, own))}.")
        chosen.append(first)
    return chosen


def routes_in(sql: str, routes: Sequence[Route], suffixes: Sequence[str]) -> list[Route]:
    """Return those whose names, with one of the suffixes, stand in a query where a table's would."""
    text, suffix = re.sub(r'[`"]', "", sql), "|".join(suffixes)
    return [
        it
        for it in routes
        if re.search(rf"\b(?i:FROM|JOIN|IN)\s+({re.escape(it.database)}\.)?{re.escape(it.name)}({suffix})\b", text)
    ]
