"""Every engine and feature on each kind of target. The sandbox fails any statement that lag could make wrong."""

from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from redoline.core.errors import TableError
from redoline.core.table import Column, Kind, Table
from redoline.core.values import arrow_type
from redoline.destinations.clickhouse import mutations
from redoline.destinations.clickhouse.client import Client, TableRef
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.sharding import ShardKey
from redoline.destinations.clickhouse.types import column_types, storable
from redoline.operations.erase import erase
from redoline.operations.health.examine import examine
from redoline.operations.plan import table_plans
from redoline.operations.preflight import check_everything
from tests.ddl.checks import alter, no_reload, rarer, run, thorough
from tests.ddl.conftest import _short_waits  # noqa: F401
from tests.deployments.clusters import copies, deploy, second_engine  # noqa: F401
from tests.engines.copies import ITEMS, VARIANTS, insert
from tests.engines.test_replays import change_six_rows
from tests.proving.support import roll

# ruff: noqa: F811


@pytest.mark.parametrize("target", ["shards", *map(rarer, ["replicas", "sharded database", "cloud"])])
def test_every_engine_is_loaded_changed_and_counted(copies, deploy, target):
    deploy(target)
    copies.start(ENGINES)
    change_six_rows(copies)
    copies.sync()

    copies.assert_exact()
    copies.assert_counts_agree(6)
    copies.assert_tidy()


@pytest.mark.parametrize("target", ["cloud", rarer("replicated database")])
def test_a_table_that_deletes_is_changed_and_counted_where_the_database_spreads_ddl(copies, deploy, target):
    deploy(target)
    copies.start(["merge"])
    run(copies.replica, "UPDATE items SET amount = 0 WHERE id < 3", "DELETE FROM items WHERE id = 6")

    copies.assert_exact()
    copies.assert_counts_agree(5)


@pytest.mark.parametrize("target", ["shards", rarer("cloud")])
def test_the_rolling_comparison_mends_a_recent_key(copies, deploy, target):
    deploy(target)
    copies.start(["replacing", "merge"])
    run(copies.replica, "UPDATE items SET amount = 0 WHERE id < 5")
    for engine in copies.replica.engines:
        engine.ask(
            f"ALTER TABLE {copies.replica.database}.merge UPDATE amount = 9 WHERE id = 2", {"mutations_sync": "2"}
        )

    assert roll(copies.replica).differences == "1 changed"
    copies.assert_exact()
    copies.assert_tidy()


def test_a_replicated_database_before_25_2_is_cloned_for_a_count(copies, deploy):
    deploy("replicated database", version="24.12.6.70")
    copies.start(["replacing"])

    assert copies.replica.client.release == (24, 12)
    copies.assert_counts_agree(6)


def test_rows_that_are_deleted_and_inserted_again_are_not_taken_for_a_repeat(replica, deploy):
    deploy("cloud")
    client, table = replica.client, TableRef(replica.database, "any")
    client.create_database(table.database)
    client.create(table, Definition({"id": "Int64"}, "MergeTree", []))
    for _ in range(2):
        mutations.mutate(client, table, "DELETE WHERE id > 0")
        client.insert(table, [pa.record_batch({"id": [1]})])
        client.insert_select(table, ["id"], "SELECT toInt64(2) AS id ORDER BY ALL", query_id="ours")

    assert replica.query("SELECT id FROM {db}.any") == [(1,), (2,)]


def test_each_shard_has_the_rows_that_the_distributed_table_gives_it(copies, deploy):
    cluster, statements = deploy("shards"), []
    cluster.around_query = lambda _, sql, run: (statements.append(sql), run())
    copies.commit(ITEMS, *map(insert, range(40)))
    copies.configure(["replacing"])
    copies.sync()

    (created,) = (it for it in statements if "ENGINE = Distributed('main'" in it)
    key = created.partition("'replacing', ")[2].partition(") COMMENT")[0]
    asked = f"SELECT DISTINCT {key} % 2 FROM {copies.replica.database}.replacing"
    assert [it.ask(asked) for it in cluster.engines] == [b"0\n", b"1\n"]
    (view,) = (it for it in statements if it.startswith("CREATE OR REPLACE VIEW"))
    assert ".`replacing_all` FINAL" in view


