"""What DDL can do to a table. Names are as the catalog stores them."""

from dataclasses import dataclass
from typing import NamedTuple

# A default that only Oracle can work out. It has no empty text to be mistaken for.
UNKNOWN = ""


class DeclaredType(NamedTuple):
    """As ALL_TAB_COLS would list it."""

    name: str
    length: int = 22
    precision: int | None = None
    scale: int | None = None


@dataclass(frozen=True)
class AddColumn:
    name: str
    type: DeclaredType
    nullable: bool
    # What the existing rows get, as Oracle would spell it.
    default: str | None = None


@dataclass(frozen=True)
class ModifyColumn:
    name: str
    type: DeclaredType | None
    allows_null: bool


@dataclass(frozen=True)
class DropColumns:
    names: tuple[str, ...]
    # Unlike SET UNUSED, a drop removes them from the rows, and all unused columns too.
    is_physical: bool


@dataclass(frozen=True)
class RenameColumn:
    old: str
    new: str


@dataclass(frozen=True)
class RenameConstraint:
    old: str
    new: str


@dataclass(frozen=True)
class Unenforce:
    """A constraint is dropped or disabled. It is given by its name, or its columns, or else is the primary key."""

    name: str | None = None
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class AddPrimaryKey:
    pass


@dataclass(frozen=True)
class Leave:
    """The table is dropped, or renamed."""

    new_name: str | None = None


@dataclass(frozen=True)
class Truncate:
    pass


@dataclass(frozen=True)
class ReplaceRows:
    """A partition's rows are gone. In an exchange, those of another table have come in their place."""

    partition: str | None = None
    other_table: str | None = None


@dataclass(frozen=True)
class RenamePartition:
    pass


@dataclass(frozen=True)
class MoveRows:
    # Splitting and merging partitions drops the old ones, whose redo then names no table.
    drops_partitions: bool = False


@dataclass(frozen=True)
class Doubt:
    """Its effect cannot be told from its text."""

    reason: str


Action = (
    AddColumn | ModifyColumn | DropColumns | RenameColumn | RenameConstraint | Unenforce | AddPrimaryKey
    | Leave | Truncate | ReplaceRows | RenamePartition | MoveRows | Doubt
)  # fmt: skip
