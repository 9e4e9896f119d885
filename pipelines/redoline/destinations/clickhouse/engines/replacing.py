"""ReplacingMergeTree: versioned rows go straight into the table, and FINAL picks each key's latest."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np
import pyarrow as pa

from redoline.core.changes import ChangeBatch, Ints, Operation
from redoline.core.route import Route
from redoline.core.table import Column, Kind, Table
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import TableRef, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.engines.history import HistoryCopier
from redoline.destinations.clickhouse.mutations import RIGHT_TO_WATCH, delete, mutate, require_no_backlog
from redoline.destinations.clickhouse.preflight import require_rights
from redoline.destinations.clickhouse.table_names import erased_table
from redoline.destinations.clickhouse.types import column_types, storable
from redoline.destinations.clickhouse.versions import DELETED, VERSION, VERSION_COLUMNS, first_version_at, versioned

# With soft deletes this marks the tombstones, and `_deleted` is an ordinary column.
MOVED = "_moved"
# The ranks that order one commit's rows with the same storage key.
_TOMBSTONE, _SOFTLY_DELETED, _LIVE = range(3)
_PARTITION = Column(name="_partition_id", oracle_type="", kind=Kind.TEXT, nullable=False)
_VERSION = Column(name=VERSION, oracle_type="", kind=Kind.INTEGER, nullable=False)


class Replacing(Engine):
    """The default engine, which keeps a row for each version and needs no batch table."""

    options = ("deletes",)
    ways_to_delete = ("tombstone", "soft")
    swaps_stage_in = True
    shrinks = False

    @classmethod
    def sorting_columns(cls, route: Route, source: Table, partitioning: list[str], expiring: list[str]) -> list[str]:
        """The partition columns are not needed, because FINAL compares versions across partitions."""
        return [*source.key, *expiring]

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        return [*VERSION_COLUMNS, *([MOVED] if _is_soft(target.route) else [])]

    @classmethod
    def keeps_history(cls, route: Route) -> bool:
        return _is_soft(route)

    def definition(self) -> Definition:
        tombstone = MOVED if _is_soft(self.target.route) else DELETED
        columns = column_types(self.target.stored) | VERSION_COLUMNS | {tombstone: "UInt8"}
        return self._laid_out(columns, f"ReplacingMergeTree({VERSION}, {tombstone})")

    def uses_batch(self, table: TableRef) -> bool:
        return False

    def fill(self, build: Build) -> None:
        if _is_soft(self.target.route) and build.old and MOVED in self.client.columns_of(build.old):
            old = HistoryCopier(self, build, build.old)
            rows = f"SELECT * FROM {build.old.sql} FINAL WHERE {DELETED} AND {old.admits()}"
            old.copy(rows, {VERSION: str(_SOFTLY_DELETED)})  # below every loaded row

    def truncate(self, stage: TableRef, scn: int, time: datetime) -> None:
        if not _is_soft(self.target.route):
            super().truncate(stage, scn, time)
            return
        version = f"{first_version_at(scn)} + {_SOFTLY_DELETED}"
        rows = self._live_in(self.live, f"{self._stored_columns}, {version}, 1, 0")
        self._insert_select(self.live, [*self._stored_names, VERSION, DELETED, MOVED], rows)

    def erase(self, scn: int) -> None:
        require_rights(self.client, [RIGHT_TO_WATCH], "`erase`")
        self.refuse_late_inserts(self.live)
        dead = erased_table(self.target.route)
        row_id = [*map(self.target.stored.column, self.target.order_by), _PARTITION]
        names, is_old = quoted(it.target_name for it in row_id), f"NOT ({self._later_than(scn)})"
        require_no_backlog(self.client, self.live)  # an earlier try's mutation may still read the table
        # A key that is in use again still has the deleted row among its earlier versions.
        grouped = (
            f"SELECT {names}, groupArray({VERSION}) AS __all, max({VERSION}) AS __last, "
            f"argMax({DELETED}, {VERSION}) AS __is_gone FROM {self.live.sql} WHERE {is_old} GROUP BY {names}"
        )
        rows = f"SELECT {names}, {VERSION} FROM ({grouped}) ARRAY JOIN __all AS {VERSION} "
        rows += f"WHERE __is_gone OR {VERSION} < __last"
        row_id.append(_VERSION)
        self.client.create_empty(dead, rows)
        self.client.insert_select(dead, (it.target_name for it in row_id), rows, query_id=dead.name)
        # The tombstones go last, or the rows that they hide would come back meanwhile.
        for which in (f"NOT {DELETED}", DELETED):
            delete(self.client, self.live, row_id, dead, f"{which} AND {is_old}")
        self.client.drop(dead, at_once=True)
        mutate(self.client, self.live, "APPLY DELETED MASK")  # a user's own DELETE only hides its rows

    def current(self, table: TableRef) -> str:
        if _is_soft(self.target.route):
            return self._live_in(table, self._stored_columns)
        return f"SELECT {self._stored_columns} FROM {table.sql} FINAL"

    @property
    def recency(self) -> str:
        return VERSION

    def _later_than(self, scn: int) -> str:
        return f"{VERSION} >= {first_version_at(scn + 1)}"

    @property
    def _of_a_loaded_row(self) -> dict[str, str]:
        own = {VERSION: str(_LIVE), MOVED: "0"} if _is_soft(self.target.route) else {}
        return super()._of_a_loaded_row | own

    @property
    def _tombstone_flags(self) -> list[str]:
        return [DELETED, MOVED] if _is_soft(self.target.route) else [DELETED]

    def _encode(self, changes: ChangeBatch) -> Iterator[pa.RecordBatch]:
        yield from super()._encode(changes)
        if _is_soft(self.target.route):
            ends = np.flatnonzero(changes.event("last_of_row") & (changes.event("operation") == Operation.DELETE))
            rows = changes.before(ends, self.target.stored.column_names)
            commit_scns = changes.event("commit_scn")[ends].astype(np.int64)
            yield self._ranked(rows, commit_scns, changes.revision, _SOFTLY_DELETED)

    def _versioned(
        self, rows: pa.RecordBatch, commit_scns: Ints, revision: int = 0, *, is_live: bool
    ) -> pa.RecordBatch:
        if _is_soft(self.target.route):
            return self._ranked(rows, commit_scns, revision, _LIVE if is_live else _TOMBSTONE)
        return super()._versioned(rows, commit_scns, revision, is_live=is_live)

    def _ranked(self, rows: pa.RecordBatch, commit_scns: Ints, revision: int, rank: int) -> pa.RecordBatch:
        rows = storable(self.target.stored, rows, self.client.years)
        return versioned(rows, commit_scns, revision, rank, {DELETED: rank != _LIVE, MOVED: rank == _TOMBSTONE})


def _is_soft(route: Route) -> bool:
    return route.deletes == "soft"
