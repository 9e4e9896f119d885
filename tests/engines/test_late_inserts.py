"""An insert whose sender got no reply lands long after the changes have been sent again."""

import threading
from contextlib import ExitStack, suppress

import pytest

from redoline.core.errors import BacklogError
from redoline.destinations.clickhouse import late_inserts
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.table_names import live_table
from redoline.discovery.manifest import discover
from redoline.operations.erase import erase
from redoline.operations.loading.planning import plan_load
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.engines.copies import ITEMS, VARIANTS, insert
from tests.support.processes import eventually
from tests.support.replica import sinks_on


@pytest.fixture
def oracle_options():
    return {"anomaly_rate": 0}


def hold_back_inserts(copies, *changes):
    """Copy these changes, and return a function that lands each of their inserts once more."""
    held = []

    def remember(sql, run):
        held.extend([run] if sql.startswith("INSERT") and "redoline_journal" not in sql else [])
        run()

    def land():
        for run in held:
            with suppress(ClickHouseFault):
                run()

    copies.commit(*changes)
    copies.replica.clickhouse.around_query = remember
    copies.sync()
    copies.replica.clickhouse.around_query = None
    assert held
    return land


def test_truncated_rows_stay_gone(copies):
    copies.start(VARIANTS)
    land = hold_back_inserts(copies, insert(7))
    copies.commit("TRUNCATE TABLE items", insert(8))
    copies.sync()
    land()

    copies.assert_exact()


def test_erased_rows_stay_gone(copies):
    copies.start(["replacing"])
    land = hold_back_inserts(copies, insert(7))
    copies.commit("DELETE FROM items WHERE id = 7")
    copies.sync()
    erase(copies.replica.pipeline, copies.replica.sinks, copies.routes[0])
    land()

    assert copies.query("SELECT count() FROM {db}.replacing WHERE id = 7") == [(0,)]


@pytest.mark.parametrize("way", ["erase", "mask"])
def test_a_row_that_was_set_aside_does_not_come_back_once_it_is_hidden(copies, way):
    narrow = {"amount": {"type": "Int8"}}
    copies.start(["replacing"], on_unfit="set_aside", columns=narrow)
    land = hold_back_inserts(copies, insert(7, amount=999, note="'secret'"))
    secrets = "SELECT count() FROM {db}.replacing_exceptions WHERE row['note'] = 'secret'"
    assert copies.query(secrets) == [(1,)]
    if way == "erase":
        copies.commit("DELETE FROM items WHERE id = 7")
        erase(copies.replica.pipeline, copies.replica.sinks, copies.routes[0])
    else:
        copies.configure(["replacing"], on_unfit="set_aside", columns=narrow | {"note": {"mask": "blank"}})
        copies.reload()
    land()

    assert copies.query(secrets) == [(0,)]


def test_a_row_whose_tombstone_was_lost_stays_gone_after_the_repair(copies):
    copies.start(["replacing"])
    land = hold_back_inserts(copies, insert(7))
    copies.commit("DELETE FROM items WHERE id = 7")
    copies.sync()
    copies.execute("ALTER TABLE {db}.replacing DELETE WHERE id = 7 SETTINGS mutations_sync = 2")
    copies.replica.repair("replacing")
    land()

    copies.assert_exact()


@pytest.mark.parametrize(
    ("target", "sender", "is_live"),
    [*((it, "died", False) for it in ENGINES), *(("replacing", it, True) for it in ("died", "gave up"))],
)
def test_an_insert_that_a_lookup_has_not_seen_in_the_table_cannot_land_afterwards(copies, target, sender, is_live):
    """A lookup writes tombstones only for the rows that it finds in the table."""
    copies.commit(ITEMS, "ALTER TABLE items ADD body CLOB", "INSERT INTO items (id, grp) VALUES (1, 'a')")
    is_rollup = "group_by" in ENGINES[VARIANTS[target]["engine"]].options
    copies.configure([target], **({} if is_rollup else {"order_by": ["grp"]}))
    if is_live:
        copies.sync()
    else:
        plan_load(copies.replica.pipeline, *discover(copies.replica.pipeline).routes)
    held = []

    def hold_up(sql, run):
        if sql.startswith("INSERT") and "grp" in sql and "SELECT" not in sql:
            held.append(run)
            raise ClickHouseFault(252, "Too many parts")
        run()

    with ExitStack() as writers:
        step = writers.enter_context(copies.writer())
        copies.commit("UPDATE items SET body = 'first' WHERE id = 1")
        step(may_hold_back=False)
        copies.commit("INSERT INTO items (id, grp) VALUES (7, 'a')", "UPDATE items SET grp = 'b' WHERE id = 1")
        copies.replica.clickhouse.around_query = hold_up
        step(may_hold_back=False)
        copies.replica.clickhouse.around_query = None
        copies.commit("DELETE FROM items WHERE id = 7", "UPDATE items SET grp = 'c' WHERE id = 1")
        if sender == "died":
            writers.close()
            step = writers.enter_context(copies.writer())
        ((scn,),) = copies.replica.app.execute("SELECT current_scn FROM v$database")
        cursors, (route,) = copies.replica.pipeline.state.cursors, copies.routes
        eventually(lambda: not step(may_hold_back=False) and cursors()[route.id].position.scn >= scn)
    assert held
    for run in held:
        with suppress(ClickHouseFault):
            run()
    copies.sync()

    assert copies.query(f"SELECT grp FROM {{db}}.{target}_current") == [("c",)]


