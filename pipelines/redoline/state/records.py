"""What a pipeline remembers between runs.

The storage has no compare-and-set, so each record is written under one lock, or else its last writer wins.
"""

from datetime import UTC, date, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from redoline.core.archive_chain import Chain
from redoline.core.config.sections import Config
from redoline.core.errors import Loss
from redoline.core.key_range import Cut
from redoline.core.names import TableName
from redoline.core.position import DatabaseIdentity, Position
from redoline.core.recent_commits import RecentCommits
from redoline.core.route import OnDdl, Route
from redoline.core.table import Frozen, Table
from redoline.core.table_state import (
    CatchingUp,
    Dropped,
    Gap,
    Loading,
    Paused,
    PauseReason,
    Problem,
    TableState,
    active_part,
)
from redoline.core.tally import FlushReport, Tally
from redoline.core.target import Target
from redoline.core.verdict import Found
from redoline.core.written_blocks import WrittenBlocks

# The number of Dagster partitions of a load. It is the same for every table, since Dagster runs assets together only
# if their partitions agree. Dagster spends some 20 ms on each chunk of each table, even an empty one.
CHUNKS = 8


class Polled(Frozen):
    """A route that does not follow the redo, with the settings that can change without a reload."""

    route: Route
    minutes: float
    compares: bool


class Manifest(Frozen):
    """The tables that the config named when Oracle was last asked. The latest discovery wins."""

    config_digest: str
    # The pipeline's first day, in UTC, and so the first partition of its changes.
    first_day: date
    routes: tuple[Route, ...]
    polled: tuple[Polled, ...] = ()
    # By route id. The table with the higher priority is loaded first.
    priorities: dict[str, int] = Field(default_factory=dict)
    # Each route's columns, as ClickHouse's names and types, for display.
    columns: dict[str, dict[str, str]]
    # By route id. It can change without a reload.
    on_ddl: dict[str, OnDdl] = Field(default_factory=dict)
    # The ids of the routes that have a change feed. That too can change without a reload.
    feeds: frozenset[str] = frozenset()
    # By object number, the name under which the config finds each table's settings. A rename does not change it.
    first_names: dict[int, TableName] = Field(default_factory=dict)
    renamed: frozenset[int] = frozenset()
    # The routes that renamed tables had under former names, and that the config no longer has. Their copies may remain.
    former_routes: tuple[Route, ...] = ()
    # By route id, the object number of its source, or None if Oracle shows no table of that name.
    object_ids: dict[str, int | None] = Field(default_factory=dict)
    # By route id, the statement that took each source away, for display.
    gone: dict[str, str] = Field(default_factory=dict)
    # The PDB or database that the tables are in, which a command may name too.
    container: str | None = None
    # Why each table or entry that has no route is left out, by its name.
    refused: dict[str, str] = Field(default_factory=dict)

    @property
    def shown(self) -> object:
        """The fields from which Dagster's definitions are built."""
        columns_in_order = {id: list(it.items()) for id, it in self.columns.items()}
        return self.routes, self.polled, self.priorities, columns_in_order, self.gone


