"""A `filter` is tested by Oracle for loads and lookups, and by Arrow for redo. The two must agree."""

from random import Random

import pytest

from redoline.core.names import TableName
from redoline.core.route import Route
from redoline.core.values import as_text, typed
from redoline.discovery.targets import target_of
from redoline.operations.preflight import check_everything
from redoline.sources.oracle import catalog
from redoline.sources.oracle.filters import filter_of
from redoline.sources.oracle.selection import Selection, select
from tests.values.support import KEY_ONLY_LOGGING, ROW_ENGINES, assert_copies, assert_counts_agree, copy, on_each_engine

TEXTS = [
    "a",
    "a ",
    " ",
    "A",
    "ab",
    "a\\b",
    "\\",
    "a%",
    "_",
    "é",
    "a\nb",
    "it's",
    "a.c",
    "abc",
    "(a",
    ":id",
    "--",
    "¿",
    "漢",
]
PATTERNS = [*TEXTS, "%", "a_", "_%", "%\\%", "a\\%", "%\\b", "%b", "a_b", "%é%", "%.%", "%a\\b%", "a%c", "\\_"]
NUMBERS = ["0", "1", "-1", "0.5", "-0.5", "10", "9.99", "-10", "1E50", "1E-30", "100000000000000000000.000000000000001"]
DATES = ["0001-01-01 00:00:00", "2026-01-01 00:00:00", "2026-01-01 00:00:01", "9999-12-30 23:00:00"]
TIMES = [*DATES, "2026-01-01 00:00:00.5", "2026-01-01 00:00:00.000000001"]


def quoted(texts):
    return ["'" + it.replace("'", "''") + "'" for it in texts]


def timestamps(texts, zone=""):
    return [f"TIMESTAMP '{it}{zone}'" for it in texts]


# Each column's type, values, and the constants that it is compared with.
COLUMNS = {
    "n": ("NUMBER", NUMBERS, NUMBERS),
    "i": ("NUMBER(9)", ["0", "1", "-1", "10"], NUMBERS),
    "f": ("BINARY_FLOAT", ["0", "0.5", "9.99", "'NaN'", "'Inf'", "'-Inf'"], NUMBERS),
    "d": ("DATE", timestamps(DATES), [*timestamps(TIMES), "DATE '2026-01-01'", "'2026-01-01'"]),
    "z": ("TIMESTAMP(9) WITH TIME ZONE", [*timestamps(TIMES, " +00:00"), *timestamps(DATES, " -00:30")], quoted(TIMES)),
    "v": ("VARCHAR2(9)", quoted(TEXTS), quoted(TEXTS)),
    "c": ("CHAR(5)", quoted(TEXTS), quoted(TEXTS)),
    "nc": ("NCHAR(5)", [*quoted(TEXTS), r"UNISTR('\6F22')"], quoted(TEXTS)),
}


def condition(random, depth):
    if depth:
        left, right = (condition(random, random.randrange(depth)) for _ in range(2))
        return random.choice([f"{left} AND {right}", f"({left} OR {right})", f"NOT ({left} AND {right})"])
    name = random.choice(list(COLUMNS))
    declared, _, constants = COLUMNS[name]
    (a, b), negation = random.sample(constants, 2), random.choice(["", "NOT "])
    forms = [f"{name} IS {negation}NULL", f"{name} {negation}IN ({a}, {b})", f"{name} = {a}", f"{a} <> {name}"]
    if "CHAR" in declared:
        return random.choice([*forms, *[f"{name} {negation}LIKE {random.choice(quoted(PATTERNS))}"] * 4])
    sign = random.choice(["<", "<=", ">", ">="])
    return random.choice([*forms, f"{name} {sign} {a}", f"{a} {sign} {name}", f"{name} {negation}BETWEEN {a} AND {b}"])


