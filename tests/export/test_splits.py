import socket
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from redoline.core.errors import RedolineError
from redoline.destinations.clickhouse.reading import catalog, splits
from redoline.destinations.clickhouse.reading.sql_text import key_expressions
from redoline.operations.transfers import selections
from redoline_sandbox.clickhouse import ClickHouseFault
from tests.export.support import ids, is_data_query

ALL = list(range(400))
MERGE = "OPTIMIZE TABLE {db}.numbers FINAL"


def test_a_plain_table_is_read_by_part_without_its_deleted_rows(store):
    store.numbers()
    store.run("DELETE FROM {db}.numbers WHERE id = 7")

    rows, how = store.exported(table="numbers", filter="id < 9 OR id >= 50 -- a comment")

    assert how == "by part, in 4 queries"
    assert ids(rows) == [it for it in ALL if it != 7 and not 9 <= it < 50]


def test_a_merge_before_the_queries_begin_loses_no_row(store):
    store.numbers()
    store.before(is_data_query, lambda: store.run(MERGE))

    rows, how = store.exported(table="numbers")

    assert (ids(rows), how) == (ALL, "by key range, in 4 queries")


def test_a_merge_while_rows_are_on_their_way_loses_no_row(store):
    store.numbers()
    batches = store.reader(batch_size=8).table("numbers").batches()

    first = ids(next(batches))
    store.run(MERGE)

    assert sorted([*first, *(it for batch in batches for it in ids(batch))]) == ALL


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("Nullable(Int64)", "nullIf(number, 5)"),
        ("String", "concat(unhex('ff'), toString(number))"),
        ("DateTime64(3, 'Europe/Berlin')", "toDateTime64(1603584000 + number * 20, 3)"),  # the clocks go back
        ("Decimal(76, 20)", "number / 8"),
        ("UUID", "reinterpretAsUUID(MD5(toString(number)))"),
    ],
)
def test_a_table_that_needs_final_is_read_by_key_range(store, kind, key):
    store.run(
        f"CREATE TABLE {{db}}.t (`the key` {kind}, id Int64, v Int8) ENGINE = ReplacingMergeTree(v) ORDER BY `the key` "
        "SETTINGS index_granularity = 8, allow_nullable_key = 1, max_bytes_to_merge_at_max_space_in_pool = 1",
        *(f"INSERT INTO {{db}}.t SELECT {key}, number, {version} FROM numbers(400)" for version in (1, 2)),
    )

    rows, how = store.exported(table="t")

    assert (ids(rows), set(rows["v"].to_pylist()), how) == (ALL, {2}, "by key range, in 4 queries")


def test_a_row_that_keeps_moving_between_key_ranges_is_read_once(store):
    store.run(
        "CREATE TABLE {db}.t (place Int64, id Int64, v Int64, gone UInt8) ENGINE = ReplacingMergeTree(v, gone) "
        "ORDER BY (place, id) SETTINGS index_granularity = 8",
        "INSERT INTO {db}.t SELECT number, number, 0, 0 FROM numbers(400)",
    )
    versions = iter(range(1, 100))

    def move():
        version = next(versions)
        old, new = (0, 399) if version % 2 else (399, 0)
        store.run(f"INSERT INTO {{db}}.t VALUES ({old}, 0, {version}, 1), ({new}, 0, {version}, 0)")

    store.before(is_data_query, move, times=90)
    rows, how = store.exported(table="t")

    assert (ids(rows), how) == (ALL, "as one query")


def test_partitions_are_chosen_by_value_and_a_typo_is_refused(store):
    store.numbers(parts=2, layout="PARTITION BY toString(id % 3) ORDER BY id")

    rows, _ = store.exported(table="numbers", partitions=["0", "2"])

    assert ids(rows) == [it for it in range(200) if it % 3 != 1]
    with pytest.raises(RedolineError, match=r"no partition 3\.\n.*0, 1, 2"):
        store.export(table="numbers", partitions=["3"])


def test_a_row_that_has_left_a_partition_does_not_come_back(store):
    store.numbers("ReplacingMergeTree", parts=1, layout="PARTITION BY n ORDER BY id")
    store.run("INSERT INTO {db}.numbers VALUES (7, 1)")

    assert ids(store.exported(table="numbers", partitions=["0"])[0]) == [it for it in range(100) if it != 7]


