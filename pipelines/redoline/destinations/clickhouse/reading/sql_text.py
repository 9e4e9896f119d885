"""Parses SQL that ClickHouse has formatted, which therefore has no comments and a canonical spelling."""

import re
from itertools import accumulate

from redoline.destinations.clickhouse.client import literal
from redoline.destinations.clickhouse.reading.host import Host

NAME = r"(?:`(?:[^`\\]|\\.)*`|[A-Za-z_]\w*)"
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`")
_ESCAPES = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def normalized(host: Host, statement: str) -> str:
    """Have ClickHouse format a statement without running it. The result cannot escape from enclosing brackets."""
    ((text,),) = host.rows(f"SELECT hex(formatQuerySingleLine({literal(statement)})) AS statement")
    # Other bytes than UTF-8 stand only in quotes, where ClickHouse reads \xNN as that byte.
    return bytes.fromhex(text).decode(errors="backslashreplace")


def masked(sql: str) -> str:
    """Blank out what stands in quotes, and keep all positions."""
    return _QUOTED.sub(lambda found: found[0][0] + "_" * (len(found[0]) - 2) + found[0][0], sql)


def unquoted(name: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), name[1:-1]) if name[0] in "`'" else name


def listed(sql: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, start, depth = [], 0, 0
    for found in re.finditer(r"[(),]", masked(sql) + ","):
        depth += {"(": 1, ")": -1, ",": 0}[found[0]]
        if found[0] == "," and not depth:
            items.append(sql[start : found.start()].strip())
            start = found.end()
    return list(filter(None, items))


def key_expressions(key: str) -> list[str]:
    """ClickHouse shows a table's key with or without the brackets that it was declared with."""
    inner = re.fullmatch(r"(?:tuple)?\((.*)\)", key)
    depths = accumulate({"(": 1, ")": -1}.get(it, 0) for it in masked(inner[1] if inner else ""))
    is_one_pair = min(depths, default=0) >= 0  # unlike those of (a + 1) * (b + 1)
    return key_expressions(inner[1]) if inner and is_one_pair else listed(key)
