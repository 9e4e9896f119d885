"""Values and conditions, compiled to closures. A condition gives True, False or None."""

import functools
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from sqlglot import exp

from redoline_sandbox.oracle.errors import OracleError, invalid_identifier, not_simulated
from redoline_sandbox.oracle.grammar.trees import Node, call_name, only
from redoline_sandbox.oracle.queries import functions
from redoline_sandbox.oracle.queries.operators import arithmetic, common_type, comparable, concatenate
from redoline_sandbox.oracle.queries.scope import Evaluate, Expr, Relation, Scope, constant, strict
from redoline_sandbox.oracle.storage.tables import Sequence
from redoline_sandbox.oracle.values import datetimes, documents, numbers, types
from redoline_sandbox.oracle.values.types import DataType, Kind, Row

AGGREGATES = frozenset({"COUNT", "SUM", "MIN", "MAX", "AVG"})
_MAX_IN_LIST = 1000
_XML_METHODS = (".GETCLOBVAL", ".GETSTRINGVAL")
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}


def value(node: Node, scope: Scope) -> Expr:
    if scope.intercept and (claimed := scope.intercept(node)):
        return claimed
    if symbol := _ARITHMETIC.get(type(node)):
        return arithmetic(scope, symbol, value(node.this, scope), value(node.expression, scope))
    if name := call_name(node):
        if name.endswith(_XML_METHODS) and not node.expression.expressions:
            return _xml_method(node, scope)
        return _call(name, node.expression if isinstance(node, exp.Dot) else node, scope)
    match node:
        case exp.Column():
            return _column(node, scope)
        case exp.Literal():
            return _literal(node, scope)
        case exp.Null():
            return constant(types.NULL, None)
        case exp.Paren():
            return value(node.this, scope)
        case exp.Neg():
            return arithmetic(scope, "*", value(node.this, scope), constant(types.NUMBER, -1))
        case exp.DPipe():
            return concatenate(scope, [value(part, scope) for part in node.flatten(unnest=False)])
        case exp.Case():
            return _case(node, scope)
        case exp.Subquery():
            return _scalar_subquery(node, scope)
        case exp.AtTimeZone():
            moment = scope.coerce(value(node.this, scope), types.TIMESTAMP_TZ)
            zone = strict(types.TEXT, datetimes.parse_zone, value(node.args["zone"], scope))
            return strict(moment.type, datetimes.Zoned.at, moment, zone)
        case exp.Window():
            raise OracleError(30483, "window functions are not allowed here")
        case exp.Predicate() | exp.Connector() | exp.Not() if scope.settings.is_23ai:
            return strict(types.BOOLEAN, int, Expr(types.BOOLEAN, condition(node, scope)))
        case exp.Predicate() | exp.Connector() | exp.Not() | exp.Star():
            raise OracleError(936, "missing expression")
    raise not_simulated(f"the expression {node.key.upper()}")


def _literal(node: Node, scope: Scope) -> Expr:
    if not node.is_string:
        return constant(types.NUMBER, numbers.parse_number(node.this))
    if scope.overflows(node.this):
        raise OracleError(1704, "string literal too long")
    return constant(DataType(Kind.CHAR, max(1, len(scope.settings.charset.encode(node.this)))), node.this or None)


def _column(node: Node, scope: Scope) -> Expr:
    if found := scope.resolve(node.table, node.name):
        return found
    if node.name == "ROWNUM":
        scope.reads.append(-1)
        scope.counts_rows = True
        return Expr(types.NUMBER, lambda row: scope.rownum)
    if node.name in ("TRUE", "FALSE"):
        return constant(types.BOOLEAN, int(node.name == "TRUE"))
    if node.name in ("NEXTVAL", "CURRVAL") and node.table:
        session = scope.context.session
        sequence = session.database.objects.get((node.db or scope.context.schema, node.table))
        if not isinstance(sequence, Sequence):
            raise OracleError(2289, "sequence does not exist")
        scope.reads.append(-1)
        return Expr(types.NUMBER, lambda row: session.sequence_value(sequence, advance=node.name == "NEXTVAL"))
    if node.db and (holder := scope.resolve(node.db, node.table)) and holder.type.definition:
        for at, (name, of) in enumerate(holder.type.definition.attributes):
            if name == node.name:
                return strict(of, operator.itemgetter(at), holder)
    raise invalid_identifier(node.name)


def _xml_method(node: Node, scope: Scope) -> Expr:
    """`alias.column.method()` or `(value).method()`. Oracle takes a bare column's name for a package."""
    path = call_name(node).split(".")
    bracketed, subject = isinstance(node.this, exp.Paren), None
    if bracketed and node.this.find(exp.Anonymous):
        subject = value(node.this, scope)
    elif len(path) == 3 or (bracketed and len(path) == 2):
        subject = scope.resolve(".".join(path[:-2]), path[-2])
    if subject is None:
        raise invalid_identifier('"."'.join(path))
    return functions.call(f"XMLTYPE.{path[-1]}", scope, [subject])


