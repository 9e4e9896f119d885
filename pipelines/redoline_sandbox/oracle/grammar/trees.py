"""Syntax trees for queries and DML.

sqlglot reads many dialects at once, so the text is first respelled to leave it no choices: every name is quoted, binds
are numbered, and Oracle's special forms become calls to functions whose names start with `$`.
"""

import functools
import re
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.oracle import Oracle
from sqlglot.errors import SqlglotError

from redoline_sandbox.oracle.errors import OracleError, not_simulated
from redoline_sandbox.oracle.grammar.tokens import RESERVED, Cursor, Token, text_of, tokenize

Node = Any

_PSEUDOCOLUMNS = ("ROWID", "ROWNUM", "LEVEL")
_BARE_FUNCTIONS = (
    *("SYSDATE", "SYSTIMESTAMP", "CURRENT_DATE", "CURRENT_TIMESTAMP", "LOCALTIMESTAMP"),
    *("USER", "DBTIMEZONE", "SESSIONTIMEZONE"),
    *("BINARY_FLOAT_NAN", "BINARY_FLOAT_INFINITY", "BINARY_DOUBLE_NAN", "BINARY_DOUBLE_INFINITY"),
)
# Oracle does not reserve these words, so they are keywords only in these phrases.
_PHRASES = (
    *("AS OF SCN", "AS OF TIMESTAMP", "AT TIME ZONE", "NULLS FIRST", "NULLS LAST", "FETCH FIRST", "FETCH NEXT"),
    *("ROWS ONLY", "ROW ONLY", "INNER JOIN", "CROSS JOIN", "LEFT JOIN", "LEFT OUTER JOIN", "RIGHT JOIN"),
    *("RIGHT OUTER JOIN", "FULL JOIN", "FULL OUTER JOIN", "JOIN", "CASE", "WHEN MATCHED", "WHEN NOT MATCHED", "WHEN"),
    *("ESCAPE", "MERGE INTO", "USING", "SAMPLE BLOCK", "OVER (", "PARTITION BY", "SKIP LOCKED"),
    *(f"IS {negation}{what}" for negation in ("", "NOT ") for what in ("JSON", "TRUE", "FALSE")),
)
_PHRASE_STARTS = frozenset(phrase.split()[0] for phrase in _PHRASES)
_SQL_KEYWORDS = frozenset(
    """ALL AND ANY AS ASC BETWEEN BY CONNECT DEFAULT DELETE DESC DISTINCT ELSE EXISTS FOR FROM GROUP HAVING IN INSERT
    INTERSECT INTO IS LIKE MINUS NOT NOWAIT NULL OF ON OR ORDER PRIOR ROW ROWS SELECT SET START THEN UNION UPDATE VALUES
    WHERE WITH""".split()  # noqa: SIM905
)
_CLAUSES = frozenset({"SELECT", "FROM", "WHERE", "GROUP", "ORDER", "HAVING", "CONNECT", "SET"})
# Oracle has these, so calling them an invalid identifier would mislead.
_NOT_SIMULATED = (
    *("ALL", "ANY", "SOME", "LISTAGG", "ROLLUP", "CUBE", "PIVOT", "UNPIVOT", "DUMP", "TRANSLATE", "MONTHS_BETWEEN"),
    *("REGEXP_REPLACE", "REGEXP_SUBSTR", "JSON_VALUE", "JSON_QUERY", "XMLQUERY", "LN", "LOG", "EXP", "SIN", "COS"),
)
# Functions whose arguments are followed by clauses, and how those begin. The clauses become a first argument, as text.
_WITH_CLAUSES = {
    "XMLSERIALIZE": ("AS", "NO INDENT", "INDENT", "ENCODING", "VERSION"),
    **dict.fromkeys(
        ("JSON_SERIALIZE", "JSON_OBJECT", "JSON_ARRAY", "FROM_VECTOR", "VECTOR_SERIALIZE"),
        ("RETURNING", "NULL ON", "ABSENT ON", "ERROR ON", "PRETTY", "EXTENDED", "ORDERED", "FORMAT"),
    ),
    **dict.fromkeys(("TO_VECTOR", "VECTOR"), (",",)),
}
_INTERVAL_UNITS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
_COMMA = Token("symbol", ",", ",")


class _Respelled(Oracle):
    class Parser(Oracle.parser_class):  # type: ignore[valid-type,misc]
        """Treats every function call as anonymous, so that sqlglot rewrites none."""

        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {}
        SUPPORTS_PARTITION_SELECTION = True


@functools.lru_cache(maxsize=512)
def parse(sql: str) -> Node:
    """Parse a query or DML. The trees are cached and shared, so callers must not change them."""
    try:
        return sqlglot.parse_one(_Respeller(Cursor(tokenize(sql))).run(), dialect=_Respelled)
    except SqlglotError as error:
        raise OracleError(933, "SQL command not properly ended") from error


def parse_expression(text: str) -> Node:
    return parse(f"SELECT {text} FROM dual").expressions[0]


def parse_condition(text: str) -> Node:
    return parse(f"SELECT 1 FROM dual WHERE {text}").args["where"].this


def generated_name(node: Node) -> str:
    """Return the column name of an expression without an alias. The node caches it, as writing SQL is slow."""
    if "name" not in node.meta:
        node.meta["name"] = re.sub(r'"\$(\w+)"\(\)|["\s]', r"\1", node.sql()).upper()[:128]
    return str(node.meta["name"])


