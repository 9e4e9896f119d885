"""Reads the rows of a spool or a CSV file as text, skipping messages, blank lines and repeated headers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of, is_valid
from redoline.core.table import Column, Table
from redoline.files.reading.errors import FileError, NoRowsError, bad_line
from redoline.files.reading.layout import MOST_LINES_ABOVE, Layout, find_layout
from redoline.files.reading.messages import MESSAGE, Feedback, as_printed
from redoline.files.reading.options import ImportOptions
from redoline.files.reading.quote_check import NAME_THE_ESCAPE, QuoteCheck
from redoline.files.reading.records import Records, aligned, delimited
from redoline.files.reading.rows import Flags, Rows
from redoline.files.reading.text import LONGEST_ROW, Text

_COPY_IT_WHOLE = "Spool or copy the file again."


def layout_of(path: Path, table: Table, columns: Sequence[Column], options: ImportOptions) -> Layout | None:
    with closing(Text(path, options.encoding)) as text:
        return find_layout(path, text.lines(MOST_LINES_ABOVE), table, columns, options)


def read_spool(path: Path, layout: Layout, options: ImportOptions) -> Iterator[Rows]:
    feedback = Feedback(path, is_spool=layout.is_spool, doubtful_are_rows=options.feedback_as_rows)
    quotes, total, last_blank = QuoteCheck(path, layout), 0, -1
    for first, records, is_cut in _blocks(path, layout, options.encoding):
        quotes.see(first, records)
        is_blank, suspects = _messages_among(records, layout)
        is_row = ~is_blank & ~_repeats_header(records, layout)
        blanks = {last_blank, *(first + np.r_[records.blanks, records.lines[is_blank]]).tolist()}
        lines = records.lines[is_row]
        dropped: list[int] = []
        for line, text, is_stray in sorted([(*it, False) for it in suspects] + [(*it, True) for it in records.strays]):
            if is_stray and not as_printed(text).strip():
                blanks.add(first + line)
            elif (not is_stray or _is_message(text)) and feedback.takes(
                first + line,
                text,
                total + int(np.searchsorted(lines, line)) - len(dropped),
                follows_blank=first + line - 1 in blanks,
                fits_a_row=not is_stray and _may_hold_words(records, line, layout),
            ):
                dropped += [] if is_stray else [line]
            elif is_stray:
                raise _misshapen(path, first + line, layout)
        is_row[np.searchsorted(records.lines, dropped)] = False
        lines, last_blank = records.lines[is_row], max(blanks)
        if is_cut and layout.is_spool and records.line_count - 1 in lines[-1:]:
            cause = "the spool stops before the end of this line, so it may be cut short."
            raise bad_line(path, first + lines[-1], cause, remedy=f"{_COPY_IT_WHOLE} If it is whole, end the line.")
        total += len(lines)
        if len(lines):
            batch = pa.record_batch({name: records.fields[position] for name, position in layout.positions.items()})
            batch = batch if is_row.all() else batch.filter(is_row)
            yield Rows(_with_nulls(batch, options.null) if options.null else batch, path, lines + first)
    quotes.finish()
    if not (total or feedback.has_counted):
        raise NoRowsError(path)


def _blocks(path: Path, layout: Layout, encoding: str) -> Iterator[tuple[int, Records, bool]]:
    """Yield each block's first line, its records, and whether its last line has no end."""
    with closing(Text(path, encoding)) as text:
        line, unfinished = layout.lines_above + 1, b""
        text.lines(layout.lines_above)
        while block := text.block(line + unfinished.count(b"\n")):
            block = block.removesuffix(b"\x1a")  # COPY on Windows ends a file with it
            is_cut = not block.endswith((b"\n", b"\r"))
            records = (aligned if layout.spans else delimited)(unfinished + block + b"\n" * is_cut, layout)
            yield line, records, is_cut
            line, unfinished = line + records.line_count, records.unfinished
            if len(unfinished) > LONGEST_ROW:
                raise text.too_long(line)
        if unfinished:
            cause = "a quote is never closed, so the file may be cut short."
            raise bad_line(path, line, cause, remedy=f"{_COPY_IT_WHOLE} {NAME_THE_ESCAPE}")


