"""Redacts row values and keys from an error message before it is stored.

The terminal and `status` show the whole message. Dagster's events, logs and Redoline's tables in ClickHouse get the
redacted one, because neither a later mask nor `erase` could remove a value from them.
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
