"""What decides whether changes reach the redo, and whether that redo can be opened."""

import pytest

from redoline.core.errors import RedoGapError, RedolineError
from redoline.discovery.manifest import discover
from redoline.operations.preflight import check_everything
from redoline.runtime.schema import watch
from redoline.sources.oracle import catalog
from redoline.sources.oracle.database import read_head
from redoline.sources.oracle.logs import logs_between
from redoline.sources.oracle.session import Session
from redoline.sources.oracle.setup_script import deployment_named, setup_script
from tests.benchmarks.costs import following
from tests.ddl.checks import run
from tests.support.sqlplus import run_script

TABLE = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9))"
DIRECT_LOAD = "INSERT /*+ APPEND */ INTO t SELECT LEVEL, 'direct' FROM dual CONNECT BY LEVEL <= 3"
IN_DATABASE, IN_TABLESPACE = "ALTER DATABASE FORCE LOGGING", "ALTER TABLESPACE users FORCE LOGGING"
IN_PDB, NOT_IN_PDB = (f"ALTER PLUGGABLE DATABASE ENABLE FORCE {mode}" for mode in ("LOGGING", "NOLOGGING"))


def on(profile, **options):
    return pytest.mark.parametrize("oracle_options", [{"profile": profile, **options}], ids=[profile])


def findings(replica):
    return check_everything(replica.pipeline)[1]


def use_script(replica, *, without=()):
    replica.configure(source={"user": "fresh", "password": "chosen"}, tables=["APP.T"])
    script = setup_script(deployment_named("pdb", replica.pipeline.config), replica.pipeline.config)
    lines = (line for line in script.splitlines() if not any(view in line for view in without))
    run_script(replica.oracle.dba_session(), "\n".join(lines), password="chosen", pdb="orclpdb1")


@on("pdb")
@pytest.mark.parametrize("partitions", ["", "PARTITION BY HASH (id) PARTITIONS 2"])
@pytest.mark.parametrize("forcing", [[IN_PDB], [IN_TABLESPACE], [IN_DATABASE, NOT_IN_PDB]])
def test_a_nologging_table_is_copied_wherever_logging_is_forced(replica, partitions, forcing):
    replica.commit(f"{TABLE} NOLOGGING {partitions}", *forcing)
    use_script(replica)
    assert findings(replica) == []

    replica.sync()
    run(replica, DIRECT_LOAD)

    replica.assert_equal("t")


@on("pdb")
def test_a_pdb_that_forces_nologging_is_refused_whatever_its_tablespace_forces(replica):
    replica.commit(TABLE, IN_TABLESPACE, NOT_IN_PDB)
    use_script(replica)

    (finding,) = findings(replica)
    assert "FORCE NOLOGGING" in finding.problem
    with pytest.raises(RedolineError, match="FORCE NOLOGGING"):
        replica.load()

    run_script(replica.app, finding.fix)
    assert findings(replica) == []


@on("pdb")
def test_the_grants_of_an_earlier_script_still_serve(replica):
    replica.commit(TABLE, IN_PDB)
    use_script(replica, without=["DBA_PDBS", "DBA_TABLESPACES"])
    assert findings(replica) == []

    replica.commit("ALTER TABLE t NOLOGGING")
    (finding,) = findings(replica)
    assert "SELECT on DBA_PDBS and DBA_TABLESPACES" in finding.fix


@on("standby-pdb")
def test_a_standby_is_mined_if_only_the_pdb_forces_logging(replica):
    replica.commit(TABLE, "ALTER DATABASE NO FORCE LOGGING", IN_PDB)

    assert findings(replica) == []


ONLY_IN_PDB = (
    "ALTER PLUGGABLE DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
    "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
    "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA",
    "CALL sandbox.heartbeat()",
)


@on("pdb", release="23ai")
def test_from_23ai_supplemental_logging_in_the_pdb_is_enough(replica):
    replica.commit(TABLE, *ONLY_IN_PDB)
    assert findings(replica) == []

    replica.sync()
    run(replica, DIRECT_LOAD, "UPDATE t SET note = 'later' WHERE id = 2")

    replica.assert_equal("t")


@on("pdb", release="23ai")
def test_with_shared_undo_a_pdbs_leftover_setting_is_not_trusted(orders):
    orders.commit("CALL sandbox.share_undo()", *ONLY_IN_PDB, "UPDATE orders SET status = 'unseen'")

    assert "Minimal supplemental logging is off." in [it.problem for it in findings(orders)]
    orders.catch_up()
    assert "supplemental logging" in orders.status("orders").problem

    orders.commit("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA")
    orders.repair("orders")
    orders.assert_equal("orders")


@on("pdb", release="23ai")
def test_a_pdbs_setting_is_not_trusted_if_the_undo_mode_cannot_be_read(replica):
    replica.commit(TABLE, *ONLY_IN_PDB)
    replica.app.callproc("sandbox.fail_next", [942, "database_properties"])

    assert "Minimal supplemental logging is off." in [it.problem for it in findings(replica)]


@on("pdb")
def test_before_23ai_it_is_not(replica):
    replica.commit(TABLE, *ONLY_IN_PDB)

    assert "Minimal supplemental logging is off." in [it.problem for it in findings(replica)]


@pytest.mark.parametrize("period", ["PERIOD FOR valid", "since DATE, until DATE, PERIOD FOR valid (since, until)"])
def test_a_table_with_a_period_is_refused_and_can_be_polled(replica, period):
    replica.commit(TABLE.replace("(9))", f"(9), {period})"), "INSERT INTO t (id) VALUES (1)")

    (finding,) = findings(replica)
    assert "valid-time period" in finding.problem
    assert "`mode: poll`" in finding.fix
    with pytest.raises(RedolineError, match="valid-time period"):
        replica.load()

    replica.configure(tables=[{"source": "APP.T", "mode": "poll", "cursor": "ORA_ROWSCN"}])
    assert findings(replica) == []
    replica.poll()
    assert replica.query("SELECT id FROM {db}.t_current") == [(1,)]


