"""Builds a table from the archive alone. It follows the redo from the archive's end, once Oracle can be reached."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from redoline.core.background import gathered
from redoline.core.errors import TableError
from redoline.core.names import TableName
from redoline.core.retry import polling
from redoline.core.route import Route
from redoline.core.target import Target
from redoline.destinations.archive import parquet
from redoline.destinations.archive.chain import ArchivedChain, Base, ResumePoint, Span, chains_in, new_chain_id
from redoline.destinations.archive.store import Folder
from redoline.destinations.archive.upkeep import remove_revealing, reveals
from redoline.destinations.clickhouse.delivery import Delivery
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.readback import Readback
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.discovery.manifest import remember, require_among
from redoline.discovery.matching import routes_of
from redoline.discovery.targets import shaped_target, typed_like
from redoline.enrichment.redactor import redactor_of
from redoline.operations.loading.planning import put_in_place
from redoline.operations.loading.staging import new_stage, write_rows
from redoline.operations.loading.type_choice import with_chosen_types, with_widening
from redoline.pipeline import Pipeline, Sink
from redoline.state.holds import require_not_held
from redoline.state.locks import WRITER_LOCK
from redoline.state.records import LoadPlan, TableCursor
from redoline.table_errors import as_table_error


@dataclass(frozen=True)
class Archived:
    """The latest chain of one target that has a base."""

    chain: ArchivedChain
    bases: list[Base]

    @property
    def route(self) -> Route:
        return self.bases[-1].target.route


class Rebuilt(NamedTuple):
    """The position in the archive that a rebuilt table has reached."""

    end: ResumePoint
    # The table's SCN before the rebuild, if that was later than the archive's end.
    earlier_scn: int | None


def archived_routes(pipeline: Pipeline, archive: Folder) -> dict[Route, list[Archived]]:
    """Return the config's known routes, each with the archive's copies of its source: its own, then the latest."""
    copies = []
    for name in (name for name, it in archive.list().items() if not it.is_file):
        chains = [Archived(it, bases) for it in chains_in(archive / name) if (bases := it.bases())]
        copies += sorted(chains, key=lambda it: it.bases[-1].time)[-1:]
    copies.sort(key=lambda it: it.bases[-1].time, reverse=True)
    return {
        route: sorted((it for it in copies if it.route.source == route.source), key=lambda it: it.route.id != route.id)
        for route in _routes(pipeline, {it.route.source for it in copies})
    }


def _routes(pipeline: Pipeline, archived: set[TableName]) -> list[Route]:
    """A renamed table that the config knows only by its former name goes by the route that it was last given."""
    manifest, known = pipeline.state.manifest(), pipeline.state.routes()
    gone, routes = pipeline.state.gone(known), []
    renamed = [it for it in known if manifest and manifest.object_ids.get(it.id) in manifest.renamed]
    for source in sorted(archived | {it.source for it in known if it.id not in gone}):
        routes += routes_of(pipeline.config, source) or [it for it in renamed if it.source == source]
    # Its target may have gone with it, and must not be rebuilt as it was under the former name.
    return [it for it in routes if all(it.id != other.id or it.source == other.source for other in renamed)]


def rebuild(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route, copies: list[Archived]) -> Rebuilt:
    state, tables = pipeline.state, Tables(pipeline.clickhouse(), pipeline.owner)
    require_not_held(state, route)
    archived, target = _choose(route, copies)
    target = target.copied_from(archived.bases[-1].database.source_database)
    # Upkeep would remove files that are about to be read.
    with (
        pipeline.locks.hold(f"archive-{archived.route.id}"),
        pipeline.locks.hold(f"plan-{route.id}"),
        as_table_error(route),
    ):
        target = tables.settle(with_chosen_types(target, pipeline.clickhouse(), None, may_narrow=True))
        keeps_history, cursors = ENGINES[route.engine].keeps_history(route), state.cursors()
        base = (archived.chain.bases() or archived.bases)[0 if keeps_history else -1]
        spans = archived.chain.spans_after(base.position.scn)
        end = _end(
            archived.chain, archived.chain.resume_point(spans[-1]) if spans else base, cursors.get(archived.route.id)
        )

        def fill(target: Target) -> tuple[Engine, str, Folder | None]:
            with new_stage(engine := sinks[route.engine].engine_for(target), pipeline.owner) as load_id:
                _replay(engine, load_id, archived.chain, base, spans)
                pipeline.refresh_config()
                require_among(route, _routes(pipeline, {route.source}))
                return engine, load_id, _archive_afresh(pipeline, engine, load_id, archived, base, end)

        engine, load_id, own = with_widening(target, fill)
        plan = LoadPlan(
            load_id=load_id,
            target=engine.target,
            database=base.database,
            start=end.position,
            start_time=end.time,
            cuts=None,
            estimated_rows=0,
            key_indexes=base.key_indexes,
            ddl_scn=base.ddl_scn,
            is_seeded=base.is_whole,
        )
        remember(pipeline, {route: engine.current_columns()})
        put_in_place(pipeline, plan)
    _publish(pipeline, tables, plan, base)
    if own:
        with pipeline.locks.hold(f"archive-{route.id}"):
            remove_revealing(own, plan.target, None)
    earlier_scn = cursors[route.id].position.scn if route.id in cursors else 0
    return Rebuilt(end, earlier_scn if earlier_scn > end.position.scn else None)


def _choose(route: Route, copies: list[Archived]) -> tuple[Archived, Target]:
    for archived in copies:
        if target := _target(route, archived.bases[-1].target):
            return archived, target
    if not copies:
        raise TableError(
            f"{route.source}: the archive has no base of it.", remedy="Run `redoline archive`, or `redoline reload`."
        )
    raise TableError(
        f"{route.source}: the archive was written with another key, filter, mask, type or `ttl`, or fewer columns.",
        remedy="Change only the engine and the layout, or run `redoline reload`.",
    )


def _end(chain: ArchivedChain, last: ResumePoint, cursor: TableCursor | None) -> ResumePoint:
    """Return the chain's end. Only the table's cursor shows a missing last file, or a later time without changes."""
    if not cursor or not cursor.chain or cursor.chain.id != chain.id:
        return last
    if cursor.chain.last_scn > last.position.scn:
        raise chain.lacks(last.position.scn + 1, cursor.chain.last_scn)
    # A cursor that has just been moved past lost redo still has its chain.
    if cursor.position.scn <= last.position.scn or cursor.awaits_repair:
        return last
    return ResumePoint(position=cursor.position, time=cursor.fresh_as_of or last.time)


def _target(route: Route, archived: Target) -> Target | None:
    """Return the route's target, if the archive has its values."""
    is_hashed = any(it.mask == "hash" for it in archived.stored.columns)
    same = ("key", "filter", *(["hash_fingerprint"] * is_hashed), *(["ttl"] if archived.expiry else []))
    if any(getattr(route, it) != getattr(archived.route, it) for it in same):
        return None
    target = shaped_target(route, archived.in_oracle, tuple(it.name for it in archived.identity))
    target = typed_like(target, archived, {})
    have = [it.but(renamed=None) for it in archived.stored.columns]
    if target.sets_aside != archived.sets_aside or any(
        it.but(renamed=None) not in have for it in target.stored.columns
    ):
        return None
    return target.model_copy(update={it: getattr(archived, it) for it in ("is_key_enforced", "former_source")})


