"""Removes quoted rows from a problem before Dagster stores it. The command that ran the job still shows them."""

import dagster as dg

from redoline.core.quoted_rows import without_rows

# Maps each redacted text to the whole one. It is kept only in this process's memory.
_WHOLE: dict[str, str] = {}


def failure(*problems: str) -> dg.Failure:
    return dg.Failure(_redacted("\n\n".join(problems)), allow_retries=False)


def problem_text(problem: str) -> dg.TextMetadataValue:
    return dg.MetadataValue.text(_redacted(problem))


def problem_metadata(problem: str | None) -> dict[str, dg.TextMetadataValue]:
    """A check's problem goes into its metadata, because the UI would render a description as Markdown."""
    return {"problem": problem_text(problem)} if problem else {}


def whole(redacted: str) -> str:
    return _WHOLE.get(redacted, redacted)


def _redacted(problem: str) -> str:
    if (redacted := without_rows(problem)) != problem:
        _WHOLE[redacted] = problem
    return redacted
