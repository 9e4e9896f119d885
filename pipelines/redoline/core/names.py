"""Oracle names, as the catalog stores them and as users type them."""

import re
from dataclasses import dataclass
from typing import Self

_PLAIN = re.compile(r"[A-Z][A-Z0-9_$#]*")
_PART = r'\s*(?:"([^"]+)"|([^".]*[^".\s]))\s*'
_PARTS = re.compile(rf"(?:{_PART}\.)?{_PART}\.{_PART}")


def quote(identifier: str) -> str:
    """Quote a name for Oracle, which allows no double quote inside one."""
    if '"' in identifier or "\0" in identifier:
        raise ValueError(f"{identifier!r} is not an Oracle name")
    return f'"{identifier}"'


def fold(identifier: str) -> str:
    """Return the name that ClickHouse gets: lower case if Oracle's is all capitals."""
    return identifier.lower() if identifier.isupper() else identifier


@dataclass(frozen=True, order=True)
class TableName:
    """An Oracle table's schema and name, exactly as the catalog stores them."""

    owner: str
    name: str

    def __str__(self) -> str:
        return ".".join(part if _PLAIN.fullmatch(part) else f'"{part}"' for part in (self.owner, self.name))

    @property
    def sql(self) -> str:
        return f"{quote(self.owner)}.{quote(self.name)}"


@dataclass(frozen=True)
class NamePart:
    """One part of a pattern. In quotes it is exact. Bare, it ignores case and `%` stands for any text."""

    text: str
    quoted: bool

    @property
    def is_wild(self) -> bool:
        return not self.quoted and "%" in self.text

    @property
    def in_sql(self) -> str:
        """The name as Oracle would resolve it: in capitals, unless it is quoted."""
        return self.text if self.quoted else self.text.upper()

    def matches(self, name: str) -> bool:
        if self.quoted:
            return name == self.text
        pattern = ".*".join(re.escape(piece) for piece in re.split("%+", self.text))
        return re.fullmatch(pattern, name, re.IGNORECASE | re.DOTALL) is not None


@dataclass(frozen=True)
class NamePattern:
    """SCHEMA.TABLE or PDB.SCHEMA.TABLE, as a config or a command gives it."""

    text: str
    owner: NamePart
    name: NamePart
    container: NamePart | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _PARTS.fullmatch(text)
        if not found:
            raise ValueError(f"{text!r} is not SCHEMA.TABLE; write it like SALES.ORDERS or SALES.%")
        *container, owner, name = (
            NamePart(part, quoted=bool(found[at])) for at in (1, 3, 5) if (part := found[at] or found[at + 1])
        )
        return cls(text, owner, name, *container)

    @property
    def is_wild(self) -> bool:
        return self.owner.is_wild or self.name.is_wild

    @property
    def in_sql(self) -> TableName:
        return TableName(self.owner.in_sql, self.name.in_sql)

    @property
    def specificity(self) -> tuple[bool, int]:
        """An exact name beats any pattern, and a pattern with more fixed text beats one with less."""
        return not self.is_wild, len((self.owner.text + self.name.text).replace("%", "")) if self.is_wild else 0

    def matches(self, table: TableName) -> bool:
        return self.owner.matches(table.owner) and self.name.matches(table.name)


def user_name(typed: str) -> str:
    """Return the user's name as Oracle would resolve it."""
    return NamePart(typed.strip('"'), quoted=typed.startswith('"')).in_sql
