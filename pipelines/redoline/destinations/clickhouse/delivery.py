"""ClickHouse as a `Destination`."""

import threading
from collections.abc import Sequence
from datetime import datetime

from redoline.core.changes import ChangeBatch
from redoline.core.position import Position
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import new_batch_table


class Delivery:
    """One flush of one table, in whole transactions. After a failure its batch table is left to `clear`."""

    def __init__(self, engine: Engine, load_id: str, table: TableRef) -> None:
        self._engine = engine
        self._table = table
        self._stage = engine.stage_of(engine.target.route, load_id)
        self._batch = new_batch_table(engine.target.route, load_id) if engine.uses_batch(table) else None
        self._has_begun = False
        self._beginning = threading.Lock()

    def write(self, batches: Sequence[ChangeBatch]) -> None:
        with self._beginning:
            if self._batch and not self._has_begun:
                self._engine.client.create(self._batch, self._engine.batch_definition())
                self._has_begun = True
        self._engine.write_changes(self._batch or self._table, batches, is_batch=self._batch is not None)

    def commit(self, position: Position | None = None, as_of: datetime | None = None) -> None:
        """ClickHouse keeps no position of its own: the cursor has it."""
        if self._batch and self._has_begun:
            self._engine.apply(self._batch, self._table, self._stage)
            self._engine.client.drop(self._batch, at_once=True)


def clear(engine: Engine, load_id: str, batch: TableRef) -> None:
    """Deal with the batch table of a delivery that was not committed."""
    engine.client.execute("SELECT 1", query_id=engine.query_id)  # its last statement may still be running
    engine.recover(batch, engine.stage_of(engine.target.route, load_id))
    engine.client.drop(batch, query_id=engine.query_id)
