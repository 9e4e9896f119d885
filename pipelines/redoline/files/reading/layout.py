"""Works out from a text file's first lines where its rows start, and how they are divided."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from redoline.core.table import NUMBERS, TIMES, Column, Kind, Table
from redoline.files.reading import messages
from redoline.files.reading.errors import FileError, bad_line
from redoline.files.reading.headings import names_of, positions_of
from redoline.files.reading.messages import BANNER, MESSAGE, NO_ROWS, PROGRAM, PROMPT, as_printed
from redoline.files.reading.options import ImportOptions

MOST_LINES_ABOVE = 1000
_SEPARATORS = ",;\t|~^"
_UNDERLINE = re.compile(r"(-+|_+|=+)(?:[^\w=-]{1,5}(?:-+|_+|=+))*\s*")
_SELECT_THEM = "Select every column that is copied, each under its own name. In SQL*Plus, use SET MARKUP CSV ON."


@dataclass(frozen=True)
class Layout:
    """Where a text file's rows start, and how they are split into fields."""

    # The lines before the first row, with the header.
    lines_above: int
    # The headings as written. They are empty strings if the file has no header.
    headings: Sequence[str]
    separator: str = ","
    # Where each column starts and stops, if a line of dashes shows it.
    spans: Sequence[tuple[int, int]] = ()
    underline: str = ""
    is_padded: bool = False
    # Whether SQL*Plus or SQLcl evidently wrote it, so that their widths may have cut its values.
    is_spool: bool = False
    positions: dict[str, int] = field(default_factory=dict)
    # The kind of the column in the first field, if that column is read.
    first_kind: Kind | None = None
    # Either is empty if there is none. An escape that is the quote itself means that quotes are doubled.
    quote: str = '"'
    escape: str = '"'
    # Whether the user or the header says what quotes mean.
    is_quoting_known: bool = False

    @property
    def escape_character(self) -> str:
        return "" if self.escape == self.quote else self.escape

    @property
    def begins_with_a_number(self) -> bool:
        return self.first_kind in NUMBERS

    @property
    def may_begin_with_words(self) -> bool:
        return self.first_kind not in (*NUMBERS, *TIMES)


def find_layout(
    path: Path, start: Sequence[str], table: Table, columns: Sequence[Column], options: ImportOptions
) -> Layout | None:
    """Return None for the spool of a query that found no rows."""
    lines = list(_without_echo(it.lstrip("\ufeff\f") for it in start))
    wanted = {it.name for it in columns}
    best: tuple[Layout, list[str | None]] | None = None
    for layout in _candidates(lines, options, table):
        if options.no_header:
            names = _names_by_position(layout.headings, table)
            is_padded = any(re.fullmatch(r" +[\d.,-]+", it) for it in layout.headings)
            layout = _delimited(layout.lines_above - 1, [""] * len(names), layout.separator, options)
            layout = replace(layout, is_padded=is_padded)
        else:
            names = names_of(layout.headings, table, [stop - start for start, stop in layout.spans])
        if len(wanted.intersection(names)) > (len(wanted.intersection(best[1])) if best else 0):
            best = layout, names
        if wanted.issubset(names):
            break
    if best:
        layout, names = best
        positions = positions_of(path, names, columns, remedy=_SELECT_THEM)
        above = lines[: layout.lines_above]
        is_spool = layout.is_spool or any(re.match(f"{PROMPT}|{BANNER}", it) for it in above)
        first_kind = next((it.kind for it in columns if positions[it.name] == 0), None)
        layout = replace(layout, positions=positions, is_spool=is_spool, first_kind=first_kind)
        _refuse_rows_above(path, above if options.no_header else above[: -2 if layout.spans else -1], layout)
        if options.quote is None and any(re.fullmatch(" *'.+' *", it) for it in layout.headings):
            remedy = """If the values are quoted so too, give --quote "'". If not, give --quote '"'."""
            raise bad_line(path, layout.lines_above, "a heading is in single quotes.", remedy=remedy)
        return layout
    for number, line in enumerate(lines, 1):
        messages.refuse_error(path, number, line)
    if any(re.match(NO_ROWS, it) for it in lines) and not any(_may_be_row(it) for it in lines):
        return None
    raise _no_layout(path, lines, table, options)


def _without_echo(lines: Iterable[str]) -> Iterator[str]:
    """Replace an echoed statement's numbered lines, and the output of SET VERIFY, with a bare prompt."""
    number = 0
    for line in lines:
        continues = number and re.match(rf" +{number + 1}[ *]( |$)", as_printed(line))
        number = number + 1 if continues else int(bool(re.match(PROMPT, as_printed(line))))
        yield "SQL>" if continues or re.match(r"(old|new) +\d+: ", line) else line


