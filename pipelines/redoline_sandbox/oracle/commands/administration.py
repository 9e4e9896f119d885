"""ALTER SESSION, SYSTEM and DATABASE; users and grants."""

from __future__ import annotations

from dataclasses import replace

from redoline_sandbox.oracle import dictionary
from redoline_sandbox.oracle.commands.definition import Definition
from redoline_sandbox.oracle.commands.elements import LOGGING_LEVELS
from redoline_sandbox.oracle.database import PDB, ROOT
from redoline_sandbox.oracle.errors import OracleError, insufficient_privileges, no_such_table, not_simulated
from redoline_sandbox.oracle.grammar.tokens import Cursor
from redoline_sandbox.oracle.redo.miner import Miner
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.users import OBJECT_PRIVILEGES, ROLES, SYSTEM_PRIVILEGES, User
from redoline_sandbox.oracle.values import masks
from redoline_sandbox.oracle.values.datetimes import parse_zone

_FORMATS = ("NLS_DATE_FORMAT", "NLS_TIMESTAMP_FORMAT", "NLS_TIMESTAMP_TZ_FORMAT")
_WITHOUT_EFFECT = (
    *("NLS_LANGUAGE", "NLS_DATE_LANGUAGE", "NLS_SORT", "NLS_COMP", "DDL_LOCK_TIMEOUT", "RECYCLEBIN"),
    *("CURSOR_SHARING", "OPTIMIZER_MODE", "STATISTICS_LEVEL", "ISOLATION_LEVEL", "COMMIT_WAIT", "COMMIT_LOGGING"),
)
_SYS_PACKAGES = ("DBMS_LOGMNR", "DBMS_LOGMNR_D", "DBMS_FLASHBACK", "DBMS_CRYPTO")


def _require(session: Session, privilege: str) -> None:
    if not session.user.has(privilege):
        raise insufficient_privileges()


def alter_session(session: Session, cursor: Cursor) -> None:
    if phrase := cursor.accept("ENABLE PARALLEL", "DISABLE PARALLEL", "FORCE PARALLEL"):
        if cursor.accept("DML"):
            if session.transaction:
                raise OracleError(12841, "Cannot alter the session parallel DML state within a transaction")
            session.parallel_dml = None if phrase.startswith("DISABLE") else phrase.split()[0]
            session.forget_plans()
        return
    cursor.expect("SET")
    before = replace(session.nls)
    try:
        while True:
            name = cursor.take().value
            if not cursor.accept("="):
                raise OracleError(927, "missing equal sign") if name else OracleError(922, "missing or invalid option")
            _set_parameter(session, name, cursor.take().value)
            if cursor.done:
                break
    except OracleError:
        vars(session.nls).update(vars(before))
        raise
    session.forget_plans()


def _set_parameter(session: Session, name: str, setting: str) -> None:
    nls, upper = session.nls, setting.upper()
    if name in _FORMATS:
        masks.elements(setting)
        if name == "NLS_DATE_FORMAT" and ("FF" in upper or "TZ" in upper):
            raise OracleError(1821, "date format not recognized")
        setattr(nls, name.removeprefix("NLS_").lower(), setting)
    elif name == "TIME_ZONE":
        nls.time_zone = (
            {"DBTIMEZONE": 0, "LOCAL": session.database.host_zone}[upper]
            if upper in ("DBTIMEZONE", "LOCAL")
            else parse_zone(setting)
        )
    elif name == "NLS_NUMERIC_CHARACTERS" and len(set(setting)) == len(setting) == 2:
        nls.numeric_characters = setting
    elif name == "NLS_CALENDAR" and upper in masks.YEAR_SHIFTS:
        nls.calendar = upper
    elif name == "NLS_LENGTH_SEMANTICS" and upper in ("BYTE", "CHAR"):
        nls.length_semantics = upper
    elif name == "NLS_TERRITORY" and upper in ("AMERICA", "GERMANY"):
        # A territory resets the formats that derive from it, even ones that were set before.
        vars(nls).update(vars(masks.Nls(time_zone=nls.time_zone, length_semantics=nls.length_semantics)))
        if upper == "GERMANY":
            nls.numeric_characters, nls.date_format = ",.", "DD.MM.RR"
    elif name == "CURRENT_SCHEMA":
        if setting not in session.database.users:
            raise OracleError(1435, "user does not exist")
        session.schema = setting
    elif name == "CONTAINER":
        _set_container(session, setting)
    elif name not in _WITHOUT_EFFECT:
        if name.startswith("NLS_"):
            raise OracleError(12705, "Cannot access NLS data files or invalid environment specified")
        raise OracleError(2248, "invalid option for ALTER SESSION")


