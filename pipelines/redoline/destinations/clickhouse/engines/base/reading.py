"""The part of an engine that reads: for views, for lookups by key, and for verification."""

from abc import abstractmethod

from redoline.core.table import ROWID
from redoline.core.target import Cutoff
from redoline.destinations.clickhouse.client import TableRef, quote, quoted
from redoline.destinations.clickhouse.engines.base.layout import EngineLayout
from redoline.destinations.clickhouse.expressions import due_time, later_than
from redoline.destinations.clickhouse.table_names import all_shards_table
from redoline.destinations.clickhouse.types import column_type
from redoline.destinations.clickhouse.versions import DELETED, VERSION


class EngineReading(EngineLayout):
    """Builds the queries over a target. Each default follows from `current`."""

    @abstractmethod
    def current(self, table: TableRef) -> str: ...

    def current_columns(self) -> dict[str, str]:
        return {it.target_name: column_type(it) for it in self.target.stored.columns if it.name != ROWID.name}

    def views(self) -> dict[str, str]:
        """Return each view's query, by the suffix of its name."""
        return {"_current": self._unexpired(self.shown(self.current(self._view_source)))}

    def shown(self, rows: str) -> str:
        """Return the query for the columns of `_current`, the computed ones too, over these rows."""
        computed = "".join(f", {sql} AS {quote(name)}" for name, sql in self.target.computed.items())
        return f"SELECT {quoted(self.current_columns())}{computed} FROM ({rows})"

    def rows_where(self, table: TableRef, condition: str, scn: int) -> str:
        """Return the query for some of the source's rows, with `_exact`, from the stage or the live table."""
        rows = self.current(table) if table == self.live else self._live_in(table, self._stored_columns)
        return f"SELECT * FROM ({rows}) WHERE {condition}"

    def source_rows(self, table: TableRef, keys: str) -> str:
        """Return the query for the source's rows with these keys, from a clone of the table or of its kept stage."""
        rows = self._live_in(table, self._stored_columns) if self.keeps_stage else self.current(table)
        return f"SELECT * FROM ({rows}) WHERE {keys}"

    def count(self, table: TableRef, unexpired: Cutoff | None) -> int:
        """Count the source's rows that the table stands for."""
        return self.client.total(f"SELECT count() FROM ({self.current(table)}) WHERE {later_than(unexpired)}")

    def cutoff(self) -> Cutoff | None:
        """Return a cutoff that selects only rows which the TTL will not remove during a comparison."""
        if not (rule := self.target.expiry):
            return None
        # Several days of one month can expire on the last day of another, and a user's own TTL may round to a day.
        days = 3 * (rule.unit in ("MONTH", "QUARTER", "YEAR")) + self.target.is_premade
        time = f"now64(0, 'UTC') - INTERVAL {rule.amount} {rule.unit} + INTERVAL {days} DAY + INTERVAL 10 MINUTE"
        return Cutoff(column=self.target.stored.column(rule.column), time=self.client.value(f"SELECT toString({time})"))

    @property
    def recency(self) -> str:
        """SQL that is higher for rows written later: the version, or else the part's first block number."""
        return VERSION if self.keeps_stage else "toUInt64(splitByChar('_', _part)[2])"

    def miscounted_keys(self, table: TableRef, condition: str) -> str | None:
        """Return the query for the keys that are wrong in a way that `source_rows` does not show, if any can be."""
        return None

    def wrong_groups(self, table: TableRef, stage: TableRef, condition: str) -> int:
        """Count the groups in a cloned rollup that differ from what its stage's rows add up to."""
        return 0

    def faults(self, table: TableRef) -> dict[str, str]:
        """Run the engine's own checks on a clone, and return a message for each check that fails."""
        return {}

    def _unexpired(self, rows: str) -> str:
        """Filter out expired rows, which ClickHouse removes only at a later merge."""
        if not (rule := self.target.expiry) or rule.column not in self.target.stored.column_names:
            return rows
        return f"SELECT * FROM ({rows}) WHERE {due_time(rule, quote(self.target.name_of(rule.column)))} > now()"

    def _live_in(self, versioned: TableRef, columns: str) -> str:
        return f"SELECT {columns} FROM {versioned.sql} FINAL WHERE NOT {DELETED}"

    @property
    def _view_source(self) -> TableRef:
        return all_shards_table(self.target.route) if self.client.topology.is_sharded else self.live
