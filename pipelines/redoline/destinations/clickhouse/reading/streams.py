"""Runs queries side by side, and hands their batches to one thread."""

import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from queue import Empty, Full, Queue

import pyarrow as pa

Batches = Generator[pa.RecordBatch, None, None]
# ClickHouse hangs up on a reply that is not read for 30 s, so those that have begun cannot wait long for the others.
_SECONDS_TO_BEGIN = 10


class NotOneState(Exception):
    """The queries may not have seen the same rows. None of their batches has been handed on."""


def merged(streams: Sequence[Batches], is_sound: Callable[[], bool]) -> Batches:
    """Yield the batches of all the streams. Like each of them, this begins with an empty batch."""
    queue: Queue[pa.RecordBatch | Exception | None] = Queue(len(streams))
    may_go_on, is_over = threading.Event(), threading.Event()

    def hand_on(item: pa.RecordBatch | Exception | None) -> None:
        while not is_over.is_set():
            with suppress(Full):
                return queue.put(item, timeout=0.1)
        return None

    def pump(stream: Batches) -> None:
        try:
            with closing(stream):
                for batch in stream:
                    hand_on(batch)
                    may_go_on.wait()
                    if is_over.is_set():
                        return
            hand_on(None)
        except Exception as error:
            hand_on(error)

    def take(seconds: float | None = None) -> pa.RecordBatch | None:
        try:
            item = queue.get(timeout=seconds)
        except Empty:
            raise NotOneState from None
        if isinstance(item, Exception):
            raise item
        return item

    try:
        for stream in streams:
            # A pool would keep an interrupted command waiting for ClickHouse's next reply.
            threading.Thread(target=pump, args=(stream,), name="redoline-read", daemon=True).start()
        empty = take()
        for _ in streams[1:]:
            take(_SECONDS_TO_BEGIN)
        if not is_sound():
            raise NotOneState
        may_go_on.set()
        yield empty
        for _ in streams:
            while (batch := take()) is not None:
                yield batch
    finally:
        is_over.set()
        may_go_on.set()
