"""Accepts connections on loopback, and serves each on a thread of its own."""

import contextlib
import functools
import logging
import socket
import threading
from collections.abc import Callable

from seerdb.common.exceptions import InterfaceError
from seerdb.common.tns_consts import TNS_DATA
from seerdb.server.framing import PacketStream
from seerdb.server.session import serve_session

from redoline_sandbox.oracle.database import Database
from redoline_sandbox.oracle.wire import patches
from redoline_sandbox.oracle.wire.backend import Backend, StatementHook

HOST = "127.0.0.1"
_logger = logging.getLogger(__name__)


class _CountingStream(PacketStream):  # type: ignore[misc]
    """A request may come in several packets, but its reply is written in one call."""

    def __init__(self, client: socket.socket, on_reply: Callable[[], None]) -> None:
        super().__init__(client)
        self._on_reply = on_reply

    def write_packet(self, packet_type: int, body: bytes) -> None:
        if packet_type == TNS_DATA:
            self._on_reply()
        super().write_packet(packet_type, body)


class Listener:
    """Accepts Oracle clients on a loopback port."""

    def __init__(self, database: Database, port: int, before_statement: StatementHook) -> None:
        patches.install()
        self._database, self._before_statement = database, before_statement
        self._socket = socket.create_server((HOST, port), backlog=128)
        self._clients: set[socket.socket] = set()
        self._closing = False
        self.port: int = self._socket.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, name="oracle-listener", daemon=True)
        self._acceptor.start()

    def _accept(self) -> None:
        with self._socket:
            while True:
                client, _ = self._socket.accept()
                if self._closing:
                    client.close()
                    return
                self._clients.add(client)
                threading.Thread(target=self._serve, args=(client,), name="oracle-session", daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        backend = Backend(self._database, self._before_statement, functools.partial(_hang_up, client))
        try:
            # Without this, each reply of more than one packet waits for a delayed acknowledgement.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serve_session(_CountingStream(client, backend.count_round_trip), backend)
        except (OSError, InterfaceError) as error:
            _logger.debug("A connection ended early: %s", error)
        except Exception:
            _logger.exception("A connection failed")
        finally:
            backend.close()
            self._clients.discard(client)
            client.close()

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        # Closing a socket does not wake `accept` on every platform; a connection does.
        with contextlib.suppress(OSError):
            socket.create_connection((HOST, self.port)).close()
        self._acceptor.join()
        for client in list(self._clients):
            _hang_up(client)


def _hang_up(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
