"""Times the decoder and Debezium's parser on the same statements, by CPU time, and checks each against the other."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import oracledb
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from redoline.core.changes import Operation
from redoline.core.config.source import SourceConfig
from redoline.core.memory import reuse_freed_memory
from redoline.sources.oracle.logminer.decode import DecodedStatements
from redoline.sources.oracle.logminer.text import cut
from redoline_sandbox.servers import CAPTURE_USER
from tests.benchmarks import bare_driver, peers
from tests.benchmarks.clients import CAPTURE_PASSWORD
from tests.benchmarks.orders import FETCHED_SCHEMA, SOURCE

_MOST_STATEMENTS = 200_000
_BATCH_ROWS = SourceConfig.model_fields["fetch_size"].default
# By then Java's compiler has long settled.
_WARMING_STATEMENTS = 1_000_000
_PASSES = 9
_CHANGES = pa.array([Operation.INSERT, Operation.UPDATE, Operation.DELETE], pa.int32())


class Rates(NamedTuple):
    """Statements in a CPU second."""

    ours: float
    debezium: float


def recorded_statements(dsn: str, scns: tuple[int, int]) -> pa.RecordBatch:
    """Fetch the first changes. They get the semicolon that Debezium has LogMiner add."""
    batches, count = [], 0
    with oracledb.connect(dsn=dsn, user=CAPTURE_USER, password=CAPTURE_PASSWORD) as connection:
        bare_driver.start_mining(connection, *scns)
        for frame in connection.fetch_df_batches(bare_driver.MINED, size=bare_driver.FETCH_SIZE):
            if count < _MOST_STATEMENTS:
                (rows,) = pa.table(frame).to_batches()
                sql = pc.binary_join_element_wise(rows.columns[-1].cast(pa.string()), ";", "")
                changes = pa.record_batch({"operation": rows[2], "sql": sql})
                batches.append(changes.filter(pc.is_in(rows[2], _CHANGES)))
                count += len(batches[-1])
    return pa.concat_batches(batches)[:_MOST_STATEMENTS]


def compare(statements: pa.RecordBatch) -> Rates:
    reuse_freed_memory()
    batches = [statements[at : at + _BATCH_ROWS] for at in range(0, len(statements), _BATCH_ROWS)]

    def time_ours() -> float:
        began = time.process_time()
        for batch in batches:
            decode(batch)
        return time.process_time() - began

    with TemporaryDirectory() as directory, _debezium(statements["sql"], Path(directory)) as time_debezium:
        for _ in range(_WARMING_STATEMENTS // len(statements) + 1):
            time_debezium()
        _verify(batches, Path(directory) / "rows")
        # Taking turns spreads a busy machine's noise over both.
        passes = [(time_ours(), time_debezium()) for _ in range(_PASSES)]
    return Rates(*(len(statements) / median(seconds) for seconds in zip(*passes, strict=True)))


def decode(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Return all that the default engine needs: the rows deleted, the rows written, and the old keys of updates."""
    operations = batch["operation"].to_numpy()
    statements = DecodedStatements(SOURCE, *cut(batch["sql"], quotes_in_names=False))
    return [
        statements.before(np.flatnonzero(operations == Operation.DELETE), SOURCE.column_names),
        statements.after(np.flatnonzero(operations != Operation.DELETE), SOURCE.column_names),
        statements.before(np.flatnonzero(operations == Operation.UPDATE), SOURCE.key),
    ]


@contextmanager
def _debezium(statements: pa.Array, directory: Path) -> Iterator[Callable[[], float]]:
    (directory / "statements").write_text("\n".join(statements.to_pylist()), encoding="utf-8")
    # The collector that costs the parsing thread least.
    command = [peers.java(), "-XX:+UseParallelGC", "-cp", peers.debezium_jars() / "*"]
    command += [Path(__file__).with_name("DebeziumTimer.java"), "statements", "rows", *SOURCE.column_names]
    with subprocess.Popen(command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        def time_pass() -> float:
            print(file=java.stdin, flush=True)
            for line in java.stdout:
                if line.startswith("seconds "):
                    return float(line.split()[1])
            raise SystemExit(f"Java stopped with status {java.wait()}.")

        yield time_pass


def _verify(batches: list[pa.RecordBatch], parsed: Path) -> None:
    names = list(SOURCE.column_names)
    theirs = csv.read_csv(
        parsed,
        csv.ReadOptions(column_names=names),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    dates = pc.replace_substring_regex(theirs["O_ORDERDATE"], r"^TO_DATE\(' ([^']+)'.*", r"\1Z")
    theirs = theirs.set_column(names.index("O_ORDERDATE"), "O_ORDERDATE", dates).cast(FETCHED_SCHEMA)
    for number, batch in enumerate(batches):
        order = np.argsort(batch["operation"].to_numpy() != Operation.DELETE, kind="stable")
        if pa.Table.from_batches(decode(batch)[:2]) != theirs.take(number * _BATCH_ROWS + order):
            raise SystemExit("The decoder and Debezium's parser disagree, so the figures mean nothing.")
