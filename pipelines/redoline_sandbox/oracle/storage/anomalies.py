"""Rare things that real Oracle was seen, or is suspected, to do to a transaction's redo."""

import random
from collections.abc import Collection
from enum import StrEnum

DEFAULT_ANOMALY_RATE = 0.005


class Anomaly(StrEnum):
    """A rare irregularity in a transaction's redo."""

    # Its commit reaches the log only after LAST_REDO_CHANGE# has passed it.
    LATE_COMMIT = "late commit"
    # V$TRANSACTION.START_SCN lies above its first change.
    HIGH_START_SCN = "high start scn"
    # Its COMMIT row has the sequence FFFFFFFF.
    UNKNOWN_COMMIT_SEQUENCE = "unknown commit sequence"
    # An undo row comes before the change that it undoes.
    EARLY_UNDO = "early undo"
    # An undo row matches no change.
    STRAY_UNDO = "stray undo"
    # Its first row change has no SQL_REDO.
    EMPTY_SQL = "empty sql"
    # Its numbers are not in quotes.
    BARE_NUMBERS = "bare numbers"
    # Its changes to a table with a JSON, VECTOR or BOOLEAN column have the placeholder ROWID.
    PLACEHOLDER_ROWID = "placeholder rowid"
    # Its short extended strings stand in the insert itself, and their quotes are not doubled.
    UNDOUBLED_QUOTES = "undoubled quotes"
    # It is a branch of a distributed transaction.
    DISTRIBUTED = "distributed"


class AnomalyDraw:
    """Chooses each transaction's anomalies from the seed, unless a test has chosen them."""

    def __init__(self, seed: int, rate: float) -> None:
        self._random, self._rate = random.Random(f"anomalies {seed}"), rate
        self.forced: Collection[Anomaly] | None = None

    def next(self) -> frozenset[Anomaly]:
        drawn = frozenset(each for each in Anomaly if self._random.random() < self._rate)
        return drawn if self.forced is None else frozenset(self.forced)
