"""Finds what has changed in a polled table, first by its cursor and then by checksums, and writes that."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from redoline.core.background import gathered
from redoline.core.changes import ChangeBatch, Operation, made_events
from redoline.core.key_range import KeyRange
from redoline.core.table import Column
from redoline.core.tally import Tally
from redoline.destinations.clickhouse import delivery
from redoline.destinations.clickhouse.differences import Differences
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.table_names import comparison_tables, fetched_table
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.destinations.clickhouse.widening import restore_types
from redoline.operations.verification.comparison import Comparison
from redoline.pipeline import Pipeline
from redoline.sources.oracle import cursors
from redoline.sources.oracle.session import Session
from redoline.state.records import Poll


class PolledChanges:
    """Brings a polled table up to date by applying only its differences from Oracle."""

    def __init__(
        self, pipeline: Pipeline, session: Session, engine: Engine, load_id: str, next_number: Callable[[], Poll]
    ) -> None:
        self._next_number = next_number
        self._pipeline, self._engine, self._load_id, self._route = pipeline, engine, load_id, engine.target.route
        rows = stage_table(self._route, load_id) if engine.keeps_stage else engine.live
        self._comparison = Comparison(pipeline, session, engine, rows, KeyRange(), None)
        self._copied = engine.source_rows(rows, "1")
        self.tally = Tally()

    def catch_up(self, cursor: Column | None, watermark: str | None, *, compares: bool) -> int | None:
        """Return how many rows Oracle has, if they were all compared."""
        comparison, client, found = self._comparison, self._engine.client, None
        for table in Tables(client, self._pipeline.owner).own_tables([self._route.database], self._route.id):
            if table.kind == "batch" and table.load_id == self._load_id:
                delivery.clear(self._engine, self._load_id, table.ref)
            elif table.kind in ("batch", "keys") or table.load_id != self._load_id:
                client.drop(table.ref)
        restore_types(self._engine)
        comparison.set_aside_unfit_rows()
        if cursor and watermark is not None:
            differences = Differences(client, self._engine.target)
            # Very many rows may share the watermark, so they are left to checksums if those cover every column.
            changed = cursors.above if compares and not comparison.unspelled else cursors.not_below
            comparison.fetch(differences, changed(cursor, watermark), differences.is_fetched)
            self._apply(differences)
        if compares or watermark is None:
            # A change to a column without a checksum shows only in the cursor.
            differences, target = Differences(client, self._engine.target), self._engine.target
            unspelled = {it.stored.name for it in comparison.unspelled}
            shows = cursor == cursors.ROW_SCN or (cursor and cursor.name in set(target.stored.column_names) - unspelled)
            if unspelled and (not shows or unspelled.intersection(target.source.key)):
                found = comparison.fetch_all(differences)
            else:
                found, _ = comparison.fetch_suspects(differences)
            self._apply(differences)
        for place in comparison_tables(self._route):
            client.drop(place)
        return found.rows if found and not self._engine.target.expiry else None

    def _apply(self, differences: Differences) -> None:
        self._comparison.require_unique_keys(differences)
        if not differences.found().differences:
            return
        writing = delivery.Delivery(self._engine, self._load_id, self._engine.live)
        for batches in gathered(filter(len, self._changes(differences)), lambda it: it.size):
            writing.write(batches)
            self.tally = sum((it.tally for it in batches), self.tally)
        writing.commit()

    def _changes(self, differences: Differences) -> Iterator[ChangeBatch]:
        table, poll = self._engine.target.stored, self._next_number()
        target = Readback(self._engine, self._load_id, self._engine.live, poll.number)
        key = [it.name for it in self._engine.target.identity]

        def changes(operation: Operation, before: pa.RecordBatch, after: pa.RecordBatch) -> ChangeBatch:
            events = made_events(len(after), operation, poll.number, poll.tried_at)
            return replace(ChangeBatch.of_rows(table, events, before, after), revision=1)

        def rows_of(source: str, condition: str) -> Iterable[pa.RecordBatch]:
            batches = target.read(
                f"(SELECT * FROM {source} WHERE {differences.differs} AND {condition})", table.column_names
            )
            return map(pa.concat_batches, gathered(batches, lambda it: it.nbytes))

        for gone in rows_of(f"({self._copied})", f"NOT ({differences.is_fetched})"):
            yield changes(Operation.DELETE, gone, gone)
        for rows in rows_of(fetched_table(self._route).sql, "1"):
            is_new = np.ones(len(rows), np.bool_)
            for places, old in target.rows(rows.select(key), table.column_names):
                is_new[places] = False
                yield changes(Operation.UPDATE, old, rows.take(places))
            yield changes(Operation.INSERT, rows.filter(is_new), rows.filter(is_new))
