"""What Oracle shows of its logs, its archive and its transactions. Ages are in seconds, by Oracle's own clock."""

from typing import NamedTuple

from redoline.sources.oracle.session import Session

_RECOVERY_AREA = "USE_DB_RECOVERY_FILE_DEST"


class KeptLog(NamedTuple):
    """A redo log that Oracle still has, with the ages of its start and end."""

    sequence: int
    began_ago: float
    ended_ago: float


class Destination(NamedTuple):
    """A local archive destination, from V$ARCHIVE_DEST."""

    name: str
    status: str
    place: str | None
    error: str | None

    @property
    def is_broken(self) -> bool:
        return self.status in ("ERROR", "DISABLED", "BAD PARAM", "FULL")

    @property
    def is_recovery_area(self) -> bool:
        return (self.place or "").upper() == _RECOVERY_AREA


class OpenTransaction(NamedTuple):
    """An open transaction's age, id and session."""

    age: float
    xid: str
    # A distributed transaction that is in doubt has none.
    session: str | None


def kept_logs(session: Session, incarnation: int) -> dict[int, list[KeptLog]]:
    """Return, for each open thread, the unbroken run of logs that ends with its current one, oldest first."""
    ages = "(SYSDATE - first_time) * 86400, NVL((SYSDATE - next_time) * 86400, 0)"
    of_open_threads = "thread# IN (SELECT thread# FROM v$thread WHERE status = 'OPEN')"
    unarchived = "v$log WHERE status IN ('CURRENT', 'ACTIVE', 'INACTIVE')"
    if session.deployment.is_standby:  # where V$LOG and V$THREAD mean nothing
        unarchived, of_open_threads = "v$standby_log WHERE status = 'ACTIVE'", "thread# > 0"
    rows = session.rows(
        f"SELECT thread#, sequence#, {ages} FROM {unarchived} AND {of_open_threads} "
        f"UNION ALL SELECT thread#, sequence#, {ages} FROM v$archived_log WHERE status = 'A' AND deleted = 'NO' "
        f"AND name IS NOT NULL AND standby_dest = 'NO' AND resetlogs_change# = :incarnation AND {of_open_threads}",
        incarnation=incarnation,
    )
    threads: dict[int, list[KeptLog]] = {}
    for thread, sequence, began_ago, ended_ago in sorted(rows, reverse=True):
        logs = threads.setdefault(thread, [])
        if not logs or logs[-1].sequence == sequence + 1:
            logs.append(KeptLog(sequence, float(began_ago), float(ended_ago)))
    return {thread: logs[::-1] for thread, logs in threads.items()}


def local_destinations(session: Session) -> list[Destination]:
    rows = session.rows(
        "SELECT dest_name, status, destination, error FROM v$archive_dest "
        "WHERE target IN ('PRIMARY', 'LOCAL') AND status <> 'INACTIVE' ORDER BY dest_id"
    )
    return [Destination(*row) for row in rows]


def recovery_area(session: Session) -> tuple[int, int]:
    """Return the bytes that Oracle cannot free by itself, and the limit, which is 0 if there is no such area."""
    sql = "SELECT SUM(space_used - space_reclaimable), SUM(space_limit) FROM v$recovery_file_dest"
    ((used, limit),) = session.rows(sql)
    return int(used or 0), int(limit or 0)


def oldest_transaction(session: Session) -> OpenTransaction | None:
    # A transaction whose start SCN is 0 is only just beginning.
    rows = session.rows(
        "SELECT (SYSDATE - t.start_date) * 86400, t.xidusn, t.xidslot, t.xidsqn, s.username, s.sid, s.serial#, "
        "t.inst_id FROM gv$transaction t LEFT JOIN gv$session s ON s.inst_id = t.inst_id AND s.saddr = t.ses_addr "
        "WHERE t.start_scn > 0 ORDER BY t.start_scn FETCH FIRST 1 ROWS ONLY"
    )
    for age, segment, slot, sequence, user, sid, serial, instance in rows:
        owner = sid and f"{user}'s session '{sid},{serial},@{instance}'"
        return OpenTransaction(float(age), f"{segment}.{slot}.{sequence}", owner)
    return None
