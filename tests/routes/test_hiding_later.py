"""What the config comes to hide, and what `erase` removes, leaves all that Redoline keeps."""

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.tables import Tables
from redoline.discovery.manifest import discover
from redoline.operations.erase import erase
from redoline.operations.loading.planning import plan_load
from redoline.state.holds import AT_ONCE, set_holds
from tests.ddl.checks import rarer
from tests.routes.support import archive, faults_in, kills, rebuild_all
from tests.support.traces import files_with, tables_with

PEOPLE = "CREATE TABLE people (id NUMBER(9) PRIMARY KEY, kind VARCHAR2(9), ssn VARCHAR2(40), age NUMBER)"
MARK = "mArked"
HISTORY, SOFT = {"engine": "append", "before_images": True}, {"deletes": "soft"}
SETTING_ASIDE = {"age": {"type": "Int8", "on_unfit": "set_aside"}}
HIDINGS = {
    "hash": {"columns": {"ssn": {"mask": "hash"}}},
    "renamed hash": {"columns": {"ssn": {"mask": "hash", "name": "digest"}}},
    "blank": {"columns": {"ssn": {"mask": "blank"}}},
    "exclusion": {"exclude_columns": ["ssn"]},
    "inclusion": {"include_columns": ["id", "kind", "age"]},
    "filter": {"filter": "kind <> 'secret'"},
}


def person(id, kind="secret", ssn=MARK, age=1):
    return f"INSERT INTO people VALUES ({id}, '{kind}', '{ssn}', {age})"


def configure(replica, targets, columns=None, **options):
    tables = [
        {"source": "APP.PEOPLE", "target": name, **own, **options, "columns": own.get("columns", {}) | (columns or {})}
        for name, own in targets.items()
    ]
    replica.configure(tables=tables, hash_secret="s" * 16, upload={"inserts_per_second": 100_000})


def sync(replica):
    replica.sync()
    replica.poll()
    if replica.pipeline.archive:
        archive(replica)


def reload(replica):
    for route in discover(replica.pipeline).routes:
        plan_load(replica.pipeline, route, afresh=True)
    replica.poll(afresh=True)
    sync(replica)


def start(replica, targets, **options):
    """Rows 1 and 3 are deleted, and row 4 does not fit Int8."""
    replica.commit(PEOPLE, person(1), person(2), person(3, "plain", "none"), person(4, age=999))
    configure(replica, targets, **options)
    sync(replica)
    replica.commit("UPDATE people SET age = 2 WHERE id = 2", "DELETE FROM people WHERE id IN (1, 3)")
    sync(replica)


def leave_a_clone(replica, target):
    (plan,) = replica.pipeline.state.plans([replica.route(target)]).values()
    Tables(replica.client, replica.pipeline.owner).clone(plan.target, plan.load_id)


def traces(replica):
    return tables_with(replica, MARK) + sorted({it.split("/")[0] for it in files_with(replica.directory, MARK)})


def erase_from(replica, target):
    erase(replica.pipeline, replica.sinks, replica.route(target))


@pytest.mark.parametrize("hiding", ["renamed hash", "exclusion", "filter", *map(rarer, ["hash", "blank", "inclusion"])])
def test_a_reload_hides_the_past_too_and_keeps_the_rest_of_it(replica, hiding):
    targets = {"history": HISTORY, "soft": SOFT, "aside": {"columns": SETTING_ASIDE}}
    targets["polled"] = HISTORY | {"mode": "poll"}
    replica.configure(archive={"path": "archive"})
    start(replica, targets)
    leave_a_clone(replica, "soft")
    assert traces(replica) == ["_redoline_check", "aside", "aside_exceptions", "history", "polled", "soft", "archive"]

    configure(replica, targets, **HIDINGS[hiding])
    reload(replica)

    assert traces(replica) == []
    deleted = [(3, 1)] if hiding == "filter" else [(1, 1), (3, 1)]
    for rows in ("soft FINAL WHERE _deleted", *(f"{it} WHERE _operation = 'delete'" for it in ("history", "polled"))):
        assert replica.query(f"SELECT id, age FROM {{db}}.{rows}") == deleted
    assert replica.query("SELECT key FROM {db}.aside_exceptions") == ([] if hiding == "filter" else [("4",)])
    assert len(rebuild_all(replica)) == 3


