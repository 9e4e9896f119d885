"""Overlaps writing with reading. The Oracle driver holds the GIL, but Arrow and the socket to ClickHouse do not."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

_MOST_WAITING = 2


@contextmanager
def in_background() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that queues work for one thread. Leaving the block waits for all of it, and raises its error."""
    waiting: deque[Future[None]] = deque()

    def submit(work: Callable[[], None]) -> None:
        while len(waiting) >= _MOST_WAITING:
            waiting.popleft().result()
        waiting.append(thread.submit(work))

    with ThreadPoolExecutor(1, "redoline-write") as thread:
        yield submit
        for future in waiting:
            future.result()
