"""The V$ views: the database, its logs and its sessions."""

from __future__ import annotations

from collections.abc import Iterable

from redoline_sandbox.oracle.dictionary.registry import instance_view, shared_view, view, yes_no
from redoline_sandbox.oracle.redo import contents
from redoline_sandbox.oracle.redo.logs import DESTINATIONS, MEMBERS, Log, member_name
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.values.types import Row

_FIRST_STANDBY_GROUP = 100
_RANGE = "FIRST_CHANGE# NUMBER, FIRST_TIME DATE, NEXT_CHANGE# NUMBER, NEXT_TIME DATE"

# This view's rows depend on the query, so the query compiler produces them itself.
view("V$LOGMNR_CONTENTS", contents.COLUMNS)(lambda session: ())


@view("V$VERSION", "BANNER VARCHAR2(80), BANNER_FULL VARCHAR2(160)")
def _version(session: Session) -> Iterable[Row]:
    release = session.database.settings.release
    banner = f"Oracle Database {release.name} Enterprise Edition Release {release.version} - Redoline sandbox"
    yield banner, f"{banner}\nVersion {release.full_version}"


@view("PRODUCT_COMPONENT_VERSION", "PRODUCT VARCHAR2(80), VERSION VARCHAR2(80), VERSION_FULL VARCHAR2(80)")
def _components(session: Session) -> Iterable[Row]:
    release = session.database.settings.release
    yield f"Redoline sandbox, simulating Oracle Database {release.name}", release.version, release.full_version


@view("V$PARAMETER", "NAME VARCHAR2(80), VALUE VARCHAR2(4000)")
def _parameters(session: Session) -> Iterable[Row]:
    database, settings = session.database, session.database.settings
    return [
        *(("undo_retention", "900"), ("db_block_size", "8192"), ("compatible", f"{settings.release.major}.0.0")),
        ("max_string_size", "EXTENDED" if settings.extended_strings else "STANDARD"),
        ("cluster_database", str(len(database.journal.threads) > 1).upper()),
    ]


def _range(session: Session, log: Log) -> Row:
    date = session.database.host_date
    return log.first_scn, date(log.first_time), log.next_scn, log.next_time and date(log.next_time)


@shared_view(
    "DATABASE",
    """DBID NUMBER, NAME VARCHAR2(9), DB_UNIQUE_NAME VARCHAR2(30), CREATED DATE, RESETLOGS_CHANGE# NUMBER,
    RESETLOGS_TIME DATE, LOG_MODE VARCHAR2(12), OPEN_MODE VARCHAR2(20), DATABASE_ROLE VARCHAR2(16), CURRENT_SCN NUMBER,
    CHECKPOINT_CHANGE# NUMBER, FORCE_LOGGING VARCHAR2(39), CDB VARCHAR2(3), FLASHBACK_ON VARCHAR2(18),
    PLATFORM_NAME VARCHAR2(101), SUPPLEMENTAL_LOG_DATA_MIN VARCHAR2(8), SUPPLEMENTAL_LOG_DATA_PK VARCHAR2(3),
    SUPPLEMENTAL_LOG_DATA_UI VARCHAR2(3), SUPPLEMENTAL_LOG_DATA_FK VARCHAR2(3),
    SUPPLEMENTAL_LOG_DATA_ALL VARCHAR2(3)""",
)
def _database(session: Session) -> Iterable[Row]:
    database, journal = session.database, session.database.journal
    incarnation, levels = journal.incarnation, database.supplemental_logging
    open_mode = "READ ONLY WITH APPLY" if session.on_standby else "READ WRITE"
    yield (
        *(incarnation.dbid, database.name, session.unique_name, database.created, incarnation.resetlogs_scn),
        *(database.host_date(incarnation.resetlogs_time), "ARCHIVELOG" if journal.archiving else "NOARCHIVELOG"),
        # As in Oracle, reading CURRENT_SCN takes a new one.
        *(open_mode, session.role, session.applied_scn or journal.advance()),
        min(thread.current.first_scn for thread in journal.threads),
        *(
            database.standby_nologging or yes_no(database.force_logging),
            yes_no(database.multitenant),
            "NO",
            "Linux x86 64-bit",
        ),
        "YES" if "MINIMAL" in levels else "IMPLICIT" if levels else "NO",
        *(yes_no(level in levels) for level in ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "ALL")),
    )


