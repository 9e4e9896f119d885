"""The names of a route's tables in ClickHouse."""

import re
import uuid
from functools import partial
from typing import NamedTuple

from redoline.core.route import Route
from redoline.destinations.clickhouse.client import TableRef

# Each target database has these, for all of its pipelines.
JOURNAL, STATUS = "redoline_journal", "redoline_status"
_OF_A_LOAD = re.compile(r"_redoline_(load|rows|next|batch|keys)_([0-9a-f]{16})_([0-9a-f]{16})(?:_\w+)?")


class OwnTable(NamedTuple):
    """A work table of one load of one route, with what its name says about it."""

    ref: TableRef
    kind: str
    route_id: str
    load_id: str

    @classmethod
    def at(cls, ref: TableRef) -> "OwnTable | None":
        found = _OF_A_LOAD.fullmatch(ref.name)
        return cls(ref, *found.groups()) if found else None


def live_table(route: Route) -> TableRef:
    return TableRef(route.database, route.name)


def all_shards_table(route: Route) -> TableRef:
    return TableRef(route.database, f"{route.name}_all")


def own_table(kind: str, route: Route, *ids: str) -> TableRef:
    return TableRef(route.database, "_".join(["_redoline", kind, route.id, *ids]))


def new_batch_table(route: Route, load_id: str, kind: str = "batch") -> TableRef:
    """Return a name that is never reused, because a mutation looks its table up by name only when it runs."""
    return own_table(kind, route, load_id, uuid.uuid4().hex[:8])


# The work tables of verification, repair and `erase`. Each function takes the route.
clone_table = partial(own_table, "check")
stage_clone_table = partial(own_table, "check_rows")
differences_table = partial(own_table, "differences")
fetched_table = partial(own_table, "fetched")
recent_keys_table = partial(own_table, "recent")
erased_table = partial(own_table, "erase")


def comparison_tables(route: Route) -> list[TableRef]:
    return [it(route) for it in (clone_table, stage_clone_table, differences_table, fetched_table, recent_keys_table)]
