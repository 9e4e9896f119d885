"""Replicated shards, on a cluster or in ClickHouse Cloud."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from redoline.core.config.target import TargetConfig
from redoline.core.errors import BacklogError, ClickHouseError, ConfigError, TransientClickHouseError
from redoline.core.retry import polling
from redoline.destinations.clickhouse.hosts.channel import Channel, Reply, Session
from redoline.destinations.clickhouse.hosts.server import NO_SUCH_SESSION, QUERY_ID_IN_USE, TIMED_OUT, Server, Settings
from redoline.destinations.clickhouse.hosts.shard import Preconditions, SessionShard
from redoline.destinations.clickhouse.hosts.spreading import hosts_behind, on_cluster
from redoline.destinations.clickhouse.hosts.topology import Topology
from redoline.destinations.clickhouse.sql import TableRef, literal, quote

# After these errors another replica may do better.
_UNFIT_REPLICA = (TIMED_OUT, 225, 242, 999)
# How long a replica is given to fetch missing parts, and to finish its mutations.
_FETCH_SECONDS, MUTATION_SECONDS = 60, 5.0


@dataclass
class Cluster:
    """The state that all the shards of a cluster share."""

    config: TargetConfig
    topology: Topology
    servers: Sequence[Server]
    # The databases that Redoline has used.
    databases: set[str]
    fence: Callable[[], str | None]
    # Each shard's `{shard}` macro. It is the macro, and not `system.clusters`, that makes hosts replicas of each other.
    macros: dict[int, str] = field(default_factory=dict)


def shard_of(session: Session, cluster: Cluster) -> tuple[int, str]:
    """Return the number of the server's shard, and its name among the cluster's hosts."""
    name, url, macros = cluster.topology.cluster, session.server.url, cluster.macros
    found = session.rows(
        "SELECT shard_num, concat(host_name, ':', toString(port)), getMacro('shard') FROM system.clusters "
        f"WHERE cluster = {literal(name)} AND is_local"
    )
    if len(found) != 1:
        raise ConfigError(
            f"ClickHouse at {url} is {'several' if found else 'none'} of the hosts of cluster {name}.",
            remedy="Give only that cluster's hosts in `target.url`. Each must hold one replica of one shard.",
        )
    ((number, host, macro),) = found
    if macros.get(number, macro) != macro or macro in (it for other, it in macros.copy().items() if other != number):
        raise ConfigError(
            f"ClickHouse at {url} is in shard {number} of cluster {name}, but with its macro shard = {macro} "
            "it is not a replica of just that shard's hosts.",
            remedy="Give the replicas of each shard one `shard` macro, and each shard another.",
        )
    macros[number] = macro
    return number, host


class Replicas(SessionShard):
    """Makes one shard's replicas act as one server: a replica syncs with the others before it runs a statement."""

    def __init__(self, cluster: Cluster, number: int) -> None:
        """Shards are numbered from 1."""
        super().__init__(cluster.servers[0])
        self._cluster, self._topology, self._number = cluster, cluster.topology, number
        # The server that was used last comes first.
        self._servers = list(cluster.servers)
        self._checking_sessions: set[Server] = set()

    @property
    def server(self) -> Server:
        return _first_to_answer(self._servers)

    def insert_settings(self) -> Settings:
        # With `auto`, a misconfigured host that has no replicas would be a majority by itself.
        quorum = self._cluster.config.quorum or self._replicas // 2 + 1
        # A statement that has lost Keeper must fail, and not land after its replay on another host.
        return {"insert_quorum": quorum, "insert_quorum_parallel": 1, "insert_keeper_max_retries": 0}

    def count_running(self, condition: str) -> int:
        """Count such queries on all of its replicas."""
        return self.run(partial(self._count_running, condition), Preconditions())

    @property
    def _replicas(self) -> int:
        return self._topology.replicas[self._number - 1]

    @property
    def _databases(self) -> str:
        return ", ".join(map(literal, sorted(self._cluster.databases)))

    def _open(self) -> Session:
        failure = None
        for server in self._servers:
            try:
                self._require_sessions(server)
                if self._join(session := Session(server)):
                    self._servers = sorted(self._servers, key=lambda it: it is not server)
                    return session
            except TransientClickHouseError as error:
                if error.code == NO_SUCH_SESSION:  # the server is up, so the caller tries another session
                    raise
                failure = failure or error
        raise failure or ConfigError(
            f"`target.url` leads to no host of shard {self._number} of cluster {self._topology.cluster}.",
            remedy="List at least one address for each shard. Each address must lead to the hosts of only one.",
        )

    def _require_sessions(self, server: Server) -> None:
        if server not in self._checking_sessions and not Session.are_checked_by(server):
            raise ConfigError(
                f"{server.url} does not pass `session_check` on to ClickHouse, so a replica that lags could be read.",
                remedy="Have that proxy keep every URL parameter, or list the hosts themselves in `target.url`.",
            )
        self._checking_sessions.add(server)

    def _join(self, session: Session) -> bool:
        """Tell whether the server is of this shard. Raise unless it has run all the DDL so far."""
        number, session.host = shard_of(session, self._cluster)
        if number != self._number:
            return False
        if session.host in self._run_earlier_ddl(session):
            raise TransientClickHouseError(
                TIMED_OUT,
                f"ClickHouse at {session.server.url} has not run all of the cluster's DDL yet.",
                remedy="See `system.distributed_ddl_queue`, and whether that host can reach Keeper.",
            )
        return True

    def _run_earlier_ddl(self, session: Session) -> set[str]:
        """Have the host run all earlier DDL, and return the hosts that are still behind."""
        cluster = self._topology.cluster
        if not self._topology.spreads_ddl:
            return hosts_behind(session, cluster, self._cluster.config.database)
        replicated = f"SELECT name FROM system.databases WHERE engine = 'Replicated' AND name IN ({self._databases})"
        for (database,) in session.rows(replicated):
            session.query(f"SYSTEM SYNC DATABASE REPLICA {quote(database)}")
        if not (fence := self._cluster.fence()):
            return set()
        # Fence databases are created and dropped through the cluster's DDL queue, so that queue is awaited too.
        return on_cluster(session, cluster, f"DROP DATABASE IF EXISTS {quote(f'{fence}_nothing')}", "", {})

    def _prepare(self, session: Session, needs: Preconditions) -> None:
        # ClickHouse keeps a query id unique only within one server. It is checked first, so that the rows of a
        # statement that has just ended are fetched too.
        if needs.query_id and self._count_running(f"query_id = {literal(needs.query_id)}", session):
            cause = f"A host of cluster {self._topology.cluster} is still running statement {needs.query_id}."
            raise BacklogError(QUERY_ID_IN_USE, cause, remedy="See `system.processes` on each host.")
        for table in (*needs.reads, *needs.watches):
            _fetch(session, table)
        if needs.reads:
            _await_deletes(session, needs.reads)

    def _count_running(self, condition: str, channel: Channel) -> int:
        is_cloud = self._topology.kind == "cloud"
        macro, ours = ("''", "") if is_cloud else ("getMacro('shard')", self._cluster.macros[self._number])
        on_each = f"SELECT {macro} AS shard, countIf({condition}) AS queries FROM system.processes"
        hosts = channel.rows(
            f"SELECT shard, queries FROM clusterAllReplicas({literal(self._topology.cluster)}, view({on_each}))",
            {"skip_unavailable_shards": 1},
        )
        counts = [queries for shard, queries in hosts if shard == ours]
        if not is_cloud and len(counts) < self._replicas:
            self._require_others_gone(channel, len(counts))
        return int(sum(counts))

    def _require_others_gone(self, channel: Channel, answered: int) -> None:
        """A replica that cannot be asked may still be writing, for as long as Keeper hears from it."""
        ((active,),) = channel.rows(
            "SELECT max(active_replicas) FROM system.replicas "
            f"WHERE database IN ({self._databases}) AND total_replicas <= {self._replicas}"
        )
        if active > answered:
            raise BacklogError(
                None,
                f"A replica of shard {self._number} does not answer {channel.server.url}, but still reaches Keeper.",
                remedy="If it has just failed, this passes within a minute. Else restore its network, or stop it.",
            )

    def _note_failure(self, server: Server | None, error: ClickHouseError) -> None:
        if error.code == QUERY_ID_IN_USE:
            return
        self.invalidate()
        if error.code in _UNFIT_REPLICA or (error.code is None and not isinstance(error, BacklogError)):
            self._servers = sorted(self._servers, key=lambda it: it is server)


