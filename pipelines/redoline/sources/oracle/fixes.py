"""The SQL that a DBA runs to fix a finding, for SQL*Plus and SQLcl."""

from dataclasses import dataclass

from redoline.core.names import TableName, quote
from redoline.sources.oracle.deployment import Deployment

RETENTION_HOURS = 24
ARCHIVE_LAG_SECONDS = 300


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Fixes:
    """Writes each fix in the form that this kind of deployment needs."""

    deployment: Deployment

    @property
    def user(self) -> str:
        return quote(self.deployment.user)

    def privilege(self, privilege: str) -> str:
        return f"GRANT {privilege} TO {self.user}{self.everywhere};"

    def sys_object(self, privilege: str, name: str) -> str:
        name = name.replace("V$", "V_$")
        if self.deployment.is_rds:
            return _rds("grant_sys_object", name, self.deployment.user, privilege)
        return f"GRANT {privilege} ON SYS.{name} TO {self.user}{self.everywhere};"

    def table(self, privileges: str, table: TableName) -> str:
        return f"GRANT {privileges} ON {table.sql} TO {self.user};"

    @property
    def everywhere(self) -> str:
        return " CONTAINER = ALL" if self.deployment.mines_from_root else ""

    @property
    def minimal_logging(self) -> str:
        if self.deployment.is_rds:
            return _rds("alter_supplemental_logging", "ADD")
        return "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA;"

    @property
    def force_logging(self) -> str:
        return _rds("force_logging") if self.deployment.is_rds else "ALTER DATABASE FORCE LOGGING;"

    @property
    def archiving(self) -> str:
        if self.deployment.is_rds:
            return "Turn on the instance's automated backups: set its backup retention period above 0."
        return (
            "-- As SYSDBA. On RAC, first stop every other instance.\n"
            "SHUTDOWN IMMEDIATE;\nSTARTUP MOUNT;\nALTER DATABASE ARCHIVELOG;\nALTER DATABASE OPEN;"
        )

    @property
    def retention(self) -> str:
        return _rds("set_configuration", "archivelog retention hours", str(RETENTION_HOURS)) + "\nCOMMIT;"

    @property
    def archive_lag(self) -> str:
        if self.deployment.is_rds:
            return f"-- Set archive_lag_target to {ARCHIVE_LAG_SECONDS} in the primary's parameter group."
        return f"ALTER SYSTEM SET ARCHIVE_LAG_TARGET = {ARCHIVE_LAG_SECONDS};"

    @property
    def unreadable_log(self) -> str:
        if self.deployment.is_rds:
            return "EXEC rdsadmin.rdsadmin_rman_util.crosscheck_archivelog(p_delete_expired => FALSE);"
        return (
            "-- If it was deleted, run RMAN's CROSSCHECK ARCHIVELOG ALL. On RAC, archive to shared storage:\n"
            "ALTER SYSTEM SET LOG_ARCHIVE_DEST_1 = 'LOCATION=USE_DB_RECOVERY_FILE_DEST' SID = '*';"
        )

    def placed(self, sql: str, *, in_root: bool = False) -> str:
        """Prefix the SQL with where to run it, if that is not the database in `source.dsn`."""
        it = self.deployment
        places = {
            "on the primary": it.is_standby,
            "in the root container": in_root and it.container and not it.is_rds,
            "as the master user": it.is_rds and "rdsadmin" in sql,
        }
        where = ", ".join(filter(places.get, places))
        return f"-- Run {where}:\n{sql}" if where else sql


def _rds(procedure: str, *arguments: str) -> str:
    listed = f"({', '.join(map(literal, arguments))})" if arguments else ""
    return f"EXEC rdsadmin.rdsadmin_util.{procedure}{listed};"
