"""The grammar of SQL_REDO. Only distinct terms are parsed, so no Python code runs for each row.

A shape is a statement with its literals emptied, and a term is the part of a shape that deals with one column. A table
can show endless shapes, but only a few terms for each column. Here they are set apart by bars:

    insert into "S"."T"("A","B","C") values ('',|NULL,|HEXTORAW(''));
    update "S"."T" set |"A" = '' where |"A" IS NULL and |"B" = '' and ROWID = '';
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class UnreadableError(ValueError):
    """Says what is wrong with a statement, without quoting it: after a stray quote, even its shape holds values."""


class Form(IntEnum):
    """How a statement spells a column's value."""

    ABSENT = 0  # the statement does not name the column
    WITHHELD = 1  # it names the column, but has a placeholder for its value
    NULL = 2
    OLD_NULL = 3  # NULL in the WHERE clause
    EMPTY = 4
    UNKNOWN = 5
    # These have a value in their literals.
    PLAIN = 6
    UNISTR = 7
    HEX = 8
    TIME = 9
    INTERVAL = 10
    STORED = 11  # the bytes of a column that is named by its number


class Clause(IntEnum):
    """A part of a statement. Each is a bit, so that several can be named at once."""

    START = 1
    VALUES = 2
    SET = 4
    WHERE = 8


class Term(NamedTuple):
    """The parsed part of a shape that deals with one column."""

    # The clauses in which the term may stand, and the one in which the next term does.
    clauses: int
    next_clause: Clause
    form: Form
    # How many literals spell the value: several if they are joined by ||. Masks and ROWIDs follow them.
    value_literals: int
    all_literals: int
    # The term's column. An insert's first term lists all the insert's columns.
    names: tuple[str, ...]


MALFORMED = "its text is cut short, holds an unescaped quote, or has an unknown form"
# A statement that parses, and names no column.
NO_VALUES = 'delete from "_"."_"'

_NAME, _ALIAS = r'"[^"]+"', r"(?:a\.)?"
_TABLE, _ROWID, _END = rf"{_NAME}\.{_NAME}", rf"{_ALIAS}ROWID = ''", r";?\s*"
_INSERT = re.compile(rf"insert into {_TABLE} ?\(({_NAME}(?:, ?{_NAME})*)\) values \(")
_UPDATE = re.compile(rf"update {_TABLE}(?: a)? set {_ALIAS}")
_DELETE = re.compile(rf"delete from {_TABLE}(?: a(?!nd))?")
_COLUMN = re.compile(r'"([^"]+)" (?:= |IS (?=NULL))')
_COMMENT = re.compile(r" ?(?:/\*[\w ]*\*/ ?)?")
_VALUES = [
    (Form.UNISTR, re.compile(r"UNISTR\(''\)(?: ?\|\| ?UNISTR\(''\))*")),
    (Form.PLAIN, re.compile(r"''(?: ?\|\| ?'')*")),
    (Form.NULL, re.compile(r"NULL\b")),
    (Form.TIME, re.compile(r"TO_(?:DATE|TIMESTAMP|TIMESTAMP_TZ)\(''(?:, ?'')?\)")),
    (Form.INTERVAL, re.compile(r"TO_(?:YM|DS)INTERVAL\(''\)")),
    (Form.HEX, re.compile(r"HEXTORAW\(''\)(?: ?\|\| ?HEXTORAW\(''\))*")),
    (Form.PLAIN, re.compile(r"(?:CHARTOROWID|XMLTYPE)\(''\)")),
    (Form.EMPTY, re.compile(r"EMPTY_[BC]LOB\(\)")),
    (Form.WITHHELD, re.compile(r"Unsupported(?: Type)?\b|LM_EMPTY_STRING\b")),
]
# Any other value: a bare word or number, or a call such as an object's constructor.
_WORD = re.compile(rf"(?:{_NAME}\.)+{_NAME}(?=\()|[\w$#.+-]+")
_ARGUMENT = re.compile(rf"""{_NAME}|''|[^'"]""")


class _Ending(NamedTuple):
    clauses: int
    next_clause: Clause
    pattern: re.Pattern[str]


def _conditions(clause: Clause, word: str) -> list[_Ending]:
    return [
        _Ending(clause, Clause.WHERE, re.compile(rf" {word} (?:{_ROWID} and )?{_ALIAS}")),
        _Ending(clause, Clause.START, re.compile(rf" {word} {_ROWID}{_END}")),
    ]


_AFTER_VALUE = [
    _Ending(Clause.VALUES, Clause.VALUES, re.compile(",")),
    _Ending(Clause.VALUES, Clause.START, re.compile(rf"\){_END}")),
]
_AFTER_DELETE = [_Ending(Clause.SET | Clause.WHERE, Clause.START, re.compile(_END)), *_conditions(Clause.SET, "where")]
_AFTER_COLUMN = [
    *_AFTER_DELETE,
    *_conditions(Clause.WHERE, "and"),
    _Ending(Clause.SET, Clause.SET, re.compile(rf", ?{_ALIAS}")),
]
_LONGEST_CACHED = 300


def parse_term(text: str) -> Term:
    return _cached(text) if len(text) <= _LONGEST_CACHED else _parse(text)


def _parse(text: str) -> Term:
    if _UPDATE.fullmatch(text):
        return Term(Clause.START, Clause.SET, Form.ABSENT, 0, 0, ())
    if delete := _DELETE.match(text):
        return Term(Clause.START, _ending(text[delete.end() :], _AFTER_DELETE)[1], Form.ABSENT, 0, _literals(text), ())
    if insert := _INSERT.match(text):
        names = tuple(insert[1].split('"')[1::2])
        return _with_value(text[insert.end() :], _AFTER_VALUE, names)._replace(clauses=Clause.START)
    if column := _COLUMN.match(text):
        return _with_value(text[column.end() :], _AFTER_COLUMN, (column[1],))
    return _with_value(text, _AFTER_VALUE, ())


_cached = lru_cache(maxsize=2**15)(_parse)


def _with_value(text: str, endings: list[_Ending], names: tuple[str, ...]) -> Term:
    text = _COMMENT.sub("", text, count=1)
    form, end = _value(text)
    ending = _ending(text[end:], endings)
    count = 0 if form < Form.PLAIN else 1 if form is Form.TIME else _literals(text[:end])
    return Term(ending.clauses, ending.next_clause, form, count, _literals(text), names)


def _value(text: str) -> tuple[Form, int]:
    """Return the form of the value with which the text starts, and where it ends."""
    for form, pattern in _VALUES:
        if found := pattern.match(text):
            return form, found.end()
    found, depth = _WORD.match(text), 0
    while found and (depth or text.startswith("(", found.end())):
        if found := _ARGUMENT.match(text, found.end()):
            depth += (found[0] == "(") - (found[0] == ")")
    if not found:
        raise UnreadableError(MALFORMED)
    return Form.UNKNOWN, found.end()


def _ending(text: str, endings: list[_Ending]) -> _Ending:
    for ending in endings:
        if ending.pattern.fullmatch(text):
            return ending
    raise UnreadableError(MALFORMED)


def _literals(text: str) -> int:
    return re.sub(_NAME, "", text).count("''")
