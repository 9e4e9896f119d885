"""What can be told about a statement from its tokens alone."""

import functools
from typing import NamedTuple

from redoline_sandbox.oracle.grammar.tokens import Cursor, tokenize


class Shape(NamedTuple):
    """The kind of a statement, and its bind variables."""

    is_command: bool
    """It is neither a query nor DML."""
    is_block: bool
    bind_names: tuple[str, ...]
    """Once for each use in SQL, once for each name in PL/SQL."""
    returned_binds: int
    """How many of the last binds belong to RETURNING INTO."""


@functools.lru_cache(maxsize=2048)
def analyse(sql: str) -> Shape:
    cursor = Cursor(tokenize(sql))
    names = tuple(token.value for token in cursor.tokens if token.kind == "bind")
    if cursor.at("BEGIN", "DECLARE", "CALL"):
        return Shape(True, True, tuple(dict.fromkeys(names)), 0)
    if not cursor.at("SELECT", "WITH", "(", "INSERT", "UPDATE", "DELETE", "MERGE"):
        return Shape(True, False, names, 0)
    keys = [token.key for token in cursor.tokens]
    into = len(keys) - keys[::-1].index("INTO") if "INTO" in keys else 0
    targets = cursor.tokens[into:] if "RETURNING" in keys[:into] else ()
    return Shape(False, False, names, sum(token.kind == "bind" for token in targets))
