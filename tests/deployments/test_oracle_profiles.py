"""Each kind of Oracle deployment, from the DBA's script to an equal copy."""

import threading

import oracledb
import pytest
import yaml

from redoline.core.errors import ConfigError, RedolineError, TransientError
from redoline.operations.health.source import SourceChecks, oldest_needed
from redoline.operations.loading.planning import plan_load
from redoline.operations.preflight import check_everything
from redoline.runtime.waiting import waiter
from redoline.sources.oracle.session import Session
from redoline.sources.oracle.setup_script import deployment_named, setup_script
from redoline_sandbox.oracle import OracleError, OracleServer
from redoline_sandbox.oracle.profiles import PROFILES
from tests.ddl.checks import PARTITIONED, no_reload, rarer, thorough
from tests.support.processes import eventually, redoline, running
from tests.support.sqlplus import run_script

ORDERS = "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, status VARCHAR2(40), due DATE)"
DESCRIPTIONS = {
    "non-cdb": "a non-container database",
    "pdb": "pluggable database ORCLPDB1, mined from inside",
    "pdb-root": "pluggable database ORCLPDB1, mined from the root",
    "rds": "a non-container database, on Amazon RDS",
    "rds-cdb": "pluggable database ORCLPDB1, on Amazon RDS, mined from inside",
    "rac": "pluggable database ORCLPDB1, mined from the root, on RAC with 2 threads",
    "standby": "a non-container database, on a physical standby",
    "standby-pdb": "pluggable database ORCLPDB1, on a physical standby, mined from the root",
}
NO_LOGGING = ("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS", "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA")


def on(*profiles, **options):
    return pytest.mark.parametrize("oracle_options", [{"profile": it, **options} for it in profiles], ids=profiles)


def findings(replica):
    return check_everything(replica.pipeline)[1]


def step(replica):
    """Go as far as the redo can be read now."""
    with waiter(replica.pipeline, replica.sinks) as wait:
        while wait.step():
            pass


def health(replica, check):
    with replica.pipeline.oracle("health") as session:
        return SourceChecks(session, replica.pipeline.config.health, oldest_needed(replica.pipeline.state)).read(check)


def fresh_user(profile):
    return "c##fresh" if PROFILES[profile].common_capture_user else "fresh"


@on(*PROFILES)
def test_a_new_user_with_only_the_script_follows_changes(replica, oracle_options):
    profile = oracle_options["profile"]
    replica.commit(ORDERS, ORDERS.replace("orders", '"R&D\'s"'), ORDERS.replace("orders", "tmp_1"), *NO_LOGGING)
    # A standby searches whole logs for a transaction's start, and stops at one in which logging was turned off.
    replica.commit("ALTER SYSTEM ARCHIVE LOG CURRENT")
    replica.commit("INSERT INTO orders VALUES (1, 'new', NULL)", "INSERT INTO orders VALUES (2, 'new', NULL)")
    replica.configure(source={"user": fresh_user(profile), "password": "typed-by-the-dba"}, exclude=["APP.TMP_%"])
    config = replica.pipeline.config
    script = setup_script(deployment_named("pdb-root" if profile == "rac" else profile, config), config)
    assert "typed-by-the-dba" not in script
    assert not any(broad in script for broad in (" ANY ", "_ROLE", "DBA TO"))

    run_script(replica.oracle.dba_session(), script, password="typed-by-the-dba", pdb="orclpdb1")

    said = []
    assert check_everything(replica.pipeline, said.append)[1] == []
    assert said == [f"Oracle 19.21: {DESCRIPTIONS[profile]}."]
    with pytest.raises(OracleError, match="ORA-00942"):
        replica.oracle.session(fresh_user(profile)).execute("SELECT * FROM app.tmp_1")
    early = replica.oracle.session()
    early.execute("INSERT INTO orders VALUES (3, 'open before the load', DATE '2027-01-31')")
    replica.commit(*["ALTER SYSTEM ARCHIVE LOG CURRENT"] * 4)
    replica.sync()
    with no_reload(replica):
        early.commit()
        replica.commit("UPDATE orders SET status = 'bezahlt ✓' WHERE id = 1", "DELETE FROM orders WHERE id = 2")
        replica.commit("ALTER TABLE orders ADD total NUMBER(9,2)", "INSERT INTO orders VALUES (4, 'new', NULL, 9.5)")
        replica.sync()
    replica.assert_equal("orders")
    assert len(replica.rows("orders")) == 3
    assert replica.verify("orders").problem(replica.route("orders")) is None
    for check in ("log_retention", "log_margin", "archive_destinations", "archive_space"):
        assert health(replica, check).problem is None


