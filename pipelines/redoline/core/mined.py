"""The form in which a LogMiner query hands its rows to the code that assembles transactions."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple, Protocol

import pyarrow as pa

from redoline.core.names import TableName

# Any fields of `changes.AUDIT_SCHEMA` that were asked for follow these.
MINED_SCHEMA = pa.schema(
    {
        "scn": pa.int64(),
        "host_time": pa.timestamp("s"),
        "operation": pa.int64(),
        # The undo segment and its slot as one number. A slot serves one transaction at a time.
        "slot": pa.int64(),
        "sequence": pa.int64(),
        # The index of the row's table among those asked for. Null for START, COMMIT, ROLLBACK and the marker table.
        "table": pa.int32(),
        "rowid": pa.string(),
        "undo": pa.int64(),
        "status": pa.int64(),
        # Whether the row marks its whole transaction as one to leave out.
        "skips": pa.int64(),
        "continues": pa.int64(),
        "sql": pa.string(),
    }
)

SLOTS_PER_SEGMENT = 2**16
# LogMiner shows this sequence when it does not know the real one.
UNKNOWN_SEQUENCE = 2**32 - 1


class MinedDdl(NamedTuple):
    """A DDL statement as the redo records it."""

    scn: int
    host_time: datetime
    table: TableName
    object_id: int | None
    sql: str


class Miner(Protocol):
    """Reads a range of the redo, as batches in `MINED_SCHEMA`."""

    def __call__(self, after: int, end: int, slots: Collection[int] | None = None, /) -> Iterator[pa.RecordBatch]:
        """Yield the rows with SCNs in (after, end] in redo order; only those of these slots, if any are given."""

    def log_start_before(self, scn: int, /) -> int:
        """Return the first SCN of the log that holds the SCN just below this one."""


def transaction_id(segment: int, slot: int, sequence: int) -> int:
    return (segment * SLOTS_PER_SEGMENT + slot) << 32 | sequence
