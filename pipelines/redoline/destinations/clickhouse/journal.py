"""The lasting record of verifications, repairs, DDL and gaps."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from redoline.core.quoted_rows import without_rows
from redoline.core.route import Route
from redoline.destinations.clickhouse.catalog import SHARED_COMMENT, later_format_error
from redoline.destinations.clickhouse.client import Client, TableRef
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.table_names import JOURNAL

log = logging.getLogger("redoline")

_COLUMNS = {
    "recorded_at": "DateTime64(3, 'UTC') DEFAULT now64()",
    "pipeline": "LowCardinality(String)",
    "source": "String",
    "target": "String",
    "event": "LowCardinality(String)",
    "first_scn": "UInt64",
    "last_scn": "UInt64",
    "is_ok": "Bool",
    "detail": "String",
    "figures": "Map(String, Int64)",
}
# An event that is recorded again after a crash leaves one row.
_DEFINITION = Definition(_COLUMNS, "ReplacingMergeTree", ["pipeline", "target", "last_scn", "event", "detail"])

Event = Literal["counts", "sums", "checksums", "repair", "rolling", "ddl", "gap"]


@dataclass(frozen=True)
class Journal:
    """Writes one pipeline's events to the table `redoline_journal`."""

    client: Client
    pipeline: str

    def record(
        self,
        route: Route,
        event: Event,
        scns: tuple[int, int],
        detail: str,
        *,
        is_ok: bool,
        figures: Mapping[str, int] | None = None,
    ) -> None:
        table = TableRef(route.database, JOURNAL)
        for (comment,) in self.client.rows(f"SELECT comment FROM system.tables WHERE {table.is_it('name')}"):
            # Pipelines share the journal, so upgrading one must not stop the tables of another.
            if error := later_format_error(table, comment):
                log.warning("The journal lacks the event `%s` of %s. %s", event, route, error)
                return
        self.client.create_if_absent(table, _DEFINITION, SHARED_COMMENT)
        values = (self.pipeline, str(route.source), str(route), event, *scns, is_ok, without_rows(detail))
        row = [*(pa.array([it]) for it in values), pa.array([figures or {}], pa.map_(pa.string(), pa.int64()))]
        self.client.insert(table, [pa.record_batch(row, names=list(_COLUMNS)[1:])])
