"""Reads the bytes that Oracle stores, which is all that LogMiner shows once a table's layout has changed.

They are spelled as LogMiner would have spelled them, so that one conversion gives every value its type.
"""

import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of, from_buffers
from redoline.core.changes import Ints, Mask
from redoline.core.numbers import written_out
from redoline.core.table import Column, Kind
from redoline.sources.oracle.logminer.charsets import to_utf8
from redoline.sources.oracle.logminer.grammar import UnreadableError

_BIAS = 2**31
_ROWID_DIGITS = np.frombuffer(f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/".encode(), np.uint8)


def spell_stored(column: Column, stored: pa.Array) -> pa.Array:
    """Return the text of these stored values, none of which may be null."""
    match column.kind:
        case Kind.INTEGER | Kind.DECIMAL | Kind.NUMBER:
            return _number(stored)
        case Kind.FLOAT32:
            return _float(stored, 4)
        case Kind.FLOAT64:
            return _float(stored, 8)
        case Kind.TIMESTAMP:
            return _timestamp(_matrix(stored, 7, 11))
        case Kind.INSTANT:  # the last two bytes of 13 name the zone, but the clock before them is in UTC
            return _joined(_timestamp(_matrix(stored, 7, 11, 13)), " ", column.stored_zone)
        case Kind.MONTHS:
            return _months(_matrix(stored, 5))
        case Kind.SECONDS:
            return _seconds(_matrix(stored, 11))
        case Kind.ROWID:
            return _rowid(_matrix(stored, 10))
        case Kind.TEXT:
            return to_utf8(*buffers_of(stored), column.character_set)
        case Kind.BINARY | Kind.UNSUPPORTED:
            return stored


def _number(stored: pa.Array) -> pa.Array:
    """An exponent of 100, then digits in base 100. A negative number has both inverted, and may end in 102."""
    matrix, lengths = _matrix(stored, *range(1, 22)), np.diff(buffers_of(stored)[0])
    head, body = matrix[:, 0], matrix[:, 1 : max(lengths.max(), 2)]
    negative = head < 128
    counts = lengths - 1 - (negative & (matrix[np.arange(len(matrix)), lengths - 1] == 102))
    digits = np.where(negative[:, None], 101 - body, body - 1) * (np.arange(body.shape[1]) < counts[:, None])
    infinite = ((head == 0) & (lengths == 1)) | ((head == 255) & (body[:, 0] == 101))
    _require(infinite | (((digits >= 0) & (digits < 100)).all(axis=1) & ((counts > 0) | (head == 128))))
    digits[infinite] = 0
    pairs = _text(np.stack([digits // 10, digits % 10], axis=2).reshape(len(digits), -1) + ord("0"))
    exponent = 2 * (np.where(negative, 62 - head, head - 193) + 1) * (counts > 0)
    text = pc.if_else(infinite, "~", written_out(_joined(".", pairs, "E", _digits(exponent, 0))))
    # Oracle writes no zero before the point.
    return _joined(pc.if_else(negative, "-", ""), pc.ascii_lpad(pc.ascii_ltrim(text, "0"), 1, "0"))


def _float(stored: pa.Array, size: int) -> pa.Array:
    bits = _matrix(stored, size).astype(np.uint8).view(f">u{size}")[:, 0].astype(f"u{size}")
    top = bits.dtype.type(1 << 8 * size - 1)
    return pa.array(np.where(bits & top, bits ^ top, ~bits).view(f"f{size}")).cast(pa.string())


def _timestamp(matrix: Ints) -> pa.Array:
    century, year, month, day, hour, minute, second = matrix[:, :7].T
    nanoseconds = _unsigned(matrix[:, 7:11])
    _require(nanoseconds < 10**9)
    year = (century - 100) * 100 + year - 100
    date = _joined(pc.if_else(year < 0, "-", ""), _digits(abs(year), 4), "-", _digits(month), "-", _digits(day))
    return _joined(date, " ", _clock(hour - 1, minute - 1, second - 1, nanoseconds))


def _months(matrix: Ints) -> pa.Array:
    sign, (years, months) = _signed(_unsigned(matrix[:, :4]) - _BIAS, matrix[:, 4] - 60)
    return _joined(sign, _digits(years), "-", _digits(months))


def _seconds(matrix: Ints) -> pa.Array:
    fields = _unsigned(matrix[:, :4]) - _BIAS, *(matrix[:, 4:7].T - 60), _unsigned(matrix[:, 7:]) - _BIAS
    sign, (days, *clock) = _signed(*fields)
    return _joined(sign, _digits(days), " ", _clock(*clock))


def _rowid(matrix: Ints) -> pa.Array:
    address = _unsigned(matrix[:, 4:8])
    # The object, file, block and row, each with its number of digits in base 64.
    fields = (_unsigned(matrix[:, :4]), 6), (address >> 22, 3), (address % 2**22, 6), (_unsigned(matrix[:, 8:]), 3)
    digits = [field[:, None] >> 6 * np.arange(count)[::-1] & 63 for field, count in fields]
    return _text(_ROWID_DIGITS[np.hstack(digits)])


def _matrix(stored: pa.Array, *sizes: int) -> Ints:
    """Lay the values out one to a row, padded with zeros."""
    offsets, data = buffers_of(stored)
    lengths = np.diff(offsets)
    _require(np.isin(lengths, sizes))
    matrix = np.zeros((len(stored), max(sizes)), np.int64)
    matrix[np.arange(max(sizes)) < lengths[:, None]] = data
    return matrix


def _unsigned(big_endian: Ints) -> Ints:
    return big_endian @ 256 ** np.arange(big_endian.shape[1])[::-1]


def _signed(*fields: Ints) -> tuple[pa.Array, Ints]:
    """Take the one sign out of an interval's fields."""
    stacked = np.stack(fields)
    negative = (stacked < 0).any(axis=0)
    _require(~(negative & (stacked > 0)))
    return pc.if_else(negative, "-", "+"), abs(stacked)


def _clock(*fields: Ints) -> pa.Array:
    hours, minutes, seconds, nanoseconds = fields
    return _joined(_digits(hours), ":", _digits(minutes), ":", _digits(seconds), ".", _digits(nanoseconds, 9))


def _digits(numbers: Ints, width: int = 2) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), width, "0")


def _text(characters: np.ndarray) -> pa.Array:
    rows, width = characters.shape
    return from_buffers(pa.string(), np.arange(rows + 1) * width, characters.astype(np.uint8).ravel())


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _require(valid: Mask) -> None:
    if not valid.all():
        raise UnreadableError("its stored bytes are not of the column's type")
