"""DDL that Oracle issues by itself. None of it may disturb a copy."""

import pytest

from redoline.discovery.manifest import discover
from redoline.operations.loading.load import ChunkLoad
from redoline.operations.loading.planning import plan_load
from redoline.state.records import CHUNKS
from redoline_sandbox.oracle.commands.definition import Definition
from redoline_sandbox.oracle.grammar.tokens import Cursor
from tests.ddl.checks import no_reload, run

MAINTENANCE = "CALL sandbox.run_maintenance()"
CREATE_GROUP = "SELECT dbms_stats.create_extended_stats(NULL, 't', '(id, n)') FROM dual"
DROP_GROUP = "CALL dbms_stats.drop_extended_stats(NULL, 't', '(id, n)')"
TABLES = {
    "keyed": "(id NUMBER(9) PRIMARY KEY, n NUMBER(9), note VARCHAR2(9))",
    "keyless": "(id NUMBER(9), n NUMBER(9), note VARCHAR2(9))",
    "partitioned": "(id NUMBER(9), n NUMBER(9), note VARCHAR2(9)) PARTITION BY HASH (id) PARTITIONS 2",
    "lob": "(id NUMBER(9) PRIMARY KEY, n NUMBER(9), note CLOB)",
}


def changes(id):
    return f"INSERT INTO t (id, n, note) VALUES ({id}, 0, 'new')", "UPDATE t SET n = n + 1"


def assert_undisturbed(replica, plan):
    assert replica.pipeline.state.plans([replica.route("t")])[replica.route("t").id].load_id == plan.load_id
    assert replica.status("t").problem is None
    assert replica.query("SELECT id, n, note FROM {db}.t_current") == sorted(
        replica.app.execute("SELECT id, n, TO_CHAR(note) FROM t"), key=repr
    )


def loaded(replica, kind, *statements):
    run(replica, f"CREATE TABLE t {TABLES[kind]}", *changes(1), *statements)
    return replica.pipeline.state.plans([replica.route("t")])[replica.route("t").id]


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("on_ddl", ["process", "halt"])
def test_the_nightly_jobs_change_nothing(replica, kind, on_ddl):
    replica.configure(on_ddl=on_ddl)
    plan = loaded(replica, kind)

    run(replica, *changes(2), MAINTENANCE, *changes(3))
    run(replica, *changes(4), MAINTENANCE, *changes(5), MAINTENANCE, "DELETE FROM t WHERE id = 2", MAINTENANCE)

    assert_undisturbed(replica, plan)


def test_the_nightly_jobs_change_nothing_where_only_keys_are_logged(replica):
    logging = (
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS",
    )
    plan = loaded(replica, "keyed", *logging)

    run(replica, *changes(2), MAINTENANCE, *changes(3), MAINTENANCE)

    assert_undisturbed(replica, plan)


@pytest.mark.parametrize("kind", ["keyless", "lob"])
def test_a_load_outlasts_the_nightly_jobs(replica, kind):
    replica.commit(f"CREATE TABLE t {TABLES[kind]}", *changes(1))
    (route,) = discover(replica.pipeline).routes
    replica.app.execute(changes(2)[0])
    plan = plan_load(replica.pipeline, route)
    replica.commit(*changes(3))
    replica.commit(MAINTENANCE)
    ChunkLoad(replica.pipeline, plan, range(CHUNKS)).write_to(replica.sinks[route.engine])

    run(replica, *changes(4))

    assert_undisturbed(replica, plan)


def test_extended_statistics_do_not_shift_the_columns_around_them(replica):
    plan = loaded(replica, "keyless", "ALTER TABLE t ADD (old DATE, kept DATE)", "ALTER TABLE t SET UNUSED (old)")

    run(
        replica,
        *(*changes(2), CREATE_GROUP, "ALTER TABLE t ADD later NUMBER(9)", "UPDATE t SET later = id"),
        *(DROP_GROUP, "UPDATE t SET later = later + 10", CREATE_GROUP, *changes(3)),
    )

    assert_undisturbed(replica, plan)
    assert replica.query("SELECT later FROM {db}.t_current WHERE id < 3") == [(11,), (12,)]


def test_a_real_column_with_such_a_name_is_dropped(orders):
    name = "SYS_STU" + "A" * 23
    run(orders, f"ALTER TABLE orders ADD {name} NUMBER(9)")

    with no_reload(orders):
        run(orders, f"ALTER TABLE orders DROP COLUMN {name}", "INSERT INTO orders VALUES (3, 'new')")

    orders.assert_equal("orders")


@pytest.mark.parametrize("padding", [0, 9000], ids=["short", "continued"])
def test_internal_ddl_is_skipped_and_the_next_statement_is_not(orders, padding):
    session = orders.app._session
    with no_reload(orders):
        with session.database.lock:
            text = f'ALTER TABLE "APP"."ORDERS" /* {"x" * padding} */ UPGRADE INCLUDING DATA'
            Definition(session, Cursor([]), text).record(session.database.objects["APP", "ORDERS"], internal=True)
        run(orders, "ALTER TABLE orders ADD n NUMBER(9)", "INSERT INTO orders VALUES (3, 'new', 7)")

    orders.assert_equal("orders")