def _set_container(session: Session, name: str) -> None:
    if not session.database.multitenant:
        raise OracleError(65090, "operation only allowed in a container database")
    if name not in (ROOT, PDB):
        raise OracleError(65011, f"Pluggable database {name} does not exist.")
    if name != session.container:
        database = session.database
        # The privilege is needed in the container that is entered.
        there = database.users_in(name).get(session.user.name)
        if session.user.name not in database.root_users or not there or not there.has("SET CONTAINER"):
            raise insufficient_privileges()
        session.user, session.container, session.miner = there, name, Miner(database.journal)


def alter_system(session: Session, cursor: Cursor) -> None:
    _require(session, "ALTER SYSTEM")
    journal = session.database.journal
    if cursor.accept("SWITCH LOGFILE"):
        journal.switch(journal.threads[session.thread - 1])
    elif action := cursor.accept("ARCHIVE LOG CURRENT", "SWITCH ALL LOGFILE"):
        if action.startswith("ARCHIVE") and not journal.archiving:
            raise OracleError(258, "manual archiving in NOARCHIVELOG mode must identify log")
        for thread in journal.threads:
            journal.switch(thread)
    elif cursor.accept("KILL SESSION"):
        number = cursor.take().value.split(",")[0].strip()
        victim = session.database.sessions.get(int(number)) if number.isdigit() else None
        if victim is None or victim is session:
            raise (
                OracleError(27, "cannot kill current session")
                if victim
                else OracleError(30, "User session ID does not exist.")
            )
        victim.kill()
    elif cursor.accept("SET ARCHIVE_LAG_TARGET ="):
        if (seconds := cursor.integer()) and not 60 <= seconds <= 7200:
            raise OracleError(2097, "parameter cannot be modified because specified value is invalid")
    elif not cursor.accept("CHECKPOINT", "FLUSH"):
        raise OracleError(2065, "illegal option for ALTER SYSTEM")


def alter_database(ddl: Definition, *, pluggable: bool = False) -> None:
    _require(ddl.session, "ALTER DATABASE")
    cursor, database = ddl.cursor, ddl.database
    if pluggable and not database.multitenant:
        raise OracleError(65090, "operation only allowed in a container database")
    if pluggable and ddl.session.container == PDB and cursor.at("ENABLE FORCE", "DISABLE FORCE"):
        _force_in_pdb(ddl)
        return
    if pluggable and (ddl.session.container != PDB or not cursor.at("ADD SUPPLEMENTAL", "DROP SUPPLEMENTAL")):
        raise not_simulated("ALTER PLUGGABLE DATABASE, but for the current one's logging")
    logging = database.pdb_supplemental_logging if pluggable else database.supplemental_logging
    action = cursor.expect(
        *("ADD SUPPLEMENTAL LOG DATA", "DROP SUPPLEMENTAL LOG DATA"),
        *("SET STANDBY NOLOGGING FOR DATA AVAILABILITY", "SET STANDBY NOLOGGING FOR LOAD PERFORMANCE"),
        *("FORCE LOGGING", "NO FORCE LOGGING", "ARCHIVELOG", "NOARCHIVELOG"),
    )
    levels = {"MINIMAL"}
    if "SUPPLEMENTAL" in action and cursor.at("("):
        levels = set(cursor.bracketed(lambda: cursor.expect(*LOGGING_LEVELS)))
        cursor.expect("COLUMNS")
    cursor.finish()
    if action.startswith("ADD"):
        if pluggable and not database.supplemental_logging and not database.has_local_undo:
            raise OracleError(31541, "supplemental logging is not enabled in CDB$ROOT, and undo is shared")
        logging |= levels
    elif action.startswith("DROP"):
        if "MINIMAL" in levels and logging - levels:
            raise OracleError(32589, "unable to drop minimal supplemental logging")
        if not levels <= logging:
            raise OracleError(32587, "Cannot drop nonexistent supplemental logging")
        logging -= levels
    elif action.endswith("LOGGING"):
        database.force_logging, database.standby_nologging = action == "FORCE LOGGING", None
    elif action.startswith("SET"):
        database.force_logging, database.standby_nologging = False, action.removeprefix("SET ")
    else:
        database.journal.archiving = action == "ARCHIVELOG"
    ddl.record(None)


