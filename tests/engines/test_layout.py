"""`order_by`, `partition_by`, `primary_key`, `ttl`, `settings` and `codecs`, and changes to them."""

import pytest

from redoline.core.errors import ConfigError, TableError
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.operations.loading.planning import plan_load
from redoline.operations.plan import table_plans
from tests.engines.copies import ITEMS, VARIANTS, entry, insert

LONG_AGO, FAR_OFF = "DATE '2001-01-01'", "DATE '9999-12-31'"


def test_the_table_is_made_as_the_config_says(copies):
    copies.start(
        ENGINES,
        group_by=["grp", "due"],
        order_by=["GRP", "due"],
        primary_key=["grp"],
        partition_by="toYYYYMM(Due)",
        ttl="due + 1 year recompress codec(ZSTD(9))",
        settings={"index_granularity": 256, "ttl_only_drop_parts": "True"},
        codecs={"grp": "zstd(3)", "due": "CODEC(delta, lz4)"},
    )
    copies.commit("UPDATE items SET due = DATE '2026-01-31' + id", "UPDATE items SET due = NULL WHERE id = 1")
    copies.sync()

    copies.assert_exact()
    for name in ENGINES:
        ((primary, sorting, partitioning, engine),) = copies.query(
            "SELECT primary_key, sorting_key, partition_key, engine_full FROM system.tables "
            f"WHERE database = '{{db}}' AND name = '{name}'"
        )
        assert (primary.strip("()"), sorting[:8], partitioning.count("toYYYYMM(due)")) == ("grp", "grp, due", 1)
        assert "RECOMPRESS CODEC(ZSTD(9))" in engine
        assert "index_granularity = 256" in engine
        codecs = f"SELECT name, compression_codec FROM system.columns WHERE database = '{{db}}' AND table = '{name}'"
        assert {it for it in copies.query(codecs) if it[1]} == {
            ("grp", "CODEC(ZSTD(3))"),
            ("due", "CODEC(Delta(8), LZ4)"),
        }


def test_expired_rows_go_without_an_alarm_and_no_others_do(copies):
    dates = [LONG_AGO, LONG_AGO, "TRUNC(SYSDATE)", FAR_OFF, "NULL", "DATE '0001-01-01'", "DATE '2106-02-08'"]
    copies.commit(ITEMS, *(insert(id, due=due) for id, due in enumerate(dates, 1)))
    copies.configure(ttl="due + INTERVAL 1 MONTH", group_by=["grp", "due"])
    unexpired = "due IS NULL OR due > DATE '2002-01-01'"
    copies.sync()
    copies.assert_exact(where=unexpired)
    copies.merge_parts()
    copies.commit(
        f"UPDATE items SET due = {FAR_OFF} WHERE id = 1",
        "UPDATE items SET note = 'late' WHERE id = 2",
        f"UPDATE items SET due = {LONG_AGO} WHERE id = 3",
        "DELETE FROM items WHERE id = 6",
    )
    copies.sync()
    copies.assert_counts_agree(4)
    copies.merge_parts()
    copies.assert_exact(where=unexpired)
    for name in VARIANTS.keys() - {"append", "audited"}:
        assert copies.query(f"SELECT count() FROM {{db}}.{name} WHERE toYear(due) <= 2001") == [(0,)], name


def test_a_table_that_expires_altogether_was_not_emptied(copies):
    copies.commit(ITEMS, insert(1, due=FAR_OFF))
    copies.configure(ENGINES, ttl="due + INTERVAL 1 DAY", group_by=["due"])
    copies.sync()
    copies.commit(f"UPDATE items SET due = {LONG_AGO}")
    copies.sync()
    for name in ENGINES:  # as the TTL would, in time
        copies.execute(f"TRUNCATE TABLE {{db}}.{name}")
    copies.sync()

    copies.assert_counts_agree(0)
    assert copies.states() == dict.fromkeys(ENGINES, "live")


def test_the_longest_ttl_does_not_wrap_into_the_past(copies):
    copies.commit(ITEMS, insert(1, due=LONG_AGO), insert(2, due=FAR_OFF))
    copies.configure(["merge"], ttl="due + INTERVAL 100 YEAR")
    copies.sync()

    copies.assert_exact()
    copies.assert_counts_agree(2)


