"""Writes the DBA's set-up script for a config. It grants only the rights that Redoline uses, and holds no password."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from redoline.core.config.sections import Config, TableEntry
from redoline.core.errors import ConfigError
from redoline.core.names import NamePart, NamePattern, user_name
from redoline.sources.oracle import views
from redoline.sources.oracle.catalog import ORACLES_OWN
from redoline.sources.oracle.deployment import PHYSICAL_STANDBY, ROOT, Deployment
from redoline.sources.oracle.fixes import Fixes, literal

_ASKED_FOR = "&&pdb"
_IN_A_PDB = Deployment("", container=_ASKED_FOR)
_FROM_ROOT = replace(_IN_A_PDB, is_common_user=True, mines_from_root=True)
KINDS = {
    "non-cdb": Deployment(""),
    "pdb": _IN_A_PDB,
    "pdb-root": _FROM_ROOT,
    "rds": Deployment("", is_rds=True),
    "rds-cdb": replace(_IN_A_PDB, is_rds=True),
    "standby": Deployment("", role=PHYSICAL_STANDBY),
    "standby-pdb": replace(_FROM_ROOT, role=PHYSICAL_STANDBY),
}
_LOG_ALL_COLUMNS = "ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS"
_EACH_NAME = """'"' || t.owner || '"."' || t.name || '"'"""


def deployment_named(kind: str, config: Config) -> Deployment:
    """Return the deployment that `--oracle` names. It cannot be detected while Redoline's user does not exist."""
    if kind not in KINDS:
        raise ConfigError(
            f"There is no kind of Oracle {kind!r}.",
            remedy=f"Choose from: {', '.join(KINDS)}. For RAC, name the kind of its database.",
        )
    it, pdb = KINDS[kind], config.source.pdb
    return replace(it, user=user_name(config.source.user), container=it.container and (pdb or _ASKED_FOR).upper())


def setup_script(deployment: Deployment, config: Config) -> str:
    if deployment.container == ROOT:
        deployment = replace(_FROM_ROOT, user=deployment.user, role=deployment.role, container=_ASKED_FOR.upper())
    elif deployment.is_common_user and config.source.mine_from != "pdb":
        deployment = replace(deployment, mines_from_root=True)
    return "\n".join(_Script(deployment, config).lines()) + "\n"


