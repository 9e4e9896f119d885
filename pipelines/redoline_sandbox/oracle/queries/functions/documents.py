"""Functions that make XML, JSON and vectors, and that turn them and user-defined types into text.

A first parameter named `clauses` is the text that followed the arguments, such as RETURNING CLOB.
"""

import functools
from collections.abc import Callable
from typing import Any

from redoline_sandbox.oracle.errors import OracleError, invalid_identifier, not_simulated
from redoline_sandbox.oracle.grammar.datatypes import vector_type
from redoline_sandbox.oracle.grammar.tokens import Cursor, tokenize
from redoline_sandbox.oracle.queries.functions.registry import builds
from redoline_sandbox.oracle.queries.scope import Expr, Scope, lenient, strict
from redoline_sandbox.oracle.values import documents, types, vectors
from redoline_sandbox.oracle.values.conversions import in_session_zone, inconsistent, printer
from redoline_sandbox.oracle.values.masks import Nls, format_moment
from redoline_sandbox.oracle.values.types import DataType, Kind

_ISO_DATE = 'YYYY-MM-DD"T"HH24:MI:SS'
_ISO_MASKS = {Kind.DATE: _ISO_DATE, Kind.TIMESTAMP: f"{_ISO_DATE}.FF6"}


def _cursor(clauses: Expr) -> Cursor:
    return Cursor(tokenize(clauses.evaluate(()) or ""))


def _require(kind: Kind, operand: Expr) -> Expr:
    if operand.type.kind not in (kind, Kind.NULL):
        raise inconsistent(DataType(kind), operand.type)
    return operand


def _require_23ai(scope: Scope, function: str) -> None:
    if not scope.settings.is_23ai:
        raise invalid_identifier(function)


def _returning(scope: Scope, cursor: Cursor, text: Expr, default: DataType, too_long: int) -> Expr:
    """Give the text the type that the clauses ask for. Without RETURNING CLOB, a long one is an error."""
    target = default
    if cursor.accept("RETURNING", "AS"):
        target = scope.context.session.parse_type(cursor)
    cursor.accept("NO INDENT", "ERROR ON ERROR", "FORMAT DENSE")
    if not cursor.done:
        raise not_simulated(f"{cursor.peek().raw} in this function")
    if target.kind is Kind.JSON:
        return text._replace(type=target)
    if target.kind is Kind.BLOB:
        return strict(target, str.encode, text)
    charset = scope.settings.charset

    def fit(value: str) -> str:
        if target.kind in types.STRINGS and (size := len(charset.encode(value))) > target.byte_length:
            raise OracleError(too_long, f"output value too large (actual: {size}, maximum: {target.byte_length})")
        return charset.admit(value)

    return strict(target, fit, text)


@builds("XMLSERIALIZE")
def _xml_serialize(scope: Scope, clauses: Expr, xml: Expr) -> Expr:
    return _returning(scope, _cursor(clauses), _require(Kind.XMLTYPE, xml), types.CLOB, 19011)


def _xml_value(target: DataType, scope: Scope, xml: Expr) -> Expr:
    return _returning(scope, Cursor(()), _require(Kind.XMLTYPE, xml), target, 19011)


builds("XMLTYPE.GETCLOBVAL")(functools.partial(_xml_value, types.CLOB))
builds("XMLTYPE.GETSTRINGVAL")(functools.partial(_xml_value, types.TEXT))


@builds("JSON")
def _json(scope: Scope, text: Expr) -> Expr:
    _require_23ai(scope, "JSON")
    return scope.coerce(text, types.JSON)


@builds("JSON_SERIALIZE")
def _json_serialize(scope: Scope, clauses: Expr, document: Expr) -> Expr:
    return _returning(scope, _cursor(clauses), scope.coerce(document, types.JSON), types.TEXT, 40478)


