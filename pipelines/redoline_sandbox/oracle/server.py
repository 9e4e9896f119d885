"""The simulated Oracle as a whole: a database, its listener and its heartbeat."""

import atexit
import itertools
import threading
from collections.abc import Callable, Collection
from typing import Literal, Self, get_args

from redoline_sandbox.oracle.database import ROOT, SECOND_SITE, Counters, Database, MiningThrottle
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.execution import SqlSession
from redoline_sandbox.oracle.local import LocalSession
from redoline_sandbox.oracle.noise import ship_redo, write_noise
from redoline_sandbox.oracle.profiles import PROFILES
from redoline_sandbox.oracle.settings import RELEASES, LobDialect, Settings
from redoline_sandbox.oracle.storage.anomalies import DEFAULT_ANOMALY_RATE
from redoline_sandbox.oracle.values.charsets import CHARACTER_SETS
from redoline_sandbox.oracle.wire.listener import HOST, Listener

_BEATS_PER_SHIPMENT = 6


class OracleServer:
    """An empty database, listening on loopback from the moment it is made.

    with OracleServer() as server:
        connection = oracledb.connect(user="app", password="app", dsn=server.dsn)
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        capture_password: str = "cdc",
        profile: str = "non-cdb",
        threads: int | None = None,
        host_zone: str = "America/New_York",
        heartbeat_seconds: float | None = 0.25,
        log_size_bytes: int = 16 * 2**20,
        port: int = 0,
        release: Literal["19c", "23ai"] = "19c",
        character_set: str = "AL32UTF8",
        max_string_size: Literal["STANDARD", "EXTENDED"] = "STANDARD",
        lob_dialect: LobDialect = "by-option",
        anomaly_rate: float = DEFAULT_ANOMALY_RATE,
        last_redo_seconds: float = 0,
    ) -> None:
        _require_one_of("profile", profile, PROFILES)
        _require_one_of("release", release, RELEASES)
        _require_one_of("character_set", character_set, CHARACTER_SETS)
        _require_one_of("max_string_size", max_string_size, ("STANDARD", "EXTENDED"))
        _require_one_of("lob_dialect", lob_dialect, get_args(LobDialect))
        threads = PROFILES[profile].threads if threads is None else threads
        if threads < 1:
            raise ValueError("threads must be at least 1")
        self._database = Database(
            Settings(RELEASES[release], CHARACTER_SETS[character_set], max_string_size == "EXTENDED", lob_dialect),
            seed=seed,
            capture_password=capture_password,
            profile=PROFILES[profile],
            threads=threads,
            host_zone=host_zone,
            log_size_bytes=log_size_bytes,
            anomaly_rate=anomaly_rate,
        )
        self._database.journal.last_redo_seconds = last_redo_seconds
        write_noise(self._database)
        self.before_statement: Callable[[str, str], object] | None = None
        """Called with the upper-case user and the SQL before each network statement, outside the database's lock."""
        self._listener = Listener(self._database, port, self._announce)
        self.port = self._listener.port
        self.dsn = f"{HOST}:{self.port}/{self._database.home_container or self._database.name}"
        self.standby_dsn = self.dsn + SECOND_SITE
        self.capture_dsn = self.standby_dsn if PROFILES[profile].captures_from_standby else self.dsn
        self._closed = threading.Event()
        # At exit our threads stop first, and a connection left open would wait for ever to log off.
        atexit.register(self.close)
        if heartbeat_seconds is not None:
            threading.Thread(target=self._beat, args=(heartbeat_seconds,), name="oracle-heartbeat", daemon=True).start()

    @property
    def counters(self) -> Counters:
        return self._database.counters

    @property
    def late_commit_scns(self) -> list[int]:
        """The SCNs of the commits that reached their log late, or have still to."""
        return list(self._database.journal.late_commit_scns)

    def throttle_mining(self, *, rows_per_second: float | None = None, bytes_per_second: float | None = None) -> None:
        """Limit the rows that LogMiner returns and the redo that it scans, for each network session on its own."""
        self._database.mining_throttle = MiningThrottle(rows_per_second, bytes_per_second)

    def session(self, user: str = "app") -> LocalSession:
        database = self._database
        if user.upper() not in database.users:
            raise OracleError(1017, "invalid username/password; logon denied")
        return LocalSession(SqlSession(database, database.users[user.upper()], database.home_container))

    def dba_session(self) -> LocalSession:
        """SYSTEM, in the root if there is one; or the master user of RDS."""
        database = self._database
        if database.profile.rds or not database.multitenant:
            return self.session("admin" if database.profile.rds else "system")
        return LocalSession(SqlSession(database, database.root_users["SYSTEM"], ROOT))

    def _announce(self, user: str, sql: str) -> None:
        if hook := self.before_statement:
            hook(user, sql)

    def _beat(self, seconds: float) -> None:
        beats = itertools.count(1)
        while not self._closed.wait(seconds):
            with self._database.lock:
                write_noise(self._database)
                if next(beats) % _BEATS_PER_SHIPMENT == 0:
                    ship_redo(self._database)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed.set()
        self._listener.close()
        with self._database.lock:
            for session in list(self._database.sessions.values()):
                session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _require_one_of(option: str, given: str, allowed: Collection[str]) -> None:
    if given not in allowed:
        raise ValueError(f"{option} must be {' or '.join(map(repr, allowed))}, not {given!r}")
