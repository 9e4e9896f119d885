"""The hosts' fronts, and what Keeper does between them."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NoReturn, Self

from redoline_sandbox.clickhouse import HOST, UNKNOWN_EXCEPTION, ClickHouseFault, Listener, Query, Result
from redoline_sandbox.cluster import statements
from redoline_sandbox.cluster.engines import Engine
from redoline_sandbox.cluster.host import Host, Table
from redoline_sandbox.cluster.system import NATIVE_PORT, REPLICATED_UUID, Kind, System, text

INCORRECT_QUERY = 80
TIMEOUT_EXCEEDED = 159
TABLE_IS_READ_ONLY = 242
TOO_FEW_LIVE_REPLICAS = 285
UNFINISHED = 341

HostHook = Callable[[Host, str, Callable[[], object]], object]
# These options apply to the simulated host only, because the engine behind it serves every replica.
_OF_THE_HOST = ("query", "query_id", "session_id", "session_check", "session_timeout", "insert_quorum")


class Cluster:
    """Listens on loopback from construction until `close`, with a shard for each engine.

    `around_query` is as for one server, and is also given the host.
    """

    def __init__(
        self,
        engines: Sequence[Engine],
        replicas: int = 2,
        kind: Kind = "cluster",
        name: str = "main",
        version: str | None = None,
    ) -> None:
        self.engines, self.name, self.password = engines, name, secrets.token_hex()
        self.hosts = [
            Host(f"ch{shard}-{number}", shard, macro=f"0{shard}")
            for shard in range(1, len(engines) + 1)
            for number in range(1, replicas + 1)
        ]
        self.hazards: list[str] = []
        self.around_query: HostHook | None = None
        self._system = System(kind, name, self.hosts, version=version)
        self._listeners: list[Listener] = []
        self._keeper = threading.Lock()
        for host in self.hosts:
            host.url = self._listen(partial(self._answer, host))

    def balancer(self, shard: int = 1, drops: Sequence[str] = ()) -> str:
        """Return an address that hands each request to the next of the shard's hosts that are up.

        Like some proxies, it can drop URL parameters.
        """
        turns = count()

        def answer(query: Query) -> Result:
            if not (hosts := [it for it in self.hosts if it.shard == shard and it.answers]):
                raise ConnectionError
            options = {name: value for name, value in query.options.items() if name not in drops}
            return self._answer(hosts[next(turns) % len(hosts)], replace(query, options=options))

        return self._listen(answer)

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _listen(self, answer: Callable[[Query], Result]) -> str:
        self._listeners.append(listener := Listener(0, self.password, answer))
        return f"http://{HOST}:{listener.server_address[1]}"

    def _answer(self, host: Host, query: Query) -> Result:
        results = [Result()]

        def run() -> None:
            results.append(self._run(host, query))

        with host.admitting(query):
            self.around_query(host, query.sql, run) if self.around_query else run()
        return results[-1]

    def _run(self, host: Host, query: Query) -> Result:
        sql, options = query.sql.strip(), {name: it for name, it in query.options.items() if name not in _OF_THE_HOST}
        engine = self.engines[host.shard - 1]
        if statements.is_ddl(sql):
            return Result(self._spread(host, sql, options))
        if sql.startswith("SYSTEM SYNC"):
            self._sync(host, sql)
            return Result()
        table, read = statements.written(sql), statements.read(sql)
        if host.lacks_ddl and (table or read or "system.tables" in sql or "system.columns" in sql):
            self._hazard(f"{host.name} may not have run the latest DDL: {sql}")
        if read & host.behind:
            self._hazard(f"{host.name} may not have the latest rows: {sql}")
        if read and statements.is_mutation(sql):
            self._hazard(f"Each replica would read the subquery at another time: {sql}")
        if not table:
            return engine.run(self._system.as_on(host, sql), options)
        others = self._require_quorum(host, quorum := int(query.options.get("insert_quorum", 1)))
        try:
            result = engine.run(sql, options, query.upload.data if query.upload else b"")
        finally:
            with self._keeper:
                for other in others:
                    other.behind = other.behind | {table}
                if quorum < 2 and sql.startswith("INSERT"):
                    host.alone_with.add(table)
        if "2" in map(options.get, ("mutations_sync", "alter_sync")) and not all(it.is_in_keeper for it in others):
            raise ClickHouseFault(UNFINISHED, "Mutation is not finished because some replicas are inactive right now.")
        return result

    def _require_quorum(self, host: Host, quorum: int) -> list[Host]:
        """Return the host's fellow replicas."""
        replicas = self._system.replicas_of(host)
        if not host.is_in_keeper:
            raise ClickHouseFault(TABLE_IS_READ_ONLY, "Table is in readonly mode. (TABLE_IS_READ_ONLY)")
        if (alive := sum(it.is_in_keeper for it in replicas)) < quorum:
            raise ClickHouseFault(
                TOO_FEW_LIVE_REPLICAS, f"Number of alive replicas ({alive}) is less than requested quorum ({quorum})."
            )
        return [it for it in replicas if it is not host]

    def _sync(self, host: Host, sql: str) -> None:
        self._parse(sql)
        others = self._require_quorum(host, 1)
        if sql.startswith("SYSTEM SYNC DATABASE"):
            host.lacks_ddl = False
            return
        (table,) = statements.named(sql)
        self.engines[host.shard - 1].ask(f"DESCRIBE {sql.split(' ', 3)[3].removesuffix(' LIGHTWEIGHT')}")
        with self._keeper:
            if table in host.behind and any(table in it.alone_with and not it.answers for it in others):
                raise ClickHouseFault(TIMEOUT_EXCEEDED, "SYNC REPLICA: command timed out. (TIMEOUT_EXCEEDED)")
            host.behind = host.behind - {table}
            for other in others:
                other.alone_with.discard(table)

    def _spread(self, host: Host, sql: str, options: Mapping[str, str]) -> bytes:
        self._parse(sql)
        self._require_quorum(host, 1)
        kind, on_cluster = self._system.kind, statements.ON_CLUSTER.search(sql)
        is_of_a_database = sql.split()[1] == "DATABASE"
        if on_cluster and kind == "replicated database" and not is_of_a_database:
            raise ClickHouseFault(INCORRECT_QUERY, "ON CLUSTER is not allowed for Replicated database.")
        if not on_cluster and (kind == "cluster" or (kind == "replicated database" and is_of_a_database)):
            self._hazard(f"Only {host.name} would run: {sql}")
        if ", MODIFY COMMENT " in sql:
            self._hazard(f"Only one replica would get the comment: {sql}")
        is_path_allowed = options.get("database_replicated_allow_replicated_engine_arguments", "0") != "0"
        if self._system.refuses_copied_engines and statements.copies_an_engine(sql) and not is_path_allowed:
            raise ClickHouseFault(statements.BAD_ARGUMENTS, "It's not allowed to specify explicit zookeeper_path.")
        plain = statements.for_a_plain_engine(statements.ON_CLUSTER.sub("", sql, 1), self._system, self._is_replicated)
        for engine in self.engines:
            engine.ask(plain, options)
        late = [it for it in self.hosts if it.is_slow or not it.is_in_keeper]
        with self._keeper:
            swapped = set(statements.named(sql)) if sql.startswith(("EXCHANGE", "RENAME")) else set()
            for it in self.hosts:
                it.lacks_ddl = it in late and kind != "cloud"
                it.behind = it.behind | swapped if it.behind & swapped else it.behind
        mode = options.get("distributed_ddl_output_mode", "throw")
        is_awaited = any(it.is_in_keeper or not mode.endswith("only_active") for it in late)
        if is_awaited and mode.startswith(("throw", "none")):
            raise ClickHouseFault(TIMEOUT_EXCEEDED, f"Distributed DDL task is not finished on {len(late)} hosts.")
        statuses = {it.name: "\\N\t\\N" if it in late else "0\t" for it in self.hosts if not mode.startswith("none")}
        return "".join(f"{name}\t{NATIVE_PORT}\t{it}\t{len(late)}\t0\n" for name, it in statuses.items()).encode()

    def _parse(self, sql: str) -> None:
        """Have the engine check the syntax of a statement that it cannot run unchanged."""
        self.engines[0].ask(f"SELECT ignore(formatQuery({text(sql)}))", {"max_query_size": str(2**24)})

    def _is_replicated(self, table: Table) -> bool:
        is_it = f"database = {text(table[0])} AND name = {text(table[1])}"
        return self.engines[0].ask(f"SELECT uuid FROM system.tables WHERE {is_it}").startswith(REPLICATED_UUID.encode())

    def _hazard(self, what: str) -> NoReturn:
        self.hazards.append(what)
        raise ClickHouseFault(UNKNOWN_EXCEPTION, f"Hazard: {what}")
