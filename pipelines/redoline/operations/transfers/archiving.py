"""Gives each chain of the archive a base, and keeps the archive small.

A base is read from a clone of the copy. So it costs Oracle nothing, and an archive can be begun at any time.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from redoline.core.config.sections import ArchiveConfig
from redoline.core.errors import ConfigError, TableError
from redoline.core.route import Route
from redoline.destinations.archive import upkeep
from redoline.destinations.archive.chain import ArchivedChain, Base, chains_in
from redoline.destinations.archive.store import Folder
from redoline.destinations.clickhouse.readback import Readback
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.command_client import cloned_rows, command_client
from redoline.runtime.waiting import catch_up
from redoline.state.holds import held_tables
from redoline.state.records import Based, TableCursor
from redoline.table_errors import as_table_error


def lacking_a_base(pipeline: Pipeline, routes: Sequence[Route]) -> list[Route]:
    """Return the tables whose archive has no base snapshot yet. This reads only the stored state."""
    if not pipeline.config.archive:
        return []
    state = pipeline.state
    cursors, based, held = state.cursors(), state.based(routes), held_tables(state, routes)

    def lacks_one(route: Route, it: TableCursor) -> bool:
        return (
            it.is_flowing
            and not it.awaits_repair
            and (not it.chain or based.get(route.id) != Based(chain_id=it.chain.id))
        )

    return [it for it in routes if it.id in cursors and it.id not in held and lacks_one(it, cursors[it.id])]


def maintain_archive(
    pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route, *, afresh: bool = False
) -> dict[str, int]:
    """Write a base if one is due, expire and merge files, and return figures of the table's current chain."""
    config, archive = pipeline.config.archive, pipeline.archive
    if not config or not archive:
        raise ConfigError("The config has no `archive`.", remedy="Add `archive: {path: FOLDER}`.")
    table, keep = archive.of_table(route.database, route.name), timedelta(days=config.keep_days)
    with pipeline.locks.hold(f"archive-{route.id}"), as_table_error(route):
        for _ in range(2):  # the writer begins a chain with the first window after the table is healthy
            if lacking_a_base(pipeline, [route]) and not pipeline.state.cursors()[route.id].chain:
                catch_up(pipeline, sinks, [route])
        cursor = pipeline.state.cursors().get(route.id)
        plan = pipeline.state.plans([route]).get(route.id)
        if plan and cursor and plan.cursor_from(cursor).is_live:
            upkeep.remove_revealing(table, plan.target, cursor.chain.id if cursor.chain else None)
        if not cursor or not cursor.chain:
            return {}
        chain_id: str | None = cursor.chain.id
        bases = ArchivedChain(table / cursor.chain.id).bases()
        is_old = (
            bool(bases) and bases[-1].time < datetime.now(UTC) - keep and bases[-1].position.scn < cursor.chain.last_scn
        )
        if (afresh or not bases or is_old) and cursor.is_flowing and not held_tables(pipeline.state, [route]):
            chain_id = pipeline.retrying()(_write_base, pipeline, sinks, route, table, config)
        if not chain_id:
            return {}
        chain = ArchivedChain(table / chain_id)
        if bases := chain.bases():
            pipeline.state.save_based(route, Based(chain_id=chain_id))
        upkeep.expire(table, chain_id, keep)
        upkeep.merge_small_files(chain, config.file_size, pipeline.config.capture.spill_directory)
        spans = chain.spans()
        return {"bases": len(bases), "change_files": len(spans), "change_bytes": sum(it.size for it in spans)}


def keep_only_present_rows(pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route) -> None:
    """Write a new base, and remove all that the archive has of the table from before it."""
    config, archive = pipeline.config.archive, pipeline.archive
    if not config or not archive:
        return
    table = archive.of_table(route.database, route.name)
    with pipeline.locks.hold(f"archive-{route.id}"):
        # What appears after this listing is the writer's, and later than the erasure.
        earlier = [(it, list((it.folder / "changes").list())) for it in chains_in(table)]
        current = None
        if route.mode == "cdc" and earlier:
            catch_up(pipeline, sinks, [route])  # a table that has no chain gets one with its next window
            if not (current := pipeline.retrying()(_write_base, pipeline, sinks, route, table, config)):
                raise TableError(f"{route.source}: the archive could not be given a new base.", remedy="Run again.")
        for chain, names in earlier:
            if chain.id != current or not (bases := chain.bases()):
                upkeep.remove_chain(table, chain)
                continue
            upkeep.remove_bases(chain, but=bases[-1])
            later = {it.name for it in chain.spans() if it.last_scn > bases[-1].position.scn}
            for name in (set(names) - later).intersection((chain.folder / "changes").list()):
                (chain.folder / "changes").remove(name)


def _write_base(
    pipeline: Pipeline, sinks: Mapping[str, Sink], route: Route, table: Folder, config: ArchiveConfig
) -> str | None:
    with command_client(pipeline, sinks, [route]) as writer:
        plan, scn = writer.have(route, "clone")
        answer, engine = pipeline.state.cursors()[route.id].answer, sinks[route.engine].engine_for(plan.target)
        chain = answer.chain if answer and answer.chain and answer.chain.ddl_scn == plan.ddl_scn else None
        if answer and chain:
            base = Base(
                position=answer.position,
                time=datetime.now(UTC),
                target=plan.target,
                database=plan.database,
                is_whole=plan.has_all_rows and not plan.has_extra_rows,
                ddl_scn=plan.ddl_scn,
                files=0,
                key_indexes=plan.key_indexes or pipeline.state.schema_histories([plan])[plan.load_id].key_indexes,
            )
            source = f"({engine.source_rows(cloned_rows(engine), '1')})"
            rows = Readback(engine, plan.load_id, engine.live, scn).read(source, plan.target.stored.column_names)
            ArchivedChain(table / chain.id).write_base(
                base, rows, config.file_size, pipeline.config.capture.spill_directory
            )
        writer.tidy(route)
    return chain.id if chain else None
