import itertools
from datetime import datetime
from decimal import Decimal

import pytest

from redoline.core.errors import TableError
from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.runtime import waiting
from redoline.state.records import CHUNKS

READ = 'SELECT "ID", "NOTE" FROM'


@pytest.fixture
def big(replica):
    """A table that loads in some twenty pieces."""
    replica.commit("CREATE TABLE big (id NUMBER(9) PRIMARY KEY, note VARCHAR2(28))")
    replica.app.executemany("INSERT INTO big VALUES (:1, :2)", [(id, f"note {id}") for id in range(2000)])
    replica.app.commit()
    replica.configure(load={"piece_size": 5000}, source={"fetch_size": 40})
    return replica


def on_each_read(replica, action):
    reads = itertools.count(1)
    replica.oracle.before_statement = lambda _, sql: sql.startswith(READ) and "AS OF" not in sql and action(next(reads))


def test_changes_made_during_the_load_arrive(big):
    def change(read):
        big.commit(
            f"UPDATE big SET note = 'read {read}' WHERE MOD(id, 97) = {read}",
            f"DELETE FROM big WHERE MOD(id, 101) = {read}",
            f"UPDATE big SET id = id + 10000 WHERE MOD(id, 103) = {read}",
            f"INSERT INTO big VALUES (-{read}, NULL)",
        )

    on_each_read(big, change)
    big.sync()

    assert big.status("big").pieces >= 16
    big.assert_equal("big")


def test_an_interrupted_load_shows_no_table_and_resumes_after_its_last_piece(big):
    on_each_read(big, lambda read: read == 6 and big.app.execute("BEGIN sandbox.fail_next(1578, 'NOTE', 50); END;"))
    with pytest.raises(TableError, match="ORA-01578"):
        big.load()
    big.catch_up()
    assert (big.status("big").state, big.status("big").pieces_loaded) == ("loading", 5)
    assert big.query("EXISTS {db}.big") == [(0,)]

    reads = []
    on_each_read(big, reads.append)
    big.sync()

    assert len(reads) == big.status("big").pieces - 5
    big.assert_equal("big")


def test_a_loaded_table_shows_only_once_its_changes_have_passed_the_last_piece(big):
    def change(read):
        if read % 5 == 0:
            big.commit(f"UPDATE big SET note = 'read {read}' WHERE MOD(id, 200) = 0", "ALTER SYSTEM SWITCH LOGFILE")

    big.configure(capture={"window_size": 1})
    on_each_read(big, change)
    big.load()

    with waiting.waiter(big.pipeline, big.sinks) as wait:
        while big.query("EXISTS {db}.big_current") == [(0,)]:
            wait.step()

    big.assert_equal("big")


def test_a_piece_whose_undo_expires_is_halved_and_read_alone(big):
    reads = []

    def expire_once(read):
        reads.append(read)
        if read == 3:
            big.app.execute("BEGIN sandbox.fail_next(1555, 'NOTE', 10); END;")

    on_each_read(big, expire_once)
    big.sync()

    assert len(reads) == big.status("big").pieces + 2
    big.assert_equal("big")


def test_backfilling_loaded_chunks_brings_no_deleted_row_back(orders):
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()

    plan = plan_load(orders.pipeline, orders.route("orders"))
    ChunkLoad(orders.pipeline, plan, range(CHUNKS)).write_to(orders.sinks["replacing"])

    assert orders.rows("orders") == [(2, "paid")]


def test_a_load_that_outlasts_the_archived_logs_completes(big, monkeypatch):
    monkeypatch.setattr(waiting, "CAPTURE_EVERY_SECONDS", 0)
    pieces = itertools.count()

    def after_piece():
        big.commit(f"DELETE FROM big WHERE id = {next(pieces) * 50}", "ALTER SYSTEM SWITCH LOGFILE")
        waiting.occasional_capture(big.pipeline, big.sinks)
        big.catch_up()
        big.app.execute("BEGIN sandbox.purge_archived_logs; END;")

    plan = plan_load(big.pipeline, discover(big.pipeline).routes[0])
    ChunkLoad(big.pipeline, plan, range(CHUNKS), after_piece=after_piece).write_to(big.sinks["replacing"])
    big.catch_up()

    big.assert_equal("big")


def test_rows_moved_in_mid_load_are_loaded_again(big):
    on_each_read(big, lambda read: read == 5 and big.commit("ALTER TABLE big MOVE"))
    big.sync()

    big.assert_equal("big")


def test_readers_see_the_old_rows_until_a_reload_swaps_the_new_in(orders):
    seen = set()

    def read_after_each_statement(sql, run):
        run()
        if not sql.startswith("SELECT"):
            seen.add(tuple(orders.rows("orders")))

    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.clickhouse.around_query = read_after_each_statement
    orders.reload("orders")

    assert seen == {((1, "new"), (2, "paid")), ((2, "paid"),)}
    assert orders.query("SHOW TABLES FROM {db}") == [("orders",), ("orders_current",)]


