"""Views of users, privileges and language settings."""

from __future__ import annotations

from collections.abc import Iterable

from redoline_sandbox.oracle.dictionary.registry import view, y_n, yes_no
from redoline_sandbox.oracle.errors import no_such_table
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.users import ROLES
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.types import Row

_USERS = "USERNAME, USER_ID NUMBER, CREATED DATE, COMMON VARCHAR2(3), ORACLE_MAINTAINED VARCHAR2(1)"

view("DUAL", "DUMMY VARCHAR2(1)")(lambda session: [("X",)])
view("SESSION_PRIVS", "PRIVILEGE VARCHAR2(40)")(
    lambda session: [(each,) for each in sorted(session.user.effective_grants - ROLES)]
)
view("SESSION_ROLES", "ROLE")(lambda session: [(each,) for each in sorted(session.user.effective_grants & ROLES)])
view("USER_SYS_PRIVS", "USERNAME, PRIVILEGE VARCHAR2(40)")(
    lambda session: [(session.user.name, each) for each in sorted(session.user.grants - ROLES)]
)
view("USER_ROLE_PRIVS", "USERNAME, GRANTED_ROLE")(
    lambda session: [(session.user.name, each) for each in sorted(session.user.grants & ROLES)]
)


@view("SESSION_SCHEMA_PRIVS", "PRIVILEGE VARCHAR2(40), SCHEMA")
def _schema_privileges(session: Session) -> Iterable[Row]:
    if not session.database.settings.is_23ai:
        raise no_such_table()
    return sorted(session.user.schema_grants)


@view("ALL_USERS", _USERS)
@view("DBA_USERS", _USERS)
def _users(session: Session) -> Iterable[Row]:
    database = session.database
    for number, user in enumerate(database.users_in(session.container).values()):
        common = user.oracle_maintained or user.name in database.root_users
        yield user.name, number, database.created, yes_no(common), y_n(user.oracle_maintained)


@view("ALL_TAB_PRIVS", "GRANTOR, GRANTEE, TABLE_SCHEMA, TABLE_NAME, PRIVILEGE VARCHAR2(40), GRANTABLE VARCHAR2(3)")
def _object_privileges(session: Session) -> Iterable[Row]:
    for user in session.database.users_in(session.container).values():
        for privilege, owner, name in sorted(user.object_grants):
            if session.user.name in (user.name, owner):
                yield owner, user.name, owner, name, privilege, "NO"
    if session.user.has("EXECUTE_CATALOG_ROLE"):
        yield "SYS", "EXECUTE_CATALOG_ROLE", "SYS", "DBMS_LOGMNR", "EXECUTE", "NO"


def _nls_rows(nls: Nls) -> list[Row]:
    settings = [(f"NLS_{name.upper()}", setting) for name, setting in vars(nls).items() if name != "time_zone"]
    return [("NLS_LANGUAGE", "AMERICAN"), ("NLS_TERRITORY", "AMERICA"), ("NLS_SORT", "BINARY"), *settings]


def _character_sets(session: Session) -> list[Row]:
    return [("NLS_CHARACTERSET", session.database.settings.charset.name), ("NLS_NCHAR_CHARACTERSET", "AL16UTF16")]


_PARAMETERS = "PARAMETER, VALUE VARCHAR2(64)"
view("NLS_SESSION_PARAMETERS", _PARAMETERS)(lambda session: _nls_rows(session.nls))
view("NLS_DATABASE_PARAMETERS", _PARAMETERS)(lambda session: [*_nls_rows(Nls()), *_character_sets(session)])
view("V$NLS_PARAMETERS", _PARAMETERS)(lambda session: [*_nls_rows(session.nls), *_character_sets(session)])
