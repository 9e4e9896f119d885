"""`up`, `sync`, `reload`, `erase` and `take-over`."""

from pathlib import Path
from typing import Annotated

import typer

from dagster_redoline.cli.terminal import (
    DEFAULT_CONFIG,
    DEFAULT_HOST,
    DEFAULT_PORT,
    ConfigOption,
    PortOption,
    SomeTables,
    exit_on,
    out,
    printable,
)

TablesArgument = Annotated[list[str], typer.Argument(metavar="TABLE...", help="Oracle's name, or the target's.")]


def up(
    config: ConfigOption = DEFAULT_CONFIG,
    port: PortOption = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address of the UI, which has no login.")] = DEFAULT_HOST,
) -> None:
    """Run the Dagster UI, daemon and sensor for this config, until stopped."""
    from dagster_redoline.cli.ui import dagster_ui

    with dagster_ui(config, port, host) as ui:
        out.print(f"The Dagster UI is at {ui.url}. Stop with Ctrl+C.")
        ui.wait()


def sync(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Load what is not loaded, apply all that was committed before now, and exit."""
    _sync(config, [])


def reload(tables: TablesArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Load tables afresh beside the old ones, and swap them in."""
    _sync(config, tables)


def erase(tables: TablesArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Remove the rows that Oracle has deleted from ClickHouse's disks and the archive, soft deletes too."""
    from dagster_redoline.cli.opening import jobs_of

    with jobs_of(config) as jobs:
        exit_on(jobs.erase(tables))
    out.print("The deleted rows are erased.")


def take_over(tables: SomeTables = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Let this config replace tables of another config, Dagster home or Oracle database."""
    from dagster_redoline.cli.opening import opened
    from redoline.discovery.manifest import known_manifest
    from redoline.discovery.matching import tables_named
    from redoline.operations.loading import takeover

    with opened(config) as (_, pipeline):
        known_manifest(pipeline)
        routes = tables_named(pipeline.state, known := pipeline.state.all_routes(), tables or ()) or known
        count = sum(takeover.take_over(pipeline, it) for it in routes)
    out.print(f"Tables taken over: {count}. They keep their rows until `sync`, `up` or `reload` loads them.")


def _sync(config: Path, reload: list[str]) -> None:
    from dagster_redoline.cli import report
    from dagster_redoline.cli.opening import jobs_of
    from dagster_redoline.health.exceptions import set_aside_notices
    from redoline.state.status import table_statuses

    with jobs_of(config) as jobs:
        problems = jobs.sync(reload)
        statuses = table_statuses(jobs.pipeline.state)
        notices = set_aside_notices(jobs.pipeline)
    if statuses:
        out.print(report.positions(statuses))
    for notice in notices:
        out.print(printable(notice), style="yellow")
    exit_on(problems)
