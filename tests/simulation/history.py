"""One seeded history: the workload, loads and the writer take turns, while faults strike at every step."""

import random
from contextlib import closing, suppress
from functools import partial

from redoline.flows.discovery import discover
from redoline.flows.load import ChunkLoad, not_loaded, plan_load
from redoline.flows.state import CHUNKS
from redoline.flows.writer import Writer
from redoline.model.errors import TransientError
from redoline_sandbox.oracle import OracleServer
from tests.simulation.model import Workload
from tests.support.replica import MemoryStorage, Replica

TURNS = 24


class Killed(BaseException):
    """The process is gone: no retry runs, and only what was stored is left."""


class Faults:
    """Strikes once, at the point that its fuse counts down to."""

    def __init__(self):
        self._fuse, self._error = 0, None

    def arm(self, points, error):
        self._fuse, self._error = points, error

    def point(self):
        self._fuse -= 1
        if self._fuse == 0:
            raise self._error


class FaultyStorage(MemoryStorage):
    def __init__(self, faults):
        self._faults = faults

    def set(self, key, text):
        self._faults.point()
        super().set(key, text)
        self._faults.point()


class FaultySink:
    """Writes in two goes, the later batches first, so that a fault can leave none, some or all of them written."""

    def __init__(self, sink, faults):
        self.write_rows = partial(self._write, sink.write_rows)
        self.write_changes = partial(self._write, sink.write_changes)
        self._faults = faults

    def _write(self, write, target, table, batches):
        half = len(batches) // 2
        for some in (batches[half:], batches[:half]):
            self._faults.point()
            write(target, table, some)
        self._faults.point()


class History:
    def __init__(self, seed, replica):
        self._random, self._replica, self._faults = random.Random(seed), replica, Faults()
        choice = self._random.choice
        replica.storage = FaultyStorage(self._faults)
        replica.configure(
            source={"fetch_size": choice([3, 8, 1000])},
            load={"piece_size": choice([2000, 10**9])},
            capture={"window_size": choice([1, 10**9]), "spill_after": choice([0, 10**9])},
            tables=["APP.A", {"source": "APP.B", "order_by": ["grp"], "partition_by": "id % 2"}],
            retry={"attempts": 10, "first_wait_seconds": 0, "longest_wait_seconds": 0},
        )
        self._pipeline = replica.pipeline
        self._sinks = {"replacing": FaultySink(replica.sinks["replacing"], self._faults)}
        self._workload = Workload(replica.oracle, self._random)
        self._routes = discover(self._pipeline).routes
        self._writer = Writer(self._pipeline, self._sinks)
        self.judged = 0

    def run(self):
        # Transactions also go on between any two of the product's statements.
        self._replica.oracle.before_statement = lambda user, sql: self._random.random() < 0.3 and self._workload.step()
        for _ in range(TURNS):
            for _ in range(self._random.randrange(12)):
                self._workload.step()
            self._arm_a_fault()
            try:
                self._random.choices([self._load_some, self._write, self._reload], [8, 20, 1])[0]()
            except Killed:
                self._writer.close()  # as the system would
                self._writer = Writer(self._pipeline, self._sinks)

        self._replica.oracle.before_statement = None
        self._faults.arm(0, None)
        self._workload.finish()
        for route in not_loaded(self._pipeline.state, self._routes):
            self._load(route, range(CHUNKS))
        for _ in range(3):
            self._replica.app.execute("BEGIN sandbox.heartbeat; END;")
        while self._write():
            pass
        self._writer.close()
        for route in self._routes:
            assert [self._rows(route)] == self._workload.states_at(route.name, 2**63)

    def _rows(self, route):
        rows = self._replica.client.rows(f"SELECT * FROM {route.database}.{route.view_name} ORDER BY id")
        return list(map(tuple, rows))

    def _arm_a_fault(self):
        self._faults.arm(0, None)
        kind = self._random.choices(["none", "kill", "lost reply", "oracle"], [10, 4, 3, 3])[0]
        if kind in ("kill", "lost reply"):
            error = Killed() if kind == "kill" else TransientError("no reply", remedy="")
            self._faults.arm(self._random.randint(1, 8), error)
        elif kind == "oracle":
            code, rows = self._random.choice([310, 1291, 3113, 4036]), self._random.randrange(4)
            self._replica.app.execute(f"BEGIN sandbox.fail_next({code}, 'v$logmnr_contents', {rows}); END;")

    def _load_some(self):
        if unloaded := not_loaded(self._pipeline.state, self._routes):
            self._load(self._random.choice(unloaded), self._random.sample(range(CHUNKS), 6))

    def _load(self, route, chunks):
        with suppress(TransientError):  # Dagster would run the chunk again
            ChunkLoad(self._pipeline, plan_load(self._pipeline, route), chunks).write_to(self._sinks["replacing"])

    def _reload(self):
        with suppress(TransientError):
            plan_load(self._pipeline, self._random.choice(self._routes), afresh=True)

    def _write(self):
        is_behind = self._writer.step()
        cursors = self._pipeline.state.cursors()
        for route in self._routes:
            if cursor := cursors.get(route.id):
                assert not cursor.paused, cursor.paused
                if cursor.is_live and self._writer.is_settled(cursor):
                    rows = self._rows(route)
                    assert rows in self._workload.states_at(route.name, cursor.position.scn), f"{route.name} differs"
                    self.judged += 1
        return is_behind


def run_history(seed, clickhouse, directory):
    """Return at how many settled positions the copy was judged."""
    kind = random.Random(seed).choice([{}, {}, {"threads": 2}, {"profile": "pdb"}])
    with (
        OracleServer(seed=seed, capture_password="capture-secret", heartbeat_seconds=None, **kind) as oracle,
        closing(Replica(oracle, clickhouse, directory)) as replica,
    ):
        history = History(seed, replica)
        try:
            history.run()
        except BaseException as error:
            error.add_note(f"Seed {seed}. Run it alone: uv run python -m tests.simulation --first {seed} --count 1")
            raise
        return history.judged
