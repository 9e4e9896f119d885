"""Tunes the process's allocators for a stream of batches."""

import ctypes
import platform

import numpy as np
import pyarrow as pa

_M_ARENA_MAX = -8


def reuse_freed_memory() -> None:
    """Keep freed buffers in the process. Returning them to the system and faulting them in again is slow."""
    # Arrow's own pool holds about 100 MB more, and cannot share what NumPy and the Oracle driver free.
    pa.set_memory_pool(pa.system_memory_pool())
    # Once glibc has seen a block of this size freed, it keeps the smaller ones. See M_MMAP_THRESHOLD in mallopt(3).
    np.empty(30 * 2**20, np.uint8)
    # Use one arena. With one for each thread, memory would grow with every mining session and every insert.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
