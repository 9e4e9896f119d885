"""The one way to send statements to ClickHouse.

On shards, a statement that touches rows runs on each shard, over that shard's rows. That is correct because all the
tables of a route put a key on the same shard. `total` adds up the shards' answers.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import pyarrow as pa
from pydantic import SecretStr

from redoline.core.config.target import TargetConfig
from redoline.core.errors import BacklogError, ClickHouseError
from redoline.destinations.clickhouse.arrow_reply import END_OF_STREAM, batches_in
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.hosts.channel import Channel
from redoline.destinations.clickhouse.hosts.router import Ddl, Router
from redoline.destinations.clickhouse.hosts.server import LOGIN_FAILED, QUERY_ID_IN_USE, Server, Settings
from redoline.destinations.clickhouse.hosts.shard import Preconditions, Shard
from redoline.destinations.clickhouse.hosts.topology import Topology
from redoline.destinations.clickhouse.sharding import ShardKey
from redoline.destinations.clickhouse.sql import TableRef, literal, quote, quoted, tables_read

__all__ = ["LOGIN_FAILED", "Client", "Settings", "TableRef", "literal", "quote", "quoted"]

_INSERT_SETTINGS = {
    # The checkpoint advances on the reply, so the reply must mean that the rows are stored.
    "async_insert": 0,
    # A NULL for a column that allows none is then an error, and not a zero.
    "input_format_null_as_default": 0,
    # A table altered by hand then fails the insert, instead of dropping or defaulting a column.
    "input_format_arrow_allow_missing_columns": 0,
    "max_partitions_per_insert_block": 0,
    # Replicated tables would drop rows that equal an earlier insert's, even if those have been deleted since.
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
}
_INSERT_SELECT_SETTINGS = {
    **_INSERT_SETTINGS,
    "deduplicate_insert_select": "disable",
    "insert_null_as_default": 0,
    # Rows are then stored in the order of the query.
    "max_insert_threads": 1,
}
_TRIES_OF_A_SHORT_INSERT, _INCORRECT_DATA = 3, 117
_DURABLE = {"fsync_after_insert": "1", "fsync_part_directory": "1"}
# Only the replica that receives a statement has been synced for it, so no other may read for it.
_ON_THIS_REPLICA = {"allow_experimental_parallel_reading_from_replicas": 0, "parallel_distributed_insert_select": 0}
# Before this release a Replicated database refuses CREATE TABLE AS, because that copies the table's Keeper path.
_FIRST_TO_COPY_ENGINES = (25, 2)


class Client:
    """Presents a single server, a cluster or Cloud as one server that is always up to date."""

    def __init__(
        self,
        config: TargetConfig,
        password: Callable[[], SecretStr] | None = None,
        before_insert: Callable[[], None] = lambda: None,
        fence: Callable[[], str | None] = lambda: None,
        *,
        direct: bool = False,
    ) -> None:
        """`fence` names the database that statements run in. Once that is dropped, ClickHouse refuses them all.

        `direct` sends each statement straight to the first address, for readers that need not see the latest write.
        """
        self.config = config
        # The token that each table was last known to have. See `late_inserts`.
        self.fencing_tokens: dict[TableRef, str] = {}
        self._fence, self._before_insert = fence, before_insert
        self._router = Router(config, password or (lambda: config.password), fence, direct=direct)

    def __enter__(self) -> Self:
        self._router.invalidate()  # another process may have run DDL meanwhile
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reconnect(self) -> None:
        """After a failure, make sure anew of what was known of the hosts."""
        self.__enter__()

    def close(self) -> None:
        self._router.close()

    # Facts about the server

    @property
    def topology(self) -> Topology:
        return self._router.topology

    @cached_property
    def shard_names(self) -> tuple[str, ...] | None:
        """The shards' names and weights in order, which decide where a key belongs. None without shards."""
        return self._router.name_shards() if self.topology.is_sharded else None

    def check_hosts(self) -> list[str]:
        """Raise if an address leads to a wrong host. Return the errors of those that do not answer."""
        return self._router.check_hosts()

    def is_granted(self, right: str) -> bool:
        return self._router.any_channel.query(f"CHECK GRANT {right}").strip() == b"1"

    @property
    def release(self) -> tuple[int, ...]:
        """The server's release, as (year, month)."""
        return self._router.any_channel.server.release

    def has_setting(self, name: str) -> bool:
        return self._router.any_channel.server.setting(name) is not None

    def settable(self, settings: Settings) -> dict[str, Any]:
        return self._router.any_channel.server.settable(settings)

    @cached_property
    def years(self) -> range:
        """The years that the server keeps. Releases before July 2026 clamp times to 1900 to 2299."""
        last = self.value("SELECT toString(toDateTime64OrZero('9999-12-31 00:00:00', 0, 'UTC'))")
        return range(1, 10000) if last.startswith("9999") else range(1900, 2300)

    # Reading

    def rows(self, sql: str, settings: Settings | None = None) -> list[list[Any]]:
        """Return the rows of all shards. A query that reads none of our tables goes to only one shard."""
        needs = self._needs_of(sql)
        shards = self._router.shards if needs.reads else self._router.shards[:1]
        return [row for shard in shards for row in self._rows(shard, sql, settings or {}, needs)]

    def system_rows(self, sql: str, about: TableRef | None = None) -> list[list[list[Any]]]:
        """Return each shard's rows of a system table, from a replica that is up to date for the table `about`."""
        needs = Preconditions(watches=[about] if about else [])
        return [self._rows(shard, sql, {}, needs) for shard in self._router.shards]

    def value(self, sql: str) -> Any:
        ((value,),) = self.rows(sql)
        return value

    def total(self, sql: str) -> int:
        return sum(int(value) for (value,) in self.rows(sql))

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Strings come as binary, since they need not be UTF-8."""
        yield from filter(len, self.stream(sql, {"output_format_arrow_string_as_string": 0, "max_block_size": 8192}))

    def stream(self, sql: str, settings: Settings) -> Generator[pa.RecordBatch, None, None]:
        """The first batch is empty. Once it has come, the query has chosen the parts that it reads."""

        def begin(channel: Channel) -> tuple[Server, Any]:
            given = {**self._always(channel), **settings}
            return channel.server, channel.send(lambda server, own: server.stream(sql, {**given, **own}))

        for shard in self._router.shards:
            server, reply = shard.run(begin, replace(self._needs_of(sql), is_streamed=True))
            with server.translated():
                yield from batches_in(reply)

    def columns_of(self, table: TableRef) -> dict[str, str]:
        """Return the type of each column that an insert can name."""
        is_insertable = f"{table.is_it('table')} AND default_kind IN ('', 'DEFAULT')"
        return dict(self.rows(f"SELECT name, type FROM system.columns WHERE {is_insertable} ORDER BY position"))

    def count_running(self, condition: str) -> int:
        """Count the rows of `system.processes`, on any host, that meet the condition."""
        return self._router.count_running(condition)

    def running_in(self, prefix: str, but: Iterable[str] = ()) -> int:
        """Count the queries on any host whose default database has this prefix, even if it has been dropped."""
        others = "".join(f" AND current_database != {literal(it)}" for it in but)
        return self.count_running(f"startsWith(current_database, {literal(prefix)}){others}")

    # Changing rows

    def execute(self, sql: str, settings: Settings | None = None, *, query_id: str | None = None) -> None:
        """ClickHouse refuses the statement while another with its `query_id` runs, even if that client has died."""
        needs = replace(self._needs_of(sql), query_id=query_id)
        for shard in self._router.shards:
            given = {**(settings or {}), **(shard.insert_settings() if sql.startswith("INSERT") else {})}
            send = partial(self._query, sql, given, query_id)
            # A Replicated database may treat a delete as DDL and queue it, so wait, or it could run after a later
            # insert.
            if self.topology.spreads_ddl and not sql.startswith(("INSERT", "SELECT")):
                _retry_if_id_in_use(partial(self._router.through_the_database, shard, send, needs))
            else:
                _retry_if_id_in_use(partial(shard.run, send, needs))

    def insert(
        self,
        table: TableRef,
        batches: Sequence[pa.RecordBatch],
        by: ShardKey | None = None,
        settings: Settings | None = None,
    ) -> None:
        """Send a shard's rows in one request, which a retry may repeat. Without a key, each shard gets them all."""
        shards = self._router.shards
        shares: Iterable[Sequence[pa.RecordBatch]] = [batches] * len(shards)
        if by and len(shards) > 1:
            shares = zip(*(by.split(it, self.topology.weights) for it in batches), strict=True)
        self._before_insert()
        for shard, share in zip(shards, shares, strict=True):
            if sent := sum(map(len, share)):
                given = {**_INSERT_SETTINGS, **shard.insert_settings(), **(settings or {})}
                upload = partial(self._upload, _body(table, share), given)
                if not any(_has_all(shard.run(upload, Preconditions()), sent) for _ in range(_TRIES_OF_A_SHORT_INSERT)):
                    raise ClickHouseError(
                        _INCORRECT_DATA,
                        f"ClickHouse wrote fewer than the {sent:,} rows that were sent to {table}.",
                        remedy="Look for a proxy that cuts requests short, then run `redoline sync` or `resume`.",
                    )

    def insert_select(
        self, table: TableRef, columns: Iterable[str], select: str, settings: Settings | None = None, *, query_id: str
    ) -> None:
        """Run INSERT SELECT without a retry. If it fails, any part of it may have been stored."""
        self._before_insert()
        given = {**_INSERT_SELECT_SETTINGS, **(settings or {})}
        self.execute(f"INSERT INTO {table.sql} ({quoted(columns)}) {select}", given, query_id=query_id)

    # DDL

    def define(
        self,
        head: str,
        tail: str = "",
        settings: Settings | None = None,
        *,
        query_id: str | None = None,
        awaits_all: bool = False,
    ) -> None:
        """Run DDL on every host that is up. ON CLUSTER, if it is needed, goes between `head` and `tail`."""
        if self.topology.kind == "replicated database" and self.release < _FIRST_TO_COPY_ENGINES:
            settings = {**(settings or {}), "database_replicated_allow_replicated_engine_arguments": 1}
        settings_for = partial(self._settings_for, settings or {}, query_id)
        ddl = Ddl(head, tail, settings_for, Preconditions(query_id=query_id), awaits_all)
        if self.topology.is_replicated:
            _retry_if_id_in_use(partial(self._router.spread, ddl))
        else:
            self.execute(ddl.sql, settings, query_id=query_id)

    def alter(self, table: TableRef, commands: str, *, query_id: str | None = None) -> None:
        """Change a table's definition, and wait until every replica has."""
        done = {"mutations_sync": 2, "alter_sync": 2}
        self.define(f"ALTER TABLE {table.sql}", commands, done, query_id=query_id, awaits_all=True)

    def require_all_hosts(self, why: str) -> None:
        """Raise unless every host has run all DDL so far. A host that stays down for long can miss DDL for good."""
        self._router.require_all_hosts(why)

    def definition_sql(self, definition: Definition) -> str:
        # Cloud replies once the rows are in object storage.
        durable = _DURABLE if definition.is_durable and self.topology.kind != "cloud" else {}
        engine = self.topology.engine(definition.engine)
        return replace(definition, engine=engine, settings={**durable, **definition.settings}).sql

    def create(self, table: TableRef, definition: Definition, comment_sql: str = "") -> None:
        self.define(f"CREATE TABLE {table.sql}", self._commented(definition, comment_sql))

    def create_if_absent(self, table: TableRef, definition: Definition, comment_sql: str) -> None:
        if not (self.topology.is_replicated and self.exists(table)):
            self.define(f"CREATE TABLE IF NOT EXISTS {table.sql}", self._commented(definition, comment_sql))

    def create_afresh(self, table: TableRef, tail: str) -> None:
        """Replace any table of that name."""
        if self.topology.is_replicated:
            self.drop(table)
            self.define(f"CREATE TABLE {table.sql}", tail)
        else:
            self.define(f"CREATE OR REPLACE TABLE {table.sql}", tail, {"max_table_size_to_drop": 0})

    def create_empty(self, table: TableRef, like_query: str) -> None:
        self.create_afresh(table, f"ENGINE = {self.topology.engine('MergeTree')} ORDER BY () EMPTY AS {like_query}")

    def clone(self, table: TableRef, clone: TableRef) -> None:
        """The clone shares the table's files. CLONE AS is refused by Cloud, and has left replicated tables empty."""
        self.create_afresh(clone, f"AS {table.sql}")
        self.execute(f"ALTER TABLE {clone.sql} ATTACH PARTITION ALL FROM {table.sql}")

    def exists(self, table: TableRef) -> bool:
        return bool(self.rows(f"SELECT 1 FROM system.tables WHERE {table.is_it('name')}"))

    def drop(self, table: TableRef, *, query_id: str | None = None, at_once: bool = False) -> None:
        """`at_once` waits for the table's readers, and frees its files now instead of in eight minutes."""
        tail = f"{'SYNC ' if at_once else ''}SETTINGS max_table_size_to_drop = 0"
        self.define(f"DROP TABLE IF EXISTS {table.sql}", tail, query_id=query_id)

    def create_database(self, name: str) -> None:
        self._define_database("CREATE DATABASE IF NOT EXISTS", name)

    def drop_database(self, name: str) -> None:
        """A host that is down drops it before it is sent any other statement."""
        self._define_database("DROP DATABASE IF EXISTS", name)

    def use_databases(self, names: Iterable[str]) -> None:
        """Register databases other than `target.database` that hold our tables, so that replicas sync them too."""
        self._router.use_databases(names)

    def _define_database(self, verb: str, name: str) -> None:
        if self.topology.kind == "replicated database":  # such a database distributes only the DDL of its own tables
            self._router.spread_on_cluster(Ddl(f"{verb} {quote(name)}", "", self._always, Preconditions()))
        else:
            self.define(f"{verb} {quote(name)}")

    def _needs_of(self, sql: str) -> Preconditions:
        return Preconditions(reads=tables_read(sql) if self.topology.is_replicated else ())

    def _always(self, channel: Channel) -> dict[str, object]:
        fenced: dict[str, object] = {"database": database} if (database := self._fence()) else {}
        return fenced | (channel.server.known(_ON_THIS_REPLICA) if self.topology.is_replicated else {})

    def _settings_for(self, settings: Settings, query_id: str | None, channel: Channel) -> Settings:
        return self._always(channel) | channel.server.known(settings) | ({"query_id": query_id} if query_id else {})

    def _rows(self, shard: Shard, sql: str, settings: Settings, needs: Preconditions) -> list[list[Any]]:
        return shard.run(lambda channel: channel.rows(sql, {**self._always(channel), **settings}), needs)

    def _query(
        self, sql: str, settings: Settings, query_id: str | None, channel: Channel, more: Settings | None = None
    ) -> None:
        channel.query(sql, {**self._settings_for(settings, query_id, channel), **(more or {})})

    def _upload(self, body: Any, settings: Settings, channel: Channel) -> int | None:
        given = self._settings_for(settings, None, channel)
        return channel.send(lambda server, own: server.insert(body, {**given, **own}))

    def _commented(self, definition: Definition, comment_sql: str) -> str:
        return self.definition_sql(definition) + (f" COMMENT {comment_sql}" if comment_sql else "")


def _body(table: TableRef, batches: Sequence[pa.RecordBatch]) -> Any:
    # The statement goes in the body, because a wide table's columns would not fit in a URL.
    statement = f"INSERT INTO {table.sql} ({quoted(batches[0].schema.names)}) FORMAT ArrowStream\n"
    # Joining the parts would copy them twice more. Unlike a generator, a tuple can be sent again to another host.
    messages = (batches[0].schema.serialize(), *(batch.serialize() for batch in batches))
    return (statement.encode(), *(memoryview(message) for message in messages), END_OF_STREAM)


def _has_all(written: int | None, sent: int) -> bool:
    """`written` may be higher, as it includes rows for materialized views, or missing behind a proxy."""
    return written is None or written >= sent


def _retry_if_id_in_use(statement: Callable[[], object]) -> None:
    """Retry briefly, because ClickHouse replies a moment before it frees a query id."""
    for wait in (0.02, 0.2, None):
        try:
            statement()
            return
        except BacklogError as error:
            if error.code != QUERY_ID_IN_USE or wait is None:
                raise
            time.sleep(wait)
