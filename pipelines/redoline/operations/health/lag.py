"""The check `lag`, of the table that readers see. It needs only the stored state, so `status` can evaluate it too."""

from collections.abc import Sequence

from redoline.core.clock import seconds_since
from redoline.core.config.health import HealthConfig
from redoline.core.config.sections import Config
from redoline.operations.health.records import Health, Reading, last_health
from redoline.state.status import TableStatus
from redoline.state.store import State

# A writer that has taken no step for so long is taken to be absent, where its lock cannot be seen.
_QUIET_SECONDS = 60


def limits_of(config: Config, poll_minutes: float = 0) -> HealthConfig:
    """The wait that `schedule` asks for is no lag. Nor is the time between polls, and as long again for the poll."""
    minutes = max(config.schedule.every_minutes, config.schedule.business_every_minutes, poll_minutes) + poll_minutes
    limits = {it: getattr(config.health, it) + 60 * minutes for it in ("lag_warn_seconds", "lag_fail_seconds")}
    return config.health.model_copy(update=limits)


def read_lags(config: Config, state: State, statuses: Sequence[TableStatus], *, has_writer: bool) -> dict[str, Reading]:
    """Return them by route id. A snapshot is not meant to be fresh, and has none."""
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
    """Return what the last round saw, with the lags as they are now, since rounds stop when all of Redoline does."""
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
