"""CAST, the TO_ functions and typed literals."""

import functools
import math
import re
from dataclasses import replace
from typing import Any

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.grammar.tokens import Cursor, tokenize
from redoline_sandbox.oracle.queries.functions.registry import builds, simple
from redoline_sandbox.oracle.queries.scope import Expr, Scope, constant, strict
from redoline_sandbox.oracle.values import datetimes, numbers, types
from redoline_sandbox.oracle.values.charsets import CHARACTER_SETS, CharacterSet
from redoline_sandbox.oracle.values.conversions import fitter, in_session_zone, inconsistent, read_datetime
from redoline_sandbox.oracle.values.masks import Nls, format_moment
from redoline_sandbox.oracle.values.rowids import parse_rowid, rowid_text
from redoline_sandbox.oracle.values.stored import stored_bytes
from redoline_sandbox.oracle.values.types import DataType, Kind


def _converted(target: DataType, scope: Scope, operand: Expr) -> Expr:
    source, converted = operand.type.kind, scope.coerce(operand, target)._replace(type=target)
    if source in types.NATIONAL and target.kind in types.TEXTS - types.NATIONAL:
        converted = strict(target, scope.settings.charset.admit, converted)
    if source in types.LOBS and target.kind in types.STRINGS | {Kind.RAW}:
        converted = strict(target, functools.partial(_from_lob, scope), converted)
    return converted


def _from_lob(scope: Scope, value: str | bytes) -> str | bytes | None:
    if scope.overflows(value):
        raise OracleError(22835, "Buffer too small for CLOB to CHAR or BLOB to RAW conversion")
    return value or None


for _name, _target in {
    "TO_BINARY_FLOAT": types.BINARY_FLOAT,
    "TO_BINARY_DOUBLE": types.BINARY_DOUBLE,
    "TO_CLOB": types.CLOB,
    "TO_NCLOB": types.NCLOB,
    "TO_BLOB": types.BLOB,
    "TO_NCHAR": types.NTEXT,
    "TO_YMINTERVAL": types.INTERVAL_YM,
    "TO_DSINTERVAL": types.INTERVAL_DS,
    "HEXTORAW": types.RAW,
    **dict.fromkeys(("XMLTYPE", "SYS.XMLTYPE", "XMLTYPE.CREATEXML"), types.XMLTYPE),
}.items():
    builds(_name)(functools.partial(_converted, _target))

simple("CHARTOROWID", types.ROWID, parse_rowid, types.TEXT)
simple("ROWIDTOCHAR", types.varchar(18), rowid_text, types.ROWID)
simple("$TO_BINARY_FLOAT", types.BINARY_FLOAT, lambda text: numbers.single(float(text)), types.TEXT)
simple("$TO_BINARY_DOUBLE", types.BINARY_DOUBLE, float, types.TEXT)


@builds("UTL_RAW.CAST_TO_RAW")
def _cast_to_raw(scope: Scope, text: Expr) -> Expr:
    text = text if text.type.kind in types.STRINGS else _converted(types.TEXT, scope, text)
    return strict(types.RAW, stored_bytes(text.type.kind, scope.settings.charset), text)


@builds("UTL_RAW.CAST_TO_VARCHAR2")
def _cast_to_varchar2(scope: Scope, raw: Expr) -> Expr:
    return strict(types.TEXT, scope.settings.charset.decode, scope.coerce(raw, types.RAW))


def _encoded(text: str, character_set: str) -> bytes:
    if character_set.upper() not in CHARACTER_SETS:
        raise OracleError(1482, "unsupported character set")
    return CHARACTER_SETS[character_set.upper()].encode(text)


@builds("UTL_I18N.STRING_TO_RAW")
def _string_to_raw(scope: Scope, text: Expr, character_set: Expr) -> Expr:
    def encode(text: str, name: str) -> bytes:
        if scope.overflows(raw := _encoded(text, name)):
            raise OracleError(6502, "PL/SQL: numeric or value error: raw variable length too long")
        return raw

    return strict(types.RAW, encode, scope.coerce(text, types.TEXT), character_set)


@builds("CONVERT")
def _convert(scope: Scope, text: Expr, character_set: Expr) -> Expr:
    """The result has the target character set's bytes, but Oracle treats it as text in the database's set."""
    decode = scope.settings.charset.decode
    return strict(types.TEXT, lambda *given: decode(_encoded(*given)), scope.coerce(text, types.TEXT), character_set)


@builds("CAST")
def _cast(scope: Scope, operand: Expr, type_text: Expr) -> Expr:
    cursor = Cursor(tokenize(type_text.evaluate(())))
    target = scope.context.session.parse_type(cursor)
    cursor.finish(907)
    if target.kind in types.LARGE and not target.definition:
        raise inconsistent(target, operand.type)
    converted = _converted(target, scope, operand)
    if target.kind in types.STRINGS and operand.type.kind in types.STRINGS:
        converted = strict(target, functools.partial(_truncate, target, scope.settings.charset), converted)
    fit = fitter(target, "CAST", scope.settings.charset)
    return strict(target, fit, converted) if fit else converted


def _truncate(target: DataType, charset: CharacterSet, text: str) -> str:
    return text[: target.length] if target.in_chars else charset.cut(text, target.length)


