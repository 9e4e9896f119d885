"""Records which columns and rows a config hides, and applies that to rows that were copied earlier."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pydantic import Field

from redoline.core.hashing import Hasher
from redoline.core.hidden_columns import Way
from redoline.core.route import digest
from redoline.core.table import Column, Frozen
from redoline.core.target import Target


class Hiding(Frozen):
    """What a table's config hides. It is stored in the table's comment, so that it outlasts the checkpoints."""

    # Keyed by every name of the column, case-folded. Dropped columns are included, as a history may still hold them.
    columns: dict[str, Way] = Field(default_factory=dict)
    # Digests of `include_columns` and `filter`.
    included: str | None = None
    filter: str | None = None

    @classmethod
    def of(cls, target: Target) -> "Hiding":
        route, shaped = target.route, {it.name: it for it in target.source.columns}
        ways: dict[str | None, Way | None] = {name: mask for it in route.inherited for name, mask in it.masks}
        ways |= {name: "exclude" for it in route.inherited for name in it.exclude_columns}
        # Of the names in patterns, keep only dropped columns. The table's current columns are added below.
        dropped = set(map(str.casefold, target.in_oracle.dropped)).difference(map(str.casefold, route.unmasked))
        ways = {name: way for name, way in ways.items() if name and name.casefold() in dropped}
        listed = set(map(str.casefold, route.include_columns))
        ways |= {name: it.mask for it in route.columns for name in (it.column, it.name)}
        ways |= dict.fromkeys(route.exclude_columns, "exclude")
        for column in target.in_oracle.columns:
            if it := shaped.get(column.name):
                ways |= dict.fromkeys((it.name, it.known_as, it.target_name) if it.mask else (), it.mask)
            elif not listed or (column.known_as or column.name).casefold() in listed:
                ways |= dict.fromkeys((column.name, column.known_as), "exclude")
        return cls(
            columns={name.casefold(): way for name, way in ways.items() if name and way},
            included=digest(sorted(route.listed_columns)) if route.listed_columns else None,
            filter=digest(route.filter) if route.filter else None,
        )

    def among(self, target: Target) -> "Hiding":
        """Leave out the columns that this target never had."""
        table = target.in_oracle
        names = [*table.dropped, *(name for it in table.columns for name in (it.name, it.known_as) if name)]
        had = set(map(str.casefold, names))
        return self.but(columns={name: way for name, way in self.columns.items() if name in had})

    def exceeds(self, earlier: "Hiding | None") -> bool:
        """Tell whether this may hide something that `earlier` showed. None is taken to have hidden nothing."""
        earlier = earlier or Hiding()
        return (
            any(earlier.columns.get(name) not in (way, "blank", "exclude") for name, way in self.columns.items())
            or self.included not in (None, earlier.included)
            or self.filter not in (None, earlier.filter)
        )


@dataclass(frozen=True)
class Redactor:
    """Hides values in rows that come from an earlier table, and not from Oracle."""

    hasher: Hasher | None = None
    # The Oracle columns that the filter reads, and the function that evaluates the filter on them.
    tested: tuple[Column, ...] = ()
    test: Callable[[pa.RecordBatch], pa.Array] = lambda rows: pa.repeat(True, len(rows))
