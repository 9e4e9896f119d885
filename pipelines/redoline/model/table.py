"""An Oracle table's layout, and the ClickHouse table that copies it."""

import hashlib
import json
from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from redoline.model.names import TableName, fold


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

    @property
    def target_name(self) -> str:
        return fold(self.name)


class Table(Frozen):
    name: TableName
    object_id: int
    # The data object numbers of the table or its partitions. DDL that moves or swaps rows replaces one.
    segments: tuple[int, ...] = ()
    columns: tuple[Column, ...]
    key: tuple[str, ...]

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column:
        return self.columns[self.column_names.index(name)]


class Route(Frozen):
    """What the config asks for: this Oracle table, into that ClickHouse table. Column names are as typed."""

    source: TableName
    database: str
    name: str
    engine: str = "replacing"
    key: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    partition_by: str | None = None

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def id(self) -> str:
        """A short name that is safe in storage keys, file names and Dagster's op names."""
        return digest([self.database, self.name])

    @property
    def view_name(self) -> str:
        return f"{self.name}_current"


class Target(Frozen):
    """A route, settled against the Oracle table's layout. Column names are Oracle's."""

    route: Route
    source: Table
    # The source key is always among them.
    order_by: tuple[str, ...]
    partition_sql: str | None = None
    # The columns that decide where ClickHouse keeps a row: those of `order_by` and of `partition_sql`.
    placed_by: tuple[str, ...]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
