"""Checks ClickHouse's release, databases and grants before anything is copied."""

from collections.abc import Iterable, Iterator, Sequence

from redoline.core.errors import TableError
from redoline.core.findings import Finding
from redoline.core.route import Route
from redoline.destinations.clickhouse.client import Client, literal, quote
from redoline.destinations.clickhouse.mutations import RIGHT_TO_WATCH

# This is the first release with CHECK GRANT.
OLDEST_RELEASE = (24, 12)
# The engine came with 25.6, where it drops a row whose values are all zero, empty or NULL.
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
        problem = f"ClickHouse {_spelled(client.release)} is too old."
        yield Finding(problem, f"Upgrade it to {_spelled(OLDEST_RELEASE)}.")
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
    return next(_missing(client, rights, "lacks rights that replicas call for:", blocks=True), None)


def findings_for_ddl(client: Client, databases: Iterable[str]) -> Iterator[Finding]:
    rights = [f"{right} ON {quote(database)}.*" for database in sorted(databases) for right in _RIGHTS_FOR_DDL]
    return _missing(client, [*rights, RIGHT_TO_WATCH], "lacks rights to follow DDL, which would then pause its table")


def rights_against_late_inserts(database: str) -> list[str]:
    return [f"ALTER CONSTRAINT ON {quote(database)}.*", "SELECT ON system.processes"]


def findings_for_late_inserts(client: Client, databases: Iterable[str]) -> Iterator[Finding]:
    rights = dict.fromkeys(right for it in sorted(databases) for right in rights_against_late_inserts(it))
    problem = "lacks rights to keep a dead writer's inserts out, so a lookup, DDL, `erase`, repair or reload may stop"
    return _missing(client, rights, problem)


def findings_for_split_exports(client: Client) -> Iterator[Finding]:
    return _missing(client, [RIGHT_TO_SEE_PARTS], "may not read `system.parts`, which is needed to split an export")


def require_sight_of_parts(client: Client) -> None:
    """Every CDC table needs it, since only its parts show that it has lost a write, or has one beyond its cursor."""
    require_rights(client, [RIGHT_TO_SEE_PARTS], "the check for lost writes")


def require_rights(client: Client, rights: Iterable[str], needed_by: str) -> None:
    for it in _missing(client, rights, f"lacks rights that {needed_by} needs:"):
        raise TableError(it.problem, remedy=it.fix)


def require_engine(client: Client, route: Route, engine_sql: str) -> None:
    name = engine_sql.partition("(")[0]
    if (oldest := _OLDEST_FOR_ENGINE.get(name)) and client.release < oldest:
        raise TableError(
            f"{route.source}: this ClickHouse release has no sound {name}, which engine {route.engine} needs.",
            remedy=f"Upgrade ClickHouse to {_spelled(oldest)}, or choose another `engine`.",
        )


def _missing(client: Client, rights: Iterable[str], problem: str, *, blocks: bool = False) -> Iterator[Finding]:
    """Yield a finding if the user lacks any of the rights. It lists them if `problem` ends in a colon."""
    if missing := ", ".join(it for it in rights if not client.is_granted(it)):
        user, problem = client.config.user, f"{problem} {missing}" if problem.endswith(":") else problem
        yield Finding(f"ClickHouse user {user} {problem}.", f"GRANT {missing} TO {quote(user)};", blocks=blocks)


def _spelled(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
