"""A rate limit shared by all of a process's threads."""

import threading
import time
from collections import deque


class RateLimiter:
    """Blocks callers so that at most `per_second` of them proceed in any second."""

    def __init__(self, per_second: int) -> None:
        self._latest: deque[float] = deque(maxlen=per_second)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            if len(self._latest) == self._latest.maxlen:
                time.sleep(max(0, self._latest[0] + 1 - time.monotonic()))
            self._latest.append(time.monotonic())
