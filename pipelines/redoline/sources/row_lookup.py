"""The way by which enrichment reads rows that the redo does not give whole. `FlashbackLookup` implements it."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from redoline.core.table import Column
from redoline.sources.oracle.selection import Selection


class CannotLookBackError(Exception):
    """The source can no longer show the rows that were asked for as they were at that SCN."""


class RowLookup(Protocol):
    """Selects rows by key. A selection as of an SCN may raise `CannotLookBackError`, even after some rows."""

    def current_scn(self) -> int: ...

    def by_key(self, selection: Selection, key: Sequence[Column], values: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """`values` has a column for each of `key`, with numbers and times as text."""

    def by_rowid(self, selection: Selection, rowids: pa.Array) -> Iterator[pa.RecordBatch]:
        """A ROWID of a segment that the table no longer has raises `CannotLookBackError` too."""
