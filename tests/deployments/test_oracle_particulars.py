"""What Oracle's manuals allow, and a simple database never does."""

import pytest

from redoline.core.errors import ConfigError, OracleError, TableError, TransientError
from redoline.discovery.manifest import discover
from redoline.operations.preflight import check_everything
from redoline.sources.oracle.setup_script import deployment_named, setup_script
from redoline_sandbox.oracle.dictionary import registry
from redoline_sandbox.oracle.redo import contents
from redoline_sandbox.oracle.wire import backend
from tests.ddl.checks import no_reload
from tests.support.sqlplus import run_script

TABLE = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9))"


def on(**options):
    return pytest.mark.parametrize("oracle_options", [options], ids=[""])


def findings(replica):
    return check_everything(replica.pipeline)[1]


def test_ddl_that_is_not_valid_text_is_followed(orders):
    orders.commit("CALL sandbox.send_ddl_in_latin1()", "CREATE TABLE other (n INT /* café */)")
    orders.configure(tables=["APP.ORDERS"])

    with no_reload(orders):
        orders.commit("ALTER TABLE orders ADD (n NUMBER(9) /* café */)", "INSERT INTO orders VALUES (3, 'new', 7)")
        orders.sync()
    orders.assert_equal("orders")

    orders.commit("ALTER TABLE orders ADD place VARCHAR2(9) DEFAULT 'café' NOT NULL")
    orders.sync()
    orders.assert_equal("orders")


def test_logging_that_was_off_for_a_while_is_noticed_behind_a_comment(orders):
    orders.commit(
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        "/* (for the night) */ ALTER DATABASE DROP SUPPLEMENTAL LOG DATA",
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
    )

    orders.catch_up()

    assert "supplemental logging had been turned off" in orders.status("orders").problem


def test_a_start_from_before_logging_was_added_is_refused_behind_a_comment(replica):
    replica.commit(TABLE)
    ((scn,),) = replica.app.execute("SELECT current_scn FROM v$database")
    replica.commit("-- for Redoline\nALTER TABLE t ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS", "CALL sandbox.heartbeat()")
    replica.configure(start={"scn": int(scn)})

    with pytest.raises(TableError, match="supplemental logging was altered"):
        replica.load()


@on(profile="pdb")
@pytest.mark.parametrize("level", ["ALL", "PRIMARY KEY"])
def test_a_pdbs_own_supplemental_logging_serves(replica, level):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 'new')", "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS")
    assert "does not log its key" in findings(replica)[0].problem

    replica.commit(f"ALTER PLUGGABLE DATABASE ADD SUPPLEMENTAL LOG DATA ({level}) COLUMNS")
    replica.sync()
    replica.commit("UPDATE t SET note = 'paid'")
    replica.sync()

    assert replica.rows("t") == [(1, "paid")]


@on(release="23ai")
def test_privileges_on_a_schema_serve(replica):
    replica.commit(TABLE, "REVOKE SELECT ANY TABLE, FLASHBACK ANY TABLE, SELECT_CATALOG_ROLE FROM cdc")
    replica.commit("GRANT SELECT ANY TABLE ON SCHEMA app TO cdc", "GRANT SELECT ANY DICTIONARY TO cdc")
    assert "may not read APP.T" in findings(replica)[0].problem

    replica.commit("GRANT FLASHBACK ANY TABLE ON SCHEMA app TO cdc")

    assert findings(replica) == []


@pytest.mark.parametrize(("code", "statement"), [(235, "v$archived_log"), (4068, "START_LOGMNR"), (8103, '"NOTE"')])
def test_errors_that_pass_are_retried(replica, code, statement):
    replica.commit(TABLE, "INSERT INTO t VALUES (1, 'new')", f"CALL sandbox.fail_next({code}, '{statement}')")

    replica.sync()

    assert replica.rows("t") == [(1, "new")]


