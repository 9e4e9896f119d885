"""Hosts that fail, lag, sleep, or are not what the config says."""

import threading
from collections import Counter
from contextlib import suppress

import pytest
from pydantic import ValidationError

from redoline.core.config.target import TargetConfig
from redoline.core.errors import (
    BacklogError,
    ClickHouseError,
    ConfigError,
    LeaseLostError,
    TableError,
    TransientClickHouseError,
)
from redoline.destinations.clickhouse import preflight
from redoline.destinations.clickhouse.client import Client, TableRef
from redoline.destinations.clickhouse.definition import Definition
from redoline.destinations.clickhouse.tables import Tables
from redoline.operations.loading.planning import plan_load
from tests.ddl.checks import alter, rarer, run, thorough
from tests.ddl.conftest import _short_waits  # noqa: F401
from tests.deployments.clusters import copies, deploy, retarget, second_engine  # noqa: F401
from tests.engines.copies import insert
from tests.engines.test_replays import assert_each_change_is_kept_once, change_six_rows
from tests.support.processes import eventually

# ruff: noqa: F811


def step(copies):
    """The first try may only find out that a host is down."""
    copies.replica.configure(retry={"first_wait_seconds": 0, "longest_wait_seconds": 0})
    with copies.writer() as step:
        step()
        step()


def problems(replica):
    return [it.problem for it in preflight.findings(replica.client, [replica.database])]


@pytest.mark.parametrize("writes", [[3], pytest.param(range(1, 9), marks=thorough)], ids=str)
def test_a_host_that_dies_as_it_stores_rows_is_followed_by_another(copies, deploy, writes):
    cluster = deploy("replicas", replicas=3)
    copies.start(["append", "collapsing", "summing"])

    def die(host, sql, run):
        run()
        if sql.startswith("INSERT") and next(countdown, None) == 1:
            host.stop()
            raise ConnectionError

    for round, nth in enumerate(writes, 1):
        countdown, cluster.around_query = iter(range(nth, 0, -1)), die
        change_six_rows(copies)
        copies.sync()

        copies.assert_exact()
        assert_each_change_is_kept_once(copies, 8 * round)
        assert nth > 7 or [it.answers for it in cluster.hosts].count(False) == 1
        for host in cluster.hosts:
            host.start()


def test_a_table_waits_while_too_few_replicas_could_keep_its_rows(copies, deploy):
    cluster = deploy("replicas")
    copies.start(["replacing"])
    cluster.hosts[0].stop()
    copies.commit(insert(7))

    step(copies)
    assert "less than requested quorum" in copies.statuses()["replacing"].slowed
    assert [cluster.hosts[0].url in it for it in problems(copies.replica)] == [True]

    retarget(copies.replica, quorum=1)
    copies.sync()
    copies.assert_exact()


def test_a_replica_does_not_go_on_without_rows_that_only_a_dead_one_has(copies, deploy):
    cluster = deploy("replicas", quorum=1)
    copies.start(["collapsing"])
    run(copies.replica, insert(7))
    cluster.hosts[0].stop()
    copies.commit("UPDATE items SET amount = 0")

    step(copies)
    assert "has not fetched all of" in copies.statuses()["collapsing"].slowed

    cluster.hosts[0].start()
    copies.sync()
    copies.assert_exact()


def test_a_turn_holds_across_hosts_and_while_one_cannot_be_asked(replica, deploy):
    cluster = deploy("replicas", replicas=3)
    first, config = cluster.hosts[0], replica.client.config
    replica.client.create_database(replica.database)
    replica.client.create(TableRef(replica.database, "any"), Definition({"id": "Int32"}, "MergeTree", []))
    has_begun, may_end = threading.Event(), threading.Event()
    cluster.around_query = lambda _, sql, run: (sql == "SELECT 'slow'" and (has_begun.set(), may_end.wait(60)), run())
    frozen = Client(config, fence=lambda: replica.database)
    orphan = threading.Thread(target=frozen.execute, args=("SELECT 'slow'",), kwargs={"query_id": "ours"})
    orphan.start()
    has_begun.wait(60)
    successor = Client(config.of_one_host(cluster.hosts[1].url))
    try:
        assert successor.running_in(replica.database) == 1
        with pytest.raises(BacklogError, match="still running statement ours"):
            successor.execute("SELECT 1", query_id="ours")
        first.answers = False
        with pytest.raises(BacklogError, match="still reaches Keeper"):
            successor.execute("SELECT 1", query_id="ours")
        first.stop()
        successor.execute("SELECT 1", query_id="ours")
    finally:
        may_end.set()
        orphan.join()


