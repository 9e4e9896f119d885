import dagster as dg
import pytest

from dagster_redoline.definitions import build_definitions
from dagster_redoline.naming import table_key
from redoline.core.errors import ConfigError
from tests.export.support import Store

COPIES = ("replacing", "append", "coalescing")


def rows_of(table):
    return sorted(tuple(it.values()) for it in table.to_pylist())


def test_copies_histories_and_rollups_export_their_current_state(replica):
    layout = {"source": "APP.ORDERS", "partition_by": "(region, toDate(due))", "settings": {"index_granularity": 1}}
    replica.configure(
        tables=[
            *({**layout, "target": it, "engine": it} for it in COPIES),
            {**layout, "target": "soft", "deletes": "soft"},
            {"source": "APP.ORDERS", "target": "totals", "engine": "summing", "group_by": ["region"], "sum": ["id"]},
        ]
    )
    replica.commit(
        "CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, region VARCHAR2(9) NOT NULL, token RAW(4), due DATE)",
        *(f"INSERT INTO orders VALUES ({it}, 'north', HEXTORAW('41'), NULL)" for it in range(1, 5)),
    )
    replica.sync()
    replica.commit("DELETE FROM orders WHERE id = 1", "UPDATE orders SET region = 'south' WHERE id = 2")
    replica.sync()
    store, north = Store(replica), [(3, "north", b"A", None), (4, "north", b"A", None)]

    for target in (*COPIES, "soft"):
        assert rows_of(store.exported(table=target)[0]) == [(2, "south", b"A", None), *north], target
        assert rows_of(store.exported(table=target, partitions=["('north',NULL)"])[0]) == north, target
    assert store.exported(table="replacing_current")[1].startswith("by key range")
    assert [it[:2] for it in rows_of(store.exported(table="totals")[0])] == [("north", 7), ("south", 2)]
    assert "Only soft_current has just the live rows" in store.export(query="SELECT id FROM soft")[0].notices[0]
    with pytest.raises(ConfigError, match="several targets"):
        store.export(table="APP.ORDERS")


def test_the_reader_finds_a_copy_by_oracles_name_without_the_cursors(orders):
    reader = Store(orders).reader()

    assert reader.table("app.orders").to_pandas().sort_values("id").to_numpy().tolist() == [[1, "new"], [2, "paid"]]
    assert [it.name for it in reader.each(["APP.%", {"query": "SELECT 1"}])] == ["orders", "query"]


def test_an_export_is_an_asset_after_the_tables_that_it_reads(orders):
    nightly = {"name": "nightly", "table": "APP.ORDERS", "to": "out", "schedule": "30 2 * * *"}
    totals = {"name": "totals", "query": "SELECT count() FROM orders_current", "to": "totals.csv"}
    orders.configure(exports=[nightly, totals, {"name": "other", "table": "system.one", "to": "out"}])
    copy = table_key("redoline", orders.route("orders"))

    definitions = build_definitions(orders.pipeline.config, orders.path, orders.pipeline.state.manifest())

    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    parents = [graph.get(dg.AssetKey(["redoline", "exports", it])).parent_keys for it in ("nightly", "totals", "other")]
    assert parents == [{copy}, {copy}, set()]
    assert definitions.resolve_schedule_def("redoline_export_nightly_schedule").cron_schedule == "30 2 * * *"
    orders.configure(exports=[nightly | {"schedule": "99 2 * * *"}])
    with pytest.raises(ConfigError, match="not a cron expression"):
        build_definitions(orders.pipeline.config, orders.path, orders.pipeline.state.manifest())


def test_a_rounded_or_clamped_value_leaves_with_its_exact_text(replica):
    layout = {"source": "APP.SHARES", "columns": {"small": {"type": "Int8", "on_unfit": "clamp"}}}
    layout |= {"settings": {"index_granularity": 1}}
    replica.configure(tables=[{**layout, "target": it, "engine": it} for it in COPIES])
    replica.commit(
        "CREATE TABLE shares (id NUMBER(9) PRIMARY KEY, part NUMBER, small NUMBER(9))",
        "INSERT INTO shares VALUES (1, 0.123456789012345678901234567891, 300)",
        *(f"INSERT INTO shares VALUES ({it}, 0.5, 1)" for it in range(2, 5)),
    )
    replica.sync()
    store, exact = Store(replica), [("part", "0.123456789012345678901234567891"), ("small", "300")]

    for target in COPIES:
        assert [it[-1] for it in rows_of(store.exported(table=target)[0])] == [exact, [], [], []], target
    assert rows_of(store.reader().table("replacing_current").to_arrow())[0][-1] == exact
    (file,) = store.export("out.csv", table="replacing")
    assert (exact[0][1] in file.path.read_text(), "_exact" in file.notices[0]) == (True, True)
    assert store.exported(table="replacing", filter="id > 1")[0].column_names == ["id", "part", "small"]
