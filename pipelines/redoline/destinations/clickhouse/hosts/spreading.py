"""Distributed DDL. Every host runs these statements in the same order, and one that is down runs them on its return."""

from redoline.destinations.clickhouse.hosts.channel import Channel
from redoline.destinations.clickhouse.hosts.server import Settings
from redoline.destinations.clickhouse.sql import TableRef, quote

# Without these, ClickHouse would report success before the hosts have answered.
_TO_THE_END = {"wait_end_of_query": 1, "distributed_ddl_task_timeout": 60}
BY_THE_DATABASE = {**_TO_THE_END, "distributed_ddl_output_mode": "none_only_active"}
_ON_CLUSTER = {**_TO_THE_END, "distributed_ddl_output_mode": "null_status_on_timeout_only_active"}


def on_cluster(channel: Channel, cluster: str, head: str, tail: str, settings: Settings) -> set[str]:
    """Run a statement, and return the hosts that have not finished it."""
    reply = channel.query(f"{head} ON CLUSTER {quote(cluster)} {tail}".rstrip(), {**settings, **_ON_CLUSTER})
    statuses = (row.split("\t") for row in reply.decode().splitlines())
    return {f"{host}:{port}" for host, port, status, *_ in statuses if status != "0"}


def hosts_behind(channel: Channel, cluster: str, database: str) -> set[str]:
    """Queue a statement that does nothing. A host that finishes it has finished all that came before."""
    return on_cluster(channel, cluster, f"DROP TABLE IF EXISTS {TableRef(database, '_redoline_nothing').sql}", "", {})