@view("DBA_SUPPLEMENTAL_LOGGING", "MINIMAL, PRIMARY_KEY, UNIQUE_INDEX, FOREIGN_KEY, ALL_COLUMN")
def _pdb_logging(session: Session) -> Iterable[Row]:
    levels = session.database.pdb_supplemental_logging
    yield yes_no(levels), *(yes_no(level in levels) for level in ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "ALL"))


@view("DATABASE_PROPERTIES", "PROPERTY_NAME, PROPERTY_VALUE VARCHAR2(4000)")
def _properties(session: Session) -> Iterable[Row]:
    if (database := session.database).multitenant:
        yield "LOCAL_UNDO_ENABLED", str(database.has_local_undo).upper()


@view("DBA_PDBS", "PDB_NAME, FORCE_LOGGING VARCHAR2(39), FORCE_NOLOGGING VARCHAR2(3)")
def _pdbs(session: Session) -> Iterable[Row]:
    if (database := session.database).multitenant:
        yield database.home_container, *(yes_no(database.pdb_forces == mode) for mode in ("LOGGING", "NOLOGGING"))


@view("DBA_TABLESPACES", "TABLESPACE_NAME VARCHAR2(30), FORCE_LOGGING VARCHAR2(3)")
def _tablespaces(session: Session) -> Iterable[Row]:
    return [("SYSTEM", "YES"), ("USERS", yes_no(session.database.tablespace_forces_logging))]


@shared_view("CONTAINERS", "CON_ID NUMBER, CON_UID NUMBER, NAME")
def _containers(session: Session) -> Iterable[Row]:
    """Without CONTAINER_DATA, a user sees only the container that it is in."""
    name = session.container or session.database.name
    yield contents.CONTAINER_IDS.get(name, 0), contents.CONTAINER_UIDS.get(name, 0), name


@instance_view(
    "INSTANCE",
    "INSTANCE_NUMBER NUMBER, THREAD# NUMBER, INSTANCE_NAME, VERSION, VERSION_FULL, STATUS, STARTUP_TIME DATE",
)
def _instances(session: Session) -> Iterable[Row]:
    database, release = session.database, session.database.settings.release
    for thread in database.journal.open_threads:
        yield *(thread.number,) * 3, database.name, release.version, release.full_version, "OPEN", database.created


@shared_view(
    "LOG",
    f"""GROUP# NUMBER, THREAD# NUMBER, SEQUENCE# NUMBER, BYTES NUMBER, BLOCKSIZE NUMBER, MEMBERS NUMBER,
    ARCHIVED VARCHAR2(3), STATUS VARCHAR2(16), {_RANGE}""",
)
def _online_logs(session: Session) -> Iterable[Row]:
    journal = session.database.journal
    shape = (journal.log_size_bytes, 512, len(MEMBERS))
    for thread in journal.threads:
        logs = {log.group: log for log in thread.online}
        for group in thread.groups:
            if log := logs.get(group):
                is_current = log is thread.current and thread.is_enabled
                status = "CURRENT" if is_current else "INACTIVE" if log.archived else "ACTIVE"
                yield group, thread.number, log.sequence, *shape, yes_no(log.archived), status, *_range(session, log)
            else:
                yield group, thread.number, 0, *shape, "YES", "UNUSED", 0, None, 0, None


@shared_view(
    "STANDBY_LOG",
    f"GROUP# NUMBER, THREAD# NUMBER, SEQUENCE# NUMBER, BYTES NUMBER, STATUS VARCHAR2(10), {_RANGE}",
)
def _standby_logs(session: Session) -> Iterable[Row]:
    """A standby holds here the redo that it has received and not yet archived."""
    journal = session.database.journal
    for log in (log for thread in journal.threads for log in thread.online):
        group = _FIRST_STANDBY_GROUP + log.group
        if session.on_standby and not log.archived:
            covered = _range(session, log) if log.next_time else (*_range(session, log)[:2], None, None)
            yield group, log.thread, log.sequence, journal.log_size_bytes, "ACTIVE", *covered
        else:
            yield group, log.thread, 0, journal.log_size_bytes, "UNASSIGNED", None, None, None, None


@shared_view(
    "LOGFILE",
    "GROUP# NUMBER, STATUS VARCHAR2(7), TYPE VARCHAR2(7), MEMBER VARCHAR2(513), IS_RECOVERY_DEST_FILE VARCHAR2(3)",
)
def _members(session: Session) -> Iterable[Row]:
    for thread in session.database.journal.threads:
        statuses = {log.group: session.database.member_statuses.of(log) for log in thread.online}
        for group in thread.groups:
            for member in MEMBERS:
                yield group, statuses.get(group, {}).get(member), "ONLINE", member_name(group, member), "NO"


