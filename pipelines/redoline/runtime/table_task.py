"""One table as the writer sees it: its load, its cursor, and the ClickHouse table that both must agree with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from redoline.core.errors import LoggingGapError, LossError, ReloadNeededError, TableError, UnknownDdlError
from redoline.core.hidden_columns import newly_hidden
from redoline.core.position import Position
from redoline.core.route import OnDdl, Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.catalog import Found
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import stage_table
from redoline.sources.oracle.catalog import Extent, positions_of
from redoline.sources.oracle.database import Head
from redoline.sources.oracle.session import Session
from redoline.state.records import Counts, DdlStep, LoadPlan, SchemaHistory, TableCursor
from redoline.table_errors import table_error


@dataclass
class TableTask:
    route: Route
    plan: LoadPlan
    cursor: TableCursor
    # Where its changes go: the load's stage, until that becomes the live table.
    table: TableRef
    # How far its redo has been mined. The cursor gets there once the changes are written.
    position: Position
    schema_history: SchemaHistory
    # Whether it is paused, or waits for ClickHouse's merges.
    is_stopped: bool = False
    on_ddl: OnDdl = "process"
    # The object number of the table that had its source's name at the last discovery.
    source_id: int | None = None
    # Whether that table has had another name.
    is_source_renamed: bool = False
    # Where an operator has asked it to stop.
    hold_scn: int | None = None
    # During a reload a table has two followers. The outgoing load's names the reload's, which is then replacing it.
    successor: "TableTask | None" = field(default=None, repr=False)
    is_replacing: bool = False

    @classmethod
    def resume(
        cls, route: Route, plan: LoadPlan, stored: TableCursor | None, schema_history: SchemaHistory
    ) -> "TableTask":
        cursor = plan.cursor_from(stored)
        if plan.ahead_scn > cursor.ahead_scn:
            cursor = cursor.model_copy(update={"ahead_scn": plan.ahead_scn})
        return cls(route, plan, cursor, stage_table(plan.target.route, plan.load_id), cursor.position, schema_history)

    @property
    def scn(self) -> int:
        return self.position.scn

    @property
    def has_its_source(self) -> bool:
        return self.source_id == self.plan.target.in_oracle.object_id

    @property
    def possible_tables(self) -> list[TableRef]:
        return [live_table(self.route), stage_table(self.plan.target.route, self.plan.load_id)]

    def update(self, **fields: object) -> None:
        self.cursor = self.cursor.model_copy(update=fields)

    @property
    def needs_enrichment(self) -> bool:
        """Tell whether its changes need more than their redo."""
        # Rows that are ahead are not where the redo says, which a history does not mind.
        is_astray = self.may_be_ahead and not ENGINES[self.plan.target.route.engine].keeps_every_change
        return self.cursor.lacks_columns or self.plan.target.is_looked_up or is_astray or self.is_reselected

    @property
    def is_reselected(self) -> bool:
        """Tell whether its changed rows are looked up for now, because one of the changes could not be read."""
        return any(after <= self.scn < until for after, until in self.cursor.reselected)

    @property
    def reselect_bounds(self) -> list[int]:
        """The SCNs ahead at which its rows begin or cease to be looked up. No window may run past one."""
        return [scn for pair in self.cursor.reselected for scn in pair if scn > self.scn]

    @property
    def has_lookups_to_write(self) -> bool:
        """Tell whether its cursor, which may be behind the mining, has still to pass a range that is looked up."""
        return any(until > self.cursor.position.scn for _, until in self.cursor.reselected)

    @property
    def may_reload(self) -> bool:
        """Tell whether a reload may begin without being asked for."""
        return self.on_ddl != "halt" and self.plan.has_all_rows

    @property
    def steps(self) -> list[DdlStep]:
        """The DDL that is known, and still to be applied."""
        return self.schema_history.steps_after(self.plan.ddl_scn)

    @property
    def must_stop(self) -> bool:
        """Tell whether it has been mined as far as it may be."""
        return any(scn <= self.scn for scn in self.stops)

    @property
    def stops(self) -> list[int]:
        """The SCNs past which it must not be mined for now."""
        return [it.scn for it in self.steps[:1]] + ([] if self.hold_scn is None else [self.hold_scn])

    @property
    def is_held(self) -> bool:
        return self.hold_scn is not None and self.cursor.position.scn >= self.hold_scn

    @property
    def floor_scn(self) -> int:
        return self.cursor.gap.floor_scn if self.cursor.gap else 0

    @property
    def due_step(self) -> DdlStep | None:
        return next((it for it in self.steps[:1] if it.scn <= self.cursor.position.scn), None)

    @property
    def target_today(self) -> Target:
        """The target, with the names by which Oracle now knows its source and its columns."""
        target, name = self.plan.target, self.schema_history.name
        if not self.steps:
            return target
        names = {it: it for it in target.in_oracle.column_names}
        for step in self.steps:
            renamed = {was: step.renames.get(now, now) for was, now in names.items()}
            names = {was: now if now in step.after.column_names else "" for was, now in renamed.items()}
        columns = tuple(it.but(name_today=names[it.name]) for it in target.in_oracle.columns)
        today = target.in_oracle.model_copy(update={"columns": columns, "name": name or target.in_oracle.name})
        return target.model_copy(update={"unshaped": today})

    def require_known_ddl(self, session: Session) -> None:
        """Before rows are read by their columns' names, make sure that those still mean what is thought."""
        steps = self.steps
        if self.schema_history.name is None or any(it.effect == "reload" for it in steps):
            why = f", as {steps[-1].detail}" if steps[-1].effect == "reload" else ""
            raise ReloadNeededError(f"{self.route.source}: its rows cannot be looked up{why}, after: {steps[-1].sql}")
        table = steps[-1].after if steps else self.plan.target.in_oracle
        if not table.is_stored_at(positions_of(session, self.schema_history.name)):
            raise UnknownDdlError(table.name)

    @property
    def may_be_ahead(self) -> bool:
        return self.cursor.position.scn < self.cursor.ahead_scn

    def note_ahead(self, scn: int) -> None:
        self.update(ahead_scn=max(self.cursor.ahead_scn, scn))

    def readback(self, engine: Engine) -> Readback:
        return Readback(engine, self.plan.load_id, self.table, self.cursor.position.scn)

    def verify_source(self, head: Head) -> None:
        """Raise unless the cursor still describes this config and this database."""
        if self.cursor.needs_reload:
            error = TableError.from_text(str(self.cursor.paused))
            raise LossError(self.cursor.loss, error.cause, remedy=error.remedy) if self.cursor.loss else error
        if self.cursor.is_adrift and self.cursor.is_live:
            self.update(is_adrift=False, needs_reload=True)
            raise LossError(
                "rows",
                f"{self.route.source} was imported without --scn, so its copy may lack any change since the export.",
                remedy="To follow Oracle, run `redoline repair`, which makes the copy equal, or import with --scn.",
            )
        target = self.plan.target
        is_renamed = self.has_its_source and self.route.is_like(target.route)
        if target.route != self.route and not is_renamed:
            has_new_name = target.route.source != self.route.source and target.route.engine == self.route.engine
            if self.is_source_renamed and (has_new_name or not self.has_its_source):
                raise ReloadNeededError(f"{self.route.source} has been renamed, and takes other settings along.")
            if shown := ", ".join(newly_hidden(target, self.route)):
                cause = f"a pattern in the config hides {shown}, which its copy shows"
                raise self._needs_reload(cause, "To go on showing a column, give it `mask: none`. Otherwise")
            raise self._needs_reload("its settings in the config have changed since it was loaded", "Undo the edit, or")
        if head.identity != self.plan.database:
            change = f"it was loaded from {self.plan.database}, and `source.dsn` now leads to {head.identity}"
            raise self._needs_reload(change, "Point the config back, or")
        if head.current_scn < self.scn and not head.is_standby:  # which may only lag
            earlier = f"it is at SCN {self.scn}, and Oracle only at {head.current_scn}, so this is an older database"
            raise self._needs_reload(earlier, "Point the config back, or")
        if not head.has_supplemental_logging:
            self.update(needs_reload=True)
            raise table_error(self.route, LoggingGapError(head.current_scn))

    def has_changed(self, extent: Extent | None) -> bool:
        """Some DDL, such as EXCHANGE PARTITION, changes these rows but shows in the redo under another's name."""
        schema_history = self.schema_history
        if extent is None or extent.object_id != self.plan.target.in_oracle.object_id:
            return schema_history.name is not None
        return extent.last_ddl != schema_history.last_ddl or not set(extent.segments).issuperset(
            schema_history.segments
        )

    def verify_target(self, found: Mapping[TableRef, Found], is_erased: Callable[[LoadPlan], bool]) -> None:
        """Find the ClickHouse table that the cursor describes, or raise: a cursor alone proves nothing."""
        # A crash can fall between the swap and the saving of the cursor, so the mark decides where the load is.
        for table in self.possible_tables:
            if (it := found.get(table)) and it.metadata and it.metadata.load_id == self.plan.load_id:
                if it.mismatch:
                    raise it.mismatch
                if it.metadata.ddl_scn > max(self.plan.ddl_scn, self.due_step.scn if self.due_step else 0):
                    raise self._needs_reload(f"{table} has followed DDL that its cursor has not", "To start afresh,")
                is_just_built = table == live_table(self.route) and not self.cursor.is_live
                if not is_just_built and self.cursor.uuid not in (None, it.uuid):
                    continue
                if it.metadata.ddl_scn < self.cursor.altered_scn:
                    raise ReloadNeededError(f"{self.route.source}: ClickHouse has lost the latest ALTER of {table}.")
                if not is_just_built and self.cursor.has_rows and not it.has_rows:
                    target = self.plan.target
                    may_be_right = target.expiry or (self.cursor.is_live and ENGINES[target.route.engine].shrinks)
                    if not may_be_right and not is_erased(self.plan):
                        self.update(needs_reload=True)
                        raise self._lacks_rows(f"{table} was emptied in ClickHouse", "To fill it again,")
                    self.doubt_row_count()
                self.table = table
                self.update(has_rows=it.has_rows and not self.due_step, uuid=it.uuid, altered_scn=it.metadata.ddl_scn)
                return
        missing = f"the table that was loaded as {self.route} is gone from ClickHouse, or was replaced"
        raise self._needs_reload(missing, "Check `target.url`, or")

    def doubt_row_count(self) -> None:
        """All of its earlier rows have gone, which they may have rightly. A count will show."""
        self.update(count_due_scn=self.scn + 1, was_emptied=self.cursor.was_emptied or not self.cursor.count_due_scn)

    def note_unlogged_writes(self, latest_scn: int, latest_in_tablespace: Callable[[], int]) -> None:
        """Oracle records a write without redo only by datafile. If it was one of this table's, ask for a count."""
        position = self.cursor.position
        has_ended = position.scn >= latest_scn and all(began > latest_scn for began in position.open.values())
        if latest_scn > self.cursor.unlogged_scn and has_ended:
            if latest_in_tablespace() > self.cursor.unlogged_scn:
                self.update(count_due_scn=position.scn, was_emptied=False)
            self.update(unlogged_scn=latest_scn)

    def heed_count(self, counts: Counts | None, *, is_countable: bool) -> None:
        if not (due_scn := self.cursor.count_due_scn):
            return
        if not is_countable and self.cursor.was_emptied:
            self.update(count_due_scn=None, was_emptied=False)
            return
        if not is_countable:
            evidence = "no count can show whether it went to this table"
        elif counts is None or counts.oracle is None or counts.load_id != self.plan.load_id or counts.scn < due_scn:
            return
        elif counts.oracle == counts.clickhouse:
            self.update(count_due_scn=None, was_emptied=False)
            return
        else:
            evidence = f"Oracle then had {counts.oracle:,} rows to the copy's {counts.clickhouse:,}"
        self.update(needs_reload=True)
        if self.cursor.was_emptied:
            raise self._lacks_rows(f"{self.table} was emptied in ClickHouse, and {evidence}", "To fill it again,")
        raise self._lacks_rows(
            f"its tablespace took a NOLOGGING load, which leaves no redo, and {evidence}",
            "Run ALTER DATABASE FORCE LOGGING so that it cannot recur, then",
        )

    def _needs_reload(self, cause: str, or_else: str) -> TableError:
        return TableError(f"{self.route.source}: {cause}.", remedy=f"{or_else} run `redoline reload` for this table.")

    def _lacks_rows(self, cause: str, first: str) -> LossError:
        remedy = f"{first} run `redoline reload` for this table, or `redoline repair`."
        return LossError("rows", f"{self.route.source}: {cause}.", remedy=remedy)
