"""The archive's Parquet files, and their conversion to and from change batches."""

import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from redoline.core.changes import AUDIT_SCHEMA, EVENT_SCHEMA, ChangeBatch, Operation
from redoline.core.table import Table
from redoline.core.values import arrow_type
from redoline.destinations.archive.store import Folder

_ROWS_PER_BATCH = 20_000
_BYTES_PER_ROW_GROUP = 32 * 2**20


class Draft:
    """A Parquet file being written. It has no name until it is published, so a crash leaves nothing behind."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.RecordBatch] = []
        self._lock = threading.Lock()
        self._waiting_size = self.rows = 0

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._directory)

    def write(self, rows: pa.RecordBatch) -> None:
        with self._lock:
            self._writer = self._writer or pq.ParquetWriter(
                self._file, rows.schema, compression="zstd", write_page_checksum=True
            )
            self._waiting.append(rows)
            self._waiting_size += rows.nbytes
            self.rows += len(rows)
            if self._waiting_size >= _BYTES_PER_ROW_GROUP:
                self._write_row_group()

    @property
    def size(self) -> int:
        return self._file.tell()

    def publish(self, folder: Folder, name: str, notes: Mapping[str, str]) -> None:
        assert self._writer, "a file has rows"
        self._write_row_group()
        self._writer.add_key_value_metadata(dict(notes))
        self._writer.close()
        with self._file:
            folder.put(name, self._file)

    def _write_row_group(self) -> None:
        if self._writer and self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._waiting_size = [], 0


def read(folder: Folder, name: str, schema: pa.Schema | None = None) -> Iterator[pa.RecordBatch]:
    """Parquet has no timestamps in seconds, so a schema is needed to give back just what was written."""
    with folder.reading(name) as file:
        for batch in pq.ParquetFile(file, page_checksum_verification=True).iter_batches(_ROWS_PER_BATCH):
            yield batch.cast(schema) if schema else batch


def note(folder: Folder, name: str, key: str) -> str:
    with folder.reading(name) as file:
        return str(pq.read_metadata(file).metadata[key.encode()].decode())


def row_schema(table: Table) -> pa.Schema:
    return pa.schema({it.name: arrow_type(it) for it in table.columns})


def change_schema(table: Table) -> pa.Schema:
    image = pa.struct(row_schema(table))
    own = pa.schema({"is_looked_up": pa.bool_(), "read_scn": pa.int64(), "before": image, "after": image})
    return pa.schema([*EVENT_SCHEMA, *AUDIT_SCHEMA, *own])


def flattened(changes: ChangeBatch) -> pa.RecordBatch:
    schema, count = change_schema(changes.table), len(changes)
    columns = {
        it.name: changes.events[it.name] if it.name in changes.events.schema.names else pa.nulls(count, it.type)
        for it in schema
    }
    columns["is_looked_up"] = pa.repeat(bool(changes.revision), count)
    columns["read_scn"] = pa.repeat(pa.scalar(changes.read_scn, pa.int64()), count)
    images = {"before": (changes.before, Operation.INSERT), "after": (changes.after, Operation.DELETE)}
    for name, (image, lacking) in images.items():
        if (has_it := changes.event("operation") != lacking).any():
            rows = image(np.flatnonzero(has_it), changes.table.column_names).cast(row_schema(changes.table))
            columns[name] = rows.to_struct_array().take(pa.array(np.cumsum(has_it) - 1, mask=~has_it))
    return pa.record_batch(columns, schema=schema)


def as_changes(table: Table, rows: pa.RecordBatch) -> Iterator[ChangeBatch]:
    """Convert archived rows back to change batches. The table may have only some of the archive's columns."""
    kinds = rows["read_scn"].fill_null(0).to_numpy() * 2 + np.asarray(rows["is_looked_up"])
    for kind in np.unique(kinds).tolist():
        some = rows.filter(kinds == kind)
        before, after = (pa.RecordBatch.from_struct_array(some[it]) for it in ("before", "after"))
        batch = ChangeBatch.of_rows(table, some.select([*EVENT_SCHEMA.names, *AUDIT_SCHEMA.names]), before, after)
        yield replace(batch, revision=kind % 2, read_scn=kind // 2 or None)
