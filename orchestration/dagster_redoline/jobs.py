"""Runs a pipeline's Dagster jobs in this process, for the commands that need no daemon."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dagster_redoline.assets.load import chunk_range_tags
from dagster_redoline.assets.poll import AFRESH_TAG
from dagster_redoline.definitions import build_definitions, job_of
from dagster_redoline.naming import (
    ARCHIVE_JOB,
    CAPTURE_JOB,
    CHECK_JOB,
    ERASE_JOB,
    LOAD_JOB,
    POLL_JOB,
    REPAIR_JOB,
    ROLLING_JOB,
    ROW_COUNT,
    load_key,
    table_checks_of,
    table_key,
    today,
)
from dagster_redoline.problems import whole
from dagster_redoline.resources import Progress
from dagster_redoline.storage.instance import kept_open
from redoline.core.route import Route
from redoline.discovery.manifest import discover
from redoline.discovery.matching import tables_named
from redoline.operations.former_copies import remove_revealing_copies
from redoline.operations.health.examine import noting_halt
from redoline.operations.loading.planning import plan_load
from redoline.operations.preflight import require_both_ends
from redoline.operations.transfers.poll import due_for_poll, restore_views
from redoline.operations.verification.count import due_for_count
from redoline.operations.verification.repair import due_for_repair
from redoline.operations.verification.rolling import is_round_due
from redoline.pipeline import Pipeline
from redoline.state.due_loads import not_loaded
from redoline.state.records import CHUNKS, Depth
from redoline.state.status import table_statuses

# Failures are read from the result, and told once.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Jobs:
    """Each method returns the problems that it met. One table's problem does not stop the others."""

    instance: dg.DagsterInstance
    pipeline: Pipeline
    progress: Progress
    has_reached_oracle: bool = False

    def sync(self, reload: Sequence[str] = ()) -> list[str]:
        with noting_halt(self.pipeline):
            routes = self.prepare()
        afresh = tables_named(self.pipeline.state, self.pipeline.state.all_routes(), reload)
        for route in (it for it in afresh if it in routes):
            plan_load(self.pipeline, route, afresh=True)
        restore_views(self.pipeline)
        due = [it.route for it in due_for_poll(self.pipeline, by_the_clock=False) if it.route not in afresh]
        problems = [*self.pipeline.state.refusals().values(), *self._follow(routes), *self._poll(due)]
        problems += self._poll([it for it in afresh if it not in routes], tags={AFRESH_TAG: "true"})
        problems += remove_revealing_copies(self.pipeline)
        return problems + (self.archive() if self.pipeline.config.archive else [])

    def _follow(self, routes: Sequence[Route]) -> list[str]:
        state, has_repaired = self.pipeline.state, False
        while True:
            problems = self.load(not_loaded(state, routes))
            unloaded = not_loaded(state, routes)
            failed = unloaded if problems else []
            problems += self.capture([route for route in routes if route not in unloaded])
            if is_round_due(self.pipeline, routes):
                problems += self._execute(self._definitions.resolve_job_def(f"{self._name}_{ROLLING_JOB}"), {})
            if not has_repaired and (owed := due_for_repair(self.pipeline, routes)):
                has_repaired = True
                if problems := self._repair(owed, {}):
                    break
            elif not_loaded(state, routes) == failed:  # else the writer has found that a table must be reloaded
                problems += [it.problem for it in table_statuses(state) if it.state == "repairing" and it.problem]
                break
        return problems + self.count(due_for_count(self.pipeline, routes, retry_failed=True))

    def prepare(self) -> tuple[Route, ...]:
        manifest = discover(self.pipeline)
        self.has_reached_oracle = True
        require_both_ends(self.pipeline, manifest.routes)
        if manifest.routes or manifest.polled:
            self._definitions = build_definitions(
                self.pipeline.config, self.pipeline.config_path, manifest, self.progress
            )
        return manifest.routes

    def load(self, routes: Sequence[Route]) -> list[str]:
        keys = [load_key(self._name, route) for route in routes]
        return self._run(LOAD_JOB, keys, [], tags=chunk_range_tags(0, CHUNKS - 1))

    def capture(self, routes: Sequence[Route]) -> list[str]:
        return self._run(CAPTURE_JOB, [table_key(self._name, route) for route in routes], [], partition_key=today())

    def count(self, routes: Sequence[Route]) -> list[str]:
        keys = [dg.AssetCheckKey(table_key(self._name, it), check) for it in routes for check in table_checks_of(it)]
        return self._run(CHECK_JOB, [], keys)

    def uncountable(self, routes: Sequence[Route]) -> list[str]:
        return [
            f"{it.source} cannot be counted, as its `ttl` is by the age of its changes."
            for it in routes
            if ROW_COUNT not in table_checks_of(it)
        ]

    def erase(self, tables: Sequence[str]) -> list[str]:
        self.prepare()
        tables_named(self.pipeline.state, self.pipeline.state.all_routes(), tables)  # a wrong name begins no run
        return self._run_op(ERASE_JOB, {"tables": list(tables)})

    def verify(self, routes: Sequence[Route], depth: Depth, options: dict[str, Any]) -> list[str]:
        keys = [dg.AssetCheckKey(table_key(self._name, it), depth) for it in routes]
        return self._run(depth, [], keys, {"ops": {f"{self._name}_{depth}_checks": {"config": options}}})

    def repair(self, routes: Sequence[Route], options: dict[str, Any]) -> list[str]:
        """A count that has failed is taken again."""
        problems = self._repair(routes, options) if routes else []
        return problems or self.count(due_for_count(self.pipeline, routes, retry_failed=True))

    def _repair(self, routes: Sequence[Route], options: dict[str, Any]) -> list[str]:
        return self._run_op(REPAIR_JOB, options | {"tables": list(map(str, routes))})

    def _run_op(self, name: str, config: dict[str, Any]) -> list[str]:
        job = self._definitions.resolve_job_def(f"{self._name}_{name}")
        return self._execute(job, {"ops": {job.nodes[0].name: {"config": config}}})

    def archive(self, tables: Sequence[str] = (), *, afresh: bool = False) -> list[str]:
        return (
            self._run_op(ARCHIVE_JOB, {"tables": list(tables), "afresh": afresh})
            if self.pipeline.state.routes()
            else []
        )

    def materialize(self, asset: dg.AssetsDefinition, config: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
        """Run an asset that needs no list of tables, and return its metadata too."""
        job = job_of(self._name, asset, self.pipeline.config_path)
        result = self._result(job, {"ops": {job.nodes[0].name: {"config": config}}})
        events = result.asset_materializations_for_node(job.nodes[0].name)
        return _problems(result), {name: it.value for event in events for name, it in event.metadata.items()}

    def _poll(self, routes: Sequence[Route], **options: Any) -> list[str]:
        keys = [table_key(self._name, it) for it in routes]
        defined = self._definitions.resolve_asset_graph().asset_check_keys if keys else set()
        return self._run(POLL_JOB, keys, [it for it in defined if it.asset_key in keys], **options)

    def run(self, job: dg.JobDefinition) -> list[str]:
        """Run a job that brings its own resources, without asking Oracle for the tables."""
        return self._execute(job, {})

    @property
    def _name(self) -> str:
        return self.pipeline.config.name

    def _run(
        self,
        job: str,
        assets: list[dg.AssetKey],
        checks: list[dg.AssetCheckKey],
        config: dict[str, Any] | None = None,
        **options: Any,
    ) -> list[str]:
        if not assets and not checks:
            return []
        whole = self._definitions.resolve_job_def(f"{self._name}_{job}")
        return self._execute(
            whole.get_subset(asset_selection=set(assets), asset_check_selection=set(checks)), config or {}, **options
        )

    def _execute(self, job: dg.JobDefinition, config: dict[str, Any], **options: Any) -> list[str]:
        return _problems(self._result(job, config, **options))

    def _result(self, job: dg.JobDefinition, config: dict[str, Any], **options: Any) -> dg.ExecuteInProcessResult:
        with kept_open(self.instance, run_id := str(uuid.uuid4())):
            return job.execute_in_process(
                _QUIET | config, instance=self.instance, raise_on_error=False, run_id=run_id, **options
            )


def _problems(result: dg.ExecuteInProcessResult) -> list[str]:
    problems = [_describe(event) for event in result.get_step_failure_events()]
    problems += [str(it.metadata["problem"].value) for it in result.get_asset_check_evaluations() if not it.passed]
    if not result.success and not problems:
        problems.append(f"Dagster run {result.run_id} failed; its log in the UI says why.")
    return list(map(whole, problems))


def _describe(failure: dg.DagsterEvent) -> str:
    data = failure.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return data.user_failure_data.description
    if data.error and data.error.cls_name == "DagsterExecutionInterruptedError":
        raise KeyboardInterrupt
    return data.error.to_string() if data.error else str(failure.message)
