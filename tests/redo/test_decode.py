"""Statements are spelled here as Oracle's manual and real output give them, without the sandbox."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redoline.model.errors import TableError
from redoline.model.names import TableName
from redoline.model.table import Table
from redoline.oracle.types import column_of
from redoline.redo.decode import DecodedStatements
from redoline.redo.text import cut


def table_of(**types):
    columns = []
    for name, spec in types.items():
        data_type, precision, scale = spec if isinstance(spec, tuple) else (spec, None, None)
        columns.append(column_of(name, data_type, 100, precision, scale, nullable=True))
    return Table(name=TableName("APP", "T"), object_id=1, columns=columns, key=())


def image(table, statements, side="after"):
    # A slice, as batches are cut from larger ones.
    sql = pa.array(["x'", *statements]).slice(1)
    decoded = DecodedStatements(table, *cut(sql, quotes_in_names="'" in "".join(table.column_names)))
    rows = getattr(decoded, side)(np.arange(len(statements)), table.column_names)
    return [tuple(row.values()) for row in rows.to_pylist()]


def insert(literal):
    return f'insert into "APP"."T"("A") values ({literal})'


@pytest.mark.parametrize(
    ("column", "literal", "value"),
    [
        (("NUMBER", 18, 0), "'-999999999999999999'", -999999999999999999),
        (("NUMBER", 10, 2), "'-.5'", Decimal("-0.5")),
        (("NUMBER", 38, 0), "'1.0000000000000000000000000000000000001E+37'", 10**37 + 1),
        (("NUMBER", 5, -2), "'9999900'", 9999900),
        (("NUMBER", 2, 7), "'.0000012'", Decimal("0.0000012")),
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
    assert image(table_of(A=column), [insert(literal), insert("NULL")]) == [(value,), (None,)]


@pytest.mark.parametrize(
    ("column", "literal"),
    [
        (("NUMBER", None, 0), f"'{2**128 + 1}'"),
        (("NUMBER", None, 0), "'1.0E+125'"),
        ("DATE", "TO_DATE('-0044-03-15 00:00:00', 'SYYYY-MM-DD HH24:MI:SS')"),
        ("DATE", "TO_DATE('28-FEB-26', 'DD-MON-RR')"),
        ("TIMESTAMP(9)", "TO_TIMESTAMP('9999-12-31 00:00:00.000000001')"),
        ("VARCHAR2", "Unsupported Type"),
        ("VARCHAR2", "HEXTORAW('6f6b')"),
        ("VARCHAR2", "'it's'"),
        ("NVARCHAR2", r"UNISTR('\D83D')"),
    ],
)
def test_a_value_that_cannot_be_exact_stops_the_table(column, literal):
    with pytest.raises(TableError, match=r"APP\.T"):
        image(table_of(A=column), [insert(literal)])


@pytest.mark.parametrize(
    "update",
    [
        """update "APP"."T" set "B" = 'y', "C" = NULL where "A" = '1' and "B" IS NULL and "C" = 'x' and ROWID = 'A';""",
        """update "APP"."T" a set a."B" = 'y', a."C" = NULL where a."C" = 'x' and a."B" = NULL and a."A" = '1'""",
    ],
)
def test_an_update_gives_the_row_before_and_after(update):
    table = table_of(A="CHAR", B="CHAR", C="CHAR")
    assert image(table, [update], "before") == [("1", None, "x")]
    assert image(table, [update], "after") == [("1", "y", None)]


def test_an_update_that_lacks_a_column_names_the_logging_to_add():
    with pytest.raises(TableError, match=r'"APP"."T" ADD SUPPLEMENTAL LOG DATA \(ALL\) COLUMNS'):
        image(table_of(A="CHAR", B="CHAR"), ["""update "APP"."T" set "A" = '2' where "A" = '1'"""])


def test_a_null_that_may_stand_for_an_unstored_default_is_not_written():
    a, b = table_of(A="CHAR", B="CHAR").columns
    table = table_of().model_copy(update={"columns": (a, b.model_copy(update={"has_unstored_default": True}))})
    where = """where "A" = '1' and "B" IS NULL"""

    assert image(table, [f"""update "APP"."T" set "B" = NULL {where}"""]) == [("1", None)]
    with pytest.raises(TableError, match="may stand for a default"):
        image(table, [f"""update "APP"."T" set "A" = '2' {where}"""])


def test_an_unclosed_quote_spoils_no_other_statement():
    _, literals = cut(pa.array([insert("'it's'"), insert("'fine'")]), quotes_in_names=False)

    assert literals[1].as_py() == ["fine"]


def plain(text):
    return "'" + text.replace("'", "''") + "'"


def unistr(text):
    units = text.encode("utf-16-be").hex().upper()
    return "UNISTR('" + "".join("\\" + units[at : at + 4] for at in range(0, len(units), 4)) + "')"


TRICKY = st.lists(st.sampled_from(["'", '"', "NULL", " and ", ", ", ")", "\\", "\n", "é", "😀", "a"]), min_size=1)
TEXTS = st.none() | TRICKY.map("".join) | st.text(min_size=1)
NAMES = st.lists(TRICKY.map(lambda parts: "".join(parts).replace('"', "`")), min_size=2, max_size=2, unique=True)


@given(NAMES, st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([plain, unistr])), min_size=1))
def test_any_text_under_any_name_comes_back_whole(names, rows):
    start = f'insert into "APP"."T"("{names[0]}","{names[1]}") values '
    statements = [start + f"({','.join(spell(it) if it else 'NULL' for it in row)})" for *row, spell in rows]
    assert image(table_of(**dict.fromkeys(names, "NVARCHAR2")), statements) == [row[:2] for row in rows]
