"""A file's values arrive exact, or the row is named with what to do."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redoline.core.errors import TableError
from redoline.core.values import arrow_type, as_text
from redoline.destinations.archive import parquet as archived
from redoline.destinations.archive.store import Folder
from redoline.files.reading import FileError
from tests.files.orders import batches, column, rows, table_of, utc

INTEGER, MONEY = column("V", "NUMBER", 22, 5, 0), column("V", "NUMBER", 22, 14, 2)
NUMBER, DOUBLE, FLOAT = (column("V", it) for it in ("NUMBER", "BINARY_DOUBLE", "BINARY_FLOAT"))
DATE, MILLIS, NANOS = (column("V", it) for it in ("DATE", "TIMESTAMP(3)", "TIMESTAMP(9)"))
ZONED = column("V", "TIMESTAMP(6) WITH TIME ZONE")
TEXT, CHAR, RAW, CLOB = (column("V", it, 6) for it in ("VARCHAR2", "CHAR", "RAW", "CLOB"))
MONTHS, SECONDS = column("V", "INTERVAL YEAR(2) TO MONTH"), column("V", "INTERVAL DAY(2) TO SECOND(6)")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")

    def read(wanted, values, **options):
        """Text goes into a spool, and an array into Parquet."""
        if isinstance(values, pa.Array):
            pq.write_table(pa.table({"id": range(len(values)), "v": values}), path := folder / "v.parquet")
        else:
            lines = "".join(f"{number};{it}\n" for number, it in enumerate(values))
            (path := folder / "v.csv").write_text(f'\n"ID";"V"\n{lines}', "utf-8")
        (found,) = batches(path, table_of(wanted), **options)
        assert found.batch["V"].type == arrow_type(wanted)
        return found.batch["V"].to_pylist()

    return read


@pytest.mark.parametrize(
    ("wanted", "values", "options", "expected"),
    [
        (INTEGER, [" 12", "+3", "4-", "<5>", "6.00", "007", "", " "], {}, [12, 3, -4, -5, 6, 7, None, None]),
        (INTEGER, ["1,234"], {"decimal": "."}, [1234]),
        (INTEGER, ["(null)", "1"], {"null": "(null)"}, [None, 1]),
        (MONEY, ["1,234", "12,34,567.5", "1.2345E+2"], {}, [1234, Decimal("1234567.5"), Decimal("123.45")]),
        (MONEY, ["1 234,5", "-,5"], {}, [Decimal("1234.5"), Decimal("-0.5")]),
        (MONEY, ["12345678.9", "12345678.91"], {}, [Decimal("12345678.9"), Decimal("12345678.91")]),
        (MONEY, ["1.5E+10"], {"as_written": True}, [15_000_000_000]),
        (as_text(MONEY), ["1.50", ""], {}, ["1.5", None]),
        (NUMBER, ["." + "3" * 40], {}, ["." + "3" * 40]),
        (DOUBLE, ["1.5E+000", "-Inf"], {}, [1.5, float("-inf")]),
        (DATE, ["1-Mär-2024", "Mar 1, 2024", "20240301", "2024/3/1", "01.03.2024"], {}, [utc(2024, 3, 1)] * 5),
        (DATE, ["01-JAN-49", "01-JAN-50"], {"date_format": "DD-MON-RR"}, [utc(2049, 1, 1), utc(1950, 1, 1)]),
        (DATE, ["01-JAN-50"], {"date_format": "dd-mon-yy"}, [utc(2050, 1, 1)]),
        (DATE, ["2024-01-02"], {"date_format": "YYYY-DD-MM"}, [utc(2024, 2, 1)]),
        (as_text(NANOS), ["9999-12-31 23:59:59.999999999", ""], {}, ["9999-12-31 23:59:59.999999999", None]),
        (ZONED, ["01-JUL-2024 02.00.00.000000 PM EUROPE/BERLIN"], {}, [utc(2024, 7, 1, 12)]),
        (ZONED, ["2024-07-01 06:30:00 -05:30", "2024-07-01T12:00:00Z"], {}, [utc(2024, 7, 1, 12)] * 2),
        (ZONED, ["2024-07-01 14:00:00"], {"time_zone": "+02:00"}, [utc(2024, 7, 1, 12)]),
        (ZONED, ["2024-10-27 02:30:00 Europe/Berlin CET"], {}, [utc(2024, 10, 27, 1, 30)]),
        (ZONED, ["2050-07-01 14:00:00 Europe/Berlin"], {}, [utc(2050, 7, 1, 12)]),
        (ZONED, ["2050-10-30 02:30:00 Europe/Berlin CEST"], {}, [utc(2050, 10, 30, 0, 30)]),
        (DATE, ["2050-07-01T12:00:00Z"], {"time_zone": "Europe/Berlin"}, [utc(2050, 7, 1, 14)]),
        (DATE, ["9999-12-30T23:00:00Z"], {"time_zone": "Europe/Berlin"}, [utc(9999, 12, 31)]),
        (MONTHS, ["-01-02"], {}, [-14]),
        (SECONDS, ["+01 00:00:01.500000"], {}, [Decimal("86401.5")]),
        (CHAR, ["ab      ", " abcdef ", " ab"], {}, ["ab    ", "abcdef", " ab   "]),
        (CHAR, ["é", ""], {}, ["é    ", None]),
        (CHAR, ["é"], {"character_lengths": {"V": 2}}, ["é "]),
        (TEXT, ["NULL"], {"null": ""}, ["NULL"]),
        (RAW, ["00ff", "", "A1"], {}, [b"\0\xff", None, b"\xa1"]),
        (INTEGER, pa.array([1.0, None]), {}, [1, None]),
        (MONEY, pa.array([0.1, 19.99]), {}, [Decimal("0.1"), Decimal("19.99")]),
        (MONEY, pa.array([7]), {}, [7]),
        (NUMBER, pa.array([Decimal("1.50")], pa.decimal256(76, 20)), {}, ["1.5"]),
        (NUMBER, pa.array([0.1]), {"as_written": True}, ["0.1"]),
        (FLOAT, pa.array([0.5]), {}, [0.5]),
        (DATE, pa.array([date(9999, 12, 31), None]), {}, [utc(9999, 12, 31), None]),
        (MILLIS, pa.array([-(10**6)], pa.timestamp("ns")), {}, [utc(1969, 12, 31, 23, 59, 59, 999000)]),
        (ZONED, pa.array([0], pa.timestamp("ms", "Asia/Tokyo")), {}, [utc(1970, 1, 1)]),
        (DATE, pa.array([0, None], pa.timestamp("ms", "UTC")), {"time_zone": "+02:00"}, [utc(1970, 1, 1, 2), None]),
        (DATE, pa.array([0], pa.timestamp("s", "Asia/Tokyo")), {"time_zone": "Asia/Tokyo"}, [utc(1970, 1, 1, 9)]),
        (DATE, pa.array([0], pa.timestamp("s")), {"time_zone": "Asia/Tokyo"}, [utc(1970, 1, 1)]),
        (DATE, ["2024-07-01T12:00:00Z"], {"time_zone": "Europe/Berlin"}, [utc(2024, 7, 1, 14)]),
        (DATE, ["2024-07-01 13:00 +01:00", "2024-07-01 14:00"], {"time_zone": "+02:00"}, [utc(2024, 7, 1, 14)] * 2),
        (SECONDS, pa.array([timedelta(seconds=-1.5)]), {}, [Decimal("-1.5")]),
        (TEXT, pa.array(["NULL", ""]).dictionary_encode(), {}, ["NULL", None]),
        (CLOB, pa.array(["", None], pa.large_string()), {}, ["", None]),
        (RAW, pa.array([b"ab"], pa.binary(2)), {}, [b"ab"]),
    ],
)
def test_a_spelling_is_read_exactly(read, wanted, values, options, expected):
    assert read(wanted, values, **options) == expected


@pytest.mark.parametrize(
    ("wanted", "values", "message"),
    [
        (INTEGER, ["1", "100000"], "line 4: .* up to 5 digits"),
        (INTEGER, ["1.5"], "0 decimal places"),
        (INTEGER, ["0x10"], "not a number"),
        (INTEGER, ["NULL"], "--null"),
        (INTEGER, ["1", "1,234"], "line 4: .*--decimal"),
        (INTEGER, ["1.000"], "--decimal"),
        (MONEY, ["1.5", "2.5", "1,5"], "line 5: .*decimal mark is '.'"),
        (MONEY, ["0.125"], "2 decimal places"),
        (MONEY, ["##########"], "NUMWIDTH"),
        (MONEY, ["1.2346E+10"], "scientific notation"),
        (MONEY, ["12345678.9"], "rounds numbers by default"),
        (MONEY, ["."], "not a number"),
        (NUMBER, [".333333333"], "rounds numbers by default"),
        (NUMBER, ["0.5", "1.2.3"], "line 4: .*not a number"),
        (FLOAT, ["1E+100"], "too large"),
        (DATE, ["2024-01-01", "15-MAR-24"], "line 4: .*two digits.*--date-format 'DD-MON-RR'"),
        (DATE, ["24/03/15"], "'DD/MM/RR' or 'MM/DD/RR' or 'RR/MM/DD'"),
        (DATE, ["24-MAR-15"], "'DD-MON-RR' or 'RR-MON-DD'"),
        (MILLIS, ["01/02/2024 10:00"], "--timestamp-format DD/MM/YYYY"),
        (DATE, ["13/01/2024", "01/13/2024"], "line 4: .*no such day"),
        (DATE, ["2023-02-29"], "no such day"),
        (DATE, ["0000-01-01"], "no such day"),
        (DATE, ["2024111"], "known format"),
        (DATE, ["2024-01-01 24:00:00"], "no such time"),
        (DATE, ["2024-01-01 10:00:00 +02:00"], "the column has none"),
        (MILLIS, ["2024-01-01 10:00:00.1234"], "more than 3 decimal places"),
        (NANOS, ["31-DEC-9999"], "2262"),
        (ZONED, ["2024-01-01 10:00:00"], "--time-zone"),
        (ZONED, ["2024-10-27 02:30:00 EUROPE/BERLIN"], "twice or never"),
        (ZONED, ["2050-03-27 02:30:00 EUROPE/BERLIN"], "twice or never"),
        (TEXT, ["éééé"], "longer than 6 bytes"),
        (CHAR, [" abcde "], "longer than 6 bytes"),
        (TEXT, ["(null)"], "--null"),
        (CLOB, ["x" * 80], "SET LONG"),
        (RAW, ["ABC"], "hexadecimal"),
        (NUMBER, pa.array([0.1]), "binary float"),
        (MONEY, pa.array([0.5, 0.1 + 0.2]), "row 2: .*2 decimal places"),
        (MONEY, pa.array([float("nan")]), "not a finite number"),
        (column("V", "NUMBER", 22, 18, 0), pa.array([1.0, 2.0**53]), "row 2: .*binary float"),
        (FLOAT, pa.array([0.123456789012]), "more digits"),
        (DATE, pa.array([1], pa.timestamp("ms")), "more than 0 decimal places"),
        (TEXT, pa.array([7]), "the file has it as int64"),
        (TEXT, pa.array([[7]]), "the file has it as list"),
    ],
)
def test_a_doubtful_value_is_refused(read, wanted, values, message):
    with pytest.raises(FileError, match=f"(?s){message}"):
        read(wanted, values)


def test_sparks_old_timestamps_neither_wrap_around_nor_lose_digits(tmp_path):
    last = utc(9999, 12, 31)
    pq.write_table(pa.table({"ID": [1], "V": [last]}), path := tmp_path / "v.parquet", flavor="spark")

    assert rows(path, table_of(MILLIS)) == [(1, last)]
    with pytest.raises(FileError, match="INT96"):
        rows(path, table_of(NANOS))


def test_sparks_old_timestamps_are_instants_in_the_given_zone(tmp_path):
    pq.write_table(pa.table({"ID": [1], "V": [utc(2024, 7, 1, 12)]}), path := tmp_path / "v.parquet", flavor="spark")

    assert rows(path, table_of(DATE), time_zone="Europe/Berlin") == [(1, utc(2024, 7, 1, 14))]
    assert rows(path, table_of(ZONED), time_zone="Europe/Berlin") == [(1, utc(2024, 7, 1, 12))]


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    written, path = pa.table({"ID": [1], "V": ["sound"]}), tmp_path / "v.parquet"
    pq.write_table(written, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"sound", b"wound", 1))

    with pytest.raises(FileError, match="checksum"):
        rows(path, table_of(TEXT))
    with pytest.raises(TableError, match="checksum"):
        list(archived.read(Folder.at(str(tmp_path), tmp_path), path.name))


def test_a_twelve_hour_clock_needs_its_half_of_the_day(read):
    with pytest.raises(FileError, match="Use HH24"):
        read(DATE, ["2024-01-01 03:00"], date_format="YYYY-MM-DD HH:MI")


@pytest.mark.parametrize("wanted", [INTEGER, DATE, TEXT, RAW, MONTHS])
def test_a_masked_value_is_not_quoted(read, wanted):
    with pytest.raises(FileError, match="line 3: column V") as raised:
        read(wanted, ["top secret"], hidden={"V"})

    assert "secret" not in str(raised.value)


@settings(max_examples=40)
@given(
    st.lists(st.datetimes(datetime(1950, 1, 1), datetime(2049, 12, 31), timezones=st.just(UTC)), min_size=1),
    st.sampled_from(
        [
            ("DD-MON-RR HH.MI.SSXFF AM TZR", "%d-%b-%y %I.%M.%S.%f %p UTC"),
            ("MM/DD/YYYY HH24:MI:SS.FF6 TZH:TZM", "%m/%d/%Y %H:%M:%S.%f +00:00"),
            ('YYYY-MM-DD"T"HH24:MI:SS.FF"Z"', "%Y-%m-%dT%H:%M:%S.%fZ"),
            ("YYYYMMDDHH24MISSFF", "%Y%m%d%H%M%S%f"),
            ("HH24:MI:SS,FF fmDay, Month DD YYYY", "%H:%M:%S,%f %A, %B %d %Y"),
        ]
    ),
)
def test_times_come_back_from_their_format(read, times, formats):
    model, spelling = formats

    assert read(ZONED, [it.strftime(spelling) for it in times], timestamp_format=model, time_zone="UTC") == times


@settings(max_examples=60)
@given(
    st.lists(st.integers(-(10**14) + 1, 10**14 - 1).map(lambda it: Decimal(it).scaleb(-2)), min_size=1),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.booleans(),
)
def test_numbers_come_back_from_any_territory(read, numbers, marks, is_grouped):
    spelled = [format(it, ",f" if is_grouped else "f").translate(str.maketrans(",.", marks)) for it in numbers]

    assert read(MONEY, spelled) == numbers
