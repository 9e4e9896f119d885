"""The one way to begin a load in ClickHouse, wherever its rows come from."""

import uuid

from redoline.core.target import Target
from redoline.destinations.clickhouse.tables import Tables


def create_load(tables: Tables, target: Target, *, copies_live_rows: bool = False) -> str:
    """Create the stage and the exceptions table for a target from `Tables.settle`, and return the new load's id."""
    load_id = uuid.uuid4().hex[:16]
    tables.create_stage(target, load_id)
    if not copies_live_rows:  # a copy of the live table would not set the dropped rows aside again
        tables.drop_outdated_exceptions(target)
    tables.create_exceptions(target, load_id)
    return load_id
