"""Puts a pipeline's assets, checks, jobs, sensors and schedules together."""

import warnings
from pathlib import Path

import dagster as dg

from dagster_redoline.assets.capture import capture_asset
from dagster_redoline.assets.counts import table_checks
from dagster_redoline.assets.erase import erase_job
from dagster_redoline.assets.export import export_definitions
from dagster_redoline.assets.files import archive_asset, import_asset, rebuild_asset
from dagster_redoline.assets.load import load_asset
from dagster_redoline.assets.poll import poll_asset
from dagster_redoline.assets.verifying import DEPTHS, repair_job, rolling_job, verify_checks
from dagster_redoline.health.checks import health_checks, source_asset
from dagster_redoline.health.exceptions import exceptions_checks
from dagster_redoline.health.sensor import health_sensor
from dagster_redoline.io_managers import resources_of
from dagster_redoline.naming import Job
from dagster_redoline.resources import Progress, asset_job, running_schedule
from dagster_redoline.sensor import replication_sensor
from redoline.core.config.sections import Config
from redoline.state.records import Manifest


def build_definitions(
    config: Config, config_path: Path, manifest: Manifest, progress: Progress | None = None
) -> dg.Definitions:
    name, polled = config.name, [it.route for it in manifest.polled]
    parts = [
        _streamed(config, manifest) if manifest.routes else None,
        _with_job(name, Job.POLL, [poll_asset(config, it, manifest) for it in manifest.polled]) if polled else None,
        _with_job(name, Job.IMPORT, [import_asset(name)]),
        _with_job(name, Job.ARCHIVE, [archive_asset(name, manifest.routes)]) if config.archive else None,
        _with_job(name, Job.REBUILD, [rebuild_asset(name)]) if config.archive else None,
    ]
    jobs = [job for it in filter(None, parts) for job in it.jobs or ()]
    sensors = [
        replication_sensor(name, config_path, [*manifest.routes, *polled], jobs),
        health_sensor(config, config_path),
    ]
    shared = dg.Definitions(sensors=sensors, resources=resources_of(name, config_path, progress or Progress()))
    return dg.Definitions.merge(*filter(None, parts), export_definitions(config, manifest), shared)


def _streamed(config: Config, manifest: Manifest) -> dg.Definitions:
    """Return the definitions for the tables that are copied by CDC."""
    name, routes = config.name, manifest.routes
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # backfill policies
        loads = [load_asset(name, route, manifest.priorities.get(route.id, 0)) for route in routes]
        capture = capture_asset(config, manifest)
    checks: dict[str, list[dg.AssetChecksDefinition]] = {
        Job.CHECK: [table_checks(name, routes), *exceptions_checks(name, routes)],
        Job.HEALTH: list(health_checks(config, routes)),
        **{depth: [verify_checks(name, routes, depth)] for depth in DEPTHS},
    }
    selections: dict[str, dg.AssetSelection] = {
        Job.LOAD: dg.AssetSelection.assets(*loads),
        Job.CAPTURE: dg.AssetSelection.assets(capture).without_checks(),
        **{job: dg.AssetSelection.checks(*its) for job, its in checks.items() if its},
    }
    jobs = {job: asset_job(f"{name}_{job}", selection) for job, selection in selections.items()}
    timetable = [
        ("nightly_check", jobs[Job.CHECK], config.verify.counts),
        *((f"{depth}_schedule", jobs[depth], getattr(config.verify, depth)) for depth in DEPTHS),
    ]
    return dg.Definitions(
        assets=[source_asset(name), *loads, capture],
        asset_checks=[it for its in checks.values() for it in its],
        jobs=[*jobs.values(), repair_job(name), rolling_job(name), erase_job(name)],
        schedules=[running_schedule(f"{name}_{it}", job, cron) for it, job, cron in timetable if cron != "never"],
    )


def _with_job(name: str, job: str, assets: list[dg.AssetsDefinition]) -> dg.Definitions:
    return dg.Definitions(assets=assets, jobs=[asset_job(f"{name}_{job}", assets)])