def only(node: Node, *known: str) -> None:
    """Refuse a clause that would otherwise be ignored."""
    for name, value in node.args.items():
        if value and name not in known:
            raise not_simulated(f"{name.strip('_').upper()} in {node.key.upper()}")


def _string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Respeller:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.binds = self.open_cases = 0
        # For each open bracket: the function it belongs to, or the clause that is being read.
        self.contexts = [""]

    def run(self) -> str:
        parts = []
        while not self.cursor.done:
            parts.append(self._next())
        return " ".join(parts)

    def _next(self) -> str:
        cursor = self.cursor
        if cursor.peek().key in _PHRASE_STARTS and (phrase := cursor.accept(*_PHRASES)):
            return self._phrase(phrase)
        token = cursor.take()
        if token.kind == "word":
            return self._word(token.value)
        if token.kind == "symbol":
            return self._symbol(token.value)
        if token.kind == "bind":
            self.binds += 1
            return f'"$BIND"({self.binds - 1})'
        return self._literal(token)

    def _phrase(self, phrase: str) -> str:
        self.open_cases += phrase == "CASE"
        if phrase.endswith("("):
            self.contexts.append("")
        return phrase

    def _literal(self, token: Token) -> str:
        if token.kind == "quoted":
            return token.raw
        if token.kind == "number":
            name = {"F": "TO_BINARY_FLOAT", "D": "TO_BINARY_DOUBLE"}.get(token.value[-1])
            return f"\"${name}\"('{token.value[:-1]}')" if name else token.value
        return f'"TO_NCHAR"({_string(token.value)})' if token.kind == "national" else _string(token.value)

    def _symbol(self, symbol: str) -> str:
        cursor = self.cursor
        if symbol in (";", "%", "=>", ":=") or (symbol == "=" and cursor.at("=")):
            raise OracleError(933, "SQL command not properly ended")
        if symbol == "(":
            if cursor.at("+ )"):
                raise not_simulated("the (+) outer join")
            self.contexts.append(cursor.peek(-2).key if cursor.peek(-2).key in ("CAST", "EXTRACT") else "")
            if self.contexts[-1] == "EXTRACT" and cursor.peek(1).key == "FROM":
                field = cursor.take().value
                cursor.take()
                return f"({_string(field)},"
        elif symbol == ")" and len(self.contexts) > 1:
            self.contexts.pop()
        elif symbol == "," and (cursor.done or cursor.at(",", ")", "FROM", "WHERE")):
            raise OracleError(936, "missing expression")
        return "<>" if symbol == "^=" else symbol

    def _word(self, word: str) -> str:
        cursor = self.cursor
        if word in ("DATE", "TIMESTAMP", "INTERVAL") and cursor.peek().kind == "string":
            arguments = [cursor.take().value, *(self._interval_units() if word == "INTERVAL" else ())]
            return f'"${word}"({", ".join(map(_string, arguments))})'
        if word == "AS" and self.contexts[-1] == "CAST":
            return f", {_string(text_of(cursor.until()))}"
        if word == "AS" and self.contexts[-1] == "FROM":
            raise OracleError(933, "SQL command not properly ended")
        if word in _BARE_FUNCTIONS:
            if cursor.at("("):
                cursor.group()
            return f'"${word}"()'
        if word in _WITH_CLAUSES and cursor.at("("):
            return self._call_with_clauses(word)
        if word in _NOT_SIMULATED and cursor.at("(") and cursor.peek(-2).key != "UNION":
            raise not_simulated(word)
        if word in _CLAUSES:
            self.contexts[-1] = word
        if word == "END" and self.open_cases:
            self.open_cases -= 1
            return word
        if word in _SQL_KEYWORDS or self._is_keyword_here(word):
            return word
        if word in RESERVED and word not in _PSEUDOCOLUMNS:
            raise OracleError(936, f"missing expression, at {word}")
        return f'"{word}"'

    def _call_with_clauses(self, name: str) -> str:
        inside = Cursor(self.cursor.group())
        if name == "XMLSERIALIZE":
            inside.expect("DOCUMENT", "CONTENT")
        tokens = inside.until(*_WITH_CLAUSES[name])
        if name == "JSON_OBJECT":
            tokens = [_COMMA if token.key == "VALUE" else token for token in tokens if token.key != "KEY"]
        arguments = _Respeller(Cursor(tokens))
        arguments.binds = self.binds
        text = arguments.run()
        self.binds = arguments.binds
        return f'"{name}"({_string(text_of(inside.tokens[inside.position :]))}{", " * bool(text)}{text})'

    def _is_keyword_here(self, word: str) -> bool:
        following = self.cursor.peek()
        if word in ("SAMPLE", "SEED", "PARTITION"):
            return following.key == "(" and self.contexts[-1] in ("FROM", "")
        return word in ("OFFSET", "WAIT") and following.kind in ("number", "bind")

    def _interval_units(self) -> tuple[str, str]:
        def unit() -> str:
            name = self.cursor.expect(*_INTERVAL_UNITS)
            if self.cursor.at("("):
                self.cursor.group()
            return name

        first = unit()
        return first, unit() if self.cursor.accept("TO") else first


def call_name(node: Node) -> str:
    """The name of the function that a node calls, package included; empty if it is no call."""
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):
        package = ".".join(part.name for part in node.this.find_all(exp.Identifier, bfs=False))
        return f"{package.removeprefix('SYS.')}.{node.expression.name}"
    return str(node.name) if isinstance(node, exp.Anonymous) else ""
