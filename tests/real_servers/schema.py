"""One test's tables in the writer's schema."""

import os
import re
import uuid
from contextlib import contextmanager

import oracledb
import pytest
from pydantic import SecretStr

from redoline.sources.oracle.connecting import connect

# As Redoline sets its own sessions.
_FORMATS = (
    "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN'",
    "ALTER SESSION SET NLS_DATE_FORMAT = 'SYYYY-MM-DD HH24:MI:SS' NLS_TIMESTAMP_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9' "
    "NLS_TIMESTAMP_TZ_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM' NLS_NUMERIC_CHARACTERS = '.,'",
    "ALTER SESSION SET TIME_ZONE = '+00:00'",
)
# A right that is missing, and a feature that this edition, release or storage lacks.
_LACKING = (942, 1031, 41900, 65040, 439, 910, 3001, 43853, 64307)


class Client:
    def __init__(self, login, dsn):
        self.connection = connect(login, dsn)
        self.run(*_FORMATS)

    def close(self):
        self.connection.close()

    def run(self, *statements, **binds):
        with self.connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement, binds)

    def commit(self, *statements, **binds):
        self.run(*statements, **binds)
        self.connection.commit()

    def rows(self, query, **binds):
        with self.connection.cursor() as cursor:
            return cursor.execute(query, binds, fetch_decimals=True, fetch_lobs=False).fetchall()

    def value(self, query, **binds):
        return self.rows(query, **binds)[0][0]

    def error_of(self, statement):
        with pytest.raises(oracledb.Error) as caught:
            self.run(statement)
        return caught.value.args[0].full_code


class Schema(Client):
    def __init__(self, source):
        user, password = (os.environ.get(f"REDOLINE_TEST_{it}", "app") for it in ("USER", "PASSWORD"))
        self._login = source.model_copy(update={"user": user, "password": SecretStr(password), "password_file": None})
        self._dsn = os.environ.get("REDOLINE_TEST_DSN", source.dsn)
        super().__init__(self._login, self._dsn)
        self.owner = self.value("SELECT SYS_CONTEXT('USERENV', 'SESSION_USER') FROM dual")
        self.prefix = f"RDL_{uuid.uuid4().hex[:10].upper()}_"
        self._reader = re.sub(r".*\[|\]", "", source.user)  # of proxy[user], the user
        self._others = []

    def close(self):
        for other in self._others:
            if other.connection.is_healthy():
                other.close()
        self.connection.rollback()
        ours = f"SUBSTR(table_name, 1, {len(self.prefix)}) = :prefix"
        for (name,) in self.rows(f"SELECT table_name FROM user_tables WHERE {ours}", prefix=self.prefix):
            self.run(f'DROP TABLE "{name}" PURGE')
        super().close()

    def another_session(self):
        self._others.append(Client(self._login, self._dsn))
        return self._others[-1]

    def table(self, name, columns, options="", *, logs="ALL", shared=True):
        """Create a table, which the config's user may read, and return its full name."""
        name = self.prefix + name.upper()
        self.run(f"CREATE TABLE {name} ({columns}) {options}")
        if logs:
            self.run(f"ALTER TABLE {name} ADD SUPPLEMENTAL LOG DATA ({logs}) COLUMNS")
        if shared and self._reader.strip('"').upper() != self.owner:
            self.run(f"GRANT SELECT, FLASHBACK ON {name} TO {self._reader}")
        return name

    def is_in_a_pdb_that_forces_logging(self):
        ours = "pdb_name = SYS_CONTEXT('USERENV', 'CON_NAME')"
        return self._rows_if_allowed(f"SELECT force_logging FROM dba_pdbs WHERE {ours}") == [("YES",)]

    def tablespaces_that_force_logging(self):
        forced = self._rows_if_allowed("SELECT tablespace_name FROM dba_tablespaces WHERE force_logging = 'YES'")
        return {name for (name,) in forced}

    def _rows_if_allowed(self, query):
        try:
            return self.rows(query)
        except oracledb.Error as error:
            if error.args[0].code not in _LACKING:
                raise
            return []

    def fill(self, table, values, count):
        """`values` may use n, which counts from 1."""
        numbers = f"SELECT LEVEL n FROM dual CONNECT BY LEVEL <= {count}"
        self.commit(f"INSERT INTO {table} SELECT {values} FROM ({numbers})")


@contextmanager
def needing(what, *other_codes):
    """Skip the test if the server, or the user's rights, do not allow what is tried within."""
    try:
        yield
    except oracledb.Error as error:
        if error.args[0].code not in (*_LACKING, *other_codes):
            raise
        pytest.skip(f"needs {what}: {error.args[0].message.splitlines()[0]}")
