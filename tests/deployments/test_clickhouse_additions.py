"""A user's additions and the config's clauses, on replicas and shards."""

from contextlib import closing

import pytest

from tests.ddl.checks import alter, rarer, run, thorough
from tests.ddl.conftest import _short_waits  # noqa: F401
from tests.deployments.clusters import copies, deploy, second_engine  # noqa: F401
from tests.deployments.test_clickhouse_users import FOR_ONE_SERVER, as_user
from tests.engines.copies import ITEMS, Copies, insert
from tests.engines.test_additions import ADDITIONS, add, assert_kept

# ruff: noqa: F811


@pytest.mark.parametrize("target", ["replicas", *map(rarer, ["shards", "sharded database", "cloud"])])
def test_they_outlast_a_reload_and_ddl_on_every_shard(copies, deploy, target):
    deploy(target)
    copies.commit(ITEMS, *map(insert, range(1, 7)), "COMMENT ON COLUMN items.id IS 'The key'")
    keys = {"indexes": {"i": "grp TYPE minmax"}, "projections": {"p": "SELECT * ORDER BY id"}, "computed": {"n": "-id"}}
    copies.configure(["replacing"], **keys)
    copies.sync()
    for command in ADDITIONS:  # on the last shard alone
        copies.replica.engines[-1].ask(f"ALTER TABLE {copies.replica.database}.replacing {command}")

    copies.reload()
    run(copies, alter("RENAME COLUMN grp TO region"), "DELETE FROM items WHERE id > 2")

    assert sorted(copies.query("SELECT n FROM {db}.replacing_current")) == [(-2,), (-1,)]
    shards = copies.query("SELECT create_table_query FROM system.tables WHERE database = '{db}' AND name = 'replacing'")
    expected = ["INDEX i ", "PROJECTION p ", "'The key'", *(it.replace("grp", "region") for it in ADDITIONS.values())]
    assert [[it for it in expected if it not in sql] for (sql,) in shards] == [[]] * len(copies.replica.engines)


@thorough
def test_the_documented_grants_suffice(replica):
    with as_user(replica, FOR_ONE_SERVER), closing((copies := Copies(replica)).driver):
        copies.commit(ITEMS, insert(1), "COMMENT ON COLUMN items.id IS 'The key'")
        copies.configure(["replacing"], computed={"n": "-id"})
        copies.sync()
        add(copies, "replacing", *ADDITIONS)

        copies.reload()
        run(copies, alter("RENAME COLUMN grp TO region"), alter("RENAME COLUMN id TO k"))

        assert_kept(copies, "replacing", "region")
        assert copies.query("SELECT k, n FROM {db}.replacing_current") == [(1, -1)]
