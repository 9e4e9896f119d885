"""Probes: what only a real ClickHouse server can show."""

import time
from contextlib import closing

import pyarrow as pa
import pytest
from clickhouse_connect.driver.exceptions import Error as DriverError
from urllib3.exceptions import HTTPError

from redoline.core.config.base import as_list
from redoline.destinations.clickhouse.connecting import connect

pytestmark = pytest.mark.real_servers

END_OF_ARROW = b"\xff" * 4 + bytes(4)


@pytest.fixture
def clickhouse(config):
    with closing(connect(as_list(config.target.url)[0], config.target, config.target.password)) as driver:
        yield driver


def test_every_host_of_the_cluster_answers_for_its_own_queries(config, clickhouse, observe):
    names = {"name": config.target.cluster or ""}
    sql = "SELECT count() FROM system.clusters WHERE cluster = %(name)s"
    if not config.target.cluster or (hosts := clickhouse.command(sql, names)) < 2:
        pytest.skip("needs a config whose `target.cluster` has several hosts")
    on_each = "SELECT hostName() AS host, currentUser() AS login, count() AS queries FROM system.processes"

    # Without a secret in `remote_servers`, the other hosts are asked as `default`, which they may refuse.
    answers = clickhouse.query(f"SELECT * FROM clusterAllReplicas(%(name)s, view({on_each}))", names).result_rows

    observe("the user that each host was asked as", {host: login for host, login, _ in answers})
    assert [queries > 0 for _, _, queries in answers] == [True] * hosts


def test_a_reply_that_is_left_unread_is_whole_or_plainly_cut(clickhouse, observe):
    seconds = int(clickhouse.command("SELECT value FROM system.settings WHERE name = 'http_send_timeout'"))
    if not 0 < seconds <= 180:
        pytest.skip(f"needs an http_send_timeout that can be waited for, and not {seconds} s")
    rows = 8_000_000  # more than the sockets' buffers hold, and random so that compression does not shrink it

    with clickhouse.raw_stream(f"SELECT rand64() AS n FROM numbers({rows})", fmt="ArrowStream") as reply:
        body = reply.read(1024)
        time.sleep(seconds + 10)
        try:
            body += reply.read()
        except (HTTPError, DriverError, OSError):
            body = b""

    observe(f"the reply was dropped when unread for {seconds + 10} s", not body.endswith(END_OF_ARROW))
    if body.endswith(END_OF_ARROW):
        assert len(pa.ipc.open_stream(body).read_all()) == rows
    assert clickhouse.command("SELECT 1") == 1
