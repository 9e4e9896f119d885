"""Decides what to mine for one window, so that every transaction that commits in it is seen whole.

An open transaction's redo can appear late, below an earlier window's end. So no rows are kept from one window to the
next: a transaction that began earlier is mined again, from its start, once it has committed. If that
start is in the log being read, the window's own pass reaches back for it.

Finding none of our rows in a part of a transaction proves nothing, as LogMiner hides a change that its range cuts
through. Only Oracle's table locks can show that a long transaction left a table alone. If it changed none of our
tables, it is not mined again. If it changed only some, those can be deferred, and the others do not wait.

A window of many logs is cut into parts that are mined side by side. Each delivers only the transactions that it saw
whole, and reads a little way into the next part so that few are left to be mined again.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from redoline.core.background import ParallelJobs
from redoline.core.commits import Commits
from redoline.core.errors import RedoGapError
from redoline.core.mined import Miner
from redoline.core.position import Position
from redoline.core.spool import NewSpool, Spool
from redoline.sources.oracle.logminer.reading import Pass, Prepare, Reading, Serials
from redoline.sources.oracle.logminer.rereading import reread, scan_slots
from redoline.sources.oracle.logminer.transactions import Transactions, is_made_up

_OVERLAP_DIVISOR = 32
MOST_THREADS = 256


@dataclass(frozen=True)
class Bounds:
    """The SCN range of a window, and what is known of its logs and of the open transactions."""

    start: Position
    end_scn: int
    # The first SCN of the logs in which the window starts. Redo that earlier windows could not yet see is no older.
    log_start_scn: int
    # The transactions that Oracle listed as open between choosing `end_scn` and mining. Their redo may be hidden.
    open_now: dict[int, int]
    # Up to this SCN the logs were closed before mining began, so no redo can still appear in them.
    closed_scn: int = 0
    # A repair has given up the redo below this SCN. A transaction that began there is left out, if its logs are gone.
    floor_scn: int = 0
    # The end SCN of each part but the last.
    cuts: tuple[int, ...] = ()
    # From this SCN on, the redo before the window is in logs that the window reads anyway.
    same_logs_scn: int = 2**63
    # Whether the tables of a long transaction may be left behind, so that the other tables need not wait for it.
    may_defer: bool = False

    @property
    def parts(self) -> list[tuple[int, int]]:
        """The SCN range of each part, with its overlap into the next."""
        ends = (self.start.read_after, *self.cuts, self.end_scn)
        overlaps = [(later - end) // _OVERLAP_DIVISOR for end, later in pairwise(ends[1:])]
        return [(after, end + overlap) for (after, end), overlap in zip(pairwise(ends), [*overlaps, 0], strict=True)]

    @property
    def resumed(self) -> dict[int, int]:
        """The start SCNs of the transactions that have ended since `start`, and began in logs that are read anyway."""
        first_scn = max(self.same_logs_scn, self.floor_scn)
        return {xid: scn for xid, scn in self.start.open.items() if scn >= first_scn and xid not in self.open_now}

    @property
    def postponed(self) -> list[int]:
        """The open transactions whose changes need not be fetched now, as they will be mined again at their commit."""
        return [xid for xid in self.open_now if xid in self.start.changing]


class Passes:
    """Runs the LogMiner passes of one window: one for each part, and more for transactions that began earlier."""

    def __init__(
        self, miners: Sequence[Miner], bounds: Bounds, object_ids: Sequence[int], new_spool: NewSpool, prepare: Prepare
    ) -> None:
        """There is a miner for each part of the window, and an object id for each of its tables."""
        self._object_ids = object_ids
        self._miners, self._miner, self._bounds = miners, miners[0], bounds
        self._new_spool, self._prepare, self.serials = partial(new_spool, len(miners)), prepare, Serials()
        self._jobs = ParallelJobs(MOST_THREADS)
        # Set if a transaction was left out because it began below the floor.
        self.gap: RedoGapError | None = None
        # The commit SCNs of transactions that showed none of our rows, but could not be seen whole.
        self.unattributed_scns: list[int] = []
        # The commit SCNs of transactions that were taken for open, and have turned out to have committed earlier.
        self.late_commit_scns: list[int] = []
        self._left_out_scns = [bounds.start.left_out_scn]
        self.commits = Commits.none()
        # The indexes of the tables that may lack a long transaction, because it was not mined again.
        self.deferred: set[int] = set()

    def mine(self, deliver_early: Callable[[Pass], None] | None) -> tuple[list[Pass], Position]:
        """Return the passes that are left to deliver, and the position that holds once their changes are written."""
        bounds, passes, rereads = self._bounds, [], []
        # A commit belongs to the first part that sees it.
        taken_scns = [bounds.start.scn, *(end for _, end in bounds.parts[:-1])]
        parts = self._jobs.do(
            [
                partial(self._read, miner(*scns), bounds.postponed, deliver_early, taken_scn)
                for miner, scns, taken_scn in zip(self._miners, bounds.parts, taken_scns, strict=True)
            ]
        )
        left_open, changing = bounds.start.open, set(bounds.start.changing)
        for miner, (rows, transactions), taken_scn, (after_scn, _) in zip(
            self._miners, parts, taken_scns, bounds.parts, strict=True
        ):
            commits = transactions.commits(taken_scn)
            whole = transactions.began_here(commits.transaction)
            passes.append(Pass(rows, transactions, transactions.to_deliver(commits.where(whole))))
            earlier, open_before = commits.where(~whole), left_open  # `earlier` began before this part
            left_open = transactions.left_open(open_before, 0 if bounds.start.is_blind else bounds.log_start_scn)
            changing |= transactions.changing_rows([*left_open, *earlier.transaction.tolist()])
            earlier = self._without_unrelated(earlier, open_before, changing, after_scn)
            if earlier := self._without_deferred(earlier, open_before):
                rereads.append(partial(self._mined_again, miner, earlier, open_before, changing))
            self.commits += commits
        self.late_commit_scns = self._late_commit_scns(parts[0][1])
        passes = self._jobs.do(rereads) + passes
        return passes, self._position_after(left_open, changing)

    def _late_commit_scns(self, first_part: Transactions) -> list[int]:
        start, commits = self._bounds.start, first_part.commits(0)
        is_late = np.isin(commits.transaction, [*start.open]) & (commits.scn <= start.read_after)
        return list(map(int, commits.scn[is_late]))

    def _without_unrelated(self, commits: Commits, began: dict[int, int], changing: set[int], read_scn: int) -> Commits:
        """Drop the transactions that had locked none of our tables by some SCN, and show none of our rows since."""
        unchanged_at, ids = self._bounds.start.unchanged_at, _listed_ids(commits, began)
        since = {xid: unchanged_at[xid] for xid in ids if xid in unchanged_at and xid not in changing}
        if unread := {xid: scn for xid, scn in since.items() if scn <= read_scn}:
            slots = {xid >> 32 for xid in unread}
            try:
                found = scan_slots(self._miner, self._read, min(unread.values()) - 1, int(commits.scn.max()), slots)
            except RedoGapError:
                return commits
            changing |= found.changing_rows(unread)
        return commits.where(~np.isin(ids, list(since.keys() - changing)))

    def _without_deferred(self, commits: Commits, began: dict[int, int]) -> Commits:
        """Drop the transactions that began in older logs and changed only some tables, and defer those tables.

        A transaction can have changed only the tables that it had locked at some SCN, and those in its rows since.
        """
        start, ids = self._bounds.start, _listed_ids(commits, began)
        first_scn = min(self._bounds.same_logs_scn, start.read_after + 1)
        long = [xid for xid in ids if xid in start.unchanged_at and began.get(xid, first_scn) < first_scn]
        if not self._bounds.may_defer or not long:
            return commits
        locked = {number for xid in long for number in start.locked_tables.get(xid, ())}
        tables = self.deferred | {index for index, number in enumerate(self._object_ids) if number in locked}
        if len(tables) == len(self._object_ids):
            return commits
        # The window's own pass cannot tell the tables, because the rows of postponed transactions are not fetched.
        is_long = np.isin(ids, long)
        its = commits.where(is_long)
        since_scn = min(int(its.scn.min()), *(start.unchanged_at[xid] for xid in long))
        try:
            rows, _ = self._read(self._miner(since_scn - 1, int(its.scn.max()), its.slots))
        except RedoGapError:
            return commits
        tables.update(*(batch["table"].unique().to_pylist() for batch in rows.read()))
        rows.close()
        if len(tables) == len(self._object_ids):
            return commits
        self.deferred = tables
        return commits.where(~is_long)

    def _mined_again(self, miner: Miner, commits: Commits, began: dict[int, int], changing: set[int]) -> Pass:
        bounds = self._bounds
        # `reread` searches back until it finds the starts, so an unknown start is guessed in logs that surely exist.
        guess = bounds.start.read_after + 1 if bounds.start.is_blind else bounds.log_start_scn
        first_scn = min(began.get(xid) or guess for xid in _listed_ids(commits, began))
        again = reread(miner, self._read, commits, first_scn, bounds.floor_scn)
        if incomplete := again.incomplete:
            ids = _listed_ids(incomplete, began)
            if again.gap and again.gap.last_scn < bounds.floor_scn:
                self.gap = again.gap
                self._left_out_scns += incomplete.scn.tolist()
            elif again.gap and (changing.intersection(ids) or again.mined.transactions.changing_rows(ids)):
                raise again.gap
            else:
                self.unattributed_scns += incomplete.scn.tolist()
        return again.mined

    def _position_after(self, left_open: dict[int, int], changing: set[int]) -> Position:
        bounds, start = self._bounds, self._bounds.start
        for xid, scn in bounds.open_now.items():
            if scn <= bounds.end_scn:
                began = scn or bounds.log_start_scn  # 0 until a transaction has fully begun
                left_open[xid] = min(began, left_open.get(xid, began))
        return start.model_copy(
            update={
                "scn": bounds.end_scn,
                "read_after": bounds.end_scn,
                "open": left_open,
                "changing": frozenset(changing.intersection(left_open)),
                "unchanged_at": {xid: scn for xid, scn in start.unchanged_at.items() if xid in left_open},
                "locked_tables": {xid: its for xid, its in start.locked_tables.items() if xid in left_open},
                "left_out_scn": max(self._left_out_scns),
            }
        )

    def _read(
        self,
        batches: Iterator[pa.RecordBatch],
        postponed: Sequence[int] = (),
        deliver_early: Callable[[Pass], None] | None = None,
        after_scn: int = 0,
    ) -> tuple[Spool, Transactions]:
        reading = Reading(self._new_spool(), self.serials, self._prepare, postponed, deliver_early, after_scn)
        return reading.read(self._jobs.until_failure(batches))


def _listed_ids(commits: Commits, listed: Collection[int]) -> list[int]:
    """Return the commits' ids. One that lacked its sequence takes that of the latest listed transaction in its slot."""
    by_slot = {xid >> 32: xid for xid in sorted(listed)}
    return [by_slot.get(xid >> 32, xid) if is_made_up(xid) else xid for xid in commits.transaction.tolist()]
