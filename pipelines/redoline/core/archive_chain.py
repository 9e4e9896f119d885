"""A cursor's place in the archive."""

from redoline.core.table import Frozen


class Chain(Frozen):
    """A run of a table's changes, all in one layout, that the archive has without a break."""

    id: str
    ddl_scn: int
    # The SCN at which its latest file ends.
    last_scn: int
