"""Removes quoted rows from a problem before Dagster stores it. The command that ran the job still shows them."""

import dagster as dg

from redoline.core.quoted_rows import without_rows

# Maps each redacted text to the whole one. It is kept only in this process's memory.
_WHOLE: dict[str, str] = {}


def failure(*problems: str) -> dg.Failure:
    return dg.Failure(redacted("\n\n".join(problems)), allow_retries=False)


def whole(stored: str) -> str:
    return _WHOLE.get(stored, stored)


def redacted(problem: str) -> str:
    if (stored := without_rows(problem)) != problem:
        _WHOLE[stored] = problem
    return stored
