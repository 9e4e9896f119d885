"""What only some engines promise."""

import re
from pathlib import Path

import pytest
import yaml

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.operations.erase import erase
from redoline.operations.preflight import check_everything
from tests.engines.copies import ITEMS, insert


def erase_from(copies, target):
    route = copies.replica.route(target)
    erase(copies.replica.pipeline, copies.replica.sinks, route)


def softly_deleted(copies):
    return copies.query("SELECT id, note FROM {db}.soft FINAL WHERE _deleted ORDER BY id")


def test_soft_deletes_keep_the_last_values_across_a_reload(copies):
    copies.start(["soft"], order_by=["grp"])
    copies.commit(
        "UPDATE items SET note = 'last', grp = 'c' WHERE id = 1",
        "DELETE FROM items WHERE id IN (1, 2)",
        "UPDATE items SET grp = 'moved', id = 30 WHERE id = 3",
    )
    copies.sync()
    assert softly_deleted(copies) == [(1, "last"), (2, "new")]

    copies.commit("DELETE FROM items WHERE id = 4", insert(2, "NULL", note="'back'"))
    copies.configure(["soft"], partition_by="id % 2")
    copies.reload()

    copies.assert_exact()
    assert softly_deleted(copies) == [(1, "last"), (4, "new")]


def test_a_dropped_columns_values_stay_with_the_history(copies):
    copies.start(["soft", "append"])
    copies.commit("DELETE FROM items WHERE id = 1")
    copies.sync()
    copies.commit("ALTER TABLE items DROP COLUMN note", "ALTER TABLE items MODIFY amount NUMBER(12,2)")
    copies.reload()

    copies.assert_exact()
    assert softly_deleted(copies) == [(1, "new")]
    assert copies.query("SELECT id, amount, note FROM {db}.append WHERE _operation = 'delete'") == [(1, 1, "new")]


def test_erasing_removes_deleted_rows_and_revives_none_while_writes_go_on(copies):
    targets = ["replacing", "soft", "merge"]
    copies.start(targets, partition_by="ifNull(grp, '')")
    copies.commit(
        "UPDATE items SET grp = 'c' WHERE id IN (1, 5)",
        "COMMIT",
        "DELETE FROM items WHERE id IN (1, 2, 3, 4)",
        "COMMIT",
        insert(4),
    )
    copies.sync()

    def write_meanwhile(sql, run):
        run()
        if sql.startswith("ALTER"):
            copies.replica.clickhouse.around_query = None
            if not copies.replica.app.execute("SELECT 1 FROM items WHERE id = 3"):
                copies.commit(insert(3, note="'back'"))
            copies.commit("UPDATE items SET amount = amount + 1")
            copies.sync()
            copies.assert_exact()

    for name in targets:
        copies.replica.clickhouse.around_query = write_meanwhile
        erase_from(copies, name)
        assert copies.replica.clickhouse.around_query is None
        stored = f"SELECT DISTINCT id FROM {{db}}.{name} ORDER BY id"
        assert copies.query(f"{stored} SETTINGS apply_deleted_mask = 0, apply_patch_parts = 0") == [
            (id,) for id in (3, 4, 5, 6)
        ], name

    copies.assert_exact()
    copies.assert_tidy()


def test_a_table_that_erasing_has_emptied_stays_live(copies):
    copies.start(["replacing", "collapsing"])
    copies.commit("DELETE FROM items")
    copies.sync()
    erase_from(copies, "replacing")
    copies.sync()

    assert copies.query("SELECT count() FROM {db}.replacing") == [(0,)]
    copies.assert_counts_agree(0)
    with pytest.raises(TableError, match="cannot erase"):
        erase_from(copies, "collapsing")


def test_no_reload_can_begin_while_rows_are_being_erased(copies):
    """Its loaded rows would pass for old versions of the deleted ones."""
    copies.start(["replacing"])
    could_plan = []

    def try_to_plan(sql, run):
        if sql.startswith("ALTER"):
            with copies.replica.pipeline.locks.attempt(f"plan-{copies.routes[0].id}") as is_free:
                could_plan.append(is_free)
        run()

    copies.replica.clickhouse.around_query = try_to_plan
    erase_from(copies, "replacing")

    assert set(could_plan) == {False}


