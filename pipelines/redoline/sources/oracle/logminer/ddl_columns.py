"""Reads the type and the default in a column's definition."""

import math
import re

from redoline.core.ddl import DeclaredType
from redoline.sources.oracle.logminer.ddl_words import NotUnderstood, Words

_FIXED = {
    **dict.fromkeys(["INTEGER", "INT", "SMALLINT"], DeclaredType("NUMBER", scale=0)),
    "DOUBLE PRECISION": DeclaredType("FLOAT", precision=126),
    "REAL": DeclaredType("FLOAT", precision=63),
    **{name: DeclaredType(name, 4000) for name in ("CLOB", "NCLOB", "BLOB", "LONG RAW", "LONG", "XMLTYPE", "UROWID")},
    **{name: DeclaredType(name) for name in ("DATE", "BINARY_FLOAT", "BINARY_DOUBLE", "ROWID")},
}
_SIZED = {
    **dict.fromkeys(["VARCHAR2", "VARCHAR", "CHARACTER VARYING", "CHAR VARYING"], "VARCHAR2"),
    **dict.fromkeys(["NVARCHAR2", "NCHAR VARYING", "NATIONAL CHARACTER VARYING", "NATIONAL CHAR VARYING"], "NVARCHAR2"),
    **dict.fromkeys(["NCHAR", "NATIONAL CHARACTER", "NATIONAL CHAR"], "NCHAR"),
    **dict.fromkeys(["CHAR", "CHARACTER"], "CHAR"),
    "RAW": "RAW",
}
_TEXT_TYPES = ("VARCHAR2", "NVARCHAR2", "CLOB", "NCLOB", "CHAR")
_ISO_TIME = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?: (\d\d?):(\d\d):(\d\d)(\.\d+)?)?")
_ISO_MASK = re.compile(r"YYYY-MM-DD(?: HH24:MI:SS(?:\.FF\d?)?)?", re.IGNORECASE)


def declared_type(words: Words) -> DeclaredType | None:
    """Read a built-in type, if one comes next."""
    if name := words.accept(*_FIXED):
        _numbers(words)
        return _FIXED[name]
    if words.accept("FLOAT"):
        (bits,) = _numbers(words) or [126]
        return DeclaredType("FLOAT", precision=bits)
    if name := words.accept(*_SIZED):
        (length,) = _numbers(words) or [1]
        return DeclaredType(_SIZED[name], (length or 1) * (2 if _SIZED[name].startswith("N") else 1))
    if name := words.accept("NUMBER", "NUMERIC", "DECIMAL", "DEC"):
        precision, scale, *_ = [*_numbers(words), None, None]
        return DeclaredType(
            "NUMBER", 22, precision, scale if scale is not None or (name == "NUMBER" and not precision) else 0
        )
    if words.accept("TIMESTAMP"):
        (places,) = _numbers(words) or [6]
        zone = words.accept("WITH TIME ZONE", "WITH LOCAL TIME ZONE")
        return DeclaredType(f"TIMESTAMP({places}) {zone or ''}".rstrip())
    if words.accept("INTERVAL"):
        first, _, _, last = words.expect("YEAR", "DAY"), _numbers(words), words.expect("TO"), words.name()
        _numbers(words)
        return DeclaredType(f"INTERVAL {first} TO {last}")
    return None


def constant(words: Words, declared: DeclaredType) -> str | None:
    """Read a default that is the same for every row and in every session, and spell it as Oracle would store it."""
    if words.at("("):
        (inner,) = words.items()
        value = constant(inner, declared)
    elif words.accept("NULL"):
        value = None
    elif declared.name == "DATE" or re.fullmatch(r"TIMESTAMP\(\d\)", declared.name):
        value = _time(words)
    elif declared.name in ("NUMBER", "FLOAT", "BINARY_FLOAT", "BINARY_DOUBLE"):
        sign, digits = words.accept("-", "+"), words.take("number", "text")
        if not digits or not re.fullmatch(r"[\d.]+(e[+-]?\d+)?", digits, re.IGNORECASE):
            raise NotUnderstood
        # Oracle rounds what is longer. The precision of a FLOAT is in bits.
        most = math.ceil(declared.precision * math.log10(2)) if declared.name == "FLOAT" and declared.precision else 38
        most = 0 if (declared.scale or 0) < 0 else most
        if len(digits.lower().partition("e")[0].replace(".", "").strip("0")) > most:
            raise NotUnderstood
        value = ("-" if sign == "-" else "") + digits
    else:
        value = _text(words, declared)
    if words:
        raise NotUnderstood
    return value or None


def _text(words: Words, declared: DeclaredType) -> str:
    digits = words.take("number")
    text = str(int(digits)) if digits else words.take("text")
    # Other text depends on the character set, and on how the column counts its length.
    if text is None or declared.name not in (_TEXT_TYPES if text.isascii() else ("VARCHAR2",)):
        raise NotUnderstood
    if "\N{REPLACEMENT CHARACTER}" in text:  # it may stand for bytes that were not valid
        raise NotUnderstood
    return text.ljust(declared.length) if text and declared.name == "CHAR" else text


def _time(words: Words) -> str:
    if words.accept("TO_DATE", "TO_TIMESTAMP"):
        text, mask = (it.take("text") or "" for it in words.items())
        if not _ISO_MASK.fullmatch(mask):
            raise NotUnderstood
    else:
        words.expect("DATE", "TIMESTAMP")
        text = words.take("text") or ""
    if not (found := _ISO_TIME.fullmatch(text)):
        raise NotUnderstood
    return "{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*(int(it or 0) for it in found.groups()[:6])) + (found[7] or "")


def _numbers(words: Words) -> list[int | None]:
    items = words.items() if words.at("(") else []
    return [None if it.accept("*") else (-1 if it.accept("-") else 1) * int(it.take("number") or "") for it in items]
