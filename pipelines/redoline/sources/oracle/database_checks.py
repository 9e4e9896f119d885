"""Finds what keeps a database as a whole from being mined, and what fixes that in its kind of deployment."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from redoline.core.config.sections import CaptureConfig
from redoline.core.errors import LoggingGapError, OracleError, RedoGapError, TransientError
from redoline.core.findings import Finding
from redoline.sources.oracle import health, views
from redoline.sources.oracle.database import logs_in_pdb_alone, read_head
from redoline.sources.oracle.deployment import ROOT
from redoline.sources.oracle.fixes import Fixes
from redoline.sources.oracle.forced_logging import ForcedLogging
from redoline.sources.oracle.logs import newest_archived
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.rights import Rights
from redoline.sources.oracle.session import Session

_SETTINGS = (
    *("open_mode", "log_mode", "force_logging"),
    *("supplemental_log_data_min", "supplemental_log_data_pk", "supplemental_log_data_all"),
)
_FIRST_TO_MINE_A_PDB = (19, 10)
_CANNOT_OPEN = ("ORA-01284", "ORA-00308")
_LONGEST_UNARCHIVED_SECONDS = 600
_SHORTEST_RETENTION_SECONDS = 3600
_USE_THE_PRIMARY = "Put the primary's address in `source.dsn`."
_USE_A_COMMON_USER = (
    "Put a common user in `source.user`; `redoline check --script --oracle pdb-root` prints how to make one."
)


class DatabaseChecks:
    """The preflight checks of the database's grants, logging and logs."""

    def __init__(self, session: Session) -> None:
        self._session, self._deployment, self._fixes = session, session.deployment, Fixes(session.deployment)
        self.rights = Rights(session)

    @cached_property
    def settings(self) -> dict[str, str]:
        """V$DATABASE, or nothing if the user may not read it."""
        if not self.rights.may_run("SELECT 1 FROM v$database"):
            return {}
        row = self._session.rows(f"SELECT {', '.join(_SETTINGS)} FROM v$database")[0]
        return dict(zip(_SETTINGS, row, strict=True))

    @cached_property
    def logs_in_every_table(self) -> set[str]:
        """The database-wide supplemental logging levels, "key" and "all". V$DATABASE lacks those that a PDB adds."""
        levels = [(self.settings["supplemental_log_data_pk"], self.settings["supplemental_log_data_all"])]
        if self._deployment.container and self.rights.may_read(views.PDB_LOGGING):
            levels += self._session.rows(f"SELECT primary_key, all_column FROM {views.PDB_LOGGING}")
        return {name for row in levels for name, is_on in zip(("key", "all"), row, strict=True) if is_on == "YES"}

    @cached_property
    def forced_logging(self) -> ForcedLogging:
        return ForcedLogging(self._session, self.rights, self.settings.get("force_logging", "YES") == "YES")

    def findings(self) -> Iterator[Finding]:
        if refusal := self._wrong_place():
            yield refusal
            return
        yield from self._grants()
        if not self.settings:
            return
        it, fixes, settings = self._deployment, self._fixes, self.settings
        if not it.is_standby and settings["open_mode"] != "READ WRITE":
            yield Finding("LogMiner's online catalog needs a database that is open for writing.", _USE_THE_PRIMARY)
        if settings["log_mode"] != "ARCHIVELOG":
            problem = "Oracle is not in ARCHIVELOG mode, so it overwrites redo that has not been read."
            yield Finding(problem, fixes.archiving)
        if settings["supplemental_log_data_min"] == "NO" and not logs_in_pdb_alone(self._session):
            both = "\n-- Then on the standby too." if it.is_standby else ""
            fix = fixes.placed(fixes.minimal_logging + both, in_root=True)
            yield Finding("Minimal supplemental logging is off.", fix)
        if self.forced_logging.is_suppressed:
            yield Finding(
                f"{it.container} is in FORCE NOLOGGING mode, so a direct-path load into any table would be in no redo.",
                fixes.placed(
                    "ALTER PLUGGABLE DATABASE DISABLE FORCE NOLOGGING; -- with the PDB open in restricted mode; "
                    f"or, for all PDBs, {fixes.force_logging}"
                ),
            )
        # A tablespace's setting is not enough here, since a table may leave it unnoticed.
        elif it.is_standby and not self.forced_logging.is_everywhere:
            yield Finding(
                "Logging is not forced, and a standby does not show that a load left no redo.",
                fixes.placed(fixes.force_logging, in_root=True),
            )

    def of_the_logs(self) -> Iterator[Finding]:
        """Check the logs themselves. This is slower, and needs every grant that `findings` checks."""
        it, fixes, head = self._deployment, self._fixes, read_head(self._session)
        kept = health.kept_logs(self._session, head.identity.incarnation).values()
        if it.is_rds and any(logs[0].sequence > 1 and logs[0].began_ago < _SHORTEST_RETENTION_SECONDS for logs in kept):
            problem = "RDS keeps less than an hour of archived logs, so a short outage would need a repair."
            yield Finding(problem, fixes.placed(fixes.retention), blocks=False)
        if it.is_standby and any(logs[-1].began_ago > _LONGEST_UNARCHIVED_SECONDS for logs in kept):
            problem = "A standby is mined only as its logs are archived, and a log has been open for over ten minutes."
            yield Finding(problem, fixes.placed(fixes.archive_lag, in_root=True), blocks=False)
        if it.is_standby and self.settings["open_mode"] != "READ ONLY WITH APPLY":
            yield Finding(
                "The standby is not applying redo, so the copy would stand still.",
                "ALTER DATABASE RECOVER MANAGED STANDBY DATABASE DISCONNECT; -- on the standby, with Active Data Guard",
                blocks=False,
            )
        miner = LogMiner(self._session, head.identity, [], CaptureConfig())
        for log in () if it.mines_inside_pdb else newest_archived(self._session, head.identity.incarnation):
            try:
                miner.require_readable(log)
            except OracleError as error:
                if error.code not in _CANNOT_OPEN:
                    raise
                yield Finding(
                    f"This instance cannot open {log.path}, the newest archived log of thread {log.thread}.",
                    fixes.unreadable_log,
                    blocks=len(kept) > 1,  # with one thread, no table may need that log
                )
                return
        yield from self._trial(miner, head.written_scn)

    def _trial(self, miner: LogMiner, scn: int) -> Iterator[Finding]:
        """Try LogMiner on the newest redo, since what it needs beyond the grants depends on release and platform."""
        try:
            with suppress(RedoGapError, LoggingGapError):  # no table may need this redo
                list(miner(scn - 1, scn) if scn > 0 else ())
        except OracleError as error:
            is_transient = isinstance(error, TransientError)
            may_use_root = self._deployment.mines_inside_pdb and not self._deployment.is_rds
            in_pdb = f" Or mine from the root. {_USE_A_COMMON_USER}" if may_use_root else ""
            remedy = error.remedy if is_transient else f"Show this error to the DBA.{in_pdb}"
            yield Finding(f"A trial of LogMiner failed. {error.cause}", remedy, blocks=not is_transient)

    def _wrong_place(self) -> Finding | None:
        it = self._deployment
        if it.container == ROOT:
            return Finding(
                "`source.dsn` leads to the root container, and the tables are in a pluggable database.",
                "Name it in `source.pdb`, or put its service in `source.dsn`.",
            )
        if it.role != "PRIMARY" and not it.is_standby:
            return Finding(f"Oracle is a {it.role.lower()}, whose redo is not the primary's.", _USE_THE_PRIMARY)
        if it.mines_from_root and (it.is_rds or not it.is_common_user):
            why = "RDS gives no access to it" if it.is_rds else f"{self._fixes.user} is not a common user"
            return Finding(f"`source.mine_from` is root, and {why}.", "Remove `source.mine_from`.")
        if it.mines_inside_pdb and it.is_standby:
            return Finding(
                "A standby's pluggable database can be mined only from the root container.",
                _USE_THE_PRIMARY if it.is_rds else _USE_A_COMMON_USER,
            )
        if it.mines_inside_pdb and self._session.version < _FIRST_TO_MINE_A_PDB:
            return Finding(
                "Before 19.10, Oracle cannot mine a pluggable database from inside.",
                "Patch it to 19.10 or later." if it.is_rds else _USE_A_COMMON_USER,
            )
        return None

    def _grants(self) -> Iterator[Finding]:
        it, fixes, miner = self._deployment, self._fixes, Rights(self._session.for_mining)

        def lacking(what: str, *statements: str) -> Finding:
            fix = fixes.placed("\n".join(statements), in_root=it.mines_from_root)
            return Finding(f"{fixes.user} may not {what}.", fix)

        # The session needs SET CONTAINER both to enter the root and to return to the PDB.
        if it.mines_from_root and not (self.rights.has("SET CONTAINER") and miner.may_run("SELECT 1 FROM dual")):
            yield lacking("enter the root container", fixes.privilege("SET CONTAINER"))
            miner = self.rights
        if not miner.has("LOGMINING"):
            yield lacking("use LogMiner", fixes.privilege("LOGMINING"))
        if not miner.has_role("EXECUTE_CATALOG_ROLE") and not miner.is_granted("EXECUTE", "SYS", "DBMS_LOGMNR"):
            yield lacking("call DBMS_LOGMNR", fixes.sys_object("EXECUTE", "DBMS_LOGMNR"))
        on_standby = [views.STANDBY, *([views.CONTAINERS] if it.container else [])]
        needed = dict.fromkeys([*views.NEEDED, *(on_standby if it.is_standby else [])], self.rights)
        if hidden := [view for view, rights in (needed | {views.MINED: miner}).items() if not rights.may_read(view)]:
            yield lacking(f"read {', '.join(hidden)}", *(fixes.sys_object("SELECT", view) for view in hidden))
