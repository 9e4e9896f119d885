"""Plain MergeTree. A batch deletes the rows at every storage key that it touches, and then inserts the new ones."""

from collections.abc import Sequence

from redoline.destinations.clickhouse import mutations
from redoline.destinations.clickhouse.client import TableRef, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.preflight import RIGHT_TO_SEE_PARTS
from redoline.destinations.clickhouse.types import column_types

# A patch part lists the deleted rows, where a mutation would rewrite a column of each part that holds one.
_PATCH_COLUMNS = {"enable_block_number_column": "1", "enable_block_offset_column": "1"}
_BY_PATCH_IF_POSSIBLE = {"lightweight_delete_mode": "lightweight_update", "enable_lightweight_update": 1}
_BY_LIGHT_MUTATION = {"lightweight_delete_mode": "alter_update"}
# Before this release a patch can miss rows without an error. On 25.8 it misses all those of a partitioned table.
_FIRST_WITH_SOUND_PATCHES = (26, 9)
# How long `apply` waits for a mutation before it raises `MutationPending`.
PATIENCE_SECONDS = 5.0


class Merge(Engine):
    """Keeps exactly one row for each of Oracle's, so that readers need no FINAL."""

    options = ("deletes",)
    ways_to_delete = ("lightweight", "mutation")
    folds_rows = False
    _has_begun_deleting = False

    def rights(self) -> Sequence[str]:
        # A lightweight delete updates a hidden column, and so needs this grant.
        update = f"ALTER UPDATE ON {quote(self.live.database)}.*"
        return update, mutations.RIGHT_TO_WATCH, RIGHT_TO_SEE_PARTS

    def definition(self) -> Definition:
        patches = self.target.route.deletes != "mutation" and self._may_have_patches
        return self._laid_out(column_types(self.target.stored), "MergeTree", **(_PATCH_COLUMNS if patches else {}))

    def apply(self, batch: TableRef, table: TableRef, stage: TableRef) -> None:
        if self._has_begun_deleting:
            mutations.await_mutation(self.client, table, 0)
        else:
            mutations.require_no_backlog(self.client, table)
        touched = self._touched_by(batch)
        while self.client.rows(f"SELECT 1 FROM {table.sql} WHERE {touched} LIMIT 1"):
            self._has_begun_deleting = True
            for rows in mutations.key_conditions(self.client, self._placed_by, batch):
                self._begin_deleting(table, rows)
            if not mutations.await_mutation(self.client, table, PATIENCE_SECONDS):
                break
        self._copy(batch, table)

    def recover(self, batch: TableRef, stage: TableRef) -> None:
        """Keep the batch table from being dropped while a running delete still reads it."""
        mutations.require_no_backlog(self.client, self.live)

    def fill(self, build: Build) -> None:
        self._copy(build.stage, build.table)

    def erase(self, scn: int) -> None:
        mutations.require_no_backlog(self.client, self.live)
        self.before_clone()
        mutations.mutate(self.client, self.live, "APPLY DELETED MASK")

    def before_clone(self) -> None:
        patches = f"{self.live.is_it('table')} AND active AND startsWith(partition_id, 'patch')"
        if any(self.client.system_rows(f"SELECT 1 FROM system.parts WHERE {patches} LIMIT 1", self.live)):
            mutations.require_no_backlog(self.client, self.live)
            mutations.mutate(self.client, self.live, "APPLY PATCHES")
            if self._has_projections():  # this rebuilds them rightly, but only as a mutation of its own
                mutations.mutate(self.client, self.live, "APPLY DELETED MASK")

    def current(self, table: TableRef) -> str:
        return f"SELECT {self._stored_columns} FROM {table.sql}"

    def views(self) -> dict[str, str]:
        """ClickHouse uses the sorting key through a view with its definer's rights only if that just lists columns."""
        if self.target.computed or self.target.expiry:
            return super().views()
        return {"_current": f"SELECT {quoted(self.current_columns())} FROM {self._view_source.sql}"}

    def _begin_deleting(self, table: TableRef, rows: str) -> None:
        if self.target.route.deletes == "mutation":
            self.client.execute(
                f"ALTER TABLE {table.sql} DELETE WHERE {rows}", mutations.DO_NOT_WAIT, query_id=self.query_id
            )
        else:
            by_patch = self._may_have_patches and self.client.release >= _FIRST_WITH_SOUND_PATCHES
            by_patch = by_patch and not self._has_projections()
            settings = mutations.DO_NOT_WAIT | (_BY_PATCH_IF_POSSIBLE if by_patch else _BY_LIGHT_MUTATION)
            self.client.execute(f"DELETE FROM {table.sql} WHERE {rows}", settings, query_id=self.query_id)

    def _has_projections(self) -> bool:
        """A user may add one at any time. On 26.11, APPLY PATCHES rebuilds it with wrong values."""
        has_one = f"{self.live.is_it('name')} AND position(create_table_query, ', PROJECTION ')"
        return bool(self.client.rows(f"SELECT 1 FROM system.tables WHERE {has_one}"))

    def _copy(self, versioned: TableRef, table: TableRef) -> None:
        self._insert_select(table, self._stored_names, self._live_in(versioned, self._stored_columns))

    @property
    def _may_have_patches(self) -> bool:
        """Replicas get no patch parts: no quorum covers one, so a lost replica could hold a delete's only record.

        Nor does a table with `projections`, which no query uses while it has a patch part.
        """
        is_unsuited = self.client.topology.is_replicated or self.target.route.projections
        return not is_unsuited and self.client.has_setting("enable_lightweight_update")
