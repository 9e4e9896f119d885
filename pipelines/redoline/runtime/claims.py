"""Records the owner in the comments of tables that an earlier release made, or whose home has moved."""

import time
from collections.abc import Mapping, Sequence

from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.tables import Tables
from redoline.runtime.table_task import TableTask

# On a cluster, altering a thousand tables in one step would hold up their changes for minutes.
_MOST_SECONDS = 2


def claim_tables(tables: Tables, tasks: Sequence[TableTask], found: Mapping[TableRef, Found]) -> None:
    """Take tables that have just been verified, and on which no work is running."""
    deadline = time.monotonic() + _MOST_SECONDS
    for it in tasks:
        # DDL that is under way writes the comment too.
        if it.cursor.is_live and not it.steps and time.monotonic() < deadline:
            tables.claim(it.plan.target, it.plan.database.source_database, found[it.table])
