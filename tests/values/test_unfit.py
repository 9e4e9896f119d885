"""Values that their ClickHouse column cannot hold."""

import re
from datetime import datetime
from decimal import Decimal

import pytest
import yaml

from redoline.destinations.clickhouse.client import Client
from redoline.operations.preflight import check_everything
from tests.values.support import (
    KEY_ONLY_LOGGING,
    ROW_ENGINES,
    assert_copies,
    assert_counts_agree,
    assert_live,
    copy,
    on_each_engine,
    problem_of,
    with_exact,
)

HUGE = "1" + "0" * 60
# Each type's unfit value, a part of it that the pause must show, its exact text, and the nearest that fits.
UNFIT = {
    "NUMBER": ("1E60", "1", HUGE, "9" * 56),
    "INTEGER": ("1E60", "1", HUGE, "9" * 38),
    "TIMESTAMP(9)": (
        "TIMESTAMP '9999-12-31 01:02:03.000000004'",
        "9999-12-31 01:02:03",
        "9999-12-31 01:02:03.000000004",
        "2261-12-31 23:59:59.999999999",
    ),
    "DATE": ("TO_DATE('-0044-03-15', 'SYYYY-MM-DD')", "-0044-03-15", "-0044-03-15 00:00:00", "0001-01-01 00:00:00"),
    # Before 1582 Oracle's calendar is the Julian, which has leap days that ClickHouse's lacks.
    "TIMESTAMP(0)": ("TIMESTAMP '1500-02-29 12:00:00'", "1500-02-29", "1500-02-29 12:00:00", "1500-02-28 12:00:00"),
}


def settings_in(problem):
    return [yaml.safe_load(it) for it in re.findall(r"`(columns: [^`]+)`", problem)]


@pytest.mark.parametrize(
    ("declared", "by"),
    [*((it, "load") for it in UNFIT), ("NUMBER", "redo"), ("TIMESTAMP(9)", "redo"), ("DATE", "redo")],
)
def test_a_pause_names_the_value_and_each_setting_that_it_names_resolves_it(replica, declared, by):
    literal, shown, exact, nearest = UNFIT[declared]
    replica.commit(f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v {declared})", "INSERT INTO t VALUES (1, NULL)")
    if declared == "TIMESTAMP(9)":  # which is clamped by default
        replica.configure(tables=[{"source": "APP.T", "columns": {"v": {"on_unfit": "pause"}}}])
    if by == "redo":
        replica.sync()
    replica.commit(f"INSERT INTO t VALUES (77, {literal})")

    problem = problem_of(replica)
    assert re.search(f"column V .* a value, {shown}.* ID = 77", problem)

    as_text, clamp, set_aside = settings_in(problem)
    named = {"t": as_text, "clamped": clamp, "aside": set_aside}
    replica.configure(tables=[{"source": "APP.T", "target": name, **it} for name, it in named.items()])
    replica.reload("t")
    replica.commit(f"INSERT INTO t VALUES (78, {literal})")
    replica.sync()

    assert_live(replica)
    assert replica.rows("t") == [(1, None), (77, exact), (78, exact)]
    assert replica.query("SELECT id, toString(v), _exact['v'] FROM {db}.clamped FINAL") == [
        (1, None, ""),
        *((id, nearest, exact) for id in (77, 78)),
    ]
    assert replica.rows("aside") == [(1, None)]
    assert replica.query("SELECT key, column, value, row['id'] FROM {db}.aside_exceptions") == [
        (id, "v", exact, id) for id in ("77", "78")
    ]
    assert replica.counts("aside").problem is None


