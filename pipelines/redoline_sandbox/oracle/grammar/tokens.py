"""The lexer, and a cursor over its tokens for hand-written grammars."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from redoline_sandbox.oracle.errors import OracleError

T = TypeVar("T")

RESERVED = frozenset(
    """ACCESS ADD ALL ALTER AND ANY AS ASC AUDIT BETWEEN BY CHAR CHECK CLUSTER COLUMN COMMENT COMPRESS CONNECT CREATE
    CURRENT DATE DECIMAL DEFAULT DELETE DESC DISTINCT DROP ELSE EXCLUSIVE EXISTS FILE FLOAT FOR FROM GRANT GROUP HAVING
    IDENTIFIED IMMEDIATE IN INCREMENT INDEX INITIAL INSERT INTEGER INTERSECT INTO IS LEVEL LIKE LOCK LONG MAXEXTENTS
    MINUS MLSLABEL MODE MODIFY NOAUDIT NOCOMPRESS NOT NOWAIT NULL NUMBER OF OFFLINE ON ONLINE OPTION OR ORDER PCTFREE
    PRIOR PUBLIC RAW RENAME RESOURCE REVOKE ROW ROWID ROWNUM ROWS SELECT SESSION SET SHARE SIZE SMALLINT START
    SUCCESSFUL SYNONYM SYSDATE TABLE THEN TO TRIGGER UID UNION UNIQUE UPDATE USER VALIDATE VALUES VARCHAR VARCHAR2 VIEW
    WHENEVER WHERE WITH""".split()  # noqa: SIM905
)
_MAX_NAME_BYTES = 128
_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*|/\*.*?\*/)
    |(?P<qstring>[nN]?[qQ]'(?:\[.*?\]|\(.*?\)|\{.*?\}|<.*?>|(?P<mark>[^\s\[({<]).*?(?P=mark))')
    |(?P<string>[nN]?'[^']*(?:''[^']*)*')
    |(?P<quoted>"[^"]*")
    |(?P<number>(?:\d+(?:\.(?!\.)\d*)?|\.\d+)(?:[eE][+-]?\d+)?(?:[fFdD](?!\w))?)
    |(?P<word>[^\W\d_][\w$\#]*)
    |(?P<bind>:(?:\w[\w$\#]*|"[^"]+"))
    |(?P<symbol>=>|:=|\.\.|\|\||<>|!=|\^=|<=|>=|[-+*/(),.;=<>%@])""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    """One word, literal, bind variable or symbol of SQL text."""

    kind: str
    value: str
    """Words are upper-cased, and quotes are gone."""
    raw: str

    @property
    def key(self) -> str:
        """The text to compare with keywords and punctuation. It is empty for quoted text, which matches neither."""
        return self.value if self.kind in ("word", "symbol") else ""


END = Token("end", "", "")


@functools.lru_cache(maxsize=512)
def tokenize(sql: str) -> tuple[Token, ...]:
    tokens, position = [], 0
    while position < len(sql):
        match = _TOKEN.match(sql, position)
        if not match:
            unclosed = {"'": (1756, "quoted string not properly terminated"), '"': (1740, "missing double quote")}
            raise OracleError(*unclosed.get(sql[position], (911, "invalid character")))
        position = match.end()
        if match.lastgroup != "space":
            tokens.append(_token(match.lastgroup or "", match[0]))
    return tuple(tokens)


def _token(kind: str, raw: str) -> Token:
    if kind in ("string", "qstring"):
        body = raw[raw.index("'") + 1 : -1]
        return Token(
            "national" if raw[0] in "nN" else "string", body.replace("''", "'") if kind == "string" else body[1:-1], raw
        )
    value = raw[1:-1] if kind == "quoted" else raw.upper()
    if kind in ("word", "quoted") and len(value.encode()) > _MAX_NAME_BYTES:
        raise OracleError(972, "identifier is too long")
    if not value:
        raise OracleError(1741, "illegal zero-length identifier")
    return Token(kind, value.lstrip(":").strip('"') if kind == "bind" else value, raw)


def text_of(tokens: Sequence[Token]) -> str:
    return " ".join(token.raw for token in tokens)


@functools.lru_cache(maxsize=1024)
def _by_first_word(phrases: tuple[str, ...]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for phrase in phrases:
        groups.setdefault(phrase.split()[0], []).append(phrase)
    return groups


class Cursor:
    """A position in a list of tokens, with the steps that a recursive-descent parser needs."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.position = tokens, 0

    def peek(self, ahead: int = 0) -> Token:
        index = self.position + ahead
        return self.tokens[index] if 0 <= index < len(self.tokens) else END

    def take(self) -> Token:
        self.position += 1
        return self.peek(-1)

    @property
    def done(self) -> bool:
        return self.position >= len(self.tokens)

    def at(self, *phrases: str) -> str:
        """Return the first of the phrases that comes next, or an empty string."""
        for phrase in _by_first_word(phrases).get(self.peek().key, ()):
            if all(self.peek(ahead).key == word for ahead, word in enumerate(phrase.split())):
                return phrase
        return ""

    def accept(self, *phrases: str) -> str:
        phrase = self.at(*phrases)
        self.position += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        missing = {"(": (906, "missing left parenthesis"), ")": (907, "missing right parenthesis")}
        raise OracleError(*missing.get(phrases[0], (905, f"missing keyword {phrases[0]}")))

    def finish(self, code: int = 933) -> None:
        if not self.done:
            raise OracleError(code, f"SQL command not properly ended, at {self.peek().raw}")

    def name(self, code: int = 904) -> str:
        token = self.take()
        if token.kind == "quoted" or (token.kind == "word" and token.value not in RESERVED):
            return token.value
        raise OracleError(code, f"{token.raw}: invalid identifier")

    def qualified_name(self, schema: str) -> tuple[str, str]:
        first = self.name(903)
        return (first, self.name(903)) if self.accept(".") else (schema, first)

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        if not self.peek().raw.isdigit():
            raise OracleError(2017, "integer value required")
        return sign * int(self.take().raw)

    def list_of(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        self.expect("(")
        items = self.list_of(item)
        self.expect(")")
        return items

    def until(self, *phrases: str) -> Sequence[Token]:
        """Take tokens up to one of the phrases or an unmatched bracket. The first token is always taken."""
        start, depth = self.position, 0
        while not self.done and (depth or self.position == start or not self.at(")", *phrases)):
            key = self.take().key
            depth += (key in ("(", "CASE")) - (key in (")", "END") and depth > 0)
        return self.tokens[start : self.position]

    def group(self) -> Sequence[Token]:
        """Take a bracketed group and return its inside."""
        self.expect("(")
        inside = () if self.at(")") else self.until()
        self.expect(")")
        return inside
