"""Requests that follow each other to one server, even through a load balancer."""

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
# Enough for a balancer that takes its hosts in turn to come round to ours.
_TRIES = 12


class Channel:
    """Any request that gets to the address will do."""

    def __init__(self, server: Server) -> None:
        self.server = server
        # What the cluster calls the host at its other end, if that is known.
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
    """An HTTP session. Only the server that took its first request knows it, and the others refuse it unrun.

    So what one request has made sure of still holds for the next. A restart ends it too.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._settings: dict[str, object] = {"session_id": uuid.uuid4().hex, "session_timeout": _SESSION_SECONDS}
        self._used_at = time.monotonic()

    @classmethod
    def are_checked_by(cls, server: Server) -> bool:
        """Tell whether a session that nobody knows is refused. A proxy may drop the parameter that asks for that."""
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
