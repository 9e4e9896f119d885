"""What preflight finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    problem: str
    # SQL for a DBA where SQL can fix it, and otherwise the change to the config.
    fix: str
    blocks: bool = True
