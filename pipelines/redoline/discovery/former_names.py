"""Carries the config's names for renamed columns through a reload, so that a rename never unmasks a column."""

from contextlib import suppress
from dataclasses import dataclass

from redoline.core import ddl
from redoline.core.errors import RedoGapError, TableError
from redoline.core.hidden_columns import hidden_columns
from redoline.core.route import Route
from redoline.core.table import Column, Table
from redoline.core.target import Target
from redoline.pipeline import Pipeline
from redoline.sources.oracle.catalog import Description
from redoline.sources.oracle.database import read_head
from redoline.sources.oracle.logminer.ddl import actions_of
from redoline.sources.oracle.mining import LogMiner
from redoline.sources.oracle.session import Session
from redoline.state.records import LoadPlan
from redoline.state.store import State


@dataclass(frozen=True)
class PreviousLayout:
    """The target that a load replaces, or that the source had before it was renamed."""

    target: Target
    # That target's source columns, keyed by their current names according to the redo, and those dropped since.
    columns: dict[str, Column]
    dropped: tuple[str, ...]
    former_source: str | None

    def applied_to(self, route: Route, table: Table) -> Table:
        if self.target.in_oracle.object_id != table.object_id:
            return table
        shown = {it.name for it in self.target.source.columns if not it.mask}
        hidden = {name: it for name, it in self.columns.items() if it.name not in shown}
        known_as = {name: former for name, it in self.columns.items() if (former := it.known_as or it.name) != name}
        is_unedited = route.is_like(self.target.route)
        if not is_unedited:  # an edited config may use the current names, but hidden columns stay hidden
            known_as = {name: it for name, it in known_as.items() if it not in table.column_names or name in hidden}
        columns = tuple(it.but(known_as=known_as.get(it.name)) for it in table.columns)
        table = table.model_copy(update={"columns": columns, "dropped": self.dropped})
        if is_unedited:
            self._require_no_lost_rename(route, table, hidden)
        return table

    def renames(self, target: Target) -> dict[str, str]:
        """Map the old ClickHouse name of each renamed column to its new one."""
        pairs = ((self.columns[it.name].name, it) for it in target.stored.columns if it.name in self.columns)
        # If the old table has a column with an added column's name, that is the history of a dropped column.
        added = (it.target_name for it in target.stored.columns if it.name not in self.columns)
        return {name: f"{name}_old" for name in added if self.dropped} | {
            self.target.name_of(was): it.target_name
            for was, it in pairs
            if self.target.name_of(was) != it.target_name and was in self.target.stored.column_names
        }

    def _require_no_lost_rename(self, route: Route, table: Table, hidden: dict[str, Column]) -> None:
        """Raise if the columns' stored positions suggest that a hidden one was renamed in redo that is lost."""
        positions = {it.name: it.stored_position or 0 for it in table.columns}
        # A column's position never rises, so a name at a higher position now belongs to another column.
        risen = {name for name, it in self.columns.items() if positions.get(name, 0) > (it.stored_position or 0)}
        for name, position in ((name, it.stored_position or 0) for name, it in hidden.items()):
            below = [it for it in table.column_names if 0 < positions[it] <= position]
            candidates = [it for it in below if it in risen]
            if name in risen:
                candidates += [it for it in below if it not in self.columns or positions[it] == position]
            elif name not in positions:  # a pattern accepts a missing column, so only this check would notice
                decided = {it.casefold() for it in (*hidden_columns(route, table), *route.unmasked)}
                candidates += [it for it in below if it not in self.columns and it.casefold() not in decided]
            if candidates:
                raise TableError(
                    f"{table.name}: {name} is hidden by the config, and may have been renamed to {candidates[-1]}.",
                    remedy=f"Name {candidates[-1]} under `columns`, with a `mask` if it needs one. Then reload.",
                )


def previous_layout_of(pipeline: Pipeline, session: Session, route: Route, today: Description) -> PreviousLayout | None:
    state = pipeline.state
    own = state.plans([route]).get(route.id)
    is_same_table = bool(own and own.target.in_oracle.object_id == today.object_id)
    plan = own if is_same_table else _under_former_name(state, today) or own
    if plan is None:
        return None
    table = plan.target.in_oracle
    columns, dropped = {it.name: it for it in table.columns}, list(table.dropped)
    positions = {it.name: it.stored_position for it in today.columns}
    has_changed = any(positions.get(it.name, 0) != it.stored_position for it in table.columns)
    if table.object_id == today.object_id and has_changed:
        head = read_head(session, archived_only=pipeline.config.capture.archived_only)
        after, mined = _unchanged_until(state, plan), []
        with suppress(RedoGapError):
            if head.identity == plan.database and after < head.written_scn:
                mined = LogMiner(session, head.identity, [], pipeline.config.capture).ddl(after, head.written_scn)
        for action in (it for said in mined if said.object_id == table.object_id for it in actions_of(said.sql)):
            if isinstance(action, ddl.RenameColumn) and action.old in columns:
                columns[action.new] = columns.pop(action.old)
            elif isinstance(action, ddl.DropColumns):
                dropped += [it.known_as or it.name for name in action.names if (it := columns.pop(name, None))]
    # If the last load was never swapped in, the ClickHouse table still has the source name from before that load.
    was = plan.target.route.source
    former_source = plan.target.former_source if was == route.source else str(was)
    return PreviousLayout(plan.target, columns, tuple(dropped), former_source if is_same_table else None)


def _under_former_name(state: State, today: Description) -> LoadPlan | None:
    manifest = state.manifest()
    if not manifest or today.object_id not in manifest.renamed:
        return None
    plans = [it for it in state.plans(manifest.routes).values() if it.target.route.source != today.name]
    plans += filter(None, [state.former_plan(today.object_id)])
    same = (it for it in plans if it.target.in_oracle.object_id == today.object_id)
    return max(same, key=lambda it: _unchanged_until(state, it), default=None)


def keep_previous_layout(state: State, plan: LoadPlan, successor: LoadPlan) -> None:
    """Save the plan if another Oracle table is taking its target, as its own may be loaded again under a new name."""
    if plan.target.in_oracle.object_id != successor.target.in_oracle.object_id:
        state.save_former_plan(plan.model_copy(update={"ddl_scn": _unchanged_until(state, plan)}))


def _unchanged_until(state: State, plan: LoadPlan) -> int:
    # The DDL statement at the cursor's own SCN may not have been applied yet.
    reached = plan.cursor_from(state.cursors().get(plan.target.route.id)).position.scn
    return max(reached - 1, plan.ddl_scn, plan.described_scn)
