"""The schema changes that a DDL statement is parsed into. Names are as Oracle's catalog stores them."""

from dataclasses import dataclass
from typing import NamedTuple

# Marks a default that only Oracle can evaluate. Oracle has no empty string, so no real default equals it.
UNKNOWN = ""


class DeclaredType(NamedTuple):
    """A column's type, as ALL_TAB_COLS would list it."""

    name: str
    length: int = 22
    precision: int | None = None
    scale: int | None = None


@dataclass(frozen=True)
class AddColumn:
    """A column is added."""

    name: str
    type: DeclaredType
    nullable: bool
    # The value that existing rows get, in Oracle's text format.
    default: str | None = None


@dataclass(frozen=True)
class ModifyColumn:
    """A column gets a new type, or starts to allow NULL."""

    name: str
    type: DeclaredType | None
    allows_null: bool


@dataclass(frozen=True)
class DropColumns:
    """Columns are dropped or set unused."""

    names: tuple[str, ...]
    # True for DROP, which removes these columns and all unused ones from the stored rows. SET UNUSED does not.
    is_physical: bool


@dataclass(frozen=True)
class RenameColumn:
    """A column is renamed."""

    old: str
    new: str


@dataclass(frozen=True)
class RenameConstraint:
    """A constraint is renamed."""

    old: str
    new: str


@dataclass(frozen=True)
class Unenforce:
    """A constraint is dropped or disabled. With neither a name nor columns, it is the primary key."""

    name: str | None = None
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class AddPrimaryKey:
    """A primary key is added."""


@dataclass(frozen=True)
class Leave:
    """The table is dropped, or renamed."""

    new_name: str | None = None


@dataclass(frozen=True)
class Truncate:
    """The table is truncated."""


@dataclass(frozen=True)
class ReplaceRows:
    """A partition is dropped or truncated, or its rows are exchanged with those of another table."""

    partition: str | None = None
    other_table: str | None = None


@dataclass(frozen=True)
class RenamePartition:
    """A partition is renamed."""


@dataclass(frozen=True)
class MoveRows:
    """Rows keep their values but get new ROWIDs, as in MOVE or SHRINK SPACE."""

    # Splitting and merging partitions drops the old ones, whose redo then names no table.
    drops_partitions: bool = False


@dataclass(frozen=True)
class Doubt:
    """A statement whose effect cannot be determined from its text."""

    reason: str


Action = (
    AddColumn | ModifyColumn | DropColumns | RenameColumn | RenameConstraint | Unenforce | AddPrimaryKey
    | Leave | Truncate | ReplaceRows | RenamePartition | MoveRows | Doubt
)  # fmt: skip
