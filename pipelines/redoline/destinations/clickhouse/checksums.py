"""ClickHouse's half of `core.checksums`, and exact sums."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import pyarrow as pa

from redoline.core.checksums import Buckets, Checksums, Pair, joined
from redoline.core.key_range import KeyRange
from redoline.core.limits import DATE, NUMBER_PLACES
from redoline.core.number_types import type_for_values, type_that_holds
from redoline.core.table import FLOATS, NUMBERS, TIMES, Column, Kind
from redoline.destinations.clickhouse.client import Client, literal, quote
from redoline.destinations.clickhouse.types import EXACT, bare, column_type, value_sql

# No Oracle value is formatted like this, so a row that has it is always compared in full.
_LOOK_AT_IT = "'!'"
_ROWID_DIGITS = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/"


@dataclass(frozen=True)
class CopiedRows:
    """A query's rows from a cloned table, of which checksums and sums can be taken."""

    client: Client
    query: str

    def checksums(self, key: Sequence[Pair], columns: Sequence[Pair], within: Buckets, modulus: int) -> Checksums:
        found = self.client.rows(
            f"WITH {key_number(key)} AS __key SELECT __key % {modulus} AS __bucket, count(), "
            f"toString(sum(toUInt128({_digest(columns)}))) FROM ({self.query}) "
            f"WHERE {within.condition('__key')} GROUP BY __bucket"
        )
        checksums: dict[int, tuple[int, int]] = {}
        for bucket, count, total in found:  # each shard has its share of a bucket
            count_so_far, total_so_far = checksums.get(bucket, (0, 0))
            checksums[bucket] = count_so_far + count, total_so_far + int(total)
        return checksums

    def sums(self, columns: Sequence[Pair]) -> tuple[int, list[Fraction]]:
        """Return the number of rows, and each column's sum."""
        sums = (f"toString(sum(toDecimal256({quote(it.stored.target_name)}, {_places(it.stored)})))" for it in columns)
        of_shards = self.client.rows(f"SELECT {', '.join(['count()', *sums])} FROM ({self.query})")
        counts, *totals = zip(*of_shards, strict=True)
        return sum(counts), [sum((Fraction(it or 0) for it in shares), Fraction()) for shares in totals]


def is_same_sum(column: Column, exact: Fraction, found: Fraction) -> bool:
    """Compare modulo 2^256, because ClickHouse's sums wrap around."""
    return not (exact - found) * 10 ** _places(column) % 2**256


def key_number(key: Sequence[Pair]) -> str:
    return f"bitShiftRight({_digest(key)}, 32)"


def within(key: Sequence[Column], keys: KeyRange) -> list[str]:
    def term(at: int, sign: str, value: str) -> str:
        column, sides = key[at], [quote(key[at].target_name), literal(value)]
        if column.kind is Kind.ROWID:
            sides = [f"translate({it}, '{_ROWID_DIGITS}', '{''.join(sorted(_ROWID_DIGITS))}')" for it in sides]
        elif column.kind is Kind.BINARY:
            sides[1] = f"unhex({sides[1]})"
        elif column.kind is Kind.NUMBER:  # Oracle may have a key that the copy's type cannot hold
            kind = type_that_holds(bare(column_type(column)), type_for_values(pa.array([value])))
            sides[1] = f"CAST({sides[1]} AS {kind})"
        elif column.clickhouse_type == DATE:  # a key that fits has no time of day
            sides[1] = f"toDate32({literal(value.partition(' ')[0])})"
        else:
            sides[1] = f"CAST({sides[1]} AS {bare(column_type(column))})"
        return f" {sign} ".join(sides)

    return keys.conditions(term)


def _places(column: Column) -> int:
    return NUMBER_PLACES if column.kind is Kind.NUMBER else max(column.scale, 0)


def _digest(columns: Sequence[Pair]) -> str:
    spellings = [f"ifNull({_spelled(it)}, '')" for it in columns]
    return f"halfMD5({joined(spellings, _md5)})"


def _md5(value: str) -> str:
    return f"hex(MD5({value}))"


def _spelled(pair: Pair) -> str:
    stored, kind = pair.stored, pair.in_oracle.kind
    value, exact = value_sql(stored), f"{EXACT}[{literal(stored.target_name)}]"
    if stored.mask:
        return f"if({value} IS NULL, '', {_LOOK_AT_IT})"
    if kind in FLOATS:
        return _md5(_as_oracle_stores(value, 32 if kind is Kind.FLOAT32 else 64))
    if kind in (Kind.TEXT, Kind.BINARY):
        return _md5(f"unhex({value})" if kind is not stored.kind else value)
    text = f"toString(toUInt8({value}))" if stored.opaque_type == "BOOLEAN" else f"toString({value})"
    if stored.kind is Kind.NUMBER:
        is_rounded = f"round(toDecimal256OrZero({exact}, {NUMBER_PLACES + 1}), {NUMBER_PLACES}) = {value}"
        text = f"multiIf({exact} = '', {text}, {is_rounded}, {exact}, {_LOOK_AT_IT})"
    elif stored.clamps:
        text = f"if({exact} = '', {text}, {_LOOK_AT_IT})"
    if kind in TIMES and stored.scale:
        return rf"replaceRegexpOne({text}, '\\.?0*$', '')"
    if kind in (*NUMBERS, Kind.SECONDS) and stored.kind is not Kind.INTEGER:  # Oracle writes .5
        return f"substring(replaceOne(replaceOne(' ' || {text}, ' 0.', ' .'), '-0.', '-.'), 2)"
    return text


def _as_oracle_stores(value: str, size: int) -> str:
    bits, top = f"reinterpretAsUInt{size}({value})", 2 ** (size - 1)
    stored = f"toUInt{size}(if({bits} >= {top}, bitNot({bits}), {bits} + {top}))"
    return f"reverse(reinterpretAsFixedString({stored}))"
