"""Statements are spelled here as Oracle's manual and real output give them, without the sandbox."""

import traceback
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redoline.core.errors import IncompleteRedoError, TableError
from redoline.core.unfit import UnfitValuesError
from redoline.core.values import arrow_type
from redoline.sources.oracle.logminer.text import cut
from redoline.sources.oracle.types import Storage
from tests.support.redo import decoded, plain, statement, table_of, unistr


def image(table, statements, side="after", names=None, **options):
    rows = getattr(decoded(table, statements), side)(np.arange(len(statements)), names or table.column_names, **options)
    return [tuple(row.values()) for row in rows.to_pylist()]


def marked(table, statements, question):
    mask = getattr(decoded(table, statements), question)(np.arange(len(statements)), table.column_names)
    return ["".join(np.array(table.column_names)[row]) for row in mask]


def stored(digits):
    return f"""insert into "APP"."T"("COL 1") values (HEXTORAW('{digits}'))"""


def insert(literal):
    return f'insert into "APP"."T"("A") values ({literal})'


@pytest.mark.parametrize(
    ("column", "literal", "value"),
    [
        ("NUMBER(18)", "'-999999999999999999'", -999999999999999999),
        ("NUMBER(10,2)", "'-.5'", Decimal("-0.5")),
        ("NUMBER(38)", "'1.0000000000000000000000000000000000001E+37'", 10**37 + 1),
        ("NUMBER(5,-2)", "'9999900'", 9999900),
        ("NUMBER(2,7)", "'.0000012'", Decimal("0.0000012")),
        ("NUMBER(18)", "'1.2E+17'", 12 * 10**16),
        ("INTERVAL YEAR(9) TO MONTH", "TO_YMINTERVAL('-999999999-11')", -11999999999),
        (
            "INTERVAL DAY(9) TO SECOND(9)",
            "TO_DSINTERVAL('-999999999 23:59:59.999999999')",
            Decimal("-86399999999999.999999999"),
        ),
        ("INTERVAL DAY(0) TO SECOND(0)", "TO_DSINTERVAL('+0 00:01:02')", 62),
        ("ROWID", "'AAAS9kAAMAAAAC/AA+'", "AAAS9kAAMAAAAC/AA+"),
        ("CLOB", "EMPTY_CLOB()", ""),
        ("NCLOB", r"UNISTR('\0000a')", "\0a"),
        ("BLOB", "/* JSON */ HEXTORAW('ff4a')", b"\xffJ"),
        ("LONG RAW", "HEXTORAW('00')", b"\0"),
        (
            "TIMESTAMP(6) WITH TIME ZONE",
            "TO_TIMESTAMP_TZ('2026-03-29 01:30:00.5 -00:30')",
            datetime(2026, 3, 29, 2, 0, 0, 500000, UTC),
        ),
        ("BINARY_DOUBLE", "'2.5E+000'", 2.5),
        ("BINARY_FLOAT", "'-Inf'", float("-inf")),
        ("VARCHAR2", "'it''s \\ NULL'", "it's \\ NULL"),
        ("VARCHAR2", "''''", "'"),
        ("VARCHAR2", "NULL", None),
        ("NVARCHAR2", r"UNISTR('caf\00E9 \\00E9 ''\D83D') || UNISTR('\DE00')", "café \\00E9 '😀"),
        ("RAW", "HEXTORAW('00ff')", b"\0\xff"),
        ("RAW", "NULL", None),
        ("DATE", "TO_DATE(' 0001-01-01 00:00:01', 'SYYYY-MM-DD HH24:MI:SS')", datetime(1, 1, 1, 0, 0, 1, 0, UTC)),
        ("TIMESTAMP(0)", "TO_TIMESTAMP('2026-03-29 01:30:00.')", datetime(2026, 3, 29, 1, 30, 0, 0, UTC)),
        (
            "TIMESTAMP(3)",
            "TO_TIMESTAMP('9999-12-31 01:30:00.123000000')",
            datetime(9999, 12, 31, 1, 30, 0, 123000, UTC),
        ),
        (
            "TIMESTAMP(6) WITH TIME ZONE",
            "TO_TIMESTAMP_TZ(' 2026-03-29 01:30:00.500000000 +05:30')",
            datetime(2026, 3, 28, 20, 0, 0, 500000, UTC),
        ),
        (
            "TIMESTAMP(6) WITH LOCAL TIME ZONE",
            "TO_TIMESTAMP_TZ('2026-03-29 01:30:00.500000000')",
            datetime(2026, 3, 29, 1, 30, 0, 500000, UTC),
        ),
    ],
)
def test_each_literal_gives_its_exact_value(column, literal, value):
    assert image(table_of({"A": column}), [insert(literal), insert("NULL")]) == [(value,), (None,)]


