"""What a materialization carries: a table's figures since the one before, its schema and its lineage."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.naming import as_code, load_key
from redoline.core.config.health import HealthConfig
from redoline.core.route import Route, digest
from redoline.core.table import Column
from redoline.core.tally import Tally
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.operations.health.records import REPORTED, Report, Reported
from redoline.pipeline import Pipeline

SCHEMA, LINEAGE = "dagster/column_schema", "dagster/column_lineage"
# The prefixes of a rollup's aggregate columns. The empty one is last, so that a column's own name wins.
_PREFIXES = ("count_", "min_", "max_", "")


def schema_of(columns: Mapping[str, str], sources: Mapping[str, Column] | None = None) -> dg.TableSchema:
    """Only Dagster+ draws column lineage, so the descriptions tell it too."""
    notes = {name: f"From {as_code(f'{it.name} {it.oracle_type}')}" for name, it in (sources or {}).items()}
    return dg.TableSchema([dg.TableColumn(name, kind, notes.get(name)) for name, kind in columns.items()])


def data_version(load_id: str | None, totals: Tally, *more: object) -> str:
    """The version changes when the table's rows or columns may have changed, and not when an idle table is reported."""
    return digest([load_id, totals.changes, totals.ddls, *more])


def freshness_policy(limits: HealthConfig) -> dg.FreshnessPolicy:
    """Dagster judges by the last materialization alone, so the limits allow for the wait between an idle table's."""
    between = max(60, limits.idle_seconds + limits.interval_seconds)  # Dagster takes no window under a minute
    warn, fail = (timedelta(seconds=int(between + it)) for it in (limits.lag_warn_seconds, limits.lag_fail_seconds))
    return internals.time_window_policy(fail, warn if warn < fail else None)


class Figures:
    """Builds the metadata of the tables' materializations, and remembers how far each table has been reported."""

    def __init__(self, pipeline: Pipeline, client: Client, routes: Sequence[Route]) -> None:
        self._name, self._client = pipeline.config.name, client
        self._plans, stored = pipeline.state.plans(routes), pipeline.state.cursors()
        self.cursors = {id: plan.cursor_from(stored.get(id)) for id, plan in self._plans.items()}
        self._repairs = pipeline.state.verifications(routes, "repair")
        self.reports = dict(pipeline.state.record(Reported, REPORTED).tables)

    def last(self, route: Route) -> Report:
        plan, last = self._plans[route.id], self.reports.get(route.id)
        first = Report(load_id=plan.load_id, scn=plan.start.scn, totals=Tally(), at=0)
        return last if last and last.load_id == plan.load_id else first

    def metadata(self, route: Route) -> dict[str, Any]:
        cursor, last, target = self.cursors[route.id], self.last(route), self._plans[route.id].target
        columns = ENGINES[target.route.engine](self._client, target).current_columns()
        sources = _sources(target, columns)
        # The load asset stands for Oracle's table.
        lineage = {name: [dg.TableColumnDep(load_key(self._name, route), it.name)] for name, it in sources.items()}
        taken = cursor.totals - last.totals
        batch = cursor.last_flush if taken.changes else None
        return {
            **dict(taken),
            **{name: float(value) for name, value in taken if name.endswith("_seconds")},
            "commit_to_ack_seconds": float(batch.lag_seconds if batch else 0),
            "changes_since_load": cursor.changes,
            "first_scn": min(last.scn + 1, cursor.position.scn),
            "last_scn": cursor.position.scn,
            # As text too, since a browser rounds numbers past 2^53.
            "scn": str(cursor.position.scn),
            SCHEMA: schema_of(columns, sources),
            LINEAGE: dg.TableColumnLineage(lineage),
        }

    def version(self, route: Route) -> str:
        cursor, repair = self.cursors[route.id], self._repairs.get(route.id)
        repaired = (
            (repair.began_at.isoformat(), repair.found.differences) if repair and repair.found.differences else None
        )
        return data_version(cursor.load_id, cursor.totals, repaired)

    def note_reported(self, route: Route, *, as_fresh: bool = True) -> None:
        cursor = self.cursors[route.id]
        at = time.time() if as_fresh else self.last(route).at
        self.reports[route.id] = Report(load_id=cursor.load_id, scn=cursor.position.scn, totals=cursor.totals, at=at)


@contextmanager
def reporting(pipeline: Pipeline, routes: Sequence[Route]) -> Iterator[Figures]:
    """One process reports at a time, so that each change is counted once."""
    with pipeline.locks.hold(REPORTED), pipeline.clickhouse() as client:
        figures = Figures(pipeline, client, routes)
        before = dict(figures.reports)
        try:
            yield figures
        finally:
            if figures.reports != before:
                pipeline.state.save_record(REPORTED, Reported(tables=figures.reports))


def _sources(target: Target, columns: Mapping[str, str]) -> dict[str, Column]:
    by_name = {f"{prefix}{it.target_name}": it for prefix in _PREFIXES for it in target.stored.columns}
    return {it: by_name[it] for it in columns if it in by_name}
