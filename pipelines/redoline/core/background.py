"""Overlaps writing with reading. The Oracle driver holds the GIL, but Arrow and the socket to ClickHouse do not."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from redoline.core.errors import TableError

# One thread encodes a batch while the other waits for ClickHouse.
WRITING_THREADS = 2
BYTES_PER_WRITE = 12 * 2**20

Batch = TypeVar("Batch")
Result = TypeVar("Result")


@contextmanager
def in_background(threads: int = 1) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yield a function that queues work. Leaving the block waits for all the work, and raises its first error."""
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
        except TableError:  # queued work may have hit the same problem, and have a more exact error
            finish()
            raise
        finish()


class ParallelJobs:
    """Runs jobs in threads. When one fails, or the caller is interrupted, the others stop at their next batch."""

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._failure: BaseException | None = None

    def do(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        if len(jobs) < 2:  # a single job runs in this thread, where an interrupt reaches it at once
            return [job() for job in jobs]
        with ThreadPoolExecutor(min(len(jobs), self._most_threads), "redoline-job") as pool:
            return self._watched(lambda: list(pool.map(self._watched, jobs)))

    def until_failure(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._failure:
                raise CancelledError  # not the other job's error, which this job might catch and retry
            yield batch

    def _watched(self, job: Callable[[], Result]) -> Result:
        try:
            return job()
        except BaseException as error:
            self._failure = self._failure or error
            raise self._failure from None


def gathered(batches: Iterable[Batch], size_of: Callable[[Batch], int]) -> Iterator[list[Batch]]:
    """Group batches into lists of about BYTES_PER_WRITE: small fetches are fastest, but inserts should be large."""
    held, size = [], 0
    try:
        for batch in batches:
            held.append(batch)
            if (size := size + size_of(batch)) >= BYTES_PER_WRITE:
                yield held
                held, size = [], 0
    except TableError:  # converting the held batches may show which row caused the error
        if held:
            yield held
        raise
    if held:
        yield held
