"""Reads a table from each end with the plain drivers, so that a comparison owes nothing to the product."""

from collections import Counter
from datetime import datetime
from typing import Any

import clickhouse_connect
import oracledb

from redoline_sandbox.clickhouse import ClickHouseServer

Rows = Counter[tuple[Any, ...]]


def oracle_rows(dsn: str, query: str) -> Rows:
    with oracledb.connect(user="app", password="app", dsn=dsn) as connection, connection.cursor() as cursor:
        cursor.arraysize = 2000
        cursor.execute(query, fetch_decimals=True)
        return Counter(cursor.fetchall())


def clickhouse_rows(server: ClickHouseServer, query: str) -> Rows:
    with clickhouse_connect.get_client(dsn=server.url, username=server.user, password=server.password) as client:
        rows = client.query(query).result_rows
    return Counter(tuple(it.replace(tzinfo=None) if isinstance(it, datetime) else it for it in row) for row in rows)