def _replay(engine: Engine, load_id: str, chain: ArchivedChain, base: Base, spans: list[Span]) -> None:
    table, stage = engine.target.stored, stage_table(engine.target.route, load_id)
    write_rows(engine, load_id, (it.select(table.column_names) for it in chain.rows(base)))
    rows = chain.changes(spans, base.position.scn, parquet.change_schema(base.target.stored))
    delivery = Delivery(engine, load_id, stage)
    for batches in gathered((it for some in rows for it in parquet.as_changes(table, some)), lambda it: it.size):
        delivery.write(batches)
    delivery.commit()
    engine.retire_outdated_rows(stage)


def _archive_afresh(
    pipeline: Pipeline, engine: Engine, load_id: str, archived: Archived, base: Base, end: ResumePoint
) -> Folder | None:
    """If the table's own chain has what the config now hides, write one to take its place, and return their folder."""
    target, config = engine.target, pipeline.config
    table = pipeline.archive and pipeline.archive.of_table(target.route.database, target.route.name)
    if not table or not config.archive or archived.chain not in chains_in(table) or not reveals(base.target, target):
        return None
    stage = Readback(engine, load_id, stage_table(target.route, load_id), end.position.scn)
    ArchivedChain(table / new_chain_id(end.position.scn)).write_base(
        base.model_copy(update={"target": target, "position": end.position, "time": end.time}),
        stage.read(f"({stage.query()})", target.stored.column_names),
        config.archive.file_size,
        config.capture.spill_directory,
    )
    return table


def _publish(pipeline: Pipeline, tables: Tables, plan: LoadPlan, base: Base) -> None:
    """Swap the stage in. A running writer does this itself, but no writer can run without Oracle."""
    route = plan.target.route
    for _ in polling(lambda: f"the running writer{pipeline.locks.held_by([WRITER_LOCK])}"):
        if (cursor := plan.cursor_from(pipeline.state.cursors().get(route.id))).is_live:
            return
        with pipeline.locks.attempt(WRITER_LOCK) as is_writer, as_table_error(route):
            if is_writer:
                redactor = redactor_of(plan.target, pipeline.config.hash_secret)
                tables.build(plan.target, plan.load_id, base.position.scn, base.time, redactor)
                tables.publish(plan.target, plan.load_id, was_live=bool(cursor.outgoing))
                return
        if cursor.paused or cursor.gone or pipeline.state.plans([route])[route.id].load_id != plan.load_id:
            why = cursor.paused or cursor.gone or "Another load has replaced it."
            raise TableError(
                f"{route.source}: the running writer does not swap the rebuilt table in. {why}",
                remedy="Stop `redoline up`, and rebuild again.",
            )
        pipeline.locks.end_stalled_writer()
