"""Random tables and changes, whole and damaged. FUZZ_EXAMPLES=5000 makes a longer run."""

import os
import struct
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal
from random import Random
from typing import Any, NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from redoline.core.errors import TableError
from redoline.core.table import Kind
from tests.support.redo import decoded, number_text, plain, statement, table_of, unistr

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")))
WIDE = Context(prec=200)
SYNTAX = ["'", '"', ",", "(", ")", " ", "\\", ";", "NULL", " and ", " where ", " = ", " || ", "a.", "/* */", "\n", "\0"]
PHRASES = ["','", "', \"", "' and ROWID = '", ") values (", " IS NULL", "é", "😀", "x"]
HOSTILE = st.lists(st.sampled_from(SYNTAX + PHRASES), min_size=1, max_size=5).map("".join)
OPERATIONS = st.sampled_from(["insert", "update", "delete"])
TEXTS = HOSTILE | st.text(min_size=1)


class Value(NamedTuple):
    python: Any
    literal: str
    stored: bytes | None

    def spelled(self, as_stored):
        return f"HEXTORAW('{self.stored.hex()}')" if as_stored and self.stored else self.literal


def number(digits, exponent, with_exponent):
    value = WIDE.scaleb(digits, exponent)
    literal = plain(format(value, "E") if with_exponent else number_text(value))
    if not digits:
        return Value(value, literal, b"\x80")
    pairs, rest = [], abs(digits) * 10 ** (exponent % 2)
    while rest:
        rest, pair = divmod(rest, 100)
        pairs.insert(0, pair)
    power, pairs = exponent // 2 + len(pairs) - 1, bytes(pairs).rstrip(b"\0")
    positive, negative = [193 + power, *(it + 1 for it in pairs)], [62 - power, *(101 - it for it in pairs), 102]
    return Value(value, literal, bytes(positive if digits > 0 else negative[:21]))


def numbers(digits, exponents):
    return st.builds(number, st.integers(1 - 10**digits, 10**digits - 1), exponents, st.booleans())


def double(value):
    (bits,) = struct.unpack(">Q", struct.pack(">d", value))
    return Value(value, plain(f"{value:.16E}".title()), (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8))


def moment(utc, spelling, minutes=0):
    clock = (utc + timedelta(minutes=minutes)).isoformat(" ", "microseconds")
    offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    head = [utc.year // 100 + 100, utc.year % 100 + 100, utc.month, utc.day, utc.hour + 1, utc.minute + 1]
    stored = bytes([*head, utc.second + 1]) + (utc.microsecond * 1000).to_bytes(4)
    stored = stored + b"\x14\x3c" if "TZ" in spelling else stored if utc.microsecond else stored[:7]
    return Value(utc.replace(tzinfo=UTC), spelling.format(clock, offset), stored)


def months(count):
    sign, (years, rest) = -1 if count < 0 else 1, divmod(abs(count), 12)
    stored = struct.pack(">IB", 2**31 + sign * years, 60 + sign * rest)
    return Value(count, f"TO_YMINTERVAL('{'-' if count < 0 else '+'}{years:09}-{rest:02}')", stored)


def seconds(sign, days, clock, nanoseconds):
    fields = [clock.hour, clock.minute, clock.second]
    total = Decimal(f"{days * 86400 + fields[0] * 3600 + fields[1] * 60 + fields[2]}.{nanoseconds:09}")
    literal = f"TO_DSINTERVAL('{'-' if sign < 0 else '+'}{days:09} {clock:%H:%M:%S}.{nanoseconds:09}')"
    stored = struct.pack(">I3BI", 2**31 + sign * days, *(60 + sign * it for it in fields), 2**31 + sign * nanoseconds)
    return Value(sign * total, literal, stored)


def national(parts):
    return Value("".join(parts), " || ".join(map(unistr, parts)), "".join(parts).encode("utf-16-be"))


NINE_DIGITS = st.integers(0, 10**9 - 1)
TYPES = {
    "NUMBER": numbers(38, st.integers(-128, 85)),
    "NUMBER(18)": numbers(18, st.just(0)),
    "NUMBER(38,10)": numbers(38, st.just(-10)),
    "BINARY_DOUBLE": st.floats(allow_nan=False).map(double),
    "VARCHAR2(4000)": TEXTS.map(lambda it: Value(it, plain(it), it.encode())),
    "NVARCHAR2(2000)": st.lists(TEXTS, min_size=1, max_size=3).map(national),
    "RAW(99)": st.binary(min_size=1).map(lambda it: Value(it, f"HEXTORAW('{it.hex()}')", it)),
    "DATE": st.datetimes().map(
        lambda it: moment(it.replace(microsecond=0), "TO_DATE(' {:.19}', 'SYYYY-MM-DD HH24:MI:SS')")
    ),
    "TIMESTAMP(6)": st.builds(moment, st.datetimes(), st.just("TO_TIMESTAMP('{}000')")),
    "TIMESTAMP(6) WITH TIME ZONE": st.builds(
        moment,
        st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30)),
        st.just("TO_TIMESTAMP_TZ(' {}000 {}')"),
        st.integers(-12 * 60, 14 * 60),
    ),
    "INTERVAL YEAR(9) TO MONTH": st.integers(1 - 12 * 10**9, 12 * 10**9 - 1).map(months),
    "INTERVAL DAY(9) TO SECOND(9)": st.builds(seconds, st.sampled_from([1, -1]), NINE_DIGITS, st.times(), NINE_DIGITS),
}
NULL = Value(None, "NULL", None)


