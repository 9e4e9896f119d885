"""Reads and reports asset check results so that the UI keeps showing them.

The UI shows a result only if it names the asset's latest materialization, or comes from the same run. All events
without a run count as one run, so a runless result stays visible after any number of runless materializations.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.problems import redacted
from redoline.core.clock import seconds_since
from redoline.operations.health.records import Level, Reading

RESTATED = "restates_an_earlier_result"
_UNKNOWN = "could_not_be_evaluated"
# SQLite takes only so many values in a query.
_KEYS_AT_ONCE = 4000
# The time allowed for repeating unchanged results. With many tables, the rest wait for the next evaluation.
_SPARE_SECONDS = 5


def verdict(
    key: dg.AssetCheckKey, problem: str | None, figures: Mapping[str, Any] | None = None, *, only_warns: bool = False
) -> dg.AssetCheckEvaluation:
    """A check passes unless it has a problem."""
    metadata = dict(figures or {})
    if problem:  # not as the description, which the UI would render as Markdown
        metadata["problem"] = dg.MetadataValue.text(redacted(problem))
    severity = dg.AssetCheckSeverity.WARN if only_warns else dg.AssetCheckSeverity.ERROR
    return dg.AssetCheckEvaluation(key.asset_key, key.name, not problem, metadata, severity=severity)


def verdict_on(key: dg.AssetCheckKey, reading: Reading) -> dg.AssetCheckEvaluation:
    figures = reading.figures | ({_UNKNOWN: True} if reading.level == "unknown" else {})
    return verdict(key, reading.problem, figures, only_warns=reading.level in ("warn", "unknown"))


def as_result(it: dg.AssetCheckEvaluation, **more_metadata: Any) -> dg.AssetCheckResult:
    """Return the verdict in the form that a run's step yields."""
    metadata = {**it.metadata, **more_metadata}
    return dg.AssetCheckResult(
        asset_key=it.asset_key, check_name=it.check_name, passed=it.passed, severity=it.severity, metadata=metadata
    )


def level_of(result: dg.AssetCheckEvaluation) -> Level:
    if result.passed:
        return "ok"
    return "unknown" if _UNKNOWN in result.metadata else "warn" if result.severity.value == "WARN" else "fail"


def problem_of(result: dg.AssetCheckEvaluation) -> str | None:
    return str(it.value) if (it := result.metadata.get("problem")) else None


class CheckResults:
    """Holds the latest results of these checks, read once, and reports new ones."""

    def __init__(self, instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]) -> None:
        self._instance = instance
        self._records: dict[dg.AssetCheckKey, internals.CheckRecord] = {}
        self._targets: dict[dg.AssetKey, internals.CheckTarget] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            self._records |= internals.latest_check_records(instance, some)
            self._targets |= internals.latest_materializations(instance, list({it.asset_key for it in some}))
        self.results = {key: it for key in keys if (it := self._last_result(key))}
        self._posted: set[dg.AssetCheckKey] = set()
        self._spare_until = time.monotonic() + _SPARE_SECONDS

    def post(self, result: dg.AssetCheckEvaluation, **more_metadata: Any) -> None:
        self._instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                asset_key=result.asset_key,
                check_name=result.check_name,
                passed=result.passed,
                metadata={**result.metadata, **more_metadata},
                severity=result.severity,
                target_materialization_data=self._targets.get(result.asset_key),
            )
        )
        key = dg.AssetCheckKey(result.asset_key, result.check_name)
        self.results[key] = result
        self._posted.add(key)

    def offer(self, result: dg.AssetCheckEvaluation, every_seconds: float, *, compare_text: bool = False) -> None:
        """Post the result if its level has changed, and otherwise only once in `every_seconds`."""
        key = dg.AssetCheckKey(result.asset_key, result.check_name)
        last = self.results.get(key)
        has_changed = level_of(result) != (level_of(last) if last else "ok")
        has_changed |= compare_text and last is not None and problem_of(last) != problem_of(result)
        is_old = not last or seconds_since(self._records[key].create_timestamp) > every_seconds or self._is_hidden(key)
        if has_changed or (is_old and self._has_time):
            self.post(result)

    def keep_shown(self, before_materializing: Iterable[dg.AssetKey] = ()) -> None:
        """Restate the results that are hidden, or that a runless materialization of these assets would hide."""
        assets = set(before_materializing)
        for key, result in self._not_under_way():
            will_be_hidden = key.asset_key in assets and self._records[key].run_id != internals.RUNLESS
            if (will_be_hidden or self._is_hidden(key)) and (not result.passed or self._has_time):
                self.post(result, **{RESTATED: True})

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._spare_until

    def _not_under_way(self) -> Iterator[tuple[dg.AssetCheckKey, dg.AssetCheckEvaluation]]:
        """Skip the checks that a run is evaluating, since a result posted now would hide that run's."""
        run_of = cache(self._instance.get_run_by_id)
        for key in self.results.keys() - self._posted:
            record = self._records[key]
            if _result_in(record) or not (run := run_of(record.run_id)) or run.is_finished:
                yield key, self.results[key]

    def _is_hidden(self, key: dg.AssetCheckKey) -> bool:
        record, latest = self._records[key], self._targets.get(key.asset_key)
        if not (result := _result_in(record)):  # a run has planned the check, and not evaluated it
            return True
        if not latest or record.run_id == latest.run_id:
            return False
        named = result.target_materialization_data
        return named.storage_id != latest.storage_id if named else record.create_timestamp <= latest.timestamp

    def _last_result(self, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
        record = self._records.get(key)
        if record and not _result_in(record):
            record = internals.last_completed_check(self._instance, key)
        return _result_in(record) if record else None


def _result_in(record: internals.CheckRecord) -> dg.AssetCheckEvaluation | None:
    return it if isinstance(it := record.evaluation, dg.AssetCheckEvaluation) else None
