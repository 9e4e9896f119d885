"""Times the load and catching up against the bare Oracle driver, on TPC-H orders."""

import argparse
import sys
from statistics import median

from redoline_sandbox.oracle import OracleServer
from tests.benchmarks.clickhouse_process import TargetSection, clickhouse_process
from tests.benchmarks.clients import CAPTURE_PASSWORD
from tests.benchmarks.recording import Recording, recording_of
from tests.benchmarks.replay import Replay, Round
from tests.benchmarks.stopwatch import Run
from tests.benchmarks.tape import StaleTapeError

LOAD_GOAL, CAPTURE_GOAL = 0.4, 0.3
SMALL_ROWS = 1000


def benchmark(rows: int, repeats: int, clickhouse: TargetSection, login_dsn: str) -> None:
    replay = Replay(recording_of(rows, clickhouse), clickhouse, login_dsn)
    try:
        commands, rounds = _measure(replay, repeats)
    except StaleTapeError as error:
        print(f"{error} Recording again.", file=sys.stderr)
        replay.recording = recording_of(rows, clickhouse, afresh=True)
        commands, rounds = _measure(replay, repeats)
    _report(replay.recording, commands, rounds)


def _measure(replay: Replay, repeats: int) -> tuple[list[Run], list[Round]]:
    return replay.time_commands(), [replay.time_jobs() for _ in range(repeats)]


def _report(recording: Recording, commands: list[Run], rounds: list[Round]) -> None:
    print(f"\n{recording.rows:,} orders, then {recording.changes:,} changes in {recording.transactions:,} transactions")
    if rounds:
        loads, captures = [(it.bare_table, it.load) for it in rounds], [(it.bare_redo, it.capture) for it in rounds]
        _compare("Load", recording.rows, "rows", loads, LOAD_GOAL)
        _compare("Catching up", recording.changes, "changes", captures, CAPTURE_GOAL)
    print("  The whole `redoline sync` command, run once")
    for name, run in zip(("loading", "catching up"), commands, strict=True):
        print(f"    {name:<12} {run.seconds:6.2f} s, peak RSS {run.peak_bytes / 1e6:,.0f} MB", flush=True)


def _compare(title: str, count: int, unit: str, pairs: list[tuple[float, float]], goal: float) -> None:
    bare, ours = zip(*pairs, strict=True)
    ratio = median(bare) / median(ours)
    print(f"  {title}, median of {len(pairs)}: {ratio:.0%} of the bare driver. ", end="")
    print(f"Goal {goal:.0%}: {'met' if ratio >= goal else 'missed'}.")
    for name, seconds in (("bare driver", bare), ("Dagster job", ours)):
        spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"    {name:<12} {median(seconds):6.2f} s {spread} {count / median(seconds):11,.0f} {unit}/s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="orders to load; as many changes follow")
    parser.add_argument("--repeats", type=int, default=3, help="how often each job is timed")
    options = parser.parse_args()
    if options.rows < SMALL_ROWS or options.repeats < 1:
        parser.error(f"--rows must be at least {SMALL_ROWS}, and --repeats at least 1")

    with clickhouse_process() as clickhouse, OracleServer(capture_password=CAPTURE_PASSWORD) as logins:
        # The small input shows what a command costs before it has any work to do.
        benchmark(SMALL_ROWS, 0, clickhouse, logins.dsn)
        benchmark(options.rows, options.repeats, clickhouse, logins.dsn)
    print("\nEvery copy matches the expected row count and checksum. No real Oracle ran.")


if __name__ == "__main__":
    main()
