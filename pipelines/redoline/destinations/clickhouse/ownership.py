"""Keeps a pipeline off the tables of users, of other Dagster homes and of other Oracle databases."""

import logging
from collections.abc import Collection, Iterable

from redoline.core.errors import ClickHouseError, TableError
from redoline.core.hiding import Hiding
from redoline.core.owner import Owner, SourceDatabase
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.catalog import Catalog, Found, TableMetadata
from redoline.destinations.clickhouse.client import Client, TableRef, literal
from redoline.destinations.clickhouse.elements import checksum, checksums_of
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.exceptions import exceptions_table
from redoline.destinations.clickhouse.status_table import is_reported_on
from redoline.destinations.clickhouse.table_names import OwnTable, live_table
from redoline.destinations.clickhouse.views import view_refs

log = logging.getLogger("redoline")


class Ownership(Catalog):
    """Finds the tables that one owner may change, and records that owner in their comments."""

    def __init__(self, client: Client, owner: Owner) -> None:
        super().__init__(client)
        self._owner = owner
        # The UUIDs of tables whose comments, or whose views, ClickHouse has refused. They are not tried again.
        self._unclaimed: set[str] = set()
        self._without_views: set[str] = set()

    def view_refs(self, route: Route) -> list[TableRef]:
        return view_refs(self._client, route)

    def own_tables(self, databases: Collection[str], route_id: str = "") -> list[OwnTable]:
        shards = self._client.system_rows(
            f"SELECT database, name FROM system.tables WHERE database IN ({', '.join(map(literal, databases))}) "
            f"AND startsWith(name, '_redoline_') AND position(name, {literal(route_id)})"
        )
        refs = dict.fromkeys(TableRef(*row) for rows in shards for row in rows)
        return list(filter(None, map(OwnTable.at, refs)))

    def drop_other_loads(self, route: Route, *load_ids: str) -> None:
        """Drop the route's work tables, except these loads'. Only the live table's owner may drop another owner's."""
        live, tables = live_table(route), self.own_tables([route.database], route.id)
        if others := [it for it in tables if it.route_id == route.id and it.load_id not in load_ids]:
            found = self._look_up_readable([live, *(it.ref for it in others)])
            comments = {ref: it.metadata for ref, it in found.items() if it.metadata}
            owns_live = (of_live := comments.get(live)) and of_live.owner and of_live.is_of(self._owner)
            foreign = {it.load_id for it in comments.values() if not it.is_of(self._owner)}
            for table in others:
                if owns_live or table.load_id not in foreign:
                    self._client.drop(table.ref)

    def require_ours(self, target: Target, load_id: str, found: Iterable[Found | None]) -> None:
        """Raise if a later release made one of these tables, or another owner has taken this load's table."""
        for it in filter(None, found):
            if it.too_new:
                raise it.too_new
            if it.metadata and it.is_of(load_id) and it.metadata.owner != self._owner:
                self._require_ours_or_abandoned(target, it.metadata)

    def claim(self, target: Target, database: SourceDatabase, found: Found) -> None:
        """Bring a live table's comment up to date: its owner, and what Redoline made. A failure is only logged."""
        if not (metadata := found.metadata) or found.uuid in self._unclaimed:
            return
        is_outdated = metadata.owner != self._owner or not metadata.source_database or metadata.made is None
        if is_outdated and not (metadata.owner and metadata.owner.is_another_config_beside(self._owner)):
            try:
                metadata = metadata.but(source_database=database, made=metadata.made or self._made(target))
                self._set_owner(target.route, metadata, self._engine(target).query_id)
            except ClickHouseError as error:
                self._unclaimed.add(found.uuid)
                log.warning("%s does not record its owner yet. %s", target.route, error)

    def list_own_elements(self, target: Target, load_id: str) -> None:
        """If an earlier release made this load's live table, record what it made, before the target is forgotten."""
        live = live_table(target.route)
        metadata = self._metadata_of(live)
        if metadata and metadata.load_id == load_id and metadata.made is None and metadata.is_of(self._owner):
            try:
                self._client.alter(live, f"MODIFY COMMENT {metadata.but(made=self._made(target)).sql}")
            except ClickHouseError as error:
                log.warning("%s keeps the codecs and settings of its earlier config. %s", target.route, error)

    def take_over(self, route: Route) -> bool:
        """Record this owner in the live table's comment. Return whether the table had another owner."""
        for it in self._look_up_readable([live_table(route)]).values():
            metadata = it.metadata
            if metadata and metadata.pipeline == self._owner.pipeline and metadata.owner not in (None, self._owner):
                self._set_owner(route, metadata, None)
                return True
        return False

    def _require_replaceable(self, target: Target) -> Found | None:
        """Return the live table. Raise if one of the route's names is taken by a table that we may not replace."""
        route, live = target.route, live_table(target.route)
        found = self._look_up_readable([live, *self.view_refs(route), *filter(None, [exceptions_table(route)])])
        for ref, it in found.items():
            if it.metadata and (
                it.metadata.pipeline != self._owner.pipeline
                or it.metadata.source not in (str(route.source), target.former_source)
            ):
                holder = f"copies {it.metadata.source} for {it.metadata.pipeline}"
            elif not it.metadata and (ref != live or it.has_rows):
                holder = "is not Redoline's" + (", and holds rows" if it.has_rows else "")
            elif it.mismatch:
                raise it.mismatch
            else:
                continue
            raise TableError(
                f"{route.source} cannot be copied to {route}: {ref} exists in ClickHouse and {holder}.",
                remedy="Give the table another `target`, or run: "
                f"DROP TABLE {ref.sql}{self._client.topology.on_cluster};",
            )
        if (old := found.get(live)) and old.metadata:
            self._require_ours_or_abandoned(target, old.metadata)
            # Configs of one name share their checkpoints, so either may write to a table. Only its owner replaces it.
            if (other := old.metadata.owner) and other.is_another_config_beside(self._owner):
                problem = f"belongs to another config with the same `name`, {other.config_path}"
                raise _not_ours(route, problem, "Use that config")
        return old

    def _look_up_readable(self, refs: Collection[TableRef]) -> dict[TableRef, Found]:
        found = self.look_up(refs)
        for it in found.values():
            if it.too_new:
                raise it.too_new
        return found

    def _set_owner(self, route: Route, metadata: TableMetadata, query_id: str | None) -> None:
        self._client.require_all_hosts(f"Recording the owner of {route}")
        metadata = metadata.model_copy(update={"owner": self._owner})
        self._client.alter(live_table(route), f"MODIFY COMMENT {metadata.sql}", query_id=query_id)

    def _metadata(self, target: Target, load_id: str, ddl_scn: int = 0) -> TableMetadata:
        return TableMetadata(
            pipeline=self._owner.pipeline,
            source=str(target.route.source),
            source_database=target.source_database,
            owner=self._owner,
            load_id=load_id,
            is_premade=target.is_premade,
            ddl_scn=ddl_scn,
            shards=self._client.shard_names,
            hiding=Hiding.of(target),
        )

    def _table_metadata(self, target: Target, load_id: str, was: TableMetadata | None, scn: int = 0) -> TableMetadata:
        """Return the metadata of the target's own table. `was` is that of the table which it continues or replaces."""
        metadata = self._metadata(target, load_id, scn).but(made=self._made(target))
        if not target.comments:
            return metadata.but(description=was.description, comments=was.comments) if was else metadata
        texts = self._engine(target).definition().comments.values()
        comments = " ".join(checksum("comment", it) for it in texts)
        return metadata.but(description=target.comments.table, comments=comments or None)

    def _made(self, target: Target) -> str:
        return checksums_of(self._engine(target).definition(), is_premade=target.is_premade)

    def _engine(self, target: Target) -> Engine:
        return ENGINES[target.route.engine](self._client, target)

    def _require_ours_or_abandoned(self, target: Target, metadata: TableMetadata) -> None:
        """Raise unless this owner may write to the table that has this metadata."""
        route, owner, other, source = target.route, self._owner, metadata.owner, target.source_database
        if other is None:
            return
        # A user who points their own config at another database is told elsewhere to reload.
        is_same_config = (other.id, other.config) == (owner.id, owner.config)
        if source and source.differs_from(metadata.source_database) and not is_same_config:
            problem = f"copies another Oracle database ({metadata.source_database}), and this config reads {source}"
            raise _not_ours(route, problem, "Check `source.dsn`")
        if self._is_active(other, route):
            raise _not_ours(route, f"belongs to another Dagster home, whose lock is in {other}", "Check DAGSTER_HOME")

    def _is_active(self, other: Owner, route: Route) -> bool:
        """Tell whether another owner may still write to the route's table."""
        if other.shares_lock_with(self._owner):
            return False
        if other.id == self._owner.id:  # our checkpoints were moved or restored from there
            return other.is_writing_on_this_host()
        if other.is_on_this_host:
            return not other.is_deleted()
        return is_reported_on(self._client, self._owner.pipeline, route)


def _not_ours(route: Route, problem: str, first: str) -> TableError:
    return TableError(
        f"{route.source} cannot be copied to {route}: that table {problem}.",
        remedy=f"{first}, or give the table another `target`. To replace it, run `redoline take-over` for this table.",
    )