@pytest.mark.parametrize(
    ("column", "literal"),
    [
        ("INTEGER", f"'{2**128 + 1}'"),
        ("INTEGER", "'1.0E+125'"),
        ("DATE", "TO_DATE('-0044-03-15 00:00:00', 'SYYYY-MM-DD HH24:MI:SS')"),
        ("DATE", "TO_DATE('28-FEB-26', 'DD-MON-RR')"),
        ("TIMESTAMP(9)", "TO_TIMESTAMP('9999-12-31 00:00:00.000000001')"),
        ("TIMESTAMP(7)", "TO_TIMESTAMP('0001-01-01 00:00:00.000000100')"),
        ("TIMESTAMP(9) WITH TIME ZONE", "TO_TIMESTAMP_TZ('2262-04-11 23:00:00.000000000 -05:00')"),
        ("TIMESTAMP(3)", "TO_TIMESTAMP('2026-01-01 00:00:00.123400000')"),
        ("TIMESTAMP(6)", "TO_TIMESTAMP_TZ('2026-01-01 00:00:00.000000000 +01:00')"),
        ("TIMESTAMP(6) WITH TIME ZONE", "TO_TIMESTAMP_TZ('2026-01-01 00:00:00.000000000 EUROPE/OSLO')"),
        ("NUMBER(38,20)", "'4000000000000000000'"),
        ("NUMBER(9)", "'0x10'"),
        ("INTERVAL YEAR(2) TO MONTH", "TO_DSINTERVAL('+01 00:00:00')"),
        ("VARCHAR2", "TO_DATE('2026-01-01 00:00:00', 'YYYY-MM-DD HH24:MI:SS')"),
        ("VARCHAR2", "Unsupported Type"),
        ("VARCHAR2", "HEXTORAW('6f6b')"),
        ("VARCHAR2", "'it's'"),
        ("NVARCHAR2", r"UNISTR('\D83D')"),
    ],
)
def test_a_value_that_cannot_be_exact_stops_the_table(column, literal):
    with pytest.raises(TableError, match=r"APP\.T"):
        image(table_of({"A": column}), [insert(literal)])


@pytest.mark.parametrize(
    "update",
    [
        """update "APP"."T" set "B" = 'y', "C" = NULL where "A" = '1' and "B" IS NULL and "C" = 'x' and ROWID = 'A';""",
        """update "APP"."T" a set a."B" = 'y', a."C" = NULL where a."C" = 'x' and a."B" = NULL and a."A" = '1'""",
    ],
)
def test_an_update_gives_the_row_before_and_after(update):
    table = table_of(dict.fromkeys("ABC", "CHAR"))
    assert image(table, [update], "before") == [("1", None, "x")]
    assert image(table, [update], "after") == [("1", "y", None)]


def test_an_update_that_lacks_a_column_names_the_logging_to_add():
    with pytest.raises(TableError, match=r'"APP"."T" ADD SUPPLEMENTAL LOG DATA \(ALL\) COLUMNS'):
        image(table_of(dict.fromkeys("AB", "CHAR")), ["""update "APP"."T" set "A" = '2' where "A" = '1'"""])


def test_a_null_that_may_stand_for_an_unstored_default_is_not_written():
    table = table_of({"A": "CHAR", "B": ("CHAR", {"has_unstored_default": True})})
    where = """where "A" = '1' and "B" IS NULL"""

    assert image(table, [f"""update "APP"."T" set "B" = NULL {where}"""]) == [("1", None)]
    with pytest.raises(IncompleteRedoError, match="lacks column B"):
        image(table, [f"""update "APP"."T" set "A" = '2' {where}"""])


def test_asking_for_no_rows_gives_typed_columns():
    table = table_of({"A": "NUMBER(9)", "B": "RAW", "C": "DATE", "D": "NVARCHAR2", "E": "INTERVAL DAY TO SECOND"})

    rows = decoded(table, [insert("'1'")]).before(np.arange(0), table.column_names)

    assert (len(rows), rows.schema.types) == (0, [arrow_type(column) for column in table.columns])


