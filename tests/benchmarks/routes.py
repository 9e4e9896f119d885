"""Times import against the bare ClickHouse client, and polling, the archive and a rebuild. Every result is checked."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import clickhouse_connect
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from redoline.core.memory import reuse_freed_memory
from redoline.discovery.manifest import discover
from redoline.files.reading import ImportOptions
from redoline.operations.transfers.archiving import maintain_archive
from redoline.operations.transfers.importing import import_files
from redoline.operations.transfers.rebuild import archived_routes, rebuild
from redoline_sandbox.oracle import OracleServer
from tests.benchmarks.clickhouse_process import clickhouse_process
from tests.benchmarks.export import LEAST_SHARE, MOST_GROWTH
from tests.benchmarks.stopwatch import run_module
from tests.routes.support import current_scn
from tests.support.replica import Replica

_ORDERS = """CREATE TABLE orders (
    id NUMBER(12) PRIMARY KEY, customer NUMBER(9) NOT NULL, status CHAR(1) NOT NULL, total NUMBER(15,2) NOT NULL,
    ordered DATE NOT NULL, clerk VARCHAR2(15) NOT NULL, note VARCHAR2(79))"""
_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "customer": pa.int32(),
        "status": pa.string(),
        "total": pa.decimal128(15, 2),
        "ordered": pa.timestamp("s"),
        "clerk": pa.string(),
        "note": pa.string(),
    }
)
_ROWS_AT_A_TIME = 250_000
_TOTALS = (
    "count(), sum(id), count(note), sum(cityHash64(id, customer, status, total, ordered, clerk, ifNull(note, '')))"
)


def _orders(rows: int) -> Iterator[pa.Table]:
    """In no order, as a heap table gives them."""
    random = np.random.default_rng(1)
    for ids in np.array_split(random.permutation(rows), -(-rows // _ROWS_AT_A_TIME)):

        def some(limit: int, count: int = len(ids)) -> pa.Array:
            return pa.array(random.integers(limit, size=count))

        def labelled(label: str, numbers: pa.Array) -> pa.Array:
            return pc.binary_join_element_wise(label, numbers.cast(pa.string()), "")

        columns = [
            ids,
            some(150_000),
            pa.array(["F", "O", "P"]).take(some(3)),
            some(50_000_000).cast(pa.decimal128(21, 0)).view(pa.decimal128(21, 2)),
            pc.add(some(2400 * 86400), 700_000_000),
            labelled("Clerk#", some(1000)),
            pc.if_else(ids % 10 == 0, None, labelled("carefully packed, ref. ", some(2**53))),
        ]
        yield pa.table(columns, _SCHEMA.names).cast(_SCHEMA)


def _write(path: Path, rows: int) -> Path:
    with (csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter)(path, _SCHEMA) as writer:
        for table in _orders(rows):
            writer.write_table(table)
    return path


def _read(path: Path) -> Iterable[pa.RecordBatch]:
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).iter_batches(_ROWS_AT_A_TIME)
    types = csv.ConvertOptions(column_types=_SCHEMA, strings_can_be_null=True)
    return csv.open_csv(path, csv.ReadOptions(block_size=2**24), convert_options=types)


@contextmanager
def _replica(server: dict[str, str], **config: object) -> Iterator[Replica]:
    with (
        TemporaryDirectory() as name,
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.02, anomaly_rate=0) as oracle,
        closing(Replica(oracle, SimpleNamespace(**server), Path(name))) as replica,
    ):
        replica.commit(_ORDERS)
        replica.configure(**config)
        yield replica


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _totals(replica: Replica, rows: str = "orders_current") -> list[int]:
    return list(map(int, replica.client.rows(f"SELECT {_TOTALS} FROM {replica.database}.{rows}")[0]))


def _import(replica: Replica, path: Path) -> None:
    discover(replica.pipeline)
    import_files(
        replica.pipeline, replica.sinks, replica.route("orders"), [path], ImportOptions(), current_scn(replica)
    )


def time_import(server: dict[str, str], path: Path, rows: int, runs: int) -> bool:
    """Return whether the goals are met."""
    with _replica(server) as replica:
        bare, ours = [], []
        client = clickhouse_connect.get_client(dsn=server["url"], password=server["password"])

        def bare_client() -> None:
            for batch in _read(path):
                client.insert_arrow("bare", pa.table(batch), replica.database)

        for _ in range(runs):
            ours.append(_seconds(lambda: _import(replica, path)))
            found = _totals(replica)
            client.command(f"CREATE TABLE {replica.database}.bare AS {replica.database}.orders")
            client.command(f"DROP TABLE {replica.database}.orders SYNC")  # its merges would slow the other
            bare.append(_seconds(bare_client))
            assert found == _totals(replica, "bare FINAL")
            assert found[:2] == [rows, rows * (rows - 1) // 2]
            client.command(f"DROP TABLE {replica.database}.bare SYNC")
        small, large = (
            run_module(
                "dagster_redoline.cli", "import", "orders", it, "--scn", current_scn(replica), "-c", replica.path
            )
            for it in (_write(path.with_stem("tenth"), rows // 10), path)
        )
        assert _totals(replica) == found
    share, growth = median(bare) / median(ours), large.peak_bytes / small.peak_bytes
    print(f"Import of {rows:,} rows from {path.suffix[1:]}")
    for label, seconds in {"bare client": median(bare), "import": median(ours), "command": large.seconds}.items():
        _report(label, rows, seconds)
    print(f"  Import has {share:.0%} of the bare client's rate. Goal: {LEAST_SHARE:.0%}.")
    sizes = f"{small.peak_bytes / 1e6:,.0f} MB at a tenth of the rows, and {large.peak_bytes / 1e6:,.0f} MB"
    print(f"  Peak RSS {sizes}. Goal: {MOST_GROWTH} times at most.")
    return share >= LEAST_SHARE and growth <= MOST_GROWTH


def time_archive(server: dict[str, str], path: Path, rows: int) -> None:
    with _replica(server, archive={"path": "archive"}) as replica:
        _import(replica, path)
        replica.sync()
        pipeline, route, expected = replica.pipeline, replica.route("orders"), _totals(replica)
        print(f"Archive of {rows:,} rows")
        _report("base", rows, _seconds(lambda: maintain_archive(pipeline, replica.sinks, route)))
        replica.client.execute(f"DROP DATABASE {replica.database} SYNC")
        copies = archived_routes(pipeline, pipeline.archive)[route]
        _report("rebuild", rows, _seconds(lambda: rebuild(pipeline, replica.sinks, route, copies)))
        assert _totals(replica) == expected
        size = sum(it.stat().st_size for it in replica.directory.glob("archive/**/*.parquet"))
        print(f"  {size / rows:.0f} bytes a row.")


def time_polls(server: dict[str, str], rows: int) -> None:
    """The simulated Oracle sets the pace here, so the rows that it sends say more than the time."""
    with _replica(server, tables=[{"source": "APP.ORDERS", "mode": "poll", "cursor": "ordered"}]) as replica:
        values = "LEVEL, LEVEL, 'O', LEVEL / 4, DATE '2020-01-01' + LEVEL, 'Clerk', NULL"
        replica.commit(f"INSERT INTO orders SELECT {values} FROM dual CONNECT BY LEVEL <= {rows}")
        later = f"DATE '{datetime.now(UTC).year + rows // 365}-01-01' + id"
        steps = {
            "first": [],
            "nothing changed": [],
            "1% updated, 1 deleted": [
                f"UPDATE orders SET status = 'F', ordered = {later} WHERE MOD(id, 100) = 0",
                "DELETE FROM orders WHERE id = 1",
            ],
        }
        print(f"Polls of {rows:,} rows")
        for label, statements in steps.items():
            replica.commit(*statements)
            (sent := replica.oracle.counters.rows_queried).clear()
            print(f"  {label:<24}{_seconds(replica.poll):>7.2f} s{sent['CDC']:>12,} rows from Oracle")
        query = "SELECT COUNT(*), SUM(id), SUM(CASE WHEN status = 'F' THEN id END) FROM "
        found = replica.client.rows(f"{query}{replica.database}.orders_current")
        assert list(map(int, found[0])) == list(map(int, replica.app.execute(f"{query}orders")[0]))


def _report(label: str, rows: int, seconds: float) -> None:
    print(f"  {label:<24}{seconds:>7.2f} s{rows / seconds:>12,.0f} rows/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.routes", description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="in the larger file (%(default)s)")
    parser.add_argument("--polled-rows", type=int, default=5000, help="in the polled table (%(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="of each import; the median is reported (%(default)s)")
    given = parser.parse_args()
    reuse_freed_memory()  # as in every run of Redoline's; the bare client has it too
    with clickhouse_process() as server, TemporaryDirectory() as name:
        paths = [_write(Path(name) / f"orders.{it}", given.rows) for it in ("csv", "parquet")]
        are_met = [time_import(server, path, given.rows, given.runs) for path in paths]
        time_archive(server, paths[1], given.rows)
        time_polls(server, given.polled_rows)
    print("Met." if all(are_met) else "Missed.")


if __name__ == "__main__":
    main()
