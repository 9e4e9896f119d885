"""Finds what would keep ClickHouse from holding the copy."""

from collections.abc import Iterable, Iterator, Sequence

from redoline.core.errors import TableError
from redoline.core.findings import Finding
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import Client, literal, quote
from redoline.destinations.clickhouse.mutations import RIGHT_TO_WATCH

# The first with CHECK GRANT.
OLDEST_RELEASE = (24, 12)
# It came with 25.6, where it drops a row whose values are all zero, empty or NULL.
_OLDEST_FOR_ENGINE = {"CoalescingMergeTree": (25, 8)}
# A clone attaches partitions, which takes ALTER DELETE.
_RIGHTS = ("SELECT", "INSERT", "ALTER DELETE", "CREATE TABLE", "DROP TABLE", "CREATE VIEW", "DROP VIEW")
_RIGHTS_FOR_DDL = (
    *(f"ALTER {it} COLUMN" for it in ("ADD", "DROP", "MODIFY", "RENAME", "MATERIALIZE")),
    *("ALTER MODIFY COMMENT", "TRUNCATE"),
)
RIGHT_TO_SEE_PARTS = "SELECT ON system.parts"
_TO_SEE_EVERY_HOST = ("REMOTE ON *.*", "SELECT ON system.processes", RIGHT_TO_WATCH)
_TO_RUN_A_CLUSTER = ("CLUSTER ON *.*", "SELECT ON system.clusters", "SELECT ON system.replicas")


def findings(client: Client, databases: Iterable[str]) -> Iterator[Finding]:
    if client.release < OLDEST_RELEASE:
        yield Finding(
            f"ClickHouse {_spelled(client.release)} is too old.", f"Upgrade it to {_spelled(OLDEST_RELEASE)}."
        )
        return
    databases = sorted(set(databases))
    if lacking := lacking_for_replicas(client, databases):
        yield lacking
        return
    for failure in client.check_hosts():
        yield Finding(failure, "Bring it back. Until then the other hosts in `target.url` are used.", blocks=False)
    for database in databases:
        engine = database_engine(client, database)
        if finding := unfit_database(client, database, engine):
            yield finding
        needed = _RIGHTS if engine else (*_RIGHTS, "CREATE DATABASE")
        scope = f"{quote(database)}.*"
        if missing := ", ".join(right for right in needed if not client.is_granted(f"{right} ON {scope}")):
            yield Finding(
                f"ClickHouse user {client.config.user} lacks {missing} on database {database}.",
                f"GRANT {missing} ON {scope} TO {quote(client.config.user)};",
            )


def database_engine(client: Client, database: str) -> str | None:
    engines = client.rows(f"SELECT engine FROM system.databases WHERE name = {literal(database)}")
    return str(engines[0][0]) if engines else None


def unfit_database(client: Client, database: str, engine: str | None) -> Finding | None:
    topology = client.topology
    if engine in topology.database_engines:
        return None
    if engine == "Replicated" or topology.kind == "replicated database":
        return Finding(
            f"Of the ClickHouse databases {client.config.database} and {database}, only one is Replicated.",
            "Keep `target.database` and all the targets in Replicated databases that exist, or none of them.",
        )
    if engine:
        return Finding(
            f"ClickHouse database {database} has the engine {engine}, which this release cannot use.",
            "Name a new database in `target.database`.",
        )
    return None


def lacking_for_replicas(client: Client, databases: Sequence[str]) -> Finding | None:
    kind = client.topology.kind
    if kind == "server":
        return None
    syncs = ["SYSTEM SYNC REPLICA", *(["SYSTEM SYNC DATABASE REPLICA"] if kind == "replicated database" else [])]
    rights = [f"{right} ON {quote(database)}.*" for database in databases for right in syncs]
    rights += [*_TO_SEE_EVERY_HOST, *(() if kind == "cloud" else _TO_RUN_A_CLUSTER)]
    if not (missing := ", ".join(right for right in rights if not client.is_granted(right))):
        return None
    return Finding(
        f"ClickHouse user {client.config.user} lacks rights that replicas call for: {missing}.",
        f"GRANT {missing} TO {quote(client.config.user)};",
    )


def findings_for_ddl(client: Client, databases: Iterable[str]) -> Iterator[Finding]:
    rights = [f"{right} ON {quote(database)}.*" for database in sorted(databases) for right in _RIGHTS_FOR_DDL]
    if missing := ", ".join(it for it in (*rights, RIGHT_TO_WATCH) if not client.is_granted(it)):
        yield Finding(
            f"ClickHouse user {client.config.user} lacks rights to follow DDL, which would then pause its table.",
            f"GRANT {missing} TO {quote(client.config.user)};",
            blocks=False,
        )


def rights_against_late_inserts(database: str) -> list[str]:
    return [f"ALTER CONSTRAINT ON {quote(database)}.*", "SELECT ON system.processes"]


def findings_for_late_inserts(client: Client, databases: Iterable[str]) -> Iterator[Finding]:
    rights = dict.fromkeys(right for it in sorted(databases) for right in rights_against_late_inserts(it))
    if missing := ", ".join(it for it in rights if not client.is_granted(it)):
        yield Finding(
            f"ClickHouse user {client.config.user} lacks rights to keep a dead writer's insert from landing after DDL, "
            "`erase` or a reload.",
            f"GRANT {missing} TO {quote(client.config.user)};",
            blocks=False,
        )


def findings_for_parts(client: Client, uses: Sequence[str]) -> Iterator[Finding]:
    """`uses` are those that the copy can run without. A table that cannot is refused by itself."""
    if uses and not client.is_granted(RIGHT_TO_SEE_PARTS):
        yield Finding(
            f"ClickHouse user {client.config.user} may not read `system.parts`, which is needed {', and '.join(uses)}.",
            f"GRANT {RIGHT_TO_SEE_PARTS} TO {quote(client.config.user)};",
            blocks=False,
        )


def require_rights(client: Client, route: Route, rights: Iterable[str], needed_by: str = "") -> None:
    needed_by = needed_by or f"engine {route.engine}"
    if missing := ", ".join(right for right in rights if not client.is_granted(right)):
        raise TableError(
            f"ClickHouse user {client.config.user} lacks rights that {needed_by} needs: {missing}.",
            remedy=f"GRANT {missing} TO {quote(client.config.user)};",
        )


def require_engine(client: Client, route: Route, engine_sql: str) -> None:
    name = engine_sql.partition("(")[0]
    if (oldest := _OLDEST_FOR_ENGINE.get(name)) and client.release < oldest:
        raise TableError(
            f"{route.source}: this ClickHouse release has no sound {name}, which engine {route.engine} needs.",
            remedy=f"Upgrade ClickHouse to {_spelled(oldest)}, or choose another `engine`.",
        )


def _spelled(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
