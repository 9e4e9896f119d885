import threading
import time
from datetime import datetime
from decimal import Decimal

import oracledb
import pytest

from redoline_sandbox.oracle import OracleError


@pytest.fixture
def three_rows(app):
    app.run(
        "CREATE TABLE t (id NUMBER(5) PRIMARY KEY, note VARCHAR2(5))",
        "INSERT INTO t SELECT LEVEL, 'old' FROM dual CONNECT BY LEVEL <= 3",
        "COMMIT",
    )


@pytest.mark.usefixtures("three_rows")
class TestTransactions:
    def test_others_see_a_change_only_once_it_is_committed(self, app, cdc):
        app.run("DELETE t WHERE id > 1")
        assert cdc.value("SELECT COUNT(*) FROM app.t") == 3

        app.connection.commit()
        assert cdc.value("SELECT COUNT(*) FROM app.t") == 1

    def test_keys_may_collide_inside_a_statement(self, app):
        app.run("UPDATE t SET id = id + 1")

        assert app.column("SELECT id FROM t WHERE id IN (1, 2, 4)") == [2, 4]

    def test_a_failed_statement_undoes_only_itself(self, app):
        app.run("UPDATE t SET note = 'new' WHERE id = 1")

        assert app.error("UPDATE t SET id = 9") == 1
        assert app.rows("SELECT * FROM t") == [(1, "new"), (2, "old"), (3, "old")]

    def test_a_savepoint_keeps_the_work_before_it(self, app):
        app.run("DELETE FROM t WHERE id = 1", "SAVEPOINT a", "DELETE FROM t", "SAVEPOINT b", "ROLLBACK TO a")

        assert app.column("SELECT id FROM t") == [2, 3]
        assert app.error("ROLLBACK TO SAVEPOINT b") == 1086

    def test_a_writer_waits_for_the_row_and_then_sees_the_commit(self, app, log_in):
        other = log_in()
        app.run("UPDATE t SET note = 'a' WHERE id = 1")
        waiter = threading.Thread(target=other.run, args=("UPDATE t SET note = note || 'b' WHERE id = 1", "COMMIT"))
        waiter.start()
        while not app.value("SELECT COUNT(blocking_session) FROM v$session"):
            time.sleep(0.005)

        app.run("COMMIT")
        waiter.join()

        assert app.value("SELECT note FROM t WHERE id = 1") == "ab"

    def test_a_deadlock_fails_the_statement_that_closes_it(self, app, log_in):
        other = log_in()
        app.run("DELETE FROM t WHERE id = 1")
        other.run("DELETE FROM t WHERE id = 2")
        waiter = threading.Thread(target=other.run, args=("DELETE FROM t WHERE id = 1",))
        waiter.start()
        while not app.value("SELECT COUNT(blocking_session) FROM v$session"):
            time.sleep(0.005)

        assert app.error("DELETE FROM t WHERE id = 2") == 60
        app.run("ROLLBACK")
        waiter.join()

    def test_locks_refuse_those_who_do_not_wait(self, app, log_in, oracle_server):
        app.run("SELECT * FROM t WHERE id = 1 FOR UPDATE", "INSERT INTO t VALUES (4, NULL)")

        assert log_in().error("SELECT * FROM t FOR UPDATE NOWAIT") == 54
        assert log_in().error("TRUNCATE TABLE t") == 54
        with pytest.raises(OracleError, match="ORA-00054"):
            oracle_server.session().execute("INSERT INTO t VALUES (4, NULL)")

    def test_flashback_reads_the_past_until_ddl_or_undo_ends_it(self, app):
        before = app.scn()
        app.run("UPDATE t SET id = 9 WHERE id = 1", "COMMIT")
        assert app.column("SELECT note FROM t AS OF SCN :1 WHERE id = 1", before) == ["old"]
        assert app.error("SELECT * FROM t AS OF SCN :1", before + 10**6) == 8181

        app.run("ALTER TABLE t ADD extra DATE")
        assert app.error("SELECT * FROM t AS OF SCN :1", before) == 1466

        after = app.scn()
        app.cursor.callproc("sandbox.expire_undo")
        assert app.error("SELECT * FROM t AS OF SCN :1", after) == 1555

    def test_merge_updates_and_inserts(self, app):
        app.cursor.executemany(
            "MERGE INTO t USING (SELECT :id id, :note note FROM dual) s ON (t.id = s.id) "
            "WHEN MATCHED THEN UPDATE SET t.note = s.note "
            "WHEN NOT MATCHED THEN INSERT (id, note) VALUES (s.id, s.note)",
            [{"id": 3, "note": "new"}, {"id": 4, "note": None}],
        )

        assert app.rows("SELECT * FROM t WHERE id > 2") == [(3, "new"), (4, None)]

    def test_executemany_reports_the_rows_that_failed(self, app):
        app.cursor.executemany("INSERT INTO t VALUES (:1, :2)", [(4, "a"), (1, "b"), (5, "too long")], batcherrors=True)

        assert sorted((error.offset, error.code) for error in app.cursor.getbatcherrors()) == [(1, 1), (2, 12899)]

    def test_a_deleted_rows_rowid_is_used_again(self, app):
        rowid = app.value("SELECT ROWID FROM t WHERE id = 2")
        app.run("DELETE FROM t WHERE id = 2", "COMMIT", "INSERT INTO t VALUES (7, NULL)")

        assert app.cursor.lastrowid == rowid


