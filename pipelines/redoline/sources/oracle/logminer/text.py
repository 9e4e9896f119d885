"""Array operations on the bytes of SQL_REDO."""

import binascii

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import Bytes, Offsets, buffers_of, find, from_buffers, is_valid, null_unless
from redoline.core.changes import Ints
from redoline.sources.oracle.logminer.charsets import to_utf8
from redoline.sources.oracle.logminer.grammar import UnreadableError

_QUOTE, _DOUBLE_QUOTE, _BACKSLASH = b"'\"\\"
_SAMPLE = 64


def take_text(text: pa.Array, ascending: Ints) -> pa.Array:
    """Take strings, with no copy if those left out are empty. Null becomes empty."""
    offsets, data = buffers_of(text)
    if np.diff(offsets)[ascending].sum() < len(data):
        return text.take(ascending).fill_null("")
    return from_buffers(pa.string(), np.r_[offsets[ascending], len(data)], data)


def cut(statements: pa.Array, *, quotes_in_names: bool) -> tuple[pa.DictionaryArray, pa.ListArray]:
    """Return each statement's shape, which is what is left once its literals are emptied, and those literals."""
    offsets, data = buffers_of(statements)
    quotes = _quotes_outside_names(offsets, data) if quotes_in_names else find(data, lambda it: it == _QUOTE)
    # A quote that is never closed stays in its shape, where the grammar refuses it, and so spoils no other statement.
    first_quote = np.searchsorted(quotes, offsets)
    if len(unclosed := np.flatnonzero(np.diff(first_quote) % 2)):
        quotes = np.delete(quotes, first_quote[unclosed + 1] - 1)
    opens, closes = quotes[0::2], quotes[1::2]
    # A doubled quote looks like one literal that closes just where the next one opens, in the same statement.
    if len(doubled := np.flatnonzero(closes[:-1] + 1 == opens[1:])):
        doubled = doubled[offsets[np.searchsorted(offsets, opens[doubled + 1])] != opens[doubled + 1]]
        opens, closes = np.delete(opens, doubled + 1), np.delete(closes, doubled)

    # The pieces alternate: text between literals, which may run on into the next statement, then a literal.
    bounds = np.empty(2 * len(opens) + 2, dtype=np.int32)
    bounds[0], bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = 0, opens + 1, closes, len(data)
    pieces = from_buffers(pa.string(), bounds, data)
    first_literal = np.searchsorted(opens, offsets).astype(np.int32)
    literals = pc.take(pieces, np.arange(1, len(pieces), 2, dtype=np.int32), boundscheck=False)

    between_offsets, between = buffers_of(
        pc.take(pieces, np.arange(0, len(pieces), 2, dtype=np.int32), boundscheck=False)
    )
    shape_offsets = between_offsets[first_literal] + (offsets - bounds[2 * first_literal])
    shapes = _numbered(from_buffers(pa.string(), shape_offsets, between))
    return shapes, pa.ListArray.from_arrays(first_literal, literals)


def _numbered(shapes: pa.Array) -> pa.DictionaryArray:
    # Where a sample shows no shape twice, as with a wide table's scattered NULLs, looking for repeats does not pay.
    if len(shapes) > _SAMPLE:
        sample = shapes.take(np.arange(_SAMPLE) * len(shapes) // _SAMPLE)
        if len(sample.unique()) == _SAMPLE:
            return pa.DictionaryArray.from_arrays(np.arange(len(shapes), dtype=np.int32), shapes)
    return shapes.dictionary_encode()


def unescape(literals: pa.Array) -> pa.Array:
    return pc.replace_substring(literals, "''", "'") if (buffers_of(literals)[1] == _QUOTE).any() else literals


def _quotes_outside_names(offsets: Offsets, data: Bytes) -> Offsets:
    marks = np.flatnonzero((data == _QUOTE) | (data == _DOUBLE_QUOTE))
    is_quote = data[marks] == _QUOTE
    # Number the states 0 (outside), 1 (in a literal) and 2 (in a name). Modulo 3, ' takes state s to 1 - s and " takes
    # it to 2 - s, so the state after each mark is an alternating sum, which starts again with each statement.
    signs = 1 - 2 * (np.arange(len(marks)) % 2)
    sums = np.r_[0, np.cumsum(signs * np.where(is_quote, 1, 2))]
    first_mark = np.searchsorted(marks, offsets)
    states = signs * (sums[1:] - np.repeat(sums[first_mark[:-1]], np.diff(first_mark))) % 3
    return np.asarray(marks[is_quote & (states != 2)], np.int32)


def decode_hex(text: pa.Array) -> pa.Array:
    offsets, data = buffers_of(text)
    if (offsets & 1).any():
        raise UnreadableError("HEXTORAW has an odd number of digits")
    return null_unless(is_valid(text), from_buffers(pa.binary(), offsets >> 1, _from_hex(data)))


def decode_unistr(text: pa.Array) -> pa.Array:
    r"""Replace each \XXXX, a UTF-16 unit, with its character, and each \\ with a backslash."""
    offsets, data = buffers_of(text)
    is_escape = data == _BACKSLASH
    if (is_escape[1:] & is_escape[:-1]).any():
        offsets, data = buffers_of(pc.replace_substring(text, "\\\\", "\\005C"))
        is_escape = data == _BACKSLASH
    escapes = np.flatnonzero(is_escape)
    escapes_before = np.searchsorted(escapes, offsets)
    ends_inside_escape = len(escapes) and ((escapes_before > 0) & (escapes[escapes_before - 1] + 4 >= offsets)).any()
    if ends_inside_escape or data.max(initial=0) > 127:
        raise UnreadableError("UNISTR is not made of ASCII and whole escapes")
    digits = np.stack([data[shift:].take(escapes) for shift in range(1, 5)], axis=1)
    escaped = np.frombuffer(_from_hex(digits.ravel()), ">u2")
    is_digit = np.zeros(len(data), np.bool_)
    for shift in range(1, 5):
        is_digit[shift:] |= is_escape[:-shift]
    units = np.compress(~is_digit, data).astype(">u2")
    units[escapes - 4 * np.arange(len(escapes))] = escaped
    decoded = to_utf8(2 * (offsets - 4 * escapes_before), units.view(np.uint8), "AL16UTF16")
    return null_unless(is_valid(text), decoded)


def _from_hex(digits: Bytes) -> bytes:
    try:
        return binascii.unhexlify(digits.data)
    except binascii.Error:
        raise UnreadableError("a hexadecimal digit is expected") from None
