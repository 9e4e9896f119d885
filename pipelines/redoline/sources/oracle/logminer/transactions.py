"""Follows transactions through one LogMiner pass: which began, which committed, and which are left open."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from redoline.core.changes import Ints, Mask, Operation
from redoline.core.commits import Commits, slot_order
from redoline.core.mined import UNKNOWN_SEQUENCE

CONTROLS = (Operation.START, Operation.COMMIT, Operation.ROLLBACK)
_ENDS = (Operation.COMMIT, Operation.ROLLBACK)
_MADE_UP_SEQUENCES = 2**31
_EVENT = np.dtype([(name, np.int64) for name in ("serial", "scn", "operation", "transaction", "host_time")])


def belongs_to_a_transaction(transactions: Ints) -> Mask:
    """Tell which ids name a slot. Those of all zeros or all ones do not."""
    return np.asarray(transactions > 0)


def is_made_up(transaction: int) -> bool:
    """Tell whether the id's sequence stands in for one that LogMiner did not give."""
    return bool(transaction & _MADE_UP_SEQUENCES)


def events_of(batch: pa.RecordBatch, serials: Ints, transactions: Ints, is_control: Mask) -> np.ndarray:
    """Keep what `Transactions` needs of a batch: starts, ends, and the first change of each transaction."""
    is_known, is_undo = belongs_to_a_transaction(transactions), batch["undo"].to_numpy() != 0
    changes = np.flatnonzero(is_known & ~is_control & ~(is_undo & _lacks_sequence(transactions)))
    first_changes = changes[np.unique(transactions[changes], return_index=True)[1]]
    rows = np.r_[np.flatnonzero(is_known & is_control), first_changes]
    events = np.empty(len(rows), _EVENT)
    events["serial"], events["transaction"] = serials[rows], transactions[rows]
    for name in ("scn", "operation", "host_time"):
        events[name] = batch[name].take(rows).cast(pa.int64()).fill_null(0).to_numpy()
    return events


class Transactions:
    """The starts, ends and first changes that one pass saw, ordered by undo slot."""

    def __init__(self, events: list[np.ndarray], skipped: list[Ints]) -> None:
        self._skipped = np.concatenate(skipped) if skipped else np.empty(0, np.int64)
        found = np.concatenate(events) if events else np.empty(0, _EVENT)
        self._events = _with_sequences(_in_order_of_each_slot(found))
        self._starts = self._of(Operation.START)

    def commits(self, after_scn: int) -> Commits:
        rows = self._of(Operation.COMMIT)
        rows = rows[rows["scn"] > after_scn]
        rows = rows[np.unique(rows["transaction"], return_index=True)[1]]
        return Commits(rows["transaction"].copy(), rows["scn"].copy(), rows["host_time"].copy())

    def began_here(self, transactions: Ints) -> Mask:
        """Tell which transactions have their START row in this pass."""
        return np.isin(transactions, self._starts["transaction"])

    def seen_whole(self, commits: Commits) -> Mask:
        """Tell which transactions began within this pass: it shows their START, or an earlier use of their slot."""
        controls = self._of(*CONTROLS)
        follows_another = np.diff(controls["transaction"] >> 32, prepend=-1) == 0
        whole = controls[follows_another & (controls["operation"] == Operation.COMMIT)]
        return np.isin(commits.places, slot_order(whole["transaction"], whole["scn"]))

    @property
    def used_slots(self) -> set[int]:
        """The slots in which a transaction began or ended."""
        return set((self._of(*CONTROLS)["transaction"] >> 32).tolist())

    def within(self, low_scn: int, high_scn: int, after_scn: int) -> Commits:
        """Return the commits after an SCN whose transactions lie strictly between `low_scn` and `high_scn`."""
        commits, starts = self.commits(after_scn), self._starts[self._starts["scn"] > low_scn]
        is_within = np.isin(commits.transaction, starts["transaction"]) & (commits.scn < high_scn)
        # Transactions that share a commit SCN are netted as one, so none of them may be delivered alone.
        return commits.where(~np.isin(commits.scn, commits.scn[~is_within]))

    def changing_rows(self, among: Collection[int]) -> set[int]:
        """Return those of these transactions that have a row of our tables here. The others may have one elsewhere."""
        changes = self._events["transaction"][~np.isin(self._events["operation"], CONTROLS)]
        ids = np.fromiter(among, np.int64)
        unsure_slots = changes[changes & _MADE_UP_SEQUENCES != 0] >> 32
        return set(ids[np.isin(ids, changes) | np.isin(ids >> 32, unsure_slots)].tolist())

    def to_deliver(self, commits: Commits) -> Commits:
        """Leave out the transactions that `skip_users` or the marker table exclude."""
        return commits.where(~np.isin(commits.transaction, self._skipped))

    def identify(self, rows: pa.RecordBatch) -> Ints:
        """Return each row's transaction. One that lacks its sequence is of the transaction that was using its slot."""
        transactions: Ints = rows["transaction"].to_numpy()
        unknown = np.flatnonzero(_lacks_sequence(transactions))
        if not len(unknown) or not len(controls := self._of(*CONTROLS)):
            return transactions
        ids, serials, scns = transactions[unknown], rows["serial"].to_numpy()[unknown], rows["scn"].to_numpy()[unknown]
        places = np.searchsorted(slot_order(controls["transaction"], controls["serial"]), slot_order(ids, serials))

        def is_end(at: np.ndarray) -> Mask:
            found = controls[at.clip(0, len(controls) - 1)]
            is_in_slot = (at >= 0) & (at < len(controls)) & (found["transaction"] >> 32 == ids >> 32)
            return np.asarray(is_in_slot & (found["operation"] != Operation.START))

        # Rows that share an SCN come in no certain order, so an undo row can follow its transaction's end.
        places = places - (is_end(places - 1) & (controls["scn"][places - 1] == scns))
        identified = transactions.copy()
        identified[unknown[is_end(places)]] = controls["transaction"][places[is_end(places)]]
        return identified

    def left_open(self, open_before: dict[int, int], earliest_scn: int) -> dict[int, int]:
        """Return the open transactions and their start SCNs; `earliest_scn` stands in for a start never seen."""
        slots = self._events["transaction"] >> 32
        latest = self._events[np.diff(slots, append=-1) != 0]
        used_slots = set((latest["transaction"] >> 32).tolist())
        unfinished = latest["transaction"][~np.isin(latest["operation"], _ENDS)]
        starts = self._starts[np.isin(self._starts["transaction"], unfinished)]
        known = open_before | dict(zip(starts["transaction"].tolist(), starts["scn"].tolist(), strict=True))
        untouched = {xid: scn for xid, scn in open_before.items() if xid >> 32 not in used_slots}
        return untouched | {xid: known.get(xid, earliest_scn) for xid in unfinished.tolist()}

    def _of(self, *operations: Operation) -> np.ndarray:
        return np.asarray(self._events[np.isin(self._events["operation"], operations)])


