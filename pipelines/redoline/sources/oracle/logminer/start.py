"""Chooses the position from which a newly copied table follows the redo."""

from dataclasses import dataclass

from redoline.core import ddl
from redoline.core.config.sections import Config
from redoline.core.errors import RedoGapError, TableError
from redoline.core.names import TableName
from redoline.core.position import DatabaseIdentity, Position
from redoline.sources.oracle.catalog import Description
from redoline.sources.oracle.database import read_head, scn_at, starting_position
from redoline.sources.oracle.logminer.ddl import actions_of
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session

# After these, earlier rows and earlier redo still fit today's table.
_HARMLESS = (ddl.ModifyColumn, ddl.AddPrimaryKey, ddl.Unenforce, ddl.RenameConstraint, ddl.RenamePartition)


@dataclass(frozen=True)
class PastStart:
    """The position that the config's `start` names. Finding it reads all the redo since, so the tables share one."""

    database: DatabaseIdentity
    position: Position
    logging_changes: dict[TableName | None, int]

    def require_logged(self, table: TableName) -> None:
        if changed_at := max(self.logging_changes.get(scope, 0) for scope in (table, None)):
            raise TableError(
                f"{table}: supplemental logging was altered at SCN {changed_at}, so earlier redo may lack rows.",
                remedy=f"Set `start.scn` above {changed_at}, or remove `start`.",
            )


def find_past_start(session: Session, config: Config, setting: str) -> PastStart | None:
    """`setting` is what the user gave it as."""
    first_scn = scn_at(session, config.start.time) if config.start.time else config.start.scn
    if first_scn is None:
        return None
    database, now = starting_position(session)
    needs, remedy = f"{setting} needs the redo from SCN {first_scn}", f"Correct {setting}."
    if first_scn > now.scn + 1:
        raise TableError(f"{needs}, and Oracle is only at {now.scn}.", remedy=remedy)
    if first_scn < database.incarnation:
        raise TableError(f"{needs}, and this incarnation's begins at {database.incarnation}.", remedy=remedy)
    position = now.model_copy(update={"scn": first_scn - 1, "read_after": first_scn - 1})
    written_scn = read_head(session, archived_only=config.capture.archived_only).written_scn
    try:
        miner = LogMiner(session, database, [], config.capture)
        changes = miner.logging_changes(position.scn, written_scn) if position.scn < written_scn else {}
    except RedoGapError as gap:
        raise TableError(gap.cause, remedy=f"Restore those archived logs, or move {setting} past them.") from None
    return PastStart(database, position, changes)


def require_no_ddl_since(session: Session, config: Config, start: PastStart, table: Description) -> None:
    """Files are read by today's layout. The writer would answer such DDL by reading the whole table from Oracle."""
    scn, head = start.position.scn, read_head(session, archived_only=config.capture.archived_only)
    miner = LogMiner(session, start.database, [], config.capture)
    for said in miner.ddl(scn, head.written_scn) if scn < head.written_scn else ():
        is_its = said.object_id == table.object_id or said.table == table.name
        if is_its and not all(isinstance(it, _HARMLESS) for it in actions_of(said.sql)):
            raise TableError(
                f"{table.name}: DDL changed its columns or its rows at SCN {said.scn}, after the export's {scn}.",
                remedy=f"Export it again as of SCN {said.scn} or later, or run `redoline reload`.",
            )
