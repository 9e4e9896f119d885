"""`status`, `health` and `metrics`."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagster_redoline.cli.terminal import DEFAULT_CONFIG, ConfigOption, JsonOption, exit_on, out
from redoline.core.errors import RedolineError

if TYPE_CHECKING:
    from redoline.core.config.sections import Config
    from redoline.state.store import State

_WATCH_SECONDS = 1


def status(
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Renew it every second, until stopped.")] = False,
) -> None:
    """Show each table's state, lag, last batch and totals, and the oldest log needed. Contacts neither database."""
    from rich.live import Live

    from dagster_redoline.cli.report import Overview

    with _stored(config) as (settings, state):
        if not watch:
            overview = Overview.of(settings, state)
            if as_json:
                print(json.dumps(overview.as_json(), indent=2))
            else:
                out.print(overview.drawn())
            exit_on(overview.problems)
            if overview.is_stale:  # the page has said why
                raise typer.Exit(1)
            return
        is_live = out.is_terminal and not as_json
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            live = stack.enter_context(Live(console=out, auto_refresh=False)) if is_live else None
            while True:
                overview = Overview.of(settings, state)
                if live:
                    live.update(overview.drawn(with_problems=True), refresh=True)
                elif as_json:
                    print(json.dumps(overview.as_json()), flush=True)
                else:
                    out.print(overview.drawn(with_problems=True), "")
                time.sleep(_WATCH_SECONDS)


def health(config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """Evaluate the health checks now. The exit status is 0 only if all of them pass."""
    from dagster_redoline.cli.opening import opened
    from dagster_redoline.cli.report import Overview
    from dagster_redoline.health.reporting import report_health
    from redoline.operations.health.records import last_health

    with opened(config) as (instance, pipeline):
        report_health(instance, pipeline)
        overview = Overview.of(pipeline.config, pipeline.state, last_health(pipeline.state))
    if as_json:
        print(json.dumps(overview.checks_as_json(), indent=2))
    else:
        out.print(overview.drawn_checks())
    exit_on(overview.findings + overview.problems)


def metrics(
    config: ConfigOption = DEFAULT_CONFIG,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="In place of `health.metrics_port`.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Print them and exit.")] = False,
) -> None:
    """Serve the figures of `status` to Prometheus, until stopped. Contacts neither database."""
    from prometheus_client import generate_latest

    from redoline.operations.health.metrics import Metrics

    if once:
        with _stored(config) as (settings, state):
            print(generate_latest(Metrics(settings, state)).decode(), end="")
        return
    with serving_metrics(config, port), suppress(KeyboardInterrupt):
        threading.Event().wait()


@contextmanager
def serving_metrics(config: Path, port: int | None = None) -> Iterator[None]:
    from prometheus_client import CollectorRegistry, start_http_server

    from redoline.operations.health.metrics import Metrics

    with _stored(config) as (settings, state):
        host, port, registry = settings.health.metrics_host, port or settings.health.metrics_port, CollectorRegistry()
        if not port:
            raise RedolineError("`health.metrics_port` is 0.", remedy="Choose a port with --port.")
        registry.register(Metrics(settings, state))
        try:
            server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            remedy = "Choose another `health.metrics_port` or `health.metrics_host`."
            raise RedolineError(f"Cannot serve metrics on {host}, port {port}: {error}.", remedy=remedy) from None
        with server:
            out.print(f"Prometheus can scrape http://{f'[{host}]' if ':' in host else host}:{port}/metrics.")
            try:
                yield
            finally:
                server.shutdown()


@contextmanager
def _stored(config: Path) -> Iterator[tuple["Config", "State"]]:
    from dagster_redoline.home import SqliteCursors, has_default_storage, home_for
    from redoline.core.config.file import read_config
    from redoline.state.store import state_of

    if has_default_storage(home := home_for(config)):
        settings = read_config(config)
        with closing(SqliteCursors(home)) as cursors:
            yield settings, state_of(cursors, settings.name, config)
    else:
        from dagster_redoline.cli.opening import opened

        with opened(config) as (_, pipeline):
            yield pipeline.config, pipeline.state
