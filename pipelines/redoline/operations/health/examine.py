"""One round of health checks. It sends each database the same few queries, however many tables there are."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from redoline.core.clock import seconds_since
from redoline.core.errors import ClickHouseError, RedolineError, TableError
from redoline.core.quoted_rows import without_rows
from redoline.core.retry import polling
from redoline.destinations.clickhouse.hosts.server import LOGIN_FAILED, UNKNOWN_DATABASE
from redoline.destinations.clickhouse.status_table import write_status
from redoline.operations.health.lag import limits_of, read_lags, with_lags
from redoline.operations.health.records import HALT, HEALTH, Halt, Health, Reading, last_health, standing_halt
from redoline.operations.health.source import SourceChecks, oldest_needed
from redoline.operations.health.tables import read_tables
from redoline.operations.health.timeout import RoundTimeout
from redoline.pipeline import Pipeline, log
from redoline.state.locks import POLL_SECONDS, WRITER_LOCK
from redoline.state.status import TableStatus, table_statuses

SECONDS_FOR_A_SESSION = 3.0
_SECONDS_FOR_A_QUERY = 10


def examine(
    pipeline: Pipeline, *, ask_oracle: bool = True, timeout: RoundTimeout | None = None
) -> tuple[Health, list[TableStatus]]:
    """Evaluate every check, remember the results, and renew ClickHouse's status table."""
    with pipeline.locks.hold(HEALTH), pipeline.clickhouse() as client:
        statuses, now = table_statuses(pipeline.state), datetime.now(UTC)
        timeout, has_writer = timeout or RoundTimeout(), pipeline.locks.is_held(WRITER_LOCK)
        lags = read_lags(pipeline.config, pipeline.state, statuses, has_writer=has_writer)
        tables = with_lags(read_tables(client, timeout, pipeline.config.health, statuses), lags)
        _write_statuses(pipeline, partial(timeout, write_status, client, pipeline.owner), statuses, now)
        health = last_health(pipeline.state)
        if ask_oracle and pipeline.state.routes():  # polling needs no logs, and no right to ask about them
            health = _with_source(pipeline, health, now)
        health = health.model_copy(update={"checked_at": now, "tables": tables})
        pipeline.state.save_record(HEALTH, health)
    return health, statuses


@contextmanager
def noting_halt(pipeline: Pipeline) -> Iterator[None]:
    """Record any error from the block as a halt of the whole pipeline."""
    try:
        yield
    except Exception as error:
        unexpected = f"The writer failed with {type(error).__name__}.\nIts run's log says more."
        _note_halt(pipeline, str(error) if isinstance(error, RedolineError) else unexpected)
        raise


def expect_writer(pipeline: Pipeline, since: float) -> None:
    """Record a halt if no writer is running, although the caller has expected one since `since`."""
    quiet_for = min(map(seconds_since, (since, pipeline.state.last_step().stepped_at)))
    is_absent = quiet_for > limits_of(pipeline.config).lag_warn_seconds and not pipeline.locks.is_held(WRITER_LOCK)
    if is_absent and pipeline.state.routes() and not standing_halt(pipeline.state):
        _note_halt(pipeline, "No writer is running.\nSee that Dagster's sensor is on, and look at its latest runs.")


def _note_halt(pipeline: Pipeline, problem: str) -> None:
    halt = Halt(problem=problem, at=time.time(), after_step=pipeline.state.last_step().stepped_at)
    pipeline.state.save_record(HALT, halt)


def _with_source(pipeline: Pipeline, earlier: Health, now: datetime) -> Health:
    limits = pipeline.config.health

    def unknown(why: object) -> Health:
        return earlier.model_copy(update={"source": dict.fromkeys(limits.source_checks, Reading.unknown(why))})

    attempts = polling(timeout=SECONDS_FOR_A_SESSION, longest_pause=POLL_SECONDS)
    if not any(pipeline.has_free_session() for _ in attempts):
        if earlier.oracle_checked_at and seconds_since(earlier.oracle_checked_at.timestamp()) < limits.valid_seconds:
            return earlier
        return unknown("Loads or comparisons hold every session.\nRaise `source.max_sessions`.")
    readings = None
    try:
        with pipeline.oracle("health") as session:
            session.limit_calls(_SECONDS_FOR_A_QUERY)  # an Oracle that hangs must not silence the webhook
            checks = SourceChecks(session, limits, oldest_needed(pipeline.state))
            readings = {check: checks.read(check) for check in limits.source_checks}
            return Health(oracle_checked_at=now, source=dict(readings.items()), needed_redo=checks.needed_redo())
    except RedolineError as error:
        return earlier.model_copy(update={"source": readings}) if readings else unknown(error)


def _write_statuses(
    pipeline: Pipeline, write: Callable[..., None], statuses: Sequence[TableStatus], now: datetime
) -> None:
    seconds = pipeline.config.health.valid_seconds + pipeline.config.schedule.every_minutes * 60
    valid_until, halt = now + timedelta(seconds=seconds), standing_halt(pipeline.state)
    by_database: dict[str, list[dict[str, object]]] = {}
    for it in statuses:
        is_halted = halt and it.state not in ("paused", "gone")
        problem = it.problem or (halt if is_halted else None) or ""
        by_database.setdefault(it.route.database, []).append(
            {"pipeline": pipeline.config.name, "source": str(it.route.source), "target": str(it.route)}
            | {"state": "halted" if is_halted else it.state, "problem": without_rows(problem)}
            | {"scn": it.scn, "fresh_as_of": it.fresh_as_of, "updated_at": now, "valid_until": valid_until}
        )
    # The status table is keyed by target, so a refused table, which has none, gets its source's name there.
    refused = [
        {"pipeline": pipeline.config.name, "source": source, "target": f"({source})", "state": "refused"}
        | {"problem": problem, "updated_at": now, "valid_until": valid_until}
        for source, problem in pipeline.state.refusals().items()
    ]
    for database, rows in by_database.items():
        try:
            write(database, [*rows, *refused])
        except ClickHouseError as error:
            # These need no warning: the first load creates the database, and the checks report an unreachable server.
            if error.code not in (UNKNOWN_DATABASE, None, *LOGIN_FAILED):
                log.warning("The status table of %s was not renewed. %s", database, error.cause)
        except TableError as error:
            log.warning("%s", error)
