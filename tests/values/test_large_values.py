"""LOBs, LONGs, extended strings, and the types that no redo carries."""

import json

import oracledb
import pytest

from redoline.operations.preflight import check_everything
from redoline.sources.oracle import selection
from redoline.sources.oracle.session import Session
from tests.proving.support import owed
from tests.values.support import (
    KEY_ONLY_LOGGING,
    ROW_ENGINES,
    assert_copies,
    assert_live,
    connect,
    copy,
    on_each_engine,
    problem_of,
    queries_of_t,
)

DOCS = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9), c CLOB, n NCLOB, b BLOB)"
# Binary comes back from the driver as text unless it is asked for in hex.
HEX = {"B": {"type": "hex"}}


def write(replica, sql, rows, *sizes):
    with connect(replica) as connection, connection.cursor() as cursor:
        for row in rows:
            cursor.setinputsizes(*sizes)
            cursor.execute(sql, row)
        connection.commit()


def insert_docs(replica, rows):
    sizes = (None, oracledb.DB_TYPE_CLOB, oracledb.DB_TYPE_NCLOB, oracledb.DB_TYPE_BLOB)
    write(replica, "INSERT INTO t (id, c, n, b) VALUES (:1, :2, :3, :4)", rows, *sizes)


def docs(replica):
    with connect(replica) as connection, connection.cursor() as cursor:
        rows = [
            [it.read() if isinstance(it, oracledb.LOB) else it for it in row]
            for row in cursor.execute("SELECT * FROM t").fetchall()
        ]
    return [tuple(it.hex() if isinstance(it, bytes) else it for it in row) for row in rows]


@pytest.mark.parametrize(
    ("oracle_options", "logging", "engines"),
    [
        ({"lob_dialect": "split"}, (), ROW_ENGINES),
        ({"lob_dialect": "blocks"}, KEY_ONLY_LOGGING, ["replacing"]),
    ],
    ids=["split", "blocks"],
)
def test_lobs_arrive_whole_through_edits_rollbacks_and_key_changes(replica, logging, engines):
    def insert(first):
        insert_docs(
            replica,
            [
                (first, "it's", "😀", b"\0\xff"),
                (first + 1, None, None, None),
                (first + 2, "é' where 😀" * 3000, "漢" * 5000, bytes(range(256)) * 99),
            ],
        )
        replica.commit(f"INSERT INTO t VALUES ({first + 3}, 'empty', EMPTY_CLOB(), EMPTY_CLOB(), EMPTY_BLOB())")

    def edit(id, call):
        return f"DECLARE l CLOB; BEGIN SELECT c INTO l FROM t WHERE id = {id} FOR UPDATE; DBMS_LOB.{call}; END;"

    replica.commit(*logging, DOCS)
    replica.configure(tables=on_each_engine(engines, columns=HEX))
    insert(0)
    replica.sync()
    insert(10)
    assert_copies(replica, expected=docs(replica))
    assert {(3, "empty", "", "", ""), (13, "empty", "", "", ""), (11, *[None] * 4)} <= set(replica.rows("replacing"))

    replica.commit(edit(2, "WRITE(l, 3, 2, 'new')"), edit(12, "TRIM(l, 7)"), edit(3, "WRITEAPPEND(l, 2, 'ab')"))
    replica.commit("SAVEPOINT s", edit(0, "WRITE(l, 1, 1, 'X')"), "DELETE FROM t WHERE id = 10", "ROLLBACK TO s")
    replica.commit("UPDATE t SET c = NULL, b = HEXTORAW('01') WHERE id = 10", "DELETE FROM t WHERE id = 11")
    assert_copies(replica, expected=docs(replica))

    replica.commit("UPDATE t SET id = id + 1, note = 'moved'")
    assert_copies(replica, expected=docs(replica))
    assert replica.counts("replacing").problem is None


def test_megabytes_arrive_in_fetches_of_bounded_size(replica, monkeypatch):
    monkeypatch.setattr(selection, "_LOB_LENGTH_PER_FETCH", 2**19)
    sizes, batches = [], Session.batches

    def measured(self, sql, *arguments):
        for batch in batches(self, sql, *arguments):
            sizes.extend([batch.nbytes] * ('FROM "APP"."T"' in sql))
            yield batch

    monkeypatch.setattr(Session, "batches", measured)
    replica.commit(DOCS)
    insert_docs(replica, [(id, None, None, bytes([id]) * 200_000) for id in range(15)])
    copy(replica, columns=HEX)
    assert sum(sizes) > 3_000_000
    assert max(sizes) < 2**20

    insert_docs(replica, [(99, None, None, bytes(range(256)) * 12_000)])
    assert_copies(replica, expected=docs(replica))


