"""The writer's part in following DDL: noticing it, and having each statement applied when its table has got there."""

import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from redoline.core.errors import RedoGapError, ReloadNeededError, TableError
from redoline.core.hidden_columns import hidden_columns
from redoline.destinations.clickhouse.journal import Journal
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.error_policy import Setbacks
from redoline.runtime.schema.apply import apply_ddl
from redoline.runtime.schema.history import SchemaHistoryReader
from redoline.runtime.table_task import TableTask
from redoline.sources.oracle.catalog import PERIOD, Extent, extents_of, key_index_ids, periods_of, with_inputs
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.preflight import needs_dictionary, unmined_column
from redoline.sources.oracle.session import Session
from redoline.state.due_loads import predecessors
from redoline.state.records import DdlStep
from redoline.table_errors import TryAgain, table_error

_CATALOG_SECONDS = 60


class DdlWatch:
    def __init__(self, pipeline: Pipeline, sinks: Mapping[str, Sink], setbacks: Setbacks) -> None:
        self._pipeline, self._sinks, self._setbacks = pipeline, sinks, setbacks
        self._history_reader = SchemaHistoryReader(pipeline.config.capture)
        self._catalog_due_at = time.monotonic()
        # In the latest look.
        self.has_asked_catalog = False
        # By load id.
        self._successor_due_at: dict[str, float] = {}
        self._seen_without_period: set[str] = set()
        self._seen_to_reveal_nothing: set[str] = set()

    def look(self, session: Session, head: Head, flowing: Sequence[TableTask], *, is_behind: bool) -> None:
        """A window at the head meets its DDL in the redo. One that is behind is read by a later catalog."""
        # A standby's redo has no names, so only the catalog can tell whose a new partition is.
        has_nameless_redo = head.is_standby and any(it.scn < head.written_scn for it in flowing)
        self.has_asked_catalog = is_behind or has_nameless_redo or time.monotonic() >= self._catalog_due_at
        if self.has_asked_catalog:
            owners = {it.route.source.owner for it in flowing}
            extents = ChainMap(*(extents_of(session, owner) for owner in owners))
            for task in flowing:
                self._note(task, extents.get(task.schema_history.name or task.route.source))
                self._require_same_index(session, task)
            self._catalog_due_at = time.monotonic() + _CATALOG_SECONDS
        if head.is_standby:  # where all redo is read by the saved layout, which only a survey makes sure
            self._setbacks.to_survey |= {
                it.plan.load_id for it in flowing if it.schema_history.scn < it.plan.described_scn
            }
        if suspects := [it for it in flowing if it.plan.load_id in self._setbacks.to_survey]:
            self._read_history(session, head, suspects)
        self._require_no_period(session, flowing)
        self._require_no_revealing_column(session, flowing)
        for task in flowing:
            if not task.is_stopped:
                self._require_whole_load(task)
            if head.is_standby and not task.is_stopped and (it := needs_dictionary(task.plan.target)):
                self._setbacks.hold_up(task, TableError(it.problem, remedy=it.fix))

    def look_for_successors(self, session: Session, gone: Sequence[TableTask]) -> None:
        """Another table may have taken the name of one that has left."""
        now = time.monotonic()
        due = [it for it in gone if now >= self._successor_due_at.get(it.plan.load_id, now)]
        self._successor_due_at |= {it.plan.load_id: now + _CATALOG_SECONDS for it in due}
        extents = ChainMap(*(extents_of(session, owner) for owner in {it.route.source.owner for it in due}))
        taken = [it for it in due if it.route.source in extents]
        renamed = predecessors(self._pipeline.state) if taken else {}
        for task in (it for it in taken if it.route.id not in renamed):
            task.update(gone=None, needs_reload=False)
            error = ReloadNeededError(f"{task.route.source} is not the table that was copied under that name.")
            self._setbacks.pause(task, error, is_stuck=True)

    def is_ddl_known(self, session: Session, task: TableTask) -> bool:
        """Ask the catalog now."""
        name = task.schema_history.name or task.route.source
        self._note(task, extents_of(session, name.owner, name.name).get(name))
        return task.plan.load_id not in self._setbacks.to_survey

    def work_for(self, task: TableTask, step: DdlStep) -> Callable[[], None] | None:
        """Return what applies a step that the table has reached, if there is anything to do."""
        source, said = task.route.source, f"at SCN {step.scn} Oracle ran: {step.sql}"
        if task.on_ddl == "halt":
            raise TableError(
                f"{source}: `on_ddl` is halt, and {said}",
                remedy="Set `on_ddl` to process or ignore, or run `redoline reload`.",
            )
        sink = self._sinks[task.plan.target.route.engine]
        if step.effect in ("reload", "leave"):
            journal = Journal(sink.engine_for(task.plan.target).client, self._pipeline.config.name)
            journal.record(task.route, "ddl", (step.scn, step.scn), step.sql, is_ok=True)
        if step.effect == "reload":
            raise ReloadNeededError(f"{source} must be read again, as {step.detail}: {said}")
        if step.effect == "leave":
            self._setbacks.leave(task, step.sql)
            return None
        return partial(apply_ddl, self._pipeline, sink, task, step, is_ignored=task.on_ddl == "ignore")

    def _note(self, task: TableTask, extent: Extent | None) -> None:
        schema_history = task.schema_history
        if task.has_changed(extent):
            self._setbacks.to_survey.add(task.plan.load_id)
        elif extent and (new := set(extent.partition_ids).difference(schema_history.partition_ids)):
            task.schema_history = schema_history.model_copy(
                update={"partition_ids": (*schema_history.partition_ids, *new), "segments": extent.segments}
            )
            self._save_schema_history(task)

    def _read_history(self, session: Session, head: Head, suspects: list[TableTask]) -> None:
        try:
            for task, schema_history in self._history_reader.schema_history(session, head, suspects):
                if schema_history is None:
                    self._save_schema_history(task)
                    self._setbacks.stop(task)
                    continue
                self._setbacks.to_survey.discard(task.plan.load_id)
                if isinstance(schema_history, TableError):
                    self._setbacks.hold_up(task, schema_history, is_stuck=True)
                else:
                    task.schema_history = schema_history
                    self._save_schema_history(task)
        except RedoGapError as gap:
            first_scn = min(it.cursor.position.scn for it in suspects)
            for task in suspects:  # those further on may be past the gap
                is_first = task.cursor.position.scn == first_scn
                self._setbacks.hold_up(task, table_error(task.route, gap) if is_first else TryAgain(), is_stuck=True)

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
                self._setbacks.hold_up(task, ReloadNeededError(finding.problem, first=finding.fix), is_stuck=True)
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
                hidden = hidden_columns(route, table.model_copy(update={"columns": columns}))
                if shown := hidden.keys() - hidden_columns(route, table).keys():
                    cause = f"{route.source}: column {min(shown)} is computed from one that the config hides."
                    self._setbacks.hold_up(task, ReloadNeededError(cause), is_stuck=True)
                    continue
            self._seen_to_reveal_nothing.add(task.plan.load_id)

    def _require_whole_load(self, task: TableTask) -> None:
        if task.steps and not task.successor:
            step, loaded_scn = task.steps[0], self._pipeline.state.loaded_scn(task.plan)
            if loaded_scn is None or step.scn <= max(loaded_scn, task.plan.described_scn):
                cause = f"{task.route.source}: during its load Oracle ran: {step.sql}"
                self._setbacks.hold_up(task, ReloadNeededError(cause), is_stuck=True)

    def _require_same_index(self, session: Session, task: TableTask) -> None:
        """A key may rest on a unique index alone, and DROP INDEX does not name the table."""
        plan, name = task.plan, task.schema_history.name
        table = task.steps[-1].after if task.steps else plan.target.in_oracle
        if not name or table.key_constraints != () or not plan.target.is_key_enforced or table.is_keyed_by_rowid:
            return
        if not (indexes := key_index_ids(session, name, table.key)):
            self._setbacks.to_survey.add(plan.load_id)
        elif not (known := plan.key_indexes or task.schema_history.key_indexes):
            task.schema_history = task.schema_history.model_copy(update={"key_indexes": indexes})
            self._save_schema_history(task)
        elif set(indexes).isdisjoint(known):
            cause = f"{name}: the unique index on its key was made anew, and rows may have shared a key meanwhile."
            self._setbacks.hold_up(task, ReloadNeededError(cause), is_stuck=True)
