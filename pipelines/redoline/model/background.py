"""Overlaps writing with reading. The Oracle driver holds the GIL, but Arrow and the socket to ClickHouse do not."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

# One encodes while the other waits for ClickHouse.
WRITING_THREADS = 2
BYTES_PER_WRITE = 12 * 2**20

Batch = TypeVar("Batch")


@contextmanager
def in_background(threads: int = 1) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that queues work. Leaving the block waits for all of it, and raises its error."""
    waiting: deque[Future[None]] = deque()

    def submit(work: Callable[[], None]) -> None:
        while len(waiting) > threads:
            waiting.popleft().result()
        waiting.append(pool.submit(work))

    with ThreadPoolExecutor(threads, "redoline") as pool:
        yield submit
        for future in waiting:
            future.result()


def gathered(batches: Iterable[Batch], size_of: Callable[[Batch], int]) -> Iterator[list[Batch]]:
    """Small fetches are the fastest, but ClickHouse wants few, large inserts."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + size_of(batch)) >= BYTES_PER_WRITE:
            yield held
            held, size = [], 0
    if held:
        yield held
