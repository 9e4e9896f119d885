"""The archive as a `Destination`: a flush's changes are in it before the cursor moves."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from redoline.core.archive_chain import Chain
from redoline.core.changes import ChangeBatch
from redoline.core.position import Position
from redoline.destinations.archive import parquet
from redoline.destinations.archive.chain import ArchivedChain, ResumePoint, new_chain_id
from redoline.destinations.archive.store import Folder


class Recording:
    """One flush of one table, which follows this SCN. It continues the table's chain unless DDL has broken that."""

    def __init__(
        self, folder: Folder, chain: Chain | None, ddl_scn: int, scn: int, spill_directory: Path | None
    ) -> None:
        self._folder, self._draft = folder, parquet.Draft(spill_directory)
        is_unbroken = chain and chain.ddl_scn == ddl_scn
        self.chain = chain if chain and is_unbroken else Chain(id=new_chain_id(scn), ddl_scn=ddl_scn, last_scn=scn)

    def write(self, batches: Sequence[ChangeBatch]) -> None:
        for changes in batches:
            self._draft.write(parquet.flattened(changes))

    def commit(self, position: Position, as_of: datetime | None) -> None:
        if self._draft.rows:
            resume_point = ResumePoint(position=position, time=as_of or datetime.now(UTC))
            ArchivedChain(self._folder / self.chain.id).write_changes(
                self._draft, self.chain.last_scn + 1, resume_point
            )
            self.chain = self.chain.model_copy(update={"last_scn": position.scn})