def _is_message(text: str) -> bool:
    """Text of several lines is held together by a quote, and may hide rows."""
    return bool(re.match(MESSAGE, as_printed(text))) and not re.search(r"[\r\n]", text)


def _messages_among(records: Records, layout: Layout) -> tuple[Flags, list[tuple[int, str]]]:
    """Among the lines that split like a row, flag the blank ones, and list those that look like messages."""
    fields, is_blank = records.fields, np.zeros(len(records.lines), np.bool_)
    # With spaces for separators, any short line splits like a row.
    if layout.spans and not layout.underline.strip("-_= "):
        positions, text = np.arange(len(is_blank)), pc.binary_join_element_wise(*fields, " ", null_handling="replace")
    elif sum(not it.null_count for it in fields) <= 1 or _has_words_first(records, layout):
        may_be = sum(is_valid(it).astype(np.int16) for it in fields) <= 1
        if _has_words_first(records, layout):  # a column filled down in a spreadsheet reaches the messages too
            may_be |= np.asarray(pc.match_substring_regex(fields[0], "[A-Za-z]").fill_null(False))
        positions = np.flatnonzero(may_be)
        text = pc.coalesce(*(it.take(positions) for it in fields), "")
    else:
        return is_blank, []
    is_blank[positions] = pc.equal(pc.utf8_trim_whitespace(text), "")
    is_suspect = np.asarray(pc.match_substring_regex(text, MESSAGE)) & ~is_blank[positions]
    lines = records.lines[positions[is_suspect]].tolist()
    return is_blank, list(zip(lines, text.filter(is_suspect).to_pylist(), strict=True))


def _may_hold_words(records: Records, line: int, layout: Layout) -> bool:
    """Tell whether a row could have words where this line has them."""
    return layout.may_begin_with_words or not records.fields[0][int(np.searchsorted(records.lines, line))].is_valid


def _has_words_first(records: Records, layout: Layout) -> bool:
    return layout.begins_with_a_number and bool(buffers_of(records.fields[0])[1].max(initial=0) > ord("9"))


def _repeats_header(records: Records, layout: Layout) -> Flags:
    repeats = np.full(len(records.lines), any(layout.headings))
    # The first heading goes last, as a form feed or a byte-order mark before it makes it slow to compare.
    for position in reversed(range(len(layout.headings))):
        if not repeats.any():
            break
        text, heading = records.fields[position], layout.headings[position].strip(f' "{layout.quote}')
        if layout.spans or not position:
            text = pc.utf8_trim(text, f'\f\ufeff" {layout.quote}')
        repeats &= np.asarray(pc.equal(text, heading).fill_null(not heading))
    return repeats


def _with_nulls(batch: pa.RecordBatch, null: str) -> pa.RecordBatch:
    marked = [pc.if_else(pc.equal(pc.ascii_trim(it, " "), null), None, it) for it in batch.columns]
    return pa.record_batch(marked, batch.schema.names)


def _misshapen(path: Path, line: int, layout: Layout) -> FileError:
    if layout.spans:
        remedy = "Spool with SET MARKUP CSV ON, which neither wraps nor pads values."
        return bad_line(path, line, "it does not line up with the header's dashes.", remedy=remedy)
    remedy = "Quote values that hold the separator or a line break, or delete the line if it is no row."
    remedy += " If the file quotes or escapes in another way, give --quote or --escape."
    if layout.separator == ",":
        remedy += " If numbers have decimal commas, spool with SET MARKUP CSV ON DELIMITER |."
    return bad_line(path, line, f"it does not have the {len(layout.headings)} fields of a row.", remedy=remedy)
