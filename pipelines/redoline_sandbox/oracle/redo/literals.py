"""How SQL_REDO spells a value."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from redoline_sandbox.oracle.values.charsets import CharacterSet
from redoline_sandbox.oracle.values.conversions import printer
from redoline_sandbox.oracle.values.datetimes import SECOND
from redoline_sandbox.oracle.values.masks import Nls
from redoline_sandbox.oracle.values.stored import stored_bytes
from redoline_sandbox.oracle.values.types import BINARIES, LONGS, NATIONAL, STRUCTURED, DataType, Kind

Speller = Callable[[Any], str]

_UNISTR_UNITS = 500
_UNSUPPORTED = "Unsupported Type"
_OPTIONAL_FRACTION = re.compile(r"X?FF(?!\d)", re.IGNORECASE)
_FUNCTIONS = {
    Kind.TIMESTAMP_TZ: "TO_TIMESTAMP_TZ",
    Kind.TIMESTAMP_LTZ: "TO_TIMESTAMP_TZ",
    Kind.INTERVAL_YM: "TO_YMINTERVAL",
    Kind.INTERVAL_DS: "TO_DSINTERVAL",
}


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def placeholder(of: DataType) -> str:
    """What a row shows for a value that follows in records of its own."""
    if of.extended:
        return "LM_EMPTY_STRING"
    if of.kind in LONGS:
        return "'LONG DATA'"
    return {Kind.BLOB: "EMPTY_BLOB()", Kind.XMLTYPE: _UNSUPPORTED}.get(of.kind, "EMPTY_CLOB()")


def speller(of: DataType, nls: Nls, *, bare_numbers: bool = False) -> Speller:
    """Return the function that writes a non-NULL value as a SQL literal."""
    kind, text = of.kind, printer(of, nls)
    if bare_numbers and kind in (Kind.NUMBER, Kind.FLOAT):
        return text
    if kind is Kind.DATE:
        return lambda value: f"TO_DATE('{text(value)}', '{nls.date_format}')"
    if kind is Kind.TIMESTAMP:
        # A whole second is stored without a fraction, so an FF with no width has no digits to show.
        whole = printer(of, replace(nls, timestamp_format=_OPTIONAL_FRACTION.sub("", nls.timestamp_format)))
        return lambda value: f"TO_TIMESTAMP('{text(value) if value % SECOND else whole(value)}')"
    if kind in _FUNCTIONS:
        return lambda value: f"{_FUNCTIONS[kind]}('{text(value)}')"
    if kind in BINARIES:
        return lambda value: f"HEXTORAW('{value.hex()}')" if value else placeholder(of)
    if kind in NATIONAL:
        return lambda value: (quoted(value) if value.isascii() else _unistr(value)) if value else placeholder(of)
    if kind is Kind.CLOB:
        return lambda value: quoted(value) if value else placeholder(of)
    if kind is Kind.UROWID or kind in STRUCTURED:
        return lambda value: _UNSUPPORTED
    return lambda value: quoted(text(value))


def undecoded_speller(of: DataType, charset: CharacterSet) -> Speller:
    """Without a matching dictionary, LogMiner can only show the stored bytes."""
    encode = stored_bytes(of.kind, charset)
    return lambda value: f"HEXTORAW('{encode(value).hex()}')"


def _unistr(text: str) -> str:
    pieces = (text[start : start + _UNISTR_UNITS] for start in range(0, len(text), _UNISTR_UNITS))
    return " || ".join(f"UNISTR({quoted(''.join(map(_escaped, piece)))})" for piece in pieces)


def _escaped(character: str) -> str:
    if character.isascii():
        return "\\\\" if character == "\\" else character
    return "\\" + character.encode("utf-16-be").hex("\\", 2).upper()
