import os
import stat

import pyarrow.parquet as pq
import pytest

from redoline.core.errors import RedolineError
from tests.export.support import ids, is_data_query

FAILS_LATE = "SELECT throwIf(number = 90, 'no luck') AS id FROM numbers(100)"


def contents(folder):
    return {it.name: it.read_bytes() for it in folder.iterdir()}


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_a_list_goes_to_a_private_folder_with_a_file_for_each(store, monkeypatch, has_nameless_files):
    if not has_nameless_files:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)  # opening it then fails
    store.numbers(parts=1)
    store.run("CREATE TABLE {db}.`../odd` (id Int8) ENGINE = Memory")
    folder = store.directory / "new" / "out"

    store.export(folder, tables=["numbers", "../odd", {"query": "SELECT 1 AS id", "name": "one"}])

    assert {it.stem: ids(pq.read_table(it)) for it in folder.glob("*.parquet")} == {
        "numbers": list(range(100)),
        "%2E.%2Fodd": [],
        "one": [1],
    }
    assert {stat.S_IMODE(it.stat().st_mode) for it in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_failure_in_a_late_row_of_the_last_table_changes_no_file(store):
    store.export("out", tables=[{"query": "SELECT 1", "name": "first"}])
    earlier = contents(store.directory / "out")

    with pytest.raises(RedolineError, match="no luck"):
        store.export("out", tables=[{"query": "SELECT 2", "name": "first"}, {"query": FAILS_LATE}], batch_size=10)

    assert contents(store.directory / "out") == earlier


def test_an_export_replaces_only_what_an_export_has_written(store):
    folder = store.directory / "out"
    folder.mkdir()
    (folder / "mine.csv").write_text("mine")

    for number in (1, 2):
        store.export(folder, query=f"SELECT {number} AS n", format="csv")
    with pytest.raises(RedolineError, match=r"mine\.csv is in the way"):
        store.export(folder, tables=[{"query": "SELECT 1", "name": "mine"}], format="csv")

    assert {it.name: it.read_text() for it in folder.glob("*.csv")} == {"mine.csv": "mine", "query.csv": '"n"\n2\n'}


def test_a_lost_connection_starts_the_file_again(store):
    def hang_up():
        raise ConnectionError

    store.numbers()
    store.before(is_data_query, hang_up, times=2)

    assert ids(store.exported(table="numbers", parallel=1)[0]) == list(range(400))


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"query": "DROP TABLE numbers"}, "not a plain SELECT"),
        ({"query": "INSERT INTO numbers SELECT 1, 1"}, "not a plain SELECT"),
        ({"query": "SELECT 1; DROP TABLE numbers"}, "Syntax error"),
        ({"query": "SELECT 1 INTO OUTFILE '{folder}/leak'"}, "not a plain SELECT"),
        ({"query": "SELECT throwIf(getSetting('readonly') > 0, 'is read-only') SETTINGS readonly = 0"}, "is read-only"),
        ({"query": "SELECT id, id FROM numbers"}, "two columns named id"),
        ({"table": "numbers", "filter": "1) OR (1"}, "Syntax error"),
        ({"table": "numbers", "filter": "nope = 1"}, "Correct the query or the filter"),
        ({"table": "numbers", "partitions": ["1"]}, "has no partitions"),
        ({"table": "numbers", "binary": ["id"]}, "no column of strings named id"),
        ({"table": "numbers", "time_zone": "Mars/Olympus"}, "not a time zone"),
        ({"table": "numbers", "hosts": ["http://me:secret@127.0.0.1"]}, "must not hold a login"),
        ({"table": "numbers", "format": "csv"}, "path ends in .parquet"),
        ({"table": "numbers", "to": "redoline.yaml"}, "Cannot write to"),
        ({"table": "APP.NOPE"}, "no table APP.NOPE"),
        ({"tables": ["numbers", "numbers"]}, "is one file"),
        ({"tables": ["numbers", "numbers"], "to": "out"}, "Two files would be named"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(store, entry, problem):
    store.numbers(parts=1)
    if "query" in entry:
        entry = {"query": entry["query"].format(folder=store.directory)}

    with pytest.raises(RedolineError, match=problem) as raised:
        store.export(**entry)

    assert "secret" not in str(raised.value)
    assert {it.name for it in store.directory.iterdir()} == {"redoline.yaml", "locks"}
    assert store.replica.query("SELECT count() FROM {db}.numbers") == [(100,)]
