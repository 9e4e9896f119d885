"""Passes the keys that a flush has changed on to its table's change feed."""

import threading
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from redoline.core.changes import ChangeBatch, Operation
from redoline.core.position import Position
from redoline.destinations.clickhouse.change_feed import COMMIT_TIME, TIME_TYPE, ChangeFeed
from redoline.destinations.clickhouse.client import quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.table_names import new_batch_table
from redoline.destinations.clickhouse.types import column_type, storable


class FeedDelivery:
    """A flush's destination that notes its keys. It must commit after the target's, whose rows it then copies."""

    def __init__(self, feed: ChangeFeed) -> None:
        self._feed, self._client, target = feed, feed.engine.client, feed.engine.target
        self._key = target.stored.but(columns=tuple(target.identity))
        self._names = [it.target_name for it in target.identity]
        self._keys = new_batch_table(target.route, feed.load_id, "keys")
        self._has_begun, self._beginning = False, threading.Lock()

    def write(self, batches: Sequence[ChangeBatch]) -> None:
        with self._beginning:
            if not self._has_begun:
                columns = {it.target_name: column_type(it) for it in self._key.columns} | {"__time": TIME_TYPE}
                self._client.create(self._keys, Definition(columns, "MergeTree", []))
                self._has_begun = True
        self._client.insert(self._keys, [keys for changes in batches for keys in self._keys_of(changes)])

    def commit(self, position: Position, as_of: datetime | None) -> None:
        key = quoted(self._names)
        self._feed.refresh(f"SELECT {key}, max(__time) AS {COMMIT_TIME} FROM {self._keys.sql} GROUP BY {key}")
        self._client.drop(self._keys, at_once=True)

    def _keys_of(self, changes: ChangeBatch) -> list[pa.RecordBatch]:
        found, operation = [], changes.event("operation")
        for image, without in ((changes.before, Operation.INSERT), (changes.after, Operation.DELETE)):
            if len(rows := np.flatnonzero(operation != without)):
                keys = storable(self._key, image(rows, self._key.column_names), self._client.years).select(self._names)
                found.append(keys.append_column("__time", changes.events["commit_time"].take(rows)))
        return found
