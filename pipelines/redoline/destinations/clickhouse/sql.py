"""Quotes and unquotes names and text in ClickHouse's SQL."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# `quote` and `literal` escape backquotes, so no name or text can be mistaken for a table here.
_READ = re.compile(r"(?<!DELETE )\b(?:FROM|JOIN) `([^`]*)`\.`([^`]*)`")
# The prefix of the database that a lease holder's statements run in. See `state.fence`.
LEASE_PREFIX = "_redoline_lease_"
# Readers of such a view need no right on its table. Naming oneself as the definer takes no grant.
AS_DEFINER = "DEFINER = CURRENT_USER SQL SECURITY DEFINER"
# These read SQL that ClickHouse has formatted.
NAME = r"(?:`(?:[^`\\]|\\.)*`|[A-Za-z_]\w*)"
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`")
_ESCAPES = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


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


def masked(sql: str) -> str:
    """Blank out what stands in quotes, and keep all positions."""
    return _QUOTED.sub(lambda found: found[0][0] + "_" * (len(found[0]) - 2) + found[0][0], sql)


def unquoted(name: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), name[1:-1]) if name[0] in "`'" else name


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
