"""An asset for each of the config's exports, with its job and its schedule."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from dagster_redoline.naming import as_code, table_key
from dagster_redoline.resources import (
    as_failure,
    asset_job,
    job_of_asset,
    pipeline_in,
    pipeline_key,
    pipeline_resource,
    running_schedule,
)
from redoline.core.config.export import ExportEntry, Selection
from redoline.core.config.sections import Config
from redoline.core.errors import ConfigError
from redoline.core.quoted_rows import without_rows
from redoline.core.route import Route
from redoline.operations.transfers.export import Exported, export
from redoline.operations.transfers.selections import routes_in, routes_like, routes_read
from redoline.pipeline import Pipeline
from redoline.state.records import Manifest

Exporter = Callable[[Pipeline, ExportEntry], list[Exported]]


def export_definitions(config: Config, manifest: Manifest) -> dg.Definitions:
    """The pipeline's own definitions bring the resources."""
    assets, jobs, schedules = [], [], []
    for entry in config.exports:
        assets.append(_asset(config.name, entry, manifest, export))
        jobs.append(asset_job(_job_name(config.name, entry), [assets[-1]]))
        if entry.schedule != "never":
            schedules.append(_schedule(entry, jobs[-1]))
    return dg.Definitions(assets=assets, jobs=jobs, schedules=schedules)


def command_job(pipeline: Pipeline, entry: ExportEntry, exporter: Exporter) -> dg.JobDefinition:
    """Return the job that `redoline export` runs. Only one of the config's exports is an asset."""
    name = pipeline.config.name
    resources = {pipeline_key(name): pipeline_resource(pipeline.config_path)}
    if entry in pipeline.config.exports:
        return job_of_asset(_job_name(name, entry), _asset(name, entry, pipeline.state.manifest(), exporter), resources)

    @dg.op(required_resource_keys={pipeline_key(name)})
    def export_files(context: dg.OpExecutionContext) -> None:
        context.add_output_metadata(_run(context, name, entry, exporter))

    @dg.job(name=f"{name}_export", resource_defs=resources | {"io_manager": dg.mem_io_manager})
    def job() -> None:
        export_files()

    return job


def _asset(name: str, entry: ExportEntry, manifest: Manifest | None, exporter: Exporter) -> dg.AssetsDefinition:
    @dg.asset(
        key=[name, "exports", entry.name],
        deps={table_key(name, route) for it in entry.tables for route in _routes_behind(it, manifest)},
        description=f"An export to {as_code(str(entry.to))}. Each run replaces the one before.",
        group_name=name,
        kinds={entry.file_format},
        required_resource_keys={pipeline_key(name)},
    )
    def files(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        return dg.MaterializeResult(metadata=_run(context, name, entry, exporter))

    return files


def _run(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, name: str, entry: ExportEntry, exporter: Exporter
) -> dict[str, Any]:
    with as_failure():
        files = exporter(pipeline_in(context, name), entry)
    notices = {it.path: list(map(without_rows, it.notices)) for it in files}
    for notice in (notice for its in notices.values() for notice in its):
        context.log.warning(notice)
    if not entry.allow_stale and (stale := [it.path.name for it in files if it.is_stale]):
        raise dg.Failure(
            f"The export is written, but {', '.join(stale)} may not have Oracle's present rows.\n"
            "Bring the copy up to date and export again, or accept that with --allow-stale or `allow_stale: true`.",
            allow_retries=False,
        )
    return {
        "dagster/row_count": sum(it.rows for it in files),
        "bytes": sum(it.bytes for it in files),
        "files": {str(it.path): {"rows": it.rows, "read": it.how, "notices": notices[it.path]} for it in files},
    }


def _routes_behind(selection: Selection, manifest: Manifest | None) -> list[Route]:
    if not manifest:
        return []
    routes = [*manifest.routes, *(it.route for it in manifest.polled)]
    if selection.table:
        try:
            if named := routes_read(routes, selection.table, manifest.container):
                return named
        except ConfigError:  # the export says so when it runs, and replication goes on meanwhile
            return routes_like(routes, selection.table, manifest.container)
    return routes_in(selection.query or f"FROM {selection.table}", routes, ("", "_current", "_versions", "_exceptions"))


def _job_name(name: str, entry: ExportEntry) -> str:
    return f"{name}_export_{entry.name}"


def _schedule(entry: ExportEntry, job: Any) -> dg.ScheduleDefinition:
    try:
        return running_schedule(f"{job.name}_schedule", job, entry.schedule, entry.time_zone or "UTC")
    except dg.DagsterInvalidDefinitionError:
        raise ConfigError(
            f"The schedule of the export {entry.name} is not a cron expression.",
            remedy='Write it like "30 2 * * *": minute, hour, day, month and weekday.',
        ) from None
