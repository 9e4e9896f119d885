"""Digests of the commits mined from logs that were still being written, kept to detect a commit that appears late."""

from redoline.core.position import DatabaseIdentity
from redoline.core.table import Frozen


class MinedRange(Frozen):
    """A digest of the commits that one pass showed with SCNs in (`after_scn`, `end_scn`]."""

    after_scn: int
    end_scn: int
    commit_count: int = 0
    checksum: int = 0
    # The highest SCN that any redo thread had written before the pass. Once every thread has written past it, none
    # holds back redo of this range.
    furthest_written_scn: int = 0
    # When the range was mined or, once it is settled, last checked. The clock is `time.time`.
    mined_at: float = 0
    # Whether the commits have been listed again since every thread wrote past `furthest_written_scn`.
    is_confirmed: bool = False
    # Whether the range is too old to expect a late commit. Settled ranges are merged, and checked only rarely.
    is_settled: bool = False

    def holds(self, scn: int) -> bool:
        return self.after_scn < scn <= self.end_scn

    def followed_by(self, later: "MinedRange") -> "MinedRange":
        """Return the digest of both. The later range must begin where this one ends."""
        count, checksum = self.commit_count + later.commit_count, (self.checksum + later.checksum) % 2**64
        mined_at = min(self.mined_at, later.mined_at)
        return self.but(end_scn=later.end_scn, commit_count=count, checksum=checksum, mined_at=mined_at)


class LateCommit(Frozen):
    """A commit that a table may lack. It stays on record until that table is idle, and can be healed."""

    route_id: str
    scn: int
    # Whether another commit has the same SCN.
    shares_its_scn: bool = False
    # Set if the logs were gone before they could be listed again. Any commit from `scn` up to here may then be missing.
    unlisted_until_scn: int | None = None


class RecentCommits(Frozen):
    """The mined ranges in which a late commit could still appear."""

    database: DatabaseIdentity | None = None
    ranges: tuple[MinedRange, ...] = ()
    late: tuple[LateCommit, ...] = ()

    def are_confirmed_to(self, scn: int) -> bool:
        return not self.late and all(it.is_confirmed or it.after_scn >= scn for it in self.ranges)
