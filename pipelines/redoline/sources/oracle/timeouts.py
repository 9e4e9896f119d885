"""How long Oracle may take over one reply, unless `source.driver.call_timeout` says.

A slow query and a dead session look alike, so no single limit fits. Work that is retried starts with a short limit,
which grows each time it runs out. A dead session is then replaced soon, and a slow query succeeds on a later try.
"""

from collections import Counter

# By the session's purpose. After a timeout the driver waits as long again for Oracle to confirm the cancellation, so
# a dead session costs twice these.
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


def default_call_timeout(dsn: str, purpose: str) -> float:
    return float(min(FIRST_SECONDS.get(purpose, _OTHER_SECONDS) * _GROWTH ** _timeouts[dsn, purpose], _MOST_SECONDS))


def note_timeout(dsn: str, purpose: str) -> None:
    _timeouts[dsn, purpose] += 1
