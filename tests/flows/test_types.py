"""Each value must be the same whether it came by the load or by redo."""

from contextlib import suppress

from redoline.core.errors import TableError

CASES = {
    "INTERVAL YEAR(9) TO MONTH": {
        "TO_YMINTERVAL('999999999-11')": "11999999999",
        "TO_YMINTERVAL('-0-5')": "-5",
    },
    "INTERVAL DAY(9) TO SECOND(9)": {
        "TO_DSINTERVAL('-999999999 23:59:59.999999999')": "-86399999999999.999999999",
        "TO_DSINTERVAL('0 00:00:00.000000001')": "0.000000001",
    },
    "INTERVAL DAY(2) TO SECOND(0)": {"TO_DSINTERVAL('1 00:00:01')": "86401"},
    "ROWID": {"CHARTOROWID('AAAS9kAAMAAAAC/AA+')": "AAAS9kAAMAAAAC/AA+"},
    "NUMBER": {"1E55": "1" + "0" * 55, "-.5": "-0.5", "2/3": "0.66666666666666666667", "1E-130": "0"},
    "NUMBER(38,10)": {"-" + "9" * 28 + ".0000000001": "-" + "9" * 28 + ".0000000001"},
    "NUMBER(5,-3)": {"12345678": "12346000"},
    "BINARY_DOUBLE": {"'NaN'": "nan", "'-Inf'": "-inf", "'0.1'": "0.1"},
    "BINARY_FLOAT": {"'Inf'": "inf", "'0.1'": "0.1"},
    "DATE": {"DATE '0001-01-01'": "0001-01-01 00:00:00", "DATE '9999-12-31'": "9999-12-31 00:00:00"},
    "TIMESTAMP(7)": {"TIMESTAMP '1969-12-31 23:59:59.9999999'": "1969-12-31 23:59:59.9999999"},
    "TIMESTAMP(9) WITH TIME ZONE": {
        "TIMESTAMP '2026-01-01 02:00:00.000000001 +05:45'": "2025-12-31 20:15:00.000000001"
    },
    "CHAR(4)": {"'a'": "a   "},
    "NCHAR(4)": {r"UNISTR('\00E9')": "é   "},
    "NVARCHAR2(9)": {r"UNISTR('\D83D\DE00''')": "😀'"},
}


def test_every_scalar_type_arrives_alike_by_load_and_by_redo(replica):
    columns = {f"c{at}": values for at, values in enumerate(CASES.values())}
    declarations = ", ".join(f"{name} {declared}" for name, declared in zip(columns, CASES, strict=True))
    cells = [(name, literal, text) for name, values in columns.items() for literal, text in values.items()]

    def insert(first):
        replica.commit(*(f"INSERT INTO t (id, {it[0]}) VALUES ({at}, {it[1]})" for at, it in enumerate(cells, first)))
        replica.sync()

    replica.commit(f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, {declarations})")
    insert(0)
    insert(len(cells))

    assert replica.status("t").state == "live"
    rows = sorted(replica.query(f"SELECT id, {', '.join(f'toString({it})' for it in columns)} FROM {{db}}.t_current"))
    assert [row[1:] for row in rows] == 2 * [
        tuple(text if it == name else None for it in columns) for name, _, text in cells
    ]


def test_nanoseconds_out_of_range_pause_the_table_if_their_column_says_so(replica):
    replica.configure(tables=[{"source": "APP.T", "columns": {"due": {"on_unfit": "pause"}}}])
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, due TIMESTAMP(9))")
    replica.sync()

    replica.commit("INSERT INTO t VALUES (1, TIMESTAMP '9999-12-31 00:00:00')")
    with suppress(TableError):
        replica.sync()

    assert replica.status("t").state == "paused"
    assert replica.rows("t") == []
