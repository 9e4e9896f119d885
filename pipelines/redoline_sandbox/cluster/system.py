"""Rewrites a query so that a plain engine answers it as one of a cluster's hosts would."""

import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from redoline_sandbox.cluster.host import Host, Running

Kind = Literal["cluster", "replicated database", "cloud"]

NATIVE_PORT = 9000
DEFAULT_PATH = "/clickhouse/tables/{uuid}/{shard}"
# A table is marked as replicated in its UUID, because the engine keeps that through renames.
REPLICATED_UUID = "feedfeed"
_OF_ALL_HOSTS = re.compile(r"clusterAllReplicas\('[^']*', view\((.*)\)\)", re.DOTALL)
# Enough to name a statement's table.
_QUERY_SHOWN = 500


@dataclass
class System:
    """The cluster as its system tables describe it."""

    kind: Kind
    name: str
    hosts: Sequence[Host]
    # By a table's UUID, where it is not the default.
    paths: dict[str, str] = field(default_factory=dict)
    # An earlier release to imitate, such as "24.12.6.70".
    version: str | None = None

    @property
    def refuses_copied_engines(self) -> bool:
        """Before 25.2, such a database takes the path that CREATE TABLE AS copies for one that the user has given."""
        release = tuple(map(int, self.version.split(".")[:2])) if self.version else None
        return self.kind == "replicated database" and release is not None and release < (25, 2)

    def replicas_of(self, host: Host) -> list[Host]:
        return [it for it in self.hosts if it.macro == host.macro]

    def as_on(self, host: Host, sql: str) -> str:
        if found := _OF_ALL_HOSTS.search(sql):
            on_each = " UNION ALL ".join(self.as_on(it, found[1]) for it in self.hosts if it.answers)
            return f"{sql[: found.start()]}({on_each}){sql[found.end() :]}"
        for call, value in ("hostName()", host.name), ("getMacro('replica')", host.name):
            sql = sql.replace(call, text(value))
        sql = sql.replace("getMacro('shard')", text(host.macro))
        sql = sql.replace("version()", text(self.version)) if self.version else sql
        return re.sub(r"(?<=FROM )system\.(\w+)", lambda it: self._table(host, it[1]) or it[0], sql)

    def _table(self, host: Host, name: str) -> str | None:
        match name:
            case "clusters":
                rows = [(self.name, it.shard, 1, it.name, NATIVE_PORT, int(it is host)) for it in self.hosts]
                columns = "shard_num UInt32, shard_weight UInt32, host_name String, port UInt16, is_local UInt8"
                return _values(f"cluster String, {columns}", rows)
            case "processes":
                running = [*map(_process, host.running), ("", "default", "", 0)]
                return _values("query_id String, current_database String, query String, elapsed Float64", running)
            case "replicas":
                replicas = self.replicas_of(host)
                return (
                    f"(SELECT database, name AS table, {len(replicas)} AS total_replicas, "
                    f"{sum(it.is_in_keeper for it in replicas)} AS active_replicas FROM system.tables "
                    f"WHERE startsWith(toString(uuid), '{REPLICATED_UUID}'))"
                )
            case "databases" if self.kind != "cluster":
                engine = "Shared" if self.kind == "cloud" else "Replicated"
                return f"(SELECT name, if(engine = 'Atomic', '{engine}', engine) AS engine FROM system.databases)"
            case "settings" if self.kind == "cloud":
                return "(SELECT * REPLACE if(name = 'cloud_mode', '1', value) AS value FROM system.settings)"
            case "tables":
                return self._tables(host)
        return None

    def _tables(self, host: Host) -> str:
        """A lagging replica shows the worst case, in which the table has no rows yet."""
        family = "Shared" if self.kind == "cloud" else "Replicated"
        is_replicated = f"startsWith(toString(uuid), '{REPLICATED_UUID}')"
        path = "".join(f"toString(uuid) = '{uuid}', {text(it)}, " for uuid, it in self.paths.items())
        path = f"multiIf({path}0, '', '{DEFAULT_PATH}')"
        rest = "substring(it.engine_full, length(it.engine) + 1)"
        arguments = f"if(startsWith({rest}, '('), ', ' || substring({rest}, 2), ')' || {rest})"
        full = f"'{family}' || it.engine || '(''' || {path} || ''', ''{{replica}}''' || {arguments}"
        behind = ", ".join(f"({text(database)}, {text(name)})" for database, name in [("", ""), *host.behind])
        return (
            f"(SELECT * REPLACE (if({is_replicated}, '{family}' || it.engine, it.engine) AS engine, "
            f"if({is_replicated}, {full}, it.engine_full) AS engine_full, "
            f"if((database, name) IN ({behind}), 0, it.total_rows) AS total_rows) FROM system.tables AS it)"
        )


def text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _process(running: Running) -> tuple[str, str, str, float]:
    options, elapsed = running.query.options, time.monotonic() - running.began
    return options.get("query_id", ""), options.get("database", "default"), running.query.sql[:_QUERY_SHOWN], elapsed


def _values(columns: str, rows: Iterable[Sequence[str | float]]) -> str:
    spelled = (", ".join(text(it) if isinstance(it, str) else str(it) for it in row) for row in rows)
    return f"values('{columns}', {', '.join(f'({it})' for it in spelled)})"
