"""The life cycle of a table that follows the redo, as a state machine. docs/architecture.md has its diagram.

To add a state, add its class to `ActiveState` or `TableState`, and its cases to `transition`.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from redoline.core.errors import Loss, LossError, TableError
from redoline.core.table import Frozen


class Gap(Frozen):
    """Changes that a table has been moved past and will never get. A repair must make up for them."""

    # The first SCN of the redo that the table can still follow.
    floor_scn: int
    # The open transactions that began before `floor_scn`. When one of them ends, another repair is due.
    open_before_floor: frozenset[int]
    # A repair that begins at or after this SCN closes the gap. None once such a repair has ended.
    due_scn: int | None
    # Until that repair ends, the table is known to be complete only up to this time.
    complete_as_of: datetime | None = None


class Problem(Frozen):
    """A table's error in the form in which it is stored."""

    cause: str
    remedy: str

    @classmethod
    def of(cls, error: TableError) -> "Problem":
        return cls(cause=error.cause, remedy=error.remedy)

    @property
    def error(self) -> TableError:
        return TableError(self.cause, remedy=self.remedy)


class PauseReason(Problem):
    """Why a table is paused, and what can end the pause. By default, every new writer tries the table again."""

    # What the table lacks, if a repair can end the pause.
    loss: Loss | None = None
    # The table lacks changes that no further try would meet, so only a reload or a repair ends the pause.
    is_permanent: bool = False
    # The table cannot get past the redo at its position, so a reload cannot begin from that position.
    is_stuck: bool = False
    # A reload begins without being asked for.
    starts_reload: bool = False

    @property
    def error(self) -> TableError:
        return LossError(self.loss, self.cause, remedy=self.remedy) if self.loss else super().error


class _Active(Frozen):
    gap: Gap | None = None
    # Why the table's writes are being put off for the moment.
    slowed: str | None = None


class Loading(_Active):
    """The snapshot is being read into the stage, which takes the table's changes too."""

    name: Literal["loading"] = "loading"


class CatchingUp(_Active):
    """The snapshot is complete. The stage is swapped in once the changes have passed the snapshot's last read."""

    name: Literal["catching up"] = "catching up"


class Streaming(_Active):
    """The live table takes the changes."""

    name: Literal["streaming"] = "streaming"


class ApplyingDdl(_Active):
    """The live table has all the changes before a DDL statement, and takes no more until that is applied."""

    name: Literal["applying ddl"] = "applying ddl"


class Repairing(_Active):
    """The live table takes the changes, but may lack earlier ones until a repair has ended."""

    name: Literal["repairing"] = "repairing"


ActiveState = Annotated[Loading | CatchingUp | Streaming | ApplyingDdl | Repairing, Field(discriminator="name")]


class Paused(Frozen):
    """An error has stopped the table, which keeps its position."""

    name: Literal["paused"] = "paused"
    reason: PauseReason
    before: ActiveState


class Dropped(Frozen):
    """Oracle has dropped or renamed the table. Its copy is kept as it was."""

    name: Literal["dropped"] = "dropped"
    statement: str
    # Whether the copy lacks the last changes before that statement.
    lacks_changes: bool = False
    before: ActiveState


TableState = Annotated[ActiveState | Paused | Dropped, Field(discriminator="name")]


@dataclass(frozen=True)
class SnapshotRead:
    """Every piece of the load is in the stage."""


@dataclass(frozen=True)
class Published:
    """The load's table has been swapped in."""


@dataclass(frozen=True)
class Progressed:
    """Changes have been written, or a DDL statement has been applied or can be passed."""


@dataclass(frozen=True)
class DdlReached:
    """The table is about to be altered, emptied or partly repaired for a DDL statement."""


@dataclass(frozen=True)
class Slowed:
    """A write has failed for a reason that will pass."""

    cause: str


@dataclass(frozen=True)
class GapChanged:
    """A repair has become due, or has ended."""

    gap: Gap | None


@dataclass(frozen=True)
class GapSkipped:
    """A repair has moved the table past the changes that it lacks."""

    gap: Gap


@dataclass(frozen=True)
class Failed:
    """The table has met an error that it cannot heal."""

    reason: PauseReason


@dataclass(frozen=True)
class SourceDropped:
    """The table has reached the statement that dropped or renamed its source."""

    statement: str
    lacks_changes: bool = False


@dataclass(frozen=True)
class NameReused:
    """Another Oracle table has taken the name of a dropped one."""

    reason: PauseReason


Event = (
    SnapshotRead
    | Published
    | Progressed
    | DdlReached
    | Slowed
    | GapChanged
    | GapSkipped
    | Failed
    | SourceDropped
    | NameReused
)


def transition(state: TableState, event: Event) -> TableState:
    """Return the state that follows. An event that means nothing in a state leaves that state as it is."""
    match state, event:
        case Dropped(), NameReused(reason):
            return Paused(reason=reason, before=state.before)
        case Dropped(), _:
            return state
        case _, SourceDropped(statement, lacks_changes):
            return Dropped(statement=statement, lacks_changes=lacks_changes, before=active_part(state))
        case Paused(), Failed(reason) if not state.reason.is_permanent:
            is_stuck = reason.is_stuck or state.reason.is_stuck
            return Paused(reason=reason.but(is_stuck=is_stuck), before=state.before)
        case Paused(), Progressed() | DdlReached() if not state.reason.is_permanent:
            return _while_active(state.before, event)
        case Paused(), GapSkipped() if state.reason.loss:
            return _while_active(state.before, event)
        case Paused(), _:
            return Paused(reason=state.reason, before=_while_active(state.before, event))
        case _, Failed(reason):
            return Paused(reason=reason, before=active_part(state))
    return _while_active(active_part(state), event)


def _while_active(state: ActiveState, event: Event) -> ActiveState:
    match state, event:
        case Loading(), SnapshotRead():
            return CatchingUp(gap=state.gap, slowed=state.slowed)
        case (CatchingUp(), Published()) | (ApplyingDdl(), Progressed()):
            return _live(state.gap)
        case Streaming() | Repairing(), DdlReached():
            return ApplyingDdl(gap=state.gap)
        case Streaming() | Repairing(), GapChanged(gap) | GapSkipped(gap):
            return _live(gap, state.slowed)
        case _, GapChanged(gap) | GapSkipped(gap):
            return state.but(gap=gap)
        case _, Slowed(cause):
            return state.but(slowed=cause)
        case _, Progressed() if state.slowed:
            return state.but(slowed=None)
    return state


def active_part(state: TableState) -> ActiveState:
    """Return the state itself, or the one that the table was in when it stopped."""
    return state.before if isinstance(state, Paused | Dropped) else state


def _live(gap: Gap | None, slowed: str | None = None) -> Streaming | Repairing:
    return (Repairing if gap and gap.due_scn is not None else Streaming)(gap=gap, slowed=slowed)