class LoadPlan(Frozen):
    """One load of one table. Written under the table's plan lock. DDL changes its target, and a reload replaces it."""

    load_id: str
    target: Target
    database: DatabaseIdentity
    start: Position
    start_time: datetime = datetime.fromtimestamp(0, UTC)
    # The ROWIDs between the pieces, or None if the table takes changes only.
    cuts: tuple[str, ...] | None
    estimated_rows: int
    # The table's layout was read at or before this SCN, when its LAST_DDL_TIME was `last_ddl`.
    described_scn: int = 0
    last_ddl: str = ""
    # The object numbers of the indexes that then kept the key unique, if no constraint did.
    key_indexes: tuple[int, ...] = ()
    # The DDL up to this SCN has been applied.
    ddl_scn: int = 0
    # Some rows were looked up as of this SCN, which was later than the cursor's position at the time.
    ahead_scn: int = 0
    # For a table without pieces: whether it was filled from an earlier table that had all rows, and what DDL has
    # renamed that table's columns to.
    is_seeded: bool = False
    old_names: dict[str, str] = Field(default_factory=dict)
    # The unrepaired gap that it inherits from that table.
    gap: Gap | None = None
    # Set if it was imported from files of no known SCN.
    has_unknown_start: bool = False
    # Set once `on_ddl` has ignored a change of columns, and once it has ignored a removal of rows.
    keeps_columns: bool = False
    has_extra_rows: bool = False
    # Whether readers could query an earlier table when it began.
    replaces_a_table: bool = False
    # If its stage was copied from a table that took changes, that table had none from beyond this SCN.
    copied_scn: int = 0
    # Set if its one piece is copied from the table that it replaces, and not read from Oracle.
    copies_outgoing: bool = False
    # If it continues a load whose stage had to be copied for a wider key, the id with which that load began.
    first_load_id: str | None = None

    @property
    def pieces(self) -> int:
        return 0 if self.cuts is None else len(self.cuts) + 1

    @property
    def has_all_rows(self) -> bool:
        return self.pieces > 0 or self.is_seeded

    @property
    def can_be_rearranged(self) -> bool:
        """Tell whether its table has the rows and columns that a load from Oracle would give."""
        return self.has_all_rows and not (self.keeps_columns or self.has_extra_rows)

    def continues(self, earlier: "LoadPlan") -> bool:
        """Tell whether the two are one load, whose columns may have been widened in between."""
        return (self.first_load_id or self.load_id) == (earlier.first_load_id or earlier.load_id)

    def is_countable(self, config: Config) -> bool:
        """Tell whether the copy is meant to have all of Oracle's rows."""
        # Imported here, so that `status` starts without Arrow and the drivers.
        from redoline.destinations.clickhouse.engines import ENGINES

        route, skips = self.target.route, config.capture.skip_users or config.capture.marker_table
        return self.has_all_rows and not (skips or self.has_extra_rows) and ENGINES[route.engine].is_countable(route)

    def pieces_of(self, chunk: int) -> range:
        return range(-(-self.pieces * chunk // CHUNKS), -(-self.pieces * (chunk + 1) // CHUNKS))

    def first_schema_history(self) -> "SchemaHistory":
        table = self.target.in_oracle
        return SchemaHistory(load_id=self.load_id, name=table.name, last_ddl=self.last_ddl, segments=table.segments)

    def cursor_from(self, stored: "TableCursor | None") -> "TableCursor":
        """Return the stored cursor if it is this load's, and otherwise the one that the load starts with."""
        if stored and stored.load_id == self.load_id:
            return stored
        if stored and stored.outgoing and stored.outgoing.cursor.load_id == self.load_id:  # its rebuild was given up
            return stored.outgoing.cursor
        # A write without redo counts if it is later, or if its transaction may still have been open.
        unlogged_scn = min([self.start.read_after, *(scn - 1 for scn in self.start.open.values())])
        return TableCursor(
            load_id=self.load_id,
            position=self.start,
            unlogged_scn=unlogged_scn,
            has_unknown_start=self.has_unknown_start,
            state=Loading(gap=self.gap),
            outgoing=(Outgoing(cursor=stored) if stored.is_live else stored.outgoing) if stored else None,
        )


class DdlStep(Frozen):
    """One statement, and what it does to the table."""

    scn: int
    time: datetime
    sql: str
    after: Table
    renames: dict[str, str] = Field(default_factory=dict)
    # What the existing rows have in added columns.
    defaults: dict[str, str] = Field(default_factory=dict)
    effect: Literal["alter", "truncate", "mend", "leave", "reload"] = "alter"
    # The partition that has new rows, the table's new name, or why it must be reloaded.
    detail: str | None = None


class SchemaHistory(Frozen):
    """A load's DDL from its cursor up to `scn`, checked against the catalog. Written under the writer's lock."""

    load_id: str
    scn: int = 0
    steps: tuple[DdlStep, ...] = ()
    # The table as the catalog showed it at that check. A dropped table has no name.
    name: TableName | None = None
    last_ddl: str = ""
    segments: tuple[int, ...] = ()
    # The object numbers of its partitions, including those that have been dropped.
    partition_ids: tuple[int, ...] = ()
    # The key's indexes as first seen, if the load's plan has no `key_indexes`.
    key_indexes: tuple[int, ...] = ()
    # A digest of a layout that no known DDL explains, and the SCN at which it was seen. It is stored because the
    # redo of that DDL may become readable only after this writer has exited.
    unexplained: tuple[str, int] | None = None

    def steps_after(self, scn: int) -> list[DdlStep]:
        return [it for it in self.steps if it.scn > scn]


class ChunkProgress(Frozen):
    """How much of one chunk of a load is in the stage. Written under the chunk's lock."""

    load_id: str
    pieces: int = 0
    rows: int = 0
    # No row of the chunk was read later than this SCN.
    scn: int = 0


# clone: make a frozen copy of the table, to be compared with Oracle.
# mend: replace the rows of the keys that a comparison has found to differ.
# rejoin: move the table past the changes that it has lost, which opens a gap.
# close gap: note that a repair has made up for those changes.
# widen: rebuild the table for a key that a comparison has found in Oracle, and that its type cannot hold.
CommandKind = Literal["clone", "mend", "rejoin", "close gap", "widen"]


class Command(Frozen):
    """The one request that a table has open with the writer. Written under the table's check lock."""

    token: str
    load_id: str
    kind: CommandKind
    # For `close gap`, the SCN at which the repair began.
    scn: int = 0
    # For a `mend` that no person has asked for, its cause. The repair then counts as the table healing itself.
    heal: str = ""
    # For `widen`, by ClickHouse's names for the columns.
    types: dict[str, str] = Field(default_factory=dict)


class Answer(Frozen):
    """The writer's reply to the command with this token."""

    token: str
    # The table's position at the time.
    position: Position
    chain: Chain | None = None
    refusal: Problem | None = None


class Hold(Frozen):
    """An operator's `pause`, `quiesce` or `resume` of one table."""

    # The table stops once it has reached this SCN: at once if that is 0, and never if it is None.
    scn: int | None
    token: str

    def stops(self, cursor: "TableCursor") -> bool:
        return self.scn is not None and cursor.position.scn >= self.scn


class Holds(Frozen):
    """The holds of all tables, by route id. Written under the lock `holds`."""

    tables: dict[str, Hold] = Field(default_factory=dict)


class Goal(Frozen):
    """An SCN that a command is waiting for, so that the writer must mine even if nothing has changed."""

    scn: int = 0


class ReadRate(Frozen):
    """The earliest time at which the rate limit allows the next read. Written under the lock `reads`."""

    paid_at: float = 0
    noted_at: float = 0


class Counts(Frozen):
    """The latest comparison of row counts. Written under the table's check lock."""

    load_id: str
    scn: int
    oracle: int | None = None
    clickhouse: int | None = None
    # Says that the counts differ, or why they could not be taken.
    problem: str | None = None
    # What the engine's own checks found, by check, or None if they could not be run.
    faults: dict[str, str] | None = Field(default_factory=dict)

    @property
    def any_problem(self) -> str | None:
        return self.problem or next(iter((self.faults or {}).values()), None)


Depth = Literal["sums", "checksums", "repair"]


class Verification(Frozen):
    """The latest pass over a table at one depth, slice by slice. Written under the table's verify lock."""

    load_id: str
    depth: Depth
    began_at: datetime
    # Each slice was compared at an SCN between these.
    first_scn: int = 0
    last_scn: int = 0
    slices: int = 0
    # Where the next slice begins, or None after the last.
    next_key: Cut | None = ()
    rows_per_slice: int
    # The differences that the pass has found. If it is a repair, it has also removed them.
    found: Found = Found()
    # Why the pass did not reach the table's end.
    stopped: str | None = None

    @property
    def differs(self) -> bool:
        return self.depth != "repair" and bool(self.found.differences)

    def problem(self, route: Route) -> str | None:
        """Return None only if the whole table has been found equal."""
        problems = []
        if self.differs:
            problems.append(f"{route} differs from {route.source}: {self.found.differences}.\nRun `redoline repair`.")
        if self.next_key is not None:
            problems.append(self.stopped or f"{route.source} is not yet verified to its end.")
        return "\n".join(problems) or None


class RepairStarts(Frozen):
    """When the table's recent repairs began. Written under the table's verify lock."""

    times: tuple[datetime, ...] = ()

    def in_the_last_hour(self) -> tuple[datetime, ...]:
        now = datetime.now(UTC)
        return tuple(it for it in self.times if now - timedelta(hours=1) < it <= now)


class RollingProgress(Frozen):
    """How far the rolling comparison has got with one load."""

    load_id: str
    # The cursor's count of changes when the recent keys were last compared.
    changes: int = 0
    # Where the next slice begins: a key or, if the table is walked by those, a ROWID.
    next_key: Cut = ()
    # The table with the lowest number has the next turn.
    recent_turn: int = 0
    walk_turn: int = 0


class Rolling(Frozen):
    """The latest round of the rolling comparison. Written under the lock `rolling`, once the clock has been started."""

    ended_at: datetime | None = None
    seconds: float = 0
    # By route id.
    tables: dict[str, RollingProgress] = Field(default_factory=dict)


class Poll(Frozen):
    """Where a polled table stands. Written under the table's plan lock."""

    tried_at: datetime
    problem: str | None = None
    # The rest is of the last poll that got to its end, if any has.
    load_id: str | None = None
    target: Target | None = None
    # Stands in for a commit SCN. It rises with each write.
    number: int = 0
    # The highest value of the cursor that has been read.
    watermark: str | None = None
    fresh_as_of: datetime | None = None
    rows: int = 0
    # What Oracle had then, if they were counted.
    rows_in_oracle: int | None = None
    totals: Tally = Tally()

    def miscount(self, route: Route) -> str | None:
        if self.rows_in_oracle in (None, self.rows):
            return None
        counts = f"Oracle had {self.rows_in_oracle:,} rows at the poll and {route} has {self.rows:,}"
        return f"{route.source}: {counts}.\nRun `redoline reload` for this table."


class Based(Frozen):
    """Records that this chain of the archive has its base snapshot. Written under the table's archive lock."""

    chain_id: str


class Erasure(Frozen):
    """Deleted rows have been erased from this load's table. Written under the table's plan lock."""

    load_id: str


class LoadFailure(Frozen):
    """Why the latest attempt to load a table failed, if it did. Whoever tries last wins."""

    problem: str | None


class HomeId(Frozen):
    """The id by which the pipeline's tables name their owner. Written once, under the lock `home`."""

    id: str = ""


class IdentityObservation(Frozen):
    """Where LogMiner was seen to show a change to a table with an identity column. Whoever sees one last wins."""

    seen_on: str = ""


class Outgoing(Frozen):
    """The earlier load whose table readers see until a reload is swapped in."""

    cursor: "TableCursor"
    # Set once the writer has taken it up.
    plan: LoadPlan | None = None
    schema_history: SchemaHistory | None = None


class Replaced(Frozen):
    """The outgoing load, unless the settings have changed since. Written under the table's plan lock."""

    plan: LoadPlan | None


class TableCursor(BaseModel):
    """One load's checkpoint. Only the runtime changes one, on its own copy, and `state` only through `transition`."""

    load_id: str
    position: Position
    state: TableState = Loading()
    outgoing: Outgoing | None = None
    chain: Chain | None = None
    # Set while it has been imported from files of no known SCN, and not yet been paused for that.
    has_unknown_start: bool = False
    # Set once its redo has lacked a column.
    lacks_columns: bool = False
    # Ranges (after, until] of commit SCNs whose rows are selected again from Oracle, as a change was unreadable.
    reselected: tuple[tuple[int, int], ...] = ()
    # Why it last had to heal itself, and how it did.
    last_heal: str | None = None
    # For a table whose changes are enriched: a digest of the target's parts when this cursor was saved, and the SCN
    # up to which some of its rows may be ahead of the cursor.
    fingerprint: str | None = None
    ahead_scn: int = 0
    # The fingerprint of the target and its change feed when they were last in step. None if they must be compared.
    feed: str | None = None
    changes: int = 0
    totals: Tally = Tally()
    last_flush: FlushReport | None = None
    # What the writer last saw of the ClickHouse table.
    uuid: str | None = None
    has_rows: bool = False
    altered_scn: int = 0
    # By table name. Work that may rightly remove parts empties this.
    blocks: dict[str, WrittenBlocks] = Field(default_factory=dict)
    # The table holds all that Oracle had committed by this time.
    fresh_as_of: datetime | None = None
    answer: Answer | None = None
    # Oracle's writes without redo have been looked into up to this SCN.
    unlogged_scn: int
    # One of those writes may have gone to this table, which a count at or after this SCN will show.
    count_due_scn: int | None = None
    # Set if the count is due instead because the target has become empty, which deletes can rightly cause.
    was_emptied: bool = False

    @property
    def is_live(self) -> bool:
        """Tell whether the load has been swapped in. Until then its stage stands in for the table."""
        return not isinstance(active_part(self.state), Loading | CatchingUp)

    @property
    def pause(self) -> PauseReason | None:
        return self.state.reason if isinstance(self.state, Paused) else None

    @property
    def paused(self) -> str | None:
        """The cause and the remedy of its pause, as users are shown them."""
        return str(self.pause.error) if self.pause else None

    @property
    def loss(self) -> Loss | None:
        return self.pause.loss if self.pause else None

    @property
    def wants_reload(self) -> bool:
        return self.pause is not None and self.pause.starts_reload

    @property
    def gone(self) -> str | None:
        """The statement that took its source away."""
        return self.state.statement if isinstance(self.state, Dropped) else None

    @property
    def cannot_go_on(self) -> bool:
        """Tell whether following the redo from its position would not make the table right."""
        is_short = isinstance(self.state, Dropped) and self.state.lacks_changes
        return is_short or (self.pause is not None and (self.pause.is_permanent or self.pause.is_stuck))

    @property
    def gap(self) -> Gap | None:
        return active_part(self.state).gap

    @property
    def slowed(self) -> str | None:
        return active_part(self.state).slowed

    @property
    def is_flowing(self) -> bool:
        return self.is_live and not self.pause and not self.gone

    @property
    def awaits_repair(self) -> bool:
        """Tell whether it follows the redo again, but may still lack earlier changes."""
        return self.gap is not None and self.gap.due_scn is not None

    @property
    def shown(self) -> "TableCursor":
        """The cursor of the table that readers see, if they see one."""
        return self.outgoing.cursor if self.outgoing and not self.is_live else self

    @property
    def complete_as_of(self) -> datetime | None:
        """The time up to which the table has every change. It stands still while a repair is due."""
        return (self.awaits_repair and self.gap and self.gap.complete_as_of) or self.fresh_as_of

    def gap_until(self, scn: int) -> Gap:
        """Return its gap, changed so that only a repair that begins at this SCN or later closes it."""
        gap = self.gap or Gap(floor_scn=0, open_before_floor=frozenset(), due_scn=None)
        return gap.but(due_scn=max(scn, gap.due_scn or 0), complete_as_of=self.complete_as_of)

    def answers(self, request: Command) -> bool:
        """Tell whether the command is answered, or has been made void by a reload."""
        return self.load_id != request.load_id or (self.answer is not None and self.answer.token == request.token)


class Cursors(Frozen):
    """The cursors of all tables, by route id, as one step has saved them. Written under the writer's lock."""

    tables: dict[str, TableCursor]
    # When the writer began the step that saved them, and the routes that its config had then.
    stepped_at: float = 0
    routes: tuple[str, ...] = ()
    # Whether any job was running then, and the routes that had changes on their way to ClickHouse.
    has_jobs: bool = False
    writing: tuple[str, ...] = ()
    recent_commits: RecentCommits = RecentCommits()
