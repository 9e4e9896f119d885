"""What patterns hide from the entries that outrank them, and the other ways by which a hidden value could get out."""

import json
import logging
import re

import pytest

from redoline.core.errors import TableError
from redoline.operations.health.records import Alert
from redoline.operations.health.webhook import announce
from redoline_sandbox.oracle.errors import OracleError
from tests.health.support import webhook  # noqa: F401
from tests.values.support import assert_copies, copy, problem_of
from tests.values.test_masks import SECRET, cmac

PEOPLE = "CREATE TABLE t (id NUMBER(9) PRIMARY KEY, ssn VARCHAR2(9), pay VARCHAR2(9), pin VARCHAR2(9))"
PATTERN = {"source": "app.%", "columns": {"SSN": {"mask": "hash"}, "pay": {"mask": "blank"}}, "exclude_columns": "Pin"}
EXACT = {"source": "APP.T", "order_by": "id"}


def person(id):
    return f"INSERT INTO t (id, ssn, pay, pin) VALUES ({id}, 'ssn', 'pay', 'pin')"


@pytest.fixture
def people(replica):
    replica.configure(hash_secret=SECRET)
    replica.commit(PEOPLE, person(1))
    return replica


def test_what_a_pattern_hides_is_hidden_in_every_target_of_the_table(people):
    polled = [
        {"source": "APP.T", "target": "polled", "mode": "poll"},
        {"source": "APP.Q", "mode": "snapshot", "query": 'SELECT id, ssn AS "Ssn", pay, pin FROM app.t'},
    ]
    renaming = {"source": "APP.T", "target": "other", "columns": {"ssn": {"name": "code", "type": "String"}}}
    people.configure(tables=[PATTERN, EXACT, renaming, *polled])
    people.sync()
    people.poll()
    people.commit(person(2))

    assert_copies(people, expected=[(id, cmac("ssn"), None) for id in (1, 2)])
    assert people.rows("polled") == people.rows("q") == [(1, cmac("ssn"), None)]


def test_patterns_hide_for_each_other_and_the_strictest_wins(people):
    listing = {"source": "APP.T%", "target": "listed", "include_columns": ["id", "ssn", "pay"]}
    blanking = {"source": "%.T", "columns": {"ssn": {"mask": "blank"}}}
    people.configure(tables=[listing, blanking, {"source": "APP.%T", "columns": {"ssn": {"mask": "hash"}}}, EXACT])

    assert_copies(people, expected=[(1, None, "pay")])


def test_only_mask_none_lifts_what_a_pattern_hides(people):
    lifted = {"ssn": {"mask": "none"}, "pin": {"mask": "None"}}
    people.configure(tables=[PATTERN, EXACT | {"columns": lifted, "include_columns": ["id", "ssn", "pay", "pin"]}])

    assert_copies(people, expected=[(1, "ssn", None, "pin")])