def test_an_old_change_does_not_outrank_a_reloaded_row(copies):
    copies.start(["replacing", "soft"])
    land = hold_back_inserts(copies, "UPDATE items SET note = 'old' WHERE id = 1")
    copies.commit("UPDATE items SET note = 'newer' WHERE id = 1")
    copies.sync()
    copies.reload()
    land()

    copies.assert_exact()


def test_an_old_change_does_not_lose_an_added_column(copies):
    copies.start(["replacing"])
    land = hold_back_inserts(copies, insert(7))
    copies.commit("ALTER TABLE items ADD kind VARCHAR2(9) DEFAULT 'plain'")
    copies.sync()
    land()

    copies.assert_exact()


def test_a_cursor_from_a_backup_may_still_replay(copies):
    copies.start(["replacing"])
    backup = dict(copies.replica.storage)
    for change in (insert(7), "DELETE FROM items WHERE id = 7", insert(8)):
        copies.commit(change)
        copies.sync()
    erase(copies.replica.pipeline, copies.replica.sinks, copies.routes[0])
    copies.replica.storage.update(backup)
    copies.sync()

    copies.assert_exact()


def test_a_replay_from_an_older_cursor_does_not_let_older_inserts_in(copies):
    copies.start(["replacing"])
    land = hold_back_inserts(copies, insert(7))
    copies.commit("DELETE FROM items WHERE id = 7")
    copies.sync()
    backup = dict(copies.replica.storage)
    for change in (insert(8), insert(9)):
        copies.commit(change)
        copies.sync()
    erase(copies.replica.pipeline, copies.replica.sinks, copies.routes[0])
    copies.replica.storage.update(backup)
    copies.sync()
    land()

    copies.assert_exact()


@pytest.mark.parametrize("is_dropped", [False, True])
def test_the_last_change_before_a_mask_does_not_land_in_the_masked_table(copies, is_dropped):
    copies.start(["replacing"])
    land = hold_back_inserts(copies, "UPDATE items SET note = 'secret' WHERE id = 1")
    if is_dropped:
        copies.execute("DROP TABLE {db}.replacing")
    copies.configure(["replacing"], columns={"note": {"mask": "blank"}})
    copies.reload()
    land()

    assert copies.query("SELECT count(), countIf(note = 'secret') FROM {db}.replacing WHERE id = 1") == [(1, 0)]


def test_a_writer_takes_up_the_token_that_another_process_has_set(copies):
    copies.start(["replacing"])
    copies.commit(insert(7))
    copies.sync()
    with Client(copies.replica.client.config) as other:
        late_inserts.renew_token(other, live_table(copies.routes[0]))
    copies.commit(insert(8))
    copies.sync()

    copies.assert_exact()


def test_the_constraint_of_an_earlier_release_is_replaced_once_it_refuses_a_replay(copies):
    copies.start(["replacing"])
    by_version = f"_version < bitShiftLeft(toUInt128(1), 64) OR _version >= bitShiftLeft(toUInt128({2**60}), 64)"
    copies.execute(f"ALTER TABLE {{db}}.replacing ADD CONSTRAINT _redoline_no_late_inserts CHECK {by_version}")
    copies.commit(insert(7))
    copies.sync()

    copies.assert_exact()


def test_the_token_follows_the_users_own_label_and_refuses_none_of_their_inserts(copies):
    copies.replica.configure(target={"driver": {"settings": {"log_comment": "sales"}}})
    copies.replica.sinks = sinks_on(copies.replica.pipeline.clickhouse())
    copies.start(["replacing"])
    copies.reload()
    copies.execute("ALTER TABLE {db}.replacing ADD COLUMN label String DEFAULT getSetting('log_comment')")
    copies.commit(insert(7))
    copies.sync()
    copies.execute("INSERT INTO {db}.replacing (id, label) VALUES (8, 'by hand')")

    (ours,), (theirs,) = copies.query("SELECT label FROM {db}.replacing WHERE id >= 7 ORDER BY id")
    assert ours.startswith("sales redoline-token:")
    assert theirs == "by hand"


def test_an_insert_that_has_already_begun_is_waited_for(copies, monkeypatch):
    monkeypatch.setattr(late_inserts, "PATIENCE_SECONDS", 0)
    copies.start(["replacing"])
    client, table = copies.replica.client, live_table(copies.routes[0])
    endless = (
        f"INSERT INTO {table.sql} (id) SELECT number FROM system.numbers WHERE sleep(0.05) SETTINGS max_block_size = 1"
    )

    def run_until_killed():
        with suppress(Exception):
            client.execute(endless, {"max_block_size": 1})

    (thread := threading.Thread(target=run_until_killed)).start()
    try:
        eventually(lambda: client.count_running("query_kind = 'Insert'"))
        with pytest.raises(BacklogError, match="still running"):
            late_inserts.renew_token(client, table)
    finally:
        client.execute("KILL QUERY WHERE query_kind = 'Insert' SYNC")
        thread.join()
    late_inserts.renew_token(client, table)
