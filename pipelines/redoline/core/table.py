"""An Oracle table's layout."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from redoline.core.names import TableName, fold


class Frozen(BaseModel):
    """The base of immutable models that are stored as JSON."""

    model_config = ConfigDict(frozen=True)

    def but(self, **changes: object) -> Self:
        """Return a copy in which these fields differ."""
        return self.model_copy(update=changes)


class Kind(StrEnum):
    """A family of Oracle types that are read and stored in the same way."""

    INTEGER = "integer"
    DECIMAL = "decimal"
    NUMBER = "number"  # no declared precision
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    TIMESTAMP = "timestamp"  # DATE too
    INSTANT = "instant"  # WITH TIME ZONE and WITH LOCAL TIME ZONE
    TEXT = "text"
    BINARY = "binary"
    MONTHS = "months"  # INTERVAL YEAR TO MONTH
    SECONDS = "seconds"  # INTERVAL DAY TO SECOND
    ROWID = "rowid"
    UNSUPPORTED = "unsupported"  # known only so that redo which names it can be read


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.NUMBER)
FLOATS = (Kind.FLOAT32, Kind.FLOAT64)
TIMES = (Kind.TIMESTAMP, Kind.INSTANT)
Mask = Literal["hash", "blank"]


class Column(Frozen):
    """An Oracle column, with the name, type and mask that the config gives it."""

    name: str
    oracle_type: str
    kind: Kind
    nullable: bool
    precision: int = 0
    # Decimal places of a number, or of a second.
    scale: int = 0
    max_bytes: int = 22
    # Whether the column may have a default that Oracle keeps only in the dictionary, and not in older rows.
    has_unstored_default: bool = False
    # LOBs, LONGs, XMLTYPE and extended strings: a row's redo may lack the value, or hold a placeholder for it.
    is_lob: bool = False
    is_virtual: bool = False
    # The columns in a virtual column's expression. None in records saved by earlier releases.
    computed_from: tuple[str, ...] | None = None
    # These decode redo that shows raw bytes. The position is the n of "COL n"; None means the column's ordinal.
    stored_position: int | None = None
    character_set: str | None = None
    stored_zone: str = "+00:00"
    # Set for types whose values are not in the redo: JSON, VECTOR, BOOLEAN, UROWID, VARRAY or OBJECT.
    opaque_type: str | None = None
    # Whether a number or time is carried as `values.canonical` text, because its Arrow type might not hold it.
    travels_as_text: bool = False

    # The column's current name in Oracle, if pending DDL has renamed or retyped it. Empty if that DDL dropped it.
    name_today: str | None = None

    # The name by which the config knows the column, if DDL has renamed it since.
    known_as: str | None = None
    # The remaining fields come from the config.
    renamed: str | None = None
    clickhouse_type: str | None = None
    mask: Mask | None = None
    clamps: bool = False

    @property
    def target_name(self) -> str:
        return self.renamed or fold(self.name)

    @property
    def type(self) -> object:
        return re.sub(r"\(\d\)", "", self.oracle_type), self.kind, self.precision, self.scale, self.is_lob


# The key of a table that has no other. No real column can have this name.
ROWID = Column(name="ROWID", oracle_type="ROWID", kind=Kind.ROWID, nullable=False, renamed="_source_rowid")


class Table(Frozen):
    """An Oracle table's columns, key and storage at one point in its schema history."""

    name: TableName
    object_id: int
    # The data object numbers of the table or its partitions. DDL that moves or swaps rows replaces one.
    segments: tuple[int, ...] = ()
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    # The constraints that keep the key unique, if known. An empty name stands for the primary key.
    key_constraints: tuple[str, ...] | None = None
    # The number of stored columns, including hidden and unused ones, and the positions of the unused ones.
    stored_count: int | None = None
    unused_positions: tuple[int, ...] = ()
    # Whether the table has Oracle's hidden column that marks which rows store their defaults.
    has_default_guard: bool = False
    # The names of dropped columns, which the config may still mention.
    dropped: tuple[str, ...] = ()
    # The SELECT that gives the rows of a view or a query. Such rows have no ROWIDs.
    query: str | None = None

    @property
    def layout(self) -> object:
        """Everything that decides how the table's redo is decoded."""
        columns = [
            (it.name, it.name_today, it.stored_position, it.nullable, it.has_unstored_default, it.type)
            for it in self.columns
        ]
        return self.object_id, self.key if self.is_loosely_logged else self.is_keyed_by_rowid, columns

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column:
        is_rowid = name == ROWID.name and name not in self.column_names
        return ROWID if is_rowid else self.columns[self.column_names.index(name)]

    @property
    def is_keyed_by_rowid(self) -> bool:
        return self.key == (ROWID.name,)

    @property
    def hides_rows(self) -> bool:
        """Tell whether LogMiner shows no more of a change than its ROWID."""
        return any(it.opaque_type in ("JSON", "VECTOR", "BOOLEAN") for it in self.columns)

    @property
    def is_loosely_logged(self) -> bool:
        """Tell whether changed rows must be re-selected from Oracle, because the redo lacks their values or ROWIDs."""
        return self.hides_rows or any(it.is_lob for it in self.columns)

    @property
    def stored_as(self) -> dict[str, object]:
        return {it.name: (it.stored_position, it.type) for it in self.columns}

    def is_stored_at(self, positions: Mapping[str, int | None]) -> bool:
        """Tell whether the catalog's `positions` list exactly these columns, at the same positions."""
        is_in_place = (it.stored_position in (None, positions[it.name]) for it in self.columns)
        return positions.keys() == set(self.column_names) and all(is_in_place)

    def continues(self, earlier: "Table") -> bool:
        """Tell whether no DDL has changed the columns or replaced a segment since `earlier`."""
        is_alike = self.object_id == earlier.object_id and self.stored_as == earlier.stored_as
        return is_alike and set(self.segments) >= set(earlier.segments)
