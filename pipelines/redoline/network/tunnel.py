"""Carries connections through an SSH server. It all runs on one thread of this process, and so ends with it."""

import asyncio
import logging
import os
import threading
from contextlib import closing, suppress
from functools import cache, partial
from typing import Any

import asyncssh

from redoline.core.config.login import Ssh
from redoline.core.errors import ConfigError, RedolineError, TransientError
from redoline.network.ssh_login import log_in

# It logs each channel.
logging.getLogger("asyncssh").setLevel(logging.WARNING)

LOOPBACK = "127.0.0.1"
_PIECE_BYTES = 2**18
_making = threading.Lock()


class Tunnel:
    """Local ports outlast the SSH connection, which the next caller opens again after a drop."""

    def __init__(self, ssh: Ssh, section: str) -> None:
        self._ssh, self._section = ssh, section
        self._connection: asyncssh.SSHClientConnection | None = None
        self._logging_in = asyncio.Lock()
        self._ports: dict[tuple[str, int], int] = {}
        self._failures: dict[int, RedolineError] = {}
        self._carrying: set[asyncio.Task[Any] | None] = set()  # the loop holds its tasks only weakly
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="redoline-ssh", daemon=True).start()

    def local_port(self, host: str, port: int) -> int:
        """Return a port on loopback that leads to this address, as the SSH server sees it."""
        return asyncio.run_coroutine_threadsafe(self._listen(host, port), self._loop).result()

    def failure_at(self, local_port: int) -> RedolineError | None:
        """Return why the latest connection to that port led nowhere. Its driver saw only a closed socket."""
        return self._failures.get(local_port)

    async def _listen(self, host: str, port: int) -> int:
        await self._connected()
        if (host, port) not in self._ports:
            server = await asyncio.start_server(partial(self._carry, host, port), LOOPBACK, 0, limit=_PIECE_BYTES)
            self._ports[host, port] = server.sockets[0].getsockname()[1]
        return self._ports[host, port]

    async def _connected(self) -> asyncssh.SSHClientConnection:
        async with self._logging_in:
            if self._connection is None or self._connection.is_closed():
                self._connection = await log_in(self._ssh, self._section)
            return self._connection

    async def _carry(self, host: str, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        local_port = writer.get_extra_info("sockname")[1]
        self._carrying.add(task := asyncio.current_task())
        with closing(writer):
            try:
                far_reader, far_writer = await self._open(host, port)
                self._failures.pop(local_port, None)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
            except RedolineError as error:
                self._failures[local_port] = error
            finally:
                self._carrying.discard(task)

    async def _open(self, host: str, port: int) -> tuple[asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]]:
        connection = await self._connected()
        try:
            return await asyncio.wait_for(connection.open_connection(host, port), self._ssh.timeout_seconds)
        except (asyncssh.Error, OSError) as error:
            server = f"The SSH server {self._ssh.host}:{self._ssh.port}"
            if isinstance(error, asyncssh.ChannelOpenError) and error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
                raise ConfigError(
                    f"{server} does not let {self._ssh.user} connect to {host}:{port}.",
                    remedy="Have that allowed in its sshd_config, by AllowTcpForwarding and PermitOpen.",
                ) from None
            raise TransientError(
                f"{server} cannot reach {host}:{port}: {str(error) or 'it did not answer in time'}.",
                remedy="Give the database's address as that server sees it, and check that the database is up.",
            ) from None


def tunnel_through(ssh: Ssh, section: str) -> Tunnel:
    with _making:
        return _tunnel(ssh, section, os.getpid())


@cache
def _tunnel(ssh: Ssh, section: str, _process: int) -> Tunnel:
    """A forked process needs its own, as it inherits no thread."""
    return Tunnel(ssh, section)


async def _copy(
    reader: asyncio.StreamReader | asyncssh.SSHReader[bytes], writer: asyncio.StreamWriter | asyncssh.SSHWriter[bytes]
) -> None:
    with closing(writer), suppress(asyncssh.Error, OSError):  # the driver reports the broken connection
        while piece := await reader.read(_PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