def _call(name: str, node: Node, scope: Scope) -> Expr:
    if name == "$BIND":
        frame, position = scope.context.frame, int(node.expressions[0].this)
        return Expr(frame.bind_types[position], lambda row: frame.binds[position], constant=True)
    if name in AGGREGATES:
        raise OracleError(934, "group function is not allowed here")
    result = functions.call(name, scope, [value(argument, scope) for argument in node.expressions])
    if not result.constant:
        return result
    cached = scope.context.frame.once(lambda: result.evaluate(()))
    return result._replace(evaluate=lambda row: cached())


def _case(node: Node, scope: Scope) -> Expr:
    tests = [
        _compare(operator.eq, node.this, branch.this, scope) if node.this else condition(branch.this, scope)
        for branch in node.args["ifs"]
    ]
    results = [value(branch.args["true"], scope) for branch in node.args["ifs"]]
    results.append(value(node.args.get("default") or exp.Null(), scope))
    result_type = common_type([result.type for result in results], from_text=False)
    *outcomes, otherwise = [scope.coerce(result, result_type).evaluate for result in results]
    branches = list(zip(tests, outcomes, strict=True))
    return Expr(result_type, lambda row: next((outcome for test, outcome in branches if test(row)), otherwise)(row))


def subquery(node: Node, scope: Scope, digest: Callable[[Relation], Callable[[], Any]]) -> Evaluate:
    """Compile a subquery. It runs for each row if it is correlated, and otherwise once."""
    before = scope.reads_outward()
    compute = digest(scope.context.compile_query(node, scope.context, scope))
    if scope.reads_outward() == before:
        compute = scope.context.frame.once(compute)

    def evaluate(row: Row) -> Any:
        scope.current = row
        return compute()

    return evaluate


def _scalar_subquery(node: Node, scope: Scope) -> Expr:
    found: list[DataType] = []

    def digest(relation: Relation) -> Callable[[], Any]:
        if len(relation.fields) > 1:
            raise OracleError(913, "too many values")
        found.append(relation.fields[0].type)
        return lambda: single_row(relation)[0]

    evaluate = subquery(node, scope, digest)
    return Expr(found[0], evaluate)


def single_row(relation: Relation) -> Row:
    rows = list(relation.rows())
    if len(rows) > 1:
        raise OracleError(1427, "single-row subquery returns more than one row")
    return rows[0] if rows else (None,) * len(relation.fields)


def conjuncts(node: Node | None) -> list[Node]:
    if node is None:
        return []
    node = node.unnest() if isinstance(node, exp.Paren) else node
    return [each for part in node.flatten() for each in conjuncts(part)] if isinstance(node, exp.And) else [node]


def all_of(tests: list[Evaluate]) -> Evaluate:
    return tests[0] if len(tests) == 1 else _connect(tests, decisive=False)


def _connect(tests: list[Evaluate], *, decisive: bool) -> Evaluate:
    def evaluate(row: Row) -> bool | None:
        result: bool | None = not decisive
        for test in tests:
            outcome = test(row)
            if outcome == decisive:
                return decisive
            if outcome is None:
                result = None
        return result

    return evaluate


def _negate(test: Evaluate) -> Evaluate:
    return lambda row: None if (outcome := test(row)) is None else not outcome


def condition(node: Node, scope: Scope) -> Evaluate:
    test = _affirmative(node, scope)
    return _negate(test) if node.args.get("negate") else test


def _affirmative(node: Node, scope: Scope) -> Evaluate:
    if compare := _COMPARISONS.get(type(node)):
        return _compare(compare, node.this, node.expression, scope)
    match node:
        case exp.Paren():
            return condition(node.this, scope)
        case exp.And() | exp.Or():
            return _connect([condition(part, scope) for part in node.flatten()], decisive=isinstance(node, exp.Or))
        case exp.Not():
            return _negate(condition(node.this, scope))
        case exp.Is() if isinstance(node.expression, exp.Null):
            operand = value(node.this, scope).evaluate
            return lambda row: operand(row) is None
        case exp.Is() if isinstance(node.expression, exp.JSON):
            subject = value(node.this, scope)
            return strict(types.BOOLEAN, documents.is_json, subject).evaluate
        case exp.Is() if isinstance(node.expression, exp.Boolean) and scope.settings.is_23ai:
            test = condition(node.this, scope)
            return lambda row: test(row) is node.expression.this
        case exp.Between():
            bounds = ((operator.ge, node.args["low"]), (operator.le, node.args["high"]))
            return all_of([_compare(compare, node.this, bound, scope) for compare, bound in bounds])
        case exp.In():
            return _in_query(node, scope) if node.args.get("query") else _in_list(node, scope)
        case exp.Exists():
            return subquery(node.this, scope, lambda relation: lambda: any(True for _ in relation.rows()))
        case exp.Like():
            return _like(node, None, scope)
        case exp.Escape():
            test = _like(node.this, node.expression, scope)
            return _negate(test) if node.this.args.get("negate") else test
    if call_name(node) == "REGEXP_LIKE":
        return value(node, scope).evaluate
    if scope.settings.is_23ai and not isinstance(node, exp.Predicate):
        return strict(types.BOOLEAN, bool, scope.coerce(value(node, scope), types.BOOLEAN)).evaluate
    raise OracleError(920, "invalid relational operator")