def test_keys_of_every_type_hash_as_in_clickhouse(replica):
    times = [datetime(year, 3, 4, 5, 6, 7, 890_000, UTC) for year in (1901, 1969, 1970, 2024, 2200)]
    whole, tenths = [0, 1, -1, 999_999_999, -77], [Decimal(it) for it in ("0", "-0.1", "1.5", "99.9", "-42")]
    samples = {
        (Kind.INTEGER, 9, 0): whole,
        (Kind.INTEGER, 18, 0): [it * 10**9 for it in whole],
        (Kind.DECIMAL, 5, 1): tenths,
        (Kind.DECIMAL, 15, 1): tenths,
        (Kind.DECIMAL, 38, 0): [Decimal(it * 10**25 + it) for it in whole],
        (Kind.NUMBER, 0, 0): ["0", "-7", "1.25", "1" + "0" * 40, ".5"],
        (Kind.TEXT, 0, 0): ["a", "", "Grüße 東京", "x" * 300, "AAAR3sAAEAAAACXAAA"],
        (Kind.BINARY, 0, 0): [b"\x00", b"\xff\x80", b"", b"abc", bytes(range(256))],
        (Kind.TIMESTAMP, 0, 0): [it.replace(microsecond=0) for it in times],
        (Kind.TIMESTAMP, 0, 3): times,
        (Kind.INSTANT, 0, 9): times,
    }
    columns = [
        Column(name=f"C{at}", oracle_type="", kind=kind, precision=precision, scale=scale, nullable=False)
        for at, (kind, precision, scale) in enumerate(samples)
    ]
    table = Table.model_construct(name="T", columns=tuple(columns), key=())
    arrays = {it.name: pa.array(values, arrow_type(it)) for it, values in zip(columns, samples.values(), strict=True)}
    rows = storable(table, pa.record_batch(arrays), replica.client.years).append_column("at", pa.array(range(5)))
    client, place = replica.client, TableRef(replica.database, "keys")
    client.create_database(place.database)
    client.create(place, Definition(column_types(table) | {"at": "Int64"}, "MergeTree", []))
    client.insert(place, [rows])

    for key in map(ShardKey, [columns, *([it] for it in columns)]):
        ours = {at: number for number, it in enumerate(key.split(rows[1:], [1] * 97)) for at in it["at"].to_pylist()}
        assert ours == dict(client.rows(f"SELECT at, {key.sql} % 97 FROM {place.sql} WHERE at > 0")), key.sql


def test_a_large_delete_is_spelled_out_in_pieces(copies, deploy, monkeypatch):
    monkeypatch.setattr(mutations, "MOST_BYTES_OF_KEYS", 40)
    cluster, deletes = deploy("replicas"), []
    copies.start(["merge"], order_by=["grp", "due"])
    cluster.around_query = lambda _, sql, run: (deletes.append(sql.startswith("DELETE")), run())
    run(copies.replica, "UPDATE items SET note = 'later'")

    copies.assert_exact()
    assert sum(deletes) > 1


@pytest.mark.parametrize("target", ["balanced", rarer("cloud")])
def test_a_replicated_table_of_the_users_own_is_kept(copies, deploy, target):
    deploy(target)
    copies.commit(ITEMS, insert(1))
    copies.configure(["replacing"])
    copies.replica.client.create_database(copies.replica.database)
    (planned,) = table_plans(copies.replica.pipeline)
    with Client(copies.replica.client.config, direct=True) as by_hand:
        by_hand.execute(planned.details[-1].replace("`id` Int32", "`id` Int64"))
    copies.sync()
    copies.reload()

    copies.assert_exact()
    assert copies.query("SELECT toTypeName(id) FROM {db}.replacing") == [("Int64",)]


@pytest.mark.parametrize(
    ("target", "engine", "problem"),
    [
        ("replicas", "ReplacingMergeTree(_version, _deleted)", "which only one host would hold"),
        ("replicas", "ReplicatedReplacingMergeTree('/a/{shard}', '{replica}', _version, _deleted)", "lacks {uuid}"),
        ("shards", "ReplicatedReplacingMergeTree('/{uuid}', '{replica}', _version, _deleted)", "spread over shards"),
    ],
)
def test_a_table_of_the_users_own_that_cannot_be_right_is_refused(copies, deploy, target, engine, problem):
    deploy(target)
    copies.commit(ITEMS)
    copies.configure(["replacing"])
    client, database = copies.replica.client, copies.replica.database
    client.create_database(database)
    columns = "(id Int32, _version UInt128, _deleted UInt8)"
    client.define(f"CREATE TABLE {database}.replacing", f"{columns} ENGINE = {engine} ORDER BY id")

    with pytest.raises(TableError, match=problem):
        copies.sync()


