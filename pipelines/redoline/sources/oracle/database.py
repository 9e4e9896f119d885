"""Reads the database's current state: its identity, how far its redo is written, and its open transactions."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from redoline.core.errors import ConfigError, TransientOracleError
from redoline.core.mined import transaction_id
from redoline.core.names import TableName
from redoline.core.position import DatabaseIdentity, Position
from redoline.sources.oracle import views
from redoline.sources.oracle.rights import Rights
from redoline.sources.oracle.session import Session

_FIRST_TO_LOG_IN_A_PDB_ALONE = (23,)


@dataclass(frozen=True)
class Head:
    """The end of the redo stream, and the database's state at that moment."""

    identity: DatabaseIdentity
    current_scn: int
    # The logs hold all redo up to this SCN, except that of `open_transactions` and of any commit that appears late.
    written_scn: int
    # No thread has written beyond here.
    furthest_written_scn: int
    open_transactions: dict[int, int]
    has_supplemental_logging: bool
    # The latest SCN at which any datafile was written without redo.
    unlogged_scn: int
    # A standby's redo is mined without a dictionary and only once archived. A standby lists no open transactions.
    is_standby: bool = False


def read_head(session: Session, *, archived_only: bool = False) -> Head:
    identity, current_scn = identity_and_scn(session)
    written_scn, furthest_written_scn = written_scns(session, identity, current_scn, archived_only=archived_only)
    open_transactions = _open_transactions(session)
    ((logging, unlogged_scn),) = session.rows(
        "SELECT supplemental_log_data_min, (SELECT MAX(unrecoverable_change#) FROM v$datafile) FROM v$database"
    )
    return Head(
        identity=identity,
        current_scn=current_scn,
        written_scn=written_scn,
        furthest_written_scn=furthest_written_scn,
        open_transactions=open_transactions,
        has_supplemental_logging=logging != "NO" or logs_in_pdb_alone(session),
        unlogged_scn=int(unlogged_scn or 0),
        is_standby=session.deployment.is_standby,
    )


def written_scns(
    session: Session, identity: DatabaseIdentity, current_scn: int, *, archived_only: bool
) -> tuple[int, int]:
    """Return the SCNs up to which the slowest and the fastest redo thread can be mined."""
    if session.deployment.is_standby:
        least = most = _archived_on_standby(session, identity.incarnation, current_scn)
    elif archived_only:
        least = most = session.value(
            "SELECT MIN(archived) FROM (SELECT NVL(MAX(a.next_change#), 0) archived FROM v$thread t "
            "LEFT JOIN v$archived_log a ON a.thread# = t.thread# AND a.resetlogs_change# = :incarnation "
            "AND a.standby_dest = 'NO' WHERE t.status = 'OPEN' GROUP BY t.thread#)",
            incarnation=identity.incarnation,
        )
    else:
        # CURRENT_SCN runs ahead of the logs, and each RAC thread flushes on its own.
        ((least, most),) = session.rows(
            "SELECT MIN(last_redo_change#), MAX(last_redo_change#) FROM v$thread WHERE status = 'OPEN'"
        )
    return int(least or 0) - 1, int(most or 0) - 1


def logs_in_pdb_alone(session: Session) -> bool:
    """Tell whether the PDB has supplemental logging of its own that needs none in the root."""
    if not session.deployment.container or session.version < _FIRST_TO_LOG_IN_A_PDB_ALONE:
        return False
    rights = Rights(session)
    # Unless PDBs have their own undo, a PDB's logging has no effect without the root's.
    local_undo = "SELECT property_value FROM database_properties WHERE property_name = 'LOCAL_UNDO_ENABLED'"
    levels = f"SELECT minimal, primary_key, unique_index, foreign_key, all_column FROM {views.PDB_LOGGING}"
    return rights.readable_rows(local_undo) == [("TRUE",)] and any("YES" in it for it in rights.readable_rows(levels))


