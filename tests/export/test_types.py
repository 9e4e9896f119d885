import csv
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from redoline.core.errors import RedolineError

UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
POINT, POINT_TEXT = {"x": 0.1, "y": 2.0}, '{"x":0.1,"y":2}'
# SQL, its value in Parquet, and its text in CSV.
CASES = [
    ("18446744073709551615", 2**64 - 1, str(2**64 - 1)),
    *((f"to{kind}('{it}')", it, str(it)) for kind, it in [("Int128", -(2**127)), ("UInt128", 2**128 - 1)]),
    *((f"to{kind}('{it}')", str(it), str(it)) for kind, it in [("Int256", -(2**255)), ("UInt256", 2**256 - 1)]),
    (f"toDecimal256('{'9' * 56}.5', 20)", Decimal("9" * 56 + ".5"), "9" * 56 + ".5"),
    ("toDecimal256(0, 20)", 0, "0"),
    ("0.1 + 0.2", 0.1 + 0.2, "0.30000000000000004"),
    ("toBFloat16(1.5)", 1.5, "1.5"),
    ("true", True, "true"),
    ("toDate('2149-06-06')", date(2149, 6, 6), "2149-06-06"),
    ("toDateTime(1577840400, 'Asia/Tokyo')", datetime(2020, 1, 1, 1, tzinfo=UTC), "2020-01-01 10:00:00+09:00"),
    ("toDateTime(0, 'Africa/Monrovia')", datetime(1970, 1, 1, tzinfo=UTC), "1969-12-31 23:15:30-00:44:30"),
    ("toDateTime64('0001-01-01 00:00:00', 0, 'UTC')", datetime(1, 1, 1, tzinfo=UTC), "0001-01-01 00:00:00"),
    ("toDateTime64('9999-01-01 00:00:00.1234567', 7, 'UTC')", *["9999-01-01 00:00:00.1234567"] * 2),
    ("'-100:00:01.5'::Time64(3)", "-100:00:01.500", "-100:00:01.500"),
    ("INTERVAL 3 DAY", 3, "3"),
    (f"toUUID('{UUID}')", UUID, UUID),
    ("toIPv4('1.2.3.4')", "1.2.3.4", "1.2.3.4"),
    ("toNullable(toIPv6('::1'))", "::1", "::1"),
    ("'a, (b'::Enum8('a, (b' = 1)", "a, (b", "a, (b"),
    ("toFixedString('ab', 3)", "ab\0", "ab\0"),
    ("toLowCardinality('東京 \"x\"\\n')", '東京 "x"\n', '東京 "x"\n'),
    (r"'\xff\0'", b"\xff\0", "FF00"),
    ("[unhex('ff')]", [b"\xff"], "5B22FF225D"),
    ("NULL", None, ""),
    ("[]", [], "[]"),
    ("tuple()", "()", "()"),
    ("[inf, NULL]", [float("inf"), None], '["inf",null]'),
    (f"map('k', [toUInt128('{2**128 - 1}')])", [("k", [2**128 - 1])], f'{{"k":[{2**128 - 1}]}}'),
    ("map(toInt128(-1), toNullable(toInt128(2)))", [(-1, 2)], '{"-1":2}'),
    ("map(toIPv4('1.2.3.4'), 1)", [("1.2.3.4", 1)], '{"1.2.3.4":1}'),
    ("(1, 2)::Tuple(a Int8, `b, c` Int256)", {"a": 1, "b, c": "2"}, '{"a":1,"b, c":"2"}'),
    ("(1, 'a')", {"1": 1, "2": "a"}, '[1,"a"]'),
    ("NULL::Nullable(Tuple(a Int8))", None, ""),
    ("[(1, 'a')]::Nested(a Int8, b String)", [{"a": 1, "b": "a"}], '[{"a":1,"b":"a"}]'),
    ("(0.1, 2.)::Point", POINT, POINT_TEXT),
    ("[(0.1, 2.)]::Ring", [POINT], f"[{POINT_TEXT}]"),
    ("[[[(0.1, 2.)]]]::MultiPolygon", [[[POINT]]], f"[[[{POINT_TEXT}]]]"),
    ("(0.1, 2.)::Point::Geometry", {"type": "Point", "value": "(0.1,2)"}, '{"type":"Point","value":"(0.1,2)"}'),
    ("'a'::Variant(String, UInt8)", {"type": "String", "value": "a"}, '{"type":"String","value":"a"}'),
    ("[NULL::Dynamic]", [{"type": "None", "value": ""}], '[{"type":"None","value":""}]'),
    ("map(1, tuple(toInt8(2)::Dynamic))", [(1, {"1": {"type": "Int8", "value": "2"}})], None),
    ("""'{"a":{"b":9007199254740993}}'::JSON""", *['{"a":{"b":9007199254740993}}'] * 2),
    ("[1, 2]::QBit(Float32, 2)", [1.0, 2.0], "[1,2]"),
    ("initializeAggregation('sumState', 5)", struct.pack("<Q", 5), "0500000000000000"),
    ("toInt128(7)::SimpleAggregateFunction(sum, Int128)", 7, "7"),
]
EVERY_TYPE = "SELECT " + ", ".join(f"materialize({sql}) AS c{at}" for at, (sql, _, _) in enumerate(CASES))


