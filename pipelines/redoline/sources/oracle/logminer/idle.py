"""Tells when nobody has committed, so that LogMiner need not reread a log for nothing."""

import time

from redoline.core.errors import OracleError
from redoline.sources.oracle.session import Session

# The statistic leaves out Oracle's own commits, such as those of DDL, so mining is skipped for at most this long.
_LONGEST_SECONDS = 10


class IdleDetector:
    """Watches Oracle's count of user commits, to skip mining while the database is idle."""

    def __init__(self) -> None:
        self._commits: int | None = None
        # All the counted commits are at or below this SCN.
        self._scn = 0
        self._ended_at = 0.0
        self._may_ask = True

    def lasts(self, session: Session, mined_scn: int) -> bool:
        """Tell whether the database is still idle: every commit so far is at or below `mined_scn`."""
        if session.deployment.is_standby:  # a standby does not count the primary's commits
            return False
        if (commits := self._count(session)) != self._commits:
            self._commits, self._scn = commits, session.current_scn()
        if commits is not None and mined_scn >= self._scn and time.monotonic() < self._ended_at + _LONGEST_SECONDS:
            return True
        self._ended_at = time.monotonic()
        return False

    def _count(self, session: Session) -> int | None:
        sql = "SELECT SUM(value) FROM gv$sysstat WHERE name = 'user commits'"
        try:
            return session.value(sql) if self._may_ask else None
        except OracleError as error:
            if error.code != "ORA-00942":
                raise
            self._may_ask = False
            return None
