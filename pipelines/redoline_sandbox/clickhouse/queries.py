"""A request's SQL, options and rows, and the answer to it."""

import re
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass

from redoline_sandbox.clickhouse.faults import SYNTAX_ERROR, ClickHouseFault

# URL parameters that steer the HTTP exchange. The others are settings or, with a prefix, query parameters.
_TRANSPORT_PARAMETERS = frozenset(
    {
        "buffer_size",
        "client_protocol_version",
        "database",
        "default_format",
        "password",
        "query",
        "query_id",
        "quota_key",
        "session_check",
        "session_id",
        "session_timeout",
        "user",
        "wait_end_of_query",
    }
)
_QUERY_PARAMETER_PREFIX = "param_"


@dataclass(frozen=True)
class Upload:
    """The data that follows an INSERT's FORMAT clause."""

    # The statement up to its table and columns, and the rest of it, which is any SETTINGS and the FORMAT clause.
    into: str
    clauses: str
    data: memoryview


@dataclass(frozen=True)
class Query:
    """One request's SQL, its URL options and the rows that it uploads."""

    sql: str
    options: Mapping[str, str]
    upload: Upload | None = None

    @property
    def settings(self) -> dict[str, str]:
        return {
            name: value
            for name, value in self.options.items()
            if name not in _TRANSPORT_PARAMETERS and not name.startswith(_QUERY_PARAMETER_PREFIX)
        }

    @property
    def parameters(self) -> dict[str, str]:
        return {
            name.removeprefix(_QUERY_PARAMETER_PREFIX): value
            for name, value in self.options.items()
            if name.startswith(_QUERY_PARAMETER_PREFIX)
        }


@dataclass(frozen=True)
class Result:
    """The reply to a query, with the row counts for its summary header."""

    body: bytes = b""
    read_rows: int = 0
    written_rows: int = 0
    # The remaining blocks of a streamed reply, produced while the query is still running.
    rest: Generator[bytes, None, None] | None = None


_SQL_TOKEN = re.compile(
    rb"""
    (?P<comment> --[^\n]* | /\*.*?\*/ )
    | '(?:[^'\\]|\\.|'')*' | `(?:[^`\\]|\\.|``)*` | "(?:[^"\\]|\\.|"")*"
    | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)
# Only one line break is skipped, because binary data may begin with bytes that look like white space.
_FORMAT_CLAUSE = re.compile(rb"FORMAT\s+(?P<name>\w+)(?:[ \t]*\r?\n| |\Z)", re.IGNORECASE)


def tokens(text: bytes) -> Iterator[re.Match[bytes]]:
    return (it for it in _SQL_TOKEN.finditer(text) if not it["comment"])


def _find_upload_clauses(text: bytes) -> tuple[int, re.Match[bytes]] | None:
    """For an INSERT that takes its rows from the request, find where its clauses begin, and its FORMAT clause.

    Never scans the rows.
    """
    previous = b""
    depth = settings_start = 0
    for token in tokens(text):
        word = token[0].upper()
        if not previous and word != b"INSERT":
            return None
        depth += (word == b"(") - (word == b")")
        if depth == 0 and previous not in (b"INTO", b"TABLE", b"."):
            if word in (b"VALUES", b"SELECT"):
                return None
            if word == b"SETTINGS":
                settings_start = token.start()
            if word == b"FORMAT":
                clause = _FORMAT_CLAUSE.match(text, token.start())
                return (settings_start or token.start(), clause) if clause else None
        previous = word
    return None


def parse_query(options: Mapping[str, str], body: bytes) -> Query:
    """As in ClickHouse, the text of a request is its `query` parameter, a line break and its body."""
    text = options.get("query", "").encode(errors="surrogateescape")
    found = _find_upload_clauses(text)
    if found and found[1].end() == len(text):
        data = memoryview(body)
    else:
        text = b"\n".join(part for part in (text, body) if part)
        found = _find_upload_clauses(text)
        if found is None:
            if not text.strip():
                raise ClickHouseFault(SYNTAX_ERROR, "Empty query. (SYNTAX_ERROR)")
            return Query(decode_sql(text), options)
        data = memoryview(text)[found[1].end() :]
    start, end = found[0], found[1].end("name")
    return Query(decode_sql(text[:end]), options, Upload(decode_sql(text[:start]), decode_sql(text[start:end]), data))


def decode_sql(text: bytes) -> str:
    # chdb takes only Unicode. Other bytes can stand only inside quotes, where ClickHouse reads \xNN as that byte.
    return text.decode(errors="backslashreplace")
