"""A table that readers can query has a lag in every state, and every place tells of it."""

import json
from datetime import UTC, datetime

import pytest

from dagster_redoline.health.reporting import report_health
from dagster_redoline.storage.instance import open_pipeline
from redoline.operations.health.examine import examine, noting_halt
from redoline.operations.loading.planning import plan_load
from redoline.runtime.healing import owe_repair
from redoline.runtime.waiting import waiter
from tests.health.test_reporting import deployment  # noqa: F401

NO_LAG = {"lag_warn_seconds": 0, "lag_fail_seconds": 0}


def lag_of(replica, table):
    return examine(replica.pipeline, ask_oracle=False)[0].tables[replica.route(table).id]["lag"]


@pytest.mark.slow
def test_a_table_that_is_frozen_by_its_reload_is_red_everywhere(deployment, webhook):  # noqa: F811
    replica = deployment.replica
    replica.commit("ALTER TABLE orders DROP PRIMARY KEY", "ALTER TABLE orders ADD PRIMARY KEY (id, amount)")
    replica.catch_up()
    deployment.tick()
    plan_load(replica.pipeline, deployment.route)
    replica.catch_up()
    replica.configure(health=NO_LAG)
    report_health(deployment.instance, open_pipeline(deployment.instance, replica.path))

    assert webhook.events() == [("replicating", "fail"), ("lag", "fail")]
    assert replica.query("SELECT state, lag_seconds > 0 FROM {db}.redoline_status_current") == [("loading", 1)]
    assert "redoline_lag_seconds{" in deployment.command("metrics", "--once").stdout
    status = deployment.command("status")
    assert (status.exit_code, deployment.command("health").exit_code) == (1, 1)
    assert "takes no changes until its reload has ended" in status.stderr


@pytest.mark.slow
def test_status_fails_on_a_halt_and_on_a_lag_that_no_round_has_seen(deployment):  # noqa: F811
    assert deployment.command("status").exit_code == 0
    with pytest.raises(ZeroDivisionError), noting_halt(deployment.pipeline):
        raise ZeroDivisionError
    assert deployment.command("status").exit_code == 1
    deployment.change()
    assert deployment.command("status").exit_code == 0

    deployment.replica.configure(health=NO_LAG)
    status = deployment.command("status", "--json")
    levels = {it["check"]: it["level"] for it in json.loads(status.stdout)["checks"]}
    assert (status.exit_code, levels["lag"]) == (1, "fail")
    metrics = deployment.command("metrics", "--once").stdout.splitlines()
    assert [it[-3:] for it in metrics if it.startswith('redoline_check_level{check="lag"')] == ["2.0"]


def test_lag_counts_from_the_loss_until_the_repair(orders):
    with waiter(orders.pipeline, orders.sinks) as wait:
        wait.step()
        (task,) = wait._writer.tasks.tasks.values()
        owe_repair(task, "Lost.", (task.scn, task.scn))
        wait._writer.tasks.save()
    lost_at = datetime.now(UTC)
    orders.catch_up()
    assert orders.status("orders").fresh_as_of < lost_at

    orders.repair("orders")
    assert orders.status("orders").fresh_as_of > lost_at


def test_a_polled_table_lags_when_its_polls_stop_and_a_snapshot_never(replica):
    replica.commit("CREATE TABLE rates (id NUMBER(9) PRIMARY KEY)", "CREATE TABLE once (id NUMBER(9) PRIMARY KEY)")
    replica.configure(tables=[{"source": "APP.RATES", "mode": "poll"}, {"source": "APP.ONCE", "mode": "snapshot"}])
    polls = replica.poll()
    assert lag_of(replica, "rates").level == "ok"

    for name, it in polls.items():
        long_ago = it.model_copy(update={"fresh_as_of": datetime(2020, 1, 1, tzinfo=UTC)})
        replica.pipeline.state.save_poll(replica.route(name), long_ago)
    health, _ = examine(replica.pipeline)
    assert {id: it["lag"].level for id, it in health.tables.items()} == {replica.route("rates").id: "fail"}


def test_a_table_that_has_lost_its_cursor_is_not_green_while_it_is_loaded_again(orders):
    route = orders.route("orders")
    for key in [it for it in orders.storage if "manifest" not in it]:
        del orders.storage[key]
    plan_load(orders.pipeline, route)

    assert lag_of(orders, "orders").level == "unknown"
    assert "takes no changes until its reload has ended" in orders.status("orders").problem
    orders.sync()
    assert (lag_of(orders, "orders").level, orders.status("orders").problem) == ("ok", None)