@thorough
@pytest.mark.parametrize("target", ["shards", "replicated database", "cloud"])
def test_ddl_and_a_reload_reach_every_host(copies, deploy, target):
    deploy(target)
    copies.start(["soft", "merge", "append", "summing"])
    with no_reload(copies.replica):
        run(copies.replica, alter("ADD extra NUMBER(4) DEFAULT 7"), alter("RENAME COLUMN due TO until"))
        run(copies.replica, alter("MODIFY id NUMBER(20)"), "UPDATE items SET id = -id, extra = 1 WHERE id < 4")
        copies.assert_exact()
        run(copies.replica, "TRUNCATE TABLE items", alter("DROP COLUMN extra"), insert(1), insert(2))
    copies.assert_exact()
    copies.reload()

    copies.assert_exact()
    copies.assert_tidy()


@thorough
def test_a_key_whose_hash_ddl_changes_is_loaded_again(copies, deploy):
    deploy("shards")
    copies.start(["replacing"])
    run(copies.replica, alter("MODIFY id NUMBER(12,2)"))
    run(copies.replica, "UPDATE items SET note = 'later'")

    copies.assert_exact()


@thorough
@pytest.mark.parametrize("target", ["shards", "cloud"])
def test_a_damaged_copy_is_found_repaired_and_erased(copies, deploy, target):
    deploy(target)
    replica = copies.replica
    copies.start(["replacing", "merge", "collapsing"])
    for engine in replica.engines:
        for name in ("replacing", "merge", "collapsing"):
            engine.ask(f"ALTER TABLE {replica.database}.{name} UPDATE note = 'x' WHERE id < 5", {"mutations_sync": "1"})
        engine.ask(f"INSERT INTO {replica.database}.collapsing SELECT * FROM {replica.database}.collapsing")

    assert [replica.verify(it.name).found.changed for it in copies.routes if it.name != "collapsing"] == [4, 4]
    for route in copies.routes:
        replica.repair(route.name)
        assert not replica.verify(route.name).found.differences
    copies.assert_exact()

    run(replica, "DELETE FROM items WHERE id < 5")
    for name in ("replacing", "merge"):
        erase(replica.pipeline, replica.sinks, replica.route(name))
        assert sorted(copies.query(f"SELECT id FROM {{db}}.{name} WHERE id < 5 SETTINGS apply_deleted_mask = 0")) == []
    copies.assert_exact()


@thorough
def test_polled_tables_and_rows_whose_redo_lacks_columns_find_their_shard(copies, deploy):
    deploy("shards")
    replica = copies.replica
    copies.commit(
        "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
        "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS",
        ITEMS,
        *map(insert, range(1, 9)),
    )
    polled = {"source": "APP.ITEMS", "target": "polled", "mode": "poll"}
    replica.configure(tables=[polled, *({"source": "APP.ITEMS", "target": it} | VARIANTS[it] for it in ["replacing"])])
    for statement in ("UPDATE items SET note = 'a'", "UPDATE items SET amount = 0", "DELETE FROM items WHERE id < 4"):
        run(replica, statement)
        replica.poll()
        replica.assert_equal("ITEMS", "replacing")
        replica.assert_equal("ITEMS", "polled")


@pytest.mark.parametrize("target", ["shards", rarer("replicated database"), rarer("cloud")])
def test_check_passes_and_every_host_can_show_the_status(copies, deploy, target):
    cluster = deploy(target)
    copies.start(["replacing"])
    examine(copies.replica.pipeline)

    assert [it for it in check_everything(copies.replica.pipeline)[1] if it.blocks] == []
    found = Counter(copies.query("SELECT last_state FROM {db}.redoline_status_current"))
    assert found == {("live",): len(cluster.engines)}


@pytest.mark.parametrize("target", ["shards", rarer("replicas"), rarer("cloud")])
def test_a_reload_masks_and_filters_the_history_of_every_shard(copies, deploy, target):
    deploy(target)
    copies.start(["soft", "audited"])
    run(copies.replica, "UPDATE items SET grp = 'c' WHERE id = 3", "DELETE FROM items WHERE id < 6")
    copies.replica.configure(hash_secret="s" * 16)
    copies.configure(["soft", "audited"], columns={"note": {"mask": "hash"}}, filter="id > 1")
    copies.reload()

    rows, database = copies.replica.client.rows, copies.replica.database
    ((hashed,),) = rows(f"SELECT note FROM `{database}`.`soft` FINAL WHERE NOT _deleted")
    for deleted in ("`soft` FINAL WHERE _deleted", "`audited` WHERE _operation = 'delete'"):
        found = rows(f"SELECT id, note FROM `{database}`.{deleted}")
        assert sorted(found) == [[id, hashed] for id in (2, 3, 4, 5)]
