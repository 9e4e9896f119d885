"""SummingMergeTree and AggregatingMergeTree, with one row for each group.

The stage is kept, with only the columns that the groups need. `apply` adds a batch's rows to their groups, subtracts
the stage's rows that they replace, and then updates the stage. After a crash, the leftover batch table tells which
groups may be wrong, and `recover` recomputes those from the stage.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from redoline.core.column_names import find_columns
from redoline.core.config.sections import TableEntry
from redoline.core.errors import TableError
from redoline.core.number_types import digits_of
from redoline.core.route import Route
from redoline.core.table import FLOATS, Column, Kind, Table
from redoline.core.target import Cutoff, Target
from redoline.destinations.clickhouse.client import TableRef, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.expressions import later_than
from redoline.destinations.clickhouse.types import bare, column_type, nullable
from redoline.destinations.clickhouse.versions import DELETED, VERSION, VERSION_COLUMNS, among

ROWS = "_rows"
# The view's name for `_rows`.
COUNT = "count"
# Set while a group's least or greatest value may have gone.
STALE = "_stale"
# Rows that are aggregated come from the batch, from the stage's replaced rows, or from the table.
_ADDED, _REMOVED, _FOUND = "__side = 1", "__side = -1", "__side = 0"
_ALL_ROWS = ("*", "true")


@dataclass(frozen=True)
class Measure:
    """A column of the rollup."""

    name: str
    type: str
    # What one source row contributes.
    of_row: str
    function: str = "sum"
    is_float: bool = False
    # The measure that counts this one's values. While that count is 0, this one is NULL.
    counted_by: str = ROWS
    is_shown: bool = True

    @property
    def adds_up(self) -> bool:
        """Tell whether a row can be subtracted exactly. Other measures are overwritten instead."""
        return self.function == "sum" and not self.is_float

    @property
    def stored(self) -> str:
        return quote(self.name) if self.adds_up else self.shown

    @property
    def shown(self) -> str:
        return f"if({quote(self.counted_by)} = 0, NULL, {quote(self.name)})"

    def of(self, value: str, rows: str) -> str:
        """Aggregate as Oracle does, for which NaN is the greatest number."""
        if self.is_float and self.function == "max":
            return f"ifNull(anyIf({value}, {rows} AND isNaN({value})), maxIf({value}, {rows}))"
        if self.is_float and self.function == "min":
            return f"ifNull(minIf({value}, {rows} AND NOT isNaN({value})), anyIf({value}, {rows}))"
        return f"{self.function}If({value}, {rows})"

    def may_be_stale(self, value: str) -> str:
        if self.is_float:  # subtracting a float leaves a rounding error
            return "1"
        reaches = "<=" if self.function == "min" else ">="
        added, removed, found = (self.of(value, rows) for rows in (_ADDED, _REMOVED, _FOUND))
        return f"(ifNull({removed} {reaches} {found}, 0) AND NOT ifNull({added} {reaches} {removed}, 0))"


class Rollup(Engine):
    """Maintains aggregates by group, from a kept stage of the source's rows."""

    keeps_stage = True

    @classmethod
    def check_options(cls, entry: TableEntry) -> None:
        measures = [option for option in cls.options if option != "group_by"]
        if not entry.group_by or not any(getattr(entry, option) for option in measures):
            raise ValueError(f"engine {entry.engine} needs `group_by`, and `{'` or `'.join(measures)}`")

    @classmethod
    def kept_columns(cls, route: Route, source: Table) -> tuple[str, ...]:
        measured = [it.name for option in cls.options for it in _columns_of(route, source, option)]
        return tuple(dict.fromkeys([*source.key, *measured]))

    @classmethod
    def layout_columns(cls, route: Route, source: Table) -> Sequence[Column]:
        return find_columns(route, source.columns, "group_by")

    @classmethod
    def sorting_columns(cls, route: Route, source: Table, partitioning: list[str], expiring: list[str]) -> list[str]:
        return [it.name for it in cls.layout_columns(route, source)]

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        return [*VERSION_COLUMNS, STALE, "__side", *(f"__{at}" for at in range(len(_measures(target))))]

    @classmethod
    def made_columns(cls, target: Target) -> Iterable[str]:
        counted = [COUNT] if _counts_rows(target.route) else []
        return [*map(target.name_of, target.order_by), *(it.name for it in _measures(target)), *counted]

    def stage_definition(self) -> Definition:
        """Exact sums look rows up by key, so the key leads the sorting. Other measures read whole groups."""
        expiry = self.target.expiry
        definition = replace(super().stage_definition(), ttl_sql=self._due_time(expiry) if expiry else None)
        if self._can_go_stale:
            return definition
        return replace(definition, order_by=list(dict.fromkeys([*self._key, *definition.order_by])))

    def batch_definition(self) -> Definition:
        return replace(self.stage_definition(), ttl_sql=None)

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        sources = [self._rows_of(batch, 1), self._replaced_by(batch, stage)]
        if self._can_go_stale:
            sources.append(self._found_in(table, among(self._groups, batch.sql)))
        values, stale = {}, ["0"]
        for number, it in enumerate(self._measures):
            value = f"__{number}"
            if it.adds_up:
                values[it.name] = f"{it.of(value, _ADDED)} - {it.of(value, _REMOVED)}"
            else:
                values[it.name] = "NULL" if it.is_float else it.of(value, f"NOT ({_REMOVED})")
                stale.append(it.may_be_stale(value))
        self._write_groups(table, values, " OR ".join(stale), sources)

        # These rows get the highest version and the later insert wins, so the stage matches the groups in a replay too.
        columns = [*self._stored_names, DELETED]
        last = f"SELECT {quoted(columns)}, bitNot(toUInt128(0)) FROM {batch.sql} FINAL"
        self._insert_select(stage, [*columns, VERSION], last)

        stale_groups = f"(SELECT * FROM {table.sql} FINAL WHERE {STALE} AND {among(self._groups, batch.sql)})"
        if self._can_go_stale and self.client.rows(f"SELECT 1 FROM {stale_groups} LIMIT 1"):
            self._sum_afresh(table, stage, among(self._groups, stale_groups))

    def recover(self, batch: TableRef, stage: TableRef) -> None:
        self._sum_afresh(self.live, stage, among(self._groups, batch.sql))

    def fill(self, build: Build) -> None:
        self._sum_afresh(build.table, build.stage, "1")

    def after_repair(self, stage: TableRef) -> None:
        self._sum_afresh(self.live, stage, "1")

    def wrong_groups(self, table: TableRef, stage: TableRef, condition: str) -> int:
        """Sums of floats are not compared, because they depend on the order of addition."""
        sides = [
            [f"toString(tuple({it.of(f'__{number}', rows)}))" for rows in (_ADDED, _FOUND)]
            for number, it in enumerate(self._measures)
            if not (it.is_float and it.function == "sum")
        ]
        both = f"{self._rows_of(stage, 1)} AND {condition} UNION ALL {self._found_in(table, condition)}"
        wrong = f"SELECT 1 FROM ({both}) GROUP BY {self._group_names} HAVING {' OR '.join(map(' != '.join, sides))}"
        return self.client.total(f"SELECT count() FROM ({wrong})")

    def current(self, table: TableRef) -> str:
        columns = (f"CAST({value} AS {kind}) AS {quote(name)}" for name, (value, kind) in self._shown().items())
        return f"SELECT {', '.join(columns)} FROM {table.sql} FINAL WHERE {ROWS} != 0"

    def current_columns(self) -> dict[str, str]:
        return {name: kind for name, (_, kind) in self._shown().items()}

    def count(self, table: TableRef, unexpired: Cutoff | None) -> int:
        return self.client.total(f"SELECT sum({ROWS}) FROM (SELECT * FROM {table.sql}) WHERE {later_than(unexpired)}")

    def _shown(self) -> dict[str, tuple[str, str]]:
        """Return the SQL and the type of each column of the view."""
        groups = self.layout_columns(self.target.route, self.target.source)
        shown = {it.target_name: (quote(it.target_name), column_type(it)) for it in groups}
        for it in self._measures:
            if it.is_shown:
                may_be_null = it.counted_by != ROWS
                shown[it.name] = (it.shown, nullable(it.type)) if may_be_null else (quote(it.name), bare(it.type))
        return shown | ({COUNT: (ROWS, "Int64")} if _counts_rows(self.target.route) else {})

    def _sum_afresh(self, table: TableRef, stage: TableRef, groups: str) -> None:
        values = {
            it.name: it.of(f"__{number}", _ADDED) + (f" - {it.of(f'__{number}', _FOUND)}" if it.adds_up else "")
            for number, it in enumerate(self._measures)
        }
        sources = [f"{self._rows_of(stage, 1)} AND {groups}", self._found_in(table, groups)]
        self._write_groups(table, values, "0", sources)

    def _write_groups(self, table: TableRef, values: dict[str, str], stale: str, sources: list[str]) -> None:
        values = {it.target_name: quote(it.target_name) for it in self._groups} | values
        if self._can_go_stale:
            values[STALE] = stale
        self._insert_values(table, values, f"({' UNION ALL '.join(sources)}) GROUP BY {self._group_names}")

    def _rows_of(self, versioned: TableRef, side: int) -> str:
        return self._live_in(versioned, self._for_union(side, [it.of_row for it in self._measures]))

    def _replaced_by(self, batch: TableRef, stage: TableRef) -> str:
        """Select the stage's rows that the batch replaces. The key is the cheapest test, and all versions share it."""
        has_key = among(list(map(self.target.stored.column, self.target.source.key)), batch.sql)
        return (
            f"SELECT {self._for_union(-1, [it.of_row for it in self._measures])} FROM {stage.sql} FINAL "
            f"PREWHERE {has_key} WHERE NOT {DELETED} AND {self._touched_by(batch)}"
        )

    def _found_in(self, table: TableRef, groups: str) -> str:
        values = self._for_union(0, [it.stored for it in self._measures])
        return f"SELECT {values} FROM {table.sql} FINAL WHERE {groups}"

    def _for_union(self, side: int, values: list[str]) -> str:
        typed = (
            f"CAST({value} AS {it.type}) AS __{at}"
            for at, (it, value) in enumerate(zip(self._measures, values, strict=True))
        )
        return f"{self._group_names}, toInt8({side}) AS __side, {', '.join(typed)}"

    @cached_property
    def _measures(self) -> list[Measure]:
        return _measures(self.target)

    @property
    def _can_go_stale(self) -> bool:
        return not all(it.adds_up for it in self._measures)

    @property
    def _groups(self) -> list[Column]:
        return list(map(self.target.stored.column, self.target.order_by))

    @property
    def _group_names(self) -> str:
        return quoted(it.target_name for it in self._groups)

    @property
    def _group_types(self) -> dict[str, str]:
        return {it.target_name: column_type(it) for it in self._groups}


