"""The runtime's way to Oracle's redo. To add a source, implement `ChangeSource`. See `reader.new_source`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from redoline.core.changes import RedoBatch
from redoline.core.commits import Commits
from redoline.core.errors import LoggingGapError, RedoGapError, TableError
from redoline.core.mined import MinedDdl
from redoline.core.position import Position
from redoline.core.recent_commits import MinedRange
from redoline.core.table import Table
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session


@dataclass(frozen=True)
class Subscription:
    """What one target needs of the redo. Those of one Oracle table must agree in `table` and `is_reselected`."""

    table: Table
    partition_ids: tuple[int, ...]
    # The target has been given the changes up to here.
    position: Position
    # A repair has given up the redo below this SCN.
    floor_scn: int
    # The table's DDL is known up to this SCN. Later DDL fails the subscription with `UnknownDdlError`.
    ddl_known_scn: int
    # Redo up to this SCN may predate DDL that `table` already shows. 0 once that has been ruled out.
    described_scn: int
    # Whether only the keys of the changed rows are needed, because the rows are selected again from Oracle.
    is_reselected: bool
    audit_fields: tuple[str, ...]


@dataclass(frozen=True)
class ReadRequest:
    """Asks for the next window of changes. The subscriptions are sorted by position."""

    subscriptions: Sequence[Subscription]
    # The window ends at this SCN at the latest.
    limit: int
    # Whether the catalog has just shown no unknown DDL, so that batches may be delivered before the window is whole.
    delivers_early: bool
    # Whether a table may be left behind, to spare the others the wait for its long transaction.
    may_defer: bool


@dataclass
class ReadResult:
    """How a window has ended. Each collection is by a subscription's index in the request."""

    # Where the subscriptions now are, unless they were further on already, have failed, or must read again.
    position: Position
    last_commit_time: datetime | None
    errors: dict[int, TableError | RedoGapError | LoggingGapError] = field(default_factory=dict)
    # These did not get the whole window, through no fault of their own.
    must_read_again: set[int] = field(default_factory=set)
    # These must read the window again with `may_defer` off.
    deferred: set[int] = field(default_factory=set)
    # These have the window, but it may hold a change that no batch shows.
    unattributed: set[int] = field(default_factory=set)
    mine_seconds: float = 0
    decode_seconds: float = 0
    # The logs were closed up to this SCN. `open_ranges` covers the rest of the window, where a commit can appear late.
    closed_scn: int = 0
    open_ranges: Sequence[MinedRange] = ()
    # The commits that the reader came across although an earlier window should have shown them.
    late_commit_scns: Sequence[int] = ()


class ChangeSource(Protocol):
    """Reads committed changes. Each method raises `RedoGapError` or `LoggingGapError` if the redo is not all there."""

    def read(
        self, session: Session, head: Head, request: ReadRequest, deliver: Callable[[int, RedoBatch], None]
    ) -> ReadResult:
        """Read one window. `deliver` gets one batch at a time, from any thread, with its subscription's index."""

    def commits(self, session: Session, head: Head, after_scn: int, end_scn: int) -> Commits:
        """List the commits between these SCNs, whatever tables they changed."""

    def commit_scns_by_table(
        self, session: Session, head: Head, commits: Commits, subscriptions: Sequence[Subscription]
    ) -> list[set[int]]:
        """Return, for each subscription, the SCNs of those of these commits that may have changed its table."""

    def ddl(self, session: Session, head: Head, after_scn: int) -> list[MinedDdl]:
        """List the DDL statements from this SCN up to the head."""

    def dropped_objects(self, session: Session, head: Head, after_scn: int) -> set[int]:
        """Return the numbers of the objects, such as partitions, that were dropped from this SCN up to the head."""