@pytest.mark.parametrize("literal", ["1E60", "1E-30"])
def test_a_key_is_never_rounded_or_clamped_and_the_pause_offers_what_works(replica, literal):
    replica.commit("CREATE TABLE t (id NUMBER PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    copy(replica, on_unfit="clamp")
    replica.commit(f"INSERT INTO t VALUES ({literal})")

    as_text, set_aside = settings_in(problem_of(replica))

    replica.configure(tables=[{"source": "APP.T", **as_text}, {"source": "APP.T", "target": "aside", **set_aside}])
    replica.reload("t")
    assert set(replica.rows("t")) == {("1",), (f"{Decimal(literal):f}",)}
    assert replica.rows("aside") == [(1,)]


def test_a_remedy_can_be_pasted_whatever_the_column_is_called(replica):
    replica.commit('CREATE TABLE t (id NUMBER(9) PRIMARY KEY, "a: {b}, #c" NUMBER)', "INSERT INTO t VALUES (1, 1E60)")

    replica.configure(tables=[{"source": "APP.T", **settings_in(problem_of(replica))[0]}])
    replica.reload("t")

    assert replica.rows("t") == [(1, HUGE)]


def test_clamping_keeps_the_exact_text_on_every_engine_even_for_a_column_that_places_the_row(replica):
    late = "TIMESTAMP '9999-12-31 00:00:00'"
    replica.commit(
        *KEY_ONLY_LOGGING,
        "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v NUMBER, due TIMESTAMP(9), note CHAR(1))",
        f"INSERT INTO t VALUES (1, -1E60, {late}, 'a')",
        f"INSERT INTO t VALUES (2, 1E60, {late}, 'a')",
    )
    replica.configure(tables=on_each_engine(on_unfit="clamp", order_by=["due"], partition_by="toYear(due)"))
    replica.sync()

    for change in ("note = 'b'", "due = due - INTERVAL '1' DAY, v = 5 WHERE id = 2", "note = 'c'"):
        replica.commit(f"UPDATE t SET {change}")
        replica.sync()

    assert_live(replica)
    columns = "id, v, toYear(due), note, _exact['v'], _exact['due']"
    for engine in ROW_ENGINES:
        assert replica.query(f"SELECT {columns} FROM {with_exact(replica, engine)}") == [
            (1, Decimal("-" + "9" * 56), 2261, "c", f"-{HUGE}", "9999-12-31 00:00:00"),
            (2, 5, 2261, "c", "", "9999-12-30 00:00:00"),
        ]


@pytest.mark.parametrize("logging", [(), KEY_ONLY_LOGGING], ids=["all", "key only"])
def test_a_row_that_is_set_aside_leaves_no_stale_copy_and_returns_when_corrected(replica, logging):
    replica.commit(*logging, "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v NUMBER, note CHAR(1))")
    replica.commit(*(f"INSERT INTO t VALUES ({id}, {v}, 'a')" for id, v in enumerate([5, 6, "1E60"], 1)))
    replica.configure(
        tables=on_each_engine(
            ["collapsing"] if logging else ["collapsing", "replacing", "append"], on_unfit="set_aside"
        )
    )
    replica.sync()

    replica.commit("UPDATE t SET v = 1E60 WHERE id = 1")
    replica.commit("UPDATE t SET v = 1E61 WHERE id = 2", "UPDATE t SET v = 7 WHERE id = 2")
    assert_copies(replica, expected=[(2, 7, "a")])
    assert_counts_agree(replica, 1)
    # What was never committed is no exception.
    assert replica.query("SELECT key, value, commit_scn > 0 FROM {db}.collapsing_exceptions FINAL") == [
        ("1", HUGE, 1),
        ("3", HUGE, 0),
    ]

    replica.commit("UPDATE t SET v = 8 WHERE id = 1", "DELETE FROM t WHERE id = 3")
    assert_copies(replica, expected=[(1, 8, "a"), (2, 7, "a")])


def test_exceptions_are_kept_seven_days_unless_the_config_says_otherwise(replica):
    definition = "SELECT engine_full FROM system.tables WHERE database = '{db}' AND name = 't_exceptions'"
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v NUMBER)")
    copy(replica, on_unfit="set_aside")
    assert "toIntervalDay(7)" in replica.query(definition)[0][0]

    replica.configure(tables=[{"source": "APP.T", "on_unfit": "set_aside", "exceptions_days": 30}])
    replica.reload("t")

    assert "toIntervalDay(30)" in replica.query(definition)[0][0]


def test_the_years_that_the_server_holds_are_probed_and_heeded(replica, monkeypatch):
    assert replica.client.years == range(1, 10000)
    value = Client.value
    monkeypatch.setattr(Client, "value", lambda self, sql: "2299-12-31" if "OrZero('9999" in sql else value(self, sql))
    del replica.client.years
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, v DATE)", "INSERT INTO t VALUES (1, DATE '9999-12-31')")

    assert "only the years 1900 to 2299" in problem_of(replica)

    replica.configure(tables=[{"source": "APP.T", "on_unfit": "clamp"}])
    replica.reload("t")
    assert replica.rows("t") == [(1, datetime(2299, 12, 31, 23, 59, 59))]