def _force_in_pdb(ddl: Definition) -> None:
    cursor, database = ddl.cursor, ddl.database
    enables = cursor.expect("ENABLE FORCE", "DISABLE FORCE") == "ENABLE FORCE"
    mode = cursor.expect("LOGGING", "NOLOGGING")
    cursor.finish()
    if database.pdb_forces != (None if enables else mode):
        raise OracleError(65046, "operation not allowed in the pluggable database's present logging mode")
    database.pdb_forces = mode if enables else None
    ddl.record(None)


def alter_tablespace(ddl: Definition) -> None:
    _require(ddl.session, "ALTER DATABASE")
    if (name := ddl.cursor.name()) != "USERS":
        raise OracleError(959, f"tablespace '{name}' does not exist")
    if not (mode := ddl.cursor.accept("FORCE LOGGING", "NO FORCE LOGGING")):
        raise not_simulated("ALTER TABLESPACE, but for FORCE LOGGING")
    ddl.cursor.finish()
    ddl.database.tablespace_forces_logging = mode == "FORCE LOGGING"
    ddl.record(None)


def _password(cursor: Cursor) -> str:
    cursor.expect("IDENTIFIED BY")
    return cursor.take().raw.strip('"')


def create_user(ddl: Definition) -> None:
    _require(ddl.session, "CREATE USER")
    name = ddl.cursor.name(1935)
    if name in ddl.database.users or name in ROLES:
        raise OracleError(1920, f"user name '{name}' conflicts with another user or role name")
    password, in_root = _password(ddl.cursor), ddl.session.container == ROOT
    _is_for_all_containers(ddl)
    if in_root and not name.startswith("C##"):
        raise OracleError(65096, "invalid common user or role name")
    if ddl.session.container == PDB and name.startswith("C##"):
        raise OracleError(65094, "invalid local user or role name")
    ddl.database.users[name] = User(name, password)
    if in_root:
        ddl.database.root_users[name] = User(name, password)
    ddl.record(None, sql=f"create user {name} identified by VALUES ''")


def _is_for_all_containers(ddl: Definition) -> bool:
    if not ddl.cursor.at("CONTAINER"):
        ddl.cursor.until("CONTAINER")
    if not ddl.cursor.accept("CONTAINER = ALL"):
        return False
    if not ddl.database.multitenant:
        raise OracleError(65117, "CONTAINER clause may only be specified when connected to a container database")
    if ddl.session.container != ROOT:
        raise OracleError(65050, "Common DDLs only allowed in root.")
    return True


def _user(ddl: Definition, code: int) -> User:
    name, users = ddl.cursor.name(1935), ddl.database.users_in(ddl.session.container)
    if name not in users:
        raise OracleError(code, f"user '{name}' does not exist")
    return users[name]


def alter_user(ddl: Definition) -> None:
    user = _user(ddl, 1918)
    if user is not ddl.session.user:
        _require(ddl.session, "ALTER USER")
    if ddl.cursor.at("IDENTIFIED BY"):
        ddl.database.users[user.name].password = _password(ddl.cursor)


