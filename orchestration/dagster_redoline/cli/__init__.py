"""The `redoline` command."""

import io
import logging
import os
import signal
import sys

import typer

from dagster_redoline.cli import backing_up, demo, export, files, holding, prove, replicate, setup, watching
from dagster_redoline.cli.terminal import tell_problem
from redoline.core.errors import RedolineError

app = typer.Typer(
    help="Keeps ClickHouse tables an exact, fresh copy of Oracle tables.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can print local variables, and so passwords.
    pretty_exceptions_enable=False,
)
for command in (
    *(demo.demo, demo.sandbox, setup.init, setup.schema, setup.check, setup.plan),
    *(replicate.up, replicate.sync, replicate.reload, replicate.erase, replicate.take_over),
    *(watching.status, watching.health, watching.metrics),
    *(prove.verify, prove.repair, holding.pause, holding.resume, holding.quiesce),
    *(files.archive, files.rebuild, export.export),
    *(backing_up.backup, backing_up.restore),
):
    app.command()(command)
app.command("import")(files.import_files)


def main() -> None:
    # Cursors, run records and logs can hold rows' keys and values, and Dagster would let anyone read them.
    os.umask(0o077)
    # A shell starts background jobs with SIGINT ignored, and Dagster would then ignore SIGTERM too.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("redoline").addHandler(logging.StreamHandler())
    os.environ.setdefault("PGCONNECT_TIMEOUT", "10")  # by default, libpq waits for ever
    try:
        app()
    except RedolineError as error:
        tell_problem(str(error))
        sys.exit(1)
