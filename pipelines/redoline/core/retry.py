"""The one retry policy, and the one way to poll for a condition.

`retrying(config)(work, *arguments)` repeats work that fails with a transient error. Code that schedules its own
retries gets the delay after the n-th failure in a row from `backoff_seconds(config, n)`.
"""

import logging
import math
import random
import time
from collections.abc import Callable, Iterator

import tenacity

from redoline.core import progress
from redoline.core.config.sections import RetryConfig
from redoline.core.errors import BacklogError, TransientError

log = logging.getLogger("redoline")
# Has a logger of its own, so that a Dagster run can copy these messages into its event log.
waiting_log = log.getChild("waiting")

ANNOUNCE_AFTER_SECONDS = 5.0
# Many more doublings would overflow a float.
_MOST_DOUBLINGS = 64


def backoff_seconds(config: RetryConfig, failures: int) -> float:
    """Return the delay after so many failures in a row, counted from 1. It is exponential, with jitter."""
    doubled = config.first_wait_seconds * 2.0 ** min(failures - 1, _MOST_DOUBLINGS)
    return min(doubled, config.longest_wait_seconds) + random.uniform(0, config.first_wait_seconds)


def retrying(config: RetryConfig, on: type[Exception] = TransientError) -> tenacity.Retrying:
    """Retry errors of one kind within the config's limits. A backlog only takes time, so it has no limit."""
    limit = tenacity.stop_after_attempt(config.attempts) | tenacity.stop_after_delay(config.total_seconds)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        wait=lambda attempt: backoff_seconds(config, attempt.attempt_number),
        stop=lambda attempt: limit(attempt) and not isinstance(_error_of(attempt), BacklogError),
        before_sleep=_report_retry,
        sleep=progress.sleep,
        reraise=True,
    )


def polling(
    waiting_for: Callable[[], str] | None = None, *, timeout: float = math.inf, longest_pause: float = 1.0
) -> Iterator[float]:
    """Yield the seconds waited so far: at once, and then after pauses that grow. End once `timeout` has passed.

    A wait that lasts a few seconds is logged once, with what `waiting_for` returns.
    """
    began = time.monotonic()
    while True:
        yield (waited := time.monotonic() - began)
        if waited >= timeout:
            return
        if waiting_for and waited >= ANNOUNCE_AFTER_SECONDS:
            waiting_log.warning("Waiting for %s.", waiting_for())
            waiting_for = None
        progress.sleep(min(0.01 + waited / 10, longest_pause))


def _error_of(attempt: tenacity.RetryCallState) -> BaseException | None:
    return attempt.outcome.exception() if attempt.outcome else None


def _report_retry(attempt: tenacity.RetryCallState) -> None:
    # The text of a library's error may hold a secret, such as the webhook's address.
    if isinstance(error := _error_of(attempt), TransientError):
        log.warning("%s Trying again in %.0f s.", error.cause, attempt.upcoming_sleep)
