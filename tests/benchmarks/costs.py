"""What Redoline's work costs the simulated Oracle, and a workload whose transactions overlap."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import NamedTuple

from redoline.runtime.coordinator import Coordinator
from tests.support.replica import Replica

_SESSIONS = 4


class Cost(NamedTuple):
    passes: int
    redo_bytes: int
    rows_mined: int
    round_trips: int


def cost_of(replica: Replica, work: Callable[[], object]) -> Cost:
    def so_far() -> Cost:
        it = replica.oracle.counters
        return Cost(it.mining_starts, it.redo_bytes_scanned["CDC"], it.rows_mined["CDC"], it.round_trips["CDC"])

    before = so_far()
    work()
    return Cost(*(now - then for now, then in zip(so_far(), before, strict=True)))


@contextmanager
def following(replica: Replica) -> Iterator[Callable[[], None]]:
    """Give a function that takes one step as the writer of `redoline up` does, once all redo so far is written."""

    def step() -> None:
        replica.app.execute("BEGIN sandbox.heartbeat; END;")
        writer.step(may_hold_back=True)

    with closing(Coordinator(replica.pipeline, replica.sinks)) as writer:
        yield step


@contextmanager
def mining_with(replica: Replica, sessions: int) -> Iterator[None]:
    """Take the other turns, as loads would. A catch-up first needs one of them, to ask for the current SCN."""
    turns = range(sessions, replica.pipeline.config.source.max_sessions)
    with ExitStack() as stack:

        def take_turns(_user: str, sql: str) -> None:
            if "last_redo_change#" in sql:
                replica.oracle.before_statement = None
                for _ in turns:
                    stack.enter_context(replica.pipeline.locks.hold(*replica.pipeline._session_locks))

        replica.oracle.before_statement = take_turns
        yield


class Overlapping:
    """Several sessions change table T, each in its own rows, with key changes, savepoints and rollbacks."""

    def __init__(self, replica: Replica) -> None:
        replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, owner NUMBER(9), note VARCHAR2(40))")
        self._app, self._random, self._keys = replica.app, random.Random(0), count(1)
        self._sessions = [replica.oracle.session() for _ in range(_SESSIONS)]
        self._newest = [0] * _SESSIONS

    def change(self, statements: int) -> None:
        """Transactions are left open."""
        for _ in range(statements):
            owner, key = self._random.randrange(_SESSIONS), next(self._keys)
            session, its = self._sessions[owner], f"id = {self._newest[owner]}"
            insert = f"INSERT INTO t VALUES ({key}, {owner}, 'new')"
            choices = {
                (insert,): 8,
                (f"UPDATE t SET note = 'note {key}' WHERE {its}",): 4,
                (f"UPDATE t SET id = {key} WHERE {its}",): 2,
                (f"DELETE FROM t WHERE {its}",): 1,
                ("SAVEPOINT s", f"DELETE FROM t WHERE {its}", insert, "ROLLBACK TO s"): 2,
                ("COMMIT",): 4,
                ("ROLLBACK",): 0.5,
            }
            for statement in (chosen := self._random.choices(list(choices), list(choices.values()))[0]):
                session.execute(statement)
            if chosen == (insert,) or "SET id" in chosen[0]:
                self._newest[owner] = key

    def fill_logs(self, logs: int, statements_each: int) -> None:
        for _ in range(logs):
            self.change(statements_each)
            self._app.execute("ALTER SYSTEM ARCHIVE LOG CURRENT")
        self.commit()

    def commit(self) -> None:
        for session in self._sessions:
            session.commit()
