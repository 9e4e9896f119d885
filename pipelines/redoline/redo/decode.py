"""Decodes one table's SQL_REDO into typed columns: each distinct shape is parsed once, and literals are gathered."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from redoline.model.changes import Ints
from redoline.model.errors import TableError
from redoline.model.table import Column, Kind, Table
from redoline.model.values import typed
from redoline.redo.grammar import Form, Value, parse_shape
from redoline.redo.text import Offsets, decode_hex, decode_unistr, unescape

_BEFORE, _AFTER = 0, 1
# Columns that Oracle keeps for itself.
_HIDDEN = re.compile(r"SYS_\w+[$:\d]*\$|ORA_ARCHIVE_STATE")


class DecodedStatements:
    def __init__(self, table: Table, shapes: pa.DictionaryArray, literals: pa.ListArray) -> None:
        """Take what `text.cut` gives."""
        self._table = table
        self._names = table.column_names
        self._literals, self._first_literal = literals.values, literals.offsets.to_numpy()
        # The dictionary may also hold other tables' shapes.
        numbers = shapes.indices.to_numpy()
        is_used = np.bincount(numbers) > 0
        self._shape_of_row = (np.cumsum(is_used) - 1)[numbers]
        try:
            used = shapes.dictionary.take(np.flatnonzero(is_used)).to_pylist()
            self._plans = np.stack([_plan(shape, self._names) for shape in used])
        except ValueError as error:
            raise self._unreadable(str(error)) from None

    def before(self, rows: Ints, names: Sequence[str]) -> pa.RecordBatch:
        return self._image(_BEFORE, rows, names)

    def after(self, rows: Ints, names: Sequence[str]) -> pa.RecordBatch:
        return self._image(_AFTER, rows, names)

    def _image(self, side: int, rows: Ints, names: Sequence[str]) -> pa.RecordBatch:
        shapes, starts = self._shape_of_row[rows], self._first_literal[rows]
        in_use = np.bincount(shapes, minlength=len(self._plans)) > 0
        columns = {}
        for name in names:
            index = self._names.index(name)
            column = self._table.columns[index]
            plans = self._plans[:, side, index]
            self._require_readable(column, set(plans[in_use, 0].tolist()))
            try:
                values = self._gather(column, plans, starts, shapes)
            except ValueError as error:
                raise self._unreadable(f"column {name}: {error}") from None
            columns[name] = typed(self._table, column, values)
        return pa.record_batch(columns)

    def _gather(self, column: Column, plans: npt.NDArray[np.int32], starts: Offsets, shapes: Ints) -> pa.Array:
        forms, firsts, counts = plans.T

        def literal(numbers: npt.NDArray[np.int32]) -> pa.Array:
            of_row = numbers[shapes]
            absent = of_row < 0
            return self._literals.take(pa.array(starts + of_row, mask=absent if absent.any() else None))

        text = literal(firsts)
        for more in range(1, counts.max()):
            rest = literal(np.where(counts > more, firsts + more, -1))
            text = pc.binary_join_element_wise(text, rest.fill_null(""), "")
        if column.kind is Kind.BINARY:
            return decode_hex(text)
        if column.kind is not Kind.TEXT:
            return text
        text = unescape(text)
        if (forms == Form.UNISTR).any():
            escaped = forms[shapes] == Form.UNISTR
            text = pc.replace_with_mask(text, escaped, decode_unistr(text.filter(escaped)))
        return text

    def _require_readable(self, column: Column, forms: set[int]) -> None:
        if Form.ABSENT in forms:
            raise TableError(
                f"{self._table.name}: the redo of a change lacks column {column.name}, because the table did not log "
                "all its columns at the time.",
                remedy=f"Run ALTER TABLE {self._table.name.sql} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS, "
                "then `redoline reload` for this table.",
            )
        if Form.KEPT_NULL in forms and (column.has_unstored_default or not column.nullable):
            raise TableError(
                f"{self._table.name}: the redo shows NULL for column {column.name}, which may stand for a default that "
                "the row does not store.",
                remedy="Rebuild the table with DBMS_REDEFINITION so that all rows store it, then `redoline reload`.",
            )
        spellings = {Kind.BINARY: {Form.HEX}, Kind.TEXT: {Form.PLAIN, Form.UNISTR}}.get(column.kind, {Form.PLAIN})
        if forms - spellings - {Form.NULL, Form.KEPT_NULL}:
            raise self._unreadable(f"column {column.name} is not given as a {column.oracle_type}")

    def _unreadable(self, detail: str) -> TableError:
        return TableError(
            f"{self._table.name}: cannot read a change in the redo ({detail}).",
            remedy="Run `redoline check`, then `redoline reload` for this table.",
        )


@lru_cache(maxsize=4096)
def _plan(shape: str, names: tuple[str, ...]) -> npt.NDArray[np.int32]:
    """Return a `Value` for each side and column."""
    images = parse_shape(shape)
    for name in (images.before.keys() | images.after.keys()).difference(names):
        if not _HIDDEN.fullmatch(name):
            raise ValueError(f"it names {name}, which the table did not have when it was loaded")
    absent = Value(Form.ABSENT)
    return np.array([[image.get(name, absent) for name in names] for image in images], np.int32)
