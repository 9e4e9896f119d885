"""The redo of one transaction that runs `UPDATE orders SET o_orderkey = o_orderkey + 1` on keys 1 to n.

Run as a module, it applies that transaction to ClickHouse. That is the process whose memory is measured.
"""

import json
import sys
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from redoline.core.background import gathered, in_background
from redoline.core.changes import Operation
from redoline.core.config.sections import CaptureConfig
from redoline.core.config.target import TargetConfig
from redoline.core.memory import reuse_freed_memory
from redoline.core.mined import transaction_id
from redoline.core.position import Position
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import Replacing
from redoline.enrichment.projection import Projection
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.window import Subject, Window
from tests.benchmarks.redo_rows import START_SCN, between, mined, rowids, updates

_TRANSACTION = transaction_id(segment=7, slot=12, sequence=3456)


def rows_before(template: pa.RecordBatch, count: int) -> Iterator[pa.RecordBatch]:
    """Yield the template's rows over and over, with keys 1 to `count`."""
    for done in range(0, count, len(template)):
        rows = template.slice(0, count - done)
        yield rows.set_column(0, template.schema.names[0], pa.array(np.arange(len(rows)) + done + 1))


class KeyShift:
    """A `Miner` that makes each batch on demand, as the driver does. Key k changes k SCNs after the start."""

    def __init__(self, template: pa.RecordBatch, count: int) -> None:
        self._template, self._count = template, count
        self.commit_scn = START_SCN + count + 1

    def __call__(self, after: int, end: int, slots: Collection[int] | None = None, /) -> Iterator[pa.RecordBatch]:
        return between(self._whole_transaction(), after, end)

    def _whole_transaction(self) -> Iterator[pa.RecordBatch]:
        row = partial(mined, _TRANSACTION)
        yield row(operation=Operation.START, scn=pa.array([START_SCN]), sql="set transaction read write")
        for rows in rows_before(self._template, self._count):
            keys = rows[0].to_numpy()
            sql = updates(rows, pa.record_batch({"O_ORDERKEY": keys + 1}))
            yield row(operation=Operation.UPDATE, scn=START_SCN + keys, table=0, rowid=rowids(keys), sql=sql)
        yield row(operation=Operation.COMMIT, scn=pa.array([self.commit_scn]), sql="commit")


def _apply(target: Target, client: Client, miner: KeyShift) -> None:
    """Do what the writer does. The window starts just after the transaction, so all of it is mined twice."""
    start = Position(scn=START_SCN, open={_TRANSACTION: START_SCN}, read_after=START_SCN)
    engine = Replacing(client, target)
    projection = Projection(target, client, None)
    write = partial(engine.write_changes, engine.live)
    with Window([Subject(target.source, start.scn)], "+00:00", CaptureConfig()) as window:
        window.mine(miner, Bounds(start, miner.commit_scn, log_start_scn=START_SCN, open_now={}))
        with in_background() as submit:
            for group in gathered(window.changes(), lambda it: it[1].size):
                submit(partial(write, [projection.changes(redo) for _, redo in group]))
        for refusal in window.refused.values():
            raise refusal


def _main(directory: Path) -> None:
    reuse_freed_memory()
    task = json.loads((directory / "task.json").read_text())
    template = pa.ipc.open_stream((directory / "template.arrows").read_bytes()).read_next_batch()
    with Client(TargetConfig(**task["clickhouse"])) as client:
        _apply(Target.model_validate_json(task["target"]), client, KeyShift(template, task["changes"]))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
