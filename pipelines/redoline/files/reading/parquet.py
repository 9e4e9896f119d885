"""The rows of a Parquet file, in the types that it gives them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from redoline.core.table import Column, Table
from redoline.files.reading.errors import FileError, NoRowsError
from redoline.files.reading.headings import names_of, positions_of
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.rows import Rows

SUFFIXES = (".parquet", ".parq", ".pq")
_BATCH_BYTES, _MOST_ROWS = 2**23, 2**16


def read_parquet(path: Path, table: Table, columns: Sequence[Column], options: ImportOptions) -> Iterator[Rows]:
    # Spark's and Hive's old timestamps would wrap around as nanoseconds, on a date such as 9999-12-31.
    with pq.ParquetFile(
        path, buffer_size=2**18, pre_buffer=False, coerce_int96_timestamp_unit="us", page_checksum_verification=True
    ) as file:
        headings = file.schema_arrow.names
        positions = positions_of(path, names_of(headings, table), columns, remedy="Write every column that is copied.")
        wanted, first = {name: headings[position] for name, position in positions.items()}, 1
        old_times = {it.name for it in file.schema if it.physical_type == "INT96"}
        if finer := [it.name for it in columns if it.scale > 6 and wanted[it.name] in old_times]:
            cause = f"{path} has column {', '.join(finer)} as INT96, which is read only to the microsecond."
            raise FileError(cause, remedy="Write it as a Parquet TIMESTAMP, or as text.")
        if not file.metadata.num_rows:
            raise NoRowsError(path)
        # INT96 names no zone, but Spark and Hive convert it from their session's to UTC.
        in_utc = old_times if options.time_zone else ()
        for batch in file.iter_batches(_rows_per_batch(file.metadata), columns=[*wanted.values()], use_threads=False):
            plain = {name: _plain(batch[heading], heading in in_utc) for name, heading in wanted.items()}
            yield Rows(pa.record_batch(plain), path, np.arange(first, first + len(batch)), "row")
            first += len(batch)


def _rows_per_batch(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    widest = max((it.total_byte_size // it.num_rows for it in groups if it.num_rows), default=0)
    return int(min(_BATCH_BYTES // (widest + 1) + 1, _MOST_ROWS))


def _plain(values: pa.Array, is_utc: bool) -> pa.Array:
    """Convert Arrow's several layouts for text and bytes to the plain ones. `is_utc` marks a time as UTC."""
    if is_utc:
        return values.cast(pa.timestamp("us", "UTC"))
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.type in (pa.large_string(), pa.string_view()):
        return values.cast(pa.string())
    if values.type in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(values.type):
        return values.cast(pa.binary())
    return values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
