"""Decides which tables need a load, and begins one: its start in the redo, its pieces and its stage."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from redoline.core.config.sections import StartConfig
from redoline.core.errors import RedoGapError, TableError
from redoline.core.position import DatabaseIdentity, Position
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.clickhouse.alteration import Alteration
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.journal import Journal
from redoline.destinations.clickhouse.new_load import create_load
from redoline.destinations.clickhouse.parts import lacks_recorded_blocks
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.former_names import keep_previous_layout, previous_layout_of
from redoline.discovery.manifest import require_current
from redoline.discovery.targets import target_of
from redoline.enrichment.lookup import not_a_key
from redoline.enrichment.projection import Projection
from redoline.operations.loading.type_choice import with_chosen_types
from redoline.operations.preflight import require_no_blockers
from redoline.pipeline import Pipeline
from redoline.runtime.schema.apply import seeded_plan
from redoline.sources.oracle import catalog, rows
from redoline.sources.oracle.database import starting_position
from redoline.sources.oracle.logminer.start import find_past_start, require_no_ddl_since
from redoline.sources.oracle.logs import logs_between
from redoline.sources.oracle.preflight import Preflight
from redoline.sources.oracle.session import Session
from redoline.state.due_loads import not_loaded, predecessors
from redoline.state.records import CHUNKS, LoadPlan, TableCursor
from redoline.state.store import State
from redoline.table_errors import as_table_error

# A guess at a long column's usual size, for tables without statistics.
_USUAL_BYTES = 200


def plan_load(pipeline: Pipeline, route: Route, *, afresh: bool = False) -> LoadPlan:
    """Return the table's load, and begin one if there is none, or DDL has made one necessary, or `afresh` is set."""
    with pipeline.locks.hold(f"plan-{route.id}"):
        pipeline.retrying()(require_current, pipeline, route)
        plan, before = pipeline.state.plans([route]).get(route.id), predecessors(pipeline.state).get(route.id)
        new_plan = partial(_new_plan, pipeline, route, may_narrow=afresh)
        afresh = afresh or bool(plan and pipeline.retrying()(_is_outdated, pipeline, plan))
        if before and before[1].gone and not afresh:
            with remembering_failure(pipeline.state, route):
                plan = _replace(pipeline.state, plan, pipeline.retrying()(_adopted, pipeline, route, *before))
        elif afresh or plan is None:
            with remembering_failure(pipeline.state, route):
                plan = _replace(pipeline.state, plan, pipeline.retrying()(new_plan, is_reload=afresh))
        elif plan.target.route != route and pipeline.state.loaded_scn(plan) is None:
            raise TableError(
                f"{route.source}: its settings in the config have changed since its load began.",
                remedy="Undo the edit, or run `redoline reload` for this table.",
            )
        # This comes after saving the plan, since after a crash before that the earlier load would need its stage.
        with as_table_error(route):
            pipeline.retrying()(_drop_other_loads, pipeline, plan)
        return plan


def plan_pending_reloads(pipeline: Pipeline) -> None:
    """A table that DDL has paused takes changes again once its reload is planned, which must not wait for a load."""
    state = pipeline.state
    cursors = state.cursors()
    paused = [it for it in state.routes() if (cursor := cursors.get(it.id)) and cursor.is_live and cursor.wants_reload]
    plans, failed = state.plans(paused), state.load_failures(paused)
    for route in not_loaded(state, paused) if paused else ():
        if route.id not in failed and plans[route.id].load_id == cursors[route.id].load_id:
            with suppress(TableError):  # `plan_load` has saved it as that table's failure
                plan_load(pipeline, route)


def _replace(state: State, old: LoadPlan | None, new: LoadPlan) -> LoadPlan:
    if old:
        keep_previous_layout(state, old, new)
        route = new.target.route
        is_live = old.cursor_from(state.cursors().get(route.id)).is_live
        live = old if is_live else state.replaced([route]).get(route.id)
        state.save_replaced(route, live if live and live.target.route == route else None)
    state.save_plan(new)
    if old:
        state.forget_keys(new.target.route)
    return new


