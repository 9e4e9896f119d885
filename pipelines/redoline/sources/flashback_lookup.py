"""Flashback queries as a `RowLookup`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from redoline.core.errors import OracleError
from redoline.core.table import ROWID, Column
from redoline.sources.oracle.selection import Selection, select_by_key
from redoline.sources.oracle.session import Session
from redoline.sources.row_lookup import CannotLookBackError

# A flashback query fails like this if row or LOB undo is gone, DDL has run since, or the SCN is too old.
_CANNOT_LOOK_BACK = ("ORA-01555", "ORA-22924", "ORA-01466", "ORA-08181")
# These errors mean that a ROWID does not belong to the table's current segments.
_INVALID_ROWID = ("ORA-01410", "ORA-10632", "ORA-08103")


@dataclass(frozen=True)
class FlashbackLookup:
    """Looks rows up in one session."""

    session: Session

    def current_scn(self) -> int:
        return self.session.current_scn()

    def by_key(self, selection: Selection, key: Sequence[Column], values: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        try:
            yield from select_by_key(self.session, selection, key, values)
        except OracleError as error:
            if selection.scn is not None and error.code in _CANNOT_LOOK_BACK:
                raise CannotLookBackError from None
            raise

    def by_rowid(self, selection: Selection, rowids: pa.Array) -> Iterator[pa.RecordBatch]:
        try:
            yield from self.by_key(selection, [ROWID], pa.record_batch({ROWID.name: rowids}))
        except OracleError as error:
            if error.code in _INVALID_ROWID:
                raise CannotLookBackError from None
            raise
