"""TPC-H's ORDERS table: its Oracle definition, its rows, and a checksum that ClickHouse can compute too."""

import subprocess
import sysconfig
import zlib
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from redoline.core.names import TableName
from redoline.core.owner import Owner
from redoline.core.route import Route
from redoline.core.table import Table
from redoline.core.target import Target
from redoline.core.values import arrow_type
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.layout import target_for
from redoline.sources.oracle.types import column_of

OWNER = Owner(pipeline="benchmark", id="benchmark", config="", lock="")
DEFINITION = """CREATE TABLE orders (
    o_orderkey NUMBER(10) NOT NULL PRIMARY KEY,
    o_custkey NUMBER(10) NOT NULL,
    o_orderstatus CHAR(1) NOT NULL,
    o_totalprice NUMBER(12,2) NOT NULL,
    o_orderdate DATE NOT NULL,
    o_orderpriority CHAR(15) NOT NULL,
    o_clerk CHAR(15) NOT NULL,
    o_shippriority NUMBER(9) NOT NULL,
    o_comment VARCHAR2(79) NOT NULL
)"""
# The same, as Oracle's catalog lists it: name, type, bytes, precision and scale.
_COLUMNS = [
    ("O_ORDERKEY", "NUMBER", 22, 10, 0),
    ("O_CUSTKEY", "NUMBER", 22, 10, 0),
    ("O_ORDERSTATUS", "CHAR", 1, None, None),
    ("O_TOTALPRICE", "NUMBER", 22, 12, 2),
    ("O_ORDERDATE", "DATE", 7, None, None),
    ("O_ORDERPRIORITY", "CHAR", 15, None, None),
    ("O_CLERK", "CHAR", 15, None, None),
    ("O_SHIPPRIORITY", "NUMBER", 22, 9, 0),
    ("O_COMMENT", "VARCHAR2", 79, None, None),
]
SOURCE = Table(
    name=TableName("APP", "ORDERS"),
    object_id=1,
    columns=tuple(column_of(*column, nullable=False) for column in _COLUMNS),
    key=("O_ORDERKEY",),
)
FETCHED_SCHEMA = pa.schema({column.name: arrow_type(column) for column in SOURCE.columns})
_ROWS_AT_SCALE_ONE = 1_500_000
_CHECKSUM = """SELECT count(), sum(CRC32(concatWithSeparator('|',
    toString(o_orderkey), toString(o_custkey), o_orderstatus, toDecimalString(o_totalprice, 2), toString(o_orderdate),
    o_orderpriority, o_clerk, toString(o_shippriority), o_comment))) FROM {database}.orders_current"""


class Order(NamedTuple):
    key: int
    customer: int
    status: str
    price: Decimal
    date: datetime
    priority: str
    clerk: str
    ship_priority: int
    comment: str


class Checksum(NamedTuple):
    rows: int
    crc_sum: int


def target(database: str, **options: object) -> Target:
    return target_for(Route(source=SOURCE.name, database=database, name="orders", **options), SOURCE)


def generate(count: int) -> pa.Table:
    """Return the first orders of the smallest TPC-H database that has enough, as Oracle would store them."""
    generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    scale = max(0.01, (count + 1) / _ROWS_AT_SCALE_ONE)
    with TemporaryDirectory() as directory:
        subprocess.run([generator, "parquet", "-q", "-T", "orders", "-s", str(scale), "-o", directory], check=True)
        table = pq.read_table(Path(directory) / "orders.parquet").slice(0, count)
    text = pa.string()
    types = [pa.int64(), pa.int64(), text, pa.decimal128(12, 2), pa.timestamp("s"), text, text, pa.int32(), text]
    columns = {name.upper(): table[name].cast(kind) for name, kind in zip(table.column_names, types, strict=True)}
    return pa.table(columns | {"O_ORDERPRIORITY": pc.ascii_rpad(columns["O_ORDERPRIORITY"], 15)})


def as_orders(table: pa.Table | pa.RecordBatch) -> list[Order]:
    return list(map(Order, *(column.to_pylist() for column in table.columns)))


def checksum(rows: Iterable[Iterable[object]]) -> Checksum:
    count = total = 0
    for row in rows:
        count += 1
        total += zlib.crc32("|".join(map(str, row)).encode())
    return Checksum(count, total)


def checksum_of_batch(rows: pa.RecordBatch) -> Checksum:
    """Equal to `checksum`, and fast enough for millions of rows."""
    lines = pc.binary_join_element_wise(*(column.cast(pa.string()) for column in rows.columns), "|")
    return Checksum(len(rows), sum(map(zlib.crc32, lines.cast(pa.binary()).to_pylist())))


def verify(client: Client, database: str, expected: Checksum) -> None:
    require_equal(expected, Checksum(*client.rows(_CHECKSUM.format(database=database))[0]))


def require_equal(expected: Checksum, found: Checksum) -> None:
    if found != expected:
        raise SystemExit(f"The copy is wrong, so its figures mean nothing: expected {expected}, found {found}.")
