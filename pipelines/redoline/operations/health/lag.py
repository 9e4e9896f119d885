"""The `lag` check, for the table that readers see. It needs only stored state, so `status` can evaluate it too."""

from collections.abc import Sequence

from redoline.core.clock import seconds_since
from redoline.core.config.health import HealthConfig
from redoline.core.config.sections import Config
from redoline.operations.health.records import Health, Reading, last_health
from redoline.state.status import TableStatus
from redoline.state.store import State

# Where the writer's lock cannot be seen, the writer counts as absent after this long without a step.
_QUIET_SECONDS = 60


def limits_of(config: Config, poll_minutes: float = 0) -> HealthConfig:
    """Return the lag thresholds, raised by the scheduled wait. A polled table also gets one interval for its poll."""
    minutes = max(config.schedule.every_minutes, config.schedule.business_every_minutes, poll_minutes) + poll_minutes
    limits = {it: getattr(config.health, it) + 60 * minutes for it in ("lag_warn_seconds", "lag_fail_seconds")}
    return config.health.model_copy(update=limits)


def read_lags(config: Config, state: State, statuses: Sequence[TableStatus], *, has_writer: bool) -> dict[str, Reading]:
    """Return the `lag` results by route id. A table with `mode: snapshot` is not meant to be fresh, and has none."""
    usual = limits_of(config)
    polled = {it.route.id: limits_of(config, it.minutes) for it in state.polled()}
    return {
        it.route.id: _lag(it, polled.get(it.route.id, usual), has_writer=has_writer)
        for it in statuses
        if it.is_readable and it.route.mode != "snapshot" and "lag" not in config.health.skip
    }


def with_lags(tables: dict[str, dict[str, Reading]], lags: dict[str, Reading]) -> dict[str, dict[str, Reading]]:
    others = {id: {check: it for check, it in checks.items() if check != "lag"} for id, checks in tables.items()}
    return others | {id: {"lag": it} | others.get(id, {}) for id, it in lags.items()}


def current_health(config: Config, state: State, statuses: Sequence[TableStatus]) -> Health:
    """Return the last round's results with up-to-date lags. Stored lags would stay green if Redoline were down."""
    health, has_writer = last_health(state), seconds_since(state.last_step().stepped_at) < _QUIET_SECONDS
    lags = read_lags(config, state, statuses, has_writer=has_writer)
    return health.model_copy(update={"tables": with_lags(health.tables, lags)})


def _lag(status: TableStatus, limits: HealthConfig, *, has_writer: bool) -> Reading:
    if status.gone:
        return Reading()
    remedy = _remedy(status, has_writer=has_writer)
    if (seconds := status.lag_seconds) is None:
        return Reading.unknown(f"It is not known how old the rows of {status.route} are.\n{remedy}")
    problem = f"{status.route} may lack what Oracle has committed in the last {seconds:,.0f} s.\n{remedy}"
    last = {"last_batch_seconds": status.last_batch.lag_seconds} if status.last_batch else {}
    return Reading.of(seconds, limits.lag_warn_seconds, limits.lag_fail_seconds, problem, seconds=seconds, **last)


def _remedy(status: TableStatus, *, has_writer: bool) -> str:
    if status.stoppage:
        return f"It is {status.state}, and `redoline status` says why."
    if not status.follows_redo:
        return "No poll has ended since. Run `redoline sync`, or under `redoline up` see the latest poll's run."
    if not has_writer:
        return "No writer is running. Run `redoline up` or `redoline sync`."
    return status.slowed or "Its plots show which stage takes the time, and the capture run's log any retries."
