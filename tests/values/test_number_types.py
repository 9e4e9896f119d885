"""A NUMBER without a precision gets the narrowest type for its values, and is widened inside ClickHouse."""

from decimal import Decimal

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.client import TableRef
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.types import bare
from redoline.discovery.manifest import discover
from redoline.operations.loading import type_choice
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.operations.plan import table_plans
from redoline.state.records import CHUNKS

TABLE = "CREATE TABLE t (id NUMBER PRIMARY KEY, n NUMBER)"
OPTIONS = {"summing": {"group_by": ["id"], "sum": ["n"]}, "aggregating": {"group_by": ["id"], "max": ["n"]}}
OPTIONS["append"] = {"before_images": True}
EVERY_ENGINE = [{"source": "APP.T", "target": it, "engine": it, **OPTIONS.get(it, {})} for it in ENGINES]
EVERY_ENGINE.append({"source": "APP.T", "target": "soft", "deletes": "soft"})


def types(replica, table="t_current"):
    columns = replica.client.columns_of(TableRef(replica.database, table))
    return bare(columns["id"]), bare(columns["n"])


def without_a_sample(monkeypatch):
    monkeypatch.setattr(type_choice, "_sampled_types", lambda *_: {})


def reads_of_the_table(replica):
    seen = []
    replica.oracle.before_statement = lambda user, sql: seen.extend([sql] * ('FROM "APP"."T"' in sql))
    return seen


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([], "Int64"),
        (["NULL"], "Int64"),
        (["-9223372036854775808", "9223372036854775807"], "Int64"),
        (["9223372036854775808"], "Decimal(38, 0)"),
        (["1", "19.99"], "Decimal(38, 6)"),
        (["0.0000001", "1e55"], "Decimal(66, 10)"),
        (["0.5", "1e32"], "Decimal(66, 10)"),
        (["0.00000000001"], "Decimal(76, 20)"),
        (["1 / 3"], "Decimal(76, 20)"),
    ],
)
def test_a_column_gets_the_narrowest_type_for_its_values(replica, values, wanted):
    replica.commit(TABLE, *(f"INSERT INTO t VALUES ({at}, {it})" for at, it in enumerate(values)))
    (plan,) = table_plans(replica.pipeline)
    replica.sync()

    assert types(replica) == ("Int64", wanted)
    assert f"N: {{type: {wanted if wanted == 'Int64' else repr(wanted)}" in plan.details[1]
    assert not replica.verify("t").found.differences


def test_everyday_arithmetic_is_right(replica):
    replica.commit(
        "CREATE TABLE t (id NUMBER PRIMARY KEY, price NUMBER, qty NUMBER, discount NUMBER, rate NUMBER, big NUMBER)",
        "INSERT INTO t VALUES (10, 9.99, 3, 0.05, 1.0825, 100000)",
        "INSERT INTO t VALUES (11, 19.99, 1000000, 0, 1, 1000000)",
        "INSERT INTO t VALUES (12, 5, 1, 0, 1, 1)",
    )
    replica.sync()

    assert replica.query("SELECT id FROM {db}.t_current WHERE id % 10 = 0") == [(10,)]
    assert replica.query("SELECT id FROM {db}.t_current WHERE price IN (9.99, 19.99)") == [(10,), (11,)]
    net = "SELECT price * qty * (1 - discount) * rate FROM {db}.t_current WHERE id = 10"
    assert replica.query(net) == [(Decimal("9.99") * 3 * Decimal("0.95") * Decimal("1.0825"),)]
    assert replica.query("SELECT 100000 * qty * big FROM {db}.t_current WHERE id = 11") == [(10**17,)]


