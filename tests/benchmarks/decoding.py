"""Times the way from SQL_REDO to the Arrow that ClickHouse is sent, on tables that are hard in different ways."""

import argparse
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from redoline.core.memory import reuse_freed_memory
from redoline.core.table import Kind, Table
from redoline.destinations.clickhouse.types import EXACT, storable
from redoline.sources.oracle.logminer.decode import DecodedStatements
from redoline.sources.oracle.logminer.text import cut
from tests.support.redo import number_text, plain, statement, table_of, unistr

LEAST_RATIO = 1 / 3
_BATCH_ROWS, _BATCH_BYTES = 10_000, 16 * 2**20
_MIX = {"insert": 40, "update": 40, "delete": 20}
_WORDS = ["furiously", "final", "deposits", "sleep", "along", "the", "ironic", "accounts", "pending", "requests"]
_NATIONAL_WORDS = ["東京都", "заказ", "доставлен", "Zürich", "配送済み", "παραγγελία", "café", "😀", "주문", "No. 7"]
_WIDE = Context(prec=100, rounding=ROUND_HALF_UP)
_RANDOM = random.Random(0)


class Field(NamedTuple):
    type: str
    make: Callable[[], Any]
    spell: Callable[[Any], str]


@dataclass
class Batch:
    sql: pa.Array
    is_delete: np.ndarray


def _number(declared: str, digits: int, places: int = 0) -> Field:
    return Field(
        declared, lambda: _WIDE.scaleb(_RANDOM.randrange(10**digits), -places), lambda it: plain(number_text(it))
    )


def _text(declared: str, words: list[str], count: int, spell: Callable[[str], str] = plain) -> Field:
    return Field(declared, lambda: " ".join(_RANDOM.choices(words, k=count)), spell)


_DATE = Field(
    "DATE",
    lambda: datetime(1992, 1, 1, tzinfo=UTC) + timedelta(days=_RANDOM.randrange(2400)),
    lambda it: f"TO_DATE(' {it:%Y-%m-%d %H:%M:%S}', 'SYYYY-MM-DD HH24:MI:SS')",
)
_KEY = _number("NUMBER(10)", 7)
_ORDERS = {
    "O_ORDERKEY": _KEY,
    "O_CUSTKEY": _number("NUMBER(10)", 5),
    "O_ORDERSTATUS": _text("CHAR(1)", ["F", "O", "P"], 1),
    "O_TOTALPRICE": _number("NUMBER(12,2)", 8, 2),
    "O_ORDERDATE": _DATE,
    "O_ORDERPRIORITY": _text("CHAR(15)", [it.ljust(15) for it in ("1-URGENT", "2-HIGH", "5-LOW")], 1),
    "O_CLERK": _text("CHAR(15)", [f"Clerk#{clerk:09}" for clerk in range(1000)], 1),
    "O_SHIPPRIORITY": _number("NUMBER(9)", 0),
    "O_COMMENT": _text("VARCHAR2(79)", _WORDS, 6),
}
_COMMON = [
    _KEY,
    _text("VARCHAR2(40)", _WORDS, 2),
    _number("NUMBER(12,2)", 6, 2),
    _text("CHAR(1)", ["Y", "N"], 1),
    _DATE,
]
_NATIONAL = _text("NVARCHAR2(200)", _NATIONAL_WORDS, 5, unistr)
# The columns, and the share of values that are NULL.
WORKLOADS = {
    "ORDERS": (_ORDERS, 0),
    "500 columns, half NULL": ({f"FIELD_{at}": _COMMON[at % 5] for at in range(500)}, 0.5),
    "500 columns, 90% NULL": ({f"FIELD_{at}": _COMMON[at % 5] for at in range(500)}, 0.9),
    "National text": ({"ID": _KEY} | dict.fromkeys(["NAME", "ADDRESS", "REMARK"], _NATIONAL), 0),
    "NUMBER, ids": ({f"PART_{at}_ID": _number("NUMBER", 9) for at in range(9)}, 0),
    "NUMBER, 38 digits": ({"ID": _KEY} | {f"RATIO_{at}": _number("NUMBER", 38, 38 - at) for at in range(8)}, 0),
}


