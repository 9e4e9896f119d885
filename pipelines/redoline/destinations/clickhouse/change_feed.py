"""A target's change feed: the latest change of each key, numbered in the order in which readers came to see it.

Its rows are copied from the target, and never made from the redo. So a write to it is right whenever it runs and
however often, and a comparison with the target brings it back in step after anything else has changed that.
"""

import uuid
from collections.abc import Collection, Sequence
from datetime import datetime

from redoline.core.errors import TableError
from redoline.core.hiding import Hiding
from redoline.core.number_types import type_that_holds
from redoline.core.route import Route, digest
from redoline.destinations.clickhouse.catalog import Catalog
from redoline.destinations.clickhouse.client import Client, TableRef, literal, quote, quoted
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.mutations import mutate
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.sql import AS_DEFINER
from redoline.destinations.clickhouse.table_names import new_batch_table, own_table
from redoline.destinations.clickhouse.types import column_type, holds
from redoline.destinations.clickhouse.versions import DELETED

SEQUENCE, COMMIT_TIME = "_sequence", "_commit_time"
TIME_TYPE = "DateTime64(0, 'UTC')"
_OWN_COLUMNS = {DELETED: "UInt8", COMMIT_TIME: TIME_TYPE, SEQUENCE: "UInt64"}
_MOST_BYTES = 2**29
_SETTINGS = {
    "join_algorithm": "grace_hash",
    "join_use_nulls": 0,
    "max_bytes_in_join": _MOST_BYTES,
    "max_bytes_before_external_group_by": _MOST_BYTES,
    # A large insert makes several parts. They must appear in the order of their numbers, or a reader would skip some.
    "query_plan_enable_multithreading_after_window_functions": 0,
}


def feed_view(route: Route) -> TableRef:
    return TableRef(route.database, f"{route.name}_changes")


def feed_tables(client: Client, routes: Sequence[Route]) -> dict[str, list[TableRef]]:
    """Return them by route id. A route has several only while one for other columns is taking the place of another."""
    found, ids = dict[str, list[TableRef]](), {(it.database, it.id) for it in routes}
    databases = ", ".join(map(literal, {it.database for it in routes}))
    is_a_feed = f"database IN ({databases}) AND startsWith(name, '_redoline_feed_')"
    for database, name in client.rows(f"SELECT database, name FROM system.tables WHERE {is_a_feed}") if routes else ():
        if (database, route_id := name.split("_")[3]) in ids:
            found.setdefault(route_id, []).append(TableRef(database, name))
    return found


def drop_feed(client: Client, route: Route) -> None:
    if tables := feed_tables(client, [route]).get(route.id):
        if _view_is_ours(client, route):
            client.drop(feed_view(route))
        for table in tables:
            client.drop(table)


