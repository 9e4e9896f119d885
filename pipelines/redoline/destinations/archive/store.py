"""Stores the archive's files, each of which appears whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from redoline.core.errors import TableError
from redoline.core.progress import blocking_call

UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Folder:
    """A folder on a disk or in an object store."""

    system: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: str, relative_to: Path) -> Self:
        if "://" not in location:
            return cls(fs.LocalFileSystem(), str(relative_to / Path(location).expanduser()))
        with _translated(location):
            system, path = fs.FileSystem.from_uri(location)
        return cls(system, path.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.system, f"{self.path}/{name}")

    def of_table(self, database: str, name: str) -> "Folder":
        return self / ".".join(quote(it, safe="").replace(".", "%2E") for it in (database, name))

    def list(self) -> dict[str, fs.FileInfo]:
        with _translated(self.path):
            found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return {it.base_name: it for it in sorted(found, key=lambda it: it.base_name)}

    @contextmanager
    def reading(self, name: str) -> Iterator[Any]:
        with _translated(f"{self.path}/{name}"), self.system.open_input_file(f"{self.path}/{name}") as file:
            yield file

    def put(self, name: str, file: Any) -> None:
        file.seek(0)
        unfinished, path = f"{self.path}/{uuid.uuid4().hex}{UNFINISHED}", f"{self.path}/{name}"
        with _translated(self.path):
            if isinstance(self.system, fs.LocalFileSystem):
                _put_on_disk(file, Path(unfinished), Path(path))
                return
            # A stream that fails is closed all the same, and an object store then keeps what it has.
            with self.system.open_output_stream(unfinished) as output:
                shutil.copyfileobj(file, output)
            self.system.move(unfinished, path)

    def remove(self, name: str) -> None:
        path = f"{self.path}/{name}"
        with _translated(path):
            is_folder = self.system.get_file_info(path).type == fs.FileType.Directory
            (self.system.delete_dir if is_folder else self.system.delete_file)(path)


def _put_on_disk(file: Any, unfinished: Path, path: Path) -> None:
    """The file and its name must survive a power cut, because the checkpoint advances once this returns."""
    new = [it for it in path.parents if not it.exists()]
    for folder in reversed(new):
        folder.mkdir(0o700, exist_ok=True)
    with os.fdopen(os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
        shutil.copyfileobj(file, output)
        output.flush()
        os.fsync(output.fileno())
    unfinished.replace(path)
    for changed in path.parents[: len(new) + 1]:
        descriptor = os.open(changed, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _translated(location: str) -> Iterator[None]:
    try:
        with blocking_call():
            yield
    except (OSError, pa.ArrowException) as error:
        raise TableError(
            f"The archive cannot use {location}: {error}", remedy="Check `archive.path`, its rights and its free space."
        ) from None
