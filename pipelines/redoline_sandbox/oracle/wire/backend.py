"""One network connection, as seerdb expects it to be served."""

import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from seerdb.common.datatypes import JSON, BcDate
from seerdb.common.tns_consts import FIELD_VERSION_19_1, FIELD_VERSION_23_4
from seerdb.server.backend import BackendError, BindVar, BlobValue, Capability, ClobValue, Result, SessionInfo
from seerdb.server.identity import ServerIdentity

from redoline_sandbox.oracle.database import ROOT, SECOND_SITE, Database, PlannedFailure
from redoline_sandbox.oracle.errors import OracleError
from redoline_sandbox.oracle.execution import SqlSession
from redoline_sandbox.oracle.grammar.statements import analyse
from redoline_sandbox.oracle.queries import lob_edits
from redoline_sandbox.oracle.results import Outcome
from redoline_sandbox.oracle.session import Session
from redoline_sandbox.oracle.storage.locators import Locator, located
from redoline_sandbox.oracle.values import datetimes, documents, types
from redoline_sandbox.oracle.values.python import python_value
from redoline_sandbox.oracle.values.rowids import rowid_text
from redoline_sandbox.oracle.wire.patches import NationalText
from redoline_sandbox.oracle.wire.rows import FailingRow, WireColumn, describe

StatementHook = Callable[[str, str], None]
_logger = logging.getLogger(__name__)
_BIND_IN, _BIND_IN_OUT = 32, 48


@contextmanager
def _as_backend_errors() -> Iterator[None]:
    try:
        yield
    except OracleError as error:
        raise BackendError(error.message, ora_code=error.code) from None
    except Exception as error:
        _logger.exception("The sandbox failed on a statement")
        raise BackendError(f"internal error code, arguments: [sandbox], [{error!r}]", ora_code=600) from None


def _bound(value: Any) -> Any:
    """Keep the type information that the wire carries and the Python value lacks."""
    value = value.value if isinstance(value, BindVar) else value
    if isinstance(value, float):
        return types.BINARY_DOUBLE, float(value)
    if isinstance(value, NationalText):
        return types.NTEXT, str(value)
    if isinstance(value, JSON):
        return types.JSON, documents.json_text(value.value)
    if isinstance(value, ClobValue):
        return types.CLOB, str(value)
    if isinstance(value, BlobValue):
        return types.BLOB, bytes(value)
    if isinstance(value, BcDate):
        return types.DATE, datetimes.join(
            datetimes.Fields(value.year, value.month, value.day, value.hour, value.minute, value.second)
        )
    return value


