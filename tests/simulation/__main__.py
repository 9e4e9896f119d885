"""Runs many seeded histories, the deliberate breaks, or real kills. See docs/guarantees.md."""

import argparse
import faulthandler
import gc
import logging
import random
import signal
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from redoline.destinations.clickhouse.engines import ENGINES
from redoline_sandbox.clickhouse import ClickHouseServer
from tests.simulation.history import run_history
from tests.simulation.kills import run_kills
from tests.simulation.planted_bugs import PLANTED_BUGS, Hang, first_catch

HANG_SECONDS = 200


def _raise_hang(*_):
    raise Hang(f"The history has not ended in {HANG_SECONDS} s.")


def catch_bugs(names, seeds, clickhouse, directory):
    missed = []
    for bug in (it for it in PLANTED_BUGS if it.__name__ in names or not names):
        if caught := first_catch(bug, seeds, clickhouse, directory):
            print(f"{bug.__name__} is caught by seed {caught[0]}: {caught[1]}", flush=True)
        else:
            missed.append(bug.__name__)
    if missed:
        raise SystemExit(f"No history noticed: {', '.join(missed)}")


def engines_for(seed, engines, at_once):
    chosen = random.Random(f"engines {seed}").sample(engines, min(at_once, len(engines)))
    return [it for it in engines if it in chosen]


def run_histories(seeds, clickhouse, directory, engines, at_once):
    judged, failed = Counter(), []
    signal.signal(signal.SIGALRM, _raise_hang)
    for done, seed in enumerate(seeds, start=1):
        signal.alarm(HANG_SECONDS)
        faulthandler.dump_traceback_later(3 * HANG_SECONDS, exit=True)  # for a hang that no signal can end
        try:
            judged += run_history(seed, clickhouse, directory, engines_for(seed, engines, at_once))
        except (Exception, Hang):
            traceback.print_exc()
            failed.append(seed)
        if done % 25 == 0 or done == len(seeds):
            agreeing = f"{done - len(failed)} of {done} histories agree with the model"
            print(f"{agreeing}, at these settled positions: {dict(judged)}", flush=True)
    signal.alarm(0)
    if failed:
        raise SystemExit(f"These seeds failed: {failed}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many histories")
    parser.add_argument(
        "--mutations", nargs="*", metavar="NAME", help="break the product, and require a history to fail"
    )
    parser.add_argument("--kills", type=int, help="kill -9 this many running commands instead")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="by default, all side by side")
    parser.add_argument("--at-once", type=int, default=len(ENGINES), help="give each history only so many of them")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    logging.getLogger("redoline").setLevel(logging.ERROR)
    gc.freeze()  # or going over the imported modules again and again takes a twelfth of the time
    gc.set_threshold(50_000, 20, 100)

    with tempfile.TemporaryDirectory() as name, ClickHouseServer(Path(name, "clickhouse"), "simulation") as clickhouse:
        directory = Path(name)
        if options.kills:
            struck = run_kills(options.kills, options.first, clickhouse, directory)
            print(f"The copy agreed with the model after {len(struck)} kills, at {dict(Counter(struck))}.")
        elif options.mutations is not None:
            catch_bugs(options.mutations, seeds, clickhouse, directory)
        else:
            run_histories(seeds, clickhouse, directory, options.engine or tuple(ENGINES), options.at_once)


if __name__ == "__main__":
    main()