class CloudReplicas(Replicas):
    """ClickHouse Cloud's replicas, which share their storage and catalog, so inserts need no quorum setting."""

    def run(self, work: Callable[[Channel], Reply], needs: Preconditions) -> Reply:
        if needs.reads or needs.watches or needs.query_id:
            return super().run(work, needs)
        return work(self._channel)

    def insert_settings(self) -> Settings:
        return {"insert_keeper_max_retries": 0}

    def _join(self, session: Session) -> bool:
        return True


def _first_to_answer(servers: Sequence[Server]) -> Server:
    for server in servers[:-1]:
        with suppress(TransientClickHouseError):
            server.setting("readonly")  # it connects, unless it is connected
            return server
    return servers[-1]


def _fetch(session: Session, table: TableRef) -> None:
    """LIGHTWEIGHT waits for inserts and truncations, and not for merges."""
    try:
        session.query(f"SYSTEM SYNC REPLICA {table.sql} LIGHTWEIGHT", {"receive_timeout": _FETCH_SECONDS})
    except TransientClickHouseError as error:
        if error.code != TIMED_OUT:
            raise
        raise BacklogError(
            TIMED_OUT,
            f"ClickHouse at {session.server.url} has not fetched all of {table} from the other replicas yet.",
            remedy="See `system.replication_queue`. Bring back the replica that has those rows.",
        ) from None


def _await_deletes(session: Session, tables: Sequence[TableRef]) -> None:
    """Each replica runs a mutation by itself, so one that has ended elsewhere may not have ended here."""
    among = " OR ".join(f"({it.is_it('table')})" for it in tables)
    unfinished = f"SELECT mutation_id, table FROM system.mutations WHERE NOT is_done AND ({among})"
    for _ in polling(timeout=MUTATION_SECONDS):
        if not (pending := session.rows(unfinished)):
            return
    cause = f"ClickHouse at {session.server.url} is still running {pending[0][0]} on {pending[0][1]}."
    raise BacklogError(None, cause, remedy="See `system.mutations` on that replica.")