def _overridden(nls: Nls, settings: str) -> Nls:
    """Apply the NLS parameters in the third argument of TO_CHAR and similar functions."""
    if match := re.search(r"NLS_NUMERIC_CHARACTERS\s*=\s*['\"](..)['\"]", settings, re.IGNORECASE):
        nls = replace(nls, numeric_characters=match[1])
    if re.search(r"NLS_CALENDAR\s*=\s*['\"]?GREGORIAN", settings, re.IGNORECASE):
        nls = replace(nls, calendar="GREGORIAN")
    return nls


@builds("TO_CHAR")
def _to_char(scope: Scope, operand: Expr, mask: Expr | None = None, settings: Expr | None = None) -> Expr:
    source = operand.type
    if mask is None or source.kind in types.INTERVALS:
        return _converted(types.TEXT, scope, operand)
    if source.kind not in types.DATETIMES:
        operand = scope.coerce(operand, types.NUMBER)

    def to_char(value: Any, mask: str, settings: str = "") -> str:
        nls = _overridden(scope.nls, settings) if settings else scope.nls
        if source.kind in types.DATETIMES:
            return format_moment(in_session_zone(value, source.kind, nls), mask, nls, source.scale)
        return numbers.format_number(value, mask, nls.numeric_characters)

    return strict(types.TEXT, to_char, operand, *filter(None, (mask, settings)))


@builds("TO_NUMBER")
def _to_number(scope: Scope, operand: Expr, mask: Expr | None = None, settings: Expr | None = None) -> Expr:
    if mask is None:
        return _converted(types.NUMBER, scope, operand)

    def to_number(text: str, mask: str, settings: str = "") -> numbers.Number:
        if "X" in mask.upper():
            if len(text) > len(mask) or not re.fullmatch("[0-9A-Fa-f]+", text):
                raise OracleError(1722, "invalid number")
            return numbers.normal(int(text, 16))
        separators = _overridden(scope.nls, settings).numeric_characters if {*"DG"} & {*mask.upper()} else ".,"
        return numbers.parse_number(text.replace(separators[1], ""), separators[0])

    return strict(types.NUMBER, to_number, scope.coerce(operand, types.TEXT), *filter(None, (mask, settings)))


def _to_datetime(
    target: DataType, scope: Scope, operand: Expr, mask: Expr | None = None, settings: Expr | None = None
) -> Expr:
    text = scope.coerce(operand, types.TEXT)
    if mask is None:
        return _converted(target, scope, text)

    def parse(text: str, mask: str, settings: str = "") -> int:
        if (target is types.DATE and "FF" in mask.upper()) or (
            target is not types.TIMESTAMP_TZ and "TZ" in mask.upper()
        ):
            raise OracleError(1821, "date format not recognized")
        return read_datetime(text, mask, target.kind, _overridden(scope.nls, settings) if settings else scope.nls)

    return strict(target, parse, text, *filter(None, (mask, settings)))


builds("TO_DATE")(functools.partial(_to_datetime, types.DATE))
builds("TO_TIMESTAMP")(functools.partial(_to_datetime, types.TIMESTAMP))
builds("TO_TIMESTAMP_TZ")(functools.partial(_to_datetime, types.TIMESTAMP_TZ))


@builds("$DATE")
def _date_literal(scope: Scope, text: Expr) -> Expr:
    return constant(types.DATE, read_datetime(text.evaluate(()), "SYYYY-MM-DD", Kind.DATE, Nls()))


@builds("$TIMESTAMP")
def _timestamp_literal(scope: Scope, text: Expr) -> Expr:
    literal = text.evaluate(())
    target = types.TIMESTAMP_TZ if re.search(r":\d\d(\.\d*)?\s*[-+A-Za-z]", literal) else types.TIMESTAMP
    return constant(target, read_datetime(literal, "SYYYY-MM-DD HH24:MI:SS.FF TZR TZD", target.kind, Nls()))


@builds("$INTERVAL")
def _interval_literal(scope: Scope, *parts: Expr) -> Expr:
    text, first, last = (part.evaluate(()) for part in parts)
    target = types.INTERVAL_YM if first in ("YEAR", "MONTH") else types.INTERVAL_DS
    return constant(target, datetimes.parse_interval(text, first, last))


@builds("RAWTOHEX")
def _raw_to_hex(scope: Scope, operand: Expr) -> Expr:
    if operand.type.kind in types.LARGE:
        raise inconsistent(types.RAW, operand.type)
    encode = stored_bytes(operand.type.kind, scope.settings.charset)
    return strict(types.TEXT, lambda value: encode(value).hex().upper(), operand)


builds("$BINARY_FLOAT_NAN")(lambda scope: constant(types.BINARY_FLOAT, math.nan))
builds("$BINARY_FLOAT_INFINITY")(lambda scope: constant(types.BINARY_FLOAT, math.inf))
builds("$BINARY_DOUBLE_NAN")(lambda scope: constant(types.BINARY_DOUBLE, math.nan))
builds("$BINARY_DOUBLE_INFINITY")(lambda scope: constant(types.BINARY_DOUBLE, math.inf))
