"""Finds the commits that became readable only after their range had been mined, and the tables that they changed.

Oracle does not promise that a log holds every commit below LAST_REDO_CHANGE#. So the commits of a log that is still
being written are listed again until it is closed, and compared with a digest of the listing before.
"""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from redoline.core.changes import Ints, Operation
from redoline.core.commits import Commits
from redoline.core.mined import Miner
from redoline.core.recent_commits import MinedRange
from redoline.core.spool import Spool
from redoline.sources.oracle.logminer.reading import Reading, Serials
from redoline.sources.oracle.logminer.rereading import reread
from redoline.sources.oracle.logminer.transactions import Transactions

# The log writer writes at least every three seconds, so a commit that is this much older than another is not in doubt.
_DOUBTED_SECONDS = 60
_SLOT_BITS = 31


def digests_of(commits: Commits, after_scn: int, end_scn: int, furthest_written_scn: int) -> list[MinedRange]:
    """Return digests of a window's commits in (`after_scn`, `end_scn`]. Only the recent ones can be incomplete."""
    is_recent = commits.host_time >= commits.host_time.max(initial=0) - _DOUBTED_SECONDS
    first_recent_scn = commits.scn[is_recent].min(initial=end_scn)
    last_old_scn = int(commits.scn[commits.scn < first_recent_scn].max(initial=after_scn))
    recent = _digest(commits, last_old_scn, end_scn).model_copy(update={"furthest_written_scn": furthest_written_scn})
    return [settled(commits, after_scn, last_old_scn), recent] if last_old_scn > after_scn else [recent]


def settled(commits: Commits, after_scn: int, end_scn: int) -> MinedRange:
    return _digest(commits, after_scn, end_scn).model_copy(update={"is_confirmed": True, "is_settled": True})


def listed_commits(batches: Iterator[pa.RecordBatch], after_scn: int) -> Commits:
    return _read(batches)[1].commits(after_scn)


def compared(earlier: MinedRange, listed: Commits) -> tuple[MinedRange, Commits]:
    """Return the range's digest as it is now, and a set of its commits that includes every new one."""
    commits = _between(listed, earlier.after_scn, earlier.end_scn)
    numbers = _numbers(commits)
    digest = {"commit_count": len(numbers), "checksum": int(numbers.sum())}
    now = earlier.model_copy(update=digest | {"is_confirmed": True})
    if (now.commit_count, now.checksum) == (earlier.commit_count, earlier.checksum):
        return now, Commits.none()
    # If exactly one commit is new, the checksums differ by its number.
    is_it = numbers == np.uint64((now.checksum - earlier.checksum) % 2**64)
    return now, commits.where(is_it) if now.commit_count == earlier.commit_count + 1 and is_it.any() else commits


def changed_tables(miner: Miner, commits: Commits, table_count: int) -> list[set[int]]:
    """Return the commit SCNs at which these transactions changed each table, or may have."""
    again = reread(miner, _read, commits, int(commits.scn.min()))
    mined, scns = again.mined, [set(again.incomplete.scn.tolist()) for _ in range(table_count)]
    for rows in mined.rows.read():
        ids = mined.transactions.identify(rows)
        places = mined.commits.find(ids)
        changes = np.stack([rows["table"].to_numpy()[places >= 0], mined.commits.scn[places[places >= 0]]])
        for table, scn in np.unique(changes, axis=1).T.tolist():
            scns[table].add(scn)
    return scns


def _read(batches: Iterator[pa.RecordBatch]) -> tuple[Spool, Transactions]:
    def outline(rows: pa.RecordBatch, sql: pa.Array) -> pa.RecordBatch:
        """One row for each table of each transaction is enough, and so fits in memory."""
        changes = pa.table(rows.filter(rows["operation"].to_numpy() != Operation.DDL))
        firsts = changes.group_by(["table", "transaction"], use_threads=False).aggregate(
            [("serial", "min"), ("scn", "min")]
        )
        columns = firsts.rename_columns({"serial_min": "serial", "scn_min": "scn"})
        return pa.record_batch({name: columns[name].combine_chunks() for name in columns.schema.names})

    return Reading(Spool(2**63, None), Serials(), outline).read(batches)


def _digest(commits: Commits, after_scn: int, end_scn: int) -> MinedRange:
    numbers = _numbers(_between(commits, after_scn, end_scn))
    count, checksum = len(numbers), int(numbers.sum())
    return MinedRange(after_scn=after_scn, end_scn=end_scn, commit_count=count, checksum=checksum, mined_at=time.time())


def _between(commits: Commits, after_scn: int, end_scn: int) -> Commits:
    return commits.where((commits.scn > after_scn) & (commits.scn <= end_scn))


def _numbers(commits: Commits) -> np.typing.NDArray[np.uint64]:
    """Number each commit by the low bits of its SCN, and its slot. Their sum wraps around."""
    slots: Ints = commits.transaction >> 32
    return np.asarray((commits.scn << _SLOT_BITS | slots).astype(np.uint64))
