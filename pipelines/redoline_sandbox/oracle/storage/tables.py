"""Tables and their parts. Each ROWID holds a chain of versions, newest first."""

from __future__ import annotations

import bisect
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from redoline_sandbox.oracle.errors import invalid_identifier
from redoline_sandbox.oracle.storage.transactions import TransactionStatus
from redoline_sandbox.oracle.values.rowids import data_object_of, make_rowid
from redoline_sandbox.oracle.values.types import NULL, DataType, Row

ROWS_PER_BLOCK = 40
BLOCK_BYTES = 8192
# Two blocks later the base-64 digit steps from "z" to "0", so text order soon differs from ROWID order.
_FIRST_BLOCK = 178


@dataclass(eq=False)
class SchemaObject:
    """Anything that has an owner, a name and an object id."""

    owner: str
    name: str
    object_id: int
    created: int = 0
    last_ddl_time: int = 0
    comment: str | None = field(default=None, kw_only=True)


@dataclass(eq=False)
class View(SchemaObject):
    """A stored query."""

    text: str = ""
    column_names: list[str] = field(default_factory=list)
    column_comments: dict[str, str | None] = field(default_factory=dict)


@dataclass(eq=False)
class Sequence(SchemaObject):
    """A number generator, made by CREATE SEQUENCE or for an identity column."""

    upcoming: int = 1
    step: int = 1

    def next_value(self) -> int:
        self.upcoming += self.step
        return self.upcoming - self.step


@dataclass(eq=False)
class UserType(SchemaObject):
    """An object or VARRAY type, made by CREATE TYPE."""

    type: DataType = NULL


@dataclass(frozen=True)
class Column:
    """The definition of one column of a table."""

    name: str
    type: DataType
    not_null: bool = False
    default: str | None = None
    """SQL text. For a virtual column, its expression."""
    default_on_null: bool = False
    virtual: bool = False
    invisible: bool = False
    unused: bool = False
    identity: Sequence | None = None
    always_generated: bool = False
    period: str | None = None
    """The valid-time period that it was made for. The period's own virtual column has that name too."""
    xml_as_clob: bool = False
    comment: str | None = field(default=None, compare=False)


@dataclass(eq=False)
class Index(SchemaObject):
    """An index's definition and state."""

    columns: list[str] = field(default_factory=list)
    unique: bool = False
    expressions: dict[str, Column] = field(default_factory=dict)
    """The hidden virtual columns among `columns`."""
    descending: list[str] = field(default_factory=list)
    usable: bool = True
    visible: bool = True

    @property
    def function_based(self) -> bool:
        return bool(self.expressions)


@dataclass(eq=False)
class Constraint:
    """A primary key, unique, foreign key or check constraint."""

    name: str
    kind: str
    """ALL_CONSTRAINTS.CONSTRAINT_TYPE: P, U, R or C."""
    columns: list[str]
    condition: str | None = None
    parent: tuple[Table, Constraint] | None = None
    on_delete: str = "NO ACTION"
    enabled: bool = True
    validated: bool = True
    deferrable: bool = False
    deferred: bool = False
    index: Index | None = None


@dataclass
class LogGroup:
    """A supplemental log group of a table."""

    name: str
    kind: str
    columns: list[str] = field(default_factory=list)
    always: bool = True


@dataclass(slots=True)
class Version:
    """One version of a row, linked to the version that it replaced."""

    row: Row | None
    """The columns, then the ROWID. None once deleted."""
    transaction: TransactionStatus
    previous: Version | None

    def seen_by(self, reader: TransactionStatus | None, scn: int) -> Row | None:
        version: Version | None = self
        while version and version.transaction.commit_scn > scn and version.transaction is not reader:
            version.transaction.require_decided(scn)
            version = version.previous
        return version.row if version else None


