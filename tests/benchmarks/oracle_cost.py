"""Counts what following the redo costs Oracle, and times a catch-up with one session and with four."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from redoline.runtime.waiting import follow
from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle import OracleServer
from tests.benchmarks.costs import Cost, Overlapping, cost_of, following, mining_with
from tests.support.replica import Replica

_LOGS, _STATEMENTS_PER_LOG = 32, 200
_WINDOWS, _STATEMENTS_PER_WINDOW, _LONG_ROWS_PER_WINDOW = 20, 50, 100
# Slow enough that the simulator's own work, which does not overlap, is a small part of the time.
_THROTTLES = {"rows_per_second": 200, "bytes_per_second": 50_000}
_FEWEST_TIMES_AS_FAST = 3


@contextmanager
def _loaded(clickhouse: ClickHouseServer) -> Iterator[tuple[Replica, Overlapping]]:
    with (
        OracleServer(capture_password="capture-secret", anomaly_rate=0) as oracle,
        TemporaryDirectory() as directory,
        closing(Replica(oracle, clickhouse, Path(directory))) as replica,
    ):
        work = Overlapping(replica)
        replica.commit("ALTER SYSTEM ARCHIVE LOG CURRENT")
        replica.sync()
        yield replica, work
        work.commit()
        oracle.throttle_mining()
        replica.sync()
        replica.assert_equal("t")


def _tell(name: str, cost: Cost, remark: str = "") -> None:
    figures = f"{cost.passes:7,}{cost.redo_bytes / 1e3:12,.0f}{cost.rows_mined:12,}{cost.round_trips:13,}"
    print(f"{name:<46}{figures}  {remark}".rstrip(), flush=True)


def catch_up(clickhouse: ClickHouseServer, sessions: int, throttle: str) -> float:
    with _loaded(clickhouse) as (replica, work):
        work.fill_logs(_LOGS, _STATEMENTS_PER_LOG)
        replica.app.execute("BEGIN sandbox.heartbeat; END;")
        logs = "SELECT SUM(blocks * block_size) FROM v$archived_log WHERE dest_id = 1 AND sequence# > 1"
        ((written,),) = replica.app.execute(logs)
        replica.oracle.throttle_mining(**{throttle: _THROTTLES[throttle]})
        with mining_with(replica, sessions):
            began = time.monotonic()
            cost = cost_of(replica, replica.catch_up)
            seconds = time.monotonic() - began
        replica.assert_equal("t")
    name = f"Catch-up, {sessions} at {_THROTTLES[throttle]:,} {throttle.replace('_', ' ')}"
    _tell(name, cost, f"{seconds:.1f} s; {cost.redo_bytes / int(written):.2f} times the redo written")
    return seconds


def idle(clickhouse: ClickHouseServer, seconds: float) -> None:
    with _loaded(clickhouse) as (replica, _):
        _tell(
            f"{seconds:g} idle seconds",
            cost_of(replica, lambda: list(follow(replica.pipeline, replica.sinks, seconds))),
        )


def windows(clickhouse: ClickHouseServer, *, has_long_transaction: bool) -> None:
    with _loaded(clickhouse) as (replica, work):
        long, costs = replica.oracle.session(), []
        with following(replica) as step:
            for window in range(_WINDOWS + 1):
                keys = [(-window * _LONG_ROWS_PER_WINDOW - at - 1,) for at in range(_LONG_ROWS_PER_WINDOW)]
                long.executemany("INSERT INTO t (id) VALUES (:1)", keys)
                if not has_long_transaction:  # the same redo, for the logs' sake, is then in short ones
                    long.commit()
                work.change(_STATEMENTS_PER_WINDOW)
                costs.append(cost_of(replica, step))
            name = "one long transaction" if has_long_transaction else "short transactions only"
            _tell(f"{_WINDOWS} windows, {name}", Cost(*map(sum, zip(*costs[1:], strict=True))))
            if has_long_transaction:
                long.commit()
                _tell("  and the window of its commit", cost_of(replica, step))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.oracle_cost", description=__doc__)
    parser.add_argument("--idle-seconds", type=float, default=60)
    options = parser.parse_args()
    print(f"{'':<46}{'Passes':>7}{'KB scanned':>12}{'Rows mined':>12}{'Round trips':>13}")
    with TemporaryDirectory() as directory, ClickHouseServer(directory, "benchmark") as clickhouse:
        idle(clickhouse, options.idle_seconds)
        for has_long_transaction in (False, True):
            windows(clickhouse, has_long_transaction=has_long_transaction)
        for throttle in _THROTTLES:
            gain = catch_up(clickhouse, 1, throttle) / catch_up(clickhouse, 4, throttle)
            print(f"  Four sessions were {gain:.1f} times as fast as one. The goal is {_FEWEST_TIMES_AS_FAST}.")
    print("Every copy equals its source. No real Oracle ran.")


if __name__ == "__main__":
    main()
