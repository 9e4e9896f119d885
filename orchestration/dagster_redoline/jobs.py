"""Runs a pipeline's Dagster jobs in this process, for the commands that need no daemon."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dagster_redoline import internals
from dagster_redoline.assets.load import chunk_range_tags
from dagster_redoline.assets.poll import AFRESH_TAG
from dagster_redoline.assets.verifying import existing_routes, repair_config
from dagster_redoline.definitions import build_definitions
from dagster_redoline.io_managers import resources_of
from dagster_redoline.naming import ROW_COUNT, Job, check_key, load_key, table_checks_of, table_key, today
from dagster_redoline.problems import whole
from dagster_redoline.resources import Progress, job_of_asset
from redoline.core.route import Route
from redoline.discovery.manifest import discover
from redoline.discovery.matching import tables_named
from redoline.operations.former_copies import remove_revealing_copies
from redoline.operations.health.examine import noting_halt
from redoline.operations.loading.planning import plan_load
from redoline.operations.preflight import require_both_ends
from redoline.operations.scheduler import Kind, due_work
from redoline.operations.transfers.poll import restore_views
from redoline.pipeline import Pipeline
from redoline.state.records import CHUNKS, Depth
from redoline.state.status import table_statuses

# The command prints the failures from the result, so Dagster must not log them as well.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Jobs:
    """Runs jobs for a command. Each method returns the problems that it met, and one table's stops no other."""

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
        polled = [it.route for it in self.pipeline.state.polled() if it.route not in afresh]
        problems = [*self.pipeline.state.refusals().values(), *self._sync_streamed(routes)]
        problems += self._run_due(polled, "poll")
        problems += self._poll([it for it in afresh if it not in routes], tags={AFRESH_TAG: "true"})
        return problems + remove_revealing_copies(self.pipeline) + self._run_due(routes, "archive")

    def _sync_streamed(self, routes: Sequence[Route]) -> list[str]:
        """Load and catch up. Begin again after a repair, or when the writer finds that a table must be reloaded."""
        has_repaired = False
        while True:
            problems = self._run_due(routes, "load")
            failed = set(self._due(routes, "load") if problems else ())
            problems += self._run_due(routes, "catch up") + self._run_due(routes, "rolling")
            if not has_repaired and (damaged := self._due(routes, "repair")):
                has_repaired = True
                if problems := self._repair(damaged, {}):
                    break
            elif set(self._due(routes, "load")) == failed:
                statuses = table_statuses(self.pipeline.state)
                problems += [it.problem for it in statuses if it.state == "repairing" and it.problem]
                break
        return problems + self._run_due(routes, "check")

    def _due(self, routes: Sequence[Route], kind: Kind) -> list[Route]:
        return [it for work in due_work(self.pipeline, routes, [kind], on_demand=True) for it in work.routes]

    def _run_due(self, routes: Sequence[Route], kind: Kind) -> list[str]:
        runners: dict[Kind, Callable[[Sequence[Route]], list[str]]] = {
            "load": self.load,
            "catch up": self.capture,
            "check": self.count,
            "poll": self._poll,
            "rolling": lambda _: self.run(self._job(Job.ROLLING)),
            "archive": lambda _: self.archive(),
        }
        return runners[kind](due) if (due := self._due(routes, kind)) else []

    def prepare(self) -> tuple[Route, ...]:
        manifest = discover(self.pipeline)
        self.has_reached_oracle = True
        require_both_ends(self.pipeline, manifest.routes)
        if manifest.routes or manifest.polled:
            self._definitions = build_definitions(
                self.pipeline.config, self.pipeline.config_path, manifest, self.progress
            )
        return manifest.routes

    def prepare_for(self, tables: Sequence[str] | None) -> list[Route]:
        """Prepare, and return the named tables, or else all that follow the redo and that Oracle still has."""
        self.prepare()
        return existing_routes(self.pipeline.state, tables or ())

    def load(self, routes: Sequence[Route]) -> list[str]:
        keys = [load_key(self._name, route) for route in routes]
        return self._run(Job.LOAD, keys, [], tags=chunk_range_tags(0, CHUNKS - 1))

    def capture(self, routes: Sequence[Route]) -> list[str]:
        return self._run(Job.CAPTURE, [table_key(self._name, route) for route in routes], [], partition_key=today())

    def count(self, routes: Sequence[Route]) -> list[str]:
        keys = [check_key(self._name, it, check) for it in routes for check in table_checks_of(it)]
        return self._run(Job.CHECK, [], keys)

    def uncountable(self, routes: Sequence[Route]) -> list[str]:
        return [
            f"{it.source} cannot be counted, as its `ttl` is by the age of its changes."
            for it in routes
            if ROW_COUNT not in table_checks_of(it)
        ]

    def erase(self, tables: Sequence[str]) -> list[str]:
        self.prepare()
        tables_named(self.pipeline.state, self.pipeline.state.all_routes(), tables)  # a wrong name begins no run
        return self._run_op(Job.ERASE, {"tables": list(tables)})

    def verify(self, routes: Sequence[Route], depth: Depth, options: dict[str, Any]) -> list[str]:
        keys = [check_key(self._name, it, depth) for it in routes]
        return self._run(depth, [], keys, config={"ops": {f"{self._name}_{depth}_checks": {"config": options}}})

    def repair(self, routes: Sequence[Route], options: dict[str, Any]) -> list[str]:
        """Repair the tables, and then repeat any of their counts that had failed."""
        problems = self._repair(routes, options) if routes else []
        return problems or self._run_due(routes, "check")

    def _repair(self, routes: Sequence[Route], options: dict[str, Any]) -> list[str]:
        return self.run(self._job(Job.REPAIR), repair_config(self._name, routes, options))

    def _run_op(self, name: str, config: dict[str, Any]) -> list[str]:
        job = self._job(name)
        return self.run(job, internals.config_of_only_op(job, config))

    def archive(self, tables: Sequence[str] = (), *, afresh: bool = False) -> list[str]:
        config = {"tables": list(tables), "afresh": afresh}
        return self._run_op(Job.ARCHIVE, config) if self.pipeline.state.routes() else []

    def materialize(self, asset: dg.AssetsDefinition, config: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
        """Run an asset that needs no list of tables, and return its metadata too."""
        resources = resources_of(self._name, self.pipeline.config_path, Progress())
        job = job_of_asset(f"{self._name}_{asset.key.path[-1]}", asset, resources)
        result = self._result(job, internals.config_of_only_op(job, config))
        return _problems(result), internals.materialized_metadata(result)

    def _poll(self, routes: Sequence[Route], **options: Any) -> list[str]:
        keys = [table_key(self._name, it) for it in routes]
        defined = internals.check_keys_of(self._definitions) if keys else set()
        return self._run(Job.POLL, keys, [it for it in defined if it.asset_key in keys], **options)

    @property
    def _name(self) -> str:
        return self.pipeline.config.name

    def _run(self, job: str, assets: list[dg.AssetKey], checks: list[dg.AssetCheckKey], **options: Any) -> list[str]:
        if not assets and not checks:
            return []
        return self.run(internals.subset(self._job(job), assets, checks), **options)

    def _job(self, name: str) -> dg.JobDefinition:
        return internals.resolve_job(self._definitions, f"{self._name}_{name}")

    def run(self, job: dg.JobDefinition, config: dict[str, Any] | None = None, **options: Any) -> list[str]:
        return _problems(self._result(job, config or {}, **options))

    def _result(self, job: dg.JobDefinition, config: dict[str, Any], **options: Any) -> dg.ExecuteInProcessResult:
        with internals.kept_open(self.instance, run_id := str(uuid.uuid4())):
            return job.execute_in_process(
                _QUIET | config, instance=self.instance, raise_on_error=False, run_id=run_id, **options
            )


def _problems(result: dg.ExecuteInProcessResult) -> list[str]:
    return list(map(whole, internals.failures_of(result)))
