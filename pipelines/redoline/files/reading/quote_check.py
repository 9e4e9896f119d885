"""Refuses quotes that are malformed, or that may be plain text."""

import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of
from redoline.files.reading.errors import bad_line
from redoline.files.reading.layout import Layout
from redoline.files.reading.messages import MESSAGE
from redoline.files.reading.records import Records, line_breaks
from redoline.files.reading.rows import Numbers

NAME_THE_ESCAPE = (
    "If a quote inside a value has \\ before it, give --escape '\\', and if it is not doubled either, --escape none. "
    "If the file quotes nothing, give --quote none."
)
_NAME_THE_QUOTE = "If the file's quotes are plain text, give --quote none. If they enclose values, give --quote '\"'."


class QuoteCheck:
    """Inspects the quotes of each block of a file, and raises if their meaning is ambiguous."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout = path, layout
        # The first line with a quoted value, and the first with a quote in a value that is not quoted.
        self._quoted = self._bare = 0
        # Whether some value could not have been written without quotes.
        self._needs_quotes = False

    def see(self, first: int, records: Records) -> None:
        if not (quotes := records.quotes):
            return
        message_lines = [line for line, text in records.strays if re.match(MESSAGE, text)]

        def first_line(positions: Numbers) -> int:
            lines = quotes.lines_of(positions)
            return next((first + int(it) for it in lines[~np.isin(lines, message_lines)][:1]), 0)

        if line := first_line(quotes.overrun):
            cause = "a value that is quoted here goes on after its closing quote."
            raise bad_line(self._path, line, cause, remedy=NAME_THE_ESCAPE)
        if self._layout.is_quoting_known:
            return
        if len(quotes.opening):
            self._refuse_swallowed_rows(first, records)
            marks = (ord(self._layout.separator), ord("\n"), ord("\r"))
            self._needs_quotes = self._needs_quotes or any(
                (buffers_of(it)[1] == mark).any() for it in records.fields for mark in marks
            )
        if not self._needs_quotes:
            self._quoted, self._bare = self._quoted or first_line(quotes.opening), self._bare or first_line(quotes.bare)

    def finish(self) -> None:
        if self._quoted and self._bare and not self._needs_quotes:
            cause = f"a value is in quotes, which may be part of it, since a quote on line {self._bare} is plain text."
            raise bad_line(self._path, self._quoted, cause, remedy=_NAME_THE_QUOTE)

    def _refuse_swallowed_rows(self, first: int, records: Records) -> None:
        """Refuse a value of several lines whose first line would end one row, and whose last would begin another."""
        separator = self._layout.separator
        for position, field in enumerate(records.fields):
            if not len(tall := np.flatnonzero(breaks := line_breaks(field))):
                continue
            values = field.take(tall)
            head, tail = (pc.replace_substring_regex(values, it, "") for it in (r"(?s)[\r\n].*", r"(?s)^.*[\r\n]"))
            fits = np.asarray(pc.count_substring(head, separator)) == len(records.fields) - 1 - position
            fits &= np.asarray(pc.count_substring(tail, separator)) == position
            if position and self._layout.begins_with_a_number:
                fits &= ~np.asarray(pc.match_substring_regex(tail, r"^ *\pL"))
            for row in tall[fits][:1]:
                breaks_before = sum(line_breaks(it[row : row + 1])[0] for it in records.fields[:position])
                line = first + records.lines[row] + breaks_before
                last = line + breaks[row]
                cause = f"a quote opens here and closes on line {last}, but these lines may be separate rows."
                raise bad_line(self._path, line, cause, remedy=_NAME_THE_QUOTE)
