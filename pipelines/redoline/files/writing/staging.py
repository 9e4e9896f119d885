"""Files that have no name until they are whole, so that not even kill -9 leaves a part of one behind."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from redoline.core.errors import RedolineError

# Lists the files that exports have put into a folder. No other file there is ever replaced.
LEDGER = ".redoline-export"


@contextmanager
def staged(paths: Sequence[Path], *, share_folder: bool) -> Iterator[list[IO[bytes]]]:
    """Give a file for each path. All of them take their names when the block ends, and none if it fails."""
    folder = paths[0].parent
    try:
        _require_replaceable(paths, share_folder)
        with ExitStack() as stack:
            nearest = next(it for it in (folder, *folder.parents) if it.exists())
            files = [stack.enter_context(_nameless_file(nearest)) for _ in paths]
            yield files
            for file in files:
                file.flush()
                os.fsync(file.fileno())
            _require_replaceable(paths, share_folder)
            for missing in reversed([it for it in (folder, *folder.parents) if not it.exists()]):
                missing.mkdir(0o700, exist_ok=True)
            if share_folder:
                _enter_in_ledger(paths)
            _publish(files, paths)
    except OSError as error:
        raise RedolineError(
            f"Cannot write to {folder}: {error.strerror or error}.",
            remedy="Check that it is a folder that you may write to, and that its disk has room.",
        ) from None


def _require_replaceable(paths: Sequence[Path], share_folder: bool) -> None:
    ours = _ledger_of(paths[0].parent) if share_folder else {it.name for it in paths}
    for path in paths:
        if os.path.lexists(path) and not (path.is_file() and path.name in ours):
            raise RedolineError(
                f"{path} is in the way, and no export has written it.", remedy="Move it, or export to another path."
            )


def _ledger_of(folder: Path) -> set[str]:
    ledger = folder / LEDGER
    return set(ledger.read_text("utf-8").split("\n")) if ledger.exists() else set()


def _enter_in_ledger(paths: Sequence[Path]) -> None:
    folder = paths[0].parent
    if new := sorted({it.name for it in paths} - _ledger_of(folder)):
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_SYNC
        with os.fdopen(os.open(folder / LEDGER, flags, 0o600), "w", encoding="utf-8") as ledger:
            ledger.write("".join(f"{name}\n" for name in new))


def _nameless_file(folder: Path) -> IO[bytes]:
    # Only Linux can give a name to such a file, and only on some file systems.
    with suppress(AttributeError, OSError):
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _publish(files: Sequence[IO[bytes]], paths: Sequence[Path]) -> None:
    with ExitStack() as stack:
        folder = os.open(paths[0].parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        hidden = [it.with_name(f".redoline-{secrets.token_hex(8)}.tmp") for it in paths]
        for file, path in zip(files, hidden, strict=True):
            stack.callback(path.unlink, missing_ok=True)
            try:
                os.link(f"/proc/self/fd/{file.fileno()}", path.name, dst_dir_fd=folder)
            except OSError:
                _copy(file, path)
        for path, final in zip(hidden, paths, strict=True):
            path.replace(final)
        os.fsync(folder)


def _copy(file: IO[bytes], path: Path) -> None:
    file.seek(0)
    path.touch(0o600, exist_ok=False)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())
