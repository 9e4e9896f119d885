"""Looks rows up in Oracle by key: as of an SCN or, once its undo no longer reaches that far, as they are now."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.changes import Ints
from redoline.core.errors import TableError
from redoline.core.unfit import FIX_THE_KEY, shown_key
from redoline.core.values import as_text, filler, typed
from redoline.enrichment.grouping import as_one_text
from redoline.enrichment.projection import Projection
from redoline.sources.row_lookup import CannotLookBackError, RowLookup


class Lookup:
    """Re-selects one table's rows from Oracle by key."""

    def __init__(self, source: RowLookup, projection: Projection) -> None:
        self._source, self._projection, self._table = source, projection, projection.target.in_oracle
        self._key = [as_text(projection.read[it.name]) for it in projection.target.identity]
        self._too_old = 0
        # Rows from this lookup must get a higher version than those that an earlier attempt wrote.
        self.revision = source.current_scn()
        # Set if the undo was gone and rows were read in their current state. No such read is later than this SCN.
        self.read_scn: int | None = None
        # The SCN at which the last yielded rows were read in their current state, or None after a flashback query.
        self.read_scn_of_latest: int | None = None

    def looks_back_to(self, scn: int) -> bool:
        return scn > self._too_old

    def rows(self, keys: pa.RecordBatch, scn: int, *, or_now: bool) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        """Yield the rows that pass the filter, once each, converted for the target and with their indexes in `keys`."""
        is_found = np.zeros(len(keys), np.bool_)
        if self.looks_back_to(scn):
            try:
                self.read_scn_of_latest = None
                yield from self._select(keys, scn, is_found)
                return
            except CannotLookBackError:
                self._too_old = scn
        if or_now:
            self.read_scn_of_latest = self._source.current_scn()
            yield from self._select(keys, None, is_found)
            self.read_scn = self._source.current_scn()

    def require_whole(self, keys: pa.RecordBatch) -> None:
        if nulls := [name for name in keys.schema.names if keys[name].null_count]:
            raise not_a_key(self._table.name, f"a row has NULL in {nulls[0]}")

    def _select(
        self, keys: pa.RecordBatch, scn: int | None, is_found: np.ndarray
    ) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        projection, wanted = self._projection, np.flatnonzero(~is_found)
        spelled = as_one_text(keys)
        dropped = [it for it in projection.read.values() if it.name_today == ""]
        columns = tuple(it for it in projection.read.values() if it not in dropped)
        selection = replace(projection.selection, scn=scn, columns=columns)
        for fetched in self._source.by_key(selection, self._key, keys.take(wanted)):
            rows = projection.fetched(fetched)
            for column in dropped:  # Oracle has dropped these, but the target has not reached that DDL yet
                rows = rows.append_column(column.name, filler(column, len(rows)))
            its_keys = pa.record_batch({it.name: typed(self._table, it, rows[it.name]) for it in self._key})
            places = pc.index_in(as_one_text(its_keys), spelled).fill_null(-1).to_numpy()
            is_new = np.zeros(len(rows), np.bool_)
            is_new[np.unique(places, return_index=True)[1]] = True
            is_new &= ~is_found[places]
            if not projection.target.is_key_enforced and (repeated := ~is_new & (places >= 0)).any():
                shown = shown_key(projection.shown_key(its_keys.select), int(repeated.argmax()))
                raise not_a_key(self._table.name, f"two rows have {shown or 'the same key'}")
            is_new &= places >= 0
            is_found[places[is_new]] = True
            yield places[is_new], projection.shaped(rows.filter(is_new), projection.target.stored.column_names)


def not_a_key(table: object, evidence: str) -> TableError:
    return TableError(f"{table}: `key` does not identify its rows: {evidence}.", remedy=FIX_THE_KEY)
