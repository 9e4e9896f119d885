"""Counters of the changes applied to a table, and of the time that they took."""

from datetime import datetime

from redoline.core.table import Frozen


class Tally(Frozen):
    """A table's counters, for one flush or summed over many."""

    inserts: int = 0
    updates: int = 0
    deletes: int = 0
    # The updates that changed the key.
    key_changes: int = 0
    ddls: int = 0
    # How often the table has recovered automatically, by each method.
    heals_by_lookup: int = 0
    heals_by_replay: int = 0
    heals_by_repair: int = 0
    # The changes' size in memory, which is about the size of their values in the redo.
    bytes: int = 0
    # A window's whole mining and decoding time is added to every table that had changes in it.
    mine_seconds: float = 0
    decode_seconds: float = 0
    write_seconds: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: round(value + getattr(other, name), 4) for name, value in self})

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(**{name: round(value - getattr(other, name), 4) for name, value in self})

    @property
    def changes(self) -> int:
        return self.inserts + self.updates + self.deletes

    @property
    def heals(self) -> dict[str, int]:
        return {"lookup": self.heals_by_lookup, "replay": self.heals_by_replay, "repair": self.heals_by_repair}


class FlushReport(Frozen):
    """The changes that committed between two SCNs, both included, and were acknowledged together."""

    first_scn: int
    last_scn: int
    acknowledged_at: datetime
    # The time from the earliest commit to the acknowledgement. Redo dates commits to the second, by Oracle's clock.
    lag_seconds: float
    tally: Tally