def test_later_values_widen_columns_and_keys_on_every_engine_without_reading_oracle(replica):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (2, 2)", "INSERT INTO t VALUES (3, 3)")
    replica.configure(tables=EVERY_ENGINE)
    replica.sync()
    replica.commit("DELETE FROM t WHERE id = 3")
    reads = reads_of_the_table(replica)

    for change, wanted in [
        ("UPDATE t SET n = 2.5 WHERE id = 2", ("Int64", "Decimal(38, 6)")),
        ("INSERT INTO t VALUES (1.5, 0.00000001)", ("Decimal(38, 6)", "Decimal(66, 10)")),
        ("UPDATE t SET id = 1e40, n = 1e-15 WHERE id = 1", ("Decimal(66, 10)", "Decimal(76, 20)")),
    ]:
        replica.commit("UPDATE t SET n = n + 1 WHERE id = 2", change)
        replica.catch_up()
        assert not [sql for sql in reads if "TO_CHAR" in sql]
        for entry in EVERY_ENGINE:
            assert replica.status(entry["target"]).state == "live"
            replica.assert_equal("t", entry["target"])
        assert types(replica, "replacing_current") == types(replica, "append_versions") == wanted
        reads.clear()

    assert replica.query("SELECT id, n FROM {db}.soft FINAL WHERE _deleted AND id = 3") == [(3, 3)]
    assert replica.query("SELECT count() FROM {db}.append WHERE _operation IN ('update', 'insert', 'delete')") == [(7,)]


@pytest.mark.parametrize("odd_row", ["(9000, 0.5)", "(9000.5, 1)"])
def test_a_value_that_the_sample_missed_widens_the_load_and_keeps_its_pieces(replica, monkeypatch, odd_row):
    without_a_sample(monkeypatch)
    replica.commit(TABLE, "INSERT INTO t SELECT level, level FROM dual CONNECT BY level <= 3000")
    replica.commit(f"INSERT INTO t VALUES {odd_row}")
    replica.configure(tables=EVERY_ENGINE[:3], load={"piece_size": 10_000})
    routes = discover(replica.pipeline).routes
    loads = [ChunkLoad(replica.pipeline, plan_load(replica.pipeline, it), range(CHUNKS - 1)) for it in routes]
    for load, route in zip(loads, routes, strict=True):
        load.write_to(replica.sinks[route.engine])
    replica.commit("UPDATE t SET n = 7 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    replica.catch_up()
    last_pieces = sum(len(it.plan.pieces_of(CHUNKS - 1)) for it in loads)
    reads = reads_of_the_table(replica)

    replica.sync()

    assert len(loads) <= last_pieces < len([it for it in reads if "TO_CHAR" in it]) == last_pieces + len(loads)
    for route in routes:
        replica.assert_equal("t", route.name)


def test_a_table_that_takes_changes_only_is_widened_before_it_is_live(replica):
    replica.commit(TABLE)
    replica.configure(start={"load": False})
    replica.load()
    replica.commit("INSERT INTO t VALUES (0.5, 0.25)")
    replica.catch_up()

    assert replica.rows("t") == [(Decimal("0.5"), Decimal("0.25"))]


@pytest.mark.parametrize("odd_row", ["(2, 0.5)", "(1.5, 1)", "(1e30, 1)"])
def test_a_repair_widens_for_a_value_in_lost_redo(replica, odd_row):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1)")
    replica.sync()
    replica.commit(f"INSERT INTO t VALUES {odd_row}")
    replica.app.execute("BEGIN sandbox.purge_logs; END;")
    replica.catch_up()

    assert replica.repair("t").found.missing == 1
    replica.assert_equal("t")
    assert replica.status("t").state == "live"


def test_a_repair_restores_a_type_that_clickhouse_has_lost(replica):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1.5)")
    replica.sync()
    replica.client.execute(f"ALTER TABLE {replica.database}.t MODIFY COLUMN n Nullable(Int64)")

    assert replica.repair("t").found.changed == 1
    replica.assert_equal("t")


@pytest.mark.parametrize("entry", [{}, {"cursor": "id"}, {"cursor": "id", "engine": "append"}])
def test_a_polled_table_is_widened(replica, entry):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1)")
    replica.configure(tables=[{"source": "APP.T", "mode": "poll", **entry}])
    replica.poll()

    for row in ("(2, 0.5)", "(2.5, 1)", "(3, 1)"):
        replica.commit(f"INSERT INTO t VALUES {row}")
        replica.poll()
        replica.assert_equal("t")
    assert types(replica) == ("Decimal(38, 6)", "Decimal(38, 6)")


