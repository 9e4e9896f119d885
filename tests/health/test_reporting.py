"""Health on a real Dagster instance, in this process."""

import asyncio
import re

import dagster as dg
import pytest
from dagster._core.loader import LoadingContextForTest
from typer.testing import CliRunner

from dagster_redoline.cli import app
from dagster_redoline.health.check_results import CheckResults
from dagster_redoline.health.checks import every_check
from dagster_redoline.health.reporting import report_health
from dagster_redoline.jobs import Jobs
from dagster_redoline.naming import load_key, table_key, today
from dagster_redoline.resources import Progress
from dagster_redoline.storage.instance import open_instance, open_pipeline
from redoline.core.errors import OracleError
from redoline.operations.health.examine import expect_writer
from tests.health.test_checks import fault
from tests.proving.support import alter


class Deployment:
    def __init__(self, replica, instance):
        self.replica, self.instance = replica, instance
        replica.pipeline = self.pipeline = open_pipeline(instance, replica.path)
        self.jobs = Jobs(instance, self.pipeline, Progress())
        assert self.jobs.sync() == []
        self.route = replica.route("orders")
        self.key = table_key("redoline", self.route)

    def tick(self):
        report_health(self.instance, self.pipeline, materialize=True)

    def change(self, *statements):
        self.replica.commit(*statements)
        self.replica.sync()
        self.tick()

    def figures(self, key=None):
        records = self.instance.fetch_materializations(key or self.key, 100, ascending=True).records
        return [{name: it.value for name, it in record.asset_materialization.metadata.items()} for record in records]

    def shown(self):
        """Return whether each check has passed, for those that the UI would show."""
        keys = [it for it in every_check(self.pipeline.config, [self.route]) if it.asset_key == self.key]
        records = self.instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
        context = LoadingContextForTest(self.instance)
        return {
            key.name: it.evaluation.passed
            for key, it in records.items()
            if asyncio.run(it.targets_latest_materialization(context))
        }

    def command(self, *arguments):
        return CliRunner().invoke(app, [*arguments, "-c", str(self.replica.path)])


@pytest.fixture
def deployment(replica, webhook):
    replica.commit("CREATE TABLE orders (id NUMBER(9) PRIMARY KEY, amount NUMBER(9) NOT NULL)")
    replica.commit("INSERT INTO orders VALUES (1, 10)", "INSERT INTO orders VALUES (2, 20)")
    replica.configure(health={"webhook": webhook.url})
    with open_instance(replica.directory / ".redoline") as instance:
        yield Deployment(replica, instance)


def test_materializations_count_each_change_once_and_hide_no_check(deployment):
    replica = deployment.replica
    deployment.change("INSERT INTO orders VALUES (3, 30)", "UPDATE orders SET id = 4 WHERE id = 1")
    deployment.tick()
    replica.client.execute(
        f"ALTER TABLE {replica.database}.orders UPDATE amount = 0 WHERE id = 4", {"mutations_sync": 1}
    )
    assert deployment.jobs.verify([deployment.route], "sums", {})
    expected = dict.fromkeys(["lag", "parts", "mutations", "replicating", "row_count"], True) | {"sums": False}

    deployment.change("DELETE FROM orders WHERE id = 2")
    assert deployment.shown() == expected
    replica.commit("ALTER TABLE orders ADD note CHAR(1)")
    deployment.jobs.sync()
    assert deployment.shown() == expected
    deployment.change("INSERT INTO orders VALUES (5, 50, 'x')")
    assert deployment.shown() == expected

    figures = deployment.figures()
    counts = [[it[name] for name in ("inserts", "updates", "deletes", "key_changes", "ddls")] for it in figures]
    assert counts == [[0] * 5, [1, 1, 0, 1, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1], [1, 0, 0, 0, 0]]
    assert [it["first_scn"] for it in figures[1:]] == [it["last_scn"] + 1 for it in figures[:-1]]
    assert all(figures[1][name] > 0 for name in ("bytes", "mine_seconds", "decode_seconds", "write_seconds"))
    assert [it.name for it in figures[-1]["dagster/column_schema"].columns] == ["id", "amount", "note"]
    lineage = figures[-1]["dagster/column_lineage"].deps_by_column
    assert lineage["note"] == [dg.TableColumnDep(load_key("redoline", deployment.route), "NOTE")]

    replica.reload("orders")
    deployment.tick()
    sums = dg.AssetCheckKey(deployment.key, "sums")
    assert (
        "reloaded since it differed"
        in CheckResults(deployment.instance, [sums]).results[sums].metadata["problem"].value
    )


