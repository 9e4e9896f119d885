"""What the config asks for one Oracle table."""

import hashlib
import json
from functools import cache
from typing import Literal

from redoline.core.names import TableName
from redoline.core.table import Frozen, Mask

Mode = Literal["cdc", "poll", "snapshot"]
OnDdl = Literal["process", "ignore", "halt"]
OnUnfit = Literal["pause", "clamp", "set_aside"]


class ColumnRule(Frozen):
    """The config's settings for one column."""

    column: str
    name: str | None = None
    type: str | None = None
    mask: Mask | None = None
    on_unfit: OnUnfit | None = None


class Inherited(Frozen):
    """The columns that a matching pattern hides in a table that another entry copies."""

    masks: tuple[tuple[str, Mask], ...] = ()
    include_columns: tuple[str, ...] = ()
    exclude_columns: tuple[str, ...] = ()


class Route(Frozen):
    """The config's settings for copying one Oracle table to one ClickHouse table. Column names are as typed."""

    source: TableName
    database: str
    name: str
    engine: str = "replacing"
    key: tuple[str, ...] = ()
    order_by: tuple[str, ...] = ()
    partition_by: str | None = None
    primary_key: tuple[str, ...] = ()
    ttl: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    codecs: tuple[tuple[str, str], ...] = ()
    computed: tuple[tuple[str, str], ...] = ()
    indexes: tuple[tuple[str, str], ...] = ()
    projections: tuple[tuple[str, str], ...] = ()
    include_columns: tuple[str, ...] = ()
    exclude_columns: tuple[str, ...] = ()
    columns: tuple[ColumnRule, ...] = ()
    inherited: tuple[Inherited, ...] = ()
    # The columns that have `mask: none`.
    unmasked: tuple[str, ...] = ()
    # Identifies the `hash_secret` without revealing it.
    hash_fingerprint: str | None = None
    filter: str | None = None
    on_unfit: OnUnfit = "pause"
    exceptions_days: int = 7
    mode: Mode = "cdc"
    query: str | None = None
    cursor: str | None = None
    # The remaining fields apply only to some engines.
    deletes: str | None = None
    before_images: bool = False
    audit: bool = False
    group_by: tuple[str, ...] = ()
    sum: tuple[str, ...] = ()
    count: tuple[str, ...] = ()
    min: tuple[str, ...] = ()
    max: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def id(self) -> str:
        """A short name that is safe in storage keys, file names and Dagster's op names."""
        return _id_of(self.database, self.name)

    def is_like(self, other: "Route") -> bool:
        """Tell whether the two routes have the same settings, apart from the source's and target's names."""
        return other == self.but(source=other.source, database=other.database, name=other.name)

    @property
    def listed_columns(self) -> list[str]:
        """The columns in the route's own `include_columns`, and in those of matching patterns."""
        return [name for it in (self.include_columns, *(it.include_columns for it in self.inherited)) for name in it]

    @property
    def hides_values(self) -> bool:
        has_mask = any(it.mask for it in self.columns)
        return has_mask or bool(self.inherited or self.include_columns or self.exclude_columns)

    @property
    def view_name(self) -> str:
        return f"{self.name}_current"

    @property
    def exceptions_name(self) -> str | None:
        sets_aside = "set_aside" in (self.on_unfit, *(rule.on_unfit for rule in self.columns))
        return f"{self.name}_exceptions" if sets_aside else None


@cache
def _id_of(database: str, name: str) -> str:
    return digest([database, name])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
