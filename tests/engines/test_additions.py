"""What a user has added to a target outlasts whatever replaces or alters the table, or else stops it by name."""

import json
import re
from contextlib import closing, suppress
from itertools import count

import pytest

from redoline.core.errors import TableError
from redoline.destinations.clickhouse.client import literal
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.discovery.manifest import discover
from redoline.operations.loading.planning import plan_load
from redoline.runtime import table_jobs
from tests.ddl.checks import alter, no_reload, rarer, run, thorough
from tests.engines.copies import ITEMS, insert
from tests.engines.test_clauses import definition
from tests.engines.test_premade import TABLE
from tests.support.faults import Faults, FaultyClient, Killed
from tests.support.replica import sinks_on

# Each command, and how ClickHouse shows its result.
ADDITIONS = {
    "MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild', "
    "parts_to_delay_insert = 777": "parts_to_delay_insert = 777",
    "ADD COLUMN loud String MATERIALIZED upper(ifNull(grp, 'a, b')) CODEC(LZ4HC(3))": (
        "`loud` String MATERIALIZED upper(ifNull(grp, 'a, b')) CODEC(LZ4HC(3))"
    ),
    "ADD COLUMN `o dd` UInt64 ALIAS length(loud) COMMENT 'my TTL'": "`o dd` UInt64 ALIAS length(loud) COMMENT 'my TTL'",
    "MODIFY COLUMN grp CODEC(ZSTD(5))": "`grp` Nullable(String) CODEC(ZSTD(5))",
    "ADD INDEX mine (grp, loud) TYPE set(9) GRANULARITY 3": "INDEX mine (grp, loud) TYPE set(9) GRANULARITY 3",
    "ADD PROJECTION sizes (SELECT grp, count() GROUP BY grp)": "PROJECTION sizes (SELECT grp, count() GROUP BY grp)",
    "ADD CONSTRAINT known CHECK ifNull(grp, '') != 'z'": "CONSTRAINT known CHECK ifNull(grp, '') != 'z'",
    "MODIFY TTL toDateTime(length(loud)) RECOMPRESS CODEC(ZSTD(2))": (
        "TTL toDateTime(length(loud)) RECOMPRESS CODEC(ZSTD(2))"
    ),
}


def add(copies, name, *commands):
    for command in commands:
        copies.execute(f"ALTER TABLE {{db}}.{name} {command}")


def assert_kept(copies, name, grp="grp"):
    sql = definition(copies, name)
    assert [it for it in ADDITIONS.values() if it.replace("grp", grp) not in sql] == [], sql


def follow(copies, problem):
    """Run the statements of a remedy."""
    statements = re.findall(r"ALTER TABLE .*?(?=;)", str(problem))
    assert statements
    for it in statements:
        copies.execute(it)


@pytest.mark.parametrize("names", [["soft"], rarer([*ENGINES, "soft"])])
def test_they_outlast_a_reload(copies, names):
    copies.start(names)
    run(copies, "DELETE FROM items WHERE id = 1")
    for name in names:
        add(copies, name, *ADDITIONS)

    copies.reload()
    run(copies, "UPDATE items SET amount = 9, grp = 'c' WHERE id = 2")

    copies.assert_exact()
    copies.assert_tidy()
    for name in names:
        assert_kept(copies, name)
    assert copies.query("SELECT loud FROM {db}.soft FINAL WHERE id < 3 ORDER BY id") == [("B",), ("C",)]


@pytest.mark.parametrize(("name", "order_by"), [("replacing", ["grp"]), rarer("merge", []), rarer("append", [])])
def test_they_follow_a_rename_in_a_rebuild_or_in_place_and_in_an_automatic_reload(copies, name, order_by):
    copies.start([name], order_by=order_by)
    add(copies, name, *ADDITIONS)

    with no_reload(copies.replica):
        run(copies, alter("RENAME COLUMN grp TO region"))
    assert_kept(copies, name, "region")
    run(copies, alter("ADD who VARCHAR2(30) DEFAULT USER"), alter("RENAME COLUMN region TO area"))

    copies.assert_exact()
    assert_kept(copies, name, "area")


def test_what_is_added_or_removed_during_the_load_counts(copies):
    copies.start(["replacing"])
    add(copies, "replacing", "ADD COLUMN early Int64 MATERIALIZED id", "ADD INDEX early early TYPE minmax")
    plan_load(copies.replica.pipeline, copies.routes[0], afresh=True)
    copies.replica.load()
    add(copies, "replacing", "DROP INDEX early", "DROP COLUMN early", *ADDITIONS)

    copies.sync()

    copies.assert_exact()
    assert_kept(copies, "replacing")
    assert "early" not in definition(copies, "replacing")
    assert copies.query("SELECT count() FROM {db}.replacing GROUP BY grp SETTINGS force_optimize_projection = 1")