@pytest.mark.parametrize("by", ["load", "redo"])
def test_a_lob_past_the_limit_stops_its_table_until_it_is_left_out(replica, monkeypatch, by):
    monkeypatch.setattr(selection, "MOST_IN_A_ROWS_LOBS", 20_000)
    replica.commit(DOCS)
    if by == "redo":
        replica.sync()
    insert_docs(replica, [(1, "small", None, bytes(20_001))])

    problem = problem_of(replica)
    assert all(it in problem for it in ("column B", "20,000", "ROWID AA", "exclude_columns"))

    replica.configure(tables=[{"source": "APP.T", "exclude_columns": ["b"]}])
    replica.reload("t")
    assert replica.rows("t") == [(1, None, "small", None)]


def test_xml_arrives_as_text(replica):
    large = "<a>" + "<b>it's é</b>" * 2000 + "</a>"
    insert = "INSERT INTO t VALUES (:1, XMLTYPE(:2), 'x')"
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, x XMLTYPE, note VARCHAR2(9))")
    write(replica, insert, [(1, "<a/>"), (2, large)], None, oracledb.DB_TYPE_CLOB)
    replica.sync()

    write(replica, insert, [(3, large), (4, "<d/>")], None, oracledb.DB_TYPE_CLOB)
    replica.commit("UPDATE t SET x = XMLTYPE('<new/>') WHERE id = 1", "UPDATE t SET x = NULL WHERE id = 4")
    replica.commit("UPDATE t SET id = 5 WHERE id = 2")

    assert_copies(replica, expected=[(1, "<new/>", "x"), (3, large, "x"), (4, None, "x"), (5, large, "x")])


@pytest.mark.parametrize(("declared", "key"), [("LONG", "PRIMARY KEY"), ("LONG", ""), ("LONG RAW", "PRIMARY KEY")])
def test_a_long_arrives_with_or_without_a_key(replica, declared, key):
    small, large = ("it's", "é'" * 9000) if declared == "LONG" else (b"\xff", b"\xff\0" * 9000)
    size = oracledb.DB_TYPE_LONG if declared == "LONG" else oracledb.DB_TYPE_LONG_RAW
    replica.commit(f"CREATE TABLE t (id NUMBER(9) {key}, b {declared})")
    write(replica, "INSERT INTO t VALUES (:1, :2)", [(1, small), (2, large), (3, None)], None, size)
    copy(replica, columns=HEX if "RAW" in declared else {})

    write(replica, "INSERT INTO t VALUES (:1, :2)", [(4, small), (5, large), (6, None)], None, size)
    write(replica, "UPDATE t SET b = :1 WHERE id = :2", [(large, 1), (small, 3)], size, None)
    replica.commit("UPDATE t SET id = 9 WHERE id = 2", "DELETE FROM t WHERE id = 4")

    assert_copies(replica, expected=docs(replica))


@pytest.mark.parametrize("oracle_options", [{"max_string_size": "EXTENDED", "anomaly_rate": 0}])
def test_extended_strings_arrive_even_when_the_redo_does_not_double_their_quotes(replica):
    values = [
        "it's",
        "'",
        "''",
        "a', 'b",
        "5' and \"X\" = '",
        "x' where \"ID\" = '0",
        "x', \"NOTE\" = 'y",
        "é'" * 2500,
        None,
    ]
    replica.commit(
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v VARCHAR2(32767), w NVARCHAR2(9000), note CHAR(4), b RAW(9000))",
        "INSERT INTO t (id, v) VALUES (0, 'loaded')",
    )
    copy(replica, columns=HEX)

    # One transaction in ten has the fault.
    for id, value in enumerate(values * 15, 1):
        short = value and value[:30]
        replica.app.execute("INSERT INTO t VALUES (:1, :2, :3, 'it''s', :4)", [id, short, short, b"'"])
        replica.app.execute("UPDATE t SET v = :1, note = 'a''b', w = :2 WHERE id = :3", [value, short, id - 1])
        replica.commit()
        replica.app.execute("UPDATE t SET v = :1, id = -id WHERE id = :2", [short, id - 2])
        replica.commit()

    assert_copies(replica, expected=docs(replica))


