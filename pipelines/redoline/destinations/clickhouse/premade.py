"""Adopts the layout of a table that the user made, if the engine can keep an exact copy in it."""

import re
from collections.abc import Iterator, Mapping

from redoline.core.errors import TableError
from redoline.core.number_types import NARROWEST, NUMBER_TYPES, types_of, with_types
from redoline.core.sentinels import without_default_clamping
from redoline.core.target import Target
from redoline.destinations.clickhouse import expressions
from redoline.destinations.clickhouse.client import Client, TableRef, quote
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.layout import target_for
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.types import EXACT, holds

_ENGINE = re.compile(r"(\w+)(?:\((.*?)\))?(?= [A-Z]|$)")
# How `system.tables` shows an engine with replicas: with its path in Keeper, and the replica's name.
_TEXT = r"'((?:[^'\\]|\\.)*)'"
_WITH_REPLICAS = re.compile(rf"(?:Replicated|Shared)(\w+)\({_TEXT}, {_TEXT}(?:\)|, ([^)]*)\))")

_LAYOUT = ("order_by", "partition_sql", "placed_by", "ttl")


class Premade:
    """Checks a user's own table against the config, and derives the target that matches it."""

    def __init__(self, client: Client, wanted: Target) -> None:
        self._client, self._wanted = client, wanted
        self._table: TableRef = live_table(wanted.route)
        self._kind = ENGINES[wanted.route.engine]
        ((self._engine, self._sorting, self._partitioning),) = client.rows(
            f"SELECT engine_full, sorting_key, partition_key FROM system.tables WHERE {self._table.is_it('name')}"
        )

    def conflict(self) -> str | None:
        """Return how the config conflicts with the table, if it does."""
        route, wanted = self._wanted.route, self._kind(self._client, self._wanted).definition()
        if problem := self._engine_problem(wanted.engine):
            return problem
        leading = ",".join(map(quote, wanted.order_by[: len(route.order_by)]))
        if route.order_by and not _plain(f"{self._sorting},").startswith(_plain(f"{leading},")):
            return f"it is sorted by ({self._sorting}), and not by `order_by`"
        if wanted.partition_sql and _plain(wanted.partition_sql) != _plain(self._partitioning):
            return f"it is partitioned by ({self._partitioning}), and not by `partition_by`"
        for_our_own = ("primary_key", "ttl", "settings", "codecs", "indexes", "projections")
        if given := [name for name in for_our_own if getattr(route, name)]:
            return f"the config gives `{given[0]}`, which is for a table that Redoline makes"
        return None

    def target(self) -> Target:
        if problem := self.conflict():
            raise self._unfit(problem)
        self._wanted = self._with_its_types()
        route, source = self._wanted.route, self._wanted.source
        self._require(self._column_problems(self._kind(self._client, self._wanted).definition(), names_only=True))
        ttl = re.search(r" TTL (.*?)(?: SETTINGS |$)", self._engine)
        own_keys = {"order_by": (), "partition_by": self._partitioning or None, "ttl": (ttl[1],) if ttl else ()}
        as_made = route.model_copy(update=own_keys)
        try:
            needed = target_for(as_made, source)
            if self._kind.folds_rows:
                columns = self._kind.layout_columns(route, source)
                sorting = expressions.expression(route, columns, self._sorting, "ORDER BY")[1]
            else:
                sorting = [it for it in source.columns if it.target_name in _plain(self._sorting).split(",")]
            target = target_for(as_made.model_copy(update={"order_by": tuple(it.name for it in sorting)}), source)
        except TableError as error:
            raise self._unfit(error.cause.removesuffix(".")) from None
        if self._kind.keeps_every_change and target.expiry and target.expiry.column in source.column_names:
            raise self._unfit("its TTL could drop a change before the version that the change ends")
        sorted_by = _plain(self._sorting).split(",")
        lacking = [name for name in map(needed.name_of, needed.order_by) if _plain(name) not in sorted_by]
        if lacking and self._kind.folds_rows:
            raise self._unfit(f"its ORDER BY lacks {lacking[0]}, so different rows would be merged into one")
        layout = {name: getattr(target, name) for name in _LAYOUT}
        target = self._wanted.model_copy(update=layout | {"is_premade": True})
        self._require(self._column_problems(self._kind(self._client, target).definition(), names_only=False))
        return target

    def _with_its_types(self) -> Target:
        """Give each NUMBER column the widest type that the table's column holds, which may be all that it needs."""
        have, types = self._client.columns_of(self._table), types_of(self._wanted)
        for name in types:
            fitting = (it for it in reversed(NUMBER_TYPES) if self._fits(have, name, it))
            types[name] = next(fitting, NARROWEST)
        target = with_types(self._wanted, types)
        return target if EXACT in have else without_default_clamping(target, target.source.column_names)

    def _fits(self, have: Mapping[str, str], name: str, type_name: str) -> bool:
        """A rollup or a history makes other columns from this one, whose types follow from its type."""
        wanted = self._kind(self._client, with_types(self._wanted, {name: type_name})).definition().columns
        narrowest = self._kind(self._client, with_types(self._wanted, {})).definition().columns
        return all(holds(have.get(it, ""), kind) for it, kind in wanted.items() if kind != narrowest[it])

    def _engine_problem(self, wanted: str) -> str | None:
        topology, engine = self._client.topology, found[0] if (found := _ENGINE.match(self._engine)) else "none"
        if topology.is_sharded:
            return "a table of your own cannot be spread over shards"
        if replicated := _WITH_REPLICAS.match(self._engine):
            name, path, _, arguments = replicated.groups()
            if not topology.is_replicated:
                return "it is replicated, and the config names no `target.cluster`"
            if "{uuid}" not in path:
                return "its path in Keeper lacks {uuid}, so a reload could not make another table like it"
            engine = f"{name}({arguments})" if arguments else name
        if engine != wanted:
            return f"its engine is {engine}, and `engine: {self._wanted.route.engine}` needs {wanted}"
        if topology.kind == "cluster":
            sql = f"SELECT total_replicas FROM system.replicas WHERE {self._table.is_it('table')}"
            replicas = self._client.value(sql)
            if replicas != topology.replicas[0]:
                return f"{replicas} hosts hold it, and cluster {topology.cluster} has {topology.replicas[0]}"
        return None

    def _column_problems(self, wanted: Definition, *, names_only: bool) -> Iterator[str]:
        have = self._client.columns_of(self._table)
        for name, kind in wanted.columns.items():
            if name in have:
                if not names_only and not holds(have[name], kind):
                    yield f"its column {name} is {have[name]}, which cannot hold every {kind}"
            elif twins := [it for it in have if it.casefold() == name.casefold()]:
                yield f"its column {twins[0]} differs from {name} only in case"
            elif not names_only or name in map(self._wanted.name_of, self._wanted.stored.column_names):
                yield f"its column {name} {kind} is missing"
        if not names_only:
            without_default = f"{self._table.is_it('table')} AND default_kind = ''"
            for (name,) in self._client.rows(f"SELECT name FROM system.columns WHERE {without_default}"):
                if name not in wanted.columns:
                    yield f"nothing fills its column {name}, which has no DEFAULT"

    def _require(self, problems: Iterator[str]) -> None:
        if found := list(problems):
            raise self._unfit("; ".join(found))

    def _unfit(self, problem: str) -> TableError:
        return TableError(
            f"{self._wanted.route.source} cannot be copied to the existing table {self._table}: {problem}.",
            remedy="Correct the table or the config, or let Redoline make its own: "
            f"DROP TABLE {self._table.sql}{self._client.topology.on_cluster};",
        )


def _plain(sql: str) -> str:
    return re.sub(r"^\((.*)\)$", r"\1", re.sub(r"[\s`]", "", sql))