def _in_order_of_each_slot(events: np.ndarray) -> np.ndarray:
    """A slot's next transaction can begin at the SCN at which its last one ended, and then be shown first."""
    events = events[np.lexsort((events["serial"], events["transaction"] >> 32))]
    slots, ids, scns = events["transaction"] >> 32, events["transaction"], events["scn"]
    shares_its_scn = (np.diff(slots) == 0) & (np.diff(scns) == 0) & (np.diff(ids) != 0)
    if not (shares_its_scn & (events["operation"][1:] == Operation.COMMIT)).any():
        return events
    starts = np.sort(events[events["operation"] == Operation.START], order="transaction")
    if not len(starts):
        return events
    own = starts[np.searchsorted(starts["transaction"], ids).clip(max=len(starts) - 1)]
    has_just_begun = (own["transaction"] == ids) & (own["scn"] == scns)
    ordered = events[np.lexsort((has_just_begun, scns, slots))]
    ordered["serial"] = events["serial"]
    return ordered


def _with_sequences(events: np.ndarray) -> np.ndarray:
    """Give the events that lack their sequence an id. The events are in the order of each slot's history."""
    ids, operations = events["transaction"], events["operation"]
    if not (is_unknown := _lacks_sequence(ids)).any():
        return events
    # A slot serves one transaction at a time, so all but a start belongs to what precedes it, unless that has ended.
    has_previous = (np.diff(ids >> 32, prepend=-1) == 0) & ~np.isin(np.roll(operations, 1), _ENDS)
    continues = is_unknown & has_previous & (operations != Operation.START)
    # Any other event gets a sequence that is made from its SCN, and so is the same in every pass.
    is_new = is_unknown & ~continues
    ids[is_new] = ids[is_new] >> 32 << 32 | _MADE_UP_SEQUENCES + events["scn"][is_new] % (_MADE_UP_SEQUENCES - 1)
    ids[:] = ids[np.maximum.accumulate(np.arange(len(ids)) * ~continues)]
    return events


def _lacks_sequence(transactions: Ints) -> Mask:
    return np.asarray(transactions & UNKNOWN_SEQUENCE == UNKNOWN_SEQUENCE)
