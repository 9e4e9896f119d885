"""The grammar of SQL_REDO. It parses shapes, which are statements with their literals emptied, and never rows."""

import re
from enum import IntEnum
from typing import NamedTuple


class Form(IntEnum):
    ABSENT = 0  # the redo does not give the column
    NULL = 1
    PLAIN = 2
    UNISTR = 3
    HEX = 4
    UNREADABLE = 5
    KEPT_NULL = 6  # NULL before an update that did not set the column


class Value(NamedTuple):
    form: Form
    # Which of the statement's literals spell the value. There are several if they are joined by ||.
    first_literal: int = -1
    literal_count: int = 0


class Images(NamedTuple):
    before: dict[str, Value]
    after: dict[str, Value]


_TABLE = r'"[^"]+"\."[^"]+"'
_VALUES = [
    (Form.UNISTR, re.compile(r"UNISTR\(''\)(?: ?\|\| ?UNISTR\(''\))*")),
    (Form.PLAIN, re.compile(r"''(?: ?\|\| ?'')*")),
    (Form.NULL, re.compile(r"NULL")),
    (Form.PLAIN, re.compile(r"TO_(?:DATE|TIMESTAMP|TIMESTAMP_TZ)\(''(?:, ?'')?\)")),
    (Form.HEX, re.compile(r"HEXTORAW\(''\)")),
    (Form.UNREADABLE, re.compile(r"Unsupported Type|\w+\((?:'')?\)|LM_EMPTY_STRING")),
]
_INSERT = re.compile(rf'insert into {_TABLE} ?\(((?:"[^"]+",?)+)\) values \(')
_UPDATE = re.compile(rf"update {_TABLE}(?: a)? set ")
_DELETE = re.compile(rf"delete from {_TABLE}(?: a)?")
_COLUMN = re.compile(r'(?:a\.)?(?:"([^"]+)"|ROWID) (?:=|IS) ')
_COMMA, _AND, _WHERE, _CLOSE, _END = (re.compile(text) for text in (", ?", " and ", " where ", r"\)", r";?\Z"))


def parse_shape(shape: str) -> Images:
    """Say where each column's value is before and after the change. Raises ValueError on an unknown shape."""
    return _Parser(shape).statement()


class _Parser:
    def __init__(self, shape: str) -> None:
        self._shape = shape
        self._at = 0
        self._literals = 0

    def statement(self) -> Images:
        if insert := self._take(_INSERT):
            row = {}
            for name in re.findall(r'"([^"]+)"', insert[1]):
                row[name] = self._value()
                self._take(_COMMA)
            self._expect(_CLOSE)
            images = Images({}, row)
        elif self._take(_UPDATE):
            changed = self._columns(_COMMA)
            before = self._where()
            kept_nulls = {name: Value(Form.KEPT_NULL) for name, value in before.items() if value.form is Form.NULL}
            images = Images(before, before | kept_nulls | changed)
        else:
            self._expect(_DELETE)
            images = Images(self._where(), {})
        self._expect(_END)
        return images

    def _where(self) -> dict[str, Value]:
        return self._columns(_AND) if self._take(_WHERE) else {}

    def _columns(self, separator: re.Pattern[str]) -> dict[str, Value]:
        columns = {}
        while True:
            name, value = self._expect(_COLUMN)[1], self._value()
            if name:
                columns[name] = value
            if not self._take(separator):
                return columns

    def _value(self) -> Value:
        for form, pattern in _VALUES:
            if found := self._take(pattern):
                first, count = self._literals, found[0].count("''")
                self._literals += count
                # TO_DATE's second literal is its mask.
                return Value(form, first, count if "||" in found[0] else 1) if count else Value(form)
        raise self._unknown()

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._shape, self._at):
            self._at = found.end()
        return found

    def _expect(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise self._unknown()

    def _unknown(self) -> ValueError:
        return ValueError(f"unknown form at {self._shape[self._at : self._at + 60]!r}")
