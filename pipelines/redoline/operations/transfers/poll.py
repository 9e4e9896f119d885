"""Copies what has no redo to follow: by reading it again whole, or only the rows that have changed.

A poll reads in one read-only transaction, and trusts nothing but what it finds on both sides. So the next poll makes up
for an interrupted one, and no late commit or delete is lost between two polls.
"""

import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from redoline.core.clock import seconds_since
from redoline.core.errors import RedolineError, TableError
from redoline.core.hashing import require_same_secret
from redoline.core.number_types import NarrowTypeError, widened
from redoline.core.route import Route
from redoline.core.tally import Tally
from redoline.core.target import Target
from redoline.destinations.archive.upkeep import remove_revealing
from redoline.destinations.clickhouse.change_feed import ChangeFeed, drop_feed, feed_tables, feed_view
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import Tables
from redoline.destinations.clickhouse.widening import require_our_definition, widen_in_place
from redoline.discovery.manifest import require_current
from redoline.discovery.targets import polled_target, typed_like
from redoline.enrichment.lookup import not_a_key
from redoline.enrichment.projection import Projection
from redoline.enrichment.redactor import redactor_of
from redoline.operations.former_copies import renamed_object
from redoline.operations.loading.staging import keys_in_stage, new_stage, write_rows
from redoline.operations.loading.type_choice import with_chosen_types, with_widening
from redoline.operations.rate_limit import await_heavy_hours, rate_limited
from redoline.operations.transfers.polled_changes import PolledChanges
from redoline.pipeline import Pipeline, Sink, log
from redoline.sources.oracle import cursors
from redoline.sources.oracle.rows import has_duplicates
from redoline.sources.oracle.selection import select
from redoline.sources.oracle.session import Session
from redoline.state.holds import held_tables, require_not_held
from redoline.state.records import Poll, Polled
from redoline.table_errors import as_table_error


def is_refreshed_whole(route: Route) -> bool:
    """A table of history is never refreshed whole, since it would gain all the rows again each time."""
    return not route.cursor and not ENGINES[route.engine].keeps_history(route)


def needs_reload(route: Route, last: Poll) -> bool:
    """An edit of the config needs an explicit reload, unless every poll reads the table whole anyway."""
    is_edited = last.target is not None and last.target.route != route
    return is_edited and not (route.mode == "poll" and is_refreshed_whole(route))


def takes_changes(route: Route, last: Poll, target: Target) -> bool:
    """Tell whether the next poll can keep the table that the last one has left."""
    is_same = last.target is not None and last.target.stored.columns == target.stored.columns
    return is_same and route.mode == "poll" and not is_refreshed_whole(route)


def due_for_poll(pipeline: Pipeline, *, by_the_clock: bool) -> list[Polled]:
    state, now = pipeline.state, datetime.now(UTC)
    routes = [it.route for it in state.polled()]
    polls, held = state.polls(routes), held_tables(state, routes)

    def is_due(it: Polled) -> bool:
        last, minutes = polls.get(it.route.id), max(it.minutes, pipeline.config.schedule.minutes_at(now))
        if it.route.mode == "snapshot" and last and last.target and last.target.route == it.route:
            return False
        return not by_the_clock or (
            it.route.id not in held and (not last or seconds_since(last.tried_at.timestamp()) >= minutes * 60)
        )

    return list(filter(is_due, state.polled()))


def poll(pipeline: Pipeline, sink: Sink, polled: Polled, *, afresh: bool = False) -> Poll:
    route, state = polled.route, pipeline.state
    require_not_held(state, route)
    if afresh or not _last(pipeline, route).load_id:
        await_heavy_hours(pipeline, lambda: None)
    with pipeline.locks.hold(f"plan-{route.id}"):
        pipeline.retrying()(require_current, pipeline, route)
        state.save_poll(route, _last(pipeline, route))  # so that a poll that crashes is not repeated at once
        try:
            with as_table_error(route):
                return pipeline.retrying()(_poll, pipeline, sink, polled, afresh=afresh)
        except RedolineError as error:
            state.save_poll(route, _last(pipeline, route).model_copy(update={"problem": str(error)}))
            raise


