"""Functions of LOBs."""

import hashlib
from typing import Any

from redoline_sandbox.oracle.errors import OracleError, invalid_identifier
from redoline_sandbox.oracle.queries.functions.registry import builds, simple
from redoline_sandbox.oracle.queries.scope import Expr, Scope, constant, lenient, strict
from redoline_sandbox.oracle.values import types
from redoline_sandbox.oracle.values.conversions import inconsistent
from redoline_sandbox.oracle.values.types import NUMBER, TEXT, Row

_HASHES = {2: "md5", 3: "sha1", 4: "sha256", 5: "sha384", 6: "sha512"}

builds("EMPTY_CLOB")(lambda scope: constant(types.CLOB, ""))
builds("EMPTY_BLOB")(lambda scope: constant(types.BLOB, b""))
simple("BFILENAME", types.BFILE, lambda *names: names, TEXT, TEXT)


def _content(operand: Expr) -> Expr:
    if operand.type.kind not in types.TEXTS | types.BINARIES | {types.Kind.NULL}:
        raise inconsistent(types.CLOB, operand.type)
    return operand


builds("DBMS_LOB.GETLENGTH")(lambda scope, lob: strict(NUMBER, len, _content(lob)))


@builds("DBMS_LOB.SUBSTR")
def _substr(scope: Scope, lob: Expr, amount: Expr | None = None, offset: Expr | None = None) -> Expr:
    def part(value: Any, count: int, start: int) -> Any:
        if not 1 <= count <= types.MAX_EXTENDED_BYTES or start < 1:
            return None
        if scope.overflows(found := value[start - 1 : start - 1 + count]):
            raise OracleError(6502, "PL/SQL: numeric or value error: character string buffer too small")
        return found or None

    kind = _content(lob).type.kind
    result = types.RAW if kind in types.BINARIES else types.NTEXT if kind in types.NATIONAL else TEXT
    return strict(result, part, lob, amount or constant(NUMBER, 32767), offset or constant(NUMBER, 1))


@builds("DBMS_LOB.COMPARE")
def _compare(scope: Scope, first: Expr, second: Expr) -> Expr:
    return strict(NUMBER, lambda a, b: (a > b) - (a < b), _content(first), scope.coerce(second, first.type))


@builds("DBMS_CRYPTO.HASH")
def _hash(scope: Scope, source: Expr, algorithm: Expr) -> Expr:
    """DBMS_CRYPTO.HASH needs a grant of its own, which no role holds. A CLOB is hashed as AL32UTF8."""
    if ("EXECUTE", "SYS", "DBMS_CRYPTO") not in scope.context.user.object_grants:
        raise invalid_identifier('DBMS_CRYPTO"."HASH')
    source = source if source.type.kind in types.LOBS else scope.coerce(source, types.RAW)

    def evaluate(row: Row) -> bytes:
        value, number = source.evaluate(row), algorithm.evaluate(row)
        if value is None:
            raise OracleError(1405, "fetched column value is NULL")
        if number not in _HASHES:
            raise OracleError(28827, "invalid cipher type passed")
        return hashlib.new(_HASHES[number], value.encode() if isinstance(value, str) else value).digest()

    return lenient(types.RAW, evaluate, [source, algorithm])