def _member(of: DataType, nls: Nls) -> Callable[[Any], Any]:
    """Return the function that converts a non-NULL SQL value for a JSON document."""
    kind = of.kind
    if of.definition and of.definition.element:
        element = _member(of.definition.element, nls)
        return lambda items: [None if each is None else element(each) for each in items]
    if of.definition:
        attributes = [(name, _member(each, nls)) for name, each in of.definition.attributes]
        return lambda values: {
            name: None if each is None else member(each)
            for (name, member), each in zip(attributes, values, strict=True)
        }
    if kind is Kind.JSON:
        return documents.parse_json
    if kind in types.NUMBERS:
        return bool if kind is Kind.BOOLEAN else lambda number: number
    if kind in types.DATETIMES:
        mask = _ISO_MASKS.get(kind, f"{_ISO_DATE}.FF6TZH:TZM")
        return lambda moment: format_moment(in_session_zone(moment, kind, nls), mask, Nls(), of.scale)
    if kind in types.STRUCTURED:
        raise OracleError(40654, "Input to JSON generation function has unsupported data type.")
    return printer(of, nls)


def _generated(
    scope: Scope, clauses: Expr, arguments: tuple[Expr, ...], build: Callable[..., Any], *, keep_nulls: bool
) -> Expr:
    cursor = _cursor(clauses)
    if choice := cursor.accept("NULL ON NULL", "ABSENT ON NULL"):
        keep_nulls = choice == "NULL ON NULL"
    members = [strict(types.JSON, _member(each.type, scope.nls), each) for each in arguments]

    def text(row: types.Row) -> str:
        document = build(*(member.evaluate(row) for member in members))
        if not keep_nulls and isinstance(document, dict):
            document = {key: each for key, each in document.items() if each is not None}
        elif not keep_nulls:
            document = [each for each in document if each is not None]
        return documents.json_text(document)

    return _returning(scope, cursor, lenient(types.JSON, text, arguments), types.TEXT, 40478)


@builds("JSON_OBJECT")
def _json_object(scope: Scope, clauses: Expr, *arguments: Expr) -> Expr:
    def from_pairs(*flat: Any) -> dict[str, Any]:
        return dict(zip(flat[::2], flat[1::2], strict=True))

    kinds = [each.type.kind for each in arguments]
    if kinds == [Kind.OBJECT]:
        return _generated(scope, clauses, arguments, lambda instance: instance or {}, keep_nulls=True)
    if kinds == [Kind.VARRAY]:
        raise OracleError(40654, "Input to JSON generation function has unsupported data type.")
    if len(kinds) % 2 or not set(kinds[::2]) <= types.STRINGS:
        raise not_simulated("JSON_OBJECT of anything but an object or `key VALUE value` pairs")
    return _generated(scope, clauses, arguments, from_pairs, keep_nulls=True)


@builds("JSON_ARRAY")
def _json_array(scope: Scope, clauses: Expr, *arguments: Expr) -> Expr:
    if [each.type.kind for each in arguments] == [Kind.VARRAY]:
        return _generated(scope, clauses, arguments, lambda items: items or [], keep_nulls=False)
    return _generated(scope, clauses, arguments, lambda *items: list(items), keep_nulls=False)


@builds("TO_VECTOR", "VECTOR")
def _to_vector(scope: Scope, clauses: Expr, source: Expr) -> Expr:
    _require_23ai(scope, "TO_VECTOR")
    cursor = _cursor(clauses)
    cursor.accept(",")
    target = vector_type(cursor)
    return strict(target, functools.partial(vectors.fit_vector, target), scope.coerce(source, target))


@builds("FROM_VECTOR", "VECTOR_SERIALIZE")
def _from_vector(scope: Scope, clauses: Expr, vector: Expr) -> Expr:
    _require_23ai(scope, "FROM_VECTOR")
    text = strict(types.TEXT, vectors.vector_text, _require(Kind.VECTOR, vector))
    return _returning(scope, _cursor(clauses), text, types.varchar(scope.settings.max_string_bytes), 51811)