@pytest.mark.parametrize("target", ["shards", "replicated database", "cloud"])
def test_a_fenced_writer_is_refused_by_every_host(copies, deploy, target):
    deploy(target)
    replica, lease = copies.replica, f"_redoline_lease_{copies.replica.database}"
    successor, fenced = replica.client, Client(replica.client.config, fence=lambda: lease)
    successor.create_database(lease)
    successor.create_database(replica.database)
    fenced.create(table := TableRef(replica.database, "any"), Definition({"id": "Int32"}, "MergeTree", []))
    fenced.insert_select(table, ["id"], "SELECT 1", query_id="ours")

    successor.drop_database(lease)

    for _ in range(2):
        with pytest.raises(LeaseLostError):
            fenced.insert_select(table, ["id"], "SELECT 2", query_id="ours")
    assert set(copies.query("SELECT id FROM {db}.any")) == {(1,)}
    assert copies.query(f"SELECT 1 FROM system.databases WHERE name = '{lease}'") == []


def test_a_host_that_is_behind_with_ddl_is_passed_over(copies, deploy):
    cluster, hosts = deploy("replicas"), Counter()
    copies.start(["collapsing"])
    cluster.hosts[0].is_slow = True
    cluster.around_query = lambda host, sql, run: (hosts.update([host.name] * sql.startswith("INSERT")), run())
    copies.commit("UPDATE items SET amount = 0")
    for _ in range(2):
        step(copies)

    copies.assert_exact()
    assert set(hosts) == {cluster.hosts[1].name}


@pytest.mark.parametrize("statement", ["RENAME COLUMN", rarer("ADD COLUMN"), rarer("EXCHANGE")])
def test_ddl_that_timed_out_on_one_host_is_not_done_twice(copies, deploy, statement):
    cluster, struck = deploy("replicas"), []
    copies.start(["replacing"])

    def time_out_once(_, sql, run):
        if statement in sql and not struck:
            struck.append(sql)
            cluster.hosts[1].is_slow = True
            run()
            cluster.hosts[1].is_slow = False
            raise ConnectionError
        run()

    cluster.around_query = time_out_once
    if statement == "EXCHANGE":
        copies.reload()
    run(copies.replica, alter("RENAME COLUMN note TO remark" if "RENAME" in statement else "ADD extra NUMBER(4)"))
    run(copies.replica, "UPDATE items SET amount = 0")

    assert struck
    copies.assert_exact()
    assert copies.query("SELECT name FROM system.columns WHERE database = '{db}' AND name LIKE '%until%'") == []


def test_no_table_is_made_while_a_host_is_down(copies, deploy):
    cluster = deploy("replicas", replicas=3)
    copies.start(["replacing"])
    cluster.hosts[2].stop()
    plan = copies.replica.pipeline.state.plans(copies.routes)[copies.routes[0].id]

    with pytest.raises(BacklogError, match="waits for ch1-3:9000 of cluster main"):
        Tables(copies.replica.client, copies.replica.pipeline.owner).create_stage(plan.target, "0" * 16)


def test_a_table_that_was_made_for_another_kind_of_target_is_paused(copies, deploy):
    copies.start(["replacing"])
    deploy("replicas")
    copies.commit(insert(7))
    step(copies)

    assert "which only one host would hold" in copies.statuses()["replacing"].problem
    with pytest.raises(TableError, match="ON CLUSTER `main`"):
        plan_load(copies.replica.pipeline, copies.routes[0], afresh=True)


@pytest.mark.parametrize("before", [rarer("replicas"), "shards"])
def test_a_table_is_paused_when_shards_are_added_or_reordered(copies, deploy, before):
    deploy(before)
    copies.start(["replacing"])
    for host in deploy("shards").hosts:
        host.macro = f"0{3 - host.shard}"
    step(copies)

    assert "and the target has the shards 02, 01" in copies.statuses()["replacing"].problem


