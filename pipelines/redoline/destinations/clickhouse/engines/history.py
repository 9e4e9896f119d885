"""Keeps a table's history across a reload, although Oracle no longer has those rows.

The rows stay in ClickHouse. Only distinct values are fetched, to be hashed or filtered as a load's are. The results go
into lookup tables that the copying query joins, so the hash secret never reaches ClickHouse.
"""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from redoline.core.background import gathered
from redoline.core.errors import TableError
from redoline.core.hiding import Hiding
from redoline.core.numbers import canonical_number
from redoline.core.times import canonical_time
from redoline.core.values import as_text, typed
from redoline.destinations.clickhouse.client import TableRef, literal, quote
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.old_columns import BEFORE, OldColumns
from redoline.destinations.clickhouse.table_names import new_batch_table
from redoline.destinations.clickhouse.types import EXACT, bare, holds, nullable, renamed_exact

_SPILLING = (
    "join_algorithm = 'grace_hash', max_bytes_in_join = 536870912, max_bytes_before_external_group_by = 536870912"
)


class HistoryCopier:
    """Copies the history of an old table into its replacement, with today's masks and filter applied."""

    def __init__(self, engine: Engine, build: Build, old: TableRef) -> None:
        self._engine, self._client, self._build, self._old = engine, engine.client, build, old
        self.types = self._client.columns_of(old)
        self.columns = OldColumns(engine.target, self.types, build.renames, build.old_hiding)
        self._lookups: list[TableRef] = []
        # The old columns that the filter tests, or none if it need not be applied.
        self.tested = self._tested_columns()
        self._admitted = self._admitted_values() if self.tested else None

    def admits(self, prefix: str = "") -> str:
        """Return the condition for rows that meet today's filter, in the columns that have this prefix."""
        if not self._admitted:
            return "1"
        texts = [self._text(prefix + it) for it in self.tested]
        return f"({_digest(texts)} IN (SELECT __digest FROM {self._admitted.sql}))"

    def copy(self, rows: str, values: Mapping[str, str]) -> None:
        """`rows` is a query with the old table's columns. `values` gives SQL for some of the new ones.

        A column that the new table lacks, or could not hold exactly, is added to it.
        """
        new, query_id = self._build.table, self._engine.query_id
        have, sources = self._client.columns_of(new), dict(values)
        joins, exact_names = list[str](), dict[str, str]()
        for name, kind in sorted(self.types.items(), key=lambda it: it[0] == EXACT):
            if name in values or (way := self.columns.way(name)) in ("blank", "exclude"):
                continue
            value = renamed_exact(exact_names) if name == EXACT else quote(name)
            if way == "hash":
                value, kind = self._hashed(name, rows, joins), "Nullable(String)" if "Nullable(" in kind else "String"
            kept_as = self.columns.new_name(name)
            while kept_as in sources or (kept_as in have and not holds(have[kept_as], kind)):
                kept_as += "_old"
            if kept_as not in have:
                added = kind if kind.startswith(("Map(", "Array(")) else nullable(kind)
                self._client.alter(new, f"ADD COLUMN {quote(kept_as)} {added}", query_id=query_id)
            sources[kept_as] = value
            if not way:
                exact_names[name] = kept_as
        select = f"SELECT {', '.join(sources.values())} FROM ({rows}) AS __old {' '.join(joins)} SETTINGS {_SPILLING}"
        self._client.insert_select(new, sources, select, query_id=query_id)
        for table in self._lookups:
            self._client.drop(table, at_once=True)

    def _hashed(self, name: str, rows: str, joins: list[str]) -> str:
        """Return SQL for the column's hashes, and add the join that it needs."""
        text, hasher = self._text(name), self._build.redactor.hasher
        assert hasher, "a route with a hashed column is made only with a secret"
        # An earlier release's reload may have left clear values among the hashes.
        is_clear = f"isNotNull({text})" if self.columns.was_shown(name) else f"NOT match({text}, '^[0-9a-f]{{32}}$')"

        def hashes(values: pa.RecordBatch) -> pa.RecordBatch:
            hashed = hasher(_as_hashed(self.types[name], values.column(1)))
            return pa.record_batch({"__digest": values.column(0), "__hash": hashed})

        table, alias = self._lookup([text], f"({rows}) WHERE {is_clear}", hashes), f"__{len(joins)}"
        found = f"SELECT __digest AS {alias}_digest, __hash AS {alias}_hash FROM {table.sql}"
        joins.append(f"ANY LEFT JOIN ({found}) AS {alias} ON {_digest([text])} = {alias}_digest")
        return f"if({is_clear}, {alias}_hash, {text})"

    def _tested_columns(self) -> list[str]:
        was, tested = self._build.old_hiding, self._build.redactor.tested
        if was and was.filter == Hiding.of(self._engine.target).filter:
            return []
        names = [self.columns.holding(it) for it in tested]
        if was and None in names:
            raise self._untestable(tested[names.index(None)].name)
        return list(filter(None, names)) if all(names) else []

    def _admitted_values(self) -> TableRef:
        redactor, table = self._build.redactor, self._engine.target.in_oracle

        def admitted(values: pa.RecordBatch) -> pa.RecordBatch:
            columns = {}
            for column, texts in zip(redactor.tested, values.columns[1:], strict=True):
                try:
                    columns[column.name] = typed(table, as_text(column), texts.cast(pa.string()))
                except TableError:
                    raise self._untestable(column.name) from None
            passes = redactor.test(pa.record_batch(columns))
            return pa.record_batch({"__digest": values.column(0)}).filter(passes)

        # A row's values before a change are those after an earlier one, unless the history begins with that change.
        sides = [side for side in ("", BEFORE) if all(side + it in self.types for it in self.tested)]
        images = " UNION ALL ".join(
            f"SELECT {', '.join(f'{self._text(side + it)} AS __{at}' for at, it in enumerate(self.tested))} "
            f"FROM {self._old.sql}"
            for side in sides
        )
        return self._lookup([f"__{at}" for at in range(len(self.tested))], f"({images})", admitted)

    def _untestable(self, column: str) -> TableError:
        old, on_cluster = self._old, self._client.topology.on_cluster
        return TableError(
            f"{self._engine.target.route.source}: the history in {old} does not hold {column} as Oracle has it, so "
            "the new `filter` cannot be applied to it.",
            remedy="Put the earlier filter back, or give that history up with: "
            f"DROP TABLE {old.sql}{on_cluster}; Then run `redoline reload` for this table.",
        )

    def _lookup(self, texts: Sequence[str], source: str, work: Callable[[pa.RecordBatch], pa.RecordBatch]) -> TableRef:
        """Apply `work` to the distinct values, each with its digest first, and return a table of the results."""
        table = new_batch_table(self._engine.target.route, self._build.load_id, "keys")
        self._client.create(table, Definition({"__digest": "FixedString(16)", "__hash": "String"}, "MergeTree", []))
        self._lookups.append(table)
        values = ", ".join(f"any({it})" for it in texts)
        distinct = f"SELECT {_digest(texts)} AS __digest, {values} FROM {source} GROUP BY __digest SETTINGS {_SPILLING}"
        for batches in gathered(self._client.batches(distinct), lambda it: it.nbytes):
            self._client.insert(table, list(map(work, batches)))
        return table

    def _text(self, name: str) -> str:
        text = f"toString({quote(name)})"
        return f"ifNull(nullIf({EXACT}[{literal(name)}], ''), {text})" if EXACT in self.types else text


def _digest(texts: Sequence[str]) -> str:
    return f"sipHash128(toString(tuple({', '.join(texts)})))"


def _as_hashed(kind: str, texts: pa.Array) -> pa.Array:
    """Format ClickHouse's text for a value as a load does before hashing it."""
    if (kind := bare(kind)).startswith(("Int", "UInt", "Decimal")):
        return canonical_number(texts.cast(pa.string()))
    if kind.startswith("DateTime"):
        return canonical_time(texts.cast(pa.string()))
    return texts.cast(pa.string()).cast(kind.lower()).cast(pa.string()) if kind.startswith("Float") else texts
