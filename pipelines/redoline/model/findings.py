"""What preflight finds."""

from collections.abc import Iterable
from dataclasses import dataclass

from redoline.model.errors import RedolineError


@dataclass(frozen=True)
class Finding:
    problem: str
    # SQL for a DBA where SQL can fix it, and otherwise the change to the config.
    fix: str
    blocks: bool = True


def require_none(findings: Iterable[Finding], error: type[RedolineError] = RedolineError) -> None:
    if blocking := [finding for finding in findings if finding.blocks]:
        raise error(
            "\n".join(finding.problem for finding in blocking),
            remedy="\n".join(dict.fromkeys(finding.fix for finding in blocking)),
        )