def restore_views(pipeline: Pipeline) -> None:
    """Recreate the missing views and feeds of polled and snapshot tables, as the writer does for the others."""
    routes = [it.route for it in pipeline.state.polled()]
    if not (polls := pipeline.state.polls(routes)):
        return
    with pipeline.clickhouse() as client:
        tables, copied = Tables(client, pipeline.owner), [it.target.route for it in polls.values() if it.target]
        found = tables.look_up(
            [place for it in copied for place in (live_table(it), feed_view(it), *tables.view_refs(it))]
        )
        feeds = feed_tables(client, copied)
        for route in copied:
            with pipeline.locks.attempt(f"plan-{route.id}") as is_idle:
                last = _last(pipeline, route)  # a poll may have replaced the table since
                if is_idle and last.target and last.load_id:
                    tables.restore_views(last.target, last.load_id, found)
                    is_in_place = (live := found.get(live_table(route))) and live.is_of(last.load_id)
                    has_feed = route.id in feeds and feed_view(route) in found
                    if is_in_place and has_feed != pipeline.state.has_feed(route):
                        _restore_feed(pipeline, ENGINES[route.engine](client, last.target), last)


def _restore_feed(pipeline: Pipeline, engine: Engine, last: Poll) -> None:
    try:
        with as_table_error(route := engine.target.route):
            _keep_feed(pipeline, engine, last)
    except TableError as error:
        log.warning("The change feed of %s could not be made. %s", route, error)


def swap_in(pipeline: Pipeline, engine: Engine, load_id: str, **found: object) -> Poll:
    """Make a filled stage the table. Only the holder of the table's plan lock may."""
    tables, route, last = Tables(engine.client, pipeline.owner), engine.target.route, _numbered(pipeline, engine)
    redactor = redactor_of(engine.target, pipeline.config.hash_secret)
    tables.build(engine.target, load_id, last.number, last.tried_at, redactor)
    tables.publish(engine.target, load_id)
    tables.drop_other_loads(route, load_id)
    if pipeline.archive:  # it may have followed the redo before
        remove_revealing(pipeline.archive.of_table(route.database, route.name), engine.target, None)
    if not last.target or last.target.route != route:
        pipeline.state.forget_keys(route)
    new = {"load_id": load_id, "target": engine.target, "totals": Tally(), "watermark": None, "rows_in_oracle": None}
    return _save(pipeline, engine, last, **new | found)


def _poll(pipeline: Pipeline, sink: Sink, polled: Polled, *, afresh: bool) -> Poll:
    route, tables = polled.route, Tables(pipeline.clickhouse(), pipeline.owner)
    last = _last(pipeline, route)
    if not afresh and last.target and needs_reload(route, last):
        # A renamed table that has taken the source's name has brought its own settings.
        afresh = renamed_object(pipeline.state, route) not in (None, last.target.in_oracle.object_id)
    if not afresh and last.target and route.hash_fingerprint:
        require_same_secret(last.target.route, pipeline.config.hash_secret)
    if not afresh and needs_reload(route, last):
        raise TableError(
            f"{route.source}: its settings in the config have changed since it was loaded.",
            remedy="Undo the edit, or run `redoline reload` for this table.",
        )
    with pipeline.oracle("poll") as session:
        session.execute("SET TRANSACTION READ ONLY")
        engine = sink.engine_for(next_target(pipeline, session, route, last, afresh=afresh))
        target, load_id, source = engine.target, last.load_id, engine.target.source_database
        assert source, "a polled target has one"
        if not afresh and last.target and source.differs_from(was := last.target.source_database):
            raise TableError(
                f"{route.source}: it was loaded from {was}, and `source.dsn` now leads to {source}.",
                remedy="Point the config back, or run `redoline reload` for this table.",
            )
        projection, cursor = Projection(target, engine.client, pipeline.config.hash_secret), cursors.cursor_of(target)
        found: dict[str, object] = {
            "fresh_as_of": last.tried_at,
            "watermark": cursor and cursors.highest(session, projection.selection, cursor),
        }
        live = tables.look_up([engine.live]).get(engine.live)
        if not afresh and load_id and takes_changes(route, last, target) and live and live.is_of(load_id):
            tables.claim(target, source, live)
            while True:
                try:
                    return _take_changes(pipeline, session, engine, polled, last, found)
                except NarrowTypeError as error:
                    require_our_definition(target, error.needed)
                    narrow, engine = engine, sink.engine_for(target := widened(target, error.needed))
                if not widen_in_place(narrow, engine, engine.live):
                    break
                pipeline.state.save_poll(route, _last(pipeline, route).but(target=target))
        if last.target and load_id:
            tables.list_own_elements(last.target, load_id)
        engine, load_id, count = with_widening(target, partial(_read_whole, pipeline, session, sink))
    return swap_in(pipeline, engine, load_id, rows_in_oracle=None if target.expiry else count, **found)