@shared_view(
    "ARCHIVED_LOG",
    f"""RECID NUMBER, NAME VARCHAR2(513), DEST_ID NUMBER, THREAD# NUMBER, SEQUENCE# NUMBER, RESETLOGS_CHANGE# NUMBER,
    RESETLOGS_TIME DATE, RESETLOGS_ID NUMBER, {_RANGE}, BLOCKS NUMBER, BLOCK_SIZE NUMBER, STANDBY_DEST VARCHAR2(3),
    ARCHIVED VARCHAR2(3), APPLIED VARCHAR2(9), DELETED VARCHAR2(3), STATUS VARCHAR2(1), COMPLETION_TIME DATE,
    DICTIONARY_BEGIN VARCHAR2(3), DICTIONARY_END VARCHAR2(3)""",
)
def _archived_logs(session: Session) -> Iterable[Row]:
    database = session.database
    copies = [(log, destination) for log in database.journal.logs if log.archived for destination in DESTINATIONS]
    for number, (log, destination) in enumerate(copies, start=1):
        incarnation, covered = log.incarnation, _range(session, log)
        yield (
            *(number, None if log.deleted else log.archive_name(destination), destination, log.thread, log.sequence),
            *(incarnation.resetlogs_scn, database.host_date(incarnation.resetlogs_time), incarnation.resetlogs_id),
            *(*covered, -(-log.size // 512), 512, "NO", "YES", "NO", yes_no(log.deleted), "D" if log.deleted else "A"),
            *(covered[-1], "NO", "NO"),
        )


@view(
    "V$LOGMNR_LOGS",
    "FILENAME VARCHAR2(512), THREAD_ID NUMBER, THREAD_SQN NUMBER, LOW_SCN NUMBER, NEXT_SCN NUMBER, STATUS NUMBER",
)
def _added_logs(session: Session) -> Iterable[Row]:
    return [
        (each.name, each.log.thread, each.log.sequence, each.log.first_scn, each.log.next_scn, 0)
        for each in session.miner.added
    ]


@instance_view(
    "SESSION",
    """SADDR RAW(8), SID NUMBER, SERIAL# NUMBER, USERNAME, STATUS VARCHAR2(8), TYPE VARCHAR2(10), LOGON_TIME DATE,
    TADDR VARCHAR2(16), BLOCKING_SESSION NUMBER, PROGRAM VARCHAR2(84), MACHINE VARCHAR2(64), MODULE VARCHAR2(64),
    ACTION VARCHAR2(64), CLIENT_INFO VARCHAR2(64), CLIENT_IDENTIFIER VARCHAR2(64)""",
)
def _sessions(session: Session) -> Iterable[Row]:
    for each in (it for it in session.database.sessions.values() if it.on_standby == session.on_standby):
        status = "ACTIVE" if each is session or each.waiting_for else "INACTIVE"
        yield (
            *(each.thread, each.id.to_bytes(8), each.id, each.serial, each.user.name, status, "USER", each.logon_time),
            each.transaction.xid.raw().hex().upper() if each.transaction else None,
            each.waiting_for.session_id if each.waiting_for else None,
            *map(each.tags.get, ("program", "machine", "module", "action", "client_info", "client_identifier")),
        )


@shared_view(
    "DATAFILE",
    """FILE# NUMBER, TS# NUMBER, NAME VARCHAR2(513), STATUS VARCHAR2(7), UNRECOVERABLE_CHANGE# NUMBER,
    UNRECOVERABLE_TIME DATE""",
)
def _data_files(session: Session) -> Iterable[Row]:
    database = session.database
    yield 1, 0, "/u01/oradata/ORCL/system01.dbf", "SYSTEM", 0, None
    yield 4, 4, "/u01/oradata/ORCL/users01.dbf", "ONLINE", database.unrecoverable_scn, database.unrecoverable_time


shared_view("PDB_INCARNATION", "STATUS VARCHAR2(7), INCARNATION_SCN NUMBER")(
    lambda session: [("CURRENT", session.database.pdb_incarnation_scn)] if session.database.multitenant else []
)
shared_view("TABLESPACE", "TS# NUMBER, NAME VARCHAR2(30)")(lambda session: [(0, "SYSTEM"), (4, "USERS")])
