"""Compares `redoline export` with the bare ClickHouse client on the same table, and its memory at a tenth the size."""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import clickhouse_connect
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from redoline.core.config.export import ExportEntry
from redoline.core.memory import reuse_freed_memory
from redoline.destinations.clickhouse.client import Client
from redoline.operations.transfers.export import export
from redoline.pipeline import Pipeline, on_one_machine
from redoline.reader import Reader
from tests.benchmarks.clickhouse_process import clickhouse_process, fresh_database
from tests.benchmarks.stopwatch import Run, run_module
from tests.support.replica import MemoryStorage

LEAST_SHARE = 0.7
MOST_GROWTH = 1.3
_ORDERS = """
    toInt64(number) AS id, toInt32(intHash32(number) % 150000) AS customer, ['F', 'O', 'P'][number % 3 + 1] AS status,
    CAST(intHash32(id + 1) % 50000000 / 100, 'Decimal(15, 2)') AS total,
    toDateTime64(700000000 + intHash32(id + 2) % 2400 * 86400, 0, 'UTC') AS ordered,
    concat('Clerk#', toString(intHash32(id + 3) % 1000)) AS clerk,
    if(id % 10 = 0, NULL, concat('carefully packed, ref. ', hex(intHash64(id)))) AS note
"""


class Figures(NamedTuple):
    rows: int
    # Rows a second, by what was timed.
    rates: dict[str, float]
    # Of the whole command, at a tenth of the rows and at all of them.
    peak_bytes: tuple[int, int]

    @property
    def share(self) -> float:
        return self.rates["export to Parquet"] / self.rates["bare client to Parquet"]

    @property
    def growth(self) -> float:
        return self.peak_bytes[1] / self.peak_bytes[0]


def measure(rows: int = 10_000_000, runs: int = 3) -> Figures:
    reuse_freed_memory()  # as in every run of Redoline's; the bare client has it too
    with clickhouse_process() as server, fresh_database(server) as (target, client), TemporaryDirectory() as name:
        config, file = Path(name) / "redoline.yaml", Path(name) / "orders.parquet"
        source = {"dsn": "unused", "user": "unused", "password": "unused"}
        config.write_text(yaml.safe_dump({"source": source, "target": target, "tables": ["APP.%"]}))
        client.execute(f"CREATE DATABASE {target['database']}")
        _fill(client, "tenth", rows // 10)
        _fill(client, "orders", rows)
        small, large = _command(config, "tenth", file, rows // 10), _command(config, "orders", file, rows)

        pipeline = Pipeline(config, on_one_machine(MemoryStorage(), Path(name) / "locks"))
        bare = clickhouse_connect.get_client(
            dsn=target["url"], password=target["password"], database=target["database"]
        )

        def bare_client(write=lambda batch: None) -> int:
            with bare.query_arrow_stream("SELECT * FROM orders FINAL") as batches:
                return sum(write(batch) or len(batch) for batch in batches)

        def bare_to_parquet() -> int:
            with pq.ParquetWriter(file, bare.query_arrow("SELECT * FROM orders LIMIT 0").schema) as writer:
                return bare_client(writer.write_batch)

        def export_to(path: Path) -> int:
            return export(pipeline, ExportEntry(name="timed", table="orders", to=path))[0].rows

        contenders = {
            "bare client, rows dropped": bare_client,
            "reader, rows dropped": lambda: sum(map(len, Reader.from_config(config).table("orders").batches())),
            "bare client to Parquet": bare_to_parquet,
            "export to Parquet": lambda: export_to(file),
            "export to CSV": lambda: export_to(file.with_suffix(".csv")),
        }
        seconds = {label: [] for label in contenders}
        for _ in range(runs):
            for label, read in contenders.items():
                began = time.perf_counter()
                assert read() == rows, label
                seconds[label].append(time.perf_counter() - began)
    rates = {label: rows / median(it) for label, it in seconds.items()}
    return Figures(rows, rates | {"command, with start-up": rows / large.seconds}, (small.peak_bytes, large.peak_bytes))


def _fill(client: Client, name: str, rows: int) -> None:
    """Make a table like a default copy: one that needs FINAL, with a few parts and some rows in two versions."""
    table = f"{client.config.database}.{name}"
    engine = "ReplacingMergeTree ORDER BY id SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1"
    client.execute(f"CREATE TABLE {table} ENGINE = {engine} AS SELECT {_ORDERS} FROM numbers({rows})")
    client.execute(f"INSERT INTO {table} SELECT {_ORDERS} FROM numbers({rows}) WHERE number % 100 = 0")


def _command(config: Path, table: str, file: Path, rows: int) -> Run:
    run = run_module("dagster_redoline.cli", "export", table, "--to", file, "-c", config)
    ids = pq.read_table(file, columns=["id"])["id"]
    assert (len(ids), pc.sum(ids).as_py()) == (rows, rows * (rows - 1) // 2)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.export", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="in the larger table (%(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="the median is reported (%(default)s)")
    figures = measure(**vars(parser.parse_args()))
    for label, rate in figures.rates.items():
        print(f"{label:<28}{rate:>12,.0f} rows/s")
    print(f"Export has {figures.share:.0%} of the bare client's rate to Parquet. Goal: {LEAST_SHARE:.0%}.")
    small, large = (it / 1e6 for it in figures.peak_bytes)
    print(f"Peak RSS {small:,.0f} MB, and {large:,.0f} MB at ten times the rows. Goal: {MOST_GROWTH} times at most.")
    print("Met." if figures.share >= LEAST_SHARE and figures.growth <= MOST_GROWTH else "Missed.")


if __name__ == "__main__":
    main()
