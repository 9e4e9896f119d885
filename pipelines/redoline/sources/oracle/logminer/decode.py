"""Decodes one table's SQL_REDO into typed columns: a plan says where each value is, and its literals are gathered."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import Offsets, null_unless, spread
from redoline.core.changes import Ints, Mask
from redoline.core.errors import IncompleteRedoError, MisfitRedoError, TableError
from redoline.core.table import Column, Kind, Table
from redoline.core.values import to_arrow_type, typed
from redoline.sources.oracle.logminer.grammar import MALFORMED, NO_VALUES, Form, UnreadableError
from redoline.sources.oracle.logminer.plan import Cells, literal_counts_of, plan_for
from redoline.sources.oracle.logminer.stored import spell_stored
from redoline.sources.oracle.logminer.text import decode_hex, decode_unistr, unescape

_Forms = frozenset[Form]
_Side = Callable[[list[int]], Cells]
_VALUELESS = {Form.ABSENT, Form.WITHHELD, Form.NULL, Form.OLD_NULL}
_SCALAR = {*_VALUELESS, Form.PLAIN, Form.STORED}
_READABLE = {
    Kind.UNSUPPORTED: _VALUELESS,
    Kind.BINARY: {*_VALUELESS, Form.HEX, Form.STORED, Form.EMPTY},
    Kind.TEXT: {*_SCALAR, Form.UNISTR, Form.EMPTY},
    Kind.TIMESTAMP: {*_SCALAR, Form.TIME},
    Kind.INSTANT: {*_SCALAR, Form.TIME},
    Kind.MONTHS: {*_SCALAR, Form.INTERVAL},
    Kind.SECONDS: {*_SCALAR, Form.INTERVAL},
}
# Columns of one type are decoded as one array of about this length, or a wide table would spend its time on calls.
_VALUES_AT_ONCE = 2**15


class DecodedStatements:
    """A batch of one table's statements, from which before and after images are decoded on demand.

    `rows` are indexes of statements. A mask has a row for each of them, and a column for each of `names`.
    """

    def __init__(self, table: Table, shapes: pa.DictionaryArray, literals: pa.ListArray) -> None:
        """Take what `text.cut` gives, for one statement or more."""
        self._table = table
        self._places = {name: place for place, name in enumerate(table.column_names)}
        self._literals, self._first_literal = literals.values, literals.offsets.to_numpy()
        # The dictionary may also hold other tables' shapes.
        numbers = shapes.indices.to_numpy()
        is_used = np.bincount(numbers, minlength=len(shapes.dictionary)) > 0
        used = shapes.dictionary if is_used.all() else shapes.dictionary.filter(is_used)
        self._shape_of_row = (np.cumsum(is_used) - 1)[numbers]
        try:
            self._plan = plan_for(_with_last_stored(table), used)
        except UnreadableError as error:
            raise self._unreadable(str(error)) from None
        if (self._plan.literal_counts[self._shape_of_row] != np.diff(self._first_literal)).any():
            raise self._unreadable(MALFORMED)

    @classmethod
    def leniently(cls, table: Table, shapes: pa.DictionaryArray, literals: pa.ListArray) -> "DecodedStatements":
        """Accept any text: a statement that cannot be parsed gives no values."""
        with suppress(MisfitRedoError):
            return cls(table, shapes, literals)
        is_parsed = are_parsed(table, shapes, literals)
        distinct = pa.concat_arrays([shapes.dictionary, pa.array([NO_VALUES])])
        numbers = np.where(is_parsed, shapes.indices.to_numpy(), len(shapes.dictionary)).astype(np.int32)
        literals = pc.if_else(is_parsed, literals, pa.scalar([], literals.type))
        return cls(table, pa.DictionaryArray.from_arrays(numbers, distinct), literals)

    def take(self, rows: Ints) -> "DecodedStatements":
        some = copy(self)
        some._shape_of_row, some._first_literal = self._shape_of_row[rows], self._first_literal[rows]
        return some

    def have_unknown_values(self) -> Mask:
        """Tell which statements spell a value of an ordinary type in a way that is not known."""
        if not self._plan.has_unknown_forms:
            return np.zeros(len(self._shape_of_row), np.bool_)
        columns = enumerate(self._table.columns)
        places = [at for at, it in columns if it.kind is not Kind.UNSUPPORTED and not it.opaque_type]
        forms = np.concatenate([self._plan.before(places).forms, self._plan.after(places).forms])
        return np.asarray((forms == Form.UNKNOWN.value).any(axis=0)[self._shape_of_row])

    def before(
        self, rows: Ints, names: Sequence[str], *, absent_as_null: bool = False, as_text: Collection[str] = ()
    ) -> pa.RecordBatch:
        return self._image(self._plan.before, rows, names, absent_as_null, as_text)

    def after(
        self, rows: Ints, names: Sequence[str], *, absent_as_null: bool = False, as_text: Collection[str] = ()
    ) -> pa.RecordBatch:
        return self._image(self._plan.after, rows, names, absent_as_null, as_text)

    def given_before(self, rows: Ints, names: Sequence[str]) -> Mask:
        """Tell which values the redo gives for certain. NULL is a value, unless it may stand for a default."""
        return self._given(self._plan.before, rows, names)

    def given_after(self, rows: Ints, names: Sequence[str]) -> Mask:
        return self._given(self._plan.after, rows, names)

    def is_set(self, rows: Ints, names: Sequence[str]) -> Mask:
        """Tell which columns an update's SET list names, whether or not it gives their values."""
        return np.asarray(self._plan.is_set(self._places_of(names)).T[self._shape_of_row[rows]])

    def _places_of(self, names: Sequence[str]) -> list[int]:
        return [self._places[name] for name in names]

    def _given(self, side: _Side, rows: Ints, names: Sequence[str]) -> Mask:
        places = self._places_of(names)
        forms = side(places).forms.T
        doubted = np.array([_null_may_be_default(self._table.columns[place]) for place in places], np.bool_)
        readable = np.array([_readable_bits(self._table.columns[place].kind) for place in places], np.uint16)
        given: Mask = (forms > Form.WITHHELD.value) & (readable >> forms & 1 != 0)
        given &= ~(doubted & (forms == Form.OLD_NULL.value))
        return np.asarray(given[self._shape_of_row[rows]])

    def _image(
        self, side: _Side, rows: Ints, names: Sequence[str], absent_as_null: bool, as_text: Collection[str]
    ) -> pa.RecordBatch:
        shapes, starts = self._shape_of_row[rows], self._first_literal[rows]
        in_use = np.flatnonzero(np.bincount(shapes))
        arrays: dict[str, pa.Array] = {}
        for places in self._alike(names, as_text, _VALUES_AT_ONCE // (len(rows) + 1) + 1):
            columns, cells = [self._table.columns[place] for place in places], side(places)
            if columns[0].name in as_text:
                columns = [it.but(travels_as_text=True) for it in columns]
            present = np.bitwise_or.reduce(np.uint16(1) << cells.forms.take(in_use, axis=1), axis=1)
            for column, bits in zip(columns, present.tolist(), strict=True):
                self._require_readable(column, _forms_in(bits))
                if not absent_as_null:
                    self._require_given(column, _forms_in(bits))
            values = self._decode(columns, cells, _forms_in(int(np.bitwise_or.reduce(present))), shapes, starts)
            arrays.update(zip((column.name for column in columns), values, strict=True))
        return pa.record_batch({name: arrays[name] for name in names})

    def _alike(self, names: Sequence[str], as_text: Collection[str], most: int) -> Iterator[list[int]]:
        """Yield groups of columns that are decoded in the same way."""
        groups = defaultdict(list)
        for place in self._places_of(names):
            it = self._table.columns[place]
            groups[it.kind, it.precision, it.scale, it.character_set, it.stored_zone, it.name in as_text].append(place)
        for places in groups.values():
            yield from (places[start : start + most] for start in range(0, len(places), most))

    def _decode(
        self, columns: list[Column], cells: Cells, forms: _Forms, shapes: Ints, starts: Offsets
    ) -> list[pa.Array]:
        with suppress(ValueError):
            values = to_arrow_type(columns[0], self._text(columns[0], cells, forms, shapes, starts))
            return [values.slice(at * len(shapes), len(shapes)) for at in range(len(columns))]
        # The columns are decoded again one at a time, to learn which is at fault.
        arrays = []
        for column, packed in zip(columns, cells.packed, strict=True):
            try:
                text = self._text(column, Cells(packed[None]), forms, shapes, starts)
            except UnreadableError as error:
                raise self._unreadable(f"column {column.name}: {error}") from None
            arrays.append(typed(self._table, column, text))
        return arrays

    def _text(self, column: Column, cells: Cells, forms: _Forms, shapes: Ints, starts: Offsets) -> pa.Array:
        """Return the values of one column after another, as Oracle's text or as bytes."""
        form_of = cells.forms.take(shapes, axis=1).ravel()
        firsts = (cells.first_literals.take(shapes, axis=1) + starts).ravel()
        # Arrow is slow to take around scattered nulls, so the values are gathered first and spread out afterwards.
        has_literal = form_of >= Form.PLAIN.value
        spelled = slice(None) if has_literal.all() else np.flatnonzero(has_literal)
        if (counts := cells.literal_counts).max() > 1:
            text = self._joined(firsts[spelled], counts.take(shapes, axis=1).ravel()[spelled])
        else:
            text = pc.take(self._literals, firsts[spelled], boundscheck=False)
        if len(text) < len(form_of):
            text = spread(text, has_literal)
        if Form.EMPTY in forms:
            text = null_unless(has_literal | (form_of == Form.EMPTY.value), text)
        if column.kind is Kind.BINARY:
            return decode_hex(text)
        if column.kind is Kind.TEXT:
            text = unescape(text)
        if Form.UNISTR in forms:
            is_only = not forms & {Form.PLAIN, Form.STORED}
            text = decode_unistr(text) if is_only else _replace(text, form_of == Form.UNISTR.value, decode_unistr)
        if Form.STORED in forms:
            text = _replace(text, form_of == Form.STORED.value, lambda digits: spell_stored(column, decode_hex(digits)))
        return text

    def _joined(self, firsts: Offsets, counts: Offsets) -> pa.Array:
        offsets = np.r_[0, np.cumsum(counts)]
        parts = self._literals.take(np.repeat(firsts - offsets[:-1], counts) + np.arange(offsets[-1]))
        return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), parts), "")

    def _require_readable(self, column: Column, forms: _Forms) -> None:
        if not forms <= _READABLE.get(column.kind, _SCALAR):
            raise self._unreadable(f"column {column.name} is not given as a {column.oracle_type} that Redoline reads")

    def _require_given(self, column: Column, forms: _Forms) -> None:
        if forms & {Form.ABSENT, Form.WITHHELD} or (Form.OLD_NULL in forms and _null_may_be_default(column)):
            raise IncompleteRedoError(
                f"{self._table.name}: the redo of a change lacks column {column.name}, because the table did not log "
                "it at the time.",
                remedy=f"Run ALTER TABLE {self._table.name.sql} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS, "
                "then `redoline reload` for this table.",
            )

    def _unreadable(self, detail: str) -> TableError:
        return MisfitRedoError(
            f"{self._table.name}: cannot read a change in the redo ({detail}).",
            remedy="Run `redoline check`, then `redoline reload` for this table.",
        )


