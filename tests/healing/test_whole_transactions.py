"""Transactions that LogMiner shows only in part, or late."""

import math
from contextlib import closing
from functools import partial

import pytest

from redoline.runtime import late_commits
from redoline.runtime.coordinator import Coordinator
from redoline.sources.oracle.logminer import commit_digests
from tests.healing.support import (
    SWITCH,
    anomalies,
    assert_healed,
    heals,
    history,
    rebuild_from_the_archive,
    start,
    start_archiving,
)
from tests.proving.support import PURGE, owed
from tests.values.support import KEY_ONLY_LOGGING, ROW_ENGINES, assert_copies

DOCUMENTS = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note CLOB)"
HOLD, RELEASE = "BEGIN sandbox.hold_late_commits; END;", "BEGIN sandbox.hold_late_commits(0); END;"
PURGE_ARCHIVE = "BEGIN sandbox.purge_archived_logs; END;"


@pytest.fixture(autouse=True)
def _no_range_settles(monkeypatch):
    """However slowly a test runs."""
    monkeypatch.setattr(late_commits, "DUE_SECONDS", math.inf)


def deny_the_locks(replica):
    replica.oracle.before_statement = lambda _, sql: (
        replica.oracle.session().callproc("sandbox.fail_next", [942, "locked_object"])
        if "locked_object" in sql
        else None
    )


def commit_late(replica, *statements):
    """The commit stays out of the log while a window passes it."""
    replica.app.execute(HOLD)
    with anomalies(replica, "late commit"):
        replica.commit(*statements)


@pytest.mark.parametrize("sees_locks", [True, False])
def test_a_lob_that_a_log_switch_cuts_through_arrives_with_its_commit(replica, sees_locks):
    start(replica, DOCUMENTS)
    if not sees_locks:
        deny_the_locks(replica)
    slow = replica.oracle.session()
    replica.app.execute("BEGIN sandbox.fill_log(5000); END;")
    slow.execute("INSERT INTO t VALUES (3, :1)", ["x" * 20_000])
    for _ in range(2):
        replica.sync()
        replica.commit(SWITCH)
    replica.sync()
    slow.commit()

    assert_healed(replica)


@pytest.mark.parametrize(("sees_locks", "methods"), [(True, ()), (False, ["repair"])])
def test_a_long_transaction_on_other_tables_never_pauses_ours(replica, sees_locks, methods):
    start(replica)
    if not sees_locks:
        deny_the_locks(replica)
    replica.commit("CREATE TABLE other (id NUMBER(9))")
    slow = replica.oracle.session()
    slow.execute("INSERT INTO other VALUES (1)")
    for _ in range(4):
        replica.commit(SWITCH)
        replica.sync()
    replica.commit(PURGE_ARCHIVE)
    slow.commit()

    assert_healed(replica, *methods)


def test_a_long_transaction_that_turns_to_our_table_at_its_end_arrives(replica):
    start(replica)
    replica.commit("CREATE TABLE other (id NUMBER(9))")
    slow = replica.oracle.session()
    slow.execute("INSERT INTO other VALUES (1)")
    replica.commit(SWITCH)
    replica.sync()
    slow.execute("DELETE FROM t WHERE id = 1")
    slow.commit()

    assert_healed(replica, expected=[(2, None)])


@pytest.mark.parametrize(
    "anomaly", ["high start scn", "unknown commit sequence", "high start scn,unknown commit sequence"]
)
@pytest.mark.parametrize("is_open_at_the_load", [True, False])
def test_a_transaction_arrives_whole_whatever_oracle_says_of_its_start_and_id(replica, anomaly, is_open_at_the_load):
    start(replica)
    slow = replica.oracle.session()
    with anomalies(replica, anomaly):
        slow.execute("INSERT INTO t VALUES (3, 'first')")
    for id in (4, 5):
        replica.commit(SWITCH)
        slow.execute(f"INSERT INTO t VALUES ({id}, 'later')")
    for target in ("replacing", "append") if is_open_at_the_load else ():
        replica.reload(target)
    replica.sync()
    slow.commit()

    assert_healed(replica)
    assert history(replica) == [("insert", 3, "first"), ("insert", 4, "later"), ("insert", 5, "later")]


def test_sync_does_not_end_before_a_late_commit_is_applied(replica):
    start(replica)
    # As on a busy database, the redo gets past the current SCN that the writer has just read.
    beat = partial(replica.oracle.session().execute, "BEGIN sandbox.heartbeat; END;")
    replica.oracle.before_statement = lambda _, sql: beat() if "MIN(last_redo_change#" in sql else None
    for id in range(3, 9):
        with anomalies(replica, "late commit"):
            replica.commit(f"INSERT INTO t VALUES ({id}, 'late')")
        replica.sync()
        replica.assert_equal("t", "replacing")


