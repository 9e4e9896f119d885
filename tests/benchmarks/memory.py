"""Compares the peak memory of applying one huge transaction with that of one a tenth its size."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from redoline.core.config.source import SourceConfig
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import Replacing
from redoline.destinations.clickhouse.tables import Tables
from tests.benchmarks import key_shift, orders
from tests.benchmarks.clickhouse_process import TargetSection, clickhouse_process, fresh_database
from tests.benchmarks.stopwatch import Run, run_module

MOST_BYTES = 10**9
MOST_GROWTH = 1.3


def measure(server: TargetSection, template: pa.RecordBatch, changes: int) -> Run:
    with fresh_database(server) as (clickhouse, client), TemporaryDirectory() as name:
        target = _loaded_table(client, template, changes)
        directory = Path(name)
        task = {"clickhouse": clickhouse, "target": target.model_dump_json(), "changes": changes}
        (directory / "task.json").write_text(json.dumps(task))
        with pa.ipc.new_stream(directory / "template.arrows", template.schema) as stream:
            stream.write_batch(template)

        run = run_module(key_shift.__name__, directory)

        others = ["|".join(map(str, order[1:])) for order in orders.as_orders(template)]
        shifted = ((key + 1, others[(key - 1) % len(others)]) for key in range(1, changes + 1))
        orders.verify(client, target.route.database, orders.checksum(shifted))
    return run


def _loaded_table(client: Client, template: pa.RecordBatch, count: int) -> Target:
    target = orders.target(client.config.database)
    tables, engine = Tables(client, orders.OWNER), Replacing(client, target)
    tables.create_stage(target, "load")
    tables.publish(target, "load")
    for rows in key_shift.rows_before(template, count):
        engine.write_rows(engine.live, [rows.cast(orders.FETCHED_SCHEMA)])
    return target


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.memory", description=__doc__)
    parser.add_argument("--changes", type=int, default=5_000_000, help="in the larger transaction (%(default)s)")
    largest = parser.parse_args().changes
    if largest < 10:
        parser.error("--changes must be at least 10")

    (template,) = orders.generate(SourceConfig.model_fields["fetch_size"].default).combine_chunks().to_batches()
    peaks = []
    with clickhouse_process() as server:
        for changes in (largest // 10, largest):
            run = measure(server, template, changes)
            peaks.append(run.peak_bytes)
            print(f"{changes:>11,} changes  peak RSS {run.peak_bytes / 1e6:5,.0f} MB  {run.seconds:5.1f} s", flush=True)
    growth = peaks[1] / peaks[0]
    verdict = "met" if peaks[1] < MOST_BYTES and growth <= MOST_GROWTH else "missed"
    print(f"Growth {growth:.2f} times. Goal, under {MOST_BYTES / 1e9:.0f} GB and {MOST_GROWTH} times: {verdict}.")
    print("Both copies match the expected row count and checksum.")


if __name__ == "__main__":
    main()
