"""Takes a row's value and key out of a problem, for places from which nothing could remove them later.

A terminal and `status` show a problem whole. Dagster's events, logs and ClickHouse's own tables outlast a mask that is
added afterwards, and `erase`.
"""

import re

_QUOTES = {
    r"(?s) holds a value, .*?, that its ClickHouse column": " holds a value that its ClickHouse column",
    r" Its row has [^\n]*": " `redoline status` shows its row.",
    r"(does not identify its rows: two rows have )[^\n]*": r"\1the same key.",
    r"(: column [^\n]+?\) has )[^\n]*(, but )": r"\1a value\2",
}


def without_rows(problem: str) -> str:
    for quote, instead in _QUOTES.items():
        problem = re.sub(quote, instead, problem)
    return problem