def _is_outdated(pipeline: Pipeline, plan: LoadPlan) -> bool:
    state, table = pipeline.state, plan.target.in_oracle
    if plan.cursor_from(state.cursors().get(plan.target.route.id)).wants_reload:
        return True
    if state.loaded_scn(plan) is not None:
        return False
    # The pieces that are left would be read by names that DDL may have given to other columns.
    with pipeline.oracle("load") as session:
        found = catalog.positions_of(session, table.name)
    return bool(found) and any(
        it.name not in found or it.stored_position not in (None, found[it.name]) for it in table.columns
    )


def _drop_other_loads(pipeline: Pipeline, plan: LoadPlan) -> None:
    with pipeline.clickhouse() as client:
        Tables(client, pipeline.owner).drop_other_loads(plan.target.route, *pipeline.state.loads_in_use(plan))


@contextmanager
def remembering_failure(state: State, route: Route) -> Iterator[None]:
    try:
        with as_table_error(route):
            yield
    except TableError as error:
        state.save_load_failure(route, str(error))
        raise
    state.save_load_failure(route, None)


def begin_import(pipeline: Pipeline, route: Route, scn: int | None) -> LoadPlan:
    """Return a load without an id. The caller makes its stage, fills it as of this SCN, and puts it in place."""
    plan = _new_plan(pipeline, route, is_reload=False, imported=StartConfig(scn=scn and scn + 1, load=False))
    return plan.model_copy(update={"is_seeded": True, "has_unknown_start": scn is None})


def put_in_place(pipeline: Pipeline, plan: LoadPlan) -> None:
    """Make this the table's current load. The caller must hold the table's plan lock."""
    route = plan.target.route
    _replace(pipeline.state, pipeline.state.plans([route]).get(route.id), plan)
    pipeline.state.save_load_failure(route, None)
    _drop_other_loads(pipeline, plan)