@pytest.mark.parametrize(("argument", "passes"), [("krvrdccs10", True), ("kdsgrp1", False)])
def test_an_internal_error_is_not_taken_for_a_lost_connection(replica, monkeypatch, argument, passes):
    said = f"internal error code, arguments: [{argument}]"
    monkeypatch.setattr(backend, "_planned_error", lambda it: backend.OracleError(it.code, said))
    replica.commit("CALL sandbox.fail_next(600, 'v$database')")

    with replica.pipeline.oracle("check") as session, pytest.raises(OracleError, match="alert log") as failure:
        session.current_scn()

    assert isinstance(failure.value, TransientError) == passes


@on(profile="pdb")
def test_check_tries_logminer(replica):
    replica.commit(TABLE, "CALL sandbox.fail_next(1031, 'START_LOGMNR')")

    (finding,) = findings(replica)

    assert finding.blocks
    assert "ORA-01031" in finding.problem
    assert "from the root" in finding.fix


@on(profile="pdb")
def test_a_pdb_that_refuses_sessions_side_by_side_is_mined_by_one(orders):
    for number in range(3, 9):
        orders.commit(f"INSERT INTO orders VALUES ({number}, 'new')")
        orders.commit("ALTER SYSTEM SWITCH LOGFILE")
    refusals = []

    def refuse_if_several(user, sql):
        if "START_LOGMNR" in sql and len(miners()) > 1:
            refusals.append(sql)
            raise backend.OracleError(1031, "insufficient privileges")

    def miners():
        return orders.oracle.session().execute("SELECT sid FROM v$session WHERE action = 'capture'")

    orders.oracle.before_statement = refuse_if_several
    orders.catch_up()

    assert refusals
    orders.assert_equal("orders")


@on(profile="standby-pdb")
def test_a_standby_that_does_not_name_a_changes_container_stops_the_copy(orders, monkeypatch):
    class Unknown(dict):
        def get(self, *_):
            return None

    with orders.pipeline.oracle("check") as session:
        monkeypatch.setattr(type(session), "container_uid", session.container_uid)
    monkeypatch.setattr(contents, "CONTAINER_UIDS", Unknown())
    orders.commit("DELETE FROM orders WHERE id = 1")

    with pytest.raises(ConfigError, match="which pluggable database"):
        orders.catch_up()


@on(profile="pdb")
def test_a_pdbs_own_redo_need_not_name_it(orders, monkeypatch):
    header = contents.Contents._header
    monkeypatch.setattr(
        contents.Contents, "_header", lambda *given: tuple(None if it == "ORCLPDB1" else it for it in header(*given))
    )
    orders.commit("DELETE FROM orders WHERE id = 1")

    orders.catch_up()

    assert orders.rows("orders") == [(2, "paid")]


def test_a_nologging_subpartition_is_found(replica, monkeypatch):
    view = registry._VIEWS["ALL_TAB_SUBPARTITIONS"]
    for producer in ("rows", "rows_of_table"):
        monkeypatch.setattr(view, producer, lambda *_: [("APP", "T", "P1", "P1_A", "USERS", "NO")])
    replica.commit(TABLE)

    assert "is NOLOGGING" in findings(replica)[0].problem


def test_a_table_made_after_the_script_has_run_is_named(replica, caplog):
    replica.commit(TABLE)
    replica.configure(source={"user": "fresh", "password": "secret"}, exclude=["APP.TMP%"])
    config = replica.pipeline.config
    run_script(replica.app, setup_script(deployment_named("non-cdb", config), config), password="secret")
    replica.commit(*(TABLE.replace(" t ", f" {name} ") for name in ("later", "tmp", "mlog$_t")))

    (finding,) = findings(replica)
    discover(replica.pipeline)
    assert "matches APP.LATER, which" in finding.problem
    assert finding.problem in caplog.text
    assert not finding.blocks

    run_script(replica.app, finding.fix)
    assert findings(replica) == []

    replica.commit("REVOKE SELECT ON sys.dba_tables FROM fresh")
    assert ["without a warning" in it.problem for it in findings(replica)] == [True]
