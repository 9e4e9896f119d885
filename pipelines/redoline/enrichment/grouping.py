"""Buffers one target's changes from a window, and returns them in groups of bounded size."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import spread_evenly, to_hex
from redoline.core.config.sections import CaptureConfig
from redoline.core.spool import MAX_BUCKETS, Spool, scatter

BYTES_AT_ONCE = 32 * 2**20


class SpillBuffer:
    """A buffer of rows that spills to disk, and can be read back grouped by key."""

    def __init__(self, config: CaptureConfig) -> None:
        self._room, self._directory = min(config.spill_after, BYTES_AT_ONCE), config.spill_directory
        self._spool = Spool(self._room, self._directory)
        self.size = 0

    def close(self) -> None:
        self._spool.close()

    def append(self, rows: pa.RecordBatch) -> None:
        if len(rows):
            self.size += rows.nbytes
            self._spool.append(rows)

    def read(self) -> Iterator[pa.RecordBatch]:
        return self._spool.read()

    def grouped_by(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield batches of bounded size, such that rows with equal values in these columns are in the same batch."""
        count = min(-(-self.size // BYTES_AT_ONCE), MAX_BUCKETS)
        with ExitStack() as stack:
            buckets = [self._spool] * count
            if count > 1:
                buckets = [stack.enter_context(closing(Spool(self._room // count, self._directory))) for _ in buckets]
                for rows in self.read():
                    scatter(rows, spread_evenly(as_one_text(rows.select(names)), count), buckets)
            for bucket in buckets:
                if batches := list(filter(len, bucket.read())):
                    yield pa.concat_batches(batches)


def as_one_text(rows: pa.RecordBatch) -> pa.Array:
    """Encode each row as one string, which is equal only for equal rows. The rows must have no NULL."""
    texts = [to_hex(it) if pa.types.is_binary(it.type) else it.cast(pa.string()) for it in rows.columns]
    parts = (part for it in texts for part in (pc.binary_length(it).cast(pa.string()), it))
    return pc.binary_join_element_wise(*parts, " ")
