"""Functions of text. An empty result is NULL."""

import functools
import re
from collections.abc import Callable

from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.queries.functions.registry import builds, simple
from redoline_sandbox.oracle.queries.operators import concatenate
from redoline_sandbox.oracle.queries.scope import Expr, Scope, constant, lenient, strict
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.numbers import Number
from redoline_sandbox.oracle.values.types import NUMBER, TEXT, DataType, Kind, Row


def _result_type(operand: Expr) -> DataType:
    kind = operand.type.kind
    return operand.type if kind in types.LOBS else types.NTEXT if kind in types.NATIONAL else TEXT


def _keeps_type(name: str, function: Callable[..., str], *parameters: DataType) -> None:
    """Register a function whose result is a CLOB or national text if its first argument is."""

    @builds(name)
    def build(scope: Scope, operand: Expr, *rest: Expr) -> Expr:
        if len(rest) > len(parameters):
            raise OracleError(939, "too many arguments for function")
        result = _result_type(operand)
        limit = None if result.kind in types.LOBS else types.MAX_STRING_BYTES
        arguments = map(scope.coerce, (operand, *rest), (TEXT, *parameters))
        return strict(result, lambda *values: function(*values)[:limit] or None, *arguments)


def _substr(text: str, start: Number, length: Number | None = None) -> str:
    index = max(int(start) - 1, 0) if start >= 0 else len(text) + int(start)
    return "" if index < 0 else text[index:] if length is None else text[index : index + max(int(length), 0)]


def _pad(text: str, width: Number, filler: str = " ", *, left: bool) -> str:
    size = max(int(width), 0)
    padding = (filler * size)[: max(size - len(text), 0)]
    return (padding + text if left else text + padding)[:size]


def _instr(text: str, wanted: str, start: Number = 1, occurrence: Number = 1) -> int:
    found = [match.start() + 1 for match in re.finditer(f"(?={re.escape(wanted)})", text)]
    found = (
        [at for at in found if at >= start] if start > 0 else [at for at in found[::-1] if at <= len(text) + start + 1]
    )
    return found[int(occurrence) - 1] if 0 < occurrence <= len(found) and start else 0


def _unistr(text: str) -> str:
    units = re.sub(
        r"\\(\\|[0-9A-Fa-f]{4})", lambda match: match[1] if match[1] == "\\" else chr(int(match[1], 16)), text
    )
    return units.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "replace")


def _chr(code: Number) -> str:
    return int(code).to_bytes(max(1, (int(code).bit_length() + 7) // 8)).decode(errors="replace")


def _regexp_like(text: str, pattern: str, options: str = "") -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE if "i" in options else 0))


_keeps_type("UPPER", str.upper)
_keeps_type("LOWER", str.lower)
_keeps_type("INITCAP", str.title)
_keeps_type("TRIM", lambda text: text.strip(" "))
_keeps_type("LTRIM", lambda text, characters=" ": text.lstrip(characters), TEXT)
_keeps_type("RTRIM", lambda text, characters=" ": text.rstrip(characters), TEXT)
_keeps_type("SUBSTR", _substr, NUMBER, NUMBER)
_keeps_type("LPAD", functools.partial(_pad, left=True), NUMBER, TEXT)
_keeps_type("RPAD", functools.partial(_pad, left=False), NUMBER, TEXT)
simple("INSTR", NUMBER, _instr, TEXT, TEXT, NUMBER, NUMBER, optional=2)
simple("LENGTHB", NUMBER, lambda text: len(text.encode()), TEXT)
simple("ASCII", NUMBER, lambda text: int.from_bytes(text[0].encode()), TEXT)
simple("CHR", types.varchar(4), _chr, NUMBER)
simple("UNISTR", types.NTEXT, _unistr, TEXT)
simple("REGEXP_LIKE", NUMBER, _regexp_like, TEXT, TEXT, TEXT, optional=1)
builds("CONCAT")(lambda scope, first, second: concatenate(scope, [first, second]))


@builds("LENGTH", "DBMS_LOB.GETLENGTH")
def _length(scope: Scope, operand: Expr) -> Expr:
    return strict(NUMBER, len, operand if operand.type.kind is Kind.BLOB else scope.coerce(operand, TEXT))


@builds("DBMS_LOB.SUBSTR")
def _lob_substr(scope: Scope, lob: Expr, amount: Expr | None = None, offset: Expr | None = None) -> Expr:
    return strict(
        types.RAW if lob.type.kind is Kind.BLOB else TEXT,
        lambda value, count, start: value[start - 1 : start - 1 + count] or None,
        *(lob, amount or constant(NUMBER, 32767), offset or constant(NUMBER, 1)),
    )


@builds("REPLACE")
def _replace(scope: Scope, operand: Expr, old: Expr, new: Expr | None = None) -> Expr:
    parts = [scope.coerce(part, TEXT) for part in (operand, old, new or constant(TEXT, None))]

    def evaluate(row: Row) -> object:
        text, wanted, replacement = (part.evaluate(row) for part in parts)
        return text.replace(wanted, replacement or "") or None if text and wanted else text

    return lenient(_result_type(operand), evaluate, parts)
