"""The packages that a block can call. Parameters carry Oracle's names, in lower case."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.commands import (
    dbms_lob,
    dbms_stats,
    faults,
    maintenance,
    materialized_views,
    rdsadmin,
    topology,
)
from redoline_sandbox.oracle.database import PDB
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, not_simulated, plsql_error
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.redo import miner
from redoline_sandbox.oracle.redo.logs import member_name
from redoline_sandbox.oracle.session import Session

_LOGMNR_CONSTANTS = {"NEW": miner.NEW, "ADDFILE": miner.ADDFILE, "REMOVEFILE": miner.REMOVEFILE} | {
    name: int(option) for name, option in miner.Option.__members__.items()
}
_CONSTANTS = {"DBMS_LOGMNR": _LOGMNR_CONSTANTS, "DBMS_LOB": dbms_lob.CONSTANTS}


def accept_constant(cursor: Cursor) -> int | None:
    skipped = 2 if cursor.at("SYS .") else 0
    package, dot, name, following = (cursor.peek(skipped + ahead) for ahead in range(4))
    if package.key not in _CONSTANTS or dot.key != "." or following.key == "(":
        return None
    if name.value not in _CONSTANTS[package.key]:
        raise plsql_error(f"PLS-00302: component '{name.value}' must be declared")
    cursor.position += skipped + 3
    return _CONSTANTS[package.key][name.value]


def _require_logmining(session: Session) -> None:
    if not session.user.has("LOGMINING"):
        raise insufficient_privileges()


def _can_open(session: Session, name: str) -> bool:
    """A standby cannot open the primary's online logs, and an instance cannot open another's local archives.

    An INVALID member is one that Oracle cannot reach.
    """
    if archived := session.database.journal.archive.get(name):
        return not session.database.archives_are_local or archived.thread == session.thread
    database = session.database
    return not session.on_standby and not any(
        status == "INVALID" and name == member_name(log.group, member)
        for thread in database.journal.threads
        for log in thread.online
        for member, status in database.member_statuses.of(log).items()
    )


def _add_logfile(session: Session, logfilename: str, options: int = miner.ADDFILE) -> None:
    _require_logmining(session)
    if session.container == PDB:
        raise OracleError(65040, "operation not allowed from within a pluggable database")
    if not _can_open(session, logfilename):
        raise OracleError(1284, f"file {logfilename} cannot be opened")
    session.miner.add_logfile(logfilename, int(options))
    session.database.counters.logs_added += 1


def _remove_logfile(session: Session, logfilename: str) -> None:
    session.miner.add_logfile(logfilename, miner.REMOVEFILE)


def _start_logmnr(
    session: Session,
    startscn: int | None = 0,
    endscn: int | None = 0,
    starttime: int | None = None,
    endtime: int | None = None,
    dictfilename: str | None = None,
    options: int | None = 0,
) -> None:
    _require_logmining(session)
    if starttime or endtime or dictfilename:
        raise not_simulated("mining by time, or with a dictionary file")
    if session.on_standby and (session.container == PDB or int(options or 0) & miner.Option.DICT_FROM_ONLINE_CATALOG):
        raise OracleError(1300, "writable database required for specified LogMiner options")
    container = PDB if session.container == PDB else None
    session.miner.start(int(startscn or 0), int(endscn or 0), miner.Option(int(options or 0)), container)
    session.database.counters.mining_starts += 1


def _raise_application_error(session: Session, num: int, msg: str) -> None:
    raise OracleError(-num, msg)


_PROCEDURES: dict[str, Callable[..., object]] = {
    "DBMS_LOGMNR.ADD_LOGFILE": _add_logfile,
    "DBMS_LOGMNR.REMOVE_LOGFILE": _remove_logfile,
    "DBMS_LOGMNR.START_LOGMNR": _start_logmnr,
    "DBMS_LOGMNR.END_LOGMNR": lambda session: session.miner.end(),
    **{f"DBMS_STATS.{each.__name__.upper()}": each for each in dbms_stats.PROCEDURES},
    "DBMS_MVIEW.REFRESH": materialized_views.refresh,
    **{f"DBMS_LOB.{name}": edit for name, edit in dbms_lob.EDITS.items()},
    "DBMS_LOB.CREATETEMPORARY": lambda session, lob_loc, cache, dur=None: "",
    "DBMS_SESSION.SLEEP": lambda session, seconds: session.sleep(float(seconds)),
    "DBMS_SESSION.SET_IDENTIFIER": lambda session, client_id: session.tags.update(client_identifier=client_id),
    "DBMS_APPLICATION_INFO.SET_MODULE": (
        lambda session, module_name, action_name: session.tags.update(module=module_name, action=action_name)
    ),
    "DBMS_APPLICATION_INFO.SET_ACTION": lambda session, action_name: session.tags.update(action=action_name),
    "DBMS_OUTPUT.PUT_LINE": lambda session, a: None,
    "RAISE_APPLICATION_ERROR": _raise_application_error,
    "SANDBOX.RUN_MAINTENANCE": maintenance.run_maintenance,
    **{f"SANDBOX.{fault.__name__.upper()}": fault for fault in (*faults.ALL, *topology.ALL)},
    **{f"RDSADMIN.RDSADMIN_UTIL.{each.__name__.upper()}": each for each in rdsadmin.ALL},
}


def _may_execute(session: Session, package: str) -> bool:
    user = session.user
    if package == "DBMS_LOGMNR":
        return user.has("EXECUTE_CATALOG_ROLE") or ("EXECUTE", "SYS", package) in user.object_grants
    if package == "RDSADMIN":
        return session.database.profile.rds and user.has("DBA")
    return package != "SANDBOX" or user.has("ALTER SYSTEM")


def find(session: Session, name: str) -> Callable[[list[Any], dict[str, Any]], object]:
    """Return a function of the positional and the named arguments."""
    if name not in _PROCEDURES or not _may_execute(session, name.partition(".")[0]):
        raise plsql_error(f"PLS-00201: identifier '{name}' must be declared")
    procedure = _PROCEDURES[name]

    def invoke(positional: list[Any], named: dict[str, Any]) -> object:
        try:
            inspect.signature(procedure).bind(session, *positional, **named)
        except TypeError:
            raise plsql_error(f"PLS-00306: wrong number or types of arguments in call to '{name}'") from None
        return procedure(session, *positional, **named)

    return invoke
