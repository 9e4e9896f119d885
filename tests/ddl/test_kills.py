"""A kill between any two writes, to ClickHouse or to the cursors, from when a statement begins to be applied."""

from contextlib import closing, suppress
from itertools import count, cycle, product

import pytest

from redoline.destinations.clickhouse.engines import ENGINES
from redoline.runtime import table_jobs
from tests.ddl.checks import PARTITIONED, alter, rarer
from tests.engines.copies import insert
from tests.support.faults import Faults, FaultyClient, FaultyStorage, Killed
from tests.support.replica import sinks_on

# The engine that is always tried, and statements that take turns.
KINDS = {
    "drop and add": ("append", [alter("DROP COLUMN due"), alter("ADD due DATE DEFAULT DATE '2020-01-01'")]),
    "rename": ("replacing", [alter("RENAME COLUMN due TO until"), alter("RENAME COLUMN until TO due")]),
    "rebuild": ("replacing", [alter("RENAME COLUMN id TO k"), alter("RENAME COLUMN k TO id")]),
    "truncate": ("summing", ["TRUNCATE TABLE items"]),
    "mend": ("replacing", [alter("TRUNCATE PARTITION p0")]),
}
CASES = [it if KINDS[it[0]][0] == it[1] else rarer(*it) for it in product(KINDS, ENGINES)]


@pytest.mark.parametrize(("kind", "engine"), CASES)
def test_a_kill_at_any_write_is_harmless(copies, monkeypatch, kind, engine):
    replica, faults, statements = copies.replica, Faults(), KINDS[kind][1]
    replica.commit(PARTITIONED.format(""), insert(1), insert(11))
    copies.configure([engine])
    copies.sync()
    replica.storage = FaultyStorage(faults, replica.storage)
    replica.configure()
    apply_ddl, fuses = table_jobs.apply_ddl, []

    def light_and_apply(*arguments, **options):
        if fuses:
            faults.arm(fuses.pop(), Killed())
        return apply_ddl(*arguments, **options)

    monkeypatch.setattr(table_jobs, "apply_ddl", light_and_apply)
    with closing(FaultyClient(replica.pipeline.config.target, faults)) as client:
        replica.sinks = sinks_on(client)
        # Each write has a point before it and one after, so every other point is enough.
        fuses_to_try = (fuse for fuse in count(1, 2) for _ in range(1 + (kind == "drop and add")))
        unstruck = set()
        for fuse, statement in zip(fuses_to_try, cycle(statements)):
            replica.commit(statement)
            fuses.append(fuse)
            with suppress(Killed):
                replica.catch_up()
            unstruck |= set() if faults.has_struck else {statement}
            faults.arm(0, None)
            ((key,),) = replica.app.execute("SELECT column_name FROM user_tab_columns WHERE column_id = 1")
            replica.commit("DELETE FROM items WHERE amount = 2", f"INSERT INTO items ({key}, amount) VALUES (2, 2)")
            replica.catch_up()
            copies.assert_exact()
            if unstruck == set(statements):
                break
    assert fuse > 5
