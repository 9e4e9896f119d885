"""The usual replica, with a cluster or Cloud as its target."""

from collections import Counter
from contextlib import ExitStack, closing

import clickhouse_connect
import pytest

from redoline.destinations.clickhouse.client import Client
from redoline_sandbox.cluster import Cluster, Engine, engine_process
from redoline_sandbox.compare import clickhouse_rows
from tests.engines.copies import Copies
from tests.support.replica import sinks_on

# The kind, the number of shards, and whether requests go through a load balancer.
TARGETS = {
    "replicas": ("cluster", 1, False),
    "balanced": ("cluster", 1, True),
    "shards": ("cluster", 2, True),
    "replicated database": ("replicated database", 1, True),
    "sharded database": ("replicated database", 2, True),
    "cloud": ("cloud", 1, True),
}


@pytest.fixture(scope="session")
def second_engine(tmp_path_factory):
    with engine_process(tmp_path_factory.mktemp("second_shard")) as engine:
        yield engine


@pytest.fixture
def deploy(replica, request):
    """Give a function that points the replica at a new cluster. The tests' own queries go straight to its engines."""

    def deploy(target, replicas=2, version=None, **settings):
        kind, shards, is_balanced = TARGETS[target]
        engines = [Engine(replica.clickhouse.url, replica.clickhouse.password)]
        if shards > 1:
            engines.append(second := request.getfixturevalue("second_engine"))
            stack.callback(second.ask, f"DROP DATABASE IF EXISTS {replica.database} SYNC")
        name = {"cluster": "main", "cloud": "default"}.get(kind, replica.database)
        cluster = stack.enter_context(Cluster(engines, replicas, kind, name, version))
        clusters.append(cluster)
        for engine in engines if kind == "replicated database" else ():
            engine.ask(f"CREATE DATABASE {replica.database}")
        urls = [cluster.balancer(it + 1) for it in range(shards)] if is_balanced else [it.url for it in cluster.hosts]
        named = {"cluster": name} if kind == "cluster" else {}
        retarget(replica, **{"url": urls, "password": cluster.password} | named | settings)
        replica.query = lambda sql: sorted(_of_all(engines, sql.replace("{db}", replica.database)), key=repr)
        replica.engines = engines
        return cluster

    clusters = []
    with ExitStack() as stack:
        stack.callback(setattr, replica, "client", replica.client)  # which drops the database
        yield deploy
    assert [hazard for it in clusters for hazard in it.hazards] == []


def retarget(replica, **target):
    """As a new process would, it knows nothing of the hosts yet."""
    target = replica.config.pop("target") | target
    replica.configure(target={name: value for name, value in target.items() if value is not None})
    replica.client = Client(replica.pipeline.config.target)
    replica.sinks = sinks_on(replica.client)


def _of_all(engines, sql):
    return sum((clickhouse_rows(it, sql) for it in engines), Counter()).elements()


class ShardedCopies(Copies):
    """A view shows one engine's rows, so this asks them all."""

    def query(self, sql):
        rows, first = super().query(sql), self.driver
        for it in getattr(self.replica, "engines", [])[1:]:
            with closing(clickhouse_connect.get_client(dsn=it.url, password=it.password)) as self.driver:
                rows += super().query(sql)
        self.driver = first
        return rows

    def assert_tidy(self):
        own = self.query("SELECT name FROM system.tables WHERE database = '{db}' AND startsWith(name, '_redoline')")
        assert [name for (name,) in own if not name.startswith("_redoline_rows_")] == []


@pytest.fixture
def copies(replica):
    copies = ShardedCopies(replica)
    with closing(copies.driver):
        yield copies
