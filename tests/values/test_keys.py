"""How rows are identified, and how changes are completed when the redo has only the key."""

import pytest

from redoline.enrichment import grouping as held
from redoline.operations.preflight import check_everything
from tests.values.support import (
    KEY_ONLY_LOGGING,
    assert_copies,
    assert_counts_agree,
    copy,
    on_each_engine,
    problem_of,
    queries_of_t,
)


def with_key_only_logging(replica, tables, rows=4):
    """Leave APP.T live, and known to lack columns in its redo."""
    replica.commit(*KEY_ONLY_LOGGING, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a NUMBER(9), b VARCHAR2(9))")
    replica.commit(f"INSERT INTO t SELECT LEVEL, 0, 'b' || LEVEL FROM dual CONNECT BY LEVEL <= {rows}")
    replica.configure(tables=tables)
    replica.sync()
    replica.commit("UPDATE t SET a = 1 WHERE id = 1")
    assert_copies(replica)
    replica.sync()  # the target is trusted once its position has passed that first lookup
    return queries_of_t(replica)


def test_missing_columns_are_filled_from_the_target_and_null_is_not_the_same_as_missing(replica):
    queries = with_key_only_logging(replica, on_each_engine())

    replica.commit("UPDATE t SET b = NULL WHERE id = 1", "UPDATE t SET a = NULL WHERE id = 2")
    replica.commit("UPDATE t SET a = 5 WHERE id = 1", "UPDATE t SET id = id + 1")
    replica.commit(
        "DELETE FROM t WHERE id = 5", "INSERT INTO t VALUES (5, NULL, NULL)", "UPDATE t SET a = 9 WHERE id = 5"
    )

    assert_copies(replica, expected=[(2, 5, None), (3, None, "b2"), (4, 0, "b3"), (5, 9, None)])
    assert queries == []


def test_a_row_that_the_target_lacks_is_looked_up_as_of_the_scn(replica):
    queries = with_key_only_logging(replica, ["APP.T"])
    replica.client.execute(f"ALTER TABLE {replica.database}.t DELETE WHERE id = 2", {"mutations_sync": 2})

    replica.commit("UPDATE t SET a = 7")

    assert_copies(replica)
    assert ["AS OF SCN" in it for it in queries] == [True]


def test_a_history_has_each_commit_and_says_when_undo_was_gone(replica):
    history = (
        "SELECT a, b, _position >= bitShiftLeft(toUInt64(1), 62), _read_scn > _commit_scn FROM {db}.append WHERE a > 1"
    )
    queries = with_key_only_logging(replica, on_each_engine(["append", "collapsing"], filter="id > 0"))

    replica.commit("UPDATE t SET a = 20 WHERE id = 2", "UPDATE t SET a = 2 WHERE id = 2")
    replica.commit("UPDATE t SET a = 3 WHERE id = 2")
    assert_copies(replica)
    assert replica.query(history) == [(2, "b2", 1, None), (3, "b2", 1, None)]
    assert all("AS OF SCN" in it for it in queries)

    def expire_undo(user, sql):
        if "AS OF SCN" in sql:
            replica.app.callproc("sandbox.heartbeat")
            replica.app.callproc("sandbox.expire_undo")

    replica.commit("UPDATE t SET a = 4 WHERE id = 3", "DELETE FROM t WHERE id = 4")
    replica.oracle.before_statement = expire_undo
    assert_copies(replica)
    assert (4, "b3", 1, 1) in replica.query(history)


@pytest.mark.parametrize("settings", [{}, {"filter": "id > 0"}], ids=["filled", "looked up"])
def test_a_window_too_large_for_memory_is_completed_in_parts(replica, monkeypatch, settings):
    queries = with_key_only_logging(replica, on_each_engine(["collapsing"], **settings), rows=150)
    monkeypatch.setattr(held, "BYTES_AT_ONCE", 10_000)
    parts, grouped_by = [], held.SpillBuffer.grouped_by
    monkeypatch.setattr(
        held.SpillBuffer, "grouped_by", lambda *it: (parts.append(part) or part for part in grouped_by(*it))
    )

    replica.commit("UPDATE t SET id = id + 1", "UPDATE t SET a = id WHERE MOD(id, 2) = 0")
    replica.commit("DELETE FROM t WHERE MOD(id, 7) = 0")

    assert_copies(replica)
    assert len(parts) > 2
    assert bool(queries) == bool(settings)


