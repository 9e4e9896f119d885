"""How far a table has followed the redo."""

from redoline.model.table import Frozen


class Position(Frozen):
    """Every transaction that committed at or below `scn` has been delivered."""

    scn: int
    # The transactions that were open at `scn`, by `mined.transaction_id`, and the SCN at which each began.
    open: dict[int, int]
    # Where the next pass starts to read. It is below `scn` only in a first position, whose list of open transactions
    # was taken somewhere between the two.
    read_after: int
    # A start in the past cannot know what was open then. Up to this SCN, a commit may be of one that `open` lacks.
    blind_until: int = 0


class DatabaseIdentity(Frozen):
    """SCNs mean nothing in another database, or in another incarnation of this one."""

    dbid: int
    incarnation: int
    pdb: str | None

    def __str__(self) -> str:
        return f"DBID {self.dbid}, incarnation {self.incarnation}" + (f", PDB {self.pdb}" if self.pdb else "")
