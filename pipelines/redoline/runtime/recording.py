"""The writer's part in the archive: a flush's changes are in it before the cursor moves."""

from collections.abc import Sequence
from datetime import UTC, datetime

from redoline.core.changes import ChangeBatch
from redoline.core.config.sections import Config
from redoline.core.position import Position
from redoline.destinations.archive import parquet
from redoline.destinations.archive.chain import ArchivedChain, ResumePoint, new_chain_id
from redoline.destinations.archive.store import Folder
from redoline.runtime.table_task import TableTask
from redoline.state.records import Chain


def may_record(task: TableTask) -> bool:
    """Changes are made for the table as it is. They fit the archive only while both hold just what Oracle had."""
    is_current = task.cursor.is_live and not task.successor
    return is_current and not task.cursor.awaits_repair and not task.may_be_ahead


class Recording:
    """One flush of one table."""

    def __init__(self, archive: Folder, config: Config, task: TableTask) -> None:
        self._folder = archive.of_table(task.route.database, task.route.name)
        self._draft = parquet.Draft(config.capture.spill_directory)
        chain, ddl_scn, scn = task.cursor.chain, task.plan.ddl_scn, task.cursor.position.scn
        is_unbroken = chain and chain.ddl_scn == ddl_scn
        self.chain = chain if chain and is_unbroken else Chain(id=new_chain_id(scn), ddl_scn=ddl_scn, last_scn=scn)

    def write(self, batches: Sequence[ChangeBatch]) -> None:
        for changes in batches:
            self._draft.write(parquet.flattened(changes))

    def finish(self, position: Position, fresh_as_of: datetime | None) -> None:
        if self._draft.rows:
            resume_point = ResumePoint(position=position, time=fresh_as_of or datetime.now(UTC))
            ArchivedChain(self._folder / self.chain.id).write_changes(
                self._draft, self.chain.last_scn + 1, resume_point
            )
            self.chain = self.chain.model_copy(update={"last_scn": position.scn})