class ChangeFeed:
    """Keeps one live table's feed in step with it. Only one process may at a time."""

    def __init__(self, engine: Engine, load_id: str) -> None:
        self.engine, self.load_id, self._client, self._target = engine, load_id, engine.client, engine.target
        self._key = [it.target_name for it in engine.target.identity]
        self._columns = {it.target_name: column_type(it) for it in engine.target.stored.columns}

    def fingerprint(self) -> str | None:
        """Return a text that every write to the target or its feed changes. None if the feed has other columns."""
        if not (table := self._current()):
            return None
        return " ".join(Readback(self.engine, self.load_id, it, 0).fingerprint() for it in (self.engine.live, table))

    def refresh(self, keys: str) -> None:
        """Add the target's rows for a query's keys, and a delete for each that it lacks. The query has the times."""
        table, key = self._current(), quoted(self._key)
        assert table, "its caller has just compared the fingerprint"
        rows = self.engine.source_rows(self.engine.live, f"({key}) IN (SELECT {key} FROM ({keys}))")
        joined = f"({keys}) AS __keys LEFT JOIN (SELECT *, 1 AS __is_there FROM ({rows})) AS __rows USING ({key})"
        self._add(table, [table], self._columns, "NOT __is_there", COMMIT_TIME, joined)

    def reconcile(self, as_of: datetime) -> None:
        """Add a change, dated `as_of`, for each key whose latest differs from the target's row. Idempotent."""
        self._require_possible()
        time, earlier = f"toDateTime64({int(as_of.timestamp())}, 0, 'UTC')", []
        if table := self._current():
            keys = new_batch_table(self._target.route, self.load_id, "keys")
            self._client.create(keys, Definition({it: self._columns[it] for it in self._key}, "MergeTree", []))
            self._client.insert_select(keys, self._key, self._differing_keys(table), _SETTINGS, query_id=keys.name)
            self.refresh(f"SELECT *, {time} AS {COMMIT_TIME} FROM {keys.sql}")
            self._client.drop(keys, at_once=True)
        else:
            earlier = self._tables()
            table = self._replace(earlier, time)
        self._create_view(table)
        for it in earlier:
            self._client.drop(it)

    def erase(self) -> None:
        """Remove from disk all but each key's latest change. A delete stays for its readers, and has only the key."""
        for table in self._tables():
            numbers = f"arrayJoin(arrayPopBack(arraySort(groupArray({SEQUENCE}))))"
            earlier = f"SELECT {numbers} FROM {table.sql} GROUP BY {quoted(self._key_types(table))}"
            mutate(self._client, table, f"DELETE WHERE {SEQUENCE} IN ({earlier})")

    def _replace(self, earlier: Sequence[TableRef], time: str) -> TableRef:
        """Make a table with today's columns, which has every row as a change, and the deletes of the earlier ones."""
        columns, key, alike = {it: self._columns[it] for it in self._key} | self._columns, quoted(self._key), []
        for it in earlier:
            if _digests_in(it)[0] != self._digests[0]:  # another key's values mean nothing, and may be hidden now
                continue
            wider = list(map(_wider, self._key_types(it).values(), (columns[name] for name in self._key)))
            if all(wider):
                columns |= dict(zip(self._key, map(str, wider), strict=True))
                alike.append(it)
        table = own_table("feed", self._target.route, *self._digests, uuid.uuid4().hex[:8])
        definition = Definition(columns | _OWN_COLUMNS, f"ReplacingMergeTree({SEQUENCE})", self._key, is_durable=True)
        self._client.create(table, definition)
        rows = f"({self.engine.current(self.engine.live)})"
        self._add(table, [table, *earlier], self._columns, "0", time, rows)
        for it in alike:
            pairs = zip(self._key_types(it), self._key, strict=True)
            keys = ", ".join(f"CAST(__old.{quote(was)} AS {columns[now]}) AS {quote(now)}" for was, now in pairs)
            had, has = f"SELECT {keys} FROM {it.sql} AS __old", f"SELECT {key} FROM {table.sql}"
            gone = f"({had}) AS __had LEFT ANTI JOIN ({has}) AS __has USING ({key})"
            self._add(table, [table, *earlier], self._key, "1", time, gone)
        return table

    def _add(
        self, table: TableRef, after: Sequence[TableRef], names: Collection[str], is_deleted: str, time: str, rows: str
    ) -> None:
        """Number the rows above all that these tables have. The clock keeps numbers rising even if the feed is lost."""
        highest = ", ".join(f"(SELECT max({SEQUENCE}) FROM {it.sql})" for it in after)
        number = f"greatest({highest}, toUInt64(toUnixTimestamp64Micro(now64(6)))) + row_number() OVER ()"
        select = f"SELECT {quoted(names)}, {is_deleted}, {time}, assumeNotNull({number}) FROM {rows}"
        query_id = own_table("feed", self._target.route).name
        self._client.insert_select(table, [*names, *_OWN_COLUMNS], select, _SETTINGS, query_id=query_id)

    def _differing_keys(self, table: TableRef) -> str:
        key = ", ".join(f"CAST(__rows.{quote(it)} AS {self._columns[it]}) AS __{at}" for at, it in enumerate(self._key))
        texts = (f"isNull({quote(it)}), ifNull(toString({quote(it)}), '')" for it in self._columns)
        digests = f"SELECT {key}, sipHash128({', '.join(texts)}) AS __digest"
        both = (
            f"{digests} FROM (SELECT * FROM {table.sql} FINAL WHERE NOT {DELETED}) AS __rows "
            f"UNION ALL {digests} FROM ({self.engine.current(self.engine.live)}) AS __rows"
        )
        numbered = ", ".join(f"__{at}" for at in range(len(self._key)))
        return (
            f"SELECT {numbered} FROM ({both}) GROUP BY {numbered} HAVING count() != 2 OR min(__digest) != max(__digest)"
        )

    def _create_view(self, table: TableRef) -> None:
        """It reads with the same rights as `_current`."""
        route = self._target.route
        found = Catalog(self._client).look_up([TableRef(route.database, route.view_name)])
        metadata = next((it.metadata for it in found.values()), None)
        security = AS_DEFINER if metadata and metadata.definer else "SQL SECURITY INVOKER"
        query = f"SELECT {quoted([*self._columns, *_OWN_COLUMNS])} FROM {table.sql} FINAL"
        self._client.define(f"CREATE OR REPLACE VIEW {feed_view(route).sql}", f"{security} AS ({query})")

    def _require_possible(self) -> None:
        route, view, problem = self._target.route, feed_view(self._target.route), None
        remedy = "Take `change_feed` out of its entry."
        if self._client.topology.is_replicated or self._client.topology.is_sharded:
            problem = "on replicas or shards a reader may see a later change before an earlier one"
        elif self._target.expiry:
            problem = "its rows expire, which is no change that a feed could show"
        elif clashes := sorted(self._columns.keys() & _OWN_COLUMNS.keys()):
            problem, remedy = f"it has a column {clashes[0]}", "Give that column another `name`, and reload."
        elif self._client.exists(view) and not _view_is_ours(self._client, route):
            problem, remedy = f"{view} exists, and is not Redoline's", f"Rename {view}."
        if problem:
            raise TableError(f"{route} cannot have a change feed, as {problem}.", remedy=remedy)

    def _current(self) -> TableRef | None:
        tables = self._tables()
        return tables[0] if len(tables) == 1 and _digests_in(tables[0]) == self._digests else None

    def _tables(self) -> list[TableRef]:
        return feed_tables(self._client, [self._target.route]).get(self._target.route.id, [])

    def _key_types(self, table: TableRef) -> dict[str, str]:
        """A feed's key columns come first."""
        types = self._client.columns_of(table)
        return dict(list(types.items())[: len(self._key)])

    @property
    def _digests(self) -> list[str]:
        """A feed table's name has digests of its key, of what the config hid from it, and of its columns."""
        key = [(it.known_as or it.name, it.mask) for it in self._target.identity]
        return [digest(it)[:8] for it in (key, Hiding.of(self._target).model_dump(), list(self._columns.items()))]


def _digests_in(table: TableRef) -> list[str]:
    return table.name.split("_")[4:7]


def _wider(first: str, second: str) -> str | None:
    if holds(first, second) or holds(second, first):
        return first if holds(first, second) else second
    both = type_that_holds(first, second)
    return both if holds(both, first) and holds(both, second) else None


def _view_is_ours(client: Client, route: Route) -> bool:
    reads_a_feed = f"engine = 'View' AND position(as_select, {literal(own_table('feed', route).name)})"
    return bool(client.rows(f"SELECT 1 FROM system.tables WHERE {feed_view(route).is_it('name')} AND {reads_a_feed}"))
