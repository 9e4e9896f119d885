"""Splits DDL, as people type it, into words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\s+ | \x00 | --[^\n]* | /\*.*?\*/
      | n?q'(?: \[(?P<q1>.*?)\] | \((?P<q2>.*?)\) | \{(?P<q3>.*?)\} | <(?P<q4>.*?)>
             | (?P<mark>\S)(?P<q5>.*?)(?P=mark) )'
      | n?'(?P<text>(?:[^']|'')*)' | "(?P<quoted>[^"]+)"
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?![\w$#])) | (?P<word>\w[\w$#]*) | (?P<sign>.)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


class NotUnderstood(ValueError):
    """The DDL has a form that the parser does not know."""


class Token(NamedTuple):
    """One word, name, literal or sign of a DDL statement."""

    # word, quoted, text, number or sign.
    kind: str
    value: str


def _tokens(sql: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(sql):
        match kind := found.lastgroup:
            case "word":
                yield Token(kind, found[kind].upper())
            case "text":
                yield Token(kind, found[kind].replace("''", "'"))
            case "quoted" | "number" | "sign":
                yield Token(kind, found[kind])
            case str():
                yield Token("text", found[kind])


def without_values(sql: str) -> str:
    """Keep only the statement's words and signs."""
    return _TOKEN.sub(lambda it: {"word": it[0], "quoted": it[0], "sign": it[0], None: " "}.get(it.lastgroup, "?"), sql)


class Words:
    """A cursor over the tokens of a DDL statement."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._at = tokens, 0

    @classmethod
    def of(cls, sql: str) -> "Words":
        return cls([it for it in _tokens(sql) if it != ("sign", ";")])

    def __bool__(self) -> bool:
        return self._at < len(self._tokens)

    def at(self, *phrases: str) -> str | None:
        """Return the first of the phrases that comes next."""
        for phrase in phrases:
            wanted = phrase.split()
            ahead = self._tokens[self._at : self._at + len(wanted)]
            if [it.value for it in ahead if it.kind in ("word", "sign")] == wanted:
                return phrase
        return None

    def accept(self, *phrases: str) -> str | None:
        if phrase := self.at(*phrases):
            self._at += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise NotUnderstood

    def take(self, *kinds: str) -> str | None:
        if self and self._tokens[self._at].kind in kinds:
            self._at += 1
            return self._tokens[self._at - 1].value
        return None

    def name(self) -> str:
        if name := self.take("word", "quoted"):
            return name
        raise NotUnderstood

    def last_name(self) -> str:
        """Read a name that may follow its schema's."""
        name = self.name()
        return self.name() if self.accept(".") else name

    def items(self) -> list["Words"]:
        """Read a list in brackets."""
        self.expect("(")
        items, start = [], self._at
        while True:
            end = self._at
            if mark := self.accept(",", ")"):
                items.append(Words(self._tokens[start:end]))
                start = self._at
                if mark == ")":
                    return items
            else:
                self.skip()

    def skip(self) -> None:
        """Pass a word, or all that is in a pair of brackets."""
        depth = 0
        while self:
            depth += bool(self.at("(")) - bool(self.at(")"))
            self._at += 1
            if depth <= 0:
                return
        raise NotUnderstood

    def until(self, *phrases: str, after_first: bool = False) -> "Words":
        """Read up to one of the phrases, outside brackets, or to the end."""
        start = self._at
        if after_first:
            self.skip()
        while self and not self.at(*phrases):
            self.skip()
        return Words(self._tokens[start : self._at])

    def has_ahead(self, *phrases: str) -> bool:
        """Tell whether one of the phrases is still to come, outside brackets."""
        rest = Words(self._tokens[self._at :])
        rest.until(*phrases)
        return bool(rest)