def test_only_a_reload_that_is_asked_for_narrows_a_column(replica):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 0.5)")
    replica.configure(tables=["APP.T", {"source": "APP.T", "target": "log", "engine": "append"}])
    replica.sync()
    replica.commit("UPDATE t SET n = 1", "ALTER TABLE t ADD made DATE DEFAULT SYSDATE")
    replica.sync()
    assert replica.pipeline.state.plans([replica.route("log")]).popitem()[1].replaces_a_table
    assert types(replica) == ("Int64", "Decimal(38, 6)")

    replica.reload(f"{replica.database}.t")
    replica.reload("log")

    assert types(replica) == ("Int64", "Int64")
    assert replica.query("SELECT min(n) FROM {db}.log") == [(Decimal("0.5"),)]


def test_ddl_keeps_the_chosen_types_and_chooses_for_new_columns(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, a NUMBER, b NUMBER(5, 2))")
    replica.commit("INSERT INTO t VALUES (1, 0.5, 0.25)")
    replica.sync()
    reads = reads_of_the_table(replica)
    replica.commit(
        "ALTER TABLE t RENAME COLUMN a TO n",
        "ALTER TABLE t MODIFY (id NUMBER, b NUMBER)",
        "ALTER TABLE t ADD (c NUMBER DEFAULT 0.125 NOT NULL, d NUMBER)",
        "INSERT INTO t VALUES (2, 1, 1, 1, 0.5)",
    )
    replica.catch_up()

    assert not [sql for sql in reads if "TO_CHAR" in sql]
    assert types(replica) == ("Int64", "Decimal(38, 6)")
    replica.assert_equal("t")


def test_a_table_of_the_users_own_is_not_altered_and_the_remedy_works(replica):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1)")
    (plan,) = table_plans(replica.pipeline)
    replica.client.execute(f"CREATE DATABASE {replica.database}")
    replica.client.execute(plan.details[-1])
    replica.sync()
    replica.commit("INSERT INTO t VALUES (2, 0.5)")
    replica.catch_up()
    assert "Give n the type Decimal(38, 6)" in replica.status("t").problem
    with pytest.raises(TableError, match="does not fit your own table"):
        replica.reload("t")

    replica.client.execute(f"ALTER TABLE {replica.database}.t MODIFY COLUMN n Nullable(Decimal(38, 6))")
    replica.reload("t")

    replica.assert_equal("t")


def test_a_sentinel_in_nanoseconds_is_carried_with_its_exact_text(replica):
    never = "TIMESTAMP '9999-12-31 23:59:59.999999999'"
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY, ends TIMESTAMP(9))", f"INSERT INTO t VALUES (1, {never})")
    replica.sync()
    replica.commit(f"INSERT INTO t VALUES (2, {never})")
    replica.catch_up()

    assert replica.query("SELECT toString(ends), _exact['ends'] FROM {db}.t FINAL") == 2 * [
        ("2261-12-31 23:59:59.999999999", "9999-12-31 23:59:59.999999999")
    ]
    assert not replica.verify("t").found.differences


@pytest.mark.parametrize("engine", ["replacing", "merge"])
@pytest.mark.parametrize(
    "more",
    [{"indexes": {"by_n": "toInt64(n) TYPE bloom_filter"}}, {"projections": {"totals": "SELECT sum(n) GROUP BY id"}}],
)
def test_what_depends_on_a_column_follows_its_widening(replica, engine, more):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 1)")
    replica.configure(tables=[{"source": "APP.T", "engine": engine, "computed": {"twice": "n + n"}, **more}])
    replica.sync()
    replica.commit("INSERT INTO t VALUES (2, 0.25)")
    replica.catch_up()

    assert replica.query("SELECT id, sum(n) FROM {db}.t GROUP BY id") == [(1, 1), (2, Decimal("0.25"))]
    assert replica.query("SELECT twice FROM {db}.t_current WHERE toInt64(n) = 0") == [(Decimal("0.5"),)]
