"""Parses SQL that ClickHouse has formatted, which therefore has no comments and a canonical spelling."""

import re
from itertools import accumulate

from redoline.destinations.clickhouse.client import literal
from redoline.destinations.clickhouse.reading.host import Host
from redoline.destinations.clickhouse.sql import masked


def normalized(host: Host, statement: str) -> str:
    """Have ClickHouse format a statement without running it. The result cannot escape from enclosing brackets."""
    ((text,),) = host.rows(f"SELECT hex(formatQuerySingleLine({literal(statement)})) AS statement")
    # Other bytes than UTF-8 stand only in quotes, where ClickHouse reads \xNN as that byte.
    return bytes.fromhex(text).decode(errors="backslashreplace")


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
