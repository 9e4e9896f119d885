"""Keeps a ClickHouse that hangs from silencing the checks and the webhook. Its driver would wait five minutes."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from redoline.core.errors import TransientClickHouseError

SECONDS_FOR_A_CALL = 10.0
Result = TypeVar("Result")


class RoundTimeout:
    """Runs one health round's ClickHouse calls with a timeout. Once a call has timed out, the rest fail at once."""

    def __init__(self) -> None:
        self._has_run_out = False

    def __call__(self, call: Callable[..., Result], *arguments: object) -> Result:
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(call(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        if not self._has_run_out:
            # This is a daemon thread, since a hung thread in a pool would keep the process from exiting.
            thread = threading.Thread(target=run, name="redoline-health", daemon=True)
            thread.start()
            thread.join(SECONDS_FOR_A_CALL)
        if outcome.done():
            return outcome.result()
        self._has_run_out = True
        raise TransientClickHouseError(
            None, f"ClickHouse did not answer within {SECONDS_FOR_A_CALL:g} s.", remedy="Check its load and its log."
        )
