"""What every run is given: its pipeline, and a place to report progress."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import dagster as dg
import pandas  # noqa: F401  Arrow would import it on first use, and so stall a new writer's first window.

from dagster_redoline.internals import Context, kept_open, resolve_job
from dagster_redoline.liveness import announced_alive
from dagster_redoline.problems import failure
from dagster_redoline.storage.instance import open_pipeline
from redoline.core.errors import RedolineError, TableError
from redoline.core.memory import reuse_freed_memory
from redoline.core.route import Route
from redoline.core.verdict import Difference
from redoline.pipeline import Pipeline
from redoline.state.records import LoadPlan, Verification

# In a run's config, the tables to work on.
TABLES = dg.Field([str], default_value=[], description="Oracle's names, or the targets'. By default, all.")


class Progress:
    """Receives progress reports and ignores them. The commands use a subclass that draws progress bars."""

    def examples(self, route: Route) -> tuple[Difference, ...]:
        """Return the keys that were found to differ, which are stored nowhere."""
        return ()

    def loaded(self, plan: LoadPlan, rows: int) -> None:
        """Report that this many more rows have reached ClickHouse."""

    def caught_up(self, done: int, total: int) -> None:
        """Report how many of the SCNs to catch up on have been applied."""

    def compared(self, route: Route, so_far: Verification) -> None:
        """Report that another slice of the table has been compared."""


# A code location has one set of resource keys for all its pipelines, and for the user's own assets.
def pipeline_key(name: str) -> str:
    return f"redoline_pipeline_named_{name}"


def progress_key(name: str) -> str:
    return f"redoline_progress_{name}"


def pipeline_in(context: Context, name: str) -> Pipeline:
    return cast(Pipeline, getattr(context.resources, pipeline_key(name)))


def progress_in(context: Context, name: str) -> Progress:
    return cast(Progress, getattr(context.resources, progress_key(name)))


def pipeline_resource(config_path: Path) -> dg.ResourceDefinition:
    # The path is all that Dagster sees, so no password can reach its run config, tags or logs.
    @dg.resource(description="The Redoline config, its cursors and its locks.")
    def pipeline(context: dg.InitResourceContext) -> Iterator[Pipeline]:
        assert context.instance is not None
        assert context.run is not None
        assert context.log is not None
        reuse_freed_memory()
        with as_failure():
            opened = open_pipeline(context.instance, config_path)
        instance, run = context.instance, context.run
        with kept_open(instance, run.run_id), announced_alive(instance, opened, run, context.log), opened.clickhouse():
            yield opened

    return pipeline


def asset_job(name: str, selection: dg.AssetSelection | Sequence[dg.AssetsDefinition]) -> Any:
    # A run holds its locks in one process, and a process for each table would cost seconds each.
    return dg.define_asset_job(name, selection, executor_def=dg.in_process_executor)


def job_of_asset(name: str, asset: dg.AssetsDefinition, resources: Mapping[str, Any]) -> dg.JobDefinition:
    """Return a job that runs without the pipeline's other definitions, and so without asking Oracle for the tables."""
    return resolve_job(dg.Definitions(assets=[asset], jobs=[asset_job(name, [asset])], resources=resources), name)


def job_of_op(name: str, op: dg.OpDefinition, description: str | None) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def running_schedule(name: str, job: Any, cron: str, zone: str = "UTC") -> dg.ScheduleDefinition:
    running = dg.DefaultScheduleStatus.RUNNING
    return dg.ScheduleDefinition(name, job=job, cron_schedule=cron, execution_timezone=zone, default_status=running)


def for_each_table(routes: Iterable[Route], work: Callable[[Route], str | None]) -> None:
    """Fail at the end if `work` returns a problem for any table, or raises one. So one table's stops no other."""
    problems = []
    for route in routes:
        try:
            if problem := work(route):
                problems.append(problem)
        except TableError as error:
            problems.append(str(error))
    if problems:
        raise failure(*problems)


@contextmanager
def as_failure() -> Iterator[None]:
    """Show an expected error in Dagster as its cause and remedy."""
    try:
        yield
    except RedolineError as error:
        raise failure(str(error)) from None
