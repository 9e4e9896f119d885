"""Wraps the ClickHouse driver, and translates its errors into Redoline's."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from clickhouse_connect.driver import Client as Driver
from clickhouse_connect.driver.exceptions import Error as DriverError
from pydantic import SecretStr

from redoline.core.config.target import TargetConfig
from redoline.core.errors import BacklogError, ClickHouseError, LeaseLostError, TransientClickHouseError
from redoline.core.progress import blocking_call
from redoline.core.retry import polling
from redoline.destinations.clickhouse.arrow_reply import BrokenReply
from redoline.destinations.clickhouse.connecting import connect
from redoline.destinations.clickhouse.hosts.profile import PINNED, fixed_setting, require_all_settings
from redoline.destinations.clickhouse.sql import LEASE_PREFIX, quote

# The driver would log each failure as well as raising it.
logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)

Settings = Mapping[str, object]

LOGIN_FAILED = (192, 193, 194, 516)
UNKNOWN_DATABASE, TIMED_OUT, QUERY_ID_IN_USE = 81, 159, 216
NO_SUCH_SESSION, SESSION_IS_BUSY = 372, 373
VIOLATED_CONSTRAINT = 469
_UNFINISHED, ACCESS_DENIED = 341, 497
_TRANSIENT = {
    *(TIMED_OUT, 209, 319),  # the outcome is unknown
    *(202, 203, 210, 241, 279, 439, 473, 745),  # load, memory, network
    *(242, 244, 286, 517, 999),  # replication
    *(NO_SUCH_SESSION, SESSION_IS_BUSY),
}
_MERGES = "See `system.merges` and `system.mutations`."
_REPLICAS = "Bring back the replicas that are down, or lower `target.quorum`."
_BACKLOG = {
    252: _MERGES,  # too many parts
    692: _MERGES,  # too many mutations
    QUERY_ID_IN_USE: _MERGES,  # a statement of a writer that died is still running
    285: _REPLICAS,  # too few are up for the quorum
}
# A statement that names each of 1,000 columns a few times is past ClickHouse's defaults.
_ROOM_FOR_WIDE_TABLES = {"max_query_size": 2**23, "max_ast_elements": 10**6, "max_expanded_ast_elements": 10**7}
_CLOUD_WAKES_WITHIN_SECONDS = 180
_REFUSED_BY_THE_DRIVER = re.compile(r"Setting (\w+) is (?:unknown or )?readonly")
_UNREADABLE_SYSTEM_TABLE = re.compile(r"\bSELECT\b.*? ON (system\.\w+)")
_FAILED_IN_A_VIEW = "while pushing to view"
_THEN = "and then run `redoline sync` or `redoline resume`"


class Server:
    """One address. It connects on first use and after each failure, with the latest password."""

    def __init__(self, url: str, config: TargetConfig, password: Callable[[], SecretStr], *, direct: bool) -> None:
        self.url = url
        self._config, self._password = config, password
        self._pinned = {} if direct else PINNED
        self._connected: Driver | None = None

    def close(self) -> None:
        if self._connected:
            self._connected.close()

    def query(self, sql: str, settings: Settings, fmt: str | None = None) -> bytes:
        with self.translated():
            return self._driver.raw_query(sql, fmt=fmt, settings=dict(settings))

    def stream(self, sql: str, settings: Settings) -> Any:
        """Return the response, which the caller must read inside `translated`."""
        with self.translated():
            return self._driver.raw_stream(sql, fmt="ArrowStream", settings=dict(settings))

    def insert(self, body: Any, settings: Settings) -> int | None:
        """Return how many rows the reply says were written, if it does."""
        with self.translated():  # with no table, the driver sends the body as it is
            reply = self._driver.raw_insert("", insert_block=body, settings=dict(settings))
        return reply.written_rows if "written_rows" in reply.summary else None

    @property
    def release(self) -> tuple[int, ...]:
        with self.translated():
            return tuple(map(int, str(self._driver.server_version).split(".")[:2]))

    def setting(self, name: str) -> str | None:
        with self.translated():
            found = self._driver.server_settings.get(name)
        return found.value if found else None

    def known(self, settings: Settings) -> dict[str, object]:
        with self.translated():
            known = self._driver.server_settings
        return {name: value for name, value in settings.items() if name in known}

    def settable(self, settings: Settings) -> dict[str, Any]:
        """Return those of the settings that the server knows and lets this user change."""
        with self.translated():
            known = self._driver.server_settings
        return {name: value for name, value in settings.items() if name in known and not known[name].readonly}

    @property
    def _driver(self) -> Driver:
        if (driver := self._connected) is None:
            driver = self._connect_once_awake()
            require_all_settings(driver, self._config.user)
            driver.database = None
            for name, value in _ROOM_FOR_WIDE_TABLES.items():
                if (setting := driver.server_settings.get(name)) and not setting.readonly:
                    driver.set_client_setting(name, value)
            for name, pinned in self._pinned.items():
                if name in driver.server_settings:
                    driver.set_client_setting(name, pinned)
            self._connected = driver
        return driver

    def _connect_once_awake(self) -> Driver:
        timeout = self._config.wake_seconds
        if timeout is None:
            timeout = _CLOUD_WAKES_WITHIN_SECONDS * str(urlsplit(self.url).hostname).endswith(".clickhouse.cloud")
        for _ in polling(lambda: f"ClickHouse at {self.url} to wake", timeout=timeout, longest_pause=5):
            try:
                with self.translated():
                    return connect(self.url, self._config, self._password())
            except TransientClickHouseError as error:
                failure = error
        raise failure

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            with blocking_call():
                yield
        except (DriverError, BrokenReply) as error:
            code: int | None = getattr(error, "code", None)
            if code is None or code in LOGIN_FAILED:
                self._connected = None  # drivers share one pool of sockets, so there is nothing to close
            if code == UNKNOWN_DATABASE and f"Database {LEASE_PREFIX}" in str(error):
                raise LeaseLostError from None
            raise self._meaning(code, " ".join(str(error).split())) from None

    def _meaning(self, code: int | None, message: str) -> ClickHouseError:
        cause = f"ClickHouse at {self.url}: {message[:600]}"
        if code is None and (fixed := _REFUSED_BY_THE_DRIVER.fullmatch(message)):
            return fixed_setting(self._config.user, fixed[1])
        if code is None and "Read timed out" in message:
            remedy = "Check that ClickHouse is up. If a statement needs longer, as an ALTER of a large table can, "
            return TransientClickHouseError(code, cause, remedy=remedy + "raise `target.driver.send_receive_timeout`.")
        if code is None:
            remedy = "Check `target.url`, and that ClickHouse is up and can be reached from here."
            return TransientClickHouseError(code, cause, remedy=remedy)
        if code in _BACKLOG:
            return BacklogError(code, cause, remedy=_BACKLOG[code])
        if code == _UNFINISHED and "inactive" in message:
            return BacklogError(code, cause, remedy="Bring back the replicas that are down.")
        if code in _TRANSIENT:
            return TransientClickHouseError(code, cause, remedy="Check ClickHouse's load and its log.")
        if code in LOGIN_FAILED:
            cause = f"ClickHouse at {self.url} refused the login of {self._config.user} (code {code})."
            return ClickHouseError(code, cause, remedy="Check `target.user` and `target.password`.")
        return ClickHouseError(code, cause, remedy=self._remedy_for_refusal(code, message))

    def _remedy_for_refusal(self, code: int, message: str) -> str:
        if _FAILED_IN_A_VIEW in message:
            return f"A materialized view over the table refuses the rows. Correct it or drop it, {_THEN}."
        if code == VIOLATED_CONSTRAINT:
            return f"Oracle has rows that break it. Remove it with ALTER TABLE ... DROP CONSTRAINT, {_THEN}."
        if code == ACCESS_DENIED and (table := _UNREADABLE_SYSTEM_TABLE.search(message)):
            return f"GRANT SELECT ON {table[1]} TO {quote(self._config.user)};"
        return "Run `redoline check`. If the table was altered by hand, undo that or run `redoline reload` for it."
