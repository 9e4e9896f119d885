"""`init`, `schema`, `check` and `plan`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption, out, printable
from redoline.core.errors import OracleError, RedolineError
from redoline.core.findings import Finding


def init(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Write a commented config to fill in, and its schema for editors."""
    from dagster_redoline.config_schema import write_config

    write_config(config)
    out.print(f"Wrote {config}. Fill it in, then run `redoline check`.")


def schema() -> None:
    """Print the config's JSON Schema."""
    from dagster_redoline.config_schema import schema_text

    print(schema_text(), end="")


def check(
    config: ConfigOption = DEFAULT_CONFIG,
    profile: Annotated[
        bool, typer.Option("--profile", help="Also sample each table, for values that will not fit and narrower types.")
    ] = False,
    script: Annotated[
        bool, typer.Option("--script", help="Only print the script with which a DBA sets Oracle up for this config.")
    ] = False,
    oracle: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="With --script, do not connect: non-cdb, pdb, pdb-root, rds, rds-cdb, standby or standby-pdb.",
        ),
    ] = None,
) -> None:
    """Test both ends, and print the SQL that fixes each finding."""
    if script:
        _print_script(config, oracle)
        return
    if oracle:
        raise RedolineError("--oracle says which script to print.", remedy="Add --script, or leave --oracle out.")
    from dagster_redoline.cli.opening import opened
    from redoline.operations.preflight import check_everything
    from redoline.operations.profile import profiles

    with opened(config) as (_, pipeline):
        routes, findings = check_everything(pipeline, lambda line: out.print(printable(line)))
        _print(findings)
        for it in profiles(pipeline, routes) if profile else ():
            out.print(printable(f"{it.route.source} -> {it.route}: {it.extent}."))
            _print(it.findings)
            findings += it.findings
            if it.narrower:
                out.print("Narrower types fit these rows. To use them, make this the `columns` of the table's entry:")
                out.print(printable(textwrap.indent(it.narrower, "    ")))
    if any(finding.blocks for finding in findings):
        raise typer.Exit(1)
    out.print(f"Both ends are ready. Tables to copy: {len(routes)}.")


def plan(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show what the next run would create, read and rebuild. Changes nothing."""
    from dagster_redoline.cli.opening import opened
    from redoline.operations.plan import table_plans

    refusals: list[str] = []
    with opened(config) as (_, pipeline):
        found = list(table_plans(pipeline, refusals.append))
    for it in found:
        colour = {"refuse": "red", "rebuild": "yellow"}.get(it.action)
        out.print(printable(f"{it.route.source} -> {it.route} ({it.route.engine}): {it.action}"), style=colour)
        out.print(printable(textwrap.indent("\n".join(it.details), "    ")))
    if not found:
        out.print("The config names no table that exists.")
    for problem in refusals:
        out.print(printable(problem), style="red")
    if refusals or any(it.action == "refuse" for it in found):
        raise typer.Exit(1)


def _print_script(path: Path, kind: str | None) -> None:
    from redoline.core.config.file import read_config
    from redoline.sources.oracle.session import Session
    from redoline.sources.oracle.setup_script import KINDS, deployment_named, setup_script

    config = read_config(path)
    if kind:
        deployment = deployment_named(kind, config)
    else:
        try:
            with Session(config.source, "check") as session:
                deployment = session.deployment
        except OracleError as error:
            offline = f"If the user does not exist yet, add --oracle with one of: {', '.join(KINDS)}."
            raise RedolineError(error.cause, remedy=f"{error.remedy} {offline}") from None
    typer.echo(printable(setup_script(deployment, config)), nl=False)


def _print(findings: list[Finding]) -> None:
    for finding in findings:
        label, colour = ("Problem", "red") if finding.blocks else ("Warning", "yellow")
        out.print(printable(f"{label}: {finding.problem}"), style=colour)
        out.print(printable(textwrap.indent(finding.fix, "    ")))
