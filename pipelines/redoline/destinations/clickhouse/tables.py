"""Creates, swaps and drops our tables."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from redoline.core.errors import ClickHouseError, TableError, TransientError
from redoline.core.hiding import Hiding, Redactor
from redoline.core.owner import Owner, SourceDatabase
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.catalog import Catalog, Found, TableMetadata
from redoline.destinations.clickhouse.client import LOGIN_FAILED, Client, TableRef, literal, quote
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.exceptions import (
    exceptions_definition,
    exceptions_ref,
    exceptions_table,
    exceptions_ttl,
    is_exceptions_table,
)
from redoline.destinations.clickhouse.late_inserts import renew_token
from redoline.destinations.clickhouse.ownership import loads_of_others, require_ours_or_lost, require_ours_to_replace
from redoline.destinations.clickhouse.preflight import (
    RIGHT_TO_SEE_PARTS,
    database_engine,
    require_engine,
    require_rights,
    unfit_database,
)
from redoline.destinations.clickhouse.premade import Premade
from redoline.destinations.clickhouse.table_names import (
    OwnTable,
    clone_table,
    comparison_tables,
    erased_table,
    live_table,
    own_table,
    stage_clone_table,
)
from redoline.destinations.clickhouse.views import create_views, view_refs, views_to_remake

log = logging.getLogger("redoline")


def stage_table(route: Route, load_id: str) -> TableRef:
    return ENGINES[route.engine].stage_of(route, load_id)


class Tables:
    def __init__(self, client: Client, owner: Owner) -> None:
        self._client = client
        self._owner = owner
        # The UUIDs of tables whose comments could not be changed.
        self._unclaimed: set[str] = set()
        # And of those whose views ClickHouse has refused.
        self._without_views: set[str] = set()
        self._catalog = Catalog(client)

    def look_up(self, refs: Collection[TableRef]) -> dict[TableRef, Found]:
        return self._catalog.look_up(refs)

    def settle(self, target: Target, *, keeps_premade: bool = False) -> Target:
        """Return the target as it will be built: as the config says, or like the table that the user made for it."""
        engine = self._engine(target)
        require_engine(self._client, target.route, engine.definition().engine)
        self._require_rights(engine)
        found = self._require_replaceable(target)
        if found and (found.metadata is None or found.metadata.is_premade):
            premade = Premade(self._client, target)
            # Else the config has been changed since, and wins. DDL must not cost the user their definition.
            if found.metadata is None or keeps_premade or not premade.conflict():
                return premade.target()
        return target

    def create_sql(self, target: Target) -> str:
        """Return the statement that would make the table, for people to read."""
        engine = self._engine(target)
        on_cluster, definition = self._client.topology.on_cluster, self._client.definition_sql(engine.definition())
        return f"CREATE TABLE {engine.live.sql}{on_cluster} {definition}"

    def has_rows(self, route: Route) -> bool:
        return any(found.has_rows for found in self.look_up([live_table(route)]).values())

    def create_stage(self, target: Target, load_id: str) -> None:
        route, engine = target.route, self._engine(target)
        found = database_engine(self._client, route.database)
        if finding := unfit_database(self._client, route.database, found):
            raise TableError(f"{route.source}: {finding.problem}", remedy=finding.fix)
        self._client.require_all_hosts(f"Loading {route}")
        # CREATE DATABASE needs a right of its own, even for a database that exists.
        if not found:
            self._client.create_database(route.database)
        stage, metadata = stage_table(route, load_id), self._metadata(target, load_id)
        try:  # a setting or a codec that ClickHouse refuses must show now, and not after the load
            self._create(engine, self._successor(engine, load_id), load_id)
        except ClickHouseError as error:
            if isinstance(error, TransientError) or error.code in LOGIN_FAILED:
                raise
            remedy = "Correct its layout in the config. `redoline plan` shows the CREATE TABLE."
            raise TableError(f"{route.source}: {error.cause}", remedy=remedy) from None
        if not engine.swaps_stage_in:
            self._client.create(stage, replace(engine.stage_definition(), is_durable=True), metadata.sql)

    def drop_outdated_exceptions(self, target: Target) -> None:
        """They may show what the target hides. Its load sets aside again the rows that are still unfit."""
        if (found := self._exceptions(target.route)) and Hiding.of(target) != (found[1].hiding or Hiding()):
            self._client.drop(found[0], at_once=True)

    def create_exceptions(self, target: Target, load_id: str) -> None:
        """It outlasts a reload."""
        if table := exceptions_table(target.route):
            self._client.create_if_absent(
                table, exceptions_definition(target.route), self._metadata(target, load_id).sql
            )
            renew_token(self._client, table)  # an earlier load's insert may have values that are now hidden
            if f"toIntervalDay({target.route.exceptions_days})" not in self._client.value(
                f"SELECT engine_full FROM system.tables WHERE {table.is_it('name')}"
            ):
                right = f"ALTER TTL ON {quote(table.database)}.*"
                require_rights(self._client, target.route, [right], "a change of `exceptions_days`")
                self._client.alter(table, f"MODIFY TTL {exceptions_ttl(target.route)}")

    def exceptions_of(self, route: Route) -> TableRef | None:
        """Return its table of exceptions, which stays when the config no longer sets rows aside."""
        return found[0] if (found := self._exceptions(route)) else None

    def _exceptions(self, route: Route) -> tuple[TableRef, TableMetadata] | None:
        table = exceptions_ref(route)
        metadata = next((it.metadata for it in self.look_up([table]).values()), None)
        # Another route's target may have that name.
        is_it = metadata and metadata.pipeline == self._owner.pipeline and is_exceptions_table(self._client, table)
        return (table, metadata) if metadata and is_it else None

    def own_tables(self, databases: Collection[str], route_id: str = "") -> list[OwnTable]:
        shards = self._client.system_rows(
            f"SELECT database, name FROM system.tables WHERE database IN ({', '.join(map(literal, databases))}) "
            f"AND startsWith(name, '_redoline_') AND position(name, {literal(route_id)})"
        )
        refs = dict.fromkeys(TableRef(*row) for rows in shards for row in rows)
        return list(filter(None, map(OwnTable.at, refs)))

    def drop_other_loads(self, route: Route, *load_ids: str) -> None:
        tables = self.own_tables([route.database], route.id)
        if others := [it for it in tables if it.route_id == route.id and it.load_id not in load_ids]:
            found = self._look_up_readable([live_table(route), *(it.ref for it in others)])
            kept = loads_of_others(self._owner, live_table(route), found)
            for table in others:
                if table.load_id not in kept:
                    self._client.drop(table.ref)

    def require_ours(self, target: Target, load_id: str, found: Iterable[Found | None]) -> None:
        """Raise if a later release has one of these tables, or another home has taken this load's."""
        for it in filter(None, found):
            if it.too_new:
                raise it.too_new
            if it.metadata and it.metadata.load_id == load_id and it.metadata.owner != self._owner:
                require_ours_or_lost(self._client, self._owner, target, it.metadata)

    def claim(self, target: Target, database: SourceDatabase, found: Found) -> None:
        """Bring the owner in a live table's mark up to date. Copying goes on even if that cannot be done."""
        metadata = found.metadata
        if metadata and metadata.owner and metadata.owner.is_another_config_beside(self._owner):
            return
        if (
            metadata
            and (metadata.owner != self._owner or not metadata.source_database)
            and found.uuid not in self._unclaimed
        ):
            try:
                metadata = metadata.model_copy(update={"source_database": database})
                self._set_owner(target.route, metadata, self._engine(target).query_id)
            except ClickHouseError as error:
                self._unclaimed.add(found.uuid)
                log.warning("%s does not record its owner yet. %s", target.route, error)

    def view_refs(self, route: Route) -> list[TableRef]:
        return view_refs(self._client, route)

    def restore_views(self, target: Target, load_id: str, found: Mapping[TableRef, Found], ddl_scn: int = 0) -> None:
        """Make again the live table's views that `found` lacks. Copying goes on even if that cannot be done."""
        live = found.get(live_table(target.route))
        if not live or not (metadata := live.metadata) or not live.is_of(load_id) or not metadata.is_of(self._owner):
            return
        # A table that DDL has begun to alter is no longer what the target says.
        if (
            live.mismatch
            or max(metadata.ddl_scn, metadata.begun_scn or 0) > ddl_scn
            or live.uuid in self._without_views
        ):
            return
        if refs := views_to_remake(self._client, target.route, load_id, found):
            try:
                create_views(self._engine(target), self._metadata(target, load_id), refs, found)
            except ClickHouseError as error:
                if not isinstance(error, TransientError):
                    self._without_views.add(live.uuid)
                log.warning("The views of %s could not be made again. %s", target.route, error)

    def take_over(self, route: Route) -> bool:
        """Return whether the live table was another owner's."""
        for it in self._look_up_readable([live_table(route)]).values():
            if (
                (metadata := it.metadata)
                and metadata.pipeline == self._owner.pipeline
                and metadata.owner not in (None, self._owner)
            ):
                self._set_owner(route, metadata, None)
                return True
        return False

    def build(
        self,
        target: Target,
        load_id: str,
        scn: int,
        time: datetime,
        redactor: Redactor,
        old_names: Mapping[str, str] | None = None,
    ) -> None:
        """Make the table that `publish` swaps in, from a stage that is loaded and still. Safe to repeat."""
        route, engine = target.route, self._engine(target)
        self._client.require_all_hosts(f"Building {route}")
        old = self.look_up([engine.live]).get(engine.live)
        stage, table = stage_table(route, load_id), self._successor(engine, load_id)
        if old and old.metadata and old.metadata.load_id == load_id:
            if engine.keeps_stage:  # cursors from a backup may have had rows loaded into it again
                engine.fill(Build(stage, engine.live, None, load_id, scn, time, redactor))
            return
        if not engine.swaps_stage_in:
            self._client.drop(table, query_id=engine.query_id)
            self._create(engine, table, load_id)
        engine.retire_changed_rows(stage)
        ours, hiding = (engine.live, old.metadata.hiding) if old and old.metadata else (None, None)
        engine.fill(Build(stage, table, ours, load_id, scn, time, redactor, hiding, old_names or {}))

    def publish(self, target: Target, load_id: str, *, was_live: bool = False) -> None:
        """Put the built table in the live table's place. Safe to repeat.

        `was_live` tells that an earlier load has taken changes under that name, even if its table is gone.
        """
        route, engine = target.route, self._engine(target)
        live, built = engine.live, self._successor(engine, load_id)
        self._client.require_all_hosts(f"Swapping in {route}")  # so an earlier try's swap is not still to come
        old, views = self._require_replaceable(target), engine.views()
        # Before the swap, since only the old table's mark tells that these are its views.
        of_other_engines = {suffix for it in ENGINES.values() for suffix in it.view_suffixes} - views.keys()
        for view, found in self.look_up([TableRef(route.database, route.name + it) for it in of_other_engines]).items():
            if old and old.metadata and found.metadata and found.metadata.load_id == old.metadata.load_id:
                self._client.drop(view)
        if old and old.metadata and Hiding.of(target).exceeds(old.metadata.hiding):
            for table in [*comparison_tables(route), erased_table(route)]:  # left by work that was cut short
                self._client.drop(table)
        if not (old and old.metadata and old.metadata.load_id == load_id):  # a repeated EXCHANGE would swap back
            if was_live or (old and old.metadata):
                engine.refuse_late_inserts(built)
            verb, link = ("EXCHANGE TABLES", "AND") if old else ("RENAME TABLE", "TO")
            self._client.define(f"{verb} {built.sql} {link} {live.sql}", query_id=engine.query_id)
            self._client.fencing_tokens.pop(live, None)
            if not self.holds(live, load_id):
                raise TransientError(f"ClickHouse did not swap {built} in as {live}.", remedy="Run again.")
        self._create_views(engine, load_id)
        for table in {built} if engine.keeps_stage else {built, stage_table(route, load_id)}:
            self._client.drop(table)

    def alter(self, alteration: Alteration, target: Target, load_id: str, scn: int) -> None:
        """Safe to repeat."""
        engine, client = self._engine(target), self._client
        client.require_all_hosts(f"Altering {target.route}")
        if not self.is_altered(target, scn):
            was = next(
                (it.metadata for it in self.look_up([engine.live]).values() if it.metadata),
                self._metadata(target, load_id),
            )
            engine.refuse_late_inserts(engine.live)
            if was.begun_scn != scn:
                alteration.set_aside_old_columns(scn)
            done = f"MODIFY COMMENT {self._metadata(target, load_id, scn).sql}"
            if client.topology.is_replicated:  # one replica changes the columns for all, but each its own comment
                begun = f"MODIFY COMMENT {was.model_copy(update={'begun_scn': scn}).sql}"
                for commands in filter(None, [begun, ", ".join(alteration.commands()), done]):
                    client.alter(engine.live, commands, query_id=engine.query_id)
            else:
                client.alter(engine.live, ", ".join([*alteration.commands(), done]), query_id=engine.query_id)
        self._create_views(engine, load_id)

    def is_altered(self, target: Target, scn: int) -> bool:
        return any(
            it.metadata and it.metadata.ddl_scn >= scn for it in self.look_up([live_table(target.route)]).values()
        )

    def clone(self, target: Target, load_id: str) -> None:
        """Keep the live table as it is now. The clone shares its files, so this takes no time or room."""
        route, engine = target.route, self._engine(target)
        engine.before_clone()
        stage = {stage_clone_table(route): stage_table(route, load_id)} if engine.keeps_stage else {}
        for clone, table in ({clone_table(route): engine.live} | stage).items():
            self._client.clone(table, clone)

    def _require_rights(self, engine: Engine) -> None:
        route, rights, needed_by = engine.target.route, engine.rights(), ""
        # Its parts tell whether the table was written to after its cursor was saved.
        if route.mode == "cdc" and engine.target.is_looked_up and RIGHT_TO_SEE_PARTS not in rights:
            rights, needed_by = [*rights, RIGHT_TO_SEE_PARTS], f"the looked-up table {route.source}"
        require_rights(self._client, route, rights, needed_by)

    def _require_replaceable(self, target: Target) -> Found | None:
        """Raise if the route's names are taken by anything but its own tables, or an empty one. Return that table."""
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
            require_ours_to_replace(self._client, self._owner, target, old.metadata)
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

    def _create_views(self, engine: Engine, load_id: str) -> None:
        refs = self.view_refs(engine.target.route)
        create_views(engine, self._metadata(engine.target, load_id), refs, self.look_up(refs))

    def _create(self, engine: Engine, table: TableRef, load_id: str) -> None:
        metadata = self._metadata(engine.target, load_id).sql
        if engine.target.is_premade:
            self._client.define(f"CREATE TABLE {table.sql}", f"AS {engine.live.sql} COMMENT {metadata}")
        else:
            self._client.create(table, engine.definition(), metadata)

    def _successor(self, engine: Engine, load_id: str) -> TableRef:
        route = engine.target.route
        return stage_table(route, load_id) if engine.swaps_stage_in else own_table("next", route, load_id)

    def _engine(self, target: Target) -> Engine:
        return ENGINES[target.route.engine](self._client, target)

    def holds(self, table: TableRef, load_id: str) -> bool:
        found = self.look_up([table]).get(table)
        return bool(found and found.is_of(load_id))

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
