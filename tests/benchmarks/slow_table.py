"""Measures the other tables' lag under `redoline up` while one table's inserts, lookups or mining take long."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np

from redoline_sandbox.clickhouse import ClickHouseServer
from tests.benchmarks.lag import Watcher
from tests.benchmarks.live import Live, live
from tests.benchmarks.traffic import Traffic
from tests.benchmarks.up import Up, redoline_up

_OTHERS = ["t0", "t1", "t2", "t3"]
_CHANGES_PER_SECOND = 40
_MINED_ROWS_PER_SECOND = 400


class Scene:
    """Each trouble strikes a table of its own, one after the other, beside the same traffic on the other tables."""

    def __init__(self, servers: Live, clickhouse: ClickHouseServer, seconds: float) -> None:
        self._servers, self._clickhouse, self._seconds = servers, clickhouse, seconds
        self._traffic = Traffic(servers.app, _OTHERS)
        for table, kind in (("inserts", "VARCHAR2(9)"), ("lookups", "CLOB"), ("mined", "VARCHAR2(9)")):
            servers.app.execute(f"CREATE TABLE {table} (id NUMBER(9) PRIMARY KEY, note {kind})")
        servers.command("sync")
        self._long = servers.oracle.session()
        rows = [(id,) for id in range(int(seconds * _MINED_ROWS_PER_SECOND))]
        self._long.executemany("INSERT INTO mined VALUES (:1, 'long')", rows)
        for _ in range(3):
            servers.app.execute("ALTER SYSTEM SWITCH LOGFILE")
        servers.command("sync")
        servers.oracle.throttle_mining(rows_per_second=_MINED_ROWS_PER_SECOND)

    def p95(self, up: Up, trouble: str | None) -> tuple[float, float]:
        """Return the other tables' lag, and the seconds that the troubled table took to show its change."""
        watcher, stopped, first = Watcher(self._servers, _OTHERS), Event(), len(self._traffic.commits)
        with ThreadPoolExecutor(2) as threads:
            watching = threads.submit(watcher.look_until, stopped)
            troubled = threads.submit(self._strike, up, trouble)
            try:
                self._traffic.run(_OTHERS, _CHANGES_PER_SECOND, self._seconds)
                commits = self._traffic.commits[first:]
                up.wait_for(lambda: None not in map(watcher.lag_of, commits), "shown the last commits")
            finally:
                stopped.set()
            watching.result()
            return float(np.percentile(list(map(watcher.lag_of, commits)), 95)), troubled.result()

    def _strike(self, up: Up, trouble: str | None) -> float:
        if not trouble:
            return 0
        self._clickhouse.around_query = self._delay_insert if trouble == "inserts" else None
        self._servers.oracle.before_statement = self._delay_lookup if trouble == "lookups" else lambda *_: None
        session, began = self._long if trouble == "mined" else self._servers.oracle.session(), time.monotonic()
        session.execute(f"INSERT INTO {trouble} VALUES (-1, 'last')")
        session.commit()
        shown = f"SELECT 1 FROM {self._servers.database}.{trouble} WHERE id = -1"
        up.wait_for(lambda: self._servers.client.rows(shown), f"copied the table {trouble}")
        return time.monotonic() - began

    def _delay_insert(self, sql, run) -> None:
        if sql.startswith("INSERT") and "`inserts`" in sql:
            time.sleep(self._seconds)
        run()

    def _delay_lookup(self, user, sql) -> None:
        if "AS OF SCN" in sql and '"LOOKUPS"' in sql:
            self._servers.oracle.before_statement = lambda *_: None
            time.sleep(self._seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.slow_table", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long each trouble lasts")
    seconds = parser.parse_args().seconds
    with (
        TemporaryDirectory() as directory,
        ClickHouseServer(directory, "benchmark") as clickhouse,
        live({"url": clickhouse.url, "password": clickhouse.password}) as servers,
    ):
        scene = Scene(servers, clickhouse, seconds)
        with redoline_up(servers.config) as up:
            up.settled_writer()
            usual, _ = scene.p95(up, None)
            print(f"usual    {usual:5.2f} s p95", flush=True)
            for trouble in ("inserts", "lookups", "mined"):
                lag, took = scene.p95(up, trouble)
                print(f"{trouble:<8} {lag:5.2f} s p95, {lag / usual:.2f} times that; it took {took:.0f} s", flush=True)
        servers.verify([*_OTHERS, "inserts", "lookups", "mined"])


if __name__ == "__main__":
    main()
