"""Files that the config names: where they are, and the secrets in them."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from redoline.core.errors import ConfigError

_LONGEST_SECRET = 2**16


def _absolute(path: Path, info: ValidationInfo) -> Path:
    """Resolve the path against the config's folder, if the section was read from a file."""
    folder: Path = info.context["folder"] if info.context else Path()
    if "\0" in str(path):
        raise ValueError("must be a path")
    try:
        # Symlinks are not resolved, because a mounted secret is rotated by repointing its link.
        return (folder / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError("begins with ~, but that home folder is unknown") from None


ConfigPath = Annotated[Path, AfterValidator(_absolute)]


def read_named(path: Path, key: str, most: int = -1) -> bytes:
    """Read a file that the config names. The error omits the path, in case a secret was typed in its place."""
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the file that `{key}` names: {error.strerror}.",
            remedy="Check the path, which is relative to the config's folder, and this user's right to read it.",
        ) from None


def read_secret(path: Path, key: str) -> str:
    data = read_named(path, key, _LONGEST_SECRET + 1)
    remedy = "Put the password in it alone, on one line, as UTF-8."
    try:
        # Windows PowerShell's > writes UTF-16.
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise ConfigError(f"{path}, which `{key}` names, is not text.", remedy=remedy) from None
    if not text:
        raise ConfigError(f"{path}, which `{key}` names, is empty.", remedy=remedy)
    if "\n" in text or len(data) > _LONGEST_SECRET:
        raise ConfigError(f"{path}, which `{key}` names, holds more than a password.", remedy=remedy)
    return text
