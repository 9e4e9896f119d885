"""Mines committed transactions again from their starts, and proves that it saw them whole.

The SCN at which Oracle says that a transaction began is only a hint. The proof is in the redo: the transaction's START
row, or an earlier use of its slot.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from redoline.core.commits import Commits
from redoline.core.errors import RedoGapError
from redoline.core.mined import Miner
from redoline.core.spool import Spool
from redoline.sources.oracle.logminer.reading import Pass
from redoline.sources.oracle.logminer.transactions import Transactions

Read = Callable[[Iterator[pa.RecordBatch]], tuple[Spool, Transactions]]


@dataclass(frozen=True)
class Rereading:
    """The result of mining some committed transactions again."""

    # The pass that delivers the transactions that were seen whole.
    mined: Pass
    # The other transactions. Any part of them may be missing from the pass.
    incomplete: Commits
    # Set if the search for their starts has run into lost logs.
    gap: RedoGapError | None


def reread(miner: Miner, read: Read, commits: Commits, first_scn: int, floor_scn: int = 0) -> Rereading:
    """Mine from `first_scn`, or earlier if a start is not found. After a gap, nothing below `floor_scn` is read."""
    gap = None
    while True:
        try:
            rows, transactions = read(miner(first_scn - 1, int(commits.scn.max()), commits.slots))
            found = transactions.commits(0)
            found = found.where(np.isin(found.places, commits.places))
            cut_off = found.where(~transactions.seen_whole(found))
            if gap or not cut_off:
                whole = found.where(transactions.seen_whole(found))
                incomplete = commits.where(~np.isin(commits.places, whole.places))
                return Rereading(Pass(rows, transactions, transactions.to_deliver(whole)), incomplete, gap)
            rows.close()
            first_scn = _log_of_starts(miner, read, cut_off.slots, first_scn)
        except RedoGapError as error:
            if error.last_scn >= commits.scn.min():
                raise
            gap, first_scn = error, max(error.last_scn + 1, min(floor_scn, int(commits.scn.min())))


def scan_slots(miner: Miner, read: Read, after_scn: int, end_scn: int, slots: set[int]) -> Transactions:
    """Mine some slots only to learn what happened in them."""
    rows, transactions = read(miner(after_scn, end_scn, sorted(slots)))
    rows.close()
    return transactions


def _log_of_starts(miner: Miner, read: Read, slots: set[int], scn: int) -> int:
    """Go back log by log from an SCN at which these slots are in use, to one from before all those uses began."""
    while slots:
        scn, end_scn = miner.log_start_before(scn), scn - 1
        slots = slots - scan_slots(miner, read, scn - 1, end_scn, slots).used_slots
    return scn
