"""ClickHouse acknowledges rows that it then does not have."""

import re
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from redoline.destinations.clickhouse import parts
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.tables import stage_table
from redoline_sandbox.cluster.engines import engine_process
from tests.ddl.checks import thorough
from tests.engines.copies import ITEMS, Copies, insert
from tests.proving.support import owed
from tests.support.replica import Replica

CHANGES = insert(7), insert(8), "UPDATE items SET amount = 50 WHERE id = 1"


@pytest.fixture
def oracle_options():
    return {"anomaly_rate": 0}


def stop_merges(copies):
    for route in copies.routes:
        copies.execute(f"SYSTEM STOP MERGES {route}")


def drop_part(copies, target, order):
    ((part,),) = copies.query(
        f"SELECT name FROM system.parts WHERE database = '{{db}}' AND table = '{target}' AND active AND rows > 0 "
        f"AND NOT startsWith(name, 'patch') ORDER BY max_block_number {order} LIMIT 1"
    )
    copies.execute(f"ALTER TABLE {{db}}.{target} DROP PART '{part}'")


def assert_repairs(copies, targets):
    copies.sync()
    assert sorted(owed(copies.replica)) == sorted(targets)
    for target in targets:
        assert "has lost rows" in copies.statuses()[target].last_heal
        copies.replica.repair(target)
    copies.sync()
    copies.assert_exact()


def test_every_lasting_table_syncs_its_inserts_to_disk(copies):
    copies.start(ENGINES)

    tables = "SELECT name, engine_full FROM system.tables WHERE database = '{db}' AND engine LIKE '%MergeTree'"
    synced = {
        name for name, engine in copies.query(tables) if "fsync_after_insert = 1, fsync_part_directory = 1" in engine
    }
    assert synced >= ENGINES.keys()
    assert sum(name.startswith("_redoline_rows_") for name in synced) == 2


def test_the_loss_of_the_newest_part_is_repaired(copies):
    copies.start(ENGINES)
    stop_merges(copies)
    copies.commit(*CHANGES)
    copies.sync()
    for target in ENGINES:
        drop_part(copies, target, "DESC")
        copies.execute(f"SYSTEM START MERGES {{db}}.{target}")
    copies.commit(insert(9))

    assert_repairs(copies, ENGINES)


def test_a_loss_is_found_again_if_the_step_that_found_it_fails(copies):
    copies.start(["replacing"])
    stop_merges(copies)
    copies.commit(*CHANGES)
    copies.sync()
    drop_part(copies, "replacing", "DESC")
    copies.commit("BEGIN sandbox.fail_next(3113, 'v$logmnr_contents'); END;")

    assert_repairs(copies, ["replacing"])


def test_a_merge_in_one_partition_does_not_hide_a_loss_in_another(copies):
    copies.start(["replacing"], partition_by="ifNull(grp, '')")
    stop_merges(copies)
    for id, group in enumerate("cdcd", start=7):
        copies.commit(insert(id, f"'{group}'"))
        copies.sync()
    drop_part(copies, "replacing", "DESC")
    copies.execute("SYSTEM START MERGES {db}.replacing")
    copies.execute("INSERT INTO {db}.replacing SELECT * FROM {db}.replacing WHERE id = 7")  # as a late insert would
    copies.execute("OPTIMIZE TABLE {db}.replacing PARTITION 'c' FINAL")

    assert_repairs(copies, ["replacing"])


@pytest.mark.parametrize("has_restarted", [True, False])
def test_a_late_insert_that_is_merged_over_the_newest_number_calls_for_a_repair_after_a_restart(
    copies, monkeypatch, has_restarted
):
    copies.start(["replacing"])
    copies.commit(insert(7))
    copies.sync()
    if has_restarted:
        monkeypatch.setattr(parts, "_PARTS", parts._PARTS.replace("uptime()", "0"))
        drop_part(copies, "replacing", "DESC")
    copies.execute("INSERT INTO {db}.replacing SELECT * FROM {db}.replacing WHERE id = 1")
    copies.execute("OPTIMIZE TABLE {db}.replacing FINAL")

    assert_repairs(copies, ["replacing"] * has_restarted)