@pytest.mark.parametrize(
    ("oracle_options", "text"),
    [({"character_set": "WE8MSWIN1252"}, "café €'"), ({"character_set": "CL8MSWIN1251"}, "Ёжик")],
)
def test_text_of_a_single_byte_database_arrives_as_utf8(replica, text):
    def insert(id):
        replica.app.execute(rf"INSERT INTO t VALUES (UNISTR('\6F22\D83D\DE00{id}'), :1, :2)", [text, text])
        replica.app.execute("INSERT INTO docs VALUES (:1, :2)", [f"{text}{id}", text])
        replica.commit()

    replica.commit(
        "CREATE TABLE t (id NVARCHAR2(9) PRIMARY KEY, v VARCHAR2(9), c CHAR(9))",
        "CREATE TABLE docs (id VARCHAR2(9) PRIMARY KEY, c CLOB)",
    )
    replica.configure(
        tables=[
            "APP.%",
            {"source": "APP.T"},
            {"source": "APP.T", "target": "by_key", "key": ["id"], "filter": "v IS NOT NULL"},
        ]
    )
    insert(1)
    replica.sync()
    insert(2)
    replica.sync()
    replica.commit(*KEY_ONLY_LOGGING)
    replica.commit("UPDATE t SET v = v || '!'")
    replica.sync()

    assert_live(replica)
    assert replica.rows("t") == replica.rows("by_key") == [(f"漢😀{id}", text + "!", text.ljust(9)) for id in (1, 2)]
    assert replica.rows("docs") == [(f"{text}{id}", text) for id in (1, 2)]


@pytest.mark.parametrize("oracle_options", [{"release": "23ai"}])
def test_json_boolean_and_vector_are_fetched_from_oracle(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, j JSON, yes BOOLEAN, v VECTOR(2, FLOAT32))",
        """INSERT INTO t VALUES (1, JSON('{"a":[1,"é"]}'), TRUE, TO_VECTOR('[1.5,2]'))""",
        "INSERT INTO t VALUES (2, NULL, NULL, NULL)",
        "INSERT INTO t (id) VALUES (3)",
    )
    entries = on_each_engine(["replacing", "coalescing", "append"])
    replica.configure(tables=[*entries, {"source": "APP.T", "target": "chosen", "filter": "yes = FALSE"}])
    replica.sync()

    replica.commit("UPDATE t SET id = 9 WHERE id = 1", "DELETE FROM t WHERE id = 3")
    replica.commit("UPDATE t SET yes = FALSE, j = JSON('[]') WHERE id = 2", "INSERT INTO t (id) VALUES (4)")
    replica.sync()

    assert_live(replica)
    for entry in entries:
        rows = [(id, j and json.loads(j), yes, v and json.loads(v)) for id, j, yes, v in replica.rows(entry["target"])]
        assert rows == [(2, [], False, None), (4, None, None, None), (9, {"a": [1, "é"]}, True, [1.5, 2])]
    assert replica.rows("chosen") == [(2, "[]", False, None)]


def test_urowids_varrays_and_objects_are_fetched_from_oracle(replica):
    values = "CHARTOROWID('AAAS9kAAMAAAAC/AA+'), tags('a', NULL), point(1, 2.5)"
    replica.commit(
        "CREATE TYPE tags AS VARRAY(3) OF VARCHAR2(9)",
        "CREATE TYPE point AS OBJECT (x NUMBER, y NUMBER)",
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, u UROWID, l tags, p point, note VARCHAR2(9))",
        f"INSERT INTO t VALUES (1, {values}, 'a')",
    )
    replica.app.callproc("sandbox.fail_next", [1031, "JSON_OBJECT", 0])
    assert [it.fix.split(";")[0] for it in check_everything(replica.pipeline)[1]] == [
        'GRANT EXECUTE ON "APP"."POINT" TO "CDC"'
    ]
    replica.configure(tables=["APP.T", {"source": "APP.T", "target": "plain", "include_columns": ["id", "note"]}])
    replica.sync()

    replica.commit(f"INSERT INTO t VALUES (2, {values}, 'b')", "INSERT INTO t (id) VALUES (3)")
    replica.commit("UPDATE t SET note = 'c', id = 4 WHERE id = 1")
    replica.sync()

    whole = ("AAAS9kAAMAAAAC/AA+", '["a",null]', '{"X":1,"Y":2.5}')
    assert replica.rows("t") == [(2, *whole, "b"), (3, None, None, None, None), (4, *whole, "c")]
    assert replica.rows("plain") == [(2, "b"), (3, None), (4, "c")]


