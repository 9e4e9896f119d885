"""Where the database stands: which one it is, how far its redo is written, and which transactions are open."""

import re
from dataclasses import dataclass
from zoneinfo import available_timezones

from redoline.model.errors import ConfigError
from redoline.model.mined import transaction_id
from redoline.model.position import DatabaseIdentity, Position
from redoline.oracle.session import Session


@dataclass(frozen=True)
class Head:
    identity: DatabaseIdentity
    current_scn: int
    # All redo up to here is in the logs, but for that of `open_transactions`.
    written_scn: int
    open_transactions: dict[int, int]


def read_head(session: Session) -> Head:
    identity, current_scn = _identity_and_scn(session)
    # CURRENT_SCN runs ahead of the logs, and each RAC thread flushes on its own.
    last_written = session.value("SELECT MIN(last_redo_change#) FROM v$thread WHERE status = 'OPEN'")
    return Head(identity, current_scn, int(last_written or 0) - 1, _open_transactions(session))


def starting_position(session: Session) -> tuple[DatabaseIdentity, Position]:
    """Return a position from which redo holds every change that a query started afterwards might not see."""
    identity, before = _identity_and_scn(session)
    # A start SCN of 0 means that the transaction is only just beginning.
    open_transactions = {xid: scn for xid, scn in _open_transactions(session).items() if scn}
    return identity, Position(scn=session.current_scn(), open=open_transactions, read_after=before)


def host_zone(session: Session) -> str:
    """Return the zone of the clock that stamps the redo: a region if Oracle knows one, else today's offset."""
    if session.config.time_zone:
        return session.config.time_zone
    zone: str = session.value("SELECT TO_CHAR(SYSTIMESTAMP, 'TZR') FROM dual").strip()
    if re.fullmatch(r"[+-]\d\d:\d\d", zone):
        return zone
    for known in available_timezones():
        if known.upper() == zone.upper():  # Oracle prints regions in capitals
            return known
    raise ConfigError(f"Oracle's host is in the unknown time zone {zone}.", remedy="Set `source.time_zone`.")


def _identity_and_scn(session: Session) -> tuple[DatabaseIdentity, int]:
    ((dbid, incarnation, is_cdb, container, scn),) = session.rows(
        "SELECT dbid, resetlogs_change#, cdb, SYS_CONTEXT('USERENV', 'CON_NAME'), current_scn FROM v$database"
    )
    return DatabaseIdentity(dbid=dbid, incarnation=incarnation, pdb=container if is_cdb == "YES" else None), int(scn)


def _open_transactions(session: Session) -> dict[int, int]:
    rows = session.rows("SELECT xidusn, xidslot, xidsqn, start_scn FROM gv$transaction")
    return {transaction_id(segment, slot, sequence): int(scn or 0) for segment, slot, sequence, scn in rows}
