"""The stored records of a pipeline's health. Each is written under a lock that has the same name as its key."""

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
        """Compare a value with its warning and failure thresholds. Higher is worse."""
        level: Level = "fail" if value > fail else "warn" if value > warn else "ok"
        rounded = {name: round(it, 2) for name, it in figures.items()}
        return cls(level=level, problem=None if level == "ok" else problem, figures=rounded)

    @classmethod
    def unknown(cls, why: object) -> "Reading":
        return cls(level="unknown", problem=f"This check could not be evaluated. {why}")


class NeededLog(Frozen):
    """The oldest log that is still needed from one redo thread."""

    thread: int
    sequence: int


class NeededRedo(Frozen):
    """The oldest redo that a table still needs. Oracle must keep these logs and all later ones."""

    scn: int
    # One for each thread, or none if some are lost already.
    logs: tuple[NeededLog, ...]
    seen_at: datetime


class Health(Frozen):
    """The results of the latest round of health checks."""

    checked_at: datetime | None = None
    oracle_checked_at: datetime | None = None
    # By check.
    source: dict[str, Reading] = Field(default_factory=dict)
    # By route id, and then by check.
    tables: dict[str, dict[str, Reading]] = Field(default_factory=dict)
    needed_redo: NeededRedo | None = None


class Halt(Frozen):
    """Why the whole pipeline last stopped. It applies until a writer takes a step, and is saved without a lock."""

    problem: str | None = None
    at: float = 0
    # The time of the last step before the halt. Testing it for equality works even if the clock is set back.
    after_step: float | None = None


class Report(Frozen):
    """A table's position and totals when its figures were last reported to Dagster."""

    load_id: str
    scn: int
    totals: Tally
    # When the table was last said to be fresh.
    at: float


class Reported(Frozen):
    """The last report of each table, by route id."""

    tables: dict[str, Report] = Field(default_factory=dict)


class Alert(Frozen):
    """The state of one check of one subject, as the webhook is told of it."""

    subject: str
    check: str
    level: Level
    problem: str | None = None


class Announced(Frozen):
    """The open alerts that have been sent to the webhook."""

    alerts: tuple[Alert, ...] = ()


class Pruned(Frozen):
    """When Dagster's old runs and events were last pruned."""

    at: float = 0


def last_health(state: State) -> Health:
    return state.record(Health, HEALTH)


def standing_halt(state: State) -> str | None:
    halt, stepped_at = state.record(Halt, HALT), state.last_step().stepped_at
    stands = halt.at > stepped_at if halt.after_step is None else halt.after_step == stepped_at
    return halt.problem if stands else None
