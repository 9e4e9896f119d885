"""ROWIDs as LogMiner shows them."""

import pyarrow as pa
import pyarrow.compute as pc

ROWID_LENGTH = 18
# The file, block and row of a ROWID that LogMiner does not know.
_NO_ADDRESS = "A" * 12


def are_real(rowids: pa.Array) -> pa.Array:
    """Tell which ROWIDs are the address of a row, and not LogMiner's placeholder."""
    is_whole = pc.equal(pc.binary_length(rowids), ROWID_LENGTH)
    return pc.and_(is_whole, pc.invert(pc.ends_with(rowids, _NO_ADDRESS))).fill_null(False)
