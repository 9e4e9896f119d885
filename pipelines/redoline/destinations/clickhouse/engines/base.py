"""What all engines share.

A load goes to a stage of versioned rows, which takes the changes too, and which fills the table once it has caught up.
From then on changes are gathered in a batch table, and `apply` brings them into the live table by SQL.

Any statement may be cut short, and the same changes may then come again, with more or fewer after them. So `apply` must
make each place that the batch names right, whatever it finds there.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa

from redoline.core.changes import ChangeBatch, Ints
from redoline.core.config.sections import TableEntry
from redoline.core.errors import TableError
from redoline.core.hiding import Hiding, Redactor
from redoline.core.route import Route
from redoline.core.table import ROWID, Column, Table
from redoline.core.target import Cutoff, Target, TtlRule
from redoline.destinations.clickhouse.client import Client, Settings, TableRef, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.expressions import due_time, later_than
from redoline.destinations.clickhouse.mutations import delete
from redoline.destinations.clickhouse.sharding import ShardKey
from redoline.destinations.clickhouse.table_names import all_shards_table, live_table, own_table
from redoline.destinations.clickhouse.types import column_type, column_types, storable
from redoline.destinations.clickhouse.versions import (
    DELETED,
    VERSION,
    VERSION_COLUMNS,
    among,
    first_version_at,
    flags,
    net_changes,
    versions,
)


@dataclass(frozen=True)
class Build:
    """What makes a loaded stage into the table."""

    stage: TableRef
    # An empty table with the target's definition, unless the stage itself is swapped in.
    table: TableRef
    # The table that it will replace, if that is one of ours.
    old: TableRef | None
    load_id: str
    # Where the load's changes began.
    scn: int
    time: datetime
    redactor: Redactor
    old_hiding: Hiding | None = None
    # What DDL has renamed the old table's columns to.
    renames: Mapping[str, str] = field(default_factory=dict)


class Engine:
    """Writes and reads one target."""

    # The config's keys that only some engines take.
    options: ClassVar[tuple[str, ...]] = ()
    ways_to_delete: ClassVar[tuple[str, ...]] = ()
    # Asset checks of its own, and what each says. See `faults`.
    checks: ClassVar[Mapping[str, str]] = {}
    # Views beside `_current`, by the ends of their names. See `views`.
    view_suffixes: ClassVar[tuple[str, ...]] = ()
    # The stage has the target's definition, and becomes the table.
    swaps_stage_in = False
    # `apply` goes on using the stage.
    keeps_stage = False
    # Merges make one row of those that share a sorting key.
    folds_rows = True
    # Deleted rows leave the table, so that it can rightly become empty.
    shrinks = True
    # It keeps each change, and not only each row's latest state.
    keeps_every_change = False

    def __init__(self, client: Client, target: Target) -> None:
        self.client = client
        # Without a load, or without some transactions, an update may be the first that the table sees of a row.
        self.may_lack_rows = False
        self.target = target
        self.live = live_table(target.route)
        # Statements that must not overlap, even with those of a writer that has died, take this turn.
        self.query_id = f"redoline-{target.route.id}"
        self.turn = self.query_id  # the former name, which only `delivery` still uses

    # The layout

    @classmethod
    def check_options(cls, entry: TableEntry) -> None:
        """Raise ValueError if the entry lacks an option that the engine needs."""

    @classmethod
    def kept_columns(cls, route: Route, source: Table) -> tuple[str, ...] | None:
        return None

    @classmethod
    def layout_columns(cls, route: Route, source: Table) -> Sequence[Column]:
        """Return the columns that may sort, partition and expire the table's rows."""
        return source.columns

    @classmethod
    def sorting_columns(cls, route: Route, source: Table, partitioning: list[str], expiring: list[str]) -> list[str]:
        """Return the columns that the sorting key must hold."""
        # Rows are folded only within a partition, and expire one by one. So a row that changes either is another row.
        return [*source.key, *partitioning, *expiring] if cls.folds_rows else list(source.key)

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        """Return the names that no source column may have."""
        return VERSION_COLUMNS

    @classmethod
    def made_columns(cls, target: Target) -> Iterable[str]:
        """Return the table's and its view's columns, if those are not the source's."""
        return ()

    @classmethod
    def stage_of(cls, route: Route, load_id: str) -> TableRef:
        return own_table("rows" if cls.keeps_stage else "load", route, load_id)

    @classmethod
    def audit_fields(cls, route: Route) -> Sequence[str]:
        """Return the fields of `AUDIT_SCHEMA` that its changes must have."""
        return ()

    @classmethod
    def is_countable(cls, route: Route) -> bool:
        return True

    @classmethod
    def keeps_history(cls, route: Route) -> bool:
        """Tell whether the table holds what Oracle no longer has, so that a reload must miss no change."""
        return False

    @classmethod
    def shard_key(cls, target: Target) -> ShardKey:
        """A group, and the history of a row whose key changes, span several keys. Such tables stay on one shard."""
        return ShardKey(() if cls.keeps_stage or cls.keeps_every_change else target.identity)

    def rights(self) -> Sequence[str]:
        """Return what the ClickHouse user needs for this table, beyond what it needs for any."""
        may_inherit = self.keeps_history(self.target.route)
        return [f"ALTER ADD COLUMN ON {quote(self.live.database)}.*"] if may_inherit else []

    @abstractmethod
    def definition(self) -> Definition: ...

    def stage_definition(self) -> Definition:
        columns = column_types(self.target.stored) | VERSION_COLUMNS
        return Definition(columns, f"ReplacingMergeTree({VERSION})", [it.target_name for it in self._placed_by])

    def batch_definition(self) -> Definition:
        """An insert can arrive twice, so this must fold repeated rows."""
        return self.stage_definition()

    # Writing

    def write_rows(self, stage: TableRef, batches: Sequence[pa.RecordBatch]) -> None:
        self._insert(stage, map(self._encode_loaded, batches))

    def uses_batch(self, table: TableRef) -> bool:
        """Tell whether changes reach this table, the stage or the live one, through a batch table."""
        return table == self.live

    def write_changes(self, table: TableRef, batches: Sequence[ChangeBatch], *, is_batch: bool = False) -> None:
        """Calls may overlap, and come in any order."""
        encode = self._encode_for_batch if is_batch else self._encode
        self._insert(table, (rows for changes in batches for rows in encode(changes)))

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        """Bring the batch's changes, which are whole transactions, into the table.

        After `MutationPending` it is called again with the same batch. After any other error it is not.
        """
        raise NotImplementedError

    def recover(self, batch: TableRef, stage: TableRef) -> None:
        """Mend what a replay will not, after an `apply` of this batch may have been cut short."""

    def retire_changed_rows(self, stage: TableRef) -> None:
        """Where redo lacks columns, a change may not know the place of the row that was loaded for its key."""
        if len(self.target.placed_by) > len(self.target.identity):
            key, is_loaded = quoted(it.target_name for it in self.target.identity), f"{VERSION} < {first_version_at(1)}"
            tombstone = (
                {name: quote(name) for name in self._stored_names}
                | {VERSION: "3"}
                | dict.fromkeys(self._tombstone_flags, "1")
            )
            rows = (
                f"SELECT {', '.join(tombstone.values())} FROM {stage.sql} WHERE {is_loaded} AND NOT {DELETED} "
                f"AND ({key}) IN (SELECT {key} FROM {stage.sql} WHERE NOT {is_loaded})"
            )
            self._insert_select(stage, tombstone, rows)

    def retire_outdated_rows(self, stage: TableRef) -> None:
        """Leave each key only its latest row, after changes that were made for a table with other places."""
        if len(self.target.placed_by) > len(self.target.identity):
            key = quoted(it.target_name for it in self.target.identity)
            tombstone = {name: quote(name) for name in (*self._stored_names, VERSION)}
            tombstone |= dict.fromkeys(self._tombstone_flags, "1")  # of equal versions, the later wins
            latest = f"SELECT {key}, max({VERSION}) FROM {stage.sql} GROUP BY {key}"
            rows = f"{self._live_in(stage, ', '.join(tombstone.values()))} AND ({key}, {VERSION}) NOT IN ({latest})"
            self._insert_select(stage, tombstone, rows)

    @abstractmethod
    def fill(self, build: Build) -> None: ...

    def seed(self, stage: TableRef, values: Mapping[str, str], rows: str) -> None:
        """Load the stage from a query of ClickHouse's own. `values` has SQL for the stored columns."""
        values = {**values, **self._of_a_loaded_row}
        self._insert_select(stage, values, f"SELECT {', '.join(values.values())} FROM ({rows})")

    def truncate(self, stage: TableRef, scn: int, time: datetime) -> None:
        """Oracle has removed all the rows. Safe to repeat, as long as no later change has been written."""
        for table in [self.live, *([stage] if self.keeps_stage else [])]:
            truncate = f"TRUNCATE TABLE {table.sql} SETTINGS max_table_size_to_drop = 0"
            self.client.execute(truncate, {"alter_sync": 2}, query_id=self.query_id)

    def erase(self, scn: int) -> None:
        """Remove from disk the rows that were deleted up to this SCN. The writer goes on meanwhile."""
        raise TableError(
            f"{self.live} has engine {self.target.route.engine}, which cannot erase deleted rows.",
            remedy="Use engine replacing or merge, or give the table a `ttl`.",
        )

    def refuse_late_inserts(self, table: TableRef) -> None:
        """Keep out of the table every insert that has been sent so far and has not landed. Safe to repeat.

        An engine that writes through batch tables needs nothing, as the next writer drops those.
        """

    def before_clone(self) -> None:
        """Make the live table fit to be cloned."""

    def note_gap(self, first_scn: int, last_scn: int, time: datetime) -> None:
        """Changes that committed between these SCNs will never come. Safe to repeat."""

    def forget_changes(self, table: TableRef, first_scn: int) -> None:
        """Remove whatever would keep the changes from this commit SCN on from being written anew. Safe to repeat."""

    def before_repair(self, keys: TableRef, scn: int) -> None:
        """Remove what would outrank these keys' rows as of the table's position. Only somebody else can have put it."""
        if is_later := self._later_than(scn):
            rows = f"{is_later} AND {among(self.target.identity, keys.sql)}"
            if self.client.rows(f"SELECT 1 FROM {self.live.sql} WHERE {rows} LIMIT 1"):
                delete(self.client, self.live, self.target.identity, keys, is_later)

    def after_repair(self, stage: TableRef) -> None:
        """Work out afresh what the table makes of its rows."""

    # Reading

    @abstractmethod
    def current(self, table: TableRef) -> str:
        """Return the query for the live rows, expired ones too. It may have more columns than `current_columns`."""

    def rows_where(self, table: TableRef, condition: str, scn: int) -> str:
        """Return the query for some of the source's rows, with `_exact`, from the stage or the live table."""
        rows = self.current(table) if table == self.live else self._live_in(table, self._stored_columns)
        return f"SELECT * FROM ({rows}) WHERE {condition}"

    def source_rows(self, table: TableRef, keys: str) -> str:
        """Return the query for the source's rows with these keys, from a clone of the table or its kept stage."""
        rows = self._live_in(table, self._stored_columns) if self.keeps_stage else self.current(table)
        return f"SELECT * FROM ({rows}) WHERE {keys}"

    @property
    def recency(self) -> str:
        """SQL that is higher for rows written later. Without versions, it is the part's first block number."""
        return VERSION if self.keeps_stage else "toUInt64(splitByChar('_', _part)[2])"

    def miscounted_keys(self, table: TableRef, condition: str) -> str | None:
        """Return the query for the keys that are wrong in a way that `source_rows` does not show, if any can be."""
        return None

    def wrong_groups(self, table: TableRef, stage: TableRef, condition: str) -> int:
        """Count the rows of a still table that are not what its stage's rows make."""
        return 0

    def current_columns(self) -> dict[str, str]:
        return {it.target_name: column_type(it) for it in self.target.stored.columns if it.name != ROWID.name}

    def views(self) -> dict[str, str]:
        """Return each view's query, by the end of its name."""
        rows = self.current(self._whole_table)
        return {"_current": self._unexpired(f"SELECT {quoted(self.current_columns())} FROM ({rows})")}

    def count(self, table: TableRef, unexpired: Cutoff | None) -> int:
        """Count the source's rows that the table stands for."""
        total, rows = self._counted(table)
        return self.client.total(f"SELECT {total} FROM ({rows}) WHERE {later_than(unexpired)}")

    def cutoff(self) -> Cutoff | None:
        """Choose rows that the TTL will leave alone for a while yet."""
        if not (rule := self.target.expiry):
            return None
        # Several days of one month can expire on the last day of another, and a user's own TTL may round to a day.
        days = 3 * (rule.unit in ("MONTH", "QUARTER", "YEAR")) + self.target.is_premade
        time = f"now64(0, 'UTC') - INTERVAL {rule.amount} {rule.unit} + INTERVAL {days} DAY + INTERVAL 10 MINUTE"
        return Cutoff(column=self.target.stored.column(rule.column), time=self.client.value(f"SELECT toString({time})"))

    def faults(self, table: TableRef) -> dict[str, str]:
        """Run the engine's own checks on a still table, and return what those that fail have found."""
        return {}

    # For subclasses

    def _laid_out(self, columns: Mapping[str, str], engine: str, **settings: str) -> Definition:
        """Return a definition with the layout that the config asks for."""
        target = self.target
        return Definition(
            columns,
            engine,
            order_by=list(map(target.name_of, target.order_by)),
            partition_sql=target.partition_sql,
            primary_key=list(map(target.name_of, target.primary_key)),
            ttl_sql=", ".join(f"{self._due_time(rule)} {rule.action}".rstrip() for rule in target.ttl),
            settings=settings | dict(target.route.settings),
            codecs=target.codecs,
            is_durable=True,
        )

    def _due_time(self, rule: TtlRule) -> str:
        return due_time(rule, quote(self.target.name_of(rule.column)))

    def _expiring(self, definition: Definition) -> Definition:
        return replace(definition, ttl_sql=self._due_time(self.target.expiry) if self.target.expiry else None)

    def _unexpired(self, rows: str) -> str:
        """ClickHouse drops expired rows only when it gets round to it."""
        if not (rule := self.target.expiry) or rule.column not in self.target.stored.column_names:
            return rows
        return f"SELECT * FROM ({rows}) WHERE {due_time(rule, quote(self.target.name_of(rule.column)))} > now()"

    def _later_than(self, scn: int) -> str | None:
        """Return the condition for rows from beyond this SCN, if the table orders rows by their SCNs."""
        return None

    def _counted(self, table: TableRef) -> tuple[str, str]:
        return "count()", self.current(table)

    @property
    def _whole_table(self) -> TableRef:
        """What views read."""
        return all_shards_table(self.target.route) if self.client.topology.is_sharded else self.live

    @property
    def _placed_by(self) -> list[Column]:
        return list(map(self.target.stored.column, self.target.placed_by))

    @property
    def _stored_names(self) -> list[str]:
        return list(column_types(self.target.stored))

    @property
    def _stored_columns(self) -> str:
        return quoted(self._stored_names)

    @property
    def _of_a_loaded_row(self) -> dict[str, str]:
        return {VERSION: "1", DELETED: "0"}

    @property
    def _tombstone_flags(self) -> list[str]:
        return [DELETED]

    def _touched_by(self, batch: TableRef) -> str:
        return among(self._placed_by, batch.sql)

    def _live_in(self, versioned: TableRef, columns: str) -> str:
        return f"SELECT {columns} FROM {versioned.sql} FINAL WHERE NOT {DELETED}"

    def _insert_select(self, table: TableRef, columns: Iterable[str], select: str) -> None:
        self._send(table, partial(self.client.insert_select, table, list(columns), select, query_id=self.query_id))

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
        rows = rows.append_column(VERSION, versions(commit_scns, is_live, revision))
        return rows.append_column(DELETED, flags(len(rows), not is_live))

    def _insert(self, table: TableRef, batches: Iterable[pa.RecordBatch]) -> None:
        if filled := list(filter(len, batches)):
            self._send(table, partial(self.client.insert, table, filled, self.shard_key(self.target)))

    def _send(self, table: TableRef, insert: Callable[[Settings], None]) -> None:
        """Run an insert, with any settings that the engine adds to it."""
        insert({})
