"""Sends a real `kill -9` to `redoline sync` processes at work, while transactions go on."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline_sandbox.oracle import OracleServer
from tests.simulation.model import TABLES, Workload
from tests.simulation.targets import entry_for, expected
from tests.support.processes import kill_group, redoline, running
from tests.support.replica import Replica

# After this many kills in a row, an undisturbed sync must bring the copy to the model's rows.
KILLS_BETWEEN_VERDICTS = 5
# Each commit is a window of its own here, so a slow machine would otherwise build a backlog that takes minutes.
MOST_STEPS_PER_COMMAND = 200


def run_kills(count, seed, clickhouse, directory):
    """Return the statement that ClickHouse was running at each kill."""
    choose = random.Random(seed)
    with (
        OracleServer(seed=seed, capture_password="capture-secret", heartbeat_seconds=0.05) as oracle,
        closing(Replica(oracle, clickhouse, directory)) as replica,
    ):
        entries = [entry_for(engine, choose.choice(TABLES), choose) for engine in ENGINES]
        replica.configure(source={"fetch_size": 50}, load={"piece_size": 1000}, tables=entries)
        workload = Workload(oracle, random.Random(seed))
        struck = []
        while len(struck) < count:
            goal = min(count, len(struck) + KILLS_BETWEEN_VERDICTS)
            replica.configure(capture={"window_size": 1})
            while len(struck) < goal:
                is_reload = struck and choose.random() < 0.3
                command = ["reload", choose.choice(entries)["target"]] if is_reload else ["sync"]
                with _working(workload):
                    struck += _kill_at_work(replica, command, choose.randint(1, 30), choose.random() < 0.5)
            workload.finish()
            # With the smallest windows, the heartbeats during one slow sync would make the next one slower still.
            replica.configure(capture={"window_size": 10**9})
            result = redoline("sync", cwd=directory)
            assert result.returncode == 0, f"seed {seed}: {result.stderr}"
            for route in discover(replica.pipeline).routes:
                ((_, rows),) = workload.states_at(route.source.name.lower(), 2**63)
                assert Counter(replica.rows(route.name)) == expected(route, rows), f"seed {seed}: {route} differs"
        return struck


@contextmanager
def _working(workload):
    stop = threading.Event()

    def work():
        for _ in range(MOST_STEPS_PER_COMMAND):
            if stop.wait(0.05):
                return
            workload.step()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            stop.set()
        working.result()


def _kill_at_work(replica, command, writes, after_running):
    """Kill the command at its n-th write to ClickHouse. Return that write, or nothing if it finished first."""
    struck = []

    def around(sql, run):
        nonlocal writes
        writes -= not sql.lstrip().startswith(("SELECT", "CHECK"))
        is_fatal = writes == 0 and not struck
        if not is_fatal or after_running:
            run()
        if is_fatal:
            struck.append(sql.split()[0])
            kill_group(process)
            raise ConnectionError

    with running(*command, cwd=replica.directory) as process:
        replica.clickhouse.around_query = around
        status = process.wait(300)
    replica.clickhouse.around_query = None
    assert status == (-9 if struck else 0), (replica.directory / "output.log").read_text()
    return struck
