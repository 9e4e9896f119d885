"""The change batch: all that the Oracle side hands to the ClickHouse side."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from redoline.core.table import Table
from redoline.core.tally import Tally

Mask = npt.NDArray[np.bool_]
Ints = npt.NDArray[np.int64]


class Operation(IntEnum):
    """LogMiner's operation codes."""

    INSERT = 1
    DELETE = 2
    UPDATE = 3
    DDL = 5
    START = 6
    COMMIT = 7
    LOB_WRITE = 10
    MISSING_SCN = 34
    ROLLBACK = 36
    UNSUPPORTED = 255


EVENT_SCHEMA = pa.schema(
    {
        "operation": pa.int16(),
        "commit_scn": pa.int64(),
        "commit_time": pa.timestamp("s", "UTC"),
        "change_scn": pa.int64(),
        "transaction": pa.int64(),
        "rowid": pa.string(),
        # Rises in redo order within a transaction. It differs from one mining of the redo to the next.
        "serial": pa.int64(),
        # Whether this is the first, and the last, change to its row under this commit SCN. The first one's row before
        # and the last one's row after are the net change.
        "first_of_row": pa.bool_(),
        "last_of_row": pa.bool_(),
    }
)

# Who made a change, and where it is in the redo. Events have those of these fields that their target asked for.
AUDIT_SCHEMA = pa.schema(
    {
        "user": pa.string(),
        "session": pa.int64(),
        "client": pa.string(),
        "transaction_name": pa.string(),
        "thread": pa.int64(),
        "redo_address": pa.string(),
    }
)

# Gives the rows at these places of a batch, with these columns.
ImageReader = Callable[[Ints, Sequence[str]], pa.RecordBatch]


class Images(Protocol):
    """The rows before and after some changes, as far as their redo gives them. `rows` are places among the changes."""

    def before(
        self, rows: Ints, names: Sequence[str], *, absent_as_null: bool = False, as_text: Collection[str] = ()
    ) -> pa.RecordBatch: ...

    def after(
        self, rows: Ints, names: Sequence[str], *, absent_as_null: bool = False, as_text: Collection[str] = ()
    ) -> pa.RecordBatch: ...

    def given_before(self, rows: Ints, names: Sequence[str]) -> Mask: ...

    def given_after(self, rows: Ints, names: Sequence[str]) -> Mask: ...

    def is_set(self, rows: Ints, names: Sequence[str]) -> Mask: ...

    def take(self, rows: Ints) -> "Images": ...


@dataclass(frozen=True)
class RedoBatch:
    """Committed changes to one Oracle table, which each of its workers makes into change batches for its target.

    It holds only arrays, and no closure or client, so it can be pickled and sent to another process.
    """

    events: pa.RecordBatch
    images: Images
    size: int

    def take(self, rows: Ints) -> "RedoBatch":
        return (
            self
            if len(rows) == len(self.events)
            else RedoBatch(self.events.take(rows), self.images.take(rows), self.size)
        )


@dataclass(frozen=True)
class ChangeBatch:
    """Committed changes to one table. Those of one transaction are in redo order.

    Row images are decoded on request, since an engine needs few of them whole. They are typed as `core.values` says.
    """

    table: Table
    events: pa.RecordBatch
    before: ImageReader
    after: ImageReader
    # Roughly the bytes that it holds.
    size: int
    # Above 0 if its rows were looked up in Oracle. They then outrank what was written earlier for the same commit.
    revision: int = 0
    # Set if they were read as of this SCN, because Oracle could no longer look back to their commit.
    read_scn: int | None = None

    @classmethod
    def of_rows(
        cls, table: Table, events: pa.RecordBatch, before: pa.RecordBatch, after: pa.RecordBatch
    ) -> "ChangeBatch":
        """Take images with a row for each event."""
        return cls(
            table,
            events,
            lambda rows, names: before.select(names).take(rows),
            lambda rows, names: after.select(names).take(rows),
            before.nbytes + after.nbytes,
        )

    def __len__(self) -> int:
        return len(self.events)

    @property
    def tally(self) -> Tally:
        _, inserts, deletes, updates = np.bincount(self.event("operation"), minlength=4).tolist()
        return Tally(inserts=inserts, updates=updates, deletes=deletes, bytes=self.size)

    def event(self, name: str) -> npt.NDArray[Any]:
        values: npt.NDArray[Any] = self.events[name].to_numpy(zero_copy_only=False)
        return values


def audit_fields_of(rows: pa.RecordBatch) -> list[str]:
    return [name for name in AUDIT_SCHEMA.names if name in rows.schema.names]


def made_events(count: int, operation: Operation, scn: int, time: datetime) -> pa.RecordBatch:
    """Return events for changes that come from no redo. Their transaction is 0."""
    event = {"operation": operation.value, "commit_scn": scn, "change_scn": scn, "commit_time": time, "rowid": ""}
    event |= {"transaction": 0, "serial": 0, "first_of_row": True, "last_of_row": True}
    fields = (*EVENT_SCHEMA, *AUDIT_SCHEMA)
    return pa.record_batch({it.name: pa.repeat(pa.scalar(event.get(it.name), it.type), count) for it in fields})
