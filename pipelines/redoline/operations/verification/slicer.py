"""Cuts a table into key ranges (slices), compares one with Oracle, and has the writer repair what differs in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

import pyarrow as pa

from redoline.core.errors import OracleError, TableError, TransientError
from redoline.core.key_range import Cut, KeyRange
from redoline.core.limits import Limits
from redoline.core.number_types import NarrowTypeError
from redoline.core.route import Route
from redoline.core.table import NUMBERS, TIMES
from redoline.core.verdict import Found
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.widening import require_our_definition
from redoline.enrichment.projection import Projection
from redoline.operations.standby import reader
from redoline.operations.verification.comparison import Comparison, ordered_key
from redoline.pipeline import Pipeline, Sink
from redoline.runtime.command_client import CommandClient, cloned_rows
from redoline.runtime.waiting import catch_up
from redoline.sources.oracle.catalog import positions_of
from redoline.sources.oracle.session import Session
from redoline.sources.oracle.slices import cut_after, last_key
from redoline.state.records import LoadPlan

_REPAIRS_PER_SLICE = 3

Method = Callable[[Comparison], Found]


@dataclass(frozen=True)
class Slicer:
    """Compares and repairs one loaded table, a slice at a time."""

    pipeline: Pipeline
    sinks: Mapping[str, Sink]
    plan: LoadPlan

    @property
    def route(self) -> Route:
        return self.plan.target.route

    def engine(self) -> Engine:
        """Return the engine for the table's current layout, which DDL may have changed."""
        return self.sinks[self.route.engine].engine_for(self.pipeline.state.plans([self.route])[self.route.id].target)

    def cut(self, low: Cut, rows: int) -> Cut:
        """Return the slice's upper bound. It is empty, for the last slice, if no bound suits both databases."""
        engine = self.engine()
        if not (key := ordered_key(engine.target)):
            return ()
        table = engine.target.in_oracle.name
        with self.pipeline.oracle("verify") as session:
            while cut := cut_after(session, table, [it.in_oracle for it in key], low, rows) or ():
                if (cut := _fitting_part(engine, cut)) != low[: len(cut)]:
                    return cut
                rows *= 4
        return ()

    def last_copied_key(self, keys: KeyRange) -> Cut:
        """Return the key of the slice's last row that passes the filter, if there is one."""
        engine = self.engine()
        target, key = engine.target, [it.in_oracle for it in ordered_key(engine.target)]
        wanted = Projection(target, engine.client, None).copied_rows(engine.cutoff())
        with self.pipeline.oracle("verify") as session:
            return _fitting_part(engine, last_key(session, target.in_oracle.name, key, keys, wanted) or ())

    def compare(self, writer: CommandClient, keys: KeyRange, method: Method) -> tuple[int, Found]:
        """Return the SCN of a fresh clone, and what the method finds in it."""
        plan, scn = writer.have(self.route, "clone")
        if plan.load_id != self.plan.load_id:
            raise TableError(f"{self.route.source} has been reloaded.", remedy="Run again.")
        try:
            return self._compare(plan, scn, keys, method)
        except NarrowTypeError as error:
            require_our_definition(plan.target, error.needed)
            writer.ask([self.route], "widen", types=error.needed)
            cause = f"{self.route} lacks a row whose key needs a wider type. It has been rebuilt for that."
            raise TableError(cause, remedy="Run `redoline repair`, unless its repair has begun by itself.") from None

    def _compare(self, plan: LoadPlan, scn: int, keys: KeyRange, method: Method) -> tuple[int, Found]:
        engine = self.sinks[self.route.engine].engine_for(plan.target)
        with reader(self.pipeline, "verify", scn) as session:
            comparison = Comparison(self.pipeline, session, engine, cloned_rows(engine), keys, scn)
            try:
                found = method(comparison)
            except OracleError as error:
                if isinstance(error, TransientError) or _has_same_columns(session, plan):
                    raise
            else:
                if not found.differences or _has_same_columns(session, plan):
                    return scn, found
        catch_up(self.pipeline, self.sinks, [self.route])
        raise TransientError(f"{self.route.source}: DDL has changed it meanwhile.", remedy="Run again.")

    def repair(self, writer: CommandClient, keys: KeyRange, method: Method, heal: str = "") -> tuple[int, Found]:
        """Repair the keys that the last comparison found, and compare again. Return that comparison's SCN and cost.

        If `heal` gives a cause, the writer counts the repair as an automatic recovery.
        """
        cost = Found()
        for _ in range(_REPAIRS_PER_SLICE):
            writer.have(self.route, "mend", heal=heal)
            scn, left = self.compare(writer, keys, method)
            cost, heal = cost + Found(fetched=left.fetched), ""
            if not left.differences:
                return scn, cost
        raise TableError(
            f"{self.route} still differs after {_REPAIRS_PER_SLICE} repairs: {left.differences}.",
            remedy="See that nothing else writes to it, or run `redoline reload` for this table.",
        )


def _fitting_part(engine: Engine, cut: Cut) -> Cut:
    """Return the leading values that ClickHouse's columns can hold."""
    key = ordered_key(engine.target)

    def fits(at: int) -> bool:
        column = key[at].stored
        if column.kind not in (*NUMBERS, *TIMES):
            return True
        return not Limits.of(column, engine.client.years, is_key=True).refuses(pa.array([cut[at]])).true_count

    return tuple(cut[at] for at in takewhile(fits, range(len(cut))))


def _has_same_columns(session: Session, plan: LoadPlan) -> bool:
    """Tell whether DDL has left the columns alone. Even a flashback query uses the current column names."""
    return plan.target.in_oracle.is_stored_at(positions_of(session, plan.target.in_oracle.name))
