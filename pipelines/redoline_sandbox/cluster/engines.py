"""The real engines behind a cluster. chdb allows one to a process, so they are reached over HTTP."""

import json
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from redoline_sandbox.clickhouse import USER, ClickHouseFault, ClickHouseServer, Result


@dataclass(frozen=True)
class Engine:
    """The address and login of the ClickHouse that holds one shard's data."""

    url: str
    password: str
    user: str = USER

    def ask(self, sql: str, options: Mapping[str, str] | None = None, data: bytes | memoryview = b"") -> bytes:
        return self.run(sql, options, data).body

    def run(self, sql: str, options: Mapping[str, str] | None = None, data: bytes | memoryview = b"") -> Result:
        given = {**(options or {}), "user": self.user, "password": self.password}
        with closing(HTTPConnection(urlsplit(self.url).netloc)) as connection:
            connection.request("POST", f"/?{urlencode(given)}", sql.encode() + b"\n" + data)
            reply = connection.getresponse()
            body = reply.read()
        if code := reply.getheader("X-ClickHouse-Exception-Code"):
            raise ClickHouseFault(int(code), body.decode(errors="replace").partition("DB::Exception: ")[2])
        summary = json.loads(reply.getheader("X-ClickHouse-Summary", "{}"))  # a streamed reply has none
        return Result(body, written_rows=int(summary.get("written_rows", 0)))


@contextmanager
def engine_process(directory: Path, config: Path | None = None) -> Iterator[Engine]:
    command = [sys.executable, "-c", f"import {__name__} as it; it.serve_until_input_ends()", str(directory)]
    command += [str(config)] if config else []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield Engine(*process.stdout.readline().split())


def serve_until_input_ends() -> None:
    directory, *config = map(Path, sys.argv[1:])
    with ClickHouseServer(directory, secrets.token_hex(), config=next(iter(config), None)) as server:
        print(server.url, server.password, flush=True)
        sys.stdin.read()
