"""The ClickHouse sandbox in a process of its own, so that it shares neither a GIL nor memory with what is measured."""

import os
import secrets
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from redoline.core.config.target import TargetConfig
from redoline.destinations.clickhouse.client import Client
from tests.benchmarks.stopwatch import ROOT

# The `target` section of a config.
TargetSection = dict[str, str]
# The stand-in copies each request's body, and glibc would map fresh pages for every copy. A real server reuses memory.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}


@contextmanager
def clickhouse_process() -> Iterator[TargetSection]:
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | _KEEP_FREED_MEMORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        url, password = server.stdout.readline().split()
        yield {"url": url, "password": password}


@contextmanager
def fresh_database(server: TargetSection) -> Iterator[tuple[TargetSection, Client]]:
    """The database is dropped afterwards, so that its merges do not slow the next run."""
    target = server | {"database": f"benchmark_{uuid.uuid4().hex}"}
    with Client(TargetConfig(**target)) as client:
        try:
            yield target, client
        finally:
            client.execute(f"DROP DATABASE IF EXISTS {target['database']} SYNC")


def _serve_until_input_ends() -> None:
    from redoline_sandbox.clickhouse import ClickHouseServer  # only this process needs the engine

    with TemporaryDirectory() as directory, ClickHouseServer(directory, secrets.token_hex()) as server:
        print(server.url, server.password, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve_until_input_ends()
