"""Creates, swaps and drops our tables. Each carries a mark in its comment, so that nobody else's is ever touched."""

from collections.abc import Collection
from dataclasses import dataclass

from pydantic import ValidationError

from redoline.clickhouse import replacing
from redoline.clickhouse.client import Client, Place, literal, quote
from redoline.model.errors import TableError, TransientError
from redoline.model.table import Frozen, Route, Target

# A query may be 256 KiB long.
_NAMES_PER_QUERY = 500


class Mark(Frozen):
    redoline_format: int = 1
    pipeline: str
    source: str
    # The load that made the table. A cursor holds only for the table of its own load.
    load_id: str


@dataclass(frozen=True)
class Found:
    mark: Mark | None
    has_rows: bool
    # It survives a rename, and not a restore or a copy.
    uuid: str


def live_table(route: Route) -> Place:
    return Place(route.database, route.name)


def stage_table(route: Route, load_id: str) -> Place:
    return Place(route.database, f"_redoline_load_{route.id}_{load_id}")


def clone_table(route: Route) -> Place:
    return Place(route.database, f"_redoline_check_{route.id}")


def _view(route: Route) -> Place:
    return Place(route.database, route.view_name)


class Tables:
    def __init__(self, client: Client, pipeline: str) -> None:
        self._client = client
        self._pipeline = pipeline

    def look_up(self, places: Collection[Place]) -> dict[Place, Found]:
        found = {}
        for database in {place.database for place in places}:
            wanted = [literal(place.name) for place in places if place.database == database]
            for start in range(0, len(wanted), _NAMES_PER_QUERY):
                for name, comment, rows, uuid in self._client.rows(
                    f"SELECT name, comment, total_rows, uuid FROM system.tables WHERE database = {literal(database)} "
                    f"AND name IN ({', '.join(wanted[start : start + _NAMES_PER_QUERY])})"
                ):
                    found[Place(database, name)] = Found(_mark_in(comment), bool(rows), uuid)
        return found

    def require_ours(self, route: Route) -> None:
        for place, found in self.look_up([live_table(route), _view(route)]).items():
            if not found.mark or (found.mark.pipeline, found.mark.source) != (self._pipeline, str(route.source)):
                holder = f"copies {found.mark.source} for {found.mark.pipeline}" if found.mark else "is not Redoline's"
                raise TableError(
                    f"{route.source} cannot be copied to {route}: {place} exists in ClickHouse and {holder}.",
                    remedy=f"Give the table another `target`, or run: DROP TABLE {place.sql};",
                )

    def has_rows(self, route: Route) -> bool:
        return any(found.has_rows for found in self.look_up([live_table(route)]).values())

    def create_stage(self, target: Target, load_id: str) -> None:
        route = target.route
        database = literal(route.database)
        # CREATE DATABASE needs a right of its own, even for a database that exists.
        if not self._client.value(f"SELECT count() FROM system.databases WHERE name = {database}"):
            self._client.execute(f"CREATE DATABASE IF NOT EXISTS {quote(route.database)}")
        self._client.execute(
            f"CREATE TABLE IF NOT EXISTS {stage_table(route, load_id).sql} {replacing.table_definition(target)} "
            f"COMMENT {self._mark(route, load_id)}"
        )

    def drop_other_stages(self, route: Route, load_id: str) -> None:
        for (name,) in self._client.rows(
            f"SELECT name FROM system.tables WHERE database = {literal(route.database)} "
            f"AND startsWith(name, {literal(stage_table(route, '').name)}) "
            f"AND name != {literal(stage_table(route, load_id).name)}"
        ):
            self.drop(Place(route.database, name))

    def publish(self, target: Target, load_id: str) -> None:
        """Put the stage in the live table's place, in one step. Safe to repeat."""
        route = target.route
        live, stage = live_table(route), stage_table(route, load_id)
        self.require_ours(route)
        # A repeated EXCHANGE swaps back, and the driver repeats a request whose connection was reset.
        if not self._holds(live, load_id):
            exists = live in self.look_up([live])
            verb, link = ("EXCHANGE TABLES", "AND") if exists else ("RENAME TABLE", "TO")
            self._client.execute(f"{verb} {stage.sql} {link} {live.sql}")
            if not self._holds(live, load_id):
                raise TransientError(f"ClickHouse did not swap {stage} in as {live}.", remedy="Run again.")
        columns = ", ".join(quote(column.target_name) for column in target.source.columns)
        self._client.execute(
            f"CREATE OR REPLACE VIEW {_view(route).sql} AS ({replacing.live_rows(live, columns)}) "
            f"COMMENT {self._mark(route, load_id)}"
        )
        self.drop(stage)

    def clone(self, route: Route) -> None:
        """Keep the live table as it is now. The clone shares its files, so this takes no time or room."""
        self._client.execute(f"CREATE OR REPLACE TABLE {clone_table(route).sql} CLONE AS {live_table(route).sql}")

    def count(self, table: Place) -> int:
        return int(self._client.value(replacing.live_rows(table, "count()")))

    def drop(self, table: Place) -> None:
        self._client.execute(f"DROP TABLE IF EXISTS {table.sql} SETTINGS max_table_size_to_drop = 0")

    def _holds(self, table: Place, load_id: str) -> bool:
        found = self.look_up([table]).get(table)
        return bool(found and found.mark and found.mark.load_id == load_id)

    def _mark(self, route: Route, load_id: str) -> str:
        return literal(Mark(pipeline=self._pipeline, source=str(route.source), load_id=load_id).model_dump_json())


def _mark_in(comment: str) -> Mark | None:
    try:
        return Mark.model_validate_json(comment)
    except ValidationError:
        return None
