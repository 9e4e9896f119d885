"""Holds batches in order: in memory up to a size, and past it in a file.

The file has no name, so no crash leaves it. It may hold values that the config hides, so it is encrypted, with a key
that only this process has.
"""

import io
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from redoline.core.errors import RedolineError

# Takes the number of spools that share the memory budget, and returns a new one of them.
NewSpool = Callable[[int], "Spool"]
MAX_BUCKETS = 512  # each is an open file


class _Scrambled(io.RawIOBase):
    """Encrypts or decrypts a file in one sequential pass from its start."""

    def __init__(self, file: IO[bytes], cipher: Cipher[modes.CTR]) -> None:
        self._file, self._stream = file, cipher.encryptor()
        file.seek(0)

    def write(self, data: Any) -> int:
        return self._file.write(self._stream.update(memoryview(data).cast("B")))

    def read(self, size: int = -1) -> bytes:
        return self._stream.update(self._file.read(size))

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True


class Spool:
    """An append-only sequence of batches that spills to disk past `memory_bytes`."""

    def __init__(self, memory_bytes: int, directory: Path | None) -> None:
        self.memory_bytes = self._room = memory_bytes
        self.row_count = 0
        self._directory = directory
        self._in_memory: list[pa.RecordBatch] = []
        self._file: IO[bytes] | None = None
        self._writer: pa.ipc.RecordBatchStreamWriter | None = None

    @classmethod
    def holding(cls, batches: list[pa.RecordBatch]) -> "Spool":
        """Return a spool of batches that are already in memory."""
        spool = cls(0, None)
        spool._in_memory, spool.row_count = batches, sum(map(len, batches))
        return spool

    def append(self, batch: pa.RecordBatch) -> None:
        self.row_count += len(batch)
        self._room -= batch.nbytes
        if self._room >= 0:
            self._in_memory.append(batch)
            return
        try:
            if self._writer is None:
                self._names = batch.schema.names
                self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
                options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
                self._cipher = Cipher(algorithms.AES(os.urandom(16)), modes.CTR(bytes(16)))
                self._writer = pa.ipc.new_stream(_Scrambled(self._file, self._cipher), batch.schema, options=options)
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
            wanted = [index for index, name in enumerate(self._names) if name not in without]
            options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
            yield from pa.ipc.open_stream(_Scrambled(self._file, self._cipher), options=options)

    def close(self) -> None:
        self._in_memory.clear()
        self._writer = None
        if self._file:
            self._file.close()


def scatter(rows: pa.RecordBatch, numbers: npt.NDArray[np.uint16], buckets: Sequence[Spool]) -> None:
    """Append each row to `buckets[n]`, where n is the row's entry in `numbers`."""
    order = np.argsort(numbers, kind="stable")
    bounds = np.searchsorted(numbers[order], np.arange(len(buckets) + 1))
    for bucket, start, stop in zip(buckets, bounds, bounds[1:], strict=False):
        bucket.append(rows.take(order[start:stop]))
