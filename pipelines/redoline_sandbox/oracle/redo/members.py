"""The status of each member of an online log, as V$LOGFILE shows it."""

import random

from redoline_sandbox.oracle.redo.logs import MEMBERS, Log

STATUSES = (None, "STALE", "INVALID")
_FAULT_RATE = 0.1


class MemberStatuses:
    """The V$LOGFILE statuses of each log's members, which last until its group is written again."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._chosen: dict[Log, dict[str, str | None]] = {}

    def of(self, log: Log) -> dict[str, str | None]:
        """Return each member's status. The seed spoils at most one, as Oracle stops when it can write to none."""
        if log in self._chosen:
            return self._chosen[log]
        chance = random.Random(f"members {self._seed} {log.thread} {log.sequence}")
        statuses: dict[str, str | None] = dict.fromkeys(MEMBERS)
        if chance.random() < _FAULT_RATE:
            statuses[chance.choice(MEMBERS)] = chance.choice(STATUSES[1:])
        return statuses

    def set(self, log: Log, *statuses: str | None) -> None:
        self._chosen[log] = dict(zip(MEMBERS, statuses, strict=True))

    def note_crash(self, log: Log) -> None:
        """The log that was being written is suspect in every member, although recovery finds it whole."""
        self.set(log, *(status or "STALE" for status in self.of(log).values()))
