"""Finds the keys of changes whose redo gives only a ROWID, from the rows there before and after the commit."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.rowids import are_real
from redoline.core.table import ROWID
from redoline.core.values import typed
from redoline.enrichment.projection import Projection
from redoline.enrichment.refresh import key_as_text, with_keys
from redoline.sources.row_lookup import CannotLookBackError, RowLookup

# Each commit costs two queries. With more commits than this in a window, a repair is cheaper.
_MOST_COMMITS = 1000


def touches_by_rowid(source: RowLookup, projection: Projection, events: pa.RecordBatch) -> list[pa.RecordBatch] | None:
    """Return these changes with their keys, as `refresh.touched` does, or None if any key cannot be found."""
    commit_scns = events["commit_scn"].to_numpy()
    if are_real(events["rowid"]).false_count or len(np.unique(commit_scns)) > _MOST_COMMITS:
        return None
    touches = []
    try:
        for scn in np.unique(commit_scns).tolist():
            its = events.filter(commit_scns == scn)
            found = [it for as_of in (scn - 1, scn) for it in _touches_at(source, projection, its, as_of)]
            # A ROWID with no row either before or after the commit may address a piece of a chained row.
            rowids = pa.chunked_array([it["rowid"] for it in found], pa.string())
            if pc.is_in(its["rowid"], rowids).false_count:
                return None
            touches += found
    except CannotLookBackError:
        return None
    return touches


def _touches_at(source: RowLookup, projection: Projection, events: pa.RecordBatch, scn: int) -> list[pa.RecordBatch]:
    table, key = projection.target.in_oracle, key_as_text(projection)
    # A row that the filter leaves out now may have been copied before, so no filter applies.
    selection = replace(projection.selection, columns=(*key, ROWID), conditions=(), scn=scn)
    touches = []
    for rows in source.by_rowid(selection, events["rowid"].unique()):
        its_events = events.take(pc.index_in(rows[ROWID.name], events["rowid"]))
        touches.append(with_keys(projection, its_events, [typed(table, it, rows[it.name]) for it in key]))
    return touches
