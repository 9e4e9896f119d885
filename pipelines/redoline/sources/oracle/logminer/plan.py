"""Finds each column's value in many shapes at once, from their terms."""

import re
from collections import deque
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from redoline.core.buffers import Offsets
from redoline.core.changes import Mask
from redoline.core.table import Column
from redoline.sources.oracle.logminer.grammar import MALFORMED, Clause, Form, UnreadableError
from redoline.sources.oracle.logminer.terms import Terms, terms_of

_Table = tuple[Column, ...]
# Columns that Oracle keeps for itself.
_HIDDEN = re.compile(r"SYS_\w+[$:\d]*\$|ORA_ARCHIVE_STATE")
_NUMBERED = re.compile(r"COL [1-9]\d*")
_COUNT_SHIFT, _FIRST_SHIFT = 4, 15
_MOST_CACHED_CELLS, _MOST_CACHED_BYTES = 2**12, 2**16
_MOST_TRIES = 256


class Cells(NamedTuple):
    """Each value's form, literal count and first literal, by column and shape, packed in one integer for speed."""

    packed: Offsets

    @property
    def forms(self) -> npt.NDArray[np.uint8]:
        return (self.packed & (1 << _COUNT_SHIFT) - 1).astype(np.uint8)

    @property
    def literal_counts(self) -> Offsets:
        return (self.packed & (1 << _FIRST_SHIFT) - 1) >> _COUNT_SHIFT

    @property
    def first_literals(self) -> Offsets:
        """Counted from the start of the statement."""
        return self.packed >> _FIRST_SHIFT


class Plan:
    """Locates each column's value in each shape. Raises UnreadableError for a shape that does not fit the table."""

    def __init__(self, table: _Table, shapes: pa.Array) -> None:
        terms = terms_of(shapes)
        self.has_unknown_forms = any(term.form is Form.UNKNOWN for term in terms.distinct)
        in_where, self._is_update = _clauses(terms)
        packed, self.literal_counts = _packed(terms)
        places = _Places(table)
        columns, forms = places.of_each(terms), Cells(packed).forms
        packed += in_where & (forms == Form.NULL.value)  # makes it OLD_NULL
        if (is_numbered := columns < 0).any():
            packed[is_numbered & (forms == Form.HEX.value)] += Form.STORED - Form.HEX
            columns[is_numbered] = ~columns[is_numbered]

        named = np.count_nonzero(columns < places.nowhere)
        cells = np.zeros((places.nowhere + 1, 2, len(shapes)), np.int32)
        shape_of = np.repeat(np.arange(len(shapes), dtype=np.int32), np.diff(terms.bounds))
        cells.ravel()[(2 * columns + in_where) * len(shapes) + shape_of] = packed
        if np.count_nonzero(cells[:-1]) != named:
            raise UnreadableError("it names a column twice")
        self._written, self._where = cells[:, 0], cells[:, 1]

    def before(self, columns: list[int]) -> Cells:
        return Cells(self._where[columns])

    def after(self, columns: list[int]) -> Cells:
        written = self._written[columns]
        return Cells(written + self._where[columns] * (self._is_update & (written == 0)))

    def is_set(self, columns: list[int]) -> Mask:
        return np.asarray((self._written[columns] != 0) & self._is_update)


def plan_for(table: _Table, shapes: pa.Array) -> Plan:
    """Most tables show the same few shapes in batch after batch, so small plans are kept."""
    if len(shapes) * len(table) > _MOST_CACHED_CELLS or shapes.nbytes > _MOST_CACHED_BYTES:
        return Plan(table, shapes)
    return _kept_plan(table, tuple(shapes.to_pylist()))


