"""One session on Oracle. The driver's errors are translated here, once."""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Self

import oracledb
import pyarrow as pa

from redoline.core.config.source import SourceConfig
from redoline.core.errors import OracleError, TransientOracleError
from redoline.core.names import quote
from redoline.core.progress import blocking_call
from redoline.sources.oracle.connecting import connect
from redoline.sources.oracle.deployment import DEPLOYMENT_QUERY, ROOT, Deployment

# LogMiner spells values as the session would. SYYYY keeps the sign of a year BC.
TIMESTAMP_MASK = "SYYYY-MM-DD HH24:MI:SS.FF9"
_SETTINGS = (
    "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN'",
    f"ALTER SESSION SET NLS_DATE_FORMAT = 'SYYYY-MM-DD HH24:MI:SS' NLS_TIMESTAMP_FORMAT = '{TIMESTAMP_MASK}' "
    f"NLS_TIMESTAMP_TZ_FORMAT = '{TIMESTAMP_MASK} TZH:TZM' NLS_NUMERIC_CHARACTERS = '.,'",
    # A logon trigger may have made comparisons ignore case, and a filter must choose the rows that it does in redo.
    "ALTER SESSION SET TIME_ZONE = '+00:00' NLS_COMP = BINARY",
)

# How long Oracle may take over one reply, by the session's purpose, unless `source.driver.call_timeout` says.
# A slow query and a dead session look alike, so no single limit fits. Work that is retried starts with a short limit,
# which grows each time it runs out. A dead session is then replaced soon, and a slow query succeeds on a later try.
# After a timeout the driver waits as long again for Oracle to confirm the cancellation, so a dead session costs double.
FIRST_SECONDS: dict[str, float] = {
    "capture": 50,
    **dict.fromkeys(["load", "lookup", "repair"], 240),
    # These may scan a whole table before their first row, and cancelling them would waste that work.
    **dict.fromkeys(["count", "verify", "poll", "profile"], 6 * 3600),
}
_OTHER_SECONDS = 900
_GROWTH = 8
_MOST_SECONDS = 24 * 3600
# How often a limit has run out in this process, by address and purpose.
_timeouts: Counter[tuple[str, str]] = Counter()

_INTERNAL = "ORA-00600"
_CHECK_NETWORK = "Check `source.dsn`, and that the database is up and can be reached from here."
_CHECK_LOGS = "If it persists, check that the archived logs are on disk: RMAN's CROSSCHECK ARCHIVELOG ALL."
_SEE_ALERT_LOG = "If it persists, have the DBA look in Oracle's alert log."
_RAISE_TIMEOUT = "Check Oracle's load and the network, or raise `source.driver.call_timeout`."
# If Oracle does not confirm the cancellation either, the driver reports a closed connection, with these words.
_TIMED_OUT = re.compile(r"DPY-4024|DPI-1067|ORA-0?3156|socket timed out")
_TRANSIENT = {
    # The connection is lost, or the database is starting or stopping.
    **dict.fromkeys(["DPY-1001", "DPY-4011", "DPY-6000", "DPY-6001", "DPY-6005", "ORA-00028"], _CHECK_NETWORK),
    **dict.fromkeys(["ORA-01033", "ORA-01034", "ORA-01089", "ORA-01109", "ORA-03113", "ORA-03135"], _CHECK_NETWORK),
    **dict.fromkeys(["ORA-12514", "ORA-12516", "ORA-12528", "ORA-16331"], _CHECK_NETWORK),
    # A log was switched, moved or reused while it was being read.
    **dict.fromkeys(["ORA-00308", "ORA-00310", "ORA-00334", "ORA-01284", "ORA-01285"], _CHECK_LOGS),
    **dict.fromkeys(["ORA-01291", "ORA-01343", "ORA-01368"], _CHECK_LOGS),
    # The control file, a cursor, the dictionary or a package changed under the statement.
    **dict.fromkeys(["ORA-00235", "ORA-01001", "ORA-01333", "ORA-04068"], _SEE_ALERT_LOG),
    "ORA-00257": "Oracle's archiver is stuck. Make room for the archived logs.",
    **dict.fromkeys(["ORA-04030", "ORA-04036"], "Lower `capture.window_size`, or raise PGA_AGGREGATE_LIMIT."),
    **dict.fromkeys(["ORA-00018", "ORA-00020", "ORA-02391"], "Lower `source.max_sessions`, or raise Oracle's limit."),
    **dict.fromkeys(["ORA-01466", "ORA-08103"], "Run again once the DDL on this table is a few seconds old."),
    "ORA-08181": "Run the check again.",
    "ORA-01555": "Raise UNDO_RETENTION, or lower `load.piece_size`.",
}
_REMEDIES = {
    _INTERNAL: "This is a fault within Oracle. Have the DBA look in its alert log.",
    # Not transient, since it can last for days, and retrying would hold up every other table meanwhile.
    "ORA-01591": "Run again once that transaction has ended. If it stays in DBA_2PC_PENDING, have the DBA end it as "
    "its coordinator did, with COMMIT FORCE or ROLLBACK FORCE.",
    "ORA-01017": "Check `source.user` and `source.password`.",
    "ORA-28000": "Have the account unlocked: ALTER USER ... ACCOUNT UNLOCK.",
    "ORA-28001": "Give the account a new password, and put it in `source.password`.",
    "ORA-08180": "Oracle no longer knows the SCN of `start.time`. Give `start.scn`, or a later time.",
}
LOGIN_FAILED = ("ORA-01017", "ORA-28000", "ORA-28001")
_RUN_CHECK = "Run `redoline check`, which prints the SQL for any missing grant or setting."