@pytest.mark.parametrize(
    ("query", "expected", "how"),
    [
        ("select id from numbers where id < 3 or id = 399; -- all", [0, 1, 2, 399], "by part"),
        ("SELECT -id AS id FROM numbers AS it FINAL WHERE it.id IN (1, 399)", [-399, -1], "by key range"),
        ("SELECT max(id) AS id FROM numbers", [399], "as one"),
        ("SELECT count() AS id FROM numbers GROUP BY n", [400], "as one"),
        ("SELECT a.id AS id FROM numbers a JOIN numbers b ON a.id = b.id + 399", [399], "as one"),
        ("SELECT id FROM numbers WHERE n = 0 ORDER BY id LIMIT 2", [0, 1], "as one"),
        ("SELECT getSetting('final') + 1 AS id SETTINGS final = 1", [2], "as one"),
        ("SELECT rowNumberInAllBlocks() AS id FROM numbers", ALL, "as one"),
    ],
)
def test_a_query_is_split_only_if_it_treats_each_row_by_itself(store, query, expected, how):
    store.numbers("ReplacingMergeTree")

    rows, read = store.exported(query=query)

    assert ids(rows) == expected
    assert read.startswith(how)


def test_a_query_keeps_its_order_under_a_filter(store):
    query = "SELECT toInt128(intHash32(number)) AS id FROM numbers_mt(50000) ORDER BY id"

    rows, _ = store.exported(query=query, filter="id % 2 = 0", batch_size=500)

    assert rows["id"].to_pylist() == ids(rows)
    assert 24_000 < len(rows) < 26_000


def test_a_distributed_table_is_read_by_shard(store, monkeypatch):
    """The embedded engine has no cluster, so a table with a `_shard_num` of its own is passed off as Distributed."""
    store.numbers("ReplacingMergeTree")
    store.run(
        "ALTER TABLE {db}.numbers ADD COLUMN _shard_num UInt32 ALIAS id % 3 + 1",
        "INSERT INTO {db}.numbers VALUES (1, 1)",
    )
    engine = {"engine": "Distributed", "engine_full": "Distributed('three', 'db', 'local', id)"}
    monkeypatch.setattr(selections, "look_up", lambda *place: replace(catalog.look_up(*place), **engine))
    monkeypatch.setattr(splits, "shard_count", lambda host, cluster: catalog.shard_count(host, cluster) + 3)

    rows, how = store.exported(table="numbers")

    assert (ids(rows), how) == (ALL, "by shard, in 3 queries")


def test_hosts_share_the_queries_and_one_that_is_down_is_passed_over(store, monkeypatch):
    store.numbers()
    asked, stream = set(), splits.Host.stream
    monkeypatch.setattr(
        splits.Host, "stream", lambda it, *rest: asked.update(it.client.config.url) or stream(it, *rest)
    )
    replicas = [store.server.url, store.server.url + "/"]

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        rows, _ = store.exported(table="numbers", hosts=[f"http://127.0.0.1:{deaf.getsockname()[1]}", *replicas])

    assert (ids(rows), asked) == (ALL, set(replicas))


def test_a_user_who_may_not_list_parts_gets_one_query(store):
    def refuse():
        raise ClickHouseFault(497, "Not enough privileges")

    store.numbers()
    store.before(lambda sql: "system.parts" in sql, refuse)

    rows, how = store.exported(table="numbers")

    assert (ids(rows), how) == (ALL, "as one query")


def test_rows_with_large_values_come_in_smaller_batches(store):
    store.run(
        "CREATE TABLE {db}.wide ENGINE = ReplacingMergeTree ORDER BY id "
        "AS SELECT number AS id, concat(repeat('x', 500000), toString(id)) AS text FROM numbers(60)"
    )

    (file,) = store.export(table="wide", parallel=1)

    groups = pq.read_metadata(file.path).to_dict()["row_groups"]
    assert sum(it["num_rows"] for it in groups) == 60
    assert len(groups) > 1


@pytest.mark.parametrize(
    ("key", "expressions"),
    [("a, f(b, c)", ["a", "f(b, c)"]), ("((`a)`, b))", ["`a)`", "b"]), ("(a) * (b)", ["(a) * (b)"]), ("tuple()", [])],
)
def test_a_key_is_understood_with_or_without_brackets(key, expressions):
    assert key_expressions(key) == expressions
