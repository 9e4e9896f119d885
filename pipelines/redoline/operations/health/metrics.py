"""The figures of `status`, for Prometheus. Each scrape reads the stored state, and contacts neither database."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from redoline.core.config.sections import Config
from redoline.operations.health.lag import current_health
from redoline.operations.health.records import Health, standing_halt
from redoline.state.status import Phase, TableStatus, table_statuses
from redoline.state.store import State

_HELP = {
    "state": "1 for the state that the table is in.",
    "problem": "1 while `status` shows a problem with the table.",
    "scn": "The table's position.",
    "lag_seconds": "The table holds all that Oracle committed longer ago than this.",
    "rows_loaded": "Rows read by the table's load.",
    "changes_total": "Changes applied since the load.",
    "key_changes_total": "Updates that changed the key, since the load.",
    "ddls_total": "DDL statements applied since the load.",
    "heals_total": "Times that the table has healed itself since the load, by method.",
    "bytes_total": "Size of the changes since the load.",
    "stage_seconds_total": "Time in each stage since the load.",
    "last_batch_changes": "Changes in the last batch.",
    "last_batch_lag_seconds": "From the last batch's first commit to its acknowledgement.",
    "last_batch_timestamp_seconds": "When the last batch was acknowledged.",
    "halted": "1 while replication is known to have stopped as a whole.",
    "last_step_timestamp_seconds": "When a writer last began a step.",
    "checked_timestamp_seconds": "When the health checks were last evaluated.",
    "check_level": "0 passes, 1 warns, 2 fails, 3 could not be evaluated.",
    "check_figure": "What a health check measured.",
    "oldest_needed_scn": "Oracle must keep the redo from here on.",
    "oldest_needed_log_sequence": "Oracle must keep this log of the thread, and all later ones.",
}
_LEVELS = ("ok", "warn", "fail", "unknown")
Sample = tuple[str, dict[str, str], float | None]


class Metrics(Collector):
    """The Prometheus collector for one pipeline."""

    def __init__(self, config: Config, state: State) -> None:
        self._config, self._state = config, state

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(f"redoline_{name}", text)
            for name, text in _HELP.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                families[name].add_sample(f"redoline_{name}", {"pipeline": self._config.name} | labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[Sample]:
        statuses = table_statuses(self._state)
        health = current_health(self._config, self._state, statuses)
        yield "halted", {}, bool(standing_halt(self._state))
        yield "last_step_timestamp_seconds", {}, self._state.last_step().stepped_at or None
        yield from _of_source(health)
        yield from (("problem", {"source": it, "target": ""}, True) for it in self._state.refusals())
        readings = [(dict[str, str](), health.source)]
        for status in statuses:
            table = {"source": str(status.route.source), "target": str(status.route)}
            yield from ((name, table | labels, value) for name, labels, value in _of_table(status))
            readings.append((table, health.tables.get(status.route.id, {})))
        for labels, checks in readings:
            for check, it in checks.items():
                yield "check_level", labels | {"check": check}, _LEVELS.index(it.level)
                for figure, value in it.figures.items():
                    yield "check_figure", labels | {"check": check, "figure": figure}, value


def _of_source(health: Health) -> Iterator[Sample]:
    yield "checked_timestamp_seconds", {}, health.checked_at.timestamp() if health.checked_at else None
    if needed := health.needed_redo:
        yield "oldest_needed_scn", {}, needed.scn
        yield from (("oldest_needed_log_sequence", {"thread": str(it.thread)}, it.sequence) for it in needed.logs)


def _of_table(status: TableStatus) -> Iterator[Sample]:
    totals = status.totals
    yield from (("state", {"state": it}, it == status.state) for it in get_args(Phase))
    yield "problem", {}, bool(status.problem)
    yield from ((it, {}, getattr(status, it)) for it in ("scn", "lag_seconds", "rows_loaded"))
    for operation in ("insert", "update", "delete"):
        yield "changes_total", {"operation": operation}, getattr(totals, f"{operation}s")
    yield from ((f"{it}_total", {}, getattr(totals, it)) for it in ("key_changes", "ddls", "bytes"))
    yield from (("heals_total", {"method": method}, count) for method, count in totals.heals.items())
    for stage in ("mine", "decode", "write"):
        yield "stage_seconds_total", {"stage": stage}, getattr(totals, f"{stage}_seconds")
    if batch := status.last_batch:
        yield "last_batch_changes", {}, batch.tally.changes
        yield "last_batch_lag_seconds", {}, batch.lag_seconds
        yield "last_batch_timestamp_seconds", {}, batch.acknowledged_at.timestamp()