def test_null_and_not_mentioned_stay_apart():
    table = table_of({"A": "CHAR", "B": "CHAR", "C": "VARCHAR2(9000)", "D": ("CHAR", {"nullable": False})})
    statements = [
        """insert into "APP"."T"("A","B","C") values ('1',NULL,LM_EMPTY_STRING)""",
        """update "APP"."T" set "B" = NULL, "C" = Unsupported Type where "B" = 'x' and "C" = 'y' and "D" IS NULL""",
        """delete from "APP"."T" where "A" IS NULL and "D" = '4'""",
    ]

    assert marked(table, statements, "given_before") == ["", "BC", "AD"]
    assert marked(table, statements, "given_after") == ["AB", "B", ""]
    assert marked(table, statements, "is_set") == ["", "BC", ""]
    assert image(table, statements, absent_as_null=True) == [("1", None, None, None), (None,) * 4, (None,) * 4]
    assert image(table, statements, "before", absent_as_null=True)[1] == (None, "x", "y", None)


@pytest.mark.parametrize(
    "literal",
    [
        "SDO_GEOMETRY(2001,NULL,SDO_POINT_TYPE('1','2',NULL),NULL, 'a''),(')",
        """"MDSYS"."O, (K"('1',"APP"."INNER"('2'))""",
        "XMLType.createXML('<a/>')",
        "/* JSON */ HEXTORAW('not hex')",
        "TRUE",
        "-1.5E+3",
    ],
)
def test_a_column_that_is_not_asked_for_may_hold_anything(literal):
    table = table_of({"A": "CHAR", "X": "SDO_GEOMETRY", "B": "CHAR"})
    statements = [
        f"""insert into "APP"."T"("A","X","SYS_NC00004$","B") values ('1',{literal},{literal},'2')""",
        f"""update "APP"."T" set "X" = {literal}, "B" = '2' where "X" = {literal} and "A" = '1'""",
    ]

    assert image(table, statements, names=["A", "B"]) == [("1", "2")] * 2
    with pytest.raises(TableError, match="column X"):
        image(table, statements, absent_as_null=True)


@pytest.mark.parametrize("operation", ["insert", "update", "delete"])
def test_a_wide_table_in_which_every_row_has_its_own_shape(operation):
    names, random = [f"FIELD_{at}" for at in range(300)], Random(0)
    rows = [tuple(random.choice([None, random.randrange(10**9)]) for _ in names) for _ in range(200)]
    spelled = [{name: "NULL" if it is None else f"'{it}'" for name, it in zip(names, row, strict=True)} for row in rows]
    statements = [statement(operation, it, it) for it in spelled]

    side = "before" if operation == "delete" else "after"
    assert image(table_of(dict.fromkeys(names, "NUMBER(9)")), statements, side) == rows


def test_numbered_columns_go_by_their_stored_position():
    by_place = table_of({"A": "CHAR", "V": ("CHAR", {"is_virtual": True}), "B": "CHAR", "C": "CHAR"})
    by_position = table_of({"A": ("CHAR", {"stored_position": 3}), "B": ("CHAR", {"stored_position": 1})})
    sql = """insert into "UNKNOWN"."OBJ# 7"("COL 1","COL 2","COL 3") values (HEXTORAW('31'),NULL,HEXTORAW('33'))"""

    assert image(by_place, [sql], names=["A", "B", "C"]) == [("1", None, "3")]
    assert image(by_position, [sql]) == [("3", "1")]
    with pytest.raises(TableError, match="names COL 3"):
        image(table_of({"A": "CHAR", "B": "CHAR"}), [sql])
    with pytest.raises(TableError, match="by number"):
        image(table_of({"COL 2": "RAW", "B": "CHAR", "C": "CHAR"}), [sql])


