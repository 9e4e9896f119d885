"""Writes Parquet and CSV."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from redoline.core.background import gathered
from redoline.core.buffers import buffers_of


def write_parquet(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> None:
    """The first batch gives only the columns."""
    schema = next(batches).schema
    # For other types a dictionary costs more time than it saves space.
    texts = [it.name for it in schema if pa.types.is_string(it.type)]
    with pq.ParquetWriter(file, schema, compression="snappy", use_dictionary=texts, write_page_checksum=True) as writer:
        for row_group in gathered(batches, lambda it: it.nbytes):
            writer.write_table(pa.Table.from_batches(row_group, schema))


def write_csv(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> int:
    """Write each batch's `line`s, and return the sum of their `formulas`."""
    formulas = 0
    for batch in batches:
        offsets, data = buffers_of(batch["line"])
        file.write(data[offsets[0] : offsets[-1]].data)
        formulas += pc.sum(batch["formulas"]).as_py()
    return formulas
