"""What `export` does once its options are checked. Importing it takes a second, so only the running command does."""

import gc
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from dagster_redoline.assets.export import command_job
from dagster_redoline.cli.opening import opened
from dagster_redoline.cli.terminal import err, exit_on, out, printable
from dagster_redoline.jobs import Jobs
from dagster_redoline.resources import Progress
from redoline.core.config.export import ExportEntry, ReadOptions, Selection
from redoline.core.config.file import read_config
from redoline.core.errors import ConfigError
from redoline.operations.transfers.export import Exported, export, preview
from redoline.pipeline import Pipeline

_WIDEST_CELL = 80


def configured(config: Path, name: str) -> ExportEntry:
    entries = {it.name: it for it in read_config(config).exports}
    if name not in entries:
        raise ConfigError(f"The config has no export {name}.", remedy=f"It has: {', '.join(entries) or 'none'}.")
    return entries[name]


def write(config: Path, entry: ExportEntry) -> None:
    gc.freeze()
    files: list[Exported] = []
    with opened(config) as (instance, pipeline), err.status("Connecting") as status:

        def show_rows(name: str, rows: int) -> None:
            status.update(Text(f"Exporting {printable(name)}: {rows:,} rows"))

        def exporter(pipeline: Pipeline, entry: ExportEntry) -> list[Exported]:
            files.extend(export(pipeline, entry, show_rows))
            return files

        problems = Jobs(instance, pipeline, Progress()).run(command_job(pipeline, entry, exporter))
    for file in files:
        out.print(printable(f"{file.path}: {file.rows:,} rows, {file.bytes:,} bytes, read {file.how}."))
        for notice in file.notices:
            err.print(printable(notice), style="yellow")
    exit_on(problems)


def show(config: Path, selections: Sequence[Selection], options: ReadOptions, most: int) -> None:
    with opened(config) as (_, pipeline):
        for name, rows, stale in preview(pipeline, selections, options, most + 1):
            table = Table(*(Column(_cell(it)) for it in rows.column_names), box=box.SIMPLE_HEAD, show_edge=False)
            for row in rows[:most].to_pylist():
                table.add_row(*map(_cell, row.values()))
            out.print(printable(f"{name}: the first {most:,} rows" if len(rows) > most else f"{name}: all rows"))
            # Squeezed to the terminal's width, a wide table would show nothing of any value.
            table.width = out.measure(table, options=out.options.update_width(10**6)).maximum
            out.print(table, crop=False)
            for it in stale:
                err.print(printable(it.problem), style="yellow")


def _cell(value: str | None) -> Text:
    if value is None:
        return Text("NULL", style="dim")
    return Text(printable(value[:_WIDEST_CELL]).replace("\n", "\\n") + "…" * (len(value) > _WIDEST_CELL))
