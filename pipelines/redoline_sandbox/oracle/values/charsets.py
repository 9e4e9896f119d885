"""Database character sets. Text is always held as `str`; a set says which characters exist, and their bytes."""

import codecs
import unicodedata


class CharacterSet:
    """AL32UTF8, which holds everything."""

    name = "AL32UTF8"
    widest = 4

    def encode(self, text: str) -> bytes:
        return text.encode(errors="surrogateescape")

    def decode(self, raw: bytes, errors: str = "replace") -> str:
        return raw.decode(errors=errors)

    def admit(self, text: str) -> str:
        """Convert text to this character set, substituting the characters that it lacks."""
        return text

    def cut(self, text: str, size: int) -> str:
        """The whole characters that fit in `size` bytes."""
        return self.decode(self.encode(text[:size])[:size], "ignore")


class _SingleByte(CharacterSet):
    widest = 1

    def __init__(self, name: str, codec: str, replacement: str) -> None:
        self.name, self._replacement = name, replacement
        # A byte that the code page leaves out stands for the control character of that number.
        self._characters = "".join(bytes([byte]).decode(codec, "ignore") or chr(byte) for byte in range(256))
        self._bytes = codecs.charmap_build(self._characters)

    def encode(self, text: str) -> bytes:
        return codecs.charmap_encode(self.admit(text), "strict", self._bytes)[0]

    def decode(self, raw: bytes, errors: str = "replace") -> str:
        return raw.decode("latin-1").translate(self._characters)

    def admit(self, text: str) -> str:
        missing = () if text.isascii() else set(text).difference(self._characters)
        return text.translate({ord(each): self._substitute(each) for each in missing}) if missing else text

    def _substitute(self, character: str) -> str:
        """Oracle drops an accent where it can, and raises no error either way."""
        letter = unicodedata.normalize("NFD", character)[0]
        return letter if letter.isascii() else self._replacement


UTF8 = CharacterSet()
CHARACTER_SETS = {
    each.name: each
    for each in (
        UTF8,
        _SingleByte("WE8MSWIN1252", "cp1252", "¿"),
        _SingleByte("WE8ISO8859P1", "latin-1", "¿"),
        _SingleByte("EE8MSWIN1250", "cp1250", "?"),
        _SingleByte("CL8MSWIN1251", "cp1251", "?"),
    )
}