class Summing(Rollup):
    """A rollup that has only exact sums."""

    options = ("group_by", "sum")

    @classmethod
    def kept_columns(cls, route: Route, source: Table) -> tuple[str, ...]:
        if floats := [it.name for it in _columns_of(route, source, "sum") if it.kind in FLOATS]:
            raise TableError(
                f"{source.name}: {floats[0]} is a binary float, which cannot be taken out of a sum exactly.",
                remedy="Use `engine: aggregating`, which sums such a group afresh.",
            )
        return super().kept_columns(route, source)

    def definition(self) -> Definition:
        return self._laid_out(self._group_types | {it.name: it.type for it in self._measures}, "SummingMergeTree")


class Aggregating(Rollup):
    """A rollup that can also have counts, minimums, maximums and sums of floats."""

    options = ("group_by", "sum", "count", "min", "max")
    shrinks = False

    def definition(self) -> Definition:
        columns = {
            it.name: f"SimpleAggregateFunction({'sum' if it.adds_up else 'anyLast'}, {it.type})"
            for it in self._measures
        }
        if self._can_go_stale:
            columns[STALE] = "SimpleAggregateFunction(anyLast, UInt8)"
        return self._laid_out(self._group_types | columns, "AggregatingMergeTree")


def _columns_of(route: Route, source: Table, option: str) -> list[Column]:
    if option == "count":
        route = route.model_copy(update={option: tuple(it for it in route.count if it.lower() not in _ALL_ROWS)})
    numbers = (Kind.INTEGER, Kind.DECIMAL, Kind.NUMBER, *FLOATS)
    return find_columns(route, [it for it in source.columns if option != "sum" or it.kind in numbers], option)


