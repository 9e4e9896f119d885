"""Why a file cannot be imported."""

from pathlib import Path

from redoline.core.errors import RedolineError
from redoline.core.unfit import UnfitError

CORRECT_IT = "Correct the file, or spool it again."


class FileError(RedolineError):
    """A file cannot be read exactly as it stands."""


class NoRowsError(FileError):
    """A file has no rows, and does not say that it should have none."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} has no rows, so it would empty the table.",
            remedy="Export it again. If the table is meant to be empty, give --allow-empty.",
        )


class RefusedValueError(UnfitError):
    """A conversion's reason for refusing values, with a remedy. Neither quotes a value."""

    def __init__(self, reason: str, *, remedy: str = CORRECT_IT) -> None:
        super().__init__(reason)
        self.remedy = remedy


def bad_line(path: Path, line: int, cause: str, *, remedy: str) -> FileError:
    return FileError(f"{path}, line {line}: {cause}", remedy=remedy)
