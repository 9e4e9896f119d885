"""A pass says that a table is equal only if it is."""

import math
import threading

import pytest

from redoline.operations.verification import verify
from redoline.runtime.waiting import follow
from tests.ddl.checks import thorough
from tests.proving.support import alter, duplicate, listed, lose, numbered
from tests.values.support import KEY_ONLY_LOGGING


class Interrupted(Exception):
    pass


def interrupt(work, table):
    def stop(route, so_far):
        raise Interrupted

    with pytest.raises(Interrupted):
        work(table, on_slice=stop)


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(verify, "FIRST_SLICE_ROWS", 4)


def test_a_resumed_repair_mends_what_was_found_behind_it(replica, small_slices):
    numbered(replica, 12)
    interrupt(replica.repair, "t")
    alter(replica, "t", "DELETE WHERE id = 1")
    assert listed(replica.verify("t")) == ["missing: id = 1"]

    done = replica.repair("t")
    assert (listed(done), done.found.rows, replica.status("t").problem) == (["missing: id = 1"], 12, None)


@thorough
def test_a_resumed_verification_does_not_report_what_has_been_mended(replica, small_slices):
    numbered(replica, 12)
    alter(replica, "t", "DELETE WHERE id = 1")
    interrupt(replica.verify, "t")
    replica.repair("t")

    assert (listed(replica.verify("t")), replica.status("t").problem) == ([], None)


@pytest.mark.parametrize("has_lacked_columns", [True, pytest.param(False, marks=thorough)])
def test_damage_does_not_move_into_a_slice_that_is_repaired(replica, small_slices, has_lacked_columns):
    replica.commit(*KEY_ONLY_LOGGING)
    numbered(replica, 12)
    alter(replica, "t", "UPDATE note = 'damaged' WHERE id = 9")

    def change_key(old, new):
        replica.commit(f"UPDATE t SET id = {new} WHERE id = {old}")
        for _ in range(2):  # a table whose rows were looked up fills them in again after a later window
            replica.sync()

    def move_the_row(route, so_far):
        change_key(11, 14)
        change_key(9, 0)

    if has_lacked_columns:
        change_key(12, 13)
    replica.repair("t", on_slice=move_the_row)
    replica.assert_equal("t")
    assert replica.status("t").state == "live"


def test_two_rows_of_oracle_with_one_key_are_not_equal_to_one(replica):
    numbered(replica, 3, "id NUMBER(9) NOT NULL, note VARCHAR2(20)", key=["ID"])
    lose(replica, "INSERT INTO t VALUES (1, 'n1')")

    assert "does not identify its rows" in replica.repair("t").problem(replica.route("t"))
    assert not replica.query("SELECT name FROM system.tables WHERE database = '{db}' AND name LIKE '\\\\_redoline%'")


def test_signs_that_add_up_wrongly_are_found_and_repaired(copies):
    replica = copies.replica
    copies.start(["collapsing"])
    copies.execute("SYSTEM STOP MERGES {db}.collapsing")
    duplicate(replica, "collapsing", "1 AS _sign", "id = 1")
    duplicate(replica, "collapsing", "99 AS id, -1 AS _sign", "id = 2")
    assert "redoline repair" in replica.counts("collapsing").any_problem
    assert listed(replica.verify("collapsing")) == ["extra: id = 1", "extra: id = 99"]

    copies.execute("SYSTEM START MERGES {db}.collapsing")
    replica.repair("collapsing")
    assert replica.counts("collapsing").any_problem is None
    copies.assert_exact()


@thorough
def test_the_widest_table(replica):
    width = 999
    names = [f"a_name_of_thirty_letters_{number:05}" for number in range(width)]
    layout = ", ".join(["id NUMBER(9) PRIMARY KEY", *(f"{it} NUMBER" for it in names)])
    numbered(replica, 2, layout, ", ".join(["LEVEL", *["LEVEL / 4"] * width]))
    alter(replica, "t", f"UPDATE {names[-1]} = 7 WHERE id = 2")

    assert replica.verify("t", "sums").found.wrong_sums == (names[-1],)
    assert listed(replica.repair("t")) == [f"changed: id = 2, in {names[-1]}"]


@thorough
def test_two_sessions_serve_a_writer_and_two_repairs(copies):
    replica, stop = copies.replica, threading.Event()
    replica.configure(source={"max_sessions": 2}, capture={"poll_seconds": 0.05})
    copies.start(["replacing", "merge"])
    for target in ("replacing", "merge"):
        alter(replica, target, "DELETE WHERE id = 1")

    def write():
        next(_ for _ in follow(replica.pipeline, replica.sinks, math.inf) if stop.is_set())

    threads = [threading.Thread(target=write), threading.Thread(target=replica.repair, args=["merge"])]
    for it in threads:
        it.start()
    try:
        replica.repair("replacing")
        threads[1].join()
    finally:
        stop.set()
        threads[0].join()
    copies.assert_exact()
