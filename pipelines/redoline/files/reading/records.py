"""Splits a block of lines into fields, at separators or at the columns that a line of dashes shows."""

import re
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from redoline.core.buffers import buffers_of, from_buffers, is_valid, null_unless
from redoline.files.reading.layout import Layout
from redoline.files.reading.quotes import Quotes, scan
from redoline.files.reading.rows import Numbers

_LINE_BREAK = r"\r\n|\n|\r"


@dataclass(frozen=True)
class Records:
    """A block of lines, split into fields. Lines count from the block's start, and an empty field is null."""

    fields: list[pa.Array]
    lines: Numbers
    # The lines that do not divide as the header does, and their text.
    strays: list[tuple[int, str]]
    line_count: int
    # The blank lines that are neither among the rows nor among the strays.
    blanks: Numbers
    quotes: Quotes | None = None
    # The last lines, if the block ends inside quotes.
    unfinished: bytes = b""


def delimited(block: bytes, layout: Layout) -> Records:
    strays: list[tuple[int, str]] = []

    def set_aside(row: csv.InvalidRow) -> str:
        strays.append((row.number - 1, row.text))
        return "skip"

    quotes, parsable = scan(block, layout)
    # Unless the block ends inside quotes, this last line is a record of its own, and a stray.
    ending = layout.separator * len(layout.headings)
    names = [str(it) for it in range(len(layout.headings))]
    parsed = csv.read_csv(
        pa.py_buffer(parsable + ending.encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(parsable) + len(ending) + 1),
        csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.quote or False,
            escape_char=layout.escape_character or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    fields = [it.chunk(0) if it.num_chunks == 1 else it.combine_chunks() for it in parsed.columns]
    heights = np.ones(len(parsed) + len(strays), np.int64)
    is_row = np.ones(len(heights), np.bool_)
    is_row[[record for record, _ in strays]] = False
    heights[is_row] += sum(map(line_breaks, fields))
    heights[~is_row] += np.array([len(re.findall(_LINE_BREAK, text)) for _, text in strays], np.int64)
    lines = np.cumsum(heights) - heights
    last = len(heights) - 1
    is_finished = strays[-1:] == [(last, ending)]
    row_lines = lines[:last][is_row[:last]]
    return Records(
        [it[: len(row_lines)] for it in fields],
        row_lines,
        [(int(lines[record]), text) for record, text in strays if record != last],
        int(lines[last]),
        np.zeros(0, np.int64),
        quotes,
        b"" if is_finished else b"".join(block.splitlines(keepends=True)[lines[last] :]),
    )


def aligned(block: bytes, layout: Layout) -> Records:
    """Split fixed-width lines. A value may contain the separator here, since only its position counts."""
    if b"\t" in block and "\t" not in layout.underline:  # SET TAB ON, the default, prints tabs for runs of spaces
        block = block.decode().expandtabs().encode()
    text = pc.ascii_ltrim(pa.array(block.splitlines(), pa.string()), "\f")
    is_ascii = block.isascii()

    def cut(start: int, stop: int = 2**31) -> pa.Array:
        if is_ascii:
            return pc.ascii_rtrim(pc.binary_slice(text.view(pa.binary()), start, stop).view(pa.string()), " ")
        return pc.ascii_rtrim(pc.utf8_slice_codeunits(text, start, stop), " ")

    is_row = np.asarray(pc.equal(cut(len(layout.underline)), ""))
    for (_, start), (stop, _) in zip(layout.spans, layout.spans[1:], strict=False):
        is_row = is_row & np.asarray(pc.equal(cut(start, stop), layout.underline[start:stop].rstrip(" ")))
    trimmed = pc.ascii_rtrim(text, " ")
    is_blank = np.asarray(pc.equal(trimmed, ""))
    is_page_break = is_blank | np.asarray(pc.equal(trimmed, layout.underline))
    stray_lines, lines = np.flatnonzero(~is_row & ~is_page_break), np.flatnonzero(is_row & ~is_page_break)
    strays = list(zip(stray_lines.tolist(), text.take(stray_lines).to_pylist(), strict=True))
    line_count, text = len(text), text.take(lines)
    fields = [empty_as_null(cut(*span)) for span in layout.spans]
    return Records(fields, lines, strays, line_count, np.flatnonzero(is_blank))


def empty_as_null(text: pa.Array) -> pa.Array:
    offsets, data = buffers_of(text)
    return null_unless((np.diff(offsets) > 0) & is_valid(text), from_buffers(text.type, offsets, data))


def line_breaks(text: pa.Array) -> npt.NDArray[np.int32]:
    if buffers_of(text)[1].min(initial=255) > ord("\r"):
        return np.zeros(len(text), np.int32)
    feeds, returns, both = (np.asarray(pc.count_substring(text, it).fill_null(0)) for it in ("\n", "\r", "\r\n"))
    return np.asarray(feeds + returns - both)