OVERRIDES = {
    ("NUMBER", "Int64"): ("-9223372036854775808", "-9223372036854775808", "9223372036854775808"),
    ("NUMBER(20,2)", "UInt8"): ("255", "255", "-1"),
    ("NUMBER(9)", "Int16"): ("-32768", "-32768", "32768"),
    ("NUMBER", "Int32"): ("7", "7", "0.5"),
    ("NUMBER", "Decimal(5, 2)"): ("-999.99", "-999.99", "-0.001"),
    ("NUMBER", "Decimal(76, 40)"): ("1/3", "0." + "3" * 40, "1E36"),
    ("TIMESTAMP(9)", "DateTime64(6, 'UTC')"): (
        "TIMESTAMP '9999-12-31 23:59:59.999999'",
        "9999-12-31 23:59:59.999999",
        "TIMESTAMP '2026-01-01 00:00:00.0000001'",
    ),
    ("TIMESTAMP(6) WITH TIME ZONE", "DateTime64(0)"): (
        "TIMESTAMP '2026-01-01 00:00:00 +01:00'",
        "2025-12-31 23:00:00",
        "TIMESTAMP '2026-01-01 00:00:00.5 +01:00'",
    ),
    ("VARCHAR2(9)", "LowCardinality(String)"): ("'a'", "a", None),
    ("RAW(2)", "hex"): ("HEXTORAW('00FF')", "00ff", None),
    ("NUMBER(5,2)", "String"): ("-.50", "-0.5", None),
}


@pytest.mark.parametrize("logging", [(), KEY_ONLY_LOGGING], ids=["all", "key only"])
def test_a_type_override_holds_what_fits_it_and_nothing_else(replica, logging):
    names = [f"c{at}" for at in range(len(OVERRIDES))]
    columns = {name: {"type": it[1]} for name, it in zip(names, OVERRIDES, strict=True)}
    fitting, shown, unfit = zip(*OVERRIDES.values(), strict=True)
    declared = ", ".join(f"{name} {it[0]}" for name, it in zip(names, OVERRIDES, strict=True))
    replica.commit(*logging, f"CREATE TABLE t (id NUMBER(9) PRIMARY KEY, {declared})")
    replica.commit(f"INSERT INTO t VALUES (1, {', '.join(fitting)})")
    engines = ["replacing"] if logging else ["replacing", "coalescing", "append"]
    others = {"aside": "set_aside", "clamped": "clamp"}
    replica.configure(
        tables=[
            *on_each_engine(engines, columns=columns),
            *({"source": "APP.T", "target": name, "columns": columns, "on_unfit": it} for name, it in others.items()),
        ]
    )
    replica.sync()
    replica.commit(f"INSERT INTO t VALUES (2, {', '.join(fitting)})", "UPDATE t SET id = 3 WHERE id = 1")
    replica.sync()
    for target in (*engines, *others):
        assert replica.query(f"SELECT * APPLY toString FROM {{db}}.{target}_current") == [("2", *shown), ("3", *shown)]
    assert replica.query("SELECT DISTINCT toTypeName(c0), toTypeName(c8) FROM {db}.replacing_current") == [
        ("Nullable(Int64)", "LowCardinality(Nullable(String))")
    ]

    bad = {name: it for name, it in zip(names, unfit, strict=True) if it}
    replica.commit(*(f"INSERT INTO t (id, {it[0]}) VALUES ({at}, {it[1]})" for at, it in enumerate(bad.items(), 10)))

    assert "cannot keep exactly" in problem_of(replica, "replacing")
    assert replica.query("SELECT column FROM {db}.aside_exceptions FINAL") == [(it,) for it in bad]
    assert replica.query("SELECT arrayJoin(mapKeys(_exact)) FROM {db}.clamped FINAL") == [(it,) for it in bad]
    assert (replica.counts("aside").oracle, replica.counts("aside").clickhouse) == (2, 2)


def test_a_column_setting_that_cannot_work_is_refused(replica):
    cases = [
        ({"columns": {"id": {"type": "Float64"}}}, "cannot have the type Float64"),
        ({"columns": {"v": {"type": "String); DROP TABLE t; --"}}}, "cannot have the type"),
        ({"columns": {"v": {"type": "Decimal(5, 6)"}}}, "cannot have the type"),
        ({"columns": {"id": {"on_unfit": "clamp"}}}, "is in the key"),
        ({"columns": {"id": {"mask": "blank"}}}, "is in the key"),
        ({"exclude_columns": ["id"]}, "is in the key"),
        ({"columns": {"v": {"name": "id"}}}, "two columns named id"),
        ({"columns": {"nope": {"mask": "blank"}}}, "no column nope"),
        ({"columns": {"v": {"mask": "blank"}, "V": {"name": "w"}}}, "column V is named twice"),
    ]
    replica.commit("CREATE TABLE t (id NUMBER PRIMARY KEY, v NUMBER)")
    for settings, problem in cases:
        replica.configure(tables=[{"source": "APP.T", **settings}])

        (finding,) = check_everything(replica.pipeline)[1]

        assert problem in finding.problem