def drop_user(ddl: Definition) -> None:
    _require(ddl.session, "DROP USER")
    user, database = _user(ddl, 1918), ddl.database
    if any(session.user is user for session in database.sessions.values()):
        raise OracleError(1940, "cannot drop a user that is currently connected")
    owned = [key for key in database.objects if key[0] == user.name]
    if owned and not ddl.cursor.accept("CASCADE"):
        raise OracleError(1922, f"CASCADE must be specified to drop '{user.name}'")
    for table in database.tables():
        if table.owner == user.name:
            ddl.record(table, sql=f'drop table "{table.owner}"."{table.name}" cascade constraints purge force')
            table.dropped = table.purged = True
    for key in owned:
        del database.objects[key]
    del database.users[user.name]
    database.root_users.pop(user.name, None)
    ddl.record(None)


def grant_or_revoke(ddl: Definition, *, granting: bool) -> None:
    cursor, session, preposition = ddl.cursor, ddl.session, "TO" if granting else "FROM"
    names = set(cursor.list_of(lambda: " ".join(token.value for token in cursor.until(",", "ON", preposition))))
    if ddl.database.settings.is_23ai and cursor.accept("ON SCHEMA"):
        _grant_on_schema(ddl, names, preposition)
        return
    target = _grant_target(ddl) if cursor.accept("ON") else None
    if not target or target[0] != session.user.name:
        _require(session, "GRANT ANY PRIVILEGE")
    if target and names & {"ALL", "ALL PRIVILEGES"}:
        names = set(OBJECT_PRIVILEGES)
    if not names <= (OBJECT_PRIVILEGES if target else SYSTEM_PRIVILEGES | ROLES):
        raise OracleError(990, "missing or invalid privilege")
    cursor.expect(preposition)
    if target and target[0] == "SYS" and session.user.rds_master:
        raise insufficient_privileges()
    users = cursor.list_of(lambda: _user(ddl, 1917))
    if _is_for_all_containers(ddl):
        users += [ddl.database.users[user.name] for user in users]
    for user in users:
        if target:
            grants = {(name, *target) for name in names}
            if not granting and not grants & user.object_grants:
                raise OracleError(1927, "cannot REVOKE privileges you did not grant")
            user.object_grants = user.object_grants | grants if granting else user.object_grants - grants
        elif not granting and not names <= user.grants:
            raise OracleError(1951 if names <= ROLES else 1952, f"privileges not granted to '{user.name}'")
        else:
            user.grants = user.grants | names if granting else user.grants - names
    ddl.record(session.visible_objects().get(target) if target else None)


def _grant_on_schema(ddl: Definition, names: set[str], preposition: str) -> None:
    owner = _user(ddl, 25705)
    if owner is not ddl.session.user:
        _require(ddl.session, "GRANT ANY PRIVILEGE")
    if not all(name in SYSTEM_PRIVILEGES and name.endswith("ANY TABLE") for name in names):
        raise OracleError(990, "missing or invalid privilege")
    ddl.cursor.expect(preposition)
    grants = {(name, owner.name) for name in names}
    for user in ddl.cursor.list_of(lambda: _user(ddl, 1917)):
        user.schema_grants = user.schema_grants | grants if preposition == "TO" else user.schema_grants - grants
    ddl.record(None)


def _grant_target(ddl: Definition) -> tuple[str, str]:
    owner, name = ddl.cursor.qualified_name(ddl.session.schema)
    if (owner, name) in ddl.session.visible_objects():
        return owner, name
    if name.startswith(("V$", "GV$")):
        raise OracleError(2030, "can only select from fixed tables/views")
    if is_sys_object(ddl.session, name):
        return "SYS", name
    raise no_such_table()


def is_sys_object(session: Session, name: str) -> bool:
    return name in _SYS_PACKAGES or dictionary.find(name, session.user) is not None
