"""The V$ views of work in progress: how far each thread has written, and the open transactions and their locks."""

from __future__ import annotations

from collections.abc import Iterable

from redoline_sandbox.oracle.dictionary.registry import instance_view, shared_view, view
from redoline_sandbox.oracle.redo import contents
from redoline_sandbox.oracle.redo.records import Transaction
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.anomalies import Anomaly
from redoline_sandbox.oracle.values.types import Row

_ROW_EXCLUSIVE = 3


@shared_view(
    "THREAD",
    """THREAD# NUMBER, STATUS VARCHAR2(6), ENABLED VARCHAR2(8), GROUPS NUMBER, INSTANCE VARCHAR2(80),
    CURRENT_GROUP# NUMBER, SEQUENCE# NUMBER, CHECKPOINT_CHANGE# NUMBER, ENABLE_CHANGE# NUMBER, DISABLE_CHANGE# NUMBER,
    LAST_REDO_SEQUENCE# NUMBER, LAST_REDO_CHANGE# NUMBER, LAST_REDO_TIME DATE""",
)
def _threads(session: Session) -> Iterable[Row]:
    database = session.database
    for thread in database.journal.threads:
        log = thread.current
        if session.on_standby:  # where the manual says that this view is not meaningful
            yield thread.number, "OPEN", "PUBLIC", len(thread.groups), database.name, *(0,) * 7, None
            continue
        last_redo_scn, last_redo_time = database.journal.report_last_redo(thread)
        yield (
            *(thread.number, "OPEN" if thread.is_open else "CLOSED", "PUBLIC" if thread.is_enabled else "DISABLED"),
            *(len(thread.groups), database.name, log.group, log.sequence),
            *(max(log.first_scn, thread.closed_scn), thread.enable_scn, thread.disable_scn),
            *(log.sequence, last_redo_scn, database.host_date(last_redo_time)),
        )


@instance_view(
    "TRANSACTION",
    """ADDR RAW(8), SES_ADDR RAW(8), XID RAW(8), XIDUSN NUMBER, XIDSLOT NUMBER, XIDSQN NUMBER, STATUS VARCHAR2(16),
    START_SCN NUMBER, START_DATE DATE, USED_UREC NUMBER, CON_ID NUMBER, NAME VARCHAR2(256),
    PTX_XIDUSN NUMBER, PTX_XIDSLT NUMBER, PTX_XIDSQN NUMBER""",
)
def _transactions(session: Session) -> Iterable[Row]:
    database = session.database
    for each in database.journal.open_transactions.values():
        if each.container == session.container and not session.on_standby:
            start = 0 if database.hide_start_scn and each.private_redo is not None else _listed_start_scn(each)
            owner, status = (0, "PREPARED") if each.is_in_doubt else (each.session_id, "ACTIVE")
            yield (
                *(each.thread, each.xid.raw(), owner.to_bytes(8), each.xid.raw(), *each.xid, status, start),
                *(
                    database.host_date(each.start_time),
                    len(each.undo),
                    contents.CONTAINER_IDS.get(each.container or "", 0),
                    each.name,
                ),
                *(each.parent.xid if each.parent else (0, 0, 0)),
            )


@view("DBA_2PC_PENDING", "LOCAL_TRAN_ID VARCHAR2(22), STATE VARCHAR2(16)")
def _pending(session: Session) -> Iterable[Row]:
    """List in-doubt transactions. Oracle also lists forced ones, until it has reached their coordinator."""
    for each in session.database.journal.open_transactions.values():
        if each.is_in_doubt and not each.parent and each.container == session.container:
            yield each.local_id, "prepared"


def _listed_start_scn(transaction: Transaction) -> int:
    return transaction.last_scn if Anomaly.HIGH_START_SCN in transaction.anomalies else transaction.start_scn


@instance_view(
    "LOCKED_OBJECT",
    "XIDUSN NUMBER, XIDSLOT NUMBER, XIDSQN NUMBER, OBJECT_ID NUMBER, SESSION_ID NUMBER, LOCKED_MODE NUMBER",
)
def _table_locks(session: Session) -> Iterable[Row]:
    """A transaction locks each table that it changes, and each partition too.

    A parallel execution server locks only a partitioned table. For others, its coordinator's exclusive lock serves.
    """
    for each in session.database.journal.open_transactions.values():
        if each.container == session.container and not session.on_standby and not each.is_in_doubt:
            tables = {table.object_id for table in each.tables}
            if each.parent:
                tables = {table.object_id for table in each.parent.parallel_tables if table.partitioning}
            for object_id in sorted(tables | {undo.segment.object_id for undo in each.undo}):
                yield each.thread, *each.xid, object_id, each.session_id, _ROW_EXCLUSIVE
