"""Errors for values that ClickHouse cannot store exactly. They quote a value only if its column is not hidden."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import yaml

from redoline.core.buffers import to_hex
from redoline.core.errors import TableError
from redoline.core.table import NUMBERS, TIMES, Column, Table

_Result = TypeVar("_Result")
NOT_FINITE = "it is not a finite number"
FIX_THE_KEY = "Name unique columns that hold no NULL in `key`, or remove it. Then run `redoline reload`."


class UnfitError(ValueError):
    """A conversion's reason for rejecting an array. Unlike Arrow's errors, it quotes no value."""


class UnfitValuesError(TableError):
    """Some of a column's values do not fit: `rows` is their mask, and `text` holds them as text."""

    def __init__(self, table: Table, column: Column, reason: str, rows: npt.NDArray[np.bool_], text: pa.Array) -> None:
        self.table, self.column, self.reason, self.rows, self.text = table, column, reason, rows, text
        super().__init__(self._cause(""), remedy=self._remedy())

    def explained(self, keys: pa.RecordBatch, *, is_hidden: bool = False) -> TableError:
        """Name the first unfit value, and its row. `keys` has a row for each value that was converted."""
        key = shown_key(keys, int(self.rows.argmax()))
        value = "" if is_hidden else f", {(self.text[0].as_py() or 'NULL').lstrip():.200},"
        return TableError(self._cause(value) + (f" Its row has {key}." if key else ""), remedy=self.remedy)

    def _remedy(self) -> str:
        is_key, is_null = self.column.name in self.table.key, not self.text[0].is_valid
        if is_key and is_null:
            return FIX_THE_KEY
        if is_null or self.column.kind not in (*NUMBERS, *TIMES) or self.reason == NOT_FINITE:
            return "Correct the value in Oracle, or list the column in `exclude_columns`. Then run `redoline reload`."
        return f"{ways_to_fit(self.column, is_key=is_key)} Then run `redoline reload`."

    def _cause(self, value: str) -> str:
        return (
            f"{self.table.name}: column {self.column.name} ({self.column.oracle_type}) holds a value{value} "
            f"that its ClickHouse column cannot keep exactly: {self.reason}."
        )


def shown_key(keys: pa.RecordBatch, row: int) -> str:
    values = (_as_text(it.slice(row, 1))[0].as_py() for it in keys.columns)
    pairs = zip(keys.schema.names, values, strict=True)
    # The key must stay on one line, because `without_rows` redacts up to the line's end.
    return ", ".join(f"{name} = {'NULL' if it is None else it}" for name, it in pairs).replace("\n", "\\n")


def ways_to_fit(column: Column, *, is_key: bool) -> str:
    def setting(**rule: str) -> str:
        return f"`columns: {yaml.safe_dump({column.name: rule}, default_flow_style=True, allow_unicode=True).strip()}`"

    clamp = "" if is_key else f", or {setting(on_unfit='clamp')} to keep the exact text in _exact"
    return (
        f"In the table's entry, set {setting(type='String')} or another type that fits{clamp}, "
        f"or {setting(on_unfit='set_aside')} to put such rows in an exceptions table."
    )


def converted(table: Table, column: Column, values: pa.Array, convert: Callable[[pa.Array], _Result]) -> _Result:
    """Apply an element-wise conversion. If it fails, raise an error that identifies the rejected values."""
    try:
        return convert(values)
    except UnfitError as error:
        reason = str(error)
    except pa.ArrowInvalid:
        reason = "it is malformed or out of range"
    distinct = values.dictionary_encode(null_encoding="encode")
    rows = _refused(distinct.dictionary, convert)[distinct.indices.to_numpy()]
    raise UnfitValuesError(table, column, reason, rows, _as_text(values.filter(rows)))


def _refused(values: pa.Array, convert: Callable[[pa.Array], object]) -> npt.NDArray[np.bool_]:
    # Bisecting with the conversion itself avoids a second copy of its rules.
    try:
        convert(values)
    except (UnfitError, pa.ArrowInvalid):
        if half := len(values) // 2:
            return np.concatenate([_refused(values[:half], convert), _refused(values[half:], convert)])
        return np.ones(len(values), np.bool_)
    return np.zeros(len(values), np.bool_)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_binary(values.type):
        return to_hex(values)
    return values.cast(pa.string(), safe=False)
