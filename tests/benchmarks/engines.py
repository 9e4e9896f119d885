"""Times each engine on small and large batches of changes, into a smaller and a larger ORDERS table."""

import argparse
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from statistics import median

from redoline.core.memory import reuse_freed_memory
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from tests.benchmarks import orders
from tests.benchmarks.churn import Churn
from tests.benchmarks.clickhouse_process import clickhouse_process, fresh_database
from tests.benchmarks.engine_report import BATCH_SIZES, PATTERNS, RECENT, YARDSTICK, Case, report
from tests.benchmarks.expectation import OPTIONS, Expectation
from tests.benchmarks.timed_copy import TimedCopy, Timing

_TEMPLATE_ROWS = 100_000
# ClickHouse may pause between one merge and the next.
_QUIET_POLLS, _POLL_SECONDS = 3, 0.05

# By engine and rows.
Copies = Mapping[tuple[str, int], TimedCopy]


def benchmark(engines: Sequence[str], sizes: Sequence[int], repeats: int) -> dict[Case, Timing]:
    (template,) = orders.generate(_TEMPLATE_ROWS).combine_chunks().to_batches()
    sources = {rows: Churn(template, rows) for rows in sizes}
    copies = {}
    with clickhouse_process() as server, ExitStack() as databases:
        for engine, rows in product(engines, sizes):
            _announce(f"Loading {rows:,} rows into {engine}")
            clickhouse, client = databases.enter_context(fresh_database(server))
            target = orders.target(clickhouse["database"], engine=engine, **OPTIONS.get(engine, {}))
            copies[engine, rows] = TimedCopy(client, target)
            copies[engine, rows].load(sources[rows].rows())

        timings = _time_changes(sources, copies, repeats)

        expected = {rows: Expectation(source.rows()) for rows, source in sources.items()}
        for (engine, rows), copy in copies.items():
            _announce(f"Verifying {engine} of {rows:,} rows")
            expected[rows].verify(copy.client, copy.route)
    return timings


def _time_changes(sources: Mapping[int, Churn], copies: Copies, repeats: int) -> dict[Case, Timing]:
    """Figures that are compared are taken close together, so that a busy machine slows them alike."""
    timings = {}
    for pattern, changes in product(PATTERNS, BATCH_SIZES):
        _announce(f"Timing batches of {changes:,} changes to {pattern} keys")
        redo = {
            rows: [source.change(changes, recent=pattern == RECENT) for _ in range(repeats)]
            for rows, source in sources.items()
        }
        for (engine, rows), copy in copies.items():
            _wait_for_merges(copy.client)
            series = map(copy.apply, redo[rows])
            timings[Case(engine, rows, pattern, changes)] = Timing(*map(median, zip(*series, strict=True)))
    return timings


def _wait_for_merges(client: Client) -> None:
    """A series must pay for its own merges, and for no other's."""
    quiet = 0
    while quiet < _QUIET_POLLS:
        time.sleep(_POLL_SECONDS)
        quiet = 0 if client.value("SELECT count() FROM system.merges") else quiet + 1


def _announce(step: str) -> None:
    print(time.strftime("%X"), step, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.engines", description=__doc__)
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=ENGINES, help=f"{YARDSTICK} always runs too")
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000], help="the tables' sizes")
    parser.add_argument("--repeats", type=int, default=9, help="consecutive batches for each median (%(default)s)")
    options = parser.parse_args()
    if min(options.rows) < max(BATCH_SIZES) or options.repeats < 1:
        parser.error(f"--rows must be at least {max(BATCH_SIZES)}, and --repeats at least 1")

    reuse_freed_memory()
    engines = [name for name in ENGINES if name in (YARDSTICK, *options.engine)]
    report(benchmark(engines, sorted(set(options.rows)), options.repeats))
    print(f"\nEach figure is the median of {options.repeats} batches. Every copy is as expected. No real Oracle ran.")


if __name__ == "__main__":
    main()