def are_parsed(table: Table, shapes: pa.DictionaryArray, literals: pa.ListArray) -> Mask:
    """Tell which statements are whole, and name only the table's columns."""
    used, numbers = np.unique(shapes.indices.to_numpy(), return_inverse=True)
    counts = literal_counts_of(_with_last_stored(table), shapes.dictionary.take(used))
    return np.asarray(counts[numbers] == literals.value_lengths().to_numpy())


def _with_last_stored(table: Table) -> tuple[Column, ...]:
    """Redo may also give an unused or hidden column that is stored after all the others."""
    if not table.stored_count or any(it.stored_position == table.stored_count for it in table.columns):
        return table.columns
    last = Column(name="", oracle_type="", kind=Kind.UNSUPPORTED, nullable=True, stored_position=table.stored_count)
    return (*table.columns, last)


def _null_may_be_default(column: Column) -> bool:
    return column.has_unstored_default or not column.nullable


@cache
def _readable_bits(kind: Kind) -> int:
    return sum(1 << form for form in _READABLE.get(kind, _SCALAR))


@cache
def _forms_in(bits: int) -> _Forms:
    return frozenset(form for form in Form if bits >> form & 1)


def _replace(text: pa.Array, chosen: Mask, decode: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(text, chosen, decode(text.filter(chosen))) if chosen.any() else text
