"""Decodes text files."""

import io
from pathlib import Path

import pyarrow as pa

from redoline.files.reading.errors import FileError, bad_line

BLOCK = 2**22
LONGEST_ROW = 2**25
_NAME_THE_ENCODING = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."


class Text:
    """Reads a text file in any encoding as UTF-8, in blocks of whole lines."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding, self._given = path, encoding, 0
        # Bytes that cannot be decoded are let through at first, so that their line can be named.
        self._file = io.TextIOWrapper(pa.input_stream(path), encoding, errors="surrogateescape", newline="")

    def close(self) -> None:
        self._file.close()

    def lines(self, count: int) -> list[str]:
        """Return the first lines, without their ends."""
        lines: list[str] = []
        while len(lines) < count and self._given <= LONGEST_ROW and (line := self.block(len(lines) + 1, 0)):
            lines.append(line.decode().rstrip("\r\n"))
        return lines

    def block(self, line: int, size: int | None = None) -> bytes:
        """Return the next lines, the first of which is `line`, or nothing at the end."""
        cause = f"it is not {self._encoding} text."
        # The first blocks are small, since a look at the file's conventions seldom needs more.
        size = min(BLOCK, BLOCK // 32 + 3 * self._given) if size is None else size
        try:
            text = self._file.read(size)
            rest = self._file.readline(LONGEST_ROW)
            block = (text + rest).encode()
        except UnicodeEncodeError as error:
            line += error.object.count("\n", 0, error.start)
            raise bad_line(self.path, line, cause, remedy=_NAME_THE_ENCODING) from None
        except UnicodeError:
            raise FileError(f"{self.path}: {cause}", remedy=_NAME_THE_ENCODING) from None
        if len(rest) == LONGEST_ROW:
            raise self.too_long(line + text.count("\n"))
        self._given += len(block)
        return block

    def too_long(self, line: int) -> FileError:
        cause = f"the row is longer than {LONGEST_ROW >> 20} MiB, or has a quote that is never closed."
        return bad_line(self.path, line, cause, remedy="Close the quote, or use Parquet for values of this size.")
