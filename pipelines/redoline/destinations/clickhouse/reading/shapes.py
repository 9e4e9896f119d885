"""What ClickHouse is asked to make of each row: typed values, texts to show, or a line of CSV."""

import re
from collections.abc import Sequence
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.client import quote
from redoline.destinations.clickhouse.reading.columns import Column

# What makes a spreadsheet take a cell for a formula, even in quotes.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_AFTER_A_SIGN = "(([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?)? *$"


class Shape(Protocol):
    """An output format: the SQL that produces it, and the last step on each batch."""

    def values(self, columns: Sequence[Column], zone: str) -> list[str]:
        """Return the SELECT list."""

    def finish(self, columns: Sequence[Column], batch: pa.RecordBatch) -> pa.RecordBatch: ...


class Typed:
    """Typed Arrow columns, for Parquet and the Python reader."""

    def values(self, columns: Sequence[Column], zone: str) -> list[str]:
        return [it.value(zone) for it in columns]

    def finish(self, columns: Sequence[Column], batch: pa.RecordBatch) -> pa.RecordBatch:
        fields = [
            (_as_binary(field) if it.is_binary else field).with_name(it.name).remove_metadata()
            for it, field in zip(columns, batch.schema, strict=True)
        ]
        arrays = [values.view(field.type) for values, field in zip(batch.columns, fields, strict=True)]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


class Texts:
    """Each value as text, for a preview."""

    def values(self, columns: Sequence[Column], zone: str) -> list[str]:
        return [f"toValidUTF8(toString({_cell(it, zone)}))" for it in columns]

    def finish(self, columns: Sequence[Column], batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.rename_columns([it.name for it in columns])


class CsvLines:
    """Gives each row's `line`, and how many of its texts look like `formulas`. The first batch is the header.

    If `escapes_formulas` is None, nobody has said who reads the file, and the first formula stops the read.
    """

    def __init__(self, escapes_formulas: bool | None) -> None:
        self._escapes = escapes_formulas
        # A signed number runs nothing. But a spreadsheet would drop the plus of a phone number, so that is escaped.
        self._harmless = ("^-" if escapes_formulas else "^[-+]") + _AFTER_A_SIGN

    def values(self, columns: Sequence[Column], zone: str) -> list[str]:
        starts = ", ".join(str(ord(it)) for it in _FORMULA_STARTS)
        cells, formulas = [], []
        for column in columns:
            cell, is_formula = _cell(column, zone), "0"
            if column.outer_type[0] in ("String", "FixedString", "Enum8", "Enum16") and not column.is_binary:
                is_formula = (
                    f"ifNull(has([{starts}], reinterpretAsUInt8({cell})) AND NOT match({cell}, '{self._harmless}'), 0)"
                )
                cell = f"concat(if({is_formula}, '''', ''), {cell})" if self._escapes else cell
            cells.append(cell)
            formulas.append(is_formula)
        each = f"[{', '.join(formulas)}]"
        return [f"formatRow('CSV', {', '.join(cells)})", f"toUInt32(arraySum({each}))", f"indexOf({each}, 1)"]

    def finish(self, columns: Sequence[Column], batch: pa.RecordBatch) -> pa.RecordBatch:
        if not len(batch):
            return self._header([it.name for it in columns])
        if self._escapes is None and (position := pc.max(batch[2]).as_py()):
            raise _undecided(f"text in column {columns[position - 1].name}")
        return batch.select([0, 1]).rename_columns(["line", "formulas"])

    def _header(self, names: Sequence[str]) -> pa.RecordBatch:
        formulas = [it for it in names if it.startswith(_FORMULA_STARTS) and not re.match(self._harmless, it)]
        if self._escapes is None and formulas:
            raise _undecided(f"the name of column {formulas[0]}")
        cells = (("'" if self._escapes and it in formulas else "") + it.replace('"', '""') for it in names)
        return pa.record_batch({"line": [",".join(f'"{it}"' for it in cells) + "\n"], "formulas": [len(formulas)]})


def _undecided(what: str) -> ConfigError:
    return ConfigError(
        f"A spreadsheet would run {what} as a formula, so nothing was written. Who will read the file?",
        remedy="For a spreadsheet give --escape-formulas, which puts ' before such text. For a program give "
        "--no-escape-formulas, which keeps it exact. In the config, set `escape_formulas` to true or false.",
    )


def _cell(column: Column, zone: str) -> str:
    """Return SQL for the value as a number, or as text that loses nothing."""
    name, arguments = column.outer_type
    if column.is_nested:
        value = column.value("UTC", overrides_zones=True)
        text = f"toJSONString({value})"
        text = f"if({quote(column.name)} IS NULL, NULL, {text})" if column.type.startswith("Nullable") else text
        return f"hex({text})" if column.is_binary else text
    value = column.value(zone)
    if column.is_binary:
        return f"hex({value})"
    own_zone = arguments[-1].strip("'") if arguments and arguments[-1].startswith("'") else zone
    if name.startswith("DateTime") and not column.has_far_times and own_zone not in ("UTC", "Etc/UTC"):
        offset = f"timezoneOffset({value})"
        clock = f"toString(toDateTime(abs({offset}), 'UTC'))"
        # Before standard time, offsets had seconds.
        digits = f"substring({clock}, 12, if({offset} % 60 = 0, 5, 8))"
        return f"concat(toString({value}), if({offset} < 0, '-', '+'), {digits})"
    return value


def _as_binary(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_map(kind):
        kind = pa.map_(_as_binary(kind.key_field), _as_binary(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_as_binary(kind.value_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct(list(map(_as_binary, kind)))
    return field.with_type(pa.binary() if pa.types.is_string(kind) else kind)
