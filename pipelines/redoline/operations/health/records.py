"""What is remembered of a pipeline's health. Each record is written under the lock that has its key as its name."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from redoline.core.table import Frozen
from redoline.core.tally import Tally
from redoline.state.store import State

HEALTH, HALT, REPORTED, ANNOUNCED, PRUNED = "health", "halt", "reported", "announced", "pruned"
# The subject of the alerts that are about the database as a whole.
SOURCE = "Oracle"
Level = Literal["ok", "warn", "fail", "unknown"]


class Reading(Frozen):
    """One check's result."""

    level: Level = "ok"
    problem: str | None = None
    figures: dict[str, int | float] = Field(default_factory=dict)

    @classmethod
    def of(cls, value: float, warn: float, fail: float, problem: str, **figures: float) -> "Reading":
        """Judge a value that is worse the higher it is."""
        level: Level = "fail" if value > fail else "warn" if value > warn else "ok"
        rounded = {name: round(it, 2) for name, it in figures.items()}
        return cls(level=level, problem=None if level == "ok" else problem, figures=rounded)

    @classmethod
    def unknown(cls, why: object) -> "Reading":
        return cls(level="unknown", problem=f"This check could not be evaluated. {why}")


class NeededLog(Frozen):
    thread: int
    sequence: int


class NeededRedo(Frozen):
    """Oracle must keep these logs, and all later ones."""

    scn: int
    # One for each thread, or none if some are lost already.
    logs: tuple[NeededLog, ...]
    seen_at: datetime


class Health(Frozen):
    """What the latest pass saw."""

    checked_at: datetime | None = None
    oracle_checked_at: datetime | None = None
    # By check.
    source: dict[str, Reading] = Field(default_factory=dict)
    # By route id, and then by check.
    tables: dict[str, dict[str, Reading]] = Field(default_factory=dict)
    needed_redo: NeededRedo | None = None


class Halt(Frozen):
    """Why replication last stopped as a whole. It stands until a writer takes a step. Whoever writes last wins."""

    problem: str | None = None
    at: float = 0
    # The last step before it. Unlike the times' order, that holds if the clock is set back.
    after_step: float | None = None


class Report(Frozen):
    load_id: str
    scn: int
    totals: Tally
    # When the table was last said to be fresh.
    at: float


class Reported(Frozen):
    """Where each table stood when its figures were last reported, by route id."""

    tables: dict[str, Report] = Field(default_factory=dict)


class Alert(Frozen):
    subject: str
    check: str
    level: Level
    problem: str | None = None


class Announced(Frozen):
    """The troubles that the webhook has been told of."""

    alerts: tuple[Alert, ...] = ()


class Pruned(Frozen):
    at: float = 0


def last_health(state: State) -> Health:
    return state.record(Health, HEALTH)


def standing_halt(state: State) -> str | None:
    halt, stepped_at = state.record(Halt, HALT), state.last_step().stepped_at
    stands = halt.at > stepped_at if halt.after_step is None else halt.after_step == stepped_at
    return halt.problem if stands else None
