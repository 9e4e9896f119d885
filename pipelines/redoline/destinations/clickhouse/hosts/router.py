"""Discovers the servers that a config leads to, and groups them into shards."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pydantic import SecretStr

from redoline.core.config.target import TargetConfig
from redoline.core.errors import BacklogError, ClickHouseError, TransientClickHouseError
from redoline.destinations.clickhouse.hosts.channel import Channel, Session
from redoline.destinations.clickhouse.hosts.replicas import CloudReplicas, Cluster, Replicas, shard_of
from redoline.destinations.clickhouse.hosts.server import TIMED_OUT, Server, Settings
from redoline.destinations.clickhouse.hosts.shard import Preconditions, Shard, lone_server
from redoline.destinations.clickhouse.hosts.spreading import BY_THE_DATABASE, hosts_behind, on_cluster
from redoline.destinations.clickhouse.hosts.topology import Topology, find_topology


@dataclass(frozen=True)
class Ddl:
    """A DDL statement. ON CLUSTER, if it is needed, goes between `head` and `tail`."""

    head: str
    tail: str
    settings: Callable[[Channel], Settings]
    needs: Preconditions
    # Unless this is set, the statement succeeds without the hosts that are down or slow.
    awaits_all: bool = False

    @property
    def sql(self) -> str:
        return f"{self.head} {self.tail}".rstrip()


class Router:
    """Gives the client its shards, and runs DDL on all of their hosts."""

    def __init__(
        self, config: TargetConfig, password: Callable[[], SecretStr], fence: Callable[[], str | None], *, direct: bool
    ) -> None:
        servers = [Server(url, config, password, direct=direct) for url in config.url]
        self._cluster = Cluster(config, Topology(), servers, {config.database}, fence)
        self._shards: Sequence[Shard] = [Shard(servers[0])] if direct else []
        self._finding = threading.Lock()

    @property
    def shards(self) -> Sequence[Shard]:
        self._find()
        return self._shards

    @property
    def topology(self) -> Topology:
        self._find()
        return self._cluster.topology

    @property
    def any_channel(self) -> Channel:
        """A channel for questions that need neither an up-to-date replica nor the grants for syncing one."""
        return Channel(self.shards[0].server)

    def close(self) -> None:
        for server in self._cluster.servers:
            server.close()

    def invalidate(self) -> None:
        for shard in self._shards:
            shard.invalidate()

    def use_databases(self, names: Iterable[str]) -> None:
        if new := set(names) - self._cluster.databases:
            self._cluster.databases = self._cluster.databases | new
            self.invalidate()

    def check_hosts(self) -> list[str]:
        failures = []
        if self.topology.kind in ("cluster", "replicated database"):
            for server in self._cluster.servers:
                try:
                    shard_of(Session(server), self._cluster)
                except TransientClickHouseError as error:
                    failures.append(error.cause)
        self._reach_every_shard()
        return failures

    def name_shards(self) -> tuple[str, ...]:
        self._reach_every_shard()
        named = ((self._cluster.macros[number], weight) for number, weight in enumerate(self.topology.weights, 1))
        return tuple(name if weight == 1 else f"{name} (weight {weight})" for name, weight in named)

    def count_running(self, condition: str) -> int:
        if not self.topology.is_replicated:
            sql = f"SELECT count() FROM system.processes WHERE {condition}"
            return int(self.shards[0].run(lambda channel: channel.rows(sql)[0][0], Preconditions()))
        return sum(shard.count_running(condition) for shard in self.shards if isinstance(shard, Replicas))

    def spread(self, ddl: Ddl) -> None:
        if not self.topology.spreads_ddl:
            self.spread_on_cluster(ddl)
            return
        self.through_the_database(
            self.shards[0], lambda channel, waits: channel.query(ddl.sql, {**ddl.settings(channel), **waits}), ddl.needs
        )

    def through_the_database(
        self, shard: Shard, send: Callable[[Channel, Settings], object], needs: Preconditions
    ) -> None:
        try:
            shard.run(lambda channel: send(channel, BY_THE_DATABASE), needs)
        finally:
            if self.topology.kind != "cloud":  # the reply does not say which hosts were left out
                self.invalidate()

    def spread_on_cluster(self, ddl: Ddl) -> None:
        def send(channel: Channel) -> tuple[str, set[str]]:
            return channel.host, on_cluster(channel, self.topology.cluster, ddl.head, ddl.tail, ddl.settings(channel))

        try:
            host, behind = self.shards[0].run(send, ddl.needs)
        except ClickHouseError:
            self.invalidate()
            raise
        if behind:  # these hosts get no further statement until they have run this one
            self.invalidate()
            if ddl.awaits_all or host in behind:
                raise self._held_up_by(behind, ddl.head)

    def require_all_hosts(self, why: str) -> None:
        if self.topology.kind != "cluster":  # the other kinds keep a shared catalog, from which any host can recover
            return
        cluster, database = self.topology.cluster, self._cluster.config.database
        if behind := self.shards[0].run(lambda channel: hosts_behind(channel, cluster, database), Preconditions()):
            self.invalidate()
            raise self._held_up_by(behind, why)

    def _reach_every_shard(self) -> None:
        for shard in self.shards:
            shard.run(lambda channel: None, Preconditions())

    def _held_up_by(self, hosts: set[str], what: str) -> BacklogError:
        return BacklogError(
            TIMED_OUT,
            f"{what} waits for {', '.join(sorted(hosts))} of cluster {self.topology.cluster}.",
            remedy="If that host is down, bring it back or take it out of the cluster. "
            "See `system.distributed_ddl_queue`.",
        )

    def _find(self) -> None:
        if not self._shards:
            with self._finding:
                self._shards = self._shards or self._find_shards()

    def _find_shards(self) -> Sequence[Shard]:
        failure = None
        for server in self._cluster.servers:
            try:
                topology = find_topology(Channel(server), self._cluster.config)
            except TransientClickHouseError as error:
                failure = failure or error
                continue
            if not topology.is_replicated:
                return [lone_server(server)]
            self._cluster.topology = topology
            kind = CloudReplicas if topology.kind == "cloud" else Replicas
            self._cluster.servers = sorted(self._cluster.servers, key=lambda it: it is not server)
            return [kind(self._cluster, number) for number in range(1, len(topology.weights) + 1)]
        assert failure
        raise failure
