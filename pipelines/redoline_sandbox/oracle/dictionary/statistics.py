"""V$SYSSTAT: what each instance has counted."""

from __future__ import annotations

from collections.abc import Iterable

from redoline_sandbox.oracle.dictionary.registry import instance_view
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.values.types import Row

_USER_CLASS = 1


@instance_view("SYSSTAT", "NAME VARCHAR2(64), CLASS NUMBER, VALUE NUMBER")
def _statistics(session: Session) -> Iterable[Row]:
    for thread in session.database.journal.open_threads:
        yield thread.number, "user commits", _USER_CLASS, 0 if session.on_standby else thread.user_commits
