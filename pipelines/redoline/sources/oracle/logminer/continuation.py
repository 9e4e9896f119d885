"""Joins statements that LogMiner cut into rows of 4,000 bytes."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from redoline.core.buffers import buffers_of, from_buffers
from redoline.core.errors import TransientError


def whole_statements(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    unfinished = None
    for batch in batches:
        if unfinished:
            batch = pa.concat_batches([unfinished, batch])
        ends = np.flatnonzero(batch["continues"].to_numpy() == 0) + 1
        finished = ends[-1] if len(ends) else 0
        unfinished = batch.slice(finished)
        if finished:
            yield batch if len(ends) == len(batch) else _join(batch, np.r_[0, ends])
    if unfinished:
        raise TransientError(
            f"LogMiner's rows ended in the middle of a statement at SCN {unfinished['scn'][0]}.",
            remedy="Run again. If it persists, check the archived log that holds this SCN.",
        )


def _join(batch: pa.RecordBatch, bounds: np.typing.NDArray[np.int64]) -> pa.RecordBatch:
    # The pieces already lie side by side, so dropping the offsets between them joins them.
    offsets, data = buffers_of(batch["sql"].fill_null(""))
    statements = from_buffers(pa.string(), offsets[bounds], data)
    return batch.drop_columns("sql").take(bounds[:-1]).append_column("sql", statements)
