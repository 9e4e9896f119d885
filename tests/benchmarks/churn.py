"""An ORDERS table of any size that changes in batches. It keeps its own account of what a copy must hold."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import Operation
from redoline.core.config.source import SourceConfig
from redoline.core.mined import transaction_id
from tests.benchmarks import redo_rows

RECENT_KEYS = 200_000
_UPDATES, _DELETES = 0.4, 0.2
_MEAN_CHANGES_PER_TRANSACTION = 20
_SLOTS = 32
_FETCH_SIZE = SourceConfig.model_fields["fetch_size"].default
_ROWS_AT_A_TIME = 250_000
# TPC-H's range of prices, and what an update adds, in cents.
_CHEAPEST, _DEAREST, _RISE = 85_000, 56_000_000, 125
_STATUS, _PRICE = "O_ORDERSTATUS", "O_TOTALPRICE"


@dataclass(frozen=True)
class Redo:
    """A `Miner` of whole transactions, which are fetched already."""

    fetches: list[pa.RecordBatch]
    end_scn: int

    def __call__(self, after: int, end: int, slots: Collection[int] | None = None, /) -> Iterator[pa.RecordBatch]:
        return redo_rows.between(self.fetches, after, end)

    def with_user(self) -> "Redo":
        return Redo([it.append_column("user", pa.repeat("APP", len(it))) for it in self.fetches], self.end_scn)


class Churn:
    """The rows repeat the template, except for keys and prices: ties would change how often `min` and `max` go."""

    def __init__(self, template: pa.RecordBatch, rows: int) -> None:
        self._template = template
        self._random = np.random.default_rng(0)
        self._scn = redo_rows.START_SCN
        # By key, from 0.
        self._cents = np.empty(0, np.int64)
        self._is_live = self._is_updated = np.empty(0, bool)
        self._add(rows)

    def rows(self) -> Iterator[pa.RecordBatch]:
        keys = np.flatnonzero(self._is_live)
        return (self._rows_of(keys[at : at + _ROWS_AT_A_TIME]) for at in range(0, len(keys), _ROWS_AT_A_TIME))

    def change(self, count: int, *, recent: bool) -> Redo:
        """No row changes twice in a batch, so netting spares the engines nothing."""
        candidates = np.flatnonzero(self._is_live)[-RECENT_KEYS if recent else 0 :]
        updates, deletes = int(count * _UPDATES), int(count * _DELETES)
        updated, deleted = np.split(self._random.choice(candidates, updates + deletes, replace=False), [updates])
        inserted = self._add(count - updates - deletes)
        before = self._rows_of(updated)
        self._cents[updated] += _RISE
        self._is_updated[updated] = True
        self._is_live[deleted] = False

        statements = [
            redo_rows.inserts(self._rows_of(inserted)),
            redo_rows.updates(before, self._rows_of(updated).select([_STATUS, _PRICE])),
            redo_rows.deletes(self._rows_of(deleted)),
        ]
        operations = np.repeat([Operation.INSERT, Operation.UPDATE, Operation.DELETE], list(map(len, statements)))
        rowids = redo_rows.rowids(np.concatenate([inserted, updated, deleted]))
        order = self._random.permutation(count)
        order[order < len(inserted)] = np.arange(len(inserted))  # new keys come from a sequence
        return self._in_transactions(operations[order], rowids.take(order), pa.concat_arrays(statements).take(order))

    def _add(self, count: int) -> np.ndarray:
        self._cents = np.append(self._cents, self._random.integers(_CHEAPEST, _DEAREST, count))
        self._is_live = np.append(self._is_live, np.ones(count, bool))
        self._is_updated = np.append(self._is_updated, np.zeros(count, bool))
        return np.arange(len(self._cents) - count, len(self._cents))

    def _rows_of(self, keys: np.ndarray) -> pa.RecordBatch:
        rows = self._template.take(keys % len(self._template))
        own = {
            "O_ORDERKEY": keys,
            _STATUS: pc.if_else(self._is_updated[keys], "F", rows[_STATUS]),
            _PRICE: pc.multiply(pa.array(self._cents[keys]).cast(pa.decimal128(19)), Decimal("0.01")),
        }
        return pa.record_batch({name: own.get(name, rows[name]) for name in rows.schema.names}).cast(rows.schema)

    def _in_transactions(self, operations: np.ndarray, rowids: pa.Array, sql: pa.Array) -> Redo:
        """Each row has an SCN of its own, and each transaction begins when the one before has committed."""
        begins = self._random.random(len(sql)) < 1 / _MEAN_CHANGES_PER_TRANSACTION
        begins[0] = True
        number = np.cumsum(begins) - 1
        scns = self._scn + np.arange(len(sql)) + 2 * number + 2
        starts, commits = scns[begins] - 1, scns[np.roll(begins, -1)] + 1
        ids = transaction_id(7, np.arange(len(starts)) % _SLOTS, starts - redo_rows.START_SCN)
        rows = pa.concat_batches(
            [
                redo_rows.mined(ids, operation=Operation.START, scn=starts),
                redo_rows.mined(ids[number], operation=operations, scn=scns, table=0, rowid=rowids, sql=sql),
                redo_rows.mined(ids, operation=Operation.COMMIT, scn=commits),
            ]
        )
        order = np.argsort(rows["scn"].to_numpy())
        fetches = [rows.take(order[at : at + _FETCH_SIZE]) for at in range(0, len(order), _FETCH_SIZE)]
        self._scn = int(commits[-1])
        return Redo(fetches, self._scn)
