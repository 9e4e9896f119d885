"""Probes: the bounds of a window, and the errors by which Redoline decides what to do."""

import os
from contextlib import closing

import oracledb
import pytest

from redoline.sources.oracle.connecting import connect
from tests.real_servers.miner import DDL, INSERT, ONLINE_CATALOG
from tests.real_servers.schema import Client, needing
from tests.support.processes import eventually

pytestmark = pytest.mark.real_servers


@pytest.fixture
def table(schema):
    return schema.table("rows", "id NUMBER(9) PRIMARY KEY")


def test_the_current_log_ends_beyond_any_scn(miner):
    ends = miner.rows("SELECT next_change# FROM v$log WHERE status = 'CURRENT'")

    assert min(ends)[0] >= 2**48 - 1


def test_the_written_scn_passes_a_commit_within_a_minute_unaided(schema, miner, table):
    schema.commit(f"INSERT INTO {table} VALUES (1)")
    scn = miner.scn()

    eventually(lambda: miner.written_scn() >= scn, seconds=60)


def test_locking_a_row_logs_only_codes_that_are_passed_over(schema, miner, table):
    schema.commit(f"INSERT INTO {table} VALUES (1)")
    schema.rows(f"SELECT id FROM {table} FOR UPDATE")
    schema.commit()

    assert [it.code for it in miner.of(table) if it.code not in (0, 25, DDL)] == [INSERT]


def test_a_commit_is_counted_as_a_user_commit_at_once(schema, miner, table):
    query = "SELECT SUM(value) FROM gv$sysstat WHERE name = 'user commits'"
    with needing("SELECT on GV$SYSSTAT for the config's user"):
        before = miner.value(query)

    schema.commit(f"INSERT INTO {table} VALUES (1)")

    assert miner.value(query) > before


def test_a_standby_cannot_be_mined_with_the_online_catalog(config):
    if not (dsn := os.environ.get("REDOLINE_TEST_STANDBY_DSN")):
        pytest.skip("needs a standby, named by REDOLINE_TEST_STANDBY_DSN")
    with closing(Client(config.source, dsn)) as standby:
        logs = standby.rows("SELECT first_change#, name FROM v$archived_log WHERE status = 'A' AND standby_dest = 'NO'")
        if not logs:
            pytest.skip("needs an archived log on the standby")
        scn, log = max(logs)
        start = f"SYS.DBMS_LOGMNR.START_LOGMNR(STARTSCN => {scn}, ENDSCN => {scn}, OPTIONS => {ONLINE_CATALOG})"
        with needing("the standby's root container"):
            standby.run("BEGIN SYS.DBMS_LOGMNR.ADD_LOGFILE(LOGFILENAME => :path, OPTIONS => 1); END;", path=log)

        assert standby.error_of(f"BEGIN {start}; END;") == "ORA-01300"


def test_reading_before_mining_has_started_is_ora_01306(miner):
    with pytest.raises(oracledb.Error, match="ORA-01306"):
        miner.rows("SELECT scn FROM v$logmnr_contents")


def test_an_unknown_login_is_ora_01017(config, schema):
    # A wrong password for a real user would count towards locking it.
    nobody = config.source.model_copy(update={"user": f"{schema.prefix}NOBODY"})

    with pytest.raises(oracledb.Error, match="ORA-01017"):
        connect(nobody, nobody.dsn)


def test_an_absent_table_is_ora_00942(schema, miner):
    assert miner.error_of(f"SELECT 1 FROM {schema.owner}.{schema.prefix}ABSENT") == "ORA-00942"


def test_a_missing_right_is_ora_01031_or_41900(config, schema, table):
    with closing(Client(config.source, os.environ.get("REDOLINE_TEST_DSN", config.source.dsn))) as reader:
        is_owner = reader.value("SELECT SYS_CONTEXT('USERENV', 'SESSION_USER') FROM dual") == schema.owner
        if is_owner or reader.rows("SELECT 1 FROM session_privs WHERE privilege = 'DELETE ANY TABLE'"):
            pytest.skip("needs a config whose user may not change the writer's tables")

        assert reader.error_of(f"DELETE FROM {schema.owner}.{table}") in ("ORA-01031", "ORA-41900")


def test_a_killed_session_gives_an_error_that_is_retried(schema):
    victim = schema.another_session()
    with needing("SELECT on V$SESSION, and ALTER SYSTEM, for the writer"):
        ((sid, serial),) = victim.rows("SELECT sid, serial# FROM v$session WHERE sid = SYS_CONTEXT('USERENV', 'SID')")
        schema.run(f"ALTER SYSTEM KILL SESSION '{sid},{serial}' IMMEDIATE")

    assert victim.error_of("SELECT 1 FROM dual") in ("DPY-4011", "DPI-1080", "ORA-00028", "ORA-03113")
