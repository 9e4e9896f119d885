"""`demo` and `sandbox`: the only commands that know of the stand-in servers."""

import json
import shlex
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_redoline.cli.terminal import DEFAULT_PORT, PortOption, exit_on, out
from dagster_redoline.home import DEMO_HOME, DEMO_LINE
from redoline.core.errors import RedolineError

if TYPE_CHECKING:
    from redoline_sandbox.servers import Sandbox
    from redoline_sandbox.shop import Shop

_DATABASE = "shop"
_QUERY = f"SELECT status, count(), sum(total) FROM {_DATABASE}.orders_current GROUP BY status FORMAT PrettyCompact"
_TRANSACTIONS_AFTER_LOAD = 500


def sandbox(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    oracle: Annotated[
        str,
        typer.Option(metavar="PROFILE", help="non-cdb, pdb, pdb-root, rds, rds-cdb, rac, standby or standby-pdb."),
    ] = "non-cdb",
) -> None:
    """Start an empty stand-in Oracle and ClickHouse, write DIR/redoline.yaml, and run until stopped."""
    with _servers(directory, oracle) as servers, suppress(KeyboardInterrupt):
        config = servers.write_config()
        out.print(f"Oracle is at {servers.oracle.dsn}; log in as app, with the password app.")
        out.print(f"Its standby is at {servers.oracle.standby_dsn}.")
        out.print(f"ClickHouse is at {servers.clickhouse.url}; its password is in {config}.")
        out.print("Stop with Ctrl+C.")
        threading.Event().wait()


def demo(
    once: Annotated[bool, typer.Option("--once", help="No UI: load, change, catch up, compare and exit.")] = False,
    port: PortOption = DEFAULT_PORT,
    directory: Annotated[Path, typer.Option(help="Where the demo keeps its files.")] = Path(".redoline-demo"),
) -> None:
    """Copy a live order system from the stand-in Oracle to ClickHouse, with the Dagster UI."""
    with _servers(directory) as servers:
        from redoline_sandbox.shop import Shop

        # The servers start empty, so an earlier demo's cursors would be wrong. The user's own home is left alone.
        home = servers.directory / DEMO_HOME
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(0o700)
        with Shop(servers.oracle.dsn) as shop:
            out.print("Opening the shop in Oracle. It writes some odd redo on purpose, so tables will heal themselves.")
            shop.create()
            config = servers.write_config(_DATABASE)
            with config.open("a") as file:
                file.write(DEMO_LINE)
                file.write("health: {interval_seconds: 10}\n")  # so that the plots fill while someone is looking
            if once:
                _run_once(servers, shop, config)
            else:
                _run_with_ui(servers, shop, config, port)


def _run_once(servers: "Sandbox", shop: "Shop", config: Path) -> None:
    from dagster_redoline.cli.replicate import sync
    from redoline_sandbox.compare import clickhouse_rows, oracle_rows

    out.print("\nLoading, while orders come in.")
    with _trading(shop):
        sync(config)
    out.print(f"\nCatching up on {_TRANSACTIONS_AFTER_LOAD} more transactions.")
    for _ in range(_TRANSACTIONS_AFTER_LOAD):
        shop.step()
    sync(config)

    out.print("\nComparing every value of every row.")
    problems = []
    for table in shop.tables:
        source = oracle_rows(servers.oracle.dsn, f"SELECT * FROM {table}")
        copy = clickhouse_rows(servers.clickhouse, f"SELECT * FROM {_DATABASE}.{table.lower()}_current")
        if source == copy:
            out.print(f"{table}: all {source.total():,} rows are equal.")
        else:
            problems.append(
                f"{table}: the copy lacks {(source - copy).total()} rows and adds {(copy - source).total()}."
            )
    exit_on(problems)


def _run_with_ui(servers: "Sandbox", shop: "Shop", config: Path, port: int) -> None:
    from dagster_redoline.cli.ui import dagster_ui

    out.print("Starting Dagster.")
    with dagster_ui(config, port) as ui, _trading(shop):
        out.print(f"\nThe Dagster UI is at {ui.url}. The sensor loads the tables, then follows their changes.")
        out.print("Once they are loaded, run this a few times and watch the figures move:\n")
        out.print(f"  curl -K {shlex.quote(str(_curl_config(servers)))} -d '{_QUERY}'\n")
        out.print("Stop with Ctrl+C.")
        ui.wait()


def _curl_config(servers: "Sandbox") -> Path:
    """Let curl log in to ClickHouse without the password showing on the screen."""
    path, clickhouse = servers.directory / "clickhouse.curl", servers.clickhouse
    path.touch(0o600)
    path.write_text(f"url = {clickhouse.url}\nuser = {clickhouse.user}:{clickhouse.password}\n")
    return path


@contextmanager
def _trading(shop: "Shop") -> Iterator[None]:
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        workload = thread.submit(shop.run, stop)
        try:
            yield
        finally:
            stop.set()
        workload.result()


@contextmanager
def _servers(directory: Path, profile: str = "non-cdb") -> Iterator["Sandbox"]:
    if not all(map(find_spec, ("chdb", "seerdb", "sqlglot"))):
        raise RedolineError("The sandbox is not installed.", remedy=f"Run: pip install {shlex.quote(_with_sandbox())}")
    from redoline_sandbox.servers import Sandbox, SandboxError

    try:
        servers = Sandbox(directory, profile)
    except SandboxError as error:
        raise RedolineError("The sandbox did not start.", remedy=str(error)) from None
    with servers:
        yield servers


def _with_sandbox() -> str:
    """Name the extra by the wheel, folder or repository that Redoline came from, as it is not on PyPI."""
    origin = json.loads(distribution("redoline").read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return "<Redoline's folder or wheel>[sandbox]"
    vcs = origin.get("vcs_info")
    return f"redoline[sandbox] @ {vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else f"redoline[sandbox] @ {url}"