@pytest.mark.parametrize("logging", [(), KEY_ONLY_LOGGING], ids=["all columns", "key only"])
@pytest.mark.parametrize("late_count", [1, 2])
def test_a_late_commit_takes_its_place_before_the_commits_that_overtook_it(replica, logging, late_count):
    replica.commit(*logging)
    start(replica, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9), n NUMBER(9))", ROW_ENGINES)
    replica.commit("UPDATE t SET n = 0")
    replica.sync()
    commit_late(replica, "UPDATE t SET note = 'late'", "INSERT INTO t VALUES (3, 'late', 1)")
    for _ in range(late_count - 1):
        commit_late(replica, "INSERT INTO t VALUES (4, 'late too', 1)")
    replica.commit("UPDATE t SET n = 2 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    replica.sync()
    assert (3, "late", 1) not in replica.rows("replacing")
    replica.app.execute(RELEASE)

    assert_healed(replica, "replay")
    of_the_first_row = [it[2:] for it in history(replica, "id, note, n") if it[1] == 1]
    assert of_the_first_row == [("late", 0), ("late", 2), (None, 0)]


def test_the_archive_gives_up_its_files_that_lack_a_late_commit(replica):
    start_archiving(replica)
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    replica.commit("UPDATE t SET note = 'later' WHERE id = 2")
    replica.sync()
    replica.app.execute(RELEASE)
    assert_healed(replica, "replay")

    rebuild_from_the_archive(replica)
    assert_copies(replica)


def test_logs_that_go_before_their_second_listing_stop_no_other_table(replica):
    start(replica)
    replica.commit("DELETE FROM t WHERE id = 1", "BEGIN sandbox.heartbeat; END;")
    with closing(Coordinator(replica.pipeline, replica.sinks)) as writer:
        writer.step()
    replica.client.execute(f"DROP TABLE {replica.database}.append SYNC")
    replica.commit(PURGE)
    replica.sync()

    replica.repair("replacing")
    replica.assert_equal("t", "replacing")
    assert replica.status("append").state == "paused"


def test_a_running_writer_finds_a_late_commit_unasked(replica, monkeypatch):
    start(replica, engines=["replacing"])
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    writer = Coordinator(replica.pipeline, replica.sinks)

    def step():
        replica.app.execute("BEGIN sandbox.heartbeat; END;")
        writer.step()
        return len(replica.rows("replacing"))

    assert step() == 2
    replica.app.execute(RELEASE)
    monkeypatch.setattr(late_commits, "DUE_SECONDS", 0)
    assert [step(), step()] == [2, 1]
    writer.close()


@pytest.mark.parametrize("oracle_options", [{"anomaly_rate": 0, "heartbeat_seconds": None}])
def test_the_late_commit_of_a_transaction_that_was_seen_open_is_found_by_the_next_pass(replica, monkeypatch):
    # One beat for each step, so that no other transaction happens to take its slot meanwhile.
    replica.oracle.before_statement = lambda _, sql: (
        replica.app.execute("BEGIN sandbox.heartbeat; END;") if "MIN(last_redo_change#" in sql else None
    )
    monkeypatch.setattr(late_commits, "DUE_SECONDS", 0)
    monkeypatch.setattr(late_commits, "SETTLING_SECONDS", 0)
    start(replica)
    slow = replica.oracle.session()
    with anomalies(replica, "late commit"):
        slow.execute("DELETE FROM t WHERE id = 1")
    replica.sync()
    replica.app.execute(HOLD)
    slow.commit()
    replica.sync()
    replica.sync()
    replica.app.execute(RELEASE)

    assert_healed(replica, "replay", expected=[(2, None)])


@pytest.mark.parametrize("then", ["its log is closed", "ten minutes pass"])
def test_a_commit_arrives_however_late_it_appears(replica, monkeypatch, then):
    monkeypatch.setattr(late_commits, "DUE_SECONDS", 0)
    monkeypatch.setattr(late_commits, "SETTLING_SECONDS", 0)
    start(replica)
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    for id in range(3, 8):
        replica.commit(f"INSERT INTO t VALUES ({id}, 'later')")
        replica.sync()
    ranges = replica.pipeline.state.last_step().recent_commits.ranges
    assert [it.is_settled for it in ranges].count(True) == 1
    assert (1, None) in replica.rows("replacing")
    if then == "its log is closed":
        replica.commit(SWITCH)
    else:
        replica.app.execute(RELEASE)
        monkeypatch.setattr(late_commits, "SETTLED_DUE_SECONDS", 0)

    assert_healed(replica, "replay")


def test_a_late_commit_arrives_although_its_window_has_much_later_ones(replica, monkeypatch):
    monkeypatch.setattr(commit_digests, "_DOUBTED_SECONDS", -1)
    start(replica)
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    replica.commit("INSERT INTO t VALUES (3, 'later')")
    replica.sync()
    replica.commit(SWITCH)

    assert_healed(replica, "replay")


def test_a_history_shows_a_gap_for_a_commit_that_appears_only_after_its_reload(replica):
    start(replica, engines=["append"])
    commit_late(replica, "INSERT INTO t VALUES (3, 'late')")
    replica.sync()
    replica.reload("append")
    replica.app.execute(RELEASE)

    assert_healed(replica, "repair")
    assert ("gap", 0, None) in history(replica)


def test_a_commit_that_appears_only_after_later_ddl_is_repaired(replica):
    start(replica)
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    replica.commit("ALTER TABLE t ADD extra NUMBER(9)")
    replica.sync()
    replica.app.execute(RELEASE)

    assert_healed(replica, "repair", expected=[(2, None, None)])


@pytest.mark.parametrize("check", ["counts", "verify"])
def test_a_late_commit_raises_no_false_alarm(replica, check):
    start(replica, engines=["replacing"])
    commit_late(replica, "DELETE FROM t WHERE id = 1")
    replica.sync()
    replica.oracle.before_statement = lambda _, sql: replica.app.execute(RELEASE) if "AS OF SCN" in sql else None

    if check == "counts":
        assert replica.counts("replacing").problem is None
    else:
        assert replica.verify("replacing").problem(replica.route("replacing")) is None
    assert (heals(replica), owed(replica)) == ({"replay"}, [])


@pytest.mark.parametrize("oracle_options", [{"last_redo_seconds": 0.5}])
def test_sync_waits_for_a_last_redo_change_that_moves_rarely(orders):
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()

    orders.assert_equal("orders")