@pytest.mark.parametrize(("logging", "not_null"), [((), ""), ((), "NOT NULL"), (KEY_ONLY_LOGGING, "")])
def test_a_column_added_with_a_default_keeps_it_in_older_rows(replica, logging, not_null):
    replica.commit(*logging, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a NUMBER(9))", "INSERT INTO t VALUES (1, 0)")
    replica.commit(f"ALTER TABLE t ADD (b VARCHAR2(9) DEFAULT 'usual' {not_null})")
    replica.sync()

    for a in (1, 2):
        replica.commit(f"UPDATE t SET a = {a}")
        assert_copies(replica, expected=[(1, a, "usual")])


@pytest.mark.parametrize(
    ("definition", "settings", "key"),
    [
        (["ALTER TABLE t ADD PRIMARY KEY (a)", "CREATE UNIQUE INDEX u ON t (b)"], {"key": "b"}, ("B",)),
        (["CREATE UNIQUE INDEX u ON t (b)", "ALTER TABLE t ADD PRIMARY KEY (a, b)"], {}, ("A", "B")),
        (["CREATE UNIQUE INDEX u ON t (c)", "CREATE UNIQUE INDEX v ON t (b)"], {}, ("B",)),
        (["ALTER TABLE t ADD UNIQUE (a)"], {}, ("A",)),
        (["CREATE UNIQUE INDEX u ON t (c)", "CREATE INDEX v ON t (a)"], {}, ("ROWID",)),
        (["CREATE UNIQUE INDEX u ON t (ABS(a))"], {}, ("ROWID",)),
    ],
)
def test_the_key_is_the_configured_else_the_primary_else_a_unique_index_else_rowid(replica, definition, settings, key):
    replica.commit("CREATE TABLE t (a NUMBER(9) NOT NULL, b NUMBER(9) NOT NULL, c NUMBER(9))", *definition)
    replica.commit("INSERT INTO t VALUES (1, 1, NULL)", "INSERT INTO t VALUES (2, 2, NULL)")
    copy(replica, **settings)

    replica.commit("UPDATE t SET a = a + 1, b = b + 1")

    assert_copies(replica)
    (plan,) = replica.pipeline.state.plans([replica.route("t")]).values()
    assert plan.target.source.key == key


@pytest.mark.parametrize(
    "logging", [(), ("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA", KEY_ONLY_LOGGING[1])], ids=["all", "minimal"]
)
def test_duplicates_in_a_keyless_table_stay_duplicates_even_after_a_move(replica, logging):
    replica.commit(*logging, "CREATE TABLE t (a NUMBER(9), b CHAR(1))", *["INSERT INTO t VALUES (1, 'x')"] * 4)
    replica.configure(tables=on_each_engine(["merge"] if logging else ["replacing", "collapsing", "append"]))
    replica.sync()

    replica.commit("DELETE FROM t WHERE ROWNUM = 1", *["INSERT INTO t VALUES (2, NULL)"] * 2)
    replica.commit("UPDATE t SET b = 'y' WHERE a = 1 AND ROWNUM = 1")
    assert_copies(replica, expected=[(1, "x"), (1, "x"), (1, "y"), (2, None), (2, None)])

    replica.commit("ALTER TABLE t MOVE ONLINE", "UPDATE t SET a = 3 WHERE b = 'x'")
    assert_copies(replica, expected=[(3, "x"), (3, "x"), (1, "y"), (2, None), (2, None)])
    assert_counts_agree(replica, 5)


@pytest.mark.parametrize("by", ["load", "redo"])
@pytest.mark.parametrize("second", ["1", "NULL"])
def test_a_configured_key_that_does_not_identify_the_rows_is_caught(replica, by, second):
    replica.commit("CREATE TABLE t (a NUMBER(9), b CHAR(1))", "INSERT INTO t VALUES (1, 'x')")
    replica.configure(tables=[{"source": "APP.T", "key": "a"}])
    assert [it.blocks for it in check_everything(replica.pipeline)[1]] == [False]
    if by == "redo":
        replica.sync()

    replica.commit(f"INSERT INTO t VALUES ({second}, 'y')")

    assert "Name unique columns that hold no NULL in `key`" in problem_of(replica)
    replica.configure(tables=["APP.T"])
    replica.reload("t")
    assert_copies(replica)


def test_duplicates_while_a_keys_index_was_briefly_gone_lose_no_row(replica):
    index = "CREATE UNIQUE INDEX t_a ON t (a)"
    replica.commit("CREATE TABLE t (a NUMBER(9) NOT NULL, b NUMBER(9))", index, "INSERT INTO t VALUES (1, 1)")
    copy(replica)

    replica.commit("DROP INDEX t_a", "INSERT INTO t VALUES (1, 2)")
    replica.commit("DELETE FROM t WHERE b = 2", index)

    assert_copies(replica, expected=[(1, 1)])