def literal_counts_of(table: _Table, shapes: pa.Array) -> Offsets:
    """Return how many literals each shape has, or -1 if it does not parse or lies among too many that do not."""
    counts, spans = np.full(len(shapes), -1, np.int32), deque([(0, len(shapes))])
    for _ in range(_MOST_TRIES):
        if not spans:
            break
        start, stop = spans.popleft()
        try:
            counts[start:stop] = plan_for(table, shapes[start:stop]).literal_counts
        except UnreadableError:
            if (middle := (start + stop) // 2) > start:
                spans += (start, middle), (middle, stop)
    return counts


@lru_cache(maxsize=256)
def _kept_plan(table: _Table, shapes: tuple[str, ...]) -> Plan:
    return Plan(table, pa.array(shapes, pa.string()))


def _clauses(terms: Terms) -> tuple[Mask, Mask]:
    """Check the order of the terms. Return which of them are in WHERE, and which shapes are updates."""
    following = terms.each((term.next_clause for term in terms.distinct), np.uint8)
    clauses, firsts = np.roll(following, 1), terms.bounds[:-1]
    in_order = (terms.each((term.clauses for term in terms.distinct), np.uint8) & clauses).all()
    if not in_order or not np.array_equal(np.flatnonzero(clauses == Clause.START.value), firsts):
        raise UnreadableError(MALFORMED)
    return clauses == Clause.WHERE.value, following[firsts] == Clause.SET.value


def _packed(terms: Terms) -> tuple[Offsets, Offsets]:
    """Return each term's cell, and how many literals each shape has."""
    literals = terms.each((term.all_literals for term in terms.distinct), np.int32)
    totals = np.add.reduceat(literals, terms.bounds[:-1], dtype=np.int32)
    if totals.max() >> (31 - _FIRST_SHIFT) or literals.max() >> (_FIRST_SHIFT - _COUNT_SHIFT):
        raise UnreadableError("it has too many literals")
    # Taking each shape's total off at its end makes the running count start again.
    literals[terms.bounds[1:] - 1] -= totals
    literals <<= _FIRST_SHIFT
    packed = terms.each((term.value_literals << _COUNT_SHIFT | term.form for term in terms.distinct), np.int32)
    packed[1:] |= np.cumsum(literals, out=literals)[:-1]
    return packed, totals


class _Places(dict[str, int]):
    """The place in the table of the column with each name. For "COL n", it is the place with its bits inverted."""

    def __init__(self, table: _Table) -> None:
        super().__init__(
            (column.name if column.name_today is None else column.name_today, place)
            for place, column in enumerate(table)
        )
        self._table = table
        # For terms that name no column of the table.
        self.nowhere = len(table)

    def of_each(self, terms: Terms) -> Offsets:
        distinct, sequence, bounds = terms
        places = terms.each((self[term.names[0]] if term.names else self.nowhere for term in distinct), np.int32)
        heads, head_of = np.unique(sequence[bounds[:-1]], return_inverse=True)
        lists = [list(map(self.__getitem__, distinct[head].names)) for head in heads]
        listed = pa.array(lists, pa.list_(pa.int32())).take(head_of)
        name_counts, term_counts = listed.value_lengths().to_numpy(), np.diff(bounds)
        is_insert = name_counts > 0
        if (name_counts != term_counts)[is_insert].any():
            raise UnreadableError("its columns and values differ in number, perhaps from an unescaped quote")
        places[np.repeat(is_insert, term_counts)] = listed.flatten().to_numpy()
        return places

    def __missing__(self, name: str) -> int:
        if _HIDDEN.fullmatch(name):
            return self.nowhere
        if _NUMBERED.fullmatch(name) and name in self._numbered:
            return ~self._numbered[name]
        raise UnreadableError(f"it names {name}, which the table did not have when it was loaded")

    @cached_property
    def _numbered(self) -> dict[str, int]:
        if any(map(_NUMBERED.fullmatch, self)):
            raise UnreadableError("it names columns by number, and such a name is also a column's own")
        stored = [(place, column) for place, column in enumerate(self._table) if not column.is_virtual]
        places = {column.stored_position or at: place for at, (place, column) in enumerate(stored, 1)}
        # The gaps are hidden and unused columns.
        return {f"COL {at}": places.get(at, self.nowhere) for at in range(1, max(places, default=0) + 1)}
