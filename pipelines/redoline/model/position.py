"""How far a table has followed the redo."""

from typing import Self

from redoline.model.table import Frozen


class Position(Frozen):
    """Every transaction that committed at or below `scn` has been delivered."""

    scn: int
    # The transactions that were open at `scn`, by `mined.transaction_id`, and the SCN at which each began.
    open: dict[int, int]
    # Where the next pass starts to read. It is below `scn` only in a first position, whose list of open transactions
    # was taken somewhere between the two.
    read_after: int

    @classmethod
    def at(cls, scn: int, open_transactions: dict[int, int]) -> Self:
        return cls(scn=scn, open=open_transactions, read_after=scn)


class DatabaseIdentity(Frozen):
    """SCNs mean nothing in another database, or in another incarnation of this one."""

    dbid: int
    incarnation: int
    pdb: str | None

    def __str__(self) -> str:
        return f"DBID {self.dbid}, incarnation {self.incarnation}" + (f", PDB {self.pdb}" if self.pdb else "")