def _archived_on_standby(session: Session, incarnation: int, applied_scn: int) -> int | None:
    """Return an SCN below which all redo is both applied and archived. V$THREAD means nothing on a standby.

    Applied redo has been received from every thread, so it is archived unless a standby log still holds it.
    """
    unarchived = session.value(
        "SELECT MIN(s.first_change#) FROM v$standby_log s WHERE s.status = 'ACTIVE' "
        "AND s.first_change# >= :incarnation AND NOT EXISTS (SELECT 1 FROM v$archived_log a "
        "WHERE a.resetlogs_change# = :incarnation AND a.thread# = s.thread# AND a.sequence# = s.sequence# "
        "AND a.standby_dest = 'NO')",
        incarnation=incarnation,
    )
    archived: int | None = session.value(
        "SELECT MAX(LEAST(next_change#, :bound)) FROM v$archived_log "
        "WHERE resetlogs_change# = :incarnation AND standby_dest = 'NO' AND first_change# < :bound",
        incarnation=incarnation,
        bound=min(applied_scn, int(unarchived or applied_scn)),
    )
    return archived


def unlogged_scn_of(session: Session, table: TableName) -> int:
    """Return the latest SCN at which a tablespace of this table was written without redo."""
    scn = session.value(
        "SELECT MAX(f.unrecoverable_change#) FROM v$datafile f JOIN v$tablespace s ON s.ts# = f.ts# WHERE s.name IN ("
        "SELECT tablespace_name FROM all_tables WHERE owner = :owner AND table_name = :name UNION ALL "
        "SELECT tablespace_name FROM all_tab_partitions WHERE table_owner = :owner AND table_name = :name UNION ALL "
        "SELECT tablespace_name FROM all_tab_subpartitions WHERE table_owner = :owner AND table_name = :name)",
        owner=table.owner,
        name=table.name,
    )
    return int(scn or 0)


def scn_at(session: Session, moment: datetime) -> int:
    """Return an SCN from up to about three seconds before this moment."""
    zone = host_zone(session)
    on_host = moment.astimezone(datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone))
    sql = "SELECT TIMESTAMP_TO_SCN(TO_TIMESTAMP(:clock, 'YYYY-MM-DD HH24:MI:SS')) FROM dual"
    return int(session.value(sql, clock=f"{on_host:%Y-%m-%d %H:%M:%S}"))


def starting_position(session: Session) -> tuple[DatabaseIdentity, Position]:
    """Return a position from which redo holds every change that a query started afterwards might not see."""
    identity, before = identity_and_scn(session)
    # A start SCN of 0 means that the transaction is only just beginning.
    open_transactions = {xid: scn for xid, scn in _open_transactions(session).items() if scn}
    scn, is_standby = session.current_scn(), session.deployment.is_standby
    return identity, Position(scn=scn, open=open_transactions, read_after=before, is_blind=is_standby)


def host_zone(session: Session) -> str:
    """Return the zone of the clock that stamps the redo: a region if Oracle knows one, else today's offset."""
    if session.config.time_zone:
        return session.config.time_zone
    zone: str = session.value("SELECT TO_CHAR(SYSTIMESTAMP, 'TZR') FROM dual").strip()
    return zone if re.fullmatch(r"[+-]\d\d:\d\d", zone) else _region_named(zone)


@cache  # every window asks, and listing the regions walks the zone files
def _region_named(zone: str) -> str:
    for known in available_timezones():
        if known.upper() == zone.upper():  # Oracle prints regions in capitals
            return known
    raise ConfigError(f"Oracle's host is in the unknown time zone {zone}.", remedy="Set `source.time_zone`.")


def identity_and_scn(session: Session) -> tuple[DatabaseIdentity, int]:
    known_role, pdb = session.deployment.role, session.deployment.container
    ((dbid, incarnation, role, scn),) = session.rows(
        "SELECT dbid, resetlogs_change#, database_role, current_scn FROM v$database"
    )
    if role != known_role:  # a session can outlive a switchover
        raise TransientOracleError("", f"Oracle has changed from {known_role} to {role}.", remedy="Run again.")
    sql = "SELECT MAX(incarnation_scn) FROM v$pdb_incarnation WHERE status = 'CURRENT'"
    since = session.value(sql) if pdb else None
    return DatabaseIdentity(dbid=dbid, incarnation=incarnation, pdb=pdb, pdb_incarnation=since), int(scn)


def _open_transactions(session: Session) -> dict[int, int]:
    if session.deployment.is_standby:
        return {}
    rows = session.rows("SELECT xidusn, xidslot, xidsqn, start_scn FROM gv$transaction")
    return {transaction_id(segment, slot, sequence): int(scn or 0) for segment, slot, sequence, scn in rows}