def _candidates(lines: Sequence[str], options: ImportOptions, table: Table) -> Iterator[Layout]:
    takes_feedback = options.no_header and options.feedback_as_rows and table.columns[0].kind is Kind.TEXT
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=False), 1):
        if not _may_be_row(line) and not (takes_feedback and line.strip() and not _has_session(lines[:number])):
            continue
        if _UNDERLINE.fullmatch(below):
            spans = [it.span() for it in re.finditer("[-_=]+", below)]
            # SQL*Plus may print tabs for runs of spaces.
            headings = [line.expandtabs()[a:b] if "\t" not in below else line[a:b] for a, b in spans]
            yield Layout(number + 1, [it.strip() for it in headings], "", spans, below.rstrip(), True, is_spool=True)
        for it in options.separator or _SEPARATORS:
            if it in (options.quote, options.escape):
                continue
            layout = _delimited(number, [], it, options)
            headings = _fields(line, layout)
            is_padded = it != " " and any(heading != heading.strip() for heading in headings)
            # SET MARKUP CSV prints a blank line, then quoted headings.
            is_spool = number > 1 and not lines[number - 2] and line.startswith('"')
            is_known = layout.is_quoting_known or any(part.lstrip().startswith('"') for part in line.split(it))
            yield replace(layout, headings=headings, is_padded=is_padded, is_spool=is_spool, is_quoting_known=is_known)


def _delimited(lines_above: int, headings: Sequence[str], separator: str, options: ImportOptions) -> Layout:
    quote = '"' if options.quote is None else options.quote
    escape = quote if options.escape is None else options.escape
    is_known = (options.quote, options.escape) != (None, None)
    return Layout(lines_above, headings, separator, quote=quote, escape=escape, is_quoting_known=is_known)


def _may_be_row(line: str) -> bool:
    return not re.match(MESSAGE, as_printed(line))


def _has_session(lines: Sequence[str]) -> bool:
    """Tell whether a prompt or the program's own name is among the lines, so that feedback is to be expected."""
    return any(re.match(f"{PROMPT}|{PROGRAM}", as_printed(it)) for it in lines)


def _fields(line: str, layout: Layout) -> list[str]:
    reader = csv.reader(
        [line[: csv.field_size_limit()]],
        delimiter=layout.separator,
        quotechar=layout.quote or None,
        escapechar=layout.escape_character or None,
        quoting=csv.QUOTE_MINIMAL if layout.quote else csv.QUOTE_NONE,
    )
    return next(reader)


def _names_by_position(fields: Sequence[str], table: Table) -> list[str | None]:
    names: list[str | None] = [*table.column_names]
    spare = fields[len(names) :]  # SQLcl's loader format ends rows with a separator
    return [*names, *[None] * len(spare)] if len(fields) >= len(names) and not "".join(spare).strip() else []


def _refuse_rows_above(path: Path, above: Sequence[str], layout: Layout) -> None:
    """Raise if a line above the first row may be data. Titles are skipped."""
    for number, line in enumerate(above, 1):
        if not layout.separator or not as_printed(line).strip():
            continue
        fields = _fields(line, layout)
        if not _may_be_row(line):
            fits = not any(layout.headings) and len(fields) == len(layout.headings) and layout.may_begin_with_words
            if fits and not _has_session(above[:number]):
                raise messages.may_be_feedback(path, number)
            continue
        filled = [it for it in fields if it.strip()]
        if any(layout.headings):
            is_row, cause = len(filled) > max(len(layout.headings) // 2, 2), "stands above the header"
        else:
            is_row, cause = len(filled) > 1 or line[0].isdigit(), "does not have one field for each column"
        if is_row:
            raise bad_line(path, number, f"this looks like a row, but {cause}.", remedy="Correct it, or delete it.")


def _no_layout(path: Path, lines: Sequence[str], table: Table, options: ImportOptions) -> FileError:
    if not any(lines):
        return FileError(f"{path} is empty.", remedy="Spool it again, and end with SPOOL OFF.")
    if any("\0" in it for it in lines):
        remedy = "If it is UTF-16, give --encoding utf-16-le."
        return FileError(f"{path} is not {options.encoding} text.", remedy=remedy)
    if options.no_header:
        return FileError(
            f"{path}: no line has a field for each of the {len(table.columns)} columns of {table.name}.",
            remedy="With --no-header it needs them all, in the table's order. Name its separator with --separator.",
        )
    return FileError(
        f"{path}: none of its first {MOST_LINES_ABOVE:,} lines names the columns of {table.name}.",
        remedy="Name its separator with --separator, or give --no-header if it has every column in the table's order.",
    )
