"""The result type of the preflight checks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """A problem that a preflight check found, and how to fix it."""

    problem: str
    # SQL for a DBA where SQL can fix it, and otherwise the change to the config.
    fix: str
    blocks: bool = True