def test_hosts_that_are_not_replicas_of_each_other_are_refused(replica, deploy):
    cluster = deploy("replicas")
    cluster.hosts[1].macro = "02"
    with pytest.raises(ConfigError, match="not a replica of just that shard's hosts"):
        problems(replica)

    retarget(replica, cluster=None)
    with pytest.raises(ConfigError, match="nothing says that they hold the same rows"):
        problems(replica)

    retarget(replica, cluster="other")
    with pytest.raises(ConfigError, match=r"has no cluster other\. It has: main"):
        problems(replica)


def test_a_shard_without_an_address_is_refused(replica, deploy):
    cluster = deploy("shards")
    retarget(replica, url=cluster.hosts[0].url)

    with pytest.raises(ConfigError, match="no host of shard 2"):
        problems(replica)


def test_a_balancer_is_refused_without_its_clusters_name_and_one_host_is_not(replica, deploy):
    cluster = deploy("balanced", cluster=None)
    with pytest.raises(ConfigError, match="leads to several ClickHouse servers"):
        problems(replica)

    retarget(replica, url=cluster.hosts[0].url)
    assert problems(replica) == []
    asked = []
    cluster.around_query = lambda _, sql, run: (asked.append(sql), run())
    replica.client.execute("SELECT 1")
    assert asked == ["SELECT 1"]


def test_a_proxy_that_would_let_a_session_change_hosts_is_refused(replica, deploy):
    cluster = deploy("replicas")
    retarget(replica, url=cluster.balancer(drops=["session_check"]))

    with pytest.raises(ConfigError, match="does not pass `session_check` on"):
        problems(replica)


def test_a_release_that_is_too_old_is_refused(replica, monkeypatch):
    monkeypatch.setattr(Client, "release", (24, 8))

    assert problems(replica) == ["ClickHouse 24.8 is too old."]


def test_an_idle_service_is_waited_for(replica, deploy):
    cluster = deploy("cloud")
    for host in cluster.hosts:
        host.stop()
    with pytest.raises(TransientClickHouseError):
        problems(replica)

    retarget(replica, wake_seconds=60)
    threading.Timer(0.5, cluster.hosts[1].start).start()
    assert problems(replica) == []


def test_the_rights_that_replicas_need_are_named(replica, deploy, monkeypatch):
    deploy("replicas")
    monkeypatch.setattr(Client, "is_granted", lambda _, it: not it.startswith(("SYSTEM", "CLUSTER")))

    (finding,) = preflight.findings(replica.client, ["sales"])

    assert finding.fix == "GRANT SYSTEM SYNC REPLICA ON `sales`.*, CLUSTER ON *.* TO `default`;"


def test_a_keeper_path_that_a_swap_would_break_is_refused():
    with pytest.raises(ValidationError, match="must hold"):
        TargetConfig(url="http://localhost", keeper_path="/clickhouse/tables/{shard}/{database}/{table}")


@pytest.mark.parametrize(
    "statement",
    ["SELECT * FROM {0}.any", "CREATE TABLE {0}.other (id Int32) ENGINE = Memory"],
    ids=["a read that may be stale", "DDL for one host"],
)
def test_the_sandbox_fails_what_only_luck_would_make_right(replica, deploy, statement):
    cluster = deploy("replicas")
    replica.client.create_database(replica.database)
    replica.client.create(table := TableRef(replica.database, "any"), Definition({"id": "Int32"}, "MergeTree", []))
    replica.client.insert_select(table, ["id"], "SELECT 1", query_id="ours")

    with suppress(ClickHouseError):
        Client(replica.client.config.of_one_host(cluster.hosts[1].url), direct=True).execute(
            statement.format(replica.database)
        )

    assert cluster.hazards.pop()


@thorough
def test_ddl_waits_for_a_host_that_is_down(copies, deploy):
    cluster = deploy("replicas", replicas=3)
    copies.start(["replacing"])
    cluster.hosts[2].stop()
    copies.commit(alter("ADD extra NUMBER(4) DEFAULT 3"))
    with copies.writer() as step:
        eventually(lambda: (step(), "waits for ch1-3" in (copies.statuses()["replacing"].slowed or ""))[1])

    cluster.hosts[2].start()
    copies.sync()
    copies.assert_exact()
