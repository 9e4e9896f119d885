"""An Oracle table's layout."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from redoline.core.names import TableName, fold


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Kind(StrEnum):
    """The families of Oracle types that are carried alike."""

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
    name: str
    oracle_type: str
    kind: Kind
    nullable: bool
    precision: int = 0
    # Decimal places of a number, or of a second.
    scale: int = 0
    max_bytes: int = 22
    # Whether it may have been added with a default that Oracle keeps only in the dictionary.
    has_unstored_default: bool = False
    # LOBs, LONGs, XMLTYPE and extended strings: a row's redo may lack the value, or hold a placeholder for it.
    is_lob: bool = False
    is_virtual: bool = False
    # The columns that a virtual one's expression names. Earlier releases did not note them.
    computed_from: tuple[str, ...] | None = None
    # For redo that shows stored bytes. The position is the n of "COL n"; None means its place among stored columns.
    stored_position: int | None = None
    character_set: str | None = None
    stored_zone: str = "+00:00"
    # For a type whose values no redo shows, what it is: JSON, VECTOR, BOOLEAN, UROWID, VARRAY or OBJECT.
    opaque_type: str | None = None
    # A number or time that travels as `values.canonical` text, since Arrow's type for it might not hold it.
    travels_as_text: bool = False

    # Its name today, while DDL that is still to be applied has renamed or retyped it. Empty if that has dropped it.
    name_today: str | None = None

    # Its name when the config was first applied to it, if DDL has renamed it since.
    known_as: str | None = None
    # What the config makes of it.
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

    def but(self, **changes: object) -> "Column":
        return self.model_copy(update=changes)


# The key of a table that has no other. No real column can have this name.
ROWID = Column(name="ROWID", oracle_type="ROWID", kind=Kind.ROWID, nullable=False, renamed="_source_rowid")


class Table(Frozen):
    name: TableName
    object_id: int
    # The data object numbers of the table or its partitions. DDL that moves or swaps rows replaces one.
    segments: tuple[int, ...] = ()
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    # The constraints that keep the key unique, if known. An empty name stands for the primary key.
    key_constraints: tuple[str, ...] | None = None
    # How many columns its rows store, hidden and unused ones too, and where the unused ones are.
    stored_count: int | None = None
    unused_positions: tuple[int, ...] = ()
    # Whether it has the hidden column that tells which rows store their defaults.
    has_default_guard: bool = False
    # The names of dropped columns, which the config may still mention.
    dropped: tuple[str, ...] = ()
    # What gives its rows, if it is a view or a query, and so has no ROWIDs.
    query: str | None = None

    @property
    def layout(self) -> object:
        """What decides how its redo is read."""
        return (
            self.object_id,
            self.key if self.is_loosely_logged else self.is_keyed_by_rowid,
            [
                (it.name, it.name_today, it.stored_position, it.nullable, it.has_unstored_default, it.type)
                for it in self.columns
            ],
        )

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column:
        return (
            ROWID
            if name == ROWID.name and name not in self.column_names
            else self.columns[self.column_names.index(name)]
        )

    @property
    def is_keyed_by_rowid(self) -> bool:
        return self.key == (ROWID.name,)

    @property
    def hides_rows(self) -> bool:
        """Tell whether LogMiner shows no more of a change than its ROWID."""
        return any(it.opaque_type in ("JSON", "VECTOR", "BOOLEAN") for it in self.columns)

    @property
    def is_loosely_logged(self) -> bool:
        """Tell whether its redo only says which rows changed. A change that writes a LOB has no ROWID to net it by."""
        return self.hides_rows or any(it.is_lob for it in self.columns)

    @property
    def stored_as(self) -> dict[str, object]:
        return {it.name: (it.stored_position, it.type) for it in self.columns}

    def is_stored_at(self, positions: Mapping[str, int | None]) -> bool:
        """Tell whether the catalog has just these columns, where they were."""
        is_in_place = (it.stored_position in (None, positions[it.name]) for it in self.columns)
        return positions.keys() == set(self.column_names) and all(is_in_place)

    def continues(self, earlier: "Table") -> bool:
        """Tell whether no DDL has changed its columns or swapped its rows since."""
        is_alike = self.object_id == earlier.object_id and self.stored_as == earlier.stored_as
        return is_alike and set(self.segments) >= set(earlier.segments)