def test_append_keeps_every_change_with_who_made_it_and_what_was_before(copies):
    copies.start(["append", "audited"])
    app = copies.replica.app
    ((rowid,),) = app.execute("SELECT ROWIDTOCHAR(ROWID) FROM items WHERE id = 1")
    app.commit()
    app.execute("BEGIN DBMS_SESSION.SET_IDENTIFIER('alice'); END;")
    app.execute("SET TRANSACTION NAME 'refund'")
    for statement in ("UPDATE items SET note = 'paid' WHERE id = 1", "SAVEPOINT s", insert(8), "ROLLBACK TO s"):
        app.execute(statement)
    ((xid,),) = app.execute("SELECT xidusn || '.' || xidslot || '.' || xidsqn FROM v$transaction")
    copies.commit("DELETE FROM items WHERE id = 1", insert(7))
    copies.sync()

    changes = "FROM {db}.audited WHERE _operation != 'load'"
    assert copies.query(f"SELECT _position, _operation, id, note, _before_id, _before_note {changes} ORDER BY 1") == [
        (1, "update", 1, "paid", 1, "new"),
        (2, "delete", 1, "paid", 1, "paid"),
        (3, "insert", 7, "new", None, None),
    ]
    assert copies.query(
        "SELECT DISTINCT _transaction, _user, _client, _transaction_name, _thread, _session > 0, "
        "_redo_address LIKE '0x%', _scn BETWEEN 1 AND _commit_scn, "
        f"abs(now() - toDateTime(_commit_time)) < 1800 {changes}"
    ) == [(xid, "APP", "alice", "refund", 1, 1, 1, 1, 1)]
    assert copies.query("SELECT _rowid, _user FROM {db}.append WHERE _operation = 'update'") == [(rowid, "APP")]


def test_the_versions_view_gives_the_table_as_of_any_commit_across_reloads(copies):
    copies.start(["append"])
    app, states = copies.replica.app, {}

    def commit(*statements):
        copies.commit(*statements)
        ((scn,),) = app.execute("SELECT current_scn FROM v$database")
        states[scn] = sorted(app.execute("SELECT id, note FROM items"))

    commit("UPDATE items SET note = 'paid' WHERE id < 3")
    commit("UPDATE items SET id = id + 1", "DELETE FROM items WHERE id = 4")
    copies.sync()
    for order_by, changed in (("note", 5), ("grp", 6)):
        commit(insert(changed * 10))
        commit(f"UPDATE items SET note = '{order_by}' WHERE id = {changed}")
        copies.configure(["append"], order_by=[order_by])
        copies.reload()
        commit(f"DELETE FROM items WHERE id = {changed}")
    copies.sync()

    copies.assert_exact()
    for scn, rows in states.items():
        valid = f"_valid_from_scn <= {scn} AND ifNull(_valid_to_scn > {scn}, 1)"
        assert copies.query(f"SELECT id, note FROM {{db}}.append_versions WHERE {valid} ORDER BY id") == rows
    assert copies.query("SELECT count() FROM {db}.append WHERE _operation != 'load'") == [(2 + 7 + 2 * 3,)]
    assert copies.query("SELECT count() FROM {db}.append_versions WHERE _valid_to < _valid_from") == [(0,)]


def test_a_key_that_another_row_only_borrows_during_a_load_keeps_its_row(copies):
    copies.commit(ITEMS.replace("PRIMARY KEY", "PRIMARY KEY DEFERRABLE INITIALLY DEFERRED"), insert(1), insert(2))
    copies.configure(ENGINES)
    copies.replica.load()
    copies.commit("UPDATE items SET id = 2, note = 'x' WHERE id = 1", "UPDATE items SET id = 3 WHERE note = 'x'")
    copies.sync()

    copies.assert_exact()


def test_coalescing_writes_only_the_columns_that_changed(copies):
    copies.start(["coalescing"])
    copies.execute("SYSTEM STOP MERGES {db}.coalescing")
    copies.commit("UPDATE items SET amount = 9 WHERE id = 1", "UPDATE items SET note = NULL WHERE id = 3")
    copies.sync()

    assert copies.query(
        "SELECT id, grp, _null_grp, amount, note, _null_note FROM {db}.coalescing "
        "WHERE _part = (SELECT max(_part) FROM {db}.coalescing) ORDER BY id"
    ) == [(1, None, None, 9, None, None), (3, None, None, None, None, 1)]


