"""A workload derived from TPC-H, the Transaction Processing Performance Council's decision support benchmark.

The rows come from `tpchgen-cli`, which gives the same ones every time. Nothing measured on them is an audited TPC-H
result, or comparable with one.
"""

import math
import subprocess
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from redoline_sandbox.oracle import LocalSession

KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey"],
    "supplier": ["s_suppkey"],
    "customer": ["c_custkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "orders": ["o_orderkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
}
# The column that an update changes. Regions and nations never change.
UPDATED = {
    "supplier": "s_acctbal",
    "customer": "c_acctbal",
    "part": "p_retailprice",
    "partsupp": "ps_supplycost",
    "orders": "o_totalprice",
    "lineitem": "l_extendedprice",
}
QUERIES = dict(enumerate(Path(__file__).with_suffix(".sql").read_text().split(";\n")[:-1], start=1))
_RISE = Decimal("1.25")
# By Arrow's type: an ERP's type in Oracle, and the exact type in ClickHouse.
_TYPES = {
    pa.int32(): ("NUMBER", "Int64"),
    pa.int64(): ("NUMBER", "Int64"),
    pa.decimal128(15, 2): ("NUMBER", "Decimal(15, 2)"),
    pa.date32(): ("DATE", "Date"),
    pa.string(): ("VARCHAR2(200)", "String"),
}

Answer = Sequence[Sequence[object]]


def generate(scale: float) -> dict[str, pa.Table]:
    """Below the scale 0.01, the specification's formula gives a part the same supplier twice."""
    generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    with TemporaryDirectory() as directory:
        subprocess.run([generator, "parquet", "-q", "-s", str(scale), "-o", directory], check=True)
        return {name: _without_string_views(pq.read_table(Path(directory) / f"{name}.parquet")) for name in KEYS}


def query(number: int, source: str) -> str:
    """In `source`, `{}` stands for a table's name, as in `sales.{}_current`."""
    return QUERIES[number].format_map({name: source.format(name) for name in KEYS})


def exact_columns(rows: pa.Table) -> str:
    return ", ".join(f"{it.name} {_TYPES[it.type][1]}" for it in rows.schema)


def create_in_oracle(session: LocalSession, name: str, rows: pa.Table) -> None:
    columns = ", ".join(f"{it.name} {_TYPES[it.type][0]} NOT NULL" for it in rows.schema)
    session.execute(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(KEYS[name])}))")
    insert(session, name, rows)


def insert(session: LocalSession, name: str, rows: pa.Table) -> None:
    binds = ", ".join(f":{it}" for it in rows.column_names)
    _commit_for_each(session, f"INSERT INTO {name} VALUES ({binds})", rows)


def delete(session: LocalSession, name: str, rows: pa.Table) -> None:
    _commit_for_each(session, f"DELETE FROM {name} WHERE {_has_key(name)}", rows.select(KEYS[name]))


def update(session: LocalSession, name: str, rows: pa.Table, chosen: np.ndarray) -> pa.Table:
    """Raise an amount in the rows that the mask chooses, and return all the rows as they then are."""
    column, amounts = UPDATED[name], rows[UPDATED[name]]
    statement = f"UPDATE {name} SET {column} = {column} + {_RISE} WHERE {_has_key(name)}"
    _commit_for_each(session, statement, rows.select(KEYS[name]).filter(chosen))
    raised = pc.if_else(chosen, pc.add(amounts, _RISE).cast(amounts.type), amounts)
    return rows.set_column(rows.column_names.index(column), column, raised)


def agree(answer: Answer, expected: Answer, tolerance: Decimal = Decimal(0)) -> bool:
    """`tolerance` is for decimals. Floats, which `avg` gives, must agree to 12 digits."""

    def is_same(found: object, wanted: object) -> bool:
        if isinstance(wanted, float):
            return math.isclose(found, wanted, rel_tol=1e-12)
        if isinstance(wanted, Decimal):
            return abs(found - wanted) <= tolerance
        return _as_time(found) == _as_time(wanted)

    return len(answer) == len(expected) and all(map(is_same, _values(answer), _values(expected)))


def is_vacuous(answer: Answer) -> bool:
    """Tell whether it holds nothing but NULL, NaN or the 0 of a sum over no rows."""
    return not any(value and value == value for value in _values(answer))


def _values(answer: Answer) -> Iterable[object]:
    return (value for row in answer for value in row)


def _without_string_views(rows: pa.Table) -> pa.Table:
    return rows.cast(
        pa.schema({it.name: pa.string() if it.type == pa.string_view() else it.type for it in rows.schema})
    )


def _has_key(name: str) -> str:
    return " AND ".join(f"{it} = :{it}" for it in KEYS[name])


def _commit_for_each(session: LocalSession, statement: str, rows: pa.Table) -> None:
    session.executemany(statement, _binds(rows))
    session.commit()


def _binds(rows: pa.Table) -> Iterator[tuple[object, ...]]:
    return zip(*(map(_as_time, column.to_pylist()) for column in rows.columns), strict=True)


def _as_time(value: object) -> object:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return datetime(value.year, value.month, value.day) if isinstance(value, date) else value
