"""Tells from Oracle's table locks which of the captured tables each open transaction has changed."""

import time
from collections import defaultdict
from collections.abc import Collection

from redoline.core.errors import OracleError
from redoline.core.mined import transaction_id
from redoline.core.position import Position
from redoline.core.table import Table
from redoline.sources.oracle.session import Session

_NOT_GRANTED = "ORA-00942"
# These views are costly on a busy database, so a transaction that stays open is asked about only so often.
_SECONDS_BETWEEN_LOOKS = 10
# Each table's cursor stores the list of locked tables, so a longer list is not recorded.
_MOST_LOCKED_TABLES = 100
_SESSION_JOIN = "LEFT JOIN gv$session s ON s.inst_id = t.inst_id AND s.taddr = RAWTOHEX(t.addr) AND t.status = 'ACTIVE'"
_SESSIONS = f"SELECT t.xidusn, t.xidslot, t.xidsqn, s.sid FROM gv$transaction t {_SESSION_JOIN}"
_LOCKS = (
    "SELECT DISTINCT t.xidusn, t.xidslot, t.xidsqn, NVL(t.ptx_xidusn, 0), NVL(t.ptx_xidslt, 0), NVL(t.ptx_xidsqn, 0), "
    f"s.sid, l.object_id FROM gv$transaction t {_SESSION_JOIN} "
    "LEFT JOIN gv$locked_object l ON l.xidusn = t.xidusn AND l.xidslot = t.xidslot AND l.xidsqn = t.xidsqn"
)


class TableLocks:
    """Records in a position which tables the open transactions have locked, so that their commits cost less.

    A transaction holds a lock on each table that it has changed, until it ends or undoes those changes.
    """

    def __init__(self) -> None:
        self._may_ask = True
        self._asked_about: set[int] = set()
        self._asked_at = 0.0

    def look(self, session: Session, position: Position, transactions: set[int], tables: Collection[Table]) -> Position:
        """Return the position with what the locks now show of these transactions."""
        is_recent = transactions <= self._asked_about and time.monotonic() < self._asked_at + _SECONDS_BETWEEN_LOOKS
        if not transactions or is_recent or not self._may_ask:
            return position
        scn, ours = session.current_scn(), {it.object_id for it in tables}
        try:
            locks = _locks(session)
        except OracleError as error:
            if error.code != _NOT_GRANTED:
                raise
            self._may_ask = False
            return position
        self._asked_about, self._asked_at = transactions, time.monotonic()
        locked = {
            xid: ours & (locks[xid] | position.locked_tables.get(xid, set())) for xid in transactions & locks.keys()
        }
        changing = {xid for xid, its in locked.items() if its}
        certain = {xid for xid, its in locked.items() if len(its) <= _MOST_LOCKED_TABLES}
        if certain and not _have_locks_enabled(session, tables):
            certain = set()
        return position.model_copy(
            update={
                "changing": position.changing | changing,
                "unchanged_at": position.unchanged_at | dict.fromkeys(certain, scn),
                "locked_tables": position.locked_tables | {xid: frozenset(locked[xid]) for xid in certain & changing},
            }
        )


def _locks(session: Session) -> dict[int, set[int]]:
    """Return the objects that each transaction has locked, for those whose locks can be seen."""
    objects, coordinators, with_a_session = defaultdict[int, set[int]](set), {}, set()
    for *ids, session_id, object_id in session.rows(_LOCKS):
        xid = transaction_id(*ids[:3])
        # A parallel execution server may work under its coordinator's lock alone.
        coordinators[xid] = transaction_id(*ids[3:]) or xid
        objects[xid].add(object_id)
        if session_id is not None:  # Oracle shows no locks for a detached branch of a distributed transaction
            with_a_session.add(xid)
    # These views have no read consistency: a transaction that ends during the query can be listed without its locks.
    still_open = {transaction_id(*ids): session_id for *ids, session_id in session.rows(_SESSIONS)}
    visible = {xid for xid in with_a_session if still_open.get(xid) is not None}
    return {xid: objects[xid] | objects[it] for xid, it in coordinators.items() if xid in still_open and it in visible}


def _have_locks_enabled(session: Session, tables: Collection[Table]) -> bool:
    """After ALTER TABLE ... DISABLE TABLE LOCK, a table is changed without a lock."""
    unlocked = set(session.rows("SELECT owner, table_name FROM all_tables WHERE table_lock = 'DISABLED'"))
    return unlocked.isdisjoint((it.name.owner, it.name.name) for it in tables)
