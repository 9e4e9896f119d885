"""Array operations on the bytes of SQL_REDO."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from redoline.model.changes import Ints

Bytes = npt.NDArray[np.uint8]
Offsets = npt.NDArray[np.int32]
_QUOTE, _DOUBLE_QUOTE, _BACKSLASH = b"'\"\\"


def buffers_of(text: pa.Array) -> tuple[Offsets, Bytes]:
    """Return where each string starts, and the bytes of all of them."""
    _, offset_buffer, data = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[text.offset : text.offset + len(text) + 1]
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_buffers(kind: pa.DataType, offsets: npt.NDArray[np.integer], data: Bytes | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def take_text(text: pa.Array, ascending: Ints) -> pa.Array:
    """Take strings, with no copy if those left out are empty. Null becomes empty."""
    offsets, data = buffers_of(text)
    if np.diff(offsets)[ascending].sum() < len(data):
        return text.take(ascending).fill_null("")
    return from_buffers(pa.string(), np.r_[offsets[ascending], len(data)], data)


def cut(statements: pa.Array, *, quotes_in_names: bool) -> tuple[pa.DictionaryArray, pa.ListArray]:
    """Return each statement's shape, which is what is left once its literals are emptied, and those literals."""
    offsets, data = buffers_of(statements)
    quotes = _quotes_outside_names(data) if quotes_in_names else np.flatnonzero(data == _QUOTE)
    # A quote that is never closed stays in its shape, where the grammar refuses it, and so spoils no other statement.
    first_quote = np.searchsorted(quotes, offsets)
    if len(unclosed := np.flatnonzero(np.diff(first_quote) % 2)):
        quotes = np.delete(quotes, first_quote[unclosed + 1] - 1)
    opens, closes = quotes[0::2], quotes[1::2]
    # A doubled quote looks like one literal that closes just where the next one opens.
    if len(doubled := np.flatnonzero(closes[:-1] + 1 == opens[1:])):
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
    shapes = from_buffers(pa.string(), shape_offsets, between).dictionary_encode()
    return shapes, pa.ListArray.from_arrays(first_literal, literals)


def unescape(literals: pa.Array) -> pa.Array:
    return pc.replace_substring(literals, "''", "'") if (buffers_of(literals)[1] == _QUOTE).any() else literals


def _quotes_outside_names(data: Bytes) -> Ints:
    marks = np.flatnonzero((data == _QUOTE) | (data == _DOUBLE_QUOTE))
    is_quote = data[marks] == _QUOTE
    # Number the states 0 (outside), 1 (in a literal) and 2 (in a name). Modulo 3, ' takes state s to 1 - s and " takes
    # it to 2 - s, so the state after each mark is an alternating sum.
    signs = 1 - 2 * (np.arange(len(marks)) % 2)
    states = signs * np.cumsum(signs * np.where(is_quote, 1, 2)) % 3
    return np.asarray(marks[is_quote & (states != 2)])


def decode_hex(text: pa.Array) -> pa.Array:
    offsets, data = buffers_of(text)
    if (offsets % 2).any():
        raise ValueError("HEXTORAW has an odd number of digits")
    decoded = from_buffers(pa.binary(), offsets // 2, bytes.fromhex(data.tobytes().decode()))
    return pc.if_else(text.is_valid(), decoded, None)


def decode_unistr(text: pa.Array) -> pa.Array:
    r"""Replace each \XXXX, a UTF-16 unit, with its character."""
    offsets, data = buffers_of(pc.replace_substring(text, "\\\\", "\\005C"))
    escapes = np.flatnonzero(data == _BACKSLASH)
    digits = escapes[:, None] + np.arange(1, 5)
    if (data > 127).any() or (digits >= len(data)).any():
        raise ValueError("UNISTR is not made of ASCII and escapes")
    units = data.astype("<u2")
    units[escapes] = np.frombuffer(bytes.fromhex(data[digits].tobytes().decode()), ">u2")
    units = np.delete(units, digits.ravel())
    is_surrogate = units >> 11 == 0b11011  # a pair of them takes four bytes
    sizes = 1 + (units >= 0x80).astype(np.int64) + ((units >= 0x800) & ~is_surrogate)
    ends = np.r_[0, np.cumsum(sizes)][offsets - 4 * np.searchsorted(escapes, offsets)]
    decoded = from_buffers(pa.string(), ends, units.tobytes().decode("utf-16-le").encode())
    decoded.validate(full=True)
    return pc.if_else(text.is_valid(), decoded, None)
