"""Finding the rows in a text file, and the line of each."""

import csv
import gzip
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redoline.core.errors import ConfigError
from redoline.files.reading import FileError, ImportOptions, spool, text
from tests.files.orders import EXPECTED, FLAGS, ORDERS, SAMPLES, batches, column, rows, table_of, utc

NOTES = table_of(column("NOTE", "VARCHAR2", 100))
NAMES = NOTES.model_copy(update={"columns": (column("NAME", "VARCHAR2", 100), NOTES.columns[1]), "key": ()})
SAVED_AS = {
    "written": lambda it: it,
    "crlf": lambda it: it.replace(b"\n", b"\r\n"),
    "cr": lambda it: it.replace(b"\n", b"\r"),
    "marked": lambda it: b"\xef\xbb\xbf" + it,
    "titled": lambda it: b"Orders of March\n\n" + it + b"\n  \n",
    "trimmed": lambda it: re.sub(rb" +\n", b"\n", it).rstrip(),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("sample", FLAGS)
def test_every_sample_gives_the_same_rows(saved, sample, way):
    path = saved(SAVED_AS[way]((SAMPLES / sample).read_bytes()))

    assert rows(path, ORDERS, **FLAGS[sample]) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(saved, encoding):
    path = saved((SAMPLES / "plain.csv").read_text("utf-8").encode(encoding))

    with pytest.raises(FileError, match=r"(?s)line [12]: .*--encoding"):
        rows(path, ORDERS)
    assert rows(path, ORDERS, encoding=encoding) == EXPECTED


def test_a_compressed_file_must_be_whole(saved):
    packed = gzip.compress((SAMPLES / "plain.csv").read_bytes())

    assert rows(saved(packed, "orders.csv.gz"), ORDERS) == EXPECTED
    with pytest.raises(FileError, match="Check that it is whole"):
        rows(saved(packed[:-20], "orders.csv.gz"), ORDERS)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.text('a ,;"\n\ré', max_size=12), st.integers(0, 2)), max_size=15),
    st.sampled_from(",;\t|"),
    st.integers(10, 60),
)
def test_values_and_lines_survive_any_block_size(tmp_path_factory, notes, separator, block):
    file, lines = io.StringIO(), []
    writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["ID", "NOTE"])
    for number, (note, blank_lines) in enumerate(notes):
        lines.append(len(file.getvalue().splitlines()) + 1)
        writer.writerow([number, note])
        file.write("\r\n" * blank_lines)
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    path.write_bytes(f"{file.getvalue()}{len(notes)} rows selected.\r\n".encode())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        read = batches(path, NOTES)

    assert [note for it in read for note in it.batch["NOTE"].to_pylist()] == [note or None for note, _ in notes]
    assert [line for it in read for line in it.numbers] == lines


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Extra,note,Id\nx,a,1\n", [(1, "a")]),
        ("ID,NOTE\n1,a\nID,NOTE\n\fID,NOTE\n,\n2,b\n2 rows selected.,\n", [(1, "a"), (2, "b")]),
        ('ID,NOTE\n1,"a\n\nSQL> b\n1 row selected."\n', [(1, "a\n\nSQL> b\n1 row selected.")]),
        ("ID,NOTE\n1,ORA-01555\n", [(1, "ORA-01555")]),
        ('ID,NOTE\n1,5" disk\n2, b \n', [(1, '5" disk'), (2, " b ")]),
        ('ID, NOTE\n1, "a"\n2, \n', [(1, "a"), (2, None)]),
        ("\t ID NOTE\n----------- -----\n\t  1  a b\n\t  2\n\n2 rows selected.\n", [(1, " a b"), (2, None)]),
        ("ID | N\n-- | -\n 1 | |\n", [(1, "|")]),
        ("ID,NOTE\n1,a\n1 row selected.\nSQL> /\nID,NOTE\n2,b\n1 row selected.\n", [(1, "a"), (2, "b")]),
        ("SQL> select * from orders;\n\nno rows selected\n\nSQL> spool off\n", []),
        ('"SQL> select id, note",""\n"ID","NOTE"\n"1","a"\n"1 row selected."\n', [(1, "a")]),
        ("NOTE,ID\na,1\n,\n,1 row selected.\n", [(1, "a")]),
        ("ID,NOTE\n\n0 rows selected.\n", []),
        ("ID,NOTE,Seen\n1,a,yes\n1 row selected.,,yes\nSQL> spool off,,yes\n", [(1, "a")]),
    ],
)
def test_only_rows_are_read(saved, content, expected):
    assert rows(saved(content), NOTES) == expected


@pytest.mark.parametrize(
    "content",
    [
        "NAME,NOTE\nVersion 2.1.0,\nCommit complete.,\n",
        '\n"NAME","NOTE"\n"Version 2.1.0",\n"Commit complete.",\n\n2 rows selected.\n\nCommit complete.\n',
        "NAME,NOTE\nVersion 2.1.0,\nCommit complete.,\n,\n2 rows selected.,\n,\nCommit complete.,\nSQL> exit,\n",
        f"NAME{' ' * 17}NOTE\n{'-' * 20} ----\nVersion 2.1.0\nCommit complete.\n\nSQL> exit\nVersion 19.3.0.0.0\n",
    ],
    ids=["plain", "markup", "saved again", "aligned"],
)
@pytest.mark.parametrize("block", [1, 1000])
def test_a_row_that_looks_like_feedback_is_kept(saved, monkeypatch, content, block):
    monkeypatch.setattr(text, "BLOCK", block)

    assert rows(saved(content), NAMES) == [("Version 2.1.0", None), ("Commit complete.", None)]