def test_only_changes_that_expire_by_their_own_age_go_uncounted(copies):
    copies.commit(ITEMS.replace("due", "last_commit_time"), insert(1))
    rules = {
        "aged": "_commit_time + INTERVAL 1 DAY",
        "packed": "_commit_time + INTERVAL 1 DAY RECOMPRESS CODEC(ZSTD)",
        "lookalike": "last_commit_time + INTERVAL 1 DAY",
    }
    copies.replica.configure(tables=[entry("append", ttl=ttl) | {"target": name} for name, ttl in rules.items()])
    copies.sync()

    copies.assert_exact()
    assert {name: it.oracle for name, it in copies.counts().items()} == {"aged": None, "packed": 1, "lookalike": 1}


def test_hostile_text_stays_text_or_is_refused(copies):
    copies.commit(ITEMS)
    escape = "; DROP TABLE canary --"
    for options, message in [
        ({"order_by": [f"id){escape}"]}, "has no column"),
        ({"primary_key": [f"id`){escape}"]}, "has no column"),
        ({"partition_by": f"id){escape}"}, "is not one expression"),
        ({"partition_by": "id) SETTINGS (1"}, "is not one expression"),
        ({"partition_by": "id /* */"}, "is not one expression"),
        ({"partition_by": "(SELECT 1)"}, "has no column SELECT"),
        ({"ttl": f"due + INTERVAL 1 DAY{escape}"}, "must be a column plus a time"),
        ({"ttl": "due + INTERVAL 1 DAY TO DISK 'a' WHERE 'b'"}, "must be a column plus a time"),
        ({"ttl": "due + INTERVAL 999999999 DAY"}, "longer than 100 years"),
        ({"ttl": "note + INTERVAL 1 DAY"}, "has no column note that `ttl`"),
        ({"codecs": {"note": "LZ4), x String CODEC(LZ4"}}, "is not a list of codecs"),
        ({"codecs": {"note": "NOPE"}}, "NOPE"),
        ({"settings": {"storage_policy": f"x'{escape}"}}, "Unknown storage policy"),
        ({"settings": {"nope": 1}}, "nope"),
        ({"order_by": ["id"], "primary_key": ["grp"]}, "must begin with `primary_key`"),
    ]:
        copies.configure(["merge"], **options)
        (route,) = discover(copies.replica.pipeline).routes
        with pytest.raises(TableError, match=message) as refusal:
            plan_load(copies.replica.pipeline, route)
        assert "reload" not in refusal.value.remedy
    assert copies.query("SELECT name FROM system.tables WHERE database = '{db}'") == []

    with pytest.raises(ConfigError, match="settings"):
        copies.configure(["merge"], settings={f"a = 1{escape}": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "log"}, "must be one of replacing, merge"),
        ({"group_by": ["grp"]}, "`group_by` needs `engine` to be summing or aggregating"),
        ({"engine": "summing", "group_by": ["grp"]}, "needs `group_by`, and `sum`"),
        ({"engine": "merge", "deletes": "soft"}, "must be lightweight or mutation"),
    ],
)
def test_an_option_that_the_engine_does_not_take_is_refused_by_line(copies, options, message):
    with pytest.raises(ConfigError, match=f"line .*{message}"):
        copies.replica.configure(tables=[{"source": "APP.ITEMS"} | options])


def test_after_a_change_of_engine_the_plan_shows_the_rebuild_and_a_reload_makes_it(copies):
    copies.start()
    names = list(VARIANTS)
    successors = dict(zip(names, names[1:] + names[:1], strict=True))
    copies.replica.configure(tables=[entry(new, order_by=["grp"]) | {"target": old} for old, new in successors.items()])
    found = {it.route.name: it for it in table_plans(copies.replica.pipeline)}
    copies.commit("DELETE FROM items WHERE id = 1")
    copies.sync()

    # The others have a history to lose, or lack columns.
    rebuilt = {"replacing", "merge", "mutating", "collapsing", "coalescing"}
    assert copies.states() == {it: "live" if it in rebuilt else "paused" for it in names}
    assert {it.action for it in found.values()} == {"rebuild"}
    assert "`engine` changes from replacing to merge." in found["replacing"].details
    assert "The history that it holds would be lost." in found["append"].details

    def lose_the_reply_to_a_swap(sql, run):
        run()
        if sql.startswith("EXCHANGE") and sql.endswith("`append`"):
            raise ConnectionError

    copies.replica.clickhouse.around_query = lose_the_reply_to_a_swap
    copies.reload()
    copies.commit("UPDATE items SET grp = 'c' WHERE id = 2")
    copies.sync()

    copies.assert_exact()
    copies.assert_tidy()
    views = copies.query("SELECT name FROM system.tables WHERE database = '{db}' AND endsWith(name, '_versions')")
    assert {name for (name,) in views} == {f"{it.name}_versions" for it in copies.routes if it.engine == "append"}
    assert {it.action for it in table_plans(copies.replica.pipeline)} == {"follow"}
