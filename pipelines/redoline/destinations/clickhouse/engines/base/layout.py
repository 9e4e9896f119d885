"""The part of an engine that decides its tables' columns, keys and settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from redoline.core.config.sections import TableEntry
from redoline.core.route import Route
from redoline.core.table import Column, Table
from redoline.core.target import Target, TtlRule
from redoline.destinations.clickhouse.client import Client, TableRef, literal, quote, quoted
from redoline.destinations.clickhouse.definition import PROJECTION_SETTINGS, Definition
from redoline.destinations.clickhouse.expressions import due_time
from redoline.destinations.clickhouse.sharding import ShardKey
from redoline.destinations.clickhouse.table_names import live_table, own_table
from redoline.destinations.clickhouse.types import column_types
from redoline.destinations.clickhouse.versions import VERSION, VERSION_COLUMNS

# A statement may be 256 KiB long.
_MOST_BYTES_OF_COMMENTS = 100_000


class EngineLayout:
    """Describes one target's tables. Its class attributes tell the rest of Redoline how the engine behaves."""

    # The config's keys that only some engines take.
    options: ClassVar[tuple[str, ...]] = ()
    ways_to_delete: ClassVar[tuple[str, ...]] = ()
    # The engine's own asset checks, with their descriptions. `faults` runs them.
    checks: ClassVar[Mapping[str, str]] = {}
    # The suffixes of its views other than `_current`. `views` defines them.
    view_suffixes: ClassVar[tuple[str, ...]] = ()
    # The stage has the target's definition, and becomes the table.
    swaps_stage_in = False
    # The stage outlives the load, because `apply` reads and updates it.
    keeps_stage = False
    # ClickHouse's merges collapse the rows that share a sorting key.
    folds_rows = True
    # Deleted rows leave the table, so that it can rightly become empty.
    shrinks = True
    # It keeps each change, and not only each row's latest state.
    keeps_every_change = False

    def __init__(self, client: Client, target: Target) -> None:
        self.client = client
        # Set if the table had no load or skips transactions, so that an update may be for a row that it lacks.
        self.may_lack_rows = False
        self.target = target
        self.live = live_table(target.route)
        # Statements that share a query id cannot overlap, even with those of a writer that has died.
        self.query_id = f"redoline-{target.route.id}"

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
        # ClickHouse collapses rows only within a partition and expires each row alone, so those columns count too.
        return [*source.key, *partitioning, *expiring] if cls.folds_rows else list(source.key)

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        """Return the names that no source column may have."""
        return VERSION_COLUMNS

    @classmethod
    def made_columns(cls, target: Target) -> Iterable[str]:
        """Return the columns that the engine derives for its table and view. Their names must be distinct."""
        return ()

    @classmethod
    def whole_columns(cls, target: Target) -> Sequence[Column] | None:
        """If merges combine the values of several rows, return the columns that every stored row has in full."""
        return cls.layout_columns(target.route, target.source) if cls.keeps_stage else None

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
        """Rollups and histories stay on one shard, because a group or a row's history can span several keys."""
        return ShardKey(() if cls.keeps_stage or cls.keeps_every_change else target.identity)

    def rights(self) -> Sequence[str]:
        """Return the grants that this table needs beyond those that every table needs."""
        may_inherit = self.keeps_history(self.target.route)
        return [f"ALTER ADD COLUMN ON {quote(self.live.database)}.*"] if may_inherit else []

    def stage_definition(self) -> Definition:
        columns = column_types(self.target.stored) | VERSION_COLUMNS
        return Definition(columns, f"ReplacingMergeTree({VERSION})", [it.target_name for it in self._placed_by])

    def batch_definition(self) -> Definition:
        """The batch table must deduplicate its rows, because an insert can arrive twice."""
        return self.stage_definition()

    def _laid_out(self, columns: Mapping[str, str], engine: str, **settings: str) -> Definition:
        """Return a definition with the layout that the config asks for."""
        target = self.target
        settings |= PROJECTION_SETTINGS if target.route.projections else {}
        return Definition(
            columns,
            engine,
            order_by=list(map(target.name_of, target.order_by)),
            partition_sql=target.partition_sql,
            primary_key=list(map(target.name_of, target.primary_key)),
            ttl_sql=", ".join(f"{self._due_time(rule)} {rule.action}".rstrip() for rule in target.ttl),
            settings=settings | dict(target.route.settings),
            codecs=target.codecs,
            indexes=target.indexes,
            projections=target.projections,
            comments=self._comments,
            is_durable=True,
        )

    @property
    def _comments(self) -> dict[str, str]:
        """Oracle's column comments. If together they would make a statement too long, the longest are cut."""
        texts = self.target.comments.columns if self.target.comments else {}
        comments = {it.target_name: texts[it.name] for it in self.target.stored.columns if it.name in texts}
        length = max(map(len, comments.values()), default=0)
        while sum(len(literal(it[:length]).encode()) for it in comments.values()) > _MOST_BYTES_OF_COMMENTS:
            length //= 2
        return {name: text[:length] for name, text in comments.items()}

    def _due_time(self, rule: TtlRule) -> str:
        return due_time(rule, quote(self.target.name_of(rule.column)))

    @property
    def _key(self) -> list[str]:
        return list(map(self.target.name_of, self.target.source.key))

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
    def _identity(self) -> str:
        return quoted(it.target_name for it in self.target.identity)