def test_a_poll_that_reads_the_whole_table_keeps_them_or_leaves_nothing_behind(copies):
    copies.commit(ITEMS, insert(1))
    copies.configure(["replacing"], mode="snapshot")
    copies.replica.poll()
    copies.configure(["replacing"], mode="poll")
    copies.replica.poll(afresh=True)
    add(copies, "replacing", *ADDITIONS, "ADD INDEX by_note note TYPE minmax")
    copies.commit(alter("DROP COLUMN note"))

    with pytest.raises(TableError, match="the index by_note, which was added") as stop:
        copies.replica.poll()
    copies.assert_tidy()
    follow(copies, stop.value)
    copies.replica.poll()

    assert_kept(copies, "replacing")
    assert "note" not in definition(copies, "replacing")


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_what_the_config_no_longer_asks_for_goes(copies, is_of_an_earlier_release):
    keys = {"codecs": {"note": "ZSTD(7)"}, "settings": {"min_bytes_for_wide_part": "77"}, "ttl": ["due + 90 YEAR"]}
    if not is_of_an_earlier_release:
        keys |= {"indexes": {"theirs": "id TYPE minmax"}, "projections": {"theirs": "SELECT * ORDER BY id"}}
    copies.start(["merge"], **keys)
    add(copies, "merge", *ADDITIONS)
    if is_of_an_earlier_release:
        forget_what_was_made(copies, "merge")
    copies.configure(["merge"], exclude_columns=["amount"])

    copies.reload()

    assert_kept(copies, "merge")
    assert not re.search(r"ZSTD\(7\)|min_bytes_for_wide|theirs|`amount`|Year", definition(copies, "merge"))


def forget_what_was_made(copies, name):
    ((comment,),) = copies.query(f"SELECT comment FROM system.tables WHERE database = '{{db}}' AND name = '{name}'")
    earlier = {key: value for key, value in json.loads(comment).items() if key != "made"}
    add(copies, name, f"MODIFY COMMENT {literal(json.dumps(earlier))}")


@thorough
def test_an_earlier_releases_table_is_told_apart_by_its_view_if_nothing_else_is_known(copies):
    copies.start(["collapsing"], ttl=["due + 90 YEAR"])
    add(copies, "collapsing", "ADD COLUMN mine Int8", "ADD INDEX mine id TYPE minmax")
    copies.replica.configure(tables=[{"source": "APP.ITEMS", "target": "collapsing", "exclude_columns": ["note"]}])
    plan_load(copies.replica.pipeline, discover(copies.replica.pipeline).routes[0], afresh=True)
    forget_what_was_made(copies, "collapsing")

    copies.sync()

    sql = definition(copies, "collapsing")
    assert "`_deleted` UInt8, `mine` Int8, INDEX mine id" in sql
    assert not re.search("`note`|_sign|TTL", sql)


@pytest.mark.parametrize(
    ("name", "commands", "keys", "cause"),
    [
        (
            "soft",
            [
                "ADD COLUMN copy String DEFAULT ifNull(note, '')",
                "MATERIALIZE COLUMN copy",
                "ADD INDEX i copy TYPE set(1)",
            ],
            {"columns": {"note": {"mask": "hash"}}},
            "the column copy, .* it uses note, which the config now hides",
        ),
        rarer(
            "append", ["ADD INDEX i note TYPE minmax"], {"exclude_columns": ["note"]}, "the index i, .* it uses note"
        ),
        (
            "replacing",
            ["ADD COLUMN mark Int8", "UPDATE mark = 1 WHERE id = 2 SETTINGS mutations_sync = 2"],
            {},
            "the column mark, .* holds values that Oracle does not have",
        ),
        ("merge", ["MODIFY TTL toDateTime(id) + INTERVAL 90 YEAR"], {}, "the TTL .* removes rows"),
        (
            "merge",
            ["MODIFY COLUMN note TTL toDateTime(id) + INTERVAL 90 YEAR"],
            {},
            "the column TTL of note, .* clears",
        ),
        rarer(
            "merge",
            ["MODIFY COLUMN amount CODEC(T64)"],
            {"columns": {"amount": {"type": "String"}}},
            "the codec of amount, .* cannot be kept: .*T64",
        ),
    ],
)
def test_one_that_cannot_be_kept_stops_the_table_before_the_swap(copies, name, commands, keys, cause):
    copies.replica.configure(hash_secret="0123456789abcdef")
    copies.start([name])
    run(copies, "DELETE FROM items WHERE id = 1")
    add(copies, name, *commands)
    before = definition(copies, name)
    copies.configure([name], **keys)

    copies.reload()
    problem = copies.statuses()[name].problem
    assert re.search(cause, problem), problem
    assert definition(copies, name) == before
    follow(copies, problem)
    copies.sync()

    assert copies.states() == {name: "live"}
    assert definition(copies, name) != before
    is_hidden = "note" in str(keys)
    assert ("'new'" in str(copies.query(f"SELECT * FROM {{db}}.{name}"))) != is_hidden


