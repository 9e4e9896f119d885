"""Redo threads: online groups, log switches and the archive."""

import bisect
from dataclasses import dataclass, field
from operator import attrgetter

from redoline_sandbox.oracle.redo.records import Record

GROUPS_PER_THREAD = 3
MEMBERS = ("a", "b")
DESTINATIONS = (1, 2)
# NEXT_CHANGE# of the current log, as 19c shows it: too large for a signed 64-bit integer.
OPEN_ENDED = 9_295_429_630_892_703_743
_SCN = attrgetter("scn")


@dataclass(frozen=True)
class Incarnation:
    """The identity of a database between two OPEN RESETLOGS."""

    dbid: int
    resetlogs_scn: int
    resetlogs_time: int
    resetlogs_id: int


@dataclass(eq=False)
class Log:
    """One log sequence of a redo thread, online or archived."""

    incarnation: Incarnation
    thread: int
    sequence: int
    first_scn: int
    first_time: int
    next_scn: int = OPEN_ENDED
    next_time: int | None = None
    size: int = 512
    records: list[Record] = field(default_factory=list)
    archived: bool = False
    deleted: bool = False
    """RMAN removed the archived copies, and the control file knows."""
    missing: bool = False
    """The archived copies are gone, whether or not the control file knows."""

    @property
    def group(self) -> int:
        return (self.thread - 1) * GROUPS_PER_THREAD + (self.sequence - 1) % GROUPS_PER_THREAD + 1

    def archive_name(self, destination: int) -> str:
        return f"/u0{destination}/arch/{self.thread}_{self.sequence}_{self.incarnation.resetlogs_id}.dbf"

    def add(self, record: Record) -> None:
        if self.records and self.records[-1].scn > record.scn:
            bisect.insort_right(self.records, record, key=_SCN)
        else:
            self.records.append(record)

    def between(self, low: int, high: int) -> list[Record]:
        start = bisect.bisect_left(self.records, low, key=_SCN)
        return self.records[start : bisect.bisect_right(self.records, high, key=_SCN)]


def member_name(group: int, member: str) -> str:
    return f"/u01/oradata/ORCL/redo{group:02d}{member}.log"


@dataclass(eq=False)
class LateCommit:
    """The last redo of a transaction whose commit is visible to queries but is not yet in the log."""

    records: list[Record]
    is_passed: bool = False
    """A client has been shown a LAST_REDO_CHANGE# beyond it."""


@dataclass
class Thread:
    """One instance's redo thread, with its logs."""

    number: int
    online: list[Log]
    """Oldest first."""
    last_redo_scn: int
    last_redo_time: int
    address: int = 0
    user_commits: int = 0
    is_open: bool = True
    is_enabled: bool = True
    closed_scn: int = 0
    enable_scn: int = 0
    disable_scn: int = 0
    unwritten: list[Record] | None = None
    """The records that its log writer is holding back, or None if the writer is not held."""
    late_commits: list[LateCommit] = field(default_factory=list)
    reported_redo: tuple[int, int] = (0, 0)
    """The SCN and the time that V$THREAD last showed as those of its latest redo."""
    reported_at: float = 0

    @property
    def current(self) -> Log:
        return self.online[-1]

    @property
    def groups(self) -> range:
        return range((self.number - 1) * GROUPS_PER_THREAD + 1, self.number * GROUPS_PER_THREAD + 1)
