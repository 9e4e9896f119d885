"""Float64, UInt64 and Date32, which a config may choose."""

import pytest

COLUMNS = {"id": {"type": "UInt64"}, "day": {"type": "Date32"}, "ratio": {"type": "Float64"}}
HIGHEST = 2**64 - 1
SHOWN = "SELECT toString(id), toString(day), toString(ratio), toString(_exact) FROM {db}.t FINAL"


@pytest.fixture
def table(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER, day DATE, ratio NUMBER, note VARCHAR2(9), PRIMARY KEY (day, id))",
        f"INSERT INTO t VALUES ({HIGHEST}, DATE '1969-12-31', 0.1, NULL)",
    )
    return replica


def test_each_value_is_exact_or_has_its_text_beside_it(table):
    table.app.execute("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS")
    table.app.execute("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS")
    table.configure(tables=[{"source": "APP.T", "columns": COLUMNS}])
    table.sync()
    table.commit("INSERT INTO t VALUES (1, DATE '2200-02-28', 0.12345678901234567891, NULL)")
    table.commit("INSERT INTO t VALUES (2, DATE '2026-01-01', 1e30, NULL)")
    for note in "abc":  # the last is filled in from the target
        table.commit(f"UPDATE t SET note = '{note}'")
        table.catch_up()

    assert table.query(SHOWN) == [
        ("1", "2200-02-28", "0.12345678901234568", "{'ratio':'0.12345678901234567891'}"),
        (str(HIGHEST), "1969-12-31", "0.1", "{}"),
        ("2", "2026-01-01", "1e30", "{}"),
    ]
    assert not any(table.verify("t", depth).found.differences for depth in ("sums", "checksums"))


@pytest.mark.parametrize("row", ["-1, DATE '2026-01-01'", "1, TO_DATE('2026-01-01 09:30', 'YYYY-MM-DD HH24:MI')"])
@pytest.mark.parametrize("on_unfit", ["pause", "set_aside"])
def test_a_negative_number_or_a_time_of_day_does_not_fit(table, row, on_unfit):
    table.configure(tables=[{"source": "APP.T", "columns": COLUMNS, "on_unfit": on_unfit}])
    table.sync()
    table.commit(f"INSERT INTO t VALUES ({row}, 0, NULL)")
    table.catch_up()

    assert len(table.rows("t")) == 1
    if on_unfit == "pause":
        assert "cannot keep exactly" in table.status("t").problem
    else:
        assert table.query("SELECT count() FROM {db}.t_exceptions") == [(1,)]
        assert not table.verify("t").found.differences