def _compare(compare: Callable[[Any, Any], bool], left: Node, right: Node, scope: Scope) -> Evaluate:
    if isinstance(left, exp.Tuple):
        raise OracleError(
            1796 if compare not in (operator.eq, operator.ne) else 920, "this operator cannot be used with lists"
        )
    first, second = (operand.evaluate for operand in comparable(scope, [value(left, scope), value(right, scope)]))

    def evaluate(row: Row) -> bool | None:
        a, b = first(row), second(row)
        return None if a is None or b is None else compare(a, b)

    return evaluate


def members(node: Node) -> list[Node]:
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]


class _Candidates:
    """The right side of IN, with its three-valued answer."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = set(rows)
        self._with_nulls = [row for row in self._rows if None in row]

    def contain(self, key: Row) -> bool | None:
        has_null = None in key
        if not has_null and key in self._rows:
            return True
        for row in self._rows if has_null else self._with_nulls:
            if all(a is None or b is None or a == b for a, b in zip(key, row, strict=True)):
                return None
        return False


def _in_list(node: Node, scope: Scope) -> Evaluate:
    only(node, "this", "expressions", "negate")
    keys, items = members(node.this), [members(item) for item in node.expressions]
    if not items:
        raise OracleError(936, "missing expression")
    if len(keys) == 1 and len(items) > _MAX_IN_LIST:
        raise OracleError(1795, "maximum number of expressions in a list is 1000")
    if any(len(item) != len(keys) for item in items):
        raise OracleError(920, "invalid relational operator")
    columns = [comparable(scope, [value(each, scope) for each in column]) for column in zip(keys, *items, strict=True)]
    key, *rows = ([part.evaluate for part in row] for row in zip(*columns, strict=True))

    def candidates(row: Row) -> _Candidates:
        return _Candidates(tuple([part(row) for part in parts]) for parts in rows)

    if not all(part.constant for column in columns for part in column[1:]):
        return lambda row: candidates(row).contain(tuple([part(row) for part in key]))
    fixed = scope.context.frame.once(lambda: candidates(()))
    return lambda row: fixed().contain(tuple([part(row) for part in key]))


def _in_query(node: Node, scope: Scope) -> Evaluate:
    keys = [value(key, scope) for key in members(node.this)]

    def digest(relation: Relation) -> Callable[[], _Candidates]:
        if len(relation.fields) != len(keys):
            raise (
                OracleError(913, "too many values")
                if len(relation.fields) > len(keys)
                else OracleError(947, "not enough values")
            )
        inner = Scope(scope.context, relation.fields)
        pairs = [comparable(scope, [key, inner.read(at)]) for at, key in enumerate(keys)]
        keys[:] = [key for key, _ in pairs]
        return lambda: _Candidates(tuple([part.evaluate(row) for _, part in pairs]) for row in relation.rows())

    candidates = subquery(node.args["query"], scope, digest)
    return lambda row: candidates(row).contain(tuple([key.evaluate(row) for key in keys]))


def _like(node: Node, escape: Node | None, scope: Scope) -> Evaluate:
    parts = [scope.coerce(value(part, scope), types.TEXT) for part in (node.this, node.expression, escape) if part]
    return strict(types.NUMBER, lambda text, *pattern: bool(_like_pattern(*pattern).fullmatch(text)), *parts).evaluate


@functools.lru_cache(maxsize=256)
def _like_pattern(pattern: str, escape: str = "") -> re.Pattern[str]:
    if len(escape) > 1:
        raise OracleError(1425, "escape character must be character string of length 1")
    parts, characters = [], iter(pattern)
    for character in characters:
        if character != escape:
            parts.append({"%": ".*", "_": "."}.get(character) or re.escape(character))
        elif (following := next(characters, "")) in ("%", "_", escape):
            parts.append(re.escape(following))
        else:
            raise OracleError(1424, "missing or illegal character following the escape character")
    return re.compile("".join(parts), re.DOTALL)
