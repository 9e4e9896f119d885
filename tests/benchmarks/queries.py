"""Times the 22 TPC-H queries on Redoline's copies, on a ReplacingMergeTree read with FINAL, and on a plain table."""

import argparse
from collections.abc import Mapping
from statistics import geometric_mean, median

import clickhouse_connect
from clickhouse_connect.driver import Client as Driver

from tests.benchmarks import figures
from tests.benchmarks.clickhouse_process import TargetSection, clickhouse_process
from tests.benchmarks.tpch_copies import ENGINES, UPDATES_PER_WINDOW, tpch_copies
from tests.support import tpch

SCALE, WINDOWS, REPEATS = 0.3, 5, 3
# The engine that docs/analysts.md recommends.
RECOMMENDED = "merge"
PLAIN, PEER = "plain", "FINAL"
_SOURCES = {PLAIN: "plain_{}", PEER: "peer_{} FINAL"} | {it: it + "_{}_current" for it in ENGINES}
_SMALLEST_SCALE = 0.01
# This cache remembers which granules a condition rules out, and so would reward the repeats for being repeats.
_SETTINGS = {"use_query_condition_cache": 0}
_CPU_SECONDS = (
    "SELECT sum(value) / 1e6 FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')"
)

# By form of the tables, the CPU seconds of each query.
Timings = dict[str, list[float]]


def measure(
    server: TargetSection,
    scale: float = SCALE,
    windows: int = WINDOWS,
    repeats: int = REPEATS,
    view_security: str | None = None,
) -> dict[str, float]:
    """Print each query's times, and return the figures."""
    print(f"\nTPC-H's queries at the scale {scale:g}, after {windows} windows of {UPDATES_PER_WINDOW:,} updates")
    with (
        tpch_copies(server, scale, windows, view_security) as database,
        clickhouse_connect.get_client(
            dsn=server["url"], username="default", password=server["password"], database=database, settings=_SETTINGS
        ) as driver,
    ):
        timings = time_queries(driver, _SOURCES, repeats)
    report(timings)
    means = {form: geometric_mean(seconds) for form, seconds in timings.items()}
    return {"query_vs_final": means[PEER] / means[RECOMMENDED]}


def time_queries(driver: Driver, sources: Mapping[str, str], repeats: int) -> Timings:
    """The forms take turns, so that a busy machine slows them alike. The first one's answers are the expected ones."""
    timings: Timings = {form: [] for form in sources}
    for number in tpch.QUERIES:
        runs = {form: [] for form in sources}
        expected = None
        for _ in range(repeats):
            for form, source in sources.items():
                before = driver.query(_CPU_SECONDS).first_row[0]
                answer = driver.query(tpch.query(number, source)).result_rows
                runs[form].append(driver.query(_CPU_SECONDS).first_row[0] - before)
                expected = expected or answer
                if tpch.is_vacuous(answer) or not tpch.agree(answer, expected):
                    raise SystemExit(f"Query {number} has no answer, or a wrong one, on {form}: {answer[:2]}.")
        for form, seconds in runs.items():
            timings[form].append(median(seconds))
    return timings


def report(timings: Timings) -> None:
    def line(title: object, cells: object) -> None:
        print(f"  {title:<18}" + "".join(f"{it:>11}" for it in cells))

    line("CPU milliseconds", timings)
    for number, *seconds in zip(tpch.QUERIES, *timings.values(), strict=True):
        line(f"query {number}", (f"{it * 1000:,.0f}" for it in seconds))
    means = {form: geometric_mean(seconds) for form, seconds in timings.items()}
    line("geometric mean", (f"{it * 1000:,.0f}" for it in means.values()))
    line("FINAL's over it", (f"{means[PEER] / it:.2f}" for it in means.values()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.queries", description=__doc__)
    parser.add_argument("--scale", type=float, default=SCALE, help="1 is six million order lines (%(default)s)")
    parser.add_argument("--windows", type=int, default=WINDOWS, help="of updates that stay unmerged (%(default)s)")
    parser.add_argument("--repeats", type=int, default=REPEATS, help="runs for each median (%(default)s)")
    parser.add_argument("--view-security", choices=("definer", "invoker"), help="sets `target.view_security`")
    options = parser.parse_args()
    if options.scale < _SMALLEST_SCALE or options.windows < 0 or options.repeats < 1:
        parser.error(f"--scale must be at least {_SMALLEST_SCALE}, --windows at least 0 and --repeats at least 1")
    with clickhouse_process() as server:
        found = measure(server, **vars(options))
    print(f"\n{figures.table(found)}\n\nAll the answers were equal. These are not audited TPC-H results.")


if __name__ == "__main__":
    main()
