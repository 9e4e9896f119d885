"""Runs long work on a table beside the writer, so that a large table holds up no other."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from redoline.core.config.sections import RetryConfig
from redoline.core.errors import BacklogError, TransientError
from redoline.runtime.table_task import TableTask
from redoline.state.records import LoadPlan
from redoline.table_errors import table_error

_AT_ONCE = 2
# Most take less, and are then done with in the step that began them.
_PATIENCE_SECONDS = 0.5
# Ending a thousand tables' work in one step would hold up the live ones for minutes.
_MOST_SECONDS_OF_SEQUELS = 2

# Ends the work, in the writer's own thread.
Sequel = Callable[[TableTask], None]


class Builds:
    def __init__(self, retry: RetryConfig) -> None:
        self._retry = retry
        self._failures: Counter[str] = Counter()
        # A live table's short errand must not queue behind another's build.
        self._pools = [ThreadPoolExecutor(_AT_ONCE, f"redoline-{it}") for it in ("build", "errand")]
        # By route id, since the work may replace the table's load.
        self._by_route: dict[str, tuple[str, Future[Sequel]]] = {}
        self._collect_until, self._has_put_off = 0.0, False

    def __contains__(self, plan: LoadPlan) -> bool:
        """Until its work is collected, a table must take no changes."""
        return plan.target.route.id in self._by_route

    @property
    def are_running(self) -> bool:
        return self._has_put_off or not all(work.done() for _, work in self._by_route.values())

    def begin(self, plan: LoadPlan, work: Callable[[], Sequel], *, is_errand: bool = False) -> None:
        self._by_route[plan.target.route.id] = plan.load_id, self._pools[is_errand].submit(work)

    def wait_a_little(self) -> None:
        """Begin a round of `collect`."""
        wait([work for _, work in self._by_route.values()], _PATIENCE_SECONDS)
        self._collect_until, self._has_put_off = time.monotonic() + _MOST_SECONDS_OF_SEQUELS, False

    def collect(self, plan: LoadPlan) -> Sequel | None:
        """Return what is left to do if work for this load has ended, and raise if it failed."""
        if plan not in self or not self._by_route[plan.target.route.id][1].done():
            return None
        if time.monotonic() > self._collect_until:
            self._has_put_off = True
            return None
        load_id, work = self._by_route.pop(plan.target.route.id)
        if load_id != plan.load_id:
            return None
        try:
            sequel = work.result()
        except TransientError as error:
            # The writer's own count of retries starts afresh with each step, and this work can span many.
            self._failures[load_id] += not isinstance(error, BacklogError)
            if self._failures[load_id] >= self._retry.attempts:
                raise table_error(plan.target.route, error) from None
            raise
        del self._failures[load_id]
        return sequel

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)