class Session:
    """A connection to Oracle that is tagged with its purpose, and whose calls have a deadline."""

    def __init__(self, config: SourceConfig, purpose: str) -> None:
        self.config, self._purpose = config, purpose
        with self._translated((OSError, UnicodeError)):  # the latter from a host name such as a..b
            self._connection = connect(config, config.dsn)
            self._connection.module = "redoline"
            self.use_for(purpose)
        # The container for this object's statements, and the one that the connection is in now, which `for_mining`
        # shares through the list. None stands for the container of the login.
        self._container: str | None = config.pdb and config.pdb.upper()
        self._entered: list[str | None] = [None]
        try:
            for statement in _SETTINGS:
                self.execute(statement)
        except OracleError:
            self.close()
            raise

    @cached_property
    def deployment(self) -> Deployment:
        return Deployment.of(self.config, self.rows(DEPLOYMENT_QUERY)[0])

    @cached_property
    def for_mining(self) -> "Session":
        """The same connection, but with its statements in the container where LogMiner runs.

        Each statement enters its own container, so mining that is abandoned midway cannot leave the others in the root.
        """
        if not self.deployment.mines_from_root:
            return self
        self._container = self._entered[0] = self.deployment.container
        self._connection.stmtcachesize = 0  # a cursor belongs to the container that it was parsed in
        in_root = copy.copy(self)
        in_root._container = ROOT
        return in_root

    @cached_property
    def container_uid(self) -> int:
        return int(self.value("SELECT con_uid FROM v$containers WHERE con_id = :id", id=self.deployment.container_id))

    def _cursor(self) -> oracledb.Cursor:
        self._enter_container()
        return self._connection.cursor()

    def _enter_container(self) -> None:
        if not self._container or self._container == self._entered[0]:
            return
        try:
            with self._translated(), self._connection.cursor() as cursor:
                cursor.execute(f"ALTER SESSION SET CONTAINER = {quote(self._container)}")
        except OracleError as error:
            if isinstance(error, TransientOracleError) or self._container == ROOT:
                raise
            remedy = "`source.pdb` must name a pluggable database, and needs a common user with SET CONTAINER there."
            raise OracleError(error.code, error.cause, remedy=remedy) from None
        self._entered[0] = self._container

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(oracledb.Error, OSError), blocking_call():  # the connection may be dead already
            self._connection.close()

    def execute(self, sql: str, **binds: object) -> None:
        with self._translated(), self._cursor() as cursor:
            cursor.execute(sql, binds)

    def rows(self, sql: str, **binds: object) -> list[tuple[Any, ...]]:
        with self._translated(), self._cursor() as cursor:
            cursor.arraysize = 1000
            cursor.execute(sql, binds)
            return list(cursor.fetchall())

    def value(self, sql: str, **binds: object) -> Any:
        return self.rows(sql, **binds)[0][0]

    def columns(self, query: str) -> list[oracledb.FetchInfo]:
        with self._translated(), self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM (\n{query}\n) WHERE 1 = 0")
            return list(cursor.description or ())

    def batches(self, sql: str, binds: Mapping[str, object], size: int | None = None) -> Iterator[pa.RecordBatch]:
        self._enter_container()
        with self._translated():
            frames = self._connection.fetch_df_batches(sql, dict(binds), size=size or self.config.fetch_size)
        while (frame := self._fetch(frames)) is not None:
            yield from filter(len, pa.table(frame).to_batches())

    def _fetch(self, frames: Iterator[oracledb.DataFrame]) -> oracledb.DataFrame | None:
        with self._translated():
            return next(frames, None)

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self._connection.version.split("."))

    def use_for(self, purpose: str) -> None:
        """Tag the session with its next use, and give its calls that use's deadline. This costs no round trip."""
        self._purpose = self._connection.action = purpose
        if not self.config.driver.call_timeout:
            growth = _GROWTH ** _timeouts[self.config.dsn, purpose]
            self.limit_calls(min(FIRST_SECONDS.get(purpose, _OTHER_SECONDS) * growth, _MOST_SECONDS))

    def limit_calls(self, seconds: float) -> None:
        self._connection.call_timeout = round(seconds * 1000)

    def current_scn(self) -> int:
        return int(self.value("SELECT current_scn FROM v$database"))

    @contextmanager
    def _translated(self, network_errors: tuple[type[Exception], ...] = (OSError,)) -> Iterator[None]:
        try:
            with blocking_call():
                yield
        except oracledb.Error as error:
            detail = error.args[0]
            message = " ".join(line for line in detail.message.splitlines() if not line.startswith("Help:"))
            codes = re.findall(r"\b(?:ORA|DPY)-\d+", message) or [detail.full_code]
            # ORA-00604 only wraps the real error.
            code = next((code for code in codes if code != "ORA-00604"), codes[0])
            cause = f"Oracle at {self.config.dsn}: {message}"
            if _INTERNAL in codes:  # which the driver reports as a lost connection
                # LogMiner's reader gives this one when DDL runs beside it.
                kind = TransientOracleError if "krvrd" in message else OracleError
                raise kind(_INTERNAL, cause, remedy=_REMEDIES[_INTERNAL]) from None
            if _TIMED_OUT.search(message):
                _timeouts[self.config.dsn, self._purpose] += 1
                raise TransientOracleError(code, cause, remedy=_RAISE_TIMEOUT) from None
            if code in _TRANSIENT or detail.is_session_dead:
                raise TransientOracleError(code, cause, remedy=_TRANSIENT.get(code, _CHECK_NETWORK)) from None
            raise OracleError(code, cause, remedy=_REMEDIES.get(code, _RUN_CHECK)) from None
        except network_errors as error:  # the driver lets name lookups and TLS fail on their own
            raise TransientOracleError("", f"Oracle at {self.config.dsn}: {error}", remedy=_CHECK_NETWORK) from None