def test_the_loss_of_an_old_part_is_repaired(copies):
    targets = ["replacing", "append", "coalescing"]
    copies.start(targets)
    stop_merges(copies)
    copies.commit(*CHANGES)
    copies.sync()
    for target in targets:
        drop_part(copies, target, "ASC")

    assert_repairs(copies, targets)


@pytest.mark.parametrize(
    "last_change",
    [
        insert(7),
        pytest.param("DELETE FROM items WHERE id = 1", marks=thorough),
        "TRUNCATE TABLE items",
        "ALTER TABLE items ADD kind NUMBER(1) DEFAULT 7",
    ],
    ids=["insert", "delete", "truncate", "alter"],
)
def test_a_disk_that_is_restored_from_an_older_copy_is_healed(replica, tmp_path, last_change):
    targets = ENGINES if last_change.startswith(("INSERT", "DELETE")) else ["replacing", "merge"]
    disk, backup, copies = tmp_path / "disk", tmp_path / "backup", None

    def on_the_server(work):
        nonlocal copies
        with engine_process(disk) as server, closing(Replica(replica.oracle, server, tmp_path)) as it:
            it.database, it.storage, it.close = replica.database, replica.storage, it.client.close
            it.configure(target={"database": replica.database}, tables=replica.config["tables"])
            copies = Copies(it)
            with closing(copies.driver):
                work()
            replica.config["tables"] = it.config["tables"]

    on_the_server(lambda: copies.start(targets))
    shutil.copytree(disk, backup, symlinks=True)
    replica.commit(last_change)
    on_the_server(lambda: (copies.sync(), copies.assert_exact()))
    shutil.rmtree(disk)
    backup.rename(disk)

    on_the_server(lambda: assert_repairs(copies, [] if last_change.startswith("ALTER") else targets))


@pytest.mark.parametrize("is_before_the_insert", [True, False])
def test_a_table_that_is_truncated_during_a_write_is_repaired(copies, is_before_the_insert):
    def truncate_meanwhile(sql, run):
        is_the_write = sql.startswith("INSERT") and "`replacing`" in sql
        if is_the_write and is_before_the_insert:
            copies.execute("TRUNCATE TABLE {db}.replacing")
        run()
        if is_the_write and not is_before_the_insert:
            copies.execute("TRUNCATE TABLE {db}.replacing")

    copies.start(["replacing"])
    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = truncate_meanwhile
    copies.sync()
    copies.replica.clickhouse.around_query = None

    assert copies.states() != {"replacing": "live"}
    copies.replica.repair("replacing")
    copies.assert_exact()


def test_a_merge_table_that_is_truncated_during_a_write_is_counted(copies):
    def truncate_first(sql, run):
        if sql.startswith("INSERT") and "`merge`" in sql:
            copies.execute("TRUNCATE TABLE {db}.merge")
        run()

    copies.start(["merge"])
    copies.commit(insert(7))
    copies.replica.clickhouse.around_query = truncate_first
    copies.sync()
    copies.replica.clickhouse.around_query = None

    assert copies.replica.pipeline.state.cursors()[copies.routes[0].id].count_due_scn


def test_parts_that_deletes_and_merges_remove_raise_no_alarm(copies):
    copies.start(partition_by="ifNull(grp, '')")
    for change in (insert(7, "'c'"), "DELETE FROM items WHERE grp = 'c'", "DELETE FROM items WHERE grp = 'a'"):
        copies.commit(change)
        copies.sync()
        copies.merge_parts()
        copies.sync()

    copies.assert_exact()
    assert not [name for name, it in copies.statuses().items() if it.last_heal]


