"""The grants on `system.*`, as a server has them under its default, `select_from_system_db_requires_grant`.

The embedded engine enforces every other grant, but ignores that setting and lets anyone read any system table.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from redoline_sandbox.clickhouse.faults import ACCESS_DENIED, ClickHouseFault
from redoline_sandbox.clickhouse.queries import tokens

# These tables need no grant: they are constant, or show only what belongs to the user or is granted to it.
_OPEN_TO_ALL = frozenset(
    {
        *("aggregate_function_combinators", "collations", "columns", "contributors", "current_roles"),
        *("data_type_families", "database_engines", "databases", "enabled_roles", "formats", "functions", "licenses"),
        *("one", "privileges", "quota_usage", "settings", "table_engines", "table_functions", "tables", "time_zones"),
    }
)
_STATEMENT = re.compile(r"(GRANT|REVOKE) (.* ON \S+) (?:TO|FROM) ")
_RIGHTS_ON = re.compile(r"(.+?) ON ([^\s,]+)(?:, |$)")
# These statements name a table without reading it.
_NOT_READING = (b"CHECK", b"DESC", b"DESCRIBE", b"EXISTS", b"GRANT", b"REVOKE", b"SHOW")


class SystemGrants:
    """Enforces the user's grants on `system.*` tables.

    A grant of only some columns counts as none, and a table is noticed only if it is named with its database.
    """

    def __init__(self, shown: str) -> None:
        """`shown` is the output of SHOW GRANTS, where a revoke follows the wider grant that it narrows."""
        self._rules = [
            (scope.replace("`", ""), verb == "GRANT")
            for verb, listed in _STATEMENT.findall(shown)
            for rights, scope in _RIGHTS_ON.findall(listed)
            if {"SELECT", "ALL"} & set(rights.split(", "))
        ]

    def require_for(self, sql: str) -> None:
        words = [it[0] for it in tokens(sql.encode())] if "system" in sql else []
        if words and words[0].upper() not in _NOT_READING:
            for table in self._denied_among(words):
                raise ClickHouseFault(
                    ACCESS_DENIED,
                    "default: Not enough privileges. To execute this query, it's necessary to have the grant "
                    f"SELECT ON system.{table}. (ACCESS_DENIED)",
                )

    def fails_check(self, sql: str) -> bool:
        """Tell whether this is a CHECK GRANT that names a system table which the user may not read."""
        words = [it[0] for it in tokens(sql.encode())]
        return [it.upper() for it in words[:2]] == [b"CHECK", b"GRANT"] and any(self._denied_among(words))

    def _denied_among(self, words: list[bytes]) -> Iterator[str]:
        names = [it.decode(errors="replace").strip('`"') for it in words]
        for database, dot, table in zip(names, names[1:], names[2:], strict=False):
            if (database, dot) == ("system", ".") and not self._may_read(table):
                yield table

    def _may_read(self, table: str) -> bool:
        verdicts = [is_granted for scope, is_granted in self._rules if fnmatchcase(f"system.{table}", scope)]
        return table in _OPEN_TO_ALL or verdicts[-1:] == [True]