def _changes(fields: dict[str, Field], null_share: float) -> Iterator[tuple[str, dict[str, Any]]]:
    def values(names: list[str]) -> dict[str, Any]:
        return {name: None if _RANDOM.random() < null_share else fields[name].make() for name in names}

    def spelled(row: dict[str, Any]) -> dict[str, str]:
        return {name: "NULL" if value is None else fields[name].spell(value) for name, value in row.items()}

    names = list(fields)
    while True:
        (operation,) = _RANDOM.choices(list(_MIX), list(_MIX.values()))
        row = values(names)
        if operation == "update":
            changed = values(_RANDOM.sample(names, _RANDOM.randint(1, 20)) if null_share else names[2:4])
            yield statement(operation, spelled(changed), spelled(row)), row | changed
        else:
            yield statement(operation, spelled(row), spelled(row)), row


def _batch(changes: Iterator[tuple[str, dict[str, Any]]]) -> tuple[Batch, list[dict[str, Any]]]:
    """Return the statements, and each one's row: before a delete, and after anything else."""
    statements, rows, size = [], [], 0
    while len(rows) < _BATCH_ROWS and size < _BATCH_BYTES:
        sql, row = next(changes)
        statements.append(sql)
        rows.append(row)
        size += len(sql)
    return Batch(pa.array(statements), np.array([sql.startswith("delete") for sql in statements])), rows


def decode(table: Table, batch: Batch) -> pa.RecordBatch:
    """Return the deleted rows, then the written ones."""
    statements = DecodedStatements(table, *cut(batch.sql, quotes_in_names=False))
    deleted = statements.before(np.flatnonzero(batch.is_delete), table.column_names)
    written = statements.after(np.flatnonzero(~batch.is_delete), table.column_names)
    return storable(table, pa.concat_batches([deleted, written]), range(1, 10000))


def _verify(table: Table, batch: Batch, rows: list[dict[str, Any]]) -> None:
    stored = decode(table, batch)
    rows = [rows[at] for at in np.argsort(~batch.is_delete, kind="stable")]
    for column in table.columns:
        expected, found = [row[column.name] for row in rows], stored[column.target_name].to_pylist()
        right = found == expected
        if column.kind is Kind.NUMBER:
            texts = (dict(exact).get(column.target_name) for exact in stored[EXACT].to_pylist())
            whole = [Decimal(text) if text else near for text, near in zip(texts, found, strict=True)]
            right = whole == expected and found == [_WIDE.quantize(it, Decimal("1E-20")) for it in expected]
        if not right:
            raise SystemExit(f"Column {column.name} is decoded wrongly, so the figures mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.decoding", description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="of each batch; the median counts (%(default)s)")
    repeats = max(parser.parse_args().repeats, 1)
    reuse_freed_memory()
    work = {}
    for name, (fields, null_share) in WORKLOADS.items():
        batch, rows = _batch(_changes(fields, null_share))
        work[name] = table_of({column: field.type for column, field in fields.items()}), batch
        _verify(*work[name], rows)

    # Taking turns spreads a busy machine's noise over all of them.
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats):
        for name, (table, batch) in work.items():
            start = time.process_time()
            decode(table, batch)
            seconds[name].append(time.process_time() - start)

    rates = {name: batch.sql.nbytes / np.median(seconds[name]) for name, (_, batch) in work.items()}
    for name, rate in rates.items():
        row_rate = len(work[name][1].sql) / np.median(seconds[name])
        print(f"{name:<24}{rate / 1e6:6,.0f} MB/s {row_rate:11,.0f} rows/s {rate / rates['ORDERS']:6.2f} of ORDERS")
    verdict = "met" if min(rates.values()) >= LEAST_RATIO * rates["ORDERS"] else "missed"
    print(f"Rates are by CPU time, and every value was checked. Goal, none below a third of ORDERS: {verdict}.")


if __name__ == "__main__":
    main()
