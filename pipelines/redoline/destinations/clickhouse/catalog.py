"""Looks up our tables in ClickHouse. Each has metadata in its comment, so that nobody else's is ever touched."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from redoline.core.errors import BacklogError, ClickHouseError, TableError
from redoline.core.hiding import Hiding
from redoline.core.owner import Owner, SourceDatabase
from redoline.core.table import Frozen
from redoline.destinations.clickhouse.client import Client, TableRef, literal
from redoline.destinations.clickhouse.elements import Element

# A query may be 256 KiB long.
NAMES_PER_QUERY = 750
_UNKNOWN_TABLE = 60
FORMAT = 1
# The comment of a table that all pipelines share.
SHARED_COMMENT = literal(json.dumps({"redoline_format": FORMAT}))


class _Versioned(Frozen):
    redoline_format: int = FORMAT


class TableMetadata(_Versioned):
    """What Redoline stores, as JSON, in the comment of each table and view that it makes."""

    # Oracle's comment on the table. It comes first, as it is the part that people read.
    description: str | None = None
    pipeline: str
    source: str
    # Earlier releases recorded neither.
    source_database: SourceDatabase | None = None
    owner: Owner | None = None
    # The load that made the table. A checkpoint is valid only for the table of its own load.
    load_id: str
    # Whether the definition is the user's own.
    is_premade: bool = False
    # The SCN of the latest DDL that altered the table.
    ddl_scn: int = 0
    # The SCN of DDL that is under way on a replicated table, whose columns and comment cannot change in one step.
    begun_scn: int | None = None
    # The shards that its rows were spread over, if there are several.
    shards: tuple[str, ...] | None = None
    # For a view, the user with whose rights it reads. None if it uses the reader's rights.
    definer: str | None = None
    # The masks, exclusions and filter that were applied to its rows.
    hiding: Hiding | None = None
    # Checksums of the elements that Redoline made, and of Oracle's column comments. All others are the user's.
    made: str | None = None
    comments: str | None = None
    # The indexes and projections that an ALTER has dropped, and has yet to add again.
    detached: tuple[Element, ...] | None = None

    def is_of(self, owner: Owner) -> bool:
        """An owner that uses the same lock as the recorded one succeeds it. A table without an owner is anyone's."""
        return self.owner is None or self.owner.id == owner.id or self.owner.shares_lock_with(owner)

    @property
    def sql(self) -> str:
        return literal(self.model_dump_json(exclude_none=True))


def metadata_in(comment: str) -> TableMetadata | None:
    try:
        return TableMetadata.model_validate_json(comment)
    except ValidationError:
        return None


def later_format_error(ref: TableRef, comment: str) -> TableError | None:
    try:
        number = _Versioned.model_validate_json(comment).redoline_format
    except ValidationError:
        return None
    if number <= FORMAT:
        return None
    return TableError(
        f"ClickHouse table {ref} is in format {number}, and this release knows only up to format {FORMAT}.",
        remedy="Upgrade Redoline to the release that made it, or a later one.",
    )


@dataclass(frozen=True)
class Found:
    """An existing table or view, as `system.tables` shows it."""

    metadata: TableMetadata | None
    has_rows: bool
    # The UUID survives a rename, but not a restore or a copy.
    uuid: str
    # The rows and bytes of each shard's parts, as one replica has them.
    size: tuple[object, ...] = ()
    # Set if the table was made for another kind of deployment than the config's.
    mismatch: TableError | None = None
    # Set if a later release made the table. Its metadata is then not read.
    too_new: TableError | None = None

    def is_of(self, load_id: str) -> bool:
        return self.metadata is not None and self.metadata.load_id == load_id


class Catalog:
    """Looks up many tables with few queries, and checks that they suit the deployment."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # The UUIDs of tables that were empty on a replica that had caught up, and have not been seen with rows since.
        self._empty: set[str] = set()

    def look_up(self, refs: Collection[TableRef]) -> dict[TableRef, Found]:
        found, databases = {}, {ref.database for ref in refs}
        self._client.use_databases(databases)
        for database in databases:
            wanted = [literal(ref.name) for ref in refs if ref.database == database]
            for start in range(0, len(wanted), NAMES_PER_QUERY):
                by_name: dict[str, list[list[Any]]] = {}
                for rows in self._client.system_rows(
                    "SELECT name, comment, total_rows, total_bytes, uuid, engine FROM system.tables WHERE database = "
                    f"{literal(database)} AND name IN ({', '.join(wanted[start : start + NAMES_PER_QUERY])})"
                ):
                    for name, *row in rows:
                        by_name.setdefault(name, []).append(row)
                for name, of_shards in by_name.items():
                    if it := self._found(TableRef(database, name), of_shards):
                        found[TableRef(database, name)] = it
        return found

    def holds(self, table: TableRef, load_id: str) -> bool:
        return any(it.is_of(load_id) for it in self.look_up([table]).values())

    def _metadata_of(self, table: TableRef) -> TableMetadata | None:
        return next((it.metadata for it in self.look_up([table]).values()), None)

    def _found(self, ref: TableRef, of_shards: list[list[Any]]) -> Found | None:
        comments, rows, sizes, uuids, engines = zip(*of_shards, strict=True)
        if too_new := later_format_error(ref, comments[0]):
            return Found(None, any(rows), uuids[0], too_new=too_new)
        found = Found(metadata_in(comments[0]), any(rows), uuids[0], rows + sizes)
        if not engines[0].endswith("MergeTree"):
            return found
        if problem := self._mismatch(found.metadata, engines[0], uuids):
            return replace(found, mismatch=self._refusal(ref, problem))
        if self._client.topology.is_replicated and not found.has_rows and found.uuid not in self._empty:
            try:  # the replica may only be behind
                sql = f"SELECT 1 FROM system.tables WHERE {ref.is_it('name')} AND total_rows > 0"
                found = replace(found, has_rows=any(self._client.system_rows(sql, ref)))
            except BacklogError:  # rows are being fetched, and waiting here would hold up every table
                found = replace(found, has_rows=True)
            except ClickHouseError as error:
                if error.code != _UNKNOWN_TABLE:
                    raise
                return None
            self._empty.add(found.uuid)
        if found.has_rows:
            self._empty.discard(found.uuid)
        return found

    def _mismatch(self, metadata: TableMetadata | None, engine: str, uuids: tuple[str, ...]) -> str | None:
        topology = self._client.topology
        if topology.is_replicated and not engine.startswith(("Replicated", "Shared")):
            return f"is a {engine}, which only one host would hold"
        if metadata and metadata.shards != (shards := self._client.shard_names):
            made_for, now = (f"the shards {', '.join(it)}" if it else "one shard" for it in (metadata.shards, shards))
            return f"was made for {made_for}, and the target has {now}"
        if uuids != uuids[:1] * len(topology.weights):
            return "is not one and the same table on every shard"
        return None

    def _refusal(self, ref: TableRef, problem: str) -> TableError:
        return TableError(
            f"ClickHouse table {ref} {problem}.",
            remedy="Put `target` and the cluster back as they were, or run `redoline reload` for this table after: "
            f"DROP TABLE IF EXISTS {ref.sql}{self._client.topology.on_cluster};",
        )
