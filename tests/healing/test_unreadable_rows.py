"""Rows of a copied table that cannot be applied as LogMiner gives them."""

from contextlib import closing

import pytest

from redoline.operations.transfers.archiving import lacking_a_base
from redoline.runtime.coordinator import Coordinator
from redoline.sources.oracle.logminer import decode
from tests.healing.support import (
    NOTES,
    anomalies,
    assert_healed,
    heals,
    history,
    rebuild_from_the_archive,
    start,
    start_archiving,
)
from tests.proving.support import owed
from tests.values.support import KEY_ONLY_LOGGING, ROW_ENGINES, assert_copies

KEYLESS = "CREATE TABLE t (id NUMBER(9), note VARCHAR2(4000))"
EXTENDED = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(8000))"
FLAGS = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, yes BOOLEAN)"


@pytest.mark.parametrize("create", [NOTES, KEYLESS])
def test_the_undo_of_a_migrated_row_leaves_the_committed_rows(replica, create):
    start(replica, create, ROW_ENGINES)
    replica.commit(
        "UPDATE t SET note = 'kept' WHERE id = 1",
        "SAVEPOINT s",
        "UPDATE t SET id = -id, note = RPAD('x', 3000, 'x')",
        "ROLLBACK TO s",
        "INSERT INTO t VALUES (3, 'new')",
    )

    assert_healed(replica, "lookup")
    assert "operation code 255" in replica.status("replacing").last_heal


@pytest.mark.parametrize(
    "undone",
    ["INSERT INTO t VALUES (4, 'gone')", "UPDATE t SET note = 'gone' WHERE id = 2", "DELETE FROM t WHERE id = 2"],
)
def test_an_undo_before_its_change_leaves_the_committed_rows(replica, undone):
    start(replica)
    with anomalies(replica, "early undo"):
        replica.commit("UPDATE t SET note = 'kept' WHERE id = 1", "SAVEPOINT s", undone, "ROLLBACK TO s")

    assert_healed(replica, "lookup")
    assert not [it for it in history(replica) if "gone" in it]


@pytest.mark.parametrize("anomaly", ["stray undo", "empty sql", "bare numbers"])
@pytest.mark.parametrize("logging", [(), KEY_ONLY_LOGGING], ids=["all columns", "key only"])
def test_inserts_key_changes_and_deletes_arrive_however_they_are_spelled(replica, anomaly, logging):
    replica.commit(*logging)
    start(replica, engines=["replacing", "collapsing", "append"], order_by=["note"])
    with anomalies(replica, anomaly):
        replica.commit("INSERT INTO t VALUES (3, 'new')")
        replica.commit("UPDATE t SET id = 9, note = 'moved' WHERE id = 1")
        replica.commit("DELETE FROM t WHERE id = 2")

    assert_healed(replica, "lookup", expected=[(3, "new"), (9, "moved")])


def test_a_table_is_read_from_its_redo_again_once_it_has_healed(replica):
    start(replica)
    with anomalies(replica, "empty sql"):
        replica.commit("UPDATE t SET note = 'odd' WHERE id = 1")
    assert_healed(replica, "lookup")
    replica.sync()

    rows_read = replica.oracle.counters.rows_read["APP.T"]
    replica.app.execute("INSERT INTO t VALUES (3, 'plain')")
    replica.app.commit()
    replica.sync()

    assert replica.oracle.counters.rows_read["APP.T"] == rows_read
    assert history(replica) == [("insert", 3, "plain"), ("update", 1, "odd")]


def test_the_commits_around_an_unreadable_one_keep_every_change_once(replica):
    start(replica, engines=["append"])
    saved = dict(replica.storage)
    replica.commit("INSERT INTO t VALUES (7, 'brief')", "DELETE FROM t WHERE id = 7")
    replica.sync()
    replica.storage.update(saved)  # as if the writer had died before it saved the cursor
    for id in (1, 2):
        with anomalies(replica, "bare numbers"):
            replica.commit(f"UPDATE t SET note = 'odd' WHERE id = {id}")
        replica.commit(f"UPDATE t SET note = 'a' WHERE id = {id}", f"UPDATE t SET note = 'b' WHERE id = {id}")

    assert_healed(replica, "lookup")
    updates = [("update", id, note) for id in (1, 2) for note in ("a", "b", "odd")]
    assert history(replica) == [("delete", 7, "brief"), ("insert", 7, "brief"), *updates]


def test_many_unreadable_commits_cost_few_passes(replica):
    start(replica, engines=["replacing"])
    for id in range(3, 60):
        with anomalies(replica, "empty sql"):
            replica.commit(f"INSERT INTO t VALUES ({id}, 'odd')")
        replica.commit(f"UPDATE t SET note = 'plain' WHERE id = {id - 1}")
    starts = replica.oracle.counters.mining_starts

    assert_healed(replica, "lookup")
    assert replica.oracle.counters.mining_starts - starts < 30


