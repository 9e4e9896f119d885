"""Holds the sandbox and the product against rows that a real LogMiner gave. See docs/recorded-redo.md."""

import argparse
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from redoline.core.errors import RedolineError
from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle.errors import OracleError
from tests.recorded.compare import compare
from tests.recorded.replay import replay
from tests.recorded.scenario import CannotRunError, Scenario, read_scenario, recordings_in

T = TypeVar("T")
_DETAILS = 6


def compare_all(rows: Path, sql: Path) -> bool:
    """Tell whether the sandbox gave the recorded codes, in their order, for every scenario."""
    results = []
    for name, result in _each(compare, rows, sql):
        results.append(result)
        if result:
            codes = f"codes differ: Oracle {result.recorded_codes}, the sandbox {result.sandbox_codes}"
            equal = f"{result.equal_rows} of {len(result.recorded_codes)} rows equal"
            _print(name, f"{equal}; {'same codes' if result.has_same_codes else codes}", result.differences)
    ran = [result for result in results if result]
    same = sum(result.has_same_codes for result in ran)
    print(
        f"The same codes in the same order: {same} of {len(results)} scenarios. The same columns and values: "
        f"{sum(it.equal_rows for it in ran)} of {sum(len(it.recorded_codes) for it in ran)} rows."
    )
    return 0 < same == len(results)


def replay_all(rows: Path, sql: Path, clickhouse: ClickHouseServer) -> bool:
    """Tell whether every table of every scenario came out as its SQL implies."""
    outcomes = []
    for name, outcome in _each(lambda scenario: replay(scenario, clickhouse), rows, sql):
        outcomes.append(outcome)
        if outcome:
            notes = [
                f"{'FAILED' if outcome.problems else 'equal'}: {outcome.changes} rows in {outcome.commits} commits",
                f"looked up {', '.join(sorted(outcome.looked_up))}" if outcome.looked_up else "no LOBs",
                *([f"final values recorded only in part: {outcome.reduced_values}"] if outcome.reduced_values else []),
            ]
            _print(name, "; ".join(notes), outcome.problems)
    passed = [outcome for outcome in outcomes if outcome and not outcome.problems]
    print(
        f"Equal: {len(passed)} of {len(outcomes)} scenarios, {sum(not it.looked_up for it in passed)} of them with no "
        f"query on their tables. {sum(it.changes for it in passed)} rows in {sum(it.commits for it in passed)} "
        f"commits; {sum(it.compared_values for it in passed)} values compared."
    )
    return 0 < len(passed) == len(outcomes)


def _each(run: Callable[[Scenario], T], rows: Path, sql: Path) -> Iterator[tuple[str, T | None]]:
    """A scenario that cannot run gives None. One with nothing recorded is not counted at all."""
    for name, recorded in recordings_in(rows).items():
        if not recorded:
            _print(name, "left out: the recording has no rows")
            continue
        try:
            yield name, run(read_scenario(name, recorded, sql))
        except (CannotRunError, OracleError, RedolineError) as error:
            _print(name, f"cannot run: {error}")
            yield name, None


def _print(name: str, verdict: str, details: Sequence[str] = ()) -> None:
    more = [f"and {len(details) - _DETAILS} more"] if len(details) > _DETAILS else []
    print(f"{name:<26}{verdict}", *(f"    {line}" for line in [*details[:_DETAILS], *more]), sep="\n", flush=True)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.recorded", description=__doc__)
    parser.add_argument("command", choices=["compare", "replay"])
    parser.add_argument("rows", type=Path, help="the folder of recordings, NAME.json")
    parser.add_argument("sql", type=Path, help="the folder of scripts, NAME.sql or NAME.rac.sql")
    options = parser.parse_args(arguments)
    if not any(options.rows.glob("*.json")):
        parser.error(f"{options.rows} has no recordings")
    if options.command == "compare":
        return 0 if compare_all(options.rows, options.sql) else 1
    logging.getLogger("redoline").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory, ClickHouseServer(directory, "recorded") as clickhouse:
        return 0 if replay_all(options.rows, options.sql, clickhouse) else 1


if __name__ == "__main__":
    raise SystemExit(main())
