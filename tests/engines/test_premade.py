"""Tables that were there before: the user's own, and an earlier release's."""

import json
import re
from pathlib import Path

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.operations.plan import table_plans
from tests.engines.copies import ITEMS, insert

COLUMNS = (
    "id Int32, grp Nullable(String), amount Nullable(Decimal(9, 2)), note Nullable(String), "
    "due Nullable(DateTime64(0, 'UTC')), _version UInt128, _deleted UInt8"
)
TABLE = f"CREATE TABLE {{db}}.replacing ({COLUMNS}) ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id"


def definitions(copies):
    rows = copies.query("SELECT name, create_table_query FROM system.tables WHERE database = '{db}'")
    ours = re.compile(r", CONSTRAINT _redoline_no_late_inserts .*(?=\) ENGINE)| COMMENT .*")
    return {name: ours.sub("", sql) for name, sql in rows if name in ENGINES}


def test_a_wider_table_with_its_own_layout_is_used_as_it_is_and_survives_a_reload(copies):
    copies.commit(ITEMS, *map(insert, range(1, 5)))
    copies.execute("CREATE DATABASE {db}")
    copies.configure(ENGINES, order_by=["grp"], partition_by="ifNull(grp, '')")
    for it in table_plans(copies.replica.pipeline):
        sql = (
            it.details[-1]
            .replace("`id` Int32", "`id` Int64")
            .replace(" Nullable(Decimal(9, 2)),", " Nullable(Decimal(20, 4)),")
        )
        sql = sql.replace("`note` Nullable(String)", "`note` LowCardinality(Nullable(String))")
        copies.execute(sql.replace("(\n", "(seen String ALIAS 'yes',", 1) + ", index_granularity = 64")
    made = definitions(copies)
    copies.configure(ENGINES)

    copies.sync()
    copies.commit("UPDATE items SET grp = NULL, amount = 0.5 WHERE id < 3", "DELETE FROM items WHERE id = 4")
    copies.sync()
    copies.assert_exact()
    copies.reload()

    copies.assert_exact()
    assert definitions(copies) == made
    assert made.keys() == ENGINES.keys()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("note Null", "Note Null", "its column Note differs from note only in case"),
        ("note Nullable(String), ", "", r"its column note Nullable\(String\) is missing"),
        ("id Int32", "id Int32, extra String", "nothing fills its column extra"),
        ("id Int32", "id Int16", "its column id is Int16, which cannot hold every Int32"),
        ("note Nullable(String)", "note String", "its column note is String"),
        ("ReplacingMergeTree(_version, _deleted)", "MergeTree", "its engine is MergeTree"),
        ("ORDER BY id", "ORDER BY intDiv(id, 2)", "its ORDER BY lacks id"),
        ("ORDER BY id", "ORDER BY id AS SELECT 1, '', 1, '', NULL, 1, 0", "is not Redoline's, and holds rows"),
    ],
)
def test_a_table_that_cannot_keep_an_exact_copy_is_refused_and_left_alone(copies, old, new, message):
    copies.commit(ITEMS, insert(1))
    copies.execute("CREATE DATABASE {db}")
    copies.execute(TABLE.replace(old, new))
    made = definitions(copies)
    copies.configure(["replacing"])

    with pytest.raises(TableError, match=message):
        copies.sync()
    assert definitions(copies) == made


def test_a_tables_own_ttl_is_heeded_unless_it_could_revive_a_version(copies):
    copies.commit(ITEMS.replace("DATE", "DATE NOT NULL"), insert(1, due="DATE '2001-01-01'"), insert(2, due="SYSDATE"))
    copies.execute("CREATE DATABASE {db}")
    copies.configure(["replacing", "append"], order_by=["id", "due"])
    for it in table_plans(copies.replica.pipeline):
        copies.execute(it.details[-1].replace("SETTINGS", "TTL toDateTime(due) + INTERVAL 1 YEAR SETTINGS"))
    with pytest.raises(TableError, match="its TTL could drop a change"):
        copies.sync()

    copies.configure(["replacing"], order_by=["id", "due"])
    copies.sync()
    copies.assert_exact(where="id = 2")
    copies.assert_counts_agree(1)


def test_a_source_whose_target_is_absent_is_skipped_until_it_is_made(copies):
    copies.commit(ITEMS, insert(1))
    copies.configure(["replacing"], if_absent="skip")
    copies.sync()
    assert (copies.routes, [it.action for it in table_plans(copies.replica.pipeline)]) == ((), ["skip"])

    copies.execute("CREATE DATABASE {db}")
    copies.execute(TABLE)
    copies.sync()
    copies.assert_exact()

    copies.execute("DROP TABLE {db}.replacing")
    copies.sync()
    assert copies.states() == {"replacing": "paused"}


def test_a_pipeline_of_the_first_release_carries_on(copies):
    """The table is as release 0.1.0 made it, and the records have only the fields that it stored."""
    copies.start(["replacing"])
    storage, (route,) = copies.replica.storage, copies.routes
    load_id = copies.replica.pipeline.state.plans([route])[route.id].load_id
    mark = json.dumps({"redoline_format": 1, "pipeline": "redoline", "source": "APP.ITEMS", "load_id": load_id})
    copies.execute("RENAME TABLE {db}.replacing TO {db}.rows")
    copies.execute(f"{TABLE} SETTINGS allow_nullable_key = 1 COMMENT '{mark}'")
    copies.execute("INSERT INTO {db}.replacing SELECT * FROM {db}.rows")
    ((uuid,),) = copies.query("SELECT uuid FROM system.tables WHERE database = '{db}' AND name = 'replacing'")

    sample = json.loads((Path(__file__).parents[1] / "flows/stored/format-1.json").read_text())
    known = {route.id}
    json.loads(json.dumps(sample), object_hook=known.update)
    for key, text in storage.items():
        record = json.loads(text, object_hook=lambda it: {k: v for k, v in it.items() if k in known or k.isdigit()})
        if key.endswith("/cursors"):
            record["value"]["tables"][route.id] |= {"uuid": str(uuid), "is_live": True}
        storage[key] = json.dumps(record | {"format": 1})
    assert "start_time" not in "".join(storage.values())

    copies.commit("UPDATE items SET id = id + 1", "DELETE FROM items WHERE id = 2")
    copies.sync()

    copies.assert_exact()
    copies.assert_counts_agree(5)
    assert copies.replica.pipeline.state.plans([route])[route.id].load_id == load_id
