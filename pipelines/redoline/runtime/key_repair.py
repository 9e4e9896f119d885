"""Refreshes keys that no redo names: those that a comparison has found, and those of a partition that DDL swapped."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.background import gathered
from redoline.core.changes import ChangeBatch, Operation, made_events
from redoline.core.errors import OracleError, ReloadNeededError
from redoline.core.values import as_text, typed
from redoline.destinations.clickhouse.delivery import Delivery
from redoline.destinations.clickhouse.table_names import differences_table
from redoline.destinations.clickhouse.widening import restore_types
from redoline.enrichment.grouping import SpillBuffer, as_one_text
from redoline.enrichment.lookup import Lookup
from redoline.enrichment.projection import Projection
from redoline.enrichment.refresh import Refresh, key_names
from redoline.pipeline import Pipeline
from redoline.runtime.table_task import TableTask
from redoline.sources.flashback_lookup import FlashbackLookup
from redoline.sources.oracle.selection import select
from redoline.sources.oracle.session import Session
from redoline.state.records import DdlStep

_NO_SUCH_PARTITION = ("ORA-02149", "ORA-14251")


def repair_partition(pipeline: Pipeline, task: TableTask, step: DdlStep) -> int:
    """Refresh the keys that Oracle no longer has, and those of a new partition. Return an SCN after all reads."""
    with pipeline.oracle("repair") as session, closing(_KeyRepair(pipeline, session, task, step.time)) as repair:
        projection = repair.projection
        in_oracle = (projection.shaped(it, repair.key) for it in repair.keys_in_oracle())
        repair.add_stored(repair.target.keys_other_than(it.filter(projection.fits(it)) for it in in_oracle))
        try:
            for keys in repair.keys_in_oracle(step.detail) if step.detail else ():
                repair.add(keys)
        except OracleError as error:
            if error.code not in _NO_SUCH_PARTITION:
                raise
            raise ReloadNeededError(f"{task.route.source}: the partition has gone since: {step.sql}") from None
        repair.write()
        return session.current_scn()


def repair_differences(pipeline: Pipeline, task: TableTask) -> int:
    """Refresh the keys that a comparison has left. Return the SCN up to which their rows may be ahead, or 0."""
    engine, keys, ahead_scn = task.engine, differences_table(task.route), 0
    if engine.client.columns_of(keys):
        restore_types(engine)
        time = task.cursor.fresh_as_of or datetime.now(UTC)
        with pipeline.oracle("repair") as session, closing(_KeyRepair(pipeline, session, task, time)) as repair:
            engine.before_repair(keys, task.cursor.position.scn)
            repair.add_stored(repair.target.read(keys.sql, repair.key))
            if repair.write():
                ahead_scn = session.current_scn()
    engine.after_repair(engine.stage_of(task.plan.target.route, task.plan.load_id))
    return ahead_scn


class _KeyRepair:
    """Gathers keys, then replaces every copy of them with Oracle's row as of the table's position."""

    def __init__(self, pipeline: Pipeline, session: Session, task: TableTask, time: datetime) -> None:
        task.require_known_ddl(session)
        task.refuse_late_inserts()
        engine = task.engine
        self.projection = Projection(task.target_today, engine.client, pipeline.config.hash_secret)
        self.target = task.readback()
        self.key = [it.name for it in self.projection.target.identity]
        self._session, self._task, self._engine = session, task, engine
        self._scn, self._time = task.cursor.position.scn, time
        self._touches = SpillBuffer(pipeline.config.capture)
        # Keys as the target has them, which cannot be turned back into Oracle's.
        self._masked: list[pa.RecordBatch] = []

    def close(self) -> None:
        self._touches.close()

    def keys_in_oracle(self, partition: str = "") -> Iterator[pa.RecordBatch]:
        columns = tuple(self.projection.read[name] for name in self.key)
        selection = replace(self.projection.selection, columns=columns, partition=partition)
        return map(self.projection.fetched, select(self._session, selection, [], {}))

    def add(self, keys: pa.RecordBatch) -> None:
        touches, read = self._events(len(keys)), self.projection.read
        for name, column in zip(key_names(self.projection), self.key, strict=True):
            text = typed(self.projection.target.in_oracle, as_text(read[column]), keys[column])
            touches = touches.append_column(name, text)
        self._touches.append(touches)

    def add_stored(self, batches: Iterable[pa.RecordBatch]) -> None:
        for keys in batches:
            (self.add if self.projection.reverses(self.key) else self._masked.append)(keys)

    def write(self) -> bool:
        """Return whether any row was read as of a later SCN than the table's position."""
        oracle = Lookup(FlashbackLookup(self._session), self.projection)
        delivery = Delivery(self._engine, self._task.plan.load_id, self._task.table)
        for batches in self._task.with_known_ddl(self._session, self._changes(oracle)):
            delivery.write(batches)
        delivery.commit()
        return bool(oracle.read_scn or self._masked)

    def _changes(self, oracle: Lookup) -> Iterator[ChangeBatch]:
        table = self.projection.target.stored
        for _, rows in self.target.rows(self._unmask(), table.column_names) if self._masked else ():
            yield replace(ChangeBatch.of_rows(table, self._events(len(rows)), rows, rows), revision=oracle.revision)
        refresh = Refresh(self.projection, self._engine, oracle, self.target, self._scn, has_all_rows=True)
        for touches in self._touches.grouped_by(key_names(self.projection)):
            yield from refresh.changes(touches)

    def _unmask(self) -> pa.RecordBatch:
        """Add the Oracle keys whose masked forms have been gathered, and return the masked keys that match none."""
        masked = pa.concat_batches(self._masked)
        spelled, is_found = as_one_text(masked), np.zeros(len(masked), np.bool_)
        for keys in map(pa.concat_batches, gathered(self.keys_in_oracle(), lambda it: it.nbytes)):
            places = pc.index_in(as_one_text(self.projection.shaped(keys, self.key)), spelled)
            is_found[places.drop_null()] = True
            self.add(keys.filter(places.is_valid()))
        return masked.filter(~is_found)

    def _events(self, count: int) -> pa.RecordBatch:
        return made_events(count, Operation.DELETE, self._scn, self._time)
