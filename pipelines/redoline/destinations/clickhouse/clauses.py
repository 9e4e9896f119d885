"""Turns the config's `computed`, `indexes` and `projections` into SQL that cannot leave its clause."""

import re
from collections.abc import Callable, Collection, Sequence

from redoline.core.column_names import find_column
from redoline.core.errors import TableError
from redoline.core.table import Column
from redoline.core.target import Target
from redoline.destinations.clickhouse.sql import quote

_TEXT = r"'(?:[^'\\]|\\.|'')*'"
# No token begins a comment, a parameter or another statement.
_TOKEN = re.compile(
    rf"""(?P<word>[^\W\d][\w$#]*) | `(?P<ticked>[^`]+)` | "(?P<quoted>[^"]+)" | {_TEXT} | \d+(?:\.\d+)?(?:[eE]-?\d+)?
    | \s+ | -> | :: | \|\| | [()\[\],+%*=<>!?:] | -(?!-) | /(?![*/])""",
    re.VERBOSE | re.DOTALL,
)
_OPERATORS = re.compile(r"(?i)AND|OR|NOT|IS|NULL|IN|I?LIKE|BETWEEN|CASE|WHEN|THEN|ELSE|END|TRUE|FALSE|INTERVAL|AS")
_OF_A_PROJECTION = re.compile(r"(?i)WHERE|GROUP|ORDER|BY|DISTINCT")
# These would read other rows or tables, or multiply the rows.
_REFUSED = re.compile(r"(?i)SELECT|FROM|WITH|UNION|EXCEPT|INTERSECT|JOIN|OVER|SETTINGS|arrayJoin|unnest|untuple")
_BEFORE_A_TYPE_OR_UNIT = re.compile(r"(?i)(?:\bAS|::|\bINTERVAL\s+-?\d+)\s*(?:(?:Nullable|LowCardinality|Array)\()*$")
_LAMBDA = re.compile(r"(\w+|\([\w\s,]*\))\s*->")
_ARGUMENTS = r"(?:[\w\s,.=]|'[^'\\]*')*"
_INDEX = re.compile(
    rf"(?is)(.+)\s+TYPE\s+(\w+(?:\({_ARGUMENTS}(?:\({_ARGUMENTS}\){_ARGUMENTS})?\))?)(?:\s+GRANULARITY\s+(\d+))?\s*"
)
# An engine derives some of its columns' names from those of the source's.
_DERIVED = re.compile(r"(_before_|count_|min_|max_)(.+)")
_EXAMPLES = {
    "computed": "total - tax",
    "indexes": "customer_id TYPE bloom_filter GRANULARITY 4",
    "projections": "SELECT * ORDER BY order_date",
}


class _DroppedColumn(Exception):
    """An index or a projection names a column that Oracle has dropped."""


class Clauses:
    """Resolves the names in these keys against one target's columns."""

    def __init__(self, target: Target, own_columns: Collection[str]) -> None:
        self._target, self._route, self._own = target, target.route, own_columns

    def computed(self) -> dict[str, str]:
        columns = self._target.stored.columns
        return {name: self._sql("computed", name, text, columns) for name, text in self._route.computed}

    def indexes(self, whole_columns: Sequence[Column] | None) -> dict[str, str]:
        """`whole_columns` is given if a stored row may hold only a part of the other columns' values."""

        def index(name: str, text: str) -> str:
            if not (found := _INDEX.fullmatch(text)):
                raise self._malformed("indexes", name)
            sql = self._sql("indexes", name, found[1], self._target.stored.columns)
            whole = {it.target_name for it in whole_columns or ()}
            names = [it["ticked"] for it in _TOKEN.finditer(sql) if it["ticked"]]
            if whole_columns is not None and not set(map(quote, whole)).issuperset(f"`{it}`" for it in names):
                raise TableError(
                    f"{self._route.source}: index {name} could skip rows that match, since engine "
                    f"{self._route.engine} spreads a row's values over several stored rows.",
                    remedy=f"Index only {', '.join(sorted(whole))}, or choose another `engine`.",
                )
            return f"{sql} TYPE {found[2]} GRANULARITY {found[3] or 1}"

        return _without_dropped(self._route.indexes, index)

    def projections(self) -> dict[str, str]:
        def projection(name: str, text: str) -> str:
            if not (found := re.fullmatch(r"(?is)\s*SELECT\b(.+)", text)):
                raise self._malformed("projections", name)
            return f"(SELECT {self._sql('projections', name, found[1], self._target.stored.columns)})"

        return _without_dropped(self._route.projections, projection)

    def _sql(self, key: str, name: str, text: str, columns: Sequence[Column]) -> str:
        """Quote each column by its name today. An expression comes back in brackets."""
        is_query, text = key == "projections", text.strip()
        local = {word for it in _LAMBDA.findall(re.sub(_TEXT, "", text)) for word in re.findall(r"\w+", it)}
        sql, depth, at, cast_depths = "", 0, 0, set[int]()
        while at < len(text) and depth >= 0 and (token := _TOKEN.match(text, at)):
            at, word = token.end(), token["word"] or ""
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if word.upper() == "CAST":
                cast_depths.add(depth + 1)
            elif token[0] == ")":
                cast_depths.discard(depth + 1)
            # An alias could take the place of another of the view's columns.
            is_alias = word.upper() == "AS" and not is_query and depth not in cast_depths
            is_keyword = _OPERATORS.fullmatch(word) or (is_query and _OF_A_PROJECTION.fullmatch(word))
            is_plain = word.isascii() and word.isidentifier()
            if is_alias or _REFUSED.fullmatch(word) or (token[0] == "," and not depth and key == "computed"):
                raise self._malformed(key, name)
            if is_plain and not is_keyword and _BEFORE_A_TYPE_OR_UNIT.search(sql):
                local.update([word] * (is_query and not depth))  # an alias
                sql += word
            elif is_plain and (is_keyword or word in local or text[at:].lstrip().startswith("(")):
                sql += word
            elif typed := word or token["ticked"] or token["quoted"]:
                sql += self._column(key, typed, columns)
            else:
                sql += token[0]
        if at < len(text) or depth or not sql:
            raise self._malformed(key, name)
        return sql if is_query else f"({sql})"

    def _column(self, key: str, typed: str, columns: Sequence[Column]) -> str:
        if key != "computed" and typed in (computed := self.computed()):
            return computed[typed]
        try:
            return quote(find_column(self._route, columns, typed, key).target_name)
        except TableError:
            if typed in self._own:
                return quote(typed)
            if derived := _DERIVED.fullmatch(typed):
                return f"`{derived[1]}{self._column(key, derived[2], columns)[1:]}"
            if key != "computed" and typed.casefold() in map(str.casefold, self._target.source.dropped):
                raise _DroppedColumn from None
            raise

    def _malformed(self, key: str, name: str) -> TableError:
        return TableError(
            f"{self._route.source}: {name} under `{key}` is not one clause over the table's own columns.",
            remedy=f"Write it like {_EXAMPLES[key]}, without comments, subqueries, windows or arrayJoin.",
        )


def _without_dropped(texts: Sequence[tuple[str, str]], resolve: Callable[[str, str], str]) -> dict[str, str]:
    """No answer depends on an index or a projection, so it goes with its column, as an index does in Oracle."""
    resolved = {}
    for name, text in texts:
        try:
            resolved[name] = resolve(name, text)
        except _DroppedColumn:
            continue
    return resolved