def test_defaults_identity_sequences_and_virtual_columns_fill_a_row(app):
    app.run(
        "CREATE SEQUENCE s START WITH 10 INCREMENT BY 5",
        "CREATE TABLE t (id INT GENERATED ALWAYS AS IDENTITY, n INT DEFAULT s.NEXTVAL, twice AS (n * 2), "
        "state CHAR(4) DEFAULT ON NULL 'new', secret INT INVISIBLE)",
        "INSERT INTO t (state) VALUES (NULL)",
    )
    new_id = app.cursor.var(int)
    app.cursor.execute("INSERT INTO t (n, state) VALUES (DEFAULT, :1) RETURNING id INTO :2", ["paid", new_id])

    assert new_id.getvalue() == [2]
    assert app.rows("SELECT * FROM t") == [(1, 10, 20, "new "), (2, 15, 30, "paid")]
    assert app.error("INSERT INTO t (id) VALUES (9)") == 32795
    app.run("ALTER TABLE t MODIFY id DROP IDENTITY", "INSERT INTO t (id) VALUES (9)")


BROKEN_RULES = {
    "INSERT INTO t (id, code) VALUES (2, 'a')": 1,
    "INSERT INTO t (id, code) VALUES (2, '')": 1400,
    "INSERT INTO t (id, code) VALUES (2, 'жж')": 12899,
    "INSERT INTO t (id, code) VALUES (1000, 'b')": 1438,
    "INSERT INTO t (id, code) VALUES (-1, 'b')": 2290,
    "INSERT INTO t VALUES (2, 'b', 9)": 2291,
    "INSERT INTO t VALUES (2, 'b')": 947,
    "INSERT INTO t VALUES (2, 'b', 1), (3, 'c', 1)": 933,
    "UPDATE t SET code = NULL": 1407,
    "DELETE FROM parent": 2292,
    "DROP TABLE parent": 2449,
    "CREATE TABLE t (id INT)": 955,
    "CREATE TABLE u (id TEXT)": 902,
    "CREATE TABLE u (level INT)": 904,
    "CREATE TABLE u (v VARCHAR2(4001))": 910,
    "DROP TABLE IF EXISTS t": 942,
    "ALTER TABLE t ADD (fine INT, required INT NOT NULL)": 1758,
    "ALTER TABLE t MODIFY id NUMBER(2)": 1440,
    "ALTER TABLE t MODIFY code DATE": 1439,
    "ALTER TABLE t ADD PRIMARY KEY (code)": 2260,
    "ALTER TABLE t DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS": 32587,
}


def test_broken_rules_are_refused_and_change_nothing(app):
    app.run(
        "CREATE TABLE parent (id INT, CONSTRAINT parent_pk PRIMARY KEY (id))",
        "CREATE TABLE t (id NUMBER(3) PRIMARY KEY CHECK (id > 0), code VARCHAR2(3) NOT NULL UNIQUE, parent INT, "
        "FOREIGN KEY (parent) REFERENCES parent (id))",
        "INSERT ALL INTO parent VALUES (1) INTO t VALUES (1, 'a', 1) SELECT * FROM dual",
    )

    assert {sql: app.error(sql) for sql in BROKEN_RULES} == BROKEN_RULES
    assert app.rows("SELECT * FROM t") == [(1, "a", 1)]


def test_a_delete_cascades_and_a_deferred_key_waits_for_the_commit(app):
    app.run(
        "CREATE TABLE parent (id INT PRIMARY KEY)",
        "CREATE TABLE t (id INT UNIQUE DEFERRABLE INITIALLY DEFERRED, parent INT REFERENCES parent ON DELETE CASCADE)",
        *("INSERT INTO parent VALUES (1)", "INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (1, NULL)"),
        *("DELETE FROM parent", "COMMIT", "INSERT INTO t VALUES (1, NULL)"),
    )

    assert app.error("COMMIT") == 2091
    assert app.rows("SELECT * FROM t") == [(1, None)]


