"""Finds the keys for which a copy's rows are not those that were fetched from Oracle."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from redoline.core.background import gathered
from redoline.core.table import Column, Kind
from redoline.core.target import Target
from redoline.core.verdict import MOST_EXAMPLES, Difference, Found
from redoline.destinations.clickhouse.client import Client, TableRef, literal, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import differences_table, fetched_table, recent_keys_table
from redoline.destinations.clickhouse.types import EXACT, column_types, needs_exact, storable


class Differences:
    """Collects the keys that differ in a table, from which the writer can repair them."""

    def __init__(self, client: Client, target: Target) -> None:
        self._client, self._target = client, target
        self._table, self._fetched = differences_table(target.route), fetched_table(target.route)
        self._key = quoted(it.target_name for it in target.identity)
        self._is_begun = self.has_fetched_a_key_twice = False

    def add(self, columns: Sequence[Column], fetched: Iterable[pa.RecordBatch], copied: str, among: str) -> int:
        """Compare these columns of Oracle's rows with the query's rows that meet `among`. Return the number fetched."""
        # Oracle may have a number that the copy's type cannot hold. Keys keep their types, because IN would cut one.
        widest = [it for it in columns if it.kind is Kind.NUMBER and it not in self._target.identity]
        as_fetched = tuple(it.but(clickhouse_type=None) if it in widest else it for it in columns)
        client, table, count = self._client, self._target.stored.but(columns=as_fetched), 0
        self._begin()
        # The other columns take the copy's own types, which may be wider than ours.
        types, cast = column_types(table), {it.target_name for it in widest}
        values = (f"CAST({quote(it)} AS {types[it]}) AS {quote(it)}" if it in cast else quote(it) for it in types)
        client.create_empty(self._fetched, f"SELECT {', '.join(values)} FROM ({copied})")
        shard_key = ENGINES[self._target.route.engine].shard_key(self._target)
        for batches in gathered(fetched, lambda it: it.nbytes):
            client.insert(self._fetched, [storable(table, it, client.years) for it in batches], shard_key)
            count += sum(map(len, batches))
        # Distinct keys are compared with the rows fetched, and not those stored, because an insert can arrive twice.
        self.has_fetched_a_key_twice |= count > client.total(f"SELECT uniqExact({self._key}) FROM {self._fetched.sql}")

        copied = f"SELECT {quoted(column_types(table))} FROM (SELECT * FROM ({copied}) WHERE {among})"
        digests = ", ".join(_digest(it, has_exact=needs_exact(table)) for it in columns)
        names = ", ".join(literal(it.target_name) for it in columns)
        both = f"SELECT *, 0 AS __is_copy FROM {self._fetched.sql} UNION ALL SELECT *, 1 FROM ({copied})"
        self._note(
            f"SELECT {self._key}, multiIf(sum(__is_copy) = 0, 'missing', min(__is_copy) OR sum(__is_copy) > 1, "
            f"'extra', 'changed') AS __kind, arrayFilter((__name, __low, __high) -> __low != __high, [{names}], "
            "minForEach(__digests), maxForEach(__digests)) AS __columns "
            f"FROM (SELECT {self._key}, __is_copy, [{digests}] AS __digests FROM ({both})) GROUP BY {self._key} "
            "HAVING __kind != 'changed' OR notEmpty(__columns)"
        )
        return count

    def add_extra(self, keys: str) -> None:
        """Note a query's keys as extra, unless they are known to differ."""
        self._begin()
        self._note(f"SELECT {self._key}, 'extra', [] FROM ({keys}) WHERE NOT ({self.differs})")

    @property
    def is_fetched(self) -> str:
        """The condition that a row has the key of one that the latest `add` fetched."""
        return f"({self._key}) IN (SELECT {self._key} FROM {self._fetched.sql})"

    @property
    def differs(self) -> str:
        return f"({self._key}) IN (SELECT {self._key} FROM {self._table.sql})"

    def found(self) -> Found:
        if not self._is_begun:
            return Found()
        key = self._target.identity
        counts: dict[str, Any] = {}
        for kind, count in self._client.rows(f"SELECT __kind, count() FROM {self._table.sql} GROUP BY __kind"):
            counts[kind] = counts.get(kind, 0) + count
        values = (f"{'hex' if it.kind is Kind.BINARY else 'toString'}({quote(it.target_name)})" for it in key)
        examples = self._client.rows(
            f"SELECT __kind, __columns, {', '.join(f'toValidUTF8({it})' for it in values)} FROM {self._table.sql} "
            f"ORDER BY {self._key} LIMIT {MOST_EXAMPLES}"
        )
        differences = tuple(
            Difference(kind=kind, key=dict(zip((it.target_name for it in key), row, strict=True)), columns=columns)
            for kind, columns, *row in examples[:MOST_EXAMPLES]
        )
        return Found(**counts, examples=differences)

    def _begin(self) -> None:
        if not self._is_begun:
            _create(self._client, self._table, self._target, {"__kind": "String", "__columns": "Array(String)"})
            self._is_begun = True

    def _note(self, select: str) -> None:
        columns = [*(it.target_name for it in self._target.identity), "__kind", "__columns"]
        self._client.insert_select(self._table, columns, select, query_id=self._table.name)


def list_recent_keys(engine: Engine, load_id: str, most: int) -> TableRef:
    """Copy the most recently written keys into a table, so that they stay fixed during a comparison."""
    client, target = engine.client, engine.target
    table, key = recent_keys_table(target.route), [it.target_name for it in target.identity]
    _create(client, table, target, {})
    source = engine.stage_of(target.route, load_id) if engine.keeps_stage else engine.live
    per_shard = math.ceil(most / len(client.topology.weights))
    latest = f"SELECT {quoted(key)} FROM {source.sql} ORDER BY {engine.recency} DESC LIMIT {per_shard}"
    client.insert_select(table, key, f"SELECT DISTINCT * FROM ({latest})", query_id=table.name)
    return table


def _create(client: Client, table: TableRef, target: Target, more_columns: dict[str, str]) -> None:
    key = column_types(target.stored.model_copy(update={"columns": tuple(target.identity)}))
    client.create_afresh(table, client.definition_sql(Definition(key | more_columns, "MergeTree", [])))


def _digest(column: Column, *, has_exact: bool) -> str:
    name = quote(column.target_name)
    exact = f", {EXACT}[{literal(column.target_name)}]" if has_exact else ""
    return f"sipHash64(isNull({name}), ifNull(toString({name}), ''){exact})"
