"""RDSADMIN.RDSADMIN_UTIL, through which the master user of an Amazon RDS database does what it may not do itself."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from redoline_sandbox.oracle.commands.administration import is_sys_object
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.session import Session


def _as_system(session: Session, sql: str) -> None:
    database = session.database
    with closing(type(session)(database, database.users["SYSTEM"], session.container, site=session.site)) as system:
        system.execute(sql)


def grant_sys_object(session: Session, p_obj_name: str, p_grantee: str, p_privilege: str) -> None:
    """Names are taken exactly as given, so they are in capitals."""
    if not is_sys_object(session, p_obj_name):
        raise OracleError(20900, f"Object {p_obj_name} does not exist in the SYS schema")
    _as_system(session, f'GRANT {p_privilege} ON SYS."{p_obj_name}" TO "{p_grantee}"')


def alter_supplemental_logging(session: Session, p_action: str, p_type: str | None = None) -> None:
    _as_system(session, f"ALTER DATABASE {p_action} SUPPLEMENTAL LOG DATA" + (f" ({p_type}) COLUMNS" if p_type else ""))


def force_logging(session: Session) -> None:
    _as_system(session, "ALTER DATABASE FORCE LOGGING")


def switch_logfile(session: Session) -> None:
    _as_system(session, "ALTER SYSTEM SWITCH LOGFILE")


def set_configuration(session: Session, name: str, value: object) -> None:
    """The sandbox deletes no log by age, so a retention is only checked."""
    if name != "archivelog retention hours" or not str(value).isdigit():
        raise OracleError(20900, f"Invalid configuration {name}")


ALL: tuple[Callable[..., None], ...] = (
    *(grant_sys_object, alter_supplemental_logging, force_logging, switch_logfile, set_configuration),
)
