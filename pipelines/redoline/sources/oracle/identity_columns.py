"""Finds out whether this database's LogMiner shows the changes of tables that have an identity column.

Before 23ai the manual says that it ignores them, and others report that it does not. No count would notice lost
updates, so such tables are copied only once LogMiner has been seen to show a change to one.
"""

from contextlib import suppress
from functools import cached_property

from redoline.core.config.sections import CaptureConfig
from redoline.core.errors import OracleError, RedoGapError, TransientError
from redoline.core.findings import Finding
from redoline.core.names import TableName
from redoline.sources.oracle.database import read_head
from redoline.sources.oracle.logs import thread_count
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session

_KNOWN_TO_MINE_THEM = (23,)
_LOGS_PER_THREAD = 2
_THEIR_OBJECTS = (
    "SELECT o.object_id FROM all_tables t JOIN all_objects o ON o.owner = t.owner AND o.object_name = t.table_name "
    "WHERE t.has_identity = 'YES' AND o.object_type LIKE 'TABLE%'"
)
_POLL = "give the table `mode: poll`"


class IdentityProof:
    """Searches recent redo for evidence that LogMiner shows changes to tables with an identity column."""

    def __init__(self, session: Session, seen_on: str) -> None:
        self._session = session
        # The database and release on which such a change was seen. The caller stores it, as that redo will be deleted.
        self.seen_on = seen_on

    @cached_property
    def holds(self) -> bool:
        if self._session.version >= _KNOWN_TO_MINE_THEM:
            return True
        try:
            self._look()
        except OracleError as error:  # the findings about the database say what is lacking
            if isinstance(error, TransientError):
                raise
            return False
        return bool(self.seen_on)

    def refusal(self, table: TableName, column: str) -> Finding:
        problem = f"{table}: {column} is an identity column, and before 23ai LogMiner may ignore such a table's changes"
        if self._session.deployment.is_standby:
            fix = f"Put the primary in `source.dsn` and the standby in `source.standby_dsn`, or {_POLL}."
            return Finding(f"{problem}.", fix)
        fix = f"Change a row of any such table, and run again a few seconds later. If it is still refused, {_POLL}."
        return Finding(f"{problem}. The latest redo shows none.", fix)

    def _look(self) -> None:
        head = read_head(self._session)
        here = f"{head.identity.dbid} {'.'.join(map(str, self._session.version))}"
        if self.seen_on == here:
            return
        self.seen_on = ""
        if self._session.deployment.is_standby:  # without a dictionary, LogMiner decodes no change
            return
        miner, after = LogMiner(self._session, head.identity, [], CaptureConfig()), head.written_scn
        numbers = [number for (number,) in self._session.rows(_THEIR_OBJECTS)]
        with suppress(RedoGapError):
            for _ in range(_LOGS_PER_THREAD * thread_count(self._session)):
                after = miner.log_start_before(after + 1) - 1
        with suppress(RedoGapError):
            if after < head.written_scn and miner.shows_a_change(after, head.written_scn, numbers):
                self.seen_on = here
