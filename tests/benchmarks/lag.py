"""Measures the time from a commit in Oracle until a query in ClickHouse sees it, under `redoline up`."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import numpy as np

from tests.benchmarks.live import Live
from tests.benchmarks.traffic import Commit, Traffic
from tests.benchmarks.up import Up, redoline_up

_SECONDS_BETWEEN_LOOKS = 0.1
# Looking at more would load ClickHouse more than the writer does.
_MOST_WATCHED = 10
_PARTS = "SELECT sum(value) FROM system.events WHERE event = 'MergeTreeDataWriterBlocks'"


@dataclass
class Lag:
    # For each commit to a watched table.
    seconds: list[float]
    changes_per_second: float
    handovers: int
    # These three span the traffic, and the wait for the last of it.
    wall_seconds: float
    cpu_seconds: float
    parts: int
    peak_bytes: int

    @property
    def p95(self) -> float:
        return float(np.percentile(self.seconds, 95))

    def __str__(self) -> str:
        return (
            f"lag {np.median(self.seconds):.2f} s median, {self.p95:.2f} s p95, {max(self.seconds):.2f} s at most; "
            f"{self.changes_per_second:,.0f} changes/s delivered; {self.handovers} handovers; {self.parts:,} parts"
        )


class Watcher:
    """A commit counts as seen when the reply that first shows it arrives, so each lag errs on the long side."""

    def __init__(self, live: Live, tables: Sequence[str]) -> None:
        self._live, self.tables = live, tables
        self._looks: dict[str, list[tuple[int, float]]] = {table: [(0, 0)] for table in tables}

    def look_until(self, stopped: Event) -> None:
        sql = _newest_ticks(self._live, self.tables)
        while not stopped.wait(_SECONDS_BETWEEN_LOOKS):
            for table, tick in self._live.client.rows(sql):
                if tick > self._looks[table][-1][0]:
                    self._looks[table].append((tick, time.monotonic()))

    def lag_of(self, commit: Commit) -> float | None:
        looks = self._looks[commit.table]
        first = bisect_left(looks, (commit.tick,))
        return looks[first][1] - commit.time if first < len(looks) else None


def measure(live: Live, *, tables: int, busy: int, changes_per_second: int, seconds: float, handovers: int) -> Lag:
    names = [f"t{number}" for number in range(tables)]
    changing = names[:: tables // busy][:busy]
    traffic = Traffic(live.app, names)
    watcher, stopped = Watcher(live, changing[:: -(-busy // _MOST_WATCHED)]), Event()
    live.command("sync")
    with redoline_up(live.config) as up, ThreadPoolExecutor(2) as threads:
        up.settled_writer()
        began, cpu_before, parts_before = time.monotonic(), up.cpu_seconds, _parts(live)
        watching = threads.submit(watcher.look_until, stopped)
        try:
            handing_over = threads.submit(_hand_over, up, handovers, seconds)
            delivered = traffic.run(changing, changes_per_second, seconds)
            handed_over = handing_over.result()
            newest = {commit.table: commit.tick for commit in traffic.commits}
            ticks = _newest_ticks(live, list(newest))
            up.wait_for(lambda: dict(live.client.rows(ticks)) == newest, "copied the last commits")
            watched = [it for it in traffic.commits if it.table in watcher.tables]
            up.wait_for(lambda: watching.done() or None not in map(watcher.lag_of, watched), "shown the last commits")
        finally:
            stopped.set()
        watching.result()
        spent = time.monotonic() - began, up.cpu_seconds - cpu_before, _parts(live) - parts_before
    live.verify(names)
    return Lag(list(map(watcher.lag_of, watched)), delivered, handed_over, *spent, up.peak_bytes)


def _hand_over(up: Up, count: int, seconds: float) -> int:
    """Spread the handovers over the time, and return how many fell within it."""
    began, in_time = time.monotonic(), 0
    for number in range(count):
        time.sleep(max(0, began + seconds * (number + 0.5) / count - time.monotonic()))
        up.hand_over()
        in_time += time.monotonic() < began + seconds
    return in_time


def _newest_ticks(live: Live, tables: Sequence[str]) -> str:
    return " UNION ALL ".join(f"SELECT '{table}', max(tick) FROM {live.database}.{table}" for table in tables)


def _parts(live: Live) -> int:
    return live.client.rows(_PARTS)[0][0]