class Change(NamedTuple):
    sql: str
    before: dict
    after: dict


@st.composite
def schemas(draw):
    stems = draw(st.lists(st.just("C") | HOSTILE.map(lambda it: it.replace('"', "")), min_size=1, max_size=6))
    # No small edit turns one of these names into another.
    ends = draw(st.sampled_from(["", " ", ",", "a."]))
    return {f"{stem}{str(at) * 3}{ends}": draw(st.sampled_from(list(TYPES))) for at, stem in enumerate(stems)}


@st.composite
def changes(draw, schema):
    operation, as_stored = draw(OPERATIONS), draw(st.booleans())

    def row(at_least):
        names = draw(st.lists(st.sampled_from(list(schema)), min_size=at_least, unique=True))
        return {name: draw(TYPES[schema[name]]) if draw(st.integers(0, 3)) else NULL for name in names}

    def spelled(values):
        numbered = {name: f"COL {at}" if as_stored else name for at, name in enumerate(schema, 1)}
        return {numbered[name]: value.spelled(as_stored) for name, value in values.items()}

    written, where = {} if operation == "delete" else row(1), {} if operation == "insert" else row(0)
    sql = statement(operation, spelled(written), spelled(where), alias=draw(st.booleans()))
    if operation != "insert" and draw(st.booleans()):
        sql += f" {'and' if where else 'where'} ROWID = 'AAAS9kAAMAAAACFAAB'"
    images = where, {} if operation == "delete" else where | written
    return Change(sql + draw(st.sampled_from(["", ";"])), *({k: v.python for k, v in it.items()} for it in images))


def read(schema, statements):
    """Return each statement's images before and after, with only the columns that it gives."""
    table, rows, sides = table_of(schema), np.arange(len(statements)), []
    result = decoded(table, statements)
    for decode, gives in ((result.before, result.given_before), (result.after, result.given_after)):
        batch = decode(rows, table.column_names, absent_as_null=True)
        batch.validate(full=True)
        masks = gives(rows, table.column_names)
        columns = [[comparable(column, it) for it in batch[column.name]] for column in table.columns]
        sides.append([{name: columns[at][row] for at, name in enumerate(schema) if masks[row, at]} for row in rows])
    return list(zip(*sides, strict=True))


def comparable(column, scalar):
    try:
        value = scalar.as_py()
        return Decimal(value) if column.kind is Kind.NUMBER and value else value
    except ArithmeticError:  # a damaged NUMBER or year, which is for `storable` to refuse
        return scalar


def read_or_refuse(schema, statements):
    try:
        return read(schema, statements)
    except TableError:
        return None


def differing(found, expected):
    return [name for name, value in found.items() if name not in expected or value != expected[name]]


@fuzz
@given(schemas(), st.data())
def test_whole_statements_give_their_rows(schema, data):
    batch = data.draw(st.lists(changes(schema), min_size=1, max_size=5))

    assert read(schema, [it.sql for it in batch]) == [(it.before, it.after) for it in batch]


@fuzz
@given(schemas(), st.data(), st.integers())
def test_damage_is_refused_or_stays_in_one_value(schema, data, seed):
    first, victim, last = (data.draw(changes(schema)) for _ in range(3))
    random = Random(seed)
    for _ in range(10):
        at, sql = random.randrange(len(victim.sql)), victim.sql
        piece = random.choice(SYNTAX)
        damaged = random.choice([sql[:at], sql[:at] + sql[at + 1 :], sql[:at] + piece + sql[at:]])

        if found := read_or_refuse(schema, [first.sql, damaged, last.sql]):
            assert found[::2] == [(first.before, first.after), (last.before, last.after)]
            assert len(differing(found[1][0], victim.before)) <= 1
            assert len(differing(found[1][1], victim.after)) <= 1


@fuzz
@given(OPERATIONS, st.sampled_from("ABC"), st.lists(HOSTILE | st.sampled_from("ABC")))
def test_an_unescaped_quote_never_shifts_a_column(operation, name, parts):
    text = "it'" + "".join(parts)
    row = {"A": "1", "B": "2", "C": "3"} | {name: text}
    literals = {name: f"'{value}'" for name, value in row.items()}

    if found := read_or_refuse(dict.fromkeys(row, "VARCHAR2(9000)"), [statement(operation, literals, literals)]):
        # Text such as a''b makes a valid statement about another value, and no reader can tell.
        image = found[0][operation != "delete"]
        assert image | {name: text} == row
