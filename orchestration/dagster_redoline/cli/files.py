"""`import`, `archive` and `rebuild`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption, SomeTables, exit_on, out, printable
from redoline.core.errors import ConfigError

Text = str | None


def import_files(
    context: Context,
    table: Annotated[str, Argument(metavar="TABLE", help="Oracle's name, or the target's.")],
    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV, a spool or Parquet. Together, all its rows.")],
    scn: Annotated[
        int | None, Option(min=1, max=10**18 - 2, help="The export's. Changes are applied from there on.")
    ] = None,
    separator: Annotated[Text, Option(help="One character, or tab.")] = None,
    quote: Annotated[Text, Option(help="What encloses values, or none if quotes are plain text.")] = None,
    escape: Annotated[Text, Option(help="What stands before a quote in a value, or none. By default, a quote.")] = None,
    decimal: Annotated[Text, Option(help="A point or a comma.")] = None,
    date_format: Annotated[Text, Option(help="Oracle's, like DD-MON-RR.")] = None,
    timestamp_format: Annotated[Text, Option(help="If it differs from the dates'.")] = None,
    time_zone: Annotated[Text, Option(help="For times where only the file or the column has a zone.")] = None,
    encoding: Annotated[Text, Option(help="If it is not UTF-8.")] = None,
    null: Annotated[Text, Option(help="The word for NULL.")] = None,
    no_header: Annotated[bool, Option("--no-header", help="It has all the columns, in order, unnamed.")] = False,
    as_written: Annotated[bool, Option("--as-written", help="Take values that look rounded or cut.")] = False,
    feedback_as_rows: Annotated[
        bool, Option("--feedback-as-rows", help="Take lines that may be SQL*Plus's messages.")
    ] = False,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Let files with no rows empty the table.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Replace a table's rows with those of files, in place of a load. Oracle is asked only for its types."""
    from dagster_redoline.assets.files import import_asset
    from dagster_redoline.cli.opening import jobs_of
    from redoline.files.reading import ImportOptions

    given = {"table": table, "files": [str(it.expanduser().absolute()) for it in files], "scn": scn and str(scn)}
    given |= {it.name: context.params[it.name] for it in fields(ImportOptions)}  # each field is one of the flags above
    with jobs_of(config) as jobs:
        followed, asset = jobs.prepare(), import_asset(jobs.pipeline.config.name)
        problems, found = jobs.materialize(asset, {name: it for name, it in given.items() if it is not None})
    exit_on(problems)
    for target, rows in found["rows"].items():
        out.print(printable(f"{target} now has the files' {rows:,} rows in place of any others."))
    if not scn and any(str(it) in found["rows"] for it in followed):
        out.print("Without --scn it takes no changes. To follow Oracle, run `redoline repair`.", style="yellow")


def archive(
    tables: SomeTables = None,
    config: ConfigOption = DEFAULT_CONFIG,
    afresh: Annotated[bool, Option("--afresh", help="Take a new base of each table.")] = False,
) -> None:
    """Give the archive the bases that it lacks, merge its small files and expire old ones."""
    from dagster_redoline.cli.opening import jobs_of

    with jobs_of(config) as jobs:
        if not jobs.pipeline.archive:
            raise ConfigError("The config has no `archive`.", remedy="Add `archive: {path: FOLDER}`.")
        jobs.prepare()
        exit_on(jobs.archive(tables or (), afresh=afresh))
    out.print("The archive is in order.")


def rebuild(
    tables: SomeTables = None,
    config: ConfigOption = DEFAULT_CONFIG,
    source: Annotated[Text, Option("--from", metavar="PATH", help="In place of `archive.path`.")] = None,
) -> None:
    """Build tables from the archive, with the engine that the config now gives them. Never contacts Oracle."""
    from dagster_redoline.assets.files import rebuild_asset
    from dagster_redoline.cli.opening import jobs_of
    from redoline.core.config.sections import without_login

    given: dict[str, object] = {"tables": tables or []}
    if source:
        try:
            given["from"] = without_login(source) if "://" in source else str(Path(source).expanduser().absolute())
        except ValueError as error:
            raise ConfigError(f"--from {error}.", remedy="Leave the login out.") from None
    with jobs_of(config) as jobs:
        problems, found = jobs.materialize(rebuild_asset(jobs.pipeline.config.name), given)
    exit_on(problems)
    for target, moment in found["as_of"].items():
        out.print(printable(f"{target} is rebuilt as of {moment}."))
    for warning in found["warnings"]:
        out.print(printable(warning), style="yellow")