def _take_changes(
    pipeline: Pipeline, session: Session, engine: Engine, polled: Polled, last: Poll, found: dict[str, object]
) -> Poll:
    numbered = partial(_numbered, pipeline, engine, session)
    changes = PolledChanges(pipeline, session, engine, str(last.load_id), numbered)
    counted = changes.catch_up(cursors.cursor_of(engine.target), last.watermark, compares=polled.compares)
    totals = last.totals + changes.tally
    return _save(pipeline, engine, _last(pipeline, polled.route), totals=totals, rows_in_oracle=counted, **found)


def next_target(pipeline: Pipeline, session: Session, route: Route, last: Poll | None, *, afresh: bool) -> Target:
    """Return the target of the table's next poll. It keeps the last one's types, unless it is reloaded."""
    target, client = polled_target(pipeline.state, session, route), pipeline.clickhouse()
    if last and last.target and not afresh:
        target = typed_like(target, last.target, {})
    else:
        target = with_chosen_types(target, client, session, may_narrow=afresh)
    return Tables(client, pipeline.owner).settle(target)


def _read_whole(pipeline: Pipeline, session: Session, sink: Sink, target: Target) -> tuple[Engine, str, int]:
    """Return the new load's engine and id, and how many rows its stage has."""
    engine = sink.engine_for(target)
    projection = Projection(target, engine.client, pipeline.config.hash_secret)
    with new_stage(engine, pipeline.owner) as load_id:
        rows = rate_limited(pipeline, select(session, projection.selection, [], {}))
        count = write_rows(engine, load_id, rows, projection.loaded)
        if not target.is_key_enforced and keys_in_stage(engine, load_id) < count:
            key = replace(projection.selection, columns=tuple(projection.read[it.name] for it in target.identity))
            if has_duplicates(session, key):
                raise not_a_key(target.route.source, "some rows share theirs")
    return engine, load_id, count


def _last(pipeline: Pipeline, route: Route) -> Poll:
    now = datetime.now(UTC)
    return pipeline.state.polls([route]).get(route.id, Poll(tried_at=now)).model_copy(update={"tried_at": now})


def _numbered(pipeline: Pipeline, engine: Engine, session: Session | None = None) -> Poll:
    """Begin a write. Its number is the time in milliseconds, so it goes on rising even if the state is lost."""
    require_current(pipeline, engine.target.route, session)
    last = _last(pipeline, engine.target.route)
    last = last.model_copy(update={"number": max(last.number + 1, time.time_ns() // 10**6)})
    pipeline.state.save_poll(engine.target.route, last)
    return last


def _save(pipeline: Pipeline, engine: Engine, last: Poll, **found: object) -> Poll:
    done = last.model_copy(update={"problem": None, "rows": engine.count(engine.live, engine.cutoff()), **found})
    _keep_feed(pipeline, engine, done)  # first, since a snapshot that has been saved is not read again
    pipeline.state.save_poll(engine.target.route, done)
    return done


def _keep_feed(pipeline: Pipeline, engine: Engine, poll: Poll) -> None:
    if pipeline.state.has_feed(engine.target.route):
        ChangeFeed(engine, str(poll.load_id)).reconcile(poll.tried_at)
    else:
        drop_feed(engine.client, engine.target.route)
