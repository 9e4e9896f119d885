"""Quotes names and text for ClickHouse's SQL."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# `quote` and `literal` escape backquotes, so no name or text can be mistaken for a table here.
_READ = re.compile(r"(?<!DELETE )\b(?:FROM|JOIN) `([^`]*)`\.`([^`]*)`")
# The prefix of the database that a lease holder's statements run in. See `state.fence`.
LEASE_PREFIX = "_redoline_lease_"
# Readers of such a view need no right on its table. Naming oneself as the definer takes no grant.
AS_DEFINER = "DEFINER = CURRENT_USER SQL SECURITY DEFINER"


def quote(name: str) -> str:
    return "`" + _escaped(name) + "`"


def quoted(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def literal(text: str) -> str:
    return "'" + _escaped(text) + "'"


def _escaped(text: str) -> str:
    return re.sub(r"[\x00-\x1f\\'`]", lambda found: f"\\x{ord(found[0]):02X}", text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\x(..)", lambda found: chr(int(found[1], 16)), text)


class TableRef(NamedTuple):
    """A table or view in ClickHouse."""

    database: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{quote(self.database)}.{quote(self.name)}"

    def is_it(self, name_column: str) -> str:
        """Return the condition that selects this table in a system table."""
        return f"database = {literal(self.database)} AND {name_column} = {literal(self.name)}"


def tables_read(sql: str) -> list[TableRef]:
    """Return the tables that a statement reads. Deriving them means that no caller can forget to name one."""
    return [TableRef(*map(_unescaped, names)) for names in dict.fromkeys(_READ.findall(sql))]
