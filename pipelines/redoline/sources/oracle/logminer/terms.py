"""Cuts shapes into terms, and parses each distinct term once. A wrong cut leaves terms that do not parse."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from redoline.core.buffers import Bytes, Offsets, Places, buffers_of, find, from_buffers
from redoline.core.changes import Ints, Mask
from redoline.sources.oracle.logminer.grammar import Term, UnreadableError, parse_term

_DOUBLE_QUOTE, _COMMA, _OPEN, _CLOSE, _SPACE, _DOT, _ALIAS, _INSERT = b'",() .ai'
_Number = TypeVar("_Number", bound=np.integer)


class Terms(NamedTuple):
    """The terms of many shapes, with each distinct term parsed once."""

    distinct: list[Term]
    # The terms of one shape after another, as indexes into `distinct`.
    sequence: Ints
    # Where each shape starts in `sequence`, and where the last one ends.
    bounds: Ints

    def each(self, of_distinct: Iterable[int], dtype: type[_Number]) -> npt.NDArray[_Number]:
        """Repeat a fact about each distinct term wherever that term stands."""
        return np.fromiter(of_distinct, dtype).take(self.sequence)


def terms_of(shapes: pa.Array) -> Terms:
    offsets, data = buffers_of(shapes)
    if not np.diff(offsets).all():
        raise UnreadableError("it has no text")
    try:
        return _parsed(offsets, data, _likely_starts)
    except UnreadableError:
        return _parsed(offsets, data, _exact_starts)


def _parsed(offsets: Offsets, data: Bytes, find_starts: Callable[[Offsets, Bytes], Places]) -> Terms:
    starts = find_starts(offsets, data)
    texts = from_buffers(pa.string(), starts, data).dictionary_encode()
    distinct = [parse_term(text) for text in texts.dictionary.to_pylist()]
    return Terms(distinct, texts.indices.to_numpy().astype(np.int64), np.searchsorted(starts, offsets))


def _likely_starts(offsets: Offsets, data: Bytes) -> Places:
    """Judge each byte by the two before it. This is several times faster, but odd names and nested calls fool it."""
    starts = np.append(find(data, _may_start_term, looks_back=2), offsets[-1])
    # The first name in each shape is the table's, so that cut moves back to where the shape starts.
    firsts = np.searchsorted(starts, offsets)
    if not np.diff(firsts).all():
        raise UnreadableError("it names no table")
    starts[firsts] = offsets
    return starts


def _may_start_term(block: Bytes) -> Mask:
    is_quote, is_space = block[2:] == _DOUBLE_QUOTE, block == _SPACE
    is_name = is_quote & (is_space[1:-1] | ((block[1:-1] == _DOT) & (block[:-2] == _ALIAS)))
    is_value = (block[1:-1] == _COMMA) & ~(is_quote | is_space[2:])
    return np.asarray(is_name | is_value)


def _exact_starts(offsets: Offsets, data: Bytes) -> Places:
    marks = np.flatnonzero((data == _DOUBLE_QUOTE) | (data == _COMMA) | (data == _OPEN) | (data == _CLOSE))
    kinds = data[marks]
    is_quote = kinds == _DOUBLE_QUOTE

    # In SET and WHERE, a term starts at a name that is followed by a space and is not the table's.
    quotes = marks[is_quote]
    opens, closes = quotes[0:-1:2], quotes[1::2]
    is_column = (data.take(closes + 1, mode="clip") == _SPACE) & (data.take(opens - 2, mode="clip") != _DOUBLE_QUOTE)

    # In an insert, it starts after a comma that is within no name, and no brackets but those of VALUES.
    kinds[np.logical_xor.accumulate(is_quote)] = 0
    depths = np.cumsum((kinds == _OPEN).astype(np.int8) - (kinds == _CLOSE))
    in_insert = np.repeat(data[offsets[:-1]] == _INSERT, np.diff(np.searchsorted(marks, offsets)))
    commas = marks[(kinds == _COMMA) & (depths == 1) & in_insert]
    values = commas[data[commas - 1] != _DOUBLE_QUOTE] + 1
    return np.sort(np.concatenate([offsets, opens[is_column], values]), kind="stable")
