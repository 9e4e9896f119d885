"""The results of checks as the UI shows them.

It shows a result only if that names the asset's latest materialization, or comes from the same run. Events without a
run count as of one run, so a runless result outlasts any number of runless materializations.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)
from dagster._core.storage.asset_check_execution_record import (
    COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES,
    AssetCheckExecutionRecord,
)

from dagster_redoline.problems import problem_text
from redoline.core.clock import seconds_since
from redoline.operations.health.records import Level, Reading

RUNLESS = ""
RESTATED = "restates_an_earlier_result"
_UNKNOWN = "could_not_be_evaluated"
# SQLite takes only so many values in a query.
_KEYS_AT_ONCE = 4000
# For results that tell nothing new. With many tables, the rest wait for a later pass.
_SPARE_SECONDS = 5


def as_result(key: dg.AssetCheckKey, reading: Reading) -> dict[str, Any]:
    """Return the arguments of an `AssetCheckResult`, or of an `AssetCheckEvaluation`."""
    metadata: dict[str, Any] = reading.figures | ({_UNKNOWN: True} if reading.level == "unknown" else {})
    if reading.problem:  # not as the description, which the UI would render as Markdown
        metadata["problem"] = problem_text(reading.problem)
    severity = dg.AssetCheckSeverity.WARN if reading.level in ("warn", "unknown") else dg.AssetCheckSeverity.ERROR
    passed = reading.level == "ok"
    return {
        "asset_key": key.asset_key,
        "check_name": key.name,
        "passed": passed,
        "severity": severity,
        "metadata": metadata,
    }


def level_of(result: dg.AssetCheckEvaluation) -> Level:
    if result.passed:
        return "ok"
    return "unknown" if _UNKNOWN in result.metadata else "warn" if result.severity.value == "WARN" else "fail"


def problem_of(result: dg.AssetCheckEvaluation) -> str | None:
    return str(it.value) if (it := result.metadata.get("problem")) else None


class CheckResults:
    """These checks' latest results, as of when it is made."""

    def __init__(self, instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]) -> None:
        self._instance = instance
        self._records: dict[dg.AssetCheckKey, AssetCheckExecutionRecord] = {}
        self._targets: dict[dg.AssetKey, Target] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            self._records |= instance.event_log_storage.get_latest_asset_check_execution_by_key(some)
            for asset in instance.get_asset_records(list({it.asset_key for it in some})):
                if last := asset.asset_entry.last_materialization_record:
                    target = Target(storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp)
                    self._targets[asset.asset_entry.asset_key] = target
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
        self.results[result.asset_check_key] = result
        self._posted.add(result.asset_check_key)

    def offer(self, result: dg.AssetCheckEvaluation, every_seconds: float, *, heed_text: bool = False) -> None:
        """Post it if its level has changed, and otherwise only now and then."""
        key = result.asset_check_key
        last = self.results.get(key)
        is_news = level_of(result) != (level_of(last) if last else "ok")
        is_news |= heed_text and last is not None and problem_of(last) != problem_of(result)
        is_old = not last or seconds_since(self._records[key].create_timestamp) > every_seconds or self._is_hidden(key)
        if is_news or (is_old and self._has_time):
            self.post(result)

    def keep_shown(self, before_materializing: Iterable[dg.AssetKey] = ()) -> None:
        """Restate the results that are hidden, or that a runless materialization of these assets would hide."""
        assets = set(before_materializing)
        for key, result in self._not_under_way():
            is_doomed = key.asset_key in assets and self._records[key].run_id != RUNLESS
            if (is_doomed or self._is_hidden(key)) and (not result.passed or self._has_time):
                self.post(result, **{RESTATED: True})

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._spare_until

    def _not_under_way(self) -> Iterator[tuple[dg.AssetCheckKey, dg.AssetCheckEvaluation]]:
        """A result that is posted while a run evaluates the check would stay on top of that run's."""
        run_of = cache(self._instance.get_run_by_id)
        for key in self.results.keys() - self._posted:
            record = self._records[key]
            if _result_in(record) or not (run := run_of(record.run_id)) or run.is_finished:
                yield key, self.results[key]

    def _is_hidden(self, key: dg.AssetCheckKey) -> bool:
        record, latest = self._records[key], self._targets.get(key.asset_key)
        if not (result := _result_in(record)):  # by a run that never got to it
            return True
        if not latest or record.run_id == latest.run_id:
            return False
        named = result.target_materialization_data
        return named.storage_id != latest.storage_id if named else record.create_timestamp <= latest.timestamp

    def _last_result(self, key: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
        record = self._records.get(key)
        if record and not _result_in(record):
            ended = self._instance.event_log_storage.get_asset_check_execution_history(
                key, limit=1, status=COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
            )
            record = next(iter(ended), None)
        return _result_in(record) if record else None


def _result_in(record: AssetCheckExecutionRecord) -> dg.AssetCheckEvaluation | None:
    return it if isinstance(it := record.evaluation, dg.AssetCheckEvaluation) else None