def _new_plan(
    pipeline: Pipeline, route: Route, *, is_reload: bool, may_narrow: bool = False, imported: StartConfig | None = None
) -> LoadPlan:
    config = pipeline.config.model_copy(update={"start": imported}) if imported else pipeline.config
    with pipeline.oracle("load") as session, pipeline.clickhouse() as client:
        # The position comes first, so that any DDL after the layout is read is in the redo that follows it.
        start_time = datetime.now(UTC)
        database, start = starting_position(session)
        description = catalog.describe(session, route.source)
        preflight, described_scn = Preflight(session, pipeline.state.identity_proof()), session.current_scn()
        require_no_blockers([*preflight.database(), *preflight.table(description)], TableError)
        pipeline.state.save_identity_proof(preflight.identity.seen_on)
        known_start = None if imported else pipeline.past_start
        if not is_reload and (
            past := known_start or find_past_start(session, config, "--scn" if imported else "`start`")
        ):
            past.require_logged(route.source)
            database, start, start_time = past.database, past.position, config.start.time or start_time
            if imported:
                require_no_ddl_since(session, config, past, description)
            else:
                pipeline.past_start = past
        tables = Tables(client, pipeline.owner)
        if last := pipeline.state.plans([route]).get(route.id):
            tables.list_own_elements(last.target, last.load_id)
        former = previous_layout_of(pipeline, session, route, description)
        replaced = former if former and former.target.route.id == route.id else None
        is_config_same = bool(replaced and replaced.target.route == route)
        target = target_of(route, description, former).copied_from(database.source_database)
        old_names = _old_names(pipeline.state, route, replaced.renames(target)) if replaced else {}
        sampler = None if imported else session
        target = with_chosen_types(target, client, sampler, may_narrow=may_narrow, renames=old_names)
        target = tables.settle(target, keeps_premade=is_config_same)
        require_no_blockers(list(preflight.logging(description, target)), TableError)
        if not target.is_key_enforced:
            key = replace(
                Projection(target, client, None).selection,
                columns=tuple(map(target.in_oracle.column, target.source.key)),
            )
            if rows.has_duplicates(session, key):
                raise not_a_key(route.source, "some rows share theirs")
        if is_reload and (earlier := _unbroken_history(pipeline.state, session, target, database, start.scn)):
            start, start_time = earlier
        elif (
            is_reload and ENGINES[route.engine].keeps_history(route) and (was := pipeline.state.cursors().get(route.id))
        ):
            why = "The table was reloaded, and has only the net effect of these changes."
            Journal(client, pipeline.config.name).record(
                route, "gap", (was.position.scn + 1, start.scn), why, is_ok=False
            )

        row_bytes = description.average_row_bytes or sum(min(it.max_bytes, _USUAL_BYTES) for it in description.columns)
        rows_per_piece = max(1, pipeline.config.load.piece_size // row_bytes)
        cuts, estimate = None, 0
        if is_reload or config.start.load:
            cuts, estimate = rows.cut_points(session, route.source, rows_per_piece, CHUNKS)
        elif not imported and tables.has_rows(route):
            raise TableError(
                f"{route.source} has no cursor, and a start without a load would replace {route} with an empty table.",
                remedy="Restore the Dagster home, or run `redoline reload` for this table.",
            )
        table = target.in_oracle
        key_indexes = catalog.key_index_ids(session, table.name, table.key) if table.key_constraints == () else ()
        load_id = "" if imported else create_load(tables, target)
        replaces_a_table = tables.has_rows(route)
    return LoadPlan(
        load_id=load_id,
        target=target,
        database=database,
        start=start,
        start_time=start_time,
        cuts=cuts,
        estimated_rows=estimate,
        old_names=old_names,
        described_scn=described_scn,
        last_ddl=description.extent.last_ddl,
        key_indexes=key_indexes,
        replaces_a_table=replaces_a_table,
    )


def _adopted(pipeline: Pipeline, route: Route, plan: LoadPlan, cursor: TableCursor) -> LoadPlan:
    """Begin a renamed table's load from the rows of its copy under the former name, which has stopped at the rename."""
    old = plan.target
    tables = {
        it: table.model_copy(update={"name": route.source})
        for it in ("source", "unshaped")
        if (table := getattr(old, it))
    }
    target = old.model_copy(update=tables | {"route": route, "former_source": str(old.route.source)})
    with pipeline.clickhouse() as client:
        before, after = (ENGINES[route.engine](client, it) for it in (old, target))
        rows = Readback(before, plan.load_id, before.live, cursor.position.scn)
        plan = plan.model_copy(update={"start_time": cursor.fresh_as_of or plan.start_time, "last_ddl": ""})
        plan = seeded_plan(Tables(client, pipeline.owner), plan, cursor, after, rows, Alteration(before, after, {}, {}))
        # No writer has looked for lost writes since the rename.
        if plan.is_countable(pipeline.config) and lacks_recorded_blocks(client, old.route.database, cursor.blocks):
            return plan.but(gap=cursor.gap_until(cursor.position.scn))
        return plan


def _old_names(state: State, route: Route, renames: dict[str, str]) -> dict[str, str]:
    """If the earlier load was never swapped in, the live table's names are older still."""
    plan = state.plans([route])[route.id]
    earlier = {} if plan.cursor_from(state.cursors().get(route.id)).is_live else plan.old_names
    later = {was: now for was, now in renames.items() if was not in earlier.values()}
    return {was: renames.get(now, now) for was, now in earlier.items()} | later


def _unbroken_history(
    state: State, session: Session, target: Target, database: DatabaseIdentity, now_scn: int
) -> tuple[Position, datetime] | None:
    """Return where a table of history stands, if its reload can begin there and so miss no change."""
    route = target.route
    plan = state.plans([route]).get(route.id)
    if not plan or not all(ENGINES[it.engine].keeps_history(it) for it in (route, plan.target.route)):
        return None
    cursor = plan.cursor_from(state.cursors().get(route.id))
    is_same_table = plan.database == database and target.in_oracle.continues(plan.target.in_oracle)
    if cursor.cannot_go_on or cursor.gap or not is_same_table:
        return None
    # The changes that an unfinished load has taken go with its stage.
    position, time = (cursor.position, cursor.fresh_as_of) if cursor.is_live else (plan.start, None)
    if state.schema_histories([plan])[plan.load_id].steps_after(plan.ddl_scn):
        return None
    try:
        logs_between(
            session, database.incarnation, min([position.read_after, *filter(None, position.open.values())]), now_scn
        )
    except RedoGapError:
        return None
    return (position, time or plan.start_time) if position.scn <= now_scn else None
