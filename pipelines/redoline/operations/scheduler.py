"""Decides from the stored state which work is due. `redoline sync` and the sensor both ask here."""

import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from redoline.core.route import Route
from redoline.operations.transfers.archiving import lacking_a_base
from redoline.operations.transfers.poll import due_for_poll
from redoline.operations.verification.count import due_for_count
from redoline.operations.verification.repair import due_for_repair
from redoline.operations.verification.rolling import is_round_due
from redoline.pipeline import Pipeline
from redoline.state.due_loads import not_loaded
from redoline.state.status import table_statuses

# "capture" streams changes without end, while "catch up" stops once it has applied what was committed before it began.
# A table's "first poll" may take hours, so it is kept apart from the other tables' polls.
Kind = Literal["capture", "catch up", "load", "check", "repair", "rolling", "archive", "poll", "first poll"]
_ARCHIVE_SECONDS, _ARCHIVE_SECONDS_FOR_A_BASE = 600, 30


@dataclass(frozen=True)
class Work:
    """One kind of work that is due, and its tables, the most urgent first."""

    kind: Kind
    routes: Sequence[Route]
    # Whether this is a load that has already failed for every one of its tables.
    is_retry: bool = False


def due_work(
    pipeline: Pipeline,
    routes: Sequence[Route],
    kinds: Collection[Kind],
    *,
    on_demand: bool = False,
    seconds_since_last: Callable[[Kind], float] = lambda _: math.inf,
) -> list[Work]:
    """Return the work of these kinds that is due for these tables. Neither database is contacted.

    With `on_demand`, a person has asked for the work: the config's schedule is ignored, and failed counts are repeated.
    """
    streamed = [it for it in routes if it.mode == "cdc"]
    found = [*_cdc_work(pipeline, streamed, kinds, on_demand, seconds_since_last)] if streamed else []
    if "poll" in kinds or "first poll" in kinds:
        found += _polls(pipeline, set(routes), on_demand)
    return [it for it in found if it.routes and it.kind in kinds]


def _cdc_work(
    pipeline: Pipeline,
    routes: list[Route],
    kinds: Collection[Kind],
    on_demand: bool,
    seconds_since_last: Callable[[Kind], float],
) -> Iterator[Work]:
    minutes = pipeline.config.schedule.minutes_at(datetime.now(UTC))
    if not on_demand and not minutes:
        yield Work("capture", routes)
    elif "catch up" in kinds and on_demand:
        unloaded = set(not_loaded(pipeline.state, routes))
        yield Work("catch up", [it for it in routes if it not in unloaded])
    elif "catch up" in kinds:
        states = {it.route: it.state for it in table_statuses(pipeline.state, routes)}
        if "catching up" in states.values() or seconds_since_last("catch up") >= minutes * 60:
            yield Work("catch up", [it for it, state in states.items() if state not in ("not loaded", "loading")])
    if "load" in kinds and (pending := not_loaded(pipeline.state, routes)):
        yield _load(pipeline, pending)
    if "check" in kinds:
        yield Work("check", due_for_count(pipeline, routes, retry_failed=on_demand))
    if "repair" in kinds:
        yield Work("repair", due_for_repair(pipeline, routes))
    if "rolling" in kinds and is_round_due(pipeline, routes):
        yield Work("rolling", routes)
    if "archive" in kinds and pipeline.config.archive:
        interval = _ARCHIVE_SECONDS_FOR_A_BASE if lacking_a_base(pipeline, routes) else _ARCHIVE_SECONDS
        if seconds_since_last("archive") >= interval:
            yield Work("archive", routes)


def _load(pipeline: Pipeline, routes: list[Route]) -> Work:
    """Tables whose load has failed go last, or in random order if all have, so that none holds up the others."""
    failed, manifest = pipeline.state.load_failures(routes), pipeline.state.manifest()
    if all(it.id in failed for it in routes):
        return Work("load", random.sample(routes, len(routes)), is_retry=True)
    priorities = manifest.priorities if manifest else {}
    return Work("load", sorted(routes, key=lambda it: (it.id in failed, -priorities.get(it.id, 0))))


def _polls(pipeline: Pipeline, routes: Collection[Route], on_demand: bool) -> list[Work]:
    due = [it.route for it in due_for_poll(pipeline, by_the_clock=not on_demand) if it.route in routes]
    if on_demand:
        return [Work("poll", due)]
    loaded = {id for id, it in pipeline.state.polls(due).items() if it.load_id}
    return [
        Work("poll", [it for it in due if it.id in loaded]),
        Work("first poll", [it for it in due if it.id not in loaded]),
    ]
