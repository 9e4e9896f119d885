"""Overlaps writing with reading. The Oracle driver holds the GIL, but Arrow and the socket to ClickHouse do not."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from redoline.core.errors import TableError

# One encodes while the other waits for ClickHouse.
WRITING_THREADS = 2
BYTES_PER_WRITE = 12 * 2**20

Batch = TypeVar("Batch")
Result = TypeVar("Result")


@contextmanager
def in_background(threads: int = 1) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that queues work. Leaving the block waits for all of it, and raises its error."""
    waiting: deque[Future[None]] = deque()

    def submit(work: Callable[[], None]) -> None:
        while len(waiting) > threads:
            waiting.popleft().result()
        waiting.append(pool.submit(work))

    def finish() -> None:
        for future in waiting:
            future.result()

    with ThreadPoolExecutor(threads, "redoline") as pool:
        try:
            yield submit
        except TableError:  # earlier work may have met its cause, and know more
            finish()
            raise
        finish()


class ParallelJobs:
    """Does jobs side by side. When one fails, or the caller is interrupted, the others stop at their next batch."""

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._failure: BaseException | None = None

    def do(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        if len(jobs) < 2:  # in this thread, where an interrupt reaches it at once
            return [job() for job in jobs]
        with ThreadPoolExecutor(min(len(jobs), self._most_threads), "redoline-crew") as pool:
            return self._watched(lambda: list(pool.map(self._watched, jobs)))

    def until_failure(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._failure:
                raise CancelledError  # and not that failure, which the job might take for its own and get over
            yield batch

    def _watched(self, job: Callable[[], Result]) -> Result:
        try:
            return job()
        except BaseException as error:
            self._failure = self._failure or error
            raise self._failure from None


def gathered(batches: Iterable[Batch], size_of: Callable[[Batch], int]) -> Iterator[list[Batch]]:
    """Small fetches are the fastest, but ClickHouse wants few, large inserts."""
    held, size = [], 0
    try:
        for batch in batches:
            held.append(batch)
            if (size := size + size_of(batch)) >= BYTES_PER_WRITE:
                yield held
                held, size = [], 0
    except TableError:  # converting these may show which row is to blame
        if held:
            yield held
        raise
    if held:
        yield held
