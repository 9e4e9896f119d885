"""One engine's copy of ORDERS, loaded and changed by the product's own code, with no Oracle and no Dagster."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from redoline.core.background import WRITING_THREADS, in_background
from redoline.core.config.sections import Config
from redoline.core.config.source import SourceConfig
from redoline.core.hiding import Redactor
from redoline.core.position import DatabaseIdentity, Position
from redoline.core.tally import Tally
from redoline.core.target import Target
from redoline.destinations.clickhouse.client import Client
from redoline.destinations.clickhouse.engines import ENGINES
from redoline.destinations.clickhouse.engines.base import Engine
from redoline.destinations.clickhouse.table_names import live_table
from redoline.destinations.clickhouse.tables import Tables, stage_table
from redoline.runtime.dispatch import Dispatch
from redoline.runtime.flush import Flush
from redoline.runtime.jobs import Jobs
from redoline.runtime.table_task import TableTask
from redoline.runtime.worker import TableWorker
from redoline.sources.oracle.logminer.passes import Bounds
from redoline.sources.oracle.logminer.window import Subject, Window
from redoline.state.records import LoadPlan
from tests.benchmarks import orders
from tests.benchmarks.churn import Redo
from tests.benchmarks.redo_rows import HOST_TIME, START_SCN


class Timing(NamedTuple):
    """Seconds until ClickHouse's acknowledgement."""

    from_redo: float
    # From the window's batches, which decode their columns only when the engine asks.
    engine_alone: float


class TimedCopy:
    def __init__(self, client: Client, target: Target) -> None:
        self.client, self.route = client, target.route
        source = SourceConfig(dsn="unused", user="unused", password="")
        self._config = Config(source=source, target=client.config, tables=[str(self.route.source)])
        self._jobs = Jobs(self._config.upload.threads)
        self._worker = TableWorker(self._jobs, partial(Flush, archive=None, borrow_session=None))
        plan = LoadPlan(
            load_id="0" * 16,
            target=target,
            database=DatabaseIdentity(dbid=1, incarnation=1, pdb=None, pdb_incarnation=None),
            start=Position(scn=START_SCN, open={}, read_after=START_SCN),
            start_time=datetime.fromtimestamp(HOST_TIME, UTC),
            cuts=(),
            estimated_rows=0,
        )
        self._task = TableTask(
            self.route,
            plan,
            plan.cursor_from(None),
            plan.first_schema_history(),
            stage_table(self.route, plan.load_id),
            plan.start,
            self._config,
            self,
            self._worker.memory,
        )

    def engine_for(self, target: Target) -> Engine:
        return ENGINES[target.route.engine](self.client, target)

    def load(self, batches: Iterable[pa.RecordBatch]) -> None:
        plan, tables = self._task.plan, Tables(self.client, orders.OWNER)
        write = partial(self.engine_for(plan.target).write_rows, stage_table(self.route, plan.load_id))
        tables.create_stage(plan.target, plan.load_id)
        with in_background(WRITING_THREADS) as submit:
            for rows in batches:
                submit(partial(write, [rows.cast(orders.FETCHED_SCHEMA).select(plan.target.stored.column_names)]))
        tables.build(plan.target, plan.load_id, plan.start.scn, plan.start_time, Redactor())
        tables.publish(plan.target, plan.load_id)
        self._task.table = live_table(self.route)

    def apply(self, redo: Redo) -> Timing:
        """Do what the writer does with one window. It would begin to send a little earlier, at the first batches."""
        if "user" in ENGINES[self.route.engine].audit_fields(self.route):
            redo = redo.with_user()
        task, worker = self._task, self._worker
        bounds = Bounds(task.position, redo.end_scn, log_start_scn=START_SCN, open_now={})
        began = time.perf_counter()
        with Window([Subject(orders.SOURCE, task.scn)], "+00:00", self._config.capture) as window:
            position = window.mine(redo, bounds)
            batches = [batch for _, batch in window.changes()]
            ready = time.perf_counter()
            dispatch = Dispatch(self._jobs, [task], [worker], may_write={0})
            for batch in batches:
                dispatch(0, batch)
        worker.end_window(task, position, None, Tally())
        worker.start_flush(task)
        worker.job.future.result()
        ended = time.perf_counter()
        task.cursor = worker.collect().task.cursor
        if error := window.refused.get(0):
            raise error
        return Timing(ended - began, ended - ready)
