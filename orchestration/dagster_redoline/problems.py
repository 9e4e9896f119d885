"""Tells Dagster of a problem without any row that it quotes. The command that ran the job can still show it whole."""

import dagster as dg

from redoline.core.quoted_rows import without_rows

# By what Dagster was told. Only this process has them.
_WHOLE: dict[str, str] = {}


def failure(*problems: str) -> dg.Failure:
    return dg.Failure(_told("\n\n".join(problems)), allow_retries=False)


def problem_text(problem: str) -> dg.TextMetadataValue:
    return dg.MetadataValue.text(_told(problem))


def problem_metadata(problem: str | None) -> dict[str, dg.TextMetadataValue]:
    """A check's problem goes into its metadata, because the UI would render a description as Markdown."""
    return {"problem": problem_text(problem)} if problem else {}


def whole(told: str) -> str:
    return _WHOLE.get(told, told)


def _told(problem: str) -> str:
    if (told := without_rows(problem)) != problem:
        _WHOLE[told] = problem
    return told