@pytest.mark.parametrize("oracle_options", [{}, {"character_set": "WE8ISO8859P1"}], ids=["UTF-8", "Latin-1"])
def test_arrow_and_oracle_choose_the_same_rows(replica):
    random, name = Random(1), TableName("APP", "T")
    declared = ", ".join(f"{name} {it[0]}" for name, it in COLUMNS.items())
    replica.commit(f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, {declared})")
    for id in range(len(TEXTS) + 2):
        values = ([*it[1], "NULL"][id % (len(it[1]) + 1)] for it in COLUMNS.values())
        replica.commit(f"INSERT INTO t VALUES ({id}, {', '.join(values)})")
    filters = [condition(random, depth) for depth in [0, 0, 1, 2] * 60]
    filters += [f"v LIKE {it}" for it in quoted(PATTERNS)] + [f"{it} = '漢'" for it in ("v", "c", "nc")]

    with replica.pipeline.oracle("test") as session:
        table = target_of(Route(source=name, database="d", name="t"), catalog.describe(session, name)).source
        columns = tuple(map(as_text, table.columns))
        (rows,) = select(session, Selection(name, columns), [], {})
        rows = rows.from_pydict({it.name: typed(table, it, rows[it.name]) for it in columns})
        for text in filters:
            parsed = filter_of(Route(source=name, database="d", name="t", filter=text), table)
            in_oracle = {str(id) for (id,) in session.rows(f"SELECT id FROM app.t WHERE {parsed.sql}")}
            assert (text, set(rows["ID"].filter(parsed.test(rows)).to_pylist())) == (text, in_oracle)


@pytest.mark.parametrize("logging", [(), KEY_ONLY_LOGGING], ids=["all", "key only"])
def test_a_row_updated_out_of_the_filter_disappears_and_one_updated_into_it_appears(replica, logging):
    def set_status(id, status):
        return f"UPDATE t SET status = {status} WHERE id = {id}"

    replica.commit(*logging, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, status VARCHAR2(9), note VARCHAR2(9))")
    replica.commit(
        "INSERT INTO t SELECT LEVEL, DECODE(MOD(LEVEL, 2), 1, 'open', 'shut'), 'n' || LEVEL "
        "FROM dual CONNECT BY LEVEL <= 8"
    )
    replica.configure(
        tables=on_each_engine(
            ["append"] if logging else ROW_ENGINES, filter="status <> 'shut'", exclude_columns=["status"]
        )
    )
    assert_copies(replica, expected=[(id, f"n{id}") for id in (1, 3, 5, 7)])

    replica.commit(set_status(1, "'shut'"), set_status(2, "'open'"), set_status(3, "NULL"))
    replica.commit(set_status(4, "'open'"), set_status(4, "'shut'"), set_status(5, "'shut'"), set_status(5, "'open'"))
    replica.commit("UPDATE t SET id = id + 1", "INSERT INTO t VALUES (1, 'shut', 'n0')", "DELETE FROM t WHERE id = 9")

    assert_copies(replica, expected=[(3, "n2"), (6, "n5"), (8, "n7")])
    assert_counts_agree(replica, 3)


def test_text_in_a_filter_stays_text(replica):
    texts = ["' OR '1'='1", "x\\' OR 1=1 --", "*/ :scn {0} %s &a"]
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(40))")

    def insert(first):
        replica.app.executemany("INSERT INTO t VALUES (:1, :2)", list(enumerate([*texts, "other"], first)))
        replica.commit()

    insert(0)
    copy(replica, filter=f"note IN ({', '.join(quoted(texts))}) -- a remark")
    insert(10)

    assert_copies(replica, "SELECT * FROM t WHERE note <> 'other'")
    assert_counts_agree(replica, 6)


def test_a_filter_that_could_mean_something_else_to_oracle_is_refused(replica):
    filters = [
        *("id = 1; DROP TABLE t", "id = 1) OR (1 = 1", "id IN (SELECT 1 FROM dual)", "id = 1 UNION SELECT 1", "id ="),
        *("day > SYSDATE", "UPPER(note) = 'A'", "note > 'a'", "note = ''", "note = 1", "id = 'one'", "id = :x"),
        *("day > '01/02/2026'", "day > DATE '2026-02-30'", "id = id", "nope = 1", "doc = 'a'", "id", "id = 1E999"),
        *("note LIKE 'a!%' ESCAPE '!'", "day = TO_DATE('2026-01-02 05', 'YYYY-MM-DD MI')", "note = 'a", "-- id"),
        *("day = TO_DATE('2026-01-02 12:30', 'YYYY-MM-DD HH:MI')", "(" * 500 + "id = 1" + ")" * 500),
    ]
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9), day DATE, doc CLOB)")

    def is_refused(text):
        replica.configure(tables=[{"source": "APP.T", "filter": text}])
        return any("`filter`" in it.problem for it in check_everything(replica.pipeline)[1])

    assert [it for it in filters if not is_refused(it)] == []
    assert not is_refused("day >= TO_DATE('2026-01-02 17:30', 'YYYY-MM-DD HH24:MI')")
