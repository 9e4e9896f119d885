"""Runs Dagster's UI and daemon as a child process."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import count
from pathlib import Path

import psutil

from dagster_redoline.cli.opening import opened, pipeline_of
from dagster_redoline.cli.terminal import DEFAULT_HOST, tell_problem
from dagster_redoline.cli.watching import serving_metrics
from dagster_redoline.home import home_for
from dagster_redoline.internals import wake_sensors
from redoline.core.errors import RedolineError
from redoline.discovery.manifest import discover
from redoline.operations.preflight import require_both_ends
from redoline.state.store import State

Address = IPv4Address | IPv6Address
_SECONDS_TO_STOP = 10
_SECONDS_TO_RELOAD = 180
_SECONDS_BETWEEN_LOOKS = 5
_RELOAD = {"query": "mutation { reloadWorkspace { __typename } }"}


class DagsterUi:
    """Starts, watches and stops the `dagster dev` process of `redoline up`."""

    def __init__(self, config: Path, address: Address, port: int, state: State) -> None:
        self._state, self._address = state, address
        near = _near(address)
        self.url = f"http://{f'[{near}]' if ':' in near else near}:{port}"
        self._config, self._port, self._home = config, port, home_for(config)
        # Dagster's child processes are noted while it runs, since they cannot be found once it has died.
        self._family: set[psutil.Process] = set()

    def start(self, log_mode: str = "wb") -> None:
        self._loaded = self._to_show()
        command = [sys.executable, "-m", "dagster", "dev", "-m", "dagster_redoline.code_location"]
        command += ["-h", str(self._address), "-p", str(self._port)]
        command += ["--log-level", "warning", "--code-server-log-level", "warning"]
        environment = os.environ | {"DAGSTER_HOME": str(self._home), "REDOLINE_CONFIG": str(self._config.resolve())}
        # The runs print every event, so their output goes to a file.
        with (self._home / "dagster.log").open(log_mode) as log:
            self._dagster = subprocess.Popen(command, env=environment, cwd=self._home, stdout=log, stderr=log)
        while self._is_running():
            if _is_listening(self._address, self._port):
                return
            time.sleep(0.2)
        raise RedolineError(
            f"Dagster stopped with status {self._dagster.returncode}.", remedy=f"{self._home / 'dagster.log'} says why."
        )

    def wait(self) -> None:
        """Keep Dagster running until the user stops the command. `dagster dev` ends if its daemon or UI dies."""
        with suppress(KeyboardInterrupt):
            for second in count():
                time.sleep(1)
                if not self._is_running():
                    tell_problem("Dagster has stopped, and is being started again.")
                    self.stop()
                    self.start(log_mode="ab")
                elif second % _SECONDS_BETWEEN_LOOKS == 0:
                    self._reload_if_outdated()

    def _reload_if_outdated(self) -> None:
        """The sensor finds new tables and columns, but only Dagster's web server can have the definitions rebuilt."""
        if (shown := self._to_show()) == self._loaded:
            return
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/graphql", json.dumps(_RELOAD).encode(), headers)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError, HTTPException), without_proxy.open(request, timeout=_SECONDS_TO_RELOAD):
            self._loaded = shown

    def _to_show(self) -> object:
        manifest = self._state.manifest()
        return manifest and manifest.shown

    def stop(self) -> None:
        """Interrupt every process, as Ctrl+C does. If only `dagster dev` is stopped, its runs go on writing."""
        if self._family:
            self._is_running()
        for stop in (signal.SIGINT, signal.SIGKILL):
            for process in self._family:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(stop)
            self._family = set(psutil.wait_procs(self._family, timeout=_SECONDS_TO_STOP)[1])

    def _is_running(self) -> bool:
        if self._dagster.poll() is not None:
            return False
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._dagster.pid)
            self._family = {root, *root.children(recursive=True), *filter(psutil.Process.is_running, self._family)}
        return True


@contextmanager
def dagster_ui(config: Path, port: int, host: str = DEFAULT_HOST) -> Iterator[DagsterUi]:
    address = _free_address(host, port)
    if not address.is_loopback:
        tell_problem(f"The UI has no login: whoever can reach port {port} of {host} can start and stop runs.")
    with opened(config) as (instance, _):
        wake_sensors(instance)
    with pipeline_of(config) as pipeline, ExitStack() as metrics:
        require_both_ends(pipeline, discover(pipeline).routes)
        for problem in pipeline.state.refusals().values():
            tell_problem(problem)
        if pipeline.config.health.metrics_port:
            try:
                metrics.enter_context(serving_metrics(config))
            except RedolineError as error:  # no reason not to replicate
                tell_problem(str(error))
        ui = DagsterUi(config, address, port, pipeline.state)
        try:
            ui.start()
            yield ui
        finally:
            ui.stop()


def _free_address(host: str, port: int) -> Address:
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server((str(place[0]), port), family=family) as probe:
            return ip_address(probe.getsockname()[0])
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise RedolineError(f"Port {port} is in use.", remedy="Choose another with --port.") from None
        remedy = "Give --host an address of this machine, and --port one that this user may open."
        raise RedolineError(f"Cannot serve the UI on {host}, port {port}: {error}.", remedy=remedy) from None


def _near(address: Address) -> str:
    """Return where this machine reaches a server that listens there."""
    return {4: DEFAULT_HOST, 6: "::1"}[address.version] if address.is_unspecified else str(address)


def _is_listening(address: Address, port: int) -> bool:
    with suppress(OSError), socket.create_connection((_near(address), port), timeout=5):
        return True
    return False
