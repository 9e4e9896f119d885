"""Reads a file's text and bytes as Oracle would hold them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.buffers import buffers_of, from_buffers, is_valid, null_unless
from redoline.core.numbers import longest
from redoline.core.table import Column
from redoline.files.reading.conventions import Conventions
from redoline.files.reading.errors import RefusedValueError

_DEFAULT_LONG = 80
_NULL_WORDS = ("NULL", "(null)", "[NULL]", r"\N")


def fitted_text(column: Column, text: pa.Array, characters: int | None) -> pa.Array:
    """Refuse what is too long, and pad CHAR. `characters` is the length of a column that is declared in them."""
    if column.is_lob or column.opaque_type:
        return text
    is_padded = column.oracle_type in ("CHAR", "NCHAR")
    if column.character_set == "AL16UTF16":
        characters = column.max_bytes // 2
    limit = characters or column.max_bytes
    if not is_padded and longest(text) <= limit:
        return text
    # In another character set than the file's, all that is known is that a character takes a byte or more.
    in_bytes = not characters and column.character_set in (None, "AL32UTF8", "UTF8")
    length = pc.binary_length if in_bytes else pc.utf8_length
    if is_padded and (is_long := pc.greater(length(text), limit)).true_count:
        # Blanks before a value may be its own, unless it fills the column without them.
        bare = pc.ascii_trim(text, " ")
        is_sure = pc.or_(pc.invert(pc.starts_with(text, " ")), pc.equal(length(bare), limit))
        text = pc.if_else(pc.and_(is_long, is_sure), bare, text)
    room = pc.subtract(limit, length(text))
    if pc.less(room, 0).true_count:
        raise RefusedValueError(f"it is longer than {limit} {'bytes' if in_bytes else 'characters'}")
    if is_padded and pc.greater(room, 0).true_count:
        return pc.binary_join_element_wise(text, pc.binary_repeat(" ", room.fill_null(0)), "")
    return text


def fitted_bytes(column: Column, values: pa.Array) -> pa.Array:
    if not column.is_lob and longest(values) > column.max_bytes:
        raise RefusedValueError(f"it is longer than {column.max_bytes} bytes")
    return values


def from_hex(text: pa.Array) -> pa.Array:
    if pc.match_substring_regex(text, "^(?:[0-9A-Fa-f]{2})*$").false_count:
        raise RefusedValueError("it is not hexadecimal, with two digits for each byte")
    offsets, data = buffers_of(text)
    return null_unless(is_valid(text), from_buffers(pa.binary(), offsets // 2, bytes.fromhex(data.tobytes().decode())))


def refuse_doubtful(column: Column, text: pa.Array, conventions: Conventions) -> None:
    """Refuse what a text file may show in place of the real value."""
    if column.is_lob or column.opaque_type:
        fills_long = pc.equal(pc.utf8_length(text), _DEFAULT_LONG).true_count
        if fills_long and conventions.may_be_cut_at(column, _DEFAULT_LONG):
            raise RefusedValueError(
                f"it fills the {_DEFAULT_LONG} characters to which SQL*Plus cuts a LOB by default",
                remedy="Spool again after SET LONG 30000000 LONGCHUNKSIZE 30000000. If it is whole, give --as-written.",
            )
    if column.nullable and conventions.options.null is None:
        offsets, data = buffers_of(text)
        initials = data.take(offsets[:-1], mode="clip")
        may_be = np.isin(initials, [ord(it[0]) for it in _NULL_WORDS])
        if may_be.any() and pc.is_in(text.filter(may_be), pa.array(_NULL_WORDS)).true_count:
            raise RefusedValueError(
                "it may be that text, or stand for NULL",
                remedy="Name it with --null, or keep it as text with --null ''.",
            )