@thorough
def test_columns_without_written_values_are_kept_and_a_history_keeps_the_values_too(copies):
    copies.start(["replacing", "append"])
    for name in ("replacing", "append"):
        add(copies, name, "ADD COLUMN mark Nullable(Int8) CODEC(ZSTD(4))", "ADD INDEX i mark TYPE minmax")
        add(
            copies, name, "ADD COLUMN seen DateTime DEFAULT now() - rand() % 99", "ADD COLUMN next Int64 DEFAULT id + 1"
        )
    add(copies, "append", "UPDATE mark = 1 WHERE id = 2 SETTINGS mutations_sync = 2")

    copies.reload()

    copies.assert_exact()
    for name in ("replacing", "append"):
        sql = definition(copies, name)
        assert all(it in sql for it in ("`mark` Nullable(Int8) CODEC(ZSTD(4))", "INDEX i mark", "DEFAULT now()"))
    assert copies.query("SELECT id, next FROM {db}.append WHERE mark = 1") == [(2, 3)]


def test_ddl_in_place_stops_at_one_that_it_would_break(copies):
    copies.start(["replacing"])
    add(
        copies, "replacing", "ADD COLUMN size UInt64 MATERIALIZED length(ifNull(note, ''))", "ADD COLUMN x Int8 ALIAS 1"
    )
    add(copies, "replacing", "ADD INDEX i size TYPE minmax")

    for statement, cause in [
        ("DROP COLUMN note", "the column size, .* it uses note, which Oracle has dropped"),
        ("ADD x NUMBER(3)", "the column x, .* Oracle now has a column of that name"),
    ]:
        run(copies, alter(statement))
        problem = copies.statuses()["replacing"].problem
        assert re.search(cause, problem), problem
        follow(copies, problem)
        copies.sync()
        copies.assert_exact()


@thorough
def test_a_kill_in_the_middle_of_an_alter_loses_no_projection(copies, monkeypatch):
    copies.start(["replacing"])
    add(copies, "replacing", *ADDITIONS)
    replica, faults, apply_ddl, fuses = copies.replica, Faults(), table_jobs.apply_ddl, []

    def light_and_apply(*arguments):
        if fuses:
            faults.arm(fuses.pop(), Killed())
        return apply_ddl(*arguments)

    monkeypatch.setattr(table_jobs, "apply_ddl", light_and_apply)
    with closing(FaultyClient(replica.pipeline.config.target, faults)) as client:
        replica.sinks, name = sinks_on(client), "grp"
        for fuse in count(1, 2):
            replica.commit(alter(f"RENAME COLUMN {name} TO {(name := f'g{fuse}')}"))
            fuses.append(fuse)
            with suppress(Killed):
                replica.catch_up()
            has_struck = faults.has_struck
            faults.arm(0, None)
            replica.catch_up()
            assert_kept(copies, "replacing", name)
            if not has_struck:
                break
    copies.assert_exact()
    assert fuse > 12


@thorough
def test_a_table_of_your_own_keeps_what_is_added_during_its_reload(copies):
    copies.commit(ITEMS, insert(1))
    copies.execute("CREATE DATABASE {db}")
    copies.execute(TABLE)
    copies.configure(["replacing"], computed={"twice": "id * 2"})
    copies.sync()
    plan_load(copies.replica.pipeline, copies.routes[0], afresh=True)
    add(copies, "replacing", *ADDITIONS)

    copies.sync()

    assert_kept(copies, "replacing")
    assert copies.query("SELECT twice FROM {db}.replacing_current") == [(2,)]


def test_a_projection_stays_right_beside_deletes_and_patch_parts(copies):
    copies.start(["merge"], settings={"min_bytes_for_wide_part": "0"})
    add(copies, "merge", *ADDITIONS, "MATERIALIZE PROJECTION sizes SETTINGS mutations_sync = 2")
    run(copies, "DELETE FROM items WHERE id = 2")
    assert not copies.query("SELECT 1 FROM system.parts WHERE database = '{db}' AND startsWith(name, 'patch')")
    copies.execute("DELETE FROM {db}.merge WHERE id = 1 SETTINGS lightweight_delete_mode = 'lightweight_update_force'")
    run(copies, "DELETE FROM items WHERE id = 1")
    copies.assert_counts_agree(4)

    # A clone has no patch parts, beside which no projection would be used.
    copies.execute("CREATE TABLE {db}.clone AS {db}.merge")
    add(copies, "clone", "ATTACH PARTITION ALL FROM {db}.merge")
    sizes = "SELECT grp, count() FROM {db}.clone GROUP BY grp ORDER BY grp SETTINGS force_optimize_projection = 1"
    assert copies.query(sizes) == [("a", 2), ("b", 1), (None, 1)]
