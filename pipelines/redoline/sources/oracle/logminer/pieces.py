"""Checks that the pieces of large values are not all that a transaction shows of its change to a table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from redoline.core.changes import Mask
from redoline.sources.oracle.logminer.loose import PIECE

_OWNER = ["table", "transaction", "commit_scn"]


class Pieces:
    """A piece does not say whose it is, so it can be ignored only beside a row that does."""

    def __init__(self) -> None:
        self._owners: list[pa.Table] = []

    def take_out(self, rows: pa.RecordBatch, is_loose: Mask) -> pa.RecordBatch:
        """Note which transactions these rows are of, and return those that are no pieces."""
        is_piece = is_loose & (rows["operation"].to_numpy() == PIECE)
        owners = rows.select(_OWNER).append_column("is_piece", pa.array(is_piece)).filter(is_loose)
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