def test_alter_table_reshapes_the_rows_and_the_dictionary(app):
    app.run(
        "CREATE TABLE t (id INT, gone INT, idle INT, note VARCHAR2(3))",
        "INSERT INTO t VALUES (1, 2, 3, 'a')",
        "ALTER TABLE t DROP COLUMN gone",
        "ALTER TABLE t SET UNUSED (idle)",
        "ALTER TABLE t ADD (price NUMBER(5, 2) DEFAULT 1.5 NOT NULL, twice AS (id * 2))",
        "ALTER TABLE t MODIFY (note VARCHAR2(9 CHAR))",
        'ALTER TABLE t RENAME COLUMN note TO "it\'s `ж` x"',
        'ALTER TABLE t RENAME TO "My Table"',
    )

    assert app.rows('SELECT "it\'s `ж` x", price, twice FROM "My Table"') == [("a", Decimal("1.5"), 2)]
    assert app.rows(
        "SELECT column_id, segment_column_id, hidden_column, virtual_column, data_length, data_precision, nullable "
        "FROM all_tab_cols WHERE table_name = 'My Table' ORDER BY internal_column_id"
    ) == [
        (1, 1, "NO", "NO", 22, None, "Y"),
        (None, 2, "YES", "NO", 22, None, "Y"),
        (2, 3, "NO", "NO", 36, None, "Y"),
        (3, 4, "NO", "NO", 22, 5, "N"),
        (4, None, "NO", "YES", 22, None, "Y"),
    ]


def test_move_gives_every_row_a_new_rowid(app, three_rows):
    before = app.column("SELECT ROWID FROM t")

    app.run("ALTER TABLE t MOVE TABLESPACE users")

    assert not set(before) & set(app.column("SELECT ROWID FROM t WHERE id IN (1, 2, 3)"))


def test_an_index_organized_table_has_logical_rowids(app):
    app.run("CREATE TABLE t (id INT PRIMARY KEY) ORGANIZATION INDEX", "INSERT INTO t VALUES (1)")

    assert app.value("SELECT ROWID FROM t").startswith("*")
    assert app.error("SELECT ROWIDTOCHAR(ROWID) FROM t") == 1410


def test_partitions_take_their_rows_with_them(app):
    app.run(
        "CREATE TABLE t (id INT) PARTITION BY RANGE (id) "
        "(PARTITION low VALUES LESS THAN (3), PARTITION high VALUES LESS THAN (7))",
        "CREATE TABLE spare (id INT)",
        "INSERT INTO t SELECT LEVEL FROM dual CONNECT BY LEVEL < 7",
    )
    assert app.error("INSERT INTO t VALUES (7)") == 14400
    assert app.error("UPDATE t SET id = 6 WHERE id = 1") == 14402

    app.run(
        "ALTER TABLE t SPLIT PARTITION high AT (5) INTO (PARTITION middle, PARTITION top)",
        "ALTER TABLE t TRUNCATE PARTITION low UPDATE GLOBAL INDEXES",
        "ALTER TABLE t EXCHANGE PARTITION top WITH TABLE spare",
    )

    assert app.column("SELECT id FROM t") == app.column("SELECT id FROM t PARTITION (middle)") == [3, 4]
    assert app.column("SELECT id FROM spare") == [5, 6]


def test_an_interval_partition_appears_when_a_row_needs_it(app):
    app.run(
        "CREATE TABLE t (day DATE) PARTITION BY RANGE (day) INTERVAL (NUMTOYMINTERVAL(1, 'MONTH')) "
        "(PARTITION first VALUES LESS THAN (DATE '2026-01-01'))",
        "INSERT INTO t VALUES (DATE '2026-05-05')",
        "INSERT INTO t VALUES (DATE '2026-02-02')",
        "ALTER TABLE t DROP PARTITION FOR (DATE '2026-05-31')",
    )

    assert app.column("SELECT day FROM t") == [datetime(2026, 2, 2)]
    assert app.value("SELECT COUNT(*) FROM all_tab_partitions") == 2


