import pytest

from redoline.core.errors import RedolineError
from redoline.discovery.manifest import discover
from redoline.operations.preflight import check_everything
from tests.support.sqlplus import run_script

TABLE = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, note VARCHAR2(9))"
LONG = "a_name_of_thirty_one_characters"


def findings(replica):
    return check_everything(replica.pipeline)[1]


@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        ([TABLE, "REVOKE LOGMINING FROM cdc"], "may not use LogMiner"),
        ([TABLE, "REVOKE EXECUTE_CATALOG_ROLE FROM cdc"], "may not call DBMS_LOGMNR"),
        ([TABLE, "REVOKE SELECT_CATALOG_ROLE FROM cdc"], "may not read V$DATABASE"),
        ([TABLE, "REVOKE FLASHBACK ANY TABLE FROM cdc"], "may not read APP.T"),
        ([TABLE, "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS"], "does not log its key"),
        (
            [
                "CREATE TYPE tags AS VARRAY(3) OF DATE",
                TABLE.replace("VARCHAR2(9)", "tags"),
                "REVOKE SELECT_CATALOG_ROLE FROM cdc",
            ],
            "may not see the type of column NOTE",
        ),
        ([TABLE + " NOLOGGING"], "is NOLOGGING"),
        ([TABLE.replace("note", LONG)], "more than 30 characters"),
        ([TABLE.replace(" t ", f" {LONG} ")], "more than 30 characters"),
        ([TABLE + " NOLOGGING", "ALTER DATABASE SET STANDBY NOLOGGING FOR LOAD PERFORMANCE"], "is NOLOGGING"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_the_sql_of_a_finding_fixes_it(replica, statements, problem):
    replica.commit(*statements)
    found = findings(replica)
    assert any(problem in finding.problem for finding in found)

    run_script(replica.app, "\n".join(finding.fix for finding in found if ";" in finding.fix))

    assert findings(replica) == []


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("CREATE TABLE t (id NUMBER(9) UNIQUE, note CLOB)", "it has no key"),
        (TABLE.replace("VARCHAR2(9)", "BFILE"), "column NOTE is a BFILE"),
        (TABLE.replace("PRIMARY", "GENERATED ALWAYS AS IDENTITY PRIMARY"), "is an identity column"),
        (TABLE + " ORGANIZATION INDEX", "is index-organized"),
        (TABLE.replace("note", '"id"'), "two columns named id"),
        (TABLE.replace("note", '"_version"'), "two columns named _version"),
    ],
)
def test_a_table_that_cannot_be_copied_is_refused_by_check_and_by_the_load(replica, statement, problem):
    replica.commit(statement)

    assert [finding.blocks for finding in findings(replica) if problem in finding.problem] == [True]
    with pytest.raises(RedolineError, match=problem):
        replica.load()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"order_by": ["nope"]}, "no column nope that `order_by` can name"),
        ({"key": ["note"]}, "does not hold `key` unique"),
        ({"partition_by": "id) ORDER BY (id"}, "not one expression"),
        ({"partition_by": "id -- x"}, "not one expression"),
    ],
)
def test_settings_that_do_not_fit_the_table_are_found(replica, settings, problem):
    replica.commit(TABLE)
    replica.configure(tables=[{"source": "APP.T", **settings}])

    assert problem in findings(replica)[0].problem


@pytest.fixture
def schema(replica):
    replica.commit(*(TABLE.replace(" t ", f" {name} ") for name in ("orders", '"Orders"', "tmp_1", "tmpx", "mlog$_t")))
    replica.commit("CREATE GLOBAL TEMPORARY TABLE scratch (id NUMBER)", TABLE, "DROP TABLE t")
    return replica


@pytest.mark.parametrize(
    ("config", "targets"),
    [
        ({"tables": ["app.%"]}, ["orders", "Orders", "tmpx", "tmp_1"]),
        ({"tables": ["APP.%"], "exclude": ["APP.TMP_%", 'APP."Orders"']}, ["orders", "tmpx"]),
        ({"tables": ["APP.%", "APP.TMP_1"], "exclude": ["APP.%"]}, ["tmp_1"]),
        ({"tables": ["app.orders"]}, ["orders"]),
        ({"tables": [{"source": "APP.T%", "target": "{schema}_{table}"}, "APP.TMPX"]}, ["tmpx", "app_tmp_1"]),
    ],
)
def test_patterns_find_the_users_tables_and_not_oracles(schema, config, targets):
    schema.configure(**config)

    assert [route.name for route in discover(schema.pipeline).routes] == targets


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (["APP.NOPE"], "Oracle has no table APP.NOPE"),
        (["NOPE.%"], "Oracle has no schema"),
        ([{"source": "APP.TMPX", "target": "{tabel}"}], "is not a `target`"),
    ],
)
def test_a_config_that_leaves_nothing_to_copy_is_refused(schema, tables, message):
    schema.configure(tables=tables)

    with pytest.raises(RedolineError, match=message):
        discover(schema.pipeline)
