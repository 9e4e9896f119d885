"""Exposes Arrow's string buffers to NumPy, for work that Arrow has no kernel for."""

from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Bytes = npt.NDArray[np.uint8]
Offsets = npt.NDArray[np.int32]
Places = npt.NDArray[np.integer]
# Small enough for a block and its masks to stay in the processor's cache.
_BLOCK = 2**18
_WEIGHTS = np.random.default_rng(0).integers(1, 2**20, 64)


def buffers_of(text: pa.Array) -> tuple[Offsets, Bytes]:
    """Return where each string starts, and the bytes of all of them."""
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[text.offset : text.offset + len(text) + 1]
    first = offsets[0]
    return offsets - first if first else offsets, np.frombuffer(data or b"", np.uint8)[first : offsets[-1]]


def from_buffers(kind: pa.DataType, offsets: Places, data: Bytes | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def find(data: Bytes, test: Callable[[Bytes], npt.NDArray[np.bool_]], looks_back: int = 0) -> Offsets:
    """Return the indexes at which `test` is true.

    `test` gets one block at a time, preceded by `looks_back` bytes of context for which it returns no result.
    """
    found = [np.zeros(0, np.int32)]
    for start in range(looks_back, len(data), _BLOCK):
        found.append(np.flatnonzero(test(data[start - looks_back : start + _BLOCK])).astype(np.int32) + start)
    return np.concatenate(found)


def null_unless(valid: npt.NDArray[np.bool_], values: pa.Array) -> pa.Array:
    """Replace the array's validity bitmap, without copying its values. The array must not be a slice."""
    bitmap = pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(values.type, len(values), [bitmap, *values.buffers()[1:]])


def spread(text: pa.Array, valid: npt.NDArray[np.bool_]) -> pa.Array:
    """Put the strings at the indexes where `valid` is true, and nulls elsewhere, without copying their bytes."""
    offsets, data = buffers_of(text)
    counts = np.zeros(len(valid) + 1, np.intp)
    np.cumsum(valid, out=counts[1:])
    return null_unless(valid, from_buffers(text.type, offsets[counts], data))


def is_valid(values: pa.Array) -> npt.NDArray[np.bool_]:
    return np.asarray(values.is_valid())


def substrings(data: Bytes, starts: Places, stops: Places) -> pa.Array:
    """Copy out ranges of the bytes. They must be in order, and must not overlap."""
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, stops
    wanted = np.arange(1, len(bounds), 2, dtype=np.int32)
    return pc.take(from_buffers(pa.string(), bounds, data), wanted, boundscheck=False)


def to_hex(binary: pa.Array) -> pa.Array:
    offsets, data = buffers_of(binary)
    return null_unless(is_valid(binary), from_buffers(pa.string(), offsets * 2, data.tobytes().hex().encode()))


def spread_evenly(text: pa.Array, count: int) -> npt.NDArray[np.uint16]:
    """Hash each string to a number below `count`."""
    offsets, data = buffers_of(text)
    places = np.arange(len(data)) - np.repeat(offsets[:-1], np.diff(offsets))
    sums = np.r_[0, np.cumsum(data * _WEIGHTS[places % len(_WEIGHTS)])]
    return np.asarray((np.diff(sums[offsets]) >> 4) % count, np.uint16)


def lenient_text(text: pa.Array) -> list[str]:
    """Decode text that may be invalid, as DDL is when its client sent wrong bytes. Null becomes an empty string."""
    return [(it or b"").decode(errors="replace") for it in text.cast(pa.large_binary()).to_pylist()]
