"""The engines that Redoline writes. To add one, subclass `Engine` in a module of its own and list it here."""

from redoline.core.config.sections import TableEntry
from redoline.destinations.clickhouse.engines.append import Append
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.engines.coalescing import Coalescing
from redoline.destinations.clickhouse.engines.collapsing import Collapsing
from redoline.destinations.clickhouse.engines.merge import Merge
from redoline.destinations.clickhouse.engines.replacing import Replacing
from redoline.destinations.clickhouse.engines.rollups import Aggregating, Summing

# By the config's `engine`.
ENGINES: dict[str, type[Engine]] = {
    "replacing": Replacing,
    "merge": Merge,
    "append": Append,
    "collapsing": Collapsing,
    "coalescing": Coalescing,
    "summing": Summing,
    "aggregating": Aggregating,
}


def check_entry(entry: TableEntry) -> None:
    """Raise ValueError unless the entry's engine exists, and takes the options that it is given."""
    if not (engine := ENGINES.get(entry.engine)):
        raise ValueError(f"`engine` must be one of {', '.join(ENGINES)}")
    for option in sorted({option for it in ENGINES.values() for option in it.options}.difference(engine.options)):
        if getattr(entry, option):
            owners = " or ".join(name for name, it in ENGINES.items() if option in it.options)
            raise ValueError(f"`{option}` needs `engine` to be {owners}")
    if entry.deletes and entry.deletes not in engine.ways_to_delete:
        raise ValueError(f"`deletes` must be {' or '.join(engine.ways_to_delete)} for engine {entry.engine}")
    if entry.change_feed and engine.keeps_stage:
        raise ValueError(f"`change_feed` needs an engine that keeps rows, and {entry.engine} keeps only their groups")
    engine.check_options(entry)