@pytest.mark.parametrize(
    "oracle_options",
    [{"profile": it} if it in ("rds-cdb", "standby-pdb") else rarer({"profile": it}) for it in PROFILES],
)
def test_the_fixes_are_ones_that_this_deployments_dba_can_run(replica, oracle_options):
    profile = PROFILES[oracle_options["profile"]]
    user, dba = fresh_user(oracle_options["profile"]), replica.oracle.dba_session()
    replica.commit(ORDERS, *NO_LOGGING, "ALTER DATABASE NO FORCE LOGGING")
    (maker := dba if profile.common_capture_user else replica.app).execute(f"CREATE USER {user} IDENTIFIED BY secret")
    maker.execute(f"GRANT CREATE SESSION TO {user}" + " CONTAINER = ALL" * profile.common_capture_user)
    replica.commit(f"GRANT SELECT ON orders TO {user}")
    mine_from = "root" if profile.common_capture_user else "auto"
    replica.configure(source={"user": user, "password": "secret", "mine_from": mine_from})

    for _ in range(2):  # the database's settings show only once the views do
        for fix in (it.fix for it in findings(replica)):
            if profile.multitenant and not profile.rds:
                dba.execute(f"ALTER SESSION SET CONTAINER = {'CDB$ROOT' if 'root container' in fix else 'ORCLPDB1'}")
            run_script(dba, fix)

    assert findings(replica) == []


@on("rds")
def test_rds_that_deletes_its_logs_at_once_is_told_to_keep_them(orders):
    orders.app.callproc("sandbox.purge_logs")

    (finding,) = findings(orders)

    assert "archivelog retention hours" in finding.fix
    run_script(orders.oracle.dba_session(), finding.fix)


@on("pdb-root")
def test_the_roots_service_needs_the_pdbs_name(replica):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new', NULL)")
    replica.configure(source={"dsn": replica.oracle.dsn.replace("ORCLPDB1", "ORCLCDB")})
    assert "`source.pdb`" in findings(replica)[0].fix
    replica.configure(source={"pdb": "nope"})
    with pytest.raises(RedolineError, match="must name a pluggable database"):
        findings(replica)

    replica.configure(source={"pdb": "orclpdb1"})
    replica.sync()
    replica.commit("UPDATE orders SET status = 'paid'")
    replica.sync()

    replica.assert_equal("orders")


@on("pdb-root")
def test_a_cursor_serves_for_mining_from_the_root_and_from_inside(orders):
    added = orders.oracle.counters.logs_added
    orders.configure(source={"mine_from": "pdb"})
    orders.commit("DELETE FROM orders WHERE id = 1")
    orders.sync()

    assert orders.rows("orders") == [(2, "paid")]
    assert orders.oracle.counters.logs_added == added > 0


@on("rac")
def test_a_thread_that_writes_late_holds_the_others_back(orders):
    orders.commit("CALL sandbox.use_instance(2)", "CALL sandbox.hold_log_writer(2)", "DELETE FROM orders WHERE id = 1")
    orders.commit("CALL sandbox.use_instance(1)", "INSERT INTO orders VALUES (1, 'again')")
    orders.commit("CALL sandbox.heartbeat()")
    step(orders)
    assert orders.rows("orders") == [(1, "new"), (2, "paid")]

    orders.commit("CALL sandbox.hold_log_writer(2, 0)")
    orders.sync()

    assert orders.rows("orders") == [(1, "again"), (2, "paid")]


@on("rac")
@pytest.mark.parametrize("disable", [0, 1])
def test_instances_stop_start_and_are_added(orders, disable):
    orders.commit("CALL sandbox.use_instance(2)", "INSERT INTO orders VALUES (3, 'last words')")
    orders.commit(f"CALL sandbox.stop_instance(2, {disable})", "ALTER SYSTEM SWITCH LOGFILE")
    orders.sync()
    # The stopped thread's last log must not make a transaction with no start SCN seem as old as itself.
    orders.commit(*["ALTER SYSTEM SWITCH LOGFILE"] * 4)
    orders.sync()
    orders.commit("CALL sandbox.purge_archived_logs()", "CALL sandbox.hide_start_scn()")
    others = [orders.oracle.session() for _ in range(4)]
    for number, other in enumerate(others, start=10):
        other.execute(f"INSERT INTO orders VALUES ({number}, 'slow')")
    orders.sync()
    orders.commit("ALTER SYSTEM SWITCH LOGFILE")
    orders.sync()
    for other in others:
        other.commit()
    for thread in (2, 3):
        orders.commit(f"CALL sandbox.start_instance({thread})", f"CALL sandbox.use_instance({thread})")
        orders.commit(f"INSERT INTO orders VALUES ({thread}0, 'on {thread}')")
    orders.sync()

    orders.assert_equal("orders")
    assert len(orders.rows("orders")) == 9


