"""A transaction's identity and outcome, which decide who sees its rows and who waits for its locks."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from redoline_sandbox.oracle.errors import OracleError

UNCOMMITTED = 2**64
LATEST = UNCOMMITTED - 1


class Xid(NamedTuple):
    """A transaction's id."""

    undo_segment: int
    slot: int
    sequence: int

    def raw(self) -> bytes:
        return b"".join(part.to_bytes(size, "little") for part, size in zip(self, (2, 2, 4), strict=True))


@dataclass(eq=False, slots=True)
class TransactionStatus:
    """What row versions and locks need to know about a transaction: whether it has ended, and when it committed."""

    xid: Xid
    _: KW_ONLY
    session_id: int = 0
    commit_scn: int = UNCOMMITTED
    open: bool = True
    prepared_scn: int = UNCOMMITTED
    """The SCN at which it was prepared as a part of a distributed transaction."""

    @property
    def is_in_doubt(self) -> bool:
        return self.open and self.prepared_scn != UNCOMMITTED

    @property
    def local_id(self) -> str:
        return ".".join(map(str, self.xid))

    def require_decided(self, scn: int = LATEST) -> None:
        """Refuse to read an in-doubt transaction's rows, as it may have committed elsewhere since it was prepared."""
        if self.open and self.prepared_scn <= scn:
            raise OracleError(1591, f"lock held by in-doubt distributed transaction {self.local_id}")


class RowLockedError(Exception):
    """The statement must wait for `holder` to end, and then start again."""

    def __init__(self, holder: TransactionStatus, *, wait: bool = True) -> None:
        self.holder, self.wait = holder, wait
