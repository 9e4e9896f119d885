"""Times such as 9999-12-31, which stand for "never", in columns whose ClickHouse type does not reach that far."""

from collections.abc import Collection

from redoline.core.number_types import with_columns
from redoline.core.table import TIMES, Column
from redoline.core.target import Target


def lacks_years(column: Column) -> bool:
    """Tell whether it is kept in nanoseconds, which span only 1678 to 2261. Such a column is clamped by default."""
    return column.kind in TIMES and column.scale > 6


def without_default_clamping(target: Target, names: Collection[str]) -> Target:
    """Undo that default for these columns, for a table that was made without it and may have no `_exact`."""
    route = target.route
    asked = {it.column.casefold() for it in route.columns if it.on_unfit == "clamp"}
    clamped = [
        it
        for it in target.source.columns
        if it.clamps and it.name in names and asked.isdisjoint({it.name.casefold(), (it.known_as or "").casefold()})
    ]
    if route.on_unfit == "clamp":
        return target
    return with_columns(target, {it.name: it.but(clamps=False, travels_as_text=False) for it in clamped})