def test_the_commits_between_many_unreadable_ones_keep_every_change(replica):
    start(replica, engines=["append"])
    for id in range(10, 17):
        with anomalies(replica, "empty sql"):
            replica.commit(f"UPDATE t SET note = 'odd {id}' WHERE id = 1")
        replica.commit(f"INSERT INTO t VALUES ({id}, 'brief')", f"DELETE FROM t WHERE id = {id}")

    assert_healed(replica, "lookup")
    brief = [(operation, id, "brief") for operation in ("delete", "insert") for id in range(10, 17)]
    assert history(replica) == brief + [("update", 1, f"odd {id}") for id in range(10, 17)]


def test_rows_deleted_between_many_unreadable_commits_are_kept_as_deleted(replica):
    start(replica, engines=["replacing"], deletes="soft")
    for id in range(10, 17):
        with anomalies(replica, "empty sql"):
            replica.commit(f"UPDATE t SET note = 'odd {id}' WHERE id = 1")
        replica.commit(f"INSERT INTO t VALUES ({id}, 'brief')")
        replica.commit(f"DELETE FROM t WHERE id = {id}")

    assert_healed(replica, "lookup")
    deleted = replica.query("SELECT id, note FROM {db}.replacing FINAL WHERE _deleted")
    assert deleted == [(id, "brief") for id in range(10, 17)]


def test_a_history_looks_up_a_run_of_unreadable_commits_at_once(replica):
    start(replica, engines=["append"])
    replica.commit("CREATE TABLE other (id NUMBER(9))")
    for id in range(3, 40):
        with anomalies(replica, "empty sql"):
            replica.commit(f"INSERT INTO t VALUES ({id}, 'odd')")
        replica.commit("INSERT INTO other VALUES (1)")
    starts = replica.oracle.counters.mining_starts

    assert_healed(replica, "lookup")
    assert replica.oracle.counters.mining_starts - starts < 15


def test_a_history_finds_the_one_commit_whose_value_cannot_be_decoded(replica, monkeypatch):
    def unescape(text, as_usual=decode.unescape):
        if "odd" in text.to_pylist():
            raise decode.UnreadableError("it is malformed")
        return as_usual(text)

    start(replica, engines=["append"])
    monkeypatch.setattr(decode, "unescape", unescape)
    replica.commit("INSERT INTO t VALUES (7, 'brief')", "DELETE FROM t WHERE id = 7")
    replica.commit("INSERT INTO t VALUES (3, 'odd')")
    replica.commit("INSERT INTO t VALUES (8, 'brief')", "DELETE FROM t WHERE id = 8")

    assert_healed(replica, "lookup")
    brief = [(operation, id, "brief") for operation in ("delete", "insert") for id in (7, 8)]
    assert history(replica) == sorted([*brief, ("insert", 3, "odd")])


def test_a_running_writer_heals_one_unreadable_commit_right_after_another(replica):
    replica.configure(upload={"interval_seconds": 3600})
    start(replica, engines=["replacing"])
    with closing(Coordinator(replica.pipeline, replica.sinks)) as writer:
        for id in (3, 4, 5):
            with anomalies(replica, "empty sql"):
                replica.commit(f"INSERT INTO t VALUES ({id}, 'odd')")
            replica.app.execute("BEGIN sandbox.heartbeat; END;")
            while writer.step(may_hold_back=True):
                pass
            assert replica.status("replacing").problem is None

    assert_healed(replica, "lookup")


def test_a_lookup_leaves_out_what_a_skipped_transaction_did_afterwards(replica):
    replica.commit("CREATE TABLE marker (id NUMBER(9))")
    replica.configure(capture={"marker_table": "APP.MARKER"})
    start(replica)
    with anomalies(replica, "bare numbers"):
        replica.commit("UPDATE t SET note = 'odd' WHERE id = 1")
    replica.commit("INSERT INTO marker VALUES (1)", "DELETE FROM t")

    assert_healed(replica, "lookup", expected=[(1, "odd"), (2, None)])


def test_a_history_without_a_load_records_an_unreadable_delete(replica):
    replica.configure(start={"load": False})
    start(replica, engines=["append"])
    with anomalies(replica, "empty sql"):
        replica.commit("DELETE FROM t WHERE id = 2")

    assert_healed(replica, "lookup", expected=[])
    assert history(replica, "id") == [("delete", 2)]


def test_the_archive_goes_on_through_a_lookup(replica):
    start_archiving(replica)
    with anomalies(replica, "empty sql"):
        replica.commit("DELETE FROM t WHERE id = 2")
    assert_healed(replica, "lookup")

    assert not lacking_a_base(replica.pipeline, replica.pipeline.state.routes())
    rebuild_from_the_archive(replica)
    assert replica.rows("replacing") == [(1, None)]