@dataclass(eq=False)
class Segment:
    """A table's storage, or one partition's."""

    name: str | None
    object_id: int
    data_object_id: int
    bound: Any = None
    """A range partition's upper limit or a list partition's values. None for MAXVALUE and DEFAULT."""
    floor: Any = None
    """An interval partition's lower limit. Others begin where the one before ends."""
    dropped: bool = False
    logging: bool = True
    versions: dict[int, Version | None] = field(default_factory=dict)
    rowids: list[int] = field(default_factory=list)
    free: list[int] = field(default_factory=list)

    def allocate(self) -> int:
        if self.free:
            return self.free.pop()
        block, row = divmod(len(self.rowids), ROWS_PER_BLOCK)
        self.rowids.append(make_rowid(self.data_object_id, _FIRST_BLOCK + block, row))
        return self.rowids[-1]

    def empty(self, data_object_id: int) -> None:
        self.data_object_id, self.versions, self.rowids, self.free = data_object_id, {}, [], []

    @property
    def blocks(self) -> int:
        return -(-len(self.rowids) // ROWS_PER_BLOCK)


@dataclass
class Partitioning:
    """How a table's rows are divided among its partitions."""

    method: str
    column: str
    interval: str | None = None


@dataclass
class Statistics:
    """The optimizer statistics that DBMS_STATS last gathered for a table."""

    rows: int
    blocks: int
    average_row_bytes: int
    gathered: int


@dataclass
class Materialization:
    """What makes a table the container of a materialized view."""

    object_id: int
    query: str
    refresh_method: str
    build_mode: str
    last_refresh: int | None = None


class KeyMap:
    """Maps each key to every ROWID that has ever held it, so that it serves past SCNs too. Callers check the row."""

    def __init__(self, positions: tuple[int, ...]) -> None:
        self.positions = positions
        self.rowids: dict[Row, list[int]] = {}

    def key(self, row: Row) -> Row:
        return tuple([row[position] for position in self.positions])

    def add(self, row: Row) -> None:
        holders = self.rowids.setdefault(self.key(row), [])
        if not holders or holders[-1] != row[-1]:
            holders.append(row[-1])

    def holders(self, keys: Iterable[Row]) -> list[int]:
        return sorted({rowid for key in keys for rowid in self.rowids.get(key, ())})


class ComputedKeyMap(KeyMap):
    """The keys of a function-based index."""

    def __init__(self, parts: list[Callable[[Row], Any]]) -> None:
        super().__init__(())
        self._parts = parts

    def key(self, row: Row) -> Row:
        return tuple([part(row) for part in self._parts])


@dataclass(eq=False)
class Table(SchemaObject):
    """A table's definition, and the segments that hold its rows."""

    columns: tuple[Column, ...] = ()
    layout_version: int = 1
    segments: list[Segment] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    log_groups: list[LogGroup] = field(default_factory=list)
    partitioning: Partitioning | None = None
    statistics: Statistics | None = None
    extensions: tuple[Column, ...] = ()
    """The hidden virtual columns of its extended statistics."""
    temporary: str | None = None
    """ALL_TABLES.DURATION."""
    index_organized: bool = False
    logging: bool = True
    row_movement: bool = False
    dropped: bool = False
    purged: bool = False
    defined_scn: int = 0
    """Flashback queries cannot reach below this."""
    materialization: Materialization | None = None
    key_maps: dict[tuple[int, ...] | Index, KeyMap] = field(default_factory=dict)

    def position(self, name: str) -> int:
        for position, column in enumerate(self.columns):
            if column.name == name:
                return position
        raise invalid_identifier(name)

    def positions(self, names: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self.position, names))

    @property
    def visible_positions(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if not (column.invisible or column.unused)]

    @property
    def primary_key(self) -> Constraint | None:
        return next((constraint for constraint in self.constraints if constraint.kind == "P"), None)

    def nullable(self, column: Column) -> bool:
        key = self.primary_key
        return not column.not_null and not (key and key.enabled and key.validated and column.name in key.columns)

    def segment_of(self, rowid: int) -> Segment | None:
        data_object_id = data_object_of(rowid)
        for segment in self.segments:
            if segment.data_object_id == data_object_id:
                return segment
        return None

    def newest(self, rowid: int) -> Version | None:
        segment = self.segment_of(rowid)
        return segment.versions.get(rowid) if segment else None

    def partition_for(self, value: Any) -> Segment | None:
        assert self.partitioning
        if self.partitioning.method == "HASH":
            return self.segments[zlib.crc32(repr(value).encode()) % len(self.segments)]
        listed = self.partitioning.method == "LIST"
        for segment in self.segments:
            if segment.bound is None or (listed and value in segment.bound):
                return segment
            if not listed and value is not None and value < segment.bound:
                return segment if segment.floor is None or value >= segment.floor else None
        return None

    def key_map(self, positions: tuple[int, ...]) -> KeyMap:
        """Built on first use, and kept up to date from then on."""
        return self.key_maps.get(positions) or self._filled(positions, KeyMap(positions))

    def computed_key_map(self, index: Index, parts: list[Callable[[Row], Any]]) -> KeyMap:
        return self.key_maps.get(index) or self._filled(index, ComputedKeyMap(parts))

    def _filled(self, name: tuple[int, ...] | Index, keys: KeyMap) -> KeyMap:
        for segment in self.segments:
            for version in segment.versions.values():
                while version:
                    if version.row:
                        keys.add(version.row)
                    version = version.previous
        self.key_maps[name] = keys
        return keys

    def scan(self, reader: TransactionStatus | None, scn: int, low: int = 0, high: int | None = None) -> Iterator[Row]:
        """The rows committed by `scn`, and the reader's own, between two ROWIDs inclusive."""
        for segment in self.segments:
            rowids, versions = segment.rowids, segment.versions
            end = len(rowids) if high is None else bisect.bisect_right(rowids, high)
            for rowid in rowids[bisect.bisect_left(rowids, low) : end]:
                if version := versions.get(rowid):
                    row = version.row if version.transaction.commit_scn <= scn else version.seen_by(reader, scn)
                    if row:
                        yield row

    def fetch(self, rowids: Iterable[int], reader: TransactionStatus | None, scn: int) -> list[Row]:
        return [row for rowid in rowids if (version := self.newest(rowid)) and (row := version.seen_by(reader, scn))]
