"""Sends a series of requests to one server, even through a load balancer."""

import json
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from redoline.core.errors import TransientClickHouseError
from redoline.destinations.clickhouse.hosts.server import NO_SUCH_SESSION, SESSION_IS_BUSY, Server, Settings

Reply = TypeVar("Reply")
Send = Callable[[Server, Settings], Reply]

# ClickHouse forgets a session after this long without a request.
_SESSION_SECONDS = 60
# A round-robin load balancer should reach the session's host within this many tries.
_TRIES = 12


class Channel:
    """Sends requests to an address, whichever server answers there."""

    def __init__(self, server: Server) -> None:
        self.server = server
        # The cluster's name for the host at the other end, if it is known.
        self.host = ""

    def send(self, request: Send[Reply]) -> Reply:
        return request(self.server, {})

    def query(self, sql: str, settings: Settings | None = None, fmt: str | None = None) -> bytes:
        return self.send(lambda server, own: server.query(sql, {**(settings or {}), **own}, fmt))

    def rows(self, sql: str, settings: Settings | None = None) -> list[list[Any]]:
        unquoted = self.server.settable({"output_format_json_quote_64bit_integers": 0})
        reply = self.query(sql, {**unquoted, **(settings or {})}, "JSONCompactEachRow")
        return [json.loads(line) for line in reply.splitlines()]


class Session(Channel):
    """A channel that is pinned to one server by an HTTP session, which all other servers refuse.

    What one request has checked on that server therefore still holds for the next. A restart ends the session too.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._settings: dict[str, object] = {"session_id": uuid.uuid4().hex, "session_timeout": _SESSION_SECONDS}
        self._used_at = time.monotonic()

    @classmethod
    def are_checked_by(cls, server: Server) -> bool:
        """Tell whether an unknown session is refused. A proxy may drop the parameter that asks for that."""
        try:
            server.query("SELECT 1", {**cls(server)._settings, "session_check": 1})
        except TransientClickHouseError as error:
            if error.code == NO_SUCH_SESSION:
                return True
            raise
        return False

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._used_at + _SESSION_SECONDS / 2

    def send(self, request: Send[Reply]) -> Reply:
        tries = 0
        while True:
            try:
                reply = request(self.server, self._settings)
            except TransientClickHouseError as error:
                if error.code not in (NO_SUCH_SESSION, SESSION_IS_BUSY) or (tries := tries + 1) == _TRIES:
                    raise
                if error.code == SESSION_IS_BUSY:  # some releases reply a moment before they free it
                    time.sleep(0.005 * tries)
            else:
                self._settings["session_check"], self._used_at = 1, time.monotonic()
                return reply