def test_an_update_whose_key_is_no_longer_logged_is_found_by_its_rowid(replica):
    start(replica)
    replica.commit(
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA",
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        "UPDATE t SET note = 'x'",
    )

    assert_healed(replica, "lookup", expected=[(1, "x"), (2, "x")])


def test_an_unreadable_change_that_leaves_the_filter_removes_its_row(replica):
    start(replica, filter="note IS NULL")
    with anomalies(replica, "empty sql"):
        replica.commit("UPDATE t SET note = 'out' WHERE id = 1")

    assert_healed(replica, "lookup", expected=[(2, None)])


def test_a_change_with_only_a_rowid_is_repaired_once_oracle_cannot_look_back(replica):
    start(replica)
    with anomalies(replica, "empty sql"):
        replica.commit("DELETE FROM t WHERE id = 1")
    replica.app.execute("BEGIN sandbox.expire_undo; END;")

    assert_healed(replica, "lookup", "repair", expected=[(2, None)])
    assert ("gap", 0, None) in history(replica)


def test_a_change_without_a_rowid_or_a_key_is_repaired(replica):
    start(replica, FLAGS)
    with anomalies(replica, "placeholder rowid"):
        replica.commit("UPDATE t SET yes = TRUE WHERE id = 1", "DELETE FROM t WHERE id = 2")
    replica.sync()

    assert replica.status("replacing").state == "repairing"
    assert_healed(replica, "repair", expected=[(1, True)])


def test_repairs_start_by_themselves_only_so_often(replica):
    replica.configure(verify={"repairs_per_hour": 2})
    start(replica, FLAGS, ["replacing"])
    for id, is_allowed in [(3, True), (4, True), (5, False)]:
        with anomalies(replica, "placeholder rowid"):
            replica.commit(f"INSERT INTO t VALUES ({id}, TRUE)")
        replica.sync()
        assert bool(owed(replica)) == is_allowed
        assert "redoline repair" in replica.status("replacing").problem
        replica.repair("replacing")

    assert len(replica.rows("replacing")) == 5


def test_a_table_that_no_repair_can_compare_pauses_and_keeps_its_cursor(replica):
    replica.configure(capture={"skip_users": ["system"]})
    start(replica, FLAGS, ["replacing"])
    scn = replica.status("replacing").scn
    with anomalies(replica, "placeholder rowid"):
        replica.commit("DELETE FROM t WHERE id = 2")
    replica.sync()

    status = replica.status("replacing")
    assert (status.state, status.scn) == ("paused", scn)
    assert "redoline reload" in status.problem
    replica.reload("replacing")
    assert_copies(replica, expected=[(1, None)])


def test_odd_rows_of_other_tables_cost_nothing(replica):
    start(replica)
    replica.commit("CREATE TABLE other (id NUMBER(9))")
    with anomalies(replica, "stray undo", "empty sql", "late commit", "unknown commit sequence", "high start scn"):
        replica.commit("INSERT INTO other VALUES (1)")
    replica.commit("DELETE FROM t WHERE id = 1")

    assert_healed(replica)


def test_an_update_of_only_an_extended_string_arrives(replica):
    start(replica, EXTENDED)
    # One transaction in ten spells it without the alias.
    for letter in "abcdefghijklmnopqrst":
        replica.commit(f"INSERT INTO t VALUES ({ord(letter)}, 'short')")
    replica.sync()
    for letter in "abcdefghijklmnopqrst":
        replica.commit(f"UPDATE t SET note = RPAD('x', 4000, '{letter}') WHERE id = {ord(letter)}")

    assert_healed(replica)


@pytest.mark.parametrize("storage", ["", "XMLTYPE COLUMN doc STORE AS CLOB"])
def test_an_update_of_only_an_xml_document_arrives(replica, storage):
    start(replica, f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, doc XMLTYPE) {storage}")
    replica.commit("UPDATE t SET doc = XMLTYPE('<a>it''s new</a>') WHERE id = 1")

    assert_healed(replica, expected=[(1, "<a>it's new</a>"), (2, None)])


@pytest.mark.parametrize(
    ("create", "methods"),
    [(EXTENDED, set()), ("CREATE TABLE t (note VARCHAR2(8000), id NUMBER(9) PRIMARY KEY)", {"lookup"})],
    ids=["key first", "key last"],
)
def test_an_insert_with_undoubled_quotes_arrives(replica, create, methods):
    start(replica, create)
    with anomalies(replica, "undoubled quotes"):
        for id, note in enumerate(["rue de l'Est", "'a','b'", "'", "x','7", "7')"], 3):
            replica.app.execute("INSERT INTO t (id, note) VALUES (:1, :2)", [id, note])
        replica.app.commit()

    assert_copies(replica)
    assert heals(replica) == methods
