"""What is fixed when a database is created."""

from dataclasses import dataclass
from typing import Literal

from redoline_sandbox.oracle.values.charsets import UTF8, CharacterSet
from redoline_sandbox.oracle.values.types import MAX_EXTENDED_BYTES, MAX_STRING_BYTES

LobDialect = Literal["by-option", "split", "blocks"]


@dataclass(frozen=True)
class Release:
    """An Oracle release that the sandbox can simulate."""

    name: str
    major: int
    update: int

    @property
    def version(self) -> str:
        return f"{self.major}.0.0.0.0"

    @property
    def full_version(self) -> str:
        return f"{self.major}.{self.update}.0.0.0"


RELEASES = {each.name: each for each in (Release("19c", 19, 21), Release("23ai", 23, 7))}


@dataclass(frozen=True)
class Settings:
    """The release, character set and other options that a database keeps for life."""

    release: Release = RELEASES["19c"]
    charset: CharacterSet = UTF8
    extended_strings: bool = False
    lob_dialect: LobDialect = "by-option"

    @property
    def is_23ai(self) -> bool:
        return self.release.major >= 23

    @property
    def max_string_bytes(self) -> int:
        return MAX_EXTENDED_BYTES if self.extended_strings else MAX_STRING_BYTES
