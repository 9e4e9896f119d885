"""What was mined from logs that were still being written, kept so that a commit which appears late is noticed."""

from redoline.core.position import DatabaseIdentity
from redoline.core.table import Frozen


class MinedRange(Frozen):
    """A digest of the commits that one pass showed with SCNs in (`after_scn`, `end_scn`]."""

    after_scn: int
    end_scn: int
    commit_count: int = 0
    checksum: int = 0
    # The furthest that any thread had written before the pass. A later write by each flushes what they had held back.
    furthest_written_scn: int = 0
    # By `time.time`. For a settled range, when its commits were last listed.
    mined_at: float = 0
    # Whether its commits have been listed again since those later writes.
    is_confirmed: bool = False
    # Whether it is so old that no late commit is expected. It is joined to its neighbours, and listed only rarely.
    is_settled: bool = False

    def holds(self, scn: int) -> bool:
        return self.after_scn < scn <= self.end_scn

    def followed_by(self, later: "MinedRange") -> "MinedRange":
        """Return the digest of both. The later range must begin where this one ends."""
        return self.model_copy(
            update={
                "end_scn": later.end_scn,
                "commit_count": self.commit_count + later.commit_count,
                "checksum": (self.checksum + later.checksum) % 2**64,
                "mined_at": min(self.mined_at, later.mined_at),
            }
        )


class RecentCommits(Frozen):
    database: DatabaseIdentity | None = None
    ranges: tuple[MinedRange, ...] = ()

    def are_confirmed_to(self, scn: int) -> bool:
        return all(it.is_confirmed or it.after_scn >= scn for it in self.ranges)