def test_materializing_in_the_ui_scans_nothing_and_hides_no_failure(deployment):
    replica, scans = deployment.replica, []
    alter(replica, "orders", "UPDATE amount = 0 WHERE id = 1")
    assert deployment.jobs.verify([deployment.route], "sums", {})
    replica.oracle.before_statement = lambda user, sql: scans.extend(re.findall('STANDARD_HASH|SUM\\("', sql))

    checks = {dg.AssetCheckKey(deployment.key, it) for it in ("sums", "checksums")}
    everything = deployment.jobs._definitions.resolve_implicit_global_asset_job_def()
    job = everything.get_subset(asset_selection={deployment.key}, asset_check_selection=checks)
    result = job.execute_in_process(instance=deployment.instance, partition_key=today())

    assert (scans, [(it.check_name, it.passed) for it in result.get_asset_check_evaluations()]) == (
        [],
        [("sums", False)],
    )
    job = everything.get_subset(asset_selection=set(), asset_check_selection=checks)
    assert len(job.execute_in_process(instance=deployment.instance).get_asset_check_evaluations()) == 2
    assert scans


def test_an_idle_tables_materializations_leave_out_its_columns(deployment):
    deployment.change("DELETE FROM orders WHERE id = 1")
    config = deployment.pipeline.config
    deployment.pipeline.config = config.model_copy(
        update={"health": config.health.model_copy(update={"idle_seconds": 0})}
    )
    for _ in range(3):
        deployment.change()
    assert [it["deletes"] for it in deployment.figures()] == [0, 1, 0, 0, 0]
    assert ["dagster/column_schema" in it for it in deployment.figures()] == [True, True, False, False, False]


def test_the_webhook_hears_of_each_change_once(deployment, webhook, caplog):
    replica = deployment.replica
    deployment.tick()
    assert deployment.command("pause").exit_code == 0
    assert deployment.shown()["replicating"] is False
    deployment.tick()
    webhook.refusals = [500]
    deployment.command("resume")
    assert webhook.events() == [("replicating", "fail"), ("replicating", "ok")]
    assert "paused by `redoline pause`" in webhook.messages[0]["text"]

    webhook.messages.clear()
    webhook.refusals = [302, 500, 500]
    fault(replica, "fill_recovery_area(99)")
    assert deployment.command("sync").exit_code == 0
    assert (webhook.events(), "HTTP 302" in caplog.text, "hook-secret" in caplog.text) == ([], True, False)
    health = deployment.command("health")
    assert (health.exit_code, webhook.events()) == (1, [("archive_space", "fail")])

    webhook.messages.clear()
    fault(replica, "fill_recovery_area(1)")
    fault(replica, "fail_next(942, 'all_tables')")
    with pytest.raises(OracleError):
        deployment.jobs.sync()
    deployment.tick()
    deployment.change()
    replica.configure(health={"lag_warn_seconds": 0})
    expect_writer(open_pipeline(deployment.instance, replica.path), since=0)
    deployment.tick()
    assert webhook.events() == [("writer", "fail"), ("archive_space", "ok"), ("writer", "ok"), ("writer", "fail")]
    assert "No writer is running" in webhook.messages[-1]["text"]
    assert replica.query("SELECT state FROM {db}.redoline_status_current") == [("halted",)]
    for file in filter(lambda it: it.is_file(), (replica.directory / ".redoline").rglob("*")):
        assert b"hook-secret" not in file.read_bytes()
