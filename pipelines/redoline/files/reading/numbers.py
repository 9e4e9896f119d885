"""Reads a file's numbers, and refuses those that may have lost digits on their way into it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of
from redoline.core.numbers import canonical_number
from redoline.core.table import FLOATS, Column, Kind
from redoline.core.values import arrow_type, to_arrow_type
from redoline.files.reading.conventions import GROUPING, SPELLINGS, Conventions, tidied
from redoline.files.reading.errors import RefusedValueError

_DEFAULT_NUMWIDTH = 10
_ORACLE_DIGITS = 38
# The decimal digits that always survive a binary float of so many bits, and the integers that it holds.
_SURE_DIGITS = {32: 6, 64: 15}
_SURE_INTEGERS = {32: 2**24, 64: 2**53}
_WIDEN = "Spool again after SET NUMWIDTH 50."
_WIDEN_OR_VOUCH = f"{_WIDEN} If no digit is missing, give --as-written."
_NOT_FINITE = r"(?i)^[+-]?(?:inf|infinity|nan)$"


def from_text(column: Column, text: pa.Array, conventions: Conventions) -> pa.Array:
    if column.opaque_type == "BOOLEAN":
        text = pc.replace_substring(pc.replace_substring(pc.ascii_upper(text), "TRUE", "1"), "FALSE", "0")
    text = _plain(column, text, conventions)
    if not conventions.options.as_written:
        _refuse_rounded(column, text, conventions)
    return _typed(column, text)


def from_numbers(column: Column, values: pa.Array, *, as_written: bool) -> pa.Array:
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())
    if values.type == arrow_type(column) or (pa.types.is_integer(values.type) and column.kind is Kind.INTEGER):
        return _within_precision(column, values)
    if column.kind in FLOATS:
        return _as_float(column, values)
    if pa.types.is_floating(values.type) and not as_written and not 0 < column.precision <= _sure_digits(values):
        is_whole = column.kind is not Kind.NUMBER and column.scale <= 0
        if not is_whole or (pc.max(pc.abs(values)).as_py() or 0) >= _SURE_INTEGERS[values.type.bit_width]:
            raise RefusedValueError(
                f"the file has it as a binary float, which keeps only {_sure_digits(values)} digits for sure",
                remedy="Write the column as a decimal or as text. If no value had more digits, give --as-written.",
            )
    return _typed(column, canonical_number(values.cast(pa.string())))


def _sure_digits(floats: pa.Array) -> int:
    return _SURE_DIGITS[floats.type.bit_width]


def _as_float(column: Column, values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return _typed(column, values.cast(pa.string()))
    floats = values.cast(arrow_type(column))
    is_same = pc.or_(pc.equal(floats, values), pc.equal(floats.cast(pa.string()), values.cast(pa.string())))
    if is_same.false_count:
        raise RefusedValueError("it has more digits than the column keeps")
    return floats


def _plain(column: Column, text: pa.Array, conventions: Conventions) -> pa.Array:
    """Spell the numbers with a decimal point, and no grouping."""
    offsets, data = buffers_of(text)
    minuses = np.flatnonzero(data == ord("-"))
    is_bare = data.min(initial=255) >= ord(",") and data.max(initial=0) <= ord("9")
    if is_bare and (offsets[np.searchsorted(offsets, minuses)] == minuses).all():
        has_point, has_comma = (data == ord(".")).any(), (data == ord(",")).any()
        if not has_comma and (not has_point or conventions.decimal == "."):
            return text
        if not has_point and conventions.decimal == ",":
            return pc.replace_substring(text, ",", ".")
    return _respelled(column, tidied(text), conventions)


def _respelled(column: Column, text: pa.Array, conventions: Conventions) -> pa.Array:
    if pc.starts_with(text, "##").true_count:
        raise RefusedValueError("the number was too wide for its column in the spool", remedy=_WIDEN)
    finite = text.filter(pc.invert(pc.match_substring_regex(text, _NOT_FINITE))) if column.kind in FLOATS else text
    point, comma = (pc.match_substring_regex(finite, SPELLINGS[it]) for it in ".,")
    if pc.or_(point, comma).false_count:
        raise RefusedValueError("it is not a number", remedy="Correct it. If it stands for NULL, name it with --null.")
    has_point, has_comma = (pc.match_substring(finite, it).true_count for it in ".,")
    mark = conventions.decimal if has_point or has_comma else "."
    # Those who write a decimal comma do not separate fields with one.
    if not mark and (has_comma or conventions.separator != ","):
        raise RefusedValueError(
            "no number in the file shows whether that mark is for decimals or for thousands",
            remedy="Name the decimal mark: --decimal . or --decimal ,",
        )
    if (comma if mark == "," else point).false_count:
        raise RefusedValueError(
            f"the file's decimal mark is {mark!r}", remedy="Write all numbers alike, or name the mark with --decimal."
        )
    return pc.replace_substring(pc.replace_substring_regex(text, GROUPING[mark or "."], ""), ",", ".")


def _refuse_rounded(column: Column, text: pa.Array, conventions: Conventions) -> None:
    offsets, data = buffers_of(text)
    if column.kind not in FLOATS and data.max(initial=0) > ord("9"):
        parts = pc.extract_regex(text, r"^-?\d*\.?(?P<fraction>\d*)[Ee]\+?(?P<exponent>-?\d+)$").drop_null()
        places = np.asarray(pc.binary_length(parts.field("fraction")))
        reaches_scale = places - np.asarray(parts.field("exponent").cast(pa.int64())) >= column.scale
        if not ((places >= _ORACLE_DIGITS) | (reaches_scale & (column.kind is not Kind.NUMBER))).all():
            raise RefusedValueError("in scientific notation it may have lost digits", remedy=_WIDEN_OR_VOUCH)
    if conventions.is_spool and (is_full := np.diff(offsets) == _DEFAULT_NUMWIDTH).any():
        spare = f"{{0,{column.scale - 1}}}$" if column.kind is Kind.DECIMAL and column.scale else ""
        has_room = pc.match_substring_regex(text.filter(is_full), rf"\.\d{spare}").true_count
        if has_room and conventions.may_be_cut_at(column, _DEFAULT_NUMWIDTH):
            cause = f"it fills the {_DEFAULT_NUMWIDTH} characters to which SQL*Plus rounds numbers by default"
            raise RefusedValueError(cause, remedy=_WIDEN_OR_VOUCH)


def _typed(column: Column, text: pa.Array) -> pa.Array:
    try:
        if column.kind is Kind.NUMBER:
            text.cast(pa.float64())  # it stays text, so nothing else would find it malformed
            return to_arrow_type(column, text)
        if column.kind is Kind.INTEGER and (buffers_of(text)[1] == ord(".")).any():
            text = canonical_number(text)
        values = to_arrow_type(column.but(travels_as_text=False), text)
    except pa.ArrowInvalid:
        raise _too_many_digits(column) from None
    if column.kind in FLOATS and pc.is_inf(values).true_count:
        is_finite = pc.invert(pc.match_substring_regex(text, _NOT_FINITE))
        if pc.and_(pc.is_inf(values), is_finite).true_count:
            raise RefusedValueError("it is too large for the column")
    return _within_precision(column, values)


def _within_precision(column: Column, values: pa.Array) -> pa.Array:
    if column.kind is Kind.INTEGER:
        if any(abs(it or 0) >= 10**column.precision for it in pc.min_max(values).as_py().values()):
            raise _too_many_digits(column)
        if column.scale < 0 and (np.asarray(values.drop_null().cast(pa.int64())) % 10**-column.scale).any():
            raise RefusedValueError(f"it is not a multiple of {10**-column.scale}")
    return to_arrow_type(column, values)


def _too_many_digits(column: Column) -> RefusedValueError:
    places = max(column.scale, 0)
    size = f" of up to {column.precision - places} digits and {places} decimal places" if column.precision else ""
    return RefusedValueError(f"it is not a number{size}")
