"""What kind of ClickHouse the config leads to, and the SQL that follows from that."""

from dataclasses import dataclass
from typing import Literal

from redoline.core.config.target import TargetConfig
from redoline.core.errors import ConfigError
from redoline.destinations.clickhouse.hosts.channel import Channel
from redoline.destinations.clickhouse.sql import literal, quote

Kind = Literal["server", "cluster", "replicated database", "cloud"]


@dataclass(frozen=True)
class Topology:
    """The kind of deployment, with its shards and replicas."""

    kind: Kind = "server"
    # The cluster's name in `system.clusters`.
    cluster: str = ""
    # Each shard's number of replicas, and its weight.
    replicas: tuple[int, ...] = (1,)
    weights: tuple[int, ...] = (1,)
    keeper_path: str = ""

    @property
    def is_replicated(self) -> bool:
        return self.kind != "server"

    @property
    def is_sharded(self) -> bool:
        return len(self.weights) > 1

    @property
    def spreads_ddl(self) -> bool:
        """Tell whether its databases send DDL to all hosts by themselves, without ON CLUSTER."""
        return self.kind in ("replicated database", "cloud")

    @property
    def on_cluster(self) -> str:
        """The ON CLUSTER clause, if any, for DDL that users are told to run."""
        return f" ON CLUSTER {quote(self.cluster)}" if self.kind == "cluster" else ""

    @property
    def database_engines(self) -> tuple[str, ...]:
        """The database engines that can exchange two tables and that distribute DDL as this kind expects."""
        return {
            "server": ("Atomic", "Shared"),
            "cluster": ("Atomic",),
            "replicated database": ("Replicated",),
            "cloud": ("Shared", "Replicated"),
        }[self.kind]

    def engine(self, plain: str) -> str:
        """Return this deployment's form of a MergeTree engine. Cloud converts it to a Shared engine by itself."""
        if self.kind in ("server", "cloud"):
            return plain
        name, _, arguments = plain.removesuffix(")").partition("(")
        # A Replicated database refuses a Keeper path. Its default path has the table's UUID, like ours.
        in_keeper = [literal(self.keeper_path), "'{replica}'"] if self.kind == "cluster" else []
        return f"Replicated{name}({', '.join(filter(None, [*in_keeper, arguments]))})"


def find_topology(channel: Channel, config: TargetConfig) -> Topology:
    if channel.server.setting("cloud_mode") == "1":
        return Topology("cloud", "default")
    is_replicated = channel.rows(
        f"SELECT 1 FROM system.databases WHERE name = {literal(config.database)} AND engine = 'Replicated'"
    )
    # A Replicated database is also a cluster of that name.
    if not (cluster := config.cluster or (config.database if is_replicated else None)):
        if len(config.url) > 1:
            raise ConfigError(
                "`target.url` lists several hosts, but nothing says that they hold the same rows.",
                remedy="Name their cluster in `target.cluster`, or give the address of one server.",
            )
        return Topology()
    shards = channel.rows(
        f"SELECT count(), any(shard_weight) FROM system.clusters WHERE cluster = {literal(cluster)} "
        "GROUP BY shard_num ORDER BY shard_num"
    )
    if not shards:
        names = ", ".join(name for (name,) in channel.rows("SELECT DISTINCT cluster FROM system.clusters ORDER BY 1"))
        raise ConfigError(
            f"ClickHouse at {channel.server.url} has no cluster {cluster}. It has: {names or 'none'}.",
            remedy="Correct `target.cluster` or `target.url`.",
        )
    replicas, weights = zip(*shards, strict=True)
    if config.quorum and config.quorum > min(replicas):
        raise ConfigError(
            f"`target.quorum` is {config.quorum}, but a shard of cluster {cluster} has only {min(replicas)} replicas.",
            remedy="Lower it, or leave it out.",
        )
    kind: Kind = "replicated database" if is_replicated else "cluster"
    return Topology(kind, cluster, replicas, weights, config.keeper_path)
