"""Reads Oracle's text for numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of
from redoline.core.unfit import NOT_FINITE, UnfitError

_NUMBER = r"^(?P<sign>-?)(?P<whole>\d*)\.?(?P<fraction>\d*)(?:[Ee]\+?(?P<exponent>-?\d{1,3}))?$"
_NARROW_DIGITS, _WIDE_DIGITS = 38, 76


def to_decimal(text: pa.Array, wanted: pa.DataType) -> pa.Array:
    text = written_out(text)
    # Arrow reports lost digits, except that it silently wraps a value that is too long for its integer once scaled.
    digits = longest(text) + wanted.scale
    if digits <= (_NARROW_DIGITS if pa.types.is_decimal128(wanted) else _WIDE_DIGITS):
        return text.cast(wanted)
    if digits <= _WIDE_DIGITS:
        return text.cast(pa.decimal256(_WIDE_DIGITS, wanted.scale)).cast(wanted)
    sign, whole, fraction = _split(text)
    if longest(whole) > wanted.precision - wanted.scale:
        raise UnfitError(f"it has more than {wanted.precision - wanted.scale} digits before the point")
    if longest(fraction) > wanted.scale:
        raise UnfitError(f"it has more than {wanted.scale} decimal places")
    return _join(sign, whole, fraction).cast(wanted)


def written_out(text: pa.Array) -> pa.Array:
    """Rewrite numbers in scientific notation as plain decimals."""
    offsets, data = buffers_of(text)
    if data.max(initial=0) <= ord("9"):
        return text
    has_letter = np.diff(np.searchsorted(np.flatnonzero(data > ord("9")), offsets)) > 0
    return pc.replace_with_mask(text, has_letter, _join(*_split(text.filter(has_letter))))


def longest(text: pa.Array) -> int:
    offsets, _ = buffers_of(text)
    return int((offsets[1:] - offsets[:-1]).max(initial=0))


def fields_of(text: pa.Array, pattern: str, complaint: str) -> list[pa.Array]:
    """Return an array for each group of the pattern, which every value must match."""
    fields = pc.extract_regex(text, pattern)
    if fields.null_count > text.null_count:
        raise UnfitError(complaint)
    return list(fields.flatten())


def _split(text: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the sign and the digits on each side of the point, with no exponent and no padding zeros."""
    sign, whole, fraction, exponent = fields_of(text, _NUMBER, NOT_FINITE)
    digits = pc.binary_join_element_wise(whole, fraction, "")
    if pc.equal(digits, "").true_count:
        raise UnfitError(NOT_FINITE)
    shift = pc.if_else(pc.equal(exponent, ""), "0", exponent).cast(pa.int32())
    point = pc.add(pc.binary_length(whole), shift)
    # Arrow slices every row at the same place, so the points are first lined up with leading zeros.
    width = max(pc.max(point).as_py() or 0, 0)
    zeros = pc.binary_repeat("0", pc.subtract(width, point).fill_null(0))
    digits = pc.ascii_rpad(pc.binary_join_element_wise(zeros, digits, ""), width, "0")
    return (
        sign,
        pc.ascii_ltrim(pc.utf8_slice_codeunits(digits, 0, width), "0"),
        pc.ascii_rtrim(pc.utf8_slice_codeunits(digits, width), "0"),
    )


def _join(sign: pa.Array, whole: pa.Array, fraction: pa.Array) -> pa.Array:
    whole = pc.ascii_lpad(whole, 1, "0")
    return pc.ascii_rtrim(pc.binary_join_element_wise(sign, whole, ".", fraction, ""), ".")


def canonical_number(text: pa.Array) -> pa.Array:
    """Format numbers so that equal values have equal text: 0.5, -12, 1000."""
    if len(text) == text.null_count:
        return text
    spelled = _join(*_split(text))
    return pc.if_else(pc.equal(spelled, "-0"), "0", spelled)


def compare_numbers(canonical: pa.Array, other: str) -> pa.Array:
    """Return -1, 0 or 1 for each number, exactly, however many digits it has."""
    sign, whole, fraction = _split(pa.concat_arrays([pa.array([other]), canonical]))
    magnitude = pc.binary_join_element_wise(pc.ascii_lpad(whole, longest(whole), "0"), fraction, "")
    order = compare_plainly(magnitude, magnitude[0].as_py())
    direction = pc.if_else(pc.equal(sign, "-"), -1, 1)
    return pc.multiply(direction, pc.if_else(pc.equal(sign, sign[0]), order, 1)).slice(1)


def compare_plainly(values: pa.Array, other: str | pa.Scalar) -> pa.Array:
    """Return -1, 0 or 1 for each value, in Arrow's own order."""
    return pc.subtract(pc.greater(values, other).cast(pa.int8()), pc.less(values, other).cast(pa.int8()))