@on("rac")
def test_archives_that_only_their_own_instance_can_read_are_found(orders):
    orders.commit("ALTER SYSTEM ARCHIVE LOG CURRENT", "CALL sandbox.archive_locally()")

    (finding,) = findings(orders)

    assert "cannot open" in finding.problem
    assert "shared storage" in finding.fix


@on("standby-pdb")
def test_a_standby_follows_partitions_that_oracle_makes(replica):
    replica.commit(PARTITIONED.format("INTERVAL (10)"), "INSERT INTO items (id) VALUES (1)")
    replica.sync()

    with waiter(replica.pipeline, replica.sinks) as wait, no_reload(replica):
        for number in (55, 66):
            while wait.step():
                pass
            replica.commit(f"INSERT INTO items (id, amount) VALUES ({number}, -0.5)")
            replica.commit("CALL sandbox.heartbeat()")
            wait.step()

    replica.assert_equal("items")


@on("standby")
def test_a_standby_is_read_only_as_far_as_it_has_applied_and_archived(orders):
    for fault in ("hold_apply", "hold_archiver"):
        before = orders.rows("orders")
        orders.commit(f"CALL sandbox.{fault}()", f"UPDATE orders SET status = '{fault}'")
        orders.commit("CALL sandbox.heartbeat()")
        step(orders)
        assert orders.rows("orders") == before
        assert health(orders, "log_margin").problem is None

        orders.commit(f"CALL sandbox.{fault}(0)")
        orders.sync()
        orders.assert_equal("orders")


@on("standby", heartbeat_seconds=None)
def test_unexplained_ddl_is_noticed_even_if_no_writer_lasts_until_the_next_log(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) NOT NULL)", "CREATE UNIQUE INDEX by_id ON t (id)")
    replica.load()

    for statement in ("COMMIT", "DROP INDEX by_id", "COMMIT"):
        replica.commit(statement, "CALL sandbox.heartbeat()")
        step(replica)

    assert "no longer kept unique" in replica.pipeline.state.cursors()[replica.route("t").id].paused


@on("standby-pdb", threads=2)
def test_switchovers_keep_the_cursor(orders):
    with no_reload(orders):
        for number in (3, 4):
            orders.commit(f"INSERT INTO orders VALUES ({number}, 'before')")
            orders.commit("CALL sandbox.switchover()")
            slow = orders.oracle.session()
            slow.execute(f"UPDATE orders SET status = 'after' WHERE id = {number}")
            orders.sync()
            slow.commit()
            orders.sync()
            orders.assert_equal("orders")


@on("standby")
def test_a_transaction_from_lost_redo_that_outlasts_the_repair_is_not_forgotten(orders):
    slow = orders.oracle.session()
    slow.execute("UPDATE orders SET status = 'slow' WHERE id = 1")
    orders.commit("CALL sandbox.purge_logs()")
    orders.sync()

    def commit_in_mid_repair(user, sql):
        if "STANDARD_HASH" in sql:
            slow.commit()
            orders.commit("CALL sandbox.heartbeat()")

    orders.oracle.before_statement = commit_in_mid_repair
    orders.repair("orders", on_slice=lambda route, so_far: step(orders))
    orders.oracle.before_statement = None
    orders.sync()

    assert orders.rows("orders") == [(1, "slow"), (2, "paid")]


@on("non-cdb")
def test_lobs_stop_their_table_when_the_source_becomes_a_standby(replica):
    replica.commit("CREATE TABLE notes (id NUMBER(9) PRIMARY KEY, body CLOB)", "ALTER DATABASE FORCE LOGGING")
    replica.sync()
    replica.commit("INSERT INTO notes VALUES (1, 'text')")
    replica.commit("CALL sandbox.switchover()")

    step(replica)
    assert "column BODY is a LOB" in replica.pipeline.state.cursors()[replica.route("notes").id].paused
    assert "`source.standby_dsn`" in findings(replica)[0].fix

    replica.configure(source={"dsn": replica.oracle.standby_dsn})
    replica.sync()
    assert replica.rows("notes") == [(1, "text")]


