"""Takes an existing table's definition apart into the elements that ALTER TABLE can add and drop."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from redoline.destinations.clickhouse.client import Client, TableRef, quote
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.sql import NAME, masked, unquoted

Kind = Literal["setting", "column", "codec", "comment", "column TTL", "index", "projection", "TTL", "constraint"]
# The commands that add and drop each kind, in an order in which they can be added. A table's TTL is set as a whole.
_COMMANDS: dict[Kind, tuple[str, str]] = {
    "setting": ("MODIFY SETTING {name} = {sql}", "RESET SETTING {name}"),
    "column": ("ADD COLUMN IF NOT EXISTS {name} {sql}", "DROP COLUMN IF EXISTS {name}"),
    "codec": ("MODIFY COLUMN {name} {sql}", "MODIFY COLUMN {name} REMOVE CODEC"),
    "comment": ("MODIFY COLUMN {name} COMMENT {sql}", "MODIFY COLUMN {name} REMOVE COMMENT"),
    "column TTL": ("MODIFY COLUMN {name} TTL {sql}", "MODIFY COLUMN {name} REMOVE TTL"),
    "index": ("ADD INDEX IF NOT EXISTS {name} {sql}", "DROP INDEX IF EXISTS {name}"),
    "projection": ("ADD PROJECTION IF NOT EXISTS {name} {sql}", "DROP PROJECTION IF EXISTS {name}"),
    "TTL": ("MODIFY TTL {sql}", "REMOVE TTL"),
    "constraint": ("ADD CONSTRAINT IF NOT EXISTS {name} {sql}", "DROP CONSTRAINT IF EXISTS {name}"),
}
OF_A_COLUMN: dict[str, Kind] = {"CODEC": "codec", "COMMENT": "comment", "TTL": "column TTL"}
_NAMED: dict[str, Kind] = {"INDEX": "index", "PROJECTION": "projection", "CONSTRAINT": "constraint"}
_FILLED_BY = re.compile(r" (DEFAULT|MATERIALIZED|ALIAS|EPHEMERAL)\b")
_TEXT_OR_COLUMN = re.compile(rf"'(?:[^'\\]|\\.)*'|(?<![\w.])(?P<name>(?>{NAME}))(?!\()")


class Element(NamedTuple):
    """One element of a table's definition. A codec, comment or column TTL has its column's name."""

    kind: Kind
    name: str
    sql: str

    def __str__(self) -> str:
        if self.kind == "TTL":
            return f"the TTL {self.sql}"
        return f"the {self.kind} {'of ' * (self.kind in OF_A_COLUMN.values())}{self.name}"

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.sql if self.kind == "TTL" else self.name

    @property
    def add(self) -> str:
        return _COMMANDS[self.kind][0].format(name=quote(self.name), sql=self.sql)

    @property
    def drop(self) -> str:
        return _COMMANDS[self.kind][1].format(name=quote(self.name))

    @property
    def materialize(self) -> str | None:
        """The mutation that writes it for the rows that the table already has, if it needs one."""
        is_stored = self.kind in ("index", "projection") or self.filled_by in ("DEFAULT", "MATERIALIZED")
        return f"MATERIALIZE {self.kind.upper()} {quote(self.name)}" if is_stored else None

    @property
    def filled_by(self) -> str | None:
        """The keyword before a column's expression."""
        found = self.kind == "column" and _FILLED_BY.search(_outermost(self.sql))
        return found[1] if found else None

    @property
    def names_used(self) -> list[str]:
        """The names in its expressions. Keywords are among them."""
        return [unquoted(it["name"]) for it in _TEXT_OR_COLUMN.finditer(self.expression) if it["name"]]

    @property
    def has_all_columns(self) -> bool:
        return self.kind == "projection" and bool(re.search(r"(?:SELECT|,) \*|COLUMNS\(", masked(self.sql)))

    @property
    def expression(self) -> str:
        return self.sql[self._expression_at]

    def renamed(self, columns: Iterable[str], new_name: Callable[[str], str]) -> "Element":
        """Return it with each of these columns quoted by its new name."""
        known, at = set(columns), self._expression_at

        def rename(found: re.Match[str]) -> str:
            name = found["name"] and unquoted(found["name"])
            return quote(new_name(name)) if name in known else found[0]

        sql = self.sql[: at.start] + _TEXT_OR_COLUMN.sub(rename, self.expression) + self.sql[at.stop :]
        return Element(self.kind, new_name(self.name) if self.kind in OF_A_COLUMN.values() else self.name, sql)

    @property
    def _expression_at(self) -> slice:
        end = len(self.sql)
        if self.kind == "column":
            return slice(found.end() if (found := _FILLED_BY.search(_outermost(self.sql))) else end, end)
        if self.kind == "index":
            return slice(0, _outermost(self.sql).rindex(" TYPE "))
        return slice(0, 0 if self.kind in ("setting", "codec", "comment") else end)