class Backend:
    """Answers seerdb's calls for one network connection, by running them in a session."""

    capabilities = frozenset({Capability.TRANSACTIONS})

    def __init__(self, database: Database, before_statement: StatementHook, disconnect: Callable[[], None]) -> None:
        self._database, self._before_statement, self._disconnect = database, before_statement, disconnect
        release = database.settings.release
        self.field_version = FIELD_VERSION_23_4 if database.settings.is_23ai else FIELD_VERSION_19_1
        banner = f"Oracle Database {release.name}, simulated by Redoline".encode()
        self.server_identity = ServerIdentity(
            release.major << 24 | release.update << 16, b"24", b"- Production", banner
        )
        self._username = ""
        self._identity: dict[str, str | None] = {}
        self._opened: Session | None = None

    @functools.cached_property
    def _session(self) -> Session:
        assert self._opened
        return self._opened

    def authenticate(self, username: str) -> str | None:
        self._username = username.strip('"') if username.startswith('"') else username.upper()
        user = self._database.users.get(self._username)
        return user.password if user else None

    def set_client_identity(self, identity: dict[str, str]) -> None:
        self._identity = {name.lower(): text for name, text in identity.items()}

    def open_session(self, attributes: dict[str, str]) -> None:
        database, counters = self._database, self._database.counters
        service = attributes.get("service_name", "").upper()
        site = SECOND_SITE if service.endswith(SECOND_SITE) else ""
        in_root = database.multitenant and service == database.name + site
        container = ROOT if in_root else database.home_container
        user = database.users_in(container).get(self._username)
        if user is None or (in_root and database.profile.rds):
            raise BackendError("invalid username/password; logon denied", ora_code=1017)
        if not user.has("CREATE SESSION"):
            raise BackendError(f"user {user.name} lacks CREATE SESSION privilege; logon denied", ora_code=1045)
        with database.lock:
            self._opened = SqlSession(database, user, container, self._disconnect, site)
            self._opened.tags.update(self._identity)
            counters.logins[user.name] += 1
            counters.open_sessions[user.name] += 1
            counters.peak_sessions[user.name] = max(
                counters.peak_sessions[user.name], counters.open_sessions[user.name]
            )

    def session_info(self) -> SessionInfo:
        session = self._session
        return SessionInfo(session.id, session.serial, self._database.name, session.environment()["DB_NAME"])

    def alter_session(self, statement: str) -> None:
        """The driver sets its time zone while it logs in."""
        self._session.execute(statement.rstrip("\0"))

    def set_end_to_end(self, tags: dict[str, str | None]) -> None:
        self._session.tags.update(tags)

    def _begin(self, sql: str) -> PlannedFailure | None:
        """Run the hook, then fail if that was planned. Return a failure that is planned for mid-fetch."""
        self._before_statement(self._username, sql)
        with self._database.lock:
            self._database.counters.statements[self._username] += 1
            planned, text = self._database.planned_failures, sql.upper()
            failure = next((each for each in planned if each.sql_fragment in text and "SANDBOX." not in text), None)
            if failure:
                planned.remove(failure)
        if failure and (failure.after_rows is None or analyse(sql).is_command):
            raise _planned_error(failure)
        return failure

    def execute(self, sql: str, binds: Sequence[Any] = ()) -> Result:
        with _as_backend_errors():
            failure = self._begin(sql)
            miner = self._session.miner
            began, scanned = time.monotonic(), miner.bytes_scanned
            outcome = self._session.execute(sql, [_bound(each) for each in binds])
            if miner.bytes_scanned > scanned:
                self._charge_for_mining(len(outcome.rows), miner.bytes_scanned - scanned, began)
            if outcome.fields:
                return self._query_result(outcome, failure)
            if outcome.assigned:
                return self._block_result(analyse(sql).bind_names, outcome)
            return Result(rowcount=outcome.rowcount, last_rowid=outcome.last_rowid and rowid_text(outcome.last_rowid))

    def _charge_for_mining(self, rows: int, scanned_bytes: int, began: float) -> None:
        database = self._database
        with database.lock:
            database.counters.rows_mined[self._username] += rows
            database.counters.redo_bytes_scanned[self._username] += scanned_bytes
            # Sleeping gives up the lock, so sessions overlap.
            self._session.sleep(began + database.mining_throttle.least_seconds(rows, scanned_bytes) - time.monotonic())

    def count_round_trip(self) -> None:
        if self._opened:
            self._database.counters.round_trips[self._username] += 1

    def describe(self, sql: str) -> list[WireColumn]:
        with _as_backend_errors():
            outcome = self._session.execute(sql, [None] * len(analyse(sql).bind_names))
            return [describe(each) for each in outcome.fields]

    def _query_result(self, outcome: Outcome, failure: PlannedFailure | None) -> Result:
        self._database.counters.rows_queried[self._username] += len(outcome.rows)
        if failure:
            last = FailingRow((None,) * len(outcome.fields))
            last.error = _planned_error(failure)
            outcome.rows[failure.after_rows :] = [last]
        return Result(columns=[describe(each) for each in outcome.fields], rows=outcome.rows)

    def _block_result(self, names: Sequence[str], outcome: Outcome) -> Result:
        typed = [outcome.assigned.get(name, (types.NULL, None)) for name in names]
        return Result(
            out_binds=[python_value(value, of, self._session.nls) for of, value in typed],
            bind_directions=tuple(_BIND_IN_OUT if name in outcome.assigned else _BIND_IN for name in names),
        )

    def _execute_each(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            with _as_backend_errors():
                self._begin(sql)
                for row in rows:
                    outcomes.append(self._session.execute(sql, [_bound(each) for each in row]))
        except BackendError as error:
            error.rowcount = sum(outcome.rowcount for outcome in outcomes)
            raise
        return outcomes

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        return sum(outcome.rowcount for outcome in self._execute_each(sql, rows))

    def execute_many_rowcounts(self, sql: str, rows: Sequence[Sequence[Any]]) -> tuple[int, list[int]]:
        counts = [outcome.rowcount for outcome in self._execute_each(sql, rows)]
        return sum(counts), counts

    def execute_returning(self, sql: str, rows: Sequence[Sequence[Any]]) -> Result:
        outcomes, nls = self._execute_each(sql, rows), self._session.nls
        returned = [outcome.python_rows(nls) for outcome in outcomes]
        return Result(rowcount=sum(outcome.rowcount for outcome in outcomes), returned_rows=returned)

    def edit_lob(self, lob: Any, position: int, data: bytes | None) -> Any:
        """Write at a position through a fetched locator or, without data, trim to it. Return the new value."""
        lob = lob if isinstance(lob, Locator) else located(lob, None)
        with _as_backend_errors(), self._database.lock:
            if data is None:
                return lob_edits.trim(self._session, lob, position)
            return lob_edits.write(
                self._session, lob, position, data.decode("utf-16-be") if isinstance(lob, str) else data
            )

    def commit(self) -> None:
        with _as_backend_errors():
            self._session.commit()

    def rollback(self) -> None:
        self._session.rollback()

    def close(self) -> None:
        if self._opened:
            self._opened.close()


def _planned_error(failure: PlannedFailure) -> OracleError:
    return OracleError(failure.code, "failure planned with sandbox.fail_next")