@on("pdb")
def test_loads_and_comparisons_wait_for_a_lagging_standby(replica):
    replica.configure(
        source={"standby_dsn": replica.oracle.standby_dsn, "standby_wait_seconds": 0},
        tables=[{"source": "APP.ORDERS", "engine": "collapsing"}],
    )
    replica.commit(ORDERS, "CALL sandbox.hold_apply()", "INSERT INTO orders VALUES (1, 'not applied yet', NULL)")
    with pytest.raises(TransientError, match="has applied redo up to"):
        replica.load()
    assert "Loads cannot read" in findings(replica)[0].problem

    # It catches up with the load's start, and lags again.
    for route in replica.pipeline.state.routes():
        plan_load(replica.pipeline, route)
    replica.commit("CALL sandbox.hold_apply()", "INSERT INTO orders VALUES (2, 'not applied yet', NULL)")
    replica.load()
    replica.catch_up()
    replica.assert_equal("orders")
    assert "has applied redo up to" in replica.verify("orders").stopped

    replica.configure(source={"standby_wait_seconds": 60})
    threading.Timer(0.2, replica.commit, ["CALL sandbox.hold_apply(0)"]).start()
    assert replica.counts("orders").oracle == 2


def test_a_login_in_the_standbys_address_is_refused_and_not_shown(replica):
    with pytest.raises(ConfigError, match="must not hold a login") as refusal:
        replica.configure(source={"standby_dsn": "cdc/s3cret@standby/ORCL"})
    assert "s3cret" not in str(refusal.value)


def test_a_standby_of_another_database_is_refused(replica):
    replica.commit(ORDERS)
    with OracleServer(seed=1, capture_password="capture-secret") as other:
        replica.configure(source={"standby_dsn": other.standby_dsn})
        with pytest.raises(ConfigError, match="no physical standby of"):
            replica.load()


@on("non-cdb")
def test_a_script_for_polling_grants_only_reading(replica):
    replica.commit(ORDERS, "CREATE VIEW open_orders AS SELECT * FROM orders", "INSERT INTO orders (id) VALUES (1)")
    replica.configure(tables=[{"source": "APP.%ORDERS", "mode": "snapshot"}])
    with Session(replica.pipeline.config.source, "check") as session:
        script = setup_script(session.deployment, replica.pipeline.config).replace('"CDC"', '"FRESH"')
    assert not any(it in script for it in ("LOGMINING", "FLASHBACK", "SUPPLEMENTAL"))

    run_script(replica.oracle.dba_session(), script, password="secret")
    replica.configure(source={"user": "fresh", "password": "secret"})

    assert set(replica.poll()) == {"orders", "open_orders"}
    replica.assert_equal("open_orders")


@on("rds")
def test_the_commands_on_rds(replica):
    replica.commit(ORDERS, "INSERT INTO orders VALUES (1, 'new', NULL)")
    replica.configure(source={"user": "fresh", "password": "chosen"}, tables=["APP.ORDERS"])
    assert "add --oracle" in redoline("check", "--script", cwd=replica.directory).stderr

    script = redoline("check", "--script", "--oracle", "rds", cwd=replica.directory).stdout
    run_script(replica.oracle.dba_session(), script, password="chosen")

    assert redoline("check", "--script", cwd=replica.directory).stdout == script
    assert redoline("sync", cwd=replica.directory).returncode == 0
    replica.assert_equal("orders")


@thorough
@pytest.mark.parametrize("profile", PROFILES)
def test_the_sandbox_command_serves_each_profile(profile, tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    with running("sandbox", tmp_path, "--oracle", profile, cwd=tmp_path):
        eventually((tmp_path / "redoline.yaml").exists)
        dsn = yaml.safe_load((tmp_path / "redoline.yaml").read_text())["source"]["dsn"].removesuffix("_STBY")
        with oracledb.connect(user="app", password="app", dsn=dsn) as app:
            app.cursor().execute(ORDERS)

        assert DESCRIPTIONS[profile] in redoline("check", cwd=tmp_path).stdout
        assert redoline("sync", cwd=tmp_path).returncode == 0
