"""The commits of a range of redo, whatever tables they changed."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from redoline.core.changes import Ints, Mask


@dataclass(frozen=True)
class Commits:
    """Committed transactions as parallel arrays, sorted by transaction id."""

    transaction: Ints
    scn: Ints
    host_time: Ints

    @classmethod
    def none(cls) -> "Commits":
        return cls(*np.empty((3, 0), np.int64))

    def __add__(self, other: "Commits") -> "Commits":
        both = Commits(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        return both.where(np.argsort(both.transaction)) if self else other

    def __len__(self) -> int:
        return len(self.transaction)

    def where(self, mask: Mask | Ints) -> "Commits":
        return Commits(self.transaction[mask], self.scn[mask], self.host_time[mask])

    @property
    def slots(self) -> set[int]:
        return set((self.transaction >> 32).tolist())

    @property
    def places(self) -> np.ndarray:
        """Each commit's slot and SCN. Unlike the transaction id, these are the same in every pass that shows it."""
        return slot_order(self.transaction, self.scn)

    def find(self, transactions: Ints) -> Ints:
        """Return each transaction's index here, or -1."""
        if not len(self):
            return np.full(len(transactions), -1)
        encoded = pa.array(transactions).dictionary_encode()  # a batch has far fewer transactions than rows
        distinct = encoded.dictionary.to_numpy()
        places = np.searchsorted(self.transaction, distinct).clip(max=len(self) - 1)
        return np.asarray(np.where(self.transaction[places] == distinct, places, -1)[encoded.indices.to_numpy()])


def slot_order(transactions: Ints, moments: Ints) -> np.ndarray:
    # NumPy orders complex numbers by their real part, then their imaginary part.
    return (transactions >> 32) + 1j * moments
