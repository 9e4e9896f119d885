"""The part of an engine that writes: loaded rows, changes, truncations and repairs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa

from redoline.core.changes import ChangeBatch, Ints
from redoline.core.errors import TableError
from redoline.destinations.clickhouse.client import Settings, TableRef, quote
from redoline.destinations.clickhouse.engines.base.reading import EngineReading
from redoline.destinations.clickhouse.late_inserts import insert_with_token, renew_token
from redoline.destinations.clickhouse.mutations import delete
from redoline.destinations.clickhouse.types import storable
from redoline.destinations.clickhouse.versions import DELETED, VERSION, among, first_version_at, net_changes, versioned


class EngineApplying(EngineReading):
    """Writes to a target. By default rows are encoded with versions, and changes go through a batch table."""

    def write_rows(self, stage: TableRef, batches: Sequence[pa.RecordBatch]) -> None:
        self._insert(stage, map(self._encode_loaded, batches))

    def seed(self, stage: TableRef, values: Mapping[str, str], rows: str) -> None:
        """Load the stage from a query of ClickHouse's own. `values` has SQL for the stored columns."""
        self._insert_values(stage, {**values, **self._of_a_loaded_row}, f"({rows})")

    def uses_batch(self, table: TableRef) -> bool:
        """Tell whether changes reach this table, the stage or the live one, through a batch table."""
        return table == self.live

    def write_changes(self, table: TableRef, batches: Sequence[ChangeBatch], *, is_batch: bool = False) -> None:
        """Encode and insert changes. Calls may run concurrently and in any order."""
        if not is_batch:
            self._insert(table, (rows for changes in batches for rows in self._encode(changes)))
        elif filled := [rows for changes in batches for rows in self._encode_for_batch(changes) if len(rows)]:
            self.client.insert(table, filled, self.shard_key(self.target))

    def recover(self, batch: TableRef, stage: TableRef) -> None:
        """Undo or finish what an interrupted `apply` of this batch left, if a replay would not."""

    def retire_changed_rows(self, stage: TableRef) -> None:
        """Tombstone the loaded rows that changed during the load, since redo may lack their old storage key."""
        is_loaded = f"{VERSION} < {first_version_at(1)}"
        changed = f"({self._identity}) IN (SELECT {self._identity} FROM {stage.sql} WHERE NOT {is_loaded})"
        self._tombstone(stage, "3", f"{stage.sql} WHERE {is_loaded} AND NOT {DELETED} AND {changed}")

    def retire_outdated_rows(self, stage: TableRef) -> None:
        """Tombstone all but each key's latest row, after replaying changes that were made for another layout."""
        latest = f"SELECT {self._identity}, max({VERSION}) FROM {stage.sql} GROUP BY {self._identity}"
        rows = f"{stage.sql} FINAL WHERE NOT {DELETED} AND ({self._identity}, {VERSION}) NOT IN ({latest})"
        self._tombstone(stage, quote(VERSION), rows)  # of equal versions, the later insert wins

    def truncate(self, stage: TableRef, scn: int, time: datetime) -> None:
        """Apply Oracle's TRUNCATE. This is idempotent until a later change has been written."""
        for table in [self.live, *([stage] if self.keeps_stage else [])]:
            self.refuse_late_inserts(table)
            truncate = f"TRUNCATE TABLE {table.sql} SETTINGS max_table_size_to_drop = 0"
            self.client.execute(truncate, {"alter_sync": 2}, query_id=self.query_id)

    def erase(self, scn: int) -> None:
        """Remove from disk the rows that were deleted up to this SCN. The writer goes on meanwhile."""
        raise TableError(
            f"{self.live} has engine {self.target.route.engine}, which cannot erase deleted rows.",
            remedy="Use engine replacing or merge, or give the table a `ttl`.",
        )

    def refuse_late_inserts(self, table: TableRef, *, awaits_all: bool = True) -> None:
        """Make the table refuse every insert that has been sent but has not landed yet. Idempotent.

        A table that is written through batch tables needs nothing here, because the next writer drops those.
        """
        if not self.uses_batch(table):
            renew_token(self.client, table, awaits_all=awaits_all)

    def before_clone(self) -> None:
        """Prepare the live table for being cloned."""

    def note_gap(self, first_scn: int, last_scn: int, time: datetime) -> None:
        """Record that the changes which committed between these SCNs are lost. Idempotent."""

    def forget_changes(self, table: TableRef, first_scn: int) -> None:
        """Remove whatever would keep a replay from writing the changes since this commit SCN. Idempotent."""

    def before_repair(self, keys: TableRef, scn: int) -> None:
        """Delete these keys' rows from beyond the SCN. Someone else wrote them, and they would outrank the repair."""
        if is_later := self._later_than(scn):
            rows = f"{is_later} AND {among(self.target.identity, keys.sql)}"
            if self.client.rows(f"SELECT 1 FROM {self.live.sql} WHERE {rows} LIMIT 1"):
                delete(self.client, self.live, self.target.identity, keys, is_later)

    def after_repair(self, stage: TableRef) -> None:
        """Recompute whatever the table derives from its rows."""

    def _tombstone(self, stage: TableRef, version: str, rows: str) -> None:
        """Only a row whose storage key has more than its identity can move. A history finds rows by key alone."""
        if len(self.target.placed_by) > len(self.target.identity) and not self.keeps_every_change:
            values = {name: quote(name) for name in self._stored_names} | {VERSION: version}
            self._insert_values(stage, values | dict.fromkeys(self._tombstone_flags, "1"), rows)

    def _insert_values(self, table: TableRef, values: Mapping[str, str], rows: str) -> None:
        """`values` has the SQL for each column, and `rows` is what follows FROM."""
        self._insert_select(table, values, f"SELECT {', '.join(values.values())} FROM {rows}")

    def _insert_select(self, table: TableRef, columns: Iterable[str], select: str) -> None:
        self._send(table, partial(self.client.insert_select, table, list(columns), select, query_id=self.query_id))

    def _insert(self, table: TableRef, batches: Iterable[pa.RecordBatch]) -> None:
        if filled := list(filter(len, batches)):
            self._send(table, partial(self.client.insert, table, filled, self.shard_key(self.target)))

    def _send(self, table: TableRef, insert: Callable[[Settings], None]) -> None:
        """Run an insert, with the table's fencing token if it can have one."""
        if self.uses_batch(table):
            insert({})
        else:
            insert_with_token(self.client, table, insert)

    def _encode_loaded(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """At SCN 0, loaded rows lose to every change, whichever arrives first."""
        return self._versioned(rows, np.zeros(len(rows), np.int64), is_live=True)

    def _encode(self, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        commit_scns = changes.event("commit_scn").astype(np.int64)
        leaves, stays = net_changes(self.target, changes)
        for image, chosen, is_live in ((changes.before, leaves, False), (changes.after, stays, True)):
            if len(indices := np.flatnonzero(chosen)):
                rows = image(indices, self.target.stored.column_names)
                yield self._versioned(rows, commit_scns[indices], changes.revision, is_live=is_live)

    def _encode_for_batch(self, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        return self._encode(changes)

    def _versioned(
        self, rows: pa.RecordBatch, commit_scns: Ints, revision: int = 0, *, is_live: bool
    ) -> pa.RecordBatch:
        rows = storable(self.target.stored, rows, self.client.years)
        return versioned(rows, commit_scns, revision, is_live, {DELETED: not is_live})

    def _later_than(self, scn: int) -> str | None:
        """Return the condition for rows from beyond this SCN, if the table orders rows by their SCNs."""
        return None

    def _touched_by(self, batch: TableRef) -> str:
        return among(self._placed_by, batch.sql)

    @property
    def _of_a_loaded_row(self) -> dict[str, str]:
        return {VERSION: "1", DELETED: "0"}

    @property
    def _tombstone_flags(self) -> list[str]:
        return [DELETED]