def test_other_hidden_columns_are_no_period(replica):
    replica.commit(
        TABLE.replace("(9))", "(9), twice NUMBER INVISIBLE AS (id * 2))"),
        *("CREATE INDEX with_nulls ON t (note, 0)", "CALL sandbox.run_maintenance()"),
    )

    assert findings(replica) == []


def test_a_period_that_is_added_later_stops_the_table_until_it_is_dropped(orders):
    orders.commit("ALTER TABLE orders ADD PERIOD FOR valid", "INSERT INTO orders VALUES (3, 'unseen')")
    orders.catch_up()
    with pytest.raises(RedolineError, match="valid-time period"):
        orders.load()
    assert "valid-time period" in orders.status("orders").problem

    run(orders, "ALTER TABLE orders DROP (PERIOD FOR valid)")

    orders.assert_equal("orders")


@pytest.fixture
def stale(orders, monkeypatch):
    """Beside ORDERS, a table T with a period, which was loaded by a release that did not look for one."""
    orders.commit(TABLE.replace("(9))", "(9), PERIOD FOR valid)"), "INSERT INTO t (id) VALUES (1)")
    with monkeypatch.context() as earlier:
        for module in (catalog, watch):
            earlier.setattr(module, "periods_of", lambda *_: {})
        orders.sync()
    orders.commit("INSERT INTO t (id) VALUES (2)", "INSERT INTO orders VALUES (3, 'new')")
    return orders


@pytest.mark.parametrize("on_ddl", ["process", "halt"])
def test_a_table_that_was_loaded_with_a_period_pauses_alone_as_check_says(stale, on_ddl):
    stale.configure(on_ddl=on_ddl)
    (finding,) = findings(stale)

    discover(stale.pipeline)
    stale.catch_up()

    assert finding.problem in stale.status("t").problem
    assert finding.fix in stale.status("t").problem
    stale.assert_equal("orders")


def test_a_stale_table_gets_the_rows_that_it_missed_once_the_period_is_dropped(stale):
    stale.catch_up()

    run(stale, "ALTER TABLE t DROP (PERIOD FOR valid)")

    stale.assert_equal("t")


def test_a_stale_table_gets_the_rows_that_it_missed_once_it_is_polled(stale):
    stale.catch_up()

    stale.configure(tables=[{"source": "APP.T", "mode": "poll", "cursor": "ORA_ROWSCN"}])
    stale.poll()

    assert stale.query("SELECT id FROM {db}.t_current") == [(1,), (2,)]


def test_a_writer_asks_for_periods_once_for_all_its_tables(orders):
    run(orders, TABLE)
    asked = []
    orders.oracle.before_statement = lambda _, sql: asked.append(sql) if "hidden_column" in sql else None

    with following(orders) as step:
        for key in range(3):
            orders.commit(f"INSERT INTO t (id) VALUES ({key})")
            step()

    assert len(asked) == 1


def test_a_period_that_came_and_went_loses_nothing(orders):
    run(
        orders,
        *("ALTER TABLE orders ADD (PERIOD FOR valid)", "INSERT INTO orders VALUES (3, 'unseen')"),
        "ALTER TABLE orders DROP (PERIOD FOR valid)",
    )

    orders.assert_equal("orders")


def test_a_table_with_a_bfile_can_be_polled_without_it(replica):
    replica.commit(TABLE.replace("VARCHAR2(9)", "BFILE"), "INSERT INTO t VALUES (1, BFILENAME('DOCS', 'a.pdf'))")
    (finding,) = findings(replica)
    assert "`mode: poll`" in finding.fix

    replica.configure(tables=[{"source": "APP.T", "mode": "poll", "cursor": "id", "exclude_columns": ["note"]}])
    replica.poll()

    assert replica.rows("t") == [(1,)]


@on("non-cdb")
@pytest.mark.parametrize(
    ("statuses", "member"),
    [(("INVALID", None), "b"), (("STALE", None), "b"), (("STALE", "STALE"), "a"), (("INVALID", "STALE"), "b")],
)
def test_the_soundest_member_of_a_log_is_mined(orders, statuses, member):
    orders.app.callproc("sandbox.set_log_members", statuses)

    run(orders, "INSERT INTO orders VALUES (3, 'new')")

    orders.assert_equal("orders")
    with Session(orders.pipeline.config.source, "test") as session:
        head = read_head(session)
        (log,) = logs_between(session, head.identity.incarnation, head.written_scn - 1, head.written_scn)
    assert log.path.endswith(f"{member}.log")


@on("non-cdb")
def test_the_log_of_a_crash_is_mined_before_it_is_archived(orders):
    run(orders, "CALL sandbox.hold_archiver()", "INSERT INTO orders VALUES (3, 'new')", "CALL sandbox.restart()")

    orders.assert_equal("orders")


@on("non-cdb")
def test_a_last_log_that_cannot_be_opened_is_not_passed_over(orders):
    start = int(orders.app.execute("SELECT current_scn FROM v$database")[0][0])
    orders.commit("INSERT INTO orders VALUES (3, 'before')", "ALTER SYSTEM SWITCH LOGFILE")
    orders.commit("CALL sandbox.set_log_members('INVALID', 'INVALID')", "INSERT INTO orders VALUES (4, 'within')")
    orders.commit("CALL sandbox.heartbeat()")

    with Session(orders.pipeline.config.source, "test") as session, pytest.raises(RedoGapError):
        logs_between(session, read_head(session).identity.incarnation, start, session.current_scn())
