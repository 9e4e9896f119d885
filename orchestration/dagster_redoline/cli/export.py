"""`export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption
from redoline.core.errors import ConfigError


class Format(StrEnum):
    """The kinds of file that `export` writes."""

    PARQUET = "parquet"
    CSV = "csv"
    CONSOLE = "console"


def export(
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TABLE]...", help="Oracle's name, a target's, or any ClickHouse table."),
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="PATH", help="A .parquet or .csv file, or a folder. Without it, a preview.")
    ] = None,
    query: Annotated[list[str] | None, Option(metavar="SQL", help="A SELECT to export. May be repeated.")] = None,
    filter: Annotated[str | None, Option(metavar="SQL", help="A condition on the rows, in ClickHouse's SQL.")] = None,
    partition: Annotated[list[str] | None, Option(help="A partition to read. May be repeated.")] = None,
    format: Annotated[Format | None, Option(case_sensitive=False, help="By default PATH's, else Parquet.")] = None,
    escape_formulas: Annotated[
        bool | None,
        Option(help="Whether a CSV file is for a spreadsheet, so that ' goes before text that it would run."),
    ] = None,
    allow_stale: Annotated[
        bool, Option("--allow-stale", help="Exit with 0 even if a copy is paused or far behind.")
    ] = False,
    binary: Annotated[list[str] | None, Option(metavar="COLUMN", help="It holds bytes. May be repeated.")] = None,
    batch_size: Annotated[int | None, Option(help="The most rows that ClickHouse sends at a time.")] = None,
    parallel: Annotated[int | None, Option(help="The most queries at a time.")] = None,
    time_zone: Annotated[str | None, Option(metavar="ZONE", help="Stands in for the server's.")] = None,
    host: Annotated[list[str] | None, Option(metavar="URL", help="A replica to read. May be repeated.")] = None,
    rows: Annotated[int, Option(min=1, max=10_000, help="How many a preview shows.")] = 20,
    name: Annotated[str | None, Option(help="Run this one of the config's `exports` instead.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Write tables or queries from ClickHouse to Parquet or CSV, or show their first rows. Never contacts Oracle."""
    from dagster_redoline.cli import exporting
    from redoline.core.config.export import ExportEntry, ReadOptions, Selection, checked

    narrowing = {"filter": filter, "partitions": partition, "binary": binary}
    reading = {"batch_size": batch_size, "parallel": parallel, "time_zone": time_zone, "hosts": host}
    if name:
        writes = to or format or allow_stale or escape_formulas is not None
        if tables or query or writes or any(narrowing.values()) or any(reading.values()):
            raise ConfigError("--name runs an export as the config has it.", remedy="Leave out the other options.")
        exporting.write(config, exporting.configured(config, name))
        return
    queries = query or []
    wanted = [{"table": it} for it in tables or []]
    wanted += [{"query": it, "name": f"query_{at}" if queries[1:] else "query"} for at, it in enumerate(queries, 1)]
    if not wanted:
        raise ConfigError("There is nothing to export.", remedy="Give a TABLE, --query or --name.")
    selections = [checked(Selection, {**it, **narrowing}) for it in wanted]
    if to is None or to == Path("-"):
        if format not in (None, Format.CONSOLE):
            raise ConfigError(f"The format {format} needs a path.", remedy="Give one with --to.")
        exporting.show(config, selections, checked(ReadOptions, reading), rows)
    elif format is Format.CONSOLE:
        raise ConfigError("A preview on the console writes no file.", remedy="Leave out --to or --format.")
    else:
        writing = {"to": to.expanduser().absolute(), "format": format, "escape_formulas": escape_formulas}
        writing["allow_stale"] = allow_stale
        exporting.write(config, checked(ExportEntry, {"name": "command", "tables": selections, **writing, **reading}))