def test_a_patterns_mask_awaits_a_column_that_the_table_lacks(replica):
    replica.commit("CREATE TABLE t (id NUMBER(9) PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    replica.configure(hash_secret=SECRET, tables=[PATTERN, EXACT])
    replica.sync()

    replica.commit("ALTER TABLE t ADD (ssn VARCHAR2(9), pin VARCHAR2(9))", "UPDATE t SET ssn = 'ssn', pin = 'pin'")
    replica.commit("ALTER TABLE t RENAME COLUMN ssn TO code", "INSERT INTO t VALUES (2, 'ssn', 'pin')")

    assert_copies(replica, expected=[(id, cmac("ssn")) for id in (1, 2)])


def test_a_table_that_is_renamed_out_of_a_pattern_keeps_what_that_hid(people):
    people.configure(tables=["APP.%", PATTERN | {"source": "APP.T%"}, EXACT])
    people.sync()

    people.commit(person(2), "RENAME t TO staff")
    people.sync()
    people.reload("staff")

    assert people.rows("staff") == [(id, cmac("ssn"), None) for id in (1, 2)]


def test_only_a_table_that_was_loaded_in_clear_pauses_when_a_pattern_comes_to_hide(people):
    repeating = PATTERN | {"source": "APP.T", "target": "repeats"}
    lifting = {"source": "APP.T", "target": "lifts"}
    people.commit("CREATE TABLE plain (id NUMBER(9) PRIMARY KEY)")
    people.configure(tables=[EXACT, repeating, lifting, "APP.PLAIN"])
    people.sync()

    lifting |= {"columns": {it: {"mask": "none"} for it in ("ssn", "pay", "pin")}}
    people.configure(tables=[PATTERN, EXACT, repeating, lifting, "APP.PLAIN"])
    people.commit(person(2))

    assert "a pattern in the config hides SSN, PAY, PIN" in problem_of(people)
    assert [people.status(it).state for it in ("repeats", "lifts", "plain")] == ["live"] * 3
    assert [len(people.rows(it)) for it in ("t", "repeats", "lifts")] == [1, 2, 2]
    people.reload(f"{people.database}.t")
    assert people.rows("t") == people.rows("repeats")


def test_a_virtual_column_shows_nothing_of_a_hidden_one(people):
    people.commit("ALTER TABLE t ADD (open AS (LENGTH(pay)))")
    copy(people, columns=PATTERN["columns"] | {"open": {"mask": "blank"}}, exclude_columns="pin")

    people.commit("ALTER TABLE t ADD (a AS (UPPER(ssn)), b AS (\"PIN\" || 'x'), c AS (id || 'ssn'))", person(2))
    assert_copies(people, expected=[(id, cmac("ssn"), None, None, None, None, f"{id}ssn") for id in (1, 2)])

    people.configure(tables=[PATTERN, EXACT | {"columns": {"open": {"mask": "none"}, "a": {"mask": "hash"}}}])
    people.reload("t")
    assert people.rows("t")[0] == (1, cmac("ssn"), None, 3, cmac("SSN"), None, "1ssn")


def test_a_virtual_column_that_an_earlier_release_copied_in_clear_is_reloaded(people, monkeypatch):
    people.commit("ALTER TABLE t ADD (a AS (UPPER(ssn)))")
    with monkeypatch.context() as earlier:
        earlier.setattr("redoline.sources.oracle.catalog._virtual_inputs", lambda *_: {})
        copy(people, exclude_columns="ssn")
    assert people.rows("t") == [(1, "pay", "pin", "SSN")]

    assert_copies(people, expected=[(1, "pay", "pin", None)])


def test_oracles_error_does_not_quote_a_hidden_value(people, caplog):
    def refuse(user, sql):
        if 'FROM "APP"."T"' in sql:
            raise OracleError(1722, "unable to convert string value\nORA-03302: invalid string value: HIDDEN")

    caplog.set_level(logging.DEBUG, "redoline")
    people.oracle.before_statement = refuse
    with pytest.raises(TableError, match="ORA-01722") as raised:
        copy(people, exclude_columns="ssn")

    assert "HIDDEN" not in json.dumps([str(raised.value), caplog.text, people.storage])


def test_the_default_of_a_hidden_column_is_not_stored(people):
    people.configure(tables=[PATTERN])
    people.sync()
    people.commit("ALTER TABLE t DROP (ssn, pin)")
    people.commit("ALTER TABLE t ADD (ssn VARCHAR2(9) DEFAULT 'HIDDEN-1', pin VARCHAR2(9) DEFAULT 'HIDDEN-2')")

    assert_copies(people, expected=[(1, None, cmac("HIDDEN-1"))])
    assert "HIDDEN" not in json.dumps(people.storage)


def test_a_column_that_is_left_out_cannot_be_the_cursor(people):
    people.commit("ALTER TABLE t ADD born DATE DEFAULT DATE '1987-06-05'")
    people.configure(tables=[{"source": "APP.T", "mode": "poll", "cursor": "born", "exclude_columns": "born"}])

    with pytest.raises(TableError, match="highest value is stored"):
        people.poll()


@pytest.mark.parametrize(
    ("settings", "statement", "told"),
    [
        ({}, "INSERT INTO t VALUES ('ROW-1\n2', 'ROW-3', 7654321E60)", "column V"),
        ({"key": "note"}, "INSERT INTO t VALUES ('ROW-1', 'ROW-0', 1)", "does not identify its rows"),
        ({"on_ddl": "halt"}, "ALTER TABLE t ADD more CHAR(5) DEFAULT 'ROW-1'", "`on_ddl` is halt"),
        ({}, "INSERT INTO t VALUES ('ROW-1', 'ROW-3', 7654321)", "DROP CONSTRAINT"),
    ],
    ids=["unfit value", "repeated key", "DDL", "constraint"],
)
def test_the_webhook_is_told_the_trouble_and_nothing_of_a_row(replica, webhook, settings, statement, told):  # noqa: F811
    replica.commit("CREATE TABLE t (id VARCHAR2(9) PRIMARY KEY, note VARCHAR2(9), v NUMBER)")
    replica.commit("INSERT INTO t VALUES ('a', 'ROW-0', 0)")
    replica.configure(health={"webhook": webhook.url})
    copy(replica, **settings)
    replica.client.execute(f"ALTER TABLE {replica.database}.t ADD CONSTRAINT small CHECK v < 9 OR id = 'b'")
    replica.commit(statement)
    problem = problem_of(replica)

    announce(replica.pipeline, [Alert(subject="t", check="replicating", level="fail", problem=problem)])

    assert "ROW-" in problem
    assert told in webhook.messages[0]["text"]
    assert not re.search("ROW-|7654321", json.dumps(webhook.messages))


def test_a_reload_takes_what_a_pattern_has_come_to_hide_out_of_the_history(people):
    history = EXACT | {"engine": "append", "before_images": True, "order_by": []}
    people.configure(tables=[history])
    people.sync()
    people.commit("UPDATE t SET pay = 'pay2'")
    people.sync()

    people.configure(tables=[PATTERN, history])
    people.reload("t")

    rows = people.client.rows(f"SELECT * FROM {people.database}.t")
    assert len(rows) > 1
    assert not {"ssn", "pay", "pay2", "pin"} & {str(value) for row in rows for value in row}


@pytest.mark.parametrize("mask", ["blank", "none"])
def test_a_rename_unmasks_nothing_that_a_pattern_hides_in_a_polled_table(people, mask):
    polled = EXACT | {"mode": "poll"}
    people.configure(tables=[PATTERN, polled])
    people.poll()
    people.commit("ALTER TABLE t DROP COLUMN pin")
    people.poll()
    people.commit("ALTER TABLE t RENAME COLUMN pay TO wage")

    for afresh in (False, True):
        with pytest.raises(TableError, match="PAY is hidden by the config, and may have been renamed to WAGE"):
            people.poll(afresh=afresh)

    people.configure(tables=[PATTERN, polled | {"columns": {"wage": {"mask": mask}}}])
    people.poll(afresh=True)
    assert people.rows("t") == [(1, cmac("ssn"), "pay" if mask == "none" else None)]


def test_a_rename_in_lost_redo_unmasks_nothing_that_a_pattern_hides(people):
    people.configure(tables=[PATTERN, EXACT])
    people.sync()
    people.commit("ALTER TABLE t RENAME COLUMN pin TO code", "BEGIN sandbox.purge_logs; END;")

    with pytest.raises(TableError, match="PIN is hidden by the config, and may have been renamed to CODE"):
        people.reload("t")

    people.configure(tables=[PATTERN | {"exclude_columns": ["pin", "code"]}, EXACT])
    people.reload("t")
    assert people.rows("t") == [(1, cmac("ssn"), None)]
