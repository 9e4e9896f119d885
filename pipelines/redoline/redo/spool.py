"""Holds batches in order: in memory up to a size, and past it in a file that has no name, so no crash leaves it."""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from redoline.model.errors import RedolineError


class Spool:
    def __init__(self, memory_bytes: int, directory: Path | None) -> None:
        self._room = memory_bytes
        self._directory = directory
        self._in_memory: list[pa.RecordBatch] = []
        self._file: IO[bytes] | None = None
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None

    def append(self, batch: pa.RecordBatch) -> None:
        self._room -= batch.nbytes
        if self._room >= 0:
            self._in_memory.append(batch)
            return
        try:
            if self._writer is None:
                self._names = batch.schema.names
                self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
                options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
                self._writer = pa.ipc.new_stream(self._file, batch.schema, options=options)
            self._writer.write_batch(batch)
        except OSError as error:
            raise RedolineError(
                f"Cannot spill redo to {self._directory or tempfile.gettempdir()}: {error.strerror or error}.",
                remedy="Make room there, or set `capture.spill_directory`.",
            ) from None

    def read(self, *, without: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        """Read from the start. Nothing may be appended afterwards."""
        for batch in self._in_memory:
            yield batch.drop_columns(list(without))
        if self._file:
            self._file.seek(0)
            wanted = [index for index, name in enumerate(self._names) if name not in without]
            options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
            yield from pa.ipc.open_stream(self._file, options=options)

    def close(self) -> None:
        self._in_memory.clear()
        self._writer = None
        if self._file:
            self._file.close()