@pytest.mark.parametrize(
    ("oracle_options", "columns", "problem"),
    [({}, "f BFILE", "is a BFILE"), ({"release": "23ai"}, "j JSON, f CLOB", "cannot be identified")],
)
def test_what_logminer_cannot_show_is_refused_and_the_materialized_view_offered_works(replica, columns, problem):
    replica.commit(f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9), {columns})")
    replica.commit("INSERT INTO t (id, note) VALUES (1, 'a')", "INSERT INTO t (id, note) VALUES (2, 'b')")
    (finding,) = check_everything(replica.pipeline)[1]
    assert problem in finding.problem
    assert "materialized view" in finding.fix

    replica.commit("CREATE MATERIALIZED VIEW mv AS SELECT id, note FROM t")
    replica.configure(exclude=["APP.T"])
    assert check_everything(replica.pipeline)[1] == []
    replica.sync()
    replica.commit("UPDATE t SET note = 'c' WHERE id = 1", "BEGIN DBMS_MVIEW.REFRESH('MV'); END;")

    assert_copies(replica, expected=[(1, "c"), (2, "b")])


@pytest.mark.parametrize("remedy", ["ADD PRIMARY KEY", "`key`"])
def test_a_keyless_table_with_a_lob_is_refused_until_it_has_a_key(replica, remedy):
    replica.commit("CREATE TABLE t (id NUMBER(9), c CLOB)", "INSERT INTO t VALUES (1, 'a')")
    (finding,) = check_everything(replica.pipeline)[1]
    assert finding.blocks
    assert remedy in finding.fix

    if remedy == "`key`":
        replica.configure(tables=[{"source": "APP.T", "key": "id"}])
    else:
        replica.commit(finding.fix.split(";")[0].replace("...", "id"))
    replica.sync()
    replica.commit("UPDATE t SET c = 'b'", "INSERT INTO t VALUES (2, 'c')")

    assert_copies(replica, expected=[(1, "b"), (2, "c")])


@pytest.mark.parametrize("keeps_virtual", [True, False])
def test_virtual_invisible_and_unused_columns_shift_no_other(replica, keeps_virtual):
    replica.commit(
        "CREATE TABLE t (gone NUMBER(9), id NUMBER(9) PRIMARY KEY, twice NUMBER(9) AS (a * 2), "
        "hidden VARCHAR2(9) INVISIBLE, a NUMBER(9), b VARCHAR2(9))",
        "INSERT INTO t (gone, id, hidden, a, b) VALUES (7, 1, 'h1', 10, 'b1')",
        "ALTER TABLE t SET UNUSED (gone)",
    )
    copy(replica, exclude_columns=[] if keeps_virtual else ["twice"])
    queries = queries_of_t(replica)

    replica.commit("INSERT INTO t (id, hidden, a, b) VALUES (2, 'h2', 20, 'b2')", "UPDATE t SET a = 11 WHERE id = 1")

    assert_copies(replica, f"SELECT id, {'twice, ' * keeps_virtual}a, b, hidden FROM t")
    assert bool(queries) == keeps_virtual


@pytest.mark.parametrize("oracle_options", [{"max_string_size": "EXTENDED"}])
def test_a_value_that_imitates_part_of_the_key_never_names_the_wrong_row(replica):
    replica.commit(
        "CREATE TABLE t (a NUMBER(9), v VARCHAR2(32767), b NUMBER(9), PRIMARY KEY (a, b))",
        "INSERT INTO t VALUES (1, NULL, 1)",
    )
    copy(replica)

    replica.app.execute("UPDATE t SET a = 2, v = :1", ["x', \"B\" = '9"])
    replica.commit()

    replica.sync()
    for table in owed(replica):
        replica.repair(table)
    assert_copies(replica, expected=[(2, "x', \"B\" = '9", 1)])
