"""Compares Redoline with the bare Oracle driver, dlt and Debezium's parser, and measures queries, lag and memory."""

import argparse
import json
import sys
from collections.abc import Callable
from statistics import median
from typing import TypeVar

from redoline_sandbox.oracle import OracleServer
from tests.benchmarks import debezium, figures, lag, peers, queries
from tests.benchmarks.clickhouse_process import TargetSection, clickhouse_process
from tests.benchmarks.clients import CAPTURE_PASSWORD, Step
from tests.benchmarks.live import live
from tests.benchmarks.recording import BARE_REDO, recording_of
from tests.benchmarks.replay import Replay
from tests.benchmarks.stopwatch import ROOT
from tests.benchmarks.tape import StaleTapeError

_T = TypeVar("_T")
_PARTS = ("sync", "decode", "queries", "lag")
_FEWEST_ROWS = 1000
_CHART = ROOT / "docs" / "benchmarks.svg"


class Benchmark:
    """Each part prints what it saw, and adds its figures."""

    def __init__(self, options: argparse.Namespace, clickhouse: TargetSection, login_dsn: str) -> None:
        self._options, self._clickhouse, self._login_dsn = options, clickhouse, login_dsn
        self.figures: dict[str, float] = {}

    def sync(self) -> None:
        commands, rounds, recording = self._replayed(
            lambda it: (it.time_commands(), [it.time_jobs() for _ in range(self._options.repeats)], it.recording)
        )
        print(f"\nLoading {recording.rows:,} orders, median of {len(rounds)}")
        load = _tell_job([it.load for it in rounds], recording.rows)
        self.figures["load_vs_driver"] = _tell("bare driver", [it.bare_table for it in rounds], recording.rows) / load
        self.figures["load_vs_dlt"] = _tell("dlt", [it.dlt for it in rounds], recording.rows) / load
        print(f"\nCatching up on {recording.changes:,} changes in {recording.transactions:,} transactions")
        capture = _tell_job([it.capture for it in rounds], recording.changes)
        bare = _tell("bare driver", [it.bare_redo for it in rounds], recording.changes)
        self.figures["capture_vs_driver"] = bare / capture
        print("\nThe whole `redoline sync` command, run once")
        for name, run in zip(("loading", "catching up"), commands, strict=True):
            print(f"  {name:<12} {run.seconds:6.2f} s, {run.cpu_seconds:.2f} CPU s, {run.peak_bytes / 1e6:,.0f} MB")
        for run in (*commands, *(it.load for it in rounds), *(it.capture for it in rounds)):
            self._note_peak(run.peak_bytes)

    def decode(self) -> None:
        def fetch(replay: Replay) -> object:
            with replay.playing(BARE_REDO) as oracle:
                return debezium.recorded_statements(oracle.dsn, replay.recording.redo_scns)

        statements = self._replayed(fetch)
        rates = debezium.compare(statements)
        print(f"\nDecoding {len(statements):,} statements")
        print(f"  Redoline {rates.ours:,.0f} and Debezium {rates.debezium:,.0f} in a CPU second")
        self.figures["decode_vs_debezium"] = rates.ours / rates.debezium

    def queries(self) -> None:
        self.figures |= queries.measure(self._clickhouse, repeats=self._options.repeats)

    def lag(self) -> None:
        seconds = self._options.seconds
        print(f"\n`redoline up`, offered 1,000 changes a second on 10 tables for {seconds:g} s", flush=True)
        with live(self._clickhouse) as servers:
            seen = lag.measure(servers, tables=10, busy=10, changes_per_second=1000, seconds=seconds, handovers=2)
        print(f"  {seen}")
        print(f"  All its processes used {seen.cpu_seconds / seen.wall_seconds:.2f} of a core")
        print(f"  The largest had {seen.peak_bytes / 1e6:,.0f} MB")
        if not seen.handovers:
            raise SystemExit("No handover fell within the traffic. Give more --seconds.")
        self.figures |= {"lag_p95_s": seen.p95, "delivered_changes_per_s": seen.changes_per_second}
        self._note_peak(seen.peak_bytes)

    def _replayed(self, measure: Callable[[Replay], _T]) -> _T:
        def attempt(*, afresh: bool) -> _T:
            recording = recording_of(self._options.rows, self._clickhouse, afresh=afresh)
            return measure(Replay(recording, self._clickhouse, self._login_dsn))

        try:
            return attempt(afresh=False)
        except StaleTapeError as error:
            print(f"{error} Recording again.", file=sys.stderr)
            return attempt(afresh=True)

    def _note_peak(self, size: int) -> None:
        self.figures["peak_mb"] = max(self.figures.get("peak_mb", 0), size / 1e6)


def _tell(name: str, seconds: list[float], rows: int, remark: str = "") -> float:
    middle, spread = median(seconds), f"({min(seconds):.2f} to {max(seconds):.2f})"
    print(f"  {name:<12} {middle:6.2f} s {spread} {rows / middle:11,.0f} rows/s{remark}")
    return middle


def _tell_job(steps: list[Step], rows: int) -> float:
    cpu_seconds = median(it.cpu_seconds for it in steps) * 1e6 / rows
    return _tell("Redoline", [it.seconds for it in steps], rows, f", {cpu_seconds:.2f} CPU s a million rows")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="orders to load; as many changes follow")
    parser.add_argument("--repeats", type=int, default=3, help="how often each job or query is timed")
    parser.add_argument("--seconds", type=float, default=60, help="how long the lag is measured")
    parser.add_argument("--json", action="store_true", help="end with a line that has the figures as an object")
    whole = parser.add_mutually_exclusive_group()
    whole.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="leave the other parts out")
    whole.add_argument("--chart", action="store_true", help="draw the figures into docs/benchmarks.svg")
    options = parser.parse_args()
    if options.rows < _FEWEST_ROWS or options.repeats < 1 or options.seconds < 1:
        parser.error(f"--rows must be at least {_FEWEST_ROWS}, and --repeats and --seconds at least 1")
    if "decode" in options.only:  # what is missing should show before minutes are spent
        peers.java()
        peers.debezium_jars()

    with clickhouse_process() as clickhouse, OracleServer(capture_password=CAPTURE_PASSWORD) as logins:
        benchmark = Benchmark(options, clickhouse, logins.dsn)
        for part in options.only:
            getattr(benchmark, part)()
    print(f"\n{figures.table(benchmark.figures)}\n\nEvery result was checked. No real Oracle ran.")
    if options.chart:
        _CHART.write_text(figures.chart(benchmark.figures), encoding="utf-8")
    if options.json:
        print(json.dumps(benchmark.figures))


if __name__ == "__main__":
    main()
