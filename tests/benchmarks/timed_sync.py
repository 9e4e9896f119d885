"""Does what `redoline sync` does, and prints the seconds that each of its steps took."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

from dagster_redoline.cli.opening import jobs_of

STEPS = ("prepare", "load", "capture", "count")
# Roughly how much faster a replay is than the sandbox, with room to spare.
_SLOWDOWN = 1000


def _timed(step: Callable, name: str, seconds: dict[str, float]) -> Callable:
    def run(*arguments: object) -> object:
        began = time.perf_counter()
        result = step(*arguments)
        seconds[name] = time.perf_counter() - began
        return result

    return run


def _slow_the_clock() -> None:
    """Some queries are sent once a minute. A slow recording must not hold any that a fast replay will never send."""
    monotonic, began = time.monotonic, time.monotonic()
    time.monotonic = lambda: began + (monotonic() - began) / _SLOWDOWN


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--recording", action="store_true")
    options = parser.parse_args()
    if options.recording:
        _slow_the_clock()

    seconds: dict[str, float] = {}
    with jobs_of(options.config) as jobs:
        for name in STEPS:
            setattr(jobs, name, _timed(getattr(jobs, name), name, seconds))
        if problems := jobs.sync():
            raise SystemExit("\n".join(problems))
    print(json.dumps(seconds))


if __name__ == "__main__":
    _main()
