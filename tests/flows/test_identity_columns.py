"""Before 23ai, a table with an identity column is copied only where LogMiner has been seen to show its changes."""

import pytest

from redoline.core.errors import TableError
from redoline.operations.preflight import check_everything

TABLE = "CREATE TABLE t (id NUMBER(9) GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note VARCHAR2(9))"
INSERT = "INSERT INTO t (note) VALUES ('new')"
WRITTEN = "CALL sandbox.heartbeat()"


def run(replica, *statements):
    for statement in (*statements, WRITTEN):
        replica.commit(statement)


def test_it_is_refused_where_logminer_ignores_it_whatever_else_has_changed(replica):
    run(replica, "CREATE TABLE t (note VARCHAR2(9))", INSERT, "CREATE TABLE u (n INT)", "INSERT INTO u VALUES (1)")
    run(replica, "ALTER TABLE t ADD id NUMBER(9) GENERATED ALWAYS AS IDENTITY", INSERT)

    with pytest.raises(TableError, match="is an identity column") as refusal:
        replica.load()

    assert "`mode: poll`" in refusal.value.remedy
    replica.configure(tables=[{"source": "APP.T", "mode": "poll"}])
    replica.poll()
    replica.assert_equal("t")


@pytest.mark.parametrize("oracle_options", [{"profile": "non-cdb"}, {"profile": "rac"}], ids=str)
def test_it_is_copied_once_a_change_has_shown_and_reloaded_when_that_redo_is_gone(replica):
    run(replica, "CALL sandbox.mine_identity_tables()", TABLE)
    (finding,) = check_everything(replica.pipeline)[1]
    assert "Change a row" in finding.fix

    run(replica, INSERT, "ALTER SYSTEM ARCHIVE LOG CURRENT")
    replica.sync()
    run(replica, "UPDATE t SET note = 'paid'", INSERT)
    replica.sync()
    assert replica.rows("t") == [(1, "paid"), (2, "new")]

    run(replica, "CALL sandbox.purge_logs()")
    replica.reload("t")
    replica.assert_equal("t")


def test_what_one_database_has_shown_does_not_hold_for_another(replica):
    run(replica, "CALL sandbox.mine_identity_tables()", TABLE, INSERT)
    replica.sync()

    run(replica, "CALL sandbox.mine_identity_tables(0)", "CALL sandbox.change_dbid()", INSERT)

    with pytest.raises(TableError, match="is an identity column"):
        replica.reload("t")
