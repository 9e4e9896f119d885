"""One chain of the archive: its full snapshots, called bases, and the changes that follow them."""

import io
import json
import math
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from redoline.core.errors import TableError
from redoline.core.position import DatabaseIdentity, Position
from redoline.core.table import Frozen
from redoline.core.target import Target
from redoline.destinations.archive import parquet
from redoline.destinations.archive.store import Folder

FORMAT = 1
_FOOTER_KEY = "redoline"
BASE = re.compile(r"base-\d{20}")
_VOID = re.compile(r"void-from-(\d{20})")
_CHAIN, _CHANGES = re.compile(r"\d{20}-[0-9a-f]{6}"), re.compile(r"(\d{20})-(\d{20})\.parquet")


class ResumePoint(Frozen):
    """The position from which capture can resume once a file, and all before it, have been applied."""

    format: int = FORMAT
    position: Position
    time: datetime


class Base(ResumePoint):
    """The manifest of a full snapshot of the table."""

    target: Target
    database: DatabaseIdentity
    # Whether the table had all of Oracle's rows.
    is_whole: bool
    ddl_scn: int
    files: int
    # The object numbers of the indexes that kept the key unique, if no constraint did.
    key_indexes: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"base-{self.position.scn:020}"


class Span(NamedTuple):
    """A file of changes, named by the range of commit SCNs that it covers."""

    first_scn: int
    last_scn: int
    size: int = 0

    @property
    def name(self) -> str:
        return f"{self.first_scn:020}-{self.last_scn:020}.parquet"


@dataclass(frozen=True)
class ArchivedChain:
    """Reads and writes the files in one chain's folder."""

    folder: Folder

    @property
    def id(self) -> str:
        return self.folder.path.rpartition("/")[2]

    @property
    def first_scn(self) -> int:
        return int(self.id.partition("-")[0])

    def bases(self) -> list[Base]:
        """Return the valid bases, oldest first."""
        names = [name for name in self.folder.list() if name.endswith(".json") and BASE.fullmatch(name[:-5])]
        void_scn = self._void_scn()
        return [base for base in map(self._base, names) if base.position.scn < void_scn]

    def void_from(self, scn: int) -> None:
        """Mark all that the chain has from this SCN on as wrong, including files that are still being written."""
        self.folder.put(f"void-from-{scn:020}", io.BytesIO())

    def _void_scn(self) -> float:
        return min((int(found[1]) for name in self.folder.list() if (found := _VOID.fullmatch(name))), default=math.inf)

    def write_base(self, base: Base, batches: Iterable[pa.RecordBatch], file_size: int, directory: Path | None) -> None:
        draft, files = None, 0
        for rows in chain(batches, [None]):
            if rows is not None:
                draft = draft or parquet.Draft(directory)
                draft.write(rows)
            if draft and (rows is None or draft.size >= file_size):
                draft.publish(self.folder / base.name, f"{files:05}.parquet", {})
                draft, files = None, files + 1
        text = base.model_copy(update={"files": files}).model_dump_json(indent=1)
        self.folder.put(f"{base.name}.json", io.BytesIO(text.encode()))

    def rows(self, base: Base) -> Iterator[pa.RecordBatch]:
        schema = parquet.row_schema(base.target.stored)
        for number in range(base.files):
            yield from parquet.read(self.folder / base.name, f"{number:05}.parquet", schema)

    def spans(self) -> list[Span]:
        found = ((_CHANGES.fullmatch(name), it.size) for name, it in (self.folder / "changes").list().items())
        void_scn = self._void_scn()
        return [Span(int(scns[1]), int(scns[2]), size) for scns, size in found if scns and int(scns[2]) < void_scn]

    def spans_after(self, scn: int) -> list[Span]:
        """Return files that cover every change after the SCN. A replay or a merge may have left some that overlap."""
        chosen = []
        for span in sorted(self.spans(), key=lambda it: (it.first_scn, -it.last_scn)):
            if span.first_scn > scn + 1:
                raise self.lacks(scn + 1, span.first_scn - 1)
            if span.last_scn > scn:
                chosen.append(span)
                scn = span.last_scn
        return chosen

    def lacks(self, first_scn: int, last_scn: int) -> TableError:
        return TableError(
            f"The archive lacks the changes of SCN {first_scn} to {last_scn} in {self.folder.path}.",
            remedy="Restore the missing file, or run `redoline archive --afresh`.",
        )

    def changes(self, spans: Iterable[Span], scn: int, schema: pa.Schema | None = None) -> Iterator[pa.RecordBatch]:
        """Yield each change after this SCN once, however the files overlap."""
        for span in spans:
            for rows in parquet.read(self.folder / "changes", span.name, schema):
                yield rows.filter(pc.greater(rows["commit_scn"], scn))
            scn = span.last_scn

    def write_changes(self, draft: parquet.Draft, first_scn: int, resume_point: ResumePoint) -> None:
        span = Span(first_scn, resume_point.position.scn)
        draft.publish(self.folder / "changes", span.name, {_FOOTER_KEY: resume_point.model_dump_json()})

    def resume_point(self, span: Span) -> ResumePoint:
        return ResumePoint.model_validate_json(parquet.note(self.folder / "changes", span.name, _FOOTER_KEY))

    def _base(self, name: str) -> Base:
        with self.folder.reading(name) as file:
            text = file.read()
        try:
            if (found := (stored := json.loads(text))["format"]) > FORMAT:
                raise TableError(f"{self.folder.path} is in format {found}.", remedy="Upgrade Redoline.")
            return Base.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise TableError(
                f"{self.folder.path}/{name} is damaged.", remedy="Restore it, or remove it and run `redoline archive`."
            ) from None


def new_chain_id(scn: int) -> str:
    return f"{scn:020}-{uuid.uuid4().hex[:6]}"


def chains_in(table: Folder) -> list[ArchivedChain]:
    folders = (name for name, it in table.list().items() if not it.is_file)
    return [ArchivedChain(table / name) for name in folders if _CHAIN.fullmatch(name)]