VALUES = [
    ("NUMBER(9)", "-999999999", "Int32", -999999999),
    ("NUMBER(18)", "999999999999999999", "Int64", 999999999999999999),
    ("NUMBER(38)", "9" * 38, "Decimal(38, 0)", int("9" * 38)),
    ("INTEGER", "-7", "Decimal(38, 0)", -7),
    ("NUMBER(12,2)", "-0.05", "Decimal(12, 2)", Decimal("-0.05")),
    ("NUMBER(5,-2)", "1234567", "Int32", 1234600),
    ("NUMBER(16,-2)", "123456789012345700", "Int64", 123456789012345700),
    ("NUMBER(2,7)", "0.0000012", "Decimal(7, 7)", Decimal("0.0000012")),
    ("NUMBER", "12345678901234567890.123456789", "Decimal(66, 10)", Decimal("12345678901234567890.123456789")),
    ("NUMBER", "1e50", "Decimal(66, 10)", 10**50),
    ("FLOAT", "0.1", "Decimal(38, 6)", Decimal("0.1")),
    ("BINARY_DOUBLE", "0.1", "Float64", 0.1),
    ("BINARY_FLOAT", "1.5", "Float32", 1.5),
    ("VARCHAR2(50)", "'it''s \\ \"日本\" ' || CHR(10)", "String", "it's \\ \"日本\" \n"),
    ("NVARCHAR2(50)", "'é\\''😀'", "String", "é\\'😀"),
    ("CHAR(4)", "'ab'", "String", "ab  "),
    ("RAW(4)", "HEXTORAW('6f6b00')", "String", "ok\0"),
    ("DATE", "TO_DATE('0001-01-01 00:00:01', 'YYYY-MM-DD HH24:MI:SS')", "DateTime64(0, 'UTC')", "0001-01-01 00:00:01"),
    ("DATE", "TO_DATE('9999-12-31 23:59:59', 'YYYY-MM-DD HH24:MI:SS')", "DateTime64(0, 'UTC')", "9999-12-31 23:59:59"),
    ("TIMESTAMP(3)", "TIMESTAMP '1969-12-31 23:59:59.999'", "DateTime64(3, 'UTC')", "1969-12-31 23:59:59.999"),
    ("TIMESTAMP", "TIMESTAMP '2026-03-08 02:30:00.000001'", "DateTime64(6, 'UTC')", "2026-03-08 02:30:00.000001"),
    ("TIMESTAMP(9)", "TIMESTAMP '2026-01-01 00:00:00.123456789'", "DateTime64(9, 'UTC')",
     "2026-01-01 00:00:00.123456789"),
    ("TIMESTAMP WITH TIME ZONE", "TIMESTAMP '2026-01-01 05:30:00.5 +05:30'", "DateTime64(6, 'UTC')",
     "2026-01-01 00:00:00.500000"),
    ("TIMESTAMP(0) WITH LOCAL TIME ZONE", "TIMESTAMP '2026-01-01 01:00:00 -08:00'", "DateTime64(0, 'UTC')",
     "2026-01-01 09:00:00"),
]  # fmt: skip


def test_each_type_arrives_exact_by_load_by_insert_and_by_update(replica):
    declared, literals, types, expected = zip(*VALUES, strict=True)
    names = [f"c{number}" for number in range(len(VALUES))]
    nulls = ", ".join(["NULL"] * len(VALUES))
    replica.commit(
        f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, {', '.join(map('{} {}'.format, names, declared))})",
        *(f"INSERT INTO t VALUES ({id}, {', '.join(literals)})" for id in (1, 2)),
        *(f"INSERT INTO t VALUES ({id}, {nulls})" for id in (3, 4)),
    )
    replica.sync()
    replica.commit(
        f"INSERT INTO t VALUES (5, {', '.join(literals)})",
        f"UPDATE t SET {', '.join(map('{} = {}'.format, names, literals))} WHERE id = 3",
        f"INSERT INTO t VALUES (6, {nulls})",
    )
    replica.sync()

    shown = [f"toString({name})" if "DateTime" in kind else name for name, kind in zip(names, types, strict=True)]
    assert replica.query(f"SELECT id, {', '.join(shown)} FROM {{db}}.t_current") == [
        (id, *([None] * len(VALUES) if id in (4, 6) else expected)) for id in range(1, 7)
    ]
    in_clickhouse = replica.query(f"SELECT {', '.join(map('toTypeName({})'.format, names))} FROM {{db}}.t LIMIT 1")
    assert in_clickhouse == [tuple(f"Nullable({kind})" for kind in types)]


def test_a_number_that_rounds_is_kept_whole_beside_its_column(replica):
    replica.commit("CREATE TABLE t (id NUMBER PRIMARY KEY, share_of NUMBER)", "INSERT INTO t VALUES (1, 2 / 3)")
    replica.sync()
    replica.commit("INSERT INTO t VALUES (2, 2 / 3)")
    replica.sync()

    kept = (Decimal("0.66666666666666666667"), "0." + "6" * 39 + "7")
    assert replica.query("SELECT share_of, _exact['share_of'] FROM {db}.t FINAL") == [kept, kept]


@pytest.mark.parametrize("name", ["it's `odd`", "select", "a b.c", "Заказы", "x\\'); DROP", "{a:String}%s", "FORMAT x"])
def test_odd_names_stay_text(replica, name):
    table = f'"{name}"'
    replica.commit(
        f"CREATE TABLE {table} ({table} NUMBER(9) PRIMARY KEY, placed DATE, ratio NUMBER)",
        f"INSERT INTO {table} VALUES (1, NULL, 1)",
    )
    replica.sync()
    replica.commit(f"UPDATE {table} SET {table} = 2, placed = DATE '2026-01-02'")
    replica.sync()

    assert replica.rows(name) == [(2, datetime(2026, 1, 2), 1)]
    assert replica.counts(name).clickhouse == 1