def elements_of(client: Client, table: TableRef) -> list[Element]:
    """Return the elements that the table has on any shard, in an order in which they can be added."""
    shards = client.system_rows(f"SELECT hex(create_table_query) FROM system.tables WHERE {table.is_it('name')}")
    # Other bytes than UTF-8 stand only in quotes, where ClickHouse reads \xNN as that byte.
    texts = [bytes.fromhex(text).decode(errors="backslashreplace") for rows in shards for (text,) in rows]
    return in_order(it for text in texts for it in _parsed(text))


def in_order(elements: Iterable[Element]) -> list[Element]:
    """Of those that share a kind and a name, only the first is kept."""
    firsts: dict[tuple[str, str], Element] = {}
    for it in elements:
        firsts.setdefault(it.key, it)
    return sorted(firsts.values(), key=lambda it: list(_COMMANDS).index(it.kind))


def columns_among(elements: Iterable[Element]) -> list[str]:
    return [it.name for it in elements if it.kind == "column"]


def checksum(kind: Kind, name: str = "") -> str:
    """A table's comment lists what Redoline made by these, as it is read every second and names can be long."""
    return f"{zlib.crc32(f'{kind} {name}'.encode()):08x}"


def checksums_of(definition: Definition, *, is_premade: bool) -> str:
    names: dict[Kind, Iterable[str]] = {"column": definition.columns}
    if not is_premade:
        names |= {"setting": definition.settings, "codec": definition.codecs, "TTL": [""] * bool(definition.ttl_sql)}
        names |= {"index": definition.indexes, "projection": definition.projections}
    return " ".join(checksum(kind, name) for kind, its in names.items() for name in its)


def _parsed(create_sql: str) -> Iterator[Element]:
    outermost = _outermost(create_sql)
    start, end = outermost.index("("), outermost.index(")")
    for item in _listed(create_sql[start + 1 : end]):
        if found := re.fullmatch(rf"(?s)({'|'.join(_NAMED)}) ({NAME}) (.*)", item):
            yield Element(_NAMED[found[1]], unquoted(found[2]), found[3])
        elif found := re.fullmatch(rf"(?s)(?=`)({NAME}) (.*)", item):
            name, clauses = unquoted(found[1]), _clauses(found[2], r"COMMENT |TTL |SETTINGS |CODEC\(|STATISTICS\(")
            yield Element("column", name, clauses[""])
            for keyword in filter(clauses.__contains__, OF_A_COLUMN):
                yield Element(OF_A_COLUMN[keyword], name, clauses[keyword].removeprefix(f"{keyword} "))
    clauses = _clauses(create_sql[end + 1 :], "TTL |SETTINGS |COMMENT ")
    for rule in _listed(clauses.get("TTL", "").removeprefix("TTL ")):
        yield Element("TTL", "", rule)
    for setting in _listed(clauses.get("SETTINGS", "").removeprefix("SETTINGS ")):
        name, _, value = setting.partition(" = ")
        yield Element("setting", name, value)


def _clauses(sql: str, beginnings: str) -> dict[str, str]:
    """Split before each of these beginnings. The clauses are keyed by their first words, and the first by ''."""
    cuts = [0, *(it.start() for it in re.finditer(f" (?={beginnings})", _outermost(sql))), len(sql)]
    first, *rest = (sql[start:end].strip() for start, end in pairwise(cuts))
    return {"": first} | {re.split(r"\W", it)[0]: it for it in rest}


def _listed(sql: str) -> list[str]:
    cuts = [-1, *(it.start() for it in re.finditer(",", _outermost(sql))), len(sql)]
    return [item for start, end in pairwise(cuts) if (item := sql[start + 1 : end].strip())]


def _outermost(sql: str) -> str:
    """Blank out what stands in quotes or brackets, and keep all positions."""
    parts, depth = [], 0
    for part in re.split(r"([()\[\]])", masked(sql)):
        depth -= part in (")", "]")
        parts.append("_" * len(part) if depth else part)
        depth += part in ("(", "[")
    return "".join(parts)