@pytest.mark.parametrize(
    ("character_set", "column", "digits", "text"),
    [
        ("WE8MSWIN1252", "VARCHAR2", "8000e9", "€\0é"),
        ("WE8ISO8859P1", "CHAR", "80e920", "\x80é "),
        ("WE8ISO8859P1", "CLOB", "00e9", "\0é"),
        ("AL32UTF8", "CLOB", "00e9", "é"),
        ("CL8MSWIN1251", "NVARCHAR2", "041c", "М"),
        ("JA16SJIS", "VARCHAR2", "955c41", "表A"),
        ("ZHS16GBK", "VARCHAR2", "d6d0", "中"),
        ("UTF8", "VARCHAR2", "eda0bdedb880", "😀"),
    ],
)
def test_stored_text_is_read_in_its_character_set(character_set, column, digits, text):
    table = table_of({"A": column}, storage=Storage(character_set))
    statements = [stored(digits), insert("'plain'"), insert("NULL"), stored(digits * 2)]

    assert image(table, statements) == [(text,), ("plain",), (None,), (text * 2,)]


def test_a_stored_local_time_is_in_the_zone_of_the_database():
    table = table_of({"A": "TIMESTAMP(0) WITH LOCAL TIME ZONE"}, storage=Storage(time_zone="+02:00"))

    assert image(table, [stored("787e01140b2b20")]) == [(datetime(2026, 1, 20, 8, 42, 31, 0, UTC),)]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("VARCHAR2", ["61c3", "a962"]),  # one character, split between two rows
        ("NVARCHAR2", ["d83d", "de00"]),
        ("NUMBER", ["c1ff"]),
        ("NUMBER(9)", ["ff65"]),  # infinity
        ("DATE", ["787e0d140b2b20"]),
        ("DATE", ["35580101010101"]),  # 4712 BC
        ("BINARY_DOUBLE", ["bfc00000"]),
        ("INTERVAL YEAR(2) TO MONTH", ["8000000139"]),
    ],
)
def test_stored_bytes_of_another_type_stop_the_table(column, values):
    with pytest.raises(TableError, match="column A"):
        image(table_of({"A": column}), [stored(digits) for digits in values])


def test_unfit_rows_are_told_to_the_caller_and_kept_out_of_the_message():
    table = table_of(dict.fromkeys("AB", "NUMBER(3,1)"))
    values = ["'1'", "'77777'", "NULL", "'.777'", "'2'", "'77777'"]

    with pytest.raises(UnfitValuesError) as raised:
        image(table, [f"""insert into "APP"."T"("A","B") values ('1',{it})""" for it in values])

    assert raised.value.column.name == "B"
    assert np.flatnonzero(raised.value.rows).tolist() == [1, 3, 5]
    assert raised.value.text.to_pylist() == ["77777", ".777", "77777"]
    assert "777" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize("column", ["VARCHAR2", "NUMBER(9)", "NUMBER(9,2)", "BINARY_FLOAT", "DATE", "RAW"])
@pytest.mark.parametrize("literal", ["'a'hunter2'b'", "UNISTR('\\hunter2')", "HEXTORAW('hunter2!')", "'hunter2'x"])
def test_no_error_quotes_a_value(column, literal):
    with pytest.raises(TableError) as raised:
        image(table_of({"A": column}), [insert(literal)])

    assert "hunter" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("quotes_in_names", [False, True])
@pytest.mark.parametrize("spoiler", [insert("'it's'"), insert("'a'b\"c'd'"), "'x'"])
def test_a_stray_quote_spoils_no_other_statement(spoiler, quotes_in_names):
    statements = pa.array(["x = 'fine'", spoiler, insert("'fine'")])

    _, literals = cut(statements, quotes_in_names=quotes_in_names)

    assert literals[0].as_py() == literals[2].as_py() == ["fine"]


TRICKY = st.lists(st.sampled_from(["'", '"', "NULL", " and ", ", ", ")", "\\", "\n", "é", "😀", "a"]), min_size=1)
TEXTS = st.none() | TRICKY.map("".join) | st.text(min_size=1)
NAMES = st.lists(TRICKY.map(lambda parts: "".join(parts).replace('"', "`")), min_size=2, max_size=2, unique=True)


@given(NAMES, st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([plain, unistr])), min_size=1))
def test_any_text_under_any_name_comes_back_whole(names, rows):
    start = f'insert into "APP"."T"("{names[0]}","{names[1]}") values '
    statements = [start + f"({','.join(spell(it) if it else 'NULL' for it in row)})" for *row, spell in rows]
    assert image(table_of(dict.fromkeys(names, "NVARCHAR2")), statements) == [row[:2] for row in rows]
