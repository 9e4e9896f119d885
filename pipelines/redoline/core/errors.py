"""Every failure that Redoline expects, each with its cause and its remedy."""

from typing import Literal, Self

# What a table lacks: logs that are gone, changes that Oracle did not log, or rows that came or went without any redo.
Loss = Literal["redo", "logging", "rows"]


class RedolineError(Exception):
    """Stops the command or run. Cursors stay where they are."""

    def __init__(self, cause: str, *, remedy: str) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.cause = cause
        self.remedy = remedy


class ConfigError(RedolineError):
    """The config cannot be used as written."""


class ConfigChangedError(RedolineError):
    """The config was edited in a way that only a new process can follow."""


class TransientError(RedolineError):
    """The same work may well succeed a moment later."""


class TableError(RedolineError):
    """Pauses one table, while the others keep flowing."""

    # Set if the table lacks changes that no further try would meet, so that only a reload or a repair ends the pause.
    is_permanent = False

    def permanent(self) -> Self:
        self.is_permanent = True
        return self


class IncompleteRedoError(TableError):
    """A change's redo lacks a value that was asked for."""


class UnreadableRedoError(TableError):
    """A change's redo cannot be applied as it is, so its row must be looked up in Oracle."""

    # The commit SCNs of all such changes in the window, if they are known.
    commit_scns: frozenset[int] = frozenset()
    # Ranges (after, until] of SCNs that hold all of those commits, and none of the table's readable ones.
    commit_ranges: tuple[tuple[int, int], ...] = ()


class MisfitRedoError(UnreadableRedoError):
    """A change's text does not fit the table's layout, which DDL may explain."""


class UnknownDdlError(TableError):
    """DDL has been run on the table that the writer has not looked into yet."""

    def __init__(self, table: object) -> None:
        super().__init__(f"{table}: DDL has changed it.", remedy="Run again.")


class ReloadNeededError(TableError):
    """Only reading the table again can make its copy right. That begins without being asked for, if it may."""

    def __init__(self, cause: str, *, first: str = "") -> None:
        """`first` is what must be done before a reload can succeed."""
        reload = "`redoline reload` for this table, unless its reload has begun by itself."
        super().__init__(cause, remedy=f"{first} Then run {reload}" if first else f"Run {reload}")


class LossError(TableError):
    """No redo can bring the table up to date, but a repair can."""

    def __init__(self, loss: Loss, cause: str, *, remedy: str) -> None:
        super().__init__(cause, remedy=remedy)
        self.loss = loss


class OracleError(RedolineError):
    """Oracle refused a call. `code` is as printed: ORA-01555, DPY-4011."""

    def __init__(self, code: str, cause: str, *, remedy: str) -> None:
        super().__init__(cause, remedy=remedy)
        self.code = code


class TransientOracleError(OracleError, TransientError):
    """Oracle refused a call that may succeed a moment later."""


class ClickHouseError(RedolineError):
    """ClickHouse refused a call. `code` is None if no reply came."""

    def __init__(self, code: int | None, cause: str, *, remedy: str) -> None:
        super().__init__(cause, remedy=remedy)
        self.code = code


class TransientClickHouseError(ClickHouseError, TransientError):
    """ClickHouse refused a call that may succeed a moment later."""


class BacklogError(TransientClickHouseError):
    """A table's merges or mutations are behind. It only takes time, so it is waited out for as long as it lasts."""


class LeaseLostError(RedolineError):
    """This process no longer holds its locks, and must not write."""

    def __init__(self) -> None:
        super().__init__(
            "This process has lost its session on PostgreSQL and so its locks: it was silent for longer than "
            "`lease_seconds`, or the connection broke. Another may have taken its place.",
            remedy="Run it again; the sensor does that by itself. If it recurs, connect without a transaction pooler.",
        )


class RedoGapError(RedolineError):
    """Redo that a table still needs is gone."""

    def __init__(self, first_scn: int, last_scn: int, thread: int | None = None) -> None:
        of_thread = f" of thread {thread}" if thread else ""
        super().__init__(
            f"Oracle no longer has the redo{of_thread} for SCN {first_scn} to {last_scn}.",
            remedy="Restore those archived logs with RMAN and run again, or run `redoline repair` or reload.",
        )
        self.first_scn, self.last_scn = first_scn, last_scn


class LoggingGapError(RedolineError):
    """The redo is there, but does not show every change."""

    def __init__(self, scn: int) -> None:
        super().__init__(
            f"At SCN {scn} supplemental logging had been turned off, so the redo does not show every change.",
            remedy="Run any SQL that `redoline check` prints, then `redoline repair` or `redoline reload`.",
        )