def test_collapsing_finds_a_key_whose_signs_do_not_add_up(copies):
    copies.start(["collapsing"])
    copies.execute("SYSTEM STOP MERGES {db}.collapsing")
    copies.execute("INSERT INTO {db}.collapsing (id, _sign) VALUES (99, -1)")

    counts = copies.counts()["collapsing"]
    assert counts.problem is None
    assert "add up to neither 0 nor 1" in counts.faults["sign_sums"]


def test_a_flush_reads_only_the_rows_and_groups_that_it_touches(copies, monkeypatch):
    copies.start(["summing", "aggregating", "merge", "collapsing"], order_by=["grp"])
    for route in copies.routes:
        tables = f"SELECT name FROM system.tables WHERE database = '{{db}}' AND name LIKE '%{route.id}%'"
        for (table,) in [(route.name,), *copies.query(tables)]:
            own = {"summing": "_rows", "aggregating": "_rows", "collapsing": "_sign"}.get(table, "amount")
            key, value = ("", "") if own == "_rows" else (", id", ", number + 100")
            rows = f"SELECT concat('z', number), 1{value} FROM numbers(200000)"
            copies.execute(f"INSERT INTO {{db}}.{table} (grp, {own}{key}) {rows}")
    execute = Client.execute

    def with_a_limit(client, sql, settings=None, **options):
        execute(client, sql, {**(settings or {}), "max_rows_to_read": 50_000}, **options)

    monkeypatch.setattr(Client, "execute", with_a_limit)
    copies.commit("DELETE FROM items WHERE id IN (1, 2)", "UPDATE items SET grp = 'c' WHERE id = 3")
    copies.sync()

    assert set(copies.states().values()) == {"live"}
    assert copies.query("SELECT min_amount FROM {db}.aggregating_current WHERE grp = 'b'") == [(4,)]


def test_summing_refuses_floats_and_names_the_engine_that_takes_them(copies):
    copies.commit(ITEMS.replace("NUMBER(9,2)", "BINARY_DOUBLE"), insert(1, amount="'NaN'"), insert(2, amount="'1e20'"))
    copies.commit(insert(3, amount="'0.1'"))
    copies.configure(["summing"])
    with pytest.raises(TableError, match="engine: aggregating"):
        copies.sync()

    copies.configure(["aggregating"])
    copies.sync()
    copies.assert_exact()
    copies.commit("DELETE FROM items WHERE id < 3")
    copies.sync()
    copies.assert_exact()


def test_what_one_engine_needs_of_clickhouse_is_asked_for_its_tables_only(copies, monkeypatch):
    # The shared ClickHouse has every right and every engine, so its answers are stood in for.
    first_release = ("SELECT", "INSERT", "ALTER DELETE", "CREATE", "DROP")
    monkeypatch.setattr(Client, "is_granted", lambda _, it: it.startswith(first_release) and "mutations" not in it)
    monkeypatch.setattr(Client, "release", (25, 6))
    copies.commit(ITEMS)
    copies.configure(["replacing", "merge", "append", "coalescing"])
    scope = f"`{copies.replica.database}`.*"

    assert [it.fix for it in check_everything(copies.replica.pipeline)[1]] == [
        f"GRANT ALTER UPDATE ON {scope}, SELECT ON system.mutations TO `default`;",
        f"GRANT ALTER ADD COLUMN ON {scope} TO `default`;",
        "Upgrade ClickHouse to 25.8, or choose another `engine`.",
    ]


def test_the_manuals_config_and_queries_work(copies):
    manual = (Path(__file__).parents[2] / "docs/engines.md").read_text()
    copies.commit(ITEMS, insert(1), insert(2), insert(3, "'b'"))
    copies.replica.configure(**yaml.safe_load(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0]))
    copies.sync()
    copies.commit("UPDATE items SET amount = 5 WHERE id = 1", "DELETE FROM items WHERE id = 3")
    copies.sync()

    copies.driver.database = copies.replica.database
    queries = "".join(re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)).split(";")[:-1]
    rows, total = [(1, 5), (2, 2)], [("a", 7)]
    assert [sorted(it[-3:] for it in copies.query(sql)) for sql in queries] == [
        *(rows, [(3, 3)], total, [(1, 1, 5)], rows),
        *(total, rows, total, [("a", 2, 5)]),
    ]