@pytest.mark.parametrize(
    ("content", "line", "options"),
    [
        ("NAME,NOTE\na,\n\nVersion 2.1.0,\n", 4, {}),
        ("NAME,NOTE\na,\n1 row selected.,\n", 3, {}),
        ("NAME,NOTE\nSQL> select,\na,\n", 2, {}),
        ("NAME,NOTE\nORA-00001,\na,\n", 2, {}),
        ("Version 2.1.0,b\na,\n", 1, {"no_header": True}),
    ],
)
def test_a_line_that_may_be_a_row_or_feedback_is_asked_about(saved, content, line, options):
    with pytest.raises(FileError, match=f"(?s)line {line}: .*--feedback-as-rows"):
        rows(saved(content), NAMES, **options)
    assert len(rows(saved(content), NAMES, feedback_as_rows=True, **options)) == 2


def test_a_misshapen_row_is_not_taken_for_feedback(saved):
    with pytest.raises(FileError, match="line 3: it does not have the 2 fields"):
        rows(saved("NAME,NOTE\na,b\nVersion 2.1.0,c,d\n"), NAMES)


def test_a_single_column_is_told_from_the_feedback(saved):
    assert rows(saved('\n"ID"\n1\n2\n\n2 rows selected.\nSQL> spool off\n'), table_of()) == [(1,), (2,)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,NOTE\n1,a\n\n2 rows selected.\n", "line 4: Oracle selected 2 rows, but the file has 1"),
        ("ID,NOTE\n1,a\nERROR:\nORA-01555: snapshot too old: a, b\n", "line 3: Oracle reported an error"),
        ("ID,NOTE\n1,a\nORA-01555: snapshot too old\n", "line 3: Oracle reported ORA-01555"),
        ("SQL> select * from x;\nORA-00942: table or view does not exist\n", "line 2: Oracle reported ORA-00942"),
        ('ID,NOTE\n1,"a\nb"\n2,b,c\n', "line 4: it does not have the 2 fields"),
        ('ID,NOTE\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed"),
        ('SQL> @orders\n"ID","NOTE"\n1,"a"\n2,', "line 4: the spool stops"),
        ("ID|NOTE\n--|----\n 1|a\n 2|too long\n", "line 4: it does not line up"),
        ('ID,NOTE\n1,"a\n\nb"\n\nx,c\n', 'line 6: column ID .* has "x"'),
        ("ID,NOTE\n1,a\n,b\n", "line 3: column ID .* cannot be NULL"),
        ("ID,NOTE,Seen\n1,a,yes\n2 rows selected.,,yes\n", "line 3: Oracle selected 2 rows"),
        ("ID,TEXT\n1,a\n", "has no column NOTE"),
        ("ID,NOTE,note\n1,a,b\n", "has column NOTE twice"),
        ("1,a\n", "--no-header"),
        ("ID:NOTE\n1:a\n", "--separator"),
        ("", "is empty"),
        ("ID,NOTE", "(?s)has no rows.*--allow-empty"),
        ("ID,NOTE\n1,a\nVersion 2.1.0,b\n", "line 3: column ID"),
        ("ID,NOTE\n1,a\n,Version 2.1.0\n", "line 3: column ID"),
    ],
)
def test_a_damaged_file_is_refused(saved, content, message):
    with pytest.raises(FileError, match=message):
        rows(saved(content), NOTES)


@pytest.mark.parametrize("content", ["1\n2,b\n", "1,a,b\n2,b\n"])
def test_without_a_header_a_bad_first_row_is_no_title(saved, content):
    with pytest.raises(FileError, match="line 1: this looks like a row"):
        rows(saved(content), NOTES, no_header=True)


def test_a_quote_left_open_is_refused_at_the_size_limit(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 16)
    monkeypatch.setattr(spool, "LONGEST_ROW", 50)

    with pytest.raises(FileError, match="line 3: the row is longer than"):
        rows(saved('ID,NOTE\n1,a\n2,"b\n' + "3,c\n" * 100), NOTES)


def test_the_last_row_settles_the_spelling_of_the_first(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 20)
    table = table_of(column("DAY", "DATE"), column("N", "NUMBER"))
    path = saved("ID;DAY;N\n" + "1;01/02/2024;1.234\n" * 10 + "2;01/13/2024;0,5\n")

    assert rows(path, table) == [(1, utc(2024, 1, 2), "1234")] * 10 + [(2, utc(2024, 1, 13), "0.5")]


@pytest.mark.parametrize(
    "flag",
    [
        {"separator": "||"},
        {"decimal": ";"},
        {"quote": "<>"},
        {"escape": "x"},
        {"encoding": "WE8MSWIN1252"},
        {"time_zone": "Mars"},
        {"date_format": "%d.%m.%Y"},
        {"timestamp_format": "YYYY-MM-DD HH24:MM"},
    ],
)
def test_an_unusable_flag_is_refused_with_its_value(flag):
    with pytest.raises(ConfigError, match=re.escape(*flag.values())):
        ImportOptions(**flag)