def test_the_past_gets_the_hashes_that_a_load_gives_and_gets_them_once(replica):
    columns = "id NUMBER(9) PRIMARY KEY, n NUMBER, d NUMBER(9,2), t TIMESTAMP(3), f BINARY_FLOAT, r RAW(4), h CHAR(32)"
    replica.commit(
        f"CREATE TABLE people ({columns})",
        "INSERT INTO people VALUES (1, 0.1234567890123456789012345, 1.5, TIMESTAMP '2026-01-02 03:04:05.6', 0.1, "
        f"HEXTORAW('FF00'), '{'a' * 32}')",
        "INSERT INTO people (id) VALUES (2)",
    )
    configure(replica, {"history": HISTORY})
    sync(replica)
    replica.commit("UPDATE people SET d = d")
    sync(replica)

    configure(replica, {"history": HISTORY}, {it: {"mask": "hash"} for it in ("id", *"ndtfrh")})
    for _ in range(2):
        reload(replica)
        before = ", ".join(f"_before_{it}" for it in ("id", *"ndtfrh"))
        assert replica.query("SELECT DISTINCT id, n, d, t, f, r, h FROM {db}.history") == replica.rows("history")
        assert replica.query(f"SELECT {before} FROM {{db}}.history WHERE _operation = 'update'") == replica.rows(
            "history"
        )
        assert tables_with(replica, "0.123456789") == []


@pytest.mark.parametrize("hiding", ["hash", "blank", "exclusion", "inclusion"])
@pytest.mark.parametrize("ddl", [["DROP COLUMN ssn"], ["DROP COLUMN ssn", "ADD ssn VARCHAR2(9)"]], ids=len)
def test_a_column_that_only_the_history_still_has_is_hidden_too(replica, hiding, ddl):
    start(replica, {"history": HISTORY})
    replica.commit(*(f"ALTER TABLE people {it}" for it in ddl))
    sync(replica)
    assert traces(replica) == ["history"]

    configure(replica, {"history": HISTORY}, **HIDINGS[hiding])
    reload(replica)

    assert traces(replica) == []


def test_a_patterns_list_of_columns_leaves_out_a_dropped_one(replica):
    start(replica, {"history": HISTORY})
    replica.commit("ALTER TABLE people DROP COLUMN ssn")
    sync(replica)
    replica.configure(tables=[*replica.config["tables"], {"source": "APP.PEO%", **HIDINGS["inclusion"]}])
    reload(replica)

    assert traces(replica) == []


@pytest.mark.parametrize("mode", ["cdc", "poll"])
def test_a_column_is_hidden_under_the_name_that_it_used_to_have(replica, mode):
    targets = {"history": HISTORY | {"mode": mode}}
    start(replica, targets, columns={"ssn": {"name": "tax_number"}})
    configure(replica, targets, exclude_columns=["ssn"])
    reload(replica)

    assert traces(replica) == []


@pytest.mark.parametrize("before_images", [True, False])
def test_in_the_history_a_row_enters_and_leaves_a_later_filter(replica, before_images):
    targets = {"history": {"engine": "append", "before_images": before_images}}
    replica.commit(PEOPLE, person(1))
    configure(replica, targets)
    sync(replica)
    for change in ("kind = 'plain', ssn = 'none'", "age = 2", f"kind = 'secret', ssn = '{MARK}'"):
        replica.commit(f"UPDATE people SET {change}")
    sync(replica)

    configure(replica, targets, **HIDINGS["filter"])
    reload(replica)

    assert traces(replica) == []
    changes = sorted(replica.query("SELECT _commit_scn, toString(_operation), id FROM {db}.history"))
    assert [it[1:] for it in changes] == [("insert" if before_images else "update", 1), ("update", 1), ("delete", 1)]
    ends = replica.query("SELECT age, _valid_to_scn FROM {db}.history_versions")
    assert ends == [(1, changes[1][0]), (2, changes[2][0])]


def test_a_new_filter_that_the_history_cannot_be_tested_by_costs_no_history(replica):
    hidden = {"exclude_columns": ["kind"]}
    start(replica, {"soft": SOFT}, filter="kind <> 'draft'", **hidden)
    reload(replica)
    configure(replica, {"soft": SOFT}, filter="kind <> 'secret'", **hidden)
    reload(replica)

    assert "does not hold KIND" in replica.status("soft").problem
    assert replica.query("SELECT id FROM {db}.soft FINAL WHERE _deleted") == [(1,), (3,)]
    replica.client.execute(f"DROP TABLE {replica.database}.soft")
    reload(replica)
    assert (replica.status("soft").state, traces(replica)) == ("live", [])


def test_a_reload_that_is_killed_anywhere_still_hides_the_past(replica):
    targets = {"history": HISTORY | {"columns": SETTING_ASIDE}}
    replica.configure(archive={"path": "archive"})
    start(replica, targets)
    configure(replica, targets, **HIDINGS["hash"])
    faults = faults_in(replica)
    plan_load(replica.pipeline, discover(replica.pipeline).routes[0], afresh=True)
    fuse = 1
    while kills(faults, fuse, lambda: sync(replica)):
        fuse *= 2

    assert traces(replica) == []
    assert replica.query("SELECT id FROM {db}.history WHERE _operation = 'delete'") == [(1,), (3,)]


