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

from redoline.clickhouse.client import Client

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


def verify(client: Client, database: str, expected: Checksum) -> None:
    found = Checksum(*client.rows(_CHECKSUM.format(database=database))[0])
    if found != expected:
        raise SystemExit(f"The copy is wrong, so its figures mean nothing: expected {expected}, found {found}.")