def test_a_temporary_table_is_private_and_empties_on_commit(app, log_in):
    app.run("CREATE GLOBAL TEMPORARY TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    assert (app.value("SELECT COUNT(*) FROM t"), log_in().value("SELECT COUNT(*) FROM t")) == (1, 0)

    app.run("COMMIT")
    assert app.value("SELECT COUNT(*) FROM t") == 0


def test_the_dictionary_tells_kinds_of_table_apart(app, cdc):
    app.run(
        "CREATE TABLE heap NOLOGGING AS SELECT LEVEL id FROM dual CONNECT BY LEVEL <= 100",
        "CREATE TABLE iot (id INT PRIMARY KEY) ORGANIZATION INDEX",
        "CREATE TABLE parts (id INT) PARTITION BY HASH (id) PARTITIONS 2 ENABLE ROW MOVEMENT",
        "CREATE TABLE binned (id INT)",
        "DROP TABLE binned",
        "BEGIN dbms_stats.gather_table_stats(USER, 'heap'); END;",
    )

    assert cdc.rows("SELECT table_name, logging, iot_type, partitioned, row_movement, num_rows FROM all_tables") == [
        ("HEAP", "NO", None, "NO", "DISABLED", 100),
        ("IOT", None, "IOT", "NO", "DISABLED", None),
        ("PARTS", None, None, "YES", "ENABLED", None),
    ]


def test_every_dictionary_view_can_be_read(app, three_rows):
    app.run("CREATE VIEW v AS SELECT id FROM t", "CREATE SEQUENCE s", "ALTER TABLE t ADD SUPPLEMENTAL LOG GROUP g (id)")
    app.run("ALTER SYSTEM SWITCH LOGFILE", "DELETE FROM t")
    names = """
        all_users all_tables user_tables all_tab_cols all_tab_columns all_objects all_constraints all_cons_columns
        all_indexes all_ind_columns all_log_groups all_log_group_columns all_views all_sequences all_tab_privs
        session_privs session_roles dba_segments nls_database_parameters v$database v$instance v$thread v$log
        v$logfile v$archived_log v$transaction gv$transaction v$session v$datafile v$tablespace v$parameter
        v$version
    """

    assert [name for name in names.split() if not app.rows(f"SELECT * FROM {name}")] == []


def test_a_block_loops_and_catches_errors(app):
    total = app.cursor.var(int)
    app.cursor.execute(
        """DECLARE step NUMBER := 10;
        BEGIN
          BEGIN EXECUTE IMMEDIATE 'DROP TABLE t'; EXCEPTION WHEN OTHERS THEN IF SQLCODE != -942 THEN RAISE; END IF; END;
          EXECUTE IMMEDIATE 'CREATE TABLE t (id INT)';
          FOR i IN 1..:n LOOP EXECUTE IMMEDIATE 'INSERT INTO t VALUES (:1)' USING i * step; END LOOP;
          SELECT SUM(id) INTO :total FROM t;
        END;""",
        {"n": 3, "total": total},
    )

    assert total.getvalue() == 60


def test_an_in_process_session_shares_the_database_with_the_network(app, oracle_server):
    with oracle_server.session() as local:
        local.execute("CREATE TABLE t (id INT, price NUMBER, day DATE)")
        local.executemany(
            "INSERT INTO t VALUES (:id, :price, :day)", [{"id": 1, "price": 0.1, "day": datetime(2026, 1, 1)}]
        )
        local.commit()

        assert (
            local.execute("SELECT * FROM t")
            == app.rows("SELECT * FROM t")
            == [(1, Decimal("0.1"), datetime(2026, 1, 1))]
        )


def test_closing_a_connection_rolls_it_back(app, log_in, three_rows):
    other = log_in()
    other.run("DELETE FROM t")
    other.connection.close()

    assert app.value("SELECT COUNT(*) FROM t") == 3
    with pytest.raises(oracledb.InterfaceError):
        other.run("COMMIT")


def test_one_large_executemany_arrives_whole(app):
    app.run("CREATE TABLE t (id INT, note VARCHAR2(400))")

    app.cursor.executemany("INSERT INTO t VALUES (:1, :2)", [(n, "x" * (n % 400)) for n in range(20_000)])

    assert app.rows("SELECT COUNT(DISTINCT id), SUM(LENGTH(note)) FROM t") == [(20_000, 50 * sum(range(400)))]


def test_binds_arrive_whole_wherever_a_packet_ends(app):
    app.run("CREATE TABLE t (note VARCHAR2(30))")

    for shift in range(12):
        app.cursor.executemany("INSERT INTO t VALUES (:1)", [("x" * (20 - shift),)] + [("0123456789",)] * 999)
        assert app.cursor.rowcount == 1000
    for padding in range(8000, 8150):
        assert app.value(f"SELECT :1 FROM dual /*{'x' * padding}*/", 1) == 1