def test_a_rebuild_hides_the_past_too_and_leaves_an_archive_to_rebuild_from(replica):
    targets = {"history": HISTORY, "soft": SOFT}
    replica.configure(archive={"path": "archive"})
    start(replica, targets)
    configure(replica, targets, **HIDINGS["exclusion"])

    for _ in range(2):
        rebuild_all(replica)
        assert traces(replica) == []
        assert [it[0] for it in replica.rows("history")] == [2, 4]
        assert replica.query("SELECT id FROM {db}.soft FINAL WHERE _deleted") == [(1,), (3,)]


def test_a_reload_that_hides_no_more_keeps_the_archive_and_the_exceptions(replica):
    targets = {"aside": {"columns": SETTING_ASIDE | {"kind": {"mask": "hash"}}}}
    replica.configure(archive={"path": "archive"})
    start(replica, targets)
    replica.commit("DELETE FROM people")
    configure(replica, targets, order_by=["kind"])
    reload(replica)

    assert traces(replica) == ["aside_exceptions", "archive"]


def test_erase_leaves_a_deleted_row_nowhere(replica):
    aside = {"columns": SETTING_ASIDE}
    targets = {"plain": aside, "soft": SOFT, "merged": {"engine": "merge"}, "whole": aside | {"mode": "poll"}}
    targets["polled"] = SOFT | {"mode": "poll", "cursor": "id", "compare": False}
    replica.configure(archive={"path": "archive"})
    replica.commit(PEOPLE, *(person(id) for id in (1, 2, 3)), person(4, age=999), person(5, "plain", "none", 999))
    configure(replica, targets)
    sync(replica)
    replica.client.execute(f"SYSTEM STOP MERGES {replica.database}.plain")
    replica.commit("DELETE FROM people WHERE id = 2", "COMMIT", person(2, "plain", "none"))
    sync(replica)
    leave_a_clone(replica, "merged")
    replica.commit("DELETE FROM people WHERE id IN (1, 3, 4)")
    replica.client.execute(f"DELETE FROM {replica.database}.soft WHERE id = 3")
    replica.client.execute(f"SYSTEM START MERGES {replica.database}.plain")

    for name in targets:
        erase_from(replica, name)

    assert traces(replica) == []
    for name in ("plain", "whole"):
        assert replica.query(f"SELECT key FROM {{db}}.{name}_exceptions") == [("5",)]
    replica.commit(person(6, "plain", "none"))
    sync(replica)
    rebuild_all(replica)
    replica.assert_equal("people", "soft")


def test_erase_fails_where_deleted_rows_would_stay(replica):
    targets = {"held": {}, "once": {"mode": "snapshot"}, "history": HISTORY | {"mode": "poll"}}
    start(replica, targets | {"ignoring": {"on_ddl": "ignore"}})
    set_holds(replica.pipeline.state, replica.pipeline.locks, [replica.route("held")], AT_ONCE)
    replica.commit("TRUNCATE TABLE people")
    sync(replica)

    for name, why in {"held": "paused", "once": "snapshot", "history": "cannot erase", "ignoring": "ignored"}.items():
        with pytest.raises(TableError, match=why):
            erase_from(replica, name)


def test_the_archive_loses_a_virtual_column_that_an_earlier_release_copied_in_clear(replica, monkeypatch):
    replica.commit(PEOPLE, person(1), "ALTER TABLE people ADD (part AS (SUBSTR(ssn, 1, 20)))")
    replica.configure(archive={"path": "archive"})
    configure(replica, {"people": {}}, **HIDINGS["blank"])
    with monkeypatch.context() as earlier:
        earlier.setattr("redoline.sources.oracle.catalog._virtual_inputs", lambda *_: {})
        sync(replica)
    assert "archive" in traces(replica)

    sync(replica)

    assert traces(replica) == []


def test_erase_does_not_pass_over_the_copy_under_a_former_name(replica):
    replica.commit(PEOPLE, person(1))
    replica.configure(archive={"path": "archive"})
    sync(replica)
    replica.commit("ALTER TABLE people RENAME TO staff")
    sync(replica)
    sync(replica)
    replica.commit("DELETE FROM staff")

    with pytest.raises(TableError, match="former name") as raised:
        erase(replica.pipeline, replica.sinks, replica.route("staff"))
    replica.client.execute(raised.value.remedy.partition(": ")[2])
    erase(replica.pipeline, replica.sinks, replica.route("staff"))

    sync(replica)
    assert traces(replica) == []
    assert replica.status("people").problem is None