def _counts_rows(route: Route) -> bool:
    return any(typed.lower() in _ALL_ROWS for typed in route.count)


def _measures(target: Target) -> list[Measure]:
    measures = [Measure(ROWS, "Int64", "1", is_shown=False)]

    def add(measure: Measure) -> str:
        if measure not in measures:
            measures.append(measure)
        return measure.name

    for function in ("sum", "count", "min", "max"):
        for column in _columns_of(target.route, target.source, function):
            name, value, is_float = column.target_name, quote(column.target_name), column.kind in FLOATS
            if function == "count":
                add(Measure(f"count_{name}", "Int64", f"isNotNull({value})"))
                continue
            counted_by = ROWS
            if column.nullable:
                counted_by = add(Measure(f"_count_{name}", "Int64", f"isNotNull({value})", is_shown=False))
            if function != "sum":
                add(Measure(f"{function}_{name}", nullable(column_type(column)), value, function, is_float, counted_by))
            elif is_float:
                add(Measure(name, "Nullable(Float64)", value, function, is_float, counted_by))
            else:
                add(Measure(name, _sum_type(column), f"ifNull({value}, 0)", counted_by=counted_by))
    return measures


def _sum_type(column: Column) -> str:
    """ClickHouse's sums wrap, so leave room for ten more digits."""
    if column.kind is Kind.NUMBER:
        whole, places = digits_of(bare(column_type(column))) or (0, 0)
        return f"Decimal({38 if whole + places <= 28 else 76}, {places})"
    if column.kind is Kind.INTEGER:
        return "Int64" if column.precision <= 9 else "Decimal(38, 0)"
    return f"Decimal({38 if column.precision <= 28 else 76}, {column.scale})"
