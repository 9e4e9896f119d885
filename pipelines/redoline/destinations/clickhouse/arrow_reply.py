"""Reads an ArrowStream reply. Once it has begun, ClickHouse can report a failure only inside the stream."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from urllib3.exceptions import HTTPError

END_OF_STREAM = b"\xff" * 4 + bytes(4)
_FAILURE = re.compile(rb"Code: (\d+)\. DB::Exception: [^\r\n]*")
_MOST_PER_READ = 2**22


class BrokenReply(Exception):
    """A reply ended early, with ClickHouse's error code if it sent one."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


def batches_in(response: Any) -> Iterator[pa.RecordBatch]:
    """The first batch is empty, and comes as soon as the columns are known."""
    body = _Body(response)
    try:
        reader = pa.ipc.open_stream(body)
        yield pa.RecordBatch.from_pylist([], reader.schema)
        yield from filter(len, reader)
        # Arrow would accept a reply that is cut off between two batches.
        if body.read(_MOST_PER_READ) or not body.tail.endswith(END_OF_STREAM):
            raise EOFError
    except (pa.ArrowInvalid, OSError, EOFError, HTTPError) as error:
        if found := _FAILURE.search(body.tail):
            raise BrokenReply(found[0].decode(errors="replace"), int(found[1])) from None
        raise BrokenReply(f"its reply broke off ({type(error).__name__})") from None
    finally:
        response.close()


class _Body:
    """Remembers the last bytes that came, which a failed read would lose."""

    closed = False

    def __init__(self, response: Any) -> None:
        self._response = response
        self._last: deque[bytes] = deque(maxlen=8)

    @property
    def tail(self) -> bytes:
        return b"".join(self._last)

    def read(self, size: int) -> bytes:
        pieces = []
        while size and (piece := self._response.read1(min(size, _MOST_PER_READ))):
            pieces.append(piece)
            self._last.append(piece[-(2**14) :])
            size -= len(piece)
        return b"".join(pieces)
