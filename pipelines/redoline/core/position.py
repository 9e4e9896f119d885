"""How far a table has followed the redo."""

from collections.abc import Sequence

from pydantic import Field

from redoline.core.owner import SourceDatabase
from redoline.core.table import Frozen


class Position(Frozen):
    """A checkpoint in the redo: every transaction that committed at or below `scn` has been delivered."""

    scn: int
    # The transactions that were open at `scn`, by `mined.transaction_id`, and the SCN at which each began.
    open: dict[int, int]
    # The open transactions that are known to change a table being mined.
    changing: frozenset[int] = frozenset()
    # For some open transactions, an SCN at which Oracle's locks showed that they had not changed any table being mined,
    # apart from their `locked_tables`.
    unchanged_at: dict[int, int] = Field(default_factory=dict)
    # The object ids of the tables being mined that a transaction had locked by then. It is also in `changing`.
    locked_tables: dict[int, frozenset[int]] = Field(default_factory=dict)
    # Where the next pass starts to read. It is below `scn` only in a table's first position, because Oracle listed the
    # open transactions at some moment between the two SCNs.
    read_after: int
    # Set on a standby, which lists no open transactions. `open` may then lack one, or give its start as 0.
    is_blind: bool = False
    # The latest commit that was left out, because its transaction began in redo that a repair has given up.
    left_out_scn: int = 0


def shared_start(positions: Sequence[Position]) -> Position:
    """Return the position from which one pass serves tables at all of these."""
    first = min(positions, key=lambda position: position.scn)
    # A look at the locks covered only the tables of its own pass, so every position must have had one.
    known_to_all = (xid for xid in first.unchanged_at if all(xid in it.unchanged_at for it in positions))
    unchanged_at = {xid: min(it.unchanged_at[xid] for it in positions) for xid in known_to_all}
    locked = {xid: frozenset().union(*(it.locked_tables.get(xid, ()) for it in positions)) for xid in unchanged_at}
    locked = {xid: tables for xid, tables in locked.items() if tables}
    return first.but(changing=first.changing.union(locked), unchanged_at=unchanged_at, locked_tables=locked)


class DatabaseIdentity(Frozen):
    """Identifies the database and incarnation that a position belongs to. Its SCNs mean nothing in any other."""

    dbid: int
    incarnation: int
    pdb: str | None
    # A PDB can be flashed back or cloned anew while all else stays the same.
    pdb_incarnation: int | None

    @property
    def source_database(self) -> SourceDatabase:
        return SourceDatabase(dbid=self.dbid, container=self.pdb)

    def __str__(self) -> str:
        return f"DBID {self.dbid}, incarnation {self.incarnation}" + (
            f", PDB {self.pdb} of SCN {self.pdb_incarnation}" if self.pdb else ""
        )
