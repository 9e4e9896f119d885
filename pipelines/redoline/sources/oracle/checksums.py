"""Oracle's half of `core.checksums`, and exact sums."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from redoline.core.checksums import Buckets, Checksums, Pair, joined
from redoline.core.errors import OracleError, TransientError
from redoline.core.limits import NUMBER_DIGITS, NUMBER_PLACES
from redoline.core.table import NUMBERS, TIMES, Kind
from redoline.sources.oracle.expressions import comparable, is_read_as_lob
from redoline.sources.oracle.selection import Selection, where
from redoline.sources.oracle.session import Session

_OF_NOTHING = hashlib.md5(usedforsecurity=False).hexdigest().upper()
# This many characters always fit in the 2,000 bytes of a RAW as UTF-8.
_MOST_CONVERTED_CHARACTERS = 500
# SUM rounds past 38 digits, so each number is split into parts of this many digits, which are summed separately.
_DIGITS_PER_SUM = 24
# A query's aggregates must fit one block, or it fails with ORA-01467.
_SUMS_PER_QUERY = 200


def may_hash_lobs(session: Session) -> bool:
    try:
        session.rows(f"SELECT {_lob_md5('HEXTORAW(:probe)')} FROM dual", probe="00")
    except OracleError as error:
        if isinstance(error, TransientError):
            raise
        return False
    return True


def can_spell(pair: Pair, *, hashes_lobs: bool) -> bool:
    if pair.stored.mask:
        return pair.stored.mask == "blank"
    return not pair.in_oracle.oracle_type.startswith("LONG") and (hashes_lobs or not is_read_as_lob(pair.in_oracle))


@dataclass(frozen=True)
class OracleRows:
    """Computes checksums and sums of a selection of rows, as of an SCN or in a read-only transaction."""

    session: Session
    selection: Selection
    binds: Mapping[str, object]

    def checksums(self, key: Sequence[Pair], columns: Sequence[Pair], within: Buckets, modulus: int) -> Checksums:
        number = key_number(key)
        values = [f"MOD({number}, {modulus}) bucket", f"{_leading(columns, 16)} digest"]
        rows = self._select(values, within.condition(number))
        found = self._run(f"SELECT bucket, COUNT(*), TO_CHAR(SUM(digest)) FROM ({rows}) GROUP BY bucket")
        return {int(bucket): (int(count), int(total)) for bucket, count, total in found}

    def sums(self, columns: Sequence[Pair]) -> tuple[int, list[Fraction]]:
        """Return the number of rows, and each column's sum."""
        parts = [(0, "1"), *((at, part) for at, it in enumerate(columns, 1) for part in _parts(it))]
        totals = [Fraction()] * (len(columns) + 1)
        for start in range(0, len(parts), _SUMS_PER_QUERY):
            some = parts[start : start + _SUMS_PER_QUERY]
            (row,) = self._run(self._select([f"TO_CHAR(SUM({part}), 'TM9')" for _, part in some]))
            for (at, _), total in zip(some, row, strict=True):
                totals[at] += Fraction(total or 0)
        return int(totals[0]), totals[1:]

    def _select(self, values: list[str], *conditions: str) -> str:
        terms = [*self.selection.conditions, *conditions]
        return f"SELECT {', '.join(values)} FROM {self.selection.source}{where(terms)}"

    def _run(self, sql: str) -> list[tuple[str, ...]]:
        return self.session.rows(sql, **self.selection.binds, **self.binds)


def key_number(key: Sequence[Pair]) -> str:
    return _leading(key, 8)


def _leading(columns: Sequence[Pair], hex_digits: int) -> str:
    digest = _md5(joined(list(map(_spelled, columns)), _md5))
    return f"TO_NUMBER(SUBSTR({digest}, 1, {hex_digits}), '{'X' * hex_digits}')"


def _md5(value: str) -> str:
    return f"RAWTOHEX(STANDARD_HASH({value}, 'MD5'))"


def _lob_md5(value: str) -> str:
    return f"RAWTOHEX(SYS.DBMS_CRYPTO.HASH({value}, 2))"


def _spelled(pair: Pair) -> str:
    column = pair.in_oracle
    if pair.stored.mask:
        return "''"
    value = comparable(column)
    if column.kind is Kind.MONTHS:
        return f"TO_CHAR(EXTRACT(YEAR FROM {value}) * 12 + EXTRACT(MONTH FROM {value}), 'TM9')"
    if column.kind is Kind.SECONDS:
        units = {"DAY": 86400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}
        return f"TO_CHAR({' + '.join(f'EXTRACT({unit} FROM {value}) * {it}' for unit, it in units.items())}, 'TM9')"
    if column.kind in NUMBERS:
        return f"TO_CHAR({value}, 'TM9')"
    if column.oracle_type == "DATE":
        return f"LTRIM(TO_CHAR({value}, 'SYYYY-MM-DD HH24:MI:SS'))"
    if column.kind in TIMES:
        return f"RTRIM(RTRIM(LTRIM(TO_CHAR({value}, 'SYYYY-MM-DD HH24:MI:SS.FF9')), '0'), '.')"
    if column.kind is Kind.ROWID:
        return f"ROWIDTOCHAR({value})"
    if is_read_as_lob(column):
        length = f"DBMS_LOB.GETLENGTH({value})"
        return f"CASE SIGN({length}) WHEN 0 THEN '{_OF_NOTHING}' WHEN 1 THEN {_lob_md5(value)} END"
    if column.kind is Kind.TEXT and column.character_set not in ("AL32UTF8", None):
        digest = _md5(f"UTL_I18N.STRING_TO_RAW({value}, 'AL32UTF8')")
        is_short = f"LENGTH({value}) <= {_MOST_CONVERTED_CHARACTERS}"
        return f"CASE WHEN {is_short} THEN {digest} WHEN {value} IS NOT NULL THEN 'too long' END"
    # STANDARD_HASH hashes the bytes that Oracle stores.
    return f"CASE WHEN {value} IS NOT NULL THEN {_md5(value)} END"


def _parts(pair: Pair) -> list[str]:
    """Return expressions that add up to the value as the target stores it."""
    stored, value = pair.stored, comparable(pair.in_oracle)
    digits, places = stored.precision, max(stored.scale, 0)
    if stored.kind is Kind.NUMBER:
        digits, places, value = NUMBER_DIGITS, NUMBER_PLACES, f"ROUND({value}, {NUMBER_PLACES})"
    heads = [value, *(f"TRUNC({value}, {places - cut})" for cut in range(_DIGITS_PER_SUM, digits, _DIGITS_PER_SUM))]
    return [*(f"{head} - {shorter}" for head, shorter in pairwise(heads)), heads[-1]]
