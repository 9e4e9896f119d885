"""What follows a table's name in CREATE TABLE."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from redoline.destinations.clickhouse.sql import literal, quote, quoted

# Without these, ClickHouse refuses a projection where merges fold rows, and lightweight deletes beside one.
PROJECTION_SETTINGS = {
    "deduplicate_merge_projection_mode": "rebuild",
    "lightweight_mutation_projection_mode": "rebuild",
}


@dataclass(frozen=True)
class Definition:
    """A table's columns, engine, keys and settings. Column names are ClickHouse's."""

    columns: Mapping[str, str]
    engine: str
    order_by: Sequence[str]
    partition_sql: str | None = None
    primary_key: Sequence[str] = ()
    ttl_sql: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    codecs: Mapping[str, str] = field(default_factory=dict)
    indexes: Mapping[str, str] = field(default_factory=dict)
    projections: Mapping[str, str] = field(default_factory=dict)
    # A comment is no reason to alter a table.
    comments: Mapping[str, str] = field(default_factory=dict, compare=False)
    # Set if a checkpoint advances on the reply to an insert, so that its rows must survive a power cut.
    is_durable: bool = False

    @property
    def sql(self) -> str:
        columns = [
            f"{quote(name)} {kind}"
            + (f" COMMENT {literal(self.comments[name])}" if name in self.comments else "")
            + (f" CODEC({self.codecs[name]})" if name in self.codecs else "")
            for name, kind in self.columns.items()
        ]
        indexes = [f"INDEX {quote(name)} {sql}" for name, sql in self.indexes.items()]
        projections = [f"PROJECTION {quote(name)} {sql}" for name, sql in self.projections.items()]
        settings = {"allow_nullable_key": "1", **self.settings}
        clauses = [
            "(\n    " + ",\n    ".join([*columns, *indexes, *projections]) + "\n)",
            f"ENGINE = {self.engine}",
            self.partition_sql and f"PARTITION BY ({self.partition_sql})",
            f"PRIMARY KEY ({quoted(self.primary_key)})" if self.primary_key else None,
            f"ORDER BY ({quoted(self.order_by)})",
            self.ttl_sql and f"TTL {self.ttl_sql}",
            "SETTINGS " + ", ".join(f"{name} = {_setting(value)}" for name, value in settings.items()),
        ]
        return "\n".join(filter(None, clauses))


def _setting(value: str) -> str:
    return value if value.isascii() and value.isdigit() else literal(value)
