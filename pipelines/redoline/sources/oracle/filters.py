"""A table's `filter`, parsed once into a condition for Oracle's queries and the same condition for Arrow.

Only comparisons of a column with constants are accepted, because they give the same result in both, at any time.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.column_names import find_column
from redoline.core.errors import TableError
from redoline.core.numbers import canonical_number, compare_numbers, compare_plainly
from redoline.core.route import Route
from redoline.core.table import FLOATS, NUMBERS, TIMES, Column, Kind, Table
from redoline.core.times import canonical_time
from redoline.core.unfit import UnfitError
from redoline.sources.oracle.expressions import ORACLE_DIGITS, comparable, constant

_COMPARISONS = {
    "eq": ("=", pc.equal),
    "neq": ("<>", pc.not_equal),
    "lt": ("<", pc.less),
    "lte": ("<=", pc.less_equal),
    "gt": (">", pc.greater),
    "gte": (">=", pc.greater_equal),
}
_MIRRORED = {"lt": "gt", "lte": "gte", "gt": "lt", "gte": "lte"}
_MOST_IN_A_LIST = 1000
_ISO_MASK = re.compile(r"%Y-%m-%d(?: %H:%M(?::%S(?:\.(?:%f|FF)\d?)?)?)?")
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)?)?")


@dataclass(frozen=True)
class Condition:
    """A filter in two forms: SQL for Oracle, and a function over Arrow rows."""

    sql: str
    columns: tuple[Column, ...]
    # Evaluates the filter on `columns`, with numbers and times as canonical text. A null result is SQL's UNKNOWN.
    test: Callable[[pa.RecordBatch], pa.Array]


@lru_cache(maxsize=2048)
def filter_of(route: Route, table: Table) -> Condition | None:
    if not route.filter:
        return None
    import sqlglot  # imported here because it takes a tenth of a second

    try:
        return _Parser(route, table).condition(sqlglot.condition(route.filter, dialect="oracle"))
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise _refusal(route, "it is not one SQL condition, or is nested too deep") from None


class _Parser:
    def __init__(self, route: Route, table: Table) -> None:
        self._route, self._table = route, table

    def condition(self, node: Any) -> Condition:
        found = self._positive(node)
        return _negated(found) if node.args.get("negate") else found

    def _positive(self, node: Any) -> Condition:
        match node.key:
            case "paren":
                return self.condition(node.this)
            case "not":
                return _negated(self.condition(node.this))
            case "and" | "or":
                return _joined(node.key, [self.condition(it) for it in node.flatten(unnest=False)])
            case "is" if node.expression.key == "null":
                column = self._column(node.this)
                return Condition(f"{comparable(column)} IS NULL", (column,), lambda rows: rows[column.name].is_null())
            case "in" if 0 < len(node.expressions) <= _MOST_IN_A_LIST:
                return _joined("or", [self._comparison("eq", node.this, it) for it in node.expressions])
            case "between":
                bounds = (("gte", node.args["low"]), ("lte", node.args["high"]))
                return _joined("and", [self._comparison(kind, node.this, bound) for kind, bound in bounds])
            case "like" if (column := self._column(node.this)).kind is Kind.TEXT:
                pattern = self._constant(column, node.expression)
                like = partial(pc.match_substring_regex, pattern=_as_regex(pattern))
                sql = f"{comparable(column)} LIKE {constant(column, pattern)}"
                return Condition(sql, (column,), lambda rows: like(rows[column.name]))
            case kind if kind in _COMPARISONS and node.this.key != "column":
                return self._comparison(_MIRRORED.get(kind, kind), node.expression, node.this)
            case kind if kind in _COMPARISONS:
                return self._comparison(kind, node.this, node.expression)
        raise _refusal(self._route, f"it cannot hold {node.sql('oracle')}")

    def _comparison(self, kind: str, left: Any, right: Any) -> Condition:
        column = self._column(left)
        value, (sign, compare) = self._constant(column, right), _COMPARISONS[kind]
        if column.kind is Kind.TEXT and kind in _MIRRORED:
            raise _refusal(self._route, f"the order of text, as in {column.name}, depends on Oracle's settings")
        sql = f"{comparable(column)} {sign} {constant(column, value)}"
        return Condition(sql, (column,), lambda rows: compare(_order(column, rows[column.name], value), 0))

    def _column(self, node: Any) -> Column:
        if node.key != "column" or node.table:
            raise _refusal(self._route, f"{node.sql('oracle')} is not a column")
        column = find_column(self._route, self._table.columns, node.name, "filter")
        is_large = column.is_lob or column.opaque_type not in (None, "BOOLEAN")
        if is_large or column.kind not in (*NUMBERS, *TIMES, *FLOATS, Kind.TEXT):
            raise _refusal(self._route, f"it cannot test {column.name}, a {column.oracle_type}")
        return column

    def _constant(self, column: Column, node: Any) -> str:
        text = _text_of(node)
        if not text:
            problem = f"{column.name} is compared with {node.sql('oracle')}, which is NULL or no constant"
            raise _refusal(self._route, problem)
        if column.kind is Kind.TEXT:
            if node.is_string or node.key == "national":
                return text
        elif column.kind not in TIMES:
            with suppress(UnfitError):
                number = str(canonical_number(pa.array([text]))[0].as_py())
                if len(number.replace(".", "").strip("-0")) <= ORACLE_DIGITS and abs(Decimal(number).adjusted()) < 126:
                    return number
        elif time := _ISO_TIME.fullmatch(text):
            with suppress(ValueError):
                spelled = f"{time[1]} {time[2] or '00:00'}{time[3] or ':00'}"
                datetime.fromisoformat(spelled)
                return str(canonical_time(pa.array([spelled]))[0].as_py())
        forms = {Kind.TEXT: "text in quotes", **dict.fromkeys(TIMES, "a date, year first")}
        wanted = forms.get(column.kind, "a number that Oracle can hold")
        raise _refusal(self._route, f"{column.name} must be compared with {wanted}")


def _text_of(node: Any) -> str | None:
    match node.key:
        case "literal" | "national":
            return str(node.name)
        case "neg" if node.this.is_number:
            return f"-{node.this.name}"
        case "boolean":
            return str(int(node.this))
        case "datestrtodate":
            return _text_of(node.this)
        case "strtotime" | "strtodate" if _ISO_MASK.fullmatch(node.text("format")):
            return _text_of(node.this)
    return None


def _as_regex(like: str) -> str:
    """Translate a LIKE pattern. Arrow's own LIKE, unlike Oracle's, treats a backslash as an escape."""
    return "(?s)^" + "".join({"%": ".*", "_": "."}.get(it, f"\\x{{{ord(it):x}}}") for it in like) + "$"


def _order(column: Column, values: pa.Array, value: str) -> pa.Array:
    if column.kind in NUMBERS:
        return compare_numbers(values, value)
    if column.kind in FLOATS:  # for Oracle, NaN is the greatest
        return pc.if_else(pc.is_nan(values), 1, compare_plainly(values, pa.scalar(float(value), values.type)))
    if column.oracle_type in ("CHAR", "NCHAR"):
        return compare_plainly(pc.utf8_rtrim(values, " "), value.rstrip(" "))
    return compare_plainly(values, value)


def _negated(it: Condition) -> Condition:
    return Condition(f"NOT ({it.sql})", it.columns, lambda rows: pc.invert(it.test(rows)))


def _joined(word: str, parts: list[Condition]) -> Condition:
    join = pc.and_kleene if word == "and" else pc.or_kleene
    columns = tuple(dict.fromkeys(column for it in parts for column in it.columns))
    sql = f" {word.upper()} ".join(it.sql for it in parts)
    return Condition(f"({sql})", columns, lambda rows: reduce(join, (it.test(rows) for it in parts)))


def _refusal(route: Route, problem: str) -> TableError:
    return TableError(
        f"{route.source}: `filter` cannot be used: {problem}.",
        remedy="Compare columns with constants, like: status IN ('OPEN', 'PAID') AND created >= DATE '2026-01-01'.",
    )
