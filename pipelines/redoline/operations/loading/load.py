"""The initial load. It fills a stage while the writer sends every change there too, so it needs no long snapshot."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from redoline.core.errors import ClickHouseError, OracleError, TableError
from redoline.core.number_types import NarrowTypeError, NumberTypes
from redoline.discovery.manifest import require_current
from redoline.enrichment.projection import Projection
from redoline.operations.loading.planning import plan_pending_reloads, remembering_failure
from redoline.operations.loading.staging import write_rows
from redoline.operations.rate_limit import await_heavy_hours, rate_limited
from redoline.operations.standby import reader_beside
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.schema.rebuilding import copy_outgoing_rows
from redoline.runtime.schema.widening import widen_stage
from redoline.sources.oracle import rows
from redoline.sources.oracle.rows import RowRange
from redoline.state.holds import AT_ONCE
from redoline.state.records import LoadPlan

_SNAPSHOT_TOO_OLD = "ORA-01555"


@dataclass
class ChunkLoad:
    """Some chunks of one table, not yet read. A piece that ClickHouse has acknowledged is never read again."""

    pipeline: Pipeline
    plan: LoadPlan
    chunks: Sequence[int]
    on_rows: Callable[[int], None] = lambda _: None
    after_piece: Callable[[], None] = lambda: None

    def write_to(self, sink: Sink) -> int:
        """Load what is missing, and return how many rows the chunks hold."""
        return sum(self._load_chunk(chunk, sink) for chunk in self.chunks if self.plan.pieces_of(chunk))

    def _load_chunk(self, chunk: int, sink: Sink) -> int:
        route, state = self.plan.target.route, self.pipeline.state
        with self.pipeline.locks.hold(f"chunk-{route.id}-{chunk}"):
            while True:
                self.plan = self._current_plan()
                progress = state.progress(self.plan)[chunk]
                if not (pieces := self.plan.pieces_of(chunk)[progress.pieces :]):
                    return progress.rows
                await_heavy_hours(self.pipeline, self._between_pieces)
                self.pipeline.retrying()(require_current, self.pipeline, route)
                with remembering_failure(state, route):
                    loaded = self._load_piece(pieces[0], sink)
                if loaded:
                    count, scn = loaded
                    done = {"pieces": progress.pieces + 1, "rows": progress.rows + count, "scn": max(scn, progress.scn)}
                    state.save_progress(route, chunk, progress.but(**done))
                    self._between_pieces()

    def _current_plan(self) -> LoadPlan:
        route = self.plan.target.route
        if not (plan := self.pipeline.state.plans([route])[route.id]).continues(self.plan):
            raise TableError(f"{route.source} is being reloaded.", remedy="Let the newer load finish.")
        return plan

    def _load_piece(self, piece: int, sink: Sink) -> tuple[int, int] | None:
        """Return its number of rows and their latest SCN, or None if it must be read again with wider types."""
        route, bounds = self.plan.target.route, (None, *(self.plan.cuts or ()), None)
        if (hold := self.pipeline.state.holds().get(route.id)) and hold.scn == AT_ONCE:
            raise TableError(f"{route.source} is paused by `redoline pause`.", remedy="Run `redoline resume`.")
        try:
            if self.plan.copies_outgoing:
                return self.pipeline.retrying()(self._copy_outgoing, sink)
            return self._load_range(RowRange(bounds[piece], bounds[piece + 1]), sink)
        except NarrowTypeError as error:
            self.pipeline.retrying()(self._widen, sink, error.needed)
        except ClickHouseError:
            if self._current_plan().load_id == self.plan.load_id:  # otherwise its stage has been replaced by a wider
                raise
        return None

    def _copy_outgoing(self, sink: Sink) -> tuple[int, int]:
        count = copy_outgoing_rows(self.pipeline, self.plan, sink.engine_for(self.plan.target))
        self.on_rows(count)
        with self.pipeline.oracle("load") as session:
            return count, session.current_scn()

    def _widen(self, sink: Sink, needed: NumberTypes) -> None:
        with self.pipeline.locks.hold(f"plan-{self.plan.target.route.id}"):
            widen_stage(self.pipeline, sink, self._current_plan(), needed)

    def _between_pieces(self) -> None:
        self.after_piece()
        plan_pending_reloads(self.pipeline)

    def _load_range(self, whole: RowRange, sink: Sink) -> tuple[int, int]:
        remaining, total, scn = [whole], 0, 0
        while remaining:
            count, scn = self.pipeline.retrying()(self._read_last, remaining, sink)
            total += count
        return total, scn

    def _read_last(self, remaining: list[RowRange], sink: Sink) -> tuple[int, int]:
        """Copy the last range and remove it from the list, or halve it if Oracle's undo does not last that long."""
        target = self.plan.target
        engine = sink.engine_for(target)
        projection = Projection(target, engine.client, self.pipeline.config.hash_secret)

        # The changes begin after the plan's start, so the rows must not be older than that, nor than their layout.
        needed_scn = max(self.plan.start.scn, self.plan.described_scn)
        with self.pipeline.oracle("load") as source, reader_beside(source, "load", needed_scn) as session:
            try:
                with closing(rows.read_rows(session, projection.selection, remaining[-1])) as batches:
                    fetched = rate_limited(self.pipeline, batches)
                    count = write_rows(engine, self.plan.load_id, fetched, projection.loaded, self.on_rows)
            except OracleError as error:
                start, stop = remaining[-1]
                if error.code != _SNAPSHOT_TOO_OLD:
                    raise
                if not (middle := rows.middle_of(session, target.source.name, remaining[-1])):
                    raise
                remaining[-1:] = [RowRange(middle, stop), RowRange(start, middle)]
                return 0, 0
            # An earlier try may have read later rows than a standby has now.
            scn = max(it.current_scn() for it in {source, session})
        remaining.pop()
        return count, scn
