"""Reads a target's rows by key, as the values that were written."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from redoline.core.background import gathered
from redoline.core.changes import Ints
from redoline.core.table import TIMES, Column, Kind
from redoline.core.values import arrow_type, typed
from redoline.destinations.clickhouse.client import TableRef, literal, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import new_batch_table
from redoline.destinations.clickhouse.types import EXACT, column_types, needs_exact, storable, value_sql

_NUMBER = "__key_number"


class Readback:
    """Looks rows up in the stage or the live table. A history is read as of the given SCN."""

    def __init__(self, engine: Engine, load_id: str, table: TableRef, scn: int) -> None:
        self._engine, self._load_id, self._scn = engine, load_id, scn
        self._table = engine.stage_of(engine.target.route, load_id) if engine.keeps_stage else table

    def rows(self, keys: pa.RecordBatch, names: Sequence[str]) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        """Yield the rows with these keys, and each row's index in `keys`. After a crash a key may have several."""
        if not len(keys):
            return
        with self._table_of([keys]) as wanted:
            found = self.query(f"({self._key}) IN (SELECT {self._key} FROM {wanted.sql})")
            numbered = f"SELECT {self._key}, {_NUMBER} FROM {wanted.sql} FINAL"
            joined = f"({found}) AS found INNER JOIN ({numbered}) AS wanted USING ({self._key})"
            for batch in self.read(joined, names, _NUMBER):
                yield batch[_NUMBER].to_numpy(), batch.drop_columns(_NUMBER)

    def keys_other_than(self, keys: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the keys that the target has beyond these, or has twice."""
        with self._table_of(keys) as given:
            is_odd = f"count() > 1 OR ({self._key}) NOT IN (SELECT {self._key} FROM {given.sql})"
            exact = f", any({EXACT}) AS {EXACT}" if needs_exact(self._engine.target.stored) else ""
            odd = f"(SELECT {self._key}{exact} FROM ({self.query()}) GROUP BY {self._key} HAVING {is_odd})"
            yield from self.read(odd, [it.name for it in self._engine.target.identity])

    def query(self, condition: str = "1") -> str:
        return self._engine.rows_where(self._table, condition, self._scn)

    @contextmanager
    def _table_of(self, keys: Iterable[pa.RecordBatch]) -> Iterator[TableRef]:
        client, target = self._engine.client, self._engine.target
        key = target.stored.model_copy(update={"columns": tuple(target.identity)})
        table, count = new_batch_table(target.route, self._load_id, "keys"), 0
        definition = Definition(column_types(key) | {_NUMBER: "Int64"}, "ReplacingMergeTree", [_NUMBER])
        client.create(table, definition)
        for batches in gathered(keys, lambda it: it.nbytes):
            rows = storable(key, pa.concat_batches(batches), client.years)
            rows = rows.append_column(_NUMBER, pa.array(np.arange(count, count := count + len(rows))))
            client.insert(table, [rows], self._engine.shard_key(target))
        yield table
        client.drop(table, at_once=True)

    def read(self, source: str, names: Sequence[str], *more: str) -> Iterator[pa.RecordBatch]:
        columns = list(map(self._engine.target.stored.column, names))
        values = ", ".join([*(f"{_exactly(it)} AS __{at}" for at, it in enumerate(columns)), *more])
        for batch in self._engine.client.batches(f"SELECT {values} FROM {source}"):
            arrays = [self._as_written(it, array) for it, array in zip(columns, batch.columns, strict=False)]
            yield pa.record_batch([*arrays, *batch.columns[len(columns) :]], names=[*names, *more])

    @property
    def _key(self) -> str:
        return quoted(it.target_name for it in self._engine.target.identity)

    def fingerprint(self) -> str:
        """Return a hash of each partition's last block number, which every write changes and no merge does."""
        last_blocks = (
            "SELECT partition_id, max(greatest(max_block_number, toInt64(data_version))) AS last FROM system.parts "
            f"WHERE {self._table.is_it('table')} AND active GROUP BY partition_id"
        )
        sql = f"SELECT sum(cityHash64(partition_id, last)) FROM ({last_blocks})"
        return " ".join(str(rows[0][0]) for rows in self._engine.client.system_rows(sql, self._table))

    def _as_written(self, column: Column, array: pa.Array) -> pa.Array:
        if _is_read_as_text(column):
            return typed(self._engine.target.stored, column, array.cast(pa.string()))
        return array.cast(arrow_type(column))


def _is_read_as_text(column: Column) -> bool:
    return column.travels_as_text or column.kind in (Kind.NUMBER, *TIMES)


def _exactly(column: Column) -> str:
    name = value_sql(column)
    if column.kind is Kind.NUMBER or column.clamps:
        return f"ifNull(nullIf({EXACT}[{literal(column.target_name)}], ''), toString({name}))"
    return f"toString({name})" if _is_read_as_text(column) else name
