"""Checks that the pieces of large values are not all that a transaction shows of its change to a table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from redoline.core.changes import Mask
from redoline.sources.oracle.logminer.reselection import PIECE

_OWNER = ["table", "transaction", "commit_scn"]


class Pieces:
    """Finds transactions that wrote pieces of a large value, but never named the row that the pieces belong to."""

    def __init__(self) -> None:
        self._owners: list[pa.Table] = []

    def take_out(self, rows: pa.RecordBatch, is_reselected: Mask) -> pa.RecordBatch:
        """Note which transactions these rows belong to, and return the rows that are not pieces."""
        is_piece = is_reselected & (rows["operation"].to_numpy() == PIECE)
        owners = rows.select(_OWNER).append_column("is_piece", pa.array(is_piece)).filter(is_reselected)
        self._owners.append(_by_owner(pa.table(owners)))
        return rows.filter(~is_piece) if np.any(is_piece) else rows

    def without_a_row(self) -> Iterator[tuple[int, int]]:
        """Yield each table that has had only pieces from some transaction, and the latest such commit SCN."""
        if self._owners:
            owners = _by_owner(pa.concat_tables(self._owners))
            latest = owners.filter(owners["is_piece"]).group_by("table").aggregate([("commit_scn", "max")])
            yield from zip(latest["table"].to_pylist(), latest["commit_scn_max"].to_pylist(), strict=True)


def _by_owner(rows: pa.Table) -> pa.Table:
    grouped = rows.group_by(_OWNER, use_threads=False).aggregate([("is_piece", "all")])
    return grouped.rename_columns({"is_piece_all": "is_piece"})
