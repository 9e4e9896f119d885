"""What health work costs: python -m tests.benchmarks.health tables|storage"""

import math
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from dagster_redoline.health.pruning import prune
from dagster_redoline.health.reporting import report_health
from dagster_redoline.jobs import Jobs
from dagster_redoline.resources import Progress
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline_sandbox.clickhouse import ClickHouseServer
from redoline_sandbox.oracle import OracleServer
from tests.support.processes import redoline
from tests.support.replica import Replica

TABLES, BUSY = 1000, 10
ROUNDS, DAYS, KEPT_DAYS = 20, 9, 3


def create(replica, count):
    columns = ", ".join(f"c{it} NUMBER(9)" for it in range(9))
    for number in range(count):
        replica.commit(f"CREATE TABLE t{number} (id NUMBER(9) PRIMARY KEY, {columns})")
        replica.commit(f"INSERT INTO t{number} (id, c0) VALUES (1, 0)")


def change(replica):
    replica.commit(*(f"UPDATE t{it} SET c0 = c0 + 1" for it in range(BUSY)))


def tables(replica, instance):
    """The idle tables exist only in the stored state, which is all that a round reads for each table."""
    create(replica, BUSY)
    replica.pipeline = pipeline = open_pipeline(instance, replica.path)
    replica.sync()
    state, real = pipeline.state, pipeline.state.manifest()
    plan = state.plans(real.routes)[real.routes[0].id]
    idle = [real.routes[0].model_copy(update={"name": f"idle{it}"}) for it in range(TABLES - BUSY)]
    for route in idle:
        state.save_plan(plan.model_copy(update={"target": plan.target.model_copy(update={"route": route})}))
    first_cursor = state.cursors()[real.routes[0].id]
    for _ in range(ROUNDS):
        state.save_manifest(real)
        change(replica)
        replica.catch_up()
        step = state.last_step()
        cursor = first_cursor.model_copy(update={"fresh_as_of": datetime.now(UTC)})
        state.save_cursors(step.model_copy(update={"tables": step.tables | {it.id: cursor for it in idle}}))
        state.save_manifest(real.model_copy(update={"routes": (*real.routes, *idle)}))
        began, cpu = time.monotonic(), time.thread_time()
        report_health(instance, open_pipeline(instance, replica.path), materialize=True)
        print(f"A round: {time.monotonic() - began:.1f} s, {time.thread_time() - cpu:.1f} s of CPU", flush=True)
    for command in ("status", "--help"):
        began = time.monotonic()
        redoline(command, cwd=replica.directory)
        print(f"{command}: {time.monotonic() - began:.2f} s")


def storage(replica, instance):
    """Each made-up day has one `sync` and some rounds in which every table has changed."""
    create(replica, BUSY)
    replica.pipeline = pipeline = open_pipeline(instance, replica.path)
    mornings = []
    for day in range(1, DAYS + 1):
        mornings.append(datetime.now(UTC))
        Jobs(instance, pipeline, Progress()).sync()
        for _ in range(ROUNDS):
            change(replica)
            replica.catch_up()
            report_health(instance, pipeline, materialize=True)
        if day >= KEPT_DAYS:
            prune(instance, pipeline, mornings[-KEPT_DAYS], math.inf)
        size = sum(it.stat().st_size for it in Path(instance.root_directory).rglob("*") if it.is_file())
        print(f"Day {day}: {size / 1e6:.1f} MB", flush=True)


def main(what):
    with (
        tempfile.TemporaryDirectory() as folder,
        ClickHouseServer(Path(folder) / "clickhouse", password="benchmark") as clickhouse,
        OracleServer(capture_password="capture-secret", heartbeat_seconds=0.05, anomaly_rate=0) as oracle,
        closing(Replica(oracle, clickhouse, Path(folder))) as replica,
        open_instance(Path(folder) / ".redoline") as instance,
    ):
        {"tables": tables, "storage": storage}[what](replica, instance)


if __name__ == "__main__":
    main(sys.argv[1])
