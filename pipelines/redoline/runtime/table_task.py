"""One load of one table as the runtime sees it: its plan, its cursor, and what follows from them."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from redoline.core.background import gathered
from redoline.core.changes import ChangeBatch
from redoline.core.config.sections import Config
from redoline.core.errors import OracleError, ReloadNeededError, UnknownDdlError
from redoline.core.number_types import NumberTypes
from redoline.core.position import Position
from redoline.core.route import OnDdl, Route
from redoline.core.table_state import Event, transition
from redoline.core.target import Target
from redoline.destinations.clickhouse.change_feed import ChangeFeed
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import stage_table
from redoline.pipeline import Sink
from redoline.runtime.jobs import Lane
from redoline.sources.change_source import Subscription
from redoline.sources.oracle.catalog import positions_of
from redoline.sources.oracle.session import Session
from redoline.state.records import Command, DdlStep, LoadPlan, SchemaHistory, TableCursor

_UNKNOWN_NAME = ("ORA-00904", "ORA-00942")


@dataclass
class TaskMemory:
    """What one coordinator remembers of a load from step to step. None of it is stored."""

    # Whether this coordinator has paused the table. The next one tries it again, in case the remedy has been applied.
    is_paused: bool = False
    # The back-off after transient errors: when it ends, and for each kind of job, how often in a row it has waited and
    # how many of those waits count as attempts.
    resume_at: float | None = None
    waits: Counter[Lane] = field(default_factory=Counter)
    failures: Counter[Lane] = field(default_factory=Counter)
    # The highest SCNs up to which changes have been read for the table, and have been sent to it.
    read_scn: int = 0
    written_scn: int = 0
    # Whether an insert of an earlier writer, or of a job that failed, may still be on its way to the table.
    may_get_late_inserts: bool = True
    # Set when the changes in its queue must be discarded.
    must_read_again: bool = False
    # Up to this SCN only the catch-up pass may read for it, since a long transaction must be mined again.
    deferred_until_scn: int = 0
    # Whether its last job outlasted the step that started it.
    is_slow: bool = False
    must_read_history: bool = False
    # The types to which its NUMBER columns must be widened before it can go on.
    needed_types: NumberTypes = field(default_factory=dict)
    # The SCN and the number of known DDL steps at which its history was last read to explain an error.
    history_read_for: tuple[int, int] | None = None

    def note_written(self, scn: int) -> None:
        self.written_scn = max(self.written_scn, scn)

    def note_success(self, lane: Lane) -> None:
        self.waits[lane] = self.failures[lane] = 0


@dataclass
class TableTask:
    """A load during one step. A job works on a `fork`, so that no two threads ever share a cursor."""

    route: Route
    plan: LoadPlan
    cursor: TableCursor
    schema_history: SchemaHistory
    # Where its changes go: the load's stage, until that becomes the live table.
    table: TableRef
    # How far its redo has been read. The cursor gets there once the changes are written.
    position: Position
    config: Config
    sink: Sink
    memory: TaskMemory
    latest_command: Command | None = None
    on_ddl: OnDdl = "process"
    has_feed: bool = False
    # The object number of the table that had its source's name at the last discovery, and whether that was renamed.
    source_id: int | None = None
    is_source_renamed: bool = False
    # The SCN at which an operator has asked it to stop.
    hold_scn: int | None = None
    # During a reload a table has two tasks. The outgoing load's names the reload's, which `is_replacing` it.
    successor: "TableTask | None" = field(default=None, repr=False)
    is_replacing: bool = False
    # These hold for the present step only.
    is_inspected: bool = False
    is_due_for_rebuild: bool = False
    is_stopped: bool = False
    wants_another_step: bool = False

    def handle(self, event: Event) -> None:
        self.cursor.state = transition(self.cursor.state, event)

    def fork(self) -> "TableTask":
        return replace(self, cursor=self.cursor.model_copy(), position=self.cursor.position)

    def stop(self) -> None:
        """Take no more part in this step, and give up what has been read beyond the cursor."""
        self.is_stopped = self.memory.must_read_again = True
        self.position = self.cursor.position

    def read_again(self) -> None:
        self.stop()
        self.wants_another_step = True

    def resume_if_due(self) -> None:
        """Decide whether the table takes part in the step that is beginning."""
        memory = self.memory
        if memory.resume_at is not None and time.monotonic() >= memory.resume_at:
            memory.resume_at, memory.is_paused = None, False
        awaits_reload = self.cursor.wants_reload and self.source_id is not None
        if self.cursor.gone or awaits_reload or memory.is_paused or memory.resume_at is not None:
            self.stop()

    def note_ahead(self, scn: int) -> None:
        self.cursor.ahead_scn = max(self.cursor.ahead_scn, scn)

    def take_fingerprint(self) -> None:
        self.cursor.fingerprint = self.readback().fingerprint()

    def refuse_late_inserts(self) -> None:
        """Call this before a write that depends on the table's rows, which would not cancel a row that lands later."""
        if self.memory.may_get_late_inserts:
            self.engine.refuse_late_inserts(self.table, awaits_all=False)
            self.memory.may_get_late_inserts = False

    def doubt_row_count(self) -> None:
        """All of its earlier rows have gone, which they may have rightly. A count will show."""
        self.cursor.was_emptied |= not self.cursor.count_due_scn
        self.cursor.count_due_scn = self.scn + 1

    # Its target

    @property
    def engine(self) -> Engine:
        return self.sink.engine_for(self.plan.target)

    @property
    def journal(self) -> Journal:
        return Journal(self.engine.client, self.config.name)

    @property
    def change_feed(self) -> ChangeFeed:
        return ChangeFeed(self.engine, self.plan.load_id)

    @property
    def possible_tables(self) -> list[TableRef]:
        return [live_table(self.route), stage_table(self.plan.target.route, self.plan.load_id)]

    @property
    def is_countable(self) -> bool:
        return self.plan.is_countable(self.config)

    @property
    def may_be_ahead(self) -> bool:
        """Tell whether some of its rows were looked up in Oracle as of a later SCN than its cursor's."""
        return self.cursor.position.scn < self.cursor.ahead_scn

    def is_settled(self, dirty_scn: int) -> bool:
        """Tell whether the table holds nothing from beyond its cursor. Others may have written up to `dirty_scn`."""
        return self.cursor.position.scn >= max(dirty_scn, self.memory.written_scn, self.cursor.ahead_scn)

    def readback(self) -> Readback:
        return Readback(self.engine, self.plan.load_id, self.table, self.cursor.position.scn)

    # How far it may go

    @property
    def scn(self) -> int:
        return self.position.scn

    @property
    def takes_part(self) -> bool:
        return not self.is_stopped and not self.is_held

    @property
    def is_held(self) -> bool:
        return self.hold_scn is not None and self.cursor.position.scn >= self.hold_scn

    @property
    def stops(self) -> list[int]:
        """The SCNs that it must not be read past until its cursor has got there."""
        holds = [] if self.hold_scn is None else [self.hold_scn]
        for_a_job = [self.cursor.position.scn] if self.memory.needed_types or self.is_due_for_rebuild else []
        return [*(it.scn for it in self.pending_ddl[:1]), *holds, *for_a_job, *self.reselect_bounds]

    @property
    def must_stop(self) -> bool:
        return any(scn <= self.scn for scn in self.stops)

    @property
    def command(self) -> Command | None:
        """The command that it has still to answer."""
        command = self.latest_command
        return command if command and not self.cursor.answers(command) else None

    @property
    def is_awaited(self) -> bool:
        """Tell whether something waits for its cursor, so that its changes must not be held back."""
        is_in_transition = not self.cursor.is_live or self.successor is not None or self.must_stop
        return is_in_transition or self.needs_enrichment or bool(self.reselect_bounds or self.command)

    @property
    def may_reload(self) -> bool:
        """Tell whether a reload may begin without being asked for."""
        return self.on_ddl != "halt" and self.plan.has_all_rows

    # How its redo is read

    @property
    def subscription(self) -> Subscription:
        route, history = self.plan.target.route, self.schema_history
        return Subscription(
            table=self.target_today.in_oracle,
            partition_ids=history.partition_ids,
            position=self.position,
            floor_scn=self.floor_scn,
            ddl_known_scn=max(self.scn, history.scn),
            described_scn=self.plan.described_scn if history.scn < self.plan.described_scn else 0,
            is_reselected=self.is_reselected,
            audit_fields=tuple(ENGINES[route.engine].audit_fields(route)),
        )

    @property
    def floor_scn(self) -> int:
        return self.cursor.gap.floor_scn if self.cursor.gap else 0

    @property
    def needs_enrichment(self) -> bool:
        """Tell whether its changes need more than their redo."""
        # Rows that are ahead are not where the redo says, which does not matter to a history.
        is_out_of_step = self.may_be_ahead and not ENGINES[self.plan.target.route.engine].keeps_every_change
        return self.cursor.lacks_columns or self.plan.target.is_looked_up or is_out_of_step or self.is_reselected

    @property
    def is_reselected(self) -> bool:
        """Tell whether its changed rows are selected again from Oracle for now, because a change was unreadable."""
        return any(after <= self.cursor.position.scn < until for after, until in self.cursor.reselected)

    @property
    def reselect_bounds(self) -> list[int]:
        """The SCNs beyond its cursor at which `is_reselected` changes."""
        return [scn for pair in self.cursor.reselected for scn in pair if scn > self.cursor.position.scn]

    # Its DDL

    @property
    def pending_ddl(self) -> list[DdlStep]:
        """The DDL that is known, and still to be applied."""
        return self.schema_history.steps_after(self.plan.ddl_scn)

    @property
    def due_ddl(self) -> DdlStep | None:
        return next((it for it in self.pending_ddl[:1] if it.scn <= self.cursor.position.scn), None)

    @property
    def target_today(self) -> Target:
        """The target, with the names by which Oracle now knows its source and its columns."""
        target, name = self.plan.target, self.schema_history.name
        if not self.pending_ddl:
            return target
        names = {it: it for it in target.in_oracle.column_names}
        for step in self.pending_ddl:
            renamed = {was: step.renames.get(now, now) for was, now in names.items()}
            names = {was: now if now in step.after.column_names else "" for was, now in renamed.items()}
        columns = tuple(it.but(name_today=names[it.name]) for it in target.in_oracle.columns)
        today = target.in_oracle.but(columns=columns, name=name or target.in_oracle.name)
        return target.but(unshaped=today)

    def require_known_ddl(self, session: Session) -> None:
        """Before rows are read by their columns' names, make sure that no unknown DDL has changed what those mean."""
        steps = self.pending_ddl
        if self.schema_history.name is None or any(it.effect == "reload" for it in steps):
            why = f", as {steps[-1].detail}" if steps[-1].effect == "reload" else ""
            raise ReloadNeededError(f"{self.route.source}: its rows cannot be looked up{why}, after: {steps[-1].sql}")
        table = steps[-1].after if steps else self.plan.target.in_oracle
        if not table.is_stored_at(positions_of(session, self.schema_history.name)):
            raise UnknownDdlError(table.name)

    def with_known_ddl(self, session: Session, looked_up: Iterable[ChangeBatch]) -> Iterator[list[ChangeBatch]]:
        """Gather looked-up rows for writing, and raise instead if unknown DDL has run during their lookups."""
        try:
            for batches in gathered(filter(len, looked_up), lambda it: it.size):
                self.require_known_ddl(session)
                yield batches
        except OracleError as error:
            if error.code in _UNKNOWN_NAME:
                self.require_known_ddl(session)
            raise
        self.require_known_ddl(session)  # a lookup by the wrong key may have found nothing
