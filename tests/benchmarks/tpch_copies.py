"""Redoline's copies of the TPC-H tables, and the tables that they are compared with, all with the same changes."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from redoline.destinations.clickhouse.client import TableRef
from redoline_sandbox.oracle import OracleServer
from tests.benchmarks.clickhouse_process import TargetSection
from tests.support import tpch
from tests.support.replica import Replica, sinks_on

ENGINES = ("merge", "replacing")
UPDATES_PER_WINDOW = 1000
# Oracle holds these rows of each table even if none of them changes, so that there are values to choose types by.
_FIRST_ROWS = 100
_ROWS_PER_INSERT = 500_000
# SYSTEM STOP MERGES would also stop the mutations by which an engine may delete.
_NO_MERGES = "max_bytes_to_merge_at_max_space_in_pool = 1, max_bytes_to_merge_at_min_space_in_pool = 1"

# A mask for each table.
Chosen = Mapping[str, np.ndarray]


@contextmanager
def tpch_copies(server: TargetSection, scale: float, windows: int, view_security: str | None) -> Iterator[str]:
    """Give the name of a database that has each table as `merge_*`, `replacing_*`, `peer_*` and `plain_*`.

    The sandbox cannot serve millions of rows in minutes. So it holds the rows that will change, which Redoline loads
    and follows, and the other rows are inserted into the tables that Redoline has made.
    """
    tables = tpch.generate(scale)
    random = np.random.default_rng(0)
    updates = [_scattered(tables, random) for _ in range(windows)]
    with (
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.02, anomaly_rate=0) as oracle,
        TemporaryDirectory() as directory,
        closing(Replica(oracle, SimpleNamespace(**server), Path(directory))) as replica,
    ):
        if view_security:
            replica.configure(target={"view_security": view_security})
            replica.sinks = sinks_on(replica.pipeline.clickhouse())
        _load(replica, tables, updates)
        for version, chosen in enumerate(updates, start=1):
            for name in tpch.UPDATED:
                tables[name] = tpch.update(replica.app, name, tables[name], chosen[name])
                _insert(replica, f"peer_{name}", tables[name].filter(chosen[name]), _version=version)
            replica.sync()
        for name in tpch.KEYS:
            _create_like_the_copy(replica, "plain", name, "MergeTree")
            _fill(replica, f"plain_{name}", tables.pop(name))
            _require_same_parts(replica, name)
        yield replica.database


def _scattered(tables: Mapping[str, pa.Table], random: np.random.Generator) -> Chosen:
    """Every row that can change is as likely to as any other."""
    ends = np.cumsum([len(tables[name]) for name in tpch.UPDATED])
    chosen = np.zeros(ends[-1], bool)
    chosen[random.choice(ends[-1], UPDATES_PER_WINDOW, replace=False)] = True
    return dict(zip(tpch.UPDATED, np.split(chosen, ends[:-1]), strict=True))


def _load(replica: Replica, tables: Mapping[str, pa.Table], updates: list[Chosen]) -> None:
    in_oracle = {name: np.arange(len(rows)) < _FIRST_ROWS for name, rows in tables.items()}
    for name, rows in tables.items():
        for chosen in updates:
            in_oracle[name] |= chosen.get(name, False)
        tpch.create_in_oracle(replica.app, name, rows.filter(in_oracle[name]))
    replica.configure(
        tables=[{"source": f"APP.{name}", "target": f"{it}_{name}", "engine": it} for it in ENGINES for name in tables]
    )
    replica.sync()
    for name, rows in tables.items():
        others = rows.filter(~in_oracle[name])
        _fill(replica, f"merge_{name}", others)
        _fill(replica, f"replacing_{name}", others, _version=1)
        own_columns = ["_version UInt64", "_deleted UInt8"]
        _create_like_the_copy(replica, "peer", name, "ReplacingMergeTree(_version, _deleted)", *own_columns)
        _fill(replica, f"peer_{name}", rows, _version=0)


def _create_like_the_copy(replica: Replica, form: str, name: str, engine: str, *own_columns: str) -> None:
    view = TableRef(replica.database, f"replacing_{name}_current")
    columns = ", ".join([*map(" ".join, replica.client.columns_of(view).items()), *own_columns])
    key = ", ".join(tpch.KEYS[name])
    replica.client.execute(
        f"CREATE TABLE {replica.database}.{form}_{name} ({columns}) ENGINE = {engine} ORDER BY ({key})"
    )


def _fill(replica: Replica, table: str, rows: pa.Table, **constants: int) -> None:
    """Leave one merged part, and stop merges, so that every form keeps the later updates as they were written."""
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        _insert(replica, table, rows.slice(start, _ROWS_PER_INSERT), **constants)
    replica.client.execute(f"OPTIMIZE TABLE {replica.database}.{table} FINAL")
    replica.client.execute(f"ALTER TABLE {replica.database}.{table} MODIFY SETTING {_NO_MERGES}")


def _insert(replica: Replica, table: str, rows: pa.Table, **constants: int) -> None:
    for column, value in constants.items():
        rows = rows.append_column(column, pa.repeat(value, len(rows)))
    replica.client.insert(TableRef(replica.database, table), rows.to_batches())


def _require_same_parts(replica: Replica, name: str) -> None:
    ours, theirs = (
        replica.client.rows(f"SELECT count() FROM {replica.database}.{form}_{name} GROUP BY _part ORDER BY 1")
        for form in ("replacing", "peer")
    )
    if ours != theirs:
        raise SystemExit(
            f"The comparison would be unfair: the parts of {name} have {ours} rows, and the peer's {theirs}."
        )
