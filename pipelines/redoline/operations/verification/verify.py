"""Verifies a table slice by slice, each at its own SCN, so that Oracle's undo must last for one slice only."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from redoline.core.errors import OracleError, TableError, TransientError
from redoline.core.key_range import Cut, KeyRange
from redoline.core.route import Route
from redoline.core.verdict import Found
from redoline.destinations.clickhouse.journal import Journal
from redoline.operations.rate_limit import await_heavy_hours, rows_in_one_query
from redoline.operations.verification.comparison import Comparison
from redoline.operations.verification.count import not_loaded_error
from redoline.operations.verification.slicer import Slicer
from redoline.pipeline import Pipeline, Sink, log
from redoline.runtime.command_client import command_client, replay_count
from redoline.runtime.waiting import catch_up, occasional_capture
from redoline.state.due_loads import not_loaded
from redoline.state.holds import require_not_held
from redoline.state.records import Depth, LoadPlan, RepairStarts, Verification
from redoline.state.store import State
from redoline.table_errors import as_table_error, table_error

FIRST_SLICE_ROWS = 250_000
_UNDO_IS_GONE = ("ORA-01555", "ORA-22924")


def oldest_first(state: State, routes: Sequence[Route], depth: Depth) -> list[Route]:
    """Order tables by their last complete verification, so that runs with a time limit eventually cover all."""
    last = state.verifications(routes, depth)

    def last_ended(route: Route) -> int:
        it = last.get(route.id)
        return it.last_scn if it and it.next_key is None else 0

    return sorted(routes, key=last_ended)


@dataclass(frozen=True)
class Verifier:
    """Runs resumable verification and repair passes over whole tables."""

    pipeline: Pipeline
    sinks: Mapping[str, Sink]
    # No slice begins after this time, by `time.monotonic`.
    deadline: float = math.inf
    on_slice: Callable[[Route, Verification], None] = lambda route, verification: None

    def verify(self, route: Route, depth: Depth, *, afresh: bool = False) -> Verification:
        """Resume an unfinished pass, or begin a new one. Raise if the table cannot be compared now."""
        state = self.pipeline.state
        if self.pipeline.locks.is_held(lock := f"verify-{route.id}"):
            log.warning("Waiting for another comparison or repair of %s to end.", route)
        with self.pipeline.locks.hold(lock):
            plan = self.require_comparable(route)
            if time.monotonic() >= self.deadline:
                raise TableError(f"{route.source} was not compared, as the time had run out.", remedy="Run again.")
            catch_up(self.pipeline, self.sinks, [route])
            last = state.verifications([route], depth).get(route.id)
            if not last or afresh or not self._may_resume(plan, last):
                last = Verification(
                    load_id=plan.load_id, depth=depth, began_at=datetime.now(UTC), rows_per_slice=FIRST_SLICE_ROWS
                )
                if depth == "repair":
                    earlier = state.repair_starts(route).in_the_last_hour()
                    state.save_repair_starts(route, RepairStarts(times=(*earlier, last.began_at)))
            walk = _Walk(self, plan, last.model_copy(update={"stopped": None}))
            walk.run()
            self._record(route, walk.to_keep)
            return walk.so_far

    def require_comparable(self, route: Route) -> LoadPlan:
        if not_loaded(self.pipeline.state, [route]):
            raise not_loaded_error(route)
        plan = self.pipeline.state.plans([route])[route.id]
        if not plan.is_countable(self.pipeline.config):
            raise TableError(
                f"{route.source} cannot be compared, as its copy is not meant to have just Oracle's rows.",
                remedy="See `start.load`, `capture.skip_users`, `capture.marker_table`, `on_ddl: ignore` and `ttl`.",
            )
        return plan

    def _may_resume(self, plan: LoadPlan, last: Verification) -> bool:
        state, route = self.pipeline.state, plan.target.route
        gap, repair = state.cursors()[route.id].gap, state.verifications([route], "repair").get(route.id)
        was_repaired = last.differs and repair and repair.found.differences and repair.last_scn >= last.first_scn
        is_recent = last.load_id == plan.load_id and last.first_scn >= ((gap and gap.due_scn) or 1)
        return last.next_key is not None and is_recent and not was_repaired

    def _record(self, route: Route, it: Verification) -> None:
        self.pipeline.state.save_verification(route, it)
        problem, scns = it.problem(route), (it.first_scn, it.last_scn)
        detail = problem or (it.found.differences and f"Repaired: {it.found.differences}.")
        with self.pipeline.clickhouse() as client, as_table_error(route):
            record = Journal(client, self.pipeline.config.name).record
            self.pipeline.retrying()(record, route, it.depth, scns, detail, is_ok=not problem, figures=it.found.figures)


class _Walk:
    def __init__(self, verifier: Verifier, plan: LoadPlan, so_far: Verification) -> None:
        self._verifier, self._pipeline, self._route = verifier, verifier.pipeline, plan.target.route
        self._slicer = Slicer(verifier.pipeline, verifier.sinks, plan)
        self.so_far = self._resumable = so_far

    @property
    def to_keep(self) -> Verification:
        """The progress to save. A slice may end at the key of a filtered-out row, which must not be stored."""
        if not self._route.filter or self.so_far.next_key is None:
            return self.so_far
        found = self.so_far.found.model_copy(update={"rows": self._resumable.found.rows})
        return self.so_far.model_copy(update={"next_key": self._resumable.next_key, "found": found})

    def run(self) -> None:
        pipeline, sinks, deadline = self._pipeline, self._verifier.sinks, self._verifier.deadline
        try:
            while self.so_far.next_key is not None:
                await_heavy_hours(pipeline, partial(occasional_capture, pipeline, sinks), deadline)
                if time.monotonic() >= deadline:
                    raise TableError(
                        f"{self._route.source}: the time ran out after {self.so_far.found.rows:,} rows.",
                        remedy="Run again to go on from there.",
                    )
                with as_table_error(self._route):
                    pipeline.retrying()(self._next_slice, self.so_far.next_key)
                pipeline.state.save_verification(self._route, self.to_keep)
                self._verifier.on_slice(self._route, self.so_far)
        except (TableError, TransientError) as error:
            told = error if isinstance(error, TableError) else table_error(self._route, error)
            self._update(stopped=f"{self._route} could not be compared to its end. {told}")

    def _next_slice(self, low: Cut) -> None:
        config, began = self._pipeline.config, time.monotonic()
        rows = rows_in_one_query(self._pipeline, self.so_far.rows_per_slice)
        keys = KeyRange(low=low, high=self._slicer.cut(low, rows))
        with command_client(self._pipeline, self._verifier.sinks, [self._route]) as writer:
            try:
                replays = replay_count(self._pipeline.state, self._route)
                scn, found = self._slicer.compare(writer, keys, self._find)
                if found.differences and self.so_far.depth != "repair":
                    writer.require_no_replay_since(self._route, replays)
                self._update(first_scn=self.so_far.first_scn or scn)
                if found.differences and self.so_far.depth == "repair":
                    scn, cost = self._slicer.repair(writer, keys, self._find)
                    found += cost
            except OracleError as error:
                if error.code not in _UNDO_IS_GONE:
                    raise
                # A held table does not advance, so a retry would fail at the same SCN.
                require_not_held(self._pipeline.state, self._route)
                self._update(rows_per_slice=rows // 4 + 1)
                raise TransientError(error.cause, remedy="Raise UNDO_RETENTION, or let the table catch up.") from None
            finally:
                writer.tidy(self._route)
        last_copied = self._slicer.last_copied_key(keys) if self._route.filter and keys.high else ()
        growth = min(config.verify.slice_seconds / (time.monotonic() - began), 4)
        self._update(
            last_scn=scn,
            slices=self.so_far.slices + 1,
            next_key=keys.high or None,
            # A slice costs a clone and a step of the writer, however small it is.
            rows_per_slice=max(int(rows * growth), min(rows, FIRST_SLICE_ROWS // 25)),
            found=self.so_far.found + found,
        )
        if last_copied:  # a pass that resumes from that row counts it again
            again = self.so_far.found + Found(rows=-1)
            self._resumable = self.so_far.model_copy(update={"next_key": last_copied, "found": again})

    def _find(self, comparison: Comparison) -> Found:
        if self.so_far.depth == "repair":
            comparison.set_aside_unfit_rows()
        return comparison.sums() if self.so_far.depth == "sums" else comparison.checksums()

    def _update(self, **fields: object) -> None:
        self.so_far = self.so_far.model_copy(update=fields)
