"""What a session may do, in the container where its statements run."""

from functools import cached_property
from typing import Any

from redoline.core.errors import OracleError, TransientError
from redoline.sources.oracle.session import Session

_NOT_GRANTED = ("ORA-00942", "ORA-01031", "ORA-41900")
# A query of V$LOGMNR_CONTENTS fails with this only if the user may read the view.
_NOT_STARTED = "ORA-01306"
_FIRST_WITH_SCHEMA_PRIVILEGES = (23,)


class Rights:
    """Answers questions about a session's privileges."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def has(self, privilege: str) -> bool:
        return privilege in self._privileges

    def has_on_schema(self, privilege: str, owner: str) -> bool:
        """Tell whether an ANY privilege applies to this schema. Users need none for their own schema."""
        return owner == self._session.deployment.user or self.has(privilege) or (privilege, owner) in self._by_schema

    def has_role(self, role: str) -> bool:
        return bool(self._session.value("SELECT COUNT(*) FROM session_roles WHERE role = :name", name=role))

    def is_granted(self, privilege: str, owner: str, name: str) -> bool:
        grants = "all_tab_privs WHERE table_schema = :owner AND table_name = :name AND privilege = :privilege"
        return bool(self._session.value(f"SELECT COUNT(*) FROM {grants}", owner=owner, name=name, privilege=privilege))

    def may_read(self, source: str) -> bool:
        return self.may_run(f"SELECT 1 FROM {source} WHERE 1 = 0")

    def readable_rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return no rows for a query that the user may not run."""
        try:
            return self._session.rows(sql)
        except OracleError as error:
            if error.code not in _NOT_GRANTED:
                raise
            return []

    def may_run(self, sql: str) -> bool:
        try:
            self._session.rows(sql)
        except OracleError as error:
            if isinstance(error, TransientError) or error.code not in (*_NOT_GRANTED, _NOT_STARTED):
                raise
            return error.code == _NOT_STARTED
        return True

    @cached_property
    def _by_schema(self) -> set[tuple[str, str]]:
        if self._session.version < _FIRST_WITH_SCHEMA_PRIVILEGES:
            return set()
        return set(self._session.rows("SELECT privilege, schema FROM session_schema_privs"))

    @cached_property
    def _privileges(self) -> set[str]:
        return {privilege for (privilege,) in self._session.rows("SELECT privilege FROM session_privs")}