class _Script:
    def __init__(self, deployment: Deployment, config: Config) -> None:
        self._deployment, self._config, self._fixes = deployment, config, Fixes(deployment)
        self._mines = any(it.mode == "cdc" for it in config.tables)

    def lines(self) -> Iterator[str]:
        it = self._deployment
        starts_in_root = it.container and not it.is_rds
        who = "the master user" if it.is_rds else "SYSDBA in the root container" if starts_in_root else "SYSDBA"
        yield f"-- Sets Oracle up for Redoline. Run it in SQL*Plus or SQLcl, on the primary, as {who}."
        yield "-- It may be run again: an error that says that something exists already does no harm."
        yield "SET VERIFY OFF"
        yield "SET DEFINE ON"
        yield "ACCEPT password CHAR PROMPT 'Password for the new user: ' HIDE"
        if starts_in_root and it.container == _ASKED_FOR.upper():
            yield "ACCEPT pdb CHAR PROMPT 'Pluggable database: '"
        yield from self._database() if self._mines else ()
        enter = [f"ALTER SESSION SET CONTAINER = {it.container};"] if starts_in_root else []
        yield from ("", "-- The user.", *(() if it.is_common_user else enter))
        if it.is_common_user and not it.user.startswith("C##"):
            yield "-- Its name must begin with COMMON_USER_PREFIX, which is C## unless you have changed it."
        # The password has its own line, since SQL*Plus echoes a failing line, and a second run fails at the user's
        # name.
        yield from (f"CREATE USER {self._fixes.user}", '  IDENTIFIED BY "&password";')
        yield "UNDEFINE password"
        rights = list(self._rights())
        yield from [*rights, *enter] if it.mines_from_root else [*(enter if it.is_common_user else ()), *rights]
        yield from ("", "-- The tables. Run this part again for one that a pattern comes to match.", "SET DEFINE OFF")
        if self._mines and (marker := self._config.capture.marker_table):
            yield self._fixes.table("SELECT", marker.in_sql)
        yield from dict.fromkeys(sql for entry in self._config.tables for sql in self._tables(entry))

    def _database(self) -> Iterator[str]:
        it, fixes = self._deployment, self._fixes
        yield from ("", "-- The database. It must be in ARCHIVELOG mode, which `redoline check` tests.")
        yield fixes.minimal_logging
        if it.is_rds:
            yield "-- Leave the next line out if rdsadmin.rdsadmin_util.show_configuration gives a longer time."
            yield fixes.retention
        if it.is_standby:
            yield "-- Run the statement that adds supplemental logging on the standby too."
            yield fixes.force_logging
            yield "-- The copy lags by up to this many seconds."
            yield fixes.archive_lag

    def _rights(self) -> Iterator[str]:
        fixes = self._fixes
        yield fixes.privilege("CREATE SESSION, SET CONTAINER" if self._deployment.mines_from_root else "CREATE SESSION")
        if any(it.source.is_wild for it in self._config.tables):
            yield "-- To warn of a table that a pattern comes to match, and that has not been granted."
            yield fixes.sys_object("SELECT", views.EVERY_TABLE)
        if not self._mines:
            return
        yield fixes.privilege("LOGMINING")
        yield fixes.sys_object("EXECUTE", "DBMS_LOGMNR")
        # Any database of a Data Guard pair may come to be the standby.
        yield from (fixes.sys_object("SELECT", view) for view in (views.MINED, *views.NEEDED, views.STANDBY))
        if self._deployment.container:
            yield from (fixes.sys_object("SELECT", view) for view in (views.CONTAINERS, views.PDB_LOGGING, views.PDBS))
        yield fixes.sys_object("SELECT", views.TABLESPACES)
        yield "-- For the health checks, and to mine no more than is needed."
        yield from (fixes.sys_object("SELECT", view) for view in views.HELPFUL)

    def _tables(self, entry: TableEntry) -> Iterator[str]:
        source, is_mined = entry.source, entry.mode == "cdc"
        privileges = "SELECT, FLASHBACK" if is_mined else "SELECT"
        if entry.query:
            yield "-- Also grant SELECT on what each `query` of the config reads."
        elif not source.is_wild:
            yield self._fixes.table(privileges, source.in_sql)
            yield from [f"ALTER TABLE {source.in_sql.sql} {_LOG_ALL_COLUMNS};"] if is_mined else ()
        else:
            grant = f"'GRANT {privileges} ON ' || {_EACH_NAME} || {literal(f' TO {self._fixes.user}')}"
            ordinary = ["temporary = 'N' AND nested = 'NO' AND secondary = 'N'"]
            if is_mined:
                ordinary.append("(owner, table_name) NOT IN (SELECT owner, table_name FROM all_external_tables)")
            yield self._for_each("table", source, ordinary, grant)
            lacks_logging = (
                "(owner, table_name) NOT IN (SELECT owner, table_name FROM all_log_groups "
                "WHERE log_group_type = 'ALL COLUMN LOGGING')"
            )
            alter = f"'ALTER TABLE ' || {_EACH_NAME} || ' {_LOG_ALL_COLUMNS}'"
            if is_mined:
                yield self._for_each("table", source, [*ordinary, lacks_logging], alter)
            else:
                yield self._for_each("view", source, [], grant)

    def _for_each(self, noun: str, pattern: NamePattern, conditions: Sequence[str], statement: str) -> str:
        """Return a PL/SQL loop over the matching objects. Redoline's user cannot list them before it has the grants."""
        name, oracles_own = f"{noun}_name", ORACLES_OWN.pattern.replace("(?:", "(")
        terms = [
            _matches(pattern, name),
            *(f"NOT ({_matches(it, name)})" for it in self._config.exclude),
            "owner IN (SELECT username FROM all_users WHERE oracle_maintained = 'N')",
            f"NOT REGEXP_LIKE({name}, {literal(f'^({oracles_own})')})",
            *conditions,
        ]
        where = "\n      AND ".join(terms)
        return (
            f"BEGIN\n  FOR t IN (\n    SELECT owner, {name} name FROM all_{noun}s\n    WHERE {where}\n  ) LOOP\n"
            f"    EXECUTE IMMEDIATE {statement};\n  END LOOP;\nEND;\n/"
        )


def _matches(pattern: NamePattern, name: str) -> str:
    return f"{_part_matches('owner', pattern.owner)} AND {_part_matches(name, pattern.name)}"


def _part_matches(column: str, part: NamePart) -> str:
    if not part.is_wild:
        return f"{column if part.quoted else f'UPPER({column})'} = {literal(part.in_sql)}"
    escaped = part.in_sql.replace("!", "!!").replace("_", "!_")
    return f"UPPER({column}) LIKE {literal(escaped)} ESCAPE '!'"