def test_every_type_keeps_its_value_in_parquet_and_in_the_reader(store):
    rows, _ = store.exported(query=EVERY_TYPE)
    read = store.reader().query(EVERY_TYPE).to_arrow()

    for table in (rows, read):
        assert [(sql, it[0].as_py()) for (sql, _, _), it in zip(CASES, table.columns, strict=True)] == [
            (sql, value) for sql, value, _ in CASES
        ]


def test_every_type_keeps_its_value_in_csv(store):
    (file,) = store.export("out.csv", query=EVERY_TYPE)

    with file.path.open(encoding="utf-8", newline="") as lines:
        _, row = csv.reader(lines)
    assert [(sql, cell) for (sql, _, text), cell in zip(CASES, row, strict=True) if text not in (cell, None)] == []
    assert sum("is written as hex" in it for it in file.notices) == 3


def test_csv_keeps_null_and_empty_text_and_numbers_apart(store):
    query = r"""SELECT 1 AS `a"b`, arrayJoin([NULL, '', '007', '\\N']) AS text"""

    (file,) = store.export("out.csv", query=query)

    assert file.path.read_text().splitlines() == ['"a""b","text"', "1,", '1,""', '1,"007"', r'1,"\N"']


def test_formulas_are_changed_only_for_a_spreadsheet(store):
    query = "SELECT arrayJoin(['=1+1', 'a=b', '+49', '-5', NULL]) AS `+text`, -5 AS n"

    (exact,) = store.export("exact.csv", query=query, escape_formulas=False)
    (escaped,) = store.export("escaped.csv", query=query, escape_formulas=True)

    assert exact.path.read_text().split() == ['"+text","n"', '"=1+1",-5', '"a=b",-5', '"+49",-5', '"-5",-5', ",-5"]
    assert escaped.path.read_text().split() == [
        *('"\'+text","n"', '"\'=1+1",-5', '"a=b",-5', '"\'+49",-5', '"-5",-5', ",-5")
    ]
    assert not exact.notices
    assert "(3 in all)" in escaped.notices[0]


@pytest.mark.parametrize(
    ("selected", "named"),
    [
        ("1 AS id, if(number = 99, '=HYPERLINK(1)', 'a') AS note", "column note"),
        ("toLowCardinality(toNullable('-5+cmd|1')) AS note", "column note"),
        ("'@a'::Enum8('@a' = 1) AS kind", "column kind"),
        ("1 AS `=1+1`", "the name of column =1\\+1"),
    ],
)
def test_a_formula_stops_an_export_that_does_not_say_who_reads_it(store, selected, named):
    tables = [{"query": "SELECT 1", "name": "first"}, {"query": f"SELECT {selected} FROM numbers(100)"}]

    with pytest.raises(RedolineError, match=f"(?s){named}.*--escape-formulas.*--no-escape-formulas"):
        store.export("out", tables=tables, format="csv", batch_size=10)

    assert not (store.directory / "out").exists()


def test_a_number_is_no_formula_even_as_text(store):
    query = "SELECT -5, toInt256(-5) AS wide, arrayJoin(['-5', '+5', '-.5', '-1.5E-30', '-']) AS text"

    (file,) = store.export("out.csv", query=query)

    assert (file.rows, file.notices) == (5, [])
    assert "'" not in file.path.read_text()


def test_bytes_in_a_late_row_make_the_whole_column_binary(store):
    query = "SELECT if(number = 99, unhex('ff'), 'a') AS late, 'b' AS text FROM numbers(100)"

    rows, _ = store.exported(query=query, batch_size=10)

    assert rows.schema.types == [pa.binary(), pa.string()]
    assert rows["late"].to_pylist() == [b"a"] * 99 + [b"\xff"]
    with pytest.raises(RedolineError, match="not UTF-8"):
        store.reader().query(query, binary=[]).to_arrow()


def test_the_time_zone_holds_for_the_filter_and_for_times_without_their_own(store):
    store.run(
        "CREATE TABLE {db}.times (plain DateTime, own DateTime('UTC')) ENGINE = MergeTree ORDER BY plain",
        "INSERT INTO {db}.times VALUES (1577840400, 1577840400), (1577872800, 1577872800)",
    )

    (file,) = store.export("out.csv", table="times", time_zone="Asia/Tokyo", filter="plain = '2020-01-01 10:00:00'")

    assert file.path.read_text().splitlines()[1:] == ['"2020-01-01 10:00:00+09:00","2020-01-01 01:00:00"']


def test_frames_have_the_batch_size_and_exact_integers(store):
    query = "SELECT nullIf(number + 9007199254740993, 9007199254740994) AS n FROM numbers(25) WHERE number != 3"

    frames = list(store.reader(batch_size=10).query(query).frames())

    assert list(map(len, frames)) == [10, 10, 4]
    assert frames[0]["n"][0] == 2**53 + 1
    assert frames[0]["n"].isna().sum() == 1
