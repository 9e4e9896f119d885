"""CollapsingMergeTree. A batch cancels the rows that the table really has, so a replay cannot cancel one twice."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from redoline.core.target import Target
from redoline.destinations.clickhouse.client import TableRef, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.mutations import delete
from redoline.destinations.clickhouse.types import column_types
from redoline.destinations.clickhouse.versions import among

SIGN = "_sign"
_SIGN_SUMS = "sign_sums"


class Collapsing(Engine):
    """Keeps a table whose rows carry a sign, so that sums are right without FINAL."""

    checks: ClassVar[Mapping[str, str]] = {_SIGN_SUMS: "The signs of each key's rows add up to 0 or 1."}

    @classmethod
    def own_columns(cls, target: Target) -> Iterable[str]:
        return [*super().own_columns(target), SIGN, "__sign"]

    def definition(self) -> Definition:
        return self._laid_out(column_types(self.target.stored) | {SIGN: "Int8"}, f"CollapsingMergeTree({SIGN})")

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        found = f"SELECT {self._signed(-1)} FROM {table.sql} FINAL WHERE {self._touched_by(batch)}"
        # A cancelling row must be stored before the row that follows it.
        rows = f"SELECT * FROM ({self._live_in(batch, self._signed(1))} UNION ALL {found}) ORDER BY __sign"
        self._insert_select(table, [*self._stored_names, SIGN], rows)

    def fill(self, build: Build) -> None:
        self._insert_select(build.table, [*self._stored_names, SIGN], self._live_in(build.stage, self._signed(1)))

    def current(self, table: TableRef) -> str:
        return f"SELECT {self._stored_columns} FROM {table.sql} FINAL"

    def miscounted_keys(self, table: TableRef, condition: str) -> str:
        """FINAL hides a row that is there twice, and a lone cancelling row. A sum over the signs counts both."""
        key, storage_key = self._identity, quoted(it.target_name for it in self._placed_by)
        signed = f"SELECT {storage_key}, {SIGN} AS __sign FROM {table.sql} WHERE {condition}"
        both = f"{signed} UNION ALL SELECT {storage_key}, toInt8(-1) FROM {table.sql} FINAL WHERE {condition}"
        return f"SELECT DISTINCT {key} FROM ({both}) GROUP BY {storage_key} HAVING sum(__sign) != 0"

    def before_repair(self, keys: TableRef, scn: int) -> None:
        """Delete the keys' rows if some are hidden from FINAL, because `apply` could not cancel those."""
        to_mend = among(self.target.identity, keys.sql)
        if self.client.rows(f"{self.miscounted_keys(self.live, to_mend)} LIMIT 1"):
            delete(self.client, self.live, self.target.identity, keys)

    def faults(self, table: TableRef) -> dict[str, str]:
        key = quoted(self._key)
        rows = self._unexpired(f"SELECT * FROM {table.sql}")
        wrong = self.client.total(
            f"SELECT count() FROM (SELECT 1 FROM ({rows}) GROUP BY {key} HAVING sum({SIGN}) NOT IN (0, 1))"
        )
        problem = f"{self.live} has {wrong:,} keys whose signs add up to neither 0 nor 1."
        return {_SIGN_SUMS: f"{problem}\nRun `redoline repair` for this table."} if wrong else {}

    def _signed(self, sign: int) -> str:
        return f"{self._stored_columns}, toInt8({sign}) AS __sign"
