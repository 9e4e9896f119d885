"""Notices DDL in the catalog, and keeps each table's schema history up to date."""

import time
from collections import ChainMap
from collections.abc import Mapping, Sequence

from redoline.core.errors import RedoGapError, ReloadNeededError, TableError
from redoline.core.hidden_columns import hidden_columns
from redoline.core.names import TableName
from redoline.core.table_state import NameReused
from redoline.pipeline import Pipeline
from redoline.runtime import error_policy
from redoline.runtime.schema.history import history_of, mine_ddl
from redoline.runtime.table_task import TableTask
from redoline.sources.change_source import ChangeSource
from redoline.sources.oracle.catalog import PERIOD, Extent, extents_of, key_index_ids, periods_of, with_inputs
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.preflight import needs_dictionary, unmined_column
from redoline.sources.oracle.session import Session
from redoline.state.due_loads import predecessors
from redoline.table_errors import table_error

_CATALOG_SECONDS = 60


class DdlWatch:
    """Is given only idle tables. It stops those whose DDL cannot be followed."""

    def __init__(self, pipeline: Pipeline, source: ChangeSource) -> None:
        self._pipeline, self._source = pipeline, source
        # Whether the latest `look` has asked the catalog.
        self.has_asked_catalog = False
        # These are by load id.
        self._catalog_due_at: dict[str, float] = {}
        self._seen_gone: set[str] = set()
        self._seen_without_period: set[str] = set()
        self._seen_to_reveal_nothing: set[str] = set()

    def look(self, session: Session, head: Head, flowing: Sequence[TableTask], *, is_behind: bool) -> None:
        """A window at the head meets its DDL in the redo. For a table that is behind, the catalog shows it sooner."""
        # A standby's redo has no names, so only the catalog can tell whose a new partition is.
        has_nameless_redo = head.is_standby and any(it.scn < head.written_scn for it in flowing)
        self.has_asked_catalog = is_behind or has_nameless_redo or any(map(self._is_catalog_due, flowing))
        if self.has_asked_catalog:
            extents = self._extents(session, flowing)
            for task in flowing:
                self._note(task, extents.get(task.schema_history.name or task.route.source))
                self._require_same_index(session, task)
        for task in flowing if head.is_standby else ():  # all its redo is read by the saved layout, which must be sure
            task.memory.must_read_history |= task.schema_history.scn < task.plan.described_scn
        if suspects := [it for it in flowing if it.memory.must_read_history and not it.is_stopped]:
            self._read_history(session, head, suspects)
        self._require_no_period(session, flowing)
        self._require_no_revealing_column(session, flowing)
        for task in flowing:
            if not task.is_stopped:
                self._require_whole_load(task)
            if head.is_standby and not task.is_stopped and (it := needs_dictionary(task.plan.target)):
                error_policy.fail(task, TableError(it.problem, remedy=it.fix))

    def look_for_successors(self, session: Session, gone: Sequence[TableTask]) -> None:
        """Another table may have taken the name of one that has left."""
        due = [it for it in gone if it.plan.load_id not in self._seen_gone or self._is_catalog_due(it)]
        self._seen_gone |= {it.plan.load_id for it in due}
        extents = self._extents(session, due)
        taken = [it for it in due if it.route.source in extents]
        renamed = predecessors(self._pipeline.state) if taken else {}
        for task in (it for it in taken if it.route.id not in renamed):
            error = ReloadNeededError(f"{task.route.source} is not the table that was copied under that name.")
            task.handle(NameReused(error_policy.pause_reason(task, error, is_stuck=True)))
            task.memory.is_paused = True

    def is_ddl_known(self, session: Session, task: TableTask) -> bool:
        """Ask the catalog now."""
        name = task.schema_history.name or task.route.source
        self._note(task, extents_of(session, name.owner, name.name).get(name))
        task.wants_another_step |= task.memory.must_read_history
        return not task.memory.must_read_history

    def _is_catalog_due(self, task: TableTask) -> bool:
        return time.monotonic() >= self._catalog_due_at.get(task.plan.load_id, 0)

    def _extents(self, session: Session, tasks: Sequence[TableTask]) -> Mapping[TableName, Extent]:
        extents = ChainMap(*(extents_of(session, owner) for owner in {it.route.source.owner for it in tasks}))
        self._catalog_due_at |= {it.plan.load_id: time.monotonic() + _CATALOG_SECONDS for it in tasks}
        return extents

    def _note(self, task: TableTask, extent: Extent | None) -> None:
        """Some DDL, such as EXCHANGE PARTITION, changes a table's rows but shows in the redo under another's name."""
        history = task.schema_history
        if extent is None or extent.object_id != task.plan.target.in_oracle.object_id:
            task.memory.must_read_history |= history.name is not None
        elif extent.last_ddl != history.last_ddl or not set(extent.segments).issuperset(history.segments):
            task.memory.must_read_history = True
        elif new := set(extent.partition_ids).difference(history.partition_ids):
            task.schema_history = history.but(partition_ids=(*history.partition_ids, *new), segments=extent.segments)
            self._save_schema_history(task)

    def _read_history(self, session: Session, head: Head, suspects: list[TableTask]) -> None:
        try:
            mined = mine_ddl(self._source, session, head, suspects)
            for task in suspects:
                try:
                    history = history_of(self._source, session, head, task, mined)
                except TableError as error:
                    task.memory.must_read_history = False
                    error_policy.fail(task, error, is_stuck=True)
                    continue
                task.memory.must_read_history = history is None
                task.schema_history = history or task.schema_history
                self._save_schema_history(task)
                if history is None or any(it.scn < task.scn for it in task.pending_ddl[:1]):
                    task.stop()
        except RedoGapError as gap:
            first_scn = min(it.cursor.position.scn for it in suspects)
            for task in suspects:
                if task.cursor.position.scn == first_scn:
                    error_policy.fail(task, table_error(task.route, gap), is_stuck=True)
                else:  # it may be past the gap
                    task.read_again()

    def _save_schema_history(self, task: TableTask) -> None:
        if not task.successor:  # an outgoing load's is saved with its cursor
            self._pipeline.state.save_schema_history(task.route, task.schema_history)

    def _require_no_period(self, session: Session, flowing: Sequence[TableTask]) -> None:
        """An earlier release loaded such tables. One look at each is enough, since a period added later is DDL."""
        unseen = [
            it
            for it in flowing
            if not it.is_stopped
            and it.schema_history.name == it.route.source
            and it.plan.load_id not in self._seen_without_period
        ]
        periods = ChainMap(*(periods_of(session, owner) for owner in {it.route.source.owner for it in unseen}))
        for task in unseen:
            if columns := periods.get(task.route.source):
                finding = unmined_column(task.route.source, columns[0], PERIOD)
                error_policy.fail(task, ReloadNeededError(finding.problem, first=finding.fix), is_stuck=True)
            else:
                self._seen_without_period.add(task.plan.load_id)

    def _require_no_revealing_column(self, session: Session, flowing: Sequence[TableTask]) -> None:
        """An earlier release copied virtual columns that are computed from hidden ones."""
        for task in flowing:
            route, table = task.plan.target.route, task.plan.target.in_oracle
            if task.is_stopped or task.plan.load_id in self._seen_to_reveal_nothing:
                continue
            if route.hides_values and any(it.is_virtual and it.computed_from is None for it in table.columns):
                columns = with_inputs(session, task.schema_history.name or table.name, table.columns)
                hidden = hidden_columns(route, table.but(columns=columns))
                if shown := hidden.keys() - hidden_columns(route, table).keys():
                    cause = f"{route.source}: column {min(shown)} is computed from one that the config hides."
                    error_policy.fail(task, ReloadNeededError(cause), is_stuck=True)
                    continue
            self._seen_to_reveal_nothing.add(task.plan.load_id)

    def _require_whole_load(self, task: TableTask) -> None:
        if task.pending_ddl and not task.successor:
            step, loaded_scn = task.pending_ddl[0], self._pipeline.state.loaded_scn(task.plan)
            if loaded_scn is None or step.scn <= max(loaded_scn, task.plan.described_scn):
                cause = f"{task.route.source}: during its load Oracle ran: {step.sql}"
                error_policy.fail(task, ReloadNeededError(cause), is_stuck=True)

    def _require_same_index(self, session: Session, task: TableTask) -> None:
        """A key may rest on a unique index alone, and DROP INDEX does not name the table."""
        plan, name = task.plan, task.schema_history.name
        table = task.pending_ddl[-1].after if task.pending_ddl else plan.target.in_oracle
        if not name or table.key_constraints != () or not plan.target.is_key_enforced or table.is_keyed_by_rowid:
            return
        if not (indexes := key_index_ids(session, name, table.key)):
            task.memory.must_read_history = True
        elif not (known := plan.key_indexes or task.schema_history.key_indexes):
            task.schema_history = task.schema_history.but(key_indexes=indexes)
            self._save_schema_history(task)
        elif set(indexes).isdisjoint(known):
            cause = f"{name}: the unique index on its key was made anew, and rows may have shared a key meanwhile."
            error_policy.fail(task, ReloadNeededError(cause), is_stuck=True)
