"""The life cycle of a target's tables, from the stage of a load to the live table and its views."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial

from redoline.core.errors import ClickHouseError, TableError, TransientError
from redoline.core.hiding import Hiding, Redactor
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse import exceptions, preflight, table_names
from redoline.destinations.clickhouse.additions import Additions, is_about_the_statement
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.catalog import Found, TableMetadata
from redoline.destinations.clickhouse.client import LOGIN_FAILED, TableRef, quote
from redoline.destinations.clickhouse.elements import in_order
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Build, Engine
from redoline.destinations.clickhouse.mutations import mutate
from redoline.destinations.clickhouse.ownership import Ownership
from redoline.destinations.clickhouse.premade import Premade
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.views import create_views, require_computable, views_to_remake

log = logging.getLogger("redoline")

_ROUNDS_OF_ADDITIONS = 5


def stage_table(route: Route, load_id: str) -> TableRef:
    return ENGINES[route.engine].stage_of(route, load_id)


class Tables(Ownership):
    """Creates, builds, swaps in, alters and clones the tables of one owner."""

    def settle(self, target: Target, *, keeps_premade: bool = False) -> Target:
        """Return the target as it will be built: as the config says, or like the table that the user made for it."""
        route, engine = target.route, self._engine(target)
        require_computable(engine)
        preflight.require_engine(self._client, route, engine.definition().engine)
        preflight.require_rights(self._client, engine.rights(), f"engine {route.engine}")
        if route.mode == "cdc":
            preflight.require_sight_of_parts(self._client)
        if route.exceptions_name:
            rights = preflight.rights_against_late_inserts(route.database)
            preflight.require_rights(self._client, rights, "a table of exceptions")
        found = self._require_replaceable(target)
        if found and (found.metadata is None or found.metadata.is_premade):
            premade = Premade(self._client, target)
            # A config that conflicts with the table was edited later, and wins, except when DDL rebuilds the table.
            if found.metadata is None or keeps_premade or not premade.conflict():
                return premade.target()
        return target

    def create_sql(self, target: Target) -> str:
        """Return the statement that would make the table, for people to read."""
        engine = self._engine(target)
        on_cluster, definition = self._client.topology.on_cluster, self._client.definition_sql(engine.definition())
        view = target.route.view_name
        computed = (f"\n-- {quote(view)} also shows {quote(name)} = {sql}" for name, sql in target.computed.items())
        return f"CREATE TABLE {engine.live.sql}{on_cluster} {definition}{''.join(computed)}"

    def has_rows(self, route: Route) -> bool:
        return any(found.has_rows for found in self.look_up([live_table(route)]).values())

    def create_stage(self, target: Target, load_id: str) -> None:
        route, engine = target.route, self._engine(target)
        found = preflight.database_engine(self._client, route.database)
        if finding := preflight.unfit_database(self._client, route.database, found):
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
        try:
            # Only `build` is told which columns DDL has renamed, and a polled table's never are.
            if additions := self._additions(engine, load_id, {}):
                if route.mode != "cdc":
                    additions.require_no_written_values()
                additions.carry_over(only_warns=route.mode == "cdc")
        except (TableError, ClickHouseError):
            self._client.drop(self._successor(engine, load_id))
            raise
        if not engine.swaps_stage_in:
            self._client.create(stage, replace(engine.stage_definition(), is_durable=True), metadata.sql)

    def drop_outdated_exceptions(self, target: Target) -> None:
        """Drop the exceptions table if the masks have changed, as it may show hidden values. The load refills it."""
        if (found := self._exceptions(target.route)) and Hiding.of(target) != (found[1].hiding or Hiding()):
            self._client.drop(found[0], at_once=True)

    def create_exceptions(self, target: Target, load_id: str) -> None:
        """Create the exceptions table, if the route sets rows aside. A reload keeps an existing one."""
        if table := exceptions.exceptions_table(target.route):
            exceptions.create_or_update(self._client, target.route, table, self._metadata(target, load_id).sql)

    def exceptions_of(self, route: Route) -> TableRef | None:
        """Return the route's exceptions table, which remains after the config stops setting rows aside."""
        return found[0] if (found := self._exceptions(route)) else None

    def _exceptions(self, route: Route) -> tuple[TableRef, TableMetadata] | None:
        table = exceptions.exceptions_ref(route)
        metadata = self._metadata_of(table)
        # Another route's target may have that name.
        is_ours = metadata and metadata.pipeline == self._owner.pipeline
        return (table, metadata) if metadata and is_ours and exceptions.has_its_columns(self._client, table) else None

    def restore_views(self, target: Target, load_id: str, found: Mapping[TableRef, Found], ddl_scn: int = 0) -> None:
        """Recreate the live table's views that are missing or outdated. A failure is only logged."""
        live = found.get(live_table(target.route))
        if not live or not (metadata := live.metadata) or not live.is_of(load_id) or not metadata.is_of(self._owner):
            return
        # A table that DDL has begun to alter no longer matches `target`.
        is_being_altered = max(metadata.ddl_scn, metadata.begun_scn or 0) > ddl_scn
        if is_being_altered or live.mismatch or live.uuid in self._without_views:
            return
        if refs := views_to_remake(self._client, target.route, load_id, found):
            try:
                create_views(self._engine(target), self._metadata(target, load_id), refs, found)
            except ClickHouseError as error:
                if not isinstance(error, TransientError):
                    self._without_views.add(live.uuid)
                log.warning("The views of %s could not be made again. %s", target.route, error)

    def build(
        self,
        target: Target,
        load_id: str,
        scn: int,
        time: datetime,
        redactor: Redactor,
        old_names: Mapping[str, str] | None = None,
    ) -> None:
        """Build the table that `publish` swaps in, from a loaded stage that nothing writes to. Idempotent."""
        route, engine = target.route, self._engine(target)
        self._client.require_all_hosts(f"Building {route}")
        old = self._metadata_of(engine.live)
        stage, table = stage_table(route, load_id), self._successor(engine, load_id)
        if old and old.load_id == load_id:
            if engine.keeps_stage:  # checkpoints restored from a backup may have had the stage loaded again
                engine.fill(Build(stage, engine.live, None, load_id, scn, time, redactor))
            return
        if not engine.swaps_stage_in:
            self._client.drop(table, query_id=engine.query_id)
            self._create(engine, table, load_id)
        compare = partial(self._additions, engine, load_id, old_names or {})
        if additions := (old or target.is_premade) and compare():
            additions.require_no_written_values()
            additions.carry_over()
        engine.retire_changed_rows(stage)
        ours, hiding = (engine.live, old.hiding) if old else (None, None)
        engine.fill(Build(stage, table, ours, load_id, scn, time, redactor, hiding, old_names or {}))
        # Filling a table takes time, and so does building an index. The user may have added more meanwhile.
        for _ in range(_ROUNDS_OF_ADDITIONS if additions else 0):
            if not (additions := compare()):
                break
            additions.require_no_written_values()
            if not additions.carry_over(is_filled=True):
                break

    def publish(self, target: Target, load_id: str, *, was_live: bool = False) -> None:
        """Swap the built table in as the live table. Idempotent.

        `was_live` says that an earlier load has written changes under that name, even if its table is gone.
        """
        route, engine = target.route, self._engine(target)
        live, built = engine.live, self._successor(engine, load_id)
        self._client.require_all_hosts(f"Swapping in {route}")  # an earlier attempt's swap may still be queued
        old, views = self._require_replaceable(target), engine.views()
        # Drop another engine's views before the swap, since only the old table's comment shows whose they are.
        of_other_engines = {suffix for it in ENGINES.values() for suffix in it.view_suffixes} - views.keys()
        for view, found in self.look_up([TableRef(route.database, route.name + it) for it in of_other_engines]).items():
            if old and old.metadata and found.is_of(old.metadata.load_id):
                self._client.drop(view)
        if old and old.metadata and Hiding.of(target).exceeds(old.metadata.hiding):
            # Interrupted work may have left tables that show values which are hidden now.
            for table in [*table_names.comparison_tables(route), table_names.erased_table(route)]:
                self._client.drop(table)
        if not (old and old.is_of(load_id)):  # a repeated EXCHANGE would swap back
            if engine.swaps_stage_in and (was_live or (old and old.metadata)):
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
        """Apply the DDL of this SCN to the live table, and recreate its views. Idempotent."""
        engine, client = self._engine(target), self._client
        client.require_all_hosts(f"Altering {target.route}")
        if not self.is_altered(target, scn):
            was = self._metadata_of(engine.live) or self._metadata(target, load_id)
            alter = partial(client.alter, engine.live, query_id=engine.query_id)
            engine.refuse_late_inserts(engine.live)
            if was.begun_scn != scn:
                alteration.await_mutations()
                # ClickHouse alters few columns that these use. The comment holds them meanwhile, in case of a crash.
                blocking, kept = alteration.dependents(scn)
                if kept:
                    was = was.but(detached=tuple(in_order([*(was.detached or ()), *kept])))
                    alter(f"MODIFY COMMENT {was.sql}")
                if blocking:
                    alter(", ".join(it.drop for it in blocking))
                alteration.set_aside_old_columns(scn)
            done = f"MODIFY COMMENT {self._table_metadata(target, load_id, was, scn).sql}"
            if client.topology.is_replicated or was.detached:  # column changes are replicated, but comments are not
                alter(f"MODIFY COMMENT {was.but(begun_scn=scn).sql}")
                if commands := alteration.commands():
                    alter(", ".join(commands))
                self._restore(engine, was.but(begun_scn=scn))
                alter(done)
            else:
                alter(", ".join([*alteration.commands(), done]))
        self._create_views(engine, load_id)

    def _restore(self, engine: Engine, metadata: TableMetadata) -> None:
        """Add the indexes and projections that an ALTER has dropped. One that no longer fits is given up aloud."""
        alter = partial(self._client.alter, engine.live, query_id=engine.query_id)
        for it in metadata.detached or ():
            try:
                alter(it.add)
            except ClickHouseError as error:
                if not is_about_the_statement(error):
                    raise
                rest = tuple(other for other in metadata.detached or () if other != it)
                alter(f"MODIFY COMMENT {metadata.but(detached=rest).sql}")
                raise TableError(
                    f"{engine.target.route.source}: {it} does not fit the new columns of {engine.live}, and has been "
                    f"dropped. It was: {it.sql}. {error.cause}",
                    remedy="Run `redoline resume` to go on without it. Correct it in the config too, if it is there.",
                ) from None
            mutate(self._client, engine.live, it.materialize or "")

    def is_altered(self, target: Target, scn: int) -> bool:
        return bool((metadata := self._metadata_of(live_table(target.route))) and metadata.ddl_scn >= scn)

    def clone(self, target: Target, load_id: str) -> None:
        """Snapshot the live table. The clone shares its files, so this takes no time or space."""
        route, engine = target.route, self._engine(target)
        engine.before_clone()
        stage = {table_names.stage_clone_table(route): stage_table(route, load_id)} if engine.keeps_stage else {}
        for clone, table in ({table_names.clone_table(route): engine.live} | stage).items():
            self._client.clone(table, clone)

    def _create_views(self, engine: Engine, load_id: str) -> None:
        refs = self.view_refs(engine.target.route)
        create_views(engine, self._metadata(engine.target, load_id), refs, self.look_up([engine.live, *refs]))

    def _additions(self, engine: Engine, load_id: str, renames: Mapping[str, str]) -> Additions | None:
        old = self.look_up([engine.live]).get(engine.live)
        if not old or not (old.metadata or engine.target.is_premade):
            return None
        return Additions(engine, self._successor(engine, load_id), old.metadata, renames)

    def _create(self, engine: Engine, table: TableRef, load_id: str) -> None:
        metadata = self._table_metadata(engine.target, load_id, self._metadata_of(engine.live)).sql
        if engine.target.is_premade:
            self._client.define(f"CREATE TABLE {table.sql}", f"AS {engine.live.sql} COMMENT {metadata}")
        else:
            self._client.create(table, engine.definition(), metadata)

    def _successor(self, engine: Engine, load_id: str) -> TableRef:
        route = engine.target.route
        return stage_table(route, load_id) if engine.swaps_stage_in else table_names.own_table("next", route, load_id)