def test_a_history_without_a_load_may_drop_old_partitions_and_pauses_when_it_loses_its_latest(copies):
    copies.replica.configure(start={"load": False})
    copies.start(["append"], partition_by="id")
    for id in (7, 8, 9):
        copies.commit(insert(id))
        copies.sync()
    copies.execute("ALTER TABLE {db}.append DROP PARTITION 7")
    copies.sync()
    assert copies.states() == {"append": "live"}

    copies.execute("ALTER TABLE {db}.append DROP PARTITION 9")
    copies.sync()
    assert copies.states() == {"append": "paused"}
    assert "has lost rows" in copies.statuses()["append"].problem


@pytest.mark.parametrize(("short_inserts", "state"), [(1, "live"), (99, "paused")])
def test_an_insert_that_wrote_too_few_rows_is_sent_again(copies, monkeypatch, short_inserts, state):
    def execute(query, as_usual=copies.replica.clickhouse._engine.execute):
        if query.upload and "`replacing`" in query.sql and next(left, False):
            return replace(as_usual(replace(query, sql="SELECT 1", upload=None)), written_rows=1)
        return as_usual(query)

    copies.start(["replacing"])
    left = iter([True] * short_inserts)
    with monkeypatch.context() as patches:
        patches.setattr(copies.replica.clickhouse._engine, "execute", execute)
        copies.commit(insert(7), insert(8))
        copies.sync()

    assert copies.states() == {"replacing": state}
    copies.sync()
    copies.assert_exact()


def test_a_loss_just_after_a_load_is_repaired(copies):
    copies.start(["replacing"], partition_by="id")
    drop_part(copies, "replacing", "ASC")

    assert_repairs(copies, ["replacing"])


def drop_oldest_part_before(copies, is_the_statement):
    """Take a part from the table that the statement reads, when the writer's last look at that table is past."""

    def around_query(sql, run):
        if is_the_statement(sql):
            copies.replica.clickhouse.around_query = None
            drop_part(copies, re.findall(r"FROM `\w+`\.`(\w+)`", sql)[0], "ASC")
        run()

    copies.replica.clickhouse.around_query = around_query


@pytest.mark.parametrize(("target", "layout"), [("replacing", {"order_by": ["grp"]}), ("summing", {})])
def test_a_loss_just_before_ddl_rebuilds_the_table_is_repaired(copies, target, layout):
    copies.start([target], **layout)
    copies.commit("ALTER TABLE items RENAME COLUMN grp TO kind")
    drop_oldest_part_before(copies, lambda sql: sql.startswith("INSERT") and " SELECT " in sql)
    copies.sync()

    assert owed(copies.replica) == [target]
    copies.commit("ALTER TABLE items RENAME COLUMN kind TO grp")
    copies.sync()
    copies.replica.repair(target)
    copies.assert_exact()


@pytest.mark.parametrize("target", ["merge", "collapsing"])
def test_a_loss_from_a_stage_just_before_its_table_is_built_is_repaired(copies, target):
    copies.commit(ITEMS, insert(1))
    copies.configure([target])
    copies.replica.load()
    (plan,) = copies.replica.pipeline.state.plans(copies.routes).values()
    copies.execute(f"SYSTEM STOP MERGES {stage_table(plan.target.route, plan.load_id).sql}")
    copies.commit(insert(2))
    drop_oldest_part_before(copies, lambda sql: sql.startswith("INSERT") and "_redoline_next" in sql)

    assert_repairs(copies, [target])


def test_a_loss_from_the_copy_that_a_renamed_table_takes_over_is_repaired(copies):
    copies.start(["replacing"], partition_by="id")
    copies.commit("ALTER TABLE items RENAME TO goods")
    drop_oldest_part_before(copies, lambda sql: sql.startswith("INSERT") and " SELECT " in sql)
    copies.sync()

    assert owed(copies.replica) == ["replacing"]
    copies.replica.repair("replacing")
    copies.assert_exact()
